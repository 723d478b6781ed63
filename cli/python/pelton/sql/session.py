"""Where every DataFrame starts."""

import atexit
import os
import re
import string
import sys
from collections.abc import Mapping, Sequence
from typing import Any, ClassVar, Self

import pyarrow as pa

from pelton import _native
from pelton.__main__ import program
from pelton.errors import PeltonError, SettingError, SqlError
from pelton.sql import _creating, _text, types
from pelton.sql._arrow_types import from_arrow
from pelton.sql._progress import ProgressBar, is_in_notebook
from pelton.sql._results import warn_of
from pelton.sql._scope import Field
from pelton.sql.catalog import Catalog
from pelton.sql.dataframe import DataFrame
from pelton.sql.reader import DataFrameReader
from pelton.sql.udf import UDFRegistration

atexit.register(_native.wait_for_writes)


class RuntimeConfig:
    """Pelton's settings, and those of Spark's that `SET` takes."""

    def __init__(self, session: "Session") -> None:
        self._session = session
        self._given: dict[str, str] = {}

    def set(self, key: str, value: object) -> None:
        self._session._native.set(key, _text.option(value))
        self._given[key] = _text.option(value)

    def unset(self, key: str) -> None:
        if not re.fullmatch(r"[\w.]+", key):
            raise SettingError(f"'{key}' is no setting")
        self._session.sql(f"RESET {key}")
        self._given.pop(key, None)

    def get(self, key: str, default: Any = ...) -> Any:
        own = "timezone" if key == "spark.sql.session.timeZone" else key
        try:
            return self._session._native.get(own)
        except SettingError:
            if key not in self._given and default is ...:
                raise
            return self._given.get(key, default)


class Builder:
    def __init__(self) -> None:
        self._master = "local"
        self._settings: dict[str, object] = {}

    def master(self, master: str) -> Self:
        self._master = master
        return self

    def config(
        self,
        key: str | None = None,
        value: object = None,
        *,
        map: Mapping[str, object] | None = None,
    ) -> Self:
        self._settings |= {**(map or {}), **({key: value} if key else {})}
        return self

    def appName(self, name: str) -> Self:
        """It has no effect, since a job is named for its statement."""
        return self

    def enableHiveSupport(self) -> Self:
        """It has no effect, since the setting `catalog.uri` chooses a metastore."""
        return self

    def getOrCreate(self) -> "Session":
        """The latest session that has not been stopped, with these settings, or a new one."""
        session = Session._active
        if session is None:
            return Session(self._master, self._settings)
        for key, value in self._settings.items():
            session.conf.set(key, value)
        return session


class _NewBuilder:
    def __get__(self, instance: object, owner: object) -> Builder:
        return Builder()


class Session:
    """Holds tables, settings, threads and cached columns. Its dialect is Spark's by default.

    `master` is `local`, `local[N]`, `local-cluster[N]` or `pelton://HOST:PORT`, and `tls` is the
    folder of a cluster's certificates.
    """

    builder = _NewBuilder()
    version = _native.VERSION
    _active: ClassVar["Session | None"] = None

    def __init__(
        self,
        master: str = "local",
        settings: Mapping[str, object] | None = None,
        tls: str | os.PathLike[str] | None = None,
    ) -> None:
        every = {"dialect": "spark", **(settings or {})}
        pairs = [(key, _text.option(value)) for key, value in every.items()]
        worker = program() if master.startswith("local-cluster") else "pelton"
        self._engine: _native.Session | None = _native.Session(
            master, os.fspath(tls) if tls else None, worker, pairs
        )
        self.conf, self.catalog, self.udf = (
            RuntimeConfig(self),
            Catalog(self),
            UDFRegistration(self),
        )
        self.conf._given.update(pairs)
        if is_in_notebook():
            self._native.progress()
        Session._active = self

    @classmethod
    def getActiveSession(cls) -> "Session | None":
        return cls._active

    @property
    def _native(self) -> _native.Session:
        if self._engine is None:
            raise PeltonError("the session has been stopped")
        return self._engine

    def _query(self, text: str) -> DataFrame:
        with ProgressBar(self._native) as tick:
            return DataFrame(self, self._native.sql(text, tick))

    def _exactly(self, text: str, frames: Sequence[DataFrame] = ()) -> DataFrame:
        """Here `${name}` stands for nothing else."""
        bound = [(frame._as_table(), ()) for frame in frames]
        return DataFrame(self, self._native.sql_over(text, bound))

    def sql(
        self, sqlQuery: str, args: Mapping[str, Any] | Sequence[Any] | None = None, **kwargs: Any
    ) -> DataFrame:
        """Plans a query, or carries out any other statement.

        `args` has the values of `:name` or of each `?`. With keywords, `{name}` stands for a value
        or a DataFrame.
        """
        frames: list[DataFrame] = []
        text = sqlQuery if not kwargs else _Formatter(frames).vformat(sqlQuery, (), kwargs)
        if args:
            if isinstance(args, Mapping):
                values = [
                    f"{_text.literal(args[name])} AS {_text.identifier(name)}" for name in args
                ]
            else:
                values = [_text.literal(value) for value in args]
            text = f"EXECUTE IMMEDIATE {_text.string(text)} USING {', '.join(values)}"
        result = self._exactly(text, frames) if frames else self._query(text)
        warn_of(result._frame)
        return result

    def table(self, tableName: str) -> DataFrame:
        return self._table(tableName, "")

    def _table(self, name: str, version: str) -> DataFrame:
        frame = self._query(f"SELECT * FROM {_text.dotted(name.lower())} {version}")
        return frame.alias(_text.split_name(name)[-1])

    @property
    def read(self) -> DataFrameReader:
        return DataFrameReader(self)

    def range(
        self, start: int, end: int | None = None, step: int = 1, numPartitions: int | None = None
    ) -> DataFrame:
        first, last = (0, start) if end is None else (start, end)
        return self._query(f"SELECT * FROM range({first:d}, {last:d}, {step:d})").toDF("id")

    def createDataFrame(
        self, data: Any, schema: types.DataType | str | Sequence[str] | None = None
    ) -> DataFrame:
        """Takes rows, a frame of pandas or Polars, or anything else that gives an Arrow stream.

        `schema` has the columns' types, or only their names.
        """
        own = self._type(schema) if isinstance(schema, types.DataType | str) else None
        columns = own if isinstance(own, types.StructType) else None
        pandas = sys.modules.get("pandas")
        if pandas and isinstance(data, pandas.DataFrame):
            table, names = _creating.table_of_pandas(
                data, columns, self.conf.get("timezone") or "UTC"
            )
        elif hasattr(data, "__arrow_c_stream__"):
            table = pa.table(data)
            names = columns.names if columns else table.column_names
        else:
            table, names = _creating.table_of_rows(data, own)
        if own is None and isinstance(schema, Sequence):
            names = [*schema, *names[len(schema) :]]
        if len(names) != table.num_columns:
            raise ValueError(f"there are {table.num_columns} columns, and {len(names)} names")
        is_unique = len({name.lower() for name in names}) == len(names)
        table = table.rename_columns(names if is_unique else [f"_{at}" for at in range(len(names))])
        stream = self._native.read_stream(table.__arrow_c_stream__())
        frame = DataFrame(self, stream, [Field(name) for name in names])
        is_typed = columns is None or [own for _, own in frame.dtypes] == [
            f.dataType.simpleString() for f in columns
        ]
        return frame if columns is None or is_typed else frame.to(columns)

    def _type(self, own: types.DataType | str) -> types.DataType:
        """The engine reads the text of a type, or of a list of columns."""
        if not isinstance(own, str):
            return own
        text = re.sub(r"\s+NOT\s+NULL\b", "", own, flags=re.IGNORECASE)
        try:
            frame = self._native.sql(f"SELECT CAST(NULL AS {text})", None)
        except SqlError:
            frame = self._native.sql(f"SELECT CAST(NULL AS STRUCT<{text}>)", None)
        return from_arrow(pa.schema(frame).field(0).type)

    def _columns(self, schema: types.DataType | str) -> types.StructType:
        own = self._type(schema)
        if not isinstance(own, types.StructType):
            raise SqlError(f"the schema must name columns, but is {own.simpleString()}")
        return own

    def interruptAll(self) -> None:
        """Cancels its running queries, from any thread."""
        self._native.cancel_all()

    def stop(self) -> None:
        """Cancels its queries. Its memory and workers go once its DataFrames are dropped too."""
        if self._engine:
            self._engine.cancel_all()
        self._engine = None
        if Session._active is self:
            Session._active = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.stop()


class _Formatter(string.Formatter):
    def __init__(self, frames: list[DataFrame]) -> None:
        self._frames = frames

    def format_field(self, value: Any, format_spec: str) -> str:
        if isinstance(value, DataFrame):
            self._frames.append(value)
            return f"`#{len(self._frames) - 1}`"
        if isinstance(value, tuple | list):
            return f"({', '.join(map(_text.literal, value))})"
        return _text.literal(value)
