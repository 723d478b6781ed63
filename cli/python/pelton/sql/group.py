"""Aggregates by keys."""

from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from pelton.errors import SqlError
from pelton.sql import types
from pelton.sql._scope import Scope
from pelton.sql.column import Column, call, col, expanded, flat, listed, lit, template, to_column
from pelton.sql.functions import call_function, count
from pelton.sql.udf import map_groups

if TYPE_CHECKING:
    from pelton.sql.dataframe import DataFrame

MOST_PIVOT_VALUES = 10_000


class GroupedData:
    def __init__(
        self,
        frame: "DataFrame",
        keys: Sequence[Column],
        sets: Column | None = None,
        pivot: tuple[Column, Sequence[Any]] | None = None,
    ) -> None:
        self._frame, self._sets, self._pivot = frame, sets, pivot
        self._keys = expanded(keys, Scope(frame))

    def agg(self, *exprs: Column | Mapping[str, str]) -> "DataFrame":
        """Takes aggregates, or a mapping from the names of columns to those of functions."""
        columns: list[Column] = []
        for item in flat(exprs):
            if isinstance(item, Mapping):
                columns += [_by_name(function, name) for name, function in item.items()]
            else:
                columns.append(item)
        if self._pivot:
            return self._pivoted(columns, *self._pivot)
        scope = Scope(self._frame)
        outputs = self._frame._outputs(scope, [*self._keys, *columns])
        # By position, since SQL would take a key that is a number for one anyway.
        keys = self._sets if self._sets is not None else listed(range(1, len(self._keys) + 1))
        clause = f"GROUP BY {keys._sql(scope)}" if self._keys else ""
        return self._frame._plan(scope, outputs, f"FROM `#0` {clause}")

    def _pivoted(self, columns: list[Column], key: Column, values: Sequence[Any]) -> "DataFrame":
        cells = GroupedData(self._frame, [*self._keys, key]).agg(*columns)
        count = len(self._keys)

        def cell(value: Any, at: int) -> Column:
            title = "null" if value is None else lit(value)._title()
            title += f"_{columns[at]._title()}" if len(columns) > 1 else ""
            chosen = template(
                "first({}) FILTER (WHERE {} <=> {})", cells[count + 1 + at], cells[count], value
            )
            return chosen.alias(title)

        spread = [cell(value, at) for value in values for at in range(len(columns))]
        return GroupedData(cells, [cells[at] for at in range(count)]).agg(*spread)

    def pivot(self, pivot_col: str | Column, values: Sequence[Any] | None = None) -> "GroupedData":
        """Without `values`, a query finds them now."""
        if self._sets is not None or self._pivot:
            raise SqlError("pivot() can only follow groupBy()")
        key = to_column(pivot_col)
        if values is None:
            found = self._frame.select(key).distinct().sort(1).take(MOST_PIVOT_VALUES + 1)
            if len(found) > MOST_PIVOT_VALUES:
                raise SqlError(f"{key._name} has more than {MOST_PIVOT_VALUES} values to pivot by")
            values = [row[0] for row in found]
        return GroupedData(self._frame, self._keys, pivot=(key, values))

    def count(self) -> "DataFrame":
        return self.agg(count("*").alias("count"))

    def _of_numbers(self, function: str, names: Sequence[str]) -> "DataFrame":
        fields = enumerate(self._frame.schema)
        numbers = [
            self._frame[at] for at, own in fields if isinstance(own.dataType, types.NumericType)
        ]
        columns = [col(name) for name in flat(names)] or numbers
        return self.agg(*(call(function, [column]) for column in columns))

    def sum(self, *cols: str) -> "DataFrame":
        return self._of_numbers("sum", cols)

    def avg(self, *cols: str) -> "DataFrame":
        return self._of_numbers("avg", cols)

    mean = avg

    def min(self, *cols: str) -> "DataFrame":
        return self._of_numbers("min", cols)

    def max(self, *cols: str) -> "DataFrame":
        return self._of_numbers("max", cols)

    def applyInPandas(
        self, func: Callable[..., Any], schema: types.StructType | str
    ) -> "DataFrame":
        """`func` takes a group's frame of pandas, perhaps after its keys, and gives another."""
        return map_groups(self._frame, self._keys, func, schema, uses_pandas=True)

    def applyInArrow(self, func: Callable[..., Any], schema: types.StructType | str) -> "DataFrame":
        """The same as `applyInPandas`, with pyarrow's tables."""
        return map_groups(self._frame, self._keys, func, schema, uses_pandas=False)


def _by_name(function: str, name: str) -> Column:
    if function.lower() == "count":
        return count(name)
    return call_function("avg" if function.lower() in ("mean", "average") else function, name)
