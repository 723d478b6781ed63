"""Measurements, and the JSON file that lets a long run be split over several commands."""

import json
from dataclasses import dataclass, field
from pathlib import Path

from harness.answers import Answer

SET_UP = 0
"""In place of a query's number: starting the process, and defining or loading the tables."""

ALONE = -1
"""In place of a pass's number: the query of pass 0, as the only one of its process."""


@dataclass
class Measurement:
    workload: str
    engine: str
    query: int
    pass_number: int
    seconds: float = 0.0
    error: str | None = None
    text_digest: str = ""
    answer: Answer | None = None
    planning: float | None = None
    resident: int = 0
    """The peak of the engine's resident memory so far, in bytes."""
    plan: str = ""
    """What EXPLAIN ANALYZE VERBOSE printed."""
    metrics: dict[str, float] = field(default_factory=dict)
    """Sums over the GpuExec lines of EXPLAIN ANALYZE VERBOSE, in seconds, bytes and counts."""


class Results:
    def __init__(self) -> None:
        self.machines: list[str] = []
        self._measurements: dict[tuple[str, str, int, int], Measurement] = {}

    def add(self, m: Measurement) -> None:
        """Adds a measurement, in place of an earlier one of the same thing."""
        self._measurements[m.workload, m.engine, m.query, m.pass_number] = m

    def add_machine(self, description: str) -> None:
        if description not in self.machines:
            self.machines.append(description)

    def forget(self, workload: str, engine: str, queries: list[int]) -> None:
        """Drops the passes of queries that are run again, so that no old time is their best."""
        for key, m in list(self._measurements.items()):
            if key[:2] == (workload, engine) and m.query in queries and m.pass_number != ALONE:
                del self._measurements[key]

    def measurements(self) -> list[Measurement]:
        return list(self._measurements.values())

    def merge(self, path: Path) -> None:
        stored = json.loads(path.read_text("utf-8"))
        for machine in stored["machines"]:
            self.add_machine(machine)
        for fields in stored["measurements"]:
            answer = fields.pop("answer")
            self.add(Measurement(**fields, answer=answer and Answer(**answer)))

    def save(self, path: Path) -> None:
        stored = {"machines": self.machines, "measurements": self.measurements()}
        unfinished = path.with_name(f".{path.name}.unfinished")
        unfinished.write_text(json.dumps(stored, default=vars, separators=(",", ":")), "utf-8")
        unfinished.replace(path)
