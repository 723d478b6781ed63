//! The one walk over a plan that estimates each operator and applies the cost-based rewrites.
//! Every rewritten plan has exactly the schema of the one that it replaces.

use datafusion::common::Result;
use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode};
use datafusion::logical_expr::LogicalPlan;
use pelton_base::planning::stop_if_cancelled;

use super::estimate::{Profile, Tables};
use super::joins;

pub struct Estimated {
    pub plan: LogicalPlan,
    pub profile: Profile,
}

pub struct Rewriter {
    pub tables: Tables,
}

impl Rewriter {
    /// Rewrites a query and the subqueries in its expressions.
    pub fn rewrite_query(&self, plan: LogicalPlan) -> Result<LogicalPlan> {
        let subquery = |subquery| self.rewrite_query(subquery).map(Transformed::yes);
        let plan = plan.transform_up(|node| node.map_subqueries(subquery)).data()?;
        Ok(self.rewrite(plan)?.plan)
    }

    pub fn rewrite(&self, plan: LogicalPlan) -> Result<Estimated> {
        stop_if_cancelled();
        if joins::is_join_tree(&plan) {
            return joins::reorder(&plan, self);
        }
        if let LogicalPlan::Join(join) = plan {
            return joins::choose_build_side(join, self);
        }
        let mut inputs = Vec::new();
        let plan = plan.map_children(|input| {
            let Estimated { plan, profile } = self.rewrite(input)?;
            inputs.push(profile);
            Ok(Transformed::yes(plan))
        });
        let plan = plan.data()?;
        let profile = Profile::of(&plan, inputs, &self.tables)?;
        Ok(Estimated { plan, profile })
    }
}
