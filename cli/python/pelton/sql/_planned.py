"""A frame's plan and columns, and how a step makes the next from them."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any, Self

import pyarrow as pa

from pelton import _native
from pelton.errors import SqlError
from pelton.sql import types
from pelton.sql._arrow_types import field_from_arrow
from pelton.sql._scope import Field, Scope, named
from pelton.sql._text import identifier, split_name
from pelton.sql.column import Column, expanded, raw, reference

if TYPE_CHECKING:
    from pelton.sql.session import Session

# A column of the next frame. The engine names those that have no field.
Output = tuple[Column, Field | None]


class Planned:
    # The same rows, and after its columns those that its select list has left out.
    _with_dropped: Callable[[], Self] | None = None
    # For a frame straight from a reader: its plan with one more column, of each row's file.
    _with_file_names: Callable[[], _native.Frame] | None = None
    # The keys whose rows a function over partitions must get together, if `repartition` gave any.
    _keys: Sequence[Column] | None = None

    def __init__(
        self, session: "Session", frame: _native.Frame, fields: Sequence[Field] | None = None
    ) -> None:
        self.sparkSession = session
        self._frame = frame
        self._fields = fields or [Field(name) for name in pa.schema(frame).names]

    @property
    def columns(self) -> list[str]:
        return [field.name for field in self._shown]

    @property
    def schema(self) -> types.StructType:
        pairs = zip(pa.schema(self._frame), self._fields, strict=True)
        shown = (arrow.with_name(own.name) for arrow, own in pairs if not own.is_hidden)
        return types.StructType([field_from_arrow(field) for field in shown])

    @property
    def dtypes(self) -> list[tuple[str, str]]:
        return [(field.name, field.dataType.simpleString()) for field in self.schema]

    @property
    def _shown(self) -> list[Field]:
        return [field for field in self._fields if not field.is_hidden]

    def _find(self, name: str) -> Field:
        found = named(self._fields, [name]) or named(self._fields, split_name(name))
        if len(found) > 1:
            raise SqlError(f"there are {len(found)} columns named '{name}'")
        if not found:
            raise SqlError(f"there is no column '{name}'. There are {', '.join(self.columns)}")
        return found[0]

    def _plan(self, scope: Scope, outputs: Sequence[Output], rest: str, start: str = "") -> Self:
        """Plans `SELECT`, then `start`, the outputs and `rest`."""
        if not outputs:
            raise SqlError("a DataFrame must have a column")
        # A column has its own name in the plan unless another could have that too.
        counts = Counter(field.name.lower() if field else None for _, field in outputs)
        items, fields = [], {}
        for at, (column, field) in enumerate(outputs):
            if field is None:
                items.append(column._item or column._sql(scope))
                continue
            is_alone = counts[field.name.lower()] == 1 and not counts[None] and field.name
            name = field.name if is_alone else f"{field.name}#{at}"
            items.append(f"{column._item or column._sql(scope)} AS {identifier(name)}")
            fields[name] = field
        frame = scope.plan(f"SELECT {start}{', '.join(items)} {rest}")
        names = pa.schema(frame).names
        return type(self)(self.sparkSession, frame, [fields.get(n) or Field(n) for n in names])

    def _outputs(self, scope: Scope, columns: Sequence[Column]) -> list[Output]:
        def output(column: Column) -> Output:
            if len(column._aliases) > 1:
                names = ", ".join(map(identifier, column._aliases))
                return raw(f"{column._item or column._sql(scope)} AS ({names})"), None
            if column._heading == "":
                return column, None
            found = scope.named(column._path) if column._path else []
            source = scope.descendant(column._field) if column._field else None
            if source := source or (found[0] if len(found) == 1 else None):
                return column, Field(column._title(), source.table, parent=source)
            return column, Field(column._title())

        return [output(column) for column in expanded(columns, scope)]

    def _select(self, columns: Sequence[Column]) -> Self:
        scope = Scope(self)
        return self._project(scope, self._outputs(scope, columns))

    def _project(self, scope: Scope, outputs: Sequence[Output]) -> Self:
        def with_dropped() -> Any:
            taken = {name.lower() for name in result.columns}
            kept = {field.parent for field in result._fields}
            dropped = [
                (reference(own), replace(own.copy(), is_hidden=own.name.lower() in taken))
                for own in self._fields
                if own not in kept
            ]
            return self._plan(scope, [*outputs, *dropped], "FROM `#0`")

        result = self._plan(scope, outputs, "FROM `#0`")
        result._with_dropped, result._keys = with_dropped, self._keys
        return result

    def _copies(self) -> list[Output]:
        return [(reference(field), field.copy()) for field in self._fields]

    def _rows(self, clause: Column) -> Self:
        """The same columns under a clause such as `WHERE`, which can name those just dropped."""
        try:
            return self._under(clause)
        except SqlError as error:
            if not self._with_dropped:
                raise
            try:
                wide = self._with_dropped()._under(clause)
            except SqlError:
                raise error from None
        pairs = zip(wide._fields, self._fields, strict=False)
        return wide._project(Scope(wide), [(reference(own), old.copy()) for own, old in pairs])

    def _under(self, clause: Column) -> Self:
        scope = Scope(self)
        result = self._plan(scope, self._copies(), f"FROM `#0` {clause._sql(scope)}")
        result._keys = self._keys
        return result

    def _relabelled(self, change: Callable[[Field], Field]) -> Self:
        fields = [change(field.copy()) for field in self._fields]
        result = type(self)(self.sparkSession, self._frame, fields)
        result._keys = self._keys
        return result

    def _visible(self) -> _native.Frame:
        """A plan of the shown columns, with their names unless two have the same."""
        if pa.schema(self._frame).names == self.columns:
            return self._frame
        return self._select([reference(field) for field in self._shown])._frame

    def _as_table(self) -> _native.Frame:
        for name, count in Counter(name.lower() for name in self.columns).items():
            if count > 1:
                raise SqlError(f"{count} columns are named '{name}', which a table cannot have")
        return self._visible()
