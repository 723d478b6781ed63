//! Keeps the columns of files, and of tables in memory, on the device.
//!
//! A table is cut into parts by byte ranges, and a run of parts is a segment: the whole table,
//! unless that is too large. Columns are cached by segment and by the versions of the table's files,
//! so a changed file is read again. A filter that rules out most row groups makes a smaller table.

mod columns;
mod extents;
mod formats;
mod loading;
mod memory;
mod pages;
mod popularity;
mod prefetch;
mod pruning;
mod read;
mod scan;
mod shapes;
mod store;
mod table;

pub(crate) use memory::{MemoryScan, MemoryTable};
pub(crate) use prefetch::while_prefetching;
pub(crate) use scan::CachedScan;
pub(crate) use store::{DeviceStores, Store};
pub(crate) use table::DeviceTable;
