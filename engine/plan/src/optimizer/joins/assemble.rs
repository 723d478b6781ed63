//! Turns a chosen tree back into a logical plan, with each condition at the lowest join that
//! can test it and each column dropped once nothing above needs it.

use std::collections::BTreeSet;
use std::sync::Arc;

use datafusion::common::{Column, DFSchemaRef, JoinConstraint, JoinType, NullEquality, Result};
use datafusion::logical_expr::utils::conjunction;
use datafusion::logical_expr::{BinaryExpr, Expr, Filter, Join, LogicalPlan, Projection};

use super::graph::{Class, Graph, Set};
use super::model::Model;
use super::search::Tree;
use super::sized::SizedJoin;

/// Positions in the graph's schema.
type Columns = BTreeSet<usize>;

/// One join, as seen from its build side.
struct Step {
    kind: JoinType,
    on: Vec<(Expr, Expr)>,
    filter: Option<Expr>,
    null_equality: NullEquality,
    null_aware: bool,
    /// A condition on the join's result.
    afterwards: Option<Expr>,
}

pub struct Assembler<'a> {
    pub graph: &'a Graph,
    pub model: &'a Model<'a>,
}

impl Assembler<'_> {
    /// The plan of `tree`, with the graph's output under the names of `schema`.
    pub fn plan(&self, tree: &Tree, schema: &DFSchemaRef) -> Result<LogicalPlan> {
        let output =
            self.graph.output.iter().map(|column| self.graph.schema.index_of_column(column));
        let plan = self.subtree(tree, &output.collect::<Result<_>>()?)?;
        with_schema(plan, &self.graph.output, schema)
    }

    /// A plan that gives at least the `wanted` columns of the tree's relations.
    fn subtree(&self, tree: &Tree, wanted: &Columns) -> Result<LogicalPlan> {
        let Some((build, probe)) = &tree.inputs else {
            return Ok(self.graph.relations[tree.joined.set.trailing_zeros() as usize]
                .plan
                .clone());
        };
        let step = self.step(build.joined.set, probe.joined.set, wanted);
        let keys = step.on.iter().flat_map(|(build, probe)| [build, probe]);
        let mut wanted = wanted.clone();
        for expr in keys.chain(&step.filter).chain(&step.afterwards) {
            wanted.extend(self.graph.positions(expr));
        }
        let join = Join::try_new(
            self.input(build, &wanted)?,
            self.input(probe, &wanted)?,
            step.on,
            step.filter,
            step.kind,
            JoinConstraint::On,
            step.null_equality,
            step.null_aware,
        )?;
        let [build, probe, result] =
            [build.as_ref(), probe, tree].map(|tree| tree.joined.size.rows);
        let plan = SizedJoin::plan(join, build, probe, result);
        Ok(match step.afterwards {
            Some(condition) => LogicalPlan::Filter(Filter::try_new(condition, Arc::new(plan))?),
            None => plan,
        })
    }

    /// A plan that gives just the `wanted` columns of the tree's relations.
    fn input(&self, tree: &Tree, wanted: &Columns) -> Result<Arc<LogicalPlan>> {
        let own = wanted.iter().filter(|&&at| tree.joined.set & 1 << self.graph.owners[at] != 0);
        let wanted: Columns = own.copied().collect();
        let plan = Arc::new(self.subtree(tree, &wanted)?);
        if plan.schema().fields().len() == wanted.len() {
            return Ok(plan);
        }
        let is_wanted = |column: &Column| {
            self.graph.schema.maybe_index_of_column(column).is_some_and(|at| wanted.contains(&at))
        };
        let kept = plan.schema().columns().into_iter().filter(is_wanted).map(Expr::Column);
        Ok(Arc::new(LogicalPlan::Projection(Projection::try_new(kept.collect(), plan)?)))
    }

    fn step(&self, build: Set, probe: Set, wanted: &Columns) -> Step {
        let within = |relations: Set, set: Set| relations & !set == 0;
        // A condition on an attached relation alone has waited for this join.
        let applied = |relations: Set, side: Set| {
            within(relations, side) && self.model.attachment(side).is_none()
        };
        let due = self.graph.conditions.iter().filter(|condition| {
            let relations = condition.relations;
            within(relations, build | probe)
                && !applied(relations, build)
                && !applied(relations, probe)
        });

        if let Some(attachment) = self.model.attachment(build).or(self.model.attachment(probe)) {
            let (mut kind, mut on) = (attachment.kind, attachment.on.clone());
            if self.model.attachment(build).is_some() {
                kind = kind.swap();
                on.iter_mut().for_each(|(kept, own)| std::mem::swap(kept, own));
            }
            return Step {
                kind,
                on,
                filter: attachment.filter.clone(),
                null_equality: attachment.null_equality,
                null_aware: attachment.null_aware,
                afterwards: conjunction(due.map(|condition| condition.expr.clone())),
            };
        }

        let keys = self.graph.classes.iter().filter_map(|class| {
            Some((self.member(class, build, wanted)?, self.member(class, probe, wanted)?))
        });
        let mut on: Vec<_> = keys.map(|(build, probe)| (build.clone(), probe.clone())).collect();
        let mut rest = Vec::new();
        for condition in due {
            match (&condition.expr, condition.sides) {
                (Expr::BinaryExpr(BinaryExpr { left, right, .. }), Some((a, b)))
                    if within(a, build) && within(b, probe) =>
                {
                    on.push((left.as_ref().clone(), right.as_ref().clone()));
                }
                (Expr::BinaryExpr(BinaryExpr { left, right, .. }), Some((a, b)))
                    if within(b, build) && within(a, probe) =>
                {
                    on.push((right.as_ref().clone(), left.as_ref().clone()));
                }
                (expr, _) => rest.push(expr.clone()),
            }
        }
        Step {
            kind: JoinType::Inner,
            on,
            filter: conjunction(rest),
            null_equality: NullEquality::NullEqualsNothing,
            null_aware: false,
            afterwards: None,
        }
    }

    /// The member that stands for a class within `set`: one that is carried anyway, or else that
    /// of the largest relation, which streams and so has it at hand.
    fn member<'c>(&self, class: &'c Class, set: Set, wanted: &Columns) -> Option<&'c Expr> {
        let present = class.members.iter().filter(|(at, _)| set & 1 << at != 0);
        let best = present.max_by_key(|(at, expr)| {
            let carried = self.graph.positions(expr).all(|column| wanted.contains(&column));
            (carried, self.graph.relations[*at].profile.table_rows as u64)
        });
        best.map(|(_, expr)| expr)
    }
}

/// Gives `columns` of `plan` under exactly the names of `schema`.
pub fn with_schema(
    plan: LogicalPlan,
    columns: &[Column],
    schema: &DFSchemaRef,
) -> Result<LogicalPlan> {
    let renamed =
        columns.iter().zip(schema.columns()).map(|(column, name)| match *column == name {
            true => Expr::Column(name),
            false => Expr::Column(column.clone()).alias_qualified(name.relation, name.name),
        });
    let projection =
        Projection::try_new_with_schema(renamed.collect(), Arc::new(plan), Arc::clone(schema));
    projection.map(LogicalPlan::Projection)
}
