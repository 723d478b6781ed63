//! The values of dates, times and intervals: zones, calendars, and their spellings in text.
//!
//! Both `casts` and `time` compute with these.

pub mod interval_text;
pub mod intervals;
pub mod moment;
pub mod parse;
pub mod ticks;
pub mod types;
pub mod zone_names;
