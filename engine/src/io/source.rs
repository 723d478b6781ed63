//! Where a table's files are, and what is known of them as long as they stay the same.

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::Arc;

use arrow::datatypes::{FieldRef, Schema, SchemaRef};
use datafusion::common::config::{CatalogOptions, ParquetOptions};
use datafusion::common::runtime::SpawnedTask;
use datafusion::common::stats::{NdvFallback, Precision};
use datafusion::common::{Constraints, DataFusionError, Statistics};
use datafusion::datasource::file_format::FileFormat;
use datafusion::datasource::listing::PartitionedFile;
use datafusion::datasource::physical_plan::FileGroup;
use datafusion::datasource::table_schema::TableSchema;
use datafusion::execution::SessionState;
use datafusion::execution::object_store::ObjectStoreUrl;
use datafusion::logical_expr::{Expr, SortExpr};
use futures::{StreamExt, TryStreamExt, stream};
use object_store::ObjectStore;
use parking_lot::Mutex;

use super::listing::{File, Location};
use super::table::FileTable;
use super::{format, partitions, schema};
use crate::corrections::distrust_float_bounds;
use crate::error::Plain;
use crate::{Error, Result};

/// How many paths named in queries a session remembers.
const REMEMBERED_PATHS: usize = 1024;

/// What `CREATE EXTERNAL TABLE` can say of a table. The rest is inferred.
#[derive(Debug, Default)]
pub(crate) struct Declaration {
    pub format: Option<String>,
    pub options: HashMap<String, String>,
    /// The partition columns included.
    pub schema: Option<SchemaRef>,
    pub partition_columns: Vec<String>,
    pub order: Vec<Vec<SortExpr>>,
    pub constraints: Constraints,
    pub defaults: HashMap<String, Expr>,
    pub sql: Option<String>,
}

/// The locations of a table.
#[derive(Debug)]
pub(crate) struct Source {
    pub(super) locations: Vec<Location>,
    pub(super) declaration: Declaration,
    latest: Mutex<Option<Arc<Snapshot>>>,
}

/// All that planning needs to know of one version of a table's files.
#[derive(Debug)]
pub(super) struct Snapshot {
    settings: ReadSettings,
    listed: Vec<File>,
    /// The schema of each listed file by itself, where it was inferred.
    inferred: HashMap<object_store::path::Path, SchemaRef>,
    pub format: Arc<dyn FileFormat>,
    pub schema: TableSchema,
    pub groups: Vec<FileGroup>,
    pub statistics: Statistics,
}

/// The settings that a snapshot depends on.
#[derive(Debug, PartialEq)]
struct ReadSettings(ParquetOptions, CatalogOptions, usize, bool);

impl ReadSettings {
    fn of(state: &SessionState) -> Self {
        let (options, config) = (state.config_options(), state.config());
        let (parquet, catalog) = (options.execution.parquet.clone(), options.catalog.clone());
        Self(parquet, catalog, config.target_partitions(), config.collect_statistics())
    }
}

impl Source {
    pub fn new(locations: &[String], declaration: Declaration) -> Result<Arc<Self>> {
        let locations =
            locations.iter().map(|text| Location::parse(text)).collect::<Result<_>>()?;
        Ok(Arc::new(Self { locations, declaration, latest: Mutex::default() }))
    }

    /// The locations, for a message.
    pub(super) fn name(&self) -> String {
        let names: Vec<_> = self.locations.iter().map(|location| location.text.as_str()).collect();
        names.join("', '")
    }

    /// Lists the files, and gives the table that they are now.
    pub async fn open(self: &Arc<Self>, state: &SessionState) -> Result<FileTable> {
        let mut listed = Vec::new();
        for location in &self.locations {
            listed.append(&mut location.list().await?);
        }
        if self.locations.len() > 1 {
            listed.sort_by(|a, b| a.meta.location.cmp(&b.meta.location));
            listed.dedup_by(|a, b| a.meta.location == b.meta.location);
        }
        let settings = ReadSettings::of(state);
        let latest = self.latest.lock().clone().filter(|latest| latest.settings == settings);
        let snapshot = match latest {
            Some(latest) if latest.listed == listed => latest,
            older => {
                let snapshot = Arc::new(self.read(listed, older.as_deref(), state).await?);
                *self.latest.lock() = Some(Arc::clone(&snapshot));
                snapshot
            }
        };
        Ok(FileTable::new(Arc::clone(self), snapshot))
    }

    async fn read(
        &self,
        listed: Vec<File>,
        older: Option<&Snapshot>,
        state: &SessionState,
    ) -> Result<Snapshot> {
        let declared = &self.declaration;
        let no_data = || Error::unreadable(self.name(), "no data was found there");
        if listed.is_empty() && declared.schema.is_none() {
            return Err(no_data());
        }
        let reader = Reader::new(format::choose(declared, &listed, state)?, state)?;
        let extension = reader.format.get_ext();
        // Empty text is a table with no rows, but an empty Parquet file is a damaged one.
        let is_text = matches!(extension.as_str(), "csv" | "json");
        let files: Vec<_> =
            listed.iter().filter(|file| file.meta.size > 0 || !is_text).cloned().collect();

        let mut inferred = HashMap::new();
        let schema = match &declared.schema {
            Some(schema) => split_declared(schema, &declared.partition_columns)?,
            None if files.is_empty() => return Err(no_data()),
            None => {
                let schemas = reader.schemas(&files, older).await?;
                let file_schema = schema::merge(files.iter().zip(&schemas), &extension)?;
                inferred.extend(files.iter().map(|file| file.meta.location.clone()).zip(schemas));
                let keys = match declared.partition_columns.as_slice() {
                    [] => partitions::keys(&files, &file_schema),
                    keys => keys.to_vec(),
                };
                let columns = keys.iter().map(|key| partitions::infer_field(key, &files).into());
                with_partitions(file_schema, columns.collect())
            }
        };

        let statistics = reader.statistics(&files, schema.file_schema()).await?;
        let files = files.iter().zip(statistics).map(|(file, statistics)| {
            let columns = schema.table_partition_cols().iter();
            let values = columns.map(|column| partitions::value(file, column));
            Ok(PartitionedFile::new_from_meta(file.meta.clone())
                .with_partition_values(values.collect::<Result<_>>()?)
                .with_statistics(Arc::new(statistics)))
        });
        let files = files.collect::<Result<_>>()?;
        let partition_count = state.config().target_partitions();
        let (groups, statistics) = group(files, schema.table_schema(), partition_count).plain()?;
        let (settings, format) = (ReadSettings::of(state), Arc::clone(&reader.format));
        Ok(Snapshot { settings, listed, inferred, format, schema, groups, statistics })
    }
}

impl Snapshot {
    pub fn file(&self, location: &object_store::path::Path) -> Option<&File> {
        let index = self.listed.binary_search_by(|file| file.meta.location.cmp(location)).ok()?;
        Some(&self.listed[index])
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

fn with_partitions(file_schema: SchemaRef, columns: Vec<FieldRef>) -> TableSchema {
    TableSchema::builder(file_schema).with_table_partition_cols(columns).build()
}

fn split_declared(schema: &Schema, keys: &[String]) -> Result<TableSchema> {
    let columns = keys.iter().map(|key| match schema.field_with_name(key) {
        Ok(field) => Ok(Arc::new(field.clone().with_nullable(true))),
        Err(_) => Err(Error::sql(format!("PARTITIONED BY names '{key}', which is no column"))),
    });
    let in_files = schema.fields().iter().filter(|field| !keys.contains(field.name()));
    let file_schema = Schema::new(in_files.cloned().collect::<Vec<_>>());
    Ok(with_partitions(Arc::new(file_schema), columns.collect::<Result<_>>()?))
}

/// Reads files' schemas and statistics, on all of a session's threads.
#[derive(Clone)]
struct Reader {
    format: Arc<dyn FileFormat>,
    state: Arc<SessionState>,
    store: Arc<dyn ObjectStore>,
}

impl Reader {
    fn new(format: Arc<dyn FileFormat>, state: &SessionState) -> Result<Self> {
        let store = state.runtime_env().object_store(ObjectStoreUrl::local_filesystem()).plain()?;
        Ok(Self { format, state: Arc::new(state.clone()), store })
    }

    async fn schemas(&self, files: &[File], older: Option<&Snapshot>) -> Result<Vec<SchemaRef>> {
        self.each(files, |reader, file| {
            let unchanged = older.filter(|older| older.file(&file.meta.location) == Some(&file));
            let known =
                unchanged.and_then(|older| older.inferred.get(&file.meta.location)).cloned();
            async move {
                match known {
                    Some(schema) => Ok(schema),
                    None => {
                        reader
                            .format
                            .infer_schema(&*reader.state, &reader.store, &[file.meta])
                            .await
                    }
                }
            }
        })
        .await
    }

    async fn statistics(&self, files: &[File], schema: &SchemaRef) -> Result<Vec<Statistics>> {
        self.each(files, |Self { format, state, store }, file| {
            let schema = Arc::clone(schema);
            async move {
                let mut statistics = match state.config().collect_statistics() {
                    true => format.infer_stats(&*state, &store, schema, &file.meta).await?,
                    false => Statistics::new_unknown(&schema),
                };
                if statistics.total_byte_size == Precision::Absent {
                    statistics.total_byte_size = Precision::Inexact(file.meta.size as usize);
                }
                Ok(distrust_float_bounds(statistics))
            }
        })
        .await
    }

    /// Runs a task for each file. An error names its file.
    async fn each<T, F>(&self, files: &[File], task: impl Fn(Self, File) -> F) -> Result<Vec<T>>
    where
        T: Send + 'static,
        F: Future<Output = Result<T, DataFusionError>> + Send + 'static,
    {
        let is_parquet = self.format.get_ext() == "parquet";
        let tasks = files.iter().map(|file| {
            let (name, work) = (file.name.clone(), task(self.clone(), file.clone()));
            async move {
                let joined = SpawnedTask::spawn(work).await;
                let result =
                    joined.unwrap_or_else(|e| Err(DataFusionError::ExecutionJoin(e.into())));
                result.plain().map_err(|cause| match is_parquet {
                    true => Error::unreadable(
                        name,
                        format!("it is truncated, damaged or not Parquet ({cause})"),
                    ),
                    false => Error::unreadable(name, cause),
                })
            }
        });
        let tasks: Vec<_> = tasks.collect();
        stream::iter(tasks).buffered(self.state.config().target_partitions()).try_collect().await
    }
}

/// The sources of the paths that queries have named, kept for what they know of their files.
#[derive(Default)]
pub(crate) struct PathSources(Mutex<HashMap<(String, PathBuf), Arc<Source>>>);

impl PathSources {
    pub fn get(&self, path: &str) -> Result<Arc<Source>> {
        let fresh = Source::new(&[path.into()], Declaration::default())?;
        let mut sources = self.0.lock();
        if sources.len() > REMEMBERED_PATHS {
            sources.clear();
        }
        Ok(Arc::clone(sources.entry(fresh.locations[0].key()).or_insert(fresh)))
    }
}
