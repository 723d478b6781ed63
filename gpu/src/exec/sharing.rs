//! Computes a subplan that occurs several times in a query, and each subquery, once.
//!
//! Scans and filters alone are not kept. They fuse into their consumers, which costs less than storing
//! their rows.

use std::cell::RefCell;
use std::sync::Arc;

use super::Runner;
use super::key_filter::KeyFilter;
use crate::column::{Batch, Encoding, text_span};
use crate::error::{Error, Result};
use crate::ir::{Literal, Operator, Plan};
use crate::runtime::Read;

enum Rows {
    NotComputed,
    /// Being computed, or too many to keep.
    Streamed,
    Kept(Batch),
}

#[derive(Default)]
pub(super) struct Shared {
    repeated: Vec<(Arc<Plan>, RefCell<Rows>)>,
    subqueries: RefCell<Vec<(Arc<Plan>, Option<Literal>)>>,
}

/// Whether the operator has stored its rows anyway.
fn is_stored(plan: &Plan) -> bool {
    use Operator::{Aggregate, Limit, Sort, Window};
    matches!(plan.operator, Aggregate(_) | Sort(_) | Limit(..) | Window(_))
}

fn is_joined(plan: &Plan) -> bool {
    matches!(plan.operator, Operator::Join(_))
        || (!is_stored(plan) && plan.inputs().into_iter().any(|input| is_joined(input)))
}

impl Shared {
    pub fn find(root: &Arc<Plan>) -> Self {
        let mut shared = Self::default();
        let (mut pending, mut seen, mut seen_subqueries) = (vec![root], Vec::new(), Vec::new());
        while let Some(plan) = pending.pop() {
            if is_stored(plan) || is_joined(plan) {
                if seen.contains(&plan) {
                    shared.repeated.push((plan.clone(), RefCell::new(Rows::NotComputed)));
                    continue;
                }
                seen.push(plan);
            }
            pending.extend(plan.inputs());
            for subquery in plan.subqueries() {
                if !seen_subqueries.contains(&subquery) {
                    seen_subqueries.push(subquery);
                    pending.push(subquery);
                }
            }
        }
        shared
    }
}

impl Runner<'_> {
    /// The rows of a plan, if it is repeated and they can be kept.
    pub fn shared_rows(&self, plan: &Arc<Plan>, filters: &[KeyFilter]) -> Result<Option<Batch>> {
        let Some((_, rows)) = self.shared.repeated.iter().find(|(known, _)| known == plan) else {
            return Ok(None);
        };
        match &*rows.borrow() {
            // With the filters of another join, a join may give a tiny part of its rows.
            Rows::NotComputed if !filters.is_empty() && !is_stored(plan) => return Ok(None),
            Rows::NotComputed => {}
            Rows::Streamed => return Ok(None),
            Rows::Kept(batch) => return Ok(Some(batch.clone())),
        }
        rows.replace(Rows::Streamed);
        let batch = self.materialize(plan, Vec::new())?;
        rows.replace(batch.clone().map_or(Rows::Streamed, Rows::Kept));
        Ok(batch)
    }

    /// Runs an operator's subqueries before its input takes any memory.
    pub fn prepare_subqueries(&self, plan: &Plan) -> Result<()> {
        plan.subqueries().try_for_each(|subquery| self.subquery_value(subquery).map(drop))
    }

    pub fn subquery_value(&self, plan: &Arc<Plan>) -> Result<Option<Literal>> {
        let known = &self.shared.subqueries;
        if let Some((_, value)) = known.borrow().iter().find(|(known, _)| known == plan) {
            return Ok(value.clone());
        }
        let value = match self.materialize(plan, Vec::new())? {
            Some(batch) if batch.rows == 0 => None,
            Some(batch) if batch.rows == 1 => self.only_value(&batch)?,
            _ => return Err(Error::Arithmetic("a scalar subquery gave more than one row")),
        };
        known.borrow_mut().push((plan.clone(), value.clone()));
        Ok(value)
    }

    fn only_value(&self, batch: &Batch) -> Result<Option<Literal>> {
        let column = &batch.columns[0];
        if let Some(nulls) = &column.nulls
            && self.read::<u8>(nulls, 1)?[0] != 0
        {
            return Ok(None);
        }
        let (mut bytes, width) = ([0; 16], column.encoding.width());
        bytes[..width].copy_from_slice(&self.read(&column.values, width)?);
        let stored = i128::from_le_bytes(bytes);
        Ok(Some(match &column.encoding {
            Encoding::Int(range) if width <= 4 => Literal::Int(range.min + stored),
            Encoding::Int(_) if width == 8 => Literal::Int((stored as i64).into()),
            Encoding::Int(_) => Literal::Int(stored),
            Encoding::Float32 => Literal::Float32(stored as u32),
            Encoding::Float64 => Literal::Float64(stored as u64),
            Encoding::Coded(dictionary) => Literal::Text(
                dictionary.entries().get(stored as usize).map_or("", |text| text).into(),
            ),
            Encoding::Text(heap) => {
                let span = text_span(stored as u64);
                let mut text = vec![0; span.len()];
                self.target.read(&mut [Read {
                    from: heap,
                    offset: span.start,
                    into: &mut text,
                }])?;
                Literal::Text(String::from_utf8_lossy(&text).into())
            }
        }))
    }
}
