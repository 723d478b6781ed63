"""Tables and schemas as text, laid out as Spark does, and as HTML."""

import datetime
import html
import struct
import unicodedata
from collections.abc import Iterator
from typing import Any

import pyarrow as pa

from pelton.sql import types
from pelton.sql._arrow_types import from_arrow
from pelton.sql._text import java_double, option

_ESCAPES = {ord(sign): repr(sign)[1:-1] for sign in "\n\r\t"} | {7: r"\a", 8: r"\b", 27: r"\e"}


def _shortest_float(value: float) -> float:
    rounded = (float(f"{value:.{digits}g}") for digits in range(1, 10))
    fitting = (own for own in rounded if abs(own) < 3.4028236e38)
    return next((own for own in fitting if struct.pack("f", own) == struct.pack("f", value)), value)


def _without_zeros(seconds: str) -> str:
    return seconds.rstrip("0").rstrip(".")


def _interval_text(value: pa.MonthDayNano) -> str:
    def split(amount: int, size: int) -> tuple[int, int]:
        whole = abs(amount) // size * (-1 if amount < 0 else 1)
        return whole, amount - whole * size

    years, months = split(value.months, 12)
    hours, rest = split(value.nanoseconds, 3600 * 10**9)
    minutes, rest = split(rest, 60 * 10**9)
    counts = {
        "years": years,
        "months": months,
        "days": value.days,
        "hours": hours,
        "minutes": minutes,
    }
    parts = [f"{count} {unit}" for unit, count in counts.items() if count]
    parts += [f"{_without_zeros(f'{rest / 1e9:.9f}')} seconds"] if rest else []
    return " ".join(parts) or "0 seconds"


def value_text(value: Any, own: types.DataType) -> str:
    if value is None:
        return "NULL"
    match own:
        case types.FloatType():
            return java_double(_shortest_float(value))
        case types.DoubleType():
            return java_double(value)
        case types.DecimalType():
            return str(value) if isinstance(value, int) else f"{value:f}"
        case types.BinaryType():
            return f"[{value.hex(' ').upper()}]"
        case types.TimestampType() | types.TimestampNTZType():
            return _without_zeros(value.replace(tzinfo=None).isoformat(" ", "microseconds"))
        case types.TimeType():
            return _without_zeros(value.isoformat("microseconds"))
        case types.DayTimeIntervalType():
            sign, clock = "-" * (value.days < 0), (datetime.datetime.min + abs(value)).time()
            text = value_text(clock, types.TimeType())
            return f"INTERVAL '{sign}{abs(value).days} {text}' DAY TO SECOND"
        case types.CalendarIntervalType():
            return _interval_text(value)
        case types.ArrayType():
            return f"[{', '.join(value_text(item, own.elementType) for item in value)}]"
        case types.MapType(key, item):
            pairs = (f"{value_text(a, key)} -> {value_text(b, item)}" for a, b in value)
            return f"{{{', '.join(pairs)}}}"
        case types.StructType():
            fields = (value_text(value[field.name], field.dataType) for field in own)
            return f"{{{', '.join(fields)}}}"
    return option(value)


def cells(table: pa.Table, most: int) -> list[list[str]]:
    """The header and the rows. A cell has at most so many characters, unless that is 0."""

    def cut(text: str) -> str:
        text = text.translate(_ESCAPES)
        if not 0 < most < len(text):
            return text
        return text[:most] if most < 4 else text[: most - 3] + "..."

    def texts(column: pa.ChunkedArray) -> list[str]:
        own = from_arrow(column.type)
        return [cut(value_text(value, own)) for value in column.to_pylist()]

    header = [name.translate(_ESCAPES) for name in table.column_names]
    return [header, *map(list, zip(*map(texts, table.columns), strict=True))]


def _width(text: str) -> int:
    return sum(2 if unicodedata.east_asian_width(sign) in "WF" else 1 for sign in text)


def _padded(text: str, width: int, is_right_aligned: bool = False) -> str:
    room = " " * (width - _width(text))
    return room + text if is_right_aligned else text + room


def grid(rows: list[list[str]], is_right_aligned: bool) -> Iterator[str]:
    widths = [max(3, *map(_width, column)) for column in zip(*rows, strict=True)]
    rule = f"+{'+'.join('-' * width for width in widths)}+"
    pairs = (zip(row, widths, strict=True) for row in rows)
    header, *lines = ("|".join(_padded(*own, is_right_aligned) for own in row) for row in pairs)
    yield from [rule, f"|{header}|", rule, *(f"|{line}|" for line in lines), rule]


def records(rows: list[list[str]]) -> Iterator[str]:
    header, *data = rows
    left = max(3, *map(_width, header))
    right = max([3, *(_width(cell) for row in data for cell in row)])
    for at, row in enumerate(data):
        yield f"-RECORD {at}".ljust(left + right + 5, "-")
        for name, cell in zip(header, row, strict=True):
            yield f" {_padded(name, left)} | {_padded(cell, right)} "
    if not data:
        yield "(0 rows)"


def table_html(rows: list[list[str]], has_more: bool) -> str:
    def line(row: list[str], tag: str) -> str:
        return f"<tr>{''.join(f'<{tag}>{html.escape(cell)}</{tag}>' for cell in row)}</tr>"

    body = "".join(line(row, "td") for row in rows[1:])
    note = f"<p>These are the first {len(rows) - 1} rows.</p>" if has_more else ""
    return f"<table><thead>{line(rows[0], 'th')}</thead><tbody>{body}</tbody></table>{note}"


def tree(own: types.DataType, levels: int, indent: str = " |") -> Iterator[str]:
    children: list[tuple[str, types.DataType, str]] = []
    match own:
        case types.StructType():
            children = [(f.name, f.dataType, f" (nullable = {option(f.nullable)})") for f in own]
        case types.ArrayType(item, has_nulls):
            children = [("element", item, f" (containsNull = {option(has_nulls)})")]
        case types.MapType(key, item, has_nulls):
            note = f" (valueContainsNull = {option(has_nulls)})"
            children = [("key", key, ""), ("value", item, note)]
    for name, child, note in children if levels else []:
        has_details = isinstance(child, types.DecimalType | types.DayTimeIntervalType)
        kind = child.simpleString() if has_details else child.typeName()
        yield f"{indent}-- {name}: {kind}{note}"
        yield from tree(child, levels - 1, indent + "    |")
