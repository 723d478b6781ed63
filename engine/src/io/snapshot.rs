//! All that planning needs to know of one version of a table's files.

use std::sync::Arc;

use arrow::datatypes::{DataType, Field, FieldRef, Schema, SchemaRef};
use datafusion::common::stats::NdvFallback;
use datafusion::common::{DataFusionError, ScalarValue, Statistics};
use datafusion::datasource::listing::PartitionedFile;
use datafusion::datasource::physical_plan::FileGroup;
use datafusion::datasource::table_schema::TableSchema;
use datafusion::execution::SessionState;

use super::contents::{Contents, Inspection, Known, Scanner};
use super::format::Format;
use super::listing::Listing;
use super::partitions;
use super::source::{Declaration, Source};
use crate::error::Plain;
use crate::{Error, Result};

const FILE_COLUMN: &str = "filename";

#[derive(Debug)]
pub(super) struct Snapshot {
    pub listing: Listing,
    /// What was learnt of each file, for the next snapshot to keep.
    pub known: Known,
    pub format: Format,
    pub scanner: Scanner,
    pub schema: TableSchema,
    pub groups: Vec<FileGroup>,
    pub statistics: Statistics,
}

impl Snapshot {
    /// Reads the files that `older` does not know as they are now.
    pub async fn take(
        source: &Source,
        listing: Listing,
        older: Option<&Self>,
        state: &SessionState,
    ) -> Result<Self> {
        let declared = &source.declaration;
        let no_data = || Error::unreadable(source.name(), "no data was found there");
        if listing.files.is_empty() && declared.schema.is_none() {
            return Err(no_data());
        }
        let (columns, declared_keys) = split_declared(declared)?.unzip();
        let inspection = Inspection::new(source, &listing, older, state)?;
        let (format, contents) = (inspection.format, inspection.run(columns).await?);
        let files = inspection.files;
        if contents.schema.fields().is_empty() {
            return Err(no_data());
        }

        let mut keys = declared_keys.unwrap_or_else(|| {
            let keys = match declared.partition_columns.as_slice() {
                [] => partitions::keys(&files, &contents.schema),
                keys => keys.to_vec(),
            };
            keys.iter().map(|key| partitions::infer_field(key, &files).into()).collect()
        });
        let in_folders = keys.len();
        if declared.names_files {
            if contents.schema.fields().iter().chain(&keys).any(|field| field.name() == FILE_COLUMN)
            {
                return Err(Error::unreadable(
                    source.name(),
                    format!("it has a column '{FILE_COLUMN}' of its own"),
                ));
            }
            keys.push(Field::new(FILE_COLUMN, DataType::Utf8View, false).into());
        }
        let schema = TableSchema::builder(contents.schema).with_table_partition_cols(keys).build();
        let is_own_parquet =
            format == Format::Parquet && matches!(contents.scanner, Scanner::Own(_));
        let files = files.iter().zip(contents.statistics).map(|(file, statistics)| {
            let columns = schema.table_partition_cols()[..in_folders].iter();
            let name =
                declared.names_files.then(|| Ok(ScalarValue::Utf8View(Some(file.name.clone()))));
            let values = columns.map(|column| partitions::value(file, column)).chain(name);
            let mut scanned = PartitionedFile::new_from_meta(file.meta.clone())
                .with_partition_values(values.collect::<Result<_>>()?)
                .with_statistics(statistics);
            let own = contents.known.schema(&file.meta.location);
            scanned.arrow_schema = own
                .filter(|own| is_own_parquet && own.fields() != schema.file_schema().fields())
                .cloned();
            Ok(scanned)
        });
        let files = files.collect::<Result<_>>()?;
        let partition_count = state.config().target_partitions();
        let (groups, statistics) = group(files, schema.table_schema(), partition_count).plain()?;
        let Contents { known, scanner, .. } = contents;
        Ok(Self { listing, known, format, scanner, schema, groups, statistics })
    }

    /// That of the first CSV file.
    pub fn delimiter(&self) -> Option<u8> {
        let mut files = self.listing.files.iter();
        files.find_map(|file| self.known.survey(&file.meta.location))?.delimiter()
    }
}

/// Deals files out to partitions, and merges their statistics.
pub(super) fn group(
    files: Vec<PartitionedFile>,
    schema: &Schema,
    partition_count: usize,
) -> Result<(Vec<FileGroup>, Statistics), DataFusionError> {
    let merge = |parts: Vec<&Statistics>| {
        Statistics::try_merge_iter_with_ndv_fallback(parts, schema, NdvFallback::Max)
    };
    let groups = FileGroup::new(files).split_files(partition_count).into_iter().map(|group| {
        let statistics = merge(group.iter().filter_map(|f| f.statistics.as_deref()).collect())?;
        Ok(group.with_statistics(Arc::new(statistics)))
    });
    let groups: Vec<FileGroup> = groups.collect::<Result<_, DataFusionError>>()?;
    let statistics =
        merge(groups.iter().filter_map(|group| group.file_statistics(None)).collect())?;
    Ok((groups, statistics))
}

/// The declared columns that are in the files, and those that are in the folders' names.
fn split_declared(declared: &Declaration) -> Result<Option<(SchemaRef, Vec<FieldRef>)>> {
    let (Some(schema), keys) = (&declared.schema, &declared.partition_columns) else {
        return Ok(None);
    };
    let columns = keys.iter().map(|key| match schema.field_with_name(key) {
        Ok(field) => Ok(Arc::new(field.clone().with_nullable(true))),
        Err(_) => Err(Error::sql(format!("PARTITIONED BY names '{key}', which is no column"))),
    });
    let in_files = schema.fields().iter().filter(|field| !keys.contains(field.name()));
    let file_schema = Schema::new(in_files.cloned().collect::<Vec<_>>());
    Ok(Some((Arc::new(file_schema), columns.collect::<Result<_>>()?)))
}
