"""What a workload is: tables on disk, and numbered queries whose parameters change by pass."""

import os
import shutil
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

    def read_files(self) -> None:
        """Fills the system's file cache, so that the first engine does not pay for the others."""
        with open(os.devnull, "wb") as nowhere:
            for table in self.tables.values():
                for path in filter(Path.is_file, [table, *table.rglob("*")]):
                    with path.open("rb") as file:
                        shutil.copyfileobj(file, nowhere)


def literal(text: object) -> str:
    """Quotes text for SQL."""
    return "'" + str(text).replace("'", "''") + "'"


def check_scale(data: Path, scale: float, is_new: bool) -> None:
    """Notes the scale of data that has just been made, and refuses older data of another."""
    record = data / ".scale"
    if is_new:
        record.write_text(f"{scale:g}")
    elif record.exists() and (made := record.read_text()) != f"{scale:g}":
        raise BenchError(f"{data} has scale {made}, and not {scale:g}")
