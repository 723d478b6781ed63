"""Eight everyday jobs over the TPC-H tables. Each writes its result as Snappy Parquet."""

from dataclasses import replace
from pathlib import Path

from harness.answers import Shape
from harness.workload import Output, Workload
from workloads import tpch

TEXTS = {
    1: """-- The latest row for each key
        SELECT * FROM orders
        QUALIFY row_number() OVER (
            PARTITION BY o_custkey ORDER BY o_orderdate DESC, o_orderkey DESC) = 1""",
    2: """-- Sessions: a customer's orders that lie at most 30 days apart
        WITH gaps AS (
            SELECT o_custkey, o_orderkey, o_orderdate, o_totalprice,
                CASE WHEN o_orderdate <= lag(o_orderdate) OVER w + INTERVAL '30 days'
                    THEN 0 ELSE 1 END AS is_first
            FROM orders WINDOW w AS (PARTITION BY o_custkey ORDER BY o_orderdate, o_orderkey)
        ), numbered AS (
            SELECT *, sum(is_first) OVER (
                PARTITION BY o_custkey ORDER BY o_orderdate, o_orderkey) AS spree
            FROM gaps
        )
        SELECT o_custkey, CAST(spree AS BIGINT) AS spree, min(o_orderdate) AS began,
            max(o_orderdate) AS ended, count(*) AS purchases, sum(o_totalprice) AS spent
        FROM numbered GROUP BY o_custkey, numbered.spree""",
    3: """-- Running totals
        SELECT l_suppkey, l_shipdate, l_orderkey, l_linenumber, sum(l_extendedprice) OVER (
            PARTITION BY l_suppkey ORDER BY l_shipdate, l_orderkey, l_linenumber
            ROWS UNBOUNDED PRECEDING) AS sold
        FROM lineitem""",
    4: """-- A join that enriches, written in partitions
        SELECT l_orderkey, l_linenumber, l_partkey, l_quantity,
            l_extendedprice * (1 - l_discount) AS revenue, o_orderdate, o_orderpriority,
            c_mktsegment, n_name, extract(year FROM o_orderdate) AS order_year
        FROM lineitem JOIN orders ON l_orderkey = o_orderkey JOIN customer ON o_custkey = c_custkey
            JOIN nation ON c_nationkey = n_nationkey""",
    5: """-- A full sort
        SELECT * FROM lineitem ORDER BY l_shipdate, l_orderkey, l_linenumber""",
    6: """-- Cleaning text
        SELECT o_orderkey, 'ORD-' || lpad(CAST(o_orderkey AS VARCHAR), 10, '0') AS reference,
            CAST(split_part(o_clerk, '#', 2) AS INT) AS clerk,
            lower(split_part(o_orderpriority, '-', 2)) AS urgency,
            upper(trim(regexp_replace(replace(o_comment, '-', ' '), '[^a-z]+', ' ', 'g'))) AS note
        FROM orders""",
    7: """-- A rollup
        SELECT p_mfgr, p_brand, p_type, ship_year, count(*) AS items, sum(l_quantity) AS units,
            sum(l_extendedprice * (1 - l_discount)) AS revenue
        FROM (SELECT *, extract(year FROM l_shipdate) AS ship_year FROM lineitem) AS shipped
            JOIN part ON l_partkey = p_partkey
        GROUP BY ROLLUP (p_mfgr, p_brand, p_type, ship_year)""",
    8: """-- Percentiles by key. Quarters of a cent are rounded to the same values everywhere
        SELECT l_suppkey, round(median(price), 4) AS middle,
            round(percentile_cont(0.75) WITHIN GROUP (ORDER BY price), 4) AS high,
            count(DISTINCT l_partkey) AS parts
        FROM (SELECT *, CAST(l_extendedprice AS DOUBLE) AS price FROM lineitem) AS priced
        GROUP BY l_suppkey""",
}

OUTPUTS = dict.fromkeys(TEXTS, Output()) | {
    4: Output(partitioned_by="order_year"),
    5: Output(is_sorted=True),
}


def prepare(pelton: Path, data: Path, scale: float) -> Workload:
    return replace(
        tpch.prepare(pelton, data, scale, seed=0),
        name=f"batch {scale:g}",
        shapes=dict.fromkeys(TEXTS, Shape()),
        texts=lambda _: TEXTS,
        outputs=OUTPUTS,
    )
