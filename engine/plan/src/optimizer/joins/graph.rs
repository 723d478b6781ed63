//! A tree of joins taken apart into relations and conditions, which can be joined in any order.
//!
//! A left, semi or anti join turns each row of its kept side into some rows whatever the other
//! rows are. So it commutes with inner joins, filters and its own kind, once the columns that
//! its condition names are there. Its other side is an *attached* relation. Full, mark and
//! null-safe inner joins stay where they are, and are relations to the joins around them.

use std::collections::HashMap;
use std::sync::Arc;

use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode};
use datafusion::common::{Column, DFSchema, JoinType, NullEquality, Result, TableReference};
use datafusion::logical_expr::utils::{can_hash, split_conjunction};
use datafusion::logical_expr::{
    BinaryExpr, Expr, ExprSchemable, Filter, Join, LogicalPlan, Operator, SubqueryAlias,
};

use crate::optimizer::estimate::Profile;
use crate::optimizer::rewrite::{Estimated, Rewriter};

/// A set of relations, one bit for each.
pub type Set = u64;

pub fn members(mut set: Set) -> impl Iterator<Item = usize> {
    std::iter::from_fn(move || {
        let first = (set != 0).then_some(set.trailing_zeros() as usize)?;
        set &= set - 1;
        Some(first)
    })
}

pub struct Relation {
    pub plan: LogicalPlan,
    pub profile: Profile,
    pub attachment: Option<Attachment>,
}

/// The join that brings in an attached relation, as its right side.
pub struct Attachment {
    /// `Left`, `LeftSemi` or `LeftAnti`.
    pub kind: JoinType,
    pub on: Vec<(Expr, Expr)>,
    pub filter: Option<Expr>,
    pub null_equality: NullEquality,
    pub null_aware: bool,
    /// The other relations that the condition names.
    pub needs: Set,
}

impl Attachment {
    pub fn expressions(&self) -> impl Iterator<Item = &Expr> {
        self.on.iter().flat_map(|(kept, own)| [kept, own]).chain(&self.filter)
    }
}

/// Expressions that are all equal, at most one for each relation. Any two are a join key.
pub struct Class {
    pub members: Vec<(usize, Expr)>,
    pub relations: Set,
}

/// Any other term of a filter or of an inner join's condition.
pub struct Condition {
    pub expr: Expr,
    pub relations: Set,
    /// For an equality that can be a join key, the relations that each side names.
    pub sides: Option<(Set, Set)>,
}

pub struct Graph {
    pub relations: Vec<Relation>,
    pub classes: Vec<Class>,
    pub conditions: Vec<Condition>,
    /// The columns of all the relations in turn, under names that do not clash.
    pub schema: DFSchema,
    /// The relation of each of those columns.
    pub owners: Vec<usize>,
    /// The columns that the tree gave.
    pub output: Vec<Column>,
}

/// Whether `plan` is a join that can move, or filters, renames or drops the columns of one.
pub fn is_join_tree(mut plan: &LogicalPlan) -> bool {
    loop {
        plan = match plan {
            LogicalPlan::Join(join) => return can_move(join),
            LogicalPlan::Filter(filter) if !filter.predicate.is_volatile() => &filter.input,
            LogicalPlan::SubqueryAlias(alias) => &alias.input,
            LogicalPlan::Projection(projection)
                if projection.expr.iter().all(|expr| renamed_column(expr).is_some()) =>
            {
                &projection.input
            }
            _ => return false,
        }
    }
}

fn can_move(join: &Join) -> bool {
    let kind_moves = match join.join_type {
        JoinType::Inner => join.null_equality == NullEquality::NullEqualsNothing,
        JoinType::Full | JoinType::LeftMark | JoinType::RightMark => false,
        _ => true,
    };
    let mut expressions =
        join.on.iter().flat_map(|(left, right)| [left, right]).chain(&join.filter);
    kind_moves && !expressions.any(Expr::is_volatile)
}

fn renamed_column(expr: &Expr) -> Option<&Column> {
    match expr {
        Expr::Alias(alias) if alias.metadata.is_none() => alias.expr.try_as_col(),
        _ => expr.try_as_col(),
    }
}

impl Graph {
    /// Takes apart a plan for which [`is_join_tree`] holds, and rewrites its relations.
    pub fn new(tree: &LogicalPlan, rewriter: &Rewriter) -> Result<Self> {
        let mut parts = Parts {
            rewriter,
            relations: Vec::new(),
            terms: Vec::new(),
            names: HashMap::new(),
            joins: 0,
        };
        let output = parts.take(tree)?;
        let Parts { relations, terms, .. } = parts;

        let (mut fields, mut owners) = (Vec::new(), Vec::new());
        for (owner, relation) in relations.iter().enumerate() {
            let own = relation.plan.schema().iter();
            fields.extend(own.map(|(table, field)| (table.cloned(), Arc::clone(field))));
            owners.resize(fields.len(), owner);
        }
        let schema = DFSchema::new_with_metadata(fields, HashMap::new())?;
        let mut graph =
            Self { relations, classes: Vec::new(), conditions: Vec::new(), schema, owners, output };

        for at in 0..graph.relations.len() {
            if let Some(mut attachment) = graph.relations[at].attachment.take() {
                let named =
                    attachment.expressions().fold(0, |set, expr| set | graph.named_by(expr));
                attachment.needs = named & !(1 << at);
                // Without nulls, `NOT IN` is a plain anti join, which either side can build.
                let keys = || attachment.on.iter().flat_map(|(kept, own)| [kept, own]);
                attachment.null_aware &= !keys().all(|key| graph.is_never_null(key));
                graph.relations[at].attachment = Some(attachment);
            }
        }
        let mut equal = Vec::new();
        for term in terms {
            graph.add_term(term, &mut equal)?;
        }
        for class in equal {
            graph.add_class(class)?;
        }
        Ok(graph)
    }

    pub fn positions<'a>(&'a self, expr: &'a Expr) -> impl Iterator<Item = usize> + 'a {
        expr.column_refs()
            .into_iter()
            .filter_map(|column| self.schema.maybe_index_of_column(column))
    }

    fn named_by(&self, expr: &Expr) -> Set {
        self.positions(expr).fold(0, |set, at| set | 1 << self.owners[at])
    }

    /// The set's one relation, unless it is attached: conditions on those wait for their join.
    fn sole_inner(&self, set: Set) -> Option<usize> {
        let first = set.trailing_zeros() as usize;
        (set.is_power_of_two() && self.relations[first].attachment.is_none()).then_some(first)
    }

    fn is_never_null(&self, expr: &Expr) -> bool {
        self.sole_inner(self.named_by(expr)).is_some_and(|at| {
            let Relation { plan, profile, .. } = &self.relations[at];
            profile.scope(plan.schema()).values(expr).never_null
        })
    }

    fn add_term(&mut self, term: Expr, equal: &mut Vec<Vec<(usize, Expr)>>) -> Result<()> {
        // The first relation is never attached, so it can take a term that names no column.
        let relations = self.named_by(&term).max(1);
        if let Some(only) = self.sole_inner(relations) {
            return self.filter_relation(only, term);
        }
        let mut sides = None;
        if let Expr::BinaryExpr(BinaryExpr { left, op: Operator::Eq, right }) = &term {
            let (left_set, right_set) = (self.named_by(left), self.named_by(right));
            let key_type = left.get_type(&self.schema)?;
            let hashable = can_hash(&key_type) && key_type == right.get_type(&self.schema)?;
            if hashable && left_set != 0 && right_set != 0 && left_set & right_set == 0 {
                if let Some((a, b)) = self.sole_inner(left_set).zip(self.sole_inner(right_set)) {
                    equate(equal, [(a, left.as_ref().clone()), (b, right.as_ref().clone())]);
                    return Ok(());
                }
                sides = Some((left_set, right_set));
            }
        }
        self.conditions.push(Condition { expr: term, relations, sides });
        Ok(())
    }

    fn add_class(&mut self, equal: Vec<(usize, Expr)>) -> Result<()> {
        let mut class = Class { members: Vec::new(), relations: 0 };
        for (relation, expr) in equal {
            match class.members.iter().find(|(known, _)| *known == relation) {
                Some((_, first)) => self.filter_relation(relation, first.clone().eq(expr))?,
                None => class.members.push((relation, expr)),
            }
            class.relations |= 1 << relation;
        }
        self.classes.push(class);
        Ok(())
    }

    fn filter_relation(&mut self, at: usize, term: Expr) -> Result<()> {
        let Relation { plan, profile, .. } = &mut self.relations[at];
        profile.filter(plan.schema(), [&term]);
        *plan = LogicalPlan::Filter(Filter::try_new(term, Arc::new(std::mem::take(plan)))?);
        Ok(())
    }
}

/// Records that two expressions are equal, merging the groups that they are in.
fn equate(groups: &mut Vec<Vec<(usize, Expr)>>, pair: [(usize, Expr); 2]) {
    let touched = groups.extract_if(.., |group| pair.iter().any(|side| group.contains(side)));
    let mut merged: Vec<_> = touched.flatten().collect();
    for side in pair {
        if !merged.contains(&side) {
            merged.push(side);
        }
    }
    groups.push(merged);
}

/// What has been collected of a tree so far.
struct Parts<'a> {
    rewriter: &'a Rewriter,
    relations: Vec<Relation>,
    terms: Vec<Expr>,
    /// The tables under which each column name is in use.
    names: HashMap<String, Vec<TableReference>>,
    joins: u32,
}

impl Parts<'_> {
    /// Collects `plan`, and returns which of the relations' columns it gives.
    fn take(&mut self, plan: &LogicalPlan) -> Result<Vec<Column>> {
        // What does not fit in a `Set` is ordered on its own.
        if self.joins + 1 == Set::BITS || !is_join_tree(plan) {
            return self.add_relation(plan);
        }
        match plan {
            LogicalPlan::Join(join) => self.take_join(join),
            LogicalPlan::Filter(filter) => {
                let columns = self.take(&filter.input)?;
                let predicate = translate(&filter.predicate, &[(filter.input.schema(), &columns)])?;
                self.terms.extend(split_conjunction(&predicate).into_iter().cloned());
                Ok(columns)
            }
            LogicalPlan::Projection(projection) => {
                let columns = self.take(&projection.input)?;
                let kept = projection.expr.iter().filter_map(renamed_column);
                let schema = projection.input.schema();
                kept.map(|column| Ok(columns[schema.index_of_column(column)?].clone())).collect()
            }
            LogicalPlan::SubqueryAlias(alias) => self.take(&alias.input),
            _ => self.add_relation(plan),
        }
    }

    fn take_join(&mut self, join: &Join) -> Result<Vec<Column>> {
        self.joins += 1;
        let mirrored =
            matches!(join.join_type, JoinType::Right | JoinType::RightSemi | JoinType::RightAnti);
        let (kind, kept, other) = match mirrored {
            true => (join.join_type.swap(), &join.right, &join.left),
            false => (join.join_type, &join.left, &join.right),
        };
        let kept_columns = self.take(kept)?;
        let other_columns =
            if kind == JoinType::Inner { self.take(other)? } else { self.add_relation(other)? };

        let kept_side = (kept.schema(), kept_columns.as_slice());
        let other_side = (other.schema(), other_columns.as_slice());
        let on = join.on.iter().map(|(left, right)| {
            let (kept, other) = if mirrored { (right, left) } else { (left, right) };
            Ok((translate(kept, &[kept_side])?, translate(other, &[other_side])?))
        });
        let on = on.collect::<Result<Vec<_>>>()?;
        let sides = if mirrored { [other_side, kept_side] } else { [kept_side, other_side] };
        let filter = join.filter.as_ref().map(|filter| translate(filter, &sides)).transpose()?;

        if kind == JoinType::Inner {
            self.terms.extend(on.into_iter().map(|(left, right)| left.eq(right)));
            self.terms.extend(filter.iter().flat_map(split_conjunction).cloned());
        } else if let Some(relation) = self.relations.last_mut() {
            let Join { null_equality, null_aware, .. } = *join;
            relation.attachment =
                Some(Attachment { kind, on, filter, null_equality, null_aware, needs: 0 });
        }
        Ok(match kind {
            JoinType::LeftSemi | JoinType::LeftAnti => kept_columns,
            _ if mirrored => [other_columns, kept_columns].concat(),
            _ => [kept_columns, other_columns].concat(),
        })
    }

    fn add_relation(&mut self, plan: &LogicalPlan) -> Result<Vec<Column>> {
        let Estimated { mut plan, profile } = self.rewriter.rewrite(plan.clone())?;
        let mut number = self.relations.len();
        while self.clashes(plan.schema()) {
            let alias = TableReference::bare(format!("__relation_{number}"));
            plan = LogicalPlan::SubqueryAlias(SubqueryAlias::try_new(Arc::new(plan), alias)?);
            number += 1;
        }
        let columns = plan.schema().columns();
        for column in &columns {
            self.names.entry(column.name.clone()).or_default().extend(column.relation.clone());
        }
        self.relations.push(Relation { plan, profile, attachment: None });
        Ok(columns)
    }

    /// A column without a table would clash with any later one of its name, so it counts too.
    fn clashes(&self, schema: &DFSchema) -> bool {
        schema.iter().any(|(table, field)| {
            let Some(table) = table else { return true };
            let mut users = self.names.get(field.name()).into_iter().flatten();
            users.any(|user| user.table() == table.table())
        })
    }
}

/// Rewrites an expression over some inputs to one over the columns that stand for theirs.
fn translate(expr: &Expr, inputs: &[(&Arc<DFSchema>, &[Column])]) -> Result<Expr> {
    let translated = expr.clone().transform_up(|expr| {
        let found = expr.try_as_col().and_then(|column| {
            inputs
                .iter()
                .find_map(|(schema, columns)| columns.get(schema.maybe_index_of_column(column)?))
        });
        Ok(found
            .map_or(Transformed::no(expr), |column| Transformed::yes(Expr::Column(column.clone()))))
    });
    translated.data()
}
