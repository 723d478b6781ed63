//! Steps of a plan, from expressions whose columns are known exactly.

use std::cell::Cell;
use std::collections::{HashMap, HashSet};
use std::mem::discriminant;
use std::sync::Arc;

use datafusion::common::tree_node::{Transformed, TreeNode, TreeNodeRecursion};
use datafusion::common::{Column, DFSchema, JoinConstraint, NullEquality, Result};
use datafusion::logical_expr::utils::conjunction;
use datafusion::logical_expr::{
    Aggregate, Expr, Filter, Join, JoinType, LogicalPlan, Projection, Sort, SortExpr, lit,
};

/// Names for the columns and tables that a statement does not have itself. The same statement gets
/// the same ones, so that its plan can be reused.
#[derive(Default)]
pub(super) struct Fresh(Cell<usize>);

impl Fresh {
    pub fn number(&self) -> usize {
        self.0.update(|last| last + 1);
        self.0.get()
    }

    pub fn name(&self, kind: &str) -> String {
        format!("__{kind}_{}", self.number())
    }

    /// The value under a new name, and the column of that name.
    pub fn column(&self, value: Expr) -> (Expr, Expr) {
        let name = self.name("value");
        (value.alias(&name), Column::from_name(name).into())
    }
}

pub(super) fn columns(plan: &LogicalPlan) -> Vec<Expr> {
    plan.schema().iter().map(Expr::from).collect()
}

pub(super) fn project(
    rows: LogicalPlan,
    values: impl IntoIterator<Item = Expr>,
) -> Result<LogicalPlan> {
    Projection::try_new(values.into_iter().collect(), rows.into()).map(LogicalPlan::Projection)
}

pub(super) fn extend(rows: LogicalPlan, values: Vec<Expr>) -> Result<LogicalPlan> {
    let kept = columns(&rows);
    if values.is_empty() { Ok(rows) } else { project(rows, kept.into_iter().chain(values)) }
}

pub(super) fn filter(
    rows: LogicalPlan,
    terms: impl IntoIterator<Item = Expr>,
) -> Result<LogicalPlan> {
    match all_of(terms.into_iter().collect()) {
        Some(condition) => Filter::try_new(condition, rows.into()).map(LogicalPlan::Filter),
        None => Ok(rows),
    }
}

/// Many terms make a balanced tree, since each link asks for the type of all that is beneath it.
fn all_of(mut terms: Vec<Expr>) -> Option<Expr> {
    const LONG_CHAIN: usize = 32;
    if terms.len() < LONG_CHAIN {
        return conjunction(terms);
    }
    let later = terms.split_off(terms.len() / 2);
    Some(all_of(terms)?.and(all_of(later)?))
}

pub(super) fn sort(rows: LogicalPlan, keys: Vec<SortExpr>) -> LogicalPlan {
    match keys.is_empty() {
        true => rows,
        false => LogicalPlan::Sort(Sort { expr: keys, input: rows.into(), fetch: None }),
    }
}

pub(super) fn aggregate(
    rows: LogicalPlan,
    keys: Vec<Expr>,
    calls: Vec<Expr>,
) -> Result<LogicalPlan> {
    Aggregate::try_new(rows.into(), keys, calls).map(LogicalPlan::Aggregate)
}

pub(super) fn join(
    left: LogicalPlan,
    kind: JoinType,
    right: LogicalPlan,
    terms: impl IntoIterator<Item = Expr>,
) -> Result<LogicalPlan> {
    let on = all_of(terms.into_iter().collect()).or((kind != JoinType::Inner).then(|| lit(true)));
    let (left, right, nulls) = (Arc::new(left), Arc::new(right), NullEquality::NullEqualsNothing);
    Join::try_new(left, right, Vec::new(), on, kind, JoinConstraint::On, nulls, false)
        .map(LogicalPlan::Join)
}

/// The value under the name of a column.
pub(super) fn named_as(value: Expr, column: &Column) -> Expr {
    match value.unalias() {
        Expr::Column(own) if own == *column => own.into(),
        value => value.alias_qualified(column.relation.clone(), &column.name),
    }
}

/// The values under the names of a schema's columns.
pub(super) fn named_like(values: Vec<Expr>, schema: &DFSchema) -> Vec<Expr> {
    values.into_iter().zip(schema.columns()).map(|(value, own)| named_as(value, &own)).collect()
}

/// Puts expressions in place of others, outermost first.
#[derive(Default)]
pub(super) struct Replacements {
    pairs: HashMap<Expr, Expr>,
    /// To hash an expression takes a walk through all of it.
    kinds: HashSet<std::mem::Discriminant<Expr>>,
}

impl FromIterator<(Expr, Expr)> for Replacements {
    fn from_iter<T: IntoIterator<Item = (Expr, Expr)>>(pairs: T) -> Self {
        let mut all = Self::default();
        for (old, new) in pairs {
            all.kinds.insert(discriminant(&old));
            all.pairs.entry(old).or_insert(new);
        }
        all
    }
}

impl Replacements {
    pub fn get(&self, expr: &Expr) -> Option<&Expr> {
        self.kinds.contains(&discriminant(expr)).then(|| self.pairs.get(expr))?
    }

    pub fn apply(&self, expr: Expr) -> Result<Expr> {
        let replaced = expr.transform_down(|part| {
            Ok(match self.get(&part) {
                Some(new) => Transformed::new(new.clone(), true, TreeNodeRecursion::Jump),
                None => Transformed::no(part),
            })
        });
        Ok(replaced?.data)
    }

    pub fn apply_all(&self, exprs: Vec<Expr>) -> Result<Vec<Expr>> {
        exprs.into_iter().map(|expr| self.apply(expr)).collect()
    }

    pub fn change<'a>(&self, exprs: impl IntoIterator<Item = &'a mut Expr>) -> Result<()> {
        exprs.into_iter().try_for_each(|own| self.apply(std::mem::take(own)).map(|new| *own = new))
    }
}

pub(super) fn has(expr: &Expr, test: impl Fn(&Expr) -> bool) -> bool {
    expr.exists(|part| Ok(test(part))).unwrap_or(false)
}

/// The parts that pass a test and have no such part themselves, each once.
pub(super) fn innermost<'a>(
    exprs: impl IntoIterator<Item = &'a Expr>,
    test: impl Fn(&Expr) -> bool,
) -> Vec<Expr> {
    let (mut found, mut seen) = (Vec::new(), HashSet::new());
    for expr in exprs {
        _ = expr.apply(|part| {
            let is_found = test(part) && !has(part, |own| !std::ptr::eq(own, part) && test(own));
            found.extend((is_found && seen.insert(part)).then(|| part.clone()));
            Ok(TreeNodeRecursion::Continue)
        });
    }
    found
}
