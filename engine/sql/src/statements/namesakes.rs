//! Tells apart aggregates such as `count(x)` and `count(TRY_CAST(x AS INT))`.
//!
//! DataFusion names a call without its casts and brackets, and refuses two of one name. So such
//! arguments get an alias.

use std::collections::{HashMap, HashSet};
use std::ops::ControlFlow;

use datafusion::common::DFSchema;
use datafusion::execution::SessionState;
use datafusion::logical_expr::planner::{ExprPlanner, PlannerResult, RawBinaryExpr};
use datafusion::sql::parser::Statement;
use datafusion::sql::sqlparser::ast::{
    Expr, FunctionArg, FunctionArgExpr, FunctionArguments, Ident, VisitorMut,
};
use pelton_base::{Error, Result};

use crate::marks::{Mark, take};
use crate::walk::change_expressions;

const ALIAS: Mark = Mark("alias");

pub(super) fn tell_apart(statement: &mut Statement, state: &SessionState) -> Result<()> {
    let mut calls = HashMap::<String, HashSet<String>>::new();
    let note = |call: &mut Expr| {
        calls.entry(outline(call, false)).or_default().insert(outline(call, true));
    };
    super::visit(statement, &mut Calls(state, note))?;
    calls.retain(|_, meanings| meanings.len() > 1);
    if calls.is_empty() {
        return Ok(());
    }
    let mark = |call: &mut Expr| {
        if calls.contains_key(&outline(call, false)) {
            alias_arguments(call);
        }
    };
    super::visit(statement, &mut Calls(state, mark))
}

/// Visits the calls of aggregates and window functions.
struct Calls<'a, F>(&'a SessionState, F);

impl<F: FnMut(&mut Expr)> VisitorMut for Calls<'_, F> {
    type Break = Error;

    fn pre_visit_expr(&mut self, expr: &mut Expr) -> ControlFlow<Error> {
        if let Expr::Function(call) = expr
            && (call.over.is_some()
                || self.0.aggregate_functions().contains_key(&call.name.to_string().to_lowercase()))
        {
            (self.1)(expr);
        }
        ControlFlow::Continue(())
    }
}

/// The text without tables' names and, unless it is to be `exact`, without casts and brackets.
fn outline(expr: &Expr, exact: bool) -> String {
    let mut expr = expr.clone();
    let _ = change_expressions(&mut expr, |part| {
        match part {
            Expr::CompoundIdentifier(names) if let Some(last) = names.last() => {
                *part = Expr::Identifier(Ident::new(&last.value));
            }
            Expr::Identifier(name) => name.quote_style = None,
            Expr::Cast { expr: inner, .. } | Expr::Nested(inner) if !exact => *part = take(inner),
            _ => {}
        }
        ControlFlow::<()>::Continue(())
    });
    expr.to_string().to_lowercase()
}

fn alias_arguments(call: &mut Expr) {
    let Expr::Function(call) = call else { return };
    let FunctionArguments::List(list) = &mut call.args else { return };
    for argument in &mut list.args {
        if let FunctionArg::Unnamed(FunctionArgExpr::Expr(expr)) = argument
            && outline(expr, true) != outline(expr, false)
        {
            ALIAS.wrap(expr, &expr.to_string());
        }
    }
}

#[derive(Debug)]
pub(super) struct Aliases;

impl ExprPlanner for Aliases {
    fn plan_binary_op(
        &self,
        expr: RawBinaryExpr,
        _: &DFSchema,
    ) -> datafusion::common::Result<PlannerResult<RawBinaryExpr>> {
        Ok(match ALIAS.read(&expr.op) {
            Some(name) => PlannerResult::Planned(expr.left.alias(name)),
            None => PlannerResult::Original(expr),
        })
    }
}
