//! All that planning needs to know of one version of a table's files.

use std::sync::Arc;

use arrow::datatypes::{DataType, Field, FieldRef, Schema, SchemaRef};
use datafusion::common::{DataFusionError, ScalarValue, Statistics};
use datafusion::datasource::listing::PartitionedFile;
use datafusion::datasource::physical_plan::FileGroup;
use datafusion::datasource::table_schema::TableSchema;
use datafusion::execution::SessionState;

use super::blob::Blob;
use super::contents::{Contents, Inspection, Known, Part, Remarks, Scanner};
use super::format::{Format, unknown_format};
use super::listing::{File, Listing};
use super::schema::merge_statistics;
use super::source::{Declaration, Source};
use super::{bundles, partitions};
use crate::error::Plain;
use crate::{Error, Result};

const FILE_COLUMN: &str = "filename";

#[derive(Debug)]
pub(super) struct Snapshot {
    /// That of the listing before its files were bundled.
    pub version: u64,
    pub listing: Listing,
    known: Known,
    pub remarks: Remarks,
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
        mut listing: Listing,
        older: Option<&Self>,
        state: &SessionState,
    ) -> Result<Self> {
        let declared = &source.declaration;
        let no_data = || Error::unreadable(source.name(), "no data was found there");
        if listing.files.is_empty() && declared.schema.is_none() {
            return Err(no_data());
        }
        let (columns, declared_keys) = split_declared(declared)?.unzip();
        let (version, format) = (listing.version(), format_of(source, &listing, state)?);
        // A bundle has no one name, and is not in order because its files are.
        if bundles::are_needed(&listing.files) && !declared.names_files && declared.order.is_empty()
        {
            listing.files.retain(|file| !format.ignores(file));
            listing.files = bundles::gather(&listing.files);
        }
        let older = older.filter(|older| older.format == format).map(|older| &older.known);
        let inspection =
            Inspection { format, declaration: declared, listing: &listing, older, state };
        let contents = inspection.run(columns).await?;
        let files = Vec::from_iter(contents.parts.iter().map(|part| &part.file));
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
        let files = contents.parts.into_iter().map(|Part { file, statistics, own_schema }| {
            let columns = schema.table_partition_cols()[..in_folders].iter();
            let name =
                declared.names_files.then(|| Ok(ScalarValue::Utf8View(Some(file.name.clone()))));
            let values = columns.map(|column| partitions::value(&file, column)).chain(name);
            let mut scanned = PartitionedFile::new_from_meta(file.meta.clone())
                .with_partition_values(values.collect::<Result<_>>()?)
                .with_statistics(statistics);
            scanned.arrow_schema = own_schema;
            Ok(scanned)
        });
        let files = files.collect::<Result<_>>()?;
        let partition_count = state.config().target_partitions();
        let (groups, statistics) = group(files, schema.table_schema(), partition_count).plain()?;
        let Contents { known, remarks, scanner, .. } = contents;
        Ok(Self { version, listing, known, remarks, format, scanner, schema, groups, statistics })
    }
}

fn format_of(source: &Source, listing: &Listing, state: &SessionState) -> Result<Format> {
    if let Some(name) = &source.declaration.format {
        return Format::named(name).ok_or_else(|| unknown_format(name));
    }
    let store = state.runtime_env().object_store(&listing.url).plain()?;
    let open = |file: &File| Blob::new(&file.name, &file.meta, &listing.url, &store);
    Format::common(&listing.files, open, source.locations[0].is_pipe())
}

/// Deals files out to partitions, and merges their statistics.
pub(super) fn group(
    files: Vec<PartitionedFile>,
    schema: &Schema,
    partition_count: usize,
) -> Result<(Vec<FileGroup>, Statistics), DataFusionError> {
    let groups = FileGroup::new(files).split_files(partition_count).into_iter().map(|group| {
        let statistics =
            merge_statistics(group.iter().filter_map(|file| file.statistics.as_deref()), schema)?;
        Ok(group.with_statistics(Arc::new(statistics)))
    });
    let groups: Vec<FileGroup> = groups.collect::<Result<_, DataFusionError>>()?;
    let statistics =
        merge_statistics(groups.iter().filter_map(|group| group.file_statistics(None)), schema)?;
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
