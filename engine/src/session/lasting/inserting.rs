//! `INSERT … PARTITION`, `TRUNCATE`, and writes of a query's rows to a table by the names of its columns.

use std::sync::Arc;

use arrow::array::AsArray;
use arrow::datatypes::{DataType, UInt64Type};
use datafusion::common::{DFSchema, ScalarValue, TableReference};
use datafusion::datasource::{MemTable, provider_as_source, source_as_provider};
use datafusion::logical_expr::dml::InsertOp;
use datafusion::logical_expr::{
    DmlStatement, EmptyRelation, Expr, LogicalPlan, LogicalPlanBuilder, WriteOp, cast, lit,
};
use itertools::Itertools;
use pelton_base::error::Plain;
use pelton_base::options::session_zone;
use pelton_base::{Error, Result};
use pelton_io::FileTable;
use pelton_io::logged::{LoggedTable, Operation, Removal, TableWrite};
use pelton_sql::Table;
use pelton_sql::statements::commands::{Insert, Name, PartitionClause};
use pelton_sql::statements::{Bindings, Sql};
use pelton_tables::catalog::Entry;

use super::{Route, position_of};
use crate::session::{Job, Plans};

/// The values that a `PARTITION` clause gives to some of a table's columns.
pub(in crate::session) type FixedKeys = Vec<(usize, ScalarValue)>;

pub(super) fn column_of(name: &str, table: &Table) -> Result<usize> {
    position_of(name, table.schema().fields())
        .ok_or_else(|| Error::sql(format!("the table has no column '{name}'")))
}

pub(super) fn no_rows(table: &Table) -> Result<LogicalPlan> {
    let schema = Arc::new(DFSchema::try_from(table.schema()).plain()?);
    Ok(LogicalPlan::EmptyRelation(EmptyRelation { produce_one_row: false, schema }))
}

impl Job {
    /// The rows' columns in the table's order. One that they lack is null. Local times and instants become
    /// each other on the session's clock.
    pub(super) fn by_name(&self, rows: LogicalPlan, table: &Table) -> Result<LogicalPlan> {
        let schema = table.schema();
        let mut columns = vec![None; schema.fields().len()];
        for (qualifier, field) in rows.schema().iter() {
            let (at, mut column) =
                (column_of(field.name(), table)?, Expr::from((qualifier, field)));
            if let (DataType::Timestamp(unit, from), DataType::Timestamp(_, to)) =
                (field.data_type(), schema.field(at).data_type())
                && from.is_some() != to.is_some()
            {
                let zone = to.as_ref().map(|_| session_zone(self.state.config_options()).into());
                column = cast(column, DataType::Timestamp(*unit, zone));
            }
            if columns[at].replace(column).is_some() {
                return Err(Error::sql(format!(
                    "two columns are named '{}'. Rename one with AS",
                    field.name()
                )));
            }
        }
        let columns = columns.into_iter().zip(schema.fields()).map(|(given, field)| {
            Ok(given
                .map_or_else(|| ScalarValue::try_from(field.data_type()).map(lit), Ok)?
                .alias(field.name()))
        });
        let columns = columns.collect::<datafusion::common::Result<Vec<_>>>().plain()?;
        LogicalPlanBuilder::new(rows).project(columns).and_then(LogicalPlanBuilder::build).plain()
    }

    /// Plans an `INSERT`, and gives its rows in the types of its table.
    pub(super) async fn rows_of(&self, insert: Sql, bindings: Bindings) -> Result<LogicalPlan> {
        Ok(match self.analyze(self.plan_part(insert, bindings).await?)?.analyzed {
            LogicalPlan::Dml(change) => Arc::unwrap_or_clone(change.input),
            other => other,
        })
    }

    /// Writes rows that have the target's columns, and gives their count. No value is cast to fit.
    pub(super) async fn write_rows(
        &self,
        target: Table,
        operation: InsertOp,
        rows: LogicalPlan,
    ) -> Result<u64> {
        let (mut plans, target) = (self.analyze(rows)?, provider_as_source(target));
        let rows = std::mem::take(&mut plans.analyzed).into();
        plans.analyzed = LogicalPlan::Dml(DmlStatement::new(
            TableReference::bare("table"),
            target,
            WriteOp::Insert(operation),
            rows,
        ));
        self.count_of(&plans).await
    }

    /// Runs a statement that gives the count of its rows.
    pub(in crate::session) async fn count_of(&self, plans: &Plans) -> Result<u64> {
        let (_, counts) = self.collect(plans).await?;
        Ok(counts
            .iter()
            .flat_map(|batch| batch.column(0).as_primitive::<UInt64Type>().values())
            .sum())
    }

    /// The values are cast as those of an `INSERT` are.
    pub(super) async fn fixed_keys(
        &self,
        name: &Name,
        table: &Table,
        clause: &PartitionClause,
    ) -> Result<FixedKeys> {
        let is_key = |column| {
            table.downcast_ref::<FileTable>().is_some_and(|own| own.is_key(column))
                || table.downcast_ref::<LoggedTable>().is_some_and(|own| {
                    own.contents().partitioning.iter().any(|key| key.is_column(column))
                })
        };
        let (mut columns, mut values, schema) = (Vec::new(), Vec::new(), table.schema());
        for (key, value) in clause {
            let column = position_of(key, schema.fields()).filter(|at| is_key(*at));
            let column = column.ok_or_else(|| {
                Error::sql(format!("the table '{}' is not partitioned by '{key}'", name.reference))
            })?;
            columns.extend(value.as_ref().map(|_| column));
            values.extend(value.clone());
        }
        if !clause.iter().map(|(key, _)| key.to_lowercase()).all_unique() {
            return Err(Error::sql("PARTITION names a column twice"));
        } else if columns.is_empty() {
            return Ok(Vec::new());
        }
        let names = Sql::list(columns.iter().map(|&at| Sql::name(schema.field(at).name())));
        let row = Sql::fill(
            r##"INSERT INTO "#target" (?) SELECT ?"##,
            &[&names, &super::merging::numbered(values)],
        );
        let row = self.rows_of(row, vec![("#target", Arc::clone(table))]).await?;
        let job = self.without_gpu()?;
        let (_, rows) = job.collect(&job.analyze(row)?).await?;
        let row = rows
            .iter()
            .find(|batch| batch.num_rows() > 0)
            .ok_or_else(|| Error::sql("PARTITION takes constants"))?;
        columns
            .into_iter()
            .map(|at| Ok((at, ScalarValue::try_from_array(row.column(at), 0).plain()?)))
            .collect()
    }

    /// The same as an `INSERT` that DataFusion knows, which leaves out the columns with fixed values.
    pub(super) async fn plain_insert(&self, name: &Name, insert: Insert) -> Result<Route> {
        let Insert { overwrites, partition, mut columns, by_name, query } = insert;
        let table = self.table(name).await?;
        let (fixed, schema) = (self.fixed_keys(name, &table, &partition).await?, table.schema());
        let is_fixed = |at: &usize| fixed.iter().any(|(own, _)| own == at);
        if by_name {
            let rows = self.plan(query.clone().parse(&self.state)?, Vec::new()).await?;
            columns = rows.schema().fields().iter().map(|field| field.name().clone()).collect();
        }
        let mut filled =
            columns.iter().map(|column| column_of(column, &table)).collect::<Result<Vec<_>>>()?;
        if let Some(&twice) = filled.iter().find(|at| is_fixed(at)) {
            return Err(Error::sql(format!(
                "the column '{}' gets its value from PARTITION already",
                schema.field(twice).name()
            )));
        } else if filled.is_empty() {
            filled.extend((0..schema.fields().len()).filter(|at| !is_fixed(at)));
        }
        let names = Sql::list(filled.into_iter().map(|at| Sql::name(schema.field(at).name())));
        let template = if overwrites { "INSERT OVERWRITE ? (?) ?" } else { "INSERT INTO ? (?) ?" };
        Ok(Route::Planned(
            Sql::fill(template, &[&name.sql, &names, &query]),
            Some(fixed).filter(|own| !own.is_empty()),
        ))
    }

    /// Puts the fixed values into the plan of such an `INSERT`.
    pub(in crate::session) fn fix_keys(
        &self,
        plan: LogicalPlan,
        fixed: FixedKeys,
    ) -> Result<LogicalPlan> {
        let LogicalPlan::Dml(DmlStatement {
            table_name,
            target,
            op: WriteOp::Insert(operation),
            input,
            ..
        }) = plan
        else {
            return Ok(plan);
        };
        let columns = input.schema().iter().enumerate().map(|(at, (qualifier, field))| match fixed
            .iter()
            .find(|(own, _)| *own == at)
        {
            Some((_, value)) => lit(value.clone()).alias(field.name()),
            None => Expr::from((qualifier, field)),
        });
        let rows = LogicalPlanBuilder::new_from_arc(Arc::clone(&input))
            .project(columns)
            .and_then(LogicalPlanBuilder::build)
            .plain()?;
        let table = source_as_provider(&target).plain()?;
        let target: Table =
            match (table.downcast_ref::<FileTable>(), table.downcast_ref::<LoggedTable>()) {
                (Some(files), _) => Arc::new(files.as_target(fixed, false)),
                (_, Some(logged)) => {
                    Arc::new(TableWrite::insert(logged.clone(), operation, fixed, &self.state)?)
                }
                _ => return Err(pelton_io::logged::conflict(table_name.table())),
            };
        Ok(LogicalPlan::Dml(DmlStatement::new(
            table_name,
            provider_as_source(target),
            WriteOp::Insert(operation),
            rows.into(),
        )))
    }

    pub(super) async fn truncate(&self, name: &Name, partition: PartitionClause) -> Result<()> {
        let table = self.table(name).await?;
        if partition.iter().any(|(_, value)| value.is_none()) {
            return Err(Error::sql("each column of this PARTITION clause needs a value"));
        }
        let fixed = self.fixed_keys(name, &table, &partition).await?;
        let is_managed = async || {
            Ok::<_, Error>(
                matches!(self.lasting().entry(&name.reference, &self.state).await?, Some((_, Entry::Table(own))) if own.is_managed),
            )
        };
        let target: Table = if let Some(rows) = table.downcast_ref::<MemTable>() {
            for partition in &rows.batches {
                partition.write().await.clear();
            }
            return Ok(());
        } else if let Some(logged) = table.downcast_ref::<LoggedTable>() {
            Arc::new(TableWrite {
                table: logged.clone(),
                operation: Operation::Overwrite,
                removal: Removal::Partitions(fixed),
            })
        } else if let Some(files) = table.downcast_ref::<FileTable>()
            && files.is_lasting()
            && is_managed().await?
        {
            Arc::new(files.as_target(fixed, true))
        } else {
            return Err(Error::sql(format!(
                "cannot empty '{}': the catalog owns no files of it",
                name.reference
            )));
        };
        self.without_gpu()?
            .write_rows(target, InsertOp::Overwrite, no_rows(&table)?)
            .await
            .map(drop)
    }
}
