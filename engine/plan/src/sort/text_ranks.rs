//! Numbers that sort as some texts do.

use std::collections::HashMap;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, Int32Array};
use foldhash::fast::RandomState;

/// More would take long to sort, in one step.
const MOST_TEXTS: usize = 1 << 19;

/// Each text's place among all, unless there are too many different ones.
pub(super) async fn text_ranks(arrays: &[ArrayRef]) -> Option<Vec<ArrayRef>> {
    let (mut known, mut numbers) = (HashMap::<&str, i32, RandomState>::default(), Vec::new());
    for array in arrays {
        let number = |text: Option<_>| {
            let next = known.len() as i32;
            *known.entry(text.unwrap_or_default()).or_insert(next)
        };
        numbers.push(Vec::from_iter(array.as_string_view().iter().map(number)));
        (known.len() <= MOST_TEXTS).then_some(())?;
        tokio::task::coop::consume_budget().await;
    }
    let (mut ranks, mut sorted) = (vec![0; known.len()], Vec::from_iter(known));
    sorted.sort_unstable();
    sorted.into_iter().zip(0..).for_each(|((_, number), rank)| ranks[number as usize] = rank);
    let ranked = |(mut numbers, array): (Vec<i32>, &ArrayRef)| {
        numbers.iter_mut().for_each(|number| *number = ranks[*number as usize]);
        Arc::new(Int32Array::new(numbers.into(), array.nulls().cloned())) as ArrayRef
    };
    Some(numbers.into_iter().zip(arrays).map(ranked).collect())
}
