"""Joins and set operations."""

import functools
import operator
from collections.abc import Sequence
from dataclasses import replace
from typing import Self

from pelton.errors import SqlError
from pelton.sql._planned import Output, Planned
from pelton.sql._scope import Field, Scope, named
from pelton.sql.column import Column, call, lit, raw, reference

_JOINS = {
    "inner": "INNER",
    "cross": "INNER",
    "outer": "FULL",
    "full": "FULL",
    "fullouter": "FULL",
    "left": "LEFT",
    "leftouter": "LEFT",
    "right": "RIGHT",
    "rightouter": "RIGHT",
    "semi": "LEFT SEMI",
    "leftsemi": "LEFT SEMI",
    "anti": "LEFT ANTI",
    "leftanti": "LEFT ANTI",
}


def _places(number: int, frame: Planned) -> dict[Field, Column]:
    """Unlike references, these hold when a frame is joined with itself."""
    return {field: raw(f"`#{number}_{at}`") for at, field in enumerate(frame._fields)}


class Combining(Planned):
    def join(
        self,
        other: Planned,
        on: str | Column | Sequence[str] | Sequence[Column] | None = None,
        how: str | None = None,
    ) -> Self:
        """`on` is a condition, or the names of columns that both have, which then come first."""
        kind = _JOINS.get((how or "inner").lower().replace("_", ""))
        if kind is None:
            raise SqlError(f"'{how}' is no kind of join. There are {', '.join(_JOINS)}")
        scope, left, right = Scope(self, other), _places(0, self), _places(1, other)
        items = [] if on is None else [on] if isinstance(on, str | Column) else list(on)
        keys = [(self._find(own), other._find(own)) for own in items if isinstance(own, str)]
        terms = [own for own in items if isinstance(own, Column)]
        terms += [left[a] == right[b] for a, b in keys]

        # A key of the side that has every row takes the place of that side's column.
        outputs: list[Output] = []
        for a, b in keys:
            if kind == "FULL":
                outputs.append((call("coalesce", [left[a], right[b]]), Field(a.name)))
            else:
                side, key = (right, b) if kind == "RIGHT" else (left, a)
                outputs.append((side.pop(key), key.copy()))
        for at, side in enumerate([left] if kind.endswith(("SEMI", "ANTI")) else [left, right]):
            hidden = {pair[at] for pair in keys}
            for field, place in side.items():
                copy = replace(field.copy(), is_hidden=field.is_hidden or field in hidden)
                outputs.append((place, copy))

        if not terms and kind == "INNER":
            return self._plan(scope, outputs, "FROM `#0` CROSS JOIN `#1`")
        condition = functools.reduce(operator.and_, terms) if terms else lit(True)
        return self._plan(scope, outputs, f"FROM `#0` {kind} JOIN `#1` ON {condition._sql(scope)}")

    def crossJoin(self, other: Planned) -> Self:
        return self.join(other)

    def _set_operation(self, word: str, other: Planned) -> Self:
        frame = Scope(self, other).plan(f"SELECT * FROM `#0` {word} SELECT * FROM `#1`")
        fields = [Field(field.name, parent=field) for field in self._shown]
        return type(self)(self.sparkSession, frame, fields)

    def union(self, other: Planned) -> Self:
        """By position, and with duplicates."""
        return self._set_operation("UNION ALL", other)

    unionAll = union

    def unionByName(self, other: Planned, allowMissingColumns: bool = False) -> Self:
        names = self.columns + [name for name in other.columns if not named(self._fields, [name])]

        def aligned(frame: Planned) -> list[Column]:
            is_missing = {name: not named(frame._fields, [name]) for name in names}
            return [
                lit(None).alias(name)
                if allowMissingColumns and is_missing[name]
                else reference(frame._find(name))
                for name in names
            ]

        return self._select(aligned(self)).union(other._select(aligned(other)))

    def intersect(self, other: Planned) -> Self:
        return self._set_operation("INTERSECT", other)

    def intersectAll(self, other: Planned) -> Self:
        return self._set_operation("INTERSECT ALL", other)

    def subtract(self, other: Planned) -> Self:
        return self._set_operation("EXCEPT", other)

    def exceptAll(self, other: Planned) -> Self:
        return self._set_operation("EXCEPT ALL", other)

    def scalar(self) -> Column:
        """Its one value, as a column for another frame."""
        return Column([lambda scope: f"(SELECT * FROM {scope.bind(self)})"], "scalarsubquery()")

    def exists(self) -> Column:
        return Column(["(EXISTS ", self.scalar(), ")"], "exists()")
