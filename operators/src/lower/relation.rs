//! The rows of an operator, as far as they have been translated.

use std::sync::Arc;

use arrow::compute::SortOptions;
use pelton_gpu::ir::{Expr, Plan, SortKey};

use super::top_rows::with_top_rows;
use super::types::Typed;

/// A sort waits until a limit or the end needs it, so that the operators in between need not keep
/// any order.
#[derive(Clone)]
pub(super) struct Relation {
    pub plan: Arc<Plan>,
    /// Each is one of the plan's columns, of which there may be more.
    pub columns: Vec<Typed>,
    /// The order that the rows should be in.
    pub order: Vec<SortKey>,
    /// Whether they are in it.
    is_sorted: bool,
}

pub(super) fn sort_key(column: usize, options: SortOptions) -> SortKey {
    SortKey { column, descending: options.descending, nulls_first: options.nulls_first }
}

impl Relation {
    /// A plan whose first columns hold values like these, in no order.
    pub fn new<'a>(plan: Arc<Plan>, columns: impl IntoIterator<Item = &'a Typed>) -> Self {
        let columns = columns.into_iter().enumerate().map(|(at, column)| column.at(at)).collect();
        Self { plan, columns, order: Vec::new(), is_sorted: false }
    }

    pub fn filter(self, predicate: Expr) -> Self {
        Self { plan: with_top_rows(self.plan, &predicate).filter(predicate), ..self }
    }

    /// Replaces the columns. The plan has these, and after them only what the order needs.
    pub fn project(self, values: &[Typed]) -> Self {
        let mut exprs: Vec<Expr> = values.iter().map(|value| value.expr.clone()).collect();
        let mut order = self.order;
        for key in &mut order {
            let wanted = Expr::Column(key.column);
            key.column = exprs.iter().position(|expr| *expr == wanted).unwrap_or_else(|| {
                exprs.push(wanted);
                exprs.len() - 1
            });
        }
        Self { order, is_sorted: self.is_sorted, ..Self::new(self.plan.project(exprs), values) }
    }

    /// Keeps the columns at these positions, or all.
    pub fn select(self, positions: Option<&[usize]>) -> Self {
        let values = match positions {
            Some(positions) => positions.iter().map(|&at| self.columns[at].clone()).collect(),
            None => self.columns.clone(),
        };
        self.project(&values)
    }

    /// The same rows in a plan with no other columns, and with no further claim to an order.
    pub fn packed(self) -> Self {
        self.unordered().select(None)
    }

    pub fn unordered(self) -> Self {
        Self { order: Vec::new(), is_sorted: false, ..self }
    }

    /// Asks for an order.
    pub fn order_by(self, keys: Vec<(Expr, SortOptions)>) -> Self {
        let (exprs, options): (Vec<_>, Vec<_>) = keys.into_iter().unzip();
        let (plan, positions) = self.plan.with_columns(exprs);
        let keys = positions.into_iter().zip(options);
        let order = Vec::from_iter(keys.map(|(column, options)| sort_key(column, options)));
        let is_sorted = self.is_sorted && self.order.starts_with(&order);
        Self { plan, columns: self.columns, order, is_sorted }
    }

    pub fn awaits_sort(&self) -> bool {
        !self.is_sorted && !self.order.is_empty()
    }

    /// Puts the rows in their order. Past `limit` they may be left out.
    pub fn sorted(self, limit: Option<usize>) -> Self {
        if !self.awaits_sort() {
            return self;
        }
        let narrow = self.select(None);
        Self { plan: narrow.plan.sort(narrow.order.clone(), limit), is_sorted: true, ..narrow }
    }

    pub fn limit(self, skip: usize, fetch: Option<usize>) -> Self {
        let end = fetch.map(|fetch| skip.saturating_add(fetch));
        let sorted = self.sorted(end);
        Self { plan: sorted.plan.limit(skip..end.unwrap_or(usize::MAX)), ..sorted }
    }
}
