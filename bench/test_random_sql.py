"""Compares Pelton's answers to random queries with DuckDB's."""

import unittest

from random_queries import Queries
from random_sql import Verdict, engines
from test_serve import PELTON


class RandomSql(unittest.TestCase):
    def agree(self, seeds, *flags):
        same = 0
        with engines(PELTON, *flags) as both:
            for seed in seeds:
                query = Queries(seed).statement()
                verdict, detail = both.judge(query)
                self.assertNotEqual(verdict, Verdict.DIFFERENT, f"seed {seed}: {query}\n{detail}")
                self.assertNotIn("panic", detail, f"seed {seed}: {query}")
                same += verdict == Verdict.SAME
        # Most of the rest are subqueries that Pelton refuses.
        self.assertGreater(same, 0.8 * len(seeds))

    def test_on_threads(self):
        self.agree(range(500), "--gpu=off")

    def test_on_a_cluster(self):
        self.agree(range(500, 600), "--gpu=off", "--master=local-cluster[2]")

    def test_a_difference_is_noticed_and_shortened(self):
        query = "select count(*) from six r1 where ((r1.id + 1) > abs(r1.id - 100) or (r1.id < 50))"
        with engines(PELTON, "--gpu=off") as both:
            self.assertEqual(both.judge(query)[0], Verdict.SAME)
            both.peer.execute("delete from six where id = 3")
            self.assertEqual(both.judge(query)[0], Verdict.DIFFERENT)
            self.assertEqual(both.shorten(query), "select true from six r1")
