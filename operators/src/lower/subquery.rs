//! Scalar subqueries: as plans inside the translation, or as its parameters.

use std::sync::Arc;

use arrow::datatypes::{DataType, Schema};
use datafusion::physical_expr::PhysicalExpr;
use datafusion::physical_expr::scalar_subquery::ScalarSubqueryExpr;
use datafusion::physical_plan::scalar_subquery::ScalarSubqueryExec;
use pelton_gpu::ir::Expr;

use super::relation::Relation;
use super::scalar::with_text_made;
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
        let at = self.parameters.iter().position(|known| known == expr).unwrap_or_else(|| {
            self.parameters.push(Arc::clone(expr));
            self.parameters.len() - 1
        });
        Ok(Typed::new(Expr::Parameter(at, ir_type(&data_type)?), &data_type))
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
            let rows = self.input(&link.plan)?.packed();
            let value = with_text_made(rows.columns[0].clone())?;
            let (plan, data_type) = (rows.plan.project(vec![value.expr]), &value.data_type);
            let uses =
                ScalarSubqueryExpr::new(DataType::Null, true, link.index, node.results().clone());
            self.subqueries.inside.push((uses, Typed::new(Expr::Subquery(plan), data_type)));
        }
        Ok(())
    }
}
