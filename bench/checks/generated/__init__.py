"""The tables, queries and judges of `random_sql.py`."""
