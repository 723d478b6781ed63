-- Takes in the raw files of one night. Running a night again changes nothing.
USE shop;

-- A customer who has moved gets a new row, and the old one ends. The second half of the source has no
-- key, so it matches nothing and is inserted.
WITH tonight AS (FROM 'examples/nightly/raw/${night}/customers.csv')
MERGE INTO customers t
USING (
    SELECT id AS key, id, region FROM tonight
    UNION ALL
    SELECT NULL, n.id, n.region
    FROM tonight n JOIN customers c ON c.id = n.id AND c.valid_to IS NULL
    WHERE c.region <> n.region AND c.valid_from < $night
) s
ON t.id = s.key AND t.valid_to IS NULL
WHEN MATCHED AND t.region <> s.region AND t.valid_from < $night THEN UPDATE SET valid_to = $night
WHEN NOT MATCHED THEN INSERT (id, region, valid_from) VALUES (s.id, s.region, $night);

-- An order can come days late, or come again with another customer or amount. The last line for each
-- counts. It keeps the day on which it was first placed.
MERGE INTO orders t
USING (
    SELECT id, customer, amount, day, CAST($night AS DATE) AS received
    FROM 'examples/nightly/raw/${night}/orders.csv'
    QUALIFY row_number() OVER (PARTITION BY id ORDER BY line DESC) = 1
) s
ON t.id = s.id
WHEN MATCHED AND s.received >= t.received THEN
    UPDATE SET customer = s.customer, amount = s.amount, received = s.received
WHEN NOT MATCHED THEN INSERT *;

-- Only the days that tonight's orders belong to are computed again.
SET write.overwrite_partitions = true;
INSERT OVERWRITE revenue PARTITION (day)
SELECT * FROM revenue_now WHERE day IN (SELECT day FROM orders WHERE received = $night);
