//! Walks a plan, and carries key filters down as far as they keep their meaning.

use std::sync::Arc;

use super::key_filter::KeyFilter;
use super::{Consumer, Pipeline, Runner};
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
        match self.shared_rows(plan)? {
            Some(batch) => filtered(filters, consume)(Pipeline::over(&batch)),
            None => self.stream_operator(plan, filters, consume),
        }
    }

    fn stream_operator(
        &self,
        plan: &Arc<Plan>,
        filters: Vec<KeyFilter>,
        consume: Consumer,
    ) -> Result<bool> {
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
                    for condition in self.bind_all(terms.iter().copied(), &pipeline.columns)? {
                        pipeline.filter(condition);
                    }
                    consume(pipeline)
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
                self.stream(input, below, &mut |mut pipeline| {
                    pipeline.columns = self.bind_all(exprs, &pipeline.columns)?;
                    consume(pipeline)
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
