//! TPC-H: its data, its queries with their parameters, and its published answers.

mod answers;
mod data;
mod parameters;
mod queries;

use std::fmt;
use std::fs::File;
use std::path::{Path, PathBuf};
use std::str::FromStr;

use parquet::file::metadata::ParquetMetaDataReader;

pub use self::answers::check_answer;
pub use self::data::generate;
pub use self::queries::query;
use crate::failure::{Failure, Result};

pub const TABLE_NAMES: [&str; 8] =
    ["lineitem", "orders", "partsupp", "customer", "part", "supplier", "nation", "region"];

const SUPPLIERS_AT_SCALE_ONE: f64 = 10_000.0;

/// A scale factor.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Scale(f64);

impl Scale {
    pub const ONE: Self = Self(1.0);

    pub fn suppliers(self) -> i64 {
        (self.0 * SUPPLIERS_AT_SCALE_ONE) as i64
    }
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

/// Finds a table as the folder `NAME` or, as other generators write it, the file `NAME.parquet`.
pub fn table_path(data: &Path, table: &str) -> Result<PathBuf> {
    let found = places(data, table).into_iter().find(|path| path.exists());
    found.ok_or_else(|| {
        let data = data.display();
        Failure::Job(format!("{data} has no table {table}: make the data with `pelton gen tpch`"))
    })
}

fn places(data: &Path, table: &str) -> [PathBuf; 2] {
    [data.join(table), data.join(format!("{table}.parquet"))]
}

/// Works out the scale of existing data from its number of suppliers.
pub fn scale_of(data: &Path) -> Result<Scale> {
    let table = table_path(data, "supplier")?;
    match count_rows(&table).map_err(|error| Failure::of(table.display(), error))? {
        0 => Err(Failure::of(table.display(), "the table has no rows")),
        suppliers => Ok(Scale(suppliers as f64 / SUPPLIERS_AT_SCALE_ONE)),
    }
}

fn count_rows(path: &Path) -> parquet::errors::Result<i64> {
    if path.is_dir() {
        path.read_dir()?.map(|entry| count_rows(&entry?.path())).sum()
    } else if path.extension().is_some_and(|extension| extension == "parquet") {
        let metadata = ParquetMetaDataReader::new().parse_and_finish(&File::open(path)?)?;
        Ok(metadata.file_metadata().num_rows())
    } else {
        Ok(0)
    }
}
