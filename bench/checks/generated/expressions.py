"""Random expressions of a given type, whose value SQL leaves no doubt about."""

import random
import re
from collections.abc import Callable, Sequence
from typing import NamedTuple, TypeVar

from checks.generated.forms import (
    AGGREGATES,
    BRANCHES,
    CHOICES,
    COUNTS,
    EXTREME,
    FORMS,
    SPARK_FORMS,
)
from checks.generated.values import BASIC, NESTED, OF_TIME, Type, Zone, constants, local_times

T = TypeVar("T")


class Column(NamedTuple):
    sql: str
    kind: Type


Scope = list[Column]
Subquery = Callable[[Type, Scope], str]

NUMBERS = [Type.INT, Type.DECIMAL, Type.DOUBLE]
TIMES = [Type.DATE, Type.CLOCK]
DIRECTIONS = ["", " desc", " nulls first", " desc nulls last"]
FRAMES = [
    "1 preceding and current row",
    "unbounded preceding and 1 preceding",
    "current row and unbounded following",
    "1 preceding and 2 following",
    "1 following and 2 following",
]


def sort_keys(column: Column) -> list[str]:
    """What to order by, so that only equal values tie."""
    match column.kind:
        case Type.LIST:
            return [f"_size({column.sql})", f"_list_key({column.sql})"]
        case Type.STRUCT:
            return [f"({column.sql} is null)", *(f"_field({column.sql}, '{f}')" for f in "xy")]
        case _:
            return [column.sql]


class WindowClause:
    """The windows of one SELECT. Their names recur in every SELECT."""

    def __init__(self) -> None:
        self.definitions: list[str] = []
        self.has_positions = False

    def define(self, window: str) -> str:
        name = f"w{len(self.definitions)}"
        self.definitions.append(f"{name} as {window}")
        return name

    def __str__(self) -> str:
        return f" window {', '.join(self.definitions)}" if self.definitions else ""


class Expressions:
    def __init__(self, seed: int, zone: Zone, is_spark: bool) -> None:
        self.chance = random.Random(seed)
        self.zone, self.constants, self.is_spark = zone, constants(zone), is_spark
        self.used: set[str] = set()
        # A query keeps to some of the types, so that its parts meet.
        self.types = BASIC + OF_TIME * self.happens(0.5) + NESTED * self.happens(0.3)

    def happens(self, probability: float) -> bool:
        return self.chance.random() < probability

    def one_of(self, *choices: T) -> T:
        return self.chance.choice(choices)

    def spell(self, form: str) -> str:
        """Settles each `[x~y]`, from the inside."""
        while choice := re.search(r"\[([^][]*)\]", form):
            form = form.replace(choice[0], self.one_of(*choice[1].split("~")), 1)
        return form

    def any_type(self) -> Type:
        rarer = [kind for kind in self.types if kind not in BASIC]
        return self.one_of(*self.types, *rarer, Type.INT, Type.INT, Type.INT, Type.TEXT)

    def ordered_type(self) -> Type:
        kind = self.any_type()
        return Type.INT if kind in NESTED else kind

    def constant(self, kind: Type, nulls: float = 0) -> str:
        return kind.value if self.happens(nulls) else self.one_of(*self.constants[kind])

    def favourite(self, columns: Sequence[Column]) -> Column:
        """Mostly one that the query has used already, since rules meet over a shared column."""
        used = [column for column in columns if column.sql in self.used]
        column = self.one_of(*(used if used and self.happens(0.6) else columns))
        self.used.add(column.sql)
        return column

    def column(self, kind: Type, scope: Scope) -> str:
        fitting = [column for column in scope if column.kind == kind]
        if fitting:
            return self.favourite(fitting).sql
        # No table has a column of elapsed time.
        if kind == Type.ELAPSED and any(column.kind == Type.CLOCK for column in scope):
            return f"_between({self.column(Type.CLOCK, scope)}, {self.constant(Type.CLOCK)})"
        return self.constant(kind)

    def key(self, scope: Scope) -> Column:
        """A column that has an order."""
        key = self.favourite(scope)
        return Column(sort_keys(key)[0], Type.BOOL) if key.kind in NESTED else key

    def expression(
        self, kind: Type, scope: Scope, depth: int, subquery: Subquery | None = None
    ) -> str:
        if depth <= 0 or self.happens(0.25):
            return self.column(kind, scope) if self.happens(0.75) else self.constant(kind, 0.15)
        if subquery and self.happens(0.35 if kind == Type.BOOL else 0.12):
            return subquery(kind, scope)
        forms = FORMS[kind]
        if self.happens(0.25):
            forms = BRANCHES if kind in NESTED else CHOICES
        elif self.is_spark and self.happens(0.4):
            forms = SPARK_FORMS.get(kind, forms)
        return self._fill(forms, kind, scope, depth - 1, subquery)

    def shallow(self, kind: Type, scope: Scope) -> str:
        return self.expression(kind, scope, self.one_of(0, 0, 1))

    def aggregate(self, kind: Type, scope: Scope) -> str:
        return self._fill(AGGREGATES[kind], kind, scope, self.one_of(0, 0, 1))

    def window(self, kind: Type, scope: Scope, clause: WindowClause) -> str:
        part = f"partition by {self.key(scope).sql}" if self.happens(0.6) else ""
        key, direction = self.key(scope), self.one_of(*DIRECTIONS)
        tied = f"order by {key.sql}{direction}"
        # Whatever depends on a row's position needs an order without ties.
        others = (own for column in scope if column != key for own in sort_keys(column))
        total, frame = ", ".join([tied, *others]), self.one_of(*FRAMES)
        rows = f"{total} rows between {frame}"

        value = self.column(kind, scope)
        default = f", {self.column(kind, scope)}" if self.happens(0.3) else ""
        by_value: list[tuple[str, str]] = []
        by_position = [(f"{self.one_of('first', 'last')}_value({value})", rows)]
        by_position += [(self.spell("[lag~lead]({}, [1~2]{})").format(value, default), total)]
        if kind not in NESTED:
            forms = [EXTREME, *COUNTS] if kind == Type.INT else [EXTREME]
            forms += ["sum($same)$filter"] * (kind in (Type.DECIMAL, Type.DOUBLE))
            folded = self._fill(forms, kind, scope, 0)
            by_position.append((folded, rows))
            by_value += [(folded, ""), (folded, tied)]
            if key.kind in TIMES:
                frame = frame.replace("1", "interval '1 day'").replace("2", "interval '30 days'")
            if key.kind in (Type.INT, *TIMES):
                by_value.append((folded, f"{tied} range between {frame}"))
        if kind == Type.INT:
            by_position += [("row_number()", total), ("ntile(2)", total)]
            by_value += [("rank()", tied), ("dense_rank()", tied)]

        # Two windows could put rows that are wholly alike in different orders.
        choices = by_value + by_position * (not clause.has_positions)
        if not choices:
            return value
        function, order = choice = self.one_of(*choices)
        clause.has_positions |= choice in by_position
        return f"{function} over {self._named(part, order, clause)}"

    def _named(self, part: str, order: str, clause: WindowClause) -> str:
        whole = f"({' '.join(filter(None, [part, order]))})"
        if self.happens(0.6):
            return whole
        if order and not self.is_spark and self.happens(0.5):
            return f"({clause.define(f'({part})')} {order})"
        return clause.define(whole)

    def _fill(
        self,
        forms: list[str],
        kind: Type,
        scope: Scope,
        depth: int,
        subquery: Subquery | None = None,
    ) -> str:
        unused = [f"${other.name.lower()}" for other in Type if other not in self.types]
        form = self.spell(self.one_of(*forms))
        while any(hole in form for hole in unused):
            form = self.spell(self.one_of(*forms))
        aggregated = {"_joined": Type.TEXT, "_collect": Type.INT}
        left = aggregated.get(form.split("(")[0]) or self.ordered_type()
        right = self.one_of(*NUMBERS) if left in NUMBERS and self.happens(0.25) else left
        column = self.column(left, scope) if "$column" in form else ""
        kinds = {"same": kind, "left": left, "right": right} | {t.name.lower(): t for t in Type}

        def fill(hole: re.Match[str]) -> str:
            match hole[1]:
                case "column":
                    return column
                case "value":
                    return self.constant(right)
                case "reading":
                    return self.one_of(*local_times(self.zone))
                case "filter" if self.happens(0.2):
                    return f" filter (where {self.expression(Type.BOOL, scope, 1)})"
                case "filter":
                    return ""
                case name:
                    return self.expression(kinds[name], scope, depth, subquery)

        return re.sub(r"\$([a-z]+)", fill, form)
