//! How measures are kept in a group's 64-bit lanes, and read back from them.
//!
//! Every lane starts at zero, and a null row gives zeros. An integer sum that could overflow a lane
//! is cut into limbs that cannot, so sums are exact whatever the order of the atomics.

use std::collections::HashMap;

use crate::codegen::LaneKind;
use crate::codegen::value::{CType, Value};
use crate::column::Encoding;
use crate::ir::{Measure, Reducer};
use crate::range::Range;
use crate::runtime::Buffer;

/// The rows that a table can take, and the bits of a limb that this leaves.
const CAPACITIES: [(u64, u32); 2] = [((1 << 31) - 1, 32), ((1 << 47) - 1, 16)];

/// The rows that a table for about `rows` is laid out for.
pub(super) fn capacity_for(rows: u64) -> u64 {
    CAPACITIES[usize::from(rows > CAPACITIES[0].0)].0
}

/// Whether the measure is too wide for a lane, so that the table keeps its best row instead.
pub(super) fn needs_best_row(reducer: Reducer, encoding: &Encoding) -> bool {
    matches!(reducer, Reducer::Min | Reducer::Max)
        && (matches!(encoding, Encoding::Text(_)) || CType::of(encoding) == CType::Wide)
}

/// A lane, by the order in which it was asked for.
pub(super) type Lane = usize;

#[derive(Clone)]
enum Reading {
    Count(Lane),
    /// The limbs from the lowest, each with the bounds of one row's part, and the bounds of a row.
    Sum(Vec<(Lane, Range)>, Range),
    FloatSum(Lane),
    Extreme(Lane, Reducer, Encoding),
    BestRow,
}

pub(super) struct Lanes {
    capacity: u64,
    /// What a row gives to each lane.
    words: Vec<(LaneKind, Value)>,
    /// The lanes that count the values of a column, or all rows.
    counts: HashMap<Option<usize>, Lane>,
    /// For each measure, also the count that makes it null if that is zero.
    readings: Vec<(Reading, Option<Lane>)>,
    /// Not zero exactly for the groups that have rows.
    occupancy: Lane,
}

impl Lanes {
    /// The layout depends only on the columns' encodings and on which may be null.
    pub fn new(columns: &[Value], keys: usize, measures: &[Measure], capacity: u64) -> Self {
        let mut lanes = Self {
            capacity,
            words: Vec::new(),
            counts: HashMap::new(),
            readings: Vec::new(),
            occupancy: 0,
        };
        let mut positive_sum = None;
        for (at, measure @ &Measure { reducer, column }) in measures.iter().enumerate() {
            if let Some(same) = measures[..at].iter().position(|earlier| earlier == measure) {
                lanes.readings.push(lanes.readings[same].clone());
                continue;
            }
            let value = &columns[column];
            let reading = match reducer {
                Reducer::Count => {
                    Reading::Count(lanes.count(Some((column, &value.evaluated_for_nulls()))))
                }
                Reducer::Sum if value.is_float() => {
                    let bits = value.bits_of_double();
                    Reading::FloatSum(lanes.add(LaneKind::AddFloat, &bits))
                }
                Reducer::Sum => Reading::Sum(lanes.limbs(value), value.range()),
                _ if needs_best_row(reducer, &value.encoding) => Reading::BestRow,
                _ => {
                    let rank =
                        if value.is_float() { value.float_rank() } else { value.to(CType::Long) };
                    let word = rank.best_last(reducer);
                    Reading::Extreme(
                        lanes.add(LaneKind::Max, &word),
                        reducer,
                        value.encoding.clone(),
                    )
                }
            };
            if let Reading::Sum(limbs, _) = &reading
                && let [(lane, range)] = limbs[..]
                && range.min > 0
            {
                positive_sum = Some(lane);
            }
            let may_be_null = (value.nullable || keys == 0)
                && !matches!(reading, Reading::Count(_) | Reading::BestRow);
            let present = may_be_null.then(|| lanes.count(Some((column, value))));
            lanes.readings.push((reading, present));
        }
        let usable_sum = positive_sum.filter(|_| capacity == CAPACITIES[0].0);
        lanes.occupancy = usable_sum.unwrap_or_else(|| lanes.count(None));
        lanes
    }

    fn add(&mut self, kind: LaneKind, word: &Value) -> Lane {
        self.words.push((kind, word.to(CType::Long)));
        self.words.len() - 1
    }

    fn count(&mut self, column: Option<(usize, &Value)>) -> Lane {
        let column = column.filter(|(_, value)| value.nullable);
        let key = column.map(|(column, _)| column);
        if let Some(&lane) = self.counts.get(&key) {
            return lane;
        }
        let one = column.map_or_else(|| Value::constant(1), |(_, value)| value.is_not_null());
        let lane = self.add(LaneKind::Add, &one);
        self.counts.insert(key, lane);
        lane
    }

    fn limb_bits(&self) -> u32 {
        CAPACITIES[usize::from(self.capacity > CAPACITIES[0].0)].1
    }

    fn limbs(&mut self, value: &Value) -> Vec<(Lane, Range)> {
        let (mut limbs, mut rest) = (Vec::new(), value.or_zero());
        while rest.range().magnitude() > i64::MAX as u128 / u128::from(self.capacity) {
            let (low, high) = rest.split_bits(self.limb_bits());
            limbs.push((self.add(LaneKind::Add, &low), low.range()));
            rest = high;
        }
        limbs.push((self.add(LaneKind::Add, &rest), rest.range()));
        limbs
    }

    pub fn len(&self) -> usize {
        self.words.len()
    }

    /// What a row gives to each lane, in the order in which they lie.
    pub fn words(&self) -> Vec<(LaneKind, Value)> {
        let mut words = self.words.clone();
        words.sort_by_key(|(kind, _)| *kind);
        words
    }

    /// What a row gives to a lane, unless that only counts the rows.
    pub fn word(&self, lane: Lane) -> Option<&(LaneKind, Value)> {
        Some(&self.words[lane]).filter(|_| self.counts.get(&None) != Some(&lane))
    }

    fn load(&self, table: &Buffer, lane: Lane) -> Value {
        let place = |lane: Lane| (self.words[lane].0, lane);
        let position = (0..self.len()).filter(|&other| place(other) < place(lane)).count();
        Value::lane(table, position, self.len())
    }

    /// Whether the current row of the table is a group with rows.
    pub fn is_occupied(&self, table: &Buffer) -> Value {
        self.load(table, self.occupancy).is_not_zero()
    }

    /// The bounds of a sum of values in `range`, if it has any.
    fn total(&self, range: Range) -> Option<Encoding> {
        range.corners(Range::new(0, self.capacity.into()), i128::checked_mul).map(Encoding::Int)
    }

    fn bounded(&self, sum: Value, range: Range) -> Value {
        self.total(range).map_or_else(|| sum.clone(), |encoding| sum.assume(encoding))
    }

    /// A measure of the current row of the table. `None` for one that keeps a best row.
    pub fn read(&self, table: &Buffer, measure: usize) -> Option<Value> {
        self.read_with(&|lane| self.load(table, lane), measure)
    }

    /// The same, where `load` gives each lane.
    pub fn read_with(&self, load: &dyn Fn(Lane) -> Value, measure: usize) -> Option<Value> {
        let (reading, present) = &self.readings[measure];
        let mut value = match reading {
            Reading::Count(lane) => self.bounded(load(*lane), Range::BOOLEAN),
            Reading::Sum(limbs, range) => {
                let unit = Value::constant(1 << self.limb_bits());
                let limbs =
                    limbs.iter().rev().map(|&(lane, range)| self.bounded(load(lane), range));
                self.bounded(limbs.reduce(|high, low| high.multiply(&unit).add(&low))?, *range)
            }
            Reading::FloatSum(lane) => load(*lane).double_of_bits(),
            Reading::Extreme(lane, reducer, encoding) => {
                let rank = load(*lane).best_last(*reducer);
                match encoding {
                    Encoding::Float32 | Encoding::Float64 => rank.float_of_rank(encoding),
                    _ => rank.assume(encoding.clone()),
                }
            }
            Reading::BestRow => return None,
        };
        if self.capacity > CAPACITIES[0].0 {
            // Nothing bounds what a join may multiply rows to, so the count is checked afterwards.
            let too_many = load(self.occupancy).is_outside(Range::new(0, self.capacity.into()));
            value = value.overflows_if(&too_many);
        }
        let is_empty = present.map(|count| load(count).is_zero());
        Some(is_empty.map_or_else(|| value.clone(), |is_empty| value.null_if(&is_empty)))
    }
}
