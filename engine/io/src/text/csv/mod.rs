//! Delimited text, as programs and spreadsheets save it.

mod first_row;
mod header;
mod read;
mod records;
mod shortcut;
mod style;
mod survey;
mod table;
mod title;
mod values;

pub(super) use read::Reader;
pub(crate) use style::Style;
pub(super) use survey::{Survey, survey};
pub(super) use table::table;
