"""Pelton and `deltalake` read what the other writes, after each kind of change."""

import unittest
from datetime import UTC, date, datetime
from decimal import Decimal

import pyarrow as pa
import pyarrow.parquet as pq
from deltalake import DeltaTable, QueryBuilder, write_deltalake

from tests.command import CommandTest, in_order

MOMENT = datetime(2024, 2, 29, 23, 59, 59, 123456)


def sample(ids):
    columns = {
        "id": (pa.int64(), lambda n: n),
        "tiny": (pa.int8(), lambda n: n % 3 - 1),
        "flag": (pa.bool_(), lambda n: n % 2 == 0),
        "x": (pa.float64(), lambda n: n / 4),
        "price": (pa.decimal128(30, 2), lambda n: Decimal(10**22 + n) / 100),
        "day": (pa.date32(), lambda n: date(1969, 12, 30 + n % 2)),
        "moment": (pa.timestamp("us"), lambda n: MOMENT.replace(microsecond=n)),
        "instant": (pa.timestamp("us", "UTC"), lambda n: MOMENT.replace(microsecond=n, tzinfo=UTC)),
        "note": (pa.string(), lambda n: ["a b/c=d", "50% é+", "😀" * 40 + str(n)][n % 3]),
        "raw": (pa.binary(), lambda n: bytes([255, n])),
        "items": (pa.list_(pa.struct([("n", pa.int32())])), lambda n: [{"n": n}, None]),
        "tags": (pa.map_(pa.string(), pa.int32()), lambda n: [("k", n)]),
    }
    # `pyiceberg` reads a null list of structs as an empty one.
    return pa.table(
        {
            name: pa.array(
                [make(n) if n != 4 or name in ("id", "items") else None for n in ids], kind
            )
            for name, (kind, make) in columns.items()
        }
    )


class DeltaTest(CommandTest):
    def theirs(self, name="t", version=None):
        table = DeltaTable(self.folder / name, version=version)
        return in_order(
            pa.table(QueryBuilder().register("t", table).execute("SELECT * FROM t").read_all())
        )

    def agree(self, ids, name="t"):
        ours = self.rows(f"FROM '{name}'")
        self.assertEqual(ours, self.theirs(name))
        self.assertEqual(sorted(row["id"] for row in ours), ids)
        return ours

    def test_they_read_each_change_of_ours(self):
        pq.write_table(sample(range(6)), self.folder / "old.parquet")
        pq.write_table(sample(range(4, 9)), self.folder / "new.parquet")
        for name, mode in [("t", ""), ("mapped", ", 'delta.columnMapping.mode' = 'name'")]:
            self.sql(
                f"CREATE TABLE {name} USING delta PARTITIONED BY (day) LOCATION '{name}' "
                f"TBLPROPERTIES ('delta.checkpointInterval' = '2'{mode}) AS FROM 'old.parquet'"
            )
            self.assertEqual(self.agree([0, 1, 2, 3, 4, 5], name), in_order(sample(range(6))))
            for statement, ids in [
                ("INSERT INTO {} (id, day) VALUES (9, '1969-12-30')", [0, 1, 2, 3, 4, 5, 9]),
                ("UPDATE {} SET id = 10, note = 'b' WHERE id = 9", [0, 1, 2, 3, 4, 5, 10]),
                ("DELETE FROM {} WHERE id < 2", [2, 3, 4, 5, 10]),
                (
                    "MERGE INTO {} t USING 'new.parquet' s ON t.id = s.id"
                    " WHEN MATCHED AND t.id = 5 THEN DELETE"
                    " WHEN MATCHED THEN UPDATE SET * WHEN NOT MATCHED THEN INSERT *",
                    [2, 3, 4, 6, 7, 8, 10],
                ),
                ("ALTER TABLE {} ADD COLUMN extra STRUCT<a: INT>", [2, 3, 4, 6, 7, 8, 10]),
                ("OPTIMIZE {}", [2, 3, 4, 6, 7, 8, 10]),
                (
                    "INSERT OVERWRITE {} PARTITION (day = '1969-12-30') (id, extra) "
                    "VALUES (0, named_struct('a', 1))",
                    [0, 3, 4, 7],
                ),
                ("SET write.check_retention = false; VACUUM {} RETAIN 0 HOURS", [0, 3, 4, 7]),
            ]:
                self.sql(statement.format(name))
                self.agree(ids, name)
            table = DeltaTable(self.folder / name)
            self.assertEqual(len(list((self.folder / name).glob("*=*/*"))), len(table.file_uris()))
            history = [commit["operation"] for commit in table.history()]
            ours = self.sql(f"DESCRIBE HISTORY {name}")
            self.assertEqual([line.split(",")[2] for line in ours], history)
            # Only a checkpoint can stand in for these.
            for commit in sorted((self.folder / name).glob("_delta_log/*.json"))[:6]:
                commit.unlink()
            self.agree([0, 3, 4, 7], name)

    def test_we_read_each_change_of_theirs(self):
        path = self.folder / "t"
        write_deltalake(path, sample(range(6)), partition_by=["day"])
        self.assertEqual(self.agree([0, 1, 2, 3, 4, 5]), in_order(sample(range(6))))
        DeltaTable(path).delete("id < 2")
        DeltaTable(path).update({"id": "10"}, predicate="id = 3")
        self.agree([2, 4, 5, 10])
        merge = DeltaTable(path).merge(sample([5, 6]), "t.id = s.id", "s", "t")
        merge.when_matched_update_all().when_not_matched_insert_all().execute()
        DeltaTable(path).create_checkpoint()
        self.agree([2, 4, 5, 6, 10])
        wider = sample([7]).append_column("extra", pa.array(["e"]))
        write_deltalake(path, wider, mode="append", schema_mode="merge")
        DeltaTable(path).optimize.compact()
        self.agree([2, 4, 5, 6, 7, 10])
        self.assertEqual(self.rows("FROM 't' VERSION AS OF 1"), self.theirs(version=1))
        self.sql("DELETE FROM 't' WHERE id = 2")
        DeltaTable(path).vacuum(0, dry_run=False, enforce_retention_duration=False)
        self.agree([4, 5, 6, 7, 10])
        write_deltalake(
            path, pa.table({"id": [1], "day": ["x"]}), mode="overwrite", schema_mode="overwrite"
        )
        self.agree([1])

    def test_partitions_of_each_type_mean_the_same(self):
        rows = sample(range(6)).drop_columns(["items", "tags"])
        pq.write_table(rows, self.folder / "all.parquet")
        for key in ["tiny", "flag", "x", "price", "moment", "instant", "note"]:
            short = rows.slice(0, 2) if key == "note" else rows
            source = "FROM 'all.parquet'" + (" WHERE id < 2" if key == "note" else "")
            self.sql(f"COPY ({source}) TO 'ours_{key}' STORED AS DELTA PARTITIONED BY ({key})")
            self.assertEqual(self.theirs(f"ours_{key}"), in_order(short), key)
            write_deltalake(self.folder / key, short, partition_by=[key])
            self.assertEqual(self.rows(f"FROM '{key}'"), in_order(short), key)

    def test_statistics_skip_files_and_lose_no_row(self):
        for n in range(4):
            write_deltalake(self.folder / "t", sample([n]), mode="append")
            self.sql(
                f"COPY (FROM 't' WHERE id = {n}) TO 'ours' "
                "STORED AS DELTA OPTIONS ('mode' 'append')"
            )
        tests = [
            "price > 100000000000000000000.01",
            "moment > '2024-02-29 23:59:59.000001'",
            "note > '😀'",
        ]
        for name in ["t", "ours"]:
            for test, count in zip(tests, [2, 2, 1], strict=True):
                self.assertEqual(
                    self.sql(f"SELECT count(*) FROM '{name}' WHERE {test}"), [str(count)], test
                )
            table = DeltaTable(self.folder / name)
            for test, count in [("id >= 2", 2), ("note > '😀'", 1)]:
                found = QueryBuilder().register("t", table).execute(f"SELECT * FROM t WHERE {test}")
                self.assertEqual(found.read_all().num_rows, count)
            for file in (self.folder / name).glob("*.parquet"):
                if pq.read_table(file)["id"][0].as_py() != 3:
                    file.unlink()
            self.assertEqual(self.sql(f"SELECT x FROM '{name}' WHERE id = 3"), ["0.75"])
            self.refuses(f"SELECT x FROM '{name}' WHERE id = 2", ".parquet")

    def test_rules_that_pelton_lacks_stop_its_writes(self):
        path = self.folder / "t"
        feed = {"delta.enableChangeDataFeed": "true"}
        write_deltalake(path, pa.table({"id": [1]}), configuration=feed)
        self.sql("INSERT INTO 't' VALUES (2)")
        self.refuses("DELETE FROM 't' WHERE id = 1", "change data feed")
        DeltaTable(path).alter.add_constraint({"positive": "id > 0"})
        self.refuses("INSERT INTO 't' VALUES (-1)", "CHECK constraint ('positive')")
        self.agree([1, 2])


if __name__ == "__main__":
    unittest.main()
