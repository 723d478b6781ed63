//! The data of the standard benchmarks, as Parquet files.

mod files;
mod tpcds;
mod tpch;

use std::fmt;
use std::path::Path;
use std::str::FromStr;

pub use self::files::places;
use crate::failure::Result;

/// A scale factor.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Scale(pub f64);

impl Scale {
    pub const ONE: Self = Self(1.0);
}

impl FromStr for Scale {
    type Err = &'static str;

    fn from_str(text: &str) -> std::result::Result<Self, Self::Err> {
        let factor = text.parse().ok().filter(|factor| (0.001..=100_000.0).contains(factor));
        factor.map(Self).ok_or("write a number from 0.001 to 100000")
    }
}

impl fmt::Display for Scale {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

pub fn tpch(scale: Scale, output: &Path) -> Result<()> {
    files::write(&tpch::tables(scale), output)
}

pub fn tpcds(scale: Scale, output: &Path) -> Result<()> {
    files::write(&tpcds::tables(scale)?, output)
}
