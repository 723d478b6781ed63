"""Runs the command on tiny data. PELTON names the executable, if it is not in target/release."""

import json
import subprocess
import sys
import tempfile
import unittest
from pathlib import Path

import duckdb

from tests.command import PELTON

BENCH = Path(__file__).resolve().parents[1]
OFF = "pelton --gpu off"


class Compare(unittest.TestCase):
    def setUp(self):
        self.folder = Path(self.enterContext(tempfile.TemporaryDirectory()))

    def compare(self, *arguments, status=0):
        command = [sys.executable, BENCH / "compare.py", *arguments]
        done = subprocess.run(command, cwd=self.folder, capture_output=True, text=True)
        self.assertEqual(done.returncode, status, done.stdout + done.stderr)
        return done.stdout

    def passes(self, workload, *arguments, status=0):
        data = ["--scale=0.01", "--data=data", "--passes=2", f"--pelton={PELTON}"]
        return self.compare("passes", workload, *data, *arguments, status=status)

    def test_tpch_agrees_with_duckdb(self):
        report = self.passes("tpch", "-e", OFF, "-e", "duckdb")
        self.assertIn("of 44 query texts, the engines agree on 44", report)

    def test_batch_jobs_write_what_duckdb_writes(self):
        data = ["--scale=0.01", "--data=data", "--repeats=1", f"--pelton={PELTON}"]
        report = self.compare("alone", "batch", *data, "-e", OFF, "-e", "duckdb-parquet")
        self.assertIn("of 8 query texts, the engines agree on 8", report)

    def test_urls_agree_with_duckdb(self):
        report = self.passes("urls", "-e", OFF, "-e", "duckdb")
        self.assertIn("of 2 query texts, the engines agree on 2", report)

    def test_a_split_run_is_merged_and_a_wrong_answer_fails_it(self):
        self.passes("events", "-e", OFF, "--results=a.json")
        self.passes("events", "-e", "duckdb-parquet", "--results=b.json")
        report = self.compare("report", "a.json", "b.json")
        self.assertIn("of 14 query texts, the engines agree on 14", report)

        stored = json.loads((self.folder / "a.json").read_text())
        stored["measurements"][1]["answer"]["head"][0][1] = "-1"
        (self.folder / "a.json").write_text(json.dumps(stored))
        report = self.compare("report", "a.json", "b.json", status=1)
        self.assertIn(f"DIFFERENT {OFF}, Q1 pass 0", report)

    def test_single_jobs_on_recompressed_files_agree_with_duckdb(self):
        data = ["--scale=0.01", "--data=data", "--codec=zstd", f"--pelton={PELTON}"]
        runs = ["--queries=6", "--repeats=1", "--compiled", "-e", "pelton", "-e", "duckdb-parquet"]
        report = self.compare("alone", "tpch", *data, *runs)
        self.assertIn("tpch 0.01, zstd: one query in a new process", report)
        self.assertIn("of 1 query texts, the engines agree on 1", report)
        copies = f"parquet_metadata('{self.folder}/data-zstd/lineitem/*.parquet')"
        self.assertEqual(
            duckdb.sql(f"SELECT DISTINCT compression FROM {copies}").fetchall(), [("ZSTD",)]
        )

    def test_a_peak_over_the_resident_limit_fails_the_run(self):
        self.passes("tpch", "-e", OFF, "--queries=6", "--resident-limit=100000")
        report = self.passes("tpch", "-e", OFF, "--queries=6", "--resident-limit=1", status=1)
        self.assertIn(f"OVER 1 MB: {OFF}", report)

    def test_an_engine_that_fails_fails_the_run(self):
        report = self.passes("events", "-e", "pelton --gpu sometimes", status=1)
        self.assertIn("FAILED pelton --gpu sometimes, set-up", report)
