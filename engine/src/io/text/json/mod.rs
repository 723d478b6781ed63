//! JSON: an object on each line, objects spread over lines, or one array of objects.

mod shape;
mod survey;
mod table;

pub(crate) use survey::Survey;
pub(super) use survey::survey;
pub(super) use table::table;
