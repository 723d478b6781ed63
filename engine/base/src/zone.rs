//! The offsets of a time zone, in seconds east of UTC.

use std::ops::Range;

use arrow::array::timezone::Tz;
use chrono::{DateTime, Datelike, MappedLocalTime, NaiveDateTime, Offset, TimeZone};
use datafusion::common::{Result, exec_datafusion_err};

/// The first and last second that the rules are asked about, well within chrono's range.
pub const KNOWN_SECONDS: i64 = 200_000 * 365 * DAY_SECONDS;

const LAST_TABLED_YEAR: i32 = 2099;

#[derive(Clone, Copy)]
pub enum Zone {
    Fixed(i64),
    Named(Tz),
}

impl Zone {
    pub const UTC: Self = Self::Fixed(0);

    /// The zone of a timestamp's type. A clock's reading counts as one in UTC.
    pub fn of(name: Option<&str>) -> Result<Self> {
        let Some(name) = name else { return Ok(Self::UTC) };
        Self::parse(name).ok_or_else(|| {
            exec_datafusion_err!("'{name}' is no time zone. Use one such as Europe/Oslo or +02:00")
        })
    }

    /// Reads `Europe/Oslo`, `Z`, `+02:00`, `-0330`, `+8` or `GMT+8`.
    pub fn parse(name: &str) -> Option<Self> {
        let offset = ["UTC", "GMT", "UT", "Z", "z"].iter().find_map(|own| name.strip_prefix(own));
        match offset.unwrap_or(name) {
            "" => offset.map(|_| Self::UTC),
            signed if signed.starts_with(['+', '-']) => parse_offset(signed).map(Self::Fixed),
            _ if name.starts_with("Etc/") => {
                Some(Self::Fixed(Self::Named(name.parse().ok()?).offset_at(0)))
            }
            _ => name.parse().ok().map(Self::Named),
        }
    }

    pub fn is_fixed(self) -> bool {
        matches!(self, Self::Fixed(_))
    }

    pub fn is_utc(self) -> bool {
        matches!(self, Self::Fixed(0))
    }

    /// The offset at an instant.
    pub fn offset_at(self, seconds: i64) -> i64 {
        match self {
            Self::Fixed(offset) => offset,
            Self::Named(zone) => east(&zone.offset_from_utc_datetime(&date_time(seconds))),
        }
    }

    /// The offset that makes an instant of a clock's reading. As in Spark, a reading that summer time
    /// skips moves forward by the gap, and one that it repeats is the first, unless the second has
    /// the `preferred` offset.
    pub fn offset_for(self, reading: i64, preferred: Option<i64>) -> i64 {
        let Self::Named(zone) = self else { return self.offset_at(reading) };
        match zone.offset_from_local_datetime(&date_time(reading)) {
            MappedLocalTime::Ambiguous(_, last) if preferred == Some(east(&last)) => east(&last),
            MappedLocalTime::Single(first) | MappedLocalTime::Ambiguous(first, _) => east(&first),
            MappedLocalTime::None => self.offset_at(reading - DAY_SECONDS),
        }
    }
}

/// From 2100 on every offset comes again with the calendar, after 400 years. This period starts a year
/// later, so that no clock's reading is before it.
pub const PERIOD: Range<i64> = YEAR_2101..YEAR_2101 + 146_097 * DAY_SECONDS;
const YEAR_2101: i64 = 4_133_980_800;

impl Zone {
    /// The instants at which the offset changes, up to past the end of the [`PERIOD`]. The library does
    /// not list them, so they are searched for.
    pub fn changes(self) -> Vec<i64> {
        const YEAR_1800: i64 = -5_364_662_400;
        const YEAR_2040: i64 = 2_208_988_800;
        // No offset of the past has lasted less than a day, and none that is planned less than weeks.
        let past = (YEAR_1800..YEAR_2040).step_by(DAY_SECONDS as usize);
        let planned = (YEAR_2040..PERIOD.end + 30 * DAY_SECONDS).step_by(14 * DAY_SECONDS as usize);
        let (mut changes, mut before) = (Vec::new(), (YEAR_1800, self.offset_at(YEAR_1800)));
        for instant in past.chain(planned) {
            let offset = self.offset_at(instant);
            while before.1 != offset {
                let mut after = instant;
                while after - before.0 > 1 {
                    let middle = before.0.midpoint(after);
                    *if self.offset_at(middle) == before.1 { &mut before.0 } else { &mut after } =
                        middle;
                }
                changes.push(after);
                before = (after, self.offset_at(after));
            }
            before.0 = instant;
        }
        changes
    }
}

fn east(offset: &impl Offset) -> i64 {
    offset.fix().local_minus_utc().into()
}

/// The tables of the zones end with a year. A later one has the rules of one before that which has
/// the same calendar, and 28 years have every calendar.
fn date_time(seconds: i64) -> NaiveDateTime {
    let known = seconds.clamp(-KNOWN_SECONDS, KNOWN_SECONDS);
    let time = DateTime::from_timestamp(known, 0).unwrap_or_default().naive_utc();
    if time.year() <= LAST_TABLED_YEAR {
        return time;
    }
    let mut earlier =
        (LAST_TABLED_YEAR - 27..=LAST_TABLED_YEAR).filter_map(|year| time.with_year(year));
    let is_alike = |other: &NaiveDateTime| {
        other.weekday() == time.weekday() && other.date().leap_year() == time.date().leap_year()
    };
    earlier.find(is_alike).unwrap_or(time)
}

fn parse_offset(text: &str) -> Option<i64> {
    let (sign, digits) = text.split_at(1);
    if !digits.bytes().all(|byte| byte.is_ascii_digit() || byte == b':') {
        return None;
    }
    let parts: Vec<_> = match digits.len() {
        _ if digits.contains(':') => digits.split(':').collect(),
        4 => vec![&digits[..2], &digits[2..]],
        6 => vec![&digits[..2], &digits[2..4], &digits[4..]],
        _ => vec![digits],
    };
    let mut seconds = 0;
    for (at, part) in parts.iter().enumerate() {
        let (unit, limit) = [(3600, 24), (60, 60), (1, 60)].get(at)?;
        seconds += unit * part.parse::<i64>().ok().filter(|number| number < limit)?;
    }
    Some(if sign == "-" { -seconds } else { seconds })
}

pub const DAY_SECONDS: i64 = 86_400;

#[test]
fn the_changes_of_a_zone_are_all_found_and_repeat_with_the_calendar() {
    for name in ["Europe/Berlin", "Africa/Casablanca", "Australia/Lord_Howe", "Pacific/Apia"] {
        let zone = Zone::parse(name).unwrap();
        let changes = zone.changes();
        assert!(changes.iter().all(|&at| zone.offset_at(at - 1) != zone.offset_at(at)), "{name}");
        for instant in (-4_000_000_000..PERIOD.end).step_by(1_000_003) {
            let since = changes[..changes.partition_point(|&at| at <= instant)].last();
            let offset = zone.offset_at(instant);
            assert_eq!(
                zone.offset_at(*since.unwrap_or(&-KNOWN_SECONDS)),
                offset,
                "{name} at {instant}"
            );
            let later = zone.offset_at(instant + PERIOD.end - PERIOD.start);
            assert!(instant < PERIOD.start || later == offset, "{name} at {instant}");
        }
    }
}
