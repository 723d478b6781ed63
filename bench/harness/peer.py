"""Runs DuckDB, DataFusion or Spark in a process of its own.

Each line of standard input is a statement, as a JSON string. Each reply is a line of JSON. The
clock stops when the engine holds the last row, before the rows become Python objects. Spark's
includes that last step, which it does not offer apart.
"""

import json
import os
import re
import sys
import time
from collections.abc import Callable, Iterable
from datetime import datetime
from decimal import Decimal
from pathlib import Path

Rows = Iterable[Iterable[object]]
Runner = Callable[[str], tuple[float, Rows]]
"""Runs a statement, and gives its seconds and its rows."""


def available_kib() -> int:
    return int(re.findall(r"MemAvailable:\s+(\d+)", Path("/proc/meminfo").read_text())[0])


def duckdb_runner() -> Runner:
    import duckdb

    # The default budget is a share of all memory, of which files in /dev/shm may hold much.
    connection = duckdb.connect(config={"memory_limit": f"{available_kib() * 9 // 10}KiB"})
    connection.execute("SET enable_progress_bar = false")

    def run(text: str) -> tuple[float, Rows]:
        start = time.perf_counter()
        relation = connection.sql(text)
        # A write has run by now, although it gives a relation with its count.
        if relation is None or text.startswith("COPY"):
            return time.perf_counter() - start, []
        # This starts from the text again, so timing `sql` too would count the binding twice.
        start = time.perf_counter()
        held = relation.materialize()
        return time.perf_counter() - start, held.fetchall()

    return run


def datafusion_runner() -> Runner:
    import datafusion

    # Otherwise 0.06 + 0.01 is less than 0.07, and the answer to Q6 is wrong.
    config = datafusion.SessionConfig({"datafusion.sql_parser.parse_float_as_decimal": "true"})
    context = datafusion.SessionContext(config)

    def run(text: str) -> tuple[float, Rows]:
        start = time.perf_counter()
        batches = context.sql(text).collect()
        seconds = time.perf_counter() - start
        return seconds, (row.values() for batch in batches for row in batch.to_pylist())

    return run


def spark_runner() -> Runner:
    from pyspark.sql import SparkSession

    os.environ["SPARK_LOCAL_IP"] = "127.0.0.1"
    cores = len(os.sched_getaffinity(0))
    # The defaults, a heap of 1 GB and 200 partitions, would slow it down on one machine.
    settings: dict[str, bool | float | int | str | None] = {
        "spark.driver.memory": f"{available_kib() // 2048}m",
        "spark.sql.shuffle.partitions": cores,
        "spark.sql.session.timeZone": "UTC",
        "spark.local.dir": os.getcwd(),
        "spark.log.level": "ERROR",
        "spark.ui.enabled": False,
        "spark.ui.showConsoleProgress": False,
    }
    session = SparkSession.builder.master(f"local[{cores}]").config(map=settings).getOrCreate()

    def run(text: str) -> tuple[float, Rows]:
        start = time.perf_counter()
        rows = session.sql(text).collect()
        return time.perf_counter() - start, rows

    return run


def cell_text(value: object) -> str | None:
    if isinstance(value, datetime):
        # As Arrow writes it: the fraction has no, three or six digits.
        in_milliseconds = value.microsecond > 0 and value.microsecond % 1000 == 0
        return value.isoformat(timespec="milliseconds" if in_milliseconds else "auto")
    if isinstance(value, Decimal):
        return f"{value:f}"
    return None if value is None else str(value)


def main() -> None:
    runners = {"duckdb": duckdb_runner, "datafusion": datafusion_runner, "spark": spark_runner}
    run = runners[sys.argv[1]]()
    for line in sys.stdin:
        try:
            seconds, rows = run(json.loads(line))
            reply = {"seconds": seconds, "rows": [list(map(cell_text, row)) for row in rows]}
        except Exception as error:
            reply = {"error": str(error)}
        print(json.dumps(reply), flush=True)


if __name__ == "__main__":
    main()
