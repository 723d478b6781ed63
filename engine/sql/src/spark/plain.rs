//! The functions that need no more than casts of their arguments. `typed_NAME` calls `spark_NAME`.

use arrow::array::{ArrayRef, AsArray, BinaryArray, Int64Array, StringArray};
use arrow::datatypes::{DataType, Int64Type};
use datafusion::common::Result;
use datafusion::logical_expr::{Expr, cast};

use super::text::text;
use super::{bytes, ciphers, csv, json, json_path, number_formats, rounding, strings, timestamps};
use crate::calendar::intervals::INTERVAL;
use crate::calendar::types::CLOCK_READING;
use crate::intrinsic::Intrinsic;

/// Each with a letter for the type of each argument, and one for that of the result.
static FUNCTIONS: &[(&Intrinsic, &str, char)] = &[
    (&bytes::DECODE, "bs", 's'),
    (&bytes::ENCODE, "ss", 'b'),
    (&bytes::FIND, "bbs", 't'),
    (&bytes::PAD, "blbt", 'b'),
    (&bytes::TO_BINARY, "sst", 'b'),
    (&ciphers::DECRYPT, "bbssbt", 'b'),
    (&ciphers::ENCRYPT, "bbssbb", 'b'),
    (&csv::SCHEMA_OF, "os", 's'),
    (&csv::TO_CSV, "o*", 's'),
    (&json::ARRAY_LENGTH, "s", 'i'),
    (&json::MEMBER, "ss", 's'),
    (&json::OBJECT_KEYS, "s", 'L'),
    (&json::SCHEMA_OF, "os", 's'),
    (&json::TO_JSON, "o*", 's'),
    (&json_path::STEP, "sstt", 's'),
    (&number_formats::CONVERT, "sll", 's'),
    (&number_formats::GROUPED, "sl", 's'),
    (&number_formats::TO_CHAR, "ss", 's'),
    (&rounding::ROUND_DIGITS, "sls", 's'),
    (&strings::LIKE_ESCAPE, "ss", 's'),
    (&strings::MASK, "sssss", 's'),
    (&strings::RAISE, "s", '0'),
    (&timestamps::FORMAT, "Ts", 's'),
    (&timestamps::IN_ZONE, "Ns", 'T'),
    (&timestamps::MAKE, "lllllst", 'N'),
    (&timestamps::MONTHS_BETWEEN, "TTt", 'd'),
    (&timestamps::ON_CLOCK, "Ts", 'N'),
    (&timestamps::UNITS_BETWEEN, "sNN", 'l'),
];

pub fn plain_functions() -> impl Iterator<Item = &'static Intrinsic> {
    FUNCTIONS.iter().map(|(function, ..)| *function)
}

/// `options` makes a literal of a map of options.
pub(super) fn call(
    name: &str,
    arguments: &[Expr],
    types: &[DataType],
    instant: &DataType,
    options: impl Fn(&Expr) -> Result<Expr>,
) -> Option<Result<Expr>> {
    let (function, letters, result) =
        FUNCTIONS.iter().find(|(own, ..)| own.name().strip_prefix("spark_") == Some(name))?;
    let type_of = |letter| match letter {
        's' => DataType::Utf8,
        'b' => DataType::Binary,
        'i' => DataType::Int32,
        'l' => DataType::Int64,
        'd' => DataType::Float64,
        't' => DataType::Boolean,
        'T' => instant.clone(),
        'N' => CLOCK_READING,
        'I' => INTERVAL,
        'L' => DataType::new_list(DataType::Utf8, true),
        _ => DataType::Null,
    };
    let argument = |((value, kind), letter): ((&Expr, &DataType), char)| {
        let value = match letter {
            '*' => return Ok(value.clone()),
            'o' => return options(value),
            's' | 'b' if !kind.is_binary() => text(value.clone(), kind),
            _ => value.clone(),
        };
        Ok(cast(value, type_of(letter)))
    };
    let arguments = arguments.iter().zip(types).zip(letters.chars()).map(argument);
    Some(arguments.collect::<Result<_>>().map(|all| function.call(all, type_of(*result))))
}

/// The columns of such a function, by rows.
pub(super) struct Row<'a>(pub &'a [ArrayRef], pub usize);

impl<'a> Row<'a> {
    pub fn text(&self, at: usize) -> Option<&'a str> {
        let column: &StringArray = self.0[at].as_string();
        self.0[at].is_valid(self.1).then(|| column.value(self.1))
    }

    pub fn bytes(&self, at: usize) -> Option<&'a [u8]> {
        let column: &BinaryArray = self.0[at].as_binary();
        self.0[at].is_valid(self.1).then(|| column.value(self.1))
    }

    /// Also the ticks of a timestamp in microseconds.
    pub fn long(&self, at: usize) -> Option<i64> {
        let longs: Option<&Int64Array> = self.0[at].as_primitive_opt::<Int64Type>();
        let ticks = || {
            self.0[at].as_primitive::<arrow::datatypes::TimestampMicrosecondType>().value(self.1)
        };
        self.0[at].is_valid(self.1).then(|| longs.map_or_else(ticks, |own| own.value(self.1)))
    }

    pub fn flag(&self, at: usize) -> Option<bool> {
        self.0[at].is_valid(self.1).then(|| self.0[at].as_boolean().value(self.1))
    }
}

/// `compute` gives `None` for a null.
pub(super) fn by_rows<'a, A: arrow::array::Array + FromIterator<Option<T>> + 'static, T>(
    columns: &'a [ArrayRef],
    mut compute: impl FnMut(Row<'a>) -> Option<Result<T>>,
) -> Result<ArrayRef> {
    let values = (0..columns[0].len()).map(|at| compute(Row(columns, at)).transpose());
    Ok(std::sync::Arc::new(values.collect::<Result<A>>()?))
}

/// A failure is a null where the function is one of `try_`.
pub(super) fn unless_lenient<T>(outcome: Result<T>, is_lenient: bool) -> Option<Result<T>> {
    (outcome.is_ok() || !is_lenient).then_some(outcome)
}
