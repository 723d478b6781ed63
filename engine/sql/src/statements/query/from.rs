//! The tables of a `FROM` clause.

use std::sync::Arc;

use arrow::datatypes::DataType;
use datafusion::common::{Result, ScalarValue, TableReference, plan_err};
use datafusion::functions::math::expr_fn::random;
use datafusion::logical_expr::planner::ContextProvider;
use datafusion::logical_expr::{Expr, LogicalPlan, LogicalPlanBuilder, SubqueryAlias, cast, lit};
use datafusion::sql::planner::object_name_to_table_reference;
use datafusion::sql::sqlparser::ast::{
    self, FunctionArg, ObjectName, SetExpr, TableAlias, TableFactor, TableSample, TableSampleKind,
    TableSampleUnit,
};
use pelton_base::FILE_URL;
use pelton_base::planning::stop_if_cancelled;

use super::Binder;
use super::build::{columns, filter, named_as, project};
use super::pipes::INPUT;
use super::scope::{Named, Relation, Scope, Visibility, placed};
use super::seeds::draw;
use crate::constants::constant;
use crate::corrections::{early_types, forget_dependencies};
use crate::statements::calls::plain_arguments;
use crate::statements::declared::routines;
use crate::statements::syntax::SUMMARIZE;
use crate::statements::{Frames, Label, idents};
use crate::time;

/// Gives each column a second name: the one that it has in the other dialect.
fn with_synonyms(mut rows: Relation, name: impl Fn(usize) -> String) -> Relation {
    let synonym = |(at, column): (usize, &Named)| Named {
        name: name(at),
        visibility: Visibility::Synonym,
        ..column.clone()
    };
    let synonyms = Vec::from_iter(rows.columns.iter().enumerate().map(synonym));
    rows.columns.extend(synonyms);
    rows
}

fn labelled(plan: LogicalPlan, frame: &str, labels: &[Label]) -> Relation {
    let named = |(at, (value, label)): (usize, (Expr, &Label))| {
        let by_position = Named::hidden(&format!("{frame}_{at}"), value.clone());
        let visibility = if label.is_hidden { Visibility::Qualified } else { Visibility::Shown };
        let table = label.table.iter().cloned().collect();
        [Named { table, name: label.name.clone(), value, visibility }, by_position]
    };
    Relation {
        columns: columns(&plan).into_iter().zip(labels).enumerate().flat_map(named).collect(),
        plan,
    }
}

fn names_columns(alias: Option<&TableAlias>) -> bool {
    alias.is_some_and(|alias| !alias.columns.is_empty())
}

impl Binder<'_> {
    pub(super) fn factor(&mut self, factor: TableFactor) -> Result<Relation> {
        stop_if_cancelled();
        if let Some((generated, alias)) = self.generator_table(&factor, false, &Scope::empty())? {
            let one_row = Relation::of(LogicalPlanBuilder::empty(true).build()?);
            let rows = self.generated(one_row, generated, alias.as_ref())?;
            let rows = self.close(rows)?;
            return self.aliased(rows, alias.map(|own| TableAlias { columns: Vec::new(), ..own }));
        }
        let (mut rows, sample) = match factor {
            TableFactor::Table { name, alias, args: None, sample, .. } => {
                let rows = self.table(name)?;
                (self.aliased(rows, alias)?, sample)
            }
            TableFactor::Table { ref name, args: Some(ref call), .. }
                if idents(name)[0].value == SUMMARIZE
                    && let [
                        FunctionArg::Unnamed(ast::FunctionArgExpr::Expr(ast::Expr::Subquery(
                            query,
                        ))),
                    ] = &call.args[..] =>
            {
                (self.summary(query.as_ref().clone())?, None)
            }
            TableFactor::Table { name, alias, args: Some(call), sample, .. } => {
                (self.table_function(&name, call.args, alias)?, sample)
            }
            TableFactor::Function { name, args, alias, .. } => {
                (self.table_function(&name, args, alias)?, None)
            }
            TableFactor::Derived { subquery, alias, sample, .. } => {
                let is_values = matches!(*subquery.body, SetExpr::Values(_))
                    && subquery.pipe_operators.is_empty()
                    && !names_columns(alias.as_ref());
                let mut rows = match &alias {
                    Some(own) if own.name.value == routines::BODY => {
                        // The innermost frame has the function's parameters.
                        let callers = self.frames.len().saturating_sub(1);
                        self.in_routine(callers, |binder| binder.query(*subquery))?
                    }
                    _ => self.query(*subquery)?,
                };
                rows.plan = forget_dependencies(early_types(rows.plan)?)?.data;
                let (rows, stem) =
                    (self.aliased(rows, alias)?, if self.is_spark { "column" } else { "col" });
                (
                    if is_values {
                        with_synonyms(rows, |at| format!("{stem}{}", at + 1))
                    } else {
                        rows
                    },
                    sample,
                )
            }
            TableFactor::NestedJoin { table_with_joins, alias } => {
                let rows = self.from(vec![*table_with_joins])?;
                let rows = if alias.is_some() { self.close(rows)? } else { rows };
                (self.aliased(rows, alias)?, None)
            }
            pivot @ TableFactor::Pivot { .. } => (self.pivot(pivot)?, None),
            unpivot @ TableFactor::Unpivot { .. } => (self.unpivot(unpivot)?, None),
            other => return plan_err!("the table expression {other} is not supported"),
        };
        if let Some(
            TableSampleKind::BeforeTableAlias(own) | TableSampleKind::AfterTableAlias(own),
        ) = sample
        {
            rows.plan = self.sample(rows.plan, *own)?;
        }
        Ok(rows)
    }

    pub(super) fn table(&mut self, name: ObjectName) -> Result<Relation> {
        let path = idents(&name);
        if let [only] = &path[..] {
            if only.value == INPUT
                && let Some(rows) = self.input.take()
            {
                return Ok(rows);
            } else if let Some(rows) = self.common_table(only) {
                return Ok(rows);
            }
        }
        let options = self.catalog.options();
        let name =
            object_name_to_table_reference(name, options.sql_parser.enable_ident_normalization)?;
        let source = self.catalog.source_to_read(name.clone());
        let source = source.map_err(|error| placed(error, &path[0]))?;
        let scan = LogicalPlanBuilder::scan(name.clone(), source, None)?.build()?;
        let plan = forget_dependencies(time::in_session_zone(scan, options)?)?.data;
        let frames = Frames::of(self.catalog.state);
        if let Some((name, frame)) = frames.named().find(|(own, _)| own == name.table())
            && !frame.labels.is_empty()
        {
            return Ok(labelled(plan, &name, &frame.labels));
        }
        let name = name.resolve(&options.catalog.default_catalog, &options.catalog.default_schema);
        let table = [name.catalog, name.schema, name.table].map(|part| part.to_string());
        let mut rows = Relation::of(plan).in_table(table.into());
        if let Some(last) = rows.columns.last_mut().filter(|own| own.name == FILE_URL) {
            last.visibility = Visibility::Synonym;
        }
        Ok(rows)
    }

    fn table_function(
        &mut self,
        name: &ObjectName,
        arguments: Vec<FunctionArg>,
        alias: Option<TableAlias>,
    ) -> Result<Relation> {
        let (name, scope) = (name.to_string().to_lowercase(), Scope::empty());
        let arguments =
            plain_arguments(arguments)?.into_iter().map(|own| self.expression(own, &scope));
        let mut arguments = arguments.collect::<Result<Vec<_>>>()?;
        if arguments.iter().any(Expr::contains_outer) {
            return plan_err!(
                "the arguments of {name} must be constants. Use explode(sequence(...))"
            );
        }
        let is_sparks_range = self.is_spark && name == "range";
        if is_sparks_range {
            // A fourth says how many tasks Spark is to use.
            arguments.truncate(3);
            let options = self.catalog.options();
            let is_number =
                |own: &Expr| constant(own, options).is_some_and(|own| own.data_type().is_numeric());
            for argument in arguments.iter_mut().filter(|own| is_number(own)) {
                *argument = cast(argument.clone(), DataType::Int64);
            }
        }
        let source = self.catalog.get_table_function_source(&name, arguments)?;
        let scan =
            LogicalPlanBuilder::scan(TableReference::bare(format!("{name}()")), source, None);
        let scan = time::in_session_zone(scan?.build()?, self.catalog.options())?;
        let mut rows = Relation::of(scan).in_table([name.clone()].into());
        if is_sparks_range {
            rows.columns[0].name = "id".into();
        }
        let has_synonym = name == "range" && !names_columns(alias.as_ref());
        let (rows, synonym) =
            (self.aliased(rows, alias)?, if self.is_spark { "value" } else { "id" });
        Ok(if has_synonym { with_synonyms(rows, |_| synonym.into()) } else { rows })
    }

    /// The relation's columns must be its plan's.
    pub(super) fn aliased(
        &self,
        mut rows: Relation,
        alias: Option<TableAlias>,
    ) -> Result<Relation> {
        let Some(alias) = alias else { return Ok(rows) };
        if !alias.columns.is_empty() {
            rows.columns.retain(|own| own.name != FILE_URL);
            self.rename(
                &mut rows.columns,
                &Vec::from_iter(alias.columns.into_iter().map(|own| own.name)),
            )?;
            rows = self.projected(rows.plan, rows.columns)?;
        }
        let name = self.spelling.stored(&alias.name);
        let plan = under_name(rows.plan, &name)?;
        rows.columns.iter_mut().zip(columns(&plan)).for_each(|(own, column)| own.value = column);
        Ok(Relation { plan, columns: rows.columns }.in_table([name].into()))
    }

    fn sample(&mut self, rows: LogicalPlan, sample: TableSample) -> Result<LogicalPlan> {
        let TableSample { modifier: _, name: _, quantity, seed, bucket, offset } = sample;
        let mut number = |own: ast::Expr| {
            let value = self.expression(own, &Scope::empty())?;
            match constant(&cast(value, DataType::Float64), self.catalog.options()) {
                Some(ScalarValue::Float64(Some(value))) => Ok(value),
                _ => plan_err!("TABLESAMPLE takes a number of PERCENT or of ROWS"),
            }
        };
        let share = match (quantity, bucket, offset) {
            (Some(count), None, None) if count.unit == Some(TableSampleUnit::Rows) => {
                return self.limit(rows, None, Some(count.value));
            }
            (Some(percent), None, None) => number(percent.value)? / 100.0,
            (None, Some(own), None) if own.on.is_none() => {
                number(ast::Expr::Value(own.bucket))? / number(ast::Expr::Value(own.total))?
            }
            _ => return plan_err!("ON and OFFSET in TABLESAMPLE are not supported"),
        };
        if !(0.0..=1.0).contains(&share) {
            return plan_err!("TABLESAMPLE takes 0 to 100 percent of the rows");
        }
        match seed {
            _ if share == 1.0 => Ok(rows),
            None => filter(rows, [random().lt(lit(share))]),
            Some(seed) => {
                let (shown, (rows, key)) = (columns(&rows), self.with_row_key(rows)?);
                project(
                    filter(rows, [draw(lit(seed.value.to_string()), key).lt(lit(share))])?,
                    shown,
                )
            }
        }
    }
}

/// The same rows as a table of this name.
pub(super) fn under_name(rows: LogicalPlan, name: &str) -> Result<LogicalPlan> {
    let step = SubqueryAlias::try_new(Arc::new(rows), TableReference::bare(name));
    step.map(LogicalPlan::SubqueryAlias)
}

/// The same rows with these names in place of their columns' own.
pub(super) fn under_names(rows: LogicalPlan, names: &[String]) -> Result<LogicalPlan> {
    let values = columns(&rows).into_iter().zip(names);
    project(
        rows,
        values.map(|(value, name)| named_as(value, &datafusion::common::Column::from_name(name))),
    )
}
