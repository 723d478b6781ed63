//! `GROUP BY`, with its sets, and the step that computes the aggregates.

use std::collections::HashSet;

use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::common::{Result, ScalarValue, plan_err};
use datafusion::functions_aggregate::count::count_all;
use datafusion::functions_aggregate::expr_fn::grouping;
use datafusion::logical_expr::utils::find_aggregate_exprs;
use datafusion::logical_expr::{
    BinaryExpr, Expr, ExprSchemable, GroupingSet, LogicalPlan, Operator, binary_expr, lit,
};
use datafusion::sql::sqlparser::ast::{self, GroupByExpr, GroupByWithModifier};
use itertools::Itertools;

use super::Binder;
use super::assembly::Clauses;
use super::build::{Replacements, aggregate, columns, extend, has};
use super::scope::{Named, Scope};
use super::subqueries::Outer;
use crate::statements::calls::plain_arguments;

/// With composite keys, a `CUBE` is written out as its sets.
const MOST_COMPOSITE_KEYS: usize = 12;

#[derive(Default)]
pub(super) struct Grouping {
    /// `GROUP BY ()` has no keys.
    pub is_written: bool,
    /// Keys, and sets of keys.
    pub elements: Vec<Expr>,
    /// The keys before `GROUPING SETS` in Hive's form. One that is in no set is null.
    pub listed: Vec<Expr>,
}

impl Grouping {
    pub fn by(elements: Vec<Expr>) -> Self {
        Self { is_written: true, elements, listed: Vec::new() }
    }

    pub fn keys(&self) -> Vec<Expr> {
        let keys = self.elements.iter().flat_map(|element| match element {
            Expr::GroupingSet(set) => set.distinct_expr(),
            key => vec![key],
        });
        self.listed.iter().chain(keys).unique().cloned().collect()
    }

    fn has_sets(&self) -> bool {
        self.elements.iter().any(|own| matches!(own, Expr::GroupingSet(_)))
    }
}

/// `grouping` of all the keys, which are filled in once they are known.
pub(super) fn all_keys_id() -> Expr {
    grouping(Expr::default())
}

fn is_aggregate(expr: &Expr) -> bool {
    matches!(expr, Expr::AggregateFunction(_))
}

type Sets = Vec<Vec<Expr>>;

fn union_of<'a>(parts: impl IntoIterator<Item = &'a Vec<Expr>>) -> Vec<Expr> {
    parts.into_iter().flatten().unique().cloned().collect()
}

fn rollup(parts: &[Vec<Expr>]) -> Sets {
    (0..=parts.len()).rev().map(|count| union_of(&parts[..count])).collect()
}

fn cube(parts: &[Vec<Expr>]) -> Result<Sets> {
    if parts.len() > MOST_COMPOSITE_KEYS {
        return plan_err!("a CUBE of this form takes at most {MOST_COMPOSITE_KEYS} columns");
    }
    Ok(parts.iter().powerset().map(union_of).collect())
}

fn of_sets(sets: Sets) -> Expr {
    Expr::GroupingSet(GroupingSet::GroupingSets(sets))
}

/// DataFusion's own forms take single keys only.
fn several(parts: Sets, is_cube: bool) -> Result<Expr> {
    let is_plain = parts.iter().all(|part| part.len() == 1) && parts.iter().all_unique();
    Ok(match (is_plain, is_cube) {
        (true, true) => Expr::GroupingSet(GroupingSet::Cube(parts.concat())),
        (true, false) => Expr::GroupingSet(GroupingSet::Rollup(parts.concat())),
        (false, true) => of_sets(cube(&parts)?),
        (false, false) => of_sets(rollup(&parts)),
    })
}

/// The same sum or product, with its operands the other way round.
fn commuted(key: &Expr) -> Option<Expr> {
    match key {
        Expr::BinaryExpr(BinaryExpr {
            left,
            op: op @ (Operator::Plus | Operator::Multiply),
            right,
        }) => Some(binary_expr(right.as_ref().clone(), *op, left.as_ref().clone())),
        _ => None,
    }
}

impl Binder<'_> {
    pub(super) fn grouping(
        &mut self,
        clause: GroupByExpr,
        items: &[Named],
        scope: &Scope,
    ) -> Result<Grouping> {
        let (keys, modifiers) = match clause {
            GroupByExpr::Expressions(keys, _) if keys.is_empty() => return Ok(Grouping::default()),
            GroupByExpr::Expressions(keys, modifiers) => {
                let keys = keys.into_iter().map(|key| self.element(key, items, scope));
                (keys.flatten_ok().collect::<Result<Vec<_>>>()?, modifiers)
            }
            GroupByExpr::All(modifiers)
                if self.is_spark
                    && let Some(at) =
                        self.spelling.position(&scope.columns, &[], &"all".into())? =>
            {
                (vec![scope.columns[at].value.clone()], modifiers)
            }
            GroupByExpr::All(modifiers) => {
                let is_computed_later =
                    |part: &Expr| is_aggregate(part) || matches!(part, Expr::WindowFunction(_));
                let keys = items.iter().filter(|item| !has(&item.value, is_computed_later));
                (keys.map(|item| item.value.clone()).collect(), modifiers)
            }
        };
        let each = || Vec::from_iter(keys.iter().map(|key| vec![key.clone()]));
        let mut grouping = Grouping::by(keys.clone());
        match &modifiers[..] {
            [] => {}
            _ if grouping.has_sets() => {
                return plan_err!("GROUP BY mixes two ways to write its sets");
            }
            [GroupByWithModifier::Rollup] => grouping.elements = vec![several(each(), false)?],
            [GroupByWithModifier::Cube] => grouping.elements = vec![several(each(), true)?],
            [GroupByWithModifier::GroupingSets(sets)] => {
                (grouping.elements, grouping.listed) =
                    (self.element(sets.clone(), items, scope)?, keys);
            }
            [.., other] => return plan_err!("GROUP BY ... {other} is not supported"),
        }
        for key in grouping.keys() {
            if has(&key, |part| is_aggregate(part) || matches!(part, Expr::WindowFunction(_))) {
                return plan_err!("GROUP BY cannot have an aggregate or a window function");
            }
        }
        Ok(grouping)
    }

    fn parts(
        &mut self,
        parts: Vec<Vec<ast::Expr>>,
        items: &[Named],
        scope: &Scope,
    ) -> Result<Sets> {
        let mut part = |keys: Vec<ast::Expr>| {
            let keys = keys.into_iter().map(|key| self.key(key, items, scope, "GROUP BY"));
            let one_way = |key: Expr| commuted(&key).filter(|other| *other < key).unwrap_or(key);
            Ok(keys.collect::<Result<Vec<_>>>()?.into_iter().map(one_way).unique().collect())
        };
        parts.into_iter().map(&mut part).collect()
    }

    fn element(&mut self, key: ast::Expr, items: &[Named], scope: &Scope) -> Result<Vec<Expr>> {
        Ok(vec![match key {
            ast::Expr::Rollup(parts) => several(self.parts(parts, items, scope)?, false)?,
            ast::Expr::Cube(parts) => several(self.parts(parts, items, scope)?, true)?,
            ast::Expr::GroupingSets(sets) => {
                let sets = sets.into_iter().map(|set| self.sets_within(set, items, scope));
                of_sets(sets.flatten_ok().collect::<Result<_>>()?)
            }
            ast::Expr::Tuple(keys) => return Ok(self.parts(vec![keys], items, scope)?.concat()),
            key => self.key(key, items, scope, "GROUP BY")?,
        }])
    }

    /// One item of `GROUPING SETS`. The parser takes a `ROLLUP` or a `CUBE` there for a call.
    fn sets_within(&mut self, set: Vec<ast::Expr>, items: &[Named], scope: &Scope) -> Result<Sets> {
        if let [ast::Expr::Function(call)] = &set[..]
            && let name @ ("rollup" | "cube") = call.name.to_string().to_lowercase().as_str()
            && let ast::FunctionArguments::List(list) = &call.args
        {
            let parts = plain_arguments(list.args.clone())?.into_iter().map(|part| match part {
                ast::Expr::Tuple(keys) => keys,
                key => vec![key],
            });
            let parts = self.parts(parts.collect(), items, scope)?;
            return if name == "cube" { cube(&parts) } else { Ok(rollup(&parts)) };
        }
        self.parts(vec![set], items, scope)
    }

    /// Gives the rows as they are if the clauses have no groups and no aggregates.
    pub(super) fn grouped(
        &mut self,
        rows: LogicalPlan,
        clauses: &mut Clauses,
    ) -> Result<LogicalPlan> {
        let mut grouping = std::mem::take(&mut clauses.grouping);
        // Over no rows, Spark's sets give no grand total.
        if self.is_spark && grouping.has_sets() {
            let has_rows = count_all().unalias().gt(lit(0_i64));
            clauses.having = clauses.having.take().into_iter().chain([has_rows]).reduce(Expr::and);
        }
        let written_calls =
            find_aggregate_exprs(clauses.expressions().into_iter().map(|own| &*own));
        if !grouping.is_written && written_calls.is_empty() && clauses.having.is_none() {
            return Ok(rows);
        }
        let is_nested = |call: &Expr| {
            has(call, |own| {
                !std::ptr::eq(own, call)
                    && (is_aggregate(own) || matches!(own, Expr::WindowFunction(_)))
            })
        };
        if written_calls.iter().any(is_nested) {
            return plan_err!(
                "an aggregate cannot have another, or a window function, in its arguments"
            );
        }
        let written_keys = grouping.keys();
        let (mut keys, mut calls) = (written_keys.clone(), written_calls.clone());
        let mut outer =
            Outer::new(self.unnested(rows, keys.iter_mut().chain(&mut calls).collect())?);
        self.attach_all(&mut outer, keys.iter_mut().chain(&mut calls))?;
        let before = keys.clone();
        let rows = self.with_key_columns(outer.plan, &mut keys)?;
        let computed = Replacements::from_iter(before.into_iter().zip(keys.clone()));
        for call in &mut calls {
            if let Expr::AggregateFunction(own) = call
                && own.func.name() == "grouping"
            {
                let arguments = &mut own.params.args;
                match **arguments == [Expr::default()] {
                    true => arguments.clone_from(&keys),
                    false => computed.change(arguments)?,
                }
            }
        }
        let renewed = Replacements::from_iter(written_keys.iter().cloned().zip(keys.clone()));
        let renew = |key: Expr| Ok(Transformed::yes(renewed.get(&key).cloned().unwrap_or(key)));
        let has_sets = grouping.has_sets();
        let elements =
            std::mem::take(&mut grouping.elements).into_iter().map(|element| match element {
                Expr::GroupingSet(_) => element.map_children(renew).map(|own| own.data),
                key => renew(key).map(|own| own.data),
            });
        let mut elements = elements.collect::<Result<Vec<_>>>()?;
        if !has_sets {
            elements = elements.into_iter().unique().collect();
        }
        let used = Grouping::by(elements.clone()).keys();
        if used.is_empty() {
            let is_repeated = |own: &Expr| matches!(own, Expr::GroupingSet(GroupingSet::GroupingSets(sets)) if sets.len() > 1);
            if elements.iter().any(is_repeated) {
                return plan_err!("several grouping sets need a key among them");
            }
            elements.clear();
        }
        if elements.is_empty() && calls.is_empty() {
            calls.push(count_all().unalias());
        }
        let input = std::sync::Arc::clone(rows.schema());
        let results = self.tell_apart(&mut calls, &rows);
        let rows = aggregate(rows, elements, calls)?;
        let mut pairs = Vec::from_iter(written_calls.into_iter().zip(results));
        let LogicalPlan::Aggregate(step) = &rows else { unreachable!("it was just made") };
        let made = Grouping::by(step.group_expr.clone()).keys();
        let made = Replacements::from_iter(made.into_iter().zip(columns(&rows)));
        for (written, key) in written_keys.into_iter().zip(&keys) {
            let column = match made.get(key) {
                Some(column) => column.clone(),
                None => lit(ScalarValue::try_new_null(&key.get_type(&input)?)?),
            };
            if written.as_literal().is_some() {
                let items =
                    clauses.items.iter_mut().filter(|item| has_sets && item.value == written);
                items.for_each(|item| item.value = column.clone());
                continue;
            }
            pairs.extend(commuted(&written).map(|other| (other, column.clone())));
            pairs.insert(0, (written, column));
        }
        Replacements::from_iter(pairs).change(clauses.expressions())?;
        let results = HashSet::<_>::from_iter(rows.schema().columns());
        for expr in clauses.expressions() {
            if let Some(column) =
                expr.column_refs().into_iter().filter(|own| !results.contains(own)).min()
            {
                return plan_err!(
                    "the column '{}' must appear in the GROUP BY clause or be part of an aggregate function",
                    column.name
                );
            }
        }
        Ok(rows)
    }

    /// Makes columns of the keys that DataFusion would give one name, such as `x` and `CAST(x AS INT)`.
    fn with_key_columns(&self, rows: LogicalPlan, keys: &mut [Expr]) -> Result<LogicalPlan> {
        let names = rows
            .schema()
            .iter()
            .flat_map(|own| [own.1.name().clone(), Expr::from(own).to_string()]);
        let (mut taken, mut values) = (HashSet::<_>::from_iter(names), Vec::new());
        for key in keys.iter_mut().filter(|key| key.try_as_col().is_none()) {
            if !taken.insert(key.schema_name().to_string()) {
                let value;
                (value, *key) = self.fresh.column(std::mem::take(key));
                values.push(value);
            }
        }
        extend(rows, values)
    }
}
