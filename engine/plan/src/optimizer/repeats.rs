//! Finds the aggregates that a query computes more than once, as when it reads a CTE twice.
//!
//! Only aggregates are shared: each holds its whole result in memory anyway.

use std::cmp::Ordering;
use std::collections::HashMap;
use std::fmt;
use std::hash::{Hash, Hasher};
use std::sync::Arc;

use datafusion::common::tree_node::TreeNodeRecursion::{Continue, Jump, Stop};
use datafusion::common::tree_node::{Transformed, TransformedResult};
use datafusion::common::{DFSchemaRef, Result, internal_datafusion_err};
use datafusion::logical_expr::{Expr, Extension, LogicalPlan, UserDefinedLogicalNodeCore};
use datafusion::physical_plan::ExecutionPlan;
use pelton_operators::{ReuseExec, SharedRows};

use super::estimate::identity;

/// Puts a [`Repeated`] over each copy of an aggregate that `plan` has more than one of.
pub fn mark(plan: LogicalPlan) -> Result<LogicalPlan> {
    let mut shared: HashMap<Subplan, Option<Arc<SharedRows>>> = HashMap::new();
    let mut repeats = 0;
    plan.apply_with_subqueries(|node| {
        if let Some(subplan) = Subplan::of(node)? {
            let entry = shared.entry(subplan).and_modify(|rows| {
                repeats += usize::from(rows.is_none());
                rows.get_or_insert_with(|| SharedRows::new(repeats));
            });
            entry.or_default();
        }
        Ok(if runs_again(node) { Jump } else { Continue })
    })?;
    if repeats == 0 {
        return Ok(plan);
    }
    let marked = plan.transform_down_with_subqueries(|plan| {
        let Some(rows) = Subplan::of(&plan)?.and_then(|subplan| shared.get(&subplan)?.clone())
        else {
            let next = if runs_again(&plan) { Jump } else { Continue };
            return Ok(Transformed::new(plan, false, next));
        };
        let node = Arc::new(Repeated { input: plan, rows });
        Ok(Transformed::new(LogicalPlan::Extension(Extension { node }), true, Jump))
    });
    marked.data()
}

/// What is under a recursive query may give other rows in each round.
fn runs_again(plan: &LogicalPlan) -> bool {
    matches!(plan, LogicalPlan::RecursiveQuery(_))
}

/// Plans compare equal when their tables have the same names, so the tables are listed too.
#[derive(PartialEq, Eq, Hash)]
struct Subplan {
    plan: LogicalPlan,
    tables: Vec<usize>,
}

impl Subplan {
    /// `None` unless `plan` is an aggregate with no volatile function under it.
    fn of(plan: &LogicalPlan) -> Result<Option<Self>> {
        if !matches!(plan, LogicalPlan::Aggregate(_)) {
            return Ok(None);
        }
        let mut tables = Vec::new();
        let walk = plan.apply_with_subqueries(|node| {
            if let LogicalPlan::TableScan(scan) = node {
                tables.push(identity(&scan.source));
            }
            node.apply_expressions(|expr| Ok(if expr.is_volatile() { Stop } else { Continue }))
        })?;
        Ok((walk != Stop).then(|| Self { plan: plan.clone(), tables }))
    }
}

/// One copy of a repeated subplan.
#[derive(Debug)]
pub struct Repeated {
    input: LogicalPlan,
    rows: Arc<SharedRows>,
}

impl Repeated {
    pub fn finish(&self, input: Arc<dyn ExecutionPlan>) -> Arc<dyn ExecutionPlan> {
        Arc::new(ReuseExec::new(input, Arc::clone(&self.rows)))
    }
}

impl PartialEq for Repeated {
    fn eq(&self, other: &Self) -> bool {
        self.rows.number() == other.rows.number()
    }
}

impl Eq for Repeated {}

impl PartialOrd for Repeated {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        self.rows.number().partial_cmp(&other.rows.number())
    }
}

impl Hash for Repeated {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.rows.number().hash(state);
    }
}

impl UserDefinedLogicalNodeCore for Repeated {
    fn name(&self) -> &str {
        "Reuse"
    }

    fn inputs(&self) -> Vec<&LogicalPlan> {
        vec![&self.input]
    }

    fn schema(&self) -> &DFSchemaRef {
        self.input.schema()
    }

    fn expressions(&self) -> Vec<Expr> {
        Vec::new()
    }

    fn fmt_for_explain(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "Reuse: subplan={}", self.rows.number())
    }

    fn with_exprs_and_inputs(&self, _: Vec<Expr>, mut inputs: Vec<LogicalPlan>) -> Result<Self> {
        let input = inputs.pop().ok_or_else(|| internal_datafusion_err!("nothing to reuse"))?;
        Ok(Self { input, rows: Arc::clone(&self.rows) })
    }
}
