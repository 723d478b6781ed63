//! A table with a row of lanes for each group.
//!
//! Where the keys' ranges allow few enough combinations, those number the groups, and rows are
//! added straight from their pipeline. Otherwise the rows are stored first, and a group is numbered
//! by the one of its rows that got into a hash table. So no table ever has to grow.

use super::join_table::HashSlots;
use super::lanes::{Lanes, capacity_for, needs_best_row};
use super::{Pipeline, Runner};
use crate::codegen;
use crate::codegen::value::{Search, Value, all_same};
use crate::codegen::{LOCAL_CELLS, Tier};
use crate::column::{Batch, Column, Encoding, MAX_BATCH_ROWS};
use crate::error::Result;
use crate::ir::{Comparison, Measure, Reducer};
use crate::runtime::Buffer;

/// What is asked of each group.
#[derive(Clone, Copy)]
pub(super) struct Grouping<'a> {
    pub keys: usize,
    pub measures: &'a [Measure],
}

/// What a column of the table's input may hold.
struct Shape {
    encoding: Encoding,
    nullable: bool,
}

impl Shape {
    fn of(value: &Value) -> Self {
        Self { encoding: value.encoding.clone(), nullable: value.nullable }
    }

    /// The value in this shape, if it fits.
    fn admit(&self, value: &Value) -> Option<Value> {
        let fits = match (&self.encoding, &value.encoding) {
            (Encoding::Int(range), Encoding::Int(other)) => range.covers(*other),
            (Encoding::Coded(dictionary), Encoding::Coded(other)) => dictionary == other,
            (Encoding::Coded(_), _) | (_, Encoding::Coded(_)) => false,
            // Floats, and texts that are only counted.
            _ => true,
        };
        let value = (fits && self.nullable >= value.nullable)
            .then(|| value.assume(self.encoding.clone()))?;
        Some(if self.nullable { value.with_null_flag() } else { value })
    }

    /// How many keys there can be, null included.
    fn combinations(&self) -> Option<usize> {
        let range = match &self.encoding {
            Encoding::Int(range) => *range,
            Encoding::Coded(dictionary) => dictionary.codes(),
            _ => return None,
        };
        usize::try_from(range.span()).ok()?.checked_add(1 + usize::from(self.nullable))
    }

    /// Numbers the keys from zero, with null first.
    fn number(key: &Value) -> Value {
        let position = key.position_in(key.range());
        if key.nullable { position.successor().known() } else { position }
    }

    fn key_of(&self, number: &Value) -> Value {
        let position = if self.nullable { number.row_of_link() } else { number.clone() };
        let least = if let Encoding::Int(range) = self.encoding { range.min } else { 0 };
        let offset = Encoding::Int(crate::Range::new(
            0,
            self.combinations().unwrap_or(1) as i128 - 1 - i128::from(self.nullable),
        ));
        position.assume(offset).add(&Value::argument(least)).assume(self.encoding.clone())
    }
}

fn combinations(keys: &[Shape]) -> Option<usize> {
    keys.iter().try_fold(1_usize, |slots, key| slots.checked_mul(key.combinations()?))
}

pub(super) struct GroupTable<'a> {
    runner: &'a Runner<'a>,
    grouping: Grouping<'a>,
    shapes: Vec<Shape>,
    slots: usize,
    /// The keys of the current slot.
    keys: Vec<Value>,
    lanes: Lanes,
    cells: Buffer,
    /// The value of each measure that keeps a best row.
    best: Vec<Option<Value>>,
    capacity: u64,
    /// The rows that it can still take from other pipelines.
    room: u64,
}

impl<'a> GroupTable<'a> {
    /// Groups a pipeline's rows, unless they must be stored for that.
    pub fn of_pipeline(
        runner: &'a Runner<'a>,
        grouping: Grouping<'a>,
        rows: &Pipeline,
    ) -> Result<Option<Self>> {
        let is_wide = |m: &Measure| needs_best_row(m.reducer, &rows.columns[m.column].encoding);
        if grouping.measures.iter().any(is_wide) {
            return Ok(None);
        }
        Self::build(runner, grouping, rows, None)
    }

    /// Groups stored rows.
    pub fn of_batch(runner: &'a Runner<'a>, grouping: Grouping<'a>, batch: &Batch) -> Result<Self> {
        let table = Self::build(runner, grouping, &Pipeline::over(batch), Some(batch))?;
        Ok(table.expect("stored rows can always be hashed"))
    }

    /// A column that numbers the rows' groups, all of whose columns are keys. Also gives a bound on it.
    pub fn number_rows(runner: &Runner, batch: &Batch) -> Result<(Column, usize)> {
        let keys = Pipeline::over(batch).columns;
        let (group, slots) = match combinations(&Vec::from_iter(keys.iter().map(Shape::of))) {
            Some(slots) if slots <= batch.rows => (Self::slot_of(&keys), slots),
            _ => (Self::representative(runner, batch, &keys)?, batch.rows),
        };
        let group = group.assume(Encoding::Int(crate::Range::new(0, slots as i128 - 1)));
        Ok((runner.store_all(&[group], 0..batch.rows)?.columns.remove(0), slots))
    }

    fn build(
        runner: &'a Runner<'a>,
        grouping: Grouping<'a>,
        rows: &Pipeline,
        stored: Option<&Batch>,
    ) -> Result<Option<Self>> {
        let shapes: Vec<Shape> = rows.columns.iter().map(Shape::of).collect();
        let capacity = capacity_for(rows.max_rows());
        let lanes = Lanes::new(&rows.columns, grouping.keys, grouping.measures, capacity);
        // Clearing and scanning a slot costs much less than hashing a row, but steps may drop most rows.
        let worthwhile =
            if rows.steps.is_empty() { 4 * rows.rows.len() } else { rows.rows.len() / 4 };
        let most =
            worthwhile.max(1 << 16).min(runner.rows_in_share(8 * lanes.len())).min(MAX_BATCH_ROWS);
        let direct = combinations(&shapes[..grouping.keys]).filter(|&slots| slots <= most);

        let mut rows = rows.clone();
        let keys = &rows.columns[..grouping.keys];
        let (slots, group, keys, tier) = match (direct, stored) {
            (Some(slots), _) => (
                slots,
                Self::slot_of(keys),
                Self::keys_of(&shapes[..keys.len()]),
                Self::tier(keys.len(), slots, &lanes),
            ),
            (None, Some(batch)) => (
                batch.rows,
                Self::representative(runner, batch, keys)?,
                keys.to_vec(),
                Tier::Global,
            ),
            (None, None) => return Ok(None),
        };
        let mut best = Vec::new();
        for &Measure { reducer, column } in grouping.measures {
            let column = stored.map(|batch| &batch.columns[column]);
            best.push(match column.filter(|column| needs_best_row(reducer, &column.encoding)) {
                Some(column) => {
                    let best_rows = runner.zeros(slots * 4)?;
                    rows.effect(Self::compete(column, reducer, &best_rows, &group));
                    Some(Value::gather(column, &Value::row().linked_row(&best_rows)))
                }
                None => None,
            });
        }
        let cells = runner.zeros(slots * lanes.len() * 8)?;
        let kernel = codegen::accumulate(&rows.steps, &group, &lanes.words(), &cells, tier)?;
        runner.run_kernel(kernel, &rows, &runner.status)?;
        let is_open = direct.is_some() && best.iter().all(Option::is_none);
        let room = if is_open { capacity.saturating_sub(rows.max_rows()) } else { 0 };
        Ok(Some(Self { runner, grouping, shapes, slots, keys, lanes, cells, best, capacity, room }))
    }

    /// Adds another pipeline's rows, if they fit the table's layout.
    pub fn try_add(&mut self, rows: &Pipeline) -> Result<bool> {
        let columns =
            self.shapes.iter().zip(&rows.columns).map(|(shape, value)| shape.admit(value));
        let Some(columns) =
            columns.collect::<Option<Vec<_>>>().filter(|_| rows.max_rows() <= self.room)
        else {
            return Ok(false);
        };
        let Grouping { keys, measures } = self.grouping;
        let words = Lanes::new(&columns, keys, measures, self.capacity).words();
        let (group, tier) =
            (Self::slot_of(&columns[..keys]), Self::tier(keys, self.slots, &self.lanes));
        let kernel = codegen::accumulate(&rows.steps, &group, &words, &self.cells, tier)?;
        self.runner.run_kernel(kernel, rows, &self.runner.status)?;
        self.room -= rows.max_rows();
        Ok(true)
    }

    /// The groups: their keys, then their measures.
    pub fn groups(self) -> Pipeline {
        let measures = (self.best.into_iter().enumerate())
            .filter_map(|(measure, best)| best.or_else(|| self.lanes.read(&self.cells, measure)));
        let mut groups = Pipeline::new(self.slots, self.keys.into_iter().chain(measures).collect());
        if self.grouping.keys > 0 {
            // The lanes of an empty slot lie outside their ranges, so no filter may come before this.
            groups.require(&Value::row().null_if(&self.lanes.is_occupied(&self.cells).not()));
        }
        groups
    }

    fn tier(keys: usize, slots: usize, lanes: &Lanes) -> Tier {
        match keys {
            0 => Tier::Private,
            _ if slots * lanes.len() <= LOCAL_CELLS => Tier::Local(slots),
            _ => Tier::Global,
        }
    }

    /// The keys' numbers, as the digits of one.
    fn slot_of(keys: &[Value]) -> Value {
        keys.iter().fold(Value::constant(0), |slot, key| {
            let radix = Value::argument(Shape::of(key).combinations().unwrap_or(1) as i128);
            slot.append_digit(&radix, &Shape::number(key))
        })
    }

    /// The inverse of [`Self::slot_of`] for the current row.
    fn keys_of(shapes: &[Shape]) -> Vec<Value> {
        let (mut keys, mut rest) = (Vec::new(), Value::row());
        for (at, shape) in shapes.iter().enumerate().rev() {
            let radix = Value::argument(shape.combinations().unwrap_or(1) as i128);
            let (earlier, digit) = rest.split_digit(&radix);
            keys.insert(0, shape.key_of(if at == 0 { &rest } else { &digit }));
            rest = earlier;
        }
        keys
    }

    /// The row that stands for the current row's group.
    fn representative(runner: &Runner, batch: &Batch, keys: &[Value]) -> Result<Value> {
        let slots = HashSlots::new(runner, batch.rows)?;
        slots.search(keys, |slot| {
            let occupant = slot.claim_slot(&slots.buffer);
            let columns = batch.columns[..keys.len()].iter();
            let its_keys: Vec<Value> =
                columns.map(|column| Value::gather(column, &occupant)).collect();
            let is_first = occupant.compare(Comparison::Equal, &Value::row());
            Ok((is_first.or(&all_same(&its_keys, keys)), occupant))
        })
    }

    /// Makes the current row its group's best, unless that has one as good.
    fn compete(column: &Column, reducer: Reducer, best_rows: &Buffer, group: &Value) -> Value {
        let value = Value::scan(column);
        let seen = Value::variable(false);
        let rival = Value::gather(column, &seen.row_of_link());
        let beats = if reducer == Reducer::Max { Comparison::Greater } else { Comparison::Less };
        let is_better = rival.is_null().or(&value.compare(beats, &rival));
        let next = is_better.choose(&group.swap_slot(best_rows, &seen), &seen);
        let start = group.peek_slot(best_rows);
        let (start, found) =
            (start.null_if(&value.is_null()), next.compare(Comparison::Equal, &seen));
        Value::search(Search { variable: seen.clone(), start, next, found, result: seen })
    }
}
