//! Learns Parquet files' schemas and statistics.

use std::sync::{Arc, OnceLock};

use arrow::datatypes::SchemaRef;
use datafusion::common::stats::Precision;
use datafusion::common::{DataFusionError, Statistics};
use datafusion::datasource::file_format::FileFormat;
use datafusion::datasource::physical_plan::parquet::metadata::DFParquetMetadata;
use datafusion::execution::SessionState;
use object_store::ObjectStore;
use parquet::arrow::ARROW_SCHEMA_META_KEY;
use parquet::file::metadata::{FileMetaData, PageIndexPolicy, ParquetMetaData};

use super::parquet::{may_have_julian_values, property};
use super::{Description, damaged};
use crate::corrections::distrust_float_bounds;
use crate::io::blob::Blob;
use crate::io::format::Format;
use crate::io::stores::cause_of;
use crate::{Error, Result};

/// Most footers of small files are no longer.
const FOOTER_BYTES: usize = 4 << 10;

/// The first schemas that were met, each as it is stored and as it is read.
type Models = [OnceLock<(FileMetaData, SchemaRef)>; 16];

/// Describes the files of one table.
pub(in crate::io) struct Footers {
    format: Arc<dyn FileFormat>,
    state: SessionState,
    store: Arc<dyn ObjectStore>,
    /// Only for small files.
    models: Option<Models>,
}

impl Footers {
    pub fn new(
        format: Arc<dyn FileFormat>,
        state: &SessionState,
        store: Arc<dyn ObjectStore>,
        are_small: bool,
    ) -> Self {
        Self { format, state: state.clone(), store, models: are_small.then(Models::default) }
    }

    pub async fn describe(self: Arc<Self>, blob: Blob) -> Result<Description> {
        let described = match &self.models {
            Some(models) => self.describe_small(&blob, models).await,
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
        let cache = state.runtime_env().cache_manager.get_file_metadata_cache();
        let reader = DFParquetMetadata::new(store.as_ref(), &blob.meta)
            .with_file_metadata_cache(Some(cache))
            .with_page_index_policy(Some(PageIndexPolicy::Skip));
        Ok(description(blob, &*reader.fetch_metadata().await?, schema, statistics))
    }

    async fn describe_small(
        &self,
        blob: &Blob,
        models: &Models,
    ) -> Result<Description, DataFusionError> {
        let reader = DFParquetMetadata::new(self.store.as_ref(), &blob.meta);
        let footer = reader.with_metadata_size_hint(Some(FOOTER_BYTES)).fetch_metadata().await?;
        let own = footer.file_metadata();
        let is_like = |(stored, _): &&(FileMetaData, SchemaRef)| have_same_schema(stored, own);
        let Some((_, schema)) = models.iter().map_while(OnceLock::get).find(is_like) else {
            let description = self.describe_and_cache(blob).await?;
            let model = || (own.clone(), Arc::clone(&description.schema));
            // Another thread may just have met the same schema.
            models.iter().map(|slot| slot.get_or_init(model)).find(is_like);
            return Ok(description);
        };
        let statistics = match self.state.config().collect_statistics() {
            true => DFParquetMetadata::statistics_from_parquet_metadata(&footer, schema)?,
            false => Statistics::new_unknown(schema),
        };
        Ok(description(blob, &footer, Arc::clone(schema), statistics))
    }
}

fn description(
    blob: &Blob,
    footer: &ParquetMetaData,
    schema: SchemaRef,
    mut statistics: Statistics,
) -> Description {
    let is_julian = may_have_julian_values(footer);
    for (column, field) in statistics.column_statistics.iter_mut().zip(schema.fields()) {
        if is_julian && field.data_type().is_temporal() {
            (column.min_value, column.max_value) = (Precision::Absent, Precision::Absent);
            column.distinct_count = Precision::Absent;
        }
    }
    Description { is_julian, ..Description::new(blob, schema, distrust_float_bounds(statistics)) }
}

fn have_same_schema(a: &FileMetaData, b: &FileMetaData) -> bool {
    let [own, other] = [a, b].map(|file| property(file, ARROW_SCHEMA_META_KEY));
    a.schema() == b.schema() && own == other
}
