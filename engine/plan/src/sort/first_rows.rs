//! Lets the sort beneath a window drop the rows whose rank a filter above will refuse.

use datafusion::common::ScalarValue;
use datafusion::logical_expr::Operator;
use datafusion::physical_expr::expressions::{BinaryExpr, CastExpr, Column, Literal};
use datafusion::physical_expr::{PhysicalExprRef, split_conjunction};
use datafusion::physical_plan::sorts::sort::SortExec;
use pelton_base::plans::{PhysicalPlan, windows_of};

use crate::window::{Call, Ranking};

#[derive(Clone, Copy)]
pub(crate) struct FirstRows {
    /// How many of the sort's keys make a group.
    pub(super) group_keys: usize,
    ranking: Ranking,
    most: u64,
}

/// The greatest rank that passes a term, which is about one column.
fn bound(term: &PhysicalExprRef) -> Option<u64> {
    use arrow::datatypes::DataType::{Decimal128, Int64, UInt64};
    let test = term.downcast_ref::<BinaryExpr>()?;
    let mut rank = test.left();
    while let Some(cast) = rank
        .downcast_ref::<CastExpr>()
        .filter(|own| matches!(own.cast_type(), Int64 | UInt64 | Decimal128(_, 0)))
    {
        rank = cast.expr();
    }
    let limit = test.right().downcast_ref::<Literal>()?.value().cast_to(&UInt64);
    match (test.op(), limit) {
        (Operator::Eq | Operator::LtEq | Operator::Lt, Ok(ScalarValue::UInt64(most)))
            if rank.is::<Column>() =>
        {
            most
        }
        _ => None,
    }
}

impl FirstRows {
    /// For a window whose rows must pass `condition` in one of its columns.
    pub fn of(window: &PhysicalPlan, column: usize, condition: &PhysicalExprRef) -> Option<Self> {
        let (calls, input) = (windows_of(window), *window.children().first()?);
        let call = calls.get(column.checked_sub(input.schema().fields().len())?)?;
        let (keys, order) = (call.partition_by(), call.order_by());
        // A rank does not depend on later rows.
        let is_like = |own: &_| {
            Call::of(own).ranking().is_some()
                && own.partition_by() == keys
                && own.order_by() == order
        };
        let (first, rest) =
            input.downcast_ref::<SortExec>()?.expr().split_at_checked(keys.len())?;
        let is_its_sort = keys.iter().all(|key| first.iter().any(|own| own.expr == key.clone()))
            && first.iter().all(|own| keys.contains(&own.expr))
            && rest == order;
        let most = split_conjunction(condition).into_iter().filter_map(bound).min()?;
        (is_its_sort && calls.iter().all(is_like)).then_some(Self {
            group_keys: keys.len(),
            ranking: Call::of(call).ranking()?,
            most,
        })
    }

    /// A test of each row in turn, which is told whether the row begins a group and a run of peers.
    pub(super) fn counter(self) -> impl FnMut(bool, bool) -> bool {
        let (mut rows, mut rank) = (0, 0);
        move |begins_group, begins_peers| {
            if begins_group {
                (rows, rank) = (0, 0);
            }
            rows += 1;
            match self.ranking {
                Ranking::Rank if begins_peers => rank = rows,
                Ranking::RowNumber => rank = rows,
                Ranking::DenseRank if begins_peers => rank += 1,
                _ => {}
            }
            rank <= self.most
        }
    }
}
