"""The forms that random expressions take. Each has one right answer.

In a form, `[x~y]` is one of the choices, `_name(…)` is in `dialects`, and `$x` is a hole:

    $same, $int, $text, ...  an expression of the form's own type, or of the type named
    $left, $right            expressions of two types that can be compared
    $value                   a constant of the second of those
    $column                  one column of the first, the same throughout the form
    $reading                 a local time as text, which the session's zone may skip or repeat
    $filter                  an aggregate's FILTER clause, or nothing
"""

from checks.generated.values import Type

COMPARE = "[=~=~<>~<~<=~>~>=]"
COLUMN_TEST = "($column [=~<>~<~>=] [$value~$column])"
COLUMN_LIST = "($column [~not ]in ($value, [$value~null]))"
CALENDAR_STEP = "interval '[1 day~1 day~-1 day~1 month~1 year]'"
CLOCK_STEP = "interval '[1 hour~90 minutes~36 hours~0.5 seconds]'"
UNIT = "'[minute~hour~day~week~month~year]'"

BRANCHES = [
    "coalesce($same, $same)",
    "(case when $bool then $same[~ when $bool then $same][~ else $same] end)",
    "(case $left when $value then $same when $left then $same end)",
]
CHOICES = [*BRANCHES, "[nullif~greatest~least]($same, $same)"]
"""Of any type that has an order."""

FORMS = {
    Type.INT: [
        "($int [+~-~*] [$int~1~2])",
        "($int [&~|] $int)",
        "[($int % nullif($int, 0))~_quotient($int, nullif($int, 0))]",
        "[abs($int)~(- $int)~cast($bool as int)]",
        "[length($text)~_position($text, $text)]",
        "cast(extract([year~month~day] from $date) as int)",
        "cast([floor~ceil]([$decimal~$double]) as int)",
        "[_whole([$decimal~$double])~_integer($text)~cast($int as [smallint~bigint])]",
        "cast($date - $date as int)",
        "cast(extract([year~quarter~month~week~day~dow~doy~hour~minute] from $clock) as int)",
        "cast(extract([year~month~day~dow~hour~hour~minute] from $instant) as int)",
        "cast(_[days~hours~minutes](_between($clock, $clock)) as int)",
        "cast(_[days~hours~minutes](_between($instant, $instant)) as int)",
        "_item($list, [1~2~-1~5])",
        "[_size($list)~(_size($list) - 2)]",
        "_field($struct, 'x')",
    ],
    Type.TEXT: [
        "[($text || $text)~concat($text, $text)~concat_ws('-', $text, $text)]",
        "[upper~lower~trim~reverse]($text)",
        "substr($text, [1~2], [0~1~2])",
        "_text([$int~$int~$date~$bool~cast($decimal as decimal(18,2))])",
        "replace($text, 'a', $text)",
        "left($text, [1~0~-1])",
        "_written($clock)",
        "_written($instant)",
        "_field($struct, 'y')",
    ],
    # All have two places, since DuckDB drops places where one meets a sum that has fewer.
    Type.DECIMAL: [
        "($decimal [+~-] [$decimal~$int])",
        "cast([$decimal * ~]$int as decimal(18,2))",
        "[abs($decimal)~cast(round($decimal, [0~1]) as decimal(18,2))]",
        "(case when $bool then $int else $decimal end)",
        "cast(cast($decimal as decimal(12,[0~1~4])) as decimal(18,2))",
        "_ratio($decimal, nullif([$decimal~$int], 0))",
    ],
    Type.DOUBLE: [
        "($double [+~-~*] [$double~$int])",
        "cast($int as double)",
        "cast([abs~floor~ceil]($double) as double)",
        "(case when $bool then $int else $double end)",
        "(_epoch($instant) % 100000)",
        "(_seconds($elapsed) % 100000)",
    ],
    Type.DATE: [
        "cast($date [+~-] interval '1 [day~month~year]' as date)",
        "cast(date_trunc('[month~year]', $date) as date)",
        "cast(_text($date) as date)",
        "cast($clock as date)",
        "cast($instant as date)",
    ],
    Type.BOOL: [
        f"($left {COMPARE} $right)",
        f"($left {COMPARE} $value)",
        "($bool and $bool)",
        "($bool or $bool)",
        "(not $bool)",
        "($left is [~not ][null~distinct from $right])",
        "($bool is [~not ][true~false])",
        "($left [~not ]between $right and $right)",
        "($left [~not ]in ([$value~$right][~, null~, $value][~, $value, $value, $right]))",
        "($text [~not ][like~ilike] '[%~a%~%b~_~%a%~a~~%%~_%]')",
        "_starts($text, '[~a~a%]')",
        f"({COLUMN_TEST} [and~or] {COLUMN_TEST})",
        f"({COLUMN_LIST} [and~or] {COLUMN_LIST})",
        f"({COLUMN_TEST} [and~or] {COLUMN_LIST})",
        f"([_whole($decimal)~cast($decimal as decimal(9,0))~_integer($text)] {COMPARE} 2)",
        f"($clock {COMPARE} [$date~$reading])",
        f"($instant {COMPARE} _local([$clock~$date~$reading]))",
        f"(_clock($instant) {COMPARE} _clock($reading))",
        f"(cast([$clock~$instant] as date) {COMPARE} $date)",
        "[_has($list, $int)~($list is [~not ]null)]",
        "($struct is [~not ]null)",
    ],
    Type.CLOCK: [
        "($clock [+~-] $elapsed)",
        f"($clock [+~-] [{CALENDAR_STEP}~{CLOCK_STEP}])",
        f"_clock($date [+~-] {CLOCK_STEP})",
        "_clock([$instant~$instant~$date~_written($clock)])",
        f"_clock(date_trunc({UNIT}, $clock))",
        "_clock_in($instant, '[UTC~Asia/Tokyo~Europe/London]')",
        "_bin(interval '[15 minutes~7 hours~2 days]', $clock)",
    ],
    Type.INSTANT: [
        "_instant([$clock~$clock~$date~_written($clock)])",
        f"($instant [+~-] {CLOCK_STEP})",
        f"_later($instant, {CALENDAR_STEP})",
        f"_cut({UNIT}, $instant)",
        "_from_seconds(1729990000 + $int % 20 * 1800)",
        "coalesce($instant, _local([$clock~$date]))",
    ],
    Type.ELAPSED: [
        "_between($clock, $clock)",
        "_between($instant, $instant)",
        "($elapsed [+~-] $elapsed)",
        "[($elapsed * 2)~(- $elapsed)]",
    ],
    Type.LIST: [
        "_list($int[~, $int~, $int, $int])",
        "_append(coalesce($list, _list(0)), $int)",
        "_concat(coalesce($list, _list(0)), coalesce($list, _list(0)))",
        "_[reverse~sort]($list)",
        "_slice($list, [1~2], [1~2~5])",
    ],
    Type.STRUCT: ["_struct($int, $text)"],
}

SPARK_FORMS = {
    Type.INT: [
        "[pmod($int, 3)~($int [<<~>>~>>>] [1~31~33])~($int & 6 >> 1)~($int | 1 + 2 ^ 3)]",
        "[round($int, -1)~datediff($date, $date)~weekday($date)~dayofweek($date)]",
        "[hour~dayofyear~weekofyear]([$clock~$instant])",
        "(unix_timestamp($instant) % 100000)",
        "[get($list, $int)~element_at($list, 1)~array_position($list, $int)~array_max($list)]",
    ],
    Type.TEXT: [
        "_text([$decimal~$decimal / 3~$decimal * $decimal~$double * 1e[-5~0~7] + 0~$date - $date])",
        "_text([$clock~$instant~$elapsed])",
        "_text($list)",
        "_text($struct)",
        "[concat~concat_ws]('|', $left, $right)",
        "[lpad($text, 3, 'x')~initcap($text)~substring($text, -1)~repeat($text, 2)]",
        "date_format([$date~$instant], '[yy/M/d~EEE MMM~hh a~D Q]')",
    ],
    Type.DECIMAL: ["($decimal / nullif($decimal, 0))"],
    Type.DOUBLE: ["($int / [2~4])"],
    Type.DATE: [
        "[date_add~date_sub~add_months]($date, $int % 20)",
        "[last_day($date)~trunc($date, '[week~quarter]')~next_day($date, 'TU')]",
    ],
    Type.BOOL: ["($left <=> $right)", f"([$int~$decimal~$double] {COMPARE} '[1~2~10]')"],
    Type.INSTANT: ["[from~to]_utc_timestamp($instant, 'Europe/Oslo')", "($instant + $elapsed)"],
    Type.LIST: [
        "[array_distinct($list)~array_compact($list)~array_remove($list, $int)]",
        "array_[union~except~intersect]($list, $list)",
        "[sequence($int % 4, 2)~array_append($list, $int)~concat($list, $list)]",
    ],
}
"""What only Spark's dialect has."""

EXTREME = "[min~max]($same)$filter"
COUNTS = ["count(*)$filter", "count($left)$filter"]
SUM = "sum([~~distinct ]$same)$filter"
AGGREGATES = {
    Type.INT: [EXTREME, *COUNTS, "count(distinct $left)$filter", f"cast({SUM} as bigint)"],
    Type.TEXT: [EXTREME, "_joined($column, $column[~ desc])$filter"],
    Type.DECIMAL: [EXTREME, SUM],
    Type.DOUBLE: [
        EXTREME,
        SUM,
        # Rounded to a binary fraction, so that what is computed from them is exact.
        "(round(avg([~~distinct ][$int~$double])$filter * 1024) / 1024)",
        "(round([stddev~var_pop~median]($double)$filter * 1024) / 1024)",
    ],
    Type.BOOL: ["[bool_and~bool_or]($bool)$filter"],
    Type.LIST: ["_collect($column, $filter)"],
    Type.STRUCT: ["_struct(min($int), max($text))"],
} | {kind: [EXTREME] for kind in (Type.DATE, Type.CLOCK, Type.INSTANT, Type.ELAPSED)}
