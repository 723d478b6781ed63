"""Pelton and `pyiceberg` share tables through the REST catalog of `scripts/with-stores`."""

import os
import threading
import unittest
import uuid
from concurrent.futures import ThreadPoolExecutor
from http.client import HTTPConnection
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pyarrow as pa
import pyarrow.parquet as pq
from pyiceberg.catalog.rest import RestCatalog
from pyiceberg.manifest import (
    DataFile,
    DataFileContent,
    FileFormat,
    ManifestContent,
    ManifestEntry,
    ManifestEntryStatus,
    ManifestWriterV2,
    write_manifest_list,
)
from pyiceberg.table.snapshots import Operation, Snapshot, Summary
from pyiceberg.table.update import AddSnapshotUpdate, SetSnapshotRefUpdate
from pyiceberg.transforms import BucketTransform
from pyiceberg.typedef import Record
from pyiceberg.types import LongType, StringType

from tests.command import CommandTest, in_order
from tests.test_delta import sample

URI = os.environ.get("PELTON_TEST_ICEBERG")


class DeleteManifestWriter(ManifestWriterV2):
    def content(self):
        return ManifestContent.DELETES

    @property
    def _meta(self):
        return {**super()._meta, "content": "deletes"}


class OneAtATime(BaseHTTPRequestHandler):
    """Passes requests on to the catalog. SeaweedFS 4.18 accepts both of two commits that arrive at
    once, from any client, where a catalog must refuse one."""

    turn = threading.Lock()

    def forward(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        with self.turn:
            catalog = HTTPConnection(URI.removeprefix("http://"))
            catalog.request(self.command, self.path, body, dict(self.headers))
            reply = catalog.getresponse()
            content = reply.read()
            catalog.close()
        self.send_response_only(reply.status)
        self.send_header("Content-Length", str(len(content)))
        self.end_headers()
        self.wfile.write(content)

    do_GET = do_HEAD = do_POST = forward


def add_deletes(table, rows, equality_ids=None):
    """Commits a file of deletes, which `pyiceberg` has no call for."""
    stem, old = f"{table.location()}/metadata/{uuid.uuid4()}", table.current_snapshot()
    # The server takes only names such as writers give.
    path = stem.replace("/metadata/", "/data/") + ".parquet"
    listed = stem.replace("/metadata/", "/metadata/snap-1-1-") + ".avro"
    with table.io.new_output(path).create() as file:
        pq.write_table(rows, file)
    deletes = DataFile.from_args(
        content=DataFileContent(2 if equality_ids else 1),
        file_path=path,
        file_format=FileFormat.PARQUET,
        partition=Record(),
        record_count=len(rows),
        file_size_in_bytes=len(table.io.new_input(path)),
        equality_ids=equality_ids,
    )
    ids = {"snapshot_id": old.snapshot_id + 1, "sequence_number": old.sequence_number + 1}
    output = table.io.new_output(f"{stem}-m0.avro")
    with DeleteManifestWriter(
        table.spec(), table.schema(), output, ids["snapshot_id"], "gzip"
    ) as new:
        new.add(ManifestEntry.from_args(status=ManifestEntryStatus.ADDED, data_file=deletes))
    ids["parent_snapshot_id"] = old.snapshot_id
    with write_manifest_list(
        2, table.io.new_output(listed), avro_compression="gzip", **ids
    ) as writer:
        writer.add_manifests([new.to_manifest_file(), *old.manifests(table.io)])
    snapshot = Snapshot(manifest_list=listed, summary=Summary(Operation.DELETE), **ids)
    moved = SetSnapshotRefUpdate(ref_name="main", type="branch", snapshot_id=snapshot.snapshot_id)
    table.transaction()._apply((AddSnapshotUpdate(snapshot=snapshot), moved)).commit_transaction()


@unittest.skipUnless(URI, "there is no catalog: use scripts/with-stores")
class IcebergTest(CommandTest):
    flags = ("--conf", f"catalog.uri={URI}", "--conf", "catalog.prefix=lake")

    def setUp(self):
        super().setUp()
        store = {"s3.endpoint": os.environ["PELTON_TEST_S3"], "s3.region": "us-east-1"}
        self.catalog = RestCatalog("test", uri=URI, prefix="lake", **store)
        self.database = f"d{uuid.uuid4().hex}"
        self.name = f"{self.database}.t"
        self.sql(f"CREATE DATABASE {self.database}")

    def table(self):
        return self.catalog.load_table(self.name)

    def agree(self, ids):
        ours = self.rows(f"FROM {self.name}")
        # `pyiceberg` reads a null list of structs as an empty one.
        as_theirs = [
            {**row, "items": row["items"] or []} if "items" in row else row for row in ours
        ]
        self.assertCountEqual(as_theirs, self.table().scan().to_arrow().to_pylist())
        self.assertEqual(sorted(row["id"] for row in ours), ids)
        return ours

    def test_they_read_each_change_of_ours(self):
        pq.write_table(sample(range(6)), self.folder / "old.parquet")
        pq.write_table(sample(range(4, 9)), self.folder / "new.parquet")
        keys = "flag, bucket(3, price), truncate(2, note), days(instant), months(moment)"
        self.sql(f"CREATE TABLE {self.name} PARTITIONED BY ({keys}) AS FROM 'old.parquet'")
        self.assertEqual(self.agree([0, 1, 2, 3, 4, 5]), in_order(sample(range(6))))
        # These find their rows only if the partitions and the bounds are right.
        for test, count in [
            ("price = 100000000000000000000.03", 1),
            ("note = '50% é+'", 1),
            ("instant >= '2024-02-29T23:59:59.000002+00:00' and moment < '2024-03-01T00:00:00'", 3),
            ("flag is null", 1),
        ]:
            self.assertEqual(len(self.table().scan(test).to_arrow()), count, test)
        for statement, ids in [
            ("INSERT INTO {} (id, flag) VALUES (9, true)", [0, 1, 2, 3, 4, 5, 9]),
            ("UPDATE {} SET id = 10, note = 'b' WHERE id = 9", [0, 1, 2, 3, 4, 5, 10]),
            ("DELETE FROM {} WHERE id < 2", [2, 3, 4, 5, 10]),
            (
                "MERGE INTO {} t USING (SELECT DISTINCT ON (id) * FROM 'new.parquet') s "
                "ON t.id = s.id WHEN MATCHED AND t.id = 5 THEN DELETE "
                "WHEN NOT MATCHED THEN INSERT *",
                [2, 3, 4, 6, 7, 8, 10],
            ),
            ("ALTER TABLE {} ADD COLUMN extra STRUCT<a: INT>", [2, 3, 4, 6, 7, 8, 10]),
            ("INSERT OVERWRITE {} PARTITION (flag = true) (id) VALUES (0)", [0, 3, 4, 7]),
            ("INSERT INTO {0} (id, flag) VALUES (1, true); OPTIMIZE {0}", [0, 1, 3, 4, 7]),
            ("INSERT OVERWRITE {} (id) VALUES (5)", [5]),
            ("TRUNCATE TABLE {}", []),
        ]:
            self.sql(statement.format(self.name))
            self.agree(ids)
        self.assertEqual(
            self.sql(f"SHOW TABLES IN {self.database}"),
            [f"datafusion,{self.database},t,BASE TABLE"],
        )
        self.sql(f"DROP TABLE {self.name}; DROP DATABASE {self.database}")
        self.assertNotIn((self.database,), self.catalog.list_namespaces())

    def test_we_read_each_change_of_theirs(self):
        rows = sample(range(6)).drop_columns("tiny")
        table = self.catalog.create_table(self.name, rows.schema)
        self.agree([])
        table.append(rows)
        first = table.current_snapshot().snapshot_id
        table.manage_snapshots().create_tag(first, "start").commit()
        table.delete("id < 2")
        self.agree([2, 3, 4, 5])
        with table.update_schema() as schema:
            schema.rename_column("x", "y").delete_column("note").rename_column("items.n", "m")
        with table.update_schema() as schema:
            schema.add_column("x", LongType()).add_column("note", StringType())
        table.update_spec().add_field("id", BucketTransform(2)).add_identity("day").commit()
        self.sql(f"INSERT INTO {self.name} (id, x, day) VALUES (6, 6, '2024-01-01')")
        table.refresh().append(table.scan("id = 6").to_arrow())
        self.assertEqual(self.agree([2, 3, 4, 5, 6, 6])[0]["x"], None)
        self.assertEqual(
            self.sql(f"SELECT sum(y), sum(x), count(note) FROM {self.name}"), ["2.5,12,0"]
        )
        for moment in [f"VERSION AS OF {first}", "VERSION AS OF 'start'"]:
            self.assertEqual(self.rows(f"FROM {self.name} {moment}"), in_order(rows))
        for path in [table.location(), table.metadata_location]:
            self.assertEqual(self.sql(f"SELECT count(*) FROM '{path}'"), ["6"])
            self.refuses(f"DELETE FROM '{path}'", "other than through a REST catalog")
        self.refuses(
            f"INSERT OVERWRITE {self.name} PARTITION (day = NULL) (id) VALUES (1)",
            "older partitioning",
        )

    def test_deletes_apply_to_the_files_before_them(self):
        self.sql(
            f"CREATE TABLE {self.name} "
            "AS SELECT value AS id, value % 3 AS k FROM range(9) ORDER BY 1"
        )
        (task,) = self.table().scan().plan_files()
        add_deletes(self.table(), pa.table({"file_path": [task.file.file_path] * 2, "pos": [0, 4]}))
        self.agree([1, 2, 3, 5, 6, 7, 8])
        key = pa.schema([pa.field("k", pa.int64(), metadata={"PARQUET:field_id": "2"})])
        add_deletes(self.table(), pa.table({"k": [2, None]}, key), [2])
        self.sql(f"INSERT INTO {self.name} VALUES (9, 2)")
        self.assertEqual(self.sql(f"SELECT id FROM {self.name} ORDER BY 1"), list("13679"))
        self.sql(f"UPDATE {self.name} SET k = 2 WHERE id = 1")
        self.assertEqual(self.sql(f"SELECT count(*), sum(id) FROM {self.name}"), ["5,26"])

    def test_writers_that_race_lose_no_update(self):
        proxy = self.enterContext(ThreadingHTTPServer(("127.0.0.1", 0), OneAtATime))
        threading.Thread(target=proxy.serve_forever).start()
        self.addCleanup(proxy.shutdown)
        self.flags = (*self.flags, "--conf", f"catalog.uri=http://127.0.0.1:{proxy.server_port}")
        self.sql(f"CREATE TABLE {self.name} AS SELECT 0 AS id, 0 AS n")
        statements = [
            f"UPDATE {self.name} SET n = n + 1 WHERE id = 0",
            f"INSERT INTO {self.name} VALUES (1, 0)",
        ]
        with ThreadPoolExecutor(4) as writers:
            list(writers.map(self.sql, statements * 4))
        self.assertEqual(self.agree([0, 1, 1, 1, 1])[0], {"id": 0, "n": 4})


if __name__ == "__main__":
    unittest.main()
