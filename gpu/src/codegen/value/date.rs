//! The calendar, with bounds tight enough to group by a year or a month without hashing.

use super::{CType, Value};
use crate::column::Encoding;
use crate::ir::DatePart;
use crate::range::Range;

/// The Gregorian calendar repeats after 400 years of so many days.
const CYCLE_DAYS: i128 = 146_097;
/// The months that `date.cl` can count.
const MONTHS: Range = Range::new(-75_000_000, 75_000_000);

impl Value {
    pub(crate) fn date_part(&self, part: DatePart) -> Self {
        let days = self.within(Range::I32);
        let year = |days: i128| 1970 + (days * 400).div_euclid(CYCLE_DAYS);
        let (template, range) = match part {
            DatePart::Year => {
                let Range { min, max } = days.range();
                ("date_parts($0).x", Range::new(year(min - 2), year(max + 2)))
            }
            DatePart::Month => ("date_parts($0).y", Range::new(1, 12)),
            DatePart::Day => ("date_parts($0).z", Range::new(1, 31)),
        };
        Self::cheap(template, &[&days.to(CType::Int)], CType::Int, Encoding::Int(range))
    }

    pub(crate) fn month_start(&self) -> Self {
        let months = self.within(MONTHS);
        let days = |months: i128| ((months - 1970 * 12) * CYCLE_DAYS).div_euclid(400 * 12);
        let range = Range::new(days(months.range().min) - 5, days(months.range().max) + 5);
        Self::cheap(
            "date_of_month($0)",
            &[&months.to(CType::Int)],
            CType::Long,
            Encoding::Int(range),
        )
    }
}
