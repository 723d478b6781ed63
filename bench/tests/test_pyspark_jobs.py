"""Runs PySpark's jobs on Pelton. `scripts/acceptance pyspark` checks the rows against Spark."""

import json
import tempfile
import unittest
from pathlib import Path

import pelton

SOURCE = Path(__file__).parent.parent / "checks/pyspark_jobs.py"
SPARKS_ROWS = json.loads(Path(__file__).with_name("pyspark_rows.json").read_text(encoding="utf-8"))
DIVIDED = {"cluster.tasks": 2, "cluster.single_task_bytes": 1}


class Jobs(unittest.TestCase):
    maxDiff = None

    def check(self, master, settings):
        names = {"__name__": "job"}
        exec(SOURCE.read_text(encoding="utf-8").replace("from pyspark.", "from pelton."), names)
        folder = Path(self.enterContext(tempfile.TemporaryDirectory()))
        names["make_files"](folder)
        spark = self.enterContext(pelton.Session(master, settings))
        self.assertEqual([job.__name__ for job in names["JOBS"]], list(SPARKS_ROWS))
        for job in names["JOBS"]:
            with self.subTest(job.__name__):
                self.assertEqual(names["described"](job(spark, folder)), SPARKS_ROWS[job.__name__])

    def test_on_threads(self):
        self.check("local", {"gpu.mode": "off"})

    def test_on_a_cluster(self):
        self.check("local-cluster[2]", {"gpu.mode": "off", **DIVIDED})
