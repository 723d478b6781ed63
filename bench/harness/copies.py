"""A workload over copies of its tables that have another compression."""

from dataclasses import replace
from pathlib import Path

from harness.engines import started
from harness.workload import Workload, literal


def recompressed(workload: Workload, pelton: Path, data: Path, codec: str) -> Workload:
    """The copies are made once, in a folder beside `data`."""
    folder = data.with_name(f"{data.name}-{codec}")
    copies = {table: folder / table for table in workload.tables}
    missing = {table: path for table, path in copies.items() if not (path / "_SUCCESS").exists()}
    if missing:
        with started("pelton --gpu off", pelton, workload.tables) as engine:
            for table, path in missing.items():
                options = f"OPTIONS ('mode' 'overwrite', 'compression' '{codec}')"
                engine.run(f"COPY {table} TO {literal(f'{path}/')} STORED AS PARQUET {options}")
    return replace(workload, name=f"{workload.name}, {codec}", tables=copies)
