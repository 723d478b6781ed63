//! TPC-H: its queries with their parameters, and its published answers.

mod answers;
mod parameters;
mod queries;

use std::fs::File;
use std::path::{Path, PathBuf};

use parquet::file::metadata::ParquetMetaDataReader;

pub use self::answers::check_answer;
pub use self::queries::query;
use crate::data_sets::{Scale, places};
use crate::failure::{Failure, Result};

pub const TABLE_NAMES: [&str; 8] =
    ["lineitem", "orders", "partsupp", "customer", "part", "supplier", "nation", "region"];

const SUPPLIERS_AT_SCALE_ONE: f64 = 10_000.0;

pub fn suppliers(scale: Scale) -> i64 {
    (scale.0 * SUPPLIERS_AT_SCALE_ONE) as i64
}

pub fn table_path(data: &Path, table: &str) -> Result<PathBuf> {
    let found = places(data, table).into_iter().find(|path| path.exists());
    found.ok_or_else(|| {
        let data = data.display();
        Failure::Job(format!("{data} has no table {table}: make the data with `pelton gen tpch`"))
    })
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
