//! CSV, JSON and plain text files.
//!
//! Each version of a file is surveyed once, whole, so a type that was worked out holds every value.
//! Tidy files are then scanned by DataFusion's readers, whose columns the GPU can cache. The others
//! are scanned by [`scan`], each in its own way.

mod csv;
mod input;
mod json;
mod lines;
mod options;
mod pieces;
mod scan;

use std::fmt::Debug;
use std::ops::Range;
use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;
use datafusion::datasource::file_format::FileFormat;

pub(super) use self::options::{Kind, Options};
pub(super) use self::scan::TextSource;
use super::listing::File;
use crate::Result;

/// What reading all of one file has shown.
#[derive(Clone, Debug)]
pub(super) enum Survey {
    Csv(Arc<csv::Survey>),
    Json(Arc<json::Survey>),
    Lines(Arc<lines::Survey>),
}

impl Survey {
    pub async fn of(file: File, options: Arc<Options>) -> Result<Self> {
        Ok(match options.kind {
            Kind::Csv => Self::Csv(csv::survey(file, options).await?.into()),
            Kind::Json => Self::Json(json::survey(file, options).await?.into()),
            Kind::Lines => Self::Lines(lines::survey(file, options).await?.into()),
        })
    }

    pub fn rows(&self) -> usize {
        match self {
            Self::Csv(survey) => survey.rows,
            Self::Json(survey) => survey.rows,
            Self::Lines(survey) => survey.rows,
        }
    }
}

/// Surveyed files as one table.
pub(super) struct Table {
    /// Without the partition columns.
    pub schema: SchemaRef,
    /// DataFusion's reader, if it reads all the files rightly.
    pub stock: Option<Arc<dyn FileFormat>>,
    /// One for each file.
    pub readers: Vec<Arc<dyn Reader>>,
}

impl Table {
    pub fn of(surveys: &[Survey], declared: Option<&SchemaRef>, options: &Options) -> Result<Self> {
        let (mut csv, mut json, mut lines) = (Vec::new(), Vec::new(), Vec::new());
        for survey in surveys {
            match survey {
                Survey::Csv(survey) => csv.push(Arc::clone(survey)),
                Survey::Json(survey) => json.push(Arc::clone(survey)),
                Survey::Lines(survey) => lines.push(Arc::clone(survey)),
            }
        }
        match options.kind {
            Kind::Csv => csv::table(&csv, declared, options),
            Kind::Json => json::table(&json, declared),
            Kind::Lines => Ok(lines::table(lines)),
        }
    }
}

type Batches = Box<dyn Iterator<Item = Result<RecordBatch>> + Send>;

/// Reads one file as a part of its table.
pub(super) trait Reader: Debug + Send + Sync {
    /// The chosen columns, of the pieces that start among these bytes.
    fn read(&self, bytes: Range<u64>, columns: &[usize], batch_rows: usize) -> Result<Batches>;
}
