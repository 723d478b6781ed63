"""The engines under test. Each runs in a new process, by default with empty kernel caches."""

import json
import os
import re
import shlex
import subprocess
import sys
import tempfile
import threading
import time
from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from harness.answers import Row, row_of
from harness.workload import BenchError, Output, literal

PEERS = ("duckdb", "duckdb-parquet", "datafusion", "spark")
CACHE_VARIABLES = ("PELTON_CACHE_DIR", "CUDA_CACHE_PATH", "POCL_CACHE_DIR")


@dataclass
class Reply:
    seconds: float
    rows: list[Row]
    planning: float | None = None


class Engine(ABC):
    def __init__(self, command: list[str], scratch: Path, kernels: Path, **streams: int) -> None:
        caches = {name: str(kernels / name) for name in CACHE_VARIABLES}
        for folder in caches.values():
            os.makedirs(folder, mode=0o700, exist_ok=True)
        self.process = subprocess.Popen(
            command,
            cwd=scratch,
            env=os.environ | caches | {"PELTON_LOG": "info"},
            stdin=subprocess.PIPE,
            stdout=streams.get("stdout"),
            stderr=streams.get("stderr"),
            encoding="utf-8",
        )

    @abstractmethod
    def run(self, text: str) -> Reply:
        """Runs one statement. Its time is taken inside the engine's process."""

    def run_within(self, seconds: float, text: str) -> Reply:
        watchdog = threading.Timer(seconds, self.process.kill)
        start = time.perf_counter()
        watchdog.start()
        try:
            return self.run(text)
        except BenchError:
            if time.perf_counter() - start >= seconds:
                raise BenchError(f"stopped after {seconds:g} s") from None
            raise
        finally:
            watchdog.cancel()

    def define(self, table: str, path: Path) -> None:
        location = literal(f"{path}/" if path.is_dir() else path)
        self.run(f"CREATE EXTERNAL TABLE {table} STORED AS PARQUET LOCATION {location}")

    def copy(self, query: str, folder: Path, output: Output) -> str:
        """The statement that writes a query's rows into a new folder."""
        keys = f"PARTITIONED BY ({output.partitioned_by})" if output.partitioned_by else ""
        options = "OPTIONS ('compression' 'snappy')"
        return f"COPY ({query}) TO {literal(f'{folder}/')} STORED AS PARQUET {keys} {options}"

    def send(self, line: str) -> None:
        assert self.process.stdin
        # The reply, or its absence, says why the process has gone.
        with suppress(BrokenPipeError):
            print(line, file=self.process.stdin, flush=True)


class Pelton(Engine):
    def __init__(self, command: list[str], scratch: Path, kernels: Path) -> None:
        # Rows go to a file, so that their reader's speed is no part of the time.
        self.output = scratch / "rows.jsonl"
        self.read_so_far = 0
        with self.output.open("w") as output:
            command = [*command, "--format=jsonl"]
            super().__init__(
                command, scratch, kernels, stdout=output.fileno(), stderr=subprocess.PIPE
            )

    def run(self, text: str) -> Reply:
        assert self.process.stderr
        self.send(f"{text};")
        messages: list[str] = []
        for line in self.process.stderr:
            if timed := re.fullmatch(r"info: planned in (\S+) s, finished in (\S+) s\n", line):
                print("".join(messages), end="")
                return Reply(float(timed[2]), self._new_rows(), planning=float(timed[1]))
            messages.append(line)
        raise BenchError("".join(messages).strip() or f"exit status {self.process.wait()}")

    def _new_rows(self) -> list[Row]:
        with self.output.open("rb") as output:
            output.seek(self.read_so_far)
            lines = output.readlines()
            self.read_so_far = output.tell()
        return [row_of(line) for line in lines]


class Peer(Engine):
    def __init__(self, library: str, scratch: Path) -> None:
        command = [sys.executable, str(Path(__file__).resolve().with_name("peer.py")), library]
        super().__init__(command, scratch, scratch, stdout=subprocess.PIPE)

    def run(self, text: str) -> Reply:
        assert self.process.stdout
        self.send(json.dumps(text))
        line = self.process.stdout.readline()
        if not line:
            raise BenchError(f"exit status {self.process.wait()}")
        reply = json.loads(line)
        if "error" in reply:
            raise BenchError(reply["error"])
        return Reply(reply["seconds"], reply["rows"])


class DuckDb(Peer):
    def __init__(self, scratch: Path, loaded: bool) -> None:
        super().__init__("duckdb", scratch)
        self.loaded = loaded

    def define(self, table: str, path: Path) -> None:
        files = f"read_parquet({literal(path / '*.parquet' if path.is_dir() else path)})"
        if self.loaded:
            self.run("ATTACH IF NOT EXISTS ':memory:' AS loaded (COMPRESS); USE loaded")
            self.run(f"CREATE TABLE {table} AS FROM {files}; CHECKPOINT")
        else:
            self.run(f"CREATE VIEW {table} AS FROM {files}")

    def copy(self, query: str, folder: Path, output: Output) -> str:
        options = "FORMAT parquet, COMPRESSION snappy"
        if output.partitioned_by:
            options += f", PARTITION_BY ({output.partitioned_by})"
        elif output.is_sorted:
            # It keeps an order only in a single file.
            folder.mkdir()
            folder /= "all.parquet"
        else:
            options += ", PER_THREAD_OUTPUT"
        return f"COPY ({query}) TO {literal(folder)} ({options})"


class Spark(Peer):
    def __init__(self, scratch: Path) -> None:
        super().__init__("spark", scratch)

    def define(self, table: str, path: Path) -> None:
        escaped = re.sub(r"['\\]", r"\\\g<0>", str(path))
        self.run(f"CREATE TEMPORARY VIEW {table} USING parquet OPTIONS (path '{escaped}')")


def peak_resident_bytes(pid: int) -> int:
    """The sum of the peaks of a process and of its living descendants."""
    try:
        peaks = re.findall(r"VmHWM:\s+(\d+)", Path(f"/proc/{pid}/status").read_text())
    except OSError:
        return 0
    children: list[str] = []
    for listing in Path(f"/proc/{pid}/task").glob("*/children"):
        # A thread may end meanwhile.
        with suppress(OSError):
            children += listing.read_text().split()
    return 1024 * sum(map(int, peaks)) + sum(peak_resident_bytes(int(c)) for c in children)


def is_pelton(name: str) -> bool:
    return name.split()[:1] == ["pelton"]


@contextmanager
def started(
    name: str,
    pelton: Path,
    tables: dict[str, Path],
    kernels: Path | None = None,
    duckdb_settings: tuple[str, ...] = (),
) -> Iterator[Engine]:
    """Starts a peer, or `pelton` with any flags, and defines the tables in it.

    `kernels` is a folder in which compiled kernels outlast the process.
    """
    with tempfile.TemporaryDirectory(prefix="pelton-bench-") as folder:
        scratch = Path(folder)
        engine: Engine
        if is_pelton(name):
            engine = Pelton(
                [str(pelton), "sql", *shlex.split(name)[1:]], scratch, kernels or scratch
            )
        elif name == "datafusion":
            engine = Peer(name, scratch)
        elif name == "spark":
            engine = Spark(scratch)
        else:
            engine = DuckDb(scratch, loaded=name == "duckdb")
        try:
            for setting in duckdb_settings if isinstance(engine, DuckDb) else ():
                engine.run(setting)
            for table, path in tables.items():
                engine.define(table, path)
            yield engine
        except BaseException:
            engine.process.kill()
            raise
        finally:
            engine.process.communicate()
