import re

import numpy as np
import pytest
from jump.cohorts import one_column, table

import sojourn as sj

GOOD = table("aab", "abb", "baa", "aaa", "bbb")
DEATH = {"terminal": ["d"], "exact": ["d"]}


def refusal(kind, model, data, tmp_path=None):
    if tmp_path:
        data.to_csv(tmp_path / "visits.csv", index=False)
        data = tmp_path / "visits.csv"
    with pytest.raises(kind) as caught:
        model.fit(data)
    return str(caught.value)


def test_an_impossible_record_names_rows_subjects_and_remedies(tmp_path):
    message = refusal(sj.DataError, one_column(transitions=[("a", "b")]), table("aab", "ab_a", "ba"), tmp_path)
    assert message.split("visits.csv")[1] == (
        ', row 8, subject 1: state is "a" at time = 3.0 but was "b" at time = 1.0 (row 6), and the model has no path '
        'from "b" to "a". 1 other subject does the like (2). '
        'If state can go from one to the other, add ["b", "a"] to its '
        '`transitions`. If the reading may be wrong, correct it, or add ["b", "a"] to `misclassified`.'
    )


@pytest.mark.parametrize(
    ("model", "data", "words"),
    [
        (
            one_column(),
            table("aab", "azb"),
            'row 6, subject 1: state is "z", which is not one of its states ("a", "b")',
        ),
        (
            one_column("abd", **DEATH),
            table("adb"),
            'row 4, subject 0: there is a row at time = 2.0, but state was already "d"',
        ),
        (
            one_column(),
            GOOD.assign(time=GOOD.time.clip(upper=1)),
            'row 3, subject 0: state is "a" at time = 1.0, but "b" at the same time in row 4',
        ),
        (
            one_column(covariates="x"),
            table("aa").assign(time=0, x=[1, 2]),
            'row 2, subject 0: x is "1" at time = 0, but "2"',
        ),
        (one_column(covariates="agee"), GOOD.assign(age=1), 'has no column "agee". Did you mean "age"?'),
        (one_column(), GOOD.drop(columns="state"), 'has no column "state"'),
        (
            one_column(),
            GOOD.assign(time=GOOD.time.mask(GOOD.index == 4)),
            "row 6, subject 1: time is empty, but the row shows a state",
        ),
        (
            one_column(),
            GOOD.assign(time=GOOD.time.replace(2, np.inf)),
            'row 4, subject 0: time is "inf", which is not finite',
        ),
        (
            one_column(covariates="x"),
            GOOD.assign(x=[*range(14), "high"]),
            'row 16, subject 4: x is "high", which is not a plain number',
        ),
        (one_column(covariates="log(x)"), GOOD.assign(x=0), "so log(x) is not a finite number"),
        (one_column(covariates="x"), GOOD.assign(x=np.nan), "x is empty in every row"),
        (one_column(), table("a", "b"), "no subject has two usable rows"),
        (
            one_column("abc", transitions=[("a", "b"), ("b", "c")], continuous=True),
            table("ac"),
            "would each need a row",
        ),
        (one_column(thresholds=[2]), GOOD.assign(state="<5"), "does not settle the state"),
    ],
)
def test_bad_tables(model, data, words, tmp_path):
    assert words in refusal(sj.DataError, model, data, tmp_path)


@pytest.mark.parametrize(
    ("model", "words"),
    [
        (one_column(parents=["sttae"]), 'the parent "sttae", which is not a component'),
        (one_column(parents=["state"]), "its own parent"),
        (one_column(transitions=[("a", "z")]), '"z" in `transitions`'),
        (one_column("abd", terminal=["d"]), "must say how they are timed"),
        (one_column("abd", transitions=[("d", "a")], **DEATH), "which is terminal"),
        (one_column("aab"), 'lists the state "a" 2 times'),
        (one_column(continuous=True, misclassified=[("a", "b")]), "is continuous"),
        (one_column(thresholds=[1, 2]), "make 3 states"),
        (one_column(covariates="__import__('os')"), "A formula cannot contain"),
        (one_column(covariates="state"), "is a component"),
        (one_column(solver="bfgs"), 'The choices are "em", "newton"'),
        (sj.JumpProcess([]), "no components"),
    ],
)
def test_bad_models(model, words):
    assert words in refusal(sj.ModelError, model, GOOD)


def test_cuts_out_of_order():
    with pytest.raises(sj.ModelError, match="increasing order"):
        sj.Piecewise([5, 2])


def test_a_joint_space_too_large_is_refused_with_its_size():
    names = [f"c{i}" for i in range(40)]
    model = sj.JumpProcess(
        [sj.Component(name, ["a", "b"], [names[i - 1]]) for i, name in enumerate(names)], inference="exact"
    )
    assert f"{2**40:,} joint states" in refusal(sj.ModelError, model, GOOD.assign(**dict.fromkeys(names, "a")))


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ('model = "JumpProces"', 'Did you mean "JumpProcess"?'),
        ('model = "JumpProcess"\ncovariate = "x"', 'no setting "covariate". Did you mean "covariates"?'),
        (
            'model = "JumpProcess"\n[[components]]\nname = "a"\nparent = []',
            'components (number 1): there is no setting "parent". Did you mean "parents"?',
        ),
        ('model = "JumpProcess"', 'needs the setting "components"'),
        ("model = JumpProcess", "not valid TOML"),
    ],
)
def test_bad_model_files(text, words, tmp_path):
    (tmp_path / "model.toml").write_text(text)
    with pytest.raises(sj.ModelError, match=f"model.toml.*{re.escape(words)}"):
        sj.read_model(tmp_path / "model.toml")
