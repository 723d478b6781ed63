"""The rows that a window function sees."""

import sys
from collections.abc import Sequence
from dataclasses import dataclass, replace

from pelton.sql.column import Column, ColumnOrName, listed, raw, sort_key, template, to_columns

Columns = ColumnOrName | Sequence[ColumnOrName]


def _bound(offset: int) -> str:
    if offset == 0:
        return "CURRENT ROW"
    distance = "UNBOUNDED" if abs(offset) >= sys.maxsize else f"{abs(offset):d}"
    return f"{distance} {'PRECEDING' if offset < 0 else 'FOLLOWING'}"


@dataclass(frozen=True, eq=False)
class WindowSpec:
    _keys: Sequence[Column] = ()
    _order: Sequence[Column] = ()
    _frame: str = ""

    def partitionBy(self, *cols: Columns) -> "WindowSpec":
        return replace(self, _keys=to_columns(cols))

    def orderBy(self, *cols: Columns) -> "WindowSpec":
        return replace(self, _order=[sort_key(own) for own in to_columns(cols)])

    def rowsBetween(self, start: int, end: int) -> "WindowSpec":
        return replace(self, _frame=f"ROWS BETWEEN {_bound(start)} AND {_bound(end)}")

    def rangeBetween(self, start: int, end: int) -> "WindowSpec":
        return replace(self, _frame=f"RANGE BETWEEN {_bound(start)} AND {_bound(end)}")

    def _clauses(self) -> Column:
        lists = [("PARTITION BY {}", self._keys), ("ORDER BY {}", self._order)]
        clauses = [template(text, listed(columns)) for text, columns in lists if columns]
        return listed([*clauses, raw(self._frame)] if self._frame else clauses, " ")


class Window:
    unboundedPreceding = -sys.maxsize - 1
    unboundedFollowing = sys.maxsize
    currentRow = 0

    partitionBy = staticmethod(WindowSpec().partitionBy)
    orderBy = staticmethod(WindowSpec().orderBy)
    rowsBetween = staticmethod(WindowSpec().rowsBetween)
    rangeBetween = staticmethod(WindowSpec().rangeBetween)
