"""Random expressions of a given type, whose value SQL leaves no doubt about."""

import random
import re
from collections.abc import Callable, Sequence
from typing import NamedTuple, TypeVar

from random_tables import CONSTANTS, Type

T = TypeVar("T")


class Column(NamedTuple):
    sql: str
    kind: Type


Scope = list[Column]
Subquery = Callable[[Type, Scope], str]

NUMBERS = [Type.INT, Type.DECIMAL, Type.DOUBLE]
DIRECTIONS = ["", " desc", " nulls first", " desc nulls last"]
FRAMES = [
    "1 preceding and current row",
    "unbounded preceding and 1 preceding",
    "current row and unbounded following",
    "1 preceding and 2 following",
    "1 following and 2 following",
]

# In these forms `[x~y]` is one of the choices, and `$x` a hole:
#   $same, $int, $text, ...  an expression of the form's own type, or of the type named
#   $left, $right            expressions of two types that can be compared
#   $value                   a constant of the second of those
#   $column                  one column of the first, the same throughout the form
COMPARE = "[=~=~<>~<~<=~>~>=]"
COLUMN_TEST = "($column [=~<>~<~>=] [$value~$column])"
COLUMN_LIST = "($column [~not ]in ($value, [$value~null]))"
ANY_TYPE = [
    "[coalesce~nullif~greatest~least]($same, $same)",
    "(case when $bool then $same[~ when $bool then $same][~ else $same] end)",
    "(case $left when $value then $same when $left then $same end)",
]
FORMS = {
    Type.INT: [
        "($int [+~-~*] [$int~1~2])",
        "($int [&~|] $int)",
        "($int [/~%] nullif($int, 0))",
        "[abs($int)~(- $int)~cast($bool as int)]",
        "[length($text)~strpos($text, $text)]",
        "cast(extract([year~month~day] from $date) as int)",
        "cast([floor~ceil]([$decimal~$double]) as int)",
    ],
    Type.TEXT: [
        "[($text || $text)~concat($text, $text)~concat_ws('-', $text, $text)]",
        "[upper~lower~trim~reverse]($text)",
        "substr($text, [1~2], [0~1~2])",
        "cast([$int~$date~$bool] as varchar)",
        "replace($text, 'a', $text)",
        "left($text, [1~0~-1])",
    ],
    Type.DECIMAL: [
        "($decimal [+~-] [$decimal~$int])",
        "cast([$decimal * ~]$int as decimal(18,2))",
        "[abs($decimal)~round($decimal, 0)~round($decimal, 1)]",
        "(case when $bool then $int else $decimal end)",
    ],
    Type.DOUBLE: [
        "($double [+~-~*] [$double~$int])",
        "cast($int as double)",
        "[abs~floor~ceil]($double)",
        "(case when $bool then $int else $double end)",
    ],
    Type.DATE: [
        "cast($date [+~-] interval '1 [day~month~year]' as date)",
        "cast(date_trunc('[month~year]', $date) as date)",
    ],
    Type.BOOL: [
        f"($left {COMPARE} $right)",
        f"($left {COMPARE} $value)",
        "($bool and $bool)",
        "($bool or $bool)",
        "(not $bool)",
        "($left is [~not ][null~distinct from $right])",
        "($bool is [~not ][true~false])",
        "($left [~not ]between $right and $right)",
        "($left [~not ]in ([$value~$right][~, null~, $value][~, $value, $value, $right]))",
        "($text [~not ][like~ilike] '[%~a%~%b~_~%a%~a~~%%~_%]')",
        "starts_with($text, '[~a~a%]')",
        f"({COLUMN_TEST} [and~or] {COLUMN_TEST})",
        f"({COLUMN_LIST} [and~or] {COLUMN_LIST})",
        f"({COLUMN_TEST} [and~or] {COLUMN_LIST})",
    ],
}
# `$filter` stands for a FILTER clause, or for nothing.
EXTREME = "[min~max]($same)$filter"
COUNTS = ["count(*)$filter", "count($left)$filter"]
SUM = "sum([~~distinct ]$same)$filter"
AGGREGATES = {
    Type.INT: [EXTREME, *COUNTS, "count(distinct $left)$filter", f"cast({SUM} as bigint)"],
    Type.TEXT: [EXTREME, "string_agg($column, '-' order by $column[~ desc])$filter"],
    Type.DECIMAL: [EXTREME, SUM],
    Type.DOUBLE: [
        EXTREME,
        SUM,
        "avg([~~distinct ][$int~$double])$filter",
        "round([stddev~var_pop~median]($double)$filter, 6)",
    ],
    Type.DATE: [EXTREME],
    Type.BOOL: ["[bool_and~bool_or]($bool)$filter"],
}


class Expressions:
    def __init__(self, seed: int) -> None:
        self.chance = random.Random(seed)
        self.used: set[str] = set()

    def happens(self, probability: float) -> bool:
        return self.chance.random() < probability

    def one_of(self, *choices: T) -> T:
        return self.chance.choice(choices)

    def spell(self, form: str) -> str:
        """Settles each `[x~y]`."""
        return re.sub(r"\[(.*?)\]", lambda choice: self.one_of(*choice[1].split("~")), form)

    def any_type(self) -> Type:
        return self.one_of(*Type, Type.INT, Type.INT, Type.INT, Type.TEXT)

    def constant(self, kind: Type, nulls: float = 0) -> str:
        return f"cast(null as {kind})" if self.happens(nulls) else self.one_of(*CONSTANTS[kind])

    def favourite(self, columns: Sequence[Column]) -> Column:
        """Mostly one that the query has used already, since rules meet over a shared column."""
        used = [column for column in columns if column.sql in self.used]
        column = self.one_of(*(used if used and self.happens(0.6) else columns))
        self.used.add(column.sql)
        return column

    def column(self, kind: Type, scope: Scope) -> str:
        fitting = [column for column in scope if column.kind == kind]
        return self.favourite(fitting).sql if fitting else self.constant(kind)

    def expression(
        self, kind: Type, scope: Scope, depth: int, subquery: Subquery | None = None
    ) -> str:
        if depth <= 0 or self.happens(0.25):
            return self.column(kind, scope) if self.happens(0.75) else self.constant(kind, 0.15)
        if subquery and self.happens(0.35 if kind == Type.BOOL else 0.12):
            return subquery(kind, scope)
        forms = ANY_TYPE if self.happens(0.25) else FORMS[kind]
        return self._fill(self.one_of(*forms), kind, scope, depth - 1, subquery)

    def shallow(self, kind: Type, scope: Scope) -> str:
        return self.expression(kind, scope, self.one_of(0, 0, 1))

    def aggregate(self, kind: Type, scope: Scope) -> str:
        return self._fill(self.one_of(*AGGREGATES[kind]), kind, scope, self.one_of(0, 0, 1))

    def window(self, kind: Type, scope: Scope) -> str:
        part = f"partition by {self.column(self.any_type(), scope)} " if self.happens(0.6) else ""
        key, direction = self.favourite(scope).sql, self.one_of(*DIRECTIONS)
        tied = f"{part}order by {key}{direction}"
        # Whatever depends on a row's position needs an order without ties.
        total = ", ".join([tied, *(column.sql for column in scope if column.sql != key)])
        if kind == Type.INT and self.happens(0.3):
            ranks = [f"{name} over ({total})" for name in ("row_number()", "ntile(2)")]
            ranks += [f"{name} over ({tied})" for name in ("rank()", "dense_rank()")]
            return f"cast({self.one_of(*ranks)} as bigint)"
        forms = [EXTREME, *COUNTS] if kind == Type.INT else [EXTREME]
        forms += ["sum($same)$filter"] * (kind in (Type.DECIMAL, Type.DOUBLE))
        folded = self._fill(self.one_of(*forms), kind, scope, 0)
        value, frame = self.column(kind, scope), self.one_of(*FRAMES)
        ranges = [
            f"{folded} over ({part}order by {number.sql}{direction} range between {frame})"
            for number in scope
            if number.kind == Type.INT
        ]
        return self.one_of(
            f"{folded} over ({part})",
            f"{folded} over ({tied})",
            f"{folded} over ({total} rows between {frame})",
            f"{self.one_of('lag', 'lead')}({value}, {self.one_of(1, 2)}) over ({total})",
            f"{self.one_of('first', 'last')}_value({value}) over ({total} rows between {frame})",
            *self.chance.sample(ranges, min(1, len(ranges))),
        )

    def _fill(
        self, form: str, kind: Type, scope: Scope, depth: int, subquery: Subquery | None = None
    ) -> str:
        left = kind if form.startswith("string_agg") else self.any_type()
        right = self.one_of(*NUMBERS) if left in NUMBERS and self.happens(0.25) else left
        column = self.column(left, scope) if "$column" in form else ""
        kinds = {"same": kind, "left": left, "right": right} | {t.name.lower(): t for t in Type}

        def fill(hole: re.Match[str]) -> str:
            match hole[1]:
                case "column":
                    return column
                case "value":
                    return self.constant(right)
                case "filter" if self.happens(0.2):
                    return f" filter (where {self.expression(Type.BOOL, scope, 1)})"
                case "filter":
                    return ""
                case name:
                    return self.expression(kinds[name], scope, depth, subquery)

        return re.sub(r"\$([a-z]+)", fill, self.spell(form))
