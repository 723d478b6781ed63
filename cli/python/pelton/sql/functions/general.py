"""Literals, conditions, orders and calls by name."""

import re
from typing import Any, TypeVar

from pelton.sql import _text
from pelton.sql.column import (
    Column,
    ColumnOrName,
    cases,
    col,
    listed,
    template,
    to_column,
    to_columns,
)
from pelton.sql.functions._declaring import Text, of_column, of_many, of_nothing, of_two, sql

current_catalog = of_nothing("current_catalog")
current_database = of_nothing("current_database")
current_schema = of_nothing("current_schema")
monotonically_increasing_id = of_nothing("monotonically_increasing_id")
version = of_nothing("version")
uuid = of_nothing("uuid")

isnan = of_column("isnan")
isnull = of_column("isnull")
isnotnull = of_column("isnotnull")
nullifzero = of_column("nullifzero")
zeroifnull = of_column("zeroifnull")
typeof = of_column("typeof")

equal_null = of_two("equal_null")
ifnull = of_two("ifnull")
nanvl = of_two("nanvl")
nullif = of_two("nullif")
nvl = of_two("nvl")

coalesce = of_many("coalesce")
greatest = of_many("greatest")
least = of_many("least")


@sql
def nvl2(col1: ColumnOrName, col2: ColumnOrName, col3: ColumnOrName) -> Column: ...


@sql
def assert_true(col: ColumnOrName, errMsg: Text = None) -> Column: ...


@sql
def raise_error(errMsg: Text) -> Column: ...


Frame = TypeVar("Frame")

column = col


def expr(str: str) -> Column:
    """An expression in SQL. In a select list it can have an alias, or be such as `*`."""
    text = str.strip()
    if re.fullmatch(r"(\w+\.)*\*", text):
        return col(text)
    # The line break ends a comment.
    end = "\n" if "--" in text else ""
    made = Column([f"({text}{end})"], text)
    made._item, made._heading = text + end, ""
    return made


def input_file_name() -> Column:
    return Column([lambda scope: scope.file_name()], "input_file_name()")


def when(condition: Column, value: Any) -> Column:
    if not isinstance(condition, Column):
        raise TypeError("a condition must be a Column")
    return cases([template("WHEN {} THEN {}", condition, value)])


def broadcast(df: Frame) -> Frame:
    """It has no effect, since the planner decides by the sizes of the tables."""
    return df


def call_function(funcName: str, *cols: ColumnOrName) -> Column:
    """Any function that SQL has."""
    function = Column([_text.dotted(funcName.lower())], funcName)
    return template("{}({})", function, listed(to_columns(cols)))


call_udf = call_function


def asc(col: ColumnOrName) -> Column:
    return to_column(col).asc()


def asc_nulls_first(col: ColumnOrName) -> Column:
    return to_column(col).asc_nulls_first()


def asc_nulls_last(col: ColumnOrName) -> Column:
    return to_column(col).asc_nulls_last()


def desc(col: ColumnOrName) -> Column:
    return to_column(col).desc()


def desc_nulls_first(col: ColumnOrName) -> Column:
    return to_column(col).desc_nulls_first()


def desc_nulls_last(col: ColumnOrName) -> Column:
    return to_column(col).desc_nulls_last()


# fmt: off
__all__ = [
    "asc", "asc_nulls_first", "asc_nulls_last", "assert_true", "broadcast", "call_function",
    "call_udf", "coalesce", "column", "current_catalog", "current_database", "current_schema",
    "desc", "desc_nulls_first", "desc_nulls_last", "equal_null", "expr", "greatest", "ifnull",
    "input_file_name", "isnan", "isnotnull", "isnull", "least", "monotonically_increasing_id",
    "nanvl", "nullif", "nullifzero", "nvl", "nvl2", "raise_error", "typeof", "uuid", "version",
    "when", "zeroifnull",
]
# fmt: on
