"""Users' functions in Python."""

import copy
import functools
import inspect
import itertools
import re
import sys
import weakref
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, overload

from pelton import _interpreter
from pelton.errors import SqlError
from pelton.sql import _adapters, types
from pelton.sql._arrow_types import to_arrow
from pelton.sql._scope import Scope
from pelton.sql._text import identifier
from pelton.sql.column import (
    Column,
    call,
    expanded,
    generator,
    listed,
    lit,
    struct_of,
    template,
    to_column,
)
from pelton.sql.window import WindowSpec

if TYPE_CHECKING:
    from pelton.sql.dataframe import DataFrame
    from pelton.sql.session import Session

Function = Callable[..., Any]
ReturnType = types.DataType | str

# `repartition` by keys gives a function over batches so many partitions.
PARTITIONS = 200

_numbers = itertools.count(1)


class UserDefinedFunction:
    """Call it with columns. It is pickled when a session first meets it."""

    def __init__(
        self,
        func: Function,
        returnType: ReturnType,
        kind: type[_adapters.Adapter],
        uses_pandas: bool,
    ) -> None:
        functools.update_wrapper(self, func, updated=())
        self.func, self.returnType, self.deterministic = func, returnType, True
        self._kind, self._uses_pandas = kind, uses_pandas
        self._title: str = getattr(func, "__name__", type(func).__name__)
        self._names = weakref.WeakKeyDictionary["Session", dict[object, str]]()

    def asNondeterministic(self) -> "UserDefinedFunction":
        """Each row then gets exactly one call."""
        other = copy.copy(self)
        other.deterministic, other._names = False, weakref.WeakKeyDictionary()
        return other

    def _register(
        self,
        session: "Session",
        name: str,
        keywords: tuple[str, ...] = (),
        has_arguments: bool = True,
    ) -> None:
        zone = session._native.get("timezone") or "UTC"
        gives_rows = self._kind in (
            _adapters.MapBatches,
            _adapters.MapPartitions,
            _adapters.MapGroups,
        )
        result = (session._columns if gives_rows else session._type)(self.returnType)
        adapter = self._kind(self.func, result, zone, self._uses_pandas, keywords, has_arguments)
        arrow = to_arrow(types.ArrayType(result) if gives_rows else result)
        is_deterministic = self.deterministic and has_arguments and not gives_rows
        session._native.register_function(
            name,
            sys.executable,
            _interpreter.pack(adapter),
            arrow.__arrow_c_schema__(),
            is_deterministic,
        )

    def _call(self, arguments: Sequence[Column], keywords: tuple[str, ...] = ()) -> Column:
        def name(scope: Scope) -> str:
            known = self._names.setdefault(scope.session, {})
            key = keywords, bool(arguments), scope.session._native.get("timezone")
            if key not in known:
                stem = re.sub(r"\W", "", self._title, flags=re.ASCII).lower()
                own = f"python_{next(_numbers)}_{stem}"
                self._register(scope.session, own, keywords, bool(arguments))
                known[key] = own
            return identifier(known[key])

        return template("{}({})", Column([name], self._title), listed(arguments or [lit(0)]))

    def __call__(self, *args: Any, **kwargs: Any) -> Column:
        columns = [to_column(value) for value in (*args, *kwargs.values())]
        title = f"{self._title}({listed(columns)._name})"
        if self._kind is not _adapters.Aggregate:
            return self._call(columns, tuple(kwargs))._named(title)
        rows = _collected([own.alias(f"_{at}") for at, own in enumerate(columns)])

        def over(window: WindowSpec) -> Column:
            return self._call([rows.over(window)], tuple(kwargs))._named(title)

        aggregate = self._call([rows], tuple(kwargs))._named(title)
        aggregate._windowed = over
        return aggregate


def _struct(columns: Sequence[Column]) -> Column:
    return struct_of((own._title(), own) for own in columns)


def _collected(columns: Sequence[Column]) -> Column:
    return call("collect_list", [_struct(columns)])


def _inlined(frame: "DataFrame") -> "DataFrame":
    result = frame.select(generator("inline", [frame[-1]]))
    result._keys = None
    return result


def map_batches(
    frame: "DataFrame", func: Function, schema: ReturnType, uses_pandas: bool
) -> "DataFrame":
    columns = expanded([frame["*"]], Scope(frame))
    if frame._keys is None:
        function = UserDefinedFunction(func, schema, _adapters.MapBatches, uses_pandas)
        return _inlined(frame.select(function._call([_struct(columns)])))
    function = UserDefinedFunction(func, schema, _adapters.MapPartitions, uses_pandas)
    keys = [call("pmod", [call("hash", frame._keys), PARTITIONS])] if frame._keys else []
    return _inlined(frame.groupBy(keys).agg(function._call([_collected(columns)])))


def map_groups(
    frame: "DataFrame",
    keys: Sequence[Column],
    func: Function,
    schema: ReturnType,
    uses_pandas: bool,
) -> "DataFrame":
    function = UserDefinedFunction(func, schema, _adapters.MapGroups, uses_pandas)
    groups = frame.groupBy(keys).agg(_collected(expanded([frame["*"]], Scope(frame))))
    return _inlined(groups.select(function._call([groups[at - 1] for at in range(len(keys) + 1)])))


class PandasUDFType:
    SCALAR, GROUPED_AGG, SCALAR_ITER = 200, 202, 204


def _batch_kind(func: Function, given: int | None) -> type[_adapters.Adapter]:
    """By the annotations, as in PySpark: a function from columns to one value is an aggregate."""
    signature = inspect.signature(func)
    result = signature.return_annotation
    if given is None and result is not signature.empty:
        text = result if isinstance(result, str) else repr(result)
        if re.search("Iterator|Generator|Iterable", text):
            given = PandasUDFType.SCALAR_ITER
        elif not re.search("Series|DataFrame|Array|RecordBatch", text):
            given = PandasUDFType.GROUPED_AGG
    kinds = {
        PandasUDFType.SCALAR: _adapters.ByBatch,
        PandasUDFType.GROUPED_AGG: _adapters.Aggregate,
        PandasUDFType.SCALAR_ITER: _adapters.OverBatches,
    }
    return kinds[given or PandasUDFType.SCALAR]


class _Maker:
    """Takes a function and its type, or only the type to be a decorator."""

    def __init__(self, is_by_row: bool, uses_pandas: bool, doc: str) -> None:
        self._is_by_row, self._uses_pandas, self.__doc__ = is_by_row, uses_pandas, doc

    @overload
    def __call__(
        self, f: Function, returnType: ReturnType | None = None, functionType: int | None = None
    ) -> UserDefinedFunction: ...

    @overload
    def __call__(
        self, f: ReturnType | None = None, returnType: ReturnType | int | None = None
    ) -> Callable[[Function], UserDefinedFunction]: ...

    def __call__(
        self, f: Any = None, returnType: Any = None, functionType: Any = None, useArrow: Any = None
    ) -> Any:
        if not callable(f):
            if isinstance(returnType, int):
                returnType, functionType = None, returnType
            result = returnType if f is None else f
            return lambda func: self(func, result, functionType)
        if returnType is None and not self._is_by_row:
            raise TypeError("a function by batch needs a returnType")
        kind = _adapters.ByRow if self._is_by_row else _batch_kind(f, functionType)
        result = types.StringType() if returnType is None else returnType
        return UserDefinedFunction(f, result, kind, self._uses_pandas)


udf = _Maker(True, False, "Makes a function of Python's values one of columns.")
pandas_udf = _Maker(False, True, "Makes a function of pandas' series one of columns.")
arrow_udf = _Maker(False, False, "Makes a function of pyarrow's arrays one of columns.")


class UDFRegistration:
    def __init__(self, session: "Session") -> None:
        self._session = session

    def register(
        self, name: str, f: Function, returnType: ReturnType | None = None
    ) -> UserDefinedFunction:
        """Lets SQL call it by this name."""
        function = f if isinstance(f, UserDefinedFunction) else udf(f, returnType)
        if function._kind is _adapters.Aggregate:
            raise SqlError("SQL cannot call an aggregate in Python. Use it in a DataFrame's agg()")
        function._register(self._session, name)
        named = copy.copy(function)
        named._title = name
        return named
