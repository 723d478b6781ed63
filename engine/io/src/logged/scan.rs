//! Plans the scan of some files of a table with a log.
//!
//! A file that holds its rows as the table has them is scanned as any Parquet file is, which is the
//! fastest way on the CPU and the GPU. The others go through [`LoggedReaders`].

use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::Arc;

use arrow::datatypes::{Field, Fields, Schema};
use chrono::DateTime;
use datafusion::catalog::Session;
use datafusion::common::config::TableParquetOptions;
use datafusion::common::{Result as Engine, ScalarValue};
use datafusion::datasource::listing::PartitionedFile;
use datafusion::datasource::physical_plan::{FileGroup, FileScanConfigBuilder, ParquetSource};
use datafusion::datasource::source::DataSourceExec;
use datafusion::datasource::table_schema::TableSchema;
use datafusion::execution::runtime_env::RuntimeEnv;
use datafusion::physical_expr::PhysicalExpr;
use datafusion::physical_expr::expressions::Column;
use datafusion::physical_plan::empty::EmptyExec;
use datafusion::physical_plan::projection::ProjectionExec;
use datafusion::physical_plan::union::UnionExec;
use object_store::ObjectMeta;
use object_store::path::Path;
use pelton_base::error::Plain;
use pelton_base::plans::PhysicalPlan;
use pelton_base::{Error, Result};
use pelton_operators::DecodedSource;

use super::decoder::{LoggedReaders, Particulars};
use super::mapping::{Constant, has_ids};
use super::{Contents, DataFile, Folder, LoggedTable};
use crate::binary::Description;
use crate::binary::parquet_fetch::ParquetFiles;
use crate::binary::parquet_footers::Footers;
use crate::bundles::are_many_and_small_sizes;
use crate::file::File;
use crate::findings::{Findings, Search};
use crate::listing::{describe_again, stamp};
use crate::table::snapshot::group;

/// With more files, their footers would take longer than all other planning.
const MOST_FOOTERS: usize = 10_000;

/// Whether the files are better read without a look at their footers first.
pub(super) fn are_too_many<'a>(files: impl Iterator<Item = &'a DataFile>) -> bool {
    let sizes = Vec::from_iter(files.map(|file| file.size));
    sizes.len() > MOST_FOOTERS || are_many_and_small_sizes(&sizes)
}

/// A file that never changes.
pub(super) fn unversioned(location: Path, size: u64) -> ObjectMeta {
    ObjectMeta { location, size, last_modified: DateTime::UNIX_EPOCH, e_tag: None, version: None }
}

fn parquet_options(state: &dyn Session) -> TableParquetOptions {
    let mut options = TableParquetOptions::new();
    options.global = state.config_options().execution.parquet.clone();
    options.global.binary_as_string = false;
    (options.global.coerce_int96, options.global.coerce_int96_tz) =
        (Some("us".into()), Some("UTC".into()));
    options
}

/// The footers of files in a table's folder, with the ids of their fields.
pub(crate) async fn describe(
    folder: &Folder,
    files: &[ObjectMeta],
    mut options: datafusion::common::config::ParquetOptions,
    (runtime, threads): (&RuntimeEnv, usize),
    older: Option<&Findings<Description>>,
) -> Result<(Vec<Arc<Description>>, Findings<Description>)> {
    options.skip_metadata = false;
    let (url, store) = (folder.place.url.clone(), Arc::clone(&folder.place.store));
    let footers =
        Arc::new(Footers::new(ParquetFiles::new(&url, runtime).plain()?, options, true, false));
    let file =
        |meta: &ObjectMeta| File::new(folder.location_of(&meta.location), Vec::new(), meta.clone());
    let files = Vec::from_iter(files.iter().map(file));
    let search = Search { files: files.iter().collect(), url, store, threads };
    let (found, kept) = search.run(older, move |blob| Arc::clone(&footers).describe(blob)).await?;
    Ok((found.into_iter().map(|(_, description)| description).collect(), kept))
}

pub(super) struct Scan<'a> {
    table: &'a LoggedTable,
    contents: &'a Contents,
    /// Those that are wanted.
    columns: Vec<usize>,
    /// The table's columns in the scan's order: those that are read from the files, and then the rest.
    order: Vec<usize>,
    stored_count: usize,
    limit: Option<usize>,
    state: &'a dyn Session,
}

impl<'a> Scan<'a> {
    pub fn new(
        table: &'a LoggedTable,
        columns: Vec<usize>,
        limit: Option<usize>,
        state: &'a dyn Session,
    ) -> Self {
        let (contents, keys) = (table.contents(), &table.index.keys);
        let mut order = Vec::from_iter((0..contents.columns.len()).filter(|at| !keys.contains(at)));
        let stored_count = order.len();
        order.extend(
            keys.iter().copied().chain(contents.columns.len()..table.schema.fields().len()),
        );
        Self { table, contents, columns, order, stored_count, limit, state }
    }

    /// `files` are positions among the version's.
    pub async fn plan(&self, files: Vec<usize>) -> Engine<PhysicalPlan> {
        let all = &self.contents.files;
        let is_nested = |at: &usize| self.table.schema.field(*at).data_type().is_nested();
        let looks_into_files = !(are_too_many(files.iter().map(|&at| &all[at]))
            || self.columns.iter().any(is_nested)
            || self.table.compacts_to.is_some());
        let (whole, mut others): (Vec<_>, Vec<_>) =
            files.into_iter().partition(|&at| looks_into_files && all[at].deletes.is_empty());
        let metas = self.describe_files(&whole);
        let mut plain = Vec::new();
        for ((at, meta), footer) in whole.into_iter().zip(&metas).zip(self.footers(&metas).await?) {
            match self.is_plain(&all[at], &footer) {
                true => plain.push((self.scanned(at, meta.clone()), footer)),
                false => others.push(at),
            }
        }
        let mut scans = Vec::new();
        if !plain.is_empty() {
            scans.push(self.plain_scan(plain)?);
        }
        if !others.is_empty() {
            scans.push(self.decoded_scan(&others)?);
        }
        match scans.is_empty() {
            true => Ok(Arc::new(EmptyExec::new(self.table.schema.project(&self.columns)?.into()))),
            false => UnionExec::try_new(scans),
        }
    }

    /// Caches tell files apart by these. A table may have been made again, with the same names.
    fn describe_files(&self, files: &[usize]) -> Vec<ObjectMeta> {
        let (place, mut hasher) = (&self.contents.folder.place, DefaultHasher::new());
        self.contents.identity.hash(&mut hasher);
        let table_time = DateTime::from_timestamp(i64::from(hasher.finish() as u32), 0);
        let looks = place.local_path().is_some() && files.len() <= MOST_FOOTERS;
        let describe = |&at: &usize| {
            let file = &self.contents.files[at];
            let mut meta = unversioned(file.path.clone(), file.size);
            meta.last_modified = table_time.unwrap_or_default();
            meta = if looks { describe_again(meta) } else { meta };
            stamp(&mut meta, &place.url);
            meta
        };
        files.iter().map(describe).collect()
    }

    async fn footers(&self, files: &[ObjectMeta]) -> Engine<Vec<Arc<Description>>> {
        if files.is_empty() {
            return Ok(Vec::new());
        }
        let (older, options) =
            (Arc::clone(&self.table.footers.lock()), parquet_options(self.state));
        let means = (&**self.state.runtime_env(), self.state.config().target_partitions());
        let found =
            describe(&self.contents.folder, files, options.global, means, Some(&older)).await;
        let (footers, kept) = found.map_err(Error::into_engine)?;
        *self.table.footers.lock() = Arc::new(kept);
        Ok(footers)
    }

    /// Whether a reader that goes by exact names finds the wanted columns, or rightly finds none.
    fn is_plain(&self, file: &DataFile, footer: &Description) -> bool {
        let stored = footer.schema.fields();
        let by_id = self.contents.goes_by_id && has_ids(stored);
        let mut read =
            self.order[..self.stored_count].iter().filter(|at| self.columns.contains(at));
        !footer.needs_own_reader
            && read.all(|&at| {
                let mapping = &self.contents.mappings[at];
                let found = mapping.find(stored, by_id);
                found == stored.find(&mapping.name).map(|(position, _)| position)
                    && (found.is_some()
                        || (mapping.default.is_none() && file.constant(at).is_none()))
            })
    }

    fn scanned(&self, at: usize, meta: ObjectMeta) -> PartitionedFile {
        let value = |&column: &usize| {
            let constant = self.contents.files[at].constant(column).cloned();
            constant.unwrap_or(ScalarValue::Int64(Some(at as i64)))
        };
        let values = self.order[self.stored_count..].iter().map(value);
        PartitionedFile::new_from_meta(meta).with_partition_values(values.collect())
    }

    /// The columns have the names that files give them, or else the table's.
    fn schema(&self, has_stored_names: bool) -> TableSchema {
        let field = |&at: &usize| {
            let field = self.table.schema.field(at).clone();
            match self.contents.mappings.get(at).filter(|_| has_stored_names) {
                Some(mapping) => field.with_name(&mapping.name),
                None => field,
            }
        };
        let (stored, keys) = self.order.split_at(self.stored_count);
        let stored = Arc::new(Schema::new(Vec::<Field>::from_iter(stored.iter().map(field))));
        TableSchema::builder(stored)
            .with_table_partition_cols(Fields::from_iter(keys.iter().map(field)))
            .build()
    }

    fn finish(&self, scan: FileScanConfigBuilder) -> Engine<PhysicalPlan> {
        let position = |column| self.order.iter().position(|own| own == column);
        let projection = self.columns.iter().filter_map(position).collect();
        let mut scan =
            scan.with_projection_indices(Some(projection))?.with_limit(self.limit).build();
        ParquetFiles::install(&mut scan, self.state.runtime_env())?;
        let scan: PhysicalPlan = DataSourceExec::from_data_source(scan);
        let (stored, wanted) = (scan.schema(), self.table.schema.project(&self.columns)?);
        if stored.fields() == wanted.fields() {
            return Ok(scan);
        }
        let renamed =
            stored.fields().iter().zip(wanted.fields()).enumerate().map(|(at, (own, field))| {
                (
                    Arc::new(Column::new(own.name(), at)) as Arc<dyn PhysicalExpr>,
                    field.name().clone(),
                )
            });
        Ok(Arc::new(ProjectionExec::try_new(Vec::from_iter(renamed), scan)?))
    }

    fn plain_scan(&self, files: Vec<(PartitionedFile, Arc<Description>)>) -> Engine<PhysicalPlan> {
        let (schema, options) = (self.schema(true), parquet_options(self.state));
        let files = files
            .into_iter()
            .filter(|(_, footer)| footer.statistics.num_rows.get_value() != Some(&0));
        let files = files.map(|(file, footer)| {
            file.with_statistics(crate::schema::restate(&footer, schema.file_schema()))
        });
        let (groups, statistics) =
            group(files.collect(), schema.table_schema(), self.state.config().target_partitions())?;
        if groups.is_empty() {
            return Ok(Arc::new(EmptyExec::new(self.table.schema.project(&self.columns)?.into())));
        }
        let hint = options.global.metadata_size_hint;
        let source = ParquetSource::new(schema).with_table_parquet_options(options);
        let source = hint.into_iter().fold(source, ParquetSource::with_metadata_size_hint);
        let scan =
            FileScanConfigBuilder::new(self.contents.folder.place.url.clone(), Arc::new(source));
        self.finish(scan.with_file_groups(groups).with_statistics(statistics))
    }

    fn decoded_scan(&self, files: &[usize]) -> Engine<PhysicalPlan> {
        let Contents { mappings, goes_by_id, folder, .. } = self.contents;
        let particulars = files.iter().map(|&at| &self.contents.files[at]).filter_map(|file| {
            let read = file.partitioning.iter().map(|field| field.column);
            let read =
                read.filter(|&column| !file.deletes.is_empty() || !self.table.is_key(column));
            let constants = read.filter_map(|column| {
                Some((mappings.get(column)?.id?, Constant(file.constant(column)?.clone())))
            });
            let own = Particulars { deletes: file.deletes.clone(), constants: constants.collect() };
            (!own.deletes.is_empty() || !own.constants.is_empty())
                .then(|| (file.path.to_string(), own))
        });
        let stored = self.order[..self.stored_count].iter().map(|&at| mappings[at].clone());
        let readers = LoggedReaders::new(stored.collect(), *goes_by_id, particulars.collect());
        let source = Arc::new(DecodedSource::new(Arc::new(readers), self.schema(false)));
        let scanned =
            files.iter().zip(self.describe_files(files)).map(|(&at, meta)| self.scanned(at, meta));
        let tasks = self.state.config().target_partitions();
        let groups = match self.table.compacts_to {
            Some(size) => compacting_groups(
                scanned,
                files.iter().map(|&at| &self.contents.files[at]),
                size,
                tasks,
            ),
            None => FileGroup::new(scanned.collect()).split_files(tasks),
        };
        let scan = FileScanConfigBuilder::new(folder.place.url.clone(), source)
            .with_file_groups(groups)
            // Otherwise an idle task takes files from another.
            .with_preserve_order(self.table.compacts_to.is_some())
            .with_statistics(self.table.index.statistics(self.contents, files, &self.order));
        self.finish(scan)
    }
}

/// Deals files out so that those of one partition stay together until they fill a file of `size`.
fn compacting_groups<'a>(
    scanned: impl Iterator<Item = PartitionedFile>,
    files: impl Iterator<Item = &'a DataFile>,
    size: u64,
    tasks: usize,
) -> Vec<FileGroup> {
    let (mut groups, mut task) = (vec![Vec::new(); tasks], 0);
    let (mut partition, mut filled) = (None, 0);
    for (scanned, file) in scanned.zip(files) {
        if partition.replace(&file.partition) != Some(&file.partition) || filled >= size {
            (task, filled) = ((task + 1) % tasks, 0);
        }
        filled += file.size;
        groups[task].push(scanned);
    }
    groups.into_iter().filter(|own| !own.is_empty()).map(FileGroup::new).collect()
}
