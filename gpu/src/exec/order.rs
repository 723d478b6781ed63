//! Finds the order of a batch's rows. Texts, few rows and top-k take a stable merge sort, in which each
//! merge keeps only its first k entries. The rest take the radix sort.

use super::Runner;
use crate::codegen::value::Value;
use crate::column::{Batch, Column, Encoding};
use crate::error::Result;
use crate::ir::SortKey;
use crate::runtime::{Arg, Buffer, GROUP_SIZE};

/// The entries that one work item merges, as `library.cl` has it.
const MERGE_STEP: usize = 8;

/// The directions of the words of a row's sort key that one column gives, as `library.cl` has them.
fn directions(column: &Column, key: &SortKey) -> Vec<i8> {
    let rest = match &column.encoding {
        Encoding::Text(_) => Some(if key.descending { -1 } else { 1 }),
        encoding => (encoding.width() == 16).then_some(0),
    };
    [Some(0), column.nulls.as_ref().map(|_| 0), rest].into_iter().flatten().collect()
}

/// The most bytes that ordering takes for each row.
pub(super) fn order_bytes_per_row(keys: usize) -> usize {
    24 + 16 * keys
}

impl Runner<'_> {
    /// The columns of the keys, with all texts in one heap, and that heap.
    fn sort_keys(&self, batch: &Batch, keys: &[SortKey]) -> Result<(Vec<Column>, Option<Buffer>)> {
        let mut columns: Vec<_> =
            keys.iter().map(|key| batch.columns[key.column].clone()).collect();
        let is_text = |column: &&mut Column| matches!(column.encoding, Encoding::Text(_));
        let texts: Vec<&mut Column> = columns.iter_mut().filter(is_text).collect();
        if texts.len() > 1 {
            let compact = texts.iter().map(|column| self.compact_column(column, batch.rows));
            let compact = compact.map(|column| Ok(Value::scan(&column?)));
            let values = self.with_one_encoding(&compact.collect::<Result<Vec<_>>>()?)?;
            let stored = self.store_all(&values, 0..batch.rows)?;
            texts.into_iter().zip(stored.columns).for_each(|(column, moved)| *column = moved);
        }
        let heap = columns.iter().find_map(|column| column.heap().cloned());
        Ok((columns, heap))
    }

    /// The first `limit` rows of the batch in sorted order.
    pub fn order(&self, batch: &Batch, keys: &[SortKey], limit: usize) -> Result<Buffer> {
        /// A merge that keeps fewer takes fewer passes than most keys have bytes.
        const SHORT_TOP: usize = 256;
        let has_text = keys.iter().any(|key| batch.columns[key.column].heap().is_some());
        match batch.rows >= self.profile().many_rows && limit > SHORT_TOP && !has_text {
            true => self.radix_order(&batch.columns, keys, batch.rows),
            false => self.merge_order(batch, keys, limit),
        }
    }

    fn merge_order(&self, batch: &Batch, keys: &[SortKey], limit: usize) -> Result<Buffer> {
        let (columns, heap) = self.sort_keys(batch, keys)?;
        let by_key: Vec<_> = columns.iter().zip(keys).map(|(c, key)| directions(c, key)).collect();
        let directions = by_key.concat();
        let (mut count, width) = (batch.rows, directions.len() - 1);
        let mut from = [self.alloc(count * 8)?, self.alloc(count * 4)?];
        let mut to = [self.alloc(count * 8)?, self.alloc(count * 4)?];
        let tie_words = self.alloc(count * width * 8)?;
        let heap = Arg::Buffer(heap.unwrap_or_else(|| self.status.clone()));

        let mut first = 0;
        for ((column, key), words) in columns.iter().zip(keys).zip(&by_key) {
            let kind = match column.encoding {
                Encoding::Float32 | Encoding::Float64 => 1,
                Encoding::Text(_) => 2,
                _ => 0,
            };
            let arguments = [
                Arg::Buffer(column.values.clone()),
                Arg::I32(column.encoding.width() as i32),
                Arg::I32(kind),
                heap.clone(),
                Arg::Buffer(column.nulls.as_ref().unwrap_or(&column.values).clone()),
                Arg::I32(column.nulls.is_some().into()),
                Arg::I32(key.descending.into()),
                Arg::I32(key.nulls_first.into()),
                Arg::I32(first),
                Arg::Buffer(from[0].clone()),
                Arg::Buffer(from[1].clone()),
                Arg::Buffer(tie_words.clone()),
                Arg::I32(width as i32),
            ];
            self.launch_library("sort_words", count, &arguments, self.groups_for(count))?;
            first += words.len() as i32;
        }

        let directions = Arg::Buffer(self.upload(&directions[1..])?);
        let ties = [Arg::Buffer(tie_words), directions, Arg::I32(width as i32), heap];
        let mut run = 1;
        while count > run {
            let (pairs, merged) = (count.div_ceil(2 * run), (2 * run).min(limit).min(count));
            let sizes = [Arg::I32(run as i32), Arg::I32(merged as i32)];
            let [source, target] = [&from, &to].map(|pair| pair.clone().map(Arg::Buffer));
            let groups = (pairs * merged.div_ceil(MERGE_STEP)).div_ceil(GROUP_SIZE);
            let arguments = [&sizes[..], &source, &ties, &target].concat();
            self.launch_library("merge_runs", count, &arguments, groups)?;
            count = (pairs - 1) * merged + merged.min(count - (pairs - 1) * 2 * run);
            run = merged;
            std::mem::swap(&mut from, &mut to);
        }
        let [_, rows] = from;
        Ok(rows)
    }
}
