"""The types of random queries, and their constants. These are few, so that rows meet."""

import datetime
import enum
from typing import NamedTuple

from harness.workload import literal


class Type(enum.Enum):
    """Each is given by its null."""

    INT = "cast(null as int)"
    TEXT = "_text(null)"
    DECIMAL = "cast(null as decimal(9,2))"
    DOUBLE = "cast(null as double)"
    DATE = "cast(null as date)"
    BOOL = "cast(null as boolean)"
    CLOCK = "_clock(null)"
    INSTANT = "_with_offset(null)"
    ELAPSED = "_between(_clock(null), _clock(null))"
    LIST = "_no_list()"
    STRUCT = "_no_struct()"


BASIC = [Type.INT, Type.TEXT, Type.DECIMAL, Type.DOUBLE, Type.DATE, Type.BOOL]
OF_TIME = [Type.CLOCK, Type.INSTANT, Type.ELAPSED]
NESTED = [Type.LIST, Type.STRUCT]


class Zone(NamedTuple):
    name: str
    skipped: str = "2024-03-31 02:30"
    """A local time that never occurs, if the zone has summer time."""
    repeated: str = "2024-10-27 02:30"
    """One that occurs twice."""
    summer: str = "+00:00"
    """The offset of its first occurrence."""


ZONES = [
    Zone("America/New_York", "2024-03-10 02:30", "2024-11-03 01:30", "-04:00"),
    Zone("Europe/Oslo", summer="+02:00"),
    Zone("UTC"),
    # Its summer time is half an hour.
    Zone("Australia/Lord_Howe", "2024-10-06 02:15", "2024-04-07 01:45", "+11:00"),
    # It skips a midnight.
    Zone("America/Santiago", "2024-09-08 00:00", "2024-04-06 23:30", "-03:00"),
    Zone("Asia/Kolkata", summer="+05:30"),
]


def local_times(zone: Zone) -> list[str]:
    skipped, repeated = map(datetime.datetime.fromisoformat, (zone.skipped, zone.repeated))
    day = datetime.timedelta(days=1)
    near = [skipped, skipped - day, repeated, repeated - day, repeated + day / 24]
    others = ["2020-02-29 00:00:00", "2020-01-31 23:45:10.015625", "1969-12-31 23:59:59.5"]
    return [literal(time) for time in [*near, *others]]


def constants(zone: Zone) -> dict[Type, list[str]]:
    """Doubles and seconds are exact in binary, so that the order of a sum does not matter."""
    times = local_times(zone)
    first = datetime.datetime.fromisoformat(zone.repeated + zone.summer)
    instants = [first + datetime.timedelta(minutes=later) for later in (0, 30, 60, -24 * 60)]
    days = ["2020-01-31", "2020-02-29", "2021-01-01", zone.skipped[:10], zone.repeated[:10]]
    lengths = ["90 minutes", "36 hours", "1 day", "24 hours", "2 days 1 hour", "-0.25 seconds"]
    no_int, no_text = Type.INT.value, Type.TEXT.value
    lists = ["1", "1, 2", "3, 1, 3", f"2, {no_int}", no_int]
    structs = ["1, 'a'", "2, 'a'", f"1, {no_text}", f"{no_int}, 'B'", f"{no_int}, {no_text}"]
    return {
        Type.INT: ["0", "1", "1", "2", "3", "5", "-1", "10"],
        Type.TEXT: [literal(text) for text in ["", "a", "ab", "B", "a%", "b c", "é", "10", "02"]],
        Type.DECIMAL: ["0.50", "1.25", "2.00", "-1.50", "10.10"],
        Type.DOUBLE: [f"cast({number} as double)" for number in [0.5, 1, 2, -1.5, 0]],
        Type.DATE: [f"date '{day}'" for day in days],
        Type.BOOL: ["true", "false"],
        Type.CLOCK: [f"_clock({time})" for time in [*times, *times, "'2299-12-31 23:59:59'"]],
        Type.INSTANT: [f"_instant({time})" for time in times]
        + [f"_with_offset('{instant}')" for instant in instants],
        Type.ELAPSED: [f"_elapsed('{length}')" for length in lengths],
        Type.LIST: [*(f"_list({items})" for items in lists), "_slice(_list(1), 2, 1)"],
        Type.STRUCT: [f"_struct({fields})" for fields in structs],
    }
