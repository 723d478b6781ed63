//! A stable merge sort. For top-k, each merge keeps only its first k entries.

use super::pile::Pile;
use super::{Consumer, Pipeline, Runner};
use crate::codegen::GROUP_SIZE;
use crate::column::{Batch, Encoding};
use crate::error::Result;
use crate::ir::{Sort, SortKey};
use crate::runtime::{Arg, Buffer};
use crate::value::{CType, Cost, Value};

/// The entries that one work item merges, as `library.cl` has it.
const MERGE_STEP: usize = 8;

/// Part of a row's sort key: a signed number or, if `direction` is not zero, a text.
struct Word {
    value: Value,
    direction: i8,
}

fn words_of(value: &Value, key: &SortKey) -> Vec<Word> {
    let word = |template: &'static str, of: &Value| Value::word(Cost::Cheap, template, &[of]);
    let directed = |number: Value| if key.descending { word("~$0", &number) } else { number };
    let number = |value: Value| Word { value, direction: 0 };
    let (leading, tie_breaker) = match &value.encoding {
        Encoding::Float32 | Encoding::Float64 => (value.float_rank(), None),
        Encoding::Text(_) => {
            let direction = if key.descending { -1 } else { 1 };
            (value.text_rank(), Some(Word { value: value.known(), direction }))
        }
        encoding if CType::of(encoding) == CType::Wide => {
            let low = directed(word("(long)$0.x ^ LONG_MIN", value));
            (word("(long)$0.y", value), Some(number(low.known())))
        }
        _ => (word("$0", &value.to(CType::Long)), None),
    };
    let mut words = vec![number(directed(leading))];
    if value.nullable {
        // A null takes an extreme of the leading word, and its flag settles a tie with a value.
        let (extreme, flag) = match key.nulls_first {
            true => (i64::MIN, value.is_not_null()),
            false => (i64::MAX, value.is_null()),
        };
        words[0].value =
            value.is_null().choose(&Value::constant(extreme.into()), &words[0].value.known());
        words.push(number(flag));
    }
    words.extend(tie_breaker);
    words
}

impl Runner<'_> {
    pub fn sort(&self, sort: &Sort, consume: Consumer) -> Result<bool> {
        let limit = sort.limit.unwrap_or(usize::MAX);
        if limit == 0 {
            return Ok(true);
        }
        let mut pile = Pile::new(self, &sort.input.types, 24 + 16 * sort.keys.len());
        let mut keep_the_best = |pile: &mut Pile| {
            if sort.limit.is_some() {
                let best = self.sorted(pile.take()?, &sort.keys, limit)?;
                pile.push(self.compact(self.store_all(&best.columns, best.rows)?)?)?;
            }
            if sort.limit.is_none() || pile.is_half_full() {
                Err(self.does_not_fit())
            } else {
                Ok(true)
            }
        };
        self.stream(&sort.input, Vec::new(), &mut |rows| pile.add(&rows, &mut keep_the_best))?;
        if pile.is_empty() {
            return Ok(true);
        }
        consume(self.sorted(pile.take()?, &sort.keys, limit)?)
    }

    fn sorted(&self, batch: Batch, keys: &[SortKey], limit: usize) -> Result<Pipeline> {
        let order = self.order(&batch, keys, limit)?;
        let row =
            Value::index(Cost::Cheap, "$0[$1]", &[&Value::input(&order, "int"), &Value::row()]);
        let columns = batch.columns.iter().map(|column| Value::gather(column, &row)).collect();
        Ok(Pipeline::new(batch.rows.min(limit), columns))
    }

    /// The values of the keys, with all texts in one heap, and that heap.
    fn sort_keys(&self, batch: &Batch, keys: &[SortKey]) -> Result<(Vec<Value>, Option<Buffer>)> {
        let columns: Vec<_> = keys.iter().map(|key| &batch.columns[key.column]).collect();
        let mut values: Vec<Value> = columns.iter().map(|column| Value::scan(column)).collect();
        let texts: Vec<usize> = (0..keys.len())
            .filter(|&key| matches!(columns[key].encoding, Encoding::Text(_)))
            .collect();
        if texts.len() > 1 {
            let compact = texts.iter().map(|&key| self.compact_column(columns[key], batch.rows));
            let compact =
                compact.map(|column| Ok(Value::scan(&column?))).collect::<Result<Vec<_>>>()?;
            for (&key, value) in texts.iter().zip(self.with_one_encoding(&compact)?) {
                values[key] = value;
            }
        }
        let heap = values.iter().find_map(|value| match &value.encoding {
            Encoding::Text(heap) => Some(heap.clone()),
            _ => None,
        });
        Ok((values, heap))
    }

    /// The first `limit` rows of the batch in sorted order.
    fn order(&self, batch: &Batch, keys: &[SortKey], limit: usize) -> Result<Buffer> {
        let (values, heap) = self.sort_keys(batch, keys)?;
        let words: Vec<Word> =
            values.iter().zip(keys).flat_map(|(v, key)| words_of(v, key)).collect();
        let (mut count, width) = (batch.rows, words.len() - 1);
        let mut from = [self.alloc(count * 8)?, self.alloc(count * 4)?];
        let mut to = [self.alloc(count * 8)?, self.alloc(count * 4)?];
        let tie_words = self.alloc(count * width * 8)?;

        let (mut pipeline, row) = (Pipeline::new(count, Vec::new()), Value::row());
        let (first, ties) = (Value::output(&from[0], "long"), Value::output(&tie_words, "long"));
        pipeline.effect(Value::effect("$0[$1] = $2", &[&first, &row, &words[0].value]));
        pipeline.effect(Value::effect("$0[$1] = $1", &[&Value::output(&from[1], "int"), &row]));
        for (at, word) in words[1..].iter().enumerate() {
            let store = format!("$0[(long)$1 * {width} + {at}] = $2");
            pipeline.effect(Value::effect(store, &[&ties, &row, &word.value]));
        }
        self.run_steps(&pipeline)?;

        let directions: Vec<i8> = words[1..].iter().map(|word| word.direction).collect();
        let ties = [
            Arg::Buffer(tie_words.clone()),
            Arg::Buffer(self.upload(&directions)?),
            Arg::I32(width as i32),
            Arg::Buffer(heap.unwrap_or(tie_words)),
        ];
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
