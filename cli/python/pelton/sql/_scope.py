"""What the columns of one step can name.

A step is a statement over the plans of earlier frames. It calls them `#0`, `#1` and so on, and
column 3 of the first `#0_3`, so two columns can have one name and still be told apart.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import pyarrow as pa

from pelton import _native
from pelton.errors import SqlError
from pelton.sql import types
from pelton.sql._arrow_types import from_arrow

if TYPE_CHECKING:
    from pelton.sql._planned import Planned
    from pelton.sql.column import Column


@dataclass(frozen=True, eq=False, repr=False)
class Field:
    """A column of one frame."""

    name: str
    table: str | None = None
    # The key of one side of a join by names is left out of `*`, but can still be named.
    is_hidden: bool = False
    # The column of an earlier frame that it is a copy of.
    parent: "Field | None" = None

    def copy(self) -> "Field":
        return replace(self, parent=self)

    def lineage(self) -> Iterator["Field"]:
        field: Field | None = self
        while field:
            yield field
            field = field.parent


class Scope:
    def __init__(self, *frames: "Planned") -> None:
        self.session = frames[0].sparkSession
        self._frames = list(frames)
        self._sources = ", ".join(f"`#{at}`" for at in range(len(frames)))
        self._with_file_names: _native.Frame | None = None
        self._places: dict[Field, list[str]] = {}
        for number, frame in enumerate(frames):
            for at, field in enumerate(frame._fields):
                self._places.setdefault(field, []).append(f"`#{number}_{at}`")

    def bind(self, frame: "Planned") -> str:
        """Lets a subquery read the frame, and gives its name there."""
        self._frames.append(frame)
        return f"`#{len(self._frames) - 1}`"

    def file_name(self) -> str:
        first = self._frames[0]
        if not first._with_file_names:
            raise SqlError("input_file_name() must be in the first step after reading the files")
        self._with_file_names = self._with_file_names or first._with_file_names()
        return f"`#0_{len(first._fields)}`"

    def plan(self, statement: str) -> _native.Frame:
        frames = [
            (frame._frame, [(own.table, own.name, own.is_hidden) for own in frame._fields])
            for frame in self._frames
        ]
        if self._with_file_names:
            frames[0] = self._with_file_names, [*frames[0][1], (None, "file", True)]
        return self.session._native.sql_over(statement, frames)

    def type_of(self, column: "Column") -> types.DataType:
        frame = self.plan(f"SELECT {column._sql(self)} FROM {self._sources}")
        return from_arrow(pa.schema(frame).field(0).type)

    def place(self, wanted: Field) -> str:
        return self._places[self.descendant(wanted)][0]

    def descendant(self, wanted: Field) -> Field:
        """The nearest copy of a column of some earlier frame, or else of what that is a copy of."""
        for ancestor in wanted.lineage():
            if found := [ancestor] if ancestor in self._places else self._nearest(ancestor):
                if len(found) > 1 or len(self._places[found[0]]) > 1:
                    raise SqlError(
                        f"'{wanted.name}' could be the column of either side of a join. Give the "
                        f"sides names with alias(), and write col('side.{wanted.name}')"
                    )
                return found[0]
        raise SqlError(f"the column '{wanted.name}' is of another DataFrame, or has been replaced")

    def _nearest(self, ancestor: Field) -> list[Field]:
        depths = {
            field: depth
            for field in self._places
            for depth, own in enumerate(field.lineage())
            if own is ancestor
        }
        least = min(depths.values(), default=0)
        return [field for field, depth in depths.items() if depth == least]

    def named(self, path: Sequence[str]) -> list[Field]:
        return named(self._places, path)


def named(fields: Iterable[Field], path: Sequence[str]) -> list[Field]:
    """Those with a name, or with a table and a name. Letter case counts only where it decides."""
    match [part.lower() for part in path]:
        case [name]:
            found = [own for own in fields if not own.is_hidden and own.name.lower() == name]
        case [table, name]:
            pairs = ((own, (own.table or "").lower(), own.name.lower()) for own in fields)
            found = [own for own, *label in pairs if label == [table, name]]
        case _:
            return []
    return [own for own in found if own.name == path[-1]] or found
