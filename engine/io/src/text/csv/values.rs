//! The ways in which a column's values can be written, and which of them a value fits.
//!
//! A value fits a spelling only if reading it so loses nothing: `007` is no number.

use std::borrow::Cow;
use std::ops::{BitAnd, BitOr, Not};

use arrow::compute::kernels::cast_utils::{Parser, string_to_datetime};
use arrow::datatypes::{DataType, Date32Type, TimeUnit};
use chrono::{DateTime, Datelike, NaiveDate, NaiveDateTime, NaiveTime, Utc};
use serde::{Deserialize, Serialize};

use super::shortcut::Shortcut;
use crate::text::Options;

/// A set of spellings. Where a column fits several, it has the one with the lowest bit.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct Spellings(u64);

pub(super) const TEXT: Spellings = Spellings(0);
pub(super) const ANY: Spellings = Spellings(u64::MAX);
const BOOLEAN: Spellings = Spellings(1);
pub(super) const INTEGER: Spellings = Spellings(1 << 1);
/// `1234.5`, `1,234.5` and `1.234,5`.
pub(super) const DOUBLE: Spellings = Spellings(1 << 2);
const GROUPED: Spellings = Spellings(1 << 3);
pub(super) const DECIMAL_COMMA: Spellings = Spellings(1 << 4);
const DATE: Spellings = Spellings(1 << 5);
const MICROS: Spellings = Spellings(1 << 6);
const NANOS: Spellings = Spellings(1 << 7);
const ZONED_MICROS: Spellings = Spellings(1 << 8);
const ZONED_NANOS: Spellings = Spellings(1 << 9);
const NUMBERS: Spellings = Spellings(0b11110);
const ISO_TIMES: Spellings = Spellings(0b11111 << 5);

/// From this bit on, each of the date formats has two: without a time of day, and with one.
const FIRST_FORMAT: u32 = 10;
const DATE_FORMATS: &[&str] = &[
    "%d/%m/%Y",
    "%m/%d/%Y",
    "%d-%m-%Y",
    "%m-%d-%Y",
    "%d.%m.%Y",
    "%Y/%m/%d",
    "%d %B %Y",
    "%d-%B-%Y",
    "%B %d, %Y",
];
const TIME_FORMATS: &[&str] = &["%H:%M:%S%.f", "%H:%M", "%I:%M:%S %p", "%I:%M %p"];

impl BitAnd for Spellings {
    type Output = Self;

    fn bitand(self, other: Self) -> Self {
        Self(self.0 & other.0)
    }
}

impl BitOr for Spellings {
    type Output = Self;

    fn bitor(self, other: Self) -> Self {
        Self(self.0 | other.0)
    }
}

impl Not for Spellings {
    type Output = Self;

    fn not(self) -> Self {
        Self(!self.0)
    }
}

impl Spellings {
    /// Those that the options leave open.
    pub fn allowed(options: &Options) -> Self {
        match options.decimal_separator {
            None => ANY,
            Some(b'.') => !DECIMAL_COMMA,
            Some(_) => !(DOUBLE | GROUPED),
        }
    }

    /// The spelling that the options give a declared column.
    pub fn declared(data_type: &DataType, options: &Options) -> Self {
        use DataType::{Date32, Date64, Timestamp};
        match (data_type, options.decimal_separator) {
            (number, Some(b'.')) if number.is_numeric() => GROUPED,
            (number, Some(_)) if number.is_numeric() => DECIMAL_COMMA,
            (Date32 | Date64, _) if options.date_format.is_some() => Self(1 << FIRST_FORMAT),
            (Timestamp(..), _) if options.date_format.is_some() => Self(2 << FIRST_FORMAT),
            _ => TEXT,
        }
    }

    pub fn has(self, other: Self) -> bool {
        self & other != TEXT
    }

    fn when(self, condition: bool) -> Self {
        if condition { self } else { TEXT }
    }

    /// The quick test that passes the plainest values which fit all of these, and no others.
    pub fn shortcut(self) -> Shortcut {
        let is_among = |others: Self| self & others == self;
        match self {
            TEXT => Shortcut::Text,
            _ if is_among(BOOLEAN) => Shortcut::Boolean,
            _ if is_among(DOUBLE | GROUPED) => Shortcut::Fraction,
            _ if is_among(NUMBERS) => Shortcut::Integer,
            _ if is_among(DATE | MICROS | NANOS) && self.has(DATE) => Shortcut::Date,
            _ if is_among(MICROS | NANOS) => Shortcut::Time,
            _ if is_among(ZONED_MICROS | ZONED_NANOS) => Shortcut::ZonedTime,
            _ => Shortcut::Nothing,
        }
    }

    /// Those of them that a trimmed value fits.
    pub fn fitting(self, value: &str, options: &Options) -> Self {
        let mut fit = TEXT;
        if self.has(NUMBERS) {
            fit = number_spellings(value);
        }
        if self.has(BOOLEAN) {
            fit = fit
                | BOOLEAN
                    .when(["true", "false"].iter().any(|word| value.eq_ignore_ascii_case(word)));
        }
        if self.has(ISO_TIMES) && options.date_format.is_none() {
            fit = fit | iso_spellings(value);
        }
        for (index, format) in date_formats(options).enumerate() {
            let bit = FIRST_FORMAT + 2 * index as u32;
            if self.0 >> bit == 0 {
                break;
            } else if self.has(Self(3 << bit))
                && let Some((time, has_time)) = parse_date(value, format)
                && time.and_utc().timestamp_subsec_nanos().is_multiple_of(1000)
            {
                fit = fit | Self(if has_time { 2 } else { 3 } << bit);
            }
        }
        // `20240131` is a number too, but the option says what it is.
        let is_named_date = options.date_format.is_some() && fit.format().is_some();
        self & if is_named_date { fit & !NUMBERS } else { fit }
    }

    /// The one that a column which fits all of these is read in, or else the option that would say.
    pub fn choose(self) -> Result<Self, &'static str> {
        let first = if self == ANY { TEXT } else { Self(self.0 & self.0.wrapping_neg()) };
        match first.format() {
            None if first == GROUPED && self.has(DECIMAL_COMMA) => Err("decimal_separator"),
            Some(index) if self.0 >> (FIRST_FORMAT as usize + 2 * index + 2) != 0 => {
                Err("date_format")
            }
            _ => Ok(first),
        }
    }

    /// The position of the last date format among them.
    fn format(self) -> Option<usize> {
        let bit = self.0.checked_ilog2()?.checked_sub(FIRST_FORMAT)?;
        Some(bit as usize / 2)
    }

    /// The format that writes this spelling, if it is one of dates that is not standard.
    pub fn date_format(self, options: &Options) -> Option<String> {
        let format = date_formats(options).nth(self.format()?)?;
        let has_time = self.data_type() != DataType::Date32;
        Some(if has_time { format!("{format} {}", TIME_FORMATS[0]) } else { format.into() })
    }

    pub fn data_type(self) -> DataType {
        match self {
            TEXT => DataType::Utf8View,
            BOOLEAN => DataType::Boolean,
            INTEGER => DataType::Int64,
            DOUBLE | GROUPED | DECIMAL_COMMA => DataType::Float64,
            DATE => DataType::Date32,
            MICROS => DataType::Timestamp(TimeUnit::Microsecond, None),
            NANOS => DataType::Timestamp(TimeUnit::Nanosecond, None),
            ZONED_MICROS => DataType::Timestamp(TimeUnit::Microsecond, Some("+00:00".into())),
            ZONED_NANOS => DataType::Timestamp(TimeUnit::Nanosecond, Some("+00:00".into())),
            Self(bit) if bit.ilog2() % 2 == FIRST_FORMAT % 2 => DataType::Date32,
            _ => DataType::Timestamp(TimeUnit::Microsecond, None),
        }
    }

    /// Whether Arrow parses this spelling as it is.
    #[inline]
    pub fn is_standard(self) -> bool {
        !self.has(GROUPED | DECIMAL_COMMA) && self.format().is_none()
    }

    /// A value of this spelling, which is not standard, as Arrow parses it, if it is one.
    pub fn standardize<'a>(self, value: &'a str, options: &Options) -> Option<Cow<'a, str>> {
        let Some(index) = self.format() else {
            if !value.contains(is_separator) {
                return Some(value.into());
            }
            let point = if self == GROUPED { '.' } else { ',' };
            let kept = value.chars().filter(|&sign| sign == point || !is_separator(sign));
            let number = kept.map(|sign| if sign == point { '.' } else { sign }).collect();
            return number_spellings(value).has(self).then_some(number);
        };
        let (time, has_time) = parse_date(value, date_formats(options).nth(index)?)?;
        Some(if has_time { time.to_string() } else { time.date().to_string() }.into())
    }
}

/// Whether a value by itself is anything but text.
pub(super) fn is_typed(value: &str) -> bool {
    ANY.fitting(value, &Options::default()) != TEXT
}

fn is_separator(sign: char) -> bool {
    matches!(sign, '.' | ',' | '\u{a0}' | '\u{202f}')
}

fn is_digits(text: &str) -> bool {
    text.bytes().all(|byte| byte.is_ascii_digit())
}

/// Whether these digits have no leading zero, and a double holds them exactly.
fn is_exact(digits: &str) -> bool {
    const LARGEST: &str = "9007199254740992";
    (digits.len() < 2 || !digits.starts_with('0'))
        && (digits.len(), digits) <= (LARGEST.len(), LARGEST)
}

fn number_spellings(value: &str) -> Spellings {
    let doubles = DOUBLE | GROUPED | DECIMAL_COMMA;
    let unsigned = value.strip_prefix('-').unwrap_or(value);
    let (whole, rest) = unsigned.split_at(unsigned.bytes().take_while(u8::is_ascii_digit).count());
    match rest.as_bytes().first() {
        None if whole.is_empty() || (whole.len() > 1 && whole.starts_with('0')) => TEXT,
        None => {
            INTEGER.when(whole.len() < 19 || value.parse::<i64>().is_ok())
                | doubles.when(is_exact(whole))
        }
        _ if !is_exact(whole) => TEXT,
        Some(b'.') if rest.len() != 4 && unsigned.len() > 1 && is_digits(&rest[1..]) => {
            DOUBLE | GROUPED
        }
        _ if ["nan", "inf", "infinity"].iter().any(|word| unsigned.eq_ignore_ascii_case(word)) => {
            doubles
        }
        _ => {
            let is_double =
                !unsigned.starts_with(['+', '-']) && unsigned.parse().is_ok_and(f64::is_finite);
            (DOUBLE | GROUPED).when(is_double)
                | GROUPED.when(unsigned.contains(['.', ',']) && is_grouped(unsigned, '.'))
                | DECIMAL_COMMA.when(is_grouped(unsigned, ','))
        }
    }
}

/// Whether this is a number with that decimal sign, and any other separators between its thousands.
fn is_grouped(unsigned: &str, point: char) -> bool {
    let (whole, fraction) = unsigned.split_once(point).unwrap_or((unsigned, "0"));
    let mut groups = whole.split(is_separator);
    let first = groups.next().unwrap_or_default();
    let is_split = first.len() < whole.len();
    [first, fraction].iter().all(|digits| !digits.is_empty() && is_digits(digits))
        && (!is_split || (first.len() <= 3 && first != "0"))
        && groups
            .enumerate()
            .all(|(index, group)| index < 4 && group.len() == 3 && is_digits(group))
}

fn iso_spellings(value: &str) -> Spellings {
    let bytes = value.as_bytes();
    if bytes.len() < 10 || bytes[4] != b'-' || bytes[7] != b'-' {
        return TEXT;
    } else if bytes.len() == 10 {
        let Some(days) = Date32Type::parse(value) else { return TEXT };
        return DATE
            | MICROS
            | NANOS.when(i64::from(days).checked_mul(86_400_000_000_000).is_some());
    }
    let Ok(time) = string_to_datetime(&Utc, value) else { return TEXT };
    let is_zoned = bytes[11..].iter().any(|byte| !matches!(byte, b'0'..=b'9' | b':' | b'.'));
    let (micros, nanos) = if is_zoned { (ZONED_MICROS, ZONED_NANOS) } else { (MICROS, NANOS) };
    micros.when(time.timestamp_subsec_nanos() % 1000 == 0)
        | nanos.when(time.timestamp_nanos_opt().is_some())
}

fn date_formats(options: &Options) -> impl Iterator<Item = &str> {
    let usual = if options.date_format.is_some() { &[] } else { DATE_FORMATS };
    options.date_format.as_deref().into_iter().chain(usual.iter().copied())
}

/// A date, and whether a time of day follows it.
fn parse_date(value: &str, format: &str) -> Option<(NaiveDateTime, bool)> {
    // `%Y` also takes the `24` of `1/2/24`, as the year 24.
    let (date, rest) = NaiveDate::parse_and_remainder(value, format)
        .ok()
        .filter(|(date, _)| date.year() >= 100)?;
    if rest.is_empty() {
        let zoned = DateTime::parse_from_str(value, format).map(|time| time.naive_utc());
        let whole = zoned.or_else(|_| NaiveDateTime::parse_from_str(value, format)).ok();
        return Some((whole.unwrap_or(date.into()), whole.is_some()));
    }
    let rest = rest.strip_prefix([' ', 'T'])?;
    let time =
        TIME_FORMATS.iter().find_map(|format| NaiveTime::parse_from_str(rest, format).ok())?;
    Some((date.and_time(time), true))
}

#[cfg(test)]
mod tests {
    use rand::SeedableRng;
    use rand::rngs::StdRng;

    use super::*;
    use crate::text::mutated;

    #[test]
    fn a_shortcut_passes_only_values_that_fit() {
        let (mut random, options) = (StdRng::seed_from_u64(1), Options::default());
        let models = [
            "true",
            "-100",
            "900719925474099",
            "10.250",
            "2023-02-28",
            "2199-12-31 23:59:59.123456",
            "1700-01-01T00:00:00Z",
        ];
        for model in models {
            let fits = ANY.fitting(model, &options);
            let fits = if fits.has(INTEGER) { fits } else { fits & !DECIMAL_COMMA };
            assert!(fits.shortcut().passes(model.as_bytes()), "{model}");
            for _ in 0..3000 {
                let value = mutated(model, b"001234569.,-: Z", &mut random);
                let value = String::from_utf8(value).unwrap();
                if fits.shortcut().passes(value.as_bytes()) {
                    assert_eq!(fits.fitting(&value, &options), fits, "{value}");
                }
            }
        }
    }
}
