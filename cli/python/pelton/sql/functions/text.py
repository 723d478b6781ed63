"""Strings, regular expressions, hashes and ciphers."""

from pelton.sql.column import Column, ColumnOrName, call, template, to_column
from pelton.sql.functions._declaring import Operand, Text, of_column, of_many, sql

ascii = of_column("ascii")
base64 = of_column("base64")
bit_length = of_column("bit_length")
char = of_column("char")
char_length = of_column("char_length")
character_length = of_column("character_length")
chr = of_column("chr")
crc32 = of_column("crc32")
initcap = of_column("initcap")
is_valid_utf8 = of_column("is_valid_utf8")
lcase = of_column("lcase")
length = of_column("length")
lower = of_column("lower")
make_valid_utf8 = of_column("make_valid_utf8")
md5 = of_column("md5")
octet_length = of_column("octet_length")
quote = of_column("quote")
sha = of_column("sha")
sha1 = of_column("sha1")
soundex = of_column("soundex")
try_url_decode = of_column("try_url_decode")
try_validate_utf8 = of_column("try_validate_utf8")
ucase = of_column("ucase")
unbase64 = of_column("unbase64")
upper = of_column("upper")
url_decode = of_column("url_decode")
url_encode = of_column("url_encode")
validate_utf8 = of_column("validate_utf8")


concat = of_many("concat")
elt = of_many("elt")
hash = of_many("hash")
printf = of_many("printf")
xxhash64 = of_many("xxhash64")


@sql
def btrim(str: ColumnOrName, trim: ColumnOrName | None = None) -> Column: ...


@sql
def concat_ws(sep: str, *cols: ColumnOrName) -> Column: ...


@sql
def contains(left: ColumnOrName, right: ColumnOrName) -> Column: ...


@sql
def decode(col: ColumnOrName, charset: str) -> Column: ...


@sql
def encode(col: ColumnOrName, charset: str) -> Column: ...


@sql
def endswith(str: ColumnOrName, suffix: ColumnOrName) -> Column: ...


@sql
def startswith(str: ColumnOrName, prefix: ColumnOrName) -> Column: ...


@sql
def find_in_set(str: ColumnOrName, str_array: ColumnOrName) -> Column: ...


@sql
def format_number(col: ColumnOrName, d: int | Column) -> Column: ...


@sql
def format_string(format: str, *cols: ColumnOrName) -> Column: ...


@sql
def instr(str: ColumnOrName, substr: Text) -> Column: ...


@sql
def left(str: ColumnOrName, len: Operand) -> Column: ...


@sql
def right(str: ColumnOrName, len: Operand) -> Column: ...


@sql
def levenshtein(
    left: ColumnOrName, right: ColumnOrName, threshold: int | Column | None = None
) -> Column: ...


@sql
def locate(substr: str, str: ColumnOrName, pos: int | Column = 1) -> Column: ...


@sql
def lpad(col: ColumnOrName, len: int | Column, pad: Text) -> Column: ...


@sql
def rpad(col: ColumnOrName, len: int | Column, pad: Text) -> Column: ...


@sql
def overlay(
    src: ColumnOrName, replace: ColumnOrName, pos: Operand, len: Operand = -1
) -> Column: ...


@sql
def position(substr: ColumnOrName, str: ColumnOrName, start: Operand = 1) -> Column: ...


@sql
def regexp(str: ColumnOrName, regexp: ColumnOrName) -> Column: ...


@sql
def regexp_count(str: ColumnOrName, regexp: ColumnOrName) -> Column: ...


@sql
def regexp_like(str: ColumnOrName, regexp: ColumnOrName) -> Column: ...


@sql
def regexp_substr(str: ColumnOrName, regexp: ColumnOrName) -> Column: ...


@sql
def rlike(str: ColumnOrName, regexp: ColumnOrName) -> Column: ...


@sql
def regexp_extract(str: ColumnOrName, pattern: Text, idx: int | Column) -> Column: ...


@sql
def regexp_extract_all(
    str: ColumnOrName, regexp: ColumnOrName, idx: int | Column = 1
) -> Column: ...


@sql
def regexp_instr(str: ColumnOrName, regexp: ColumnOrName, idx: int | Column = 0) -> Column: ...


@sql
def regexp_replace(
    string: ColumnOrName, pattern: Text, replacement: Text, position: int | Column = 1
) -> Column: ...


@sql
def repeat(col: ColumnOrName, n: Operand) -> Column: ...


@sql
def replace(
    src: ColumnOrName, search: ColumnOrName, replace: ColumnOrName | None = None
) -> Column: ...


@sql
def sha2(col: ColumnOrName, numBits: int | Column) -> Column: ...


@sql
def split(str: ColumnOrName, pattern: Text, limit: Operand = -1) -> Column: ...


@sql
def split_part(src: ColumnOrName, delimiter: ColumnOrName, partNum: Operand) -> Column: ...


@sql
def substr(str: ColumnOrName, pos: Operand, len: Operand = 2147483647) -> Column: ...


@sql
def substring(str: ColumnOrName, pos: Operand, len: Operand) -> Column: ...


@sql
def substring_index(str: ColumnOrName, delim: str, count: int | Column) -> Column: ...


@sql
def to_binary(col: ColumnOrName, format: ColumnOrName | None = None) -> Column: ...


@sql
def try_to_binary(col: ColumnOrName, format: ColumnOrName | None = None) -> Column: ...


@sql
def to_char(col: ColumnOrName, format: ColumnOrName) -> Column: ...


@sql
def to_number(col: ColumnOrName, format: ColumnOrName) -> Column: ...


@sql
def to_varchar(col: ColumnOrName, format: ColumnOrName) -> Column: ...


@sql
def try_to_number(col: ColumnOrName, format: ColumnOrName) -> Column: ...


@sql
def translate(srcCol: ColumnOrName, matching: str, replace: str) -> Column: ...


@sql
def parse_url(
    url: ColumnOrName, partToExtract: ColumnOrName, key: ColumnOrName | None = None
) -> Column: ...


@sql
def try_parse_url(
    url: ColumnOrName, partToExtract: ColumnOrName, key: ColumnOrName | None = None
) -> Column: ...


@sql
def aes_decrypt(
    input: ColumnOrName,
    key: ColumnOrName,
    mode: ColumnOrName | None = None,
    padding: ColumnOrName | None = None,
    aad: ColumnOrName | None = None,
) -> Column: ...


@sql
def try_aes_decrypt(
    input: ColumnOrName,
    key: ColumnOrName,
    mode: ColumnOrName | None = None,
    padding: ColumnOrName | None = None,
    aad: ColumnOrName | None = None,
) -> Column: ...


@sql
def aes_encrypt(
    input: ColumnOrName,
    key: ColumnOrName,
    mode: ColumnOrName | None = None,
    padding: ColumnOrName | None = None,
    iv: ColumnOrName | None = None,
    aad: ColumnOrName | None = None,
) -> Column: ...


def _trim(name: str, side: str, col: ColumnOrName, signs: ColumnOrName | None) -> Column:
    if signs is None:
        return call(name, [to_column(col)])
    return template(f"TRIM({side} {{}} FROM {{}})", to_column(signs), to_column(col))


def trim(col: ColumnOrName, trim: ColumnOrName | None = None) -> Column:
    return _trim("trim", "BOTH", col, trim)


def ltrim(col: ColumnOrName, trim: ColumnOrName | None = None) -> Column:
    return _trim("ltrim", "LEADING", col, trim)


def rtrim(col: ColumnOrName, trim: ColumnOrName | None = None) -> Column:
    return _trim("rtrim", "TRAILING", col, trim)


def _like(word: str, text: ColumnOrName, pattern: ColumnOrName, escape: Column | None) -> Column:
    test = template(f"{{}} {word} {{}}", to_column(text), to_column(pattern))
    return template("({})", test) if escape is None else template("({} ESCAPE {})", test, escape)


def like(str: ColumnOrName, pattern: ColumnOrName, escapeChar: Column | None = None) -> Column:
    return _like("LIKE", str, pattern, escapeChar)


def ilike(str: ColumnOrName, pattern: ColumnOrName, escapeChar: Column | None = None) -> Column:
    return _like("ILIKE", str, pattern, escapeChar)


def mask(
    col: ColumnOrName,
    upperChar: ColumnOrName | None = None,
    lowerChar: ColumnOrName | None = None,
    digitChar: ColumnOrName | None = None,
    otherChar: ColumnOrName | None = None,
) -> Column:
    pairs = zip([upperChar, lowerChar, digitChar, otherChar], ["X", "x", "n", None], strict=True)
    signs = [usual if given is None else to_column(given) for given, usual in pairs]
    return call("mask", [to_column(col), *signs])


# fmt: off
__all__ = [
    "aes_decrypt", "aes_encrypt", "ascii", "base64", "bit_length", "btrim", "char", "char_length",
    "character_length", "chr", "concat", "concat_ws", "contains", "crc32", "decode", "elt",
    "encode", "endswith", "find_in_set", "format_number", "format_string", "hash", "ilike",
    "initcap", "instr", "is_valid_utf8", "lcase", "left", "length", "levenshtein", "like", "locate",
    "lower", "lpad", "ltrim", "make_valid_utf8", "mask", "md5", "octet_length", "overlay",
    "parse_url", "position", "printf", "quote", "regexp", "regexp_count", "regexp_extract",
    "regexp_extract_all", "regexp_instr", "regexp_like", "regexp_replace", "regexp_substr",
    "repeat", "replace", "right", "rlike", "rpad", "rtrim", "sha", "sha1", "sha2", "soundex",
    "split", "split_part", "startswith", "substr", "substring", "substring_index", "to_binary",
    "to_char", "to_number", "to_varchar", "translate", "trim", "try_aes_decrypt", "try_parse_url",
    "try_to_binary", "try_to_number", "try_url_decode", "try_validate_utf8", "ucase", "unbase64",
    "upper", "url_decode", "url_encode", "validate_utf8", "xxhash64",
]
# fmt: on
