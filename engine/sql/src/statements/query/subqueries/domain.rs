//! Computes a subquery for all the distinct values of its parameters at once.
//!
//! Those values are the domain. It is joined to the steps that use none of them, and its columns pass
//! up through all others: as further keys of groups, windows and joins.

use std::sync::Arc;

use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::common::{NullEquality, Result, plan_err};
use datafusion::functions::core::expr_fn::coalesce;
use datafusion::functions_aggregate::expr_fn::first_value;
use datafusion::logical_expr::utils::enumerate_grouping_sets;
use datafusion::logical_expr::{
    Aggregate, Distinct, DistinctOn, Expr, GroupingSet, Join, JoinType, LogicalPlan, Operator,
    Union, Unnest, binary_expr,
};
use itertools::Itertools;
use pelton_base::planning::stop_if_cancelled;
use pelton_base::plans::Materialized;

use super::lift::{partitioned, rejoined};
use super::parameters::{Parameters, plan_uses};
use super::unnest::{over_no_rows, totals};
use crate::statements::query::build::{
    Fresh, Replacements, aggregate, columns, extend, filter, join, named_like, project, sort,
};
use crate::statements::query::from::under_name;

pub(super) struct Domain<'a> {
    pub frame: usize,
    pub fresh: &'a Fresh,
    pub rows: LogicalPlan,
    /// Its first so many columns tell its rows apart.
    pub keys: usize,
    /// For each parameter that is used, the column that has its value.
    pub places: Vec<Option<usize>>,
}

/// A step's rows for all of the domain, and the domain's columns in them.
pub(super) type Pushed = (LogicalPlan, Vec<Expr>);

pub(super) fn same(left: &[Expr], right: &[Expr]) -> Vec<Expr> {
    let pairs = left.iter().cloned().zip(right.iter().cloned());
    pairs.map(|(a, b)| binary_expr(a, Operator::IsNotDistinctFrom, b)).collect()
}

impl Domain<'_> {
    fn copy(&self) -> Result<Pushed> {
        let (values, names): (Vec<_>, _) =
            columns(&self.rows).into_iter().map(|own| self.fresh.column(own)).unzip();
        Ok((project(self.rows.clone(), values)?, names))
    }

    fn put_in(&self, exprs: Vec<Expr>, carried: &[Expr]) -> Result<Vec<Expr>> {
        let values =
            self.places.iter().map(|at| at.map(|at| carried[at].clone()).unwrap_or_default());
        Parameters { frame: self.frame, values: &Vec::from_iter(values) }.put_in_all(exprs)
    }

    /// Projects values under the names of an old step, and the domain's columns under new ones.
    fn like(
        &self,
        old: &LogicalPlan,
        rows: LogicalPlan,
        values: Vec<Expr>,
        carried: Vec<Expr>,
    ) -> Result<Pushed> {
        let (carried, names): (Vec<_>, _) =
            carried.into_iter().map(|own| self.fresh.column(own)).unzip();
        Ok((project(rows, named_like(values, old.schema()).into_iter().chain(carried))?, names))
    }

    /// The result has the plan's columns by their names, and the domain's.
    pub fn push(&self, plan: &LogicalPlan) -> Result<Pushed> {
        stop_if_cancelled();
        if !plan_uses(plan, self.frame) {
            let (domain, carried) = self.copy()?;
            let is_one_row = matches!(plan, LogicalPlan::EmptyRelation(own) if own.produce_one_row);
            return Ok((
                if is_one_row { domain } else { join(domain, JoinType::Inner, plan.clone(), [])? },
                carried,
            ));
        }
        let input = match plan {
            LogicalPlan::Join(step) => return self.join(plan, step),
            LogicalPlan::Union(step) => {
                let inputs = step.inputs.iter().map(|input| {
                    let (rows, carried) = self.push(input)?;
                    Ok(self.like(input, rows, columns(input), carried)?.0)
                });
                return self.union(plan, inputs.collect::<Result<_>>()?);
            }
            _ if let [input] = plan.inputs()[..] => input,
            _ => return plan_err!("a recursive query cannot name a column of an outer query"),
        };
        let (rows, carried) = self.push(input)?;
        let put_in = |exprs: &[Expr]| self.put_in(exprs.to_vec(), &carried);
        let keys = &carried[..self.keys];
        let rows = match plan {
            LogicalPlan::Filter(step) => {
                filter(rows, put_in(std::slice::from_ref(&step.predicate))?)?
            }
            LogicalPlan::Projection(step) => {
                return self.like(plan, rows, put_in(&step.expr)?, carried);
            }
            LogicalPlan::SubqueryAlias(step) => {
                let rows = under_name(
                    self.like(input, rows, columns(input), carried)?.0,
                    step.alias.table(),
                )?;
                let mut own = columns(&rows);
                let carried = own.split_off(step.schema.fields().len());
                return if own == columns(plan) {
                    Ok((rows, carried))
                } else {
                    self.like(plan, rows, own, carried)
                };
            }
            LogicalPlan::Sort(step) => {
                let values = put_in(&plan.expressions())?;
                sort(
                    rows,
                    step.expr.iter().zip(values).map(|(key, own)| key.with_expr(own)).collect(),
                )
            }
            LogicalPlan::Window(step) => partitioned(step, put_in(&step.window_expr)?, rows, keys)?,
            LogicalPlan::Unnest(step) => {
                let own =
                    Unnest::try_new(rows.into(), step.exec_columns.clone(), step.options.clone());
                LogicalPlan::Unnest(own?)
            }
            LogicalPlan::Aggregate(step) => return self.aggregate(plan, step, rows, carried),
            LogicalPlan::Distinct(Distinct::All(_)) => {
                let (rows, carried) = self.grouped(rows, columns(input), Vec::new(), &carried)?;
                return self.like(plan, rows, columns(input), carried);
            }
            LogicalPlan::Distinct(Distinct::On(step)) => {
                let on = [keys, &put_in(&step.on_expr)?].concat();
                let order = step.sort_expr.as_ref().map(|own| {
                    let values = put_in(&Vec::from_iter(own.iter().map(|key| key.expr.clone())))?;
                    let own = own.iter().zip(values).map(|(key, value)| key.with_expr(value));
                    Result::<_>::Ok(
                        keys.iter().map(|key| key.clone().sort(true, true)).chain(own).collect(),
                    )
                });
                let values =
                    [named_like(put_in(&step.select_expr)?, plan.schema()), carried.clone()]
                        .concat();
                LogicalPlan::Distinct(Distinct::On(DistinctOn::try_new(
                    on,
                    values,
                    order.transpose()?,
                    rows.into(),
                )?))
            }
            // All its readings change in the same way, and so can still share their rows.
            _ if Materialized::is(plan) => {
                let (rows, carried) = self.like(input, rows, columns(input), carried)?;
                return Ok((
                    plan.clone().map_children(|_| Ok(Transformed::yes(rows.clone())))?.data,
                    carried,
                ));
            }
            _ => {
                return plan_err!(
                    "a subquery cannot name a column of the outer query in this place"
                );
            }
        };
        Ok((rows, carried))
    }

    /// Each input has the old step's columns, and then the domain's.
    fn union(&self, old: &LogicalPlan, inputs: Vec<LogicalPlan>) -> Result<Pushed> {
        let rows = LogicalPlan::Union(Union::try_new_with_loose_types(
            inputs.into_iter().map(Arc::new).collect(),
        )?);
        let mut own = columns(&rows);
        let carried = own.split_off(old.schema().fields().len());
        self.like(old, rows, own, carried)
    }

    /// Adds the domain's keys to the keys of an aggregate, or to each of its sets.
    fn grouped(
        &self,
        rows: LogicalPlan,
        own: Vec<Expr>,
        calls: Vec<Expr>,
        carried: &[Expr],
    ) -> Result<Pushed> {
        let (keys, others) = carried.split_at(self.keys);
        let (firsts, names): (Vec<_>, Vec<_>) = others
            .iter()
            .map(|value| self.fresh.column(first_value(value.clone(), Vec::new())))
            .unzip();
        let rows = aggregate(
            rows,
            [keys, &own].concat().into_iter().unique().collect(),
            [calls, firsts].concat(),
        )?;
        Ok((rows, [keys, &names].concat()))
    }

    fn aggregate(
        &self,
        old: &LogicalPlan,
        step: &Aggregate,
        rows: LogicalPlan,
        carried: Vec<Expr>,
    ) -> Result<Pushed> {
        let written = Vec::from_iter(
            step.group_expr
                .iter()
                .flat_map(|own| match own {
                    Expr::GroupingSet(set) => set.distinct_expr(),
                    key => vec![key],
                })
                .cloned(),
        );
        // As columns, the keys keep their names and stay apart from the domain's.
        let (values, keys): (Vec<_>, Vec<_>) = self
            .put_in(written.clone(), &carried)?
            .into_iter()
            .map(|key| self.fresh.column(key))
            .unzip();
        let as_columns = Replacements::from_iter(written.into_iter().zip(keys.clone()));
        let calls = step.aggr_expr.iter().map(|call| match call.clone().unalias() {
            Expr::AggregateFunction(own) if own.func.name() == "grouping" => {
                as_columns.apply(Expr::AggregateFunction(own))
            }
            other => Ok(other),
        });
        let calls = self.put_in(calls.collect::<Result<_>>()?, &carried)?;
        let elements = as_columns.apply_all(step.group_expr.clone())?;
        let rows = extend(rows, values)?;
        if elements.is_empty() {
            let (domain, all) = self.copy()?;
            let (totals, found, values) =
                totals(rows, carried[..self.keys].to_vec(), calls, self.fresh)?;
            return self.like(
                old,
                join(domain, JoinType::Left, totals, same(&all[..self.keys], &found))?,
                values,
                all,
            );
        }
        let (calls, results): (Vec<_>, Vec<_>) =
            calls.into_iter().map(|call| self.fresh.column(call)).unzip();
        // Between the keys and the results, a step with sets has a column that nothing names.
        let hidden = old.schema().fields().len() - keys.len() - results.len();
        let values = [keys, vec![Expr::default(); hidden], results].concat();
        let (grouped, names) =
            self.grouped(rows.clone(), elements.clone(), calls.clone(), &carried)?;
        let (grouped, names) = self.like(old, grouped, values.clone(), names)?;
        let has_total = match enumerate_grouping_sets(elements.clone())?.first() {
            Some(Expr::GroupingSet(GroupingSet::GroupingSets(sets))) => {
                sets.iter().any(Vec::is_empty)
            }
            other => matches!(other, Some(Expr::GroupingSet(_))),
        };
        if !has_total {
            return Ok((grouped, names));
        }
        // An empty set gives a row for the values that have none.
        let ((domain, all), empty) = (self.copy()?, over_no_rows(&rows, elements, calls)?);
        let on = same(&all[..self.keys], &carried);
        let without_rows =
            join(join(domain, JoinType::LeftAnti, rows, on)?, JoinType::Inner, empty, [])?;
        self.union(old, vec![grouped, self.like(old, without_rows, values, all)?.0])
    }

    fn join(&self, old: &LogicalPlan, step: &Join) -> Result<Pushed> {
        use JoinType::{Full, Inner, Right, RightAnti, RightSemi};
        let [left, right] = [&step.left, &step.right].map(|side| plan_uses(side, self.frame));
        let keeps_right = matches!(step.join_type, Right | RightSemi | RightAnti);
        let wanted = match step.join_type {
            Inner => [left || !right, right],
            Full => [true, true],
            _ if keeps_right => [left, true],
            _ => [true, right],
        };
        let side = |side: &LogicalPlan, is_wanted| {
            if is_wanted { self.push(side) } else { Ok((side.clone(), Vec::new())) }
        };
        let ((left, a), (right, b)) = (side(&step.left, wanted[0])?, side(&step.right, wanted[1])?);
        let carried = if keeps_right || !wanted[0] { &b } else { &a };
        let mut terms = self.put_in(Vec::from_iter(step.filter.clone()), carried)?;
        let mut on = step.on.clone();
        if wanted == [true, true] {
            match step.null_equality {
                NullEquality::NullEqualsNull => {
                    on.extend(a.iter().cloned().zip(b.iter().cloned()).take(self.keys))
                }
                NullEquality::NullEqualsNothing => terms.extend(same(&a[..self.keys], &b)),
            }
        }
        let rows =
            rejoined(step, left.into(), right.into(), on, terms.into_iter().reduce(Expr::and))?;
        if step.join_type != Full {
            return Ok((rows, carried.clone()));
        }
        let either = a.into_iter().zip(b).map(|(a, b)| coalesce(vec![a, b]));
        self.like(old, rows, columns(old), either.collect())
    }
}
