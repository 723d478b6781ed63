//! Files as tables: stores, listings, formats, and writes that commit whole or not at all.
//!
//! A [`FileTable`] is the files of a location at one moment. Each query lists them once, and reads
//! footers, schemas and statistics again only for the files that have changed.
//!
//! It is a part of `pelton`. Only what that re-exports is kept from one release to the next.

mod access;
mod binary;
mod blob;
mod bundles;
pub mod commit;
mod compression;
mod conform;
mod contents;
mod declaration;
mod external;
mod file;
mod findings;
mod format;
mod listing;
pub mod logged;
mod names;
mod needs;
mod partitions;
mod readers;
mod refresh;
mod registered;
mod schema;
mod split;
mod spreadsheets;
mod statistics;
pub mod stores;
mod struct_nulls;
mod table;
mod text;
mod version;
pub mod wire;
mod worker_surveys;
pub mod write;

pub use access::Access;
pub use declaration::Declaration;
pub use external::open_external;
pub use format::{is_format, unknown_format};
pub use listing::{log_format_at, path_exists};
pub use needs::{Needs, Shortcuts, survey_what_is_read};
pub use refresh::{
    StoredTable, is_steady, name_unreadable_file, refresh_plan, stored_tables, warnings_of,
};
pub use registered::{Partition, PartitionRegistry};
pub use split::{Reading, Split};
pub use table::extent::Extent;
pub use table::source::{PathSources, Source};
pub use table::{FileTable, is_undeclared};
pub use worker_surveys::{OnWorkers, Workers};
