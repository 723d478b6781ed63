//! Finds the rule for an operator. The simple ones are here.

use datafusion::common::tree_node::TreeNode;
use datafusion::datasource::source::DataSourceExec;
use datafusion::physical_expr::LexOrdering;
use datafusion::physical_expr::expressions::{Column, Literal};
use datafusion::physical_expr::projection::ProjectionExprs;
use datafusion::physical_plan::ExecutionPlanProperties;
use datafusion::physical_plan::aggregates::AggregateExec;
use datafusion::physical_plan::buffer::BufferExec;
use datafusion::physical_plan::coalesce_partitions::CoalescePartitionsExec;
use datafusion::physical_plan::coop::CooperativeExec;
use datafusion::physical_plan::empty::EmptyExec;
use datafusion::physical_plan::filter::FilterExec;
use datafusion::physical_plan::limit::{GlobalLimitExec, LocalLimitExec};
use datafusion::physical_plan::projection::ProjectionExec;
use datafusion::physical_plan::recursive_query::RecursiveQueryExec;
use datafusion::physical_plan::repartition::RepartitionExec;
use datafusion::physical_plan::scalar_subquery::ScalarSubqueryExec;
use datafusion::physical_plan::sorts::partial_sort::PartialSortExec;
use datafusion::physical_plan::sorts::sort::SortExec;
use datafusion::physical_plan::sorts::sort_preserving_merge::SortPreservingMergeExec;
use datafusion::physical_plan::union::{InterleaveExec, UnionExec};
use pelton_base::plans::{PhysicalPlan, windows_of};
use pelton_gpu::ir::Plan;

use super::join::Sides;
use super::relation::Relation;
use super::scalar::with_text_made;
use super::{Input, Lowered, Lowering, refuse, scan};
use crate::reuse::ReuseExec;

/// What an operator does with rows.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Role {
    /// It reads, moves, cuts off or writes them.
    Carries,
    Sorts,
    /// It filters, joins or aggregates them, or computes a column.
    Computes,
}

pub(crate) fn role(node: &PhysicalPlan) -> Role {
    let computes = match node.downcast_ref::<ProjectionExec>() {
        Some(projection) => is_computed(projection.projection_expr()),
        None => ["Filter", "Join", "Aggregate", "Window", "TopK"].iter().any(|kind| {
            // By name, to take in the operators that have no rule.
            node.name().contains(kind)
        }),
    };
    if node.is::<SortExec>() || node.is::<PartialSortExec>() {
        Role::Sorts
    } else if computes || scan::computes(node) {
        Role::Computes
    } else {
        Role::Carries
    }
}

/// Whether the operator does more than read, move, cut off or write rows.
pub fn computes(node: &PhysicalPlan) -> bool {
    role(node) != Role::Carries
}

/// Whether it is a limit over a recursive query. The device would wait for all of that query's rows.
pub(crate) fn ends_recursion(node: &PhysicalPlan) -> bool {
    node.fetch().is_some()
        && imposed_order(node).is_none()
        && node.exists(|step| Ok(step.is::<RecursiveQueryExec>())).unwrap_or(true)
}

pub(super) fn is_computed(projection: &ProjectionExprs) -> bool {
    projection.iter().any(|column| !column.expr.is::<Column>() && !column.expr.is::<Literal>())
}

/// The input of an operator that hands on the same rows.
pub(super) fn moved_rows(node: &PhysicalPlan) -> Option<&PhysicalPlan> {
    let moves = node.is::<RepartitionExec>()
        || node.is::<CoalescePartitionsExec>()
        || node.is::<CooperativeExec>()
        || node.is::<BufferExec>()
        || node.is::<LocalLimitExec>()
        || node.is::<ReuseExec>();
    moves.then(|| node.children()[0])
}

/// The order that an operator puts its input in.
pub(super) fn imposed_order(node: &PhysicalPlan) -> Option<&LexOrdering> {
    (node.downcast_ref::<SortExec>().map(SortExec::expr))
        .or_else(|| node.downcast_ref().map(SortPreservingMergeExec::expr))
        .or_else(|| node.downcast_ref().map(PartialSortExec::expr))
}

impl Lowering {
    pub(super) fn operator(&mut self, node: &PhysicalPlan) -> Lowered<Relation> {
        if node.boundedness().is_unbounded() {
            return refuse!("its input has no end");
        }
        if ends_recursion(node) {
            return refuse!("its limit may be what ends a recursive query");
        }
        let relation = self.without_fetch(node)?;
        let computes = computes(node);
        self.effort.computes |= computes;
        self.effort.combines_rows |=
            computes && !node.is::<ProjectionExec>() && !node.is::<DataSourceExec>();
        let skip = node.downcast_ref().map_or(0, GlobalLimitExec::skip);
        // A limit on each of several partitions only saves work: another one follows.
        let is_whole = node.output_partitioning().partition_count() == 1;
        Ok(match (skip, node.fetch().filter(|_| is_whole)) {
            (0, None) => relation,
            (skip, fetch) => relation.limit(skip, fetch),
        })
    }

    fn without_fetch(&mut self, node: &PhysicalPlan) -> Lowered<Relation> {
        if let Some(input) = moved_rows(node) {
            let relation = self.input(input)?;
            Ok(if node.maintains_input_order()[0] { relation } else { relation.unordered() })
        } else if let Some(limit) = node.downcast_ref::<GlobalLimitExec>() {
            self.input(limit.input())
        } else if let Some(order) = imposed_order(node) {
            let relation = self.input(node.children()[0])?;
            self.in_order(relation, Some(order))
        } else if let Some(filter) = node.downcast_ref::<FilterExec>() {
            let relation = self.input(filter.input())?;
            let predicate = self.scope(&relation).condition(filter.predicate())?;
            Ok(relation.filter(predicate).select(filter.projection().as_deref()))
        } else if let Some(projection) = node.downcast_ref::<ProjectionExec>() {
            let relation = self.input(projection.input())?;
            self.project(relation, projection.projection_expr())
        } else if let Some(aggregate) = node.downcast_ref::<AggregateExec>() {
            let relation = self.aggregate(aggregate)?;
            self.in_order(relation, node.output_ordering())
        } else if !windows_of(node).is_empty() {
            self.window(node)
        } else if let Some(sides) = Sides::of(node) {
            self.join(node, &sides)
        } else if let Some(subqueries) = node.downcast_ref::<ScalarSubqueryExec>() {
            self.with_subqueries(subqueries)
        } else if node.is::<UnionExec>() || node.is::<InterleaveExec>() {
            self.union(node)
        } else if node.name() == "SharedTableExec" && self.depth > 0 {
            self.shared_table(node.children()[0])
        } else if node.is::<DataSourceExec>() {
            self.scan(node)
        } else {
            refuse!("the GPU has no {}", node.name())
        }
    }

    pub(super) fn project(
        &mut self,
        relation: Relation,
        projection: &ProjectionExprs,
    ) -> Lowered<Relation> {
        let mut scope = self.scope(&relation);
        let values = projection.iter().map(|column| scope.output(&column.expr));
        let values = values.collect::<Lowered<Vec<_>>>()?;
        Ok(relation.project(&values))
    }

    pub(super) fn in_order(
        &mut self,
        relation: Relation,
        order: Option<&LexOrdering>,
    ) -> Lowered<Relation> {
        let mut scope = self.scope(&relation);
        let keys = order.into_iter().flatten();
        let keys = keys.map(|key| Ok((scope.value(&key.expr)?.expr, key.options)));
        let keys = keys.collect::<Lowered<_>>()?;
        Ok(relation.order_by(keys))
    }

    /// One reading of a `WITH` table that is computed once. Its readings give equal plans, which the device
    /// shares if it has the room. So they must give the same rows in any case.
    fn shared_table(&mut self, table: &PhysicalPlan) -> Lowered<Relation> {
        let inputs = self.inputs.len();
        let relation = self.input(table)?;
        let needs_cpu = self.inputs[inputs..].iter().any(|input| matches!(input, Input::Cpu(_)));
        if needs_cpu || !relation.plan.is_repeatable() {
            return refuse!("the readings of a WITH table could see different rows");
        }
        Ok(relation.sorted(None))
    }

    fn union(&mut self, node: &PhysicalPlan) -> Lowered<Relation> {
        let inputs = node.children();
        if let [rows, nothing] = inputs.as_slice()
            && nothing.is::<EmptyExec>()
        {
            return self.input(rows);
        }
        let inputs = inputs.into_iter().map(|input| Ok(self.input(input)?.packed()));
        let mut inputs = inputs.collect::<Lowered<Vec<_>>>()?;
        let is_mixed =
            |at: usize| inputs.iter().any(|own| !own.columns[at].is_like(&inputs[0].columns[at]));
        let mixed = Vec::from_iter((0..inputs[0].columns.len()).map(is_mixed));
        for input in inputs.iter_mut().filter(|_| mixed.contains(&true)) {
            let columns = input.columns.iter().cloned().zip(&mixed);
            let columns = columns
                .map(|(own, &is_mixed)| if is_mixed { with_text_made(own) } else { Ok(own) });
            *input = input.clone().project(&columns.collect::<Lowered<Vec<_>>>()?);
        }
        let first = &inputs[0].columns;
        let mut pairs = inputs.iter().flat_map(|input| input.columns.iter().zip(first));
        if let Some((a, b)) = pairs.find(|(a, b)| !a.is_like(b)) {
            return refuse!("{} is mixed with {}", a.data_type, b.data_type);
        }
        let plan = Plan::union(inputs.iter().map(|input| input.plan.clone()).collect());
        Ok(Relation::new(plan, first))
    }
}
