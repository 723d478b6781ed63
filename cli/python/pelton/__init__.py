"""A SQL and DataFrame engine that runs its heavy stages on any GPU.

>>> import pelton
>>> pelton.Session().sql("SELECT 1 + 1 AS two").first()
Row(two=2)
"""

import importlib
from typing import TYPE_CHECKING

from pelton.errors import PeltonError

if TYPE_CHECKING:
    from pelton.sql import Column, DataFrame, Row, Session, Window, functions, types

    __version__: str
else:

    def __getattr__(name: str) -> object:
        # The command starts through this package, and must not wait for pyarrow.
        if name == "__version__":
            return importlib.import_module("pelton._native").VERSION
        if name not in __all__:
            raise AttributeError(f"module 'pelton' has no attribute '{name}'")
        return getattr(importlib.import_module("pelton.sql"), name)


__all__ = ["Column", "DataFrame", "PeltonError", "Row", "Session", "Window", "functions", "types"]
