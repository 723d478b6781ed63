"""Statistics of a frame's columns."""

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from pelton.sql import types
from pelton.sql.column import Column, call, col, flat, generator, struct_of

if TYPE_CHECKING:
    from pelton.sql.dataframe import DataFrame

_USUAL = ["count", "mean", "stddev", "min", "25%", "50%", "75%", "max"]


class DataFrameStatFunctions:
    def __init__(self, frame: "DataFrame") -> None:
        self._frame = frame

    def _of_pair(self, function: str, *names: str) -> float:
        # Spark takes a null for 0 here.
        columns = [call("coalesce", [col(name).cast("double"), 0.0]) for name in names]
        value = self._frame.agg(call(function, columns)).collect()[0][0]
        return math.nan if value is None else float(value)

    def corr(self, col1: str, col2: str) -> float:
        return self._of_pair("corr", col1, col2)

    def cov(self, col1: str, col2: str) -> float:
        return self._of_pair("covar_samp", col1, col2)

    def approxQuantile(
        self, col: str | Sequence[str], probabilities: Sequence[float], relativeError: float
    ) -> list[Any]:
        """They are exact, and leave out nulls and NaN."""
        columns = [call("nanvl", [self._frame[name].cast("double"), None]) for name in flat([col])]
        shares = [float(share) for share in probabilities]
        row = self._frame.agg(*(call("percentile_approx", [own, shares]) for own in columns))
        found = [values or [] for values in row.collect()[0]]
        return found[0] if isinstance(col, str) else found


def _statistic(name: str, column: Column, own: types.DataType) -> Column:
    number = column.try_cast("double") if own == types.StringType() else column
    if name.endswith("%"):
        return call("percentile_approx", [number, float(name[:-1]) / 100])
    if name in ("mean", "stddev"):
        return call(name, [number])
    if name in ("count", "min", "max"):
        return call(name, [column])
    raise ValueError(f"'{name}' is no statistic. There are {', '.join(_USUAL)}")


def summarize(frame: "DataFrame", names: Sequence[str]) -> "DataFrame":
    """A row of text for each statistic, of the columns that have numbers or text."""
    kinds = (types.NumericType, types.StringType)
    chosen = [
        (frame[at], own) for at, own in enumerate(frame.schema) if isinstance(own.dataType, kinds)
    ]
    names = names or _USUAL
    cells = [_statistic(name, column, own.dataType) for name in names for column, own in chosen]
    totals, width = frame.agg(*cells), len(chosen)

    def row(number: int) -> Column:
        texts = [totals[number * width + at].cast("string") for at in range(width)]
        return struct_of((f"_{at}", own) for at, own in enumerate([names[number], *texts]))

    rows = generator("inline", [call("array", map(row, range(len(names))))])
    return totals.select(rows).toDF("summary", *(own.name for _, own in chosen))
