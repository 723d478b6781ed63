//! Files as tables.
//!
//! A [`FileTable`] is the files of a location at one moment. Each query lists them once, and reads
//! footers, schemas and statistics again only for the files that have changed.

mod access;
mod binary;
mod blob;
mod bundles;
mod compression;
mod conform;
mod contents;
mod external;
mod findings;
mod format;
mod listing;
mod names;
mod order;
mod partitions;
mod readers;
mod refresh;
mod schema;
mod snapshot;
mod source;
mod split;
pub(crate) mod stores;
mod struct_nulls;
mod table;
mod text;
mod version;
pub(crate) mod wire;
pub(crate) mod write;

pub(crate) use access::Access;
pub(crate) use external::open_external;
pub(crate) use format::unknown_format;
pub(crate) use listing::path_exists;
pub(crate) use refresh::{name_unreadable_file, refresh_plan, warnings_of};
pub(crate) use source::{Declaration, PathSources, Request, Source};
pub(crate) use split::{Reading, Split};
pub(crate) use struct_nulls::spread_nulls;
pub(crate) use table::{FileTable, is_undeclared};
