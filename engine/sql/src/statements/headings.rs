//! Names a computed column for what was written.
//!
//! DataFusion's own names leave out casts and brackets, so two columns could get the same one, and
//! `ORDER BY` could take one for the other.

use std::collections::HashMap;
use std::ops::ControlFlow;

use datafusion::sql::sqlparser::ast::{Expr, Ident, Select, SelectItem, VisitorMut};
use pelton_base::Error;
use pelton_base::secrets::redact;

pub(super) struct Headings;

impl VisitorMut for Headings {
    type Break = Error;

    fn pre_visit_select(&mut self, select: &mut Select) -> ControlFlow<Error> {
        let mut uses = HashMap::<String, usize>::new();
        for item in &mut select.projection {
            let SelectItem::UnnamedExpr(expr) = &*item else { continue };
            let text = redact(&expr.to_string()).into_owned();
            let repeat = *uses.entry(text.clone()).and_modify(|count| *count += 1).or_default();
            let name = match (column_name(expr), repeat) {
                _ if is_unnest(expr) => continue,
                (Some(_), 0) => continue,
                (None, 0) => text,
                (Some(name), _) => format!("{}_{repeat}", name.value),
                (None, _) => format!("{text}_{repeat}"),
            };
            let alias = Ident::with_quote('"', name);
            *item = SelectItem::ExprWithAlias { expr: expr.clone(), alias };
        }
        ControlFlow::Continue(())
    }
}

fn column_name(expr: &Expr) -> Option<&Ident> {
    match expr {
        Expr::Identifier(name) => Some(name),
        Expr::CompoundIdentifier(names) => names.last(),
        Expr::Nested(inner) => column_name(inner),
        _ => None,
    }
}

/// It names its own columns, which can be several.
fn is_unnest(expr: &Expr) -> bool {
    matches!(expr, Expr::Function(call) if {
        let name = call.name.to_string();
        name.eq_ignore_ascii_case("unnest") || super::query::is_generator(&name)
    })
}
