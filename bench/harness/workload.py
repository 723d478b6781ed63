"""What a workload is: tables on disk, and numbered queries whose parameters change by pass."""

from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

from harness.answers import Shape


class BenchError(Exception):
    """A failure to tell the user of, without a traceback."""


@dataclass(frozen=True)
class Output:
    """How a job writes its rows."""

    partitioned_by: str | None = None
    is_sorted: bool = False


@dataclass(frozen=True)
class Workload:
    name: str
    tables: dict[str, Path]
    """Each table's Parquet file, or folder of them."""
    shapes: dict[int, Shape]
    texts: Callable[[int], dict[int, str]]
    """The queries of a pass. Pass 0 warms the caches, and later ones have other parameters."""
    duckdb_settings: tuple[str, ...] = ()
    outputs: dict[int, Output] = field(default_factory=dict)
    """The queries that write files, and give no rows."""


def literal(text: object) -> str:
    """Quotes text for SQL."""
    return "'" + str(text).replace("'", "''") + "'"
