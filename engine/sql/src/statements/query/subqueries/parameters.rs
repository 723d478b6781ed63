//! The values of an outer query, as a subquery sees them.

use std::collections::HashSet;

use datafusion::common::tree_node::{Transformed, TreeNode, TreeNodeRecursion};
use datafusion::common::{Column, Result, ScalarValue};
use datafusion::logical_expr::{Expr, ExprSchemable, LogicalPlan, lit};
use itertools::Itertools;

use crate::statements::query::build::has;
use crate::statements::query::scope::{Scope, Sight};

/// A query around the one that is being planned.
pub(in crate::statements::query) struct Frame {
    pub id: usize,
    pub scope: Scope,
    /// Those of its values that have been named.
    pub(super) values: Vec<Expr>,
}

/// The frame that a parameter belongs to, and its position there.
fn place_of(expr: &Expr) -> Option<(usize, usize)> {
    let Expr::OuterReferenceColumn(_, column) = expr else { return None };
    column.relation.as_ref()?.table().parse().ok().zip(column.name.parse().ok())
}

impl Frame {
    pub fn new(id: usize, scope: Scope) -> Self {
        Self { id, scope, values: Vec::new() }
    }

    pub fn is_used(&self) -> bool {
        !self.values.is_empty()
    }

    /// In `WHERE` and `FROM` no aggregate can stand, so one in a subquery there is the subquery's.
    pub(super) fn takes_aggregates(&self) -> bool {
        self.scope.sight != Sight::Hidden
    }

    /// What stands for one of its values within the subquery.
    pub fn parameter(&mut self, value: Expr) -> Result<Expr> {
        if value.as_literal().is_some() {
            return Ok(value);
        }
        let field = value
            .to_field(&self.scope.schema)?
            .1
            .as_ref()
            .clone()
            .with_name("")
            .with_nullable(true);
        let at = self.values.iter().position(|own| *own == value).unwrap_or_else(|| {
            self.values.push(value);
            self.values.len() - 1
        });
        let table = datafusion::common::TableReference::bare(self.id.to_string());
        Ok(Expr::OuterReferenceColumn(field.into(), Column::new(Some(table), at.to_string())))
    }

    /// An expression of the subquery, as the outer query would write it.
    pub(super) fn outside(&self, expr: Expr) -> Result<Expr> {
        Parameters { frame: self.id, values: &self.values }.put_in(expr)
    }

    /// Its values, with a null for each that the plan does not use.
    pub(super) fn values_for(&self, plan: &LogicalPlan) -> Result<Vec<Expr>> {
        let mut used = HashSet::new();
        plan.apply(|step| {
            step.apply_expressions(|expr| {
                expr.apply(|part| {
                    used.extend(place_of(part));
                    Ok(TreeNodeRecursion::Continue)
                })
            })
        })?;
        let value = |(at, own): (usize, &Expr)| match used.contains(&(self.id, at)) {
            true => own.clone(),
            false => Expr::default(),
        };
        Ok(self.values.iter().enumerate().map(value).collect())
    }
}

/// The frame of all the parameters in an expression, if there is just one.
pub(super) fn owner_of(expr: &Expr) -> Option<usize> {
    let mut frames = Vec::new();
    _ = expr.apply(|part| {
        frames.extend(place_of(part).map(|(frame, _)| frame));
        Ok(TreeNodeRecursion::Continue)
    });
    frames.into_iter().all_equal_value().ok()
}

fn any_expression(plan: &LogicalPlan, test: impl Fn(&Expr) -> bool) -> bool {
    let stop = |expr: &Expr| {
        Ok(if test(expr) { TreeNodeRecursion::Stop } else { TreeNodeRecursion::Continue })
    };
    plan.apply(|step| step.apply_expressions(stop))
        .is_ok_and(|walk| walk == TreeNodeRecursion::Stop)
}

/// Whether it has a parameter of any frame.
pub(super) fn is_correlated(plan: &LogicalPlan) -> bool {
    any_expression(plan, Expr::contains_outer)
}

pub(super) fn uses(expr: &Expr, frame: usize) -> bool {
    has(expr, |part| place_of(part).is_some_and(|(own, _)| own == frame))
}

pub(super) fn plan_uses(plan: &LogicalPlan, frame: usize) -> bool {
    any_expression(plan, |expr| uses(expr, frame))
}

/// The expression with a null for each parameter of any frame.
pub(super) fn without_parameters(expr: Expr) -> Result<Expr> {
    let blanked = expr.transform_up(|part| match part {
        Expr::OuterReferenceColumn(field, _) => {
            Ok(Transformed::yes(lit(ScalarValue::try_new_null(field.data_type())?)))
        }
        other => Ok(Transformed::no(other)),
    });
    Ok(blanked?.data)
}

/// What the parameters of one frame are to be. Those of frames further out count as constants.
#[derive(Clone, Copy)]
pub(super) struct Parameters<'a> {
    pub frame: usize,
    pub values: &'a [Expr],
}

impl Parameters<'_> {
    pub fn put_in(self, expr: Expr) -> Result<Expr> {
        let replaced = expr.transform_up(|part| match place_of(&part) {
            Some((frame, at)) if frame == self.frame => {
                Ok(Transformed::yes(self.values[at].clone()))
            }
            _ => Ok(Transformed::no(part)),
        });
        Ok(replaced?.data)
    }

    pub fn put_in_all(self, exprs: Vec<Expr>) -> Result<Vec<Expr>> {
        exprs.into_iter().map(|own| self.put_in(own)).collect()
    }
}
