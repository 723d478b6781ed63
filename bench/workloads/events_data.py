"""Generates a month of a web shop's events, and its products.

Every value is a hash of a row number, so the files do not depend on the number of cores. Users,
pages and products follow power laws, and their keys are spread over all 64 bits.
"""

import os
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import duckdb

from harness.workload import literal

ROWS_PER_FILE = 3_125_000
START = "2025-03-01"
DAYS = 30
COUNTRIES = ["US", "IN", "BR", "DE", "JP", "GB", "FR", "MX", "ID", "NG", "KR", "ES", "PL", "KE"]
DEVICES = ["phone", "desktop", "tablet", "tv"]
WORDS = [
    *("order", "late", "refund", "broken", "size", "colour", "delivery", "thanks", "missing"),
    *("invoice", "coupon", "expired", "payment", "declined", "address", "wrong", "great", "slow"),
    *("return", "label", "battery", "charger", "screen", "warranty", "please", "urgent", "gift"),
    *("damaged", "parcel", "tracking", "password", "account", "größe", "livré", "配送", "envío"),
]

MACROS = """
CREATE MACRO bits(n, salt) AS hash(n::UBIGINT * 64 + salt);
CREATE MACRO below(n, salt, bound) AS (bits(n, salt) % bound::UBIGINT)::BIGINT;
CREATE MACRO uniform(n, salt) AS (bits(n, salt) >> 11)::DOUBLE / 9007199254740992;
CREATE MACRO skewed(n, salt, bound, power) AS floor(bound * pow(uniform(n, salt), power))::BIGINT;
CREATE MACRO sparse(n, salt) AS (bits(n, salt) >> 1)::BIGINT * (1 - 2 * below(n, salt, 2));
"""


def generate(data: Path, rows: int) -> None:
    """Writes `events` and `products`, under other names until both are whole."""
    data.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".unfinished-", dir=data) as name:
        staging = Path(name)
        files = {staging / "products/part-00000.parquet": _products(rows)}
        for number, first in enumerate(range(0, rows, ROWS_PER_FILE)):
            query = _events(rows, first, min(rows, first + ROWS_PER_FILE))
            files[staging / f"events/part-{number:05}.parquet"] = query
        write_files(files)
        for table in ("products", "events"):
            (staging / table).rename(data / table)


def write_files(queries: dict[Path, str]) -> None:
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        list(pool.map(_write, queries, queries.values()))


def _write(path: Path, query: str) -> None:
    path.parent.mkdir(exist_ok=True)
    with duckdb.connect(config={"threads": 1}) as connection:
        connection.execute("SET enable_progress_bar = false;" + MACROS)
        connection.execute(f"COPY ({query}) TO {literal(path)} (COMPRESSION snappy)")


def _product_count(rows: int) -> int:
    return max(100, rows // 100)


def _word(of: str, salt: int) -> str:
    return f"{WORDS}[1 + below({of}, {salt}, {len(WORDS)})]"


def _products(rows: int) -> str:
    return f"""
        SELECT sparse(n, 3) AS product_id,
            concat_ws(' ', {_word("n", 40)}, {_word("n", 41)}, 'model', n) AS name,
            'category-' || skewed(n, 42, 200, 2) AS category,
            CASE WHEN below(n, 43, 10) > 0 THEN 'brand-' || skewed(n, 44, 5000, 3) END AS brand,
            0.05 + 0.4 * uniform(n, 45) AS margin
        FROM range({_product_count(rows)}) AS numbers(n)"""


def _events(rows: int, first: int, end: int) -> str:
    users, pages = max(100, rows // 10), max(100, rows // 50)
    microseconds_per_row = DAYS * 86_400_000_000 // rows
    rows_per_half_hour = max(1, rows // (DAYS * 48))
    sentence = ", ".join(_word("n", salt) for salt in range(24, 36))
    return f"""
        WITH mixed AS (
            -- A visit is about eight events of one user, among those of other visits.
            SELECT n, (n + below(n, 4, {rows_per_half_hour})) // 8 AS visit,
                below(n, 5, 100) AS kind, skewed(n, 6, {pages}, 5) AS page
            FROM range({first}, {end}) AS numbers(n)
        ), visits AS (
            SELECT *, skewed(visit, 7, {users}, 3) AS person FROM mixed
        )
        SELECT sparse(n, 0) AS event_id,
            TIMESTAMP '{START}' + to_microseconds(n * {microseconds_per_row} + below(n, 8, 5000000))
                AS ts,
            CASE WHEN below(visit, 9, 100) >= 4 THEN sparse(person, 1) END AS user_id,
            sparse(visit, 2) AS session_id,
            CASE WHEN kind < 62 THEN 'view' WHEN kind < 82 THEN 'click' WHEN kind < 89 THEN 'search'
                WHEN kind < 97 THEN 'cart' ELSE 'purchase' END AS event_type,
            concat('https://shop.example.com/catalog/', {_word("page", 10)}, '/',
                {_word("page", 11)}, '-', {_word("page", 12)}, '/item-', page, '?variant=',
                hex(bits(page, 13))) AS url,
            CASE WHEN below(visit, 14, 10) < 4 THEN concat('https://site-',
                skewed(visit, 15, 20000, 4), '.example.org/articles/reviews?campaign=spring') END
                AS referrer,
            concat('Mozilla/5.0 (Linux; Android ', 8 + below(person, 16, 8),
                ') AppleWebKit/537.36 (KHTML, like Gecko) Chrome/', 140 - skewed(person, 17, 60, 3),
                '.0.0.0 Safari/537.36') AS user_agent,
            CASE WHEN below(n, 18, 10) < 3 THEN concat_ws(' ', {sentence}, 'ref', n) END AS message,
            CASE WHEN below(person, 19, 50) > 0
                THEN {COUNTRIES}[1 + skewed(person, 20, {len(COUNTRIES)}, 2)] END AS country,
            {DEVICES}[1 + skewed(visit, 21, {len(DEVICES)}, 2)] AS device,
            -- One product in 21 is no longer listed.
            CASE WHEN kind >= 30 THEN sparse(skewed(n, 22, {_product_count(rows)} * 1.05, 4), 3) END
                AS product_id,
            CASE WHEN kind >= 89 THEN 1 + 900 * pow(uniform(n, 23), 4) END AS price,
            CASE WHEN kind >= 89 THEN 1 + skewed(n, 36, 9, 4) END::INTEGER AS quantity,
            CASE WHEN below(n, 37, 20) > 0 THEN 5 - 120 * ln(1 - uniform(n, 38)) END::FLOAT
                AS latency_ms,
            CASE WHEN kind < 62 THEN uniform(n, 39)::FLOAT END AS scroll_depth,
            [200, 304, 404, 500][1 + skewed(n, 46, 4, 12)]::SMALLINT AS status,
            below(visit, 47, 100) < 3 AS is_bot
        FROM visits"""
