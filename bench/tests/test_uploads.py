"""Sends tables to `pelton serve`."""

import pandas
import polars
import pyarrow
from adbc_driver_manager import Error

from tests.test_serve import Served, rows

TABLE = pyarrow.table({"Id": [1, 2], "it's": ["a", None]})


def ingest(link, name, table, mode="create", **options):
    with link.cursor() as cursor:
        return cursor.adbc_ingest(name, table, mode, **options)


class Uploads(Served):
    def test_each_mode(self):
        link, name = self.connect(), 'a"; DROP `b'
        count = 'SELECT count(*) FROM "a""; DROP `b"'
        self.assertRaises(Error, ingest, link, name, TABLE, "append")
        self.assertEqual(ingest(link, name, TABLE), 2)
        self.assertRaisesRegex(Error, "exists", ingest, link, name, TABLE)
        ingest(link, name, TABLE.select([1, 0]), "append")
        ingest(link, name, TABLE, "create_append")
        self.assertEqual(rows(link, count), [(6,)])
        ingest(link, name, TABLE.to_batches()[0].slice(0, 0), "replace")
        self.assertEqual(rows(link, count), [(0,)])

    def test_rows_that_do_not_fit_change_nothing(self):
        link = self.connect("--memory=64M")
        ingest(link, "kept", TABLE)
        self.assertRaises(Error, ingest, link, "kept", pyarrow.table({"Id": ["1", "x"]}), "append")
        large = pyarrow.Table.from_batches([pyarrow.record_batch({"Id": range(100_000)})] * 120)
        self.assertRaisesRegex(Error, "memory", ingest, link, "kept", large, "replace")
        self.assertEqual(rows(link, "FROM kept"), [(1, "a"), (2, None)])

    def test_a_temporary_table_is_the_clients_own(self):
        server = self.serve()
        first, second = (self.enterContext(server.connect()) for _ in range(2))
        ingest(first, "own", TABLE, temporary=True)
        self.assertEqual(len(rows(first, "FROM own")), 2)
        self.assertRaises(Error, rows, second, "FROM own")

    def test_pandas_and_polars(self):
        link = self.connect()
        for mode in ["fail", "replace", "append"]:
            pandas.DataFrame({"n": [1, 2]}).to_sql("first", link, index=False, if_exists=mode)
            frame = polars.DataFrame({"n": [1, 2], "text": ["a", "b"]})
            frame.write_database("second", link, if_table_exists=mode, engine="adbc")
        for name in ["first", "second"]:
            self.assertEqual(rows(link, f"SELECT sum(n) FROM {name}"), [(6,)])
