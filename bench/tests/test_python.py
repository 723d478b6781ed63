"""The Python package as it is installed: frames, interchange, errors and interruption."""

import contextlib
import datetime
import decimal
import os
import re
import signal
import subprocess
import sys
import tempfile
import threading
import types
import unittest
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from unittest import mock

import pandas as pd
import pelton
import polars as pl
import pyarrow as pa
from pelton import Row, errors
from pelton import functions as F

ROOT = Path(__file__).parent.parent.parent
ENDLESS = "SELECT sum(id % 7) FROM range(100000000000000)"


class InSession(unittest.TestCase):
    master, settings = "local", types.MappingProxyType({})
    maxDiff = None

    def setUp(self):
        self.folder = Path(self.enterContext(tempfile.TemporaryDirectory()))
        settings = {"gpu.mode": "off", "catalog.uri": self.folder / "catalog", **self.settings}
        self.spark = self.enterContext(pelton.Session(self.master, settings))
        self.people = self.spark.createDataFrame([(1, "ann"), (2, None)], ["id", "name"])

    def assert_rows(self, frame, expected):
        self.assertCountEqual([tuple(row) for row in frame.collect()], expected)


class Frames(InSession):
    def test_text_stays_text_in_values_names_and_paths(self):
        for text in ["it's", "a\\'; --", "${x}", "$a$ $", "`", "a.b", "{}", "é", '"']:
            with self.subTest(text):
                one = self.spark.range(1).select(F.lit(text).alias("value"))
                self.assert_rows(one.filter(F.col("value") == text), [(text,)])
                self.assert_rows(self.spark.sql("SELECT :own", {"own": text}), [(text,)])
                self.assert_rows(self.spark.sql("SELECT {own}", own=text), [(text,)])
                named = one.withColumnRenamed("value", text).filter(F.lit(True))
                self.assertEqual(named.select(named[text]).first().asDict(), {text: text})
                path = self.folder / f"a{text}"
                named.write.parquet(path)
                self.assertEqual(self.spark.read.parquet(path).first().asDict(), {text: text})
                self.assert_rows(self.spark.read.schema(named.schema).parquet(path), [(text,)])

    def test_values_come_back_as_they_went_in(self):
        values = [
            True,
            -(2**63),
            -1.5e-300,
            float("inf"),
            b"\0'",
            decimal.Decimal("-0.05"),
            datetime.date(1, 1, 1),
            datetime.datetime(2025, 3, 30, 12, 0, 0, 1),
            datetime.timedelta(days=-1, microseconds=5),
            [1, None],
        ]
        self.assert_rows(self.spark.range(1).select(*map(F.lit, values)), [tuple(values)])
        row = (*values, {"a": [1]}, Row(x=None, y=1))
        self.assert_rows(self.spark.createDataFrame([row]), [row])

    def test_a_value_that_does_not_fit_its_type_is_refused(self):
        for value, kind in [(1.5, "int"), (2**31, "int"), ("ab", "array<string>")]:
            with self.assertRaises((TypeError, ValueError, OverflowError)):
                self.spark.createDataFrame([(value,)], f"a {kind}")

    def test_a_column_of_a_frame_is_found_through_later_steps(self):
        first = self.people.filter("id = 1")
        pairs = self.people.join(first, self.people.id > first.id)
        self.assertEqual(pairs.columns, ["id", "name", "id", "name"])
        self.assert_rows(pairs.select(first.name, self.people.id), [("ann", 2)])
        self.assert_rows(pairs.drop(first.id), [(2, None, "ann")])
        by_name = self.people.join(first, "id", "left")
        self.assert_rows(by_name.filter(first.id.isNull()), [(2, None, None)])
        self.assertEqual(self.people.select("name").sort(F.desc("id")).first(), (None,))
        for ambiguous in [
            lambda: pairs.select("id"),
            lambda: pairs.write.parquet(self.folder / "pairs"),
            lambda: self.people.join(self.people, self.people.id == self.people.id),
            lambda: self.people.select(self.spark.range(1).id),
        ]:
            self.assertRaises(errors.SqlError, ambiguous)

    def test_long_chains(self):
        frame, test = self.people, F.lit(False)
        for _ in range(150):
            frame = frame.withColumn("id", F.col("id") + 1)
        for number in range(600):
            test |= F.col("id") == 152 + number
        self.assert_rows(frame.filter(test), [(152, None)])

    def test_cached_random_rows_and_splits_stay_the_same(self):
        drawn = self.spark.range(100).withColumn("draw", F.rand()).cache()
        self.assertCountEqual(drawn.collect(), drawn.collect())
        parts = self.spark.range(1000).randomSplit([1, 3])
        self.assertCountEqual([row.id for part in parts for row in part.collect()], range(1000))

    def test_tables_and_versions(self):
        self.people.write.saveAsTable("people")
        self.people.write.insertInto("people")
        self.assertEqual(self.spark.table("people").count(), 4)
        self.assertTrue(self.spark.catalog.tableExists("default.people"))
        self.assertFalse(self.spark.catalog.tableExists("others"))
        path = self.folder / "delta"
        for _ in range(2):
            self.people.write.format("delta").mode("append").save(path)
        self.assertEqual(self.spark.read.format("delta").load(path).count(), 4)
        first = self.spark.read.load(path, "delta", versionAsOf=0, mergeSchema=True)
        self.assertEqual(first.count(), 2)

    def test_a_dynamic_overwrite_of_delta_keeps_the_other_partitions(self):
        path, rows = self.folder / "delta", self.spark.sql("FROM VALUES (1, 1), (2, 2) t (n, p)")
        rows.write.format("delta").partitionBy("p").save(path)
        writer = rows.where("p = 1").selectExpr("n + 8 AS n", "p").write.mode("overwrite")
        writer.option("partitionOverwriteMode", "dynamic").format("delta").save(path)
        self.assert_rows(self.spark.read.load(path, "delta").orderBy("p"), [(9, 1), (2, 2)])
        self.assertRaisesRegex(errors.SqlError, "has no option", writer.insertInto, "t")

    def test_csv_with_partitions_patterns_and_no_header(self):
        day = datetime.date(2025, 2, 1)
        rows = self.spark.createDataFrame([('0"7', day, 5)], ["code", "day", "part"])
        rows.write.partitionBy("part").csv(self.folder / "a.csv", dateFormat="dd/MM/yyyy")
        texts = self.spark.read.csv(self.folder / "a.csv")
        self.assertEqual(texts.collect(), [('0"7', "01/02/2025", 5)])
        self.assertEqual(texts.columns, ["_c0", "_c1", "part"])
        typed = self.spark.read.csv(
            self.folder / "a.csv", "a STRING, b DATE", dateFormat="dd/MM/yyyy"
        )
        self.assert_rows(typed, [('0"7', day, 5)])

    def test_json_has_sparks_order_of_keys_and_rows_know_their_file(self):
        (self.folder / "a.json").write_text('{"b": [{"y": 1, "x": "2"}], "a": 3.5}')
        rows = self.spark.read.json(self.folder / "a.json").withColumn("c", F.input_file_name())
        self.assert_rows(rows, [(3.5, [("2", 1)], (self.folder / "a.json").as_uri())])
        self.assert_rows(rows.select(F.expr("explode(b.y)").alias("y")), [(1,)])

    def test_a_small_result_is_one_file_on_request(self):
        self.spark.range(300_000).groupBy("id").count().coalesce(1).write.parquet(self.folder / "a")
        self.assertEqual(len(list(self.folder.glob("a/*.parquet"))), 1)

    def test_errors_and_warnings_have_peltons_messages(self):
        self.assertRaisesRegex(errors.SqlError, "nam", self.people.select, "nam")
        self.assertRaisesRegex(errors.InputError, "nowhere", self.spark.read.parquet, "nowhere")
        self.assertRaisesRegex(
            errors.SettingError, "ansi", self.spark.conf.set, "spark.sql.ansi.enabled", False
        )
        failing = self.people.select(1 / (self.people.id - 1))
        for action in [failing.collect, failing.toPandas, failing.show]:
            self.assertRaisesRegex(errors.ExecutionError, "by zero", action)
        (self.folder / "a.json").write_text('{"a": 1}\n{"a\n')
        with self.assertWarnsRegex(errors.PeltonWarning, "line 2"):
            self.spark.read.json(self.folder / "a.json", mode="DROPMALFORMED").collect()


class Interchange(InSession):
    def test_numbers_go_in_and_out_without_a_copy(self):
        table = pa.table({"n": range(100)})
        back = self.spark.createDataFrame(table).toArrow()
        self.assertEqual(back, table)
        self.assertEqual(*(own["n"].chunk(0).buffers()[1].address for own in (table, back)))

    def test_polars(self):
        frame = pl.DataFrame({"a": ["x", None], "b": [[1], []]}).with_columns(
            c=pl.col("a").cast(pl.Categorical)
        )
        ours = self.spark.createDataFrame(frame).filter("c = 'x'").select(F.upper("a"), "b")
        self.assertEqual(pl.DataFrame(ours).rows(), [("X", [1])])

    def test_pandas_has_the_sessions_clock(self):
        self.spark.conf.set("spark.sql.session.timeZone", "Europe/Oslo")
        frame = pd.DataFrame({"at": pd.to_datetime(["2025-07-01 12:00"]), "x": [1.5], "s": ["a"]})
        ours = self.spark.createDataFrame(frame)
        self.assert_rows(ours.select(F.unix_timestamp("at") % 86400 / 3600), [(10.0,)])
        pd.testing.assert_frame_equal(ours.toPandas(), frame)


class Waiting(InSession):
    def test_ctrl_c_cancels_a_query_while_other_threads_run(self):
        timer = threading.Timer(0.3, os.kill, [os.getpid(), signal.SIGINT])
        with self.assertRaises(KeyboardInterrupt):
            timer.start()
            self.spark.sql(ENDLESS).collect()
        self.assertEqual(self.people.count(), 2)

    def test_another_thread_cancels_a_query(self):
        with ThreadPoolExecutor() as threads:
            running = threads.submit(self.spark.sql(ENDLESS).collect)
            while not running.done():
                self.spark.interruptAll()
                with contextlib.suppress(TimeoutError):
                    running.exception(0.05)
        self.assertIsInstance(running.exception(), errors.CancelledError)

    def test_a_notebook_gets_tables_and_a_bar(self):
        markup = self.spark.sql("SELECT '<b>' AS `<i>` FROM range(30)")._repr_html_()
        self.assertIn("<th>&lt;i&gt;</th></tr></thead><tbody><tr><td>&lt;b&gt;</td>", markup)
        self.assertEqual(markup.count("<td>"), 20)

        handle = mock.Mock()
        handle.update.side_effect = [KeyboardInterrupt, None]
        shown = mock.Mock(HTML=str, display=mock.Mock(return_value=handle))
        with mock.patch.dict(sys.modules, {"IPython": mock.Mock(), "IPython.display": shown}):
            self.assertRaises(KeyboardInterrupt, self.spark.sql(ENDLESS).collect)
        self.assertIn("<progress", shown.display.call_args.args[0])
        self.assertEqual(handle.update.call_args.args[0]["text/html"], "")


class Installed(unittest.TestCase):
    def test_the_command_runs_a_cluster(self):
        command = [Path(sys.executable).with_name("pelton"), "bench", "tpch", "--scale=0.01"]
        flags = ["--queries=3", "--passes=1", "--gpu=off", "--master=local-cluster[2]"]
        self.assertIn("Q3", subprocess.check_output([*command, *flags], text=True))
        failed = subprocess.run(
            [sys.executable, "-m", "pelton", "sql", "-e", "SELECT x"], capture_output=True
        )
        self.assertEqual(failed.returncode, 1)

    def test_the_manuals_examples_run(self):
        for page in ["README.md", "docs/python.md", "docs/guide.md"]:
            blocks = re.findall(r"```python\n(.*?)```", (ROOT / page).read_text(), re.DOTALL)
            self.assertTrue(blocks, page)
            folder = Path(self.enterContext(tempfile.TemporaryDirectory()))
            (folder / "examples").symlink_to((ROOT / "examples").resolve())
            done = subprocess.run(
                [sys.executable, "-c", "\n".join(blocks)],
                cwd=folder,
                capture_output=True,
                text=True,
            )
            self.assertEqual(done.returncode, 0, done.stderr)
