"""Converts between Arrow and pandas, where an instant is the time on the session's clock."""

from typing import TYPE_CHECKING, Any

import pyarrow as pa
import pyarrow.compute as pc

from pelton.sql import types
from pelton.sql._arrow_types import to_arrow
from pelton.sql._values import whole_array

if TYPE_CHECKING:
    import pandas as pd


def to_frame(table: pa.Table) -> "pd.DataFrame":
    def on_clock(column: pa.ChunkedArray) -> pa.ChunkedArray:
        is_instant = pa.types.is_timestamp(column.type) and column.type.tz
        return pc.local_timestamp(column) if is_instant else column

    plain = pa.table([on_clock(column) for column in table.columns], table.column_names)
    return plain.to_pandas(maps_as_pydicts="strict", split_blocks=True)


def to_series(array: pa.Array) -> Any:
    """A struct becomes a frame of its fields. Either can be changed in place."""
    if pa.types.is_struct(array.type):
        return to_frame(pa.table(array.flatten(), array.type.names)).copy()
    return to_frame(pa.table([array], ["_0"]))["_0"].copy()


def from_series(values: Any, own: types.DataType, zone: str) -> pa.Array:
    import pandas as pd

    arrow = to_arrow(own)
    if isinstance(values, pd.DataFrame) and isinstance(own, types.StructType):
        if values.columns.empty and values.empty:
            return pa.array([], arrow)
        is_named = all(isinstance(name, str) for name in values.columns)
        if len(values.columns) != len(own) or (is_named and set(values.columns) != set(own.names)):
            raise ValueError(f"the columns are {list(values.columns)}, but should be {own.names}")
        columns = [values[name] for name in (own.names if is_named else values.columns)]
        pairs = zip(columns, own, strict=True)
        arrays = [from_series(column, field.dataType, zone) for column, field in pairs]
        return pa.StructArray.from_arrays(arrays, fields=list(arrow))
    if pa.types.is_nested(arrow):
        return whole_array(pa.array(values, arrow, from_pandas=True))
    array = whole_array(pa.array(values, from_pandas=True))
    if array.null_count == len(array):
        return pa.nulls(len(array), arrow)
    if own == types.TimestampType() and pa.types.is_timestamp(array.type) and not array.type.tz:
        array = pc.assume_timezone(array, zone, ambiguous="earliest")
    return array.cast(arrow)
