"""Compares Pelton's answers to random queries with those of DuckDB, and with its own."""

import contextlib
import subprocess
import tempfile
import unittest
from pathlib import Path

from random_sql import FAULTS, SEEDS_PER_DATABASE, Judge, Verdict, comparison
from tests.command import PELTON


@contextlib.contextmanager
def engines(judge, number, *flags):
    with (
        tempfile.TemporaryDirectory() as folder,
        comparison(PELTON, judge, number, Path(folder), *flags) as both,
    ):
        yield both


class RandomSql(unittest.TestCase):
    def agree(self, judge, databases, *flags):
        verdicts = []
        for number in databases:
            with engines(judge, number, *flags) as both:
                for seed in range(number * SEEDS_PER_DATABASE, (number + 1) * SEEDS_PER_DATABASE):
                    query = both.query(seed)
                    verdict, detail = both.verdict(query)
                    self.assertNotIn(
                        verdict, [*FAULTS, Verdict.REFUSED], f"seed {seed}: {query}\n{detail}"
                    )
                    verdicts.append(verdict)
        self.assertGreater(verdicts.count(Verdict.SAME), 0.9 * len(verdicts))

    def test_on_threads(self):
        self.agree(Judge.DUCKDB, range(6), "--gpu=off")

    def test_on_a_cluster(self):
        self.agree(Judge.DUCKDB, range(6, 8), "--gpu=off", "--master=local-cluster[2]")

    def test_against_itself_without_rewrites(self):
        self.agree(Judge.NO_REWRITES, range(8, 10), "--gpu=off")

    def test_a_difference_is_noticed_shortened_and_can_be_repeated(self):
        query = "select count(*) from six r1 where ((r1.id + 1) > abs(r1.id - 100) or (r1.id < 50))"
        with engines(Judge.DUCKDB, 0, "--gpu=off") as both:
            self.assertEqual(both.verdict(query)[0], Verdict.SAME)
            both.judge.connection.execute("delete from six where id = 3")
            self.assertEqual(both.verdict(query)[0], Verdict.UNDECIDED)
            both.second_opinion.connection.execute("delete from six where id = 3")
            self.assertEqual(both.verdict(query)[0], Verdict.DIFFERENT)
            self.assertEqual(both.shorten(query, Verdict.DIFFERENT, 60), "select true from six r1")
            printed = subprocess.check_output(both.pelton.command(query), shell=True, text=True)
            self.assertIn(" 6 ", printed)

    def test_a_server_that_dies_is_an_internal_error(self):
        with engines(Judge.DUCKDB, 0, "--gpu=off") as both:
            both.pelton.process.kill()
            both.pelton.process.wait()
            self.assertEqual(both.verdict("select 1")[0], Verdict.INTERNAL)
            self.assertEqual(both.verdict("select 1")[0], Verdict.SAME)
