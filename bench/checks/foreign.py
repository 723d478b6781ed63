"""Checks that Pelton reads what Spark, DuckDB and fastavro write, with the same values.

Usage: python -m checks.foreign PELTON FOLDER, in bench. FOLDER must be new.
It needs Java and requirements-spark.txt.
Pelton is told no types. It copies what it reads to Parquet, which DuckDB then reads.
"""

import importlib
import subprocess
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import date
from pathlib import Path

import duckdb

from checks.written import NESTED, TYPES, Output, Row, agrees, start_spark
from harness.workload import literal

HIVE_NULL = "__HIVE_DEFAULT_PARTITION__"
ALL_ROWS = Output("parquet", "none").expected_rows()
COLUMNS = TYPES | NESTED


@dataclass(frozen=True)
class Input:
    path: Path
    format: str
    is_partitioned: bool = False

    @property
    def columns(self) -> list[str]:
        return list(TYPES if self.format == "csv" else COLUMNS)

    def query(self) -> str:
        casts = [
            f"CAST({name} AS {TYPES[name][0]}) AS {name}" if name in TYPES else name
            for name in self.columns
        ]
        # Both engines write a row of nulls as nothing but commas.
        path = literal(self.path)
        table = f"read_csv({path}, keep_empty_rows => true)" if self.format == "csv" else path
        return f"SELECT {', '.join(casts)} FROM {table}"

    def expected_rows(self) -> list[Row]:
        rows = [row[: len(self.columns)] for row in ALL_ROWS]
        if self.format == "orc" or self.path.name.endswith("julian"):
            # Spark writes it in a calendar that lacks this day.
            moved: dict[object, object] = {date(1582, 10, 10): date(1582, 10, 15)}
            rows = [(*row[:4], moved.get(row[4], row[4]), *row[5:]) for row in rows]
        if self.is_partitioned and self.path.name.startswith("spark"):
            return [tuple(None if cell == HIVE_NULL else cell for cell in row) for row in rows]
        return rows


def write_with_duckdb(folder: Path) -> Iterator[Input]:
    columns = ", ".join(f"{name} {types[1]}" for name, types in COLUMNS.items())
    duckdb.execute(f"SET TimeZone = 'UTC'; CREATE TABLE source ({columns})")
    values = [list(column) for column in zip(*(row[: len(TYPES)] for row in ALL_ROWS), strict=True)]
    # As text, since a list of Python values would lose its NaN and its far dates.
    cells = ", ".join(f"unnest(?::VARCHAR[]) AS {name}" for name in TYPES)
    texts = [[None if cell is None else str(cell) for cell in column] for column in values]
    nested = "[id::BIGINT, NULL], {'id': id::BIGINT, 'note': note}"
    duckdb.execute(f"INSERT INTO source SELECT *, {nested} FROM (SELECT {cells})", texts)
    for name, options in [
        ("duckdb.parquet", ""),
        ("duckdb-v2.parquet", "(PARQUET_VERSION v2, COMPRESSION zstd)"),
        ("duckdb-partitioned.parquet", "(PARTITION_BY region)"),
        ("duckdb.csv", ""),
        ("duckdb.csv.gz", "(DELIMITER '|')"),
        ("duckdb.json.zst", ""),
        ("duckdb-array.json", "(ARRAY true)"),
    ]:
        written = Input(folder / name, name.split(".")[1], "partitioned" in name)
        rows = f"SELECT {', '.join(written.columns)} FROM source"
        duckdb.execute(f"COPY ({rows}) TO {literal(written.path)} {options}")
        yield written


def write_with_spark(folder: Path) -> Iterator[Input]:
    spark = start_spark()
    spark.conf.set("spark.sql.parquet.int96RebaseModeInWrite", "CORRECTED")
    source = spark.read.parquet(str(folder / "duckdb.parquet")).repartition(2)
    for form, codec, is_partitioned in [
        ("parquet", "snappy", False),
        ("parquet", "zstd", True),
        ("orc", "zstd", False),
        ("orc", "snappy", True),
        ("orc", "zlib", False),
        ("csv", "none", False),
        ("csv", "bzip2", True),
        ("json", "none", False),
        ("json", "gzip", True),
    ]:
        written = Input(folder / f"spark-{form}-{codec}", form, is_partitioned)
        # Spark fails on a partition that has the name of that for nulls.
        rows = source.replace(HIVE_NULL, None, ["region"]) if is_partitioned else source
        # By default Spark itself would trim text and round times.
        writer = rows.select(*written.columns).write.options(
            compression=codec,
            header=True,
            ignoreLeadingWhiteSpace=False,
            ignoreTrailingWhiteSpace=False,
            timestampFormat="yyyy-MM-dd'T'HH:mm:ss.SSSSSSXXX",
            timestampNTZFormat="yyyy-MM-dd'T'HH:mm:ss.SSSSSS",
        )
        writer.save(str(written.path), form, partitionBy=["region"] * is_partitioned)
        yield written
    for values in ["datetime", "int96"]:
        spark.conf.set(f"spark.sql.parquet.{values}RebaseModeInWrite", "LEGACY")
    for times in ["INT96", "TIMESTAMP_MICROS"]:
        spark.conf.set("spark.sql.parquet.outputTimestampType", times)
        written = Input(folder / f"spark-{times.lower()}-julian", "parquet")
        source.write.parquet(str(written.path))
        yield written


def write_with_fastavro(folder: Path) -> Iterator[Input]:
    """pyspark comes without Spark's Avro writer."""

    def record(name: str, fields: dict[str, object]) -> dict[str, object]:
        nullable = [{"name": key, "type": ["null", of]} for key, of in fields.items()]
        return {"type": "record", "name": name, "fields": nullable}

    fields: dict[str, object] = {
        "id": "long",
        "flag": "boolean",
        "x": "double",
        "price": {"type": "bytes", "logicalType": "decimal", "precision": 38, "scale": 4},
        "day": {"type": "int", "logicalType": "date"},
        "moment": {"type": "long", "logicalType": "local-timestamp-micros"},
        "instant": {"type": "long", "logicalType": "timestamp-micros"},
        "note": "string",
        "region": "string",
        "items": {"type": "array", "items": ["null", "long"]},
        "pair": record("pair", {"id": "long", "note": "string"}),
    }
    rows = [dict(zip(fields, row, strict=True)) for row in ALL_ROWS]
    rows = [row | {"pair": {"id": row["id"], "note": row["note"]}} for row in rows]
    for codec in ["null", "deflate", "bzip2", "xz"]:
        written = Input(folder / f"fastavro-{codec}.avro", "avro")
        with written.path.open("wb") as file:
            importlib.import_module("fastavro").writer(file, record("row", fields), rows, codec)
        yield written


def main(pelton: str, folder: Path) -> bool:
    folder.mkdir()
    results = []
    for write in [write_with_duckdb, write_with_spark, write_with_fastavro]:
        for written in write(folder):
            copy = literal(folder / f"copy-of-{written.path.name}.parquet")
            command = [pelton, "sql", "--gpu", "off", "-e", f"COPY ({written.query()}) TO {copy}"]
            run = subprocess.run(command, capture_output=True, text=True)
            if run.returncode != 0:
                print(run.stderr, end="")
            found = duckdb.execute(f"FROM {copy}").fetchall() if run.returncode == 0 else []
            results.append(agrees(written.path.name, found, written.expected_rows()))
    return all(results)


if __name__ == "__main__":
    sys.exit(0 if main(sys.argv[1], Path(sys.argv[2]).resolve()) else 1)
