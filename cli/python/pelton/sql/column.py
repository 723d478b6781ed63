"""An expression over the columns of a frame."""

from collections.abc import Callable, Iterable, Sequence
from typing import TYPE_CHECKING, Any, NoReturn

from pelton.errors import SqlError
from pelton.sql import _text, types
from pelton.sql._display import value_text
from pelton.sql._scope import Field, Scope
from pelton.sql._values import infer

if TYPE_CHECKING:
    from pelton.sql.window import WindowSpec

# SQL, or what gives its SQL once the frame is known.
Part = str | Callable[[Scope], str]


def _operator(sign: str, is_reversed: bool = False) -> Callable[["Column", Any], "Column"]:
    def apply(self: "Column", other: Any) -> "Column":
        left, right = (lit(other), self) if is_reversed else (self, lit(other))
        # A long chain of one operator would pass the limit on brackets.
        first = left._parts[1:-1] if left._chain == sign else left._parts
        result = Column(
            ["(", *first, f" {sign} ", right, ")"], f"({left._name} {sign} {right._name})"
        )
        result._chain = sign if sign in ("AND", "OR", "+", "*") else None
        return result

    return apply


def _method(function: str, is_reversed: bool = False) -> Callable[["Column", Any], "Column"]:
    return lambda self, other: call(function, [other, self] if is_reversed else [self, other])


def _ordering(order: str) -> Callable[["Column"], "Column"]:
    def apply(self: "Column") -> "Column":
        key = Column([self], f"{self._name} {order}")
        key._order, key._is_constant = order, self._is_constant
        return key

    return apply


class Column:
    """It is checked when a step of a DataFrame uses it."""

    # The names that `alias` gave.
    _aliases: tuple[str, ...] = ()
    # What a select list calls it, if that is not its `_name`. The engine names it if this is empty.
    _heading: str | None = None
    # What it is, if it is no more than a reference.
    _field: Field | None = None
    _path: Sequence[str] | None = None
    # The columns that it stands for, if it is such as `*`.
    _expand: Callable[[Scope], list["Column"]] | None = None
    # The SQL of `expr` without brackets, as a select list needs a generator or an alias.
    _item: str | None = None
    _order: str | None = None
    _chain: str | None = None
    _is_constant = False
    _cases: Sequence["Column"] | None = None
    # For a call whose aggregate lies deeper: gives the same over a window.
    _windowed: Callable[["WindowSpec"], "Column"] | None = None

    def __init__(self, parts: Iterable["Part | Column"], name: str) -> None:
        self._parts: list[Part] = []
        for part in parts:
            self._parts += part._parts if isinstance(part, Column) else [part]
        self._name = name

    def _sql(self, scope: Scope) -> str:
        return "".join(part if isinstance(part, str) else part(scope) for part in self._parts)

    def _title(self) -> str:
        return self._aliases[0] if self._aliases else self._heading or self._name

    __add__, __radd__ = _operator("+"), _operator("+", True)
    __sub__, __rsub__ = _operator("-"), _operator("-", True)
    __mul__, __rmul__ = _operator("*"), _operator("*", True)
    __truediv__, __rtruediv__ = _operator("/"), _operator("/", True)
    __mod__, __rmod__ = _operator("%"), _operator("%", True)
    __pow__, __rpow__ = _method("POWER"), _method("POWER", True)
    __and__, __rand__ = _operator("AND"), _operator("AND", True)
    __or__, __ror__ = _operator("OR"), _operator("OR", True)
    __lt__, __le__ = _operator("<"), _operator("<=")
    __gt__, __ge__ = _operator(">"), _operator(">=")
    eqNullSafe = _operator("<=>")
    bitwiseAND, bitwiseOR, bitwiseXOR = _operator("&"), _operator("|"), _operator("^")
    like, ilike, rlike = _operator("LIKE"), _operator("ILIKE"), _method("RLIKE")
    contains, startswith, endswith = _method("contains"), _method("startswith"), _method("endswith")
    asc = asc_nulls_first = _ordering("ASC NULLS FIRST")
    desc = desc_nulls_last = _ordering("DESC NULLS LAST")
    asc_nulls_last, desc_nulls_first = _ordering("ASC NULLS LAST"), _ordering("DESC NULLS FIRST")

    def __eq__(self, other: object) -> "Column":  # type: ignore[override]
        return _operator("=")(self, other)

    def __ne__(self, other: object) -> "Column":  # type: ignore[override]
        return template("(NOT {})", self == other)

    def __neg__(self) -> "Column":
        return template("(- {})", self)

    def __invert__(self) -> "Column":
        return template("(NOT {})", self)

    def isNull(self) -> "Column":
        return template("({} IS NULL)", self)

    def isNotNull(self) -> "Column":
        return template("({} IS NOT NULL)", self)

    def isNaN(self) -> "Column":
        return call("isnan", [self])

    def between(self, lowerBound: Any, upperBound: Any) -> "Column":
        within: Column = (self >= lowerBound) & (self <= upperBound)
        return within

    def isin(self, *cols: Any) -> "Column":
        """Takes values, a list of them, or a DataFrame."""
        if len(cols) == 1 and hasattr(type(cols[0]), "scalar"):
            rows: Column = cols[0].scalar()
            return template("({} IN {})", self, rows)
        values = flat(cols)
        return template("({} IN ({}))", self, listed(values)) if values else lit(False)

    def substr(self, startPos: "int | Column", length: "int | Column") -> "Column":
        return call("substr", [self, startPos, length])

    def getItem(self, key: Any) -> "Column":
        """An item of an array, from 0, a value of a map, or a field of a struct."""
        item = template("{}[{}]", self, key)

        def by_type(scope: Scope) -> str:
            # Only the engine knows the type of a lambda's parameter.
            try:
                has_fields = isinstance(scope.type_of(self), types.StructType | types.ArrayType)
            except SqlError:
                has_fields = False
            dot = f"({self._sql(scope)}).{_text.identifier(key)}"
            return dot if has_fields else item._sql(scope)

        return Column([by_type], item._name) if isinstance(key, str) else item

    def getField(self, name: str) -> "Column":
        return self.getItem(name)._named(f"{self._name}.{name}")

    def __getitem__(self, key: Any) -> "Column":
        return self.substr(key.start, key.stop) if isinstance(key, slice) else self.getItem(key)

    def __getattr__(self, name: str) -> "Column":
        if name.startswith("_"):
            raise AttributeError(name)
        return self.getField(name)

    def withField(self, fieldName: str, col: "Column") -> "Column":
        """The struct with a field added or replaced. Dots lead to a nested one."""
        return self._edited(_text.split_name(fieldName), col)

    def dropFields(self, *fieldNames: str) -> "Column":
        edited = self
        for name in fieldNames:
            edited = edited._edited(_text.split_name(name), None)
        return edited

    def _edited(self, path: Sequence[str], value: "Column | None") -> "Column":
        def rebuild(scope: Scope) -> str:
            own = scope.type_of(self)
            if not isinstance(own, types.StructType):
                raise SqlError(f"{self._name} is no struct, but {own.simpleString()}")
            fields: dict[str, Column | None] = {}
            whole = Column([self._sql(scope)], self._name)
            fields.update(
                (name, template("({}).{}", whole, raw(_text.identifier(name))))
                for name in own.names
            )
            name = next((name for name in fields if name.lower() == path[0].lower()), path[0])
            fields[name] = whole.getField(name)._edited(path[1:], value) if path[1:] else value
            kept = struct_of(pair for pair in fields.items() if pair[1] is not None)
            return call("if", [whole.isNull(), None, kept])._sql(scope)

        return Column([rebuild], f"update_fields({self._name})")

    def alias(self, *alias: str) -> "Column":
        """A generator such as `posexplode` takes a name for each of its columns."""
        named = self._named(f"{self._name} AS {alias[0]}")
        named._aliases, named._is_constant, named._item = alias, self._is_constant, self._item
        return named

    name = alias

    def _named(self, name: str) -> "Column":
        return Column([self], name)

    def _cast(self, word: str, dataType: types.DataType | str) -> "Column":
        target = _text.type_sql(dataType)
        name = f"{word}({self._name} AS {target.upper()})"
        cast = Column([f"{word}(", self, f" AS {target})"], name)
        if self._field or self._path or self._aliases or self._heading:
            cast._heading = self._title()
        return cast

    def cast(self, dataType: types.DataType | str) -> "Column":
        return self._cast("CAST", dataType)

    astype = cast

    def try_cast(self, dataType: types.DataType | str) -> "Column":
        return self._cast("TRY_CAST", dataType)

    def when(self, condition: "Column", value: Any) -> "Column":
        if self._cases is None:
            raise SqlError("when() can only follow when()")
        return cases([*self._cases, template("WHEN {} THEN {}", condition, value)])

    def otherwise(self, value: Any) -> "Column":
        if self._cases is None:
            raise SqlError("otherwise() can only follow when()")
        return template("CASE {} ELSE {} END", listed(self._cases, " "), value)

    def over(self, window: "WindowSpec") -> "Column":
        if self._windowed:
            return self._windowed(window)
        function = self if self._item is None else raw(self._item)
        return template("{} OVER ({})", function, window._clauses())

    def outer(self) -> NoReturn:
        raise SqlError("write a correlated subquery in SQL, with Session.sql()")

    def transform(self, f: Callable[["Column"], "Column"]) -> "Column":
        return f(self)

    def __bool__(self) -> NoReturn:
        raise ValueError("a Column has no truth: write & for and, | for or, and ~ for not")

    def __iter__(self) -> NoReturn:
        raise TypeError("a Column cannot be iterated")

    def __repr__(self) -> str:
        return f"Column<'{self._name}'>"


ColumnOrName = Column | str


def raw(sql: str) -> Column:
    return Column([sql], sql)


def col(col: str) -> Column:
    """A column by its name. Dots lead from a table's alias, or into a struct."""
    path = _text.split_name(col)
    if path[-1] == "*" and not col.endswith("`"):
        return _star(path[:-1])
    column = Column([_text.dotted(col)], ".".join(path))
    column._path, column._heading = path, path[-1]
    return column


def _star(path: Sequence[str]) -> Column:
    prefix = ".".join(map(_text.identifier, path))

    def expand(scope: Scope) -> list[Column]:
        if not path:
            return [reference(own) for own in scope._places if not own.is_hidden]
        fields = [own for own in scope._places if (own.table or "").lower() == path[-1].lower()]
        if fields:
            return [reference(own) for own in fields]
        struct = scope.type_of(col(prefix))
        if not isinstance(struct, types.StructType):
            raise SqlError(f"{prefix} is neither a table nor a struct")
        return [col(f"{prefix}.{_text.identifier(name)}") for name in struct.names]

    return expanding(expand, ".".join([*path, "*"]))


def expanding(expand: Callable[[Scope], list[Column]], name: str) -> Column:
    column = Column([lambda scope: listed(expand(scope))._sql(scope)], name)
    column._expand = expand
    return column


def expanded(columns: Iterable[Column], scope: Scope) -> list[Column]:
    return [own for item in columns for own in (item._expand(scope) if item._expand else [item])]


def reference(field: Field) -> Column:
    column = Column([lambda scope: scope.place(field)], field.name)
    column._field = field
    return column


def lit(col: Any) -> Column:
    """A value as a column. A list becomes an array."""
    if isinstance(col, Column):
        return col
    value = col.tolist() if hasattr(col, "tolist") else col
    if isinstance(value, list | tuple):
        return call("array", value)
    sql, name = _text.literal(value), value_text(value, infer(value))
    column = Column([sql], sql if sql[:4] in ("DATE", "TIME") or sql[0] == "X" else name)
    column._is_constant = True
    return column


def to_column(value: Any) -> Column:
    """A string is a column's name here, and any other value a literal."""
    return col(value) if isinstance(value, str) else lit(value)


def flat(values: Sequence[Any]) -> list[Any]:
    """Arguments that may also come as one list."""
    is_one_list = len(values) == 1 and isinstance(values[0], list | tuple | set | frozenset | range)
    return list(values[0] if is_one_list else values)


def to_columns(values: Sequence[Any]) -> list[Column]:
    return [to_column(value) for value in flat(values)]


def listed(values: Iterable[Any], separator: str = ", ") -> Column:
    columns = [lit(value) for value in values]
    parts: list[Column | str] = [part for own in columns for part in (separator, own)]
    return Column(parts[1:], separator.join(own._name for own in columns))


def template(text: str, *values: Any) -> Column:
    """SQL with a value or a column in the place of each `{}`."""
    columns, (first, *rest) = [lit(value) for value in values], text.split("{}")
    parts: list[Column | str] = [part for pair in zip(columns, rest, strict=True) for part in pair]
    return Column([first, *parts], text.format(*(own._name for own in columns)))


def call(function: str, arguments: Iterable[Any]) -> Column:
    return template("{}({})", raw(function), listed(arguments))


def generator(function: str, arguments: Iterable[Any]) -> Column:
    """A call that gives rows, whose columns the engine names."""
    column = call(function, arguments)
    column._heading = ""
    return column


def struct_of(fields: Iterable[tuple[str, Any]]) -> Column:
    return call("named_struct", [part for field in fields for part in field])


def cases(branches: Sequence[Column]) -> Column:
    column = template("CASE {} END", listed(branches, " "))
    column._cases = branches
    return column


def sort_key(column: Column) -> Column:
    key = column if column._order else column.asc()
    return Column([key, f" {key._order}"], key._name)
