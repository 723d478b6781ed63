"""The events workload: seven questions of web analytics. Its scale is in millions of rows."""

import random
from datetime import date, timedelta
from pathlib import Path

import duckdb

from harness.answers import Shape
from harness.workload import BenchError, Workload
from workloads.events_data import COUNTRIES, START, WORDS, generate

SHAPES = {
    1: Shape(order=(0,)),
    2: Shape(order=(1, 0), inexact=(2,)),
    3: Shape(order=(0,)),
    4: Shape(order=(0,), inexact=(3, 4)),
    5: Shape(order=(1, 0), inexact=(2,)),
    6: Shape(order=(0,)),
    7: Shape(order=(0,), inexact=(2,)),
}


def prepare(data: Path, scale: float, seed: int) -> Workload:
    rows = round(scale * 1_000_000)
    if rows < 1000:
        raise BenchError("the events workload needs a scale of at least 0.001")
    if not (data / "events").exists():
        print(f"Generating {rows:,} events in {data}")
        generate(data, rows)
    with duckdb.connect() as connection:
        files = str(data / "events" / "*.parquet")
        [(found,)] = connection.execute("SELECT count(*) FROM read_parquet(?)", [files]).fetchall()
    if found != rows:
        raise BenchError(f"the scale asks for {rows:,} events, but {data} has {found:,}")
    tables = {table: data / table for table in ("events", "products")}
    return Workload(f"events {scale:g}", tables, SHAPES, lambda number: texts(seed, number))


def texts(seed: int, number: int) -> dict[int, str]:
    dice = random.Random(f"{seed} {number}")
    # Only pass 0 starts on the first day, and only it searches for the first word.
    first_day = date.fromisoformat(START) + timedelta(dice.randint(1, 5) if number else 0)
    phrase = f"{dice.choice(WORDS[1:]) if number else WORDS[0]} {dice.choice(WORDS)}"

    def days(count: int, ts: str = "ts") -> str:
        start, end = (f"TIMESTAMP '{first_day + timedelta(n)} 00:00:00'" for n in (0, count))
        return f"{ts} >= {start} AND {ts} < {end}"

    return {
        1: f"""-- Distinct users by day
            SELECT CAST(ts AS DATE) AS event_day, count(DISTINCT user_id) AS users
            FROM events WHERE {days(25)} AND NOT is_bot
            GROUP BY event_day ORDER BY event_day""",
        2: f"""-- Top pages
            SELECT url, count(*) AS views, avg(scroll_depth) AS depth
            FROM events
            WHERE {days(25)} AND event_type = 'view' AND country <> '{dice.choice(COUNTRIES[4:])}'
            GROUP BY url ORDER BY views DESC, url LIMIT 20""",
        3: f"""-- Substring search
            SELECT country, count(*) AS mentions, min(event_id) AS example
            FROM events WHERE message LIKE '%{phrase}%'
            GROUP BY country ORDER BY country NULLS LAST""",
        4: f"""-- Time buckets
            SELECT date_trunc('hour', ts) AS bucket, count(*) AS requests,
                sum(CASE WHEN status >= 400 THEN 1 ELSE 0 END) AS errors,
                avg(latency_ms) AS latency, sum(price) AS amount
            FROM events WHERE {days(25)}
            GROUP BY bucket ORDER BY bucket""",
        5: f"""-- A group for each user
            SELECT user_id, count(*) AS actions, sum(price * quantity) AS amount, max(ts) AS seen
            FROM events WHERE {days(25)} AND user_id IS NOT NULL
            GROUP BY user_id ORDER BY actions DESC, user_id LIMIT 100""",
        6: f"""-- A funnel by self-join
            SELECT carts.device, count(DISTINCT carts.user_id) AS shoppers,
                count(DISTINCT purchases.user_id) AS buyers
            FROM events AS carts LEFT JOIN events AS purchases
                ON purchases.user_id = carts.user_id AND purchases.event_type = 'purchase'
                AND {days(8, "purchases.ts")} AND purchases.ts > carts.ts
                AND purchases.ts <= carts.ts + INTERVAL '{dice.randint(20, 60)} minutes'
            WHERE carts.event_type = 'cart' AND {days(7, "carts.ts")}
            GROUP BY carts.device ORDER BY carts.device""",
        7: f"""-- A lookup join
            SELECT category, count(*) AS interactions, sum(price * quantity * margin) AS profit
            FROM events JOIN products ON events.product_id = products.product_id
            WHERE {days(25)} AND brand <> 'brand-{dice.randint(0, 99)}'
            GROUP BY category ORDER BY category""",
    }
