"""Small tables for random queries, full of nulls and repeats, and stored in every way."""

import itertools
import random
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import duckdb
import pyarrow as pa
from pyarrow import parquet

from checks.generated.dialects import Dialect, spell
from checks.generated.values import ZONES, Type, constants
from harness.workload import literal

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
    "c": Type.CLOCK,
    "z": Type.INSTANT,
    "l": Type.LIST,
    "p": Type.STRUCT,
}
NEVER_NULL = ["id", "k"]
IN_MEMORY = {"nine": 9, "six": 6, "one": 1, "empty": 0}
ROWS = IN_MEMORY | {"parts": 10, "steady": 5}
COPIES = {"hive": "parts", "daily": "nine", "sorted": "parts", "mixed": "nine", "lines": "six"}
VIEWS = {
    "pinned": "select id, a, b, 1 as k, s, d, f, t, o, c, z, l, p from parts where b = a",
    "merged": "select * from steady union all select * from six",
    "typed": "select *, _no_list() as l, _no_struct() as p from flat",
}
SPARSE = ["one", "empty", "pinned"]
FULL = [name for name in [*ROWS, *COPIES, *VIEWS] if name not in SPARSE]
BY_PATH = ["parts", "daily", "mixed"]
"""Pelton can also read these as `FROM 'folder/'`."""

FILE_ZONES = ["UTC", "Asia/Tokyo", "America/Los_Angeles", "+05:45"]


class Database:
    """The tables of one seed, in the zone of one session."""

    def __init__(self, seed: int, folder: Path) -> None:
        self.zone, self.folder = ZONES[seed % len(ZONES)], folder
        self.chance, self.constants = random.Random(seed), constants(self.zone)
        self.rows = {name: self._rows(name, count) for name, count in ROWS.items()}

    def in_memory(self, dialect: Dialect, names: Iterable[str]) -> list[str]:
        declared = _declaration(dialect, COLUMNS, NEVER_NULL)
        statements = []
        for name in names:
            statements.append(f"create table {name}({declared})")
            statements += [f"insert into {name} values {self.rows[name]}"] * bool(self.rows[name])
        return [spell(statement, dialect) for statement in statements]

    def load(self, peer: duckdb.DuckDBPyConnection) -> None:
        peer.execute(f"set timezone = '{self.zone.name}'")
        copies = [f"create table {name} as from {source}" for name, source in COPIES.items()]
        flat = "create table flat as select * exclude (l, p) from nine where s is distinct from ''"
        tables = [*self.in_memory(Dialect.DUCKDB, ROWS), *copies, flat]
        peer.execute(";".join([*tables, *views(Dialect.DUCKDB)]))

    def store(self, peer: duckdb.DuckDBPyConnection, dialect: Dialect) -> list[str]:
        """Writes the peer's tables to files, and gives the statements that name them in Pelton."""

        def read(query: str) -> Any:
            return peer.sql(query).to_arrow_table()

        def path(name: str, file: str) -> Path:
            (self.folder / name / file).parent.mkdir(parents=True, exist_ok=True)
            return self.folder / name / file

        def write(name: str, files: dict[str, Any], group: int = 3) -> None:
            zone, unit = self.chance.choice(FILE_ZONES), self.chance.choice(["us", "ns"])
            for file, table in files.items():
                stored = _retyped(table, "z", pa.timestamp(unit, zone))
                parquet.write_table(stored, path(name, f"{file}.parquet"), row_group_size=group)

        def external(name: str, clauses: str) -> str:
            return f"create external table {name} {clauses} location {literal(self.folder / name)}"

        for name in ("parts", "steady"):
            table = read(f"from {name}")
            write(name, {str(at): table.slice(at, 2) for at in range(0, len(table), 2)})
        write("hive", _partitions(read("from hive"), ["k", "a"]))
        write("daily", _partitions(read("from daily"), ["t"]))
        halves = {str(at): read(f"from sorted where id % 2 = {at} order by k, a") for at in (0, 1)}
        write("sorted", halves, group=2)
        # These files differ in their zones, and in the width, order and letter case of columns.
        table = read("from mixed")
        write("mixed", {"0": table.slice(0, 3)})
        write("mixed", {"1": _retyped(table.slice(3, 3), "a", pa.int64()).select(range(13)[::-1])})
        write("mixed", {"2": table.slice(6).rename_columns([name.upper() for name in COLUMNS])})
        for name, half in itertools.product(("flat", "lines"), (0, 1)):
            file = path(name, f"{half}.{'csv' if name == 'flat' else 'json'}")
            peer.execute(f"copy (from {name} where id % 2 = {half}) to {literal(file)}")

        declared = _declaration(dialect, COLUMNS, [])
        flat = _declaration(dialect, list(COLUMNS)[:-2], [])
        return [
            *self.in_memory(dialect, IN_MEMORY),
            *(external(name, "stored as parquet") for name in ["steady", *BY_PATH]),
            external("hive", f"({declared}) stored as parquet partitioned by (k, a)"),
            external("sorted", "stored as parquet with order (k, a nulls last)"),
            external("flat", f"({flat}) stored as csv") + " options ('has_header' 'true')",
            external("lines", f"({declared}) stored as json"),
            *views(dialect),
        ]

    def _rows(self, table: str, count: int) -> str:
        def cell(row: int, column: str) -> str:
            if column == "id":
                return str(row)
            # Its statistics look like a constant's.
            if (table, column) == ("steady", "a"):
                return "2" if row else Type.INT.value
            kind = COLUMNS[column]
            is_null = column not in NEVER_NULL and self.chance.random() < 0.25
            return kind.value if is_null else self.chance.choice(self.constants[kind])

        return ", ".join(f"({', '.join(cell(row, c) for c in COLUMNS)})" for row in range(count))


def views(dialect: Dialect) -> list[str]:
    create = "create or replace temporary view" if dialect == Dialect.SPARK else "create view"
    return [spell(f"{create} {name} as {query}", dialect) for name, query in VIEWS.items()]


def _declaration(dialect: Dialect, names: Iterable[str], constrained: list[str]) -> str:
    def type_name(name: str) -> str:
        null = spell(COLUMNS[name].value, dialect)
        return "bigint" if name == "b" else null.removeprefix("cast(null as ")[:-1]

    return ", ".join(f"{n} {type_name(n)}{' not null' * (n in constrained)}" for n in names)


def _retyped(table: Any, column: str, kind: Any) -> Any:
    at = [name.lower() for name in table.column_names].index(column)
    return table.set_column(at, table.column_names[at], table.column(at).cast(kind))


def _partitions(table: Any, keys: list[str]) -> dict[str, Any]:
    """The rows of each file, in Hive's layout."""
    rows: dict[str, list[int]] = {}
    for at, row in enumerate(table.select(keys).to_pylist()):
        values = ("__HIVE_DEFAULT_PARTITION__" if v is None else v for v in row.values())
        folder = "/".join(f"{key}={value}" for key, value in zip(keys, values, strict=True))
        rows.setdefault(f"{folder}/{at % 2}", []).append(at)
    return {file: table.drop_columns(keys).take(places) for file, places in rows.items()}
