"""A formula's text, as terms. This is the only module that knows formulaic."""

import re
from collections.abc import Sequence
from functools import lru_cache

import msgspec

from sojourn.errors import ModelError
from sojourn.records.expressions import Expression, column_itself, parse_expression

MAX_EXPANDED_TERMS = 10_000

_NAME = r"\s*[^\W\d][\w.]*\s*"
_OPAQUE = re.compile(r"`[^`]*`|\{[^{}]*\}|[^\W\d][\w.]*\((?:[^()]|\((?:[^()]|\([^()]*\))*\))*\)")


class Variable(msgspec.Struct, frozen=True, forbid_unknown_fields=True, omit_defaults=True):
    """A column's name or, if `computed`, an expression over columns."""

    text: str
    computed: bool = False

    @property
    def expression(self) -> Expression:
        return parse_expression(self.text) if self.computed else column_itself(self.text)


Term = tuple[Variable, ...]
Formula = str | list[str] | None


def parse_formula(formula: str | Sequence[str] | None, rest: Sequence[str] = ()) -> list[Term]:
    """Expand a formula, or a list of column names, into terms: main effects first. "." stands for `rest`."""
    if formula is None or not isinstance(formula, str):
        return [(Variable(name),) for name in dict.fromkeys(formula or ())]
    # "." and plain sums skip formulaic, which is slow to import and takes seconds over thousands of columns.
    if formula.strip() == ".":
        return parse_formula(rest)
    if dotted := re.fullmatch(r"\s*\.\s*([-+].*)", formula, re.DOTALL):
        return _adjusted(parse_formula(rest), dotted[1])
    return list(_expanded(formula))


def uses_rest(formula: Formula) -> bool:
    return isinstance(formula, str) and formula.lstrip().startswith(".")


def columns_removed(formula: str) -> list[str]:
    """Those that a formula which begins with "." names only to leave them out."""
    changes = formula.lstrip()[1:]
    added = re.sub(f"{_OPAQUE.pattern}|-", lambda found: "+" if found[0] == "-" else found[0], changes)
    if added == changes:
        return []
    return sorted(set(columns_of(_expanded(added))) - set(columns_of(_expanded(changes))))


def columns_of(terms: Sequence[Term]) -> list[str]:
    return list(dict.fromkeys(name for term in terms for variable in term for name in variable.expression.columns))


def _adjusted(terms: list[Term], changes: str) -> list[Term]:
    """Apply the "+ a:b - c" that follows a "."."""
    mentioned = [term for term in terms if term[0].text in changes]
    kept = _expanded(" + ".join(f"`{term[0].text}`" for term in mentioned) + changes)
    return list(dict.fromkeys([term for term in terms if term not in mentioned or term in kept] + list(kept)))


@lru_cache(maxsize=256)
def _expanded(formula: str) -> tuple[Term, ...]:
    if re.fullmatch(rf"{_NAME}(\+{_NAME})*", formula):
        return tuple(parse_formula([name.strip() for name in formula.split("+")]))
    if formula.count("+") > MAX_EXPANDED_TERMS or _most_terms(formula) > MAX_EXPANDED_TERMS:
        raise ModelError(
            f'The formula "{formula[:200]}" could expand to more than {MAX_EXPANDED_TERMS:,} terms. '
            "Ask for fewer interactions."
        )
    if "~" in _OPAQUE.sub("x", formula).lstrip()[1:]:
        raise ModelError(
            f'The formula "{formula[:200]}" has a left side. Write only the terms after the ~, and name the outcome in '
            "the other settings."
        )
    from formulaic.errors import FormulaicError
    from formulaic.parser import DefaultFormulaParser

    try:
        parser = DefaultFormulaParser(include_intercept=False, feature_flags=DefaultFormulaParser.FeatureFlags.NONE)
        parsed = parser.get_terms(formula.strip().removeprefix("~")).root
    except (FormulaicError, SyntaxError, RecursionError, AttributeError, KeyError) as error:
        cause = str(error).partition("\n")[0].partition(" This may be")[0]
        raise ModelError(
            f'The formula "{formula[:200]}" cannot be read. {cause} Write terms only, as in "age + sex + age:sex".'
        ) from None
    terms = [
        tuple(Variable(factor.expr, factor.eval_method.value != "lookup") for factor in term.factors)
        for term in parsed
        if (str(term), term.factors[0].eval_method.value) != ("1", "literal")  # the baseline is the intercept
    ]
    columns_of(terms)  # refuses any expression that is not allowed
    return tuple(sorted(terms, key=len))


def _most_terms(formula: str) -> float:
    """Bound the work of expanding a formula, without expanding it."""
    tokens = re.findall(r"\*\*|[\w.]+|\S", _OPAQUE.sub("x", formula))[::-1]

    def terms_until_bracket() -> float:
        done, product, operand, nested = 0.0, 1.0, 0.0, 1.0
        while tokens and (token := tokens.pop()) not in ")]":
            if token in "+-*/":
                product *= nested * operand + 1
                operand, nested = 0.0, 1.0
                if token in "+-":
                    done, product = done + product - 1, 1.0
            elif token == ":":
                nested *= operand
            elif token in ("**", "^"):
                power = tokens.pop() if tokens else ""
                operand = min(operand, 1e6) ** min(int(power) if power.isdecimal() else 20, 20)
            else:
                operand = terms_until_bracket() if token in "([" else 1.0
        return done + product * (nested * operand + 1) - 1

    try:
        return terms_until_bracket()
    except RecursionError:
        return float("inf")
