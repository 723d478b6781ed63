//! `MERGE`, `UPDATE` and `DELETE`, as ordinary queries.
//!
//! A first query finds the files that have a row to change. A second gives all their rows as they are to
//! be, and any new ones. One commit then swaps those files for new ones. A table in memory is one file.

use std::sync::Arc;

use arrow::array::{AsArray, RecordBatch};
use arrow::datatypes::{DataType, Field, Int64Type, Schema};
use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::datasource::empty::EmptyTable;
use datafusion::datasource::{MemTable, source_as_provider};
use datafusion::logical_expr::dml::InsertOp;
use datafusion::logical_expr::{Expr, LogicalPlan, LogicalPlanBuilder, lit, when};
use itertools::Itertools;
use pelton_base::error::Plain;
use pelton_base::{Error, ErrorKind, Result};
use pelton_io::logged::{FILE_NUMBER, LoggedTable, Operation, Removal, TableWrite, conflict};
use pelton_io::write::Interim;
use pelton_io::{Declaration, FileTable, Source as Files, is_steady};
use pelton_sql::Table;
use pelton_sql::corrections::is_volatile;
use pelton_sql::statements::commands::{Action, Clause, Name, RowChange, When};
use pelton_sql::statements::{Bindings, Sql};

use super::inserting::{column_of, no_rows};
use super::position_of;
use crate::session::Job;
use crate::session::resolver::{Pinned, copy_of};
use crate::session::tables::with_schema;

/// A select list whose columns have names of their own, so that any can be repeated.
pub(super) fn numbered(values: impl IntoIterator<Item = Sql>) -> Sql {
    Sql::list(
        values
            .into_iter()
            .enumerate()
            .map(|(at, value)| Sql::fill("? AS ?", &[&value, &Sql::name(&format!("#{at}"))])),
    )
}

fn number(value: usize) -> Sql {
    Sql::fill(&value.to_string(), &[])
}

enum Target {
    Logged(LoggedTable),
    /// The table, and its rows at the start.
    Memory(Table, Arc<MemTable>),
}

impl Target {
    fn rows_of(&self, files: &[usize]) -> Table {
        match self {
            Self::Logged(table) => Arc::new(table.of_files(files)),
            Self::Memory(table, _) if files.is_empty() => Arc::new(EmptyTable::new(table.schema())),
            Self::Memory(_, rows) => Arc::clone(rows) as Table,
        }
    }
}

/// What the first query has found in a file.
struct Hits {
    file: usize,
    matched: u64,
    changed: u64,
    deleted: u64,
}

/// The columns that a clause sets, each with its value.
type Assignments = Vec<(usize, Sql)>;

/// The parts of the queries.
struct Queries<'a> {
    change: &'a RowChange,
    /// The target as an `INSERT` sees it.
    table: Table,
    /// For each clause.
    assignments: Vec<Assignments>,
    /// The source's rows, if they have been stored.
    stored_source: Option<Table>,
}

impl Queries<'_> {
    fn bindings(&self, target: Table) -> Bindings {
        [("#target", target)]
            .into_iter()
            .chain(self.stored_source.clone().map(|rows| ("#source", rows)))
            .collect()
    }

    fn clauses(&self) -> impl Iterator<Item = (usize, &Clause)> {
        self.change.clauses.iter().enumerate()
    }

    fn has(&self, when: When) -> bool {
        self.clauses().any(|(_, clause)| clause.when == when)
    }

    /// The source under its alias, with a column that shows in a join whether it has a row.
    fn source(&self) -> Option<Sql> {
        let source = self.change.source.as_ref()?;
        let relation = self
            .stored_source
            .as_ref()
            .map_or_else(|| source.relation.clone(), |_| Sql::name("#source"));
        Some(Sql::fill(
            r##"(SELECT *, true AS "#matched" FROM ?) AS ?"##,
            &[&relation, &source.alias],
        ))
    }

    /// The number of the first of these clauses whose condition holds, or else -1.
    fn choice(&self, is_for_target: bool) -> Sql {
        let cases = self
            .clauses()
            .filter(|(_, clause)| (clause.when != When::NotMatched) == is_for_target)
            .map(|(at, clause)| {
                let side = match clause.when {
                    When::Matched if self.change.source.is_some() => r##""#matched" IS NOT NULL"##,
                    When::NotMatchedBySource => r##""#matched" IS NULL"##,
                    _ => "true",
                };
                // Nested, so that a condition never meets a row of another kind.
                let condition = clause.condition.clone().unwrap_or_else(|| Sql::fill("true", &[]));
                Sql::fill(
                    &format!("WHEN CASE WHEN {side} THEN ? ELSE false END THEN {at} "),
                    &[&condition],
                )
            });
        let cases = cases.reduce(|all, next| Sql::fill("? ?", &[&all, &next]));
        cases.map_or_else(
            || Sql::fill("(-1)", &[]),
            |cases| Sql::fill("(CASE ? ELSE -1 END)", &[&cases]),
        )
    }

    /// Whether a target's row falls to a clause of some kind.
    fn falls_to(&self, choice: &Sql, is_wanted: impl Fn(&Action) -> bool) -> Sql {
        let clauses = self
            .clauses()
            .filter(|(_, clause)| clause.when != When::NotMatched && is_wanted(&clause.action));
        let numbers = Vec::from_iter(clauses.map(|(at, _)| number(at)));
        if numbers.is_empty() {
            Sql::fill("false", &[])
        } else {
            Sql::fill("? IN (?)", &[choice, &Sql::list(numbers)])
        }
    }

    /// The positions of the clauses that add rows.
    fn inserts(&self) -> Vec<usize> {
        let adds = |clause: &Clause| {
            clause.when == When::NotMatched && !matches!(clause.action, Action::Nothing)
        };
        self.change.clauses.iter().positions(adds).collect()
    }

    /// The target's rows, each with its row of the source.
    fn joined(&self, keeps_all: bool) -> Sql {
        let (alias, join) = (&self.change.alias, if keeps_all { "LEFT JOIN" } else { "JOIN" });
        match self.change.source.as_ref().zip(self.source()) {
            Some((source, rows)) => Sql::fill(
                &format!(r##""#target" AS ? {join} ? ON ?"##),
                &[alias, &rows, &source.on],
            ),
            None => Sql::fill(r##""#target" AS ?"##, &[alias]),
        }
    }

    /// For each file, the columns of [`Hits`].
    fn hits(&self, has_files: bool) -> Sql {
        let count = |test: Sql| Sql::fill("count(CASE WHEN ? THEN 1 END)", &[&test]);
        let (counts, filter) = match (&self.change.source, &self.change.clauses[0]) {
            (Some(_), _) => {
                let choice = self.choice(true);
                let changed = self.falls_to(&choice, |action| !matches!(action, Action::Nothing));
                let deleted = self.falls_to(&choice, |action| matches!(action, Action::Delete));
                ([Sql::fill(r##"count("#matched")"##, &[]), count(changed), count(deleted)], None)
            }
            (None, clause) => {
                let deleted =
                    if matches!(clause.action, Action::Delete) { "count(*)" } else { "0" };
                (
                    ["count(*)", "count(*)", deleted].map(|own| Sql::fill(own, &[])),
                    clause.condition.clone(),
                )
            }
        };
        let (file, groups) =
            if has_files { (Sql::name(FILE_NUMBER), "GROUP BY 1") } else { (number(0), "") };
        let columns = numbered(
            [file].into_iter().chain(counts).map(|own| Sql::fill("CAST(? AS BIGINT)", &[&own])),
        );
        let (rows, filter) = (
            self.joined(self.has(When::NotMatchedBySource)),
            filter.unwrap_or_else(|| Sql::fill("true", &[])),
        );
        Sql::fill(
            &format!("? SELECT ? FROM ? WHERE ? {groups}"),
            &[&self.change.with, &columns, &rows, &filter],
        )
    }
}

impl Job {
    /// Gives the count of the rows that it has updated, deleted or inserted.
    pub(in crate::session) async fn change_rows(
        &mut self,
        name: &Name,
        change: RowChange,
    ) -> Result<u64> {
        let table = self.table(name).await?;
        let operation = match (&change.source, &change.clauses[0].action) {
            (Some(_), _) => Operation::Merge,
            (None, Action::Delete) => Operation::Delete,
            (None, _) => Operation::Update,
        };
        let target = if let Some(logged) = table.downcast_ref::<LoggedTable>() {
            logged.version.check_write(operation)?;
            Target::Logged(logged.pinned())
        } else if let Some(rows) = table.downcast_ref::<MemTable>() {
            Target::Memory(Arc::clone(&table), Arc::new(copy_of(rows).await?))
        } else {
            let (verb, name) = (
                format!("{operation:?}").to_uppercase(),
                pelton_base::secrets::shown(&name.reference.to_string()),
            );
            return Err(Error::sql(match table.is::<FileTable>() {
                true => format!(
                    "{verb} cannot change '{name}', which is plain files. Make a Delta table of them: CREATE TABLE ... USING delta AS SELECT ..."
                ),
                false => format!("{verb} cannot change '{name}', which is no table of its own"),
            }));
        };
        // The target is read first, so that nothing else is older than the version that is changed.
        self.state.config_mut().set_extension(Pinned::new());
        let source = match &change.source {
            Some(source) => Some(
                self.plan_part(
                    Sql::fill("? SELECT * FROM ?", &[&change.with, &source.relation]),
                    Vec::new(),
                )
                .await?,
            ),
            None => None,
        };
        let assignments = change
            .clauses
            .iter()
            .map(|clause| assignments_of(clause, &change, source.as_ref(), &table));
        let mut queries = Queries {
            assignments: assignments.collect::<Result<_>>()?,
            change: &change,
            table,
            stored_source: None,
        };
        if self.only_checks {
            let no_rows = target.rows_of(&[]);
            self.changed_rows(&queries, Arc::clone(&no_rows)).await?;
            for at in queries.inserts() {
                self.new_rows(&queries, at, Arc::clone(&no_rows)).await?;
            }
            return Ok(0);
        }
        let scratch = match &target {
            Target::Logged(table) => Some(Interim::beside(table.contents(), &self.state)?),
            Target::Memory(..) => None,
        };
        let to_store = source.filter(|plan| !self.is_cheap_to_repeat(plan).unwrap_or(false));
        let scratch = scratch.filter(|_| to_store.is_some());
        let outcome = async {
            if let Some(rows) = to_store {
                queries.stored_source = Some(self.store(rows, scratch.as_ref()).await?);
            }
            self.apply(&target, &queries, operation).await
        };
        let outcome = outcome.await;
        if let Some(files) = scratch {
            files.folder.remove_all().await.ok();
        }
        outcome
    }

    /// Whether a source surely gives the same rows each time, and for little work.
    fn is_cheap_to_repeat(&self, plan: &LogicalPlan) -> datafusion::common::Result<bool> {
        use LogicalPlan::{
            EmptyRelation, Filter, Projection, SubqueryAlias, TableScan, Union, Values,
        };
        let Some(pinned) = self.state.config().get_extension::<Pinned>() else { return Ok(false) };
        let walk = plan.apply_with_subqueries(|step| {
            let is_cheap = match step {
                TableScan(scan) => {
                    is_steady(scan, pinned.since)
                        || source_as_provider(&scan.source)?.is::<MemTable>()
                }
                other => matches!(
                    other,
                    EmptyRelation(_)
                        | Filter(_)
                        | Projection(_)
                        | SubqueryAlias(_)
                        | Union(_)
                        | Values(_)
                ),
            };
            Ok(if is_cheap { TreeNodeRecursion::Continue } else { TreeNodeRecursion::Stop })
        })?;
        Ok(walk != TreeNodeRecursion::Stop && !is_volatile(plan)?)
    }

    /// Computes rows once, into a folder or else into memory.
    async fn store(&self, rows: LogicalPlan, files: Option<&Arc<Interim>>) -> Result<Table> {
        let Some(files) = files else {
            let (schema, batches) = self.collect(&self.analyze(rows)?).await?;
            let batches =
                batches.iter().map(|batch| with_schema(batch, &schema)).collect::<Result<_>>()?;
            return Ok(Arc::new(MemTable::try_new(schema, vec![batches]).plain()?));
        };
        let mut plans = self.analyze(rows)?;
        let schema = Arc::clone(plans.analyzed.schema().inner());
        plans.analyzed = Arc::clone(files).plan(plans.analyzed, &self.state)?;
        Ok(match self.count_of(&plans).await? {
            0 => Arc::new(EmptyTable::new(schema)),
            _ => Arc::new(
                Files::new(&files.files(), Declaration::default())?.open(&self.state).await?,
            ),
        })
    }

    async fn numbers(&self, plan: LogicalPlan) -> Result<Vec<Vec<u64>>> {
        let (_, batches) = self.collect(&self.analyze(plan)?).await?;
        let row = |batch: &RecordBatch, at| {
            Vec::from_iter(
                batch.columns().iter().map(|own| own.as_primitive::<Int64Type>().value(at) as u64),
            )
        };
        Ok(batches
            .iter()
            .flat_map(|batch| (0..batch.num_rows()).map(|at| row(batch, at)))
            .collect())
    }

    async fn count_from(&self, rows: Sql, queries: &Queries<'_>, target: Table) -> Result<u64> {
        let count = Sql::fill("? SELECT count(*) FROM ?", &[&queries.change.with, &rows]);
        Ok(self
            .numbers(self.plan_part(count, queries.bindings(target)).await?)
            .await?
            .concat()
            .into_iter()
            .sum())
    }

    async fn find_hits(&self, target: &Target, queries: &Queries<'_>) -> Result<Vec<Hits>> {
        let numbered = match target {
            Target::Logged(table) => Arc::new(table.with_file_numbers()),
            memory => memory.rows_of(&[0]),
        };
        let plan = self
            .plan_part(
                queries.hits(matches!(target, Target::Logged(_))),
                queries.bindings(numbered),
            )
            .await?;
        refuse_if_arbitrary(&plan)?;
        let rows = self.numbers(plan).await?.into_iter();
        let hits = rows.map(|row| Hits {
            file: row[0] as usize,
            matched: row[1],
            changed: row[2],
            deleted: row[3],
        });
        Ok(hits.sorted_by_key(|own| own.file).collect())
    }

    async fn apply(
        &self,
        target: &Target,
        queries: &Queries<'_>,
        operation: Operation,
    ) -> Result<u64> {
        let hits = self.find_hits(target, queries).await?;
        // Each clause that inserts makes the choice among them anew.
        if let ([_, _, ..], Some(rows)) = (&queries.inserts()[..], queries.source()) {
            let choice = Sql::fill(
                "? SELECT ? FROM ?",
                &[&queries.change.with, &queries.choice(false), &rows],
            );
            refuse_if_arbitrary(
                &self.plan_part(choice, queries.bindings(target.rows_of(&[]))).await?,
            )?;
        }
        let files_with = |test: fn(&Hits) -> bool| {
            Vec::from_iter(hits.iter().filter(|own| test(own)).map(|own| own.file))
        };
        let (matched, touched) =
            (files_with(|own| own.matched > 0), files_with(|own| own.changed > 0));
        let all_of = Sql::name("#target");
        let mut repeats = 0;
        if operation == Operation::Merge
            && !matched.is_empty()
            && (queries.has(When::Matched) || queries.has(When::NotMatchedBySource))
        {
            let joined =
                self.count_from(queries.joined(true), queries, target.rows_of(&matched)).await?;
            repeats = joined.saturating_sub(
                self.count_from(all_of.clone(), queries, target.rows_of(&matched)).await?,
            );
            let first = queries.clauses().find(|(_, clause)| clause.when == When::Matched);
            if repeats > 0
                && !matches!(
                    first,
                    Some((_, Clause { condition: None, action: Action::Delete, .. }))
                )
            {
                let message = "several rows of the source match one row of the target, so MERGE cannot tell which counts. Keep one for each key";
                return Err(Error::new(ErrorKind::Execution, message));
            }
        }
        // A file that loses all its rows need not be read.
        let is_emptied = |own: &&Hits| matches!(target, Target::Logged(table) if repeats == 0 && table.contents().files[own.file].live_rows() == Some(own.deleted));
        let rewritten = Vec::from_iter(
            hits.iter().filter(|own| own.changed > 0 && !is_emptied(own)).map(|own| own.file),
        );
        // Each part is planned in any case, so that a mistake in it shows whatever the rows are.
        let mut parts = vec![self.changed_rows(queries, target.rows_of(&rewritten)).await?];
        for at in queries.inserts() {
            parts.push(self.new_rows(queries, at, target.rows_of(&matched)).await?);
        }
        if touched.is_empty() && parts.len() == 1 {
            return Ok(0);
        }
        let rows = parts
            .into_iter()
            .skip(rewritten.is_empty().into())
            .map(Ok)
            .reduce(|all, next| LogicalPlanBuilder::new(all?).union(next?)?.build());
        let rows = rows.map_or_else(|| no_rows(&queries.table), Plain::plain)?;
        let old_rows = match operation == Operation::Merge && !touched.is_empty() {
            true => self.count_from(all_of, queries, target.rows_of(&touched)).await?,
            false => 0,
        };
        let written = match target {
            Target::Logged(table) => {
                let write = TableWrite {
                    table: table.clone(),
                    operation,
                    removal: Removal::Files(touched),
                };
                self.write_rows(Arc::new(write), InsertOp::Append, rows).await?
            }
            Target::Memory(table, before) => {
                self.swap_rows(table, before, rows, touched.is_empty()).await?
            }
        };
        let [changed, deleted] = [|own: &Hits| own.changed, |own: &Hits| own.deleted]
            .map(|count| hits.iter().map(count).sum::<u64>() - repeats);
        Ok(changed
            + if operation == Operation::Merge {
                (written + deleted).saturating_sub(old_rows)
            } else {
                0
            })
    }

    /// The rows of these files as they are to be.
    async fn changed_rows(&self, queries: &Queries<'_>, files: Table) -> Result<LogicalPlan> {
        let (schema, RowChange { with, alias, source, .. }) =
            (queries.table.schema(), queries.change);
        let (rows, choice) = match source {
            Some(_) => (queries.joined(true), queries.choice(true)),
            // Its subqueries are joined only once.
            None => {
                let choice = match &queries.change.clauses[0].condition {
                    Some(condition) => Sql::fill("CASE WHEN ? THEN 0 ELSE -1 END", &[condition]),
                    None => number(0),
                };
                (
                    Sql::fill(
                        r##"(SELECT *, ? AS "#clause" FROM ?) AS ?"##,
                        &[&choice, &queries.joined(true), alias],
                    ),
                    Sql::name("#clause"),
                )
            }
        };
        // An `INSERT` into a table of the choice, the old values and the new ones gives each its type.
        let mut fields = vec![Field::new("", DataType::Int64, true)];
        let mut values = vec![choice.clone()];
        for column in schema.fields() {
            fields.push(Field::clone(column));
            values.push(Sql::fill("?.?", &[alias, &Sql::name(column.name())]));
        }
        let mut updates = Vec::new();
        for (at, _) in queries.clauses().filter(|(_, clause)| clause.when != When::NotMatched) {
            for (column, value) in &queries.assignments[at] {
                updates.push((*column, at, fields.len()));
                fields.push(schema.field(*column).clone());
                values
                    .push(Sql::fill("CASE WHEN ? = ? THEN ? END", &[&choice, &number(at), value]));
            }
        }
        let fields = fields
            .into_iter()
            .enumerate()
            .map(|(at, field)| field.with_name(format!("#{at}")).with_nullable(true));
        let mut bindings = queries.bindings(files);
        bindings.push((
            "#wide",
            Arc::new(EmptyTable::new(Arc::new(Schema::new(Vec::from_iter(fields))))),
        ));
        let deleted = queries.falls_to(&choice, |action| matches!(action, Action::Delete));
        let insert = Sql::fill(
            r##"INSERT INTO "#wide" ? SELECT ? FROM ? WHERE NOT (?)"##,
            &[with, &numbered(values), &rows, &deleted],
        );
        let wide = self.rows_of(insert, bindings).await?;
        let part = |at| Expr::from(wide.schema().qualified_field(at));
        let columns = schema.fields().iter().enumerate().map(|(column, field)| {
            let mut own = updates.iter().filter(|(own, ..)| *own == column);
            let value = own.try_fold(part(1 + column), |otherwise, (_, clause, new)| {
                when(part(0).eq(lit(*clause as i64)), part(*new)).otherwise(otherwise)
            });
            Ok(value?.alias(field.name()))
        });
        let columns = columns.collect::<datafusion::common::Result<Vec<_>>>().plain()?;
        LogicalPlanBuilder::new(wide).project(columns).and_then(LogicalPlanBuilder::build).plain()
    }

    /// The rows that one `WHEN NOT MATCHED` clause adds. `matched` are the files with any match.
    async fn new_rows(
        &self,
        queries: &Queries<'_>,
        clause: usize,
        matched: Table,
    ) -> Result<LogicalPlan> {
        let (schema, RowChange { with, alias, source, .. }) =
            (queries.table.schema(), queries.change);
        let (Some(source), Some(rows)) = (source, queries.source()) else {
            return no_rows(&queries.table);
        };
        let (columns, values): (Vec<_>, Vec<_>) =
            queries.assignments[clause].iter().cloned().unzip();
        let columns = Sql::list(columns.into_iter().map(|at| Sql::name(schema.field(at).name())));
        let unmatched = Sql::fill(
            r##"SELECT ?.* FROM ? LEFT ANTI JOIN "#target" AS ? ON ?"##,
            &[&source.alias, &rows, alias, &source.on],
        );
        let parts = [
            &columns,
            with,
            &numbered(values),
            &unmatched,
            &source.alias,
            &queries.choice(false),
            &number(clause),
        ];
        let mut bindings = queries.bindings(matched);
        bindings.push(("#table", Arc::clone(&queries.table)));
        let insert =
            Sql::fill(r##"INSERT INTO "#table" (?) ? SELECT ? FROM (?) AS ? WHERE ? = ?"##, &parts);
        self.rows_of(insert, bindings).await
    }

    /// Gives a table in memory these rows, if it still has those of `before`, and gives their count.
    async fn swap_rows(
        &self,
        table: &Table,
        before: &MemTable,
        rows: LogicalPlan,
        keeps_old: bool,
    ) -> Result<u64> {
        let (_, batches) = self.collect(&self.analyze(rows)?).await?;
        let mut new = batches
            .iter()
            .map(|batch| with_schema(batch, &table.schema()))
            .collect::<Result<Vec<_>>>()?;
        let (count, mut held) = (new.iter().map(|batch| batch.num_rows() as u64).sum(), Vec::new());
        for (partition, then) in table
            .downcast_ref::<MemTable>()
            .iter()
            .flat_map(|own| &own.batches)
            .zip(&before.batches)
        {
            let (now, then) = (partition.write().await, then.read().await);
            if now.len() != then.len() || !now.iter().zip(then.iter()).all(|(a, b)| are_same(a, b))
            {
                return Err(conflict("the table in memory"));
            }
            held.push(now);
        }
        for partition in &mut held {
            if !keeps_old {
                partition.clear();
            }
            partition.append(&mut new);
        }
        Ok(count)
    }
}

fn are_same(a: &RecordBatch, b: &RecordBatch) -> bool {
    a.columns().iter().zip(b.columns()).all(|(a, b)| Arc::ptr_eq(a, b) || a == b)
}

fn assignments_of(
    clause: &Clause,
    change: &RowChange,
    source: Option<&LogicalPlan>,
    table: &Table,
) -> Result<Assignments> {
    let schema = table.schema();
    match (&clause.action, change.source.as_ref().zip(source)) {
        (Action::FromSource, Some((source, rows))) => {
            let each = schema.fields().iter().enumerate().map(|(at, column)| {
                let given = rows.schema().fields();
                let found = position_of(column.name(), given).ok_or_else(|| {
                    Error::sql(format!(
                        "the source has no column '{}', which * needs",
                        column.name()
                    ))
                })?;
                Ok((at, Sql::fill("?.?", &[&source.alias, &Sql::name(given[found].name())])))
            });
            each.collect()
        }
        (Action::Assign { columns, values }, _) => {
            let mut columns =
                columns.iter().map(|name| column_of(name, table)).collect::<Result<Vec<_>>>()?;
            if columns.is_empty() {
                columns.extend(0..schema.fields().len());
            }
            if columns.len() != values.len() {
                return Err(Error::sql(format!(
                    "the INSERT is into {} columns, but has {} values",
                    columns.len(),
                    values.len()
                )));
            } else if !columns.iter().all_unique() {
                return Err(Error::unsupported("setting a column twice"));
            }
            Ok(columns.into_iter().zip(values.iter().cloned()).collect())
        }
        _ => Ok(Vec::new()),
    }
}

fn refuse_if_arbitrary(plan: &LogicalPlan) -> Result<()> {
    let is_sort = |plan: &LogicalPlan| matches!(plan, LogicalPlan::Sort(_));
    let mut is_arbitrary = is_volatile(plan).plain()?;
    let visit = |step: &LogicalPlan| {
        if let LogicalPlan::Limit(own) = step {
            is_arbitrary |= !is_sort(&own.input) && !own.input.inputs().into_iter().any(is_sort);
        }
        Ok(TreeNodeRecursion::Continue)
    };
    plan.apply_with_subqueries(visit).plain()?;
    match is_arbitrary {
        true => Err(Error::unsupported(
            "a condition that can choose other rows each time, as with random() or a LIMIT without ORDER BY,",
        )),
        false => Ok(()),
    }
}
