"""Uses `pelton serve` through the ADBC driver."""

import contextlib
import dataclasses
import datetime
import decimal
import socket
import subprocess
import sys
import tempfile
import threading
import time
import unittest
import urllib.parse
import urllib.request
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import polars
import pyarrow
from adbc_driver_manager import Error
from pyarrow import ArrowException, flight

from harness.server import serve
from tests.command import PELTON
from tests.relay import relay

ROOT = Path(__file__).resolve().parents[2]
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


def command(name, *texts):
    """A message of Flight SQL whose fields are these, in order."""
    kind = f"type.googleapis.com/arrow.flight.protocol.sql.{name}".encode()
    return field(1, kind) + field(2, b"".join(field(at + 1, own) for at, own in enumerate(texts)))


def fields(message):
    """The fields of a protocol buffer that has only bytes, by their numbers."""
    found, rest = {}, iter(message)
    for tag in rest:
        length = shift = 0
        while True:
            byte = next(rest)
            length, shift = length | (byte & 127) << shift, shift + 7
            if byte < 128:
                break
        found[tag >> 3] = bytes(next(rest) for _ in range(length))
    return found


class Client(flight.ClientMiddlewareFactory, contextlib.AbstractContextManager["Client"]):
    """Arrow's own client, which knows nothing of SQL and sends no header back unless told to."""

    def __init__(self, server, agent=None):
        super().__init__()
        self.sent, self.received = [], {}
        options = [("grpc.primary_user_agent", agent)] if agent else []
        self.flight = flight.connect(server.flight, middleware=[self], generic_options=options)

    def __exit__(self, *_):
        self.flight.close()

    def start_call(self, info):
        client = self

        class Headers(flight.ClientMiddleware):
            def sending_headers(self):
                return dict(client.sent)

            def received_headers(self, headers):
                client.received.update(headers)

        return Headers()

    def keep_cookie(self):
        self.sent = [("cookie", self.received["set-cookie"][0])]

    def info(self, message):
        return self.flight.get_flight_info(flight.FlightDescriptor.for_command(message))

    def plan(self, sql):
        return self.info(command("CommandStatementQuery", sql.encode()))

    def fetch(self, info):
        return self.flight.do_get(info.endpoints[0].ticket).read_all()

    def prepare(self, sql):
        """The statement's handle, and the schemas of its result and its parameters."""
        request = command("ActionCreatePreparedStatementRequest", sql.encode())
        (answer,) = self.flight.do_action(("CreatePreparedStatement", request))
        parts = fields(fields(answer.body.to_pybytes())[2])
        return parts[1], *(pyarrow.ipc.read_schema(pyarrow.py_buffer(parts[at])) for at in (2, 3))

    def run(self, handle):
        return self.fetch(self.info(command("CommandPreparedStatementQuery", handle)))

    def update(self, sql):
        message = command("CommandStatementUpdate", sql.encode())
        writer, reader = self.flight.do_put(
            flight.FlightDescriptor.for_command(message), pyarrow.schema([])
        )
        with writer:
            writer.done_writing()
            reader.read()


def once_reconnected(link, sql):
    """The first call after a cut may still go to the old connection."""
    try:
        return rows(link, sql)
    except Error as error:
        if "Unavailable" not in str(error):
            raise
        return rows(link, sql)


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
        client = self.enterContext(Client(server))
        info = client.plan(ENDLESS)
        return client.flight, info, client.flight.do_get(info.endpoints[0].ticket)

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

    def test_a_few_rows_do_not_bring_their_whole_column(self):
        link = self.connect()
        texts = "SELECT value AS id, repeat(md5(value::text), 3) AS text FROM range(280000)"
        rows(link, f"COPY ({texts}) TO 'texts.parquet'")
        with link.cursor() as cursor:
            cursor.execute(
                "SELECT text FROM 'texts.parquet' JOIN range(400000) ON id = value * 53 % 280000"
                " LIMIT 5000"
            )
            table = cursor.fetch_arrow_table()
        self.assertEqual(table.num_rows, 5000)
        self.assertLess(table.get_total_buffer_size(), 1_000_000)

    def test_a_prepared_statement_has_the_schema_of_its_result(self):
        client = self.enterContext(Client(self.serve()))
        for sql, names in [
            ("SELECT name, n / 3.0 AS third, now() AS at FROM small", ["name", "third", "at"]),
            ("EXPLAIN FROM small", ["plan_type", "plan"]),
            ("EXPLAIN ANALYZE FROM small", ["plan_type", "plan"]),
            ("DESCRIBE small", ["column_name", "data_type", "is_nullable"]),
            ("SHOW timezone", ["name", "value"]),
            ("SHOW TABLES", ["table_catalog", "table_schema", "table_name", "table_type"]),
            ("COPY small TO 'copy/' STORED AS CSV OPTIONS ('mode' 'error')", ["count"]),
            ("EXPLAIN COPY small TO 'other.csv'", ["plan_type", "plan"]),
            ("INSERT INTO 'copy/' FROM small", ["count"]),
            ("CREATE TEMPORARY TABLE t AS FROM small", []),
            ("SELECT * INTO u FROM small", []),
            ("INSERT INTO t VALUES (1, 'a')", ["count"]),
            ("UPDATE t SET n = 2", ["count"]),
            ("DELETE FROM t", ["count"]),
            ("PREPARE p(INT) AS SELECT $1 AS given", []),
            ("EXECUTE p(1)", ["given"]),
            ("CACHE LAZY TABLE numbers", []),
            ("SET TIME ZONE 'Europe/Oslo'", []),
            ("DROP TABLE t", []),
        ]:
            with self.subTest(sql):
                handle, result, parameters = client.prepare(sql)
                self.assertEqual((result.names, parameters.names), (names, []))
                self.assertEqual(client.run(handle).schema, result)

    def test_a_prepared_statement_has_the_types_of_its_parameters(self):
        client = self.enterContext(Client(self.serve()))
        client.update("CREATE TABLE t (n BIGINT, name VARCHAR)")
        for sql, results, parameters in [
            ("SELECT name FROM small WHERE n = ? AND name > ?", ["string"], ["int64", "string"]),
            ("SELECT $1, $2 + n FROM small", ["null", "int64"], ["null", "int64"]),
            ("SELECT n FROM small WHERE n = $1 OR $1 IS NULL", ["int64"], ["int64"]),
            ("SELECT length(?) > 1, CAST(? AS DATE)", ["bool", "date32[day]"], None),
            ("EXPLAIN FROM small WHERE n = ?", ["string", "string"], ["int64"]),
            ("INSERT INTO t VALUES (?, ?)", ["uint64"], ["int64", "string"]),
            ("DELETE FROM t WHERE name = ?", ["uint64"], ["string"]),
            ("COPY (FROM small WHERE n < ?) TO 'few.csv'", ["uint64"], ["int64"]),
            ("CREATE TABLE u AS FROM small WHERE n < ?", [], ["int64"]),
        ]:
            with self.subTest(sql):
                _, *schemas = client.prepare(sql)
                result, taken = ([str(own) for own in schema.types] for schema in schemas)
                self.assertEqual(result, results)
                self.assertEqual(taken if parameters else len(taken), parameters or 2)

    def test_jdbc_is_told_that_a_write_is_no_query(self):
        client = self.enterContext(Client(self.serve(), agent="grpc-java-netty/1.70.0"))
        self.assertEqual(client.prepare("COPY small TO 'copy.csv'")[1].names, [])
        self.assertEqual(client.prepare("FROM small")[1].names, ["n", "name"])

    def test_an_update_has_its_warnings_in_headers(self):
        (self.folder / "tørn.csv").write_text("a,b\n1,2\n3\n")
        client = self.enterContext(Client(self.serve()))
        query = "FROM read_csv('tørn.csv', skip_bad_records => true)"
        for sql in [f"COPY ({query}) TO 'whole.csv'", f"CREATE TABLE whole AS {query}"]:
            client.update(sql)
            (warning,) = client.received.pop("pelton-warning")
            self.assertIn("bad records were skipped (1)", urllib.parse.unquote(warning))
            self.assertIn("tørn.csv", urllib.parse.unquote(warning))

    def test_keys_and_types_can_be_asked_for(self):
        client = self.enterContext(Client(self.serve()))

        def ask(name):
            return client.fetch(client.info(command(f"CommandGet{name}")))

        self.assertEqual(ask("PrimaryKeys").shape, (0, 6))
        for name in ["ImportedKeys", "ExportedKeys", "CrossReference"]:
            self.assertEqual(ask(name).shape, (0, 13))
        self.assertIn("DECIMAL", ask("XdbcTypeInfo")["type_name"].to_pylist())


class Sessions(Served):
    HOUR = "SELECT extract(hour FROM TIMESTAMPTZ '2024-01-01 00:00:00Z')"

    def two_links(self, server, **options):
        return [self.enterContext(server.connect(**options)) for _ in range(2)]

    def test_each_client_has_its_own_settings_and_temporary_views(self):
        (self.folder / "token").write_text(TOKEN)
        for flag, options in [
            ("--master=local[2]", {}),
            ("--master=local-cluster[2]", {}),
            ("--master=local[2]", {"adbc.flight.sql.rpc.with_cookie_middleware": "true"}),
            ("--token-file=token", {"adbc.flight.sql.authorization_header": f"Bearer {TOKEN}"}),
            ("--token-file=token", {"username": "any", "password": TOKEN}),
        ]:
            with self.subTest(flag, **options):
                server = self.serve(flag, "--conf=timezone=+01:00")
                one, other = self.two_links(server, **options)
                for link, most in [(one, 2), (other, 5)]:
                    rows(link, f"CREATE TEMPORARY VIEW own AS FROM numbers WHERE n < {most}")
                rows(one, "SET timezone = 'Asia/Tokyo'")
                rows(one, "CREATE VIEW common AS FROM numbers WHERE n < 7")
                for link, hour, count in [(one, 9, 2), (other, 1, 5)]:
                    self.assertEqual(rows(link, self.HOUR), [(hour,)])
                    self.assertEqual(rows(link, "SELECT count(*) FROM own"), [(count,)])
                    self.assertEqual(rows(link, "SELECT count(*) FROM common"), [(7,)])
                rows(one, "RESET timezone")
                self.assertEqual(rows(one, self.HOUR), [(1,)])

    def test_every_temporary_table_is_its_clients_own(self):
        one, other = self.two_links(self.serve())
        for name, sql in {
            "a": "CREATE TEMP TABLE a AS FROM small",
            "b": "SELECT * INTO TEMPORARY b FROM small",
            "c": "CREATE TEMPORARY VIEW c USING csv OPTIONS (path 'open/numbers.csv')",
            "d": "CREATE EXTERNAL TEMPORARY TABLE d STORED AS CSV LOCATION 'open/numbers.csv'",
        }.items():
            rows(one, sql)
            self.assertEqual(rows(one, f"SELECT min(n) FROM {name}"), [(0,)])
            self.assertEqual(one.adbc_get_table_schema(name).names, ["n", "name"])
            self.assertRaisesRegex(Error, "no table", rows, other, f"FROM {name}")
        listed = "SELECT count(*) FROM information_schema.tables WHERE table_schema = 'public'"
        self.assertEqual([rows(link, listed) for link in (one, other)], [[(6,)], [(2,)]])
        for link, value in [(one, 1), (other, 2)]:
            rows(link, f"PREPARE p AS SELECT {value}")
        self.assertEqual([rows(link, "EXECUTE p") for link in (one, other)], [[(1,)], [(2,)]])

    def test_a_temporary_table_hides_a_shared_one_but_not_from_shared_views(self):
        one, other = self.two_links(self.serve())
        rows(one, "CREATE TEMPORARY VIEW numbers AS SELECT n + 100 AS n FROM small")
        self.assertEqual(rows(one, "SELECT max(n) FROM numbers"), [(102,)])
        self.assertEqual(rows(one, "SELECT max(n) FROM small"), [(2,)])
        self.assertEqual(rows(other, "SELECT max(n) FROM numbers"), [(NUMBERS - 1,)])
        for sql, cause in [
            ("CREATE VIEW v AS FROM numbers", "reads the temporary table 'numbers'"),
            ("CREATE OR REPLACE VIEW numbers AS SELECT 1", "would hide"),
            ("DROP TEMPORARY VIEW small", "no temporary table 'small'"),
        ]:
            self.assertRaisesRegex(Error, cause, rows, one, sql)
        rows(one, "DROP VIEW numbers")
        self.assertEqual(rows(one, "SELECT max(n) FROM numbers"), [(NUMBERS - 1,)])

    def test_functions_are_shared_unless_temporary(self):
        one, other = self.two_links(self.serve("--gpu=force"))
        rows(other, "SET timezone = 'Asia/Tokyo'")
        function = "FUNCTION {}(x BIGINT) RETURNS BIGINT LANGUAGE OPENCL AS 'x + {}'"
        rows(other, "CREATE TEMPORARY " + function.format("own", 1))
        rows(one, "CREATE " + function.format("common", 10))
        self.assertEqual(rows(other, "SELECT max(own(common(n))) FROM small"), [(13,)])
        self.assertEqual(rows(other, self.HOUR), [(9,)])
        self.assertRaisesRegex(Error, "own", rows, one, "SELECT own(1)")
        rows(other, "DROP FUNCTION own")
        self.assertRaisesRegex(Error, "own", rows, other, "SELECT own(1)")

    def test_a_client_cannot_lift_the_servers_limits(self):
        link = self.connect("--allow=open", "--gpu=off")
        for key, value in {
            "memory": "1T",
            "scratch": ".",
            "gpu.mode": "force",
            "gpu.device": "0",
            "gpu.memory": "1T",
            "gpu.host_cache": "1T",
            "gpu.dump_source": "dumped",
            "display.progress": "true",
            "datafusion.runtime.metadata_cache_limit": "100G",
        }.items():
            sql = f"SET {key.upper()} = '{value}'"
            self.assertRaisesRegex(Error, f"all clients share '{key}'", rows, link, sql)
        self.assertRaisesRegex(Error, "all clients share 'memory'", rows, link, "RESET memory")
        for sql in ["SET dialect = 'spark'", "RESET dialect"]:
            rows(link, sql)
            self.assertRaisesRegex(Error, "outside the paths", rows, link, "FROM 'other.csv'")

    def test_statements_and_tickets_belong_to_their_session(self):
        server = self.serve()
        one, other = (self.enterContext(Client(server)) for _ in range(2))
        (handle, *_), info = one.prepare("FROM small"), one.plan("FROM small")
        self.assertRaisesRegex(ArrowException, "another session's", other.run, handle)
        self.assertRaisesRegex(ArrowException, "another session's", other.fetch, info)
        self.assertEqual((one.run(handle).num_rows, one.fetch(info).num_rows), (3, 3))

    def test_a_session_outlasts_a_connection_and_is_never_replaced_in_silence(self):
        first, second = self.serve(), self.serve()
        first_port, second_port = (int(own.flight.rsplit(":")[-1]) for own in (first, second))
        listener = self.enterContext(socket.create_server(("127.0.0.1", 0)))
        front = dataclasses.replace(first, flight=f"grpc://127.0.0.1:{listener.getsockname()[1]}")
        with relay(listener, first_port):
            own, plain = front.connect(), front.connect()
            rows(own, "SET timezone = 'Asia/Tokyo'")
        with relay(listener, first_port):
            self.assertEqual(once_reconnected(own, self.HOUR), [(9,)])
        with relay(listener, second_port), own, plain:
            self.assertEqual(once_reconnected(plain, self.HOUR), [(0,)])
            self.assertRaisesRegex(Error, "session has ended", once_reconnected, own, self.HOUR)

    def test_a_session_ends_with_its_client(self):
        server = self.serve()
        for closes in [True, False]:
            with Client(server) as client:
                client.update("CREATE TEMP TABLE t AS SELECT 1")
                client.keep_cookie()
                if closes:
                    list(client.flight.do_action(("CloseSession", b"")))

            def has_ended(cookie=client.sent, pause=0 if closes else 15):
                # Each look is a return of the client, which begins its wait anew.
                time.sleep(pause)
                with Client(server) as heir:
                    heir.sent = cookie
                    try:
                        heir.plan("FROM t")
                    except ArrowException as error:
                        return "session has ended" in str(error)
                return False

            wait_until(has_ended)

    def test_sessions_are_bounded(self):
        server = self.serve()
        with Client(server) as proxy:
            for _ in range(1024):
                proxy.sent = []
                proxy.plan("SHOW timezone")
                proxy.keep_cookie()
                proxy.plan("SHOW timezone")
            proxy.sent = []
            self.assertRaisesRegex(ArrowException, "1024 sessions", proxy.plan, "SELECT 1")

        def is_served():
            with Client(server) as client, contextlib.suppress(ArrowException):
                return client.plan("SELECT 1")

        wait_until(is_served)

    def test_the_statement_of_a_client_that_dies_is_cancelled(self):
        server = self.serve()
        program = (
            "import sys, adbc_driver_flightsql.dbapi as flight_sql\n"
            "link = flight_sql.connect(sys.argv[1], autocommit=True)\n"
            "link.cursor().execute(sys.argv[2]).fetchall()"
        )
        for count, sql in enumerate([ENDLESS, f"CREATE TABLE t AS {ENDLESS}"], start=1):
            with subprocess.Popen([sys.executable, "-c", program, server.flight, sql]) as client:
                try:
                    wait_until(lambda: metric(server, "jobs_running") == 1)
                finally:
                    client.kill()
            wait_until(lambda: metric(server, "jobs_running") == 0)
            self.assertEqual(metric(server, 'jobs_total{state="cancelled"}'), count)

    def test_closing_a_session_cancels_its_query(self):
        client = self.enterContext(Client(self.serve()))
        reader = client.flight.do_get(client.plan(ENDLESS).endpoints[0].ticket)
        list(client.flight.do_action(("CloseSession", b"")))
        self.assertRaisesRegex(ArrowException, "was cancelled", reader.read_chunk)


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
