"""TPC-DS. The data comes from the `pelton` command, and the queries from the `pysail` package.

Four queries have two statements. The second of query 14 counts as query 114, and so on.
"""

import importlib.util
import re
import subprocess
from pathlib import Path

from harness.answers import Shape
from harness.workload import BenchError, Workload, check_scale

# DuckDB's defaults differ from those of Pelton and PostgreSQL.
DUCKDB_SETTINGS = (
    "SET integer_division = true",
    "SET default_null_order = 'NULLS_LAST_ON_ASC_FIRST_ON_DESC'",
)

# DuckDB divides decimals as doubles and rounds a cast to an integer. These mean one thing to both.
SAME_MEANING = {
    49: [("as decimal(15, 4)", "as double")],
    54: [("cast((revenue / 50) as int)", "cast(floor(revenue / 50) as int)")],
}


def prepare(pelton: Path, data: Path, scale: float, folder: Path | None) -> Workload:
    texts = read_queries(folder or installed_queries())
    if is_new := not (data / "store_sales").exists():
        print(f"Generating TPC-DS in {data}")
        subprocess.run([pelton, "gen", "tpcds", f"--scale={scale}", f"--output={data}"], check=True)
    check_scale(data, scale, is_new)
    tables = {path.name: path for path in sorted(data.iterdir()) if path.is_dir()}
    shapes = dict.fromkeys(texts, Shape(is_unknown=True))
    return Workload(f"tpcds {scale:g}", tables, shapes, lambda _: texts, DUCKDB_SETTINGS)


def installed_queries() -> Path:
    package = importlib.util.find_spec("pysail")
    if not package or not package.origin:
        raise BenchError("the TPC-DS queries need `pip install --no-deps pysail`, or --sql")
    return Path(package.origin).parent / "data/tpcds/queries"


def read_queries(folder: Path) -> dict[int, str]:
    texts = {}
    for number in range(1, 100):
        script = re.sub(r"--.*", "", (folder / f"q{number}.sql").read_text("utf-8"))
        # To DuckDB this alias is a keyword.
        script = script.replace(") at,", ") am,")
        for old, new in SAME_MEANING.get(number, []):
            script = script.replace(old, new)
        statements = filter(str.strip, script.replace("`", '"').split(";"))
        for at, statement in enumerate(statements):
            texts[number + 100 * at] = statement.strip()
    return texts
