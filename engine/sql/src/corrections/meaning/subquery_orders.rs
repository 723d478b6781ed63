//! The `ORDER BY` of a view or a subquery holds for whatever reads its rows in order.
//!
//! That is the result, a limit, `DISTINCT ON`, and an aggregate or a window function that has no order
//! of its own. DataFusion keeps an order only in the step that sorts. So the sort moves up to its reader, with
//! its keys as further columns. A sort that has no such reader is dropped.

use std::sync::Arc;

use arrow::datatypes::DataType;
use datafusion::common::config::ConfigOptions;
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::common::{Column, Result, internal_err};
use datafusion::functions::expr_fn::greatest;
use datafusion::functions_nested::expr_fn::{array_length, range};
use datafusion::logical_expr::expr::{WindowFunction, WindowFunctionDefinition};
use datafusion::logical_expr::{
    Distinct, DistinctOn, Expr, Limit, LogicalPlan, LogicalPlanBuilder, Sort, SortExpr,
    SubqueryAlias, Unnest, WindowFrameUnits, cast, lit,
};
use datafusion::optimizer::{AnalyzerRule, ApplyOrder, OptimizerConfig, OptimizerRule};
use pelton_base::plans::rewrite_expressions;

use crate::corrections::faults::aggregate_orders::depends_on_order;
use crate::corrections::{columns_of, unused_name};

#[derive(Debug)]
pub(in crate::corrections) struct SubqueryOrders;

impl AnalyzerRule for SubqueryOrders {
    fn name(&self) -> &str {
        "subquery_orders"
    }

    fn analyze(&self, plan: LogicalPlan, _: &ConfigOptions) -> Result<LogicalPlan> {
        Ok(plan.transform_up_with_subqueries(read_inputs)?.transform_data(sort_last)?.data)
    }
}

/// Must be the optimizer's last rule, since others put projections between a sort and its limit.
#[derive(Debug)]
pub(in crate::corrections) struct LimitsOverSorts;

impl OptimizerRule for LimitsOverSorts {
    fn name(&self) -> &str {
        "limits_over_sorts"
    }

    fn apply_order(&self) -> Option<ApplyOrder> {
        Some(ApplyOrder::BottomUp)
    }

    fn rewrite(
        &self,
        plan: LogicalPlan,
        _: &dyn OptimizerConfig,
    ) -> Result<Transformed<LogicalPlan>> {
        match plan {
            LogicalPlan::Limit(limit)
                if matches!(*limit.input, LogicalPlan::Projection(_))
                    && is_ordered(&limit.input) =>
            {
                limit_in_order(limit).map(Transformed::yes)
            }
            other => Ok(Transformed::no(other)),
        }
    }
}

fn read_inputs(plan: LogicalPlan) -> Result<Transformed<LogicalPlan>> {
    use LogicalPlan::{Aggregate, Analyze, Copy, Ddl, Dml, Explain, Extension, Unnest, Window};
    match plan {
        _ if !plan.inputs().into_iter().any(is_ordered) => Ok(Transformed::no(plan)),
        LogicalPlan::Limit(limit) => limit_in_order(limit).map(Transformed::yes),
        Aggregate(ref step) if any_part(&step.aggr_expr, needs_order) => order_calls(plan),
        Window(ref step) if can_take_order(&step.window_expr) => order_calls(plan),
        LogicalPlan::Distinct(Distinct::On(step)) => pick_first_rows(step).map(Transformed::yes),
        _ if keeps_order(&plan) => Ok(Transformed::no(plan)),
        Analyze(_) | Copy(_) | Ddl(_) | Dml(_) | Explain(_) | Extension(_) | Unnest(_) => {
            plan.map_children(sort_last)
        }
        _ => plan.map_children(drop_sort),
    }
}

/// Whether it gives its input's rows, or some of them, in the order that they came in.
fn keeps_order(plan: &LogicalPlan) -> bool {
    let sorts = |part: &Expr| {
        as_window(part).is_some_and(|call| {
            !call.params.order_by.is_empty() || !call.params.partition_by.is_empty()
        })
    };
    match plan {
        LogicalPlan::Projection(_) | LogicalPlan::Filter(_) | LogicalPlan::SubqueryAlias(_) => true,
        LogicalPlan::Window(step) => !any_part(&step.window_expr, sorts),
        LogicalPlan::Unnest(step) => step.list_type_columns.iter().all(|(_, list)| list.depth == 1),
        _ => false,
    }
}

fn is_ordered(plan: &LogicalPlan) -> bool {
    match plan {
        LogicalPlan::Sort(_) => true,
        LogicalPlan::Limit(limit) => is_ordered(&limit.input),
        _ => keeps_order(plan) && is_ordered(plan.inputs()[0]),
    }
}

fn drop_sort(plan: LogicalPlan) -> Result<Transformed<LogicalPlan>> {
    match plan {
        LogicalPlan::Sort(Sort { input, fetch: None, .. }) => {
            Ok(Transformed::yes(Arc::unwrap_or_clone(input)))
        }
        _ if keeps_order(&plan) => plan.map_children(drop_sort),
        _ => Ok(Transformed::no(plan)),
    }
}

/// Any step that computes may be spread over threads, which mixes its rows.
fn sort_last(plan: LogicalPlan) -> Result<Transformed<LogicalPlan>> {
    if !is_ordered(&plan) || !computes_after_sort(&plan) {
        return Ok(Transformed::no(plan));
    }
    let columns = columns_of(&plan);
    let sorted = Keyed::of(plan)?.sorted()?;
    LogicalPlanBuilder::from(sorted).project(columns)?.build().map(Transformed::yes)
}

fn computes_after_sort(plan: &LogicalPlan) -> bool {
    let computes = |part: &Expr| !matches!(part, Expr::Column(_) | Expr::Alias(_));
    match plan {
        LogicalPlan::Sort(_) | LogicalPlan::Limit(_) => false,
        LogicalPlan::SubqueryAlias(step) => computes_after_sort(&step.input),
        LogicalPlan::Projection(step) => {
            any_part(&step.expr, computes) || computes_after_sort(&step.input)
        }
        _ => true,
    }
}

/// Leaves no step between the limit and its sort.
fn limit_in_order(Limit { skip, fetch, input }: Limit) -> Result<LogicalPlan> {
    let over = |rows| Limit { skip: skip.clone(), fetch: fetch.clone(), input: Arc::new(rows) };
    match Arc::unwrap_or_clone(input) {
        rows @ (LogicalPlan::Sort(_) | LogicalPlan::Limit(_)) => Ok(LogicalPlan::Limit(over(rows))),
        step @ (LogicalPlan::Projection(_) | LogicalPlan::SubqueryAlias(_)) => {
            Ok(step.map_children(|rows| limit_in_order(over(rows)).map(Transformed::yes))?.data)
        }
        rows => {
            let columns = columns_of(&rows);
            let limited = LogicalPlan::Limit(over(Keyed::of(rows)?.sorted()?));
            LogicalPlanBuilder::from(limited).project(columns)?.build()
        }
    }
}

/// `DISTINCT ON` keeps the row of each key that comes first by its own order, and then by its input's.
fn pick_first_rows(step: DistinctOn) -> Result<LogicalPlan> {
    let input = Keyed::of(Arc::unwrap_or_clone(step.input))?;
    let by_keys = || step.on_expr.iter().map(|key| key.clone().sort(true, false)).collect();
    let order = [step.sort_expr.unwrap_or_else(by_keys), input.order()?].concat();
    let step = DistinctOn::try_new(step.on_expr, step.select_expr, Some(order), input.rows.into())?;
    Ok(LogicalPlan::Distinct(Distinct::On(step)))
}

fn any_part(exprs: &[Expr], test: impl Fn(&Expr) -> bool) -> bool {
    exprs.iter().any(|expr| expr.exists(|part| Ok(test(part))).unwrap_or(false))
}

fn as_window(expr: &Expr) -> Option<&WindowFunction> {
    if let Expr::WindowFunction(call) = expr { Some(call) } else { None }
}

/// Whether it is a call that has no order, though its value depends on one.
fn needs_order(expr: &Expr) -> bool {
    match expr {
        Expr::AggregateFunction(call) => {
            depends_on_order(&call.func) && call.params.order_by.is_empty() && !call.params.distinct
        }
        Expr::WindowFunction(call) => {
            let frame = &call.params.window_frame;
            let is_whole = frame.start_bound.is_unbounded() && frame.end_bound.is_unbounded();
            let sees_order = match &call.fun {
                WindowFunctionDefinition::AggregateUDF(function) => depends_on_order(function),
                WindowFunctionDefinition::WindowUDF(_) => true,
            };
            call.params.order_by.is_empty() && (sees_order || !is_whole)
        }
        _ => false,
    }
}

/// The calls of one step share their order. With none, all rows are peers, and must stay so.
fn can_take_order(calls: &[Expr]) -> bool {
    let counts_peers = |part: &Expr| {
        as_window(part).is_some_and(|call| {
            !call.params.order_by.is_empty()
                || call.params.window_frame.units != WindowFrameUnits::Rows
                || matches!(call.fun.name(), "rank" | "dense_rank" | "percent_rank" | "cume_dist")
        })
    };
    any_part(calls, needs_order) && !any_part(calls, counts_peers)
}

/// Gives the calls of an aggregate or a window the order of its input.
fn order_calls(plan: LogicalPlan) -> Result<Transformed<LogicalPlan>> {
    let (columns, stays_ordered) = (columns_of(&plan), keeps_order(&plan));
    let input = Keyed::of(plan.inputs()[0].clone())?;
    let order = input.order()?;
    let plan = plan.map_children(|_| Ok(Transformed::yes(input.rows.clone())))?.data;
    let plan = rewrite_expressions(plan, |mut expr, _| {
        let is_needed = needs_order(&expr);
        match &mut expr {
            Expr::AggregateFunction(call) if is_needed => call.params.order_by.clone_from(&order),
            Expr::WindowFunction(call) => call.params.order_by.clone_from(&order),
            _ => return Ok(Transformed::no(expr)),
        }
        Ok(Transformed::yes(expr))
    })?;
    let step = Keyed { rows: plan.data.recompute_schema()?, keys: input.keys };
    let rows = if stays_ordered { step.sorted()? } else { step.rows };
    LogicalPlanBuilder::from(rows).project(columns)?.build().map(Transformed::yes)
}

/// A plan's rows in any order, and the keys that they are sorted by, which are further columns.
pub fn sort_keys(plan: LogicalPlan) -> Result<(LogicalPlan, Vec<SortExpr>)> {
    if !is_ordered(&plan) {
        return Ok((plan, Vec::new()));
    }
    let keyed = Keyed::of(plan)?;
    keyed.order().map(|order| (keyed.rows, order))
}

/// The rows of an ordered plan in any order, with its sort keys as further columns.
struct Keyed {
    rows: LogicalPlan,
    /// The name of each column, and the key that it holds.
    keys: Vec<(String, SortExpr)>,
}

impl Keyed {
    fn of(plan: LogicalPlan) -> Result<Self> {
        if let LogicalPlan::Sort(sort) = plan {
            return Self::of_sort(sort);
        }
        let input = Self::of(plan.inputs()[0].clone())?;
        let rows = match plan {
            LogicalPlan::Limit(limit) => {
                LogicalPlan::Limit(Limit { input: input.sorted()?.into(), ..limit })
            }
            LogicalPlan::Projection(step) => {
                let keys = input.order()?.into_iter().map(|key| key.expr);
                let columns = step.expr.into_iter().chain(keys);
                LogicalPlanBuilder::from(input.rows).project(columns)?.build()?
            }
            LogicalPlan::SubqueryAlias(step) => {
                LogicalPlan::SubqueryAlias(SubqueryAlias::try_new(input.rows.into(), step.alias)?)
            }
            step @ (LogicalPlan::Filter(_) | LogicalPlan::Window(_)) => {
                step.with_new_exprs(step.expressions(), vec![input.rows])?
            }
            LogicalPlan::Unnest(step) => return input.unnested(step),
            other => return internal_err!("{} keeps no order", other.display()),
        };
        Ok(Self { rows, keys: input.keys })
    }

    fn of_sort(Sort { expr, input, fetch }: Sort) -> Result<Self> {
        let (mut columns, mut keys) = (columns_of(&input), Vec::<(String, SortExpr)>::new());
        for key in expr {
            let name = unused_name("__order", |name| {
                input.schema().has_column_with_unqualified_name(name)
                    || keys.iter().any(|(other, _)| other == name)
            });
            columns.push(key.expr.clone().alias(&name));
            keys.push((name, key));
        }
        let mut keyed =
            Self { rows: LogicalPlanBuilder::from(input).project(columns)?.build()?, keys };
        if fetch.is_some() {
            keyed.rows =
                LogicalPlan::Sort(Sort { expr: keyed.order()?, input: keyed.rows.into(), fetch });
        }
        Ok(keyed)
    }

    /// The items of one row keep their order by a further key, which is unnested beside them.
    fn unnested(
        mut self,
        Unnest { input, mut exec_columns, list_type_columns, options, .. }: Unnest,
    ) -> Result<Self> {
        let length = |(at, _): &(usize, _)| {
            cast(array_length(Expr::from(input.schema().qualified_field(*at))), DataType::Int64)
        };
        if !list_type_columns.is_empty() {
            let longest = greatest(list_type_columns.iter().map(length).collect());
            let name = format!("__place_{}", self.keys.len());
            let places = range(lit(0_i64), longest, lit(1_i64)).alias(&name);
            let columns = columns_of(&self.rows).into_iter().chain([places]);
            self.rows = LogicalPlanBuilder::from(self.rows).project(columns)?.build()?;
            exec_columns.push(Column::from_name(&name));
            self.keys.push((name.clone(), Expr::from(Column::from_name(name)).sort(true, false)));
        }
        let rows = LogicalPlan::Unnest(Unnest::try_new(self.rows.into(), exec_columns, options)?);
        Ok(Self { rows, keys: self.keys })
    }

    fn order(&self) -> Result<Vec<SortExpr>> {
        let by_column = |(name, key): &(String, SortExpr)| {
            let field = self.rows.schema().qualified_field_with_unqualified_name(name)?;
            Ok(key.with_expr(Column::from(field).into()))
        };
        self.keys.iter().map(by_column).collect()
    }

    fn sorted(&self) -> Result<LogicalPlan> {
        let input = Arc::new(self.rows.clone());
        Ok(LogicalPlan::Sort(Sort { expr: self.order()?, input, fetch: None }))
    }
}
