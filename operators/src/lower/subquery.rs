//! Scalar subqueries: as plans inside the translation, or as its parameters.

use std::sync::Arc;

use arrow::datatypes::{DataType, Schema};
use datafusion::physical_expr::PhysicalExpr;
use datafusion::physical_expr::scalar_subquery::ScalarSubqueryExpr;
use datafusion::physical_plan::scalar_subquery::ScalarSubqueryExec;
use pelton_gpu::ir::Expr;

use super::relation::Relation;
use super::types::{Typed, ir_type};
use super::{Input, Lowered, Lowering, refuse};

#[derive(Default)]
pub(super) struct Subqueries {
    /// Those that the device computes, each with an expression that equals its uses.
    inside: Vec<(ScalarSubqueryExpr, Typed)>,
    pub parameters: Vec<Arc<dyn PhysicalExpr>>,
}

impl Subqueries {
    pub fn value(&mut self, expr: &Arc<dyn PhysicalExpr>) -> Lowered<Typed> {
        if let Some((_, value)) =
            self.inside.iter().find(|(known, _)| expr.downcast_ref() == Some(known))
        {
            return Ok(value.clone());
        }
        let data_type = expr.data_type(&Schema::empty())?;
        let parameter = Expr::Parameter(self.parameters.len(), ir_type(&data_type)?);
        self.parameters.push(Arc::clone(expr));
        Ok(Typed::new(parameter, &data_type))
    }
}

impl Lowering {
    pub(super) fn with_subqueries(&mut self, node: &ScalarSubqueryExec) -> Lowered<Relation> {
        let (inputs, known) = (self.inputs.len(), self.subqueries.inside.len());
        let relation = self.declare_subqueries(node).and_then(|()| self.input(node.input()));
        self.subqueries.inside.truncate(known);
        if self.inputs[inputs..].iter().any(|input| matches!(input, Input::Cpu(_))) {
            return refuse!("an operator on the CPU may need a subquery's value");
        }
        relation
    }

    fn declare_subqueries(&mut self, node: &ScalarSubqueryExec) -> Lowered<()> {
        for link in node.subqueries() {
            let Relation { plan, columns, .. } = self.input(&link.plan)?.packed();
            let [Typed { data_type, as_text: false, .. }] = columns.as_slice() else {
                return refuse!("a subquery's value is text that a cast makes");
            };
            let uses =
                ScalarSubqueryExpr::new(DataType::Null, true, link.index, node.results().clone());
            self.subqueries.inside.push((uses, Typed::new(Expr::Subquery(plan), data_type)));
        }
        Ok(())
    }
}
