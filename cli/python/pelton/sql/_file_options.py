"""Gives Spark's options of files the names and values that the engine takes."""

import os
from collections.abc import Mapping
from typing import Self

from pelton import _native
from pelton.sql._text import option

Path = str | os.PathLike[str]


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
    return own | dict(filter(None, map(_native.file_option, options, options.values())))
