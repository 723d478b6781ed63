"""Compares each of Spark's functions with Pelton's under `dialect = 'spark'`.

The inputs are the examples in Spark's own descriptions and a few more, and those with one argument
replaced: by null, an extreme number, punctuation, other scripts, or a time at which clocks change.
What has to do with times also runs in a zone with summer time. Each must give Spark's value or
an error, as the lists in docs/spark.md say. It needs Java and requirements-spark.txt.
"""

import argparse
import datetime
import logging
import math
import pickle
import re
import sys
import textwrap
from collections import defaultdict
from collections.abc import Iterator
from decimal import Decimal
from pathlib import Path
from typing import Any

from checks.written import start_spark
from harness.server import serve

MANUAL = Path(__file__).parents[2] / "docs/spark.md"
ZONES = ["UTC", "America/Los_Angeles"]
OF_TIME = re.compile(r"time|date|\d\d:\d\d|\d{4}-\d\d-\d\d", re.IGNORECASE)
VARYING = re.compile(
    r"\b(rand\w*|uniform|uuid|shuffle|now|curdate|current_\w+|localtime\w*|version|user|session_user"
    r"|monotonically\w+|spark_partition_id|input_file\w+|reflect|java_method|try_reflect)\b"
    r"|unix_timestamp\(\)|aes_encrypt\((?!.*ECB|.*unhex)|mode\(col, false\)",
    re.IGNORECASE,
)
PIECES = re.compile(r"""'(?:\\.|[^'\\])*'|"(?:\\.|[^"\\])*"|.""", re.DOTALL)
MORE_EXAMPLES = {
    "!=": ["SELECT 1 != 2, 1 != NULL"],
    "<>": ["SELECT 1 <> 2, 'a' <> NULL"],
    "||": ["SELECT 'a' || 1, 'a' || NULL, array(1) || array(2)"],
    "case": ["SELECT CASE 2 WHEN 1 THEN 'a' WHEN 2 THEN 'b' END"],
    "cast": [
        "SELECT cast(2.7 AS INT), cast(-2.7 AS INT), cast('1e2' AS DOUBLE), cast(2.5 AS DECIMAL)",
        "SELECT cast(TIMESTAMP '2024-03-10 02:30:00.25' - INTERVAL 2 HOUR AS STRING)",
        "SELECT cast(TIMESTAMP '2024-07-01 23:30:00' AS DATE)",
        "SELECT cast(DATE '2024-07-01' AS TIMESTAMP)",
        "SELECT cast(TIMESTAMP '2024-07-01 23:30:00' AS BIGINT), cast(86400 AS TIMESTAMP)",
    ],
    "date": ["SELECT date('2024-02-29'), date(TIMESTAMP '2024-02-29 23:00:00')"],
    "div": ["SELECT 7 div 2 + 1, -7 div 2, 7.5 div 2"],
    "get": ["SELECT array(1, 2)[0], map(1, 'a')[1], named_struct('a', array(3, 4)).a[1]"],
    "split": ["SELECT split('a,b,,', ',')", "SELECT split('abc', '')"],
    "string": ["SELECT string(1.50), string(true), string(DATE '2024-02-29')"],
    "overlay": ["SELECT overlay('Spark SQL', 'ANSI', 7, -1)"],
    "regexp_instr": ["SELECT regexp_instr('1a 2b', '[0-9](a|b)', 2)"],
    "unhex": ["SELECT unhex('4a6B')"],
    "bitmap_count": ["SELECT bitmap_count(X'F010')"],
    "timestamp": ["SELECT timestamp('2024-07-01 12:00:00'), timestamp('2024-07-01T12:00:00Z')"],
} | {
    name: [f"SELECT {name}('1')"]
    for name in ["bigint", "boolean", "double", "float", "int", "smallint", "tinyint"]
}
FAULTS_OF_SPARK: dict[str, list[list[Any]]] = {
    # It gives 0, because it takes the result for one that cannot be null.
    "SELECT element_at(array(1, 2, 3),CASE WHEN false THEN 2 END)": [[None]],
    # Its arithmetic wraps in these.
    "SELECT width_bucket(8.1,1e308, 5.7, 4)": [[5]],
    **{
        f"SELECT try_make_timestamp{kind}(2019, 6, 30, 23, 59,-2147483648)": [[None]]
        for kind in ["", "_ltz", "_ntz"]
    },
}
WHOLE_NUMBERS = ["0", "2147483647", "-2147483648", "9223372036854775807"]
FRACTIONS = ["0.0", "1e308", "-1e-300", "double('NaN')", "double('-Infinity')"]
TEXTS = ["", " a.b-c_d%e*f, (g)[h]$^+?|/ ", "İß ǆ Σας مرحبا é😀"]
# The hours that Los Angeles skips and repeats, and the ends of the calendar.
DAYS = ["2024-03-10", "2024-11-03", "0001-01-31", "9999-12-30"]
CLOCKS = [" 02:30:00", " 01:30:00", " 00:00:00", " 23:59:59.999999"]
# A number in these says how large the result is.
GROWING = re.compile(r"repeat|space|pad|sequence|range|stack|insert|randstr|sketch|top_k|format")
UNORDERED = {"collect_set", "map", "str_to_map", "transform_keys"}

Rows = list[list[Any]]
Answers = dict[str, dict[tuple[str, str], Rows]]
"""By function, then by zone and query. Queries on which Spark fails are left out."""


def examples(spark: Any, name: str) -> list[str]:
    lines = spark.sql(f"DESCRIBE FUNCTION EXTENDED `{name}`").collect()
    text = "\n".join(line[0] for line in lines)
    return re.findall(r"> (SELECT .*?);\n", text, re.DOTALL) + MORE_EXAMPLES.get(name, [])


def argument_places(query: str, name: str) -> Iterator[tuple[int, int]]:
    call = re.search(rf"\b{re.escape(name)}\(", query, re.IGNORECASE)
    if not call:
        return
    start, depth = call.end(), 0
    for piece in PIECES.finditer(query, start):
        depth += {"(": 1, ")": -1}.get(piece[0], 0)
        if depth < 0 or (depth == 0 and piece[0] == ","):
            yield start, piece.start()
            start = piece.end()
        if depth < 0:
            return


def variants(query: str, name: str) -> Iterator[str]:
    yield query
    for start, end in argument_places(query, name):
        argument = query[start:end].strip()
        others = [f"CASE WHEN false THEN {argument} END"] if argument else []
        if re.fullmatch(r"\d+(\.\d+)?", argument):
            extremes = FRACTIONS if "." in argument else WHOLE_NUMBERS
            others += [f"-{argument}", *extremes[: 1 if GROWING.search(name) else None]]
        elif time := re.fullmatch(r"(\w* ?)'\d{4}-\d\d-\d\d([ T][\d:.]+)?'", argument):
            times = map(str.__add__, DAYS, CLOCKS) if time[2] else DAYS
            others += [f"{time[1]}'{own}'" for own in times]
        elif re.fullmatch(r"'[^']*'", argument):
            others += [f"'Ünï 日本{argument[1:]}", *(f"'{text}'" for text in TEXTS)]
        yield from (query[:start] + other + query[end:] for other in others)


def plain(value: Any) -> Any:
    """A value of either engine, in a form that does not depend on the client."""
    if isinstance(value, dict):
        return [[plain(key), plain(item)] for key, item in value.items()]
    if hasattr(value, "asDict"):
        return [[key, plain(item)] for key, item in zip(value.__fields__, value, strict=True)]
    if type(value).__name__ == "MonthDayNano" and value.months == 0:
        return datetime.timedelta(days=value.days, microseconds=value.nanoseconds // 1000)
    if isinstance(value, list | tuple):
        return [plain(item) for item in value]
    if isinstance(value, datetime.datetime) and value.tzinfo:
        return value.astimezone(datetime.UTC).replace(tzinfo=None)
    if isinstance(value, bytearray):
        return bytes(value)
    kinds = int | float | Decimal | str | bytes | datetime.date | datetime.time | datetime.timedelta
    return value if value is None or isinstance(value, kinds) else str(value)


def same(a: Any, b: Any) -> bool:
    if isinstance(a, list) and isinstance(b, list):
        return len(a) == len(b) and all(map(same, a, b))
    if float in (type(a), type(b)) and all(isinstance(x, int | float | Decimal) for x in (a, b)):
        return math.isclose(a, b, rel_tol=1e-7, abs_tol=1e-12) or (a != a and b != b)
    return bool(a == b) and isinstance(a, bool) == isinstance(b, bool)


def ask_spark() -> Answers:
    spark = start_spark()
    spark.sparkContext.setLogLevel("OFF")
    logging.disable()
    answers: Answers = {}
    for (name,) in spark.sql("SHOW FUNCTIONS").collect():
        answers[name] = {}
        queries = [query for own in examples(spark, name) for query in variants(own, name)]
        for query in dict.fromkeys(queries):
            for zone in ZONES if OF_TIME.search(query) else ZONES[:1]:
                spark.conf.set("spark.sql.session.timeZone", zone)
                # Over a table of values it needs no job.
                table = "" if re.search(r"\bFROM\b", query, re.IGNORECASE) else " FROM VALUES (1)"
                try:
                    rows = spark.sql(query + table).collect()
                except Exception:
                    continue
                answers[name][zone, query] = [[plain(cell) for cell in row] for row in rows]
    return answers


def judge(name: str, query: str, theirs: Rows, cursor: Any) -> tuple[str, str]:
    """One of same, refused and differs, and what Pelton gave."""
    try:
        cursor.execute(query)
        columns = [column.to_pylist() for column in cursor.fetch_arrow_table().columns]
    except Exception as error:
        return "refused", str(error)
    ours = [plain(row) for row in zip(*columns, strict=True)]
    if name in UNORDERED:
        ours, theirs = (
            [[sorted(c or [], key=str) for c in row] for row in own] for own in (ours, theirs)
        )
    if VARYING.search(query):
        return "same" if len(ours) == len(theirs) else "differs", str(ours)
    if not re.search(r"ORDER BY [^()]*$", query, re.IGNORECASE):
        ours, theirs = (sorted(own, key=lambda row: list(map(str, row))) for own in (ours, theirs))
    return "same" if same(ours, theirs) else "differs", str(ours)


def compare(pelton: str, answers: Answers, verbose: bool) -> dict[str, list[str]]:
    """The functions that have each outcome, by their worst."""
    outcomes: dict[str, set[str]] = defaultdict(set)
    for zone in ZONES:
        flags = ["--gpu=off", "--conf=dialect=spark", f"--conf=timezone={zone}"]
        with serve(pelton, *flags) as server, server.connect() as link, link.cursor() as cursor:
            for name, queries in answers.items():
                for query, theirs in ((q, rows) for (z, q), rows in queries.items() if z == zone):
                    outcome, ours = judge(name, query, FAULTS_OF_SPARK.get(query, theirs), cursor)
                    outcomes[name].add(outcome)
                    if verbose and outcome != "same":
                        print(outcome, name, zone, query, theirs, ours, sep="\t")
    groups = defaultdict(list)
    for name in sorted(answers):
        own = outcomes[name]
        if own == {"refused"}:
            own.add("missing")
        ranks = ["differs", "missing", "refused", "same"]
        groups[next((rank for rank in ranks if rank in own), "untried")].append(name)
    return groups


def section(groups: dict[str, list[str]]) -> str:
    titles = {
        "same": "Spark's value for all inputs that were tried",
        "refused": "Spark's value for some, and an error for others",
        "missing": "Missing, or an error for all that were tried",
        "untried": "Not compared, for lack of an example that runs alone",
    }
    parts = (
        f"### {title} ({len(groups[key])})\n\n```text\n"
        f"{textwrap.fill(' '.join(groups[key]), 104, break_on_hyphens=False)}\n```\n"
        for key, title in titles.items()
        if groups[key]
    )
    return "\n".join(parts)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("pelton")
    parser.add_argument("answers", type=Path, help="a file that keeps Spark's answers between runs")
    parser.add_argument("--verbose", action="store_true", help="print each disagreement")
    parser.add_argument("--update", action="store_true", help="rewrite the manual's lists")
    arguments = parser.parse_args()
    if not arguments.answers.exists():
        arguments.answers.write_bytes(pickle.dumps(ask_spark()))
    answers = pickle.loads(arguments.answers.read_bytes())
    groups = compare(arguments.pelton, answers, arguments.verbose)
    print(f"{sum(map(len, answers.values()))} queries:", {k: len(v) for k, v in groups.items()})
    if groups["differs"]:
        sys.exit(f"error: not Spark's value: {' '.join(groups['differs'])}. See --verbose")
    manual = MANUAL.read_text()
    updated = manual[: manual.index("### Spark's value for all")] + section(groups)
    if arguments.update:
        MANUAL.write_text(updated)
    elif updated != manual:
        sys.exit("error: the lists in docs/spark.md are out of date. See --verbose and --update")


if __name__ == "__main__":
    main()
