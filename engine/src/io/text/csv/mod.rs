//! Delimited text, as programs and spreadsheets save it.

mod header;
mod read;
mod records;
mod survey;
mod table;
mod title;
mod values;

pub(super) use read::Reader;
pub(super) use survey::{Survey, survey};
pub(super) use table::table;
