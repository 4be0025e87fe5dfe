"""Angle expressions as plain data, evaluated for many rows without `eval`."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from functools import partial, reduce
from typing import Any, Literal, NamedTuple, TypeAlias

import numpy as np

from qexec.circuits.derivatives import PARTIALS
from qexec.errors import InputError
from qexec.support.arrays import Array, Floats, namespace, sums_at

Expression: TypeAlias = float | str | Sequence[Any]
"""A number, a symbol's name, or an operation's name followed by its arguments."""
_Table: TypeAlias = Literal["row", "shared"]

# sympy's name for each operation, and NumPy's and JAX's.
OPERATIONS = {
    "Add": "add", "Mul": "multiply", "Pow": "power", "Abs": "abs", "Mod": "mod",
    "Max": "maximum", "Min": "minimum", "sign": "sign", "floor": "floor", "ceiling": "ceil",
    "exp": "exp", "log": "log", "sin": "sin", "cos": "cos", "tan": "tan",
    "asin": "arcsin", "acos": "arccos", "atan": "arctan", "atan2": "arctan2",
    "sinh": "sinh", "cosh": "cosh", "tanh": "tanh",
    "asinh": "arcsinh", "acosh": "arccosh", "atanh": "arctanh",
}  # fmt: skip
_RECIPROCALS = {
    "cot": "tan", "sec": "cos", "csc": "sin", "coth": "tanh", "sech": "cosh", "csch": "sinh",
}  # fmt: skip
_OF_RECIPROCALS = {f"a{name}": f"a{base}" for name, base in _RECIPROCALS.items()}
_COMMUTATIVE = {"Add", "Mul", "Max", "Min"}


def from_sympy(expression: Any) -> Expression:
    """One of pytket's angles as plain data."""
    if isinstance(expression, int | float) or not expression.free_symbols:
        try:
            return float(expression)
        except TypeError:
            raise InputError(f"The angle {expression} is not a real number.") from None
    if expression.is_Symbol:
        return str(expression.name)
    name = type(expression).__name__
    arguments = [from_sympy(argument) for argument in expression.args]
    if name in _RECIPROCALS:
        return "Pow", (_RECIPROCALS[name], *arguments), -1.0
    if name in _OF_RECIPROCALS:
        return _OF_RECIPROCALS[name], ("Pow", *arguments, -1.0)
    if name not in OPERATIONS:
        raise InputError(
            f"An angle uses {name}. Angles may use arithmetic, powers, exp, log, Abs, atan2, and "
            "the trigonometric and hyperbolic functions and their inverses."
        )
    return name, *arguments


def terms_of(expression: Expression) -> Iterator[Expression]:
    """The expression and everything inside it, from left to right."""
    yield expression
    if not isinstance(expression, str | int | float):
        for argument in expression[1:]:
            yield from terms_of(argument)


def symbols_of(expression: Expression) -> Iterator[str]:
    """The name of each symbol, as often as it occurs."""
    return (term for term in terms_of(expression) if isinstance(term, str))


def is_affine(expression: Expression) -> bool:
    """Whether it is a constant plus multiples of symbols."""
    if isinstance(expression, str | int | float):
        return True
    variable = [term for term in expression[1:] if not isinstance(term, int | float)]
    linear = expression[0] == "Add" or (expression[0] == "Mul" and len(variable) <= 1)
    return linear and all(map(is_affine, variable))


class Formulas:
    """Evaluates expressions of per-row symbols and of symbols that all rows share.

    Expressions of the same form, such as every `b + w*x`, become one array operation. So the
    number of operations does not grow with theirs.
    """

    def __init__(
        self, expressions: Sequence[Expression], per_row: Sequence[str], shared: Sequence[str]
    ) -> None:
        self._leaves = {name: ("row", at) for at, name in enumerate(per_row)}
        self._leaves |= {name: ("shared", at) for at, name in enumerate(shared)}
        members: dict[Any, list[tuple[int, list[float]]]] = defaultdict(list)
        for position, expression in enumerate(expressions):
            form, leaves = self._split(expression)
            members[form].append((position, leaves))
        self._groups = [
            (form, np.array([leaves for _, leaves in group]).T) for form, group in members.items()
        ]
        self._positions = [np.array([at for at, _ in group]) for group in members.values()]
        self._order = np.argsort([position for group in members.values() for position, _ in group])

    @property
    def columns(self) -> tuple[int, ...] | None:
        """If every expression is a bare per-row symbol, the column of each."""
        if [form for form, _ in self._groups] != ["row"]:
            return None
        return tuple(self._groups[0][1][0].astype(int).tolist())

    def __call__(self, per_row: Array, shared: Array) -> Array:
        """(rows, per-row symbols) and (shared symbols,) to (rows, expressions)."""
        xp = namespace(per_row, shared)
        if not self._groups:
            return np.zeros((len(per_row), 0))
        tables = {"row": xp.asarray(per_row), "shared": xp.asarray(shared)}
        with np.errstate(all="ignore"):  # Callers name the row of any angle that is not finite.
            parts = [
                xp.broadcast_to(
                    _evaluate(form, iter(leaves), tables, xp), (len(per_row), leaves.shape[1])
                )
                for form, leaves in self._groups
            ]
        return parts[0] if len(parts) == 1 else xp.concatenate(parts, axis=1)[:, self._order]

    def pull_back(
        self, per_row: Floats, shared: Floats, slopes: Floats, to: _Table = "shared"
    ) -> Floats:
        """From (rows, expressions) slopes to the gradient in the shared or the per-row symbols."""
        tables = {"row": per_row, "shared": shared}
        gradient = np.zeros(tables[to].shape)
        with np.errstate(all="ignore"):  # Callers skip a step that is not finite.
            for (form, leaves), positions in zip(self._groups, self._positions, strict=True):
                if backwards := _recorded(form, iter(leaves), tables, to).backwards:
                    gradient += backwards(slopes[:, positions])
        return gradient

    def _split(self, expression: Expression) -> tuple[Any, list[float]]:
        """An expression's form, and the constants and symbol positions that fill it."""
        if isinstance(expression, int | float):
            return "constant", [expression]
        if isinstance(expression, str):
            table, position = self._leaves[expression]
            return table, [position]
        name, arguments = expression[0], expression[1:]
        if name not in OPERATIONS or not arguments:
            raise InputError(f"Unknown operation {name!r} in an angle.")
        parts = [self._split(argument) for argument in arguments]
        if name in _COMMUTATIVE:
            parts.sort(key=lambda part: repr(part[0]))
        return (name, *(form for form, _ in parts)), [at for _, leaves in parts for at in leaves]


def _evaluate(form: Any, leaves: Iterator[Array], tables: dict[str, Array], xp: Any) -> Array:
    if form == "constant":
        return next(leaves)
    if isinstance(form, str):
        positions = next(leaves).astype(int)
        if np.array_equal(positions, np.arange(tables[form].shape[-1])):
            return tables[form]
        return tables[form][..., positions]
    operation = getattr(xp, OPERATIONS[form[0]])
    values = [_evaluate(part, leaves, tables, xp) for part in form[1:]]
    return operation(values[0]) if len(values) == 1 else reduce(operation, values)


class _Term(NamedTuple):
    value: Floats
    backwards: Callable[[Floats], Floats] | None = None
    """From slopes in the value to the gradient in the chosen symbols, if it depends on any."""


def _recorded(form: Any, leaves: Iterator[Array], tables: dict[str, Floats], to: _Table) -> _Term:
    """`_evaluate`, keeping what reverse mode needs."""
    if form == to == "row":
        rows, at = tables[form], next(leaves).astype(int)
        cells = at + rows.shape[1] * np.arange(len(rows))[:, None]
        return _Term(rows[:, at], lambda s: sums_at(cells, s, rows.size).reshape(rows.shape))
    if form == to:
        shared, at = tables[form], next(leaves).astype(int)
        return _Term(shared[at], lambda slopes: sums_at(at, slopes.sum(0), len(shared)))
    if isinstance(form, str):
        return _Term(_evaluate(form, leaves, tables, np))
    name, terms = form[0], [_recorded(part, leaves, tables, to) for part in form[1:]]
    return _applied(name, *terms) if len(terms) == 1 else reduce(partial(_applied, name), terms)


def _applied(name: str, *terms: _Term) -> _Term:
    values = [term.value for term in terms]
    result = getattr(np, OPERATIONS[name])(*values)
    pairs = zip(terms, PARTIALS[name], strict=False)
    paths = [(term.backwards, rate) for term, rate in pairs if term.backwards]

    def backwards(slopes: Floats) -> Floats:
        return reduce(np.add, (onward(slopes * rate(*values, result)) for onward, rate in paths))

    return _Term(result, backwards if paths else None)
