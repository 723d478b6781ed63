"""Runs the examples in the docstrings of the installed PySpark on Pelton's Python package.

An example counts if it shows an output and PySpark's own tests do not skip it. It passes if Pelton
prints that output, apart from white space, as those tests allow.
"""

import argparse
import ast
import doctest
import importlib.util
import sys
import types
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pelton.sql

SOURCES = {"DataFrame": "dataframe.py", "Column": "column.py", "functions": "functions/builtin.py"}
LEAST_SHARE = 0.5


class Tally(doctest.DocTestRunner):
    def __init__(self, is_verbose: bool) -> None:
        super().__init__(verbose=False, optionflags=doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE)
        self.is_verbose = is_verbose
        self.passed = self.differing = self.refused = 0

    def report_success(self, out: Any, test: Any, example: doctest.Example, got: str) -> None:
        self.passed += bool(example.want)

    def report_failure(self, out: Any, test: Any, example: doctest.Example, got: str) -> None:
        self.differing += bool(example.want)
        if self.is_verbose:
            out(f"DIFFERS {test.name}: {example.source}{example.want}but\n{got}\n")

    def report_unexpected_exception(
        self, out: Any, test: Any, example: doctest.Example, exc_info: Any
    ) -> None:
        self.refused += bool(example.want)
        if self.is_verbose:
            out(f"FAILS {test.name}: {exc_info[1]!r}\n")


def docstrings(source: Path) -> Iterator[tuple[str, str]]:
    for node in ast.walk(ast.parse(source.read_text())):
        if isinstance(node, ast.FunctionDef | ast.ClassDef) and (text := ast.get_docstring(node)):
            yield node.name, text


def stand_in_for_pyspark() -> None:
    top = types.ModuleType("pyspark")
    vars(top).update(sql=pelton.sql, Row=pelton.sql.Row, __path__=[])
    sys.modules["pyspark"] = top
    for name, module in list(sys.modules.items()):
        if name.startswith("pelton.sql"):
            sys.modules[name.replace("pelton", "pyspark", 1)] = module


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--verbose", action="store_true", help="print what does not pass")
    is_verbose = parser.parse_args().verbose
    installed = importlib.util.find_spec("pyspark")
    if not installed or not installed.origin:
        sys.exit("error: pyspark is not installed")
    folder = Path(installed.origin).parent / "sql"
    stand_in_for_pyspark()

    passed = total = 0
    for title, file in SOURCES.items():
        tally = Tally(is_verbose)
        for name, text in docstrings(folder / file):
            with pelton.sql.Session("local[2]", {"gpu.mode": "off"}) as spark:
                # PySpark runs them among their module's names.
                names = {**(vars(pelton.sql.functions) if title == "functions" else {})}
                names.update(spark=spark, Row=pelton.sql.Row)
                tally.run(doctest.DocTestParser().get_doctest(text, names, name, None, None))
        count = tally.passed + tally.differing + tally.refused
        print(f"{title}: {tally.passed} of {count} pass, {tally.differing} print something else")
        passed, total = passed + tally.passed, total + count
    print(f"In all: {passed} of {total}, or {passed / total:.0%}")
    if passed < LEAST_SHARE * total:
        sys.exit("error: fewer than half pass")


if __name__ == "__main__":
    main()
