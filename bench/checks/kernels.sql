-- Queries over the TPC-H tables that need the kernels which its own 22 do not. None has a float.
-- They read few rows, so that a simulator can run them.
CREATE VIEW few_orders AS FROM orders WHERE o_custkey < 12;
SELECT o_orderkey, rank() OVER w, ntile(3) OVER w, lag(o_clerk) OVER w, sum(o_totalprice) OVER w,
    max(o_totalprice) OVER (w ROWS BETWEEN 2 PRECEDING AND 1 FOLLOWING),
    count(*) OVER (PARTITION BY o_custkey ORDER BY o_orderdate RANGE INTERVAL '90 days' PRECEDING)
FROM few_orders WINDOW w AS (PARTITION BY o_custkey ORDER BY o_orderdate, o_orderkey);
SELECT o_custkey, o_orderkey FROM few_orders
QUALIFY row_number() OVER (PARTITION BY o_custkey ORDER BY o_totalprice DESC, o_orderkey) <= 2;
SELECT p_mfgr, p_brand, grouping(p_brand), count(DISTINCT p_size), count(DISTINCT p_type)
FROM part GROUP BY ROLLUP (p_mfgr, p_brand);
SELECT o_orderpriority, median(o_totalprice), first_value(o_clerk ORDER BY o_orderkey DESC)
FROM few_orders GROUP BY o_orderpriority;
SELECT upper(c_comment) || '-' || lpad(c_custkey::VARCHAR, 9, 'é'), replace(c_address, 'a', 'ß'),
    split_part(c_phone, '-', 2)::INT, (c_acctbal::VARCHAR)::DECIMAL(12, 1), reverse(c_name),
    regexp_replace(c_comment, '(\w+) (\w+)', '\2 \1', 'g'), c_comment ~ 'ly\.? '
FROM customer WHERE c_custkey < 40;
SELECT o_orderkey, (o_orderdate::VARCHAR)::DATE,
    extract(hour FROM o_orderdate::TIMESTAMP AT TIME ZONE 'UTC' AT TIME ZONE 'Europe/Oslo')
FROM few_orders;
SELECT ps_partkey, ps_comment FROM partsupp ORDER BY ps_availqty, ps_partkey, ps_suppkey OFFSET 500;
