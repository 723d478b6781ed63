"""Small tables for random queries, full of nulls and repeats, and stored in every way."""

import enum
import random
from pathlib import Path

import duckdb

from workload import literal


class Type(enum.StrEnum):
    INT = "int"
    TEXT = "varchar"
    DECIMAL = "decimal(9,2)"
    DOUBLE = "double"
    DATE = "date"
    BOOL = "boolean"


# Few values, so that rows meet. The doubles are exact, so that the order of a sum does not matter.
CONSTANTS = {
    Type.INT: ["0", "1", "1", "2", "3", "5", "-1", "10"],
    Type.TEXT: [literal(text) for text in ["", "a", "ab", "B", "a%", "b c", "é"]],
    Type.DECIMAL: ["0.50", "1.25", "2.00", "-1.50", "10.10"],
    Type.DOUBLE: [f"cast({number} as double)" for number in [0.5, 1, 2, -1.5, 0]],
    Type.DATE: [f"date '{day}'" for day in ["2020-01-31", "2020-02-29", "2021-01-01"]],
    Type.BOOL: ["true", "false"],
}
# All tables have these columns, because a planner that follows names confuses namesakes.
COLUMNS = {
    "id": Type.INT,
    "a": Type.INT,
    "b": Type.INT,
    "k": Type.INT,
    "s": Type.TEXT,
    "d": Type.DECIMAL,
    "f": Type.DOUBLE,
    "t": Type.DATE,
    "o": Type.BOOL,
}
NEVER_NULL = ["id", "k"]
IN_MEMORY = {"nine": 9, "six": 6, "one": 1, "empty": 0}
IN_FILES = {"parts": 10, "steady": 5}
VIEWS = {
    "pinned": "select id, a, b, 1 as k, s, d, f, t, o from parts where b = a",
    "merged": "select * from steady union all select * from six",
}
FULL = ["nine", "six", *IN_FILES, "merged", "hive", "sorted", "typed"]
SPARSE = ["one", "empty", "pinned"]


def create(peer: duckdb.DuckDBPyConnection, folder: Path) -> list[str]:
    """Makes the tables in the peer, and gives the statements that make them in Pelton."""
    chance = random.Random(1)
    fill = {name: _fill(name, count, chance) for name, count in (IN_MEMORY | IN_FILES).items()}
    views = [f"create view {name} as {query}" for name, query in VIEWS.items()]
    peer.execute(";".join([*fill.values(), *views]))
    return [*(fill[name] for name in IN_MEMORY), *_store(peer, folder), *views]


def _declaration(constrained: list[str]) -> str:
    return ", ".join(
        f"{name} {'bigint' if name == 'b' else kind}{' not null' * (name in constrained)}"
        for name, kind in COLUMNS.items()
    )


def _fill(table: str, count: int, chance: random.Random) -> str:
    def cell(row: int, column: str) -> str:
        if column == "id":
            return str(row)
        # Its statistics look like a constant's.
        if (table, column) == ("steady", "a"):
            return "2" if row else "null"
        is_null = column not in NEVER_NULL and chance.random() < 0.25
        return "null" if is_null else chance.choice(CONSTANTS[COLUMNS[column]])

    rows = ", ".join(f"({', '.join(cell(row, c) for c in COLUMNS)})" for row in range(count))
    insert = f"; insert into {table} values {rows}" if rows else ""
    return f"create table {table}({_declaration(NEVER_NULL)}){insert}"


def _store(peer: duckdb.DuckDBPyConnection, folder: Path) -> list[str]:
    def external(name: str, clauses: str) -> str:
        return f"create external table {name} {clauses} location {literal(folder / name)}"

    def write(name: str, queries: list[str], extension: str = "parquet") -> None:
        (folder / name).mkdir()
        for part, query in enumerate(queries):
            peer.execute(f"copy ({query}) to {literal(folder / name / f'{part}.{extension}')}")

    for name, count in IN_FILES.items():
        write(name, [f"from {name} where id in ({at}, {at + 1})" for at in range(0, count, 2)])
    peer.execute("create table hive as from parts; create table sorted as from parts")
    peer.execute("create table typed as from nine where s is distinct from ''")
    peer.execute(f"copy hive to {literal(folder / 'hive')} (format parquet, partition_by (k, a))")
    write("sorted", [f"from sorted where id % 2 = {half} order by k, a" for half in (0, 1)])
    write("typed", ["from typed"], "csv")
    return [
        *(external(name, "stored as parquet") for name in IN_FILES),
        external("hive", f"({_declaration([])}) stored as parquet partitioned by (k, a)"),
        external("sorted", "stored as parquet with order (k, a)"),
        external("typed", f"({_declaration([])}) stored as csv"),
    ]
