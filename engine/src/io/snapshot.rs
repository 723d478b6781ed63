//! All that planning needs to know of one version of a table's files.

use std::collections::HashMap;
use std::sync::Arc;

use arrow::datatypes::{DataType, Field, FieldRef, Schema, SchemaRef};
use datafusion::common::runtime::SpawnedTask;
use datafusion::common::stats::{NdvFallback, Precision};
use datafusion::common::{DataFusionError, ScalarValue, Statistics};
use datafusion::datasource::file_format::FileFormat;
use datafusion::datasource::listing::PartitionedFile;
use datafusion::datasource::physical_plan::FileGroup;
use datafusion::datasource::table_schema::TableSchema;
use datafusion::execution::SessionState;
use datafusion::execution::object_store::ObjectStoreUrl;
use futures::{StreamExt, TryStreamExt, stream};
use object_store::path::Path;

use super::format::Format;
use super::listing::File;
use super::source::{Declaration, Source};
use super::text::{self, Survey, TextSource};
use super::{partitions, schema};
use crate::corrections::distrust_float_bounds;
use crate::error::Plain;
use crate::{Error, Result};

const FILE_COLUMN: &str = "filename";

#[derive(Debug)]
pub(super) struct Snapshot {
    pub listed: Vec<File>,
    /// What was learnt of each file, for the next snapshot to keep.
    known: Known,
    /// It writes the table's files, and reads them unless there is a `text_source`.
    pub format: Arc<dyn FileFormat>,
    pub text_source: Option<TextSource>,
    /// An option that rules out `INSERT`.
    pub read_only: Option<String>,
    pub schema: TableSchema,
    pub groups: Vec<FileGroup>,
    pub statistics: Statistics,
}

#[derive(Debug, Default)]
struct Known {
    schemas: HashMap<Path, SchemaRef>,
    surveys: HashMap<Path, Survey>,
}

/// What the files themselves hold.
struct Contents {
    schema: SchemaRef,
    statistics: Vec<Statistics>,
    format: Arc<dyn FileFormat>,
    readers: Option<Vec<Arc<dyn text::Reader>>>,
    known: Known,
}

impl Snapshot {
    /// Reads the files that `older` does not know as they are now.
    pub async fn take(
        source: &Source,
        listed: Vec<File>,
        older: Option<&Self>,
        state: &SessionState,
    ) -> Result<Self> {
        let declared = &source.declaration;
        let no_data = || Error::unreadable(source.name(), "no data was found there");
        if listed.is_empty() && declared.schema.is_none() {
            return Err(no_data());
        }
        let Format { stock, text } = Format::choose(declared, &listed, state)?;
        // Empty text is a table with no rows, but an empty Parquet file is a damaged one.
        let files: Vec<_> =
            listed.iter().filter(|file| file.meta.size > 0 || text.is_none()).cloned().collect();
        let (columns, declared_keys) = split_declared(declared)?.unzip();
        let reading = Reading { files: &files, older, state };
        let contents = match &text {
            Some(options) => reading.text(stock, options, columns).await?,
            None => reading.binary(stock, columns).await?,
        };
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
        let text_source = contents
            .readers
            .map(|readers| TextSource::new(paths(&files).zip(readers).collect(), schema.clone()));
        let files = files.iter().zip(contents.statistics).map(|(file, mut statistics)| {
            if statistics.total_byte_size == Precision::Absent {
                statistics.total_byte_size = Precision::Inexact(file.meta.size as usize);
            }
            let columns = schema.table_partition_cols()[..in_folders].iter();
            let name =
                declared.names_files.then(|| Ok(ScalarValue::Utf8View(Some(file.name.clone()))));
            let values = columns.map(|column| partitions::value(file, column)).chain(name);
            Ok(PartitionedFile::new_from_meta(file.meta.clone())
                .with_partition_values(values.collect::<Result<_>>()?)
                .with_statistics(Arc::new(statistics)))
        });
        let files = files.collect::<Result<_>>()?;
        let partition_count = state.config().target_partitions();
        let (groups, statistics) = group(files, schema.table_schema(), partition_count).plain()?;
        let Contents { known, format, .. } = contents;
        let read_only = text.and_then(|options| options.read_only.clone());
        Ok(Self { listed, known, format, text_source, read_only, schema, groups, statistics })
    }

    pub fn file(&self, location: &Path) -> Option<&File> {
        let index = self.listed.binary_search_by(|file| file.meta.location.cmp(location)).ok()?;
        Some(&self.listed[index])
    }
}

fn paths(files: &[File]) -> impl Iterator<Item = Path> {
    files.iter().map(|file| file.meta.location.clone())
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

/// Reads files on all of a session's threads.
struct Reading<'a> {
    files: &'a [File],
    older: Option<&'a Snapshot>,
    state: &'a SessionState,
}

impl Reading<'_> {
    async fn text(
        &self,
        writer: Arc<dyn FileFormat>,
        options: &Arc<text::Options>,
        declared: Option<SchemaRef>,
    ) -> Result<Contents> {
        let survey = |file| Survey::of(file, Arc::clone(options));
        let surveys = self.each(|known| Some(&known.surveys), survey).await?;
        let text::Table { schema, stock, readers } =
            text::Table::of(&surveys, declared.as_ref(), options)?;
        let statistics = surveys.iter().map(|survey| {
            Statistics::new_unknown(&schema).with_num_rows(Precision::Exact(survey.rows()))
        });
        let statistics = statistics.collect();
        let known = Known { surveys: paths(self.files).zip(surveys).collect(), ..Known::default() };
        let readers = stock.is_none().then_some(readers);
        Ok(Contents { schema, statistics, format: stock.unwrap_or(writer), readers, known })
    }

    async fn binary(
        &self,
        format: Arc<dyn FileFormat>,
        declared: Option<SchemaRef>,
    ) -> Result<Contents> {
        let store = self.state.runtime_env().object_store(ObjectStoreUrl::local_filesystem());
        let tools = Arc::new((Arc::clone(&format), self.state.clone(), store.plain()?));
        let name = if format.get_ext() == "parquet" { "Parquet" } else { "Arrow" };
        let damaged = move |file: &File, cause| {
            let cause = Error::from_engine(cause);
            Error::unreadable(
                &file.name,
                format!("it is truncated, damaged or not {name} ({cause})"),
            )
        };
        let read_schema = |file: File| {
            let tools = Arc::clone(&tools);
            async move {
                let (format, state, store) = tools.as_ref();
                let schema =
                    format.infer_schema(state, store, std::slice::from_ref(&file.meta)).await;
                schema.map_err(|cause| damaged(&file, cause))
            }
        };
        let schemas = self.each(|known| Some(&known.schemas), read_schema).await?;
        let schema = match declared {
            Some(declared) => schema::respell(&declared, &schemas),
            None => schema::merge(self.files.iter().zip(&schemas))?,
        };
        let read_statistics = |file: File| {
            let (tools, schema) = (Arc::clone(&tools), Arc::clone(&schema));
            async move {
                let (format, state, store) = tools.as_ref();
                if !state.config().collect_statistics() {
                    return Ok(Statistics::new_unknown(&schema));
                }
                let statistics = format.infer_stats(state, store, schema, &file.meta).await;
                statistics.map(distrust_float_bounds).map_err(|cause| damaged(&file, cause))
            }
        };
        let statistics = self.each(|_| None, read_statistics).await?;
        let known = Known { schemas: paths(self.files).zip(schemas).collect(), ..Known::default() };
        Ok(Contents { schema, statistics, format, readers: None, known })
    }

    /// Runs a task for each file, unless the file is unchanged and its result was kept.
    async fn each<T, F>(
        &self,
        kept: fn(&Known) -> Option<&HashMap<Path, T>>,
        task: impl Fn(File) -> F,
    ) -> Result<Vec<T>>
    where
        T: Clone + Send + 'static,
        F: Future<Output = Result<T>> + Send + 'static,
    {
        let tasks = self.files.iter().map(|file| {
            let path = &file.meta.location;
            let unchanged = self.older.filter(|older| older.file(path) == Some(file));
            let known = unchanged.and_then(|older| kept(&older.known)?.get(path)).cloned();
            let work = task(file.clone());
            async move {
                match known {
                    Some(known) => Ok(known),
                    None => SpawnedTask::spawn(work).await.unwrap_or_else(|failure| {
                        Err(DataFusionError::ExecutionJoin(failure.into())).plain()
                    }),
                }
            }
        });
        let tasks: Vec<_> = tasks.collect();
        stream::iter(tasks).buffered(self.state.config().target_partitions()).try_collect().await
    }
}
