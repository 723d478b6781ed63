//! All that planning needs to know of one version of a table's files.

use std::sync::Arc;

use arrow::datatypes::{DataType, Field, FieldRef, Schema};
use datafusion::common::stats::Precision;
use datafusion::common::{DataFusionError, ScalarValue, Statistics};
use datafusion::datasource::listing::PartitionedFile;
use datafusion::datasource::physical_plan::FileGroup;
use datafusion::datasource::table_schema::TableSchema;
use datafusion::execution::SessionState;
use pelton_base::error::Plain;
use pelton_base::{Error, Result};

use super::detection::common_format;
use super::extent::{Extent, Files};
use super::inspect::{inspect, inspect_part};
use crate::blob::Blob;
use crate::contents::{Contents, Inspection, Known, Part, Remarks, Scanner};
use crate::declaration::Declaration;
use crate::file::File;
use crate::format::{Format, unknown_format};
use crate::listing::Listing;
use crate::statistics::merge_statistics;
use crate::table::source::Source;
use crate::text::Depth;
use crate::{bundles, partitions, spreadsheets};

const FILE_COLUMN: &str = "filename";

#[derive(Debug)]
pub(crate) struct Snapshot {
    /// That of the listing before its files were bundled.
    pub version: u64,
    pub listing: Listing,
    /// What has been surveyed. The groups and the statistics are only of that.
    pub extent: Extent,
    /// Whether each file that was surveyed was so to its end.
    pub has_whole_files: bool,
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
        extent: &Extent,
        older: Option<&Self>,
        state: &SessionState,
    ) -> Result<Self> {
        let declared = &source.declaration;
        let no_data = || Error::unreadable(source.name(), "no data was found there");
        if listing.files.is_empty() && declared.schema.is_none() {
            return Err(no_data());
        }
        let (version, format) = (listing.version(), format_of(source, &listing, state)?);
        if let Some(sheet) = &declared.sheet {
            listing = spreadsheets::as_csv(listing, sheet.as_deref(), state).await?;
        }
        pelton_operators::expect_table(
            state,
            listing.files.iter().map(|file| file.meta.size).sum(),
        );
        // A bundle has no one name, and is not in order because its files are.
        if bundles::are_needed(&listing.files) && !declared.names_files && declared.order.is_empty()
        {
            listing.files.retain(|file| !format.ignores(file));
            listing.files = bundles::gather(&listing.files);
        }
        let older = older.filter(|older| older.format == format).map(|older| &older.known);
        let keys = match declared.partition_columns.as_slice() {
            [] => partitions::keys(listing.files.iter().filter(|file| !format.ignores(file))),
            keys => keys.to_vec(),
        };
        let files = Vec::from_iter(listing.files.iter().filter(|file| !format.ignores(file)));
        let inspection = Inspection {
            format,
            declaration: declared,
            listing: &listing,
            files: &files,
            depth: Depth::Whole,
            keys: &keys,
            older,
            state,
        };
        let is_narrowed = format.is_text() && declared.order.is_empty() && *extent != Extent::WHOLE;
        let part = if is_narrowed { inspect_part(inspection, extent).await? } else { None };
        let (contents, declared_keys, extent) = match part {
            Some((contents, keys, extent)) => (contents, keys, extent),
            None => {
                inspect(inspection).await.map(|(contents, keys)| (contents, keys, Extent::WHOLE))?
            }
        };
        if contents.schema.fields().is_empty() {
            return Err(no_data());
        }

        let mut keys = declared_keys.unwrap_or_else(|| {
            let keys = keys.iter().filter(|key| !contents.stored_keys.contains(key));
            keys.map(|key| partitions::infer_field(key, &files).into()).collect()
        });
        if declared.names_files {
            let column = file_column(declared);
            if contents.schema.fields().iter().chain(&keys).any(|own| own.name() == column.name()) {
                return Err(Error::unreadable(
                    source.name(),
                    format!("it has a column '{}' of its own", column.name()),
                ));
            }
            keys.push(column);
        }
        let schema = TableSchema::builder(contents.schema).with_table_partition_cols(keys).build();
        // The folder of a file with no rows would still count among its column's values.
        let parts = contents.parts.into_iter();
        let parts = parts.filter(|part| part.statistics.num_rows != Precision::Exact(0));
        let files = parts.map(|Part { file, statistics }| {
            let may_be_empty = statistics.num_rows.is_exact() != Some(true);
            let mut scanned = with_keys(&file, schema.table_partition_cols(), declared)?
                .with_statistics(statistics);
            if may_be_empty {
                let known = scanned.statistics.take().map(Arc::unwrap_or_clone);
                scanned.statistics = known.map(|known| known.to_inexact().into());
            }
            Ok(scanned)
        });
        let files = files.collect::<Result<_>>()?;
        let partition_count = state.config().target_partitions();
        let (groups, statistics) = group(files, schema.table_schema(), partition_count).plain()?;
        let Contents { known, remarks, scanner, is_cut_short, .. } = contents;
        for guess in remarks.guesses.iter().filter(|_| {
            !declared.is_quiet && !matches!(extent.files, Files::Few(_)) && extent != Extent::HEAD
        }) {
            tracing::warn!("{guess}");
        }
        Ok(Self {
            version,
            listing,
            extent,
            has_whole_files: !is_cut_short,
            known,
            remarks,
            format,
            scanner,
            schema,
            groups,
            statistics,
        })
    }
}

pub(super) fn file_column(declared: &Declaration) -> FieldRef {
    let name = if declared.store_url.is_some() { pelton_base::FILE_URL } else { FILE_COLUMN };
    Field::new(name, DataType::Utf8View, false).into()
}

/// A file with its values in the partition columns.
pub(super) fn with_keys(
    file: &File,
    columns: &[FieldRef],
    declared: &Declaration,
) -> Result<PartitionedFile> {
    let in_folders = columns[..columns.len() - usize::from(declared.names_files)].iter();
    let url = declared.store_url.as_ref().map(|store| format!("{store}{}", file.meta.location));
    let name = || url.unwrap_or_else(|| file.name.clone());
    let name = declared.names_files.then(|| Ok(ScalarValue::Utf8View(Some(name()))));
    let values = in_folders.map(|column| partitions::value(file, column)).chain(name);
    Ok(PartitionedFile::new_from_meta(file.meta.clone())
        .with_partition_values(values.collect::<Result<_>>()?))
}

fn format_of(source: &Source, listing: &Listing, state: &SessionState) -> Result<Format> {
    if let Some(name) = &source.declaration.format {
        return Format::named(name).ok_or_else(|| unknown_format(name));
    }
    let store = state.runtime_env().object_store(&listing.url).plain()?;
    let open = |file: &File| Blob::new(&file.name, &file.meta, &listing.url, &store);
    common_format(&listing.files, open, source.locations[0].is_pipe())
}

/// Deals files out to partitions, and merges their statistics.
pub(crate) fn group(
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
