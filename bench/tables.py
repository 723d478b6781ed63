"""Times Delta Lake and Iceberg: TPC-H beside plain Parquet, a MERGE beside `deltalake`, and the
planning of a table with a long log.

Each run is a new process. The engines take turns, the median counts, and their answers must agree.
`deltalake` and `pyiceberg` write the tables that are read, without a copy of the data files.
"""

import argparse
import json
import os
import shutil
import statistics
import subprocess
import sys
import time
import uuid
from collections.abc import Callable
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from harness.answers import Answer, Row, Shape, difference, row_of, summarize
from harness.workload import literal
from workloads.tpch import SHAPES, TABLES, split

END_OF_ANSWER = "end of answer"
COMMITS, FILES_A_COMMIT = 1000, 100
ROWS = """
SELECT value AS id, value % 1000 AS shop, md5(value::TEXT) AS note, value * {factor} AS amount,
    DATE '2020-01-01' + (value % 1800)::INT AS day
FROM range({start}, {end}, {step})
"""
MERGE = """
MERGE INTO {target} t USING {source} s ON t.id = s.id
WHEN MATCHED THEN UPDATE SET * WHEN NOT MATCHED THEN INSERT *
"""
THEIR_MERGE = """
import sys, time
import pyarrow.parquet as pq
from deltalake import DeltaTable
start = time.perf_counter()
merge = DeltaTable(sys.argv[1]).merge(pq.read_table(sys.argv[2]), "t.id = s.id", "s", "t")
merge.when_matched_update_all().when_not_matched_insert_all().execute()
print(time.perf_counter() - start)
"""


class Bench:
    def __init__(self, arguments: argparse.Namespace) -> None:
        self.pelton: str = arguments.pelton
        self.folder: Path = arguments.data.resolve()
        self.gpu: str = arguments.gpu
        self.repeats: int = arguments.repeats
        self.missed = False

    def sql(self, text: str) -> tuple[float, str]:
        """The time of the whole process, and its output."""
        command = [self.pelton, "sql", "--gpu", self.gpu, "--format", "jsonl"]
        start = time.perf_counter()
        done = subprocess.run(command, input=text, capture_output=True, text=True)
        if done.returncode != 0:
            sys.exit(done.stderr)
        return time.perf_counter() - start, done.stdout

    def medians(
        self, runs: list[Callable[[], tuple[float, str]]], shapes: list[Shape]
    ) -> list[float]:
        turns = [[run() for run in runs] for _ in range(self.repeats)]
        first, *others = (answers(output, shapes) for turn in turns for _, output in turn)
        for other in others:
            for number, pair in enumerate(zip(first, other, strict=True), 1):
                if cause := difference(*pair):
                    sys.exit(f"error: the answers to query {number} differ: {cause}")
        return [statistics.median(turn[at][0] for turn in turns) for at in range(len(runs))]

    def report(self, what: str, ours: float, other: float | None, most: float) -> None:
        figure = ours / other if other else ours
        cells = [f"{ours:.2f}", f"{other:.2f}" if other else "", f"{figure:.2f}", f"{most:g}"]
        print(f"| {what} | {' | '.join(cells)} |", flush=True)
        self.missed |= figure > most


def answers(output: str, shapes: list[Shape]) -> list[Answer]:
    results: list[list[Row]] = [[]]
    for row in map(row_of, output.splitlines()):
        if row == [END_OF_ANSWER]:
            results.append([])
        else:
            results[-1].append(row)
    return [summarize(rows, shape) for rows, shape in zip(results, shapes, strict=True)]


def new_iceberg(folder: Path, schema: pa.Schema) -> Any:
    from pyiceberg.catalog.memory import InMemoryCatalog

    catalog = InMemoryCatalog("bench", warehouse=str(folder))
    catalog.create_namespace("bench")
    return catalog.create_table("bench.t", schema, location=str(folder))


def tpch(bench: Bench, scale: float) -> None:
    from deltalake import convert_to_deltalake

    root = bench.folder / f"tpch-{scale:g}"
    if not (root / "done").exists():
        shutil.rmtree(root, ignore_errors=True)
        command = [
            bench.pelton,
            "gen",
            "tpch",
            "--scale",
            str(scale),
            "--output",
            str(root / "parquet"),
        ]
        subprocess.run(command, check=True, capture_output=True)
        for name in TABLES:
            files = sorted((root / "parquet" / name).glob("*.parquet"))
            (root / "delta" / name).mkdir(parents=True)
            for file in files:
                os.link(file, root / "delta" / name / file.name)
            convert_to_deltalake(root / "delta" / name)
            stored = pq.read_schema(files[0])
            fields = [
                own.with_type(pa.string()) if own.type == pa.string_view() else own
                for own in stored
            ]
            table = new_iceberg(root / "iceberg" / name, pa.schema(fields))
            table.add_files([str(file) for file in files])
        (root / "done").touch()
    command = [bench.pelton, "bench", "tpch", "--data", str(root / "parquet"), "--print-sql", "0"]
    script = subprocess.run(command, check=True, capture_output=True, text=True).stdout
    queries = f"; SELECT {literal(END_OF_ANSWER)};".join(split(script).values())

    def run(kind: str) -> Callable[[], tuple[float, str]]:
        tables = "".join(
            f"CREATE EXTERNAL TABLE {name} STORED AS {kind} "
            f"LOCATION {literal(str(root / kind / name))};"
            for name in TABLES
        )
        return lambda: bench.sql(tables + queries)

    runs = [run(kind) for kind in ["parquet", "delta", "iceberg"]]
    plain, delta, iceberg = bench.medians(runs, list(SHAPES.values()))
    bench.report(f"TPC-H at scale {scale:g} from Delta, beside Parquet", delta, plain, 1.15)
    bench.report(f"TPC-H at scale {scale:g} from Iceberg, beside Parquet", iceberg, plain, 1.15)


def merge(bench: Bench, rows: int) -> None:
    """Nine in ten of the source's rows match, and those are spread over all files."""
    root = bench.folder / "merge"
    shutil.rmtree(root, ignore_errors=True)
    model, table, source = root / "model", root / "table", root / "source.parquet"
    old = ROWS.format(factor=3, start=0, end=rows, step=1)
    new = ROWS.format(factor=7, start=rows // 10, end=rows + rows // 10, step=100)
    bench.sql(
        f"COPY ({old}) TO {literal(str(model))} STORED AS DELTA;"
        f"COPY ({new}) TO {literal(str(source))}"
    )

    def run(is_ours: bool) -> tuple[float, str]:
        shutil.rmtree(table, ignore_errors=True)
        shutil.copytree(model, table, copy_function=os.link)
        if is_ours:
            seconds, _ = bench.sql(
                MERGE.format(target=literal(str(table)), source=literal(str(source)))
            )
        else:
            seconds = float(
                subprocess.check_output([sys.executable, "-c", THEIR_MERGE, table, source])
            )
        return seconds, bench.sql(f"SELECT count(*), sum(amount) FROM {literal(str(table))}")[1]

    ours, theirs = bench.medians([lambda: run(True), lambda: run(False)], [Shape()])
    bench.report(f"MERGE of 1% into {rows:,} rows, beside `deltalake`", ours, theirs, 1)


def long_delta(folder: Path, model: Path) -> None:
    """It has no checkpoint, so every commit is read. File n is said to hold the id n."""
    from deltalake import write_deltalake

    write_deltalake(folder, pq.read_table(model).slice(0, 0))
    for commit in range(COMMITS):
        lines = []
        for n in range(commit * FILES_A_COMMIT, (commit + 1) * FILES_A_COMMIT):
            bounds = {"id": n, "note": f"note {n}", "day": "2024-01-01"}
            nulls = dict.fromkeys(bounds, 0)
            stats = {"numRecords": 1, "minValues": bounds, "maxValues": bounds, "nullCount": nulls}
            add = {"path": f"{n}.parquet", "size": model.stat().st_size, "partitionValues": {}}
            lines.append(
                json.dumps(
                    {
                        "add": {
                            **add,
                            "modificationTime": 0,
                            "dataChange": True,
                            "stats": json.dumps(stats),
                        }
                    }
                )
            )
        (folder / f"_delta_log/{commit + 1:020}.json").write_text("\n".join(lines))


def long_iceberg(folder: Path, model: Path) -> None:
    """Each commit has left a manifest and a snapshot. Only the last has its list of manifests."""
    from pyiceberg import manifest
    from pyiceberg.typedef import Record

    table = new_iceberg(folder, pq.read_schema(model))
    manifests, snapshots, last = [], [], str(folder / "metadata/list.avro")
    for commit in range(1, COMMITS + 1):
        output = table.io.new_output(str(folder / f"metadata/{uuid.uuid4()}-m0.avro"))
        with manifest.write_manifest(
            2, table.spec(), table.schema(), output, commit, "deflate"
        ) as writer:
            for n in range((commit - 1) * FILES_A_COMMIT, commit * FILES_A_COMMIT):
                bounds = {
                    1: n.to_bytes(8, "little"),
                    2: f"note {n}".encode(),
                    3: (19723).to_bytes(4, "little"),
                }
                file = manifest.DataFile.from_args(
                    content=manifest.DataFileContent.DATA,
                    file_path=str(folder / f"{n}.parquet"),
                    file_format=manifest.FileFormat.PARQUET,
                    partition=Record(),
                    record_count=1,
                    file_size_in_bytes=model.stat().st_size,
                    value_counts=dict.fromkeys(bounds, 1),
                    null_value_counts=dict.fromkeys(bounds, 0),
                    lower_bounds=bounds,
                    upper_bounds=bounds,
                )
                writer.add(
                    manifest.ManifestEntry.from_args(
                        status=manifest.ManifestEntryStatus.ADDED, data_file=file
                    )
                )
        manifests.append(writer.to_manifest_file())
        manifests[-1].sequence_number = manifests[-1].min_sequence_number = commit
        snapshots.append(
            {
                "snapshot-id": commit,
                "sequence-number": commit,
                "timestamp-ms": 0,
                "manifest-list": last,
            }
        )
    with manifest.write_manifest_list(
        2, table.io.new_output(last), COMMITS, None, COMMITS, "deflate"
    ) as whole:
        whole.add_manifests(manifests)
    metadata = json.loads(table.metadata.model_dump_json())
    metadata |= {
        "snapshots": snapshots,
        "current-snapshot-id": COMMITS,
        "last-sequence-number": COMMITS,
    }
    (folder / f"metadata/{COMMITS:05}-last.metadata.json").write_text(json.dumps(metadata))


def planning(bench: Bench) -> None:
    model, wanted = bench.folder / "model.parquet", 54_321
    day = pa.array([19723], pa.date32())
    pq.write_table(pa.table({"id": [wanted], "note": [f"note {wanted}"], "day": day}), model)
    for kind, make in [("Delta", long_delta), ("Iceberg", long_iceberg)]:
        folder = bench.folder / f"long-{kind}"
        if not (folder / f"{wanted}.parquet").exists():
            shutil.rmtree(folder, ignore_errors=True)
            make(folder, model)
            shutil.copy(model, folder / f"{wanted}.parquet")
        title, table = (
            f"{kind}, {COMMITS * FILES_A_COMMIT:,} files in {COMMITS:,} commits",
            literal(str(folder)),
        )
        for what, query, part in [
            (
                "one row by its key",
                f"SELECT note FROM {table} WHERE id = {wanted}",
                f"note {wanted}",
            ),
            (
                "the plan of a whole scan",
                f"EXPLAIN SELECT day, max(note) FROM {table} GROUP BY 1",
                "parquet",
            ),
        ]:
            runs = [bench.sql(query) for _ in range(bench.repeats)]
            if not all(part in answer for _, answer in runs):
                sys.exit(f"error: {query} gave {runs[0][1]}")
            bench.report(f"{title}: {what}", statistics.median(own for own, _ in runs), None, 2)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True, help="a folder to keep the tables in")
    parser.add_argument("--pelton", default="target/release/pelton")
    parser.add_argument("--parts", nargs="+", choices=["tpch", "merge", "planning"])
    parser.add_argument("--scale", type=float, default=10, help="of TPC-H")
    parser.add_argument("--rows", type=int, default=10_000_000, help="of the MERGE's target")
    parser.add_argument("--gpu", default="auto")
    parser.add_argument("--repeats", type=int, default=3)
    arguments = parser.parse_args()
    arguments.data.mkdir(parents=True, exist_ok=True)
    bench = Bench(arguments)
    parts: dict[str, Callable[[], None]] = {
        "tpch": lambda: tpch(bench, arguments.scale),
        "merge": lambda: merge(bench, arguments.rows),
        "planning": lambda: planning(bench),
    }
    print("| | Pelton, s | The other, s | Ratio, or seconds | At most |\n" + "| --- " * 5 + "|")
    for part in arguments.parts or parts:
        parts[part]()
    if bench.missed:
        sys.exit("error: a target was missed")


if __name__ == "__main__":
    main()
