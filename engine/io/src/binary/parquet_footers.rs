//! Learns Parquet files' schemas and statistics.

use std::sync::{Arc, OnceLock};

use arrow::datatypes::{Fields, Schema, SchemaRef, TimeUnit};
use datafusion::common::config::ParquetOptions;
use datafusion::common::stats::Precision;
use datafusion::common::{DataFusionError, Statistics};
use datafusion::datasource::physical_plan::parquet::metadata::DFParquetMetadata;
use datafusion::datasource::physical_plan::parquet::{
    Int96Coercer, transform_binary_to_string, transform_schema_to_view,
};
use parquet::arrow::{ARROW_SCHEMA_META_KEY, parquet_to_arrow_schema};
use parquet::errors::ParquetError;
use parquet::file::metadata::{
    ColumnChunkMetaData, FileMetaData, PageIndexPolicy, ParquetMetaData,
};
use pelton_base::columns::distrust_float_bounds;
use pelton_base::error::catching;
use pelton_base::{Error, Result};
use serde::{Deserialize, Serialize};

use super::parquet::{may_have_julian_values, property};
use super::parquet_fetch::ParquetFiles;
use super::{Description, WRONG_LENGTHS, damaged};
use crate::blob::Blob;
use crate::format::Format;
use crate::stores::cause_of;
use crate::{names, struct_nulls};

/// Most footers of small files are no longer.
const FOOTER_BYTES: usize = 4 << 10;

/// The first schemas that were met, each as it is stored and as it is read.
type Models = [OnceLock<(FileMetaData, Columns)>; 16];

/// The settings that give INT96 its type.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Int96 {
    unit: Option<String>,
    zone: Option<String>,
}

impl Int96 {
    pub fn of(options: &ParquetOptions) -> Self {
        Self { unit: options.coerce_int96.clone(), zone: options.coerce_int96_tz.clone() }
    }

    /// As Spark and Hive mean it.
    pub fn instants() -> Self {
        Self { unit: Some("us".into()), zone: Some("UTC".into()) }
    }

    /// A file's columns, in the types that they are decoded as.
    pub(super) fn schema(&self, file: &FileMetaData) -> Result<Schema, ParquetError> {
        let stored = parquet_to_arrow_schema(file.schema_descr(), file.key_value_metadata())?;
        let unit = match self.unit.as_deref() {
            None => return Ok(stored),
            Some("s") => TimeUnit::Second,
            Some("ms") => TimeUnit::Millisecond,
            Some("us") => TimeUnit::Microsecond,
            Some(_) => TimeUnit::Nanosecond,
        };
        let coercer = Int96Coercer::new(file.schema_descr(), &stored, &unit);
        Ok(coercer.with_timezone(self.zone.as_deref().map(Into::into)).coerce().unwrap_or(stored))
    }
}

/// A file's columns as its table sees them.
#[derive(Clone)]
struct Columns {
    schema: SchemaRef,
    /// Whether a name was repeated, and has been changed.
    are_renamed: bool,
    has_required_fields: bool,
}

/// Describes the files of one table.
pub(crate) struct Footers {
    files: ParquetFiles,
    options: ParquetOptions,
    wants_statistics: bool,
    /// Only for small files.
    models: Option<Models>,
}

impl Footers {
    pub fn new(
        files: ParquetFiles,
        options: ParquetOptions,
        wants_statistics: bool,
        are_small: bool,
    ) -> Self {
        Self { files, options, wants_statistics, models: are_small.then(Models::default) }
    }

    pub async fn describe(self: Arc<Self>, blob: Blob) -> Result<Description> {
        catching(self.read(&blob)).await.map_err(|error| match error.is_internal() {
            true => damaged(&blob.name, Format::Parquet, WRONG_LENGTHS),
            false => error,
        })
    }

    async fn read(&self, blob: &Blob) -> Result<Description> {
        let footer = match self.models {
            Some(_) => {
                let mut file = self.files.open(&blob.meta, Some(FOOTER_BYTES));
                file.fetch_footer(PageIndexPolicy::Skip).await.map(Arc::new)
            }
            None => {
                self.files.open(&blob.meta, self.options.metadata_size_hint).cached_footer().await
            }
        };
        let damaged = |cause| damaged(&blob.name, Format::Parquet, Error::from_engine(cause));
        let footer = footer.map_err(|cause| match &cause {
            ParquetError::External(inner) => {
                let unfetched = inner.downcast_ref().map(|inner| blob.error(cause_of(inner)));
                unfetched.unwrap_or_else(|| damaged(cause.into()))
            }
            _ => damaged(cause.into()),
        })?;
        self.description(blob, &footer).map_err(damaged)
    }

    fn description(
        &self,
        blob: &Blob,
        footer: &ParquetMetaData,
    ) -> Result<Description, DataFusionError> {
        let Columns { schema, are_renamed, has_required_fields } =
            self.shared_columns(footer.file_metadata())?;
        let rows = Precision::Exact(footer.file_metadata().num_rows() as usize);
        let mut statistics = match self.wants_statistics {
            true if are_renamed => Statistics::new_unknown(&schema).with_num_rows(rows),
            true => DFParquetMetadata::statistics_from_parquet_metadata(footer, &schema)?,
            false => Statistics::new_unknown(&schema),
        };
        let is_julian = may_have_julian_values(footer);
        let lacks_bounds = columns_without_bounds(footer);
        let columns = statistics.column_statistics.iter_mut().zip(schema.fields());
        for ((column, field), lacks_bounds) in columns.zip(lacks_bounds) {
            if lacks_bounds || (is_julian && field.data_type().is_temporal()) {
                (column.min_value, column.max_value) = (Precision::Absent, Precision::Absent);
                column.distinct_count = Precision::Absent;
            }
        }
        Ok(Description {
            needs_own_reader: is_julian || are_renamed,
            has_required_fields,
            ..Description::new(blob, schema, distrust_float_bounds(statistics))
        })
    }

    fn shared_columns(&self, file: &FileMetaData) -> Result<Columns, ParquetError> {
        let models = self.models.as_ref().map_or(&[][..], |models| &models[..]);
        let is_like = |(stored, _): &&(FileMetaData, Columns)| have_same_schema(stored, file);
        if let Some((_, columns)) = models.iter().map_while(OnceLock::get).find(is_like) {
            return Ok(columns.clone());
        }
        let columns = self.columns(file)?;
        // Another thread may just have met the same schema.
        let model = || (file.clone(), columns.clone());
        models.iter().map(|slot| slot.get_or_init(model)).find(is_like);
        Ok(columns)
    }

    fn columns(&self, file: &FileMetaData) -> Result<Columns, ParquetError> {
        let mut stored = Int96::of(&self.options).schema(file)?;
        if self.options.binary_as_string {
            stored = transform_binary_to_string(&stored);
        }
        if self.options.schema_force_view_types {
            stored = transform_schema_to_view(&stored);
        }
        let loose = Fields::from_iter(stored.fields().iter().map(struct_nulls::loosen));
        let names = names::distinct(&names::of(&loose));
        let fields = loose.iter().zip(&names).map(|(field, name)| {
            let field = field.as_ref().clone().with_name(name);
            if self.options.skip_metadata { field.with_metadata(Default::default()) } else { field }
        });
        Ok(Columns {
            schema: Arc::new(Schema::new(Fields::from_iter(fields))),
            are_renamed: names != names::of(&loose),
            has_required_fields: loose != *stored.fields(),
        })
    }
}

/// For each column, whether a row group has values in it but no bounds for them. DataFusion would
/// take the bounds of the other groups for those of the file.
fn columns_without_bounds(footer: &ParquetMetaData) -> Vec<bool> {
    let schema = footer.file_metadata().schema_descr();
    let mut lack_bounds = vec![false; schema.root_schema().get_fields().len()];
    let is_covered = |chunk: &ColumnChunkMetaData| {
        chunk.num_values() == 0
            || chunk.statistics().is_some_and(|known| {
                (known.min_bytes_opt().is_some() && known.max_bytes_opt().is_some())
                    || known.null_count_opt() == Some(chunk.num_values() as u64)
            })
    };
    for (leaf, chunk) in
        footer.row_groups().iter().flat_map(|group| group.columns().iter().enumerate())
    {
        lack_bounds[schema.get_column_root_idx(leaf)] |= !is_covered(chunk);
    }
    lack_bounds
}

fn have_same_schema(a: &FileMetaData, b: &FileMetaData) -> bool {
    let [own, other] = [a, b].map(|file| property(file, ARROW_SCHEMA_META_KEY));
    a.schema() == b.schema() && own == other
}
