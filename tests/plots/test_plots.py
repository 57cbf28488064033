import io
import pickle
import re
from html import unescape
from itertools import combinations

import matplotlib
import numpy as np
import pandas as pd
import pytest
from matplotlib import pyplot
from matplotlib.axes import Axes
from plots.fits import LIVER, ODD_NAMES, fitted, liver, pbc, visits

import sojourn as sj
from sojourn.jump.questions.shares import simulated_shares
from sojourn.jump.questions.subjects import Subjects
from sojourn.plots.menu import KINDS

OF_JUMPS = "graph transitions baseline states timeline observed_expected"
OF_HAZARDS = "forest baseline states observed_expected"
EXPECTED_KINDS = {
    "jump": f"{OF_JUMPS} forest effect_map",
    "jump lasso": f"{OF_JUMPS} forest effect_map path",
    "chain": OF_JUMPS,
    "cox": OF_HAZARDS,
    "aalen": OF_HAZARDS,
    "sieve": OF_HAZARDS,
    "steps": f"{OF_HAZARDS} effect_map varying path cross_validation",
    "ranks": f"{OF_HAZARDS} effect_map varying",
    "lags": f"{OF_HAZARDS} lags",
}


def drawn(model, kind, data):
    arguments = [data] if kind in ("timeline", "observed_expected", "path") else []
    options = {"subject": "patient-5"} if kind == "timeline" else {}
    if kind == "transitions":
        arguments = [model.to_dict()["baseline"][0]["component"]]
    return np.ravel(model.plot(kind, *arguments, **options))


def band(ax, x):
    """The first band's bounds at x."""
    corners = ax.collections[0].get_paths()[0].vertices
    heights = corners[corners[:, 0] == x, 1]
    return heights.min(), heights.max()


def words(figure):
    drawing = io.StringIO()
    with matplotlib.rc_context({"svg.fonttype": "none"}):
        figure.savefig(drawing, format="svg")
    return [unescape(text) for text in re.findall(r">([^<]+)</text>", drawing.getvalue())]


@pytest.mark.parametrize("name", EXPECTED_KINDS)
def test_a_loaded_fit_draws_each_plot_or_refuses_it_by_name(name, tmp_path):
    fresh, data = fitted(name)
    fresh.save(tmp_path / "fit.json")
    model = sj.load(tmp_path / "fit.json")
    assert set(model.plot.kinds) == set(fresh.plot.kinds) == set(EXPECTED_KINDS[name].split())
    for kind in KINDS:
        if kind in model.plot.kinds:
            assert all(isinstance(ax, Axes) and ax.has_data() for ax in drawn(model, kind, data))
        else:
            with pytest.raises(sj.ModelError, match=f'fit has no plot "{kind}": .* Its plots are'):
                model.plot(kind)
    with pytest.raises(sj.ModelError, match=r"needs the data.*plot\.observed_expected\(data\)"):
        model.plot.observed_expected()


def test_the_forest_shows_the_summary():
    model, _ = fitted("cox")
    ax, summary = model.plot.forest(level=0.9), model.summary(level=0.9)
    assert [label.get_text() for label in ax.get_yticklabels()] == model.terms_
    assert ax.lines[1].get_xdata() == pytest.approx(np.exp(model.coef_))
    ends = np.array(ax.collections[0].get_segments())[:, :, 0]
    assert ends == pytest.approx(summary[["lower", "upper"]].to_numpy())
    assert [label.get_text() for label in model.plot.forest("sex").get_yticklabels()] == ["sex[m]"]


def test_the_map_and_the_steps_show_the_coefficients():
    model, _ = fitted("steps")
    assert np.asarray(model.plot.effect_map().images[0].get_array()) == pytest.approx(model.coef_)
    for ax, own in zip(model.plot.varying(), model.coef_, strict=True):
        x, y = ax.lines[0].get_data()
        assert x[1:-1:2] == pytest.approx(model.cuts_) and y[::2] == pytest.approx(np.exp(own))


@pytest.mark.parametrize("name", ["cox", "aalen", "sieve"])
def test_a_hazard_baseline_is_the_prediction_for_typical_covariates(name):
    model, _ = fitted(name)
    typical = np.array([model._fit.state.centre])
    assert 45 < typical[0, 0] < 55
    ax = model.plot.baseline(cumulative=True)
    times, hazard = ax.lines[0].get_data()
    curves = model.predict_cumulative_hazard(typical, times, level=0.95)
    assert hazard == pytest.approx(curves.estimate[0])
    assert band(ax, times[100]) == pytest.approx((curves.lower[0, 100], curves.upper[0, 100]))
    assert band(model.plot.states(), times[100])[1] == pytest.approx(np.exp(-hazard[100]))


def test_the_sieves_rates_are_events_over_time_at_risk():
    table = pbc()
    model = sj.PoissonSieve(time="time", event="died", baseline=sj.Piecewise(cuts=[1000])).fit(table)
    ax = model.plot.baseline()
    events, exposure = (table.died & (table.time <= 1000)).sum(), np.minimum(table.time, 1000).sum()
    times, rates = ax.lines[0].get_data()
    assert rates[3] == pytest.approx(events / exposure)
    assert band(ax, times[3]) == pytest.approx(events / exposure * np.exp(np.array([-1, 1]) * 1.959964 / events**0.5))


def test_risk_groups_agree_with_breslows_sums():
    table = pbc()
    model = sj.Cox(**LIVER, ties="breslow").fit(table)
    time, died, risk = table.time.to_numpy(), table.died.to_numpy(), np.exp(model.predict(table))
    steps = died / ((time >= time[:, None]) @ risk)
    expected = risk * ((time <= time[:, None]) @ steps)
    groups = ((pd.Series(risk).rank() - 0.5) * 8 // len(table)).astype(int)
    ax = model.plot.observed_expected(table)
    assert [bar.get_height() for bar in ax.patches] == pytest.approx(np.bincount(groups, expected))
    assert ax.lines[0].get_ydata() == pytest.approx(np.bincount(groups, died))


def test_a_jump_process_plots_what_its_questions_answer():
    model, table = fitted("jump")
    age = model._fit.state.blueprint.centre[1]
    times, rates = model.plot.baseline(component="status").lines[0].get_data()
    matrix = model.rate_matrix(times[-1], {"age": age}).set_index(["from", "to"]).rate
    assert rates[-1] == pytest.approx(matrix["normal/low", "dead"])

    ax = model.plot.states(component="bili", until=5)
    forecast = model.predict(pd.DataFrame({"age": [age]}), times=[5], component="bili").probability
    assert band(ax, 5)[1] == pytest.approx(forecast[0])

    ax = model.plot.observed_expected(table, component="albumin")
    times, observed = ax.lines[1].get_data()
    shares = model.prevalence(table, times, component="albumin").query("state == 'low'")
    assert observed == pytest.approx(shares.observed) and ax.lines[0].get_ydata()[::3] == pytest.approx(shares.expected)

    ax, patient = model.plot.timeline(table, subject="patient-5"), table[table.id == "patient-5"]
    time = ax.collections[0].get_paths()[0].vertices[40, 0]
    chance = model.posterior(patient, [time], component="bili").probability[0]
    assert np.ptp(band(ax, time)) == pytest.approx(0.9 * chance)
    assert len(ax.lines[0].get_xdata()) == patient[["bili", "albumin", "status"]].count().sum()


def test_simulated_shares_agree_with_exact_ones_under_changing_covariates():
    table = visits().assign(time=lambda rows: rows.time + rows.age / 20)
    table.loc[table.index[table.day == 0][::7], "protime"] = np.nan  # rows that the fit leaves out
    model = liver(covariates="protime", baseline=sj.Piecewise(cuts=[5])).fit(table)
    times, outcomes = np.linspace(0, 9, 7), model._outcomes(None)
    fresh = Subjects.as_fitted(model, model._fit.state, table).as_at_first_rows()
    query = fresh.future(fresh.begins[:, None] + times, looks_back=False)
    exact = fresh.answerer.ask(query, outcomes, lambda each: each.states[:, 1:])[0].mean(axis=0)
    assert simulated_shares(model._fit.state, fresh.cohort, times, outcomes, 0) == pytest.approx(exact, abs=0.015)


def test_the_graph_gives_each_parents_hazard_ratio():
    model, _ = fitted("jump")
    ratio = model.summary().query("component == 'status' and term == 'bili[high]'").hazard_ratio.item()
    ax = model.plot.graph()
    assert len(ax.patches) == 4 and len(model.plot.graph("status").patches) == 2
    assert f"bili[high]\nalive → dead \N{MULTIPLICATION SIGN}{ratio:.3g}" in [text.get_text() for text in ax.texts]


def test_a_path_passes_through_the_fit():
    model, table = fitted("jump lasso")
    estimates = [row["estimate"] for row in model.to_dict()["coefficients"] if row["estimate"]]
    lines = [line.get_data() for line in model.plot.path(table).lines[:-2]]
    assert sorted(y[x == 0.02].item() for x, y in lines if y[x == 0.02]) == pytest.approx(sorted(estimates))


def test_what_the_data_cannot_determine_is_not_drawn():
    table = pbc().assign(telling=lambda rows: rows.died & (rows.age > 20))
    with pytest.warns(sj.FitWarning):
        model = sj.Cox(time="time", event="died", covariates="age + telling").fit(table)
    ax = model.plot.forest()
    assert np.isnan(ax.lines[1].get_xdata()[1]) and ax.texts[1].get_text() == "no estimate"
    assert np.isnan(model.plot.baseline().lines[0].get_ydata()).all()


@pytest.mark.parametrize(
    ("name", "kind"),
    [("odd jump", "graph"), ("odd jump", "timeline"), ("odd hazards", "effect_map"), ("odd hazards", "baseline")],
)
def test_odd_names_are_drawn_as_they_are_spelled(name, kind):
    model, data = fitted(name)
    text = " ".join(words(drawn(model, kind, data)[0].figure))
    assert all(odd in text for odd in ODD_NAMES) and "\\" not in text


def test_a_hundred_names_do_not_overlap():
    source = np.random.default_rng(0)
    names = [f"marker {i}" for i in range(100)]
    table = pd.DataFrame(source.normal(size=(400, 100)), columns=names).assign(t=source.exponential(size=400), e=1)
    forest = sj.Cox(time="t", event="e", covariates=".").fit(table).plot.forest()
    forest.figure.draw_without_rendering()
    boxes = [label.get_window_extent() for label in forest.get_yticklabels()]
    assert len(boxes) == 100 and not any(one.overlaps(other) for one, other in combinations(boxes, 2))

    ring = sj.JumpProcess([sj.Component(name, [0, 1], parents=[names[i - 7]]) for i, name in enumerate(names)])
    effects = {f"{name}: 0 -> 1": {f"{names[i - 7]}[1]": 1.0} for i, name in enumerate(names)}
    graph = ring.assume(dict.fromkeys(names, 0.3), effects).plot.graph()
    assert [text.get_text() for text in graph.texts] == names and len(graph.patches) == 100


def test_axes_of_the_user_are_used_and_settings_are_left_alone():
    model, _ = fitted("jump")
    before, (figure, axes) = dict(matplotlib.rcParams), pyplot.subplots(1, 3)
    assert list(model.plot.baseline(ax=axes)) == list(axes) and pyplot.get_fignums() == [figure.number]
    assert dict(matplotlib.rcParams) == before
    with pytest.raises(sj.ModelError, match="needs 3 matplotlib axes"):
        model.plot.baseline(ax=axes[0])


@pytest.mark.parametrize(
    ("name", "kind", "options", "message"),
    [
        ("jump", "forrest", {}, 'Did you mean "forest"'),
        ("jump", "forest", {"terms": "ag"}, 'Did you mean "age"'),
        ("jump", "states", {"component": "bilirubin"}, 'Did you mean "bili"'),
        ("jump", "baseline", {"event": "died"}, "takes no event"),
        ("jump", "baseline", {"until": -1}, "Give a later time"),
        ("jump", "transitions", {}, "Name it as component"),
        ("jump", "timeline", {"data": visits()}, "has 312 subjects. Name one"),
        ("jump", "timeline", {"data": visits(), "subject": 999}, 'has no subject "999"'),
        ("cox", "baseline", {"component": "bili"}, "takes no component"),
        ("cox", "forest", {"level": 95}, "between 0 and 1"),
    ],
)
def test_bad_options_are_named(name, kind, options, message):
    with pytest.raises(sj.SojournError, match=message):
        fitted(name)[0].plot(kind, **options)


def test_a_fit_recalls_its_data_unless_it_was_pickled_or_the_file_changed(tmp_path):
    def heights(model):
        return [bar.get_height() for bar in model.plot.observed_expected().patches]

    table = pbc().copy()
    table.to_csv(path := tmp_path / "pbc.csv")
    of_frame, of_file = sj.Cox(**LIVER).fit(table), sj.Cox(**LIVER).fit(path)
    table["age"] = 0
    assert heights(of_frame) == pytest.approx(heights(of_file))
    assert b"patient-" not in pickle.dumps(of_frame)
    table.to_csv(path)
    for model in (of_file, pickle.loads(pickle.dumps(of_frame))):
        with pytest.raises(sj.ModelError, match="needs the data"):
            heights(model)


def test_an_array_that_was_edited_after_the_fit_is_not_taken_for_its_data():
    X = pbc()[["age", "bili"]].to_numpy(copy=True)
    model = sj.Cox().fit(X, np.rec.fromarrays([pbc().died, pbc().time], names=["event", "time"]))
    assert model.plot.observed_expected().has_data()
    X[:, 0] /= 10
    with pytest.raises(sj.ModelError, match="needs the data"):
        model.plot.observed_expected()


@pytest.mark.parametrize("paths", [10_000, 0])
def test_a_weight_counts_as_copies_of_a_subject_in_the_check_of_fit(paths, monkeypatch):
    table = visits().assign(w=lambda rows: np.where(rows.groupby("id").status.transform("last") == "dead", 3, 1))
    copies = pd.concat([table[table.w > copy].assign(id=table.id + f"/{copy}") for copy in range(3)])
    expected = liver().fit(copies).plot.observed_expected(component="bili").lines[:6]
    monkeypatch.setattr("sojourn.plots.jump.PATHS", paths)  # 0 has the shares simulated
    found = liver(weights="w").fit(table).plot.observed_expected(component="bili").lines
    for line, other in zip(found[::2], expected[::2], strict=False):
        times, shares = other.get_data()
        assert np.interp(times, *line.get_data()) == pytest.approx(shares, abs=0.015 if paths == 0 else 0.005)
    assert found[1].get_ydata()[0] == pytest.approx(expected[1].get_ydata()[0])
    assert np.interp(expected[5].get_xdata(), *found[5].get_data()) == pytest.approx(expected[5].get_ydata(), abs=0.03)


@pytest.mark.parametrize("states", [["no", "yes"], ["none", "mild", "severe"]])
def test_the_labels_of_a_complete_graph_stay_apart_and_inside(states):
    others = {name: sorted({"ascites", "hepato", "spiders"} - {name}) for name in ("ascites", "hepato", "spiders")}
    model = sj.JumpProcess([sj.Component(name, states, parents=own) for name, own in others.items()])
    effects = {
        name: {f"{parent}[{state}]": 0.5 for parent in own for state in states[1:]} for name, own in others.items()
    }
    ax = model.assume(dict.fromkeys(others, 0.3), effects).plot.graph()
    ax.figure.draw_without_rendering()
    boxes = [each.get_window_extent() for each in (*ax.texts, ax.get_legend())]
    assert len(boxes) == 10 and not any(one.overlaps(other) for one, other in combinations(boxes, 2))
    assert all(ax.bbox.contains(*corner) for box in boxes[:-1] for corner in box.corners())
