"""The engines that answer random queries: Pelton, and those that judge it."""

import collections
import contextlib
import importlib
import itertools
import logging
import re
import shlex
import threading
from typing import Any, Protocol

import duckdb
import pyarrow as pa
from pyarrow import flight, parquet

from checks.generated.answers import Rows, rows_of
from checks.generated.dialects import DUCKDB_SETUP, Dialect, spell
from checks.generated.tables import COPIES, ROWS, Database, views
from harness.server import serve

SECONDS_TO_ANSWER = 120
INTERNAL = re.compile(r"internal error|panic|SanityCheckPlan|invalid.* plan", re.IGNORECASE)


class Refusal(Exception):
    """An error that tells the user what is wrong."""


class InternalError(Exception):
    """A panic, a crash, a query that does not end, or an error that calls itself internal."""


class Engine(Protocol):
    def answer(self, query: str) -> Rows: ...


def _by_name(query: str) -> str:
    """Pelton reads some tables by the path of their folder."""
    return re.sub(r"'(\w+)/'", r"\1", query)


def _field(number: int, content: bytes) -> bytes:
    """A field of a protocol buffer. With this, Flight SQL needs no driver beside Arrow."""
    size, length = len(content), bytearray()
    while size > 127:
        length.append(size & 127 | 128)
        size >>= 7
    return bytes([number << 3 | 2, *length, size]) + content


class Pelton(contextlib.ExitStack):
    """A server that has the database's `tables.sql`. It is started again after a crash."""

    def __init__(self, program: str, database: Database, dialect: Dialect, *flags: str) -> None:
        super().__init__()
        self.program, self.folder, self.dialect = program, database.folder, dialect
        self.flags = ["--init=tables.sql", f"--conf=timezone={database.zone.name}", *flags]
        self.flags += ["--conf=dialect=spark"] * (dialect == Dialect.SPARK)
        self.messages: collections.deque[str] = collections.deque(maxlen=5)
        self._start()

    def answer(self, query: str) -> Rows:
        return rows_of(self._run(spell(query, self.dialect)), query)

    def uses_gpu(self, query: str) -> bool:
        return "GpuExec" in str(self._run(f"explain {spell(query, self.dialect)}").to_pylist())

    def command(self, query: str) -> str:
        """One that asks the same in a shell."""
        sql = re.sub(r'["$`\\]', r"\\\g<0>", spell(query, self.dialect))
        start = shlex.join([self.program, "sql", *self.flags])
        return f'(cd {shlex.quote(str(self.folder))} && {start} -e "{sql}")'

    def _start(self) -> None:
        server = self.enter_context(serve(self.program, *self.flags, folder=self.folder))
        # A server that fills the pipe of its messages would stop.
        reader = threading.Thread(target=self.messages.extend, args=[server.messages])
        reader.start()
        self.callback(reader.join, 5)
        self.process = server.process
        self.callback(self.process.terminate)
        self.client = self.enter_context(flight.connect(server.flight))

    def _run(self, sql: str) -> Any:
        kind = b"type.googleapis.com/arrow.flight.protocol.sql.CommandStatementQuery"
        command = _field(1, kind) + _field(2, _field(1, sql.encode()))
        options = flight.FlightCallOptions(timeout=SECONDS_TO_ANSWER)
        try:
            plan = self.client.get_flight_info(
                flight.FlightDescriptor.for_command(command), options
            )
            return self.client.do_get(plan.endpoints[0].ticket, options).read_all()
        except (flight.FlightUnavailableError, flight.FlightTimedOutError) as error:
            self.close()
            self._start()
            raise InternalError(f"no answer: {error}\n{''.join(self.messages)}") from error
        except (pa.ArrowException, OSError) as error:
            message = re.sub(
                r"^.*with message: |\. gRPC client debug.*", "", str(error), flags=re.S
            )
            raise (InternalError if INTERNAL.search(message) else Refusal)(message) from error


class DuckDb:
    def __init__(self, database: Database, optimizes: bool = True) -> None:
        self.database, self.optimizes = database, optimizes
        self.connection = self.connect()

    def connect(self) -> duckdb.DuckDBPyConnection:
        connection = duckdb.connect()
        connection.execute(DUCKDB_SETUP)
        self.database.load(connection)
        return connection

    def answer(self, query: str) -> Rows:
        try:
            self.connection.execute(f"pragma {'enable' if self.optimizes else 'disable'}_optimizer")
            result = self.connection.sql(spell(_by_name(query), Dialect.DUCKDB))
            # An interval of over 292 years would wrap on its way to Arrow.
            are_lengths = [str(kind) == "INTERVAL" for kind in result.types]
            columns = (f"{'epoch_us' * own}(#{at})" for at, own in enumerate(are_lengths, 1))
            table = result.project(", ".join(columns)).to_arrow_table()
            for at in itertools.compress(itertools.count(), are_lengths):
                table = table.set_column(at, "length", table.column(at).cast(pa.duration("us")))
            return rows_of(table, query)
        except (duckdb.Error, pa.ArrowException) as error:
            # After these it answers nothing more.
            if isinstance(error, duckdb.InternalException | duckdb.FatalException):
                self.connection = self.connect()
            raise Refusal(str(error)) from error


class Spark:
    """It needs Java and requirements-spark.txt. A process starts one Spark, and keeps it."""

    def __init__(self, database: Database, peer: duckdb.DuckDBPyConnection) -> None:
        self.session = importlib.import_module("checks.written").start_spark()
        self.session.sparkContext.setLogLevel("OFF")
        logging.disable()
        for key, value in {
            "session.timeZone": database.zone.name,
            # The rest only saves time on tables this small.
            "shuffle.partitions": "1",
            "leafNodeDefaultParallelism": "1",
            "adaptive.enabled": "false",
            "codegen.wholeStage": "false",
            "codegen.factoryMode": "NO_CODEGEN",
        }.items():
            self.session.conf.set(f"spark.sql.{key}", value)
        for name in [*ROWS, *COPIES, "flat"]:
            file = database.folder / f"{name}.parquet"
            parquet.write_table(peer.sql(f"from {name}").to_arrow_table(), file)
            self.session.read.parquet(str(file)).createOrReplaceTempView(name)
        for statement in views(Dialect.SPARK):
            self.session.sql(statement)

    def answer(self, query: str) -> Rows:
        try:
            return rows_of(self.session.sql(spell(_by_name(query), Dialect.SPARK)).toArrow(), query)
        except Exception as error:
            raise Refusal(str(error)) from error
