"""Times the same Python functions in Pelton and in PySpark, on the same cores and files."""

import argparse
import importlib
import os
import sys
import tempfile
import time
from typing import Any

import pandas as pd

LEAST_GAIN = 2


def scaled(numbers: pd.Series) -> pd.Series:
    return numbers % 1000 * 1.5


def domain(addresses: pd.Series) -> pd.Series:
    return addresses.str.replace(r"^.*@", "", regex=True).str.upper()


def remainder(number: int) -> int:
    return number % 1000


def measure(package: str, folder: str, runs: int) -> dict[str, tuple[float, Any]]:
    """The best time of each, and its answer."""
    sql, functions = (importlib.import_module(f"{package}.sql{end}") for end in ["", ".functions"])
    builder = sql.SparkSession.builder.master("local[*]").config("spark.ui.enabled", False)
    spark = builder.config("gpu.mode", "off").getOrCreate()
    cases = {
        "By batch, on numbers": functions.sum(functions.pandas_udf(scaled, "double")("id")),
        "By batch, on text": functions.max(functions.pandas_udf(domain, "string")("address")),
        "By row": functions.sum(functions.udf(remainder, "long")("id")),
    }

    def timed(column: Any) -> tuple[float, Any]:
        start = time.monotonic()
        answer = spark.read.parquet(folder).agg(column).first()[0]
        return time.monotonic() - start, answer

    results = {name: min(timed(column) for _ in range(runs)) for name, column in cases.items()}
    spark.stop()
    return results


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=10_000_000)
    parser.add_argument("--runs", type=int, default=3)
    options = parser.parse_args()
    os.environ.update(PYSPARK_PYTHON=sys.executable, SPARK_LOCAL_IP="127.0.0.1")
    with tempfile.TemporaryDirectory() as folder:
        with importlib.import_module("pelton").Session(settings={"gpu.mode": "off"}) as session:
            rows = session.range(options.rows)
            rows = rows.selectExpr("id", "concat('user', id, '@host', id % 997, '.org') AS address")
            rows.write.parquet(folder, compression="snappy", file_size="8M")
        ours, theirs = (measure(name, folder, options.runs) for name in ["pelton", "pyspark"])
    for name, (seconds, answer) in ours.items():
        peer, expected = theirs[name]
        print(
            f"{name}: {seconds:.2f} s against {peer:.2f} s, or {peer / seconds:.1f} times as fast"
        )
        if answer != expected:
            sys.exit(f"error: the answer is {answer}, and PySpark's is {expected}")
    if any(theirs[name][0] < LEAST_GAIN * ours[name][0] for name in ours if "batch" in name):
        sys.exit(f"error: a function by batch is not {LEAST_GAIN} times as fast")


if __name__ == "__main__":
    main()
