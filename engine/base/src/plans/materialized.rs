//! A `WITH` table that is computed once, however often its query reads it.
//!
//! Each reading has a copy of the table's plan, into which no filter, limit or choice of columns
//! may move. Whichever copy is read first gives its rows to all.

use std::cmp::Ordering;
use std::fmt;
use std::sync::Arc;

use datafusion::common::{DFSchemaRef, Result, internal_datafusion_err};
use datafusion::logical_expr::{Expr, Extension, LogicalPlan, UserDefinedLogicalNodeCore};

#[derive(Debug, PartialEq, Eq, Hash)]
pub struct Materialized {
    /// The same for all readings of one table, and for no others.
    pub table: usize,
    input: LogicalPlan,
}

impl Materialized {
    pub fn reading(table: usize, input: LogicalPlan) -> LogicalPlan {
        LogicalPlan::Extension(Extension { node: Arc::new(Self { table, input }) })
    }

    pub fn is(plan: &LogicalPlan) -> bool {
        matches!(plan, LogicalPlan::Extension(own) if own.node.as_any().is::<Self>())
    }
}

impl PartialOrd for Materialized {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        (self.table, &self.input).partial_cmp(&(other.table, &other.input))
    }
}

impl UserDefinedLogicalNodeCore for Materialized {
    fn name(&self) -> &str {
        "Materialized"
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

    fn fmt_for_explain(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str("Materialized")
    }

    fn with_exprs_and_inputs(&self, _: Vec<Expr>, mut inputs: Vec<LogicalPlan>) -> Result<Self> {
        let input = inputs.pop().ok_or_else(|| internal_datafusion_err!("a table has no plan"))?;
        Ok(Self { table: self.table, input })
    }

    fn necessary_children_exprs(&self, _: &[usize]) -> Option<Vec<Vec<usize>>> {
        Some(vec![(0..self.schema().fields().len()).collect()])
    }
}
