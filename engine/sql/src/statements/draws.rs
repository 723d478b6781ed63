//! Numbers each volatile call, such as `random()`, as it was written.
//!
//! Planning copies expressions: an alias in `HAVING` or `QUALIFY`, the operand of `ANY`, and the
//! arguments of some of Spark's functions. By its number, a copy is known for the same call.

use std::ops::ControlFlow;

use datafusion::common::DFSchema;
use datafusion::execution::SessionState;
use datafusion::logical_expr::Volatility;
use datafusion::logical_expr::planner::{ExprPlanner, PlannerResult, RawBinaryExpr};
use datafusion::sql::parser::Statement;
use datafusion::sql::sqlparser::ast::{Distinct, Expr, Query, Select, Value, Visit, VisitorMut};
use pelton_base::{Error, Result};

use super::query::is_seeded;
use crate::corrections::draw;
use crate::marks::{Mark, take};
use crate::walk::each_expression;

const DRAW: Mark = Mark("draw");

pub(super) fn number(statement: &mut Statement, state: &SessionState) -> Result<()> {
    super::visit(statement, &mut Draws { state, keys: Vec::new(), count: 0 })
}

struct Draws<'a> {
    state: &'a SessionState,
    /// For each query that the walk is inside, the calls in the keys of its groups and of a sort of
    /// distinct rows. A column that repeats a key must still equal it.
    keys: Vec<Vec<Expr>>,
    count: usize,
}

impl Draws<'_> {
    fn is_volatile(&self, expr: &Expr) -> bool {
        let Expr::Function(call) = expr else { return false };
        let function = self.state.scalar_functions().get(&call.name.to_string().to_lowercase());
        let is_known =
            function.is_some_and(|own| own.signature().volatility == Volatility::Volatile);
        (is_known && !is_seeded(expr)) || call.name.to_string().eq_ignore_ascii_case("randn")
    }

    fn note_keys(&mut self, clause: &impl Visit) -> ControlFlow<Error> {
        each_expression(clause, |part| {
            let call = self.is_volatile(part).then(|| part.clone());
            self.keys.last_mut().into_iter().for_each(|keys| keys.extend(call.clone()));
            ControlFlow::Continue(())
        })
    }
}

impl VisitorMut for Draws<'_> {
    type Break = Error;

    fn pre_visit_query(&mut self, query: &mut Query) -> ControlFlow<Error> {
        self.keys.push(Vec::new());
        match query.body.as_select().is_some_and(|own| own.distinct.is_none()) {
            true => ControlFlow::Continue(()),
            false => self.note_keys(&query.order_by),
        }
    }

    fn post_visit_query(&mut self, _: &mut Query) -> ControlFlow<Error> {
        self.keys.pop();
        ControlFlow::Continue(())
    }

    fn pre_visit_select(&mut self, select: &mut Select) -> ControlFlow<Error> {
        if let Some(Distinct::On(keys)) = &select.distinct {
            self.note_keys(keys)?;
        }
        self.note_keys(&select.group_by)
    }

    fn post_visit_expr(&mut self, expr: &mut Expr) -> ControlFlow<Error> {
        if self.is_volatile(expr) && !self.keys.last().is_some_and(|keys| keys.contains(expr)) {
            self.count += 1;
            let number = Expr::value(Value::SingleQuotedString(self.count.to_string()));
            *expr = DRAW.join(take(expr), "", number);
        }
        ControlFlow::Continue(())
    }
}

#[derive(Debug)]
pub(super) struct Numbered;

impl ExprPlanner for Numbered {
    fn plan_binary_op(
        &self,
        expr: RawBinaryExpr,
        _: &DFSchema,
    ) -> datafusion::common::Result<PlannerResult<RawBinaryExpr>> {
        Ok(match DRAW.read(&expr.op) {
            Some(_) => PlannerResult::Planned(draw(expr.left, expr.right)),
            None => PlannerResult::Original(expr),
        })
    }
}
