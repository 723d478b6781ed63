"""Prints docs/function-list.md, from an executable's functions and the rewrites of Spark's."""

import re
import subprocess
import sys
import textwrap
from pathlib import Path

REWRITES = Path(__file__).parent.parent / "engine/sql/src/spark/rewrites.txt"
# Only the engine's own respellings call these.
INTERNAL = re.compile(r"ordered_.*|spark_.*|.*cast_to_interval")
INTRODUCTION = """\
# List of functions

`bench/function_list.py` makes this page from the code. `SHOW FUNCTIONS LIKE 'name'` describes a
function of the first three lists and its arguments. Where Spark has a function of the same name,
[its dialect](spark.md#the-dialect) gives it Spark's meaning. The functions that
[read files](files.md) or [make rows](spark.md#sparks-sql) have their own pages, and so does the
list of those that [run on the GPU](gpu.md#functions).
"""


def page(pelton: str) -> str:
    query = "SELECT DISTINCT function_type, routine_name FROM information_schema.routines"
    command = [pelton, "sql", "--gpu=off", "--format=csv", "-e", query]
    rows = [line.split(",") for line in subprocess.check_output(command, text=True).splitlines()]
    lists = {
        f"{kind.capitalize()} functions": {name for own, name in rows if own == kind}
        for kind in ["SCALAR", "AGGREGATE", "WINDOW"]
    }
    heads = re.findall(r"^[a-z][\w ]*", REWRITES.read_text(), re.MULTILINE)
    lists["Further functions of Spark"] = set(" ".join(heads).split()).difference(*lists.values())
    sections = [INTRODUCTION]
    for title, names in lists.items():
        shown = sorted(name for name in names if not INTERNAL.fullmatch(name))
        sections.append(f"## {title}\n\n```text\n{textwrap.fill(' '.join(shown), 100)}\n```\n")
    return "\n".join(sections)


if __name__ == "__main__":
    print(page(sys.argv[1]), end="")
