"""Makes each kind of users' function one from a batch of arguments to an array of results.

These are pickled with the function, and run in the interpreters that the engine starts.
"""

import inspect
import itertools
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import pyarrow as pa

from pelton.sql import _pandas, types
from pelton.sql._arrow_types import to_arrow, without_views
from pelton.sql._values import to_array, to_python, whole_array


@dataclass
class Adapter:
    function: Callable[..., Any]
    result: types.DataType
    zone: str
    uses_pandas: bool
    # The names of the last arguments.
    keywords: tuple[str, ...] = ()
    # The engine needs an argument to count the rows by, so a call with none gets one.
    has_arguments: bool = True

    def __call__(self, batch: pa.RecordBatch) -> pa.Array:
        columns = [column.cast(without_views(column.type)) for column in batch.columns]
        values = self.results(columns if self.has_arguments else [], batch.num_rows)
        if len(values) != batch.num_rows:
            raise ValueError(f"the function gave {len(values)} values for {batch.num_rows} rows")
        return values

    def results(self, columns: list[pa.Array], rows: int) -> pa.Array:
        raise NotImplementedError

    def apply(self, *arguments: Any) -> Any:
        count = len(arguments) - len(self.keywords)
        named = zip(self.keywords, arguments[count:], strict=True)
        return self.function(*arguments[:count], **dict(named))

    def load(self, column: pa.Array) -> Any:
        return _pandas.to_series(column) if self.uses_pandas else column

    def store(self, values: Any) -> pa.Array:
        if self.uses_pandas:
            return _pandas.from_series(values, self.result, self.zone)
        if isinstance(values, pa.RecordBatch | pa.Table):
            assert isinstance(self.result, types.StructType)
            if sorted(values.column_names) != sorted(self.result.names):
                raise ValueError(
                    f"the columns are {values.column_names}, but should be {self.result.names}"
                )
            values = values.select(self.result.names).to_struct_array()
        return whole_array(values).cast(to_arrow(self.result))

    def lists(self, groups: Iterable[Iterable[Any]]) -> pa.Array:
        """One list of rows for each group of frames."""
        parts, ends = [pa.array([], to_arrow(self.result))], [0]
        for group in groups:
            stored = [self.store(frame) for frame in group]
            parts += stored
            ends.append(ends[-1] + sum(map(len, stored)))
        kind = to_arrow(types.ArrayType(self.result))
        return pa.ListArray.from_arrays(ends, pa.concat_arrays(parts), kind)

    def frame(self, rows: pa.StructArray) -> Any:
        return self.load(rows) if self.uses_pandas else pa.RecordBatch.from_struct_array(rows)


class ByRow(Adapter):
    def results(self, columns: list[pa.Array], rows: int) -> pa.Array:
        function = self.apply if self.keywords else self.function
        arguments = zip(*map(to_python, columns), strict=True) if columns else [()] * rows
        return to_array([function(*row) for row in arguments], self.result)


class ByBatch(Adapter):
    def results(self, columns: list[pa.Array], rows: int) -> pa.Array:
        return self.store(self.apply(*map(self.load, columns)))


class OverBatches(Adapter):
    """One call goes on from batch to batch, unless it reads ahead of what it has answered."""

    _answers: Iterator[Any] | None = None
    _waiting: list[Any]

    def _feed(self) -> Iterator[Any]:
        while self._waiting:
            yield self._waiting.pop()
        self._has_ended = True

    def results(self, columns: list[pa.Array], rows: int) -> pa.Array:
        loaded = tuple(map(self.load, columns))
        self._waiting, self._has_ended = [loaded[0] if len(loaded) == 1 else loaded], False
        answers, self._answers = self._answers or iter(self.function(self._feed())), None
        parts = [pa.array([], to_arrow(self.result))]
        for answer in answers:
            parts.append(self.store(answer))
            if sum(map(len, parts)) >= rows:
                self._answers = None if self._has_ended else answers
                break
        return pa.concat_arrays(parts)


class Aggregate(Adapter):
    """Its one argument is a list of each group's rows."""

    def results(self, columns: list[pa.Array], rows: int) -> pa.Array:
        values = [self.apply(*map(self.load, group.values.flatten())) for group in columns[0]]
        plain = (value.as_py() if isinstance(value, pa.Scalar) else value for value in values)
        is_missing = (lambda own: own != own) if self.uses_pandas else (lambda own: False)
        plain = (value.tolist() if hasattr(value, "tolist") else value for value in plain)
        return to_array((None if is_missing(value) else value for value in plain), self.result)


class MapBatches(Adapter):
    """Its one argument is a struct. The first row's list gets all that the batch gives."""

    def results(self, columns: list[pa.Array], rows: int) -> pa.Array:
        frames = self.function(iter([self.frame(columns[0])]))
        return self.lists(itertools.chain([frames], itertools.repeat((), rows - 1)))


class MapPartitions(Adapter):
    """Its one argument is a list of each partition's rows."""

    def results(self, columns: list[pa.Array], rows: int) -> pa.Array:
        return self.lists(self.function(iter([self.frame(own.values)])) for own in columns[0])


class MapGroups(Adapter):
    """Its arguments are a list of each group's rows, and the keys."""

    def results(self, columns: list[pa.Array], rows: int) -> pa.Array:
        takes_keys = len(inspect.getfullargspec(self.function).args) == 2
        keys = [to_python(own) if self.uses_pandas else list(own) for own in columns[1:]]

        def mapped(at: int) -> Any:
            frame = self.frame(columns[0][at].values)
            frame = frame if self.uses_pandas else pa.table(frame)
            key = tuple(column[at] for column in keys)
            return self.function(key, frame) if takes_keys else self.function(frame)

        return self.lists([mapped(at)] if len(columns[0][at]) else [] for at in range(rows))
