"""TPC-H. The data and the query texts both come from the `pelton` command."""

import functools
import re
import subprocess
from pathlib import Path

from harness.answers import Shape
from harness.workload import BenchError, Workload

TABLES = ["lineitem", "orders", "partsupp", "customer", "part", "supplier", "nation", "region"]

SHAPES = {
    1: Shape(order=(0, 1), inexact=(6, 7, 8)),
    2: Shape(order=(0, 2, 1, 3)),
    3: Shape(order=(1, 2), cut=10),
    4: Shape(order=(0,)),
    5: Shape(order=(1,)),
    6: Shape(),
    7: Shape(order=(0, 1, 2)),
    8: Shape(order=(0,), inexact=(1,)),
    9: Shape(order=(0, 1)),
    10: Shape(order=(2,), cut=20),
    11: Shape(order=(1,)),
    12: Shape(order=(0,)),
    13: Shape(order=(1, 0)),
    14: Shape(inexact=(0,)),
    15: Shape(order=(0,)),
    16: Shape(order=(3, 0, 1, 2)),
    17: Shape(inexact=(0,)),
    18: Shape(order=(4, 3), cut=100),
    19: Shape(),
    20: Shape(order=(0,)),
    21: Shape(order=(1, 0)),
    22: Shape(order=(0,)),
}


def split(script: str) -> dict[int, str]:
    """The queries that `--print-sql` prints, by their numbers."""
    return {int(q): text for q, text in re.findall(r"-- Q(\d+)\n(.*?);\n", script, re.DOTALL)}


def prepare(pelton: Path, data: Path, scale: float, seed: int) -> Workload:
    def run(*arguments: str) -> str:
        command = [str(pelton), *arguments, f"--scale={scale}"]
        done = subprocess.run(command, capture_output=True, text=True)
        if done.returncode != 0:
            raise BenchError(done.stderr.strip().removeprefix("error: "))
        return done.stdout

    @functools.cache
    def texts(number: int) -> dict[int, str]:
        script = run("bench", "tpch", f"--data={data}", f"--seed={seed}", f"--print-sql={number}")
        return split(script)

    def place(table: str) -> Path:
        return data / table if (data / table).is_dir() else data / f"{table}.parquet"

    if not place("lineitem").exists():
        print(f"Generating TPC-H in {data}")
        run("gen", "tpch", f"--output={data}")
    return Workload(f"tpch {scale:g}", {table: place(table) for table in TABLES}, SHAPES, texts)
