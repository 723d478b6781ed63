"""Sums up the files that a job has written, so that two engines' can be compared."""

from pathlib import Path

import duckdb

from harness.answers import Row
from harness.workload import Output, literal


def digest(folder: Path, output: Output) -> list[Row]:
    """The number of rows, and a sum of their hashes that ignores the widths of their types."""
    files = sorted(map(str, folder.rglob("*.parquet")))
    source = f"read_parquet([{', '.join(map(literal, files))}], file_row_number = true)"
    with duckdb.connect() as connection:
        connection.execute("SET enable_progress_bar = false")
        values = [
            f"CAST({name} AS {'DOUBLE' if kind.startswith('DECIMAL') else 'BIGINT'})"
            if kind.startswith("DECIMAL") or "INT" in kind
            else name
            for name, kind, *_ in sorted(connection.execute(f"DESCRIBE FROM {source}").fetchall())
            if name != "file_row_number"
        ]
        if output.is_sorted:
            counts = f"""SELECT file_name AS filename,
                sum(num_rows) OVER (ORDER BY file_name) - num_rows AS rows_before
                FROM parquet_file_metadata([{", ".join(map(literal, files))}])"""
            source = f"(SELECT *, filename FROM {source}) JOIN ({counts}) USING (filename)"
            values.append("CAST(rows_before + file_row_number AS BIGINT)")
        totals = f"SELECT count(*), sum(hash({', '.join(values)})) FROM {source}"
        return [list(map(str, row)) for row in connection.execute(totals).fetchall()]
