"""How the time to plan generated SQL grows with its size: each shape at two sizes."""

import argparse
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterable
from pathlib import Path

SMALL_TABLE = "SELECT value AS a, value + 1 AS b FROM range(10)"
# These grow with the square of their size, inside DataFusion, and so may take twice the ratio.
WIDE_LISTS = ("columns", "computed", "sums")
# Shorter times are mostly noise.
LEAST_SECONDS = 0.05


def nested(template: str, innermost: str, depth: int) -> str:
    for level in range(depth):
        innermost = template.format(innermost, level)
    return innermost


def steps(template: str, count: int) -> str:
    tables = (f"s{at + 1} AS ({template.format(at)})" for at in range(count))
    return f"WITH s0 AS (FROM 't.parquet'), {', '.join(tables)} FROM s{count} WHERE a > 3"


def listed(template: str, separator: str, numbers: Iterable[int]) -> str:
    return separator.join(template.format(at, at - 1) for at in numbers)


def select(value: str) -> str:
    return f"SELECT {value} AS v FROM 't.parquet'"


# The smaller size of each shape, and its statement for a size.
SHAPES: dict[str, tuple[int, Callable[[int], str]]] = {
    "columns": (1000, lambda n: f"FROM 'wide{n}.parquet' WHERE c1 > 0"),
    "computed": (
        1000,
        lambda n: f"SELECT {listed('c{} + 1', ', ', range(n))} FROM 'wide{n}.parquet'",
    ),
    "sums": (1000, lambda n: f"SELECT {listed('sum(c{})', ', ', range(n))} FROM 'wide{n}.parquet'"),
    "or": (
        400,
        lambda n: f"FROM 't.parquet' WHERE {listed('a = {} AND b > {}', ' OR ', range(n))}",
    ),
    "or-values": (400, lambda n: f"FROM 't.parquet' WHERE {listed('a = {}', ' OR ', range(n))}"),
    "union": (250, lambda n: listed(select("a + {0}") + " WHERE b > {0}", " UNION ALL ", range(n))),
    "joins": (
        50,
        lambda n: (
            "SELECT t0.a FROM 't.parquet' t0 "
            + listed("JOIN 't.parquet' t{0} ON t{0}.a = t{1}.b", " ", range(1, n + 1))
        ),
    ),
    "with": (
        50,
        lambda n: steps("SELECT CASE WHEN a > {0} THEN a - 1 ELSE a + 1 END AS a FROM s{0}", n),
    ),
    "branches": (
        1000,
        lambda n: select(f"CASE {listed('WHEN a = {} THEN b + {}', ' ', range(n))} END"),
    ),
    "case": (50, lambda n: select(nested("CASE WHEN a = {1} THEN b ELSE {0} END", "a", n))),
    "calls": (25, lambda n: select(nested("abs(CASE WHEN a > {1} THEN {0} ELSE b END)", "a", n))),
    "coalesce": (25, lambda n: select(nested("coalesce(nullif({}, {}), b + 1)", "a", n))),
}


def seconds(pelton: str, folder: str, sql: str, flags: list[str]) -> float:
    """The least of a few runs, each in a new process."""
    Path(folder, "query.sql").write_text(sql)
    times: list[float] = []
    while len(times) < 3 and sum(times) < 3:
        started = time.monotonic()
        command = [pelton, "sql", "--format=csv", "-f", "query.sql", *flags]
        # With no pipe to wait on, a timeout polls for the exit only every 50 ms.
        subprocess.run(command, cwd=folder, check=True, stdout=subprocess.PIPE, timeout=120)
        times.append(time.monotonic() - started)
    return min(times)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("pelton", type=lambda path: str(Path(path).resolve()))
    parser.add_argument("shapes", nargs="*", help=f"some of {', '.join(SHAPES)}")
    parser.add_argument("--gpu", default="off")
    parser.add_argument("--most", type=float, default=float("inf"), help="fail past this ratio")
    arguments = parser.parse_args()
    flags, worst = [f"--gpu={arguments.gpu}"], 0.0
    with tempfile.TemporaryDirectory() as folder:
        copy = f"COPY ({SMALL_TABLE}) TO 't.parquet'"
        subprocess.run([arguments.pelton, "sql", "-e", copy], cwd=folder, capture_output=True)
        for width in (1000, 4000):
            Path(folder, f"wide{width}.csv").write_text(
                "\n".join(listed(cell, ",", range(width)) for cell in ("c{}", "{}"))
            )
            copy = f"COPY (FROM 'wide{width}.csv') TO 'wide{width}.parquet'"
            subprocess.run([arguments.pelton, "sql", "-e", copy], cwd=folder, capture_output=True)
        for name in arguments.shapes or SHAPES:
            size, statement = SHAPES[name]
            sizes = (size, 4 * size)
            small, large = (seconds(arguments.pelton, folder, statement(n), flags) for n in sizes)
            ratio = large / max(small, LEAST_SECONDS)
            worst = max(worst, ratio / 2 if name in WIDE_LISTS else ratio)
            print(f"{name:10} {size:5}: {small:6.2f} s {4 * size:5}: {large:6.2f} s {ratio:5.1f}x")
    if worst > arguments.most:
        sys.exit(f"error: a time grows more than {arguments.most} times")


if __name__ == "__main__":
    main()
