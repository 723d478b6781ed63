"""Users' functions in Python, on threads and on a cluster."""

import os
import signal
import threading
import time
from collections.abc import Iterator

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from pelton import Window, errors
from pelton import functions as F

from tests import test_python
from tests.test_pyspark_jobs import DIVIDED


class OnThreads(test_python.InSession):
    master = "local[2]"

    def test_by_row_and_by_batch_and_from_sql(self):
        @F.pandas_udf("string")
        def shout(names: pd.Series, marks: pd.Series) -> pd.Series:
            return names.str.upper() + marks

        length = F.udf(lambda name: None if name is None else len(name), "int")
        twice = F.arrow_udf(lambda numbers: pc.multiply(numbers, 2), "long")
        chosen = self.people.select(length("name"), shout("name", marks=F.lit("!")), twice("id"))
        self.assert_rows(chosen, [(3, "ANN!", 2), (None, None, 4)])
        self.spark.udf.register("shout", shout)
        self.assert_rows(self.spark.sql("SELECT shout('a', 'b')"), [("Ab",)])

    def test_a_branch_that_is_not_taken_makes_no_call(self):
        length = F.udf(lambda name: len(name), "int")
        guarded = F.when(F.col("name").isNotNull(), length("name"))
        self.assert_rows(self.people.select(guarded, guarded + 1), [(3, 4), (None, None)])

    def test_one_with_no_arguments_is_called_for_each_row(self):
        token = F.udf(lambda: os.urandom(16).hex())
        self.assertEqual(self.spark.range(50).select(token()).distinct().count(), 50)

    def test_several_interpreters_work_and_each_starts_an_iterator_once(self):
        @F.pandas_udf("string")
        def started(batches: Iterator[pd.Series]) -> Iterator[pd.Series]:
            start = f"{os.getpid()} {time.time_ns()}"
            for batch in batches:
                time.sleep(0.02)
                yield pd.Series([start] * len(batch))

        self.spark.range(400_000).write.parquet(
            self.folder / "a", max_row_group_size=50_000, file_size="100K"
        )
        numbers = self.spark.read.parquet(self.folder / "a")
        starts = [row[0].split() for row in numbers.select(started("id")).distinct().collect()]
        self.assertGreater(len(starts), 1)
        self.assertEqual(len({process for process, _ in starts}), len(starts))

    def test_an_iterator_that_reads_ahead(self):
        @F.pandas_udf("long")
        def same(batches: Iterator[pd.Series]) -> Iterator[pd.Series]:
            yield from list(batches)

        total = self.spark.range(50_000).agg(F.sum(same("id")))
        self.assert_rows(total, [(sum(range(50_000)),)])

    def test_an_aggregate_sees_nulls_and_runs_over_a_window(self):
        @F.pandas_udf("long")
        def gaps(names: pd.Series) -> int:
            return names.isna().sum()

        self.assert_rows(self.people.agg(gaps("name")), [(1,)])
        running = gaps("name").over(Window.orderBy("id"))
        self.assert_rows(self.people.select("id", running), [(1, 0), (2, 1)])

    def test_rows_of_a_key_meet_after_repartition(self):
        def counts(frames):
            for frame in frames:
                yield frame.groupby("key", as_index=False).size()

        keyed = self.spark.range(60_000).select((F.col("id") % 3).alias("key"))
        counted = keyed.repartition("key").mapInPandas(counts, "key long, size long")
        self.assert_rows(counted, [(key, 20_000) for key in range(3)])

    def test_a_function_over_batches_gives_any_number_of_rows(self):
        def repeated(batches):
            for batch in batches:
                yield from [batch.filter(pc.equal(batch["id"], 1))] * 3

        self.assert_rows(self.people.mapInArrow(repeated, self.people.schema), [(1, "ann")] * 3)
        self.assert_rows(self.people.mapInArrow(lambda _: [], "a int"), [])
        sizes = self.people.groupBy("name").applyInArrow(
            lambda t: pa.table({"n": [len(t)]}), "n int"
        )
        self.assert_rows(sizes, [(1,), (1,)])

    def test_a_failure_shows_the_users_traceback(self):
        def fragile(number):
            return {}[number]

        failing = self.people.select(F.udf(fragile)("id"))
        trace = r"(?s)test_python_functions.py.*in fragile.*return {}.*KeyError: \d"
        self.assertRaisesRegex(errors.PeltonError, trace, failing.collect)
        for function, cause in [
            (lambda s: s[:1], "1 values for 2 rows"),
            (lambda s: s / 3, "truncated"),
        ]:
            wrong = self.people.select(F.pandas_udf(function, "long")("id"))
            self.assertRaisesRegex(errors.PeltonError, cause, wrong.collect)

    def test_a_crash_fails_only_its_query(self):
        crash = F.udf(lambda _: os.kill(os.getpid(), signal.SIGKILL))
        self.assertRaisesRegex(
            errors.PeltonError, "SIGKILL", self.people.select(crash("id")).collect
        )
        self.assert_rows(self.people.select(F.udf(str)("id")), [("1",), ("2",)])

    def test_ctrl_c_ends_a_function_that_hangs(self):
        mark = self.folder / "process"

        def hang(_):
            mark.with_suffix(".new").write_text(str(os.getpid()))
            mark.with_suffix(".new").rename(mark)
            time.sleep(3600)

        def interrupt():
            while not mark.exists():
                time.sleep(0.02)
            os.kill(os.getpid(), signal.SIGINT)

        threading.Thread(target=interrupt, daemon=True).start()
        self.assertRaises(KeyboardInterrupt, self.people.select(F.udf(hang)("id")).collect)
        with self.assertRaises(ProcessLookupError):
            for _ in range(600):
                os.kill(int(mark.read_text()), 0)
                time.sleep(0.05)


class OnACluster(OnThreads):
    master, settings = "local-cluster[2]", DIVIDED
