"""Runs the `pelton` command that PELTON names, for the tests of tables."""

import os
import subprocess
import tempfile
import unittest
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

PELTON = os.environ.get("PELTON", str(Path(__file__).parents[2] / "target/release/pelton"))


def in_order(table: pa.Table) -> list[dict[str, object]]:
    rows: list[dict[str, object]] = table.to_pylist()
    return sorted(rows, key=lambda row: str(row["id"]))


class CommandTest(unittest.TestCase):
    """Each statement runs in a new process, in a folder of the test's own."""

    flags: tuple[str, ...] = ()

    def setUp(self) -> None:
        self.folder = Path(self.enterContext(tempfile.TemporaryDirectory()))
        self.maxDiff = None

    def attempt(self, sql: str) -> subprocess.CompletedProcess[str]:
        command = [PELTON, "sql", "--gpu", "off", "--format", "csv", *self.flags, "-e", sql]
        return subprocess.run(command, cwd=self.folder, capture_output=True, text=True, timeout=300)

    def sql(self, sql: str) -> list[str]:
        """The lines of the result, less its header."""
        done = self.attempt(sql)
        self.assertEqual(done.returncode, 0, done.stderr)
        return done.stdout.splitlines()[1:]

    def refuses(self, sql: str, cause: str) -> None:
        done = self.attempt(sql)
        self.assertEqual(done.returncode, 1, done.stdout)
        self.assertIn(cause, done.stderr)

    def rows(self, query: str) -> list[dict[str, object]]:
        self.sql(f"COPY ({query}) TO 'rows.parquet' OPTIONS ('mode' 'overwrite')")
        return in_order(pq.read_table(self.folder / "rows.parquet"))
