//! Plans queries: finds what each name means, and builds the steps of each clause.
//!
//! DataFusion plans only the expressions, whose names and subqueries it gets ready-made. No plan
//! leaves here with a correlated subquery in it.

mod assembly;
mod build;
mod common_tables;
mod expressions;
mod from;
mod generators;
mod grouping;
mod handover;
mod items;
mod joins;
mod pipes;
mod pivot;
mod scope;
mod seeds;
mod select;
mod sets;
mod statement;
mod subqueries;
mod summary;

use arrow::datatypes::DataType;
use datafusion::common::{Result, ScalarValue, plan_err};
use datafusion::functions_window::expr_fn::rank;
use datafusion::logical_expr::{Expr, ExprFunctionExt, LogicalPlan, LogicalPlanBuilder, lit};
use datafusion::sql::planner::{PlannerContext, SqlToRel};
use datafusion::sql::sqlparser::ast::{self, LimitClause, Query, SetExpr};
use pelton_base::options::is_spark_dialect;
use pelton_base::planning::stop_if_cancelled;

use self::build::{Fresh, columns, filter, project};
use self::common_tables::CommonTable;
pub(super) use self::generators::is_generator;
pub(super) use self::handover::Handover;
pub(super) use self::pipes::{ALL_COLUMNS, INPUT, STEP};
use self::scope::{Relation, Scope, Spelling};
pub(super) use self::seeds::is_seeded;
pub(super) use self::subqueries::EXACT_KEY;
use self::subqueries::{Frame, Subquery};
use super::catalog::Catalog;
use crate::constants::constant;
use crate::corrections::sort_keys;

pub(super) struct Binder<'a> {
    catalog: &'a Catalog<'a>,
    planner: &'a SqlToRel<'a, Catalog<'a>>,
    context: PlannerContext,
    spelling: Spelling,
    is_spark: bool,
    fresh: Fresh,
    /// The tables of the `WITH` clauses in sight, innermost last.
    common_tables: Vec<CommonTable>,
    /// The queries around the one that is being planned, innermost last.
    frames: Vec<Frame>,
    /// How many of them are out of sight, around the call of a function whose body is being planned.
    callers_frames: usize,
    subqueries: Vec<Subquery>,
    /// What the pipe operator that is being planned reads.
    input: Option<Relation>,
}

impl<'a> Binder<'a> {
    pub fn new(catalog: &'a Catalog<'a>, planner: &'a SqlToRel<'a, Catalog<'a>>) -> Self {
        let options = catalog.state.config_options();
        Self {
            catalog,
            planner,
            context: PlannerContext::new(),
            spelling: Spelling::of(options),
            is_spark: is_spark_dialect(options),
            fresh: Fresh::default(),
            common_tables: Vec::new(),
            frames: Vec::new(),
            callers_frames: 0,
            subqueries: Vec::new(),
            input: None,
        }
    }

    /// Plans the body of a function that was defined in SQL. It sees neither its callers' frames nor
    /// their `WITH` tables.
    fn in_routine<T>(&mut self, callers_frames: usize, plan: impl FnOnce(&mut Self) -> T) -> T {
        let tables = std::mem::take(&mut self.common_tables);
        let frames = std::mem::replace(&mut self.callers_frames, callers_frames);
        let planned = plan(self);
        (self.common_tables, self.callers_frames) = (tables, frames);
        planned
    }

    /// The result's plan has its columns and no others, in their order.
    fn query(&mut self, query: Query) -> Result<Relation> {
        let rows = self.open_query(query)?;
        self.close(rows)
    }

    /// Its columns still have their tables' names, where a pipe operator keeps them.
    fn open_query(&mut self, mut query: Query) -> Result<Relation> {
        stop_if_cancelled();
        let outer_tables = self.common_tables.len();
        query.with.take().map_or(Ok(()), |with| self.with(with, &query))?;
        let Query { body, order_by, limit_clause, fetch, pipe_operators, .. } = query;
        let mut rows = match (*body, order_by) {
            (SetExpr::Select(select), order) => self.select(*select, order)?,
            (body, None) => self.body(body)?,
            (body, Some(order)) => {
                let rows = self.body(body)?;
                self.sorted(rows, order.kind)?
            }
        };
        let (skip, count) = match limit_clause {
            Some(LimitClause::LimitOffset { limit, offset, .. }) => {
                (offset.map(|own| own.value), limit)
            }
            Some(LimitClause::OffsetCommaLimit { offset, limit }) => (Some(offset), Some(limit)),
            None => (None, None),
        };
        rows.plan = match fetch {
            None => self.limit(rows.plan, skip, count)?,
            Some(_) if count.is_some() => return plan_err!("give LIMIT or FETCH, not both"),
            Some(fetch) => self.fetch(rows.plan, skip, fetch)?,
        };
        rows = pipe_operators.into_iter().try_fold(rows, |rows, step| self.pipe(rows, step))?;
        self.common_tables.truncate(outer_tables);
        Ok(rows)
    }

    fn close(&mut self, mut rows: Relation) -> Result<Relation> {
        rows.columns = rows.shown().map(|column| column.without_table()).collect();
        let schema = rows.plan.schema();
        let is_closed = schema.fields().len() == rows.columns.len()
            && columns(&rows.plan).iter().zip(&rows.columns).all(|(own, column)| {
                *own == column.value && own.try_as_col().is_some_and(|own| own.name == column.name)
            });
        if is_closed { Ok(rows) } else { self.projected(rows.plan, rows.columns) }
    }

    fn row_count(&mut self, count: ast::Expr, clause: &str) -> Result<Expr> {
        let count = self.expression(count, &Scope::empty())?;
        Ok(match constant(&count, self.catalog.state.config_options()) {
            Some(value) if value.is_null() => lit(ScalarValue::Int64(None)),
            Some(value) if value.data_type().is_integer() => {
                match value.cast_to(&DataType::Int64) {
                    Ok(whole @ ScalarValue::Int64(Some(0..))) => lit(whole),
                    _ => return plan_err!("{clause} must be >= 0, and '{value}' was provided"),
                }
            }
            _ => count,
        })
    }

    fn limit(
        &mut self,
        rows: LogicalPlan,
        skip: Option<ast::Expr>,
        count: Option<ast::Expr>,
    ) -> Result<LogicalPlan> {
        if skip.is_none() && count.is_none() {
            return Ok(rows);
        }
        let skip = skip.map(|own| self.row_count(own, "OFFSET")).transpose()?;
        let count = count.map(|own| self.row_count(own, "LIMIT")).transpose()?;
        LogicalPlanBuilder::from(rows).limit_by_expr(skip, count)?.build()
    }

    fn fetch(
        &mut self,
        rows: LogicalPlan,
        skip: Option<ast::Expr>,
        ast::Fetch { with_ties, percent, quantity }: ast::Fetch,
    ) -> Result<LogicalPlan> {
        let count =
            quantity.unwrap_or_else(|| ast::Expr::value(ast::Value::Number("1".into(), false)));
        if percent || (with_ties && skip.is_some()) {
            return plan_err!("PERCENT, and WITH TIES after OFFSET, are not supported in FETCH");
        } else if !with_ties {
            return self.limit(rows, skip, Some(count));
        }
        let (shown, (rows, order)) = (columns(&rows), sort_keys(rows)?);
        if order.is_empty() {
            return plan_err!("WITH TIES needs ORDER BY");
        }
        let (call, place) = self.fresh.column(rank().order_by(order.clone()).build()?);
        let ranked = LogicalPlanBuilder::from(rows).window([call])?.build()?;
        let first = filter(ranked, [place.lt_eq(self.row_count(count, "FETCH")?)])?;
        project(build::sort(first, order), shown)
    }
}
