"""Checks that Spark and DuckDB read what Pelton writes, with the same values.

Usage: python -m checks.written PELTON FOLDER, in bench. FOLDER must be new.
It needs Java, pyspark and pytz.
"""

import importlib
import os
import subprocess
import sys
import time
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import UTC, date, datetime
from decimal import Decimal
from pathlib import Path
from typing import Any

import duckdb

FILLER_ROWS = 40_000

# Each column's type in Pelton, DuckDB and Spark.
TYPES = {
    "id": ("BIGINT", "BIGINT", "bigint"),
    "flag": ("BOOLEAN", "BOOLEAN", "boolean"),
    "x": ("DOUBLE", "DOUBLE", "double"),
    "price": ("DECIMAL(38, 4)", "DECIMAL(38, 4)", "decimal(38, 4)"),
    "day": ("DATE", "DATE", "date"),
    "moment": ("TIMESTAMP", "TIMESTAMP", "timestamp_ntz"),
    "instant": ("TIMESTAMPTZ", "TIMESTAMPTZ", "timestamp"),
    "note": ("TEXT", "VARCHAR", "string"),
    "region": ("TEXT", "VARCHAR", "string"),
}
NESTED = {
    "items": ("[id, NULL]", "BIGINT[]", "array<bigint>"),
    "pair": (
        "{'id': id, 'note': note}",
        "STRUCT(id BIGINT, note VARCHAR)",
        "struct<id: bigint, note: string>",
    ),
}

Row = tuple[object, ...]


def awkward_rows() -> list[Row]:
    moment = datetime(2024, 2, 29, 23, 59, 59, 123456)
    floats = [0.1, float("nan"), float("inf"), float("-inf"), 5e-324, -1.7976931348623157e308]
    prices = [Decimal("0.0001"), Decimal("-1234567890123456789012345678901234.5678")]
    days = [date(1, 1, 1), date(1582, 10, 10), date(9999, 12, 31)]
    notes = ["", " padded ", 'a,"b"\n\tc', "back\\slash", "é😀", "#1", "007", "NULL"]
    regions = [
        "../up",
        "a=b/c",
        "50% é+",
        "NULL",
        "__HIVE_DEFAULT_PARTITION__",
        None,
        "it's",
        "a:b",
    ]
    rows: list[Row] = [(None,) * len(TYPES), (2**63 - 1,) + (None,) * (len(TYPES) - 1)]
    for n, (note, region) in enumerate(zip(notes, regions, strict=True)):
        at = moment.replace(year=1680 + 80 * n)
        numbers = (floats[n % len(floats)], prices[n % len(prices)])
        rows.append(
            (
                -n - 1,
                n % 2 == 0,
                *numbers,
                days[n % len(days)],
                at,
                at.replace(tzinfo=UTC),
                note,
                region,
            )
        )
    return rows


def source_query() -> str:
    def literal(value: object, types: Sequence[str]) -> str:
        text = "NULL" if value is None else "'" + str(value).replace("'", "''") + "'"
        return f"CAST({text} AS {types[0]})"

    rows = (", ".join(map(literal, row, TYPES.values())) for row in awkward_rows())
    values = ", ".join(f"({row})" for row in rows)
    filler = "value, true, value / 8e0, NULL, NULL, NULL, NULL, 'row ' || value, 'r' || (value & 1)"
    awkward = f"FROM (VALUES {values}) AS t ({', '.join(TYPES)})"
    return f"{awkward} UNION ALL SELECT {filler} FROM range({FILLER_ROWS})"


def filler_rows() -> list[Row]:
    nulls = (None,) * 4
    return [(n, True, n / 8, *nulls, f"row {n}", f"r{n % 2}") for n in range(FILLER_ROWS)]


@dataclass(frozen=True)
class Output:
    format: str
    compression: str
    is_partitioned: bool = False
    null: str = ""

    @property
    def name(self) -> str:
        return f"{self.format}-{self.compression}" + "-partitioned" * self.is_partitioned

    @property
    def is_nested(self) -> bool:
        return self.format in ("parquet", "json")

    @property
    def delimiter(self) -> str:
        return "\t" if self.format == "tsv" else ","

    def types(self, engine: int) -> dict[str, str]:
        return {
            name: types[engine]
            for name, types in (TYPES | NESTED if self.is_nested else TYPES).items()
        }

    def copy(self, folder: Path) -> str:
        nested = "".join(f", {sql} AS {name}" for name, (sql, *_) in NESTED.items())
        keys = "PARTITIONED BY (region)" * self.is_partitioned
        null = f", 'null_value' '{self.null}'" if self.null else ""
        return (
            f"COPY (SELECT *{nested * self.is_nested} FROM source) TO '{folder / self.name}/' "
            f"STORED AS {self.format} {keys} OPTIONS ('compression' '{self.compression}'{null});"
        )

    def expected_rows(self) -> list[Row]:
        rows = [*awkward_rows(), *filler_rows()]
        if self.is_nested:
            return [(*row, [row[0], None], (row[0], row[7])) for row in rows]
        # Both engines take even a quoted empty field for the null that an empty one stands for.
        return [tuple(None if cell == self.null else cell for cell in row) for row in rows]


OUTPUTS = [
    *(Output("parquet", codec) for codec in ["zstd", "snappy", "gzip", "lz4", "none"]),
    *(Output("csv", codec) for codec in ["none", "gzip", "bzip2"]),
    *(Output("json", codec) for codec in ["none", "gzip", "zstd"]),
    Output("tsv", "none", null="n/a"),
    *(Output(name, "none", is_partitioned=True) for name in ["parquet", "csv", "json"]),
]


def read_with_duckdb(output: Output, folder: Path) -> Iterable[Row] | None:
    if output.compression == "bzip2":
        return None
    types = output.types(1)
    stored = {
        name: type for name, type in types.items() if name != "region" or not output.is_partitioned
    }
    options = "" if output.format == "parquet" else f", columns = {stored}"
    if not output.is_nested:
        options += f", delim = '{output.delimiter}', header = true, nullstr = '{output.null}'"
        options += ", quote = '\"', escape = '\"'"
    function = "csv" if output.format == "tsv" else output.format
    files = f"read_{function}('{folder / output.name}/**/*.{output.format}*'{options})"
    return duckdb.execute(f"SELECT {', '.join(types)} FROM {files}").fetchall()


def read_with_spark(spark: Any, output: Output, folder: Path) -> Iterable[Row] | None:
    types, reader = output.types(2), spark.read.option("mode", "FAILFAST")
    if output.format != "parquet":
        reader = reader.schema(", ".join(f"{name} {type}" for name, type in types.items()))
    if output.format in ("csv", "tsv"):
        reader = reader.options(header=True, sep=output.delimiter, escape='"', multiLine=True)
        reader = reader.option("nullValue", output.null)
    frame = reader.format("csv" if output.format == "tsv" else output.format).load(
        str(folder / output.name)
    )
    rows = frame.select(*types).collect()
    return [(*row[:6], row[6] and row[6].replace(tzinfo=UTC), *row[7:]) for row in rows]


def plain(value: object) -> object:
    """The same for equal values, whichever engine gave them."""
    if isinstance(value, dict):
        value = list(value.values())
    if isinstance(value, list | tuple):
        return tuple(map(plain, value))
    return repr(value) if isinstance(value, float) else value


def agrees(label: str, found: Iterable[Row], expected: Iterable[Row]) -> bool:
    have, want = Counter(map(plain, found)), Counter(map(plain, expected))
    print(f"{label}: {'same values' if have == want else 'DIFFERENT'}", flush=True)
    for sign, rows in [("extra", have - want), ("missing", want - have)]:
        for row in list(rows)[:5]:
            print(f"  {sign}: {row}")
    return have == want


def start_spark() -> Any:
    os.environ.update(TZ="UTC", SPARK_LOCAL_IP="127.0.0.1")
    time.tzset()
    builder = importlib.import_module("pyspark.sql").SparkSession.builder.master("local[2]")
    for key, value in {
        "ui.enabled": "false",
        "ui.showConsoleProgress": "false",
        "driver.host": "127.0.0.1",
        "driver.bindAddress": "127.0.0.1",
        "sql.session.timeZone": "UTC",
    }.items():
        builder = builder.config(f"spark.{key}", value)
    spark = builder.getOrCreate()
    spark.sparkContext.setLogLevel("ERROR")
    return spark


def main(pelton: str, folder: Path) -> bool:
    script = [
        f"CREATE TABLE source AS {source_query()};",
        *(output.copy(folder) for output in OUTPUTS),
    ]
    script.append(f"COPY (FROM source WHERE false) TO '{folder}/empty/' PARTITIONED BY (region);")
    script.append(
        f"COPY (SELECT 'line ' || value FROM range(3)) TO '{folder}/lines/' STORED AS TEXT;"
    )
    subprocess.run([pelton, "sql", "--gpu", "off"], input="\n".join(script), text=True, check=True)

    spark = start_spark()

    results = []
    for output in OUTPUTS:
        expected = output.expected_rows()
        for engine, found in [
            ("DuckDB", read_with_duckdb(output, folder)),
            ("Spark", read_with_spark(spark, output, folder)),
        ]:
            if found is not None:
                results.append(agrees(f"{engine}, {output.name}", found, expected))
    lines = [(f"line {n}",) for n in range(3)]
    results.append(agrees("Spark, text", spark.read.text(f"{folder}/lines").collect(), lines))
    results.append(
        agrees(
            "DuckDB, text",
            duckdb.execute(f"FROM read_csv('{folder}/lines/*.txt', header = false)").fetchall(),
            lines,
        )
    )
    empty = f"FROM '{folder}/empty/**/*.parquet'"
    for engine, names in [
        ("Spark", spark.read.parquet(f"{folder}/empty").columns),
        ("DuckDB", [name for name, *_ in duckdb.execute(f"DESCRIBE {empty}").fetchall()]),
    ]:
        results.append(agrees(f"{engine}, columns of no rows", [tuple(names)], [tuple(TYPES)]))
    return all(results)


if __name__ == "__main__":
    sys.exit(0 if main(sys.argv[1], Path(sys.argv[2]).resolve()) else 1)
