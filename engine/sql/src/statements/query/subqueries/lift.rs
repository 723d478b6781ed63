//! Moves the conditions that name the outer query to the top of a subquery.

use std::sync::Arc;

use arrow::datatypes::DataType;
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::common::{Column, DFSchema, Result};
use datafusion::logical_expr::utils::{
    conjunction, disjunction, split_binary, split_conjunction_owned,
};
use datafusion::logical_expr::{
    BinaryExpr, Distinct, Expr, ExprSchemable, Join, JoinType, LogicalPlan, Operator, Window,
    binary_expr,
};
use itertools::Itertools;

use super::parameters::{plan_uses, uses};
use crate::statements::query::build::{
    Fresh, Replacements, aggregate, columns, extend, filter, named_like, project, sort,
};
use crate::statements::query::from::under_name;

/// A plan with no parameter of the frame. For one outer row, the subquery is those of its rows that
/// pass the conditions. It has the subquery's columns, and those that the conditions need.
pub(super) struct Lifted {
    pub plan: LogicalPlan,
    pub conditions: Vec<Expr>,
}

impl Lifted {
    /// The columns that the outer row fixes, if the conditions do no more than that.
    pub fn keys(&self) -> Option<Vec<Expr>> {
        let tied = self.conditions.iter().filter(|own| own.any_column_refs());
        let keys: Option<Vec<_>> =
            tied.map(|own| key_of(own, self.plan.schema()).cloned()).collect();
        Some(keys?.into_iter().unique().collect())
    }
}

/// The column of `column = outer value`, if only one of its values can pass.
fn key_of<'a>(condition: &'a Expr, schema: &DFSchema) -> Option<&'a Expr> {
    let Expr::BinaryExpr(BinaryExpr {
        left,
        op: Operator::Eq | Operator::IsNotDistinctFrom,
        right,
    }) = condition
    else {
        return None;
    };
    let (a, b) = (left.get_type(schema).ok()?, right.get_type(schema).ok()?);
    let both = |test: fn(&DataType) -> bool| test(&a) && test(&b);
    let is_exact = (a == b && !a.is_nested() && !matches!(a, DataType::Interval(_)))
        || both(DataType::is_string)
        || both(|own| own.is_integer() || own.is_decimal());
    (left.try_as_col().is_some() && !right.any_column_refs() && is_exact).then_some(left)
}

/// The terms of a condition, with those that all the sides of an `OR` share taken out of it.
fn terms_of(condition: Expr) -> Vec<Expr> {
    let factor = |term: Expr| {
        let sides =
            split_binary(&term, Operator::Or).into_iter().cloned().map(split_conjunction_owned);
        let sides = Vec::from_iter(sides);
        let shared = Vec::from_iter(
            sides[0].iter().filter(|own| sides.iter().all(|side| side.contains(own))).cloned(),
        );
        if sides.len() == 1 || shared.is_empty() || term.is_volatile() {
            return vec![term];
        }
        let rests = sides
            .into_iter()
            .map(|side| conjunction(side.into_iter().filter(|own| !shared.contains(own))));
        let rest = rests.collect::<Option<Vec<_>>>().and_then(disjunction);
        shared.into_iter().chain(rest).collect()
    };
    split_conjunction_owned(condition).into_iter().flat_map(factor).collect()
}

#[derive(Clone, Copy)]
pub(super) struct Lift<'a> {
    pub frame: usize,
    pub fresh: &'a Fresh,
    /// Whether an aggregate with no keys may lose the row that it gives for an empty input.
    pub drops_totals: bool,
}

impl Lift<'_> {
    pub fn apply(self, plan: &LogicalPlan) -> Result<Option<Lifted>> {
        if !plan_uses(plan, self.frame) {
            return Ok(Some(Lifted { plan: plan.clone(), conditions: Vec::new() }));
        } else if let LogicalPlan::Join(join) = plan {
            return self.join(join);
        }
        let is_tied = plan.expressions().iter().any(|own| uses(own, self.frame));
        let [input] = plan.inputs()[..] else { return Ok(None) };
        if is_tied && !matches!(plan, LogicalPlan::Filter(_)) {
            return Ok(None);
        }
        let drops_totals = self.drops_totals && !matches!(plan, LogicalPlan::Aggregate(_));
        let Some(mut lifted) = Self { drops_totals, ..self }.apply(input)? else { return Ok(None) };
        let keys = lifted.keys();
        lifted.plan = match (plan, keys) {
            (LogicalPlan::Filter(step), _) => return self.filter(lifted, step.predicate.clone()),
            (LogicalPlan::Projection(step), _) => {
                return self.project(lifted, named_like(step.expr.clone(), &step.schema)).map(Some);
            }
            (LogicalPlan::SubqueryAlias(step), _) => {
                let mut lifted = self.project(lifted, columns(input))?;
                let old = columns(&lifted.plan);
                lifted.plan = under_name(lifted.plan, step.alias.table())?;
                if lifted
                    .plan
                    .schema()
                    .columns()
                    .into_iter()
                    .zip(step.schema.columns())
                    .any(|(a, b)| a != b)
                {
                    return Ok(None);
                }
                Replacements::from_iter(old.into_iter().zip(columns(&lifted.plan)))
                    .change(&mut lifted.conditions)?;
                return Ok(Some(lifted));
            }
            (LogicalPlan::Sort(step), _) if step.fetch.is_none() => {
                sort(lifted.plan, step.expr.clone())
            }
            (LogicalPlan::Distinct(Distinct::All(_)), Some(_)) => {
                lifted = self.project(lifted, columns(input))?;
                LogicalPlan::Distinct(Distinct::All(lifted.plan.into()))
            }
            (LogicalPlan::Aggregate(step), Some(keys)) => {
                match step.group_expr.first() {
                    Some(Expr::GroupingSet(_)) => return Ok(None),
                    None if !self.drops_totals => return Ok(None),
                    _ => {}
                }
                let keys = step.group_expr.iter().cloned().chain(keys).unique().collect();
                aggregate(lifted.plan, keys, step.aggr_expr.clone())?
            }
            (LogicalPlan::Window(step), Some(keys)) => {
                partitioned(step, step.window_expr.clone(), lifted.plan, &keys)?
            }
            _ => return Ok(None),
        };
        Ok(Some(lifted))
    }

    fn filter(self, mut lifted: Lifted, condition: Expr) -> Result<Option<Lifted>> {
        let (tied, own): (Vec<_>, Vec<_>) =
            terms_of(condition).into_iter().partition(|term| uses(term, self.frame));
        if tied.iter().chain(&own).any(Expr::is_volatile) {
            return Ok(None);
        }
        let mut values = Vec::new();
        for term in tied {
            let Expr::BinaryExpr(BinaryExpr {
                left,
                op: op @ (Operator::Eq | Operator::IsNotDistinctFrom),
                right,
            }) = &term
            else {
                lifted.conditions.push(term);
                continue;
            };
            let (inner, outer) = if uses(left, self.frame) { (right, left) } else { (left, right) };
            let mut inner = inner.as_ref().clone();
            // A computed key becomes a column, by which the steps above can group.
            if inner.try_as_col().is_none() && inner.any_column_refs() && !uses(&inner, self.frame)
            {
                let value;
                (value, inner) = self.fresh.column(inner);
                values.push(value);
            }
            lifted.conditions.push(binary_expr(inner, *op, outer.as_ref().clone()));
        }
        lifted.plan = extend(filter(lifted.plan, own)?, values)?;
        Ok(Some(lifted))
    }

    /// Projects the values, and the columns that the conditions need.
    pub fn project(self, mut lifted: Lifted, mut values: Vec<Expr>) -> Result<Lifted> {
        let needed =
            lifted.conditions.iter().flat_map(|own| own.column_refs().into_iter().sorted());
        let mut renamed = Vec::new();
        for column in Vec::from_iter(needed.unique().cloned()) {
            let is_taken = values.iter().any(|own| own.qualified_name().1 == column.name);
            match Expr::from(column) {
                column if values.contains(&column) => {}
                column if !is_taken => values.push(column),
                column => {
                    let (value, new) = self.fresh.column(column.clone());
                    values.push(value);
                    renamed.push((column, new));
                }
            }
        }
        Replacements::from_iter(renamed).change(&mut lifted.conditions)?;
        if values != columns(&lifted.plan) {
            lifted.plan = project(lifted.plan, values)?;
        }
        Ok(lifted)
    }

    fn join(self, join: &Join) -> Result<Option<Lifted>> {
        use JoinType::{Inner, Left, LeftAnti, LeftMark, LeftSemi, Right, RightAnti, RightSemi};
        let is_tied = join.filter.as_ref().is_some_and(|own| uses(own, self.frame));
        let is_possible = match join.join_type {
            Inner => true,
            Left | LeftSemi | LeftAnti | LeftMark => {
                !is_tied && !plan_uses(&join.right, self.frame)
            }
            Right | RightSemi | RightAnti => !is_tied && !plan_uses(&join.left, self.frame),
            _ => false,
        };
        let (mut sides, mut conditions) = (Vec::new(), Vec::new());
        for side in [&join.left, &join.right] {
            let inner = Self { drops_totals: false, ..self };
            let Some(mut lifted) = is_possible.then(|| inner.apply(side)).transpose()?.flatten()
            else {
                return Ok(None);
            };
            // The names of further columns could be the other side's.
            let (old, own) = (columns(&lifted.plan), columns(side));
            if old != own {
                let rename = |column: &Expr| {
                    if own.contains(column) {
                        column.clone()
                    } else {
                        self.fresh.column(column.clone()).0
                    }
                };
                lifted.plan = project(lifted.plan, old.iter().map(rename))?;
                Replacements::from_iter(old.into_iter().zip(columns(&lifted.plan)))
                    .change(&mut lifted.conditions)?;
            }
            conditions.extend(lifted.conditions);
            sides.push(Arc::new(lifted.plan));
        }
        let kept = join.filter.clone().filter(|_| !is_tied);
        let plan =
            rejoined(join, Arc::clone(&sides[0]), Arc::clone(&sides[1]), join.on.clone(), kept)?;
        let lifted = Lifted { plan, conditions };
        match &join.filter {
            Some(condition) if is_tied => self.filter(lifted, condition.clone()),
            _ => Ok(Some(lifted)),
        }
    }
}

/// A join of the same kind.
pub(super) fn rejoined(
    old: &Join,
    left: Arc<LogicalPlan>,
    right: Arc<LogicalPlan>,
    on: Vec<(Expr, Expr)>,
    filter: Option<Expr>,
) -> Result<LogicalPlan> {
    let Join { join_type, join_constraint, null_equality, null_aware, .. } = *old;
    Join::try_new(left, right, on, filter, join_type, join_constraint, null_equality, null_aware)
        .map(LogicalPlan::Join)
}

/// The calls of a step, under their old names, within each value of further keys.
pub(super) fn partitioned(
    old: &Window,
    calls: Vec<Expr>,
    rows: LogicalPlan,
    keys: &[Expr],
) -> Result<LogicalPlan> {
    let names = old.schema.columns().split_off(old.input.schema().fields().len());
    let call = |(call, name): (Expr, Column)| {
        let call = call.unalias().transform_up(|mut part| {
            if let Expr::WindowFunction(own) = &mut part {
                let all = keys.iter().cloned().chain(own.params.partition_by.drain(..));
                own.params.partition_by = all.unique().collect();
            }
            Ok(Transformed::yes(part))
        });
        Ok(call?.data.alias(name.name))
    };
    let calls = calls.into_iter().zip(names).map(call).collect::<Result<_>>()?;
    Window::try_new(calls, rows.into()).map(LogicalPlan::Window)
}
