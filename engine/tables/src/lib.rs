//! Tables that last: the catalogs that name them, and the logs of Delta Lake and Iceberg.
//!
//! A [`Catalog`] keeps definitions and no rows. A log is a [`Version`], whose files `pelton_io` scans
//! and writes.
//!
//! It is a part of `pelton`. Only what that re-exports is kept from one release to the next.

// Without a format, what only that calls is left over.
#![cfg_attr(not(all(feature = "delta", feature = "hive", feature = "iceberg")), allow(dead_code))]

pub mod catalog;
#[cfg(feature = "delta")]
mod delta;
#[cfg(feature = "iceberg")]
mod iceberg;
mod spark_schema;
mod types;

use std::sync::Arc;

use datafusion::execution::SessionState;
use pelton_base::{Error, Result};
use pelton_io::logged::{Folder, Version};

pub use self::catalog::Catalog;
use self::catalog::TableEntry;
pub use self::types::{sql_name, storable};

pub fn has_log(format: &str) -> bool {
    matches!(format, "delta" | "iceberg")
}

/// The latest version of the table at a location, if there is one.
pub async fn open_log(
    format: &str,
    location: &str,
    state: &SessionState,
) -> Result<Option<Arc<dyn Version>>> {
    #[allow(unused_variables)]
    let folder = Folder::at(location, state)?;
    match format {
        #[cfg(feature = "delta")]
        "delta" => delta::open(folder).await,
        #[cfg(feature = "iceberg")]
        "iceberg" => iceberg::open(folder).await,
        _ => Err(left_out(format)),
    }
}

/// A Delta table with no rows, which its first commit brings about. That replaces `old`.
#[allow(unused_variables)]
pub fn new_delta(
    table: &TableEntry,
    old: Option<&dyn Version>,
    state: &SessionState,
) -> Result<Arc<dyn Version>> {
    #[cfg(feature = "delta")]
    return delta::define(Folder::at(&table.location, state)?, table, old);
    #[cfg(not(feature = "delta"))]
    Err(left_out("delta"))
}

fn left_out(feature: &str) -> Error {
    Error::sql(format!("this program was built without Pelton's feature '{feature}'"))
}
