//! Makes a subquery independent of the outer row, in the cheapest way that keeps its answer.

use std::sync::Arc;

use arrow::array::{ArrayRef, BinaryArray};
use arrow::datatypes::DataType;
use arrow::row::{RowConverter, SortField};
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::common::{Result, plan_err};
use datafusion::functions::core::expr_fn::coalesce;
use datafusion::functions_aggregate::count::count_all;
use datafusion::functions_aggregate::expr_fn::first_value;
use datafusion::functions_window::expr_fn::row_number;
use datafusion::logical_expr::{
    Distinct, EmptyRelation, Expr, ExprFunctionExt, ExprSchemable, FetchType, JoinType,
    LogicalPlan, LogicalPlanBuilder, Operator, SkipType, lit, scalar_subquery, when,
};
use pelton_base::plans::Materialized;

use super::attach::Outer;
use super::domain::{Domain, same};
use super::lift::{Lift, Lifted};
use super::parameters::{Parameters, plan_uses, uses, without_parameters};
use crate::corrections::{is_volatile, sort_keys};
use crate::expressions::call_name;
use crate::intrinsic::Intrinsic;
use crate::statements::query::build::{
    Fresh, Replacements, aggregate, columns, extend, filter, project, sort,
};
use crate::statements::query::common_tables::materialized;
use crate::statements::query::from::under_name;

/// Bytes that differ wherever values do, even for those that SQL takes for equal, such as the two zeros.
pub static EXACT_KEY: Intrinsic = Intrinsic::new("exact_key", |columns, _| {
    let rows = RowConverter::new(vec![SortField::new(columns[0].data_type().clone())])?
        .convert_columns(columns)?;
    Ok(Arc::new(BinaryArray::from_iter_values(rows.iter())) as ArrayRef)
})
.taking_nulls();

pub(super) enum Unnested {
    /// The subquery gives one row, or none where a condition is not true. All are in terms of the
    /// outer rows.
    Row {
        values: Vec<Expr>,
        conditions: Vec<Expr>,
    },
    Rows(Box<Rows>),
}

/// For one outer row, the subquery is those of these rows that join it.
pub(super) struct Rows {
    pub plan: LogicalPlan,
    pub on: Vec<Expr>,
    pub values: Vec<Expr>,
    /// The columns that the outer row fixes, if the join does no more than that.
    pub keys: Option<Vec<Expr>>,
    pub is_single: bool,
}

/// Whether an aggregate gives null for no rows.
pub(in crate::statements::query) fn is_null_without_rows(call: &Expr) -> bool {
    const NAMES: [&str; 17] = [
        "array_agg",
        "avg",
        "bit_and",
        "bit_or",
        "bit_xor",
        "bool_and",
        "bool_or",
        "first_value",
        "last_value",
        "max",
        "median",
        "min",
        "stddev",
        "stddev_pop",
        "sum",
        "var",
        "var_pop",
    ];
    NAMES.contains(&call_name(&call.clone().unalias()))
}

/// What an aggregate gives when its input has no rows.
pub(super) fn over_no_rows(
    input: &LogicalPlan,
    keys: Vec<Expr>,
    calls: Vec<Expr>,
) -> Result<LogicalPlan> {
    let nothing = EmptyRelation { produce_one_row: false, schema: Arc::clone(input.schema()) };
    let calls = calls.into_iter().map(without_parameters).collect::<Result<_>>()?;
    aggregate(LogicalPlan::EmptyRelation(nothing), keys, calls)
}

/// Aggregates rows by keys, for the optional side of a join. Gives the plan, its keys, and the values
/// that the calls have after the join, where a key may have had no rows.
pub(super) fn totals(
    rows: LogicalPlan,
    keys: Vec<Expr>,
    calls: Vec<Expr>,
    fresh: &Fresh,
) -> Result<(LogicalPlan, Vec<Expr>, Vec<Expr>)> {
    let mut calls = Vec::from_iter(calls.into_iter().map(Expr::unalias));
    let count = calls.len();
    if !calls.iter().all(|call| is_null_without_rows(call) || call_name(call) == "count") {
        calls.push(count_all().unalias());
    }
    let named = calls.iter().map(|call| fresh.column(call.clone()).0).collect();
    let plan = under_name(aggregate(rows.clone(), keys.clone(), named)?, &fresh.name("subquery"))?;
    let mut keys = columns(&plan);
    let results = keys.split_off(keys.len() - calls.len());
    let value = |(call, result): (&Expr, &Expr)| match call_name(call) {
        _ if is_null_without_rows(call) => Ok(result.clone()),
        "count" => Ok(coalesce(vec![result.clone(), lit(0_i64)])),
        _ => {
            let empty =
                scalar_subquery(over_no_rows(&rows, Vec::new(), vec![call.clone()])?.into());
            when(results[count].clone().is_null(), empty).otherwise(result.clone())
        }
    };
    let values = calls.iter().zip(&results).take(count).map(value).collect::<Result<_>>()?;
    Ok((plan, keys, values))
}

/// The steps at the top of a plan that take one row at a time, as expressions over the step beneath.
struct Top<'a> {
    base: &'a LogicalPlan,
    values: Vec<Expr>,
    conditions: Vec<Expr>,
}

impl<'a> Top<'a> {
    /// Only of use where the base has one row.
    fn of(plan: &'a LogicalPlan) -> Result<Self> {
        let mut top = Self { base: plan, values: columns(plan), conditions: Vec::new() };
        loop {
            let inner = match top.base {
                LogicalPlan::Projection(step) => {
                    step.expr.iter().cloned().map(Expr::unalias).collect()
                }
                LogicalPlan::SubqueryAlias(step) => columns(&step.input),
                LogicalPlan::Filter(step) => {
                    top.conditions.push(step.predicate.clone());
                    Vec::new()
                }
                LogicalPlan::Sort(_) | LogicalPlan::Distinct(Distinct::All(_)) => Vec::new(),
                step if keeps_first_row(step) => Vec::new(),
                _ => return Ok(top),
            };
            let inner = Replacements::from_iter(columns(top.base).into_iter().zip(inner));
            inner.change(top.values.iter_mut().chain(&mut top.conditions))?;
            top.base = top.base.inputs()[0];
        }
    }
}

pub(super) fn keeps_first_row(plan: &LogicalPlan) -> bool {
    let LogicalPlan::Limit(step) = plan else { return false };
    matches!(step.get_skip_type(), Ok(SkipType::Literal(0)))
        && matches!(step.get_fetch_type(), Ok(FetchType::Literal(None | Some(1..))))
}

/// Whether it is null wherever all its columns are.
fn passes_nulls(expr: &Expr) -> bool {
    use Operator::{Divide, Minus, Modulo, Multiply, Plus};
    match expr {
        Expr::Column(_) => true,
        Expr::Cast(own) => passes_nulls(&own.expr),
        Expr::Negative(own) => passes_nulls(own),
        Expr::BinaryExpr(own) if matches!(own.op, Plus | Minus | Multiply | Divide | Modulo) => {
            passes_nulls(&own.left) || passes_nulls(&own.right)
        }
        Expr::ScalarFunction(call) => {
            call.func.inner().is_strict() && call.args.iter().any(passes_nulls)
        }
        _ => false,
    }
}

pub(super) struct Unnesting<'a> {
    pub parameters: Parameters<'a>,
    pub fresh: &'a Fresh,
    /// Whether no row and a row of nulls come to the same, and several rows must be noticed.
    pub is_scalar: bool,
}

impl Unnesting<'_> {
    pub fn apply(&self, outer: &mut Outer, plan: LogicalPlan) -> Result<Unnested> {
        let (frame, fresh) = (self.parameters.frame, self.fresh);
        let lift = Lift { frame, fresh, drops_totals: false };
        let is_single = has_one_row_at_most(&plan)?;
        let top = Top::of(&plan)?;
        match top.base {
            _ if !plan_uses(&plan, frame) => {}
            LogicalPlan::EmptyRelation(own) if own.produce_one_row => {
                return self.row(top, Vec::new());
            }
            LogicalPlan::Aggregate(step)
                if step.group_expr.is_empty()
                    && !step.aggr_expr.iter().any(|call| uses(call, frame)) =>
            {
                let is_null_when_empty = step.aggr_expr.iter().all(is_null_without_rows)
                    && top.conditions.is_empty()
                    && top.values.iter().all(passes_nulls);
                if self.is_scalar
                    && is_null_when_empty
                    && let Some(lifted) = (Lift { drops_totals: true, ..lift })
                        .apply(&self.without_limits(plan.clone())?)?
                {
                    return self.rows(lifted, &plan, true);
                }
                if let Some(lifted) =
                    lift.apply(&self.without_limits(step.input.as_ref().clone())?)?
                    && let Some(keys) = lifted.keys()
                {
                    let (totals, found, values) =
                        totals(lifted.plan, keys.clone(), step.aggr_expr.clone(), fresh)?;
                    let on = Replacements::from_iter(keys.into_iter().zip(found))
                        .apply_all(lifted.conditions)?;
                    outer.join(JoinType::Left, totals, self.parameters.put_in_all(on)?)?;
                    return self.row(top, values);
                }
            }
            _ => {}
        }
        let plan = self.without_limits(plan)?;
        match lift.apply(&plan)? {
            Some(lifted) if !self.is_scalar || is_single || lifted.keys().is_some() => {
                self.rows(lifted, &plan, is_single)
            }
            _ => self.over_domain(outer, &plan, is_single),
        }
    }

    /// `base` has the values of the columns beneath the top.
    fn row(&self, top: Top, base: Vec<Expr>) -> Result<Unnested> {
        let base = Replacements::from_iter(columns(top.base).into_iter().zip(base));
        let outside = |exprs| self.parameters.put_in_all(base.apply_all(exprs)?);
        Ok(Unnested::Row { values: outside(top.values)?, conditions: outside(top.conditions)? })
    }

    fn rows(&self, lifted: Lifted, old: &LogicalPlan, is_single: bool) -> Result<Unnested> {
        let lift = Lift { frame: self.parameters.frame, fresh: self.fresh, drops_totals: false };
        let lifted = lift.project(lifted, columns(old))?;
        let (keys, inner) = (lifted.keys(), columns(&lifted.plan));
        let plan = under_name(lifted.plan, &self.fresh.name("subquery"))?;
        let renamed = Replacements::from_iter(inner.into_iter().zip(columns(&plan)));
        Ok(Unnested::Rows(Box::new(Rows {
            on: self.parameters.put_in_all(renamed.apply_all(lifted.conditions)?)?,
            values: renamed.apply_all(columns(old))?,
            keys: keys.map(|keys| renamed.apply_all(keys)).transpose()?,
            plan,
            is_single,
        })))
    }

    /// Numbers the rows beneath each `LIMIT` that depends on the outer row, and filters by that.
    fn without_limits(&self, plan: LogicalPlan) -> Result<LogicalPlan> {
        let replaced = plan.transform_up(|step| match step {
            LogicalPlan::Limit(limit) if plan_uses(&limit.input, self.parameters.frame) => {
                let (SkipType::Literal(skip), FetchType::Literal(count)) =
                    (limit.get_skip_type()?, limit.get_fetch_type()?)
                else {
                    return plan_err!(
                        "the LIMIT and OFFSET of a correlated subquery must be constants"
                    );
                };
                let (shown, (rows, order)) =
                    (columns(&limit.input), sort_keys(Arc::unwrap_or_clone(limit.input))?);
                let numbering = if order.is_empty() {
                    row_number()
                } else {
                    row_number().order_by(order.clone()).build()?
                };
                let (call, place) = self.fresh.column(numbering);
                let rows = LogicalPlanBuilder::from(rows).window([call])?.build()?;
                let last =
                    count.map(|count| place.clone().lt_eq(lit(count.saturating_add(skip) as u64)));
                let rows = filter(
                    rows,
                    (skip > 0).then(|| place.gt(lit(skip as u64))).into_iter().chain(last),
                )?;
                project(sort(rows, order), shown).map(Transformed::yes)
            }
            other => Ok(Transformed::no(other)),
        });
        Ok(replaced?.data)
    }

    fn over_domain(
        &self,
        outer: &mut Outer,
        plan: &LogicalPlan,
        is_single: bool,
    ) -> Result<Unnested> {
        let mut values = self.parameters.values.to_vec();
        let source = self.source_of(outer, &mut values)?;
        let (mut keys, mut others, mut places) = (Vec::new(), Vec::new(), Vec::new());
        for value in &values {
            let kind = value.get_type(source.schema())?;
            let is_exact =
                !(kind.is_floating() || kind.is_nested() || matches!(kind, DataType::Interval(_)));
            places.push((*value != Expr::default()).then(|| {
                keys.push(if is_exact {
                    value.clone()
                } else {
                    EXACT_KEY.call(vec![value.clone()], DataType::Binary)
                });
                others.extend((!is_exact).then(|| value.clone()));
                if is_exact { Ok(keys.len() - 1) } else { Err(others.len() - 1) }
            }));
        }
        let (computed, names): (Vec<_>, Vec<_>) =
            keys.iter().chain(&others).map(|own| self.fresh.column(own.clone())).unzip();
        let firsts = names[keys.len()..]
            .iter()
            .map(|own| self.fresh.column(first_value(own.clone(), Vec::new())).0);
        let domain = Domain {
            frame: self.parameters.frame,
            fresh: self.fresh,
            rows: aggregate(
                project(source, computed)?,
                names[..keys.len()].to_vec(),
                firsts.collect(),
            )?,
            keys: keys.len(),
            places: places
                .into_iter()
                .map(|at| at.map(|at| at.unwrap_or_else(|other| keys.len() + other)))
                .collect(),
        };
        let (rows, carried) = domain.push(plan)?;
        let own = columns(plan).into_iter().chain(carried.into_iter().take(keys.len()));
        let own = Vec::from_iter(own.map(|value| self.fresh.column(value).0));
        let rows = under_name(project(rows, own)?, &self.fresh.name("subquery"))?;
        let mut values = columns(&rows);
        let found = values.split_off(values.len() - keys.len());
        Ok(Unnested::Rows(
            Rows { plan: rows, on: same(&keys, &found), values, keys: Some(found), is_single }
                .into(),
        ))
    }

    /// Rows that are sure to have all the values that the outer rows give the parameters.
    fn source_of(&self, outer: &mut Outer, values: &mut [Expr]) -> Result<LogicalPlan> {
        use LogicalPlan::{Aggregate, Limit, Window};
        let has_all = |rows: &LogicalPlan| {
            values.iter().flat_map(Expr::column_refs).all(|own| rows.schema().has_column(own))
        };
        let source = if has_all(&outer.base) { &outer.base } else { &outer.plan };
        let can_vary = |step: &LogicalPlan| {
            Ok(matches!(
                step,
                Aggregate(_) | Limit(_) | Window(_) | LogicalPlan::Distinct(Distinct::On(_))
            ))
        };
        let is_steady =
            Materialized::is(source) || !(source.exists(can_vary)? || is_volatile(source)?);
        if is_steady && !values.iter().any(Expr::is_volatile) {
            return Ok(source.clone());
        }
        // A second run could give other rows or other values.
        let mut computed = Vec::new();
        for value in values.iter_mut().filter(|own| own.is_volatile()) {
            let own;
            (own, *value) = self.fresh.column(std::mem::take(value));
            computed.push(own);
        }
        outer.plan = materialized(extend(std::mem::take(&mut outer.plan), computed)?);
        outer.base = outer.plan.clone();
        Ok(outer.plan.clone())
    }
}

fn has_one_row_at_most(plan: &LogicalPlan) -> Result<bool> {
    // DataFusion counts too few rows for these.
    let is_miscounted = |step: &LogicalPlan| {
        Ok(match step {
            LogicalPlan::Join(join) => join.join_type == JoinType::Full,
            LogicalPlan::Aggregate(own) => {
                own.group_expr.iter().any(|key| matches!(key, Expr::GroupingSet(_)))
            }
            _ => false,
        })
    };
    Ok(plan.max_rows().is_some_and(|most| most <= 1) && !plan.exists(is_miscounted)?)
}
