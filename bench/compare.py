#!/usr/bin/env python3
"""Times Pelton and its peers on the same files, and compares their answers."""

import argparse
import importlib.metadata
import io
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

from harness.answers import difference
from harness.copies import recompressed
from harness.engines import PEERS, is_pelton
from harness.measure import Trial, start_up_times
from harness.report import AUTO, CLUSTER, OFF, SPARK, describe, peak_resident, report
from harness.results import Measurement, Results
from harness.workload import BenchError, Workload
from workloads import batch, events, tpcds, tpch, urls


def parse_arguments() -> argparse.Namespace:
    def positive(text: str) -> int:
        if int(text) < 1:
            raise ValueError(text)
        return int(text)

    def numbers(text: str) -> list[int]:
        spans = [part.split("-", 1) for part in text.split(",")]
        return sorted({n for span in spans for n in range(int(span[0]), int(span[-1]) + 1)})

    def engine(name: str) -> str:
        if name not in PEERS and not is_pelton(name):
            raise argparse.ArgumentTypeError(f"use 'pelton FLAGS', {', '.join(PEERS)}")
        return name

    def absolute(text: str) -> Path:
        return Path(text).absolute()

    binary = argparse.ArgumentParser(add_help=False)
    built = Path(__file__).resolve().parents[1] / "target/release/pelton"
    binary.add_argument("--pelton", type=absolute, default=built, help="the executable")

    job = argparse.ArgumentParser(add_help=False, parents=[binary])
    add = job.add_argument
    add("workload", choices=["tpch", "tpcds", "batch", "events", "urls"])
    add("--scale", type=float, required=True, help="a TPC factor, or millions of rows")
    add("--sql", type=Path, help="a folder of TPC-DS's q1.sql to q99.sql (default: pysail's)")
    add("--data", type=absolute, required=True, help="the tables' folder; filled if it lacks them")
    add("--codec", choices=["zstd", "lz4", "none"], help="read copies, made beside DATA")
    add("--queries", type=numbers, help="such as 1,6,10-12 (default: all)")
    add("--seed", type=int, default=0, help="of the hot passes' parameters")
    add("--time-limit", type=float, default=120, help="seconds for one query (default: 120)")
    add("--results", type=Path, help="a JSON file to add the measurements to")

    parser = argparse.ArgumentParser(description=__doc__)
    parser.set_defaults(resident_limit=None)
    mode = parser.add_subparsers(dest="mode", required=True).add_parser
    engines = f"'pelton FLAGS', {', '.join(PEERS)}; repeat it"
    add = mode("passes", parents=[job], help="a first pass, then hot passes").add_argument
    add(
        "-e",
        "--engine",
        type=engine,
        action="append",
        help=f"{engines} (default: pelton and both DuckDBs)",
    )
    add("--passes", type=positive, default=3, help="how many, the first included (default: 3)")
    add("--split", action="store_true", help="split Pelton's hot times into their parts")
    add("--resident-limit", type=positive, metavar="MB", help="fail if Pelton's peak is higher")
    cluster = mode("cluster", parents=[job], help="passes of local-cluster[2], local and Spark")
    cluster.add_argument("--passes", type=positive, default=3, help="the first included")
    cluster.set_defaults(engine=[CLUSTER, OFF, SPARK], split=False)
    add = mode("alone", parents=[job], help="one query a process").add_argument
    add("-e", "--engine", type=engine, action="append", help=f"{engines} (default: off and auto)")
    add("--compiled", action="store_true", help="keep the kernels of a first, untimed run on disk")
    add("--repeats", type=positive, default=3, help="the best counts (default: 3)")
    add = mode("startup", parents=[binary], help="a whole process for `select 1`").add_argument
    add("--repeats", type=positive, default=20)
    add = mode("report", help="print the tables of results files, merged").add_argument
    add("files", type=Path, nargs="+")
    return parser.parse_args()


def machine(pelton: Path) -> str:
    listing = subprocess.run([pelton, "devices"], capture_output=True, text=True, check=True)
    cores, duckdb = len(os.sched_getaffinity(0)), importlib.metadata.version("duckdb")
    return f"{cores} cores, DuckDB {duckdb}\n{(listing.stdout or listing.stderr).rstrip()}"


def measure_alone(
    args: argparse.Namespace, workload: Workload, queries: list[int]
) -> Iterator[Measurement]:
    names = args.engine or [OFF, AUTO]
    trials = [Trial(workload, name, args.pelton, args.time_limit) for name in names]
    with tempfile.TemporaryDirectory(prefix="pelton-kernels-") as folder:
        kernels = Path(folder) if args.compiled else None
        for query in queries:
            for trial in trials:
                if kernels and is_pelton(trial.engine):
                    trial.alone(query, kernels)
            rounds = [[t.alone(query, kernels) for t in trials] for _ in range(args.repeats)]
            for runs in zip(*rounds, strict=True):
                for run in runs[1:]:
                    if (
                        run.answer
                        and runs[0].answer
                        and (how := difference(run.answer, runs[0].answer))
                    ):
                        run.error = f"two runs differ: {how}"
                yield min(runs, key=lambda m: (not m.error, m.seconds))


def measure(
    args: argparse.Namespace, workload: Workload, results: Results
) -> Iterator[Measurement]:
    queries = args.queries or list(workload.shapes)
    if unknown := set(queries) - workload.shapes.keys():
        raise BenchError(f"{args.workload} has no query {min(unknown)}")
    workload.read_files()
    if args.mode == "alone":
        yield from measure_alone(args, workload, queries)
        return
    for name in args.engine or ["pelton", "duckdb", "duckdb-parquet"]:
        results.forget(workload.name, name, queries)
        trial = Trial(workload, name, args.pelton, args.time_limit)
        yield from trial.passes(queries, args.passes, args.split)


def prepare(args: argparse.Namespace) -> Workload:
    match args.workload:
        case "tpch":
            return tpch.prepare(args.pelton, args.data, args.scale, args.seed)
        case "tpcds":
            return tpcds.prepare(args.pelton, args.data, args.scale, args.sql)
        case "batch":
            return batch.prepare(args.pelton, args.data, args.scale)
        case "urls":
            return urls.prepare(args.data, args.scale)
        case _:
            return events.prepare(args.data, args.scale, args.seed)


def run(args: argparse.Namespace) -> bool:
    results = Results()
    if args.mode == "report":
        for path in args.files:
            results.merge(path)
        return report(results)
    if args.mode == "startup":
        times = [seconds * 1000 for seconds in start_up_times(args.pelton, args.repeats)]
        print(f"select 1: best {min(times):.1f} ms, median {statistics.median(times):.1f} ms")
        return True
    if args.results and args.results.exists():
        results.merge(args.results)
    results.add_machine(machine(args.pelton))
    workload = prepare(args)
    if args.codec:
        workload = recompressed(workload, args.pelton, args.data, args.codec)
    saved = time.monotonic()
    for m in measure(args, workload, results):
        results.add(m)
        if not m.metrics:
            print(f"{describe(m)}: {m.error or f'{m.seconds * 1000:.1f} ms'}")
        # A run that is cut short keeps most of its results. Saving can take longer than a query.
        if args.results and time.monotonic() > saved + 5:
            results.save(args.results)
            saved = time.monotonic()
    if args.results:
        results.save(args.results)
    all_well = report(results)
    for engine, peak in peak_resident(results.measurements()).items():
        if args.resident_limit and is_pelton(engine) and peak > args.resident_limit * 1e6:
            print(f"OVER {args.resident_limit} MB: {engine}")
            all_well = False
    return all_well


def main() -> int:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(line_buffering=True)
    try:
        return 0 if run(parse_arguments()) else 1
    except (BenchError, OSError, subprocess.CalledProcessError) as error:
        print(f"error: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return 130


if __name__ == "__main__":
    sys.exit(main())
