"""The arithmetic allowed inside a formula. It is interpreted here, and never handed to Python's `eval`."""

import ast
import operator
import re
from collections.abc import Callable
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from sojourn.arrays import Floats
from sojourn.errors import ModelError

MAX_LENGTH = 500
MAX_SPLINE_COLUMNS = 50

_FUNCTIONS: dict[str, Callable[[Any], Any]] = {
    "I": np.asarray,
    "abs": np.abs,
    "exp": np.exp,
    "log": np.log,
    "log10": np.log10,
    "log1p": np.log1p,
    "log2": np.log2,
    "sqrt": np.sqrt,
}
_OPERATORS: dict[type, Callable[..., Any]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.Pow: operator.pow,
    ast.USub: operator.neg,
    ast.UAdd: operator.pos,
    ast.Lt: operator.lt,
    ast.LtE: operator.le,
    ast.Gt: operator.gt,
    ast.GtE: operator.ge,
    ast.Eq: operator.eq,
    ast.NotEq: operator.ne,
}

Compute = Callable[[Callable[[str], Floats]], Any]


class Expression(NamedTuple):
    """One variable of a formula, such as `log(dose)`, `C(stage, "II")` or `bs(age, df=4)`."""

    columns: tuple[str, ...]
    compute: Compute  # given a way to get a column's numbers
    is_factor: bool = False
    reference: str | float | None = None
    spline_columns: int = 0


@lru_cache(maxsize=1024)
def column_itself(name: str) -> Expression:
    return Expression((name,), lambda numbers: numbers(name))


@lru_cache(maxsize=1024)
def parse_expression(text: str) -> Expression:
    quoted = re.findall(r"`([^`]*)`", text)
    numbered = iter(range(len(quoted)))
    source = re.sub(r"`[^`]*`", lambda _: f"_quoted_{next(numbered)}", text).replace("^", "**")
    columns: list[str] = []

    def column(node: ast.expr) -> str:
        if not re.fullmatch(r"[\w.]+", name := ast.unparse(node)):
            raise SyntaxError
        columns.append(quoted[int(name[8:])] if name.startswith("_quoted_") else name)
        return columns[-1]

    def apply(function: Callable[..., Any], *nodes: ast.expr) -> Compute:
        operands = [arithmetic(node) for node in nodes]
        return lambda numbers: np.asarray(function(*(operand(numbers) for operand in operands)), float)

    def arithmetic(node: ast.expr) -> Compute:
        match node:
            case ast.Constant(value=int() | float() as value):
                number = np.float64(value)
                return lambda _: number
            case ast.Name() | ast.Attribute():
                return column_itself(column(node)).compute
            case ast.BinOp(left, op, right) | ast.Compare(left, [op], [right]) if type(op) in _OPERATORS:
                return apply(_OPERATORS[type(op)], left, right)
            case ast.UnaryOp(sign, operand) if type(sign) in _OPERATORS:
                return apply(_OPERATORS[type(sign)], operand)
            case ast.Call(ast.Name(name), [argument], []) if name in _FUNCTIONS:
                return apply(_FUNCTIONS[name], argument)
        raise SyntaxError

    try:
        if len(text) > MAX_LENGTH:
            raise SyntaxError
        match tree := ast.parse(source.strip(), mode="eval").body:
            case ast.Call(ast.Name("C"), [name], []):
                return column_itself(column(name))._replace(is_factor=True)
            case ast.Call(ast.Name("C"), [name, ast.Constant(str() | int() | float() as reference)], []):
                return column_itself(column(name))._replace(is_factor=True, reference=reference)
            case ast.Call(ast.Name("bs"), [argument], [ast.keyword("df", ast.Constant(int(df)))]) | ast.Call(
                ast.Name("bs"), [argument, ast.Constant(int(df))], []
            ) if 3 <= df <= MAX_SPLINE_COLUMNS:
                compute, spline_columns = arithmetic(argument), df
            case _:
                compute, spline_columns = arithmetic(tree), 0
        if not columns:
            raise SyntaxError
        return Expression(tuple(columns), compute, spline_columns=spline_columns)
    except (SyntaxError, ValueError, OverflowError, IndexError, RecursionError):
        raise ModelError(
            f'A formula cannot contain "{text[:MAX_LENGTH]}". It may use columns, numbers, arithmetic, comparisons, '
            f'{", ".join(_FUNCTIONS)}, C(column), C(column, "reference") and bs(column, df=4), with df from 3 to '
            f"{MAX_SPLINE_COLUMNS}. Put `backticks` around a column's name if it has spaces or signs."
        ) from None
