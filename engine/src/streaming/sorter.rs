//! Sorts a mapper's output by reducer and key, within a fixed amount of memory.

use std::rc::Rc;

use bytes::Bytes;

use super::fields::{Fields, lines};
use super::records::{Record, compare, merge};
use super::spec::Spec;
use crate::steps::{BLOCK_BYTES, Block, Items, Scope, Spill, SpilledRun};

/// A larger sort gains nothing, and places in it must fit 32 bits.
const MAX_BYTES: usize = 256 << 20;

#[derive(Clone, Copy)]
struct Entry {
    prefix: u64,
    at: u32,
    reducer: u32,
}

#[derive(Default)]
struct Buffer {
    records: Vec<u8>,
    entries: Vec<Entry>,
}

impl Buffer {
    fn add(&mut self, text: &[u8], fields: &Fields, spec: &Spec) {
        let mut rank = Vec::new();
        for (key, value) in lines(text).map(|line| fields.split(line)) {
            let (at, reducer) = (self.records.len(), spec.partitioner.of(key, spec.reducers));
            rank.clear();
            spec.order.write_rank(key, &mut rank);
            Record::write(&mut self.records, [&rank, key, value]);
            let prefix = Record::read(&self.records[at..]).prefix();
            self.entries.push(Entry { prefix, at: at as u32, reducer: reducer as u32 });
        }
    }

    fn sorted(self) -> impl Iterator<Item = Block> {
        let Self { records, mut entries } = self;
        let record = |entry: &Entry| Record::read(&records[entry.at as usize..]);
        entries.sort_unstable_by_key(|entry| (entry.reducer, entry.prefix));
        for alike in entries.chunk_by_mut(|a, b| (a.reducer, a.prefix) == (b.reducer, b.prefix)) {
            alike.sort_unstable_by(|a, b| compare((a.prefix, b.prefix), || [record(a), record(b)]));
        }
        let mut entries = entries.into_iter().peekable();
        std::iter::from_fn(move || {
            let (reducer, mut block) = (entries.peek()?.reducer, Vec::new());
            while let Some(entry) =
                entries.next_if(|entry| entry.reducer == reducer && block.len() < BLOCK_BYTES)
            {
                block.extend_from_slice(Record::read(&records[entry.at as usize..]).bytes);
            }
            Some((reducer as usize, Bytes::copy_from_slice(&block)))
        })
    }
}

/// From blocks of lines to one sorted run of records for each reducer.
pub(super) fn sort(
    text: Items<Bytes>,
    fields: &Fields,
    spec: &Spec,
    scope: &Rc<Scope>,
) -> Items<Block> {
    let (mut buffer, mut spilled) = (Buffer::default(), None);
    for block in text {
        buffer.add(&block, fields, spec);
        if buffer.records.len() + size_of_val(&buffer.entries[..])
            > scope.setup.allowance.min(MAX_BYTES)
        {
            let all = spilled.get_or_insert_with(|| Spilled::new(spec.reducers, scope));
            all.add(std::mem::take(&mut buffer));
        }
    }
    let Some(mut spilled) = spilled else { return Box::new(buffer.sorted()) };
    spilled.add(buffer);
    let (Spilled { file, runs }, scope) = (spilled, Rc::clone(scope));
    Box::new(runs.into_iter().enumerate().flat_map(move |(reducer, runs)| {
        let runs = runs.into_iter().map(|run| file.read(run)).collect();
        merge(runs, &scope).map(move |block| (reducer, block))
    }))
}

struct Spilled {
    file: Rc<Spill>,
    /// By reducer.
    runs: Vec<Vec<SpilledRun>>,
}

impl Spilled {
    fn new(reducers: usize, scope: &Rc<Scope>) -> Self {
        Self { file: Spill::new(scope), runs: vec![Vec::new(); reducers] }
    }

    fn add(&mut self, buffer: Buffer) {
        let mut fresh = vec![SpilledRun::new(); self.runs.len()];
        buffer.sorted().for_each(|(reducer, block)| fresh[reducer].push(self.file.write(&block)));
        self.runs.iter_mut().zip(fresh).for_each(|(runs, run)| runs.push(run));
    }
}
