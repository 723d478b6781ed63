"""The ways of timing an engine. Each yields its measurements as they are made."""

import hashlib
import re
import subprocess
import tempfile
import time
from collections.abc import Iterator
from contextlib import AbstractContextManager
from dataclasses import dataclass
from pathlib import Path

from harness.answers import summarize
from harness.engines import Engine, is_pelton, peak_resident_bytes, started
from harness.outputs import digest
from harness.results import ALONE, SET_UP, Measurement
from harness.workload import BenchError, Workload

METRICS = ("kernel_time", "compile_time", "load_time", "bytes_uploaded", "launches")
TIMES = {"ns": 1e-9, "µs": 1e-6, "ms": 1e-3, "s": 1}
COUNTS = {"": 1, "K": 1e3, "M": 1e6, "B": 1e9, "T": 1e12}


@dataclass
class Trial:
    """One engine on one workload."""

    workload: Workload
    engine: str
    pelton: Path
    time_limit: float
    """The seconds after which a query counts as failed."""

    def passes(self, queries: list[int], count: int, split: bool) -> Iterator[Measurement]:
        """Runs the passes in one process. After a failure a new one goes on without that query."""
        steps = [(number, query) for number in range(count) for query in queries]
        if split and count > 1 and is_pelton(self.engine):
            steps += [(count, query) for query in queries]
        hot: dict[int, list[Measurement]] = {query: [] for query in queries}
        while steps:
            number, query = 0, SET_UP
            try:
                start = time.perf_counter()
                with self._started(self.workload.tables) as engine:
                    yield self._blank(SET_UP, 0, seconds=time.perf_counter() - start)
                    while steps:
                        number, query = steps.pop(0)
                        if number == count:
                            yield self._explain(engine, min(hot[query], key=lambda m: m.seconds))
                            continue
                        measurement = self._time(engine, query, number)
                        measurement.resident = peak_resident_bytes(engine.process.pid)
                        if number > 0:
                            hot[query].append(measurement)
                        yield measurement
            except BenchError as error:
                yield self._blank(query, number, error=str(error))
                steps = [step for step in steps if query not in (SET_UP, step[1])]

    def alone(self, query: int, kernels: Path | None) -> Measurement:
        """Times a process that defines the tables of one query, from its start to the last row."""
        text = self.workload.texts(0)[query]
        tables = {
            t: path for t, path in self.workload.tables.items() if re.search(rf"\b{t}\b", text)
        }
        try:
            start = time.perf_counter()
            with self._started(tables, kernels) as engine:
                before_query = time.perf_counter() - start
                measurement = self._time(engine, query, 0)
                measurement.seconds += before_query
        except BenchError as error:
            return self._blank(query, ALONE, error=str(error))
        measurement.pass_number = ALONE
        return measurement

    def _started(
        self, tables: dict[str, Path], kernels: Path | None = None
    ) -> AbstractContextManager[Engine]:
        return started(self.engine, self.pelton, tables, kernels, self.workload.duckdb_settings)

    def _blank(
        self, query: int, number: int, seconds: float = 0.0, error: str | None = None
    ) -> Measurement:
        return Measurement(self.workload.name, self.engine, query, number, seconds, error)

    def _time(self, engine: Engine, query: int, number: int) -> Measurement:
        text = self.workload.texts(number)[query]
        if output := self.workload.outputs.get(query):
            # Beside the tables, so that it is on the same kind of storage.
            beside = next(iter(self.workload.tables.values())).parent
            with tempfile.TemporaryDirectory(prefix=".output-", dir=beside) as scratch:
                folder = Path(scratch) / "rows"
                reply = engine.run_within(self.time_limit, engine.copy(text, folder, output))
                reply.rows = digest(folder, output)
        else:
            reply = engine.run_within(self.time_limit, text)
        measurement = self._blank(query, number, reply.seconds)
        measurement.text_digest = hashlib.sha256(text.encode()).hexdigest()[:16]
        measurement.answer = summarize(reply.rows, self.workload.shapes[query])
        measurement.planning = reply.planning
        return measurement

    def _explain(self, engine: Engine, timed: Measurement) -> Measurement:
        text = self.workload.texts(timed.pass_number)[timed.query]
        # Kernels that count their rows are new ones, and would be timed in the interpreter.
        engine.run_within(self.time_limit, "SET gpu.interpret = false")
        rows = engine.run_within(self.time_limit, f"EXPLAIN ANALYZE VERBOSE {text}").rows
        timed.plan = "\n".join(cell or "" for row in rows for cell in row)
        timed.metrics = gpu_metrics(timed.plan)
        return timed


def gpu_metrics(plan: str) -> dict[str, float]:
    totals = dict.fromkeys(METRICS, 0.0)
    for line in plan.splitlines():
        found = re.findall(r"(\w+)=([\d.]+) ?([^\s,\]]*)", line) if "GpuExec" in line else []
        for name, number, unit in found:
            if name in totals:
                totals[name] += float(number) * (TIMES | COUNTS)[unit]
    return totals


def start_up_times(pelton: Path, repeats: int) -> Iterator[float]:
    for _ in range(repeats):
        start = time.perf_counter()
        subprocess.run([pelton, "sql", "-e", "select 1"], stdout=subprocess.DEVNULL, check=True)
        yield time.perf_counter() - start
