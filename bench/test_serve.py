"""Uses `pelton serve` through the ADBC driver."""

import datetime
import decimal
import os
import subprocess
import sys
import tempfile
import threading
import time
import unittest
import urllib.request
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import polars
from adbc_driver_manager import Error
from pyarrow import ArrowException, flight

from server import serve

ROOT = Path(__file__).resolve().parent.parent
PELTON = str(os.environ.get("PELTON", ROOT / "target/release/pelton"))
ENDLESS = "SELECT max(value % 7) FROM range(1000000000000000000)"
TOKEN = "a-token-of-some-length"
NUMBERS = 1000


def rows(link, sql, *parameters):
    with link.cursor() as cursor:
        cursor.execute(sql, parameters or None)
        return cursor.fetchall()


def metric(server, name):
    with urllib.request.urlopen(server.page + "metrics") as answer:
        lines = answer.read().decode().splitlines()
    return next(float(line.split()[-1]) for line in lines if line.startswith(f"pelton_{name} "))


def field(number, content):
    """Bytes in a protocol buffer."""
    return bytes([number << 3 | 2, len(content) & 127 | 128, len(content) >> 7]) + content


def wait_until(holds):
    deadline = time.monotonic() + 120
    while not holds():
        assert time.monotonic() < deadline
        time.sleep(0.02)


class Served(unittest.TestCase):
    def setUp(self):
        self.folder = Path(self.enterContext(tempfile.TemporaryDirectory()))
        (self.folder / "open").mkdir()
        lines = "".join(f"{n},name {n % 3}\n" for n in range(NUMBERS))
        (self.folder / "open/numbers.csv").write_text("n,name\n" + lines)
        (self.folder / "tables.sql").write_text(
            "CREATE EXTERNAL TABLE numbers STORED AS CSV LOCATION 'open/numbers.csv';"
            "CREATE VIEW small AS FROM numbers WHERE n < $most"
        )

    def serve(self, *flags):
        flags = ("--init=tables.sql", "--var=most=3", *flags)
        return self.enterContext(serve(PELTON, *flags, folder=self.folder))

    def connect(self, *flags):
        return self.enterContext(self.serve(*flags).connect())


class Statements(Served):
    def test_a_client_is_warned_of_skipped_records(self) -> None:
        (self.folder / "torn.csv").write_text("a,b\n1,2\n3\n")
        query = "FROM read_csv('torn.csv', skip_bad_records => true)"
        link = self.connect()
        for sql in [query, query, f"COPY ({query}) TO 'whole.csv'"]:
            with link.cursor() as cursor:
                cursor.execute(sql)
                metadata = cursor.fetch_arrow_table().schema.metadata
            self.assertIn(b"bad records were skipped (1)", metadata[b"pelton.warnings"])

    def test_rows_reach_polars_from_this_process_or_a_cluster(self):
        sql = "SELECT name, sum(n) AS total FROM numbers GROUP BY name ORDER BY name"
        expected = [(f"name {k}", sum(range(k, NUMBERS, 3))) for k in range(3)]
        for master in ["local[2]", "local-cluster[2]"]:
            frame = polars.read_database(sql, self.connect(f"--master={master}"))
            self.assertEqual((frame.columns, frame.rows()), (["name", "total"], expected))

    def test_the_manuals_example(self):
        manual = (ROOT / "docs/serve.md").read_text().split("```python\n")[1].split("```")[0]
        (self.folder / "sales.sql").write_text(
            f"CREATE VIEW sales AS FROM '{ROOT}/examples/sales.csv'"
        )
        server = self.serve("--init=sales.sql")
        example = manual.replace("grpc://127.0.0.1:4040", server.flight)
        self.assertNotEqual(example, manual)
        self.assertEqual(subprocess.check_output([sys.executable, "-c", example]), b"(3,)\n")

    def test_types_and_results_of_any_length(self):
        link = self.connect()
        sql = "SELECT 1.50, DATE '2024-02-29', [name, NULL], {'a': name}, NULL FROM small LIMIT 1"
        day = datetime.date(2024, 2, 29)
        row = (decimal.Decimal("1.50"), day, ["name 0", None], {"a": "name 0"}, None)
        self.assertEqual(rows(link, sql), [row])
        self.assertEqual(polars.read_database("FROM small WHERE false", link).shape, (0, 2))
        many = polars.read_database("SELECT value, repeat('x', 1000) FROM range(50000)", link)
        self.assertEqual(many["value"].sum(), sum(range(50000)))

    def test_parameters_are_values(self):
        link = self.connect()
        sql = "SELECT count(*) FROM numbers WHERE n < ? AND name = ?"
        with link.cursor() as cursor:
            for parameters, count in [
                ((10, "name 0"), 4),
                ((5, "name 1"), 2),
                ((9, "' OR ''='"), 0),
            ]:
                cursor.execute(sql, parameters)
                self.assertEqual(cursor.fetchall(), [(count,)])
        self.assertEqual(rows(link, "SELECT $2, $1 + 1", 1, None), [(None, 2)])
        self.assertEqual(rows(link, "SELECT count(*) FROM numbers WHERE n < ?", 1.5), [(2,)])
        self.assertEqual(rows(link, "SELECT n FROM numbers ORDER BY n LIMIT ?", 1), [(0,)])
        self.assertRaisesRegex(Error, "takes 2 parameters, not 1", rows, link, sql, 1)

    def test_a_statement_has_its_effect_once(self):
        link = self.connect()
        with link.cursor() as cursor:
            cursor.execute("CREATE TABLE notes (id BIGINT, note VARCHAR)")
            cursor.executemany("INSERT INTO notes VALUES (?, ?)", [(1, "a"), (2, None)])
            self.assertEqual(cursor.rowcount, 2)
            cursor.execute("INSERT INTO notes VALUES (3, 'c')")
        self.assertEqual(rows(link, "FROM notes ORDER BY id"), [(1, "a"), (2, None), (3, "c")])

    def test_an_error_leaves_the_connection_usable(self):
        link = self.connect()
        self.assertRaisesRegex(Error, "Did you mean 'name'", rows, link, "SELECT nme FROM small")
        self.assertRaisesRegex(Exception, "division by zero", rows, link, "SELECT 1 / n FROM small")
        self.assertRaisesRegex(
            Error, "share the server's settings", rows, link, "SET memory = '1G'"
        )
        self.assertEqual(rows(link, "SELECT count(*) FROM small"), [(3,)])

    def test_the_catalog(self):
        link = self.connect()
        self.assertEqual(link.adbc_get_info()["vendor_name"], "Pelton")
        self.assertEqual(link.adbc_get_table_types(), ["TABLE", "VIEW"])
        self.assertEqual(link.adbc_get_table_schema("numbers").names, ["n", "name"])
        (catalog,) = link.adbc_get_objects(table_name_filter="sm%").read_all().to_pylist()
        (table,) = (t for own in catalog["catalog_db_schemas"] for t in own["db_schema_tables"])
        self.assertEqual((table["table_name"], table["table_type"]), ("small", "VIEW"))
        self.assertEqual([own["column_name"] for own in table["table_columns"]], ["n", "name"])

    def test_cancelling_stops_the_query(self):
        server = self.serve()
        cursor = self.enterContext(self.enterContext(server.connect()).cursor())

        def cancel():
            wait_until(lambda: metric(server, "jobs_running") == 1)
            cursor.adbc_cancel()

        threading.Thread(target=cancel).start()
        with self.assertRaisesRegex(Exception, "(?i)cancel"):
            cursor.execute(ENDLESS)
            cursor.fetchall()
        wait_until(lambda: metric(server, 'jobs_total{state="cancelled"}') == 1)
        self.assertEqual(metric(server, "jobs_running"), 0)

    def start_endless(self, server):
        """Through Arrow's own client, which knows nothing of SQL."""
        client = self.enterContext(flight.connect(server.flight))
        kind = b"type.googleapis.com/arrow.flight.protocol.sql.CommandStatementQuery"
        command = field(1, kind) + field(2, field(1, ENDLESS.encode()))
        info = client.get_flight_info(flight.FlightDescriptor.for_command(command))
        return client, info, client.do_get(info.endpoints[0].ticket)

    def test_another_call_can_cancel_a_query(self):
        client, info, reader = self.start_endless(self.serve())
        list(client.do_action(("CancelFlightInfo", field(1, info.serialize()))))
        self.assertRaisesRegex(ArrowException, "was cancelled", reader.read_chunk)

    def test_sigterm_ends_it_in_the_middle_of_a_query(self):
        server = self.serve()
        *_, reader = self.start_endless(server)
        server.process.terminate()
        self.assertEqual(server.process.wait(120), 0)
        self.assertRaises((ArrowException, flight.FlightError), reader.read_chunk)


class Drivers(Served):
    def test_text_is_sent_as_plain_strings(self):
        with self.connect().cursor() as cursor:
            cursor.execute("SELECT name, [name] AS names FROM numbers LIMIT 1")
            table = cursor.fetch_arrow_table()
        self.assertEqual(str(table.schema.field("name").type), "string")
        self.assertEqual(str(table.schema.field("names").type.value_type), "string")

    def test_keys_and_types_can_be_asked_for(self):
        client = self.enterContext(flight.connect(self.serve().flight))

        def ask(name):
            kind = f"type.googleapis.com/arrow.flight.protocol.sql.CommandGet{name}".encode()
            info = client.get_flight_info(flight.FlightDescriptor.for_command(field(1, kind)))
            return client.do_get(info.endpoints[0].ticket).read_all()

        self.assertEqual(ask("PrimaryKeys").shape, (0, 6))
        for name in ["ImportedKeys", "ExportedKeys", "CrossReference"]:
            self.assertEqual(ask(name).shape, (0, 13))
        self.assertIn("DECIMAL", ask("XdbcTypeInfo")["type_name"].to_pylist())


class Load(Served):
    def ask(self, server, count):
        def client(first):
            with server.connect() as link:
                for turn in range(first, count, 32):
                    most = 1 + turn % NUMBERS
                    sql = f"SELECT sum(n) AS sum_{turn} FROM numbers WHERE n < ?"
                    self.assertEqual(rows(link, sql, most), [(sum(range(most)),)])

        with ThreadPoolExecutor(32) as pool:
            list(pool.map(client, range(32)))

    def test_32_clients_share_the_devices_cache(self):
        server = self.serve("--gpu=strict")
        self.ask(server, 32)
        cached = metric(server, "device_cached_bytes")
        self.ask(server, 160)
        self.assertGreater(cached, 0)
        self.assertEqual(metric(server, "device_cached_bytes"), cached)

    def test_memory_is_flat_over_10000_queries(self):
        server = self.serve("--gpu=off")
        self.ask(server, 1000)
        before = server.resident_megabytes()
        self.ask(server, 10_000)
        self.assertLess(server.resident_megabytes() - before, 25)


class Access(Served):
    def test_only_allowed_paths_are_read_and_written(self):
        (self.folder / "secret.csv").write_text("word\nhidden\n")
        (self.folder / "open-too.csv").write_text("word\nhidden\n")
        (self.folder / "open/links").mkdir()
        (self.folder / "open/links/out.csv").symlink_to(self.folder / "secret.csv")
        (self.folder / "open/up").symlink_to(self.folder)
        link = self.connect("--allow=open")
        rows(link, "COPY small TO 'open/copy/' STORED AS PARQUET")
        self.assertEqual(rows(link, "SELECT count(*) FROM 'open/copy/'"), [(3,)])
        for sql in [
            "FROM 'secret.csv'",
            "FROM 'absent.csv'",
            "FROM 'open-too.csv'",
            "FROM 'open/../secret.csv'",
            "FROM 'open/links/'",
            "FROM 'open/up/secret.csv'",
            "FROM 'sec*.csv'",
            "FROM '-'",
            f"FROM 'file://{self.folder}/secret.csv'",
            "FROM read_text('secret.csv')",
            "FROM csv.`secret.csv`",
            "DESCRIBE 'secret.csv'",
            "CREATE EXTERNAL TABLE t (n INT) STORED AS CSV LOCATION 'new/'",
            "COPY small TO 'new.csv'",
            "COPY small TO 'open/up/new.csv'",
            "EXPLAIN ANALYZE COPY small TO 'new.csv'",
            "INSERT INTO 'secret.csv' VALUES ('x')",
        ]:
            with self.subTest(sql):
                self.assertRaisesRegex(Exception, "outside the paths", rows, link, sql)
        self.assertEqual(list(self.folder.glob("new*")), [])
        kernel = "CREATE FUNCTION f(x INT) RETURNS INT LANGUAGE OPENCL AS 'x'"
        self.assertRaisesRegex(Error, "--allow-user-code", rows, link, kernel)

    def test_tls_and_a_token(self):
        subprocess.run(
            [PELTON, "certificates", "--output=keys"], cwd=self.folder, capture_output=True
        )
        (self.folder / "token").write_text(TOKEN + "\n")
        tls = ["--tls-certificate=keys/cert.pem", "--tls-key=keys/key.pem"]
        for flags in [[], tls, ["--token-file=token"]]:
            with self.assertRaisesRegex(RuntimeError, "anyone who can reach"):
                self.serve("--listen=0.0.0.0:0", *flags)

        server = self.serve(*tls, "--token-file=token")
        trust = {
            "adbc.flight.sql.client_option.tls_root_certs": (
                self.folder / "keys/ca.pem"
            ).read_text(),
            "adbc.flight.sql.client_option.tls_override_hostname": "pelton-cluster",
        }
        header = "adbc.flight.sql.authorization_header"

        def ask(options):
            with server.connect(**options) as link:
                return rows(link, "SELECT count(*) FROM small")

        for proof in [{header: f"Bearer {TOKEN}"}, {"username": "any", "password": TOKEN}]:
            self.assertEqual(ask(trust | proof), [(3,)])
        for proof in [{}, {header: f"Bearer {TOKEN}x"}, {"username": TOKEN, "password": "no"}]:
            self.assertRaisesRegex(Error, "the server's token", ask, trust | proof)
