//! Walks a plan, and carries key filters down as far as they keep their meaning.

use std::sync::Arc;

use super::bind::calls_on_stored_rows;
use super::key_filter::KeyFilter;
use super::making::LIKELY_BYTES;
use super::{Consumer, Pipeline, Runner};
use crate::codegen::value::Value;
use crate::error::Result;
use crate::ir::{Expr, Function, Operator, Plan};

/// The terms that must all be true for `predicate` to be.
fn conjuncts<'e>(predicate: &'e Expr, terms: &mut Vec<&'e Expr>) {
    match predicate {
        Expr::Call(Function::And, both) => both.iter().for_each(|term| conjuncts(term, terms)),
        term => terms.push(term),
    }
}

/// Applies `filters` before `consume` gets the rows.
pub(super) fn filtered<'c>(
    filters: Vec<KeyFilter>,
    consume: Consumer<'c>,
) -> impl FnMut(Pipeline) -> Result<bool> + 'c {
    move |mut pipeline| {
        pipeline.filter_keys(&filters);
        consume(pipeline)
    }
}

impl Runner<'_> {
    /// Hands over the rows of `plan` that pass `filters`. Returns `false` if `consume` did.
    ///
    /// Unless it returns `false`, a consumer must run each pipeline, since steps may have effects.
    pub fn stream(
        &self,
        plan: &Arc<Plan>,
        filters: Vec<KeyFilter>,
        consume: Consumer,
    ) -> Result<bool> {
        self.target.check_cancelled()?;
        match self.shared_rows(plan, &filters)? {
            Some(batch) => filtered(filters, consume)(Pipeline::over(&batch)),
            None => self.stream_operator(plan, filters, consume),
        }
    }

    /// Hands on rows with the values of some expressions. They are stored first if those need that.
    fn with_values(
        &self,
        rows: Pipeline,
        exprs: &[&Expr],
        consume: &mut dyn FnMut(Pipeline, Vec<Value>) -> Result<bool>,
    ) -> Result<bool> {
        let calls: usize = exprs.iter().map(|expr| calls_on_stored_rows(expr, &rows.columns)).sum();
        let mut bind = |rows: Pipeline, stored_rows| {
            let values = self.bind_all(exprs.iter().copied(), &rows.columns, stored_rows)?;
            consume(rows, values)
        };
        if calls == 0 {
            return bind(rows, None);
        }
        let piece_rows = self.rows_in_share(rows.row_bytes() + calls * LIKELY_BYTES);
        self.collect(&rows, piece_rows, &mut |batch| bind(Pipeline::over(&batch), Some(batch.rows)))
    }

    /// An operator above that works in parts would get other rows from this one in each.
    fn check_first_run(&self, plan: &Arc<Plan>) -> Result<()> {
        let could_differ = match &plan.operator {
            Operator::Window(window) => {
                window.tells_peers_apart() && !window.input.has_fixed_order()
            }
            Operator::Limit(input, _) => !input.has_fixed_order(),
            _ => false,
        };
        let mut earlier = self.unrepeatable.borrow_mut();
        if could_differ && earlier.contains(&Arc::as_ptr(plan)) {
            return Err(self.does_not_fit());
        }
        earlier.extend(could_differ.then_some(Arc::as_ptr(plan)));
        Ok(())
    }

    fn stream_operator(
        &self,
        plan: &Arc<Plan>,
        filters: Vec<KeyFilter>,
        consume: Consumer,
    ) -> Result<bool> {
        self.check_first_run(plan)?;
        match &plan.operator {
            Operator::Scan(source) => {
                let (mut consume, mut more) = (filtered(filters, consume), true);
                self.target.scan(*source, self.share(), &mut |batch| {
                    more = consume(Pipeline::over(&batch))?;
                    Ok(more)
                })?;
                Ok(more)
            }
            Operator::Filter(input, predicate) => {
                self.prepare_subqueries(plan)?;
                let mut terms = Vec::new();
                conjuncts(predicate, &mut terms);
                self.stream(input, filters, &mut |mut pipeline| {
                    // Text is made only for the rows that pass the other terms.
                    let needs_rows =
                        |term: &&Expr| calls_on_stored_rows(term, &pipeline.columns) > 0;
                    let (later, first): (Vec<_>, Vec<_>) =
                        terms.iter().copied().partition(needs_rows);
                    for condition in self.bind_all(first, &pipeline.columns, None)? {
                        pipeline.filter(condition);
                    }
                    self.with_values(pipeline, &later, &mut |mut pipeline, conditions| {
                        conditions.into_iter().for_each(|condition| pipeline.filter(condition));
                        consume(pipeline)
                    })
                })
            }
            Operator::Project(input, exprs) => {
                self.prepare_subqueries(plan)?;
                let (mut below, mut above) = (Vec::new(), Vec::new());
                for filter in filters {
                    match exprs[filter.column] {
                        Expr::Column(column) => below.push(filter.on(column)),
                        _ => above.push(filter),
                    }
                }
                let mut consume = filtered(above, consume);
                self.stream(input, below, &mut |pipeline| {
                    self.with_values(pipeline, &Vec::from_iter(exprs), &mut |mut rows, values| {
                        rows.columns = values;
                        consume(rows)
                    })
                })
            }
            Operator::Join(join) => {
                self.prepare_subqueries(plan)?;
                self.join(join, filters, consume)
            }
            Operator::Aggregate(aggregate) => {
                let (below, above) = filters.into_iter().partition(|f| f.column < aggregate.keys);
                self.aggregate(aggregate, &plan.types, below, &mut filtered(above, consume))
            }
            Operator::Sort(sort) => self.sort(sort, &mut filtered(filters, consume)),
            Operator::Window(window) => {
                let is_on_partition =
                    |filter: &KeyFilter| window.partition.contains(&filter.column);
                let (below, above) = filters.into_iter().partition(is_on_partition);
                self.window(window, below, &mut filtered(above, consume))
            }
            Operator::Limit(input, rows) => {
                self.limit(input, rows.clone(), &mut filtered(filters, consume))
            }
            Operator::Union(inputs) => {
                for input in inputs {
                    if !self.stream(input, filters.clone(), consume)? {
                        return Ok(false);
                    }
                }
                Ok(true)
            }
        }
    }
}
