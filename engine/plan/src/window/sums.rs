//! Counts and sums over frames, as differences of running totals.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, Decimal128Array, Float64Array, Int64Array};
use arrow::buffer::NullBuffer;
use arrow::datatypes::{DataType, Decimal128Type, Float64Type, Int64Type};

/// How many values that are not null each frame has.
pub(super) fn counts(values: &dyn Array, frames: &[Range<u32>]) -> Vec<i64> {
    let Some(nulls) = values.logical_nulls() else {
        return frames.iter().map(|frame| frame.len() as i64).collect();
    };
    let mut before = vec![0; values.len() + 1];
    nulls
        .iter()
        .enumerate()
        .for_each(|(row, is_known)| before[row + 1] = before[row] + i64::from(is_known));
    frames.iter().map(|frame| before[frame.end as usize] - before[frame.start as usize]).collect()
}

/// `None` if a sum, or a running total on the way to it, is out of range.
pub(super) fn sums(
    values: &dyn Array,
    groups: &[Range<usize>],
    frames: &[Range<u32>],
    result: &DataType,
) -> Option<ArrayRef> {
    let nulls =
        Some(NullBuffer::from_iter(counts(values, frames).into_iter().map(|count| count > 0)));
    Some(match result {
        DataType::Int64 => {
            let sums = exact(values.as_primitive_opt::<Int64Type>()?.iter(), frames)?;
            Arc::new(Int64Array::new(
                sums.map(|sum| i64::try_from(sum?).ok()).collect::<Option<_>>()?,
                nulls,
            ))
        }
        DataType::Decimal128(precision, _) => {
            let sums = exact(values.as_primitive_opt::<Decimal128Type>()?.iter(), frames)?;
            let sums = Decimal128Array::new(sums.collect::<Option<_>>()?, nulls);
            sums.validate_decimal_precision(*precision).ok()?;
            Arc::new(sums.with_data_type(result.clone()))
        }
        _ => {
            // A difference would round, so these frames all begin with their groups.
            let (values, mut totals) =
                (values.as_primitive_opt::<Float64Type>()?, Vec::with_capacity(frames.len()));
            for group in groups {
                totals.extend(group.clone().scan(0.0, |total, row| {
                    *total += if values.is_valid(row) { values.value(row) } else { 0.0 };
                    Some(*total)
                }));
            }
            Arc::new(Float64Array::new(
                frames.iter().map(|frame| totals[frame.end.saturating_sub(1) as usize]).collect(),
                nulls,
            ))
        }
    })
}

fn exact<T: Into<i128>>(
    values: impl Iterator<Item = Option<T>>,
    frames: &[Range<u32>],
) -> Option<impl Iterator<Item = Option<i128>>> {
    let (mut before, mut total) = (Vec::with_capacity(frames.len() + 1), 0_i128);
    before.push(total);
    for value in values {
        total = total.checked_add(value.map_or(0, Into::into))?;
        before.push(total);
    }
    Some(
        frames
            .iter()
            .map(move |frame| before[frame.end as usize].checked_sub(before[frame.start as usize])),
    )
}
