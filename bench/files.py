"""Times one aggregate over CSV, JSON Lines and small Parquet files, in Pelton and in DuckDB.

Each run is a new process that is told nothing of the files' types. Its time is taken inside the
process, from the statement's text to its last row. The engines take turns, and their answers must
agree.
"""

import argparse
import csv
import itertools
import json
import math
import os
import re
import shutil
import statistics
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

from harness.workload import BenchError, literal

ROWS = """
SELECT i AS id, hash(i, 1) % 2000000 AS customer,
    ['north', 'south', 'east', 'west', 'online'][(1 + hash(i, 2) % 5)::INT] AS region,
    DATE '2020-01-01' + (hash(i, 3) % 1800)::INT AS day,
    TIMESTAMP '2020-01-01' + to_seconds(hash(i, 4) % 150000000) AS updated,
    (1 + hash(i, 5) % 50)::INT AS quantity, (hash(i, 6) % 1000000) / 100 AS price,
    CASE WHEN hash(i, 7) % 10 > 0 THEN (hash(i, 8) % 30) / 100 END AS discount,
    hash(i, 9) % 4 = 0 AS returned, 'sku-' || hash(i, 10) % 100000 AS product,
    left(md5(i::TEXT), (8 + hash(i, 11) % 24)::INT)
        || CASE WHEN hash(i, 12) % 8 = 0 THEN ', urgent' ELSE '' END AS note
FROM range({start}, {end}) AS numbers (i)
"""
QUERY = """
SELECT region, count(*), sum(quantity), sum(price * (1 - discount)), max(customer)
FROM {table} GROUP BY region ORDER BY region
"""
PARQUET_FILES = 10_000
ROWS_IN_A_FILE = 1000
ROWS_IN_A_GIGABYTE = {"csv": 9_700_000, "jsonl": 4_550_000}
TARGETS = {"csv": 1.0, "jsonl": 1.5, "parquet": 1.0}
"""The most that Pelton's time may be, as a multiple of DuckDB's, at scale 1."""


@dataclass
class Run:
    seconds: float
    peak_megabytes: float
    rows: list[list[str]]


def make(kind: str, scale: int, folder: Path) -> str:
    """Writes the data unless it is there, and gives the path to query."""
    path = folder / f"scale-{scale}.{kind}"
    if not path.exists():
        partial = folder / "partial"
        if scale == 1:
            write(kind, partial)
        else:
            make(kind, 1, folder)
            repeat(kind, folder / f"scale-1.{kind}", scale, partial)
        partial.rename(path)
    return str(path / "*.parquet" if kind == "parquet" else path)


def write(kind: str, path: Path) -> None:
    if kind == "parquet":
        path.mkdir()
        starts = range(0, PARQUET_FILES * ROWS_IN_A_FILE, ROWS_IN_A_FILE)
        parts = [(at, at + ROWS_IN_A_FILE, path / f"{at}.parquet") for at in starts]
    else:
        parts = [(0, ROWS_IN_A_GIGABYTE[kind], path)]
    form = "json" if kind == "jsonl" else kind
    copies = [
        f"COPY ({ROWS.format(start=start, end=end)}) TO {literal(str(to))} (FORMAT {form})"
        for start, end, to in parts
    ]
    writers = min(len(os.sched_getaffinity(0)), len(copies))
    with ThreadPoolExecutor(writers) as pool:
        list(pool.map(duckdb, [copies[at::writers] for at in range(writers)]))


def repeat(kind: str, model: Path, times: int, path: Path) -> None:
    if kind == "parquet":
        path.mkdir()
        for file, turn in itertools.product(list(model.iterdir()), range(times)):
            os.link(file, path / f"{turn}-{file.name}")
        return
    with path.open("wb") as whole:
        for turn in range(times):
            with model.open("rb") as part:
                if kind == "csv" and turn > 0:
                    part.readline()
                shutil.copyfileobj(part, whole, 1 << 24)


def finish(command: list[str], text: str) -> tuple[str, str, float]:
    """A process's output, its messages and its peak memory in megabytes."""
    with (
        tempfile.TemporaryFile("w+") as given,
        tempfile.TemporaryFile("w+") as out,
        tempfile.TemporaryFile("w+") as messages,
    ):
        given.write(text)
        given.seek(0)
        process = subprocess.Popen(command, stdin=given, stdout=out, stderr=messages)
        _, process.returncode, usage = os.wait4(process.pid, 0)
        out.seek(0)
        messages.seek(0)
        if process.returncode != 0:
            raise BenchError(f"{command[0]} failed: {messages.read()}")
        return out.read(), messages.read(), usage.ru_maxrss / 1000


def duckdb(statements: list[str]) -> Run:
    command = [sys.executable, str(Path(__file__).parent / "harness/peer.py"), "duckdb"]
    out, _, peak = finish(command, "".join(json.dumps(text) + "\n" for text in statements))
    replies = [json.loads(line) for line in out.splitlines()]
    for reply in replies:
        if "error" in reply:
            raise BenchError(f"DuckDB failed: {reply['error']}")
    return Run(replies[-1]["seconds"], peak, replies[-1]["rows"])


def pelton(executable: str, query: str) -> Run:
    command = [executable, "sql", "--gpu", "off", "--format", "csv", "--timing"]
    out, messages, peak = finish(command, query)
    seconds = float(re.findall(r"Time: ([\d.]+) s", messages)[0])
    return Run(seconds, peak, list(csv.reader(out.splitlines()))[1:])


def agree(ours: Run, theirs: Run) -> bool:
    return len(ours.rows) == len(theirs.rows) and all(
        a == b or ("." in a and math.isclose(float(a), float(b), rel_tol=1e-9))
        for rows in zip(ours.rows, theirs.rows, strict=True)
        for a, b in zip(*rows, strict=True)
    )


def compare(kind: str, scale: int, path: str, executable: str, repeats: int) -> bool:
    """Prints a row of the table, and says whether the target is met."""
    query = QUERY.format(table=literal(path))
    turns = [(pelton(executable, query), duckdb([query])) for _ in range(repeats)]
    if not all(agree(*turn) for turn in turns):
        raise BenchError(f"the answers over {path} differ")
    ours, theirs = (statistics.median(turn[side].seconds for turn in turns) for side in (0, 1))
    peaks = [f"{max(turn[side].peak_megabytes for turn in turns):.0f}" for side in (0, 1)]
    cells = [f"{ours:.2f}", f"{theirs:.2f}", f"{ours / theirs:.2f}", f"{TARGETS[kind]:g}", *peaks]
    print(f"| {kind} | {scale} | {' | '.join(cells)} |", flush=True)
    return scale > 1 or ours <= TARGETS[kind] * theirs


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True, help="a folder to keep the files in")
    parser.add_argument("--pelton", default="target/release/pelton")
    parser.add_argument("--kinds", nargs="+", choices=list(TARGETS), default=list(TARGETS))
    parser.add_argument(
        "--scales", nargs="+", type=int, default=[1], help="copies of a gigabyte, or 10,000 files"
    )
    parser.add_argument("--repeats", type=int, default=3, help="0 only makes the files")
    arguments = parser.parse_args()
    arguments.data.mkdir(parents=True, exist_ok=True)
    shutil.rmtree(arguments.data / "partial", ignore_errors=True)
    (arguments.data / "partial").unlink(missing_ok=True)
    print("| Files | Scale | Pelton, s | DuckDB, s | Ratio | Target | Pelton, MB | DuckDB, MB |")
    print("| --- " * 8 + "|")
    met = True
    try:
        for kind in arguments.kinds:
            for scale in arguments.scales:
                path = make(kind, scale, arguments.data)
                if arguments.repeats > 0:
                    met &= compare(kind, scale, path, arguments.pelton, arguments.repeats)
    except BenchError as error:
        sys.exit(f"error: {error}")
    if not met:
        sys.exit("error: a target was missed")


if __name__ == "__main__":
    main()
