//! Tests of single columns that spare a scan the rows which an operator above would drop anyway.
//!
//! That operator still decides, so any test may be left out: when it fails, or drops too few rows.

use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use arrow::array::{Array, ArrayRef, AsArray, RecordBatch, new_null_array};
use arrow::datatypes::DataType;
use datafusion::common::Result;
use datafusion::physical_expr::PhysicalExprRef;

use super::chunk::{Chunk, Rows};
use super::key_set::{KeySet, KeySource};
use crate::sort::FirstRows;

/// Values are tested so many at a time, which keeps them in the processor's cache.
const STEP: usize = 8192;
/// A test that has passed this share of so many rows is tried only now and then.
const USELESS_SHARE: f64 = 0.75;
/// A condition on numbers is cheap, and any row that it drops here spares the filter a copy of its batch.
const USELESS_SHARE_OF_NUMBERS: f64 = 0.999;
const TELLING_ROWS: usize = 100_000;
const RETRY_EVERY: usize = 32;

#[derive(Clone)]
pub(super) enum Test {
    /// Over a batch of the one column.
    Condition(PhysicalExprRef),
    Keys(Arc<KeySource>),
    /// For the sort beneath a window. It is of no one column.
    FirstRows(FirstRows),
}

/// A test of the column at some place in an operator's output.
#[derive(Clone)]
pub(crate) struct Sieve {
    pub(super) column: usize,
    pub(super) test: Test,
}

impl Sieve {
    pub fn of_keys(column: usize, keys: Arc<KeySet>) -> Self {
        Self { column, test: Test::Keys(KeySource::known(keys)) }
    }

    /// Drops every row whose key is known to be missing.
    pub fn apply(&self, batch: RecordBatch) -> Result<RecordBatch> {
        let Test::Keys(source) = &self.test else { return Ok(batch) };
        source.set().map_or_else(|| Ok(batch.clone()), |keys| keys.sift(&batch, self.column))
    }
}

/// A sieve at work in one scan.
pub(super) struct Sifting {
    pub sieve: Sieve,
    tested: AtomicUsize,
    passed: AtomicUsize,
    turns: AtomicUsize,
    useless_share: f64,
}

enum Ready<'a> {
    Condition(&'a PhysicalExprRef),
    Keys(Arc<KeySet>),
}

impl Ready<'_> {
    fn flags(&self, values: ArrayRef) -> Option<Vec<bool>> {
        match self {
            Self::Keys(keys) => Some(keys.contains(&values)),
            Self::Condition(condition) => {
                let batch =
                    RecordBatch::try_from_iter_with_nullable([("value", values, true)]).ok()?;
                let truths = condition.evaluate(&batch).ok()?.into_array(batch.num_rows()).ok()?;
                let truths = truths.as_boolean_opt()?;
                let known = truths.nulls().map(|nulls| nulls.inner() & truths.values());
                Some(known.as_ref().unwrap_or(truths.values()).iter().collect())
            }
        }
    }

    fn flag_of_null(&self, chunk: &Chunk) -> Option<bool> {
        match self {
            Self::Keys(_) => Some(false),
            Self::Condition(_) => Some(self.flags(new_null_array(&chunk.data_type, 1))?[0]),
        }
    }
}

impl Sifting {
    pub fn new(sieve: Sieve, column: &DataType) -> Self {
        let is_cheap = matches!(sieve.test, Test::Condition(_)) && column.is_primitive();
        let useless_share = if is_cheap { USELESS_SHARE_OF_NUMBERS } else { USELESS_SHARE };
        let (tested, passed, turns) = Default::default();
        Self { sieve, tested, passed, turns, useless_share }
    }

    /// The share of the rows that have passed so far.
    pub fn share(&self) -> f64 {
        self.passed.load(Relaxed) as f64 / (self.tested.load(Relaxed) + 1) as f64
    }

    pub fn is_worthwhile(&self) -> bool {
        let is_useless =
            self.tested.load(Relaxed) >= TELLING_ROWS && self.share() > self.useless_share;
        let is_due =
            !is_useless || self.turns.fetch_add(1, Relaxed) % RETRY_EVERY == RETRY_EVERY - 1;
        is_due && self.ready().is_some()
    }

    fn ready(&self) -> Option<Ready<'_>> {
        match &self.sieve.test {
            Test::Condition(condition) => Some(Ready::Condition(condition)),
            Test::Keys(source) => source.set().map(Ready::Keys),
            Test::FirstRows(_) => None,
        }
    }

    /// The rows that pass, unless the test cannot be made.
    pub fn sift(&self, chunk: &Chunk, rows: &Rows) -> Option<Vec<u32>> {
        let test = self.ready()?;
        let dictionary = (2 * chunk.entries() <= rows.len()).then(|| chunk.dictionary()).flatten();
        let by_entry = match dictionary {
            Some(entries) => Some((test.flags(entries)?, test.flag_of_null(chunk)?)),
            None => None,
        };
        let (mut passed, mut buffer) = (Vec::new(), vec![0; STEP]);
        for part in (0..rows.len()).step_by(STEP).map(|start| rows.part(start, STEP)) {
            let flags = match &by_entry {
                Some((of_entries, of_null)) => chunk.flags(of_entries, *of_null, &part),
                None => test.flags(chunk.view(&part))?,
            };
            let mut count = 0;
            let mut keep = |(row, &passes): (u32, &bool)| {
                buffer[count] = row;
                count += usize::from(passes);
            };
            match part {
                Rows::All(range) => (range.start as u32..).zip(&flags).for_each(&mut keep),
                Rows::Listed(listed) => listed.iter().copied().zip(&flags).for_each(&mut keep),
            }
            passed.extend_from_slice(&buffer[..count]);
        }
        self.tested.fetch_add(rows.len(), Relaxed);
        self.passed.fetch_add(passed.len(), Relaxed);
        Some(passed)
    }
}
