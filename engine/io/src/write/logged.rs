//! Writes to a table with a log. Tasks put their files in place, where nothing reads them until one
//! commit names them all.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::time::Duration;
use std::{fs, io};

use arrow::array::{ArrayRef, RecordBatch};
use arrow::datatypes::{DataType, Field, Fields, Schema, SchemaRef};
use async_trait::async_trait;
use datafusion::catalog::{Session, TableProvider};
use datafusion::common::{ColumnStatistics, Result as Engine, ScalarValue, internal_err};
use datafusion::execution::{SessionState, TaskContext};
use datafusion::logical_expr::dml::InsertOp;
use datafusion::logical_expr::{Expr, LogicalPlan, TableType};
use futures::{StreamExt, TryStreamExt, stream};
use object_store::path::Path;
use pelton_base::error::Plain;
use pelton_base::plans::PhysicalPlan;
use pelton_base::{Error, ErrorKind, Result};
use percent_encoding::percent_decode_str;
use serde::{Deserialize, Serialize};

use super::commit_exec::{Committer, written_by};
use super::formats::Format;
use super::options::WriteSettings;
use super::plan::{Output, check_output};
use super::task::{Column, Instructions, Written};
use super::{order, partitions};
use crate::commit::{Sink, may_have_committed, storage_of};
use crate::logged::{
    Change, Contents, LoggedTable, NewFile, Operation, PartitionField, Transform, Version,
    describe, relabel, stored_field,
};
use crate::partitions::NULL;
use crate::refresh::logged_scans;
use crate::stores::Place;

/// How often a commit that another has come before is tried on top of that.
const ATTEMPTS: u32 = 100;
const CONFLICT: &str = "another writer has changed it meanwhile";

pub fn conflict(table: &str) -> Error {
    Error::new(
        ErrorKind::Execution,
        format!("cannot write to '{table}': {CONFLICT}. Nothing was changed"),
    )
}

/// Whether a write has failed without effect because of another, so that its statement can run again.
pub fn is_conflict(error: &Error) -> bool {
    error.to_string().contains(CONFLICT)
}

/// The files that a write takes out of the table.
#[derive(Clone, Debug)]
pub enum Removal {
    Nothing,
    /// Those that have these values in some columns. With none, that is all.
    Partitions(Vec<(usize, ScalarValue)>),
    /// Those in the partitions that get new rows.
    WrittenPartitions,
    /// By their positions in the version that the write is for.
    Files(Vec<usize>),
}

/// What a statement does to one version of a table. It stands as the target of an `INSERT`.
#[derive(Clone, Debug)]
pub struct TableWrite {
    pub table: LoggedTable,
    pub operation: Operation,
    pub removal: Removal,
}

impl TableWrite {
    /// `fixed_keys` are the values that a `PARTITION` clause gives to some columns.
    pub fn insert(
        table: LoggedTable,
        operation: InsertOp,
        fixed_keys: Vec<(usize, ScalarValue)>,
        state: &SessionState,
    ) -> Result<Self> {
        let is_dynamic = WriteSettings::of(state.config_options()).overwrite_partitions
            && table.contents().partitioning.len() > fixed_keys.len();
        let (operation, removal) = match operation {
            InsertOp::Append => (Operation::Append, Removal::Nothing),
            InsertOp::Overwrite if is_dynamic => (Operation::Overwrite, Removal::WrittenPartitions),
            InsertOp::Overwrite => (Operation::Overwrite, Removal::Partitions(fixed_keys)),
            InsertOp::Replace => return Err(Error::unsupported("REPLACE INTO a table of files")),
        };
        Ok(Self { table, operation, removal })
    }

    /// Gives `None` if the target has no log.
    pub(super) fn of_insert(
        target: &Arc<dyn TableProvider>,
        operation: InsertOp,
        state: &SessionState,
    ) -> Result<Option<Self>> {
        match target.downcast_ref::<LoggedTable>() {
            Some(table) => Self::insert(table.clone(), operation, Vec::new(), state).map(Some),
            None => Ok(target.downcast_ref().cloned()),
        }
    }

    /// `rows` have the table's columns.
    pub(super) fn plan(self, rows: LogicalPlan, state: &SessionState) -> Result<LogicalPlan> {
        let (contents, config) = (self.table.contents(), state.config_options());
        let (folder, schema) = (&contents.folder, self.table.schema());
        self.table.version.check_write(self.operation)?;
        check_output(&folder.name.replace(['*', '?', '['], ""), &folder.place)?;
        let layout = FileLayout::of(contents, &schema)?;
        let (dealt, stored) = (layout.schema(), layout.columns.len());
        let files = dealt.project(&Vec::from_iter(0..stored)).map_err(Into::into).plain()?;
        let column = |field: &Arc<Field>| Column {
            stored_as: Some(field.data_type().clone()),
            ..Column::of(field)
        };
        let instructions = Arc::new(Instructions {
            name: folder.name.clone(),
            store: folder.place.url.as_str().into(),
            staging: folder.below(contents.data_folder)?.into(),
            format: Format::for_log(&files, config)?,
            columns: schema.fields().iter().map(column).collect(),
            keys: (stored..dealt.fields().len()).collect(),
            file_size: Some(WriteSettings::of(config).file_size.0),
            is_single_task: false,
            logged: Some(layout.clone()),
        });
        let is_read = |read: &LoggedTable| read.contents().folder.is_same(folder);
        let has_read_table = match self.operation {
            Operation::Append | Operation::Overwrite => logged_scans(&rows)?.iter().any(is_read),
            other => other != Operation::Optimize,
        };
        let (name, rows) = (folder.name.clone(), order::sort_last(rows).plain()?);
        let commit = Arc::new(LogCommit { write: self, layout, has_read_table });
        Ok(Output::new(instructions, commit, &rows).plan(&name, rows))
    }
}

#[async_trait]
impl TableProvider for TableWrite {
    fn schema(&self) -> SchemaRef {
        self.table.schema()
    }

    fn table_type(&self) -> TableType {
        TableType::Base
    }

    async fn scan(
        &self,
        _: &dyn Session,
        _: Option<&Vec<usize>>,
        _: &[Expr],
        _: Option<usize>,
    ) -> Engine<PhysicalPlan> {
        internal_err!("the target of a write has no name to be read by")
    }
}

/// What a table's rows become on their way into its files: the stored columns, and then the values of
/// their partition.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct FileLayout {
    /// A struct of all those.
    #[serde(with = "super::wire::optional_type")]
    row: Option<DataType>,
    /// The table's columns that are stored.
    columns: Vec<usize>,
    pub partitioning: Vec<PartitionField>,
    /// Delta's log has no way to tell empty text from a null in a partition.
    nulls_empty_text: bool,
}

impl FileLayout {
    fn of(contents: &Contents, schema: &Schema) -> Result<Self> {
        let is_stored = |at: &usize| {
            contents.stores_partition_columns
                || !contents.partitioning.iter().any(|key| key.is_column(*at))
        };
        let columns = Vec::from_iter((0..schema.fields().len()).filter(is_stored));
        if columns.is_empty() {
            return Err(contents.refusal("a table with no column but those of its partitions"));
        }
        let mut fields = Vec::from_iter(columns.iter().map(|&at| {
            let stored = stored_field(&contents.columns[at], &contents.mappings[at]);
            match schema.field(at).data_type() {
                nested if nested.is_nested() => stored,
                flat => stored.with_data_type(flat.clone()),
            }
        }));
        for key in contents.partitioning.iter() {
            if key.transform == Transform::Unknown {
                return Err(contents.refusal(format!("its partitioning by '{}'", key.name)));
            }
            // Only the log gives a folder its meaning, so any name will do.
            let name = key.name.replace(|sign: char| !sign.is_alphanumeric() && sign != '-', "_");
            let field = Field::new(
                name,
                key.transform.result_type(schema.field(key.column).data_type()),
                true,
            );
            partitions::check_key(&field)?;
            fields.push(field);
        }
        Ok(Self {
            row: Some(DataType::Struct(fields.into())),
            columns,
            partitioning: contents.partitioning.to_vec(),
            nulls_empty_text: !contents.stores_partition_columns,
        })
    }

    pub fn unchanged(schema: &Schema) -> Self {
        Self {
            row: Some(DataType::Struct(schema.fields().clone())),
            columns: (0..schema.fields().len()).collect(),
            partitioning: Vec::new(),
            nulls_empty_text: false,
        }
    }

    fn fields(&self) -> Fields {
        if let Some(DataType::Struct(fields)) = &self.row {
            fields.clone()
        } else {
            Fields::empty()
        }
    }

    pub fn schema(&self) -> SchemaRef {
        Arc::new(Schema::new(self.fields()))
    }

    pub fn apply(&self, rows: &RecordBatch) -> Engine<RecordBatch> {
        let schema = self.schema();
        let stored = self.columns.iter().zip(schema.fields());
        let stored = stored.map(|(&at, field)| relabel(rows.column(at), field.data_type()));
        let keys = self.partitioning.iter().map(|key| key.transform.apply(rows.column(key.column)));
        let columns = stored.chain(keys).collect::<Result<Vec<ArrayRef>, _>>()?;
        Ok(RecordBatch::try_new(schema, columns)?)
    }

    fn partition_of(&self, folder: &str) -> Engine<Vec<ScalarValue>> {
        let fields = self.fields();
        let keys = partitions::pairs(folder).zip(&fields[self.columns.len()..]);
        let values = keys.map(|((_, text), field)| match text {
            NULL => ScalarValue::try_from(field.data_type()),
            "" if self.nulls_empty_text => ScalarValue::try_from(field.data_type()),
            _ => ScalarValue::try_from_string(
                percent_decode_str(text).decode_utf8_lossy().into(),
                field.data_type(),
            ),
        });
        values.collect()
    }
}

/// Starts a file in a folder below the table's, under a name that no other attempt of a task has.
pub(super) fn start_in_place(table: &Place, folder: &str) -> io::Result<(String, Box<dyn Sink>)> {
    let name = format!("part-{}.parquet", uuid::Uuid::new_v4());
    if let Some(root) = table.local_path() {
        fs::create_dir_all(root.join(folder))?;
    }
    let path = Path::parse(format!("{}/{folder}{name}", table.path)).map_err(io::Error::other)?;
    Ok((name, storage_of(table).sink(&path)))
}

#[derive(Debug)]
struct LogCommit {
    write: TableWrite,
    layout: FileLayout,
    has_read_table: bool,
}

#[async_trait]
impl Committer for LogCommit {
    fn facts(&self) -> Vec<String> {
        let Contents { folder, format, .. } = self.write.table.contents();
        vec![
            format!("path={}", folder.name),
            format!("format={format}"),
            format!("mode={:?}", self.write.operation),
        ]
    }

    async fn run(&self, writers: PhysicalPlan, context: Arc<TaskContext>) -> Engine<u64> {
        let written = written_by(writers, &context).await?;
        let contents = self.write.table.contents();
        let paths = written.iter().map(|file| contents.folder.below(&self.path_of(file)));
        let paths = paths.collect::<Result<Vec<_>>>().map_err(Error::into_engine)?;
        let outcome = async { self.commit(self.describe(&written, &paths, &context).await?).await };
        if let Err(error) = outcome.await {
            if !may_have_committed(&error) {
                contents.folder.remove(paths).await.ok();
            }
            return Err(error.into_engine());
        }
        Ok(written.iter().map(|file| file.rows).sum())
    }
}

impl LogCommit {
    fn path_of(&self, file: &Written) -> String {
        format!("{}{}{}", self.write.table.contents().data_folder, file.folder, file.staged)
    }

    /// Reading the footers also shows that this machine sees the files that the workers wrote.
    async fn describe(
        &self,
        written: &[Written],
        paths: &[Path],
        context: &TaskContext,
    ) -> Result<Vec<NewFile>> {
        const AT_ONCE: usize = 32;
        let contents = self.write.table.contents();
        let folder = &contents.folder;
        let metas = Vec::from_iter(paths.iter().map(|path| async move {
            let mut meta = folder.describe(path).await?.ok_or_else(|| {
                folder.error(
                    "a new file is missing. Every machine that writes must see the same folder",
                )
            })?;
            meta.e_tag = None;
            Ok::<_, Error>(meta)
        }));
        let metas: Vec<_> = stream::iter(metas).buffered(AT_ONCE).try_collect().await?;
        folder.sync(paths)?;
        let config = context.session_config();
        let (runtime, options) =
            (context.runtime_env(), config.options().execution.parquet.clone());
        let (footers, _) =
            describe(folder, &metas, options, (&runtime, config.target_partitions()), None).await?;
        let files = written.iter().zip(metas).zip(footers).map(|((file, meta), footer)| {
            let mut statistics = vec![ColumnStatistics::new_unknown(); contents.columns.len()];
            for (&at, known) in self.layout.columns.iter().zip(&footer.statistics.column_statistics)
            {
                if !contents.columns[at].data_type().is_nested() {
                    statistics[at] = known.clone();
                }
            }
            let partition = self.layout.partition_of(&file.folder).plain()?;
            Ok(NewFile {
                path: self.path_of(file),
                size: meta.size,
                rows: file.rows,
                partition,
                statistics,
            })
        });
        files.collect()
    }

    async fn commit(&self, added: Vec<NewFile>) -> Result<()> {
        let (first, operation) = (&self.write.table.version, self.write.operation);
        let mut change =
            Change { operation, added, removed: Vec::new(), has_read_table: self.has_read_table };
        let mut version = Arc::clone(first);
        for attempt in 0..ATTEMPTS {
            let Some(removed) = self.removed_from(version.as_ref(), &change.added)? else { break };
            change.removed = removed;
            if version.commit(&change).await? {
                return Ok(());
            }
            tokio::time::sleep(Duration::from_millis(rand::random_range(0..=2 << attempt.min(7))))
                .await;
            version = version.latest().await?;
            let is_outdated = self.has_read_table && !Arc::ptr_eq(&version, first);
            if is_outdated || version.contents().layout != first.contents().layout {
                break;
            }
            version.check_write(operation)?;
        }
        Err(conflict(&first.contents().folder.name))
    }

    /// Gives `None` if files that the write has rewritten are no longer as they were.
    fn removed_from(&self, version: &dyn Version, added: &[NewFile]) -> Result<Option<Vec<usize>>> {
        let contents = version.contents();
        let all = || contents.files.iter().enumerate();
        let unclear = || {
            contents.refusal(
                "replacing partitions of a table that has files under an older partitioning",
            )
        };
        Ok(match &self.write.removal {
            Removal::Nothing => Some(Vec::new()),
            Removal::Partitions(values) => {
                let mut removed = Vec::new();
                for (at, file) in all() {
                    let verdicts = values.iter().map(|(column, value)| {
                        let is_null = value.is_null()
                            || (self.layout.nulls_empty_text
                                && value.try_as_str() == Some(Some("")));
                        file.constant(*column)
                            .map(|own| own == value || (is_null && own.is_null()))
                            .ok_or_else(unclear)
                    });
                    removed.extend(
                        (!verdicts.collect::<Result<Vec<_>>>()?.contains(&false)).then_some(at),
                    );
                }
                Some(removed)
            }
            Removal::WrittenPartitions
                if all().any(|(_, file)| file.partitioning != contents.partitioning) =>
            {
                return Err(unclear());
            }
            Removal::WrittenPartitions => {
                let written = HashSet::<_>::from_iter(added.iter().map(|file| &file.partition));
                Some(
                    all()
                        .filter(|(_, file)| written.contains(&file.partition))
                        .map(|(at, _)| at)
                        .collect(),
                )
            }
            Removal::Files(read) => {
                let now = HashMap::<_, _>::from_iter(all().map(|(at, file)| (&file.path, at)));
                let read = read.iter().map(|&at| &self.write.table.contents().files[at]);
                read.map(|file| {
                    now.get(&file.path)
                        .copied()
                        .filter(|&at| contents.files[at].deletes == file.deletes)
                })
                .collect()
            }
        })
    }
}
