"""Groups URLs by the host that a regular expression captures. Its scale is in millions of rows."""

from pathlib import Path

from harness.answers import Shape
from harness.workload import Workload, check_scale
from workloads.events_data import ROWS_PER_FILE, WORDS, write_files


def prepare(data: Path, scale: float) -> Workload:
    if is_new := not (data / "urls").exists():
        print(f"Generating URLs in {data}")
        data.mkdir(parents=True, exist_ok=True)
        generate(data / ".unfinished", round(scale * 1_000_000))
        (data / ".unfinished").rename(data / "urls")
    check_scale(data, scale, is_new)
    return Workload(f"urls {scale:g}", {"urls": data / "urls"}, {1: Shape(order=(1, 0))}, texts)


def generate(folder: Path, rows: int) -> None:
    word = f"{WORDS}[1 + below(n, 3, {len(WORDS)})]"
    columns = f"""concat(['http://', 'https://', 'https://www.'][1 + below(n, 1, 3)], 'site-',
        skewed(n, 2, 100000, 4), '.example.org/', {word}, '/item-', below(n, 4, 1000000),
        '?ref=', hex(bits(n, 5))) AS url"""
    files = {}
    for number, first in enumerate(range(0, rows, ROWS_PER_FILE)):
        numbers = f"range({first}, {min(rows, first + ROWS_PER_FILE)}) AS numbers(n)"
        files[folder / f"part-{number:05}.parquet"] = f"SELECT {columns} FROM {numbers}"
    write_files(files)


def texts(number: int) -> dict[int, str]:
    return {
        1: rf"""
            SELECT regexp_replace(url, '^https?://(?:www\.)?([^/]+)/.*$', '\1') AS host,
                count(*) AS visits
            FROM urls GROUP BY host ORDER BY visits DESC, host LIMIT {20 + number}"""
    }
