"""What formulaic's parser is relied on to do, and the formulas that people get wrong."""

import pytest
from core.combining import estimator, table

import sojourn as sj
from sojourn.records.formula import parse_formula


@pytest.mark.parametrize(
    ("formula", "terms"),
    [
        ("b*a + c", "b a c b:a"),
        ("c + a:b + b:a", "c a:b"),
        ("(c + a + b)**2", "c a b c:a c:b a:b"),
        ("~ 0 + a/b", "a a:b"),
        ("1 + log(`x`):C(a,'~')", "log(`x`):C(a, '~')"),
        ("a + `1`", "a 1"),
        (". - x1", "0 1"),
        (". - `1` + a:b", "0 x1 a:b"),
    ],
)
def test_terms_keep_their_order_and_spelling(formula, terms):
    assert " ".join(":".join(each.text for each in term) for term in parse_formula(formula, ["0", "1", "x1"])) == terms


@pytest.mark.parametrize(
    ("formula", "words"),
    [("Surv(time, e) ~ a", "has a left side"), (". - B", 'Did you mean "b"'), (". - b - knwon", 'mean "known"')],
)
def test_a_formula_that_would_not_do_what_it_says_is_refused(formula, words):
    rows = table(False)[["id", "start", "time", "e", "a", "b", "known"]]
    with pytest.raises(sj.SojournError, match=words):
        estimator("Cox", {"covariates": formula}).fit(rows)
    assert estimator("Cox", {"covariates": ". - known - id + I(a - b**2)"}).fit(rows).terms_[:2] == ["a", "b"]
