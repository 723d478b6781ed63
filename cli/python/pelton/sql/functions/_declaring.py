"""Makes a function of columns from its name, or from its signature."""

import functools
import inspect
import itertools
from collections.abc import Callable
from typing import Any, ParamSpec, Protocol, get_args

from pelton.sql.column import (
    Column,
    ColumnOrName,
    call,
    flat,
    listed,
    lit,
    raw,
    template,
    to_column,
)

Parameters = ParamSpec("Parameters")

# Here a string is a column's name.
Operand = Column | str | float
# Here a string is a value.
Text = Column | str | None


class OfColumn(Protocol):
    def __call__(self, col: ColumnOrName) -> Column: ...


class OfTwo(Protocol):
    def __call__(self, col1: Operand, col2: Operand) -> Column: ...


def of_nothing(name: str) -> Callable[[], Column]:
    return lambda: call(name, [])


def of_column(name: str) -> OfColumn:
    return lambda col: call(name, [to_column(col)])


def of_two(name: str) -> OfTwo:
    return lambda col1, col2: call(name, [to_column(col1), to_column(col2)])


def of_many(name: str) -> Callable[..., Column]:
    return lambda *cols: call(name, map(to_column, flat(cols)))


def lambda_of(function: Callable[..., Column]) -> Column:
    """The parameters have names that no column has, nor any lambda around it."""
    needed = [
        own for own in inspect.signature(function).parameters.values() if own.default is own.empty
    ]
    names = [raw(f"lambda_{next(_lambdas)}") for _ in needed]
    return template("({}) -> {}", listed(names), function(*names))


_lambdas = itertools.count()


def _argument(value: Any, annotation: object) -> Column:
    if callable(value) and not isinstance(value, Column):
        return lambda_of(value)
    if isinstance(value, dict):
        return call("map", [str(part) for pair in value.items() for part in pair])
    is_name = annotation is not Text and {Column, str} <= set(get_args(annotation))
    return to_column(value) if is_name else lit(value)


def sql(declared: Callable[Parameters, Column]) -> Callable[Parameters, Column]:
    """Calls SQL's function of the same name. An argument that is None at the end is left out."""
    signature = inspect.signature(declared)

    @functools.wraps(declared)
    def function(*args: Parameters.args, **kwargs: Parameters.kwargs) -> Column:
        bound = signature.bind(*args, **kwargs)
        bound.apply_defaults()
        pairs: list[tuple[Any, inspect.Parameter]] = []
        for name, value in bound.arguments.items():
            own = signature.parameters[name]
            pairs += [
                (item, own) for item in (flat(value) if own.kind == own.VAR_POSITIONAL else [value])
            ]
        while pairs and pairs[-1][0] is None and pairs[-1][1].default is None:
            pairs.pop()
        if skipped := [own.name for value, own in pairs if value is None and own.default is None]:
            raise TypeError(f"{declared.__name__}() needs {skipped[0]} if it gets a later argument")
        return call(declared.__name__, [_argument(value, own.annotation) for value, own in pairs])

    return function
