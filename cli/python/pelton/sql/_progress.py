"""A bar in a notebook, for a query that takes a while."""

import sys
import time
from typing import Any

from pelton import _native

SECONDS_BEFORE_SHOWING = 1.0
SECONDS_BETWEEN_UPDATES = 0.25


def is_in_notebook() -> bool:
    ipython = sys.modules.get("IPython")
    return ipython is not None and hasattr(ipython.get_ipython(), "kernel")


class ProgressBar:
    def __init__(self, session: _native.Session) -> None:
        self._session = session
        self._start = time.monotonic()
        self._due = self._start + SECONDS_BEFORE_SHOWING if is_in_notebook() else float("inf")
        self._display: Any = None

    def __enter__(self) -> "ProgressBar":
        return self

    def __call__(self) -> None:
        now = time.monotonic()
        if now < self._due:
            return
        from IPython.display import HTML, display

        self._due = now + SECONDS_BETWEEN_UPDATES
        share = self._session.progress()
        value = f' value="{share:.3f}"' if share else ""
        bar = HTML(f"<progress{value}></progress> {now - self._start:.0f} s")
        if self._display is None:
            self._display = display(bar, display_id=True)
        else:
            self._display.update(bar)

    def __exit__(self, *error: object) -> None:
        if self._display is not None:
            self._display.update({"text/html": "", "text/plain": ""}, raw=True)
