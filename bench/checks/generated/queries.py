"""Random queries over `tables`: joins, groups, windows, set operations and subqueries."""

import itertools
from collections.abc import Iterable
from typing import NamedTuple

from checks.generated.expressions import (
    DIRECTIONS,
    Column,
    Expressions,
    Scope,
    WindowClause,
    sort_keys,
)
from checks.generated.tables import BY_PATH, COLUMNS, FULL, SPARSE
from checks.generated.values import NESTED, Type, Zone

INT, BOOL = Type.INT, Type.BOOL


class Source(NamedTuple):
    sql: str
    scope: Scope
    is_join: bool = False


def where(conditions: list[str]) -> str:
    return f" where {' and '.join(conditions)}" if conditions else ""


def select_list(items: Iterable[str], names: list[str]) -> str:
    return ", ".join(f"{item} as {name}" for item, name in zip(items, names, strict=True))


class Queries(Expressions):
    def __init__(self, seed: int, zone: Zone, is_spark: bool = False) -> None:
        super().__init__(seed, zone, is_spark)
        self.aliases = (f"r{number}" for number in itertools.count(1))

    def statement(self) -> str:
        """If it ends in ORDER BY, that covers all columns."""
        kinds = [self.any_type() for _ in range(self.one_of(1, 2, 2, 3))]
        query = self.query(kinds, self.names(kinds), self.one_of(0, 1, 2, 2, 3))
        return query + self.order(kinds) if self.happens(0.6) and query[-1] != " " else query

    def names(self, kinds: list[Type]) -> list[str]:
        return self.chance.sample(list(COLUMNS)[:6], len(kinds))

    def order(self, kinds: list[Type]) -> str:
        """Lists and structs have none."""
        if any(kind in NESTED for kind in kinds):
            return ""
        places = self.chance.sample(range(1, len(kinds) + 1), len(kinds))
        return " order by " + ", ".join(f"{at}{self.one_of(*DIRECTIONS)}" for at in places)

    def query(self, kinds: list[Type], names: list[str], depth: int) -> str:
        """One that can take no further ORDER BY ends in a space."""
        if depth > 0 and self.happens(0.12):
            return self.set_operation(kinds, names, depth - 1)
        source, scope, _ = self.source(depth)
        rest = f" from {source}{where(self.filters(scope))}"
        windows, qualify = WindowClause(), ""
        if self.happens(0.35):
            items, grouping = self.groups(kinds, scope, windows)
            rest += grouping
        elif self.happens(0.25):
            items = [
                self.window(kind, scope, windows) if self.happens(0.5) else self.column(kind, scope)
                for kind in kinds
            ]
        else:
            subquery = self.subquery if self.happens(0.2) else None
            items = [self.expression(k, scope, self.one_of(0, 0, 1, 2, 3), subquery) for k in kinds]
            if self.happens(0.1) and not self.is_spark:
                qualify = (
                    f" qualify {self.window(INT, scope, windows)} {self.spell('[=~<=~>] [1~2]')}"
                )
            elif self.happens(0.08) and not self.is_spark:
                key = self.key(scope).sql
                others = (own + self.one_of("", " desc") for c in scope for own in sort_keys(c))
                order = ", ".join([key, *others])
                body = f"distinct on ({key}) {select_list(items, names)}{rest} order by {order}"
                return f"select * from (select {body}) {next(self.aliases)}"
        rest += f"{windows}{qualify}"
        query = f"select {'distinct ' * self.happens(0.15)}{select_list(items, names)}{rest}"
        order, limit = self.order(kinds), self.spell(" limit [1~2~5][~~ offset 1] ")
        return query + order + limit if order and self.happens(0.25) else query

    def set_operation(self, kinds: list[Type], names: list[str], depth: int) -> str:
        widened = (Type.DECIMAL, Type.DOUBLE)
        narrower = [INT if kind in widened and self.happens(0.5) else kind for kind in kinds]
        left = self.query(narrower, names, depth)
        right = self.query(kinds, self.names(kinds), depth)
        operation = self.spell("[union~union~intersect~except][~ all]")
        return f"select * from (({left}) {operation} ({right})) {next(self.aliases)}"

    def filters(self, scope: Scope) -> list[str]:
        pinned = f"{self.column(INT, scope)} = {self.one_of(self.column(INT, scope), '1', '2')}"
        return [pinned] * self.happens(0.12) + [
            self.expression(BOOL, scope, self.one_of(1, 2, 3), self.one_of(None, self.subquery))
            for _ in range(self.one_of(0, 0, 0, 1, 1, 1, 2))
        ]

    def keys(self, scope: Scope, count: int) -> Scope:
        return list(dict.fromkeys(self.favourite(scope) for _ in range(count)))

    def totals(self, kinds: list[Type], scope: Scope) -> Scope:
        return [Column(self.aggregate(kind, scope), kind) for kind in kinds]

    def groups(
        self, kinds: list[Type], scope: Scope, windows: WindowClause
    ) -> tuple[list[str], str]:
        keys, totals = self.keys(scope, self.one_of(0, 1, 1, 2)), self.totals([*kinds, INT], scope)
        items = [self.shallow(kind, keys + totals) for kind in kinds]
        having = f" having {self.expression(BOOL, keys + totals, 2)}" if self.happens(0.3) else ""
        if not keys:
            return [totals[0].sql, *items[1:]], having
        if self.happens(0.15):
            items[-1] = self.window(kinds[-1], keys + totals, windows)
        listed = ", ".join(key.sql for key in keys)
        sets = f"grouping sets (({listed}), ({keys[0].sql}), ({keys[-1].sql}))"
        several = self.one_of(f"rollup({listed})", f"cube({listed})", sets)
        return items, f" group by {several if self.happens(0.35) else listed}{having}"

    def source(self, depth: int) -> Source:
        if depth <= 0 or self.happens(0.3):
            return self.table()
        rare = [self.values, self.shared, self.semi_join, self.join_using, self.lateral]
        rare += [self.unnested] * 3 * (Type.LIST in self.types)
        return self.one_of(*rare, *[self.nested] * 4, *[self.join] * 5)(depth - 1)

    def table(self) -> Source:
        name = self.one_of(*(SPARSE if self.happens(0.1) else FULL))
        columns = {column: kind for column, kind in COLUMNS.items() if kind in self.types}
        sql = f"'{name}/'" if name in BY_PATH and self.happens(0.5) else name
        return self.aliased(sql, list(columns), list(columns.values()))

    def aliased(self, sql: str, names: list[str], kinds: list[Type]) -> Source:
        alias = next(self.aliases)
        scope = [Column(f"{alias}.{name}", kind) for name, kind in zip(names, kinds, strict=True)]
        for struct in [column.sql for column in scope if column.kind == Type.STRUCT]:
            scope += [Column(f"{struct}.x", INT), Column(f"{struct}.y", Type.TEXT)]
        return Source(f"{sql} {alias}", scope)

    def nested(self, depth: int) -> Source:
        kinds = [*(self.any_type() for _ in range(self.one_of(1, 2, 3))), INT]
        names = self.names(kinds)
        return self.aliased(f"({self.query(kinds, names, depth)})", names, kinds)

    def unnested(self, depth: int) -> Source:
        source, scope, _ = self.source(depth)
        kinds = [INT, self.any_type(), INT]
        items = [f"_unnest({self.shallow(Type.LIST, scope)})"]
        items += [self.column(kind, scope) for kind in kinds[1:]]
        names = self.names(kinds)
        return self.aliased(f"(select {select_list(items, names)} from {source})", names, kinds)

    def values(self, depth: int) -> Source:
        kinds = [self.any_type(), INT]
        rows = [", ".join(self.constant(kind, 0.2) for kind in kinds) for _ in range(depth + 1)]
        source = self.aliased(f"(values ({'), ('.join(rows)}))", ["a", "k"], kinds)
        return source._replace(sql=f"{source.sql}(a, k)")

    def shared(self, depth: int) -> Source:
        """A common table expression, joined to itself."""
        kinds, name = [self.any_type(), INT, INT], next(self.aliases)
        inner, outer = self.names(kinds), self.names(kinds)
        both = self.joined(self.aliased(name, inner, kinds), self.aliased(name, inner, kinds))
        items = select_list((self.shallow(kind, both.scope) for kind in kinds), outer)
        rest = f"select {items} from {both.sql}{where(self.filters(both.scope))}"
        definition = self.query(kinds, inner, depth)
        return self.aliased(f"(with {name} as ({definition}) {rest})", outer, kinds)

    def join(self, depth: int) -> Source:
        return self.joined(self.source(depth), self.source(self.one_of(0, depth)))

    def joined(self, left: Source, right: Source) -> Source:
        scope, second = left.scope + right.scope, f"({right.sql})" if right.is_join else right.sql
        if self.happens(0.1):
            return Source(f"{left.sql} cross join {second}", scope, True)
        kind = self.one_of(INT, self.ordered_type())
        test = self.spell("[=~=~=~<~is not distinct from]")
        on = [f"({self.shallow(kind, left.scope)} {test} {self.column(kind, right.scope)})"]
        if self.happens(0.25):
            on.append(f"{self.column(INT, scope)} = {self.shallow(INT, scope)}")
        if self.happens(0.3):
            on.append(self.expression(BOOL, self.one_of(left.scope, right.scope, scope), 2))
        join = self.spell("[~~~~left ~left ~right ~full ]join")
        if self.happens(0.06):
            on.append(self.subquery(BOOL, self.one_of(left.scope, right.scope, scope)))
        condition = self.spell(" [and~and~and~or] ").join(on)
        return Source(f"{left.sql} {join} {second} on {condition}", scope, True)

    def semi_join(self, depth: int) -> Source:
        left, right = self.source(depth), self.table()
        on = f"{self.column(INT, left.scope)} = {self.column(INT, right.scope)}"
        if self.happens(0.4):
            on += f" and {self.expression(BOOL, left.scope + right.scope, 1)}"
        join = self.spell("[semi~anti] join")
        return Source(f"{left.sql} {join} {right.sql} on {on}", left.scope, True)

    def join_using(self, _depth: int) -> Source:
        left, right, key = self.table(), self.table(), self.one_of("a", "b", "k")
        scope = [column for column in left.scope + right.scope if not column.sql.endswith(key)]
        kinds, names = [INT, self.any_type(), INT], ["k", "s", "id"]
        items = select_list([key, *(self.column(kind, scope) for kind in kinds[1:])], names)
        join = f"{left.sql} {self.spell('[~left ~right ~full ]')}join {right.sql} using ({key})"
        test = self.spell(f"[~ where {key} = 1~ where {key} < 3]")
        return self.aliased(f"(select {items} from {join}{test})", names, kinds)

    def lateral(self, _depth: int) -> Source:
        left = self.table()
        right = self.tied_select(left.scope)
        join = self.one_of("cross join lateral {}", "left join lateral {} on true")
        return Source(f"{left.sql} {join.format(right.sql)}", left.scope + right.scope, True)

    def ties(self, outer: Scope, inner: Scope) -> list[str]:
        """The conditions of a subquery, which may refer to the query around it."""
        kind = self.one_of(INT, INT, INT, Type.TEXT)
        equal = f"{self.shallow(kind, inner)} = {self.column(kind, outer)}"
        unequal = f"{self.column(INT, inner)} {self.spell('[<~<>~>=]')} {self.column(INT, outer)}"
        own = self.expression(BOOL, inner, 1)
        mixed = self.expression(BOOL, inner + outer, 2)
        shares = [(equal, 0.6), (unequal, 0.2), (own, 0.4), (mixed, 0.15)]
        found = [condition for condition, share in shares if self.happens(share)]
        if self.happens(0.08):
            found.append(self.subquery(BOOL, inner + outer))
        return [f"({' or '.join(found)})"] if found and self.happens(0.1) else found

    def tied_source(self, outer: Scope) -> Source:
        if self.happens(0.5):
            return self.table()
        if self.happens(0.15):
            return self.joined(self.tied_select(outer), self.table())
        return self.join(0) if self.happens(0.4) else self.tied_select(outer)

    def tied_select(self, outer: Scope) -> Source:
        kinds = [self.any_type(), self.any_type(), INT]
        names = self.names(kinds)
        query = self.tied_query(kinds, names, outer)
        if self.happens(0.15):
            operation = self.spell("[union~union~intersect~except][~ all]")
            other = self.tied_query(kinds, names, outer)
            query = f"({query}) {operation} ({other})"
        return self.aliased(f"({query})", names, kinds)

    def tied_query(self, kinds: list[Type], names: list[str], outer: Scope) -> str:
        """The tie can be beneath groups, a window or a LIMIT, and in the list of columns too."""
        source, scope, _ = self.tied_source(outer) if self.happens(0.6) else self.table()
        rest, windows = f"from {source}{where(self.ties(outer, scope))}", WindowClause()
        if self.happens(0.3):
            keys = self.keys(scope, self.one_of(1, 2))
            listed = ", ".join(key.sql for key in keys)
            rest += f" group by {f'rollup({listed})' if self.happens(0.15) else listed}"
            scope = keys + self.totals(kinds, scope)
        items = [self.shallow(kind, scope + outer * self.happens(0.15)) for kind in kinds]
        if self.happens(0.2):
            items[-1] = self.window(kinds[-1], scope, windows)
        query = (
            f"select {'distinct ' * self.happens(0.2)}{select_list(items, names)} {rest}{windows}"
        )
        order, limit = self.order(kinds), self.spell(" limit [1~2~5][~~ offset 1]")
        return query + order + limit if order and self.happens(0.2) else query

    def subquery(self, kind: Type, outer: Scope) -> str:
        if self.happens(0.04):
            return f"(select {self.shallow(kind, outer)})"
        source, scope, _ = self.tied_source(outer) if self.happens(0.8) else self.source(1)
        rest = f"from {source}{where(self.ties(outer, scope))}"
        if kind not in NESTED and self.happens(0.15):
            return f"(select {self.shallow(kind, scope)} {rest}{self.order([kind])} limit 1)"
        if kind == BOOL and self.happens(0.12):
            # Engines disagree on rows that have a null.
            tested, listed = (
                ", ".join(f"coalesce({self.column(INT, own)}, 0)" for _ in range(2))
                for own in (outer, scope)
            )
            return f"(({tested}) {self.spell('[~not ]in')} (select {listed} {rest}))"
        if kind == BOOL and self.happens(0.8):
            kind = self.one_of(INT, INT, INT, Type.TEXT)
            tested, listed = self.shallow(kind, outer), self.shallow(kind, scope)
            quantified = not self.is_spark and self.happens(0.5)
            test = self.spell("[=~<>~<~>=] [any~all]" if quantified else "[~not ]in")
            opening = self.spell("[~not ]exists") if self.happens(0.35) else f"{tested} {test}"
            return f"({opening} (select {listed}{self.spell('[~ as a~ as k]')} {rest}))"
        totals = self.totals([kind, INT], scope)
        item = totals[0].sql
        if self.happens(0.4):
            item = f"coalesce({item}, {self.expression(kind, totals, 1)})"
        having = f" having {self.expression(BOOL, totals, 1)}" if self.happens(0.2) else ""
        return f"(select {item} {rest}{having})"
