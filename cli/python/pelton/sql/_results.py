"""The methods of a frame that run it, or describe it."""

import warnings
from collections import deque
from collections.abc import Iterator
from typing import TYPE_CHECKING, Self, overload

import pyarrow as pa

from pelton import _native
from pelton.errors import PeltonWarning
from pelton.sql import _display, _pandas
from pelton.sql._arrow_types import without_views
from pelton.sql._planned import Planned
from pelton.sql._progress import ProgressBar
from pelton.sql._scope import Scope
from pelton.sql._values import to_python
from pelton.sql.column import raw
from pelton.sql.row import Row, make_row

if TYPE_CHECKING:
    import pandas as pd

ROWS_IN_NOTEBOOK = 20
CELL_IN_NOTEBOOK = 100


def warn_of(frame: _native.Frame) -> None:
    for text in frame.warnings():
        warnings.warn(text, PeltonWarning, stacklevel=3)


class Results(Planned):
    def limit(self, num: int) -> Self:
        return self._under(raw(f"LIMIT {num:d}"))

    def toArrowReader(self) -> pa.RecordBatchReader:
        """The batches as they are computed. The query ends when the reader is dropped."""
        frame, names = self._visible(), self.columns
        fields = zip(pa.schema(frame), names, strict=True)
        schema = pa.schema(field.with_name(name) for field, name in fields)

        def batches() -> Iterator[pa.RecordBatch]:
            with ProgressBar(self.sparkSession._native) as tick:
                for batch in frame.start(tick):
                    yield pa.RecordBatch.from_arrays(pa.record_batch(batch).columns, schema=schema)
                    tick()
            warn_of(frame)

        return pa.RecordBatchReader.from_batches(schema, batches())

    def __arrow_c_stream__(self, requested_schema: object = None) -> object:
        return self.toArrowReader().__arrow_c_stream__(requested_schema)

    def toArrow(self) -> pa.Table:
        table = self.toArrowReader().read_all()
        fields = [field.with_type(without_views(field.type)) for field in table.schema]
        pairs = zip(table.columns, fields, strict=True)
        return pa.table([own.cast(field.type) for own, field in pairs], schema=pa.schema(fields))

    def toPandas(self) -> "pd.DataFrame":
        return _pandas.to_frame(self.toArrow())

    def toLocalIterator(self, prefetchPartitions: bool = False) -> Iterator[Row]:
        names = self.columns
        for batch in self.toArrowReader():
            for values in zip(*map(to_python, batch.columns), strict=True):
                yield make_row(names, values)

    def collect(self) -> list[Row]:
        return list(self.toLocalIterator())

    def take(self, num: int) -> list[Row]:
        return self.limit(num).collect()

    @overload
    def head(self) -> Row | None: ...

    @overload
    def head(self, n: int) -> list[Row]: ...

    def head(self, n: int | None = None) -> Row | list[Row] | None:
        return self.first() if n is None else self.take(n)

    def first(self) -> Row | None:
        return next(iter(self.take(1)), None)

    def tail(self, num: int) -> list[Row]:
        return list(deque(self.toLocalIterator(), num))

    def count(self) -> int:
        return int(self._select([raw("count(*)")]).collect()[0][0])

    def isEmpty(self) -> bool:
        return self.limit(1).count() == 0

    def _first_cells(self, rows: int, width: int) -> tuple[list[list[str]], bool]:
        table = self.limit(rows + 1).toArrow()
        return _display.cells(table.slice(0, rows), width), len(table) > rows

    def show(self, n: int = 20, truncate: bool | int = True, vertical: bool = False) -> None:
        width = 20 if truncate is True else int(truncate)
        cells, has_more = self._first_cells(n, width)
        print(*(_display.records(cells) if vertical else _display.grid(cells, width > 0)), sep="\n")
        print(f"only showing top {n} {'row' if n == 1 else 'rows'}" if has_more else "")

    def _repr_html_(self) -> str:
        return _display.table_html(*self._first_cells(ROWS_IN_NOTEBOOK, CELL_IN_NOTEBOOK))

    def __repr__(self) -> str:
        return f"DataFrame[{', '.join(f'{name}: {kind}' for name, kind in self.dtypes)}]"

    def printSchema(self, level: int | None = None) -> None:
        print("root", *_display.tree(self.schema, level or -1), "", sep="\n")

    def explain(self, extended: bool | str = False, mode: str | None = None) -> None:
        """Prints the plan. In the mode `analyze` it runs, and each step has its rows and time."""
        mode = extended if isinstance(extended, str) else mode
        word = (
            "ANALYZE" if mode == "analyze" else "VERBOSE" if extended or mode == "extended" else ""
        )
        frame = Scope(self).plan(f"EXPLAIN {word} SELECT * FROM `#0`")
        for title, text in Results(self.sparkSession, frame).collect():
            print(f"== {title} ==\n{text}\n")
