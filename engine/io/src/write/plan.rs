//! Turns a `COPY`, or an `INSERT` into files, into a plan that ends in Pelton's two operators.

use std::collections::HashSet;
use std::io;
use std::sync::Arc;

use arrow::datatypes::SchemaRef;
use async_trait::async_trait;
use datafusion::catalog::{Session, TableProvider};
use datafusion::common::{Result as Engine, ScalarValue, TableReference, internal_err};
use datafusion::datasource::{provider_as_source, source_as_provider};
use datafusion::execution::SessionState;
use datafusion::logical_expr::dml::InsertOp;
use datafusion::logical_expr::{DmlStatement, Expr, LogicalPlan, TableType, WriteOp};
use datafusion::physical_plan::{ExecutionPlan, ExecutionPlanProperties};
use pelton_base::error::Plain;
use pelton_base::{Error, Result};

use super::commit_exec::{Commit, CommitExec, Committer};
use super::formats::{Format, Kind};
use super::logged::TableWrite;
use super::options::Options;
use super::partitions::Arrangement;
use super::task::{Column, Instructions};
use super::write_exec::WriteExec;
use super::{CopyRequest, exact, existing, insert, joining, order, partitions};
use crate::commit::{Rules, Target, WriteMode, new_job};
use crate::stores::Place;
use crate::{Extent, FileTable, Source};

/// A write, whichever statement asked for it.
pub(super) struct Write {
    /// The output as the user wrote it.
    pub name: String,
    pub place: Place,
    pub kind: Kind,
    /// The extension of a compression in its name.
    pub suffix: Option<String>,
    /// Those of the format.
    pub options: Options,
    pub mode: WriteMode,
    pub columns: Vec<Column>,
    pub keys: Vec<usize>,
    /// A single file has none.
    pub file_size: Option<u64>,
    pub is_single_task: bool,
    pub statement: &'static str,
    /// The values that an overwrite names for some of the keys, by their positions among the columns.
    pub selection: Vec<(usize, ScalarValue)>,
    /// The table that it inserts into, if there is one.
    pub table: Option<Arc<Source>>,
}

pub(super) fn unwritable(name: &str) -> impl Fn(io::Error) -> Error {
    move |cause| Error::input(format!("cannot write to '{name}': {cause}"))
}

/// Refuses the locations that can only be read.
pub(super) fn check_output(name: &str, place: &Place) -> Result<()> {
    let cause = match place.url.as_str().starts_with("http") {
        true => "a web address can only be read",
        false if name.contains(['*', '?', '[']) => "it is a pattern",
        false => return Ok(()),
    };
    Err(unwritable(name)(io::Error::other(cause)))
}

/// The statement itself, under any `EXPLAIN`.
pub(super) fn executed(plan: &mut LogicalPlan) -> &mut LogicalPlan {
    match plan {
        LogicalPlan::Explain(explain) => executed(Arc::make_mut(&mut explain.plan)),
        LogicalPlan::Analyze(analyze) => executed(Arc::make_mut(&mut analyze.input)),
        other => other,
    }
}

/// Call it for each run of a plan, and before the files that the run reads are listed.
pub async fn plan_write(mut plan: LogicalPlan, state: &SessionState) -> Result<LogicalPlan> {
    let statement = executed(&mut plan);
    let (write, rows) = match &*statement {
        LogicalPlan::Copy(copy) => {
            let request = copy.file_type.as_any().downcast_ref::<CopyRequest>();
            let request = request.ok_or_else(|| Error::unsupported("COPY in this place"))?;
            let mut write = request.resolve(copy.input.schema().as_arrow(), state).await?;
            let rows =
                joining::follow_old_files(&mut write, copy.input.as_ref().clone(), state).await?;
            (write, rows)
        }
        LogicalPlan::Dml(DmlStatement { target, op: WriteOp::Insert(op), input, .. }) => {
            let table = source_as_provider(target).plain()?;
            if let Some(write) = TableWrite::of_insert(&table, *op, state)? {
                *statement = write.plan(input.as_ref().clone(), state)?;
                return Ok(plan);
            }
            let Some(table) = table.downcast_ref::<FileTable>() else { return Ok(plan) };
            let scope = (table.fixed_keys.clone(), table.truncates);
            // New text is written as the old is.
            let table = if table.is_partial() {
                &table.source.open_to(Extent::HEAD, state).await?
            } else {
                table
            };
            insert::resolve(table, *op, scope, input.as_ref().clone(), state)?
        }
        _ => return Ok(plan),
    };
    let (name, rows) = (write.name.clone(), order::sort_last(rows).plain()?);
    let output = write.prepare(&rows, state).await?;
    *statement = output.plan(&name, rows);
    Ok(plan)
}

impl Write {
    async fn prepare(mut self, rows: &LogicalPlan, state: &SessionState) -> Result<Output> {
        let schema = Instructions::row_schema(&self.columns, rows.schema().as_arrow());
        let keys: Vec<_> = self.keys.iter().map(|&key| Arc::clone(&schema.fields()[key])).collect();
        keys.iter().try_for_each(|key| partitions::check_key(key))?;
        let stored = Instructions::stored(self.columns.len(), &self.keys);
        self.check_columns(&stored)?;
        let stored = schema.project(&stored).map_err(Into::into).plain()?;
        let (suffix, config) = (self.suffix.as_deref(), state.config_options());
        let format = Format::new(self.kind, suffix, &mut self.options, &stored, config)?;
        let extension = self.kind.extension();
        self.options.refuse_rest(&format!("{} to .{extension} files", self.statement))?;
        let target = match self.file_size {
            Some(_) => Target::folder(&self.place).await,
            None => Target::file(&self.place),
        };
        let target = target.map_err(unwritable(&self.name))?;
        if self.file_size.is_some() {
            existing::refuse_lakehouse(&self.name, &self.place).await?;
        }
        let seen = existing::files_at_stake(&self, &target, rows, state).await?;
        let declaration = self.table.as_ref().map(|table| &table.declaration);
        let is_lasting = declaration.is_some_and(|own| own.is_lasting);
        let registry =
            declaration.zip(self.table.as_ref().and_then(|table| table.locations[0].start()));
        let registry = registry.and_then(|(own, location)| {
            Some((own.registry.clone()?, location, own.partition_columns.clone()))
        });
        if let Some((registry, location, _)) = &registry {
            crate::registered::check_writable(registry.as_ref(), location).await?;
        }
        let selection = self.selection.iter().map(|(column, value)| {
            let key = self.keys.iter().position(|key| key == column).unwrap_or_default();
            let value = exact::convert(&value.to_array()?, &keys[key])?;
            Ok((key, partitions::spell(&value, 0)?))
        });
        let selection = selection.collect::<Engine<_>>().plain()?;
        let (job, empty_folder) =
            (new_job(), (!is_lasting).then(|| partitions::null_folder(&keys)));
        let extension = format.ending(extension);
        let instructions = Arc::new(Instructions {
            name: self.name,
            store: self.place.url.as_str().into(),
            staging: target.staging(&job).into(),
            format,
            columns: self.columns,
            keys: self.keys,
            file_size: self.file_size,
            is_single_task: self.is_single_task,
            logged: None,
        });
        let layout = Arc::new(Arrangement { kind: self.kind, keys, selection });
        let commit = Commit {
            rules: Rules { mode: self.mode, layout, seen },
            instructions: Arc::clone(&instructions),
            schema: Arc::clone(rows.schema().inner()),
            extension,
            job,
            target,
            empty_folder,
            registry,
        };
        Ok(Output::new(instructions, Arc::new(commit), rows))
    }

    fn check_columns(&self, stored: &[usize]) -> Result<()> {
        let mut names = HashSet::new();
        let cause =
            if let Some(twin) = self.columns.iter().find(|column| !names.insert(&column.name)) {
                format!("two columns are named '{}'. Rename one with AS", twin.name)
            } else if stored.len() + self.keys.len() > self.columns.len() {
                "PARTITIONED BY names a column twice".into()
            } else if stored.is_empty() {
                "its files need at least one column that is not in PARTITIONED BY".into()
            } else {
                return Ok(());
            };
        Err(Error::sql(format!("cannot write to '{}': {cause}", self.name)))
    }
}

/// The table that DataFusion believes it inserts into.
#[derive(Debug)]
pub(super) struct Output {
    instructions: Arc<Instructions>,
    commit: Arc<dyn Committer>,
    schema: SchemaRef,
    is_sorted: bool,
}

impl Output {
    pub fn new(
        instructions: Arc<Instructions>,
        commit: Arc<dyn Committer>,
        rows: &LogicalPlan,
    ) -> Self {
        let (schema, is_sorted) =
            (Arc::clone(rows.schema().inner()), matches!(rows, LogicalPlan::Sort(_)));
        Self { instructions, commit, schema, is_sorted }
    }

    pub fn plan(self, name: &str, rows: LogicalPlan) -> LogicalPlan {
        let (output, insert) =
            (provider_as_source(Arc::new(self)), WriteOp::Insert(InsertOp::Append));
        LogicalPlan::Dml(DmlStatement::new(
            TableReference::bare(name),
            output,
            insert,
            Arc::new(rows),
        ))
    }
}

#[async_trait]
impl TableProvider for Output {
    fn schema(&self) -> SchemaRef {
        Arc::clone(&self.schema)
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
    ) -> Engine<Arc<dyn ExecutionPlan>> {
        internal_err!("the output of a write has no name to be read by")
    }

    async fn insert_into(
        &self,
        _: &dyn Session,
        input: Arc<dyn ExecutionPlan>,
        _: InsertOp,
    ) -> Engine<Arc<dyn ExecutionPlan>> {
        let order = input.output_ordering().filter(|_| self.is_sorted).cloned();
        let writers = WriteExec::new(input, Arc::clone(&self.instructions), order);
        Ok(Arc::new(CommitExec::new(Arc::new(writers), Arc::clone(&self.commit))))
    }
}
