"""Arrays, maps and structs, their JSON and CSV, and the generators that unpack them."""

from collections.abc import Callable, Sequence
from typing import Any

from pelton.sql import _text, types
from pelton.sql._scope import Scope
from pelton.sql.column import (
    Column,
    ColumnOrName,
    call,
    expanded,
    generator,
    listed,
    struct_of,
    to_column,
    to_columns,
)
from pelton.sql.functions._declaring import (
    OfColumn,
    Operand,
    Text,
    of_column,
    of_many,
    of_two,
    sql,
)

array_compact = of_column("array_compact")
array_distinct = of_column("array_distinct")
array_max = of_column("array_max")
array_min = of_column("array_min")
array_size = of_column("array_size")
cardinality = of_column("cardinality")
flatten = of_column("flatten")
json_array_length = of_column("json_array_length")
json_object_keys = of_column("json_object_keys")
map_entries = of_column("map_entries")
map_from_entries = of_column("map_from_entries")
map_keys = of_column("map_keys")
map_values = of_column("map_values")
reverse = of_column("reverse")
size = of_column("size")

array_except = of_two("array_except")
array_intersect = of_two("array_intersect")
array_union = of_two("array_union")
arrays_overlap = of_two("arrays_overlap")
map_from_arrays = of_two("map_from_arrays")

array = of_many("array")
arrays_zip = of_many("arrays_zip")
create_map = of_many("map")
map_concat = of_many("map_concat")
named_struct = of_many("named_struct")


@sql
def aggregate(
    col: ColumnOrName,
    initialValue: ColumnOrName,
    merge: Callable[..., Column],
    finish: Callable[..., Column] | None = None,
) -> Column: ...


@sql
def reduce(
    col: ColumnOrName,
    initialValue: ColumnOrName,
    merge: Callable[..., Column],
    finish: Callable[..., Column] | None = None,
) -> Column: ...


@sql
def array_append(col: ColumnOrName, value: Any) -> Column: ...


@sql
def array_contains(col: ColumnOrName, value: Any) -> Column: ...


@sql
def array_position(col: ColumnOrName, value: Any) -> Column: ...


@sql
def array_prepend(col: ColumnOrName, value: Any) -> Column: ...


@sql
def map_contains_key(col: ColumnOrName, value: Any) -> Column: ...


@sql
def array_insert(arr: ColumnOrName, pos: Operand, value: Any) -> Column: ...


@sql
def array_join(
    col: ColumnOrName, delimiter: str, null_replacement: str | None = None
) -> Column: ...


@sql
def array_remove(col: ColumnOrName, element: Any) -> Column: ...


@sql
def array_repeat(col: ColumnOrName, count: Operand) -> Column: ...


@sql
def array_sort(col: ColumnOrName, comparator: Callable[..., Column] | None = None) -> Column: ...


@sql
def element_at(col: ColumnOrName, extraction: Any) -> Column: ...


@sql
def try_element_at(col: ColumnOrName, extraction: Operand) -> Column: ...


@sql
def exists(col: ColumnOrName, f: Callable[..., Column]) -> Column: ...


@sql
def filter(col: ColumnOrName, f: Callable[..., Column]) -> Column: ...


@sql
def forall(col: ColumnOrName, f: Callable[..., Column]) -> Column: ...


@sql
def map_filter(col: ColumnOrName, f: Callable[..., Column]) -> Column: ...


@sql
def transform(col: ColumnOrName, f: Callable[..., Column]) -> Column: ...


@sql
def transform_keys(col: ColumnOrName, f: Callable[..., Column]) -> Column: ...


@sql
def transform_values(col: ColumnOrName, f: Callable[..., Column]) -> Column: ...


@sql
def get(col: ColumnOrName, index: Operand) -> Column: ...


@sql
def map_zip_with(col1: ColumnOrName, col2: ColumnOrName, f: Callable[..., Column]) -> Column: ...


@sql
def zip_with(left: ColumnOrName, right: ColumnOrName, f: Callable[..., Column]) -> Column: ...


@sql
def sequence(start: Operand, stop: Operand, step: Operand | None = None) -> Column: ...


@sql
def shuffle(col: ColumnOrName) -> Column: ...


@sql
def slice(x: ColumnOrName, start: Operand, length: Operand) -> Column: ...


@sql
def sort_array(col: ColumnOrName, asc: bool | Column = True) -> Column: ...


@sql
def str_to_map(
    text: ColumnOrName,
    pairDelim: ColumnOrName | None = None,
    keyValueDelim: ColumnOrName | None = None,
) -> Column: ...


@sql
def get_json_object(col: ColumnOrName, path: str) -> Column: ...


@sql
def schema_of_csv(csv: Text, options: dict[str, Any] | None = None) -> Column: ...


@sql
def schema_of_json(json: Text, options: dict[str, Any] | None = None) -> Column: ...


@sql
def to_csv(col: ColumnOrName, options: dict[str, Any] | None = None) -> Column: ...


@sql
def to_json(col: ColumnOrName, options: dict[str, Any] | None = None) -> Column: ...


def struct(*cols: ColumnOrName | Sequence[ColumnOrName]) -> Column:
    columns = to_columns(cols)

    def fields(scope: Scope) -> str:
        def name(at: int, own: Column) -> str:
            return own._title() if own._aliases or own._field or own._heading else f"col{at}"

        pairs = [(name(at, own), own) for at, own in enumerate(expanded(columns, scope), 1)]
        return struct_of(pairs)._sql(scope)

    return Column([fields], f"struct({listed(columns)._name})")


def _parse(
    function: str, col: ColumnOrName, schema: types.DataType | Text, options: dict[str, Any] | None
) -> Column:
    text = _text.type_sql(schema) if isinstance(schema, types.DataType) else schema
    pairs = [_text.option(part) for pair in (options or {}).items() for part in pair]
    more = [call("map", pairs)] if pairs else []
    return call(function, [to_column(col), text, *more])._named(
        f"{function}({to_column(col)._name})"
    )


def from_json(
    col: ColumnOrName, schema: types.DataType | Text, options: dict[str, Any] | None = None
) -> Column:
    return _parse("from_json", col, schema, options)


def from_csv(col: ColumnOrName, schema: Text, options: dict[str, Any] | None = None) -> Column:
    return _parse("from_csv", col, schema, options)


def _generator(name: str) -> OfColumn:
    return lambda col: generator(name, [to_column(col)])


explode = _generator("explode")
explode_outer = _generator("explode_outer")
posexplode = _generator("posexplode")
posexplode_outer = _generator("posexplode_outer")
inline = _generator("inline")
inline_outer = _generator("inline_outer")


def stack(*cols: ColumnOrName) -> Column:
    return generator("stack", to_columns(cols))


def json_tuple(col: ColumnOrName, *fields: str) -> Column:
    return generator("json_tuple", [to_column(col), *fields])


# fmt: off
__all__ = [
    "aggregate", "array", "array_append", "array_compact", "array_contains", "array_distinct",
    "array_except", "array_insert", "array_intersect", "array_join", "array_max", "array_min",
    "array_position", "array_prepend", "array_remove", "array_repeat", "array_size", "array_sort",
    "array_union", "arrays_overlap", "arrays_zip", "cardinality", "create_map", "element_at",
    "exists", "explode", "explode_outer", "filter", "flatten", "forall", "from_csv", "from_json",
    "get", "get_json_object", "inline", "inline_outer", "json_array_length", "json_object_keys",
    "json_tuple", "map_concat", "map_contains_key", "map_entries", "map_filter", "map_from_arrays",
    "map_from_entries", "map_keys", "map_values", "map_zip_with", "named_struct", "posexplode",
    "posexplode_outer", "reduce", "reverse", "schema_of_csv", "schema_of_json", "sequence",
    "shuffle", "size", "slice", "sort_array", "stack", "str_to_map", "struct", "to_csv", "to_json",
    "transform", "transform_keys", "transform_values", "try_element_at", "zip_with",
]
# fmt: on
