#!/usr/bin/env python3
"""Runs seeded random queries in Pelton and a judge, and prints wrong answers and internal errors.

The judge is DuckDB, Spark (for Spark's dialect), or Pelton with its optional rewrites off. Each
finding is shortened, and printed as a command over tables that are kept. Arguments that are not
listed here, such as `--gpu force`, go to the Pelton that is judged.
"""

import argparse
import collections
import contextlib
import enum
import functools
import itertools
import multiprocessing
import re
import shutil
import sys
import tempfile
import time
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import duckdb

from checks.generated.answers import same
from checks.generated.dialects import DUCKDB_SETUP, Dialect
from checks.generated.engines import DuckDb, Engine, InternalError, Pelton, Refusal, Spark
from checks.generated.queries import Queries
from checks.generated.tables import Database

SEEDS_PER_DATABASE = 50
"""So many seeds in a row share their tables and their session's zone."""


class Judge(enum.StrEnum):
    DUCKDB = "duckdb"
    SPARK = "spark"
    NO_REWRITES = "no-rewrites"


class Verdict(enum.StrEnum):
    SAME = "the same answer"
    DIFFERENT = "a different answer"
    INTERNAL = "an internal error"
    REFUSED = "an error from Pelton"
    UNDECIDED = "no answer from the judge, or two"


FAULTS = [Verdict.DIFFERENT, Verdict.INTERNAL]
ON_GPU = "the same answer, and a part of the plan on the GPU"


@dataclass
class Comparison:
    database: Database
    pelton: Pelton
    judge: Engine
    second_opinion: Engine | None = None
    """The judge without its optimizer, which has faults of its own."""

    def query(self, seed: int) -> str:
        return Queries(seed, self.database.zone, self.pelton.dialect == Dialect.SPARK).statement()

    def verdict(self, query: str) -> tuple[Verdict, str]:
        try:
            found = self.pelton.answer(query)
        except InternalError as error:
            return Verdict.INTERNAL, str(error)
        except Refusal as error:
            return Verdict.REFUSED, str(error)
        try:
            expected = self.judge.answer(query)
        except InternalError as error:
            return Verdict.INTERNAL, f"With --conf optimizer.rewrites=false: {error}"
        except Refusal as error:
            return Verdict.UNDECIDED, str(error)
        if same(found, expected):
            return Verdict.SAME, ""
        with contextlib.suppress(Refusal):
            if self.second_opinion and same(found, self.second_opinion.answer(query)):
                return Verdict.UNDECIDED, "the judge's optimizer changes its answer"
        pairs = enumerate(zip(found, expected, strict=False))
        at = next((at for at, pair in pairs if not same(*pair)), min(len(found), len(expected)))
        return Verdict.DIFFERENT, "\n".join(
            f"{name} {len(rows)} rows, from row {at + 1}: {rows[at : at + 6]}"
            for name, rows in [("Pelton:", found), ("Judge: ", expected)]
        )

    def shorten(self, query: str, verdict: Verdict, seconds: float) -> str:
        """A shorter query that has the same verdict."""
        deadline = time.monotonic() + seconds
        candidates = simpler(query)
        while (candidate := next(candidates, None)) and time.monotonic() < deadline:
            # A call of `dialects` that has lost an argument has no spelling.
            with contextlib.suppress(IndexError):
                if len(candidate) < len(query) and self.verdict(candidate)[0] == verdict:
                    query, candidates = candidate, simpler(candidate)
        return query


def simpler(query: str) -> Iterator[str]:
    """Replaces each bracket or call, the largest first. Most results are not valid SQL."""
    opened: list[int] = []
    spans = []
    for bracket in re.finditer(r"\w*\(|\)", query):
        if bracket[0] == ")":
            spans.append((opened.pop(), bracket.end()))
        else:
            opened.append(bracket.start())
    for clause in re.finditer(r" (filter \(where true\)|(where|and|having) true)", query):
        yield query[: clause.start()] + query[clause.end() :]
    for start, end in sorted(spans, key=lambda span: span[0] - span[1]):
        if query.startswith("(select", start):
            yield query[start + 1 : end - 1]
        parts = [query[a:b] for a, b in spans if start < a and b < end][-3:]
        columns = re.findall(r"r\d+\.[\w.]+", query[start:end])[:3]
        for part in ["true", "1", "'a'", *parts, *columns]:
            yield query[:start] + part + query[end:]


@contextlib.contextmanager
def comparison(
    program: str, judge: Judge, number: int, folder: Path, *flags: str
) -> Iterator[Comparison]:
    """Writes the database of this number to the folder, and starts the engines."""
    database = Database(number, folder)
    dialect = Dialect.SPARK if judge == Judge.SPARK else Dialect.PELTON
    with duckdb.connect() as peer:
        peer.execute(DUCKDB_SETUP)
        database.load(peer)
        statements = database.store(peer, dialect)
        (folder / "tables.sql").write_text("".join(f"{own};\n" for own in statements))
        with Pelton(program, database, dialect, *flags) as pelton:
            if judge == Judge.DUCKDB:
                yield Comparison(
                    database, pelton, DuckDb(database), DuckDb(database, optimizes=False)
                )
            elif judge == Judge.SPARK:
                yield Comparison(database, pelton, Spark(database, peer))
            else:
                off = ["--gpu=off", "--conf=optimizer.rewrites=false"]
                with Pelton(program, database, dialect, *off) as plain:
                    yield Comparison(database, pelton, plain)


def run(arguments: argparse.Namespace, flags: list[str], seeds: list[int]) -> list[str]:
    """Judges seeds that share a database, and gives the outcomes to count."""
    number, outcomes = seeds[0] // SEEDS_PER_DATABASE, list[str]()
    folder = Path(tempfile.mkdtemp(prefix=f"random-sql-{number}-", dir=arguments.keep)).resolve()
    printed = FAULTS + [Verdict.REFUSED, Verdict.UNDECIDED] * arguments.errors
    may_use_gpu = any(flag.endswith(("force", "strict")) for flag in flags)
    with comparison(arguments.pelton, arguments.judge, number, folder, *flags) as both:
        for seed in seeds:
            query = both.query(seed)
            verdict, detail = both.verdict(query)
            outcomes.append(verdict)
            if verdict == Verdict.SAME and may_use_gpu and both.pelton.uses_gpu(query):
                outcomes.append(ON_GPU)
            if verdict in FAULTS and arguments.shorten:
                query = both.shorten(query, verdict, arguments.shorten)
                detail = both.verdict(query)[1] or detail
            if verdict in printed:
                print(
                    f"Seed {seed}: {verdict}\n{both.pelton.command(query)}\n{detail}\n", flush=True
                )
    if not any(verdict in outcomes for verdict in printed):
        shutil.rmtree(folder)
    return outcomes


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument(
        "--pelton", default="target/release/pelton", type=lambda p: str(Path(p).resolve())
    )
    parser.add_argument("--judge", type=Judge, choices=list(Judge), default=Judge.DUCKDB)
    parser.add_argument("--first", type=int, default=0, help="the first seed")
    parser.add_argument("--count", type=int, default=1000)
    parser.add_argument("--jobs", type=int, default=1, help="how many processes share the seeds")
    parser.add_argument("--shorten", type=float, default=10, help="seconds to spend on a finding")
    parser.add_argument("--keep", type=Path, help="a folder for the tables that findings need")
    parser.add_argument("--errors", action="store_true", help="also print what was not compared")
    arguments, flags = parser.parse_known_args()
    if arguments.keep:
        arguments.keep.mkdir(parents=True, exist_ok=True)
    seeds = range(arguments.first, arguments.first + arguments.count)
    groups = [list(own) for _, own in itertools.groupby(seeds, lambda s: s // SEEDS_PER_DATABASE)]
    tally: collections.Counter[str] = collections.Counter()
    with ProcessPoolExecutor(arguments.jobs, multiprocessing.get_context("spawn")) as pool:
        for outcomes in pool.map(functools.partial(run, arguments, flags), groups):
            tally.update(outcomes)
    compared = tally[Verdict.SAME] + tally[Verdict.DIFFERENT]
    print(f"{compared} of {len(seeds)} queries were compared with {arguments.judge}:")
    for outcome in [*Verdict, *[ON_GPU] * (ON_GPU in tally)]:
        print(f"{tally[outcome]:7} with {outcome}")
    return int(not compared or any(tally[verdict] for verdict in FAULTS))


if __name__ == "__main__":
    sys.exit(main())
