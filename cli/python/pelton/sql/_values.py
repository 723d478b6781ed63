"""Converts between Python's values and Arrow's arrays, as PySpark does."""

import datetime
import decimal
import functools
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import pyarrow as pa

from pelton.sql import types
from pelton.sql._arrow_types import from_arrow, to_arrow
from pelton.sql._text import option
from pelton.sql.row import Row, make_row

Convert = Callable[[Any], Any]

_DECIMALS = decimal.Context(prec=76, rounding=decimal.ROUND_HALF_UP)
_INFERRED: list[tuple[type | tuple[type, ...], types.DataType]] = [
    (type(None), types.NullType()),
    (bool, types.BooleanType()),
    (int, types.LongType()),
    (float, types.DoubleType()),
    (str, types.StringType()),
    ((bytes, bytearray), types.BinaryType()),
    (decimal.Decimal, types.DecimalType(38, 18)),
    (datetime.datetime, types.TimestampType()),
    (datetime.date, types.DateType()),
    (datetime.time, types.TimeType()),
    (datetime.timedelta, types.DayTimeIntervalType()),
]


def _unless_null(convert: Convert) -> Convert:
    return lambda value: None if value is None else convert(value)


def _same(value: Any) -> Any:
    return value


def _loader(own: types.DataType) -> Convert:
    match own:
        case types.TimestampType():
            return _unless_null(lambda value: value.astimezone().replace(tzinfo=None))
        case types.ArrayType() if (item := _loader(own.elementType)) is not _same:
            return _unless_null(lambda values: [item(value) for value in values])
        case types.MapType():
            key, item = _loader(own.keyType), _loader(own.valueType)
            return _unless_null(lambda pairs: {key(left): item(right) for left, right in pairs})
        case types.StructType():
            names, fields = own.names, [(field.name, _loader(field.dataType)) for field in own]
            return _unless_null(lambda row: make_row(names, [load(row[at]) for at, load in fields]))
    return _same


def to_python(array: pa.Array) -> list[Any]:
    load, values = _loader(from_arrow(array.type)), array.to_pylist()
    return list(values if load is _same else map(load, values))


def fields_of(value: Any, names: Sequence[str]) -> Sequence[Any]:
    if isinstance(value, dict):
        return [value.get(name) for name in names]
    if not isinstance(value, tuple | list):
        return [getattr(value, name) for name in names]
    if len(value) != len(names):
        raise ValueError(f"{value!r} has {len(value)} values for the fields {', '.join(names)}")
    return value


def _whole(value: Any) -> Any:
    if isinstance(value, float | decimal.Decimal) and value != int(value):
        raise TypeError(f"{value!r} is not an integer")
    return value


def _storer(own: types.DataType) -> Convert:
    match own:
        case types.StringType():
            return _unless_null(lambda value: value if isinstance(value, str) else option(value))
        case types.IntegralType():
            return _whole
        case types.TimestampType():
            return _unless_null(lambda value: value.astimezone(datetime.UTC))
        case types.DecimalType():
            unit = decimal.Decimal(1).scaleb(-own.scale)
            return _unless_null(lambda value: _DECIMALS.quantize(decimal.Decimal(str(value)), unit))
        case types.ArrayType():
            item = _storer(own.elementType)
            return _unless_null(lambda values: [item(value) for value in _items(values)])
        case types.MapType():
            key, item = _storer(own.keyType), _storer(own.valueType)
            return _unless_null(lambda pairs: [(key(a), item(b)) for a, b in dict(pairs).items()])
        case types.StructType():
            names, stores = own.names, [_storer(field.dataType) for field in own]
            return _unless_null(
                lambda row: tuple(f(x) for f, x in zip(stores, fields_of(row, names), strict=True))
            )
    return _same


def _items(values: Iterable[Any]) -> Iterable[Any]:
    if isinstance(values, str | bytes):
        raise TypeError(f"{values!r} is not a list")
    return values


def to_array(values: Iterable[Any], own: types.DataType) -> pa.Array:
    return whole_array(pa.array(list(map(_storer(own), values)), to_arrow(own)))


def whole_array(values: pa.Array | pa.ChunkedArray) -> pa.Array:
    return values.combine_chunks() if isinstance(values, pa.ChunkedArray) else values


def infer(value: Any) -> types.DataType:
    for kind, own in _INFERRED:
        if isinstance(value, kind):
            return own
    match value:
        case list():
            return types.ArrayType(common_type(map(infer, value)))
        case dict():
            keys, items = map(infer, value), map(infer, value.values())
            return types.MapType(common_type(keys), common_type(items))
        case tuple():
            given = value.__fields__ if isinstance(value, Row) else getattr(value, "_fields", None)
            names = given or [f"_{at + 1}" for at in range(len(value))]
            return infer_struct(zip(names, value, strict=True))
    if hasattr(value, "tolist"):
        return infer(value.tolist())
    raise TypeError(f"a {type(value).__name__} has no type in SQL")


def infer_struct(fields: Iterable[tuple[str, Any]]) -> types.StructType:
    return types.StructType([types.StructField(name, infer(value)) for name, value in fields])


def common_type(every: Iterable[types.DataType]) -> types.DataType:
    null: types.DataType = types.NullType()
    return functools.reduce(_merge, every, null)


def _merge(left: types.DataType, right: types.DataType) -> types.DataType:
    match left, right:
        case _ if left == right:
            return left
        case (types.NullType(), own) | (own, types.NullType()):
            return own
        case (types.LongType(), types.DoubleType()) | (types.DoubleType(), types.LongType()):
            return types.DoubleType()
        case (types.StringType(), own) | (own, types.StringType()) if not pa.types.is_nested(
            to_arrow(own)
        ):
            return types.StringType()
        case types.ArrayType(a), types.ArrayType(b):
            return types.ArrayType(_merge(a, b))
        case types.MapType(a, b), types.MapType(c, d):
            return types.MapType(_merge(a, c), _merge(b, d))
        case types.StructType(first), types.StructType(second):
            merged = {field.name: field.dataType for field in first}
            for field in second:
                merged[field.name] = _merge(merged.get(field.name, field.dataType), field.dataType)
            return types.StructType([types.StructField(*pair) for pair in merged.items()])
    raise TypeError(f"a column has both {left.simpleString()} and {right.simpleString()} values")
