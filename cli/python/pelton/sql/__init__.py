"""Sessions and DataFrames, under the names that `pyspark.sql` has."""

from pelton.sql import functions, types
from pelton.sql.column import Column
from pelton.sql.dataframe import DataFrame
from pelton.sql.group import GroupedData
from pelton.sql.row import Row
from pelton.sql.session import Session
from pelton.sql.window import Window, WindowSpec

SparkSession = Session

__all__ = [
    "Column",
    "DataFrame",
    "GroupedData",
    "Row",
    "Session",
    "SparkSession",
    "Window",
    "WindowSpec",
    "functions",
    "types",
]
