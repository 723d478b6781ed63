//! JSON: an object on each line, objects spread over lines, or one array of objects.

mod cursor;
mod lead;
mod read;
mod schema;
mod shape;
mod survey;

pub(super) use read::Objects;
pub(super) use schema::schema;
pub(super) use shape::Members;
pub(super) use survey::survey;
