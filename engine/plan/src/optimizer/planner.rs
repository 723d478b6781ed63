//! The step from an optimized logical plan to a physical one. The cost-based rewrites run here:
//! once, after DataFusion's rules have settled, and where statistics can be awaited.

use std::collections::HashMap;
use std::sync::Arc;

use async_trait::async_trait;
use datafusion::catalog::Session;
use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::common::{DFSchema, Result};
use datafusion::execution::context::QueryPlanner;
use datafusion::logical_expr::physical_planning_context::PhysicalPlanningContext;
use datafusion::logical_expr::{LogicalPlan, UserDefinedLogicalNode, WriteOp};
use datafusion::physical_expr::expressions::Column;
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_plan::projection::{ProjectionExec, ProjectionExpr};
use datafusion::physical_planner::{DefaultPhysicalPlanner, ExtensionPlanner, PhysicalPlanner};
use parking_lot::Mutex;
use pelton_base::plans::Materialized;
use pelton_operators::HeldRows;

use super::estimate::Tables;
use super::joins::SizedJoin;
use super::optional::has_rewrites;
use super::repeats::Repeated;
use super::rewrite::Rewriter;
use super::{PlannerOptions, distinct, repeats};
use crate::memory::SharedTableExec;

#[derive(Debug)]
pub struct CostBasedPlanner;

#[async_trait]
impl QueryPlanner for CostBasedPlanner {
    async fn create_physical_plan(
        &self,
        plan: &LogicalPlan,
        session: &dyn Session,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        let planner =
            DefaultPhysicalPlanner::with_extension_planners(vec![Arc::new(OwnNodes::default())]);
        if !has_rewrites(session.config_options()) {
            return planner.create_physical_plan(plan, session).await;
        }
        let options = PlannerOptions::of(session.config_options());
        let census = Census::of(plan)?;
        let mut plan = plan.clone();
        if options.reuse_subplans && census.aggregates > 1 {
            plan = repeats::mark(plan)?;
        }
        if options.reorder_joins && census.joins > 0 {
            let rewriter = Rewriter { tables: Tables::read_by(&plan, session).await? };
            plan = rewriter.rewrite_query(plan)?;
        }
        if options.distinct_as_groups && census.aggregates > 0 {
            plan = distinct::spread(plan)?;
        }
        planner.create_physical_plan(&plan, session).await
    }
}

/// How many operators there are that a rewrite could improve.
#[derive(Default)]
struct Census {
    joins: usize,
    aggregates: usize,
}

impl Census {
    fn of(plan: &LogicalPlan) -> Result<Self> {
        let mut census = Self::default();
        plan.apply_with_subqueries(|node| {
            match node {
                LogicalPlan::Join(_) => census.joins += 1,
                LogicalPlan::Aggregate(_) => census.aggregates += 1,
                LogicalPlan::Explain(explain) if !explain.logical_optimization_succeeded => {
                    return Ok(TreeNodeRecursion::Jump);
                }
                // DataFusion reads the conditions of `UPDATE` and `DELETE` off the plan's shape.
                LogicalPlan::Dml(dml) if !matches!(dml.op, WriteOp::Insert(_)) => {
                    return Ok(TreeNodeRecursion::Jump);
                }
                _ => {}
            }
            Ok(TreeNodeRecursion::Continue)
        })?;
        Ok(census)
    }
}

/// Plans Pelton's own nodes, for one run of one query.
#[derive(Default)]
struct OwnNodes {
    tables: Mutex<HashMap<usize, Arc<HeldRows>>>,
}

#[async_trait]
impl ExtensionPlanner for OwnNodes {
    async fn plan_extension(
        &self,
        _planner: &dyn PhysicalPlanner,
        node: &dyn UserDefinedLogicalNode,
        _logical_inputs: &[&LogicalPlan],
        inputs: &[Arc<dyn ExecutionPlan>],
        session: &dyn Session,
        _context: &PhysicalPlanningContext,
    ) -> Result<Option<Arc<dyn ExecutionPlan>>> {
        let [input] = inputs else { return Ok(None) };
        let input = Arc::clone(input);
        let plan = if let Some(join) = node.as_any().downcast_ref::<SizedJoin>() {
            join.finish(input, session.config_options())?
        } else if let Some(repeated) = node.as_any().downcast_ref::<Repeated>() {
            repeated.finish(input)
        } else if let Some(reading) = node.as_any().downcast_ref::<Materialized>() {
            let table = Arc::clone(self.tables.lock().entry(reading.table).or_default());
            Arc::new(SharedTableExec::new(input, table))
        } else {
            return Ok(None);
        };
        with_names(plan, node.schema()).map(Some)
    }
}

/// DataFusion lets its own operators' column names differ from the logical ones, but not ours.
fn with_names(plan: Arc<dyn ExecutionPlan>, names: &DFSchema) -> Result<Arc<dyn ExecutionPlan>> {
    let schema = plan.schema();
    if names.matches_arrow_schema(&schema) {
        return Ok(plan);
    }
    let pairs = schema.fields().iter().zip(names.fields()).enumerate();
    let columns = pairs.map(|(at, (old, new))| {
        ProjectionExpr::new(Arc::new(Column::new(old.name(), at)), new.name())
    });
    Ok(Arc::new(ProjectionExec::try_new(columns, plan)?))
}
