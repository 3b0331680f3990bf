"""The formula language of `[calc]`, baselines and conditions.

Python's parser reads the text, but nothing is ever executed: the tree is walked, and only the nodes below are known.
Every value is a number. A condition is 1 or 0, and NaN, a bad value, spreads to whatever is calculated from it.
"""

import ast
import re
from collections.abc import Callable, Mapping
from functools import reduce
from graphlib import CycleError, TopologicalSorter
from typing import TYPE_CHECKING, Any

from streamid.errors import InputError

if TYPE_CHECKING:
    from streamid.models.contract import Floats

LONGEST_FORMULA = 2000
DEEPEST_FORMULA = 100

# Names of numpy functions: numpy itself loads on first use, so that checking a config stays quick.
_OPERATORS: dict[type, str] = {
    ast.Add: "add",
    ast.Sub: "subtract",
    ast.Mult: "multiply",
    ast.Div: "divide",
    ast.Pow: "power",
    ast.USub: "negative",
    ast.UAdd: "positive",
    ast.Not: "logical_not",
    ast.And: "logical_and",
    ast.Or: "logical_or",
    ast.Lt: "less",
    ast.LtE: "less_equal",
    ast.Gt: "greater",
    ast.GtE: "greater_equal",
    ast.Eq: "equal",
    ast.NotEq: "not_equal",
}
_OF_ONE = {"log": "log", "exp": "exp", "sqrt": "sqrt", "abs": "abs"}
_OF_MANY = {"min": "minimum", "max": "maximum"}

Term = Callable[[Mapping[str, "Floats"]], Any]


class Expression:
    """A checked formula. `names` are those that it reads, and a call evaluates it on their columns."""

    def __init__(self, text: str) -> None:
        if len(text) > LONGEST_FORMULA:
            raise InputError(f"a formula is limited to {LONGEST_FORMULA} characters")
        self.names: list[str] = []
        self._quoted: dict[str, str] = {}
        self._source = re.sub(r"`((?:[^`]|``)+)`", self._unquote, text).replace("\n", " ").strip()
        try:
            tree = ast.parse(self._source, mode="eval")
        except (SyntaxError, ValueError, RecursionError, MemoryError):
            raise InputError(f"cannot read {text!r}. Put a tag with spaces or signs in `backticks`") from None
        self._term = self._compile(tree.body, 0)

    def __call__(self, columns: Mapping[str, "Floats"]) -> "Floats":
        return self._term(columns)

    def _unquote(self, match: re.Match[str]) -> str:
        stand_in = f"__quoted{len(self._quoted)}"
        self._quoted[stand_in] = match[1].replace("``", "`")
        return f" {stand_in} "

    def _compile(self, node: ast.expr, depth: int) -> Term:
        if depth > DEEPEST_FORMULA:
            raise InputError(f"a formula is limited to {DEEPEST_FORMULA} levels")

        def terms(*nodes: ast.expr) -> list[Term]:
            return [self._compile(child, depth + 1) for child in nodes]

        match node:
            case ast.Constant(value=int() | float() | str() as constant):
                return lambda _: _constant(constant)
            case ast.Name():
                # The parser normalises names such as µ; the tag is what was typed.
                typed = ast.get_source_segment(self._source, node) or node.id
                name = self._quoted.get(typed, typed)
                self.names.append(name)
                return lambda columns: columns[name]
            case ast.UnaryOp(op, operand) if type(op) in _OPERATORS:
                return _call(_OPERATORS[type(op)], *terms(operand))
            case ast.BinOp(left, op, right) if type(op) in _OPERATORS:
                return _call(_OPERATORS[type(op)], *terms(left, right))
            case ast.BoolOp(op, values):
                return _fold(_OPERATORS[type(op)], terms(*values))
            case ast.Compare(left, ops, rest) if all(type(op) in _OPERATORS for op in ops):
                sides = terms(left, *rest)
                return _fold(
                    "logical_and", [_call(_OPERATORS[type(op)], *sides[i : i + 2]) for i, op in enumerate(ops)]
                )
            case ast.Call(ast.Name(function), [argument], []) if function in _OF_ONE:
                return _call(_OF_ONE[function], *terms(argument))
            case ast.Call(ast.Name(function), [_, _, *_] as arguments, []) if function in _OF_MANY:
                return _fold(_OF_MANY[function], terms(*arguments))
        raise InputError(
            f"{ast.unparse(node)!r} is not allowed. A formula has + - * / **, comparisons, and, or, not, "
            "log, exp, sqrt, abs, min and max. Put a tag with dots, spaces or signs in `backticks`"
        )


def _constant(constant: float | str) -> float:
    from streamid.values.numbers import reading_value

    return reading_value(constant, {})


def _fold(function: str, terms: list[Term]) -> Term:
    return lambda columns: reduce(lambda a, b: _apply(function, a, b), [term(columns) for term in terms])


def _call(function: str, *terms: Term) -> Term:
    return lambda columns: _apply(function, *[term(columns) for term in terms])


def _apply(function: str, *operands: Any) -> Any:
    import numpy as np

    from streamid.values.numbers import LARGEST_NUMBER

    # Text can be compared for equality, and nothing else.
    largest = np.inf if function in ("equal", "not_equal") else LARGEST_NUMBER
    with np.errstate(all="ignore"):
        result = getattr(np, function)(*operands).astype(float)
    good = abs(result) < LARGEST_NUMBER
    for operand in operands:
        good &= abs(operand) < largest
    return np.where(good, result, np.nan)


def operands_of(names: list[str], calc: Mapping[str, str]) -> list[str]:
    """These names and all that they are calculated from: first the tags, then each calculation after its operands."""
    needs: dict[str, list[str]] = {}
    waiting = list(names)
    for name in waiting:
        if name not in needs:
            needs[name] = Expression(calc[name]).names if name in calc else []
            waiting += needs[name]
    try:
        order = list(TopologicalSorter(needs).static_order())
    except CycleError as error:
        raise InputError(f"calc: {' -> '.join(error.args[1])} is a cycle") from None
    return [name for name in needs if name not in calc] + [name for name in order if name in calc]
