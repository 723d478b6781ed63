"""Drops, fills and replaces values. NaN counts as missing, as null does."""

import functools
import operator
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from pelton.sql import types
from pelton.sql._scope import Field, Scope
from pelton.sql._values import infer
from pelton.sql.column import Column, call, cases, flat, lit, reference, template

if TYPE_CHECKING:
    from pelton.sql.dataframe import DataFrame

Subset = str | Sequence[str] | None


def is_missing(column: Column, own: types.DataType) -> Column:
    is_float = isinstance(own, types.FloatType | types.DoubleType)
    return column.isNull() | column.isNaN() if is_float else column.isNull()


def _suits(value: Any, own: types.DataType) -> bool:
    given = infer(value)
    return given == own or all(isinstance(kind, types.NumericType) for kind in (given, own))


class DataFrameNaFunctions:
    def __init__(self, frame: "DataFrame") -> None:
        self._frame = frame

    def _chosen(self, subset: Subset) -> Iterator[tuple[Field, types.DataType]]:
        frame = self._frame
        wanted = frame._shown if subset is None else [frame._find(name) for name in flat([subset])]
        pairs = zip(frame._shown, frame.schema, strict=True)
        return ((field, own.dataType) for field, own in pairs if field in wanted)

    def _changed(
        self, subset: Subset, change: Callable[[Field, types.DataType], Column | None]
    ) -> "DataFrame":
        changes = {field: change(field, own) for field, own in self._chosen(subset)}
        outputs = [
            (reference(field), field.copy())
            if (new := changes.get(field)) is None
            else (new, Field(field.name))
            for field in self._frame._fields
        ]
        return self._frame._project(Scope(self._frame), outputs)

    def drop(
        self, how: str = "any", thresh: int | None = None, subset: Subset = None
    ) -> "DataFrame":
        """Keeps the rows that have `thresh` values, or else all or any."""
        if how not in ("any", "all"):
            raise ValueError(f"how is '{how}', but must be 'any' or 'all'")
        present = [~is_missing(reference(field), own) for field, own in self._chosen(subset)]
        if thresh is not None:
            return self._frame.filter(sum((own.cast("int") for own in present), lit(0)) >= thresh)
        combine = operator.and_ if how == "any" else operator.or_
        return self._frame.filter(functools.reduce(combine, present, lit(how == "any")))

    def fill(self, value: Any, subset: Subset = None) -> "DataFrame":
        """One value fills the columns of its kind. A mapping gives a value for each column."""
        is_mapping = isinstance(value, Mapping)
        values = {self._frame._find(name): value[name] for name in value} if is_mapping else {}

        def filled(field: Field, own: types.DataType) -> Column | None:
            if not (field in values if is_mapping else _suits(value, own)):
                return None
            column = reference(field)
            return call(
                "if", [is_missing(column, own), lit(values.get(field, value)).cast(own), column]
            )

        return self._changed(None if is_mapping else subset, filled)

    def replace(self, to_replace: Any, value: Any = ..., subset: Subset = None) -> "DataFrame":
        """Takes a mapping, two values, two lists, or a list and a value."""
        if isinstance(to_replace, Mapping):
            pairs = list(to_replace.items())
        elif value is ...:
            raise TypeError("replace() needs a value, unless it gets a mapping")
        else:
            olds = flat([to_replace])
            news = value if isinstance(value, list | tuple) else [value] * len(olds)
            pairs = list(zip(olds, news, strict=True))

        def replaced(field: Field, own: types.DataType) -> Column | None:
            column = reference(field)
            branches = [
                template("WHEN {} THEN {}", column == old, lit(new).cast(own))
                for old, new in pairs
                if _suits(old, own)
            ]
            return cases(branches).otherwise(column) if branches else None

        return self._changed(subset, replaced)
