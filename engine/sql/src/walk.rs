//! Walks of the syntax tree.
//!
//! The parser's own walks are generic over the visitor, and each copy is 1,500 functions. Here every
//! visitor is a trait object, so that one copy serves all. `clippy.toml` forbids the direct calls.

#![expect(clippy::disallowed_methods)]

use std::ops::ControlFlow;

use datafusion::sql::sqlparser::ast::{
    Expr, ObjectName, Query, Select, Statement, TableFactor, ValueWithSpan, Visit, VisitMut,
    Visitor, VisitorMut,
};

pub(crate) fn walk<B>(
    tree: &mut impl VisitMut,
    visitor: &mut dyn VisitorMut<Break = B>,
) -> ControlFlow<B> {
    let mut stopping = Stopping { visitor, reason: None };
    _ = tree.visit(&mut Erased(&mut stopping));
    stopping.reason.map_or(ControlFlow::Continue(()), ControlFlow::Break)
}

/// Calls `change` with each expression, after its parts.
pub(crate) fn change_expressions<B>(
    tree: &mut impl VisitMut,
    change: impl FnMut(&mut Expr) -> ControlFlow<B>,
) -> ControlFlow<B> {
    walk(tree, &mut Changing(change))
}

/// Calls `read` with each expression, before its parts.
pub(crate) fn each_expression<B>(
    tree: &impl Visit,
    mut read: impl FnMut(&Expr) -> ControlFlow<B>,
) -> ControlFlow<B> {
    let mut outcome = ControlFlow::Continue(());
    let expression = &mut |expr: &Expr| {
        outcome = read(expr);
        if outcome.is_break() { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
    };
    _ = tree.visit(&mut Reading { expression, relation: &mut |_| {} });
    outcome
}

pub(crate) fn each_relation(tree: &impl Visit, relation: &mut dyn FnMut(&ObjectName)) {
    _ = tree.visit(&mut Reading { expression: &mut |_| ControlFlow::Continue(()), relation });
}

/// Keeps why a visitor stopped, so that the walk need not know its type.
struct Stopping<'a, B> {
    visitor: &'a mut dyn VisitorMut<Break = B>,
    reason: Option<B>,
}

struct Erased<'a>(&'a mut dyn VisitorMut<Break = ()>);

macro_rules! forward_hooks {
    ($($node:ty: $($hook:ident),+;)+) => {
        impl<B> VisitorMut for Stopping<'_, B> {
            type Break = ();

            $($(fn $hook(&mut self, node: &mut $node) -> ControlFlow<()> {
                self.visitor.$hook(node).map_break(|reason| self.reason = Some(reason))
            })+)+
        }

        impl VisitorMut for Erased<'_> {
            type Break = ();

            $($(fn $hook(&mut self, node: &mut $node) -> ControlFlow<()> {
                self.0.$hook(node)
            })+)+
        }
    };
}

forward_hooks! {
    Statement: pre_visit_statement, post_visit_statement;
    Query: pre_visit_query, post_visit_query;
    Select: pre_visit_select, post_visit_select;
    TableFactor: pre_visit_table_factor, post_visit_table_factor;
    ObjectName: pre_visit_relation, post_visit_relation;
    Expr: pre_visit_expr, post_visit_expr;
    ValueWithSpan: pre_visit_value, post_visit_value;
}

struct Changing<F>(F);

impl<B, F: FnMut(&mut Expr) -> ControlFlow<B>> VisitorMut for Changing<F> {
    type Break = B;

    fn post_visit_expr(&mut self, expr: &mut Expr) -> ControlFlow<B> {
        self.0(expr)
    }
}

struct Reading<'a> {
    expression: &'a mut dyn FnMut(&Expr) -> ControlFlow<()>,
    relation: &'a mut dyn FnMut(&ObjectName),
}

impl Visitor for Reading<'_> {
    type Break = ();

    fn pre_visit_expr(&mut self, expr: &Expr) -> ControlFlow<()> {
        (self.expression)(expr)
    }

    fn pre_visit_relation(&mut self, name: &ObjectName) -> ControlFlow<()> {
        (self.relation)(name);
        ControlFlow::Continue(())
    }
}
