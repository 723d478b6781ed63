//! Reads dates and timestamps in text: in the common spellings, or by a pattern.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, Date32Array, Int64Array};
use arrow::compute::cast;
use arrow::datatypes::DataType;
use chrono::NaiveDate;
use chrono::format::{Parsed, StrftimeItems};
use datafusion::common::{Result, exec_datafusion_err, exec_err};

use super::moment::{Clock, Moment, of_ticks, out_of_range};
use crate::calendar::ticks::Misfit;
use crate::intrinsic::Intrinsic;
use pelton_base::zone::{DAY_SECONDS, Zone};

/// Takes text, and then patterns to try in turn. Null patterns are passed over.
pub static WITH_PATTERNS: Intrinsic = Intrinsic::new("parse_time_with", with_patterns);

/// A clock's reading, and its zone if the text names one.
#[derive(Clone, Copy)]
pub struct Written {
    pub reading: Moment,
    zone: Option<Zone>,
}

/// Casts text to dates or timestamps. `zone` is the session's.
pub fn parse_all(
    text: &ArrayRef,
    to: &DataType,
    is_spark: bool,
    zone: &str,
    misfit: Misfit,
) -> Result<ArrayRef> {
    let text = cast(text, &DataType::Utf8View)?;
    let is_date = *to == DataType::Date32;
    let read = |text: &str| match is_date && is_spark {
        // Anything can follow a whole date, and nothing a year or a month.
        true => match text.trim().split_once([' ', 'T']) {
            Some((date, _)) if date.trim_start_matches('-').matches('-').count() < 2 => None,
            other => parse(other.map_or(text, |(date, _)| date), true),
        },
        false => parse(text, is_spark),
    };
    let values = text.as_string_view().iter().map(|text| match text.map(|own| (own, read(own))) {
        Some((text, None)) if misfit != Misfit::Null => {
            let example = if is_date { "2024-12-31" } else { "2024-12-31 23:59:59" };
            exec_err!("cannot cast '{text}' to {to}: it is no valid value such as '{example}'")
        }
        other => Ok(other.and_then(|(_, written)| written)),
    });
    // Spark's timestamps without a zone ignore that of the text.
    collect(values, to, Some(Zone::of(Some(zone))?).filter(|_| !is_spark), misfit)
}

/// A date is the written one. Without a zone in its type, an instant is what `shown_in` shows.
fn collect(
    values: impl Iterator<Item = Result<Option<Written>>>,
    to: &DataType,
    shown_in: Option<Zone>,
    misfit: Misfit,
) -> Result<ArrayRef> {
    if *to == DataType::Date32 {
        let days = values.map(|value| Ok(value?.map(|written| written.reading.days() as i32)));
        return Ok(Arc::new(days.collect::<Result<Date32Array>>()?));
    }
    let clock = Clock::of(to)?;
    let ticks = values.map(|value| {
        let Some(Written { reading, zone }) = value? else { return Ok(None) };
        let instant = |zone: Zone| reading.plus_seconds(-zone.offset_for(reading.seconds, None));
        let moment = match (zone, shown_in) {
            _ if clock.is_instant => instant(zone.unwrap_or(clock.zone)),
            (Some(zone), Some(shown_in)) => {
                instant(zone).plus_seconds(shown_in.offset_at(instant(zone).seconds))
            }
            _ => reading,
        };
        match clock.ticks(moment) {
            None if misfit != Misfit::Null => Err(out_of_range(to)),
            ticks => Ok(ticks),
        }
    });
    of_ticks(&ticks.collect::<Result<Int64Array>>()?, to)
}

/// Reads a date, then perhaps a time, then perhaps a zone. Spark also takes a year or a month alone.
/// Pelton also takes slashes or no separators, `PM`, and the end of a day as `24:00`.
pub fn parse(text: &str, is_spark: bool) -> Option<Written> {
    let mut rest = Scanner(text.trim());
    let mut reading = Moment::of_date(rest.date(is_spark)?);
    let has_time = rest.skip(&['T', 't', ' ']) && {
        rest.0 = rest.0.trim_start();
        rest.0.starts_with(|next: char| next.is_ascii_digit())
    };
    if has_time {
        let time = rest.time(is_spark)?;
        reading = Moment { nanos: time.nanos, ..reading.plus_seconds(time.seconds) };
    }
    let zone = match rest.0.trim_start() {
        "" => None,
        _ if is_spark && !has_time => return None,
        name => Some(Zone::parse(name)?),
    };
    Some(Written { reading, zone })
}

/// The text that is still to be read.
struct Scanner<'a>(&'a str);

impl Scanner<'_> {
    fn skip(&mut self, any_of: &[char]) -> bool {
        self.0.strip_prefix(any_of).map(|rest| self.0 = rest).is_some()
    }

    fn digits_ahead(&self) -> usize {
        self.0.bytes().take_while(u8::is_ascii_digit).count()
    }

    fn number(&mut self, least_digits: usize, most_digits: usize) -> Option<u32> {
        let (digits, rest) = self.0.split_at(self.digits_ahead().min(most_digits));
        self.0 = rest;
        let value = digits.bytes().fold(0, |value, digit| value * 10 + u32::from(digit - b'0'));
        (digits.len() >= least_digits).then_some(value)
    }

    fn date(&mut self, is_spark: bool) -> Option<NaiveDate> {
        if !is_spark && self.digits_ahead() == 8 {
            let year = self.number(4, 4)? as i32;
            return NaiveDate::from_ymd_opt(year, self.number(2, 2)?, self.number(2, 2)?);
        }
        let sign = if self.0.starts_with('-') { -1 } else { 1 };
        self.skip(&['+', '-']);
        let year = sign * self.number(4, 6)? as i32;
        let separator = if !is_spark && self.0.starts_with('/') { '/' } else { '-' };
        let mut part = || match self.skip(&[separator]) {
            true => self.number(1, 2),
            false => (is_spark && self.0.is_empty()).then_some(1),
        };
        NaiveDate::from_ymd_opt(year, part()?, part()?)
    }

    /// The time since midnight.
    fn time(&mut self, is_spark: bool) -> Option<Moment> {
        let is_compact = !is_spark && self.digits_ahead() == 6;
        let mut hours = self.number(1, 2)?;
        let mut part = || match is_compact || self.skip(&[':']) {
            true => self.number(1, 2),
            false => Some(0),
        };
        let (minutes, seconds) = (part()?, part()?);
        let mut nanos = 0;
        if self.skip(if is_spark { &['.'] } else { &['.', ','] }) {
            let digits = self.digits_ahead().min(9);
            nanos = self.number(0, 9)? * 10_u32.pow(9 - digits as u32);
            self.0 = &self.0[self.digits_ahead()..];
        }
        if let Some(is_afternoon) = (!is_spark).then(|| self.half_of_day()).flatten() {
            hours =
                (1..=12).contains(&hours).then_some(hours % 12 + 12 * u32::from(is_afternoon))?;
        }
        let since_midnight = i64::from(hours * 3600 + minutes * 60 + seconds);
        let is_valid = match is_spark {
            true => hours < 24 && minutes < 60 && seconds < 60,
            // A leap second is the first of the next minute.
            false => minutes < 60 && seconds <= 60 && since_midnight <= DAY_SECONDS,
        };
        is_valid.then_some(Moment { seconds: since_midnight, nanos: nanos.into() })
    }

    /// Whether the next word is `PM`, if it is that or `AM`.
    fn half_of_day(&mut self) -> Option<bool> {
        let text = self.0.trim_start();
        let (word, rest) = text.split_once(' ').unwrap_or((text, ""));
        let half = ["am", "pm"].iter().position(|half| word.eq_ignore_ascii_case(half))?;
        self.0 = rest;
        Some(half == 1)
    }
}

fn with_patterns(arguments: &[ArrayRef], to: &DataType) -> Result<ArrayRef> {
    let texts = arguments.iter().map(|text| Ok(cast(text, &DataType::Utf8View)?));
    let texts = texts.collect::<Result<Vec<_>>>()?;
    let values = texts[0].as_string_view().iter().enumerate().map(|(row, text)| {
        let Some(text) = text else { return Ok(None) };
        let mut outcome = Ok(None);
        for patterns in texts[1..].iter().filter(|patterns| patterns.is_valid(row)) {
            let pattern = patterns.as_string_view().value(row);
            outcome = parse_with(text, pattern).map(Some).map_err(|cause| {
                exec_datafusion_err!("cannot read '{text}' with the pattern '{pattern}': {cause}")
            });
            if outcome.is_ok() {
                break;
            }
        }
        outcome
    });
    collect(values, to, Some(Zone::UTC), Misfit::Fail)
}

/// Reads text by a pattern of `strftime`. What the pattern lacks is that of a month's or day's start.
fn parse_with(text: &str, pattern: &str) -> Result<Written, String> {
    let (text, pattern, named) = match pattern.trim_end().strip_suffix(" %Z") {
        Some(pattern) => {
            let (text, name) = text.trim_end().rsplit_once(' ').ok_or("it has no zone")?;
            (text, pattern, Some(Zone::parse(name).ok_or("it has an unknown zone")?))
        }
        None if pattern.contains("%Z") => return Err("%Z must come last, after a space".into()),
        None => (text, pattern, None),
    };
    // To chrono, `%f` is a count of nanoseconds, so that .123 would be 123 of them.
    let pattern = pattern.replace(".%f", "%.f");
    let mut parsed = Parsed::new();
    chrono::format::parse(&mut parsed, text, StrftimeItems::new(&pattern))
        .and_then(|()| complete(&mut parsed))
        .map_err(|cause| cause.to_string())?;
    let offset = parsed.offset().or(parsed.timestamp().map(|_| 0));
    let reading = parsed.to_naive_datetime_with_offset(offset.unwrap_or(0));
    let reading = reading.map_err(|cause| cause.to_string())?.and_utc();
    Ok(Written {
        reading: Moment { seconds: reading.timestamp(), nanos: 0 }
            .plus_nanos(reading.timestamp_subsec_nanos().into()),
        zone: named.or(offset.map(|offset| Zone::Fixed(offset.into()))),
    })
}

/// A part is filled in only if no finer one was read, so that none that was read is lost.
fn complete(parsed: &mut Parsed) -> chrono::ParseResult<()> {
    if parsed.timestamp().is_some() {
        return Ok(());
    }
    if parsed.minute().is_none() && parsed.second().is_none() {
        parsed.set_minute(0)?;
        if parsed.hour_mod_12().is_none() && parsed.hour_div_12().is_none() {
            parsed.set_hour(0)?;
        }
    }
    let weeks = [parsed.isoweek(), parsed.week_from_mon(), parsed.week_from_sun()];
    if parsed.day().or(parsed.ordinal()).is_none() && weeks == [None; 3] {
        parsed.set_day(1)?;
        if parsed.month().is_none() && parsed.quarter().is_none() {
            parsed.set_month(1)?;
        }
    }
    Ok(())
}
