//! Writes out the named windows of each `SELECT` in the calls that use them.
//!
//! DataFusion ignores the name in `OVER (w ORDER BY x)`, looks for names only in the list of columns,
//! and gives a subquery the outer query's windows.

use std::collections::HashMap;
use std::ops::ControlFlow;

use datafusion::sql::sqlparser::ast::{
    Expr, Function, Ident, NamedWindowDefinition, NamedWindowExpr, Query, Select, SetExpr,
    VisitMut, VisitorMut, WindowSpec, WindowType,
};
use pelton_base::{Error, Result};

use super::exclusions::exclusion;
use super::normalized;
use crate::marks::{flow, outcome};
use crate::walk::walk;

pub(super) struct NamedWindows;

impl VisitorMut for NamedWindows {
    type Break = Error;

    fn pre_visit_query(&mut self, query: &mut Query) -> ControlFlow<Error> {
        match (query.body.as_mut(), &mut query.order_by) {
            (SetExpr::Select(select), Some(order)) => {
                flow(write_out(&select.named_window.clone(), order))
            }
            _ => ControlFlow::Continue(()),
        }
    }

    fn pre_visit_select(&mut self, select: &mut Select) -> ControlFlow<Error> {
        flow(write_out(&std::mem::take(&mut select.named_window), select))
    }

    /// By now a call has a name only if it stands outside any `SELECT`.
    fn pre_visit_expr(&mut self, expr: &mut Expr) -> ControlFlow<Error> {
        Windows::default().pre_visit_expr(expr)
    }
}

fn write_out(definitions: &[NamedWindowDefinition], part: &mut impl VisitMut) -> Result<()> {
    let mut windows = Windows::default();
    for NamedWindowDefinition(name, definition) in definitions {
        let window = match definition {
            NamedWindowExpr::NamedWindow(other) => windows.named(other)?.clone(),
            NamedWindowExpr::WindowSpec(window) => windows.refined(window.clone())?,
        };
        if windows.known.insert(normalized(name), window).is_some() {
            return Err(Error::sql(format!(
                "the window {name}{} is defined twice",
                name.span.start
            )));
        }
    }
    if definitions.is_empty() { Ok(()) } else { outcome(walk(part, &mut windows)) }
}

#[derive(Default)]
struct Windows {
    known: HashMap<String, WindowSpec>,
    /// How many subqueries the walk is inside. They have windows of their own.
    depth: usize,
}

impl Windows {
    fn named(&self, name: &Ident) -> Result<&WindowSpec> {
        let unknown = || Error::sql(format!("the window {name}{} is not defined", name.span.start));
        self.known.get(&normalized(name)).ok_or_else(unknown)
    }

    /// The window with the clauses of the one that it names.
    fn refined(&self, own: WindowSpec) -> Result<WindowSpec> {
        let Some(name) = &own.window_name else { return Ok(own) };
        let base = self.named(name)?.clone();
        let clause =
            match (own.order_by.iter().all(|key| exclusion(key).is_some()), &own.window_frame) {
                _ if !own.partition_by.is_empty() => "PARTITION BY",
                (false, _) if !base.order_by.is_empty() => "ORDER BY",
                (_, Some(_)) if base.window_frame.is_some() => "frame",
                _ => {
                    let order_by = [base.order_by, own.order_by].concat();
                    let window_frame = base.window_frame.or(own.window_frame);
                    return Ok(WindowSpec { order_by, window_frame, ..base });
                }
            };
        Err(Error::sql(format!(
            "the {clause} of the window {name}{} cannot be replaced",
            name.span.start
        )))
    }
}

impl VisitorMut for Windows {
    type Break = Error;

    fn pre_visit_query(&mut self, _: &mut Query) -> ControlFlow<Error> {
        self.depth += 1;
        ControlFlow::Continue(())
    }

    fn post_visit_query(&mut self, _: &mut Query) -> ControlFlow<Error> {
        self.depth -= 1;
        ControlFlow::Continue(())
    }

    fn pre_visit_expr(&mut self, expr: &mut Expr) -> ControlFlow<Error> {
        let (Expr::Function(Function { over: Some(over), .. }), 0) = (expr, self.depth) else {
            return ControlFlow::Continue(());
        };
        let window = match over {
            WindowType::NamedWindow(name) => self.named(name).cloned(),
            WindowType::WindowSpec(window) => self.refined(window.clone()),
        };
        flow(window.map(|window| *over = WindowType::WindowSpec(window)))
    }
}
