"""Reads files and tables."""

import copy
import functools
import os
import uuid
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any, Self

from pelton.errors import SqlError
from pelton.sql import types
from pelton.sql._file_options import Path, WithOptions, translated
from pelton.sql._text import identifier, string, type_sql
from pelton.sql.column import flat
from pelton.sql.dataframe import DataFrame

if TYPE_CHECKING:
    from pelton.sql.session import Session

Paths = Path | Sequence[Path]
Schema = types.StructType | str

_FORMATS = ["arrow", "avro", "csv", "delta", "excel", "iceberg", "json", "orc", "parquet", "text"]
_VERSIONS = {"versionasof": "VERSION", "snapshot-id": "VERSION", "timestampasof": "TIMESTAMP"}


class DataFrameReader(WithOptions):
    def __init__(self, session: "Session") -> None:
        self._session = session
        self._format = "parquet"
        self._schema: Schema | None = None
        super().__init__()

    def format(self, source: str) -> Self:
        if source.lower() not in _FORMATS:
            raise SqlError(f"'{source}' is no format. There are {', '.join(_FORMATS)}")
        self._format = source.lower()
        return self

    def schema(self, schema: Schema) -> Self:
        self._schema = schema
        return self

    def parquet(self, *paths: Paths, **options: Any) -> DataFrame:
        return self.load(flat(paths), "parquet", **options)

    def csv(self, path: Paths, schema: Schema | None = None, **options: Any) -> DataFrame:
        """The first row is data without `header`, and all is text without `inferSchema`."""
        return self.load(path, "csv", schema, **options)

    def json(self, path: Paths, schema: Schema | None = None, **options: Any) -> DataFrame:
        return self.load(path, "json", schema, **options)

    def orc(self, path: Paths, **options: Any) -> DataFrame:
        return self.load(path, "orc", **options)

    def text(self, paths: Paths, **options: Any) -> DataFrame:
        return self.load(paths, "text", **options)

    def table(self, tableName: str) -> DataFrame:
        options = dict(self._options)
        version = _version(options)
        if options:
            raise SqlError(f"a table has no option '{min(options)}'")
        return self._session._table(tableName, version)

    def load(
        self,
        path: Paths | None = None,
        format: str | None = None,
        schema: Schema | None = None,
        **options: object,
    ) -> DataFrame:
        self.format(format or self._format).options(**options)
        given = dict(self._options)
        paths = [os.fspath(own) for own in flat([path or given.pop("path", [])])]
        if not paths:
            raise SqlError("there is no path to read")
        if version := _version(given):
            if translated(given, "") or paths[1:]:
                raise SqlError("an older version is read from one path, and with no other option")
            return self._session._query(
                f"SELECT * FROM {self._format}.{identifier(paths[0])} {version}"
            )
        infers = given.pop("inferschema", "false").lower() == "true"
        if given.pop("mode", "").upper() == "DROPMALFORMED":
            given["skip_bad_records"] = "true"
        own = translated(given, self._format)
        if "timestamp_format" in own:
            pattern = own.pop("timestamp_format")
            if own.setdefault("date_format", pattern) != pattern:
                raise SqlError("a reader takes either dateFormat or timestampFormat")

        read = self._reading(paths, own, self._schema if schema is None else schema, infers)
        frame = read("*")
        frame._with_file_names = lambda: read("*, input_file_name()")._visible()
        return frame

    def _reading(
        self, paths: list[str], options: dict[str, str], schema: Schema | None, infers: bool
    ) -> Callable[[str], DataFrame]:
        """Gives what plans a select list over the files, whose columns are as Spark has them."""
        format, own = self._format, copy.copy(self)
        if schema is not None:
            return functools.partial(own._declared, paths, self._session._columns(schema), options)
        as_found = functools.partial(own._call, format, paths, options)
        if format == "text":
            return lambda items: as_found(items).withColumnRenamed("line", "value")
        if format not in ("csv", "json"):
            return as_found
        found = as_found("*", "" if infers or format == "json" else "LIMIT 1").schema.fields
        found = found[: len(found) - len(self._partitions(paths))]
        if format == "json":
            columns = types.StructType(found)
            if (ordered := _sorted(columns)) == columns:
                return as_found
            return functools.partial(own._declared, paths, ordered, options)
        has_header = options["has_header"].lower() == "true"
        names = [field.name if has_header else f"_c{at}" for at, field in enumerate(found)]
        if not infers:
            texts = types.StructType(
                [types.StructField(name, types.StringType()) for name in names]
            )
            return functools.partial(own._declared, paths, texts, options)

        def renamed(items: str) -> DataFrame:
            frame = as_found(items)
            return frame.toDF(*names, *frame.columns[len(names) :])

        return renamed

    def _call(
        self, format: str, paths: list[str], options: dict[str, str], items: str, rest: str = ""
    ) -> DataFrame:
        source = string(paths[0]) if len(paths) == 1 else f"[{', '.join(map(string, paths))}]"
        named = "".join(f", {identifier(key)} => {string(value)}" for key, value in options.items())
        return self._session._exactly(f"SELECT {items} FROM read_{format}({source}{named}) {rest}")

    def _partitions(self, paths: list[str]) -> list[types.StructField]:
        """The columns that the names of folders give."""
        if self._format in ("csv", "json", "text"):
            # Read as plain text, they need no first pass.
            return self._call("text", paths, {}, "*", "LIMIT 1").schema.fields[1:]
        if self._format in ("delta", "excel", "iceberg"):
            return []
        files = self._call(self._format, paths, {"filename": "true"}, "*")
        first = files.select("filename").first()
        folders = first[0].lower().split("/") if first else []
        keys = {name.partition("=")[0] for name in folders[:-1] if "=" in name}
        return [own for own in files.schema if own.name.lower() in keys]

    def _declared(
        self, paths: list[str], schema: types.StructType, options: dict[str, str], items: str
    ) -> DataFrame:
        def read(path: str) -> DataFrame:
            taken = {name.lower() for name in schema.names}
            more = [own for own in self._partitions([path]) if own.name.lower() not in taken]
            columns = ", ".join(
                f"{identifier(f.name)} {type_sql(f.dataType)}" for f in [*schema, *more]
            )
            pairs = ", ".join(f"{string(key)} {string(value)}" for key, value in options.items())
            # A frame keeps its table when the name is gone.
            name = f"files_{uuid.uuid4().hex}"
            self._session._exactly(
                f"CREATE EXTERNAL TEMPORARY TABLE {name} ({columns}) STORED AS {self._format} "
                f"LOCATION {string(path)} {f'OPTIONS ({pairs})' if pairs else ''}"
            )
            try:
                return self._session._query(f"SELECT {items} FROM {name}")
            finally:
                self._session._query(f"DROP TABLE {name}")

        return functools.reduce(DataFrame.unionByName, map(read, paths))


def _sorted(own: Any) -> Any:
    """Spark puts the keys of JSON in the order of their names."""
    match own:
        case types.ArrayType(item):
            return types.ArrayType(_sorted(item), own.containsNull)
        case types.StructType(fields):
            ordered = sorted(fields, key=lambda field: field.name)
            return types.StructType([replace(f, dataType=_sorted(f.dataType)) for f in ordered])
    return own


def _version(options: dict[str, str]) -> str:
    """Takes the option that asks for an older version, and gives its clause."""
    for key, word in _VERSIONS.items():
        if value := options.pop(key, None):
            return f"{word} AS OF {int(value) if word == 'VERSION' else string(value)}"
    return ""
