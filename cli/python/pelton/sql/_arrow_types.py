"""Converts between Spark's types and Arrow's."""

import pyarrow as pa

from pelton.sql import types

_PAIRS: dict[types.DataType, pa.DataType] = {
    types.NullType(): pa.null(),
    types.BooleanType(): pa.bool_(),
    types.ByteType(): pa.int8(),
    types.ShortType(): pa.int16(),
    types.IntegerType(): pa.int32(),
    types.LongType(): pa.int64(),
    types.FloatType(): pa.float32(),
    types.DoubleType(): pa.float64(),
    types.StringType(): pa.string(),
    types.BinaryType(): pa.binary(),
    types.DateType(): pa.date32(),
    types.TimeType(): pa.time64("us"),
    types.TimestampType(): pa.timestamp("us", "+00:00"),
    types.TimestampNTZType(): pa.timestamp("us"),
    types.DayTimeIntervalType(): pa.duration("us"),
    types.CalendarIntervalType(): pa.month_day_nano_interval(),
}

_BY_ID: dict[int, types.DataType] = {arrow.id: own for own, arrow in _PAIRS.items()} | {
    pa.uint8().id: types.ShortType(),
    pa.uint16().id: types.IntegerType(),
    pa.uint32().id: types.LongType(),
    pa.uint64().id: types.DecimalType(20, 0),
    pa.float16().id: types.FloatType(),
    pa.large_string().id: types.StringType(),
    pa.string_view().id: types.StringType(),
    pa.large_binary().id: types.BinaryType(),
    pa.binary_view().id: types.BinaryType(),
    pa.binary(1).id: types.BinaryType(),
    pa.date64().id: types.DateType(),
    pa.time32("s").id: types.TimeType(),
}


def to_arrow(own: types.DataType) -> pa.DataType:
    match own:
        case types.DecimalType():
            return pa.decimal128(own.precision, own.scale)
        case types.ArrayType():
            return pa.list_(pa.field("element", to_arrow(own.elementType)))
        case types.MapType():
            return pa.map_(to_arrow(own.keyType), to_arrow(own.valueType))
        case types.StructType():
            return pa.struct((field.name, to_arrow(field.dataType)) for field in own)
    return _PAIRS[own]


def from_arrow(arrow: pa.DataType) -> types.DataType:
    if pa.types.is_dictionary(arrow) or pa.types.is_run_end_encoded(arrow):
        return from_arrow(arrow.value_type)
    if pa.types.is_timestamp(arrow):
        return types.TimestampType() if arrow.tz else types.TimestampNTZType()
    if pa.types.is_decimal(arrow):
        return types.DecimalType(arrow.precision, arrow.scale)
    if pa.types.is_struct(arrow):
        return types.StructType([field_from_arrow(field) for field in arrow])
    if pa.types.is_map(arrow):
        key, value = from_arrow(arrow.key_type), from_arrow(arrow.item_type)
        return types.MapType(key, value, arrow.item_field.nullable)
    if hasattr(arrow, "value_field"):
        return types.ArrayType(from_arrow(arrow.value_type), arrow.value_field.nullable)
    if isinstance(arrow, pa.BaseExtensionType):
        return from_arrow(arrow.storage_type)
    if arrow.id not in _BY_ID:
        raise TypeError(f"Arrow's type {arrow} has no counterpart in Spark's types")
    return _BY_ID[arrow.id]


def field_from_arrow(field: pa.Field) -> types.StructField:
    return types.StructField(field.name, from_arrow(field.type), field.nullable)


def without_views(arrow: pa.DataType) -> pa.DataType:
    """Many of pyarrow's own functions cannot take the views in which the engine keeps text."""

    def plain(field: pa.Field) -> pa.Field:
        return field.with_type(without_views(field.type))

    if pa.types.is_struct(arrow):
        return pa.struct(map(plain, arrow))
    if pa.types.is_map(arrow):
        return pa.map_(plain(arrow.key_field), plain(arrow.item_field))
    if pa.types.is_list(arrow):
        return pa.list_(plain(arrow.value_field))
    if pa.types.is_large_list(arrow):
        return pa.large_list(plain(arrow.value_field))
    if pa.types.is_dictionary(arrow):
        return pa.dictionary(arrow.index_type, without_views(arrow.value_type))
    return {pa.string_view(): pa.string(), pa.binary_view(): pa.binary()}.get(arrow, arrow)
