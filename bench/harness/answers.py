"""Decides whether two engines gave the same answer, from summaries small enough to keep."""

import hashlib
import itertools
import json
import math
import re
from dataclasses import dataclass

Row = list[str | None]

ROWS_KEPT = 1000
FRACTION = re.compile(r"-?\d+\.\d+")
NUMBER = re.compile(r"-?\d+(\.\d+)?([eE][-+]?\d+)?")


@dataclass(frozen=True)
class Shape:
    """What SQL leaves open in a query's answer. Columns are counted from 0."""

    order: tuple[int, ...] = ()
    """The ORDER BY columns. Rows that tie in them may come in any order."""
    cut: int | None = None
    """The LIMIT, if rows can tie at it. Any of those rows may fill the last places."""
    inexact: tuple[int, ...] = ()
    """Averages, quotients and float sums. All other columns must be exactly equal."""
    is_unknown: bool = False
    """Whether none of this is known. The order is then ignored, and any fraction may be inexact."""


@dataclass
class Answer:
    count: int
    head: list[Row]
    """The first rows, in a canonical order."""
    tail: str
    """A digest of the other rows, which must therefore be exactly equal."""
    inexact: list[int]


def row_of(line: str | bytes) -> Row:
    """Reads a line of JSON, and keeps its numbers as they are written."""
    return list(json.loads(line, parse_int=str, parse_float=str).values())


def summarize(rows: list[Row], shape: Shape) -> Answer:
    rows = [[_without_trailing_zeros(cell) for cell in row] for row in rows]
    if shape.is_unknown:
        rows.sort(key=lambda row: list(map(_rough, row)))
        return Answer(len(rows), rows, "", list(range(len(rows[0]) if rows else 0)))

    def exact_part(row: Row) -> str:
        return json.dumps([cell for at, cell in enumerate(row) if at not in shape.inexact])

    runs = itertools.groupby(rows, lambda row: [row[at] for at in shape.order])
    ties = [sorted(run, key=exact_part) for _, run in runs]
    if len(rows) == shape.cut:
        ties[-1] = [[c if at in shape.order else None for at, c in enumerate(r)] for r in ties[-1]]
    rows = [row for tie in ties for row in tie]
    tail = hashlib.sha256(json.dumps(rows[ROWS_KEPT:]).encode()).hexdigest()
    return Answer(len(rows), rows[:ROWS_KEPT], tail, list(shape.inexact))


def difference(left: Answer, right: Answer) -> str | None:
    """Says how two answers to one query differ, or gives None."""
    if left.count != right.count:
        return f"{left.count} rows against {right.count}"
    for number, (a, b) in enumerate(zip(left.head, right.head, strict=True), 1):
        cells = enumerate(zip(a, b, strict=False))
        same = all(x == y or (at in left.inexact and _close(x, y)) for at, (x, y) in cells)
        if not same or len(a) != len(b):
            return f"row {number}: {a} against {b}"
    return None if left.tail == right.tail else f"a row after the first {ROWS_KEPT}"


def _without_trailing_zeros(cell: str | None) -> str | None:
    return cell.rstrip("0").rstrip(".") if cell and FRACTION.fullmatch(cell) else cell


def _rough(cell: str | None) -> tuple[str, float]:
    return ("", round(float(cell), 3)) if cell and NUMBER.fullmatch(cell) else (f" {cell}", 0)


def _close(left: str | None, right: str | None) -> bool:
    if not (left and right and NUMBER.fullmatch(left) and NUMBER.fullmatch(right)):
        return False
    if left.lstrip("-").isdigit() and right.lstrip("-").isdigit():
        return False
    # One engine's decimal average is cut at six places, where another's is rounded or a double.
    return math.isclose(float(left), float(right), rel_tol=1e-9, abs_tol=1.1e-6)
