//! Random tables. All have the same columns, and draw them from the same values so that joins match.

use std::collections::HashMap;
use std::sync::Arc;

use arrow::array::{
    ArrayRef, BooleanArray, Decimal128Array, Float64Array, Int64Array, RecordBatch, StringArray,
};
use arrow::compute::cast;
use arrow::datatypes::{DataType, TimeUnit};

use super::dice::Dice;

/// Types that the same expressions apply to.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Kind {
    Boolean,
    Integer,
    Decimal,
    Float,
    Date,
    Timestamp,
    Text,
}

/// The columns beside `id`, which is unique and never null.
pub const COLUMNS: [(&str, Kind); 22] = [
    ("flag", Kind::Boolean),
    ("i8", Kind::Integer),
    ("i16", Kind::Integer),
    ("i32", Kind::Integer),
    ("i64", Kind::Integer),
    ("u8", Kind::Integer),
    ("u16", Kind::Integer),
    ("u32", Kind::Integer),
    ("u64", Kind::Integer),
    ("d9", Kind::Decimal),
    ("d18", Kind::Decimal),
    ("d38", Kind::Decimal),
    ("f32", Kind::Float),
    ("f64", Kind::Float),
    (ADDABLE_FLOAT, Kind::Float),
    ("dt", Kind::Date),
    ("ms", Kind::Timestamp),
    ("us", Kind::Timestamp),
    ("ns", Kind::Timestamp),
    ("s", Kind::Text),
    ("sv", Kind::Text),
    ("sd", Kind::Text),
];

/// Its finite values are small multiples of a quarter, so its sums do not depend on their order.
pub const ADDABLE_FLOAT: &str = "quarters";

pub const WORDS: [&str; 16] = [
    "",
    "a",
    "ab",
    "AB",
    "abc",
    " a ",
    "aab",
    "é",
    "naïve",
    "日本語",
    "🙂",
    "50%",
    "a_b",
    "it's",
    "back\\slash",
    "a prefix that is longer than two words of memory ",
];

pub struct Table {
    pub name: &'static str,
    pub batch: RecordBatch,
    /// For each column, the chance that two rows hold the same value or are both null.
    collisions: HashMap<&'static str, f64>,
}

impl Table {
    pub fn draw(dice: &mut Dice, name: &'static str, most_rows: usize) -> Self {
        let rows = match dice.below(16) {
            0 => 0,
            1 => 1,
            2 => dice.below(70),
            3..8 => dice.below(most_rows / 10 + 1),
            _ => dice.below(most_rows + 1),
        };
        let mut ids: Vec<i64> = (0..rows as i64).collect();
        if dice.chance(0.5) {
            dice.shuffle(&mut ids);
        }
        let mut columns = vec![("id", Arc::new(Int64Array::from(ids)) as ArrayRef, false)];
        let mut collisions = HashMap::from([("id", 1.0 / rows.max(1) as f64)]);
        for (column, _) in COLUMNS {
            let cells = draw_cells(dice, rows);
            collisions.insert(column, collision(&cells, column));
            let array = array(column, &cells);
            let nullable = array.null_count() > 0 || dice.chance(0.5);
            columns.push((column, array, nullable));
        }
        let batch = RecordBatch::try_from_iter_with_nullable(columns).unwrap();
        Self { name, batch, collisions }
    }

    /// About how many pairs a join with `other` on equal values of a column gives, at most.
    pub fn pairs(&self, other: &Self, column: &str) -> f64 {
        let all = (self.batch.num_rows() * other.batch.num_rows()) as f64;
        all * (self.collisions[column] * other.collisions[column]).sqrt()
    }
}

/// A value before it has a type.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Cell {
    /// The value at this distance from zero.
    Plain(i64),
    /// One of the type's extremes.
    Extreme(usize),
}

/// How a column's values are spread decides its encoding, and the tables that hold them as keys.
fn draw_cells(dice: &mut Dice, rows: usize) -> Vec<Option<Cell>> {
    let nulls = dice.pick(&[0.0, 0.0, 0.0, 0.0, 0.02, 0.1, 0.1, 0.3, 0.3, 0.9, 0.9, 1.0]);
    let extremes = dice.pick(&[0.0, 0.0, 0.0, 0.02, 0.3]);
    let spread = dice.pick(&[1, 3, 8, 8, 50, 300, 3000, rows as i64 + 1]);
    let least = dice.pick(&[0, 0, 1, -spread / 2]);
    let stride = dice.pick(&[1, 1, 1, 7, 10_007]);
    let shape = dice.below(5);
    let mut cell = |row: i64| {
        if dice.chance(nulls) {
            return None;
        }
        if dice.chance(extremes) {
            return Some(Cell::Extreme(dice.below(8)));
        }
        let rank = match shape {
            0 => row * spread / rows as i64,
            1 if dice.chance(0.7) => 1,
            _ => dice.between(0, spread - 1),
        };
        Some(Cell::Plain((least + rank) * stride))
    };
    (0..rows as i64).map(&mut cell).collect()
}

fn collision(cells: &[Option<Cell>], column: &str) -> f64 {
    let narrowed = |cell| match (cell, column) {
        (_, "flag") => Cell::Plain(0),
        (Cell::Plain(value), "i8" | "u8") => Cell::Plain(value.abs() % 128),
        (Cell::Plain(value), _) => Cell::Plain(value.abs() % 30_000),
        (Cell::Extreme(_), _) => Cell::Extreme(0),
    };
    let mut shares = HashMap::new();
    for cell in cells {
        *shares.entry(cell.map(narrowed)).or_insert(0.0) += 1.0 / cells.len() as f64;
    }
    // Summed in a fixed order, so that a seed always gives the same query.
    let mut shares: Vec<f64> = shares.into_values().collect();
    shares.sort_by(f64::total_cmp);
    shares.iter().map(|share| share * share).sum()
}

fn array(column: &str, cells: &[Option<Cell>]) -> ArrayRef {
    const DAY_MILLIS: i128 = 86_400_000;
    let signed = |bits: u32| (-(1 << (bits - 1)), (1 << (bits - 1)) - 1);
    let unsigned = |bits: u32| (0, (1 << bits) - 1);
    let integer = |limits, to: DataType| cast(&whole(cells, 1, limits), &to).unwrap();
    let decimal = |precision: u8, scale| {
        let most = 10_i128.pow(precision.into()) - 1;
        let values = whole(cells, 125, (-most, most));
        Arc::new(values.with_precision_and_scale(precision, scale).unwrap())
    };
    // Years 1 to 9999, except in nanoseconds, which reach from 1677 to 2262.
    let (first_day, last_day) = (-719_162, 2_932_896);
    let timestamp = |unit, per_milli: i128| {
        let (day, most) = (DAY_MILLIS * per_milli, i128::from(i64::MAX) - DAY_MILLIS * per_milli);
        let limits = ((first_day * day).max(-most), ((last_day + 1) * day - 1).min(most));
        let ticks = cast(&whole(cells, 25_200_123 * per_milli, limits), &DataType::Int64).unwrap();
        cast(&ticks, &DataType::Timestamp(unit, None)).unwrap()
    };
    let text = |to: DataType| {
        let values: StringArray = cells.iter().map(|cell| cell.map(string)).collect();
        cast(&values, &to).unwrap()
    };
    match column {
        "flag" => {
            let is_even = |cell| matches!(cell, Cell::Plain(value) if value % 2 == 0);
            Arc::new(cells.iter().map(|cell| cell.map(is_even)).collect::<BooleanArray>())
        }
        "i8" => integer(signed(8), DataType::Int8),
        "i16" => integer(signed(16), DataType::Int16),
        "i32" => integer(signed(32), DataType::Int32),
        "i64" => integer(signed(64), DataType::Int64),
        "u8" => integer(unsigned(8), DataType::UInt8),
        "u16" => integer(unsigned(16), DataType::UInt16),
        "u32" => integer(unsigned(32), DataType::UInt32),
        "u64" => integer(unsigned(64), DataType::UInt64),
        "d9" => decimal(9, 2),
        "d18" => decimal(18, 3),
        "d38" => decimal(38, 4),
        "f32" => {
            let values = floats(cells, 0.1, [f32::MAX.into(), f32::MIN_POSITIVE.into()]);
            cast(&values, &DataType::Float32).unwrap()
        }
        "f64" => Arc::new(floats(cells, 0.1, [f64::MAX, 5e-324])),
        ADDABLE_FLOAT => Arc::new(floats(cells, 0.25, [1e6, 0.25])),
        "dt" => cast(&integer((first_day, last_day), DataType::Int32), &DataType::Date32).unwrap(),
        "ms" => timestamp(TimeUnit::Millisecond, 1),
        "us" => timestamp(TimeUnit::Microsecond, 1000),
        "ns" => timestamp(TimeUnit::Nanosecond, 1_000_000),
        "s" => text(DataType::Utf8),
        "sv" => text(DataType::Utf8View),
        "sd" => text(DataType::Dictionary(DataType::Int32.into(), DataType::Utf8.into())),
        _ => unreachable!("no column {column}"),
    }
}

/// Multiples of `step`, folded into the limits.
fn whole(cells: &[Option<Cell>], step: i128, (least, most): (i128, i128)) -> Decimal128Array {
    let value = |cell| match cell {
        Cell::Plain(value) => match i128::from(value) * step {
            value if value < 0 && least < 0 => value % least,
            value => value.abs() % most,
        },
        Cell::Extreme(which) => {
            [least, most, least + 1, most - 1, least.max(-1), 0, most / 2 + 1, least / 2][which]
        }
    };
    let values: Decimal128Array = cells.iter().map(|cell| cell.map(value)).collect();
    values.with_precision_and_scale(38, 0).unwrap()
}

fn floats(cells: &[Option<Cell>], step: f64, [large, small]: [f64; 2]) -> Float64Array {
    let value = |cell| match cell {
        Cell::Plain(value) => value as f64 * step,
        Cell::Extreme(which) => {
            let (nan, infinity) = (f64::NAN, f64::INFINITY);
            [nan, -nan, infinity, -infinity, -0.0, large, -large, small][which]
        }
    };
    cells.iter().map(|cell| cell.map(value)).collect()
}

fn string(cell: Cell) -> String {
    match cell {
        Cell::Plain(value) => {
            let (rest, first) = (value.div_euclid(16), WORDS[value.rem_euclid(16) as usize]);
            let second = WORDS[rest.rem_euclid(16) as usize];
            if rest == 0 { first.into() } else { format!("{first}{second}{rest}") }
        }
        Cell::Extreme(0) => "a\0".into(),
        Cell::Extreme(1) => "\u{10ffff}".into(),
        Cell::Extreme(2) => "a\nb".into(),
        Cell::Extreme(3) => "   ".into(),
        Cell::Extreme(which) => format!("{}{which}", "ab é".repeat(100)),
    }
}
