//! Gives columns of their own to the conditions that DataFusion lifts out of a subquery.
//!
//! Above the subquery, such a condition finds its columns by their names alone, and would take one of
//! another table. And an aggregate on its way is grouped by its columns, where `f(x) = outer` needs
//! groups of `f(x)`.

use std::collections::{HashMap, HashSet};

use datafusion::common::tree_node::{Transformed, TreeNode, TreeNodeRecursion};
use datafusion::common::{Column, Result};
use datafusion::logical_expr::utils::split_conjunction_owned;
use datafusion::logical_expr::{
    BinaryExpr, Expr, Filter, LogicalPlan, LogicalPlanBuilder, Operator,
};

use super::correlation::{Above, is_correlated};

/// The keys of one subquery.
pub(in crate::corrections) struct Keys {
    /// The names that stand for several columns, or might.
    shared: HashSet<String>,
    names: Vec<String>,
}

impl Keys {
    pub fn of(subquery: &LogicalPlan) -> Result<Self> {
        let (mut tables, mut shared) = (HashMap::new(), HashSet::new());
        subquery.apply(|step| {
            if !is_correlated(step) {
                return Ok(TreeNodeRecursion::Jump);
            }
            for (table, field) in step.schema().iter() {
                if table.is_none() || *tables.entry(field.name()).or_insert(table) != table {
                    shared.insert(field.name().clone());
                }
            }
            Ok(TreeNodeRecursion::Continue)
        })?;
        Ok(Self { shared, names: Vec::new() })
    }

    pub fn add_to(&mut self, filter: Filter, above: Above) -> Result<Transformed<LogicalPlan>> {
        let mut keys = Vec::new();
        let mut key_for = |value: Expr| {
            let name = format!("key {} {value}", self.names.len());
            self.names.push(name.clone());
            keys.push(value.alias(&name));
            Expr::Column(Column::new_unqualified(name))
        };
        let mut terms = split_conjunction_owned(filter.predicate.clone());
        for term in terms.iter_mut().filter(|term| term.contains_outer()) {
            if let Some(inner) = computed_side(term).filter(|_| above.aggregate) {
                *inner = key_for(std::mem::take(inner));
                continue;
            }
            let renamed = std::mem::take(term).transform_up(|part| match &part {
                Expr::Column(column) if above.table || self.shared.contains(&column.name) => {
                    Ok(Transformed::yes(key_for(part)))
                }
                _ => Ok(Transformed::no(part)),
            });
            *term = renamed?.data;
        }
        // With no step of its own, a filter would make DataFusion forget the keys of those below.
        let is_changed = filter.predicate.contains_outer() && !self.names.is_empty();
        let Some(condition) = terms.into_iter().reduce(Expr::and).filter(|_| is_changed) else {
            return Ok(Transformed::no(LogicalPlan::Filter(filter)));
        };
        let columns = Vec::from_iter(filter.input.schema().columns().into_iter().map(Expr::Column));
        let keyed =
            LogicalPlanBuilder::from(filter.input).project([columns.clone(), keys].concat())?;
        let kept = keyed.filter(condition)?;
        Ok(Transformed::yes(if above.table { kept } else { kept.project(columns)? }.build()?))
    }

    /// DataFusion adds the keys to the steps on their way, but not to the schema of a join or of a
    /// derived table. So up to the last of those, they are added here.
    pub fn pass_on(&self, mut step: LogicalPlan, above: Above) -> Result<Transformed<LogicalPlan>> {
        let keys_of = |input: &LogicalPlan| {
            let columns = input.schema().columns().into_iter();
            columns.filter(|column| self.names.contains(&column.name)).map(Expr::Column)
        };
        match &mut step {
            LogicalPlan::Projection(step) if above.table => step.expr.extend(keys_of(&step.input)),
            LogicalPlan::Aggregate(step) if above.table && !step.group_expr.is_empty() => {
                step.group_expr.extend(keys_of(&step.input));
            }
            LogicalPlan::Join(_) | LogicalPlan::SubqueryAlias(_) => {}
            _ => return Ok(Transformed::no(step)),
        }
        step.recompute_schema().map(Transformed::yes)
    }
}

/// Whether a term is lifted, and can hold for several values of its keys with one outer row.
pub(in crate::corrections) fn is_loose(term: &Expr) -> bool {
    let ties = |inner: &Expr, outer: &Expr| !inner.contains_outer() && !outer.any_column_refs();
    match term {
        _ if !term.contains_outer() || !term.any_column_refs() => false,
        Expr::BinaryExpr(BinaryExpr { left, op: Operator::Eq, right }) => {
            !ties(left, right) && !ties(right, left)
        }
        _ => true,
    }
}

/// The `f(x)` of `f(x) = outer`.
fn computed_side(term: &mut Expr) -> Option<&mut Expr> {
    let Expr::BinaryExpr(BinaryExpr { left, op: Operator::Eq, right }) = term else { return None };
    let inner = if left.contains_outer() { right } else { left };
    (!inner.contains_outer() && !matches!(**inner, Expr::Column(_))).then_some(inner)
}
