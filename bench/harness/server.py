"""Starts `pelton serve` on a free loopback port, and connects to it through ADBC."""

import contextlib
import importlib
import os
import subprocess
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any


@dataclass
class Server:
    process: subprocess.Popen[str]
    flight: str
    page: str
    messages: Iterator[str]

    def connect(self, **options: str) -> Any:
        flight_sql = importlib.import_module("adbc_driver_flightsql.dbapi")
        return flight_sql.connect(self.flight, db_kwargs=options, autocommit=True)


@contextlib.contextmanager
def daemon(
    pelton: str, *arguments: str, folder: Path | None = None
) -> Iterator[tuple[subprocess.Popen[str], Iterator[str]]]:
    """A process, and its messages."""
    environment = os.environ | {"PELTON_SETTINGS": os.devnull}
    with subprocess.Popen(
        [pelton, *arguments], stderr=subprocess.PIPE, text=True, cwd=folder, env=environment
    ) as process:
        assert process.stderr
        try:
            yield process, iter(process.stderr)
        finally:
            process.kill()


@contextlib.contextmanager
def serve(pelton: str, *flags: str, folder: Path | None = None) -> Iterator[Server]:
    if not any(flag.startswith("--listen") for flag in flags):
        flags += ("--listen=127.0.0.1:0",)
    with daemon(pelton, "serve", *flags, folder=folder) as (process, lines):
        first = next(line for line in lines if not line.startswith("info: "))
        if not first.startswith("Flight SQL at "):
            raise RuntimeError(first)
        yield Server(process, first.split()[-1], next(lines).split()[-1], lines)
