//! Rows in the order of a window, and where their frames start and end.

use std::cell::OnceCell;

use super::{Pipeline, Runner};
use crate::codegen::value::{Value, all_same};
use crate::column::{Batch, Column, MAX_BATCH_ROWS};
use crate::error::Result;
use crate::ir::{Comparison, Edge, Frame, SortKey};
use crate::runtime::Buffer;

/// The stretches of neighbouring rows that have the same keys.
struct Runs {
    /// The number of the run at each position and at the end.
    numbers: Buffer,
    /// The position at which each run starts, and at which the last ends.
    starts: Buffer,
}

impl Runs {
    fn number_at(&self, position: &Value) -> Value {
        position.look_up(&self.numbers).as_position()
    }

    /// The start of the current row's run, or of the next.
    fn edge(&self, is_end: bool) -> Value {
        let number = self.number_at(&Value::row());
        if is_end { number.successor() } else { number }.listed_in(&self.starts)
    }
}

/// The current row of a kernel is a position in their order.
pub(super) struct Frames<'a> {
    runner: &'a Runner<'a>,
    pub batch: Batch,
    /// The row at each position, unless there are no keys.
    order: Option<Buffer>,
    /// Those of the partition, and then those of the order.
    keys: Vec<SortKey>,
    partition_keys: usize,
    partitions: OnceCell<Runs>,
    peers: OnceCell<Runs>,
}

fn distance(rows: i64) -> Value {
    let most = MAX_BATCH_ROWS as i128;
    Value::argument(i128::from(rows).clamp(-most - 1, most))
}

impl<'a> Frames<'a> {
    pub fn sort(
        runner: &'a Runner<'a>,
        batch: Batch,
        partition: &[usize],
        order: &[SortKey],
    ) -> Result<Self> {
        let ascending = |&column| SortKey { column, descending: false, nulls_first: false };
        let keys = Vec::from_iter(partition.iter().map(ascending).chain(order.iter().copied()));
        let order = (!keys.is_empty()).then(|| runner.order(&batch, &keys, usize::MAX));
        let (order, (partitions, peers)) = (order.transpose()?, Default::default());
        Ok(Self { runner, batch, order, keys, partition_keys: partition.len(), partitions, peers })
    }

    /// The row of the batch at a position.
    pub fn row_at(&self, position: &Value) -> Value {
        self.order.as_ref().map_or_else(|| position.clone(), |order| position.listed_in(order))
    }

    pub fn value_at(&self, column: usize, position: &Value) -> Value {
        Value::gather(&self.batch.columns[column], &self.row_at(position))
    }

    /// The first `width` columns in sorted order.
    pub fn rows(&self, width: usize) -> Pipeline {
        let row = self.row_at(&Value::row());
        let value = |column: &Column| Value::gather(column, &row);
        Pipeline::new(self.batch.rows, self.batch.columns[..width].iter().map(value).collect())
    }

    fn runs<'r>(&self, known: &'r OnceCell<Runs>, keys: &[SortKey]) -> Result<&'r Runs> {
        if let Some(runs) = known.get() {
            return Ok(runs);
        }
        let (runner, rows, row) = (self.runner, self.batch.rows, Value::row());
        let keys_at = |position: &Value| {
            let row = self.row_at(position);
            let value = |key: &SortKey| Value::gather(&self.batch.columns[key.column], &row);
            Vec::from_iter(keys.iter().map(value))
        };
        let next = row.successor();
        let is_last = next.compare(Comparison::Equal, &Value::position_argument(rows));
        let ends_run = is_last.or(&all_same(&keys_at(&row), &keys_at(&next)).not());
        let numbers = runner.sums_before(&ends_run, rows)?;
        let runs = Runs { numbers, starts: runner.zeros((rows + 1) * 4)? };
        let later = runs.number_at(&next);
        let started = later.null_if(&later.compare(Comparison::Equal, &runs.number_at(&row)));
        runner.for_each_row(rows, [started.set_in_list(&runs.starts, &next)])?;
        Ok(known.get_or_init(|| runs))
    }

    fn peers(&self) -> Result<&Runs> {
        self.runs(&self.peers, &self.keys)
    }

    /// The first position of the current row's partition, and the one after its last.
    fn partition(&self) -> Result<[Value; 2]> {
        if self.partition_keys == 0 {
            return Ok([0, self.batch.rows].map(|end| Value::position_argument(end).as_position()));
        }
        let runs = self.runs(&self.partitions, &self.keys[..self.partition_keys])?;
        Ok([runs.edge(false), runs.edge(true)])
    }

    pub fn dense_rank(&self) -> Result<Value> {
        let (peers, [start, _]) = (self.peers()?, self.partition()?);
        Ok(peers
            .number_at(&Value::row())
            .subtract(&peers.number_at(&start))
            .successor()
            .as_position())
    }

    /// The same two positions for a frame. The second is never before the first.
    pub fn ends(&self, Frame(start, end): Frame) -> Result<[Value; 2]> {
        let partition = self.partition()?;
        let from = self.edge(start, false, &partition)?.as_position();
        let to = self.edge(end, true, &partition)?.between(&from, &partition[1]).as_position();
        Ok([from, to])
    }

    fn edge(
        &self,
        edge: Edge,
        is_end: bool,
        partition @ [start, end]: &[Value; 2],
    ) -> Result<Value> {
        let past = |steps: i64| distance(steps.saturating_add(is_end.into()));
        Ok(match edge {
            Edge::Partition => partition[usize::from(is_end)].clone(),
            Edge::Rows(rows) => Value::row().add(&past(rows)).between(start, end),
            Edge::Groups(groups) => {
                let peers = self.peers()?;
                let number = peers.number_at(&Value::row()).add(&past(groups));
                let number = number.between(&peers.number_at(start), &peers.number_at(end));
                number.as_position().listed_in(&peers.starts)
            }
            Edge::Key(column) => {
                let (key, bound) =
                    (self.keys[self.partition_keys], self.value_at(column, &Value::row()));
                let comparison = match (key.descending, is_end) {
                    (false, false) => Comparison::Less,
                    (false, true) => Comparison::LessOrEqual,
                    (true, false) => Comparison::Greater,
                    (true, true) => Comparison::GreaterOrEqual,
                };
                let found = Value::bisect(start, end, |position| {
                    let value = self.value_at(key.column, position);
                    let nulls_first = Value::argument(key.nulls_first.into());
                    value.is_null().choose(&nulls_first, &value.compare(comparison, &bound))
                });
                match bound.nullable {
                    true => bound.is_null().choose(&self.peers()?.edge(is_end), &found),
                    false => found,
                }
            }
        })
    }
}
