"""The `pelton` command."""

import os
import signal
import sys

from pelton import _native


def program() -> str:
    """The command as it was installed, which starts workers and compilers."""
    import importlib.metadata

    files = importlib.metadata.files("pelton") or []
    paths = (os.path.abspath(str(file.locate())) for file in files if file.name == "pelton")
    return next(filter(os.path.isfile, paths), "pelton")


def main(own: str | None = None) -> None:
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    _native.run_command(own or os.path.abspath(sys.argv[0]), ["pelton", *sys.argv[1:]])


if __name__ == "__main__":
    main(program())
