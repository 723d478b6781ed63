"""Gives Spark's options of files the names and values that the engine takes."""

import os
import re
from collections.abc import Mapping
from typing import Self

from pelton.errors import SqlError
from pelton.sql._text import option

Path = str | os.PathLike[str]

_NAMES = {
    "charset": "encoding",
    "dateformat": "date_format",
    "header": "has_header",
    "nullvalue": "null_value",
    "sep": "delimiter",
    "timestampformat": "timestamp_format",
}
_LETTERS = {
    "yyyy": "%Y",
    "yy": "%y",
    "MMMM": "%B",
    "MMM": "%b",
    "MM": "%m",
    "M": "%-m",
    "dd": "%d",
    "d": "%-d",
    "HH": "%H",
    "H": "%-H",
    "hh": "%I",
    "h": "%-I",
    "mm": "%M",
    "ss": "%S",
    "SSS": "%3f",
    "SSSSSS": "%6f",
    "a": "%p",
    "XXX": "%:z",
    "Z": "%z",
}


def _strftime(pattern: str) -> str:
    def piece(found: re.Match[str]) -> str:
        if not found[0][0].isalpha():
            return (found[0].strip("'") or "'").replace("%", "%%")
        if found[0] not in _LETTERS:
            raise SqlError(f"'{found[0]}' in the pattern '{pattern}' is not supported for files")
        return _LETTERS[found[0]]

    return re.sub(r"'[^']*'|%|([A-Za-z])\1*", piece, pattern)


class WithOptions:
    """What a reader and a writer share. Keys are in any letter case, and None sets nothing."""

    def __init__(self) -> None:
        self._options: dict[str, str] = {}

    def option(self, key: str, value: object) -> Self:
        return self.options(**{key: value})

    def options(self, **options: object) -> Self:
        given = options.items()
        self._options |= {key.lower(): option(value) for key, value in given if value is not None}
        return self


def translated(options: Mapping[str, str], format: str) -> dict[str, str]:
    """The engine's own options pass as they are, and it refuses those that it lacks."""
    own = {"has_header": "false"} if format == "csv" else {}
    for key, value in options.items():
        is_pattern = key in ("dateformat", "timestampformat")
        own[_NAMES.get(key, key)] = _strftime(value) if is_pattern else value
    return own
