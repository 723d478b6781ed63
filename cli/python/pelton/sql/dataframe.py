"""A lazy query, built step by step."""

import itertools
import random
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any

from pelton.errors import SqlError
from pelton.sql import _text, types
from pelton.sql._combining import Combining
from pelton.sql._results import Results
from pelton.sql._scope import Field, Scope, named
from pelton.sql.column import (
    Column,
    ColumnOrName,
    call,
    col,
    expanding,
    flat,
    listed,
    lit,
    raw,
    reference,
    sort_key,
    struct_of,
    template,
    to_columns,
)
from pelton.sql.functions import expr
from pelton.sql.group import GroupedData
from pelton.sql.missing import DataFrameNaFunctions
from pelton.sql.statistics import DataFrameStatFunctions, summarize
from pelton.sql.udf import map_batches
from pelton.sql.window import Columns, Window
from pelton.sql.writer import DataFrameWriter


class DataFrame(Results, Combining):
    """Each step is checked at once. Nothing runs until the rows are asked for, or written."""

    is_cached = False

    def __getattr__(self, name: str) -> Column:
        if name.startswith("_") or name not in self.columns:
            raise AttributeError(f"a DataFrame has no method '{name}', and this one no such column")
        return reference(self._find(name))

    def __getitem__(self, item: Any) -> Any:
        """A column by its name or position, the rows for a condition, or a list of columns."""
        match item:
            case str() if item == "*":
                return expanding(lambda _: [reference(field) for field in self._shown], "*")
            case str():
                path = _text.split_name(item)
                if named(self._fields, [item]) or named(self._fields, path) or len(path) == 1:
                    return reference(self._find(item))
                if path[-1] == "*" or not named(self._fields, path[:1]):
                    return col(item)
                column = reference(self._find(path[0]))
                for name in path[1:]:
                    column = column.getField(name)
                column._heading = path[-1]
                return column
            case int():
                return reference(self._shown[item])
            case Column():
                return self.filter(item)
        return self.select(*item)

    def __dir__(self) -> list[str]:
        return sorted({*super().__dir__(), *filter(str.isidentifier, self.columns)})

    def _ipython_key_completions_(self) -> list[str]:
        return self.columns

    def colRegex(self, colName: str) -> Column:
        pattern = re.compile(colName.strip("`"), re.IGNORECASE)
        found = [reference(field) for field in self._shown if pattern.fullmatch(field.name)]
        return expanding(lambda _: found, colName)

    def select(self, *cols: Columns) -> "DataFrame":
        return self._select(to_columns(cols))

    def selectExpr(self, *expressions: str | Sequence[str]) -> "DataFrame":
        return self._select([expr(text) for text in flat(expressions)])

    def withColumn(self, colName: str, col: Column) -> "DataFrame":
        return self.withColumns({colName: col})

    def withColumns(self, colsMap: Mapping[str, Column]) -> "DataFrame":
        """Adds columns, or replaces those with the same names."""
        if not all(isinstance(column, Column) for column in colsMap.values()):
            raise TypeError("a new column must be a Column. Write lit(value) for a value")
        outputs = self._copies()
        for name, column in colsMap.items():
            old, new = named(self._fields, [name]), (column, Field(name))
            for field in old:
                outputs[self._fields.index(field)] = column, Field(name)
            outputs += [] if old else [new]
        return self._project(Scope(self), outputs)

    def withColumnRenamed(self, existing: str, new: str) -> "DataFrame":
        old = named(self._fields, [existing])
        return self._relabelled(lambda own: Field(new) if own.parent in old else own)

    def withColumnsRenamed(self, colsMap: Mapping[str, str]) -> "DataFrame":
        renamed = self
        for existing, new in colsMap.items():
            renamed = renamed.withColumnRenamed(existing, new)
        return renamed

    def toDF(self, *cols: str) -> "DataFrame":
        if len(cols) != len(self.columns):
            raise SqlError(f"there are {len(self.columns)} columns, and {len(cols)} names")
        return DataFrame(self.sparkSession, self._visible(), [Field(name) for name in cols])

    def to(self, schema: types.StructType) -> "DataFrame":
        """Its columns by these names, cast to these types. One that it lacks is null."""

        def source(name: str) -> Column:
            return reference(self._find(name)) if named(self._fields, [name]) else lit(None)

        return self._select([source(own.name).cast(own.dataType).alias(own.name) for own in schema])

    def drop(self, *cols: ColumnOrName) -> "DataFrame":
        """A name that it lacks is passed over."""
        scope, dropped = Scope(self), list[Field]()
        for column in flat(cols):
            if isinstance(column, str):
                dropped += named(self._fields, [column])
            elif column._path:
                found = named(self._fields, column._path)
                dropped += [self._find(".".join(column._path))] if found else []
            elif column._field and self._has_copy_of(column._field):
                dropped.append(scope.descendant(column._field))
        return self._select([reference(field) for field in self._shown if field not in dropped])

    def _has_copy_of(self, wanted: Field) -> bool:
        lineage = set(wanted.lineage())
        return any(own in lineage for field in self._fields for own in field.lineage())

    def alias(self, alias: str) -> "DataFrame":
        return self._relabelled(lambda own: replace(own, table=None if own.is_hidden else alias))

    def filter(self, condition: ColumnOrName) -> "DataFrame":
        test = expr(condition) if isinstance(condition, str) else condition
        return self._rows(template("WHERE {}", test))

    where = filter

    def _by_position(self, cols: Sequence[Any]) -> list[Column]:
        """An integer is a position from 1, which is negative for a descending order."""

        def column(value: Any) -> Any:
            if not isinstance(value, int):
                return value
            if not 0 < abs(value) <= len(self.columns):
                raise SqlError(f"there is no column number {value}")
            return self[value - 1] if value > 0 else self[-value - 1].desc()

        return to_columns([column(value) for value in flat(cols)])

    def sort(self, *cols: Columns | int, ascending: bool | Sequence[bool] = True) -> "DataFrame":
        keys = self._by_position(cols)
        ways = ascending if isinstance(ascending, Sequence) else [ascending] * len(keys)
        keys = [key if is_up else key.desc() for key, is_up in zip(keys, ways, strict=True)]
        # SQL would take a number for a position.
        order = [sort_key(key) for key in keys if not key._is_constant]
        return self._rows(template("ORDER BY {}", listed(order))) if order else self

    orderBy = sortWithinPartitions = sort

    def offset(self, num: int) -> "DataFrame":
        return self._under(raw(f"OFFSET {num:d}"))

    def distinct(self) -> "DataFrame":
        outputs = [(reference(field), field.copy()) for field in self._shown]
        return self._plan(Scope(self), outputs, "FROM `#0`", "DISTINCT ")

    def dropDuplicates(self, subset: str | Sequence[str] | None = None) -> "DataFrame":
        """Keeps any one row for each value of these columns."""
        if not subset:
            return self.distinct()
        keys = [reference(self._find(name)) for name in flat([subset])]
        rank = raw("row_number()").over(Window.partitionBy(keys))
        return self._under(template("QUALIFY {} = 1", rank))

    drop_duplicates = dropDuplicates

    def sample(self, *arguments: Any, **named: Any) -> "DataFrame":
        """Takes `withReplacement`, which can be left out, `fraction` and `seed`."""
        has_flag = bool(arguments) and (arguments[0] is None or isinstance(arguments[0], bool))
        names = ["withReplacement", "fraction", "seed"][0 if has_flag else 1 :]
        given = dict(zip(names, arguments, strict=False)) | named
        if given.get("withReplacement"):
            raise SqlError("a sample with replacement is not supported")
        seed = [] if given.get("seed") is None else [given["seed"]]
        return self.filter(call("rand", seed) < given["fraction"])

    def randomSplit(self, weights: Sequence[float], seed: int | None = None) -> list["DataFrame"]:
        """Each row is in exactly one of the frames."""
        if min(weights) < 0 or sum(weights) == 0:
            raise ValueError("no weight can be negative, and one must be positive")
        draw = Field("draw", is_hidden=True)
        number = call("rand", [random.getrandbits(31) if seed is None else seed])
        drawn = self._project(Scope(self), [*self._copies(), (number, draw)])
        ends = [sum(weights[:at]) / sum(weights) for at in range(len(weights) + 1)]
        tests = (
            (reference(draw) >= a) & (reference(draw) < b) for a, b in itertools.pairwise(ends)
        )
        return [drawn.filter(test) for test in tests]

    def groupBy(self, *cols: Columns | int) -> GroupedData:
        return GroupedData(self, self._by_position(cols))

    groupby = groupBy

    def rollup(self, *cols: Columns | int) -> GroupedData:
        keys = self._by_position(cols)
        return GroupedData(self, keys, call("ROLLUP", keys))

    def cube(self, *cols: Columns | int) -> GroupedData:
        keys = self._by_position(cols)
        return GroupedData(self, keys, call("CUBE", keys))

    def groupingSets(self, groupingSets: Sequence[Columns], *cols: Columns) -> GroupedData:
        sets = [call("", to_columns([own])) for own in groupingSets]
        return GroupedData(self, to_columns(cols), call("GROUPING SETS ", sets))

    def agg(self, *exprs: Column | Mapping[str, str]) -> "DataFrame":
        return self.groupBy().agg(*exprs)

    def unpivot(
        self, ids: Columns, values: Columns | None, variableColumnName: str, valueColumnName: str
    ) -> "DataFrame":
        keys = to_columns([ids])
        taken = {key._title().lower() for key in keys}
        others = [reference(own) for own in self._shown if own.name.lower() not in taken]
        columns = others if values is None else to_columns([values])
        rows = [struct_of([("name", own._title()), ("value", own)]) for own in columns]
        pairs = call("inline", [call("array", rows)]).alias(variableColumnName, valueColumnName)
        return self._select([*keys, pairs])

    melt = unpivot

    def transform(self, func: Callable[..., "DataFrame"], *args: Any, **kwargs: Any) -> "DataFrame":
        return func(self, *args, **kwargs)

    def mapInArrow(self, func: Callable[..., Any], schema: types.StructType | str) -> "DataFrame":
        """`func` takes an iterator of pyarrow's batches, and gives another."""
        return map_batches(self, func, schema, uses_pandas=False)

    def mapInPandas(self, func: Callable[..., Any], schema: types.StructType | str) -> "DataFrame":
        """`func` takes an iterator of pandas' frames, and gives another."""
        return map_batches(self, func, schema, uses_pandas=True)

    def repartition(self, numPartitions: int | Columns, *cols: Columns) -> "DataFrame":
        """The engine divides the work itself. Only keys, or a count of 1, have an effect.

        `mapInArrow` and `mapInPandas` then get all rows of a key together, and a write with a count
        of 1 gives one file for each partition.
        """
        has_count = isinstance(numPartitions, int)
        keys = to_columns(cols if has_count else [*flat([numPartitions]), *cols])
        # A later step may give a key's name to another column.
        keys = [self[key._name] if key._path and len(key._path) == 1 else key for key in keys]
        result = self._relabelled(lambda own: own)
        result._keys = [] if has_count and numPartitions == 1 else keys or None
        return result

    repartitionByRange = repartition

    def coalesce(self, numPartitions: int) -> "DataFrame":
        return self.repartition(1) if numPartitions == 1 else self

    def hint(self, name: str, *parameters: Any) -> "DataFrame":
        """It has no effect, since the planner decides by the sizes of the tables."""
        return self

    def cache(self) -> "DataFrame":
        """Computes and keeps its rows now if they could differ from run to run, as by `rand()`.

        Other rows are computed each time, from the columns of files that the engine caches.
        """
        if not self.is_cached and self._frame.may_vary():
            self._keep_rows()
        self.is_cached = True
        return self

    def _keep_rows(self) -> None:
        rows = Results(self.sparkSession, self._frame).toArrow()
        self._frame = self.sparkSession._native.read_stream(rows.__arrow_c_stream__())
        self._with_dropped = self._with_file_names = None

    def persist(self, storageLevel: object = None) -> "DataFrame":
        return self.cache()

    def unpersist(self, blocking: bool = False) -> "DataFrame":
        self.is_cached = False
        return self

    def localCheckpoint(self, eager: bool = True) -> "DataFrame":
        """Its rows as they are now, in this process's memory."""
        copy = self._relabelled(lambda own: own)
        copy._keep_rows()
        return copy

    checkpoint = localCheckpoint

    def createOrReplaceTempView(self, name: str) -> None:
        self.sparkSession._native.register_frame(_text.dotted(name.lower()), self._as_table())

    def createTempView(self, name: str) -> None:
        if self.sparkSession.catalog.tableExists(name):
            raise SqlError(f"there is a table or a view named '{name}' already")
        self.createOrReplaceTempView(name)

    @property
    def write(self) -> DataFrameWriter:
        return DataFrameWriter(self)

    @property
    def na(self) -> DataFrameNaFunctions:
        return DataFrameNaFunctions(self)

    def dropna(
        self, how: str = "any", thresh: int | None = None, subset: str | Sequence[str] | None = None
    ) -> "DataFrame":
        return self.na.drop(how, thresh, subset)

    def fillna(self, value: Any, subset: str | Sequence[str] | None = None) -> "DataFrame":
        return self.na.fill(value, subset)

    def replace(
        self, to_replace: Any, value: Any = ..., subset: str | Sequence[str] | None = None
    ) -> "DataFrame":
        return self.na.replace(to_replace, value, subset)

    @property
    def stat(self) -> DataFrameStatFunctions:
        return DataFrameStatFunctions(self)

    def corr(self, col1: str, col2: str) -> float:
        return self.stat.corr(col1, col2)

    def cov(self, col1: str, col2: str) -> float:
        return self.stat.cov(col1, col2)

    def approxQuantile(
        self, col: str | Sequence[str], probabilities: Sequence[float], relativeError: float
    ) -> list[Any]:
        return self.stat.approxQuantile(col, probabilities, relativeError)

    def describe(self, *cols: str | Sequence[str]) -> "DataFrame":
        chosen = self.select(*cols) if cols else self
        return chosen.summary("count", "mean", "stddev", "min", "max")

    def summary(self, *statistics: str) -> "DataFrame":
        return summarize(self, flat(statistics))
