//! Aggregates that need all of a group's values at once. Each takes the list of those.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, Float64Array, ListArray, UInt32Array};
use arrow::buffer::OffsetBuffer;
use arrow::compute::{SortOptions, cast, take};
use arrow::datatypes::{DataType, Float64Type};
use arrow::row::{RowConverter, SortField};
use datafusion::common::{Result, exec_err};
use itertools::Itertools;

use super::text::as_lists;
use crate::calendar::intervals::{Parts, intervals, parts_of};
use crate::intrinsic::Intrinsic;

/// Takes the values, a share or a list of shares, and whether the order is descending. Gives the first
/// value that so many are at or before.
pub(super) static DISCRETE: Intrinsic = Intrinsic::new("spark_percentile_disc", |all, kind| {
    percentiles(all, kind, |values, picks| {
        let place = |(order, share): &(&[u32], f64)| {
            order[((share * order.len() as f64).ceil() as usize).max(1) - 1]
        };
        Ok(take(
            values,
            &UInt32Array::from_iter(picks.iter().map(|own| own.as_ref().map(place))),
            None,
        )?)
    })
})
.making_nulls();

/// The same, between the two nearest values. They are doubles or intervals.
pub(super) static CONTINUOUS: Intrinsic = Intrinsic::new("spark_percentile", |all, kind| {
    percentiles(all, kind, |values, picks| {
        let between = |(order, share): &(&[u32], f64), number: &dyn Fn(usize) -> f64| {
            let place = share * (order.len() - 1) as f64;
            let [low, high] =
                [place.floor(), place.ceil()].map(|at| number(order[at as usize] as usize));
            if low == high {
                low
            } else {
                (place.ceil() - place) * low + (place - place.floor()) * high
            }
        };
        if let Some(numbers) = values.as_primitive_opt::<Float64Type>() {
            return Ok(Arc::new(Float64Array::from_iter(
                picks.iter().map(|own| Some(between(own.as_ref()?, &|at| numbers.value(at)))),
            )));
        }
        let parts =
            Vec::from_iter(parts_of(values)?.into_iter().map(|own| own.unwrap_or(Parts::ZERO)));
        intervals(picks.iter().map(|own| {
            let months = between(own.as_ref()?, &|at| parts[at].months as f64) as i128;
            let micros = between(own.as_ref()?, &|at| {
                (Parts { months: 0, ..parts[at] }.length() / 1000) as f64
            }) as i128;
            Some(Parts { months, days: 0, nanos: micros * 1000 }.fitted())
        }))
    })
})
.making_nulls();

/// Takes the values, and whether the greatest of the most frequent ones is meant, or the least.
pub(super) static MODE: Intrinsic = Intrinsic::new("spark_mode", |all, _| {
    let lists = as_lists(&all[0])?;
    let (orders, keys) = sorted(&lists, &all[1])?;
    let most = |order: &Vec<u32>| {
        let runs = order
            .iter()
            .dedup_by_with_count(|a, b| keys.row(**a as usize) == keys.row(**b as usize));
        runs.min_by_key(|(count, _)| std::cmp::Reverse(*count)).map(|(_, at)| *at)
    };
    Ok(take(lists.values(), &UInt32Array::from_iter(orders.iter().map(most)), None)?)
})
.making_nulls();

/// Takes doubles, and 3 for their skewness or 4 for their kurtosis.
pub(super) static MOMENT: Intrinsic = Intrinsic::new("spark_moment", |all, _| {
    let powers = cast(&all[1], &DataType::Float64)?;
    let moment = |(list, power): (Option<ArrayRef>, Option<f64>)| {
        let (values, power) =
            (Vec::from_iter(list?.as_primitive::<Float64Type>().iter().flatten()), power?);
        let count = values.len() as f64;
        let mean = values.iter().sum::<f64>() / count;
        let central = |power: f64| {
            values.iter().map(|own| (own - mean).powi(power as i32)).sum::<f64>() / count
        };
        (!values.iter().all_equal()).then(|| {
            central(power) / central(2.0).powf(power / 2.0) - if power == 4.0 { 3.0 } else { 0.0 }
        })
    };
    Ok(Arc::new(Float64Array::from_iter(
        as_lists(&all[0])?.iter().zip(powers.as_primitive::<Float64Type>()).map(moment),
    )))
})
.making_nulls();

/// For each list, the positions of its values that are not null, in order. Also the keys of that order.
fn sorted(lists: &ListArray, descends: &ArrayRef) -> Result<(Vec<Vec<u32>>, arrow::row::Rows)> {
    let values = match lists.values() {
        own if matches!(own.data_type(), DataType::Interval(_)) => {
            Arc::new(arrow::array::Decimal128Array::from_iter(
                parts_of(own)?.into_iter().map(|own| own.map(Parts::length)),
            ))
        }
        own => Arc::clone(own),
    };
    let options =
        SortOptions { descending: descends.as_boolean().true_count() > 0, nulls_first: false };
    let keys =
        RowConverter::new(vec![SortField::new_with_options(values.data_type().clone(), options)])?;
    let (keys, nulls) =
        (keys.convert_columns(std::slice::from_ref(&values))?, values.logical_nulls());
    let order = |(row, ends): (usize, &[i32])| {
        let known = (ends[0] as u32..ends[1] as u32).filter(|at| {
            lists.is_valid(row) && nulls.as_ref().is_none_or(|own| own.is_valid(*at as usize))
        });
        known.sorted_unstable_by_key(|at| keys.row(*at as usize)).collect()
    };
    Ok((lists.value_offsets().windows(2).enumerate().map(order).collect(), keys))
}

type Pick<'a> = Option<(&'a [u32], f64)>;

fn percentiles(
    all: &[ArrayRef],
    kind: &DataType,
    compute: fn(&ArrayRef, &[Pick]) -> Result<ArrayRef>,
) -> Result<ArrayRef> {
    let lists = as_lists(&all[0])?;
    let ((orders, _), is_list) = (sorted(&lists, &all[2])?, all[1].data_type().is_list());
    let shares = as_lists(&cast(&all[1], &DataType::new_list(DataType::Float64, true))?)?;
    let mut picks = Vec::new();
    for (order, shares) in orders.iter().zip(shares.iter()) {
        for share in shares
            .as_ref()
            .map_or(vec![None], |own| own.as_primitive::<Float64Type>().iter().collect())
        {
            match share.filter(|own| (0.0..=1.0).contains(own)) {
                Some(share) => picks.push((!order.is_empty()).then_some((&order[..], share))),
                None => return exec_err!("a percentile takes a share from 0 to 1"),
            }
        }
    }
    let values = compute(lists.values(), &picks)?;
    let (DataType::List(item), true) = (kind, is_list) else { return Ok(values) };
    let offsets = OffsetBuffer::from_lengths(shares.offsets().lengths());
    Ok(Arc::new(ListArray::try_new(
        Arc::clone(item),
        offsets,
        values,
        Some(orders.iter().map(|own| !own.is_empty()).collect()),
    )?))
}
