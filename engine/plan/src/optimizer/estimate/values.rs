//! What is believed of one column's values. All of it is an estimate except `never_null`.

use arrow::datatypes::DataType;
use datafusion::common::stats::Precision;
use datafusion::common::{ColumnStatistics, ScalarValue};

const SECONDS_A_DAY: f64 = 86_400.0;
/// A table this small is a list of names or codes, so each row has its own value.
const LOOKUP_TABLE_ROWS: f64 = 32.0;
/// How many values a column is taken to have when it is compared and nothing is known of it.
const UNKNOWN_VALUES: f64 = 10.0;

/// An interval on the number line. Dates and times are in seconds, so casts between them keep it.
#[derive(Clone, Copy, Debug)]
pub struct Range {
    pub low: f64,
    pub high: f64,
    /// The distance between neighbouring values; zero for floats.
    pub step: f64,
}

impl Range {
    /// The range that holds only `value`, if its type has a place on the number line.
    pub fn at(value: &ScalarValue) -> Option<Self> {
        use ScalarValue as V;
        let (count, step) = match value {
            V::Boolean(Some(v)) => (f64::from(*v), 1.0),
            V::Int8(Some(v)) => (f64::from(*v), 1.0),
            V::Int16(Some(v)) => (f64::from(*v), 1.0),
            V::Int32(Some(v)) => (f64::from(*v), 1.0),
            V::Int64(Some(v)) => (*v as f64, 1.0),
            V::UInt8(Some(v)) => (f64::from(*v), 1.0),
            V::UInt16(Some(v)) => (f64::from(*v), 1.0),
            V::UInt32(Some(v)) => (f64::from(*v), 1.0),
            V::UInt64(Some(v)) => (*v as f64, 1.0),
            V::Decimal32(Some(v), _, scale) => (f64::from(*v), 0.1_f64.powi((*scale).into())),
            V::Decimal64(Some(v), _, scale) => (*v as f64, 0.1_f64.powi((*scale).into())),
            V::Decimal128(Some(v), _, scale) => (*v as f64, 0.1_f64.powi((*scale).into())),
            V::Date32(Some(v)) => (f64::from(*v), SECONDS_A_DAY),
            V::TimestampSecond(Some(v), _) => (*v as f64, 1.0),
            V::Date64(Some(v)) | V::TimestampMillisecond(Some(v), _) => (*v as f64, 1e-3),
            V::TimestampMicrosecond(Some(v), _) => (*v as f64, 1e-6),
            V::TimestampNanosecond(Some(v), _) => (*v as f64, 1e-9),
            V::Float32(Some(v)) => return Self::at_float(f64::from(*v)),
            V::Float64(Some(v)) => return Self::at_float(*v),
            _ => return None,
        };
        Some(Self { low: count * step, high: count * step, step })
    }

    fn at_float(value: f64) -> Option<Self> {
        (value.abs() < 1e300).then_some(Self { low: value, high: value, step: 0.0 })
    }

    pub fn length(&self) -> f64 {
        (self.high - self.low + self.step).max(0.0)
    }

    /// How many values fit in the range, unless it is one of floats.
    fn capacity(&self) -> Option<f64> {
        (self.step > 0.0).then(|| (self.length() / self.step).max(1.0))
    }
}

#[derive(Clone, Copy, Debug)]
pub struct Values {
    /// Distinct values in the table that the column comes from, before any filter.
    pub in_table: f64,
    /// How many values its range in that table could hold.
    pub capacity: Option<f64>,
    /// `in_table` was counted, and is not just an upper bound.
    pub counted: bool,
    /// `in_table` is the row count of a table whose key this may be.
    pub keyed: bool,
    /// The values that a row may have. Only a condition on this very column narrows them.
    pub domain: f64,
    /// The values that are left, whatever removed the others.
    pub distinct: f64,
    pub range: Option<Range>,
    /// The share of the rows that equal a given value.
    pub equal_share: f64,
    pub null_share: f64,
    /// Proven, so it may decide what a plan means.
    pub never_null: bool,
    /// The cost of carrying the column, where a number costs one.
    pub width: f64,
    /// The column is the result of an aggregate function.
    pub aggregated: bool,
    /// The column is the only key of an aggregate that makes this many groups.
    pub groups: Option<f64>,
    /// The cost of the aggregates below that shrink when only some of these values are wanted.
    pub avoidable_cost: f64,
}

impl Values {
    /// A column of `rows` rows of which nothing else is known.
    pub fn unknown(rows: f64) -> Self {
        let rows = rows.max(1.0);
        Self {
            in_table: rows,
            capacity: None,
            counted: false,
            keyed: true,
            domain: rows,
            distinct: rows,
            range: None,
            equal_share: 1.0 / if rows <= LOOKUP_TABLE_ROWS { rows } else { UNKNOWN_VALUES },
            null_share: 0.0,
            never_null: false,
            width: 1.0,
            aggregated: false,
            groups: None,
            avoidable_cost: 0.0,
        }
    }

    /// A computed column with at most `count` values.
    pub fn few(count: f64) -> Self {
        let count = count.max(1.0);
        Self { counted: true, keyed: false, equal_share: 1.0 / count, ..Self::unknown(count) }
    }

    pub fn of_table(rows: f64, data_type: &DataType, known: Option<&ColumnStatistics>) -> Self {
        let mut values = Self::unknown(rows).with_type(data_type);
        let Some(known) = known else { return values };
        let rows = values.in_table;
        values.never_null = known.null_count == Precision::Exact(0);
        if let Some(&nulls) = known.null_count.get_value() {
            values.null_share = (nulls as f64 / rows).min(1.0);
        }
        let present = (rows * (1.0 - values.null_share)).max(1.0);
        let mut count = present;
        if let Some((min, max)) = known.min_value.get_value().zip(known.max_value.get_value()) {
            values.range = Range::at(min)
                .zip(Range::at(max))
                .map(|(min, max)| Range { high: max.high, ..min });
            values.capacity = values.range.and_then(|range| range.capacity());
            if let Some(capacity) = values.capacity {
                count = count.min(capacity);
                // Scattered values, such as hashes, say nothing of how often each one repeats.
                let scattered = capacity > 16.0 * rows && rows > LOOKUP_TABLE_ROWS;
                values.equal_share = 1.0 / if scattered { count.sqrt() } else { count };
            } else if let Some(length) = text_length(min, max).filter(|_| rows > LOOKUP_TABLE_ROWS)
            {
                // Short texts are flags and codes; the longer ones tell more things apart.
                values.equal_share = 1.0 / (1.5 * length).clamp(3.0, 50.0);
                count = count.min(16_f64.powf(length.max(1.0)));
            }
        }
        if let Some(&counted) = known.distinct_count.get_value() {
            count = (counted as f64).clamp(1.0, present);
            values.counted = true;
            values.equal_share = 1.0 / count;
        }
        values.keyed = count >= 0.9 * present;
        Self { in_table: count, domain: count, distinct: count, ..values }
    }

    pub fn with_type(self, data_type: &DataType) -> Self {
        let fixed = data_type.is_primitive() || data_type == &DataType::Boolean;
        Self { width: if fixed { 1.0 } else { 2.0 }, ..self }
    }

    /// Some function of this column: it has no more values, and nothing else is known.
    pub fn mapped(self) -> Self {
        Self {
            capacity: None,
            counted: false,
            range: None,
            equal_share: self.equal_share.max(0.05),
            never_null: false,
            groups: None,
            avoidable_cost: 0.0,
            ..self
        }
    }

    /// Takes this column to refer to `key`, which it is joined with, so that it has no more
    /// values than `key` has over a range of the same length.
    pub fn refer_to(&mut self, key: &Values) {
        if self.counted || !key.keyed {
            return;
        }
        let stretch = self.capacity.zip(key.capacity).map_or(1.0, |(own, keys)| own / keys);
        let bound = key.in_table * stretch.max(1.0);
        if bound < self.in_table {
            self.domain = (self.domain * bound / self.in_table).max(1.0);
            self.distinct = self.distinct.min(self.domain);
            self.in_table = bound;
            self.keyed = true;
        }
    }

    /// A key may have far more values than the columns that are joined with it use, as a calendar has.
    /// If a filter has left few enough of them, it was most likely written to pick some of those in use.
    pub fn focus_on(&mut self, joined: &[Values]) {
        let in_use =
            joined.iter().filter(|own| !own.keyed).map(|own| own.in_table).reduce(f64::max);
        if let Some(in_use) = in_use.filter(|&in_use| {
            self.keyed && 4.0 * in_use <= self.in_table && self.distinct <= in_use
        }) {
            self.domain = self.domain.min(in_use);
        }
    }

    /// Keeps `share` of `rows` rows, chosen without regard to this column.
    pub fn thin(&mut self, rows: f64, share: f64) {
        if share < 1.0 {
            let repeats = (rows / self.distinct).max(1.0);
            self.distinct *= -(repeats * (-share).ln_1p()).exp_m1();
        }
        self.distinct = self.distinct.min(rows * share).max(1.0);
    }

    /// Lets an outer join fill `share` of the rows with nulls.
    pub fn pad_with_nulls(&mut self, share: f64) {
        self.never_null = false;
        self.null_share = self.null_share.max(share);
    }

    /// Keeps `share` of the values, by a condition on this column.
    pub fn narrow(&mut self, share: f64) {
        self.domain = (self.domain * share).max(1.0);
        self.distinct = (self.distinct * share).max(1.0);
        self.equal_share = (self.equal_share / share).min(1.0);
        self.null_share = 0.0;
    }
}

fn text_length(min: &ScalarValue, max: &ScalarValue) -> Option<f64> {
    Some((min.try_as_str()??.len() + max.try_as_str()??.len()) as f64 / 2.0)
}
