//! Sorts rows whose keys are numbers, or texts that stand for numbers. A row's keys and its position are packed into one integer, with
//! as many bits for each as its range needs, so rows that tie stay in their order.

use std::ops::{BitOr, Range, Shl, Shr};
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, RecordBatch, UInt32Array};
use arrow::compute::{SortOptions, concat, take};
use arrow::datatypes::{DataType, Schema, SchemaRef};
use datafusion::common::Result;
use datafusion::physical_expr::LexOrdering;
use futures::stream::{self, BoxStream};
use futures::{StreamExt, TryStreamExt};
use pelton_base::batch_of;
use tokio::task::yield_now;

use super::first_rows::FirstRows;
use super::text_ranks::text_ranks;

/// For the packed keys.
pub(crate) const BYTES_PER_ROW: usize = 16;

/// So many keys are sorted at once. More are first split in two, so that no step takes long.
const SORTED_AT_ONCE: usize = 1 << 17;

/// Whether the keys are numbers or texts, and the columns can be joined end to end whatever their size.
pub(crate) fn can_pack(order: &LexOrdering, schema: &Schema) -> bool {
    use DataType::*;
    let is_number = |own: DataType| {
        let is_time =
            matches!(own, Date32 | Date64 | Timestamp(..) | Duration(_) | Time32(_) | Time64(_));
        own.is_signed_integer()
            || is_time
            || matches!(own, Float32 | Float64 | Decimal128(..) | Utf8View)
    };
    let is_flat = |own: &DataType| own.is_primitive() || matches!(own, Boolean | Utf8View);
    order.iter().all(|key| key.expr.data_type(schema).is_ok_and(is_number))
        && schema.fields().iter().all(|field| is_flat(field.data_type()))
}

/// Calls `visit` with an integer for each row that orders as its value does.
#[inline]
fn for_each_rank(array: &ArrayRef, mut visit: impl FnMut(usize, i128)) {
    let data = array.to_data();
    macro_rules! ranks {
        ($word:ty, $rank:expr) => {
            data.buffer::<$word>(0)[..data.len()]
                .iter()
                .enumerate()
                .for_each(|(row, &word)| visit(row, i128::from($rank(word))))
        };
    }
    match (array.data_type(), array.data_type().primitive_width()) {
        (DataType::Float32, _) => ranks!(i32, |bits: i32| bits ^ (bits >> 31 & i32::MAX)),
        (DataType::Float64, _) => ranks!(i64, |bits: i64| bits ^ (bits >> 63 & i64::MAX)),
        (_, Some(1)) => ranks!(i8, std::convert::identity),
        (_, Some(2)) => ranks!(i16, std::convert::identity),
        (_, Some(4)) => ranks!(i32, std::convert::identity),
        (_, Some(8)) => ranks!(i64, std::convert::identity),
        _ => ranks!(i128, std::convert::identity),
    }
}

/// One key of all batches, and how its values become unsigned numbers.
struct Field {
    arrays: Vec<ArrayRef>,
    options: SortOptions,
    least: i128,
    span: u128,
    has_nulls: bool,
}

impl Field {
    fn of(arrays: Vec<ArrayRef>, options: SortOptions) -> Self {
        let (mut least, mut most) = (i128::MAX, i128::MIN);
        for array in &arrays {
            let mut widen = |rank: i128| (least, most) = (least.min(rank), most.max(rank));
            match array.nulls() {
                None => for_each_rank(array, |_, rank| widen(rank)),
                Some(nulls) => for_each_rank(array, |row, rank| {
                    if nulls.is_valid(row) {
                        widen(rank)
                    }
                }),
            }
        }
        let span = if least > most { 0 } else { most.abs_diff(least) };
        Self {
            has_nulls: arrays.iter().any(|array| array.null_count() > 0),
            arrays,
            options,
            least,
            span,
        }
    }

    fn bits(&self) -> u32 {
        u128::BITS - self.span.saturating_add(self.has_nulls.into()).leading_zeros()
    }

    /// Appends one batch's values to its rows' keys.
    fn append<K: Key>(&self, batch: usize, keys: &mut [K]) {
        let (array, bits) = (&self.arrays[batch], self.bits());
        let (first, null) = match self.options.nulls_first {
            true => (u128::from(self.has_nulls), 0),
            false => (0, self.span + 1),
        };
        let nulls = array.nulls();
        for_each_rank(array, |row, rank| {
            let above = rank.wrapping_sub(self.least) as u128;
            let place = if self.options.descending { self.span.wrapping_sub(above) } else { above };
            let is_null = nulls.is_some_and(|nulls| nulls.is_null(row));
            keys[row] =
                keys[row] << bits | K::of(if is_null { null } else { place.wrapping_add(first) });
        });
    }
}

trait Key:
    Copy
    + Ord
    + Send
    + Shl<u32, Output = Self>
    + Shr<u32, Output = Self>
    + BitOr<Output = Self>
    + 'static
{
    fn of(number: u128) -> Self;
    fn low_bits(self) -> u32;
}

macro_rules! keys {
    ($($word:ty),*) => {$(
        impl Key for $word {
            fn of(number: u128) -> Self {
                number as Self
            }

            fn low_bits(self) -> u32 {
                self as u32
            }
        }
    )*};
}
keys!(u64, u128);

/// The rows in order, or the same batches back if their keys take too many bits.
pub(crate) async fn sort_packed(
    schema: SchemaRef,
    batches: Vec<RecordBatch>,
    (order, first_rows): (&LexOrdering, Option<FirstRows>),
    batch_rows: usize,
) -> Result<Result<BoxStream<'static, Result<RecordBatch>>, Vec<RecordBatch>>> {
    let rows: usize = batches.iter().map(RecordBatch::num_rows).sum();
    if rows == 0 {
        return Ok(Ok(stream::empty().boxed()));
    }
    let mut fields = Vec::new();
    for key in order {
        let arrays =
            batches.iter().map(|batch| key.expr.evaluate(batch)?.into_array(batch.num_rows()));
        let mut arrays = arrays.collect::<Result<Vec<_>>>()?;
        if arrays[0].data_type().is_string() {
            let Some(ranks) = text_ranks(&arrays).await else { return Ok(Err(batches)) };
            arrays = ranks;
        }
        fields.push(Field::of(arrays, key.options));
        yield_now().await;
    }
    let row_bits = rows.ilog2() + 1;
    let positions = match fields.iter().map(Field::bits).sum::<u32>() + row_bits {
        _ if row_bits >= u32::BITS => return Ok(Err(batches)),
        0..=64 => in_order::<u64>(fields, row_bits, first_rows, batch_rows).await,
        65..=128 => in_order::<u128>(fields, row_bits, first_rows, batch_rows).await,
        _ => return Ok(Err(batches)),
    };
    // One column at a time, so that only that is held twice.
    let mut parts = vec![Vec::new(); schema.fields().len()];
    for batch in batches {
        parts
            .iter_mut()
            .zip(batch.columns())
            .for_each(|(parts, part)| parts.push(Arc::clone(part)));
    }
    let mut columns = Vec::new();
    for parts in parts {
        columns.push(concat(&Vec::from_iter(parts.iter().map(AsRef::as_ref)))?);
        yield_now().await;
    }
    let gather = move |rows: UInt32Array| {
        let columns = columns.iter().map(|column| {
            let taken = take(column, &rows, None)?;
            // Otherwise each batch would hold on to all texts.
            let texts = taken.as_string_view_opt().filter(|own| !own.data_buffers().is_empty());
            Ok(texts.map(|own| Arc::new(own.gc()) as ArrayRef).unwrap_or(taken))
        });
        let columns = columns.collect::<Result<_>>();
        std::future::ready(columns.and_then(|all| Ok(batch_of(&schema, all, rows.len())?)))
    };
    Ok(Ok(positions.map(Ok).and_then(gather).boxed()))
}

/// The rows' positions in their order, a batch at a time.
async fn in_order<K: Key>(
    fields: Vec<Field>,
    row_bits: u32,
    first_rows: Option<FirstRows>,
    batch_rows: usize,
) -> BoxStream<'static, UInt32Array> {
    let lengths = Vec::from_iter(fields[0].arrays.iter().map(|array| array.len()));
    let mut keys = Vec::with_capacity(lengths.iter().sum());
    for (batch, length) in lengths.into_iter().enumerate() {
        let start = keys.len();
        keys.resize(start + length, K::of(0));
        fields.iter().for_each(|field| field.append(batch, &mut keys[start..]));
        keys[start..]
            .iter_mut()
            .zip(start..)
            .for_each(|(key, row)| *key = *key << row_bits | K::of(row as u128));
        tokio::task::coop::consume_budget().await;
    }
    let filter = first_rows.map(|first| {
        let order_bits: u32 = fields[first.group_keys..].iter().map(Field::bits).sum();
        let (mut passes, mut last) = (first.counter(), None);
        move |key: &&K| {
            let peers = **key >> row_bits;
            let (own, before) =
                ((peers >> order_bits, peers), last.replace((peers >> order_bits, peers)));
            passes(before.is_none_or(|(group, _)| group != own.0), before != Some(own))
        }
    });
    let sorter = Sorter { unsorted: vec![keys.len()], keys, given: 0, sorted: 0 };
    let next = move |(mut sorter, mut filter): (Sorter<K>, Option<_>)| async move {
        let (mut positions, position) =
            (Vec::new(), |key: &K| key.low_bits() & ((1 << row_bits) - 1));
        while positions.len() < batch_rows.div_ceil(2)
            && let Some(keys) = sorter.next(batch_rows - positions.len()).await
        {
            match &mut filter {
                Some(passes) => {
                    positions.extend(sorter.keys[keys].iter().filter(passes).map(position))
                }
                None => positions.extend(sorter.keys[keys].iter().map(position)),
            }
        }
        (!positions.is_empty()).then(|| (positions.into(), (sorter, filter)))
    };
    stream::unfold((sorter, filter), next).boxed()
}

/// A quicksort that goes only as far as its reader has come. No two keys are equal.
struct Sorter<K> {
    keys: Vec<K>,
    given: usize,
    sorted: usize,
    /// The ends of the stretches that are in place but not in order, the last first.
    unsorted: Vec<usize>,
}

impl<K: Key> Sorter<K> {
    async fn next(&mut self, rows: usize) -> Option<Range<usize>> {
        let end = self.keys.len().min(self.given + rows);
        while self.sorted < end {
            let keys = &mut self.keys[self.sorted..*self.unsorted.last()?];
            if keys.len() <= SORTED_AT_ONCE || keys.is_sorted() {
                // This one merges the runs that a slab of sorted streams has.
                keys.sort();
                self.sorted = self.unsorted.pop()?;
            } else {
                self.unsorted.push(self.sorted + split(keys));
                yield_now().await;
            }
        }
        Some(std::mem::replace(&mut self.given, end)..end).filter(|keys| !keys.is_empty())
    }
}

/// Moves about the lesser half to the front, and tells how many those are.
fn split<K: Key>(keys: &mut [K]) -> usize {
    const SAMPLED: usize = 63;
    let mut sample = Vec::from_iter(keys.iter().step_by(keys.len() / SAMPLED).copied());
    let (pivot, mut lesser) = (*sample.select_nth_unstable(SAMPLED / 2).1, 0);
    for at in 0..keys.len() {
        let is_lesser = keys[at] < pivot;
        keys.swap(lesser, at);
        lesser += usize::from(is_lesser);
    }
    lesser
}
