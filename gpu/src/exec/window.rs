//! Window functions. The rows are stored and put in order, and each frame is then a stretch of positions.
//!
//! A count or an exact sum over it is the difference of two running sums. Extremes and sums of floats
//! come from a tree, so that no value outside a frame can cost it digits.

use super::frames::Frames;
use super::group_table::GroupTable;
use super::key_filter::KeyFilter;
use super::lanes::{Lanes, capacity_for, needs_best_row};
use super::order::order_bytes_per_row;
use super::partition::Outcome;
use super::radix::packed;
use super::row_buffer::RowBuffer;
use super::tree::Tree;
use super::{Consumer, Pipeline, Runner};
use crate::codegen::LaneKind;
use crate::codegen::value::{TreeKind, Value};
use crate::column::{Batch, Column, Encoding};
use crate::error::Result;
use crate::ir::{Comparison, Measure, SortKey, Window, WindowFunction};
use crate::range::Range;

/// Keeping track of more first rows of each partition would take longer than sorting.
const MAX_TOP: usize = 128;

impl Runner<'_> {
    /// `filters` are on columns of the partition.
    pub fn window(
        &self,
        window: &Window,
        filters: Vec<KeyFilter>,
        consume: Consumer,
    ) -> Result<bool> {
        let row_overhead = order_bytes_per_row(window.order.len()) + 20 * window.calls.len();
        self.in_partitions(!window.partition.is_empty(), &mut |part| {
            let mut buffer = RowBuffer::new(self, &window.input.types, row_overhead);
            let fits = self.stream(&window.input, filters.clone(), &mut |mut rows| {
                self.restrict(&mut rows, &window.partition, part)?;
                buffer.add(&rows, &mut |_| Ok(false))
            })?;
            if !fits {
                return Ok(Outcome::TooLarge);
            }
            let more = buffer.is_empty() || consume(self.window_rows(window, buffer.take()?)?)?;
            Ok(Outcome::Done(more))
        })
    }

    fn window_rows(&self, window: &Window, mut batch: Batch) -> Result<Pipeline> {
        let (width, mut partition) = (batch.columns.len(), window.partition.clone());
        let keys = Vec::from_iter(partition.iter().map(|&key| batch.columns[key].clone()));
        let top = self.bind_all(&window.top, &[], None)?.pop();
        let top = top.and_then(|top| usize::try_from(top.range().max).ok());
        let top = top.filter(|top| (1..=MAX_TOP).contains(top) && !window.order.is_empty());
        let is_wide = keys.iter().any(|key| key.encoding.width() > 4 || keys.len() > 2);
        if batch.rows >= self.profile().many_rows && (is_wide || top.is_some()) {
            // Partitions may come in any order, and their numbers sort faster than their keys.
            let (numbers, count) =
                GroupTable::number_rows(self, &Batch { rows: batch.rows, columns: keys })?;
            batch.columns.push(numbers);
            partition = vec![width];
            if let Some(top) = top.filter(|top| count * top <= self.rows_in_share(8)) {
                batch = self.likely_top_rows(batch, &window.order, top, count)?;
            }
        }
        let frames = Frames::sort(self, batch, &partition, &window.order)?;
        let mut rows = frames.rows(width);
        let mut reductions = Reductions::new(self, &frames, window)?;
        for &(function, frame) in &window.calls {
            let ends = frames.ends(frame)?;
            rows.columns.push(match function {
                WindowFunction::Rows => length(&ends),
                WindowFunction::DenseRank => frames.dense_rank()?,
                WindowFunction::Reduce(_) => reductions.next(&ends),
                WindowFunction::CoMoment(y, x) => {
                    let tree = Tree::new(self, TreeKind::Moments, frames.batch.rows)?;
                    let leaf = rows.columns[y].set_moments(&rows.columns[x], &tree.nodes);
                    self.for_each_row(frames.batch.rows, [leaf])?;
                    tree.build(self).map(|()| tree.range(&ends))?
                }
                WindowFunction::Nth { column, position, skips_nulls } => {
                    let skipped =
                        Some(&rows.columns[column]).filter(|own| skips_nulls && own.nullable);
                    frames.value_at(column, &self.nth(&ends, position, skipped, frames.batch.rows)?)
                }
            });
        }
        Ok(rows)
    }

    /// Drops most rows that are past the first `top` groups of peers of their partition, without a
    /// sort. The last column numbers the `partitions`.
    fn likely_top_rows(
        &self,
        batch: Batch,
        order: &[SortKey],
        top: usize,
        partitions: usize,
    ) -> Result<Batch> {
        let mut rows = Pipeline::over(&batch);
        let fields = order.iter().flat_map(|key| rows.columns[key.column].key_fields(key));
        let word = packed(&Vec::from_iter(fields));
        let (cells, partition) =
            (self.zeros(partitions * top * 8)?, &rows.columns[batch.columns.len() - 1]);
        self.for_each_row(batch.rows, [word.offer_to(&cells, partition, top)])?;
        rows.filter(word.may_be_least(&cells, partition, top));
        let mut pieces = Vec::new();
        self.collect(&rows, batch.rows, &mut |piece| {
            pieces.push(piece);
            Ok(true)
        })?;
        self.concat(pieces)
    }

    /// The position of a frame's row, or null. The rows in which `skipped` is null do not count.
    fn nth(
        &self,
        ends: &[Value; 2],
        nth: i64,
        skipped: Option<&Value>,
        rows: usize,
    ) -> Result<Value> {
        let counts =
            skipped.map(|value| self.sums_before(&value.is_not_null(), rows)).transpose()?;
        let counted = |position: &Value| match &counts {
            Some(counts) => position.look_up(counts).as_position(),
            None => position.clone(),
        };
        let [from, to] = ends.each_ref().map(counted);
        let wanted = match nth {
            1.. => from.add(&Value::argument((nth - 1).into())),
            _ => to.add(&Value::argument(nth.into())),
        };
        let is_early = wanted.compare(Comparison::Less, &from);
        let is_missing = is_early.or(&wanted.compare(Comparison::GreaterOrEqual, &to));
        let is_before =
            |at: &Value| counted(&at.successor()).compare(Comparison::LessOrEqual, &wanted);
        let position = match counts {
            Some(_) => Value::bisect(&ends[0], &ends[1], is_before),
            None => wanted.as_position(),
        };
        Ok(position.null_if(&is_missing))
    }
}

fn length([from, to]: &[Value; 2]) -> Value {
    to.subtract(from).as_position()
}

/// Gives a lane's total over a frame.
type LaneTotal = Box<dyn Fn(&[Value; 2]) -> Value>;

/// The measures of a window's calls, in their order.
struct Reductions {
    lanes: Lanes,
    totals: Vec<LaneTotal>,
    /// For a measure that is too wide for a lane and so reduces ranks: the column in order of rank.
    ranked: Vec<Option<Column>>,
    taken: usize,
}

impl Reductions {
    fn new(runner: &Runner, frames: &Frames, window: &Window) -> Result<Self> {
        let (batch, count) = (&frames.batch, frames.batch.rows);
        let mut columns = frames.rows(batch.columns.len()).columns;
        let (mut measures, mut ranked) = (Vec::new(), Vec::new());
        for (function, _) in &window.calls {
            let &WindowFunction::Reduce(Measure { reducer, mut column }) = function else {
                continue;
            };
            let mut in_order = None;
            if needs_best_row(reducer, &columns[column].encoding) {
                let key = SortKey { column, descending: false, nulls_first: false };
                let (order, ranks) =
                    (runner.order(batch, &[key], count)?, runner.alloc(count * 4)?);
                let row = Value::row();
                runner.for_each_row(count, [row.listed_in(&order).set_in_list(&ranks, &row)])?;
                in_order = Some(runner.gather(&batch.columns[column], &order, count)?);
                columns.push(
                    frames.row_at(&row).listed_in(&ranks).null_if(&columns[column].is_null()),
                );
                column = columns.len() - 1;
            }
            measures.push(Measure { reducer, column });
            ranked.push(in_order);
        }
        let lanes = Lanes::new(&columns, 0, &measures, capacity_for(count as u64));
        let total = |lane| -> Result<LaneTotal> {
            Ok(match lanes.word(lane) {
                None => Box::new(|ends| length(ends).assume(Encoding::Int(Range::I64))),
                Some((LaneKind::Add, word)) => {
                    let sums = runner.sums_before(word, count)?;
                    Box::new(move |[from, to]| to.look_up(&sums).word_minus(&from.look_up(&sums)))
                }
                Some((kind, word)) => {
                    let tree = Tree::new(runner, TreeKind::Lane(*kind), count)?;
                    runner.for_each_row(count, [word.set_word(&tree.nodes)])?;
                    tree.build(runner)?;
                    Box::new(move |ends| tree.range(ends))
                }
            })
        };
        let totals = (0..lanes.len()).map(total).collect::<Result<_>>()?;
        Ok(Self { lanes, totals, ranked, taken: 0 })
    }

    fn next(&mut self, ends: &[Value; 2]) -> Value {
        let measure = self.taken;
        self.taken += 1;
        let value = self.lanes.read_with(&|lane| self.totals[lane](ends), measure);
        let value = value.expect("no measure keeps a best row");
        self.ranked[measure].as_ref().map_or(value.clone(), |column| Value::gather(column, &value))
    }
}
