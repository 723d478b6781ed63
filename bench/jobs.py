"""Times the dataflow and MapReduce examples beside their peers, and compares what they give.

Build the examples first: cargo build --release --workspace --bins --examples
"""

import argparse
import os
import re
import shutil
import subprocess
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from files import duckdb, finish
from harness.workload import BenchError, literal

# Words follow Zipf's law, from a vocabulary of a million.
WORD = "pow(1e6, hash(i, {seed}) / 1.8446744073709552e19)::BIGINT"
SPELLED = f"left(to_base((hash({WORD}) >> 1)::BIGINT, 26), 3 + ({WORD} % 5)::INT)"
INPUTS = {
    "words": (
        16_900_000,
        f"concat_ws(' ', {', '.join(SPELLED.format(seed=n) for n in range(10))})",
    ),
    "edges": (
        10_000_000,
        "hash(i, 1) % 1000000 || ' ' || (pow(hash(i, 2) / 1.8446744073709552e19, 2) * 1e6)::BIGINT",
    ),
    "records": (50_000_000, "rpad(to_base((hash(i) >> 1)::BIGINT, 36) || ' ' || i, 99, 'x')"),
}
MAPPER = """awk '{ for (at = 1; at <= NF; at++) print $at "\\t1" }'"""
REDUCER = (
    """awk '$1"" != word { if (NR > 1) print word "\\t" n; word = $1""; n = 0 } { n += $2 }"""
    """ END { print word "\\t" n }'"""
)


@dataclass
class Run:
    seconds: float
    peak_megabytes: float
    printed: str


def timed(*command: str | Path) -> Run:
    start = time.perf_counter()
    printed, messages, peak = finish([str(word) for word in command], "")
    own = re.search(r"^Time: ([\d.]+) s", messages, re.MULTILINE)
    return Run(float(own[1]) if own else time.perf_counter() - start, peak, printed)


def parts(path: Path) -> list[Path]:
    return sorted(path.glob("part-*")) if path.is_dir() else [path]


def same_lines(ours: Path, theirs: Path) -> bool:
    def lines(path: Path) -> list[bytes]:
        return sorted(line for part in parts(path) for line in part.read_bytes().splitlines())

    return lines(ours) == lines(theirs) != []


class Jobs:
    def __init__(self, built: Path, data: Path, scale: float) -> None:
        self.built, self.data, self.scale = built, data, scale
        self.outputs = data / "outputs"
        self.met = True

    def input(self, name: str) -> Path:
        path, (rows, line) = self.data / f"{name}-{self.scale:g}.txt", INPUTS[name]
        if not path.exists():
            partial = self.outputs / name
            query = f"SELECT {line} FROM range({round(rows * self.scale)}) AS numbers (i)"
            duckdb([f"COPY ({query}) TO {literal(str(partial))} (FORMAT csv, HEADER false)"])
            partial.rename(path)
        return path

    def submit(self, example: str, *arguments: str | Path, flags: tuple[str, ...] = ()) -> Run:
        program = self.built / "examples" / example
        return timed(self.built / "pelton", "submit", *flags, program, "--", *arguments)

    def spark(self, *arguments: str | Path) -> Run:
        import pyspark

        home, jar = Path(pyspark.__file__).parent, self.outputs / "jobs.jar"
        classes, source = (
            self.outputs / "classes",
            Path(__file__).parent / "workloads/SparkJobs.java",
        )
        subprocess.run(["javac", "-cp", f"{home}/jars/*", "-d", classes, source], check=True)
        subprocess.run(["jar", "cf", jar, "-C", classes, "."], check=True)
        os.environ.update(SPARK_HOME=str(home), SPARK_LOCAL_IP="127.0.0.1")
        flags = ["--master", "local[*]", "--driver-memory", "8g", "--class", "SparkJobs"]
        return timed(home / "bin/spark-submit", *flags, jar, *arguments)

    def report(self, job: str, peer: str, runs: tuple[Run, Run], least: float, agree: bool) -> None:
        if not agree:
            raise BenchError(f"{job}: the result differs from that of {peer}")
        ours, theirs = runs
        speed = theirs.seconds / ours.seconds
        times = f"{ours.seconds:.1f} | {ours.peak_megabytes:.0f} | {peer} | {theirs.seconds:.1f}"
        print(f"| {job} | {times} | {speed:.2f} | {least:g} |", flush=True)
        self.met &= speed >= least

    def word_count(self) -> None:
        text = self.input("words")
        own, by_hand, spark = (self.outputs / name for name in ("own", "by-hand", "spark"))
        ours = self.submit("word_count", text, own)
        theirs = timed(self.built / "examples/word_count_by_hand", text, by_hand)
        self.report("Word count", "rayon", (ours, theirs), 0.5, same_lines(own, by_hand))
        theirs = self.spark("word_count", text, spark)
        self.report("Word count", "Spark", (ours, theirs), 3, same_lines(own, spark))

    def page_rank(self) -> None:
        edges = self.input("edges")
        ours, theirs = self.submit("page_rank", edges, "10"), self.spark("page_rank", edges, "10")
        self.report("PageRank", "Spark", (ours, theirs), 3, ours.printed == theirs.printed != "")

    def streaming(self) -> None:
        text, own, piped = self.input("words"), self.outputs / "own", self.outputs / "piped"
        job = ["-input", str(text), "-output", str(own), "-mapper", MAPPER, "-reducer", REDUCER]
        ours = timed(self.built / "pelton", "mapreduce", *job)
        theirs = timed("sh", "-c", f'{MAPPER} < "$0" | sort | {REDUCER} > "$1"', text, piped)
        self.report("Streaming word count", "A pipe", (ours, theirs), 1, same_lines(own, piped))

    def sort(self) -> None:
        text, own, gnu = self.input("records"), self.outputs / "own", self.outputs / "gnu"
        ours = self.submit("sort_lines", text, own, flags=("--memory", "1G"))
        theirs = timed("sort", "-S", "1G", "-o", gnu, text)
        compare = ["sh", "-c", 'cat "$@" | cmp -s - "$0"', str(gnu), *map(str, parts(own))]
        self.report("Sort", "GNU sort", (ours, theirs), 1, subprocess.call(compare) == 0)
        self.met &= ours.peak_megabytes < 1500


JOBS: dict[str, Callable[[Jobs], None]] = {
    job.__name__: job for job in (Jobs.word_count, Jobs.page_rank, Jobs.streaming, Jobs.sort)
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True, help="a folder to keep the inputs in")
    parser.add_argument("--built", type=Path, default=Path("target/release"))
    parser.add_argument("--jobs", nargs="+", choices=list(JOBS), default=list(JOBS))
    parser.add_argument("--scale", type=float, default=1, help="of each input's size")
    arguments = parser.parse_args()
    os.environ["LC_ALL"] = "C"
    jobs = Jobs(arguments.built.absolute(), arguments.data.absolute(), arguments.scale)
    print("| Job | Pelton, s | Pelton, MB | Peer | Peer, s | Times as fast | Target |")
    print("| --- " * 7 + "|")
    for name in arguments.jobs:
        shutil.rmtree(jobs.outputs, ignore_errors=True)
        jobs.outputs.mkdir(parents=True)
        try:
            JOBS[name](jobs)
        except BenchError as error:
            sys.exit(f"error: {error}")
        finally:
            shutil.rmtree(jobs.outputs)
    if not jobs.met:
        sys.exit("error: a target was missed")


if __name__ == "__main__":
    main()
