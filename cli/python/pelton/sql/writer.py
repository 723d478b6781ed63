"""Writes a frame as files or as a table, whole or not at all."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Self

from pelton.errors import SqlError
from pelton.sql._file_options import Path, WithOptions, translated
from pelton.sql._progress import ProgressBar
from pelton.sql._results import warn_of
from pelton.sql._scope import Scope
from pelton.sql._text import dotted
from pelton.sql.column import flat

if TYPE_CHECKING:
    from pelton.sql.dataframe import DataFrame

Names = str | Sequence[str]


@dataclass
class _Target:
    name: str
    is_table: bool
    format: str | None
    mode: str
    partition_by: list[str]
    options: list[tuple[str, str]]


class DataFrameWriter(WithOptions):
    def __init__(self, frame: "DataFrame") -> None:
        self._frame = frame
        self._format: str | None = None
        self._mode = "error"
        self._partition_by: list[str] = []
        super().__init__()

    def format(self, source: str) -> Self:
        self._format = source.lower()
        return self

    def mode(self, saveMode: str | None) -> Self:
        """`error`, `append`, `overwrite` or `ignore`."""
        mode = (saveMode or self._mode).lower()
        self._mode = "error" if mode in ("errorifexists", "default") else mode
        return self

    def partitionBy(self, *cols: Names) -> Self:
        self._partition_by = [self._frame._find(name).name for name in flat(cols)]
        return self

    def parquet(
        self, path: Path, mode: str | None = None, partitionBy: Names | None = None, **options: Any
    ) -> None:
        self.save(path, "parquet", mode, partitionBy, **options)

    def csv(self, path: Path, mode: str | None = None, **options: Any) -> None:
        self.save(path, "csv", mode, **options)

    def json(self, path: Path, mode: str | None = None, **options: Any) -> None:
        self.save(path, "json", mode, **options)

    def text(self, path: Path, **options: Any) -> None:
        self.save(path, "text", **options)

    def save(
        self,
        path: Path | None = None,
        format: str | None = None,
        mode: str | None = None,
        partitionBy: Names | None = None,
        **options: object,
    ) -> None:
        """The path is a folder, whatever its name, unless the option `single_file` is true."""
        self.format(format or self._format or "parquet").options(**options)
        path = path or self._options.pop("path", None)
        if not path:
            raise SqlError("there is no path to write to")
        if self._format != "delta":
            self._options.setdefault("single_file", "false")
            is_whole = self._frame._keys is not None and not self._frame._keys
            if is_whole and self._options["single_file"] == "false":
                self._options = {"single_task": "true", "file_size": str(2**62)} | self._options
        self._write(os.fspath(path), False, mode, partitionBy)

    def saveAsTable(
        self,
        name: str,
        format: str | None = None,
        mode: str | None = None,
        partitionBy: Names | None = None,
        **options: object,
    ) -> None:
        self._format = format or self._format
        self.options(**options)._write(dotted(name.lower()), True, mode, partitionBy)

    def _write(
        self, name: str, is_table: bool, mode: str | None, partition_by: Names | None
    ) -> None:
        self.mode(mode).partitionBy(partition_by or self._partition_by)
        session, options, mode = self._frame.sparkSession, dict(self._options), self._mode
        usual = (
            "dynamic" if session._native.get("write.overwrite_partitions") == "true" else "static"
        )
        is_dynamic = options.pop("partitionoverwritemode", usual).lower() == "dynamic"
        # In Spark, `saveAsTable` replaces the whole table in either mode.
        # A Delta table knows its partitions itself.
        has_keys = bool(self._partition_by) or self._format == "delta"
        if mode == "overwrite" and is_dynamic and has_keys and not is_table:
            mode = "overwrite_partitions"
        if self._format == "csv":
            options.setdefault("escape", "\\")
        pairs = list(translated(options, self._format or "").items())
        target = _Target(name, is_table, self._format, mode, self._partition_by, pairs)
        frame = self._frame._as_table()
        with ProgressBar(session._native) as tick:
            frame.write(target, tick)
        warn_of(frame)

    def insertInto(self, tableName: str, overwrite: bool | None = None) -> None:
        """The columns go by position."""
        if self._options:
            raise SqlError(f"insertInto has no option '{min(self._options)}'")
        replaces = self._mode == "overwrite" if overwrite is None else overwrite
        word = "OVERWRITE" if replaces else "INTO"
        statement = f"INSERT {word} {dotted(tableName.lower())} SELECT * FROM `#0`"
        warn_of(Scope(self._frame).plan(statement))
