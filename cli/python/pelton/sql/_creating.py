"""Makes Arrow's tables of Python's rows."""

from collections.abc import Iterable, Sequence
from typing import Any

import pyarrow as pa

from pelton.sql import _pandas, types
from pelton.sql._values import common_type, fields_of, infer, infer_struct, to_array


def _row_type(row: Any) -> types.DataType:
    if isinstance(row, dict):
        return infer_struct(sorted(row.items()))
    return infer(tuple(row) if isinstance(row, list) else row)


def _checked(arrays: Sequence[pa.Array], schema: types.StructType) -> pa.Table:
    pairs = list(zip(arrays, schema, strict=True))
    for array, field in pairs:
        if array.null_count and not field.nullable:
            raise ValueError(f"the column '{field.name}' takes no nulls, but has one")
    fields = [pa.field(f"_{at}", own.type, field.nullable) for at, (own, field) in enumerate(pairs)]
    return pa.table(arrays, schema=pa.schema(fields))


def table_of_rows(data: Iterable[Any], schema: types.DataType | None) -> tuple[pa.Table, list[str]]:
    """Gives the names apart, since two may be the same."""
    rows = list(data)
    if schema is None:
        if not rows:
            raise ValueError("with no rows, a DataFrame needs a schema with types")
        schema = common_type(map(_row_type, rows))
    if not isinstance(schema, types.StructType):
        schema, rows = (
            types.StructType([types.StructField("value", schema)]),
            [(own,) for own in rows],
        )
    names = schema.names
    values = [fields_of(row, names) for row in rows]
    arrays = [to_array((row[at] for row in values), own.dataType) for at, own in enumerate(schema)]
    return _checked(arrays, schema), names


def table_of_pandas(
    frame: Any, schema: types.StructType | None, zone: str
) -> tuple[pa.Table, list[str]]:
    """Leaves out the index. A timestamp is an instant, on the session's clock if it has no zone."""
    columns = [frame.iloc[:, at] for at in range(frame.shape[1])]
    if schema is not None:
        if len(schema) != len(columns):
            raise ValueError(f"there are {len(columns)} columns, and the schema has {len(schema)}")
        pairs = zip(columns, schema, strict=True)
        arrays = [_pandas.from_series(column, own.dataType, zone) for column, own in pairs]
        return _checked(arrays, schema), schema.names
    arrays = [
        _pandas.from_series(own, types.TimestampType(), zone)
        if own.dtype.kind == "M"
        else pa.array(own)
        for own in columns
    ]
    return pa.table(arrays, [f"_{at}" for at in range(len(arrays))]), list(map(str, frame.columns))
