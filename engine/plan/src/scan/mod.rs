//! The CPU's scan of flat Parquet.
//!
//! A column chunk is decoded no further than its dictionary and codes, and is [cached](cache) so. The
//! conditions and join keys that lie above the scan are [tested](sieve) on those, and only the rows that
//! pass become arrays. What it cannot read, or finds damaged, it leaves to DataFusion's reader.

mod cache;
mod chunk;
mod hybrid;
mod key_set;
mod pages;
mod routes;
mod row_groups;
mod sieve;
mod source;
#[cfg(test)]
mod tests;

pub(crate) use self::cache::ChunkCache;
pub use self::key_set::KeySet;
pub(crate) use self::key_set::KeySource;
pub(crate) use self::routes::Routes;
pub(crate) use self::sieve::Sieve;
pub(crate) use self::source::{own_scan, rescanned};
