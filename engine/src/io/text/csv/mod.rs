//! Delimited text, as programs and spreadsheets save it.

mod header;
mod read;
mod records;
mod survey;
mod table;
mod values;

pub(crate) use survey::Survey;
pub(super) use survey::survey;
pub(super) use table::table;
