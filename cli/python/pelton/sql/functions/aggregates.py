"""Aggregates, and the functions of windows."""

from typing import Any

from pelton.sql.column import Column, ColumnOrName, call, listed, template, to_column, to_columns
from pelton.sql.functions._declaring import Text, of_column, of_many, of_nothing, of_two, sql

cume_dist = of_nothing("CUME_DIST")
dense_rank = of_nothing("DENSE_RANK")
percent_rank = of_nothing("PERCENT_RANK")
rank = of_nothing("RANK")
row_number = of_nothing("row_number")

array_agg = of_column("collect_list")
avg = of_column("avg")
bit_and = of_column("bit_and")
bit_or = of_column("bit_or")
bit_xor = of_column("bit_xor")
bool_and = of_column("bool_and")
bool_or = of_column("bool_or")
collect_list = of_column("collect_list")
collect_set = of_column("collect_set")
count_if = of_column("count_if")
every = of_column("every")
grouping = of_column("grouping")
kurtosis = of_column("kurtosis")
max = of_column("max")
mean = of_column("avg")
median = of_column("median")
min = of_column("min")
skewness = of_column("skewness")
some = of_column("some")
std = of_column("std")
stddev = of_column("stddev")
stddev_pop = of_column("stddev_pop")
stddev_samp = of_column("stddev_samp")
sum = of_column("sum")
try_avg = of_column("try_avg")
try_sum = of_column("try_sum")
var_pop = of_column("var_pop")
var_samp = of_column("var_samp")
variance = of_column("variance")

corr = of_two("corr")
covar_pop = of_two("covar_pop")
covar_samp = of_two("covar_samp")

grouping_id = of_many("grouping_id")


@sql
def approx_percentile(
    col: ColumnOrName, percentage: Any, accuracy: int | Column = 10000
) -> Column: ...


@sql
def percentile_approx(
    col: ColumnOrName, percentage: Any, accuracy: int | Column = 10000
) -> Column: ...


@sql
def percentile(
    col: ColumnOrName, percentage: Any, frequency: int | Column | None = None
) -> Column: ...


@sql
def listagg(col: ColumnOrName, delimiter: Text = None) -> Column: ...


@sql
def string_agg(col: ColumnOrName, delimiter: Text = None) -> Column: ...


@sql
def max_by(col: ColumnOrName, ord: ColumnOrName) -> Column: ...


@sql
def min_by(col: ColumnOrName, ord: ColumnOrName) -> Column: ...


@sql
def mode(col: ColumnOrName, deterministic: bool | Column | None = None) -> Column: ...


@sql
def ntile(n: int | Column) -> Column: ...


@sql
def regr_avgx(y: ColumnOrName, x: ColumnOrName) -> Column: ...


@sql
def regr_avgy(y: ColumnOrName, x: ColumnOrName) -> Column: ...


@sql
def regr_count(y: ColumnOrName, x: ColumnOrName) -> Column: ...


@sql
def regr_intercept(y: ColumnOrName, x: ColumnOrName) -> Column: ...


@sql
def regr_r2(y: ColumnOrName, x: ColumnOrName) -> Column: ...


@sql
def regr_slope(y: ColumnOrName, x: ColumnOrName) -> Column: ...


@sql
def regr_sxx(y: ColumnOrName, x: ColumnOrName) -> Column: ...


@sql
def regr_sxy(y: ColumnOrName, x: ColumnOrName) -> Column: ...


@sql
def regr_syy(y: ColumnOrName, x: ColumnOrName) -> Column: ...


def count(col: ColumnOrName) -> Column:
    column = to_column(col)
    return call("count", [1 if column._name == "*" and column._expand else column])


def count_distinct(col: ColumnOrName, *cols: ColumnOrName) -> Column:
    return template("count(DISTINCT {})", listed(to_columns([col, *cols])))


countDistinct = count_distinct


def sum_distinct(col: ColumnOrName) -> Column:
    return template("sum(DISTINCT {})", to_column(col))


def approx_count_distinct(col: ColumnOrName, rsd: float | None = None) -> Column:
    """With a bound on the error, the count is exact."""
    estimate = call("approx_count_distinct", [to_column(col)])
    return estimate if rsd is None else count_distinct(col)._named(estimate._name)


def _chosen(name: str, col: ColumnOrName, skips_nulls: bool | Column | None) -> Column:
    plain = call(name, [to_column(col)])
    return (
        plain
        if skips_nulls is None
        else call(name, [to_column(col), skips_nulls])._named(plain._name)
    )


def first(col: ColumnOrName, ignorenulls: bool | Column | None = None) -> Column:
    return _chosen("first", col, ignorenulls)


def last(col: ColumnOrName, ignorenulls: bool | Column | None = None) -> Column:
    return _chosen("last", col, ignorenulls)


def any_value(col: ColumnOrName, ignoreNulls: bool | Column | None = None) -> Column:
    return _chosen("any_value", col, ignoreNulls)


def first_value(col: ColumnOrName, ignoreNulls: bool | Column | None = None) -> Column:
    return _chosen("first_value", col, ignoreNulls)


def last_value(col: ColumnOrName, ignoreNulls: bool | Column | None = None) -> Column:
    return _chosen("last_value", col, ignoreNulls)


def lag(col: ColumnOrName, offset: int = 1, default: Any = None) -> Column:
    return call("lag", [to_column(col), offset, default])


def lead(col: ColumnOrName, offset: int = 1, default: Any = None) -> Column:
    return call("lead", [to_column(col), offset, default])


def nth_value(col: ColumnOrName, offset: int, ignoreNulls: bool = False) -> Column:
    value = call("nth_value", [to_column(col), offset])
    return template("{} IGNORE NULLS", value) if ignoreNulls else value


# fmt: off
__all__ = [
    "any_value", "approx_count_distinct", "approx_percentile", "array_agg", "avg", "bit_and",
    "bit_or", "bit_xor", "bool_and", "bool_or", "collect_list", "collect_set", "corr", "count",
    "countDistinct", "count_distinct", "count_if", "covar_pop", "covar_samp", "cume_dist",
    "dense_rank", "every", "first", "first_value", "grouping", "grouping_id", "kurtosis", "lag",
    "last", "last_value", "lead", "listagg", "max", "max_by", "mean", "median", "min", "min_by",
    "mode", "nth_value", "ntile", "percent_rank", "percentile", "percentile_approx", "rank",
    "regr_avgx", "regr_avgy", "regr_count", "regr_intercept", "regr_r2", "regr_slope", "regr_sxx",
    "regr_sxy", "regr_syy", "row_number", "skewness", "some", "std", "stddev", "stddev_pop",
    "stddev_samp", "string_agg", "sum", "sum_distinct", "try_avg", "try_sum", "var_pop", "var_samp",
    "variance",
]
# fmt: on
