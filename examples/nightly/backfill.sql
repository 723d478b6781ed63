-- Computes one day again, such as after orders have been corrected by hand.
INSERT OVERWRITE shop.revenue PARTITION (day = $day)
SELECT region, amount FROM shop.revenue_now WHERE day = $day;
