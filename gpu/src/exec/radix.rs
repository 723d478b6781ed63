//! A stable radix sort, for many rows whose keys have a fixed width. See `radix.cl`.
//!
//! The keys are packed into words, with as many bits for each as its range needs. The rows are sorted
//! by the last word first, and by eight bits in each pass.

use super::Runner;
use crate::codegen;
use crate::codegen::value::Value;
use crate::column::Column;
use crate::error::Result;
use crate::ir::SortKey;
use crate::runtime::{Arg, Buffer, GROUP_SIZE};

const DIGIT_BITS: usize = 8;
const DIGITS: usize = 1 << DIGIT_BITS;

/// The first 64 bits of some fields, as one word.
pub(super) fn packed(fields: &[(Value, u32)]) -> Value {
    let (mut word, mut room) = (Value::word_argument(0), u64::BITS);
    for (field, bits) in fields {
        if room > 0 {
            word = word.append_field(field, *bits, room.min(*bits));
            room -= room.min(*bits);
        }
    }
    word
}

/// Each word with its number of bits, the least significant first.
fn words(mut fields: &[(Value, u32)]) -> Vec<(Value, u32)> {
    let mut words = Vec::new();
    while !fields.is_empty() {
        let bits_from = |first: usize| fields[first..].iter().map(|(_, bits)| bits).sum::<u32>();
        let first = (0..fields.len()).find(|&first| bits_from(first) <= u64::BITS).unwrap_or(0);
        words.push((packed(&fields[first..]), bits_from(first)));
        fields = &fields[..first];
    }
    words
}

impl Runner<'_> {
    /// The list of `count` rows in sorted order. `keys` refer to `columns`.
    pub fn radix_order(
        &self,
        columns: &[Column],
        keys: &[SortKey],
        count: usize,
    ) -> Result<Buffer> {
        let fields_at = |row: &Value| {
            let fields = |key: &SortKey| Value::gather(&columns[key.column], row).key_fields(key);
            Vec::from_iter(keys.iter().flat_map(fields))
        };
        let mut from = [self.alloc(count * 8)?, self.alloc(count * 4)?];
        let mut to = [self.alloc(count * 8)?, self.alloc(count * 4)?];
        let row = Value::row();
        for number in 0..words(&fields_at(&row)).len() {
            let listed = if number == 0 { row.clone() } else { row.listed_in(&from[1]) };
            let (word, bits) = words(&fields_at(&listed)).swap_remove(number);
            let start = (number == 0).then(|| row.set_in_list(&from[1], &row));
            self.for_each_row(count, [word.set_word(&from[0])].into_iter().chain(start))?;
            for shift in (0..bits as i32).step_by(DIGIT_BITS) {
                self.radix_pass(&from, &to, count, shift)?;
                std::mem::swap(&mut from, &mut to);
            }
        }
        let [_, rows] = from;
        Ok(rows)
    }

    /// `from` and `to` are the words and their rows.
    fn radix_pass(
        &self,
        from: &[Buffer; 2],
        to: &[Buffer; 2],
        count: usize,
        shift: i32,
    ) -> Result<()> {
        let compiled = self.target.compile(codegen::RADIX)?;
        let most_groups = 8 * self.profile().limits.compute_units;
        let span = count.div_ceil(most_groups).next_multiple_of(GROUP_SIZE);
        let groups = count.div_ceil(span);
        let counts = Arg::Buffer(self.alloc(groups * DIGITS * 4)?);
        let totals = Arg::Buffer(self.alloc(DIGITS * 4)?);
        let [[keys, rows], to] = [from, to].map(|pair| pair.clone().map(Arg::Buffer));
        let (start, shift) =
            ([Arg::I32(count as i32), Arg::I32(span as i32), keys], Arg::I32(shift));

        let arguments = [&start[..], &[shift.clone(), counts.clone()]].concat();
        self.enqueue(&compiled, "count_digits", &arguments, groups, count)?;
        let arguments = [Arg::I32(groups as i32), counts.clone(), totals.clone()];
        self.enqueue(&compiled, "sum_counts", &arguments, DIGITS, groups)?;
        let arguments = [&start[..], &[rows, shift, counts, totals], &to].concat();
        self.enqueue(&compiled, "place_entries", &arguments, groups, count)
    }
}
