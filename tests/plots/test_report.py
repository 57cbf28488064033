import base64
import html
import re
import shutil
import tomllib
from pathlib import Path

import msgspec
import numpy as np
import polars as pl
import pytest
from matplotlib import pyplot
from plots.fits import LIVER, ODD_NAMES, fitted, liver, pbc
from sklearn.base import clone

import sojourn as sj
from sojourn.cli import main
from sojourn.plots import data

BROWSER = next(filter(None, map(shutil.which, ["chromium", "chromium-browser", "google-chrome"])), None)


def page_of(model, path, *given):
    """The page's source, with all that it embeds spelled out."""
    model.report(path, *given)
    return re.sub(r"base64,([^\"]*)", lambda found: base64.b64decode(found[1]).decode(), path.read_text("utf-8"))


def headings(page):
    return re.findall("<h3>(.*?)</h3>", page)


@pytest.mark.filterwarnings("error::UserWarning")
@pytest.mark.parametrize(
    ("name", "parts"),
    [
        ("jump", ["Graph of the model", "Effects", "Baselines", "Observed and expected", "Pairs of states"]),
        ("cox", ["Effects", "Baselines", "Observed and expected", "Concordance", "Proportional hazards"]),
        ("steps", ["Effects that change", "Cross-validation", "Coefficient paths"]),
        ("lags", ["Effects against the time since a dose", "Concordance"]),
    ],
)
def test_a_report_after_a_fit_has_checks_and_a_model_file_but_no_ids(name, parts, tmp_path):
    model, table = fitted(name)
    page = page_of(model, tmp_path / "report.html")
    assert set(parts) <= set(headings(page)) and "On the data of the fit" in page
    assert "patient-" not in page and not pyplot.get_fignums()
    (tmp_path / "model.toml").write_text(html.unescape(re.search("<pre>(.*?)</pre>", page, re.DOTALL)[1]))
    assert sj.read_model(tmp_path / "model.toml").fit(table).loglik_ == pytest.approx(model.loglik_)


def test_the_commands_write_reports_and_tables(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    pbc().to_csv("pbc.csv")
    (tmp_path / "model.toml").write_bytes(msgspec.toml.encode({"model": "Aalen", **LIVER}))
    assert main("fit model.toml pbc.csv --out fit.json --report whole.html --table fit.xlsx".split()) == 0  # noqa: SIM905
    assert main(["report", "fit.json", "--out", "alone.html", "--table", "estimates.csv"]) == 0
    whole, alone = ((tmp_path / name).read_text("utf-8") for name in ("whole.html", "alone.html"))
    assert headings(whole) == [*headings(alone), "Observed and expected", "Concordance"]
    assert "These need the data" in alone and (tmp_path / "estimates.csv").read_text().startswith("term,estimate")

    pbc().drop(columns="age").to_csv("other.csv")
    assert main(["report", "fit.json", "other.csv", "--out", "alone.html"]) == 1
    assert main(["report", "fit.json", "--out", "fit.json"]) == main(["report", "fit.json"]) == 1
    assert re.search('no column "age".*would be lost.*nothing to write', capsys.readouterr().err, re.DOTALL)
    assert (tmp_path / "alone.html").read_text("utf-8") == alone


def test_python_will_not_write_over_the_data(tmp_path):
    pbc().to_csv(path := tmp_path / "pbc.csv")
    model = sj.Cox(**LIVER).fit(path)
    for write in (model.report, model.export):
        with pytest.raises(sj.SojournError, match="holds the data"):
            write(path)


@pytest.mark.filterwarnings("ignore::sojourn.FitWarning")
@pytest.mark.parametrize("kind", [sj.Cox, sj.PoissonSieve])
def test_the_names_of_matched_sets_stay_out(kind, tmp_path):
    table = pbc().assign(family=[f"family-{i // 3}" for i in range(len(pbc()))])
    page = page_of(kind(**LIVER, strata="family").fit(table), tmp_path / "report.html")
    assert "family-" not in page and "Effects" in headings(page)


def test_a_fit_that_did_not_converge_says_so_and_shows_nothing(tmp_path):
    fitted("cox")[0].save(path := tmp_path / "fit.json")
    path.write_text(path.read_text().replace('"converged":true', '"converged":false'))
    page = page_of(sj.load(path), tmp_path / "report.html", pbc())
    assert 'class="warning">The fit did not converge' in page and not headings(page)


def test_stated_parameters_and_matrices_have_reports(tmp_path):
    truth = liver().assume({"bili": 0.2, "albumin": 0.4, "status": 0.05})
    assert "State probabilities" in headings(page_of(truth, tmp_path / "stated.html"))
    y = np.rec.fromarrays([pbc().died, pbc().time], names=["event", "time"])
    page = page_of(sj.Cox().fit(pbc()[["age", "bili"]].to_numpy(), y), tmp_path / "matrix.html")
    assert "Proportional hazards" in headings(page)


@pytest.mark.skipif(BROWSER is None, reason="there is no Chromium on PATH")
@pytest.mark.parametrize("name", ["odd jump", "odd hazards"])
def test_in_a_browser_with_no_network(name, tmp_path):
    from playwright.sync_api import sync_playwright

    fitted(name)[0].report(path := tmp_path / "report.html")
    requests, complaints = [], []
    with sync_playwright() as driver:
        page = driver.chromium.launch(executable_path=BROWSER).new_page(offline=True)
        page.on("request", lambda request: requests.append(request.url))
        page.on("console", lambda message: complaints.append(message.text))
        page.goto(path.as_uri())
        for width in (1280, 360):
            page.set_viewport_size({"width": width, "height": 800})
            assert page.evaluate("document.documentElement.scrollWidth") <= width
        images = page.eval_on_selector_all("img", "all => all.map(each => [each.naturalWidth, each.alt])")
        assert len(images) > 5 and all(width > 0 and description for width, description in images)
        assert page.locator("b, script").count() == 0
        assert all(odd in page.inner_text("#estimates") for odd in ODD_NAMES)
        assert tomllib.loads(page.inner_text("pre"))["model"] == type(fitted(name)[0]).__name__
        with page.expect_download() as download:
            page.click("text=Download as CSV")
        assert "'=1+1" in download.value.path().read_text()
    assert [url for url in requests if not url.startswith("data:")] == [path.as_uri()] and not complaints


@pytest.mark.parametrize("name", ["cox", "jump"])
def test_a_large_folder_is_checked_on_whole_subjects_and_never_read_whole(name, tmp_path, monkeypatch):
    model, table = fitted(name)
    (folder := tmp_path / "cohort").mkdir()
    shuffled = pl.DataFrame(table.sample(frac=1, random_state=0).to_dict("list"), strict=False).fill_nan(None)
    for number, part in enumerate(shuffled.iter_slices(len(table) // 3 + 1)):
        part.write_parquet(folder / f"{number}.parquet")
    monkeypatch.setattr(data, "SAMPLE_CELLS", 3 * len(table))
    monkeypatch.setattr(data, "read_table", None)
    if name == "cox":
        page = page_of(clone(model).fit(folder, checkpoint=tmp_path / "progress"), tmp_path / "report.html")
    monkeypatch.setattr(data, "MOST_CELLS_READ_WHOLE", 0)
    if name == "jump":
        page = page_of(model, tmp_path / "report.html", folder)
        assert model.plot.timeline(folder, subject="patient-5").has_data()
    assert "so a random 50% of its subjects" in page and "Observed and expected" in headings(page)
    assert "could not be computed" not in page and "patient-" not in page and str(tmp_path) not in page
    sizes = data.for_checks(model, folder).X.frame["id"].value_counts()
    assert all(count == (table.id == who).sum() for who, count in sizes.iter_rows())
    assert len(sizes) / table.id.nunique() == pytest.approx(0.5, abs=0.08)


@pytest.mark.filterwarnings("error::UserWarning")
@pytest.mark.parametrize("name", ["JumpProcess", "Aalen", "PoissonSieve-smooth"])
def test_a_fit_of_the_first_release_has_a_report(name, tmp_path):
    model = sj.load(Path(__file__).parents[1] / f"core/saved/1-{name}.json")
    assert {"Effects", "Baselines", "State probabilities"} <= set(headings(page_of(model, tmp_path / "report.html")))
