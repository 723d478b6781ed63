"""Spells a random query for each engine.

A query is written once, with a call such as `_item(list, 1)` wherever the engines' SQL differs.
Where Pelton's documented meaning is not DuckDB's, DuckDB's spelling works Pelton's meaning out.
"""

import enum
import re
from collections.abc import Iterator


class Dialect(enum.IntEnum):
    PELTON = 0
    DUCKDB = 1
    SPARK = 2


def cast(*types: str) -> tuple[str, ...]:
    return tuple(f"cast({{0}} as {name})" for name in types)


SAME = ""
"""Stands for Pelton's spelling."""

SPELLINGS: dict[str, tuple[str, ...]] = {
    # Types
    "text": cast("varchar", "varchar", "string"),
    "clock": cast("timestamp", "timestamp", "timestamp_ntz"),
    "instant": ("cast({0} as timestamptz)", "resolved({0})", "cast({0} as timestamp)"),
    "with_offset": cast("timestamptz", "timestamptz", "timestamp"),
    "no_list": ("cast(null as int[])", SAME, "cast(null as array<int>)"),
    "no_struct": (
        "cast(null as struct<x int, y varchar>)",
        "cast(null as struct(x int, y varchar))",
        "cast(null as struct<x: int, y: string>)",
    ),
    # Numbers and text
    "whole": ("cast({0} as bigint)", "cast(trunc({0}) as bigint)", SAME),
    # DuckDB rounds text that has a point. To Pelton and Spark it is no integer.
    "integer": (
        "try_cast({0} as int)",
        "(case when not contains({0}, '.') then try_cast({0} as int) end)",
        SAME,
    ),
    "quotient": ("({0} / {1})", "({0} // {1})", "({0} div {1})"),
    # DuckDB's quotient of decimals is a double, which can fall just short of a half.
    "ratio": (
        "cast({0} / {1} as decimal(18,2))",
        "cast({0} / {1} * 1.000000000001 as decimal(18,2))",
        SAME,
    ),
    "position": ("strpos({0}, {1})", SAME, "instr({0}, {1})"),
    "starts": ("starts_with({0}, {1})", SAME, "startswith({0}, {1})"),
    "joined": (
        "string_agg({0}, '-' order by {1})",
        SAME,
        "string_agg({0}, '-') within group (order by {1})",
    ),
    # Time. `local` is a date, a clock reading or text that meets an instant, and so becomes one.
    "local": ("{0}", "resolved({0})", SAME),
    "elapsed": ("interval {0}", "to_microseconds(epoch_us(interval {0}))", SAME),
    "between": ("({0} - {1})", "to_microseconds(epoch_us({0}) - epoch_us({1}))", SAME),
    "days": ("extract(day from {0})", "(epoch_us({0}) // 86400000000)", SAME),
    "hours": ("extract(hour from {0})", "(epoch_us({0}) // 3600000000 % 24)", SAME),
    "minutes": ("extract(minute from {0})", "(epoch_us({0}) // 60000000 % 60)", SAME),
    "epoch": ("extract(epoch from {0})", "(epoch_us({0}) * 1e0 / 1e6)", "cast({0} as double)"),
    "seconds": ("extract(epoch from {0})", "epoch({0})", "cast(cast({0} as bigint) as double)"),
    "later": ("({0} + {1})", "beside(cast({0} as timestamp) + {1}, {0})", SAME),
    "cut": ("date_trunc({0}, {1})", "beside(date_trunc({0}, cast({1} as timestamp)), {1})", SAME),
    "from_seconds": (
        "cast(to_timestamp({0}) as timestamptz)",
        "to_timestamp({0})",
        "timestamp_seconds({0})",
    ),
    "clock_in": (
        "cast({0} at time zone {1} as timestamp)",
        SAME,
        "cast(from_utc_timestamp({0}, {1}) as timestamp_ntz)",
    ),
    "bin": (
        "date_bin({0}, {1}, timestamp '2000-01-01 00:10:00')",
        "time_bucket({0}, {1}, timestamp '2000-01-01 00:10:00')",
        "({1} - {0})",
    ),
    "written": (
        "to_char({0}, '%Y-%m-%d %H:%M:%S')",
        "strftime({0}, '%Y-%m-%d %H:%M:%S')",
        "date_format({0}, 'yyyy-MM-dd HH:mm:ss')",
    ),
    # Lists
    "list": ("make_array({all})", "[{all}]", "array({all})"),
    "item": ("array_element({0}, {1})", "({0})[{1}]", "try_element_at({0}, {1})"),
    "size": ("array_length({0})", SAME, "size({0})"),
    "has": ("array_has({0}, {1})", SAME, "array_contains({0}, {1})"),
    "append": ("array_append({0}, {1})", SAME, SAME),
    "concat": ("array_concat({0}, {1})", SAME, "concat({0}, {1})"),
    "reverse": ("array_reverse({0})", SAME, "reverse({0})"),
    "sort": ("array_sort({0}, 'ASC', 'NULLS LAST')", SAME, "array_sort({0})"),
    "slice": ("array_slice({0}, {1}, {2})", SAME, "slice({0}, {1}, {2})"),
    "collect": ("array_agg({0} order by {0}) {1}", SAME, "sort_array(collect_list({0}) {1})"),
    "unnest": ("unnest({0})", SAME, "explode({0})"),
    # Structs
    "struct": ("named_struct('x', {0}, 'y', {1})", "struct_pack(x := {0}, y := {1})", SAME),
    "field": ("get_field({0}, {1})", "struct_extract({0}, {1})", "({0})[{1}]"),
    # SQL leaves the order of lists and structs with nulls open, so they are sorted by these.
    "list_key": (
        "array_to_string({0}, ',', 'n')",
        "array_to_string(list_transform({0}, lambda item: coalesce(item::varchar, 'n')), ',')",
        "array_join({0}, ',', 'n')",
    ),
}

DUCKDB_SETUP = """
    set threads = 1;
    set order_by_non_integer_literal = true;
    set autoinstall_known_extensions = false;
    set default_null_order = 'nulls_last_on_asc_first_on_desc';

    -- Of a local time that occurs twice, DuckDB takes the later instant, and Pelton the earlier.
    create macro repeats(instant, minutes) as
        (instant - to_minutes(minutes))::timestamp = instant::timestamp;
    create macro earliest(instant) as instant - to_minutes(
        case when repeats(instant, 60) then 60 when repeats(instant, 30) then 30 else 0 end);
    create macro resolved(clock) as earliest(clock::timestamp::timestamptz);

    -- A clock reading that was computed from an instant keeps that instant's offset if it can.
    create macro shifted(clock, origin) as
        origin + to_microseconds(epoch_us(clock) - epoch_us(origin::timestamp));
    create macro beside(clock, origin) as case
        when shifted(clock, origin)::timestamp = clock then shifted(clock, origin)
        else resolved(clock) end
"""

PIECE = re.compile(r"'[^']*'|\b_[a-z_]+\(|[(),]|\w+|\s+|.")


def spell(query: str, dialect: Dialect) -> str:
    return ", ".join(_arguments(iter(PIECE.findall(query)), dialect))


def _arguments(pieces: Iterator[str], dialect: Dialect) -> list[str]:
    """Spells what stands between the commas, up to the bracket that closes them."""
    arguments = [""]
    for piece in pieces:
        if piece == ")":
            break
        if piece == ",":
            arguments.append("")
        elif piece == "(":
            arguments[-1] += f"({', '.join(_arguments(pieces, dialect))})"
        elif piece.endswith("("):
            given, spellings = _arguments(pieces, dialect), SPELLINGS[piece[1:-1]]
            template = spellings[dialect] or spellings[Dialect.PELTON]
            arguments[-1] += template.format(*given, all=", ".join(given))
        else:
            arguments[-1] += piece
    return [argument.strip() for argument in arguments]
