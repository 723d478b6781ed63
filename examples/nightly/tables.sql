-- The tables of night.sql. Running this again changes nothing.
CREATE DATABASE IF NOT EXISTS shop;

CREATE TABLE IF NOT EXISTS shop.orders (
    id BIGINT NOT NULL,
    customer BIGINT NOT NULL,
    amount DECIMAL(12, 2),
    day DATE NOT NULL,
    received DATE NOT NULL COMMENT 'The night whose file had this version of the order'
) USING delta PARTITIONED BY (day);

CREATE TABLE IF NOT EXISTS shop.customers (
    id BIGINT NOT NULL,
    region STRING,
    valid_from DATE NOT NULL,
    valid_to DATE COMMENT 'The first day on which the row no longer holds'
) USING delta;

CREATE TABLE IF NOT EXISTS shop.revenue (region STRING, amount DECIMAL(18, 2), day DATE)
USING parquet PARTITIONED BY (day);

-- An order counts for the region that its customer was in on its day.
CREATE VIEW IF NOT EXISTS shop.revenue_now AS
SELECT c.region, sum(o.amount) AS amount, o.day
FROM shop.orders o
LEFT JOIN shop.customers c
    ON c.id = o.customer AND o.day >= c.valid_from AND (c.valid_to IS NULL OR o.day < c.valid_to)
GROUP BY c.region, o.day;
