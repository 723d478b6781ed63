"""Dates, timestamps and intervals."""

from pelton.sql.column import Column, ColumnOrName, call, raw, to_column
from pelton.sql.functions._declaring import Operand, Text, of_column, of_nothing, sql

curdate = of_nothing("current_date")
current_date = of_nothing("current_date")
current_timestamp = of_nothing("current_timestamp")
current_timezone = of_nothing("current_timezone")
localtimestamp = of_nothing("localtimestamp")
now = of_nothing("now")

date_from_unix_date = of_column("date_from_unix_date")
day = of_column("day")
dayname = of_column("dayname")
dayofmonth = of_column("dayofmonth")
dayofweek = of_column("dayofweek")
dayofyear = of_column("dayofyear")
hour = of_column("hour")
last_day = of_column("last_day")
minute = of_column("minute")
month = of_column("month")
monthname = of_column("monthname")
quarter = of_column("quarter")
second = of_column("second")
timestamp_micros = of_column("timestamp_micros")
timestamp_millis = of_column("timestamp_millis")
timestamp_seconds = of_column("timestamp_seconds")
unix_date = of_column("unix_date")
unix_micros = of_column("unix_micros")
unix_millis = of_column("unix_millis")
unix_seconds = of_column("unix_seconds")
weekday = of_column("weekday")
weekofyear = of_column("weekofyear")
window_time = of_column("window_time")
year = of_column("year")


@sql
def add_months(start: ColumnOrName, months: Operand) -> Column: ...


@sql
def date_add(start: ColumnOrName, days: Operand) -> Column: ...


@sql
def date_sub(start: ColumnOrName, days: Operand) -> Column: ...


@sql
def date_diff(end: ColumnOrName, start: ColumnOrName) -> Column: ...


@sql
def datediff(end: ColumnOrName, start: ColumnOrName) -> Column: ...


@sql
def date_format(date: ColumnOrName, format: str) -> Column: ...


@sql
def trunc(date: ColumnOrName, format: str) -> Column: ...


@sql
def date_part(field: Text, source: ColumnOrName) -> Column: ...


@sql
def datepart(field: Text, source: ColumnOrName) -> Column: ...


@sql
def date_trunc(format: str, timestamp: ColumnOrName) -> Column: ...


@sql
def from_unixtime(timestamp: ColumnOrName, format: str = "yyyy-MM-dd HH:mm:ss") -> Column: ...


@sql
def from_utc_timestamp(timestamp: ColumnOrName, tz: Text) -> Column: ...


@sql
def to_utc_timestamp(timestamp: ColumnOrName, tz: Text) -> Column: ...


@sql
def make_date(year: Operand, month: Operand, day: Operand) -> Column: ...


@sql
def make_dt_interval(
    days: Operand = 0, hours: Operand = 0, mins: Operand = 0, secs: Operand = 0
) -> Column: ...


@sql
def make_interval(
    years: Operand = 0,
    months: Operand = 0,
    weeks: Operand = 0,
    days: Operand = 0,
    hours: Operand = 0,
    mins: Operand = 0,
    secs: Operand = 0,
) -> Column: ...


@sql
def make_ym_interval(years: Operand = 0, months: Operand = 0) -> Column: ...


@sql
def make_timestamp(
    years: Operand,
    months: Operand,
    days: Operand,
    hours: Operand,
    mins: Operand,
    secs: Operand,
    timezone: ColumnOrName | None = None,
) -> Column: ...


@sql
def make_timestamp_ltz(
    years: Operand,
    months: Operand,
    days: Operand,
    hours: Operand,
    mins: Operand,
    secs: Operand,
    timezone: ColumnOrName | None = None,
) -> Column: ...


@sql
def try_make_timestamp(
    years: Operand,
    months: Operand,
    days: Operand,
    hours: Operand,
    mins: Operand,
    secs: Operand,
    timezone: ColumnOrName | None = None,
) -> Column: ...


@sql
def try_make_timestamp_ltz(
    years: Operand,
    months: Operand,
    days: Operand,
    hours: Operand,
    mins: Operand,
    secs: Operand,
    timezone: ColumnOrName | None = None,
) -> Column: ...


@sql
def make_timestamp_ntz(
    years: Operand, months: Operand, days: Operand, hours: Operand, mins: Operand, secs: Operand
) -> Column: ...


@sql
def try_make_timestamp_ntz(
    years: Operand, months: Operand, days: Operand, hours: Operand, mins: Operand, secs: Operand
) -> Column: ...


@sql
def months_between(
    date1: ColumnOrName, date2: ColumnOrName, roundOff: bool | Column = True
) -> Column: ...


@sql
def next_day(date: ColumnOrName, dayOfWeek: str) -> Column: ...


@sql
def to_date(col: ColumnOrName, format: str | None = None) -> Column: ...


@sql
def to_timestamp(col: ColumnOrName, format: str | None = None) -> Column: ...


@sql
def try_to_date(col: ColumnOrName, format: str | None = None) -> Column: ...


@sql
def try_to_timestamp(col: ColumnOrName, format: ColumnOrName | None = None) -> Column: ...


@sql
def to_timestamp_ltz(timestamp: ColumnOrName, format: ColumnOrName | None = None) -> Column: ...


@sql
def to_timestamp_ntz(timestamp: ColumnOrName, format: ColumnOrName | None = None) -> Column: ...


@sql
def to_unix_timestamp(timestamp: ColumnOrName, format: ColumnOrName | None = None) -> Column: ...


dateadd = date_add


def extract(field: Column, source: ColumnOrName) -> Column:
    return date_part(field, source)._named(f"extract({field._name} FROM {to_column(source)._name})")


def convert_timezone(sourceTz: Column | None, targetTz: Column, sourceTs: ColumnOrName) -> Column:
    source = current_timezone() if sourceTz is None else sourceTz
    return call("convert_timezone", [source, targetTz, to_column(sourceTs)])


def unix_timestamp(
    timestamp: ColumnOrName | None = None, format: str = "yyyy-MM-dd HH:mm:ss"
) -> Column:
    return call(
        "unix_timestamp",
        [current_timestamp() if timestamp is None else to_column(timestamp), format],
    )


def _unit(word: str) -> Column:
    if not word.isalpha():
        raise ValueError(f"'{word}' is no unit of time")
    return raw(word)


def timestamp_add(unit: str, quantity: Operand, ts: ColumnOrName) -> Column:
    return call("timestampadd", [_unit(unit), to_column(quantity), to_column(ts)])


def timestamp_diff(unit: str, start: ColumnOrName, end: ColumnOrName) -> Column:
    return call("timestampdiff", [_unit(unit), to_column(start), to_column(end)])


def window(
    timeColumn: ColumnOrName,
    windowDuration: str,
    slideDuration: str | None = None,
    startTime: str | None = None,
) -> Column:
    later = [slideDuration or windowDuration, startTime] if startTime else [slideDuration]
    made = call("window", [to_column(timeColumn), windowDuration, *filter(None, later)])
    made._heading = "window"
    return made


# fmt: off
__all__ = [
    "add_months", "convert_timezone", "curdate", "current_date", "current_timestamp",
    "current_timezone", "date_add", "date_diff", "date_format", "date_from_unix_date", "date_part",
    "date_sub", "date_trunc", "dateadd", "datediff", "datepart", "day", "dayname", "dayofmonth",
    "dayofweek", "dayofyear", "extract", "from_unixtime", "from_utc_timestamp", "hour", "last_day",
    "localtimestamp", "make_date", "make_dt_interval", "make_interval", "make_timestamp",
    "make_timestamp_ltz", "make_timestamp_ntz", "make_ym_interval", "minute", "month", "monthname",
    "months_between", "next_day", "now", "quarter", "second", "timestamp_add", "timestamp_diff",
    "timestamp_micros", "timestamp_millis", "timestamp_seconds", "to_date", "to_timestamp",
    "to_timestamp_ltz", "to_timestamp_ntz", "to_unix_timestamp", "to_utc_timestamp", "trunc",
    "try_make_timestamp", "try_make_timestamp_ltz", "try_make_timestamp_ntz", "try_to_date",
    "try_to_timestamp", "unix_date", "unix_micros", "unix_millis", "unix_seconds", "unix_timestamp",
    "weekday", "weekofyear", "window", "window_time", "year",
]
# fmt: on
