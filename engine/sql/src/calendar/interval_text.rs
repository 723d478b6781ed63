//! The standard's ways to write an interval: `1 YEAR 2 MONTHS`, and `'1 02:03' DAY TO MINUTE`.

use super::intervals::{DAY, Parts};

const SECOND: i128 = 1_000_000_000;

#[derive(Clone, Copy, PartialEq, PartialOrd)]
pub enum Unit {
    Year,
    Month,
    Week,
    Day,
    Hour,
    Minute,
    Second,
    Millisecond,
    Microsecond,
}

impl Unit {
    pub fn named(word: &str) -> Option<Self> {
        let word = word.to_lowercase();
        Some(match word.strip_suffix('s').unwrap_or(&word) {
            "year" => Self::Year,
            "month" => Self::Month,
            "week" => Self::Week,
            "day" => Self::Day,
            "hour" => Self::Hour,
            "minute" => Self::Minute,
            "second" => Self::Second,
            "millisecond" => Self::Millisecond,
            "microsecond" => Self::Microsecond,
            _ => return None,
        })
    }

    pub fn one(self) -> Parts {
        let (months, days, nanos) = match self {
            Self::Year => (12, 0, 0),
            Self::Month => (1, 0, 0),
            Self::Week => (0, 7, 0),
            Self::Day => (0, 1, 0),
            Self::Hour => (0, 0, 3600 * SECOND),
            Self::Minute => (0, 0, 60 * SECOND),
            Self::Second => (0, 0, SECOND),
            Self::Millisecond => (0, 0, 1_000_000),
            Self::Microsecond => (0, 0, 1000),
        };
        Parts { months, days, nanos }
    }
}

impl Parts {
    pub const ZERO: Self = Self { months: 0, days: 0, nanos: 0 };

    pub fn plus(self, other: Self) -> Self {
        Self {
            months: self.months + other.months,
            days: self.days + other.days,
            nanos: self.nanos + other.nanos,
        }
    }

    /// Centuries of elapsed time become days, since no interval holds their nanoseconds.
    pub fn fitted(self) -> Self {
        let days = if i64::try_from(self.nanos).is_ok() { 0 } else { self.nanos / DAY };
        Self { days: self.days + days, nanos: self.nanos - days * DAY, ..self }
    }
}

fn signed(text: &str) -> (i64, &str) {
    let text = text.trim();
    match text.strip_prefix('-') {
        Some(rest) => (-1, rest.trim_start()),
        None => (1, text.strip_prefix('+').unwrap_or(text).trim_start()),
    }
}

/// Only seconds can have a fraction, of which six places count.
pub fn of_count(count: &str, unit: Unit) -> Option<Parts> {
    let (sign, digits) = signed(count);
    let (whole, fraction) =
        digits.split_once('.').filter(|_| unit == Unit::Second).unwrap_or((digits, ""));
    let number = |digits: &str| {
        digits
            .bytes()
            .all(|own| own.is_ascii_digit())
            .then(|| format!("0{digits}").parse::<i64>().ok())?
    };
    let micros = number(fraction).and(number(&format!("{fraction:0<6.6}")))?;
    let parts = unit.one().times(number(whole)?).plus(Unit::Microsecond.one().times(micros));
    (!digits.is_empty()).then(|| parts.times(sign))
}

/// Such as `1 day -2 hours`.
pub fn of_words(text: &str) -> Option<Parts> {
    let text = text.trim().to_lowercase().replace("- ", "-").replace("+ ", "+");
    let words = Vec::from_iter(text.strip_prefix("interval").unwrap_or(&text).split_whitespace());
    let mut pairs = words.chunks(2).map(|pair| of_count(pair[0], Unit::named(pair.get(1)?)?));
    pairs.try_fold(Parts::ZERO, |all, own| Some(all.plus(own?))).filter(|_| !words.is_empty())
}

/// Such as `-1 02:03`, whose sign counts for all.
pub fn of_range(text: &str, first: Unit, last: Unit) -> Option<Parts> {
    use Unit::{Day, Hour, Minute, Month, Second, Year};
    let all = [
        (Year, '-', 0),
        (Month, ' ', 12),
        (Day, ' ', 0),
        (Hour, ':', 24),
        (Minute, ':', 60),
        (Second, ' ', 60),
    ];
    let units =
        Vec::from_iter(all.into_iter().filter(|(unit, ..)| first <= *unit && *unit <= last));
    let ((sign, mut rest), mut sum) = (signed(text), Parts::ZERO);
    for &(unit, separator, limit) in units.iter().filter(|_| (first <= Month) == (last <= Month)) {
        let count;
        (count, rest) = if unit == last { (rest, "") } else { rest.split_once(separator)? };
        if count.starts_with(['+', '-'])
            || (unit != first && count.parse::<f64>().ok()? >= f64::from(limit))
        {
            return None;
        }
        sum = sum.plus(of_count(count, unit)?);
    }
    (rest.is_empty() && !units.is_empty()).then(|| sum.times(sign))
}
