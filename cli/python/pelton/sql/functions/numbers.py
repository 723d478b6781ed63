"""Arithmetic, and the bits of integers."""

from pelton.sql.column import Column, ColumnOrName, call, template, to_column, to_columns
from pelton.sql.functions._declaring import Operand, of_column, of_nothing, of_two, sql

e = of_nothing("E")
pi = of_nothing("PI")

abs = of_column("abs")
acos = of_column("ACOS")
acosh = of_column("ACOSH")
asin = of_column("ASIN")
asinh = of_column("ASINH")
atan = of_column("ATAN")
atanh = of_column("ATANH")
bin = of_column("bin")
bit_count = of_column("bit_count")
cbrt = of_column("CBRT")
cos = of_column("COS")
cosh = of_column("COSH")
cot = of_column("COT")
csc = of_column("CSC")
degrees = of_column("DEGREES")
exp = of_column("EXP")
expm1 = of_column("EXPM1")
factorial = of_column("factorial")
hex = of_column("hex")
ln = of_column("ln")
log10 = of_column("LOG10")
log1p = of_column("LOG1P")
log2 = of_column("LOG2")
negate = of_column("negative")
negative = of_column("negative")
positive = of_column("positive")
radians = of_column("RADIANS")
rint = of_column("rint")
sec = of_column("SEC")
sign = of_column("sign")
signum = of_column("SIGNUM")
sin = of_column("SIN")
sinh = of_column("SINH")
sqrt = of_column("SQRT")
tan = of_column("TAN")
tanh = of_column("TANH")
unhex = of_column("unhex")
bitmap_bit_position = of_column("bitmap_bit_position")
bitmap_bucket_number = of_column("bitmap_bucket_number")
bitmap_count = of_column("bitmap_count")

atan2 = of_two("ATAN2")
hypot = of_two("HYPOT")
pow = of_two("POWER")
power = of_two("POWER")


@sql
def bround(col: ColumnOrName, scale: int | Column = 0) -> Column: ...


@sql
def round(col: ColumnOrName, scale: int | Column = 0) -> Column: ...


@sql
def conv(col: ColumnOrName, fromBase: int | Column, toBase: int | Column) -> Column: ...


@sql
def pmod(dividend: Operand, divisor: Operand) -> Column: ...


@sql
def rand(seed: int | Column | None = None) -> Column: ...


@sql
def randn(seed: int | Column | None = None) -> Column: ...


@sql
def try_add(left: Operand, right: Operand) -> Column: ...


@sql
def try_divide(left: Operand, right: Operand) -> Column: ...


@sql
def try_mod(left: Operand, right: Operand) -> Column: ...


@sql
def try_multiply(left: Operand, right: Operand) -> Column: ...


@sql
def try_subtract(left: Operand, right: Operand) -> Column: ...


@sql
def width_bucket(v: Operand, min: Operand, max: Operand, numBucket: Operand) -> Column: ...


@sql
def bit_get(col: ColumnOrName, pos: Operand) -> Column: ...


@sql
def getbit(col: ColumnOrName, pos: Operand) -> Column: ...


@sql
def shiftleft(col: ColumnOrName, numBits: int | Column) -> Column: ...


@sql
def shiftright(col: ColumnOrName, numBits: int | Column) -> Column: ...


@sql
def shiftrightunsigned(col: ColumnOrName, numBits: int | Column) -> Column: ...


def ceil(col: ColumnOrName, scale: int | Column | None = None) -> Column:
    return (
        call("CEIL", [to_column(col)]) if scale is None else call("ceil", [to_column(col), scale])
    )


ceiling = ceil


def floor(col: ColumnOrName, scale: int | Column | None = None) -> Column:
    return (
        call("FLOOR", [to_column(col)]) if scale is None else call("floor", [to_column(col), scale])
    )


def log(arg1: Operand, arg2: ColumnOrName | None = None) -> Column:
    """With two arguments, the first is the base."""
    return ln(to_column(arg1)) if arg2 is None else call("LOG", to_columns([arg1, arg2]))


def bitwise_not(col: ColumnOrName) -> Column:
    operand = to_column(col)
    return template("(~ {})", operand)._named(f"~{operand._name}")


# fmt: off
__all__ = [
    "abs",
    "acos",
    "acosh",
    "asin",
    "asinh",
    "atan",
    "atan2",
    "atanh",
    "bin",
    "bit_count",
    "bit_get",
    "bitmap_bit_position",
    "bitmap_bucket_number",
    "bitmap_count",
    "bitwise_not",
    "bround",
    "cbrt",
    "ceil",
    "ceiling",
    "conv",
    "cos",
    "cosh",
    "cot",
    "csc",
    "degrees",
    "e",
    "exp",
    "expm1",
    "factorial",
    "floor",
    "getbit",
    "hex",
    "hypot",
    "ln",
    "log",
    "log1p",
    "log2",
    "log10",
    "negate",
    "negative",
    "pi",
    "pmod",
    "positive",
    "pow",
    "power",
    "radians",
    "rand",
    "randn",
    "rint",
    "round",
    "sec",
    "shiftleft",
    "shiftright",
    "shiftrightunsigned",
    "sign",
    "signum",
    "sin",
    "sinh",
    "sqrt",
    "tan",
    "tanh",
    "try_add",
    "try_divide",
    "try_mod",
    "try_multiply",
    "try_subtract",
    "unhex",
    "width_bucket",
]
# fmt: on
