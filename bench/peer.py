"""Runs DuckDB or DataFusion in a process of its own.

Each line of standard input is a statement, as a JSON string. Each reply is a line of JSON. The
clock stops when the engine holds the last row, before the rows become Python objects.
"""

import json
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


def duckdb_runner() -> Runner:
    import duckdb

    # The default budget is a share of all memory, of which files in /dev/shm may hold much.
    available = re.findall(r"MemAvailable:\s+(\d+)", Path("/proc/meminfo").read_text())[0]
    connection = duckdb.connect(config={"memory_limit": f"{int(available) * 9 // 10}KiB"})
    connection.execute("SET enable_progress_bar = false")

    def run(text: str) -> tuple[float, Rows]:
        relation = connection.sql(text)
        if relation is None:
            return 0.0, []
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


def cell_text(value: object) -> str | None:
    if isinstance(value, datetime):
        # As Arrow writes it: the fraction has no, three or six digits.
        in_milliseconds = value.microsecond > 0 and value.microsecond % 1000 == 0
        return value.isoformat(timespec="milliseconds" if in_milliseconds else "auto")
    if isinstance(value, Decimal):
        return f"{value:f}"
    return None if value is None else str(value)


def main() -> None:
    run = {"duckdb": duckdb_runner, "datafusion": datafusion_runner}[sys.argv[1]]()
    for line in sys.stdin:
        try:
            seconds, rows = run(json.loads(line))
            reply = {"seconds": seconds, "rows": [list(map(cell_text, row)) for row in rows]}
        except Exception as error:
            reply = {"error": str(error)}
        print(json.dumps(reply), flush=True)


if __name__ == "__main__":
    main()
