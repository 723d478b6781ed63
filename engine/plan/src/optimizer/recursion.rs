//! Ends a recursive query that would run for ever.

use std::fmt;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use datafusion::common::Result;
use datafusion::common::config::ConfigOptions;
use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode, TreeNodeRecursion};
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_expr::PhysicalExpr;
use datafusion::physical_plan::recursive_query::RecursiveQueryExec;
use datafusion::physical_plan::{
    DisplayAs, DisplayFormatType, ExecutionPlan, PlanProperties, replace_children_if_necessary,
};
use pelton_base::Error;
use pelton_base::plans::PhysicalPlan;

use super::PlannerOptions;

/// Must follow the rules that move operators.
pub(super) fn limit_rounds(plan: PhysicalPlan, config: &ConfigOptions) -> Result<PhysicalPlan> {
    let most = PlannerOptions::of(config).max_recursion;
    let count_rounds = |plan: PhysicalPlan| {
        let Some(query) = plan.downcast_ref::<RecursiveQueryExec>() else {
            return Ok(Transformed::no(plan));
        };
        let rounds = Arc::new(Rounds { table: query.name().into(), most, begun: 0.into() });
        let term = |input: &PhysicalPlan, is_first| -> PhysicalPlan {
            Arc::new(RoundExec { input: Arc::clone(input), is_first, rounds: rounds.clone() })
        };
        let terms = vec![term(query.static_term(), true), term(query.recursive_term(), false)];
        replace_children_if_necessary(plan, terms).map(Transformed::yes)
    };
    plan.transform_up(count_rounds).data()
}

#[derive(Debug)]
struct Rounds {
    table: String,
    most: usize,
    begun: AtomicUsize,
}

/// One of a recursive query's two terms. The first starts the count, and the second adds to it.
#[derive(Debug)]
struct RoundExec {
    input: PhysicalPlan,
    is_first: bool,
    rounds: Arc<Rounds>,
}

impl DisplayAs for RoundExec {
    fn fmt_as(&self, _: DisplayFormatType, out: &mut fmt::Formatter) -> fmt::Result {
        match self.is_first {
            true => write!(out, "RoundExec: the first"),
            false => write!(out, "RoundExec: at most {} more", self.rounds.most),
        }
    }
}

impl ExecutionPlan for RoundExec {
    fn name(&self) -> &str {
        "RoundExec"
    }

    fn properties(&self) -> &Arc<PlanProperties> {
        self.input.properties()
    }

    fn children(&self) -> Vec<&PhysicalPlan> {
        vec![&self.input]
    }

    fn apply_expressions(
        &self,
        _: &mut dyn FnMut(&Arc<dyn PhysicalExpr>) -> Result<TreeNodeRecursion>,
    ) -> Result<TreeNodeRecursion> {
        Ok(TreeNodeRecursion::Continue)
    }

    fn with_new_children(self: Arc<Self>, mut inputs: Vec<PhysicalPlan>) -> Result<PhysicalPlan> {
        let rounds = Arc::clone(&self.rounds);
        Ok(Arc::new(Self { input: inputs.swap_remove(0), is_first: self.is_first, rounds }))
    }

    fn execute(
        &self,
        partition: usize,
        context: Arc<TaskContext>,
    ) -> Result<SendableRecordBatchStream> {
        let Rounds { table, most, begun } = self.rounds.as_ref();
        if self.is_first {
            begun.store(0, Ordering::Relaxed);
        } else if begun.fetch_add(1, Ordering::Relaxed) >= *most {
            let message = format!(
                "the recursive table '{table}' still has new rows after {most} rounds. Give it a \
                 condition that ends it, or raise planner.max_recursion"
            );
            return Err(Error::sql(message).into_engine());
        }
        self.input.execute(partition, context)
    }
}
