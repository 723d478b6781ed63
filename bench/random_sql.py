#!/usr/bin/env python3
"""Runs seeded random queries in Pelton and in DuckDB, and prints those whose answers differ.

Arguments that it does not know, such as `--gpu force`, go to `pelton serve`. A difference is not
always a fault: two windows of one query can number rows that are wholly alike in different orders.
"""

import argparse
import collections
import contextlib
import decimal
import enum
import re
import sys
import tempfile
import time
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import duckdb
from adbc_driver_manager import Error

import random_tables
from random_queries import Queries
from server import serve

# Where DuckDB's defaults are not Pelton's dialect.
PEER_SETTINGS = """
    set threads = 1;
    set integer_division = true;
    set default_null_order = 'nulls_last_on_asc_first_on_desc'
"""
SECONDS_TO_SHORTEN = 10

Rows = list[tuple[str, ...]]


class Verdict(enum.StrEnum):
    SAME = "the same answer"
    DIFFERENT = "a different answer"
    FAILED = "an error from Pelton"
    UNDECIDED = "no answer from DuckDB, or two"


@dataclass
class Engines:
    pelton: Any
    peer: duckdb.DuckDBPyConnection

    def judge(self, query: str) -> tuple[Verdict, str]:
        try:
            expected = self._peer_rows(query, "enable")
        except duckdb.Error:
            return Verdict.UNDECIDED, ""
        try:
            with self.pelton.cursor() as cursor:
                cursor.execute(query)
                found = comparable(cursor.fetchall(), query)
        except (Error, OSError, ValueError) as error:
            return Verdict.FAILED, str(error)
        if found == expected:
            return Verdict.SAME, ""
        with contextlib.suppress(duckdb.Error):
            if found == self._peer_rows(query, "disable"):
                return Verdict.UNDECIDED, ""
        return Verdict.DIFFERENT, f"Pelton: {found[:12]}\nDuckDB: {expected[:12]}"

    def shorten(self, query: str) -> str:
        """A shorter query whose answers still differ."""
        deadline = time.monotonic() + SECONDS_TO_SHORTEN
        candidates = simpler(query)
        while (candidate := next(candidates, None)) and time.monotonic() < deadline:
            if len(candidate) < len(query) and self.judge(candidate)[0] == Verdict.DIFFERENT:
                query, candidates = candidate, simpler(candidate)
        return query

    def _peer_rows(self, query: str, optimizer: str) -> Rows:
        self.peer.execute(f"pragma {optimizer}_optimizer")
        return comparable(self.peer.execute(query).fetchall(), query)


def comparable(rows: Iterable[Iterable[object]], query: str) -> Rows:
    """The engines differ in their types of number, and in the order of an unordered answer."""

    def cell(value: object) -> str:
        if isinstance(value, int | float | decimal.Decimal) and not isinstance(value, bool):
            return f"{float(value) + 0.0:.9g}"
        return repr(value)

    spelled = [tuple(map(cell, row)) for row in rows]
    return spelled if re.search(r"order by [\w, ]*$", query) else sorted(spelled)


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
        columns = re.findall(r"r\d+\.\w+", query[start:end])[:3]
        for part in ["true", "1", "'a'", *parts, *columns]:
            yield query[:start] + part + query[end:]


@contextlib.contextmanager
def engines(pelton: str, *flags: str) -> Iterator[Engines]:
    with tempfile.TemporaryDirectory() as name, duckdb.connect() as peer:
        peer.execute(PEER_SETTINGS)
        script = Path(name, "tables.sql")
        script.write_text(";\n".join(random_tables.create(peer, Path(name))))
        with serve(pelton, f"--init={script}", *flags) as server, server.connect() as link:
            yield Engines(link, peer)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("--pelton", default="target/release/pelton")
    parser.add_argument("--first", type=int, default=0, help="the first seed")
    parser.add_argument("--count", type=int, default=1000)
    parser.add_argument("--errors", action="store_true", help="also print Pelton's errors")
    arguments, flags = parser.parse_known_args()
    tally: collections.Counter[Verdict] = collections.Counter()
    with engines(arguments.pelton, *flags) as both:
        for seed in range(arguments.first, arguments.first + arguments.count):
            query = Queries(seed).statement()
            verdict, detail = both.judge(query)
            tally[verdict] += 1
            if verdict == Verdict.DIFFERENT:
                query = both.shorten(query)
                print(f"Seed {seed}: {query}\n{both.judge(query)[1]}\n", flush=True)
            elif verdict == Verdict.FAILED and arguments.errors:
                print(f"Seed {seed}: {query}\n{detail}\n", flush=True)
    for verdict, count in tally.most_common():
        print(f"{count:7} with {verdict}")
    return int(Verdict.DIFFERENT in tally)


if __name__ == "__main__":
    sys.exit(main())
