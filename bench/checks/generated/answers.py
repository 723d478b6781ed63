"""Answers in a form that is the same for every engine, whatever types it chose."""

import datetime
import decimal
import math
import re
from typing import Any

import pyarrow as pa

Rows = list[tuple[Any, ...]]

NANOSECONDS = {"s": 10**9, "ms": 10**6, "us": 10**3, "ns": 1}
DAY = 86_400 * 10**9


def rows_of(table: Any, query: str) -> Rows:
    """They are sorted, unless the query orders them."""
    rows = list(zip(*(_cells(column) for column in table.columns), strict=True))
    if re.search(r"order by [\w, ]*$", query):
        return rows
    return sorted(rows, key=lambda row: [f"{c:.9g}" if type(c) is float else repr(c) for c in row])


def same(left: Any, right: Any) -> bool:
    if isinstance(left, list | tuple) and isinstance(right, list | tuple):
        return len(left) == len(right) and all(map(same, left, right))
    if type(left) is float and type(right) is float:
        return math.isclose(left, right, rel_tol=1e-12, abs_tol=1e-12) or repr(left) == repr(right)
    return type(left) is type(right) and bool(left == right)


def _cells(column: Any) -> list[Any]:
    kind = column.type
    if pa.types.is_date32(kind):
        return [days if days is None else _day(days) for days in column.cast("int32").to_pylist()]
    if not (pa.types.is_timestamp(kind) or pa.types.is_duration(kind)):
        return [_cell(value) for value in column.to_pylist()]

    def shown(ticks: int) -> str:
        nanoseconds = ticks * NANOSECONDS[kind.unit]
        if pa.types.is_duration(kind):
            return _length(nanoseconds)
        days, rest = divmod(nanoseconds, DAY)
        return f"{_day(days)} {_length(rest)}{' UTC' if kind.tz else ''}"

    return [None if ticks is None else shown(ticks) for ticks in column.cast("int64").to_pylist()]


def _cell(value: Any) -> Any:
    if isinstance(value, pa.MonthDayNano):
        months = f"{value.months} months " if value.months else ""
        return months + _length(value.days * DAY + value.nanoseconds)
    if isinstance(value, int | float | decimal.Decimal) and not isinstance(value, bool):
        return float(value) + 0.0
    if isinstance(value, dict):
        return tuple((name, _cell(field)) for name, field in value.items())
    if isinstance(value, list):
        return [_cell(item) for item in value]
    return value


def _day(days: int) -> str:
    """Python's dates have only the years 1 to 9999. The calendar repeats every 400 years."""
    cycles, rest = divmod(days, 146_097)
    day = datetime.date(1970, 1, 1) + datetime.timedelta(rest)
    return f"{day.year + 400 * cycles}-{day:%m-%d}"


def _length(nanoseconds: int) -> str:
    seconds, fraction = divmod(abs(nanoseconds), 10**9)
    clock = f"{seconds // 3600:02}:{seconds // 60 % 60:02}:{seconds % 60:02}"
    return "-" * (nanoseconds < 0) + clock + f".{fraction:09}".rstrip("0").rstrip(".")
