"""Writes Python's names, values and types as SQL, so that no text becomes code."""

import datetime
import decimal
import math
from typing import Any

from pelton.sql import types


def identifier(name: str) -> str:
    return "`" + name.replace("`", "``") + "`"


def split_name(name: str) -> list[str]:
    """The parts between its dots. Backticks keep a part together."""
    parts, is_quoted = [""], False
    for at, sign in enumerate(name):
        if sign == "`":
            is_quoted = not is_quoted
            parts[-1] += "`" if is_quoted and name[at - 1 : at] == "`" else ""
        elif sign == "." and not is_quoted:
            parts.append("")
        else:
            parts[-1] += sign
    return parts


def dotted(name: str) -> str:
    return ".".join(map(identifier, split_name(name)))


def string(text: str) -> str:
    if not any(sign in text for sign in ("'", "\\", "${")):
        return f"'{text}'"
    # Between such marks, no sign has a meaning in either dialect.
    mark = "$a"
    while mark in text:
        mark += "a"
    return f"{mark}${text}{mark}$"


def literal(value: Any) -> str:
    match value:
        case None:
            return "NULL"
        case bool():
            return str(value).lower()
        case int():
            return f"({value:d})" if value < 0 else f"{value:d}"
        case float() if math.isfinite(value):
            digits = repr(float(value))
            return f"({digits if 'e' in digits else digits + 'e0'})"
        case float():
            return f"CAST('{java_double(value)}' AS DOUBLE)"
        case decimal.Decimal():
            whole, _, fraction = f"{value.copy_abs():f}".partition(".")
            precision = max(1, len(whole.lstrip("0")) + len(fraction))
            return f"CAST('{value:f}' AS DECIMAL({precision}, {len(fraction)}))"
        case str():
            return string(value)
        case bytes() | bytearray():
            return f"X'{value.hex()}'"
        case datetime.datetime():
            return f"TIMESTAMP '{value.astimezone(datetime.UTC).isoformat(' ')}'"
        case datetime.date():
            return f"DATE '{value}'"
        case datetime.time():
            return f"TIME '{value}'"
        case datetime.timedelta():
            return f"make_dt_interval({value.days}, 0, 0, {value.seconds}.{value.microseconds:06})"
    raise TypeError(f"a {type(value).__name__} cannot be a literal")


def type_sql(own: types.DataType | str) -> str:
    match own:
        case str():
            return own
        case types.ArrayType():
            return f"ARRAY<{type_sql(own.elementType)}>"
        case types.MapType():
            return f"MAP<{type_sql(own.keyType)}, {type_sql(own.valueType)}>"
        case types.StructType():
            fields = (f"{identifier(field.name)}: {type_sql(field.dataType)}" for field in own)
            return f"STRUCT<{', '.join(fields)}>"
    return own.simpleString().upper()


def option(value: object) -> str:
    """As a setting or an option takes it."""
    return str(value).lower() if isinstance(value, bool) else str(value)


def java_double(value: float) -> str:
    if not math.isfinite(value):
        return "NaN" if math.isnan(value) else "Infinity" if value > 0 else "-Infinity"
    if value == 0 or 1e-3 <= abs(value) < 1e7:
        return repr(float(value))
    digits, exponent = f"{decimal.Decimal(repr(float(value))).normalize():E}".split("E")
    return f"{digits if '.' in digits else digits + '.0'}E{int(exponent)}"
