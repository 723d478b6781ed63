//! Parquet files' footers, and the reading of tables of many small files.
//!
//! DataFusion reads the other tables. For each file it takes some dozen locks that all threads share,
//! which costs more than decoding a small one.

use std::ops::Range;
use std::sync::{Arc, OnceLock};

use arrow::datatypes::{Fields, Schema, SchemaRef};
use datafusion::common::{DataFusionError, Statistics};
use datafusion::datasource::file_format::FileFormat;
use datafusion::datasource::physical_plan::parquet::metadata::DFParquetMetadata;
use datafusion::execution::SessionState;
use object_store::ObjectStore;
use parquet::arrow::arrow_reader::{
    ArrowReaderMetadata, ArrowReaderOptions, ParquetRecordBatchReaderBuilder,
};
use parquet::arrow::{ARROW_SCHEMA_META_KEY, ProjectionMask, parquet_to_arrow_schema};
use parquet::file::metadata::{FileMetaData, ParquetMetaData, ParquetMetaDataReader};
use pelton_operators::Wanted;

use super::{Decoded, Description, StoredBatches, damaged, positions};
use crate::corrections::distrust_float_bounds;
use crate::io::blob::Blob;
use crate::io::format::Format;
use crate::io::listing::File;
use crate::io::stores::cause_of;
use crate::{Error, Result};

const MANY_FILES: usize = 64;
const MOST_MEAN_BYTES: u64 = 512 << 10;
/// A small file is read whole.
const MOST_BYTES: u64 = 16 << 20;
/// Most footers of small files are no longer.
const FOOTER_BYTES: usize = 4 << 10;

pub(in crate::io) fn are_many_and_small(files: &[&File]) -> bool {
    let sizes = || files.iter().map(|file| file.meta.size);
    files.len() >= MANY_FILES
        && sizes().all(|size| size <= MOST_BYTES)
        && sizes().sum::<u64>() <= MOST_MEAN_BYTES * files.len() as u64
}

/// Describes the files of one table.
pub(in crate::io) struct Footers {
    format: Arc<dyn FileFormat>,
    state: SessionState,
    store: Arc<dyn ObjectStore>,
    /// For small files, the first schema that was met, as it is stored and as it is read.
    model: Option<OnceLock<(FileMetaData, SchemaRef)>>,
}

impl Footers {
    pub fn new(
        format: Arc<dyn FileFormat>,
        state: &SessionState,
        store: Arc<dyn ObjectStore>,
        are_small: bool,
    ) -> Self {
        Self { format, state: state.clone(), store, model: are_small.then(OnceLock::new) }
    }

    pub async fn describe(self: Arc<Self>, blob: Blob) -> Result<Description> {
        let described = match &self.model {
            Some(model) => self.describe_small(&blob, model).await,
            None => self.describe_and_cache(&blob).await,
        };
        described.map_err(|cause| match cause {
            DataFusionError::ObjectStore(cause) => blob.error(cause_of(&cause)),
            cause => damaged(&blob.name, Format::Parquet, Error::from_engine(cause)),
        })
    }

    async fn describe_and_cache(&self, blob: &Blob) -> Result<Description, DataFusionError> {
        let Self { format, state, store, .. } = self;
        let schema = format.infer_schema(state, store, std::slice::from_ref(&blob.meta)).await?;
        let statistics = match state.config().collect_statistics() {
            true => format.infer_stats(state, store, Arc::clone(&schema), &blob.meta).await?,
            false => Statistics::new_unknown(&schema),
        };
        Ok(Description { schema, statistics: distrust_float_bounds(statistics).into() })
    }

    async fn describe_small(
        &self,
        blob: &Blob,
        model: &OnceLock<(FileMetaData, SchemaRef)>,
    ) -> Result<Description, DataFusionError> {
        let reader = DFParquetMetadata::new(self.store.as_ref(), &blob.meta);
        let footer = reader.with_metadata_size_hint(Some(FOOTER_BYTES)).fetch_metadata().await?;
        let own = footer.file_metadata();
        match model.get().filter(|(stored, _)| have_same_schema(stored, own)) {
            Some((_, schema)) if self.state.config().collect_statistics() => {
                let statistics =
                    DFParquetMetadata::statistics_from_parquet_metadata(&footer, schema)?;
                let statistics = distrust_float_bounds(statistics).into();
                Ok(Description { schema: Arc::clone(schema), statistics })
            }
            _ => {
                let description = self.describe_and_cache(blob).await?;
                model.get_or_init(|| (own.clone(), Arc::clone(&description.schema)));
                Ok(description)
            }
        }
    }
}

fn have_same_schema(a: &FileMetaData, b: &FileMetaData) -> bool {
    fn arrow_schema(file: &FileMetaData) -> Option<&String> {
        let pair = file.key_value_metadata()?.iter().find(|pair| pair.key == ARROW_SCHEMA_META_KEY);
        pair?.value.as_ref()
    }
    a.schema() == b.schema() && arrow_schema(a) == arrow_schema(b)
}

/// The row groups that start among some bytes. The file's columns must have the table's types.
pub(super) fn read(blob: &Blob, bytes: Range<u64>, wanted: &Wanted) -> Decoded<StoredBatches> {
    let content = blob.bytes(0..blob.meta.size)?;
    let footer = ParquetMetaDataReader::new().parse_and_finish(&content)?;
    let file = footer.file_metadata();
    let stored = parquet_to_arrow_schema(file.schema_descr(), file.key_value_metadata())?;
    let columns = ProjectionMask::roots(file.schema_descr(), positions(&stored, wanted));
    // Strings are then decoded as views, and INT96 in the table's unit.
    let retyped = stored.fields().iter().map(|own| {
        Arc::clone(wanted.schema.fields().find(own.name()).map_or(own, |(_, field)| field))
    });
    let options =
        ArrowReaderOptions::new().with_schema(Schema::new(Fields::from_iter(retyped)).into());
    let groups = groups_in(&footer, &bytes);
    let footer = ArrowReaderMetadata::try_new(footer.into(), options)?;
    let reader = ParquetRecordBatchReaderBuilder::new_with_metadata(content, footer);
    let reader = reader.with_projection(columns).with_row_groups(groups);
    Ok(Box::new(reader.with_batch_size(wanted.batch_rows).build()?))
}

fn groups_in(footer: &ParquetMetaData, bytes: &Range<u64>) -> Vec<usize> {
    let starts_there = |&at: &usize| {
        let first = footer.row_group(at).columns().first();
        bytes.contains(&first.map_or(0, |column| column.byte_range().0))
    };
    (0..footer.num_row_groups()).filter(starts_there).collect()
}
