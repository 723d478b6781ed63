//! The calls of `making.cl` and `parsing.cl`.

use super::text::LENGTHS;
use super::{CType, Cost, Value, WORD};
use crate::column::Encoding;
use crate::ir::{Form, Maker};
use crate::range::Range;
use crate::runtime::Buffer;

/// Where the current row's new string goes, in one of the two runs of its kernel.
pub(crate) struct TextWriter {
    writing: Value,
    heap: Buffer,
    starts: Value,
    pub start: Value,
}

impl TextWriter {
    /// The run that does not write leaves each row's length in `starts`.
    pub fn new(starts: &Buffer, heap: &Buffer, is_writing: bool) -> Self {
        let writing = Value::argument(is_writing.into());
        let (heap, starts) = (heap.clone(), Value::output(starts, "long"));
        let start =
            Value::word(Cost::Cheap, "$0 ? $1[$2] : 0", &[&writing, &starts, &Value::row()]);
        Self { writing, heap, starts, start }
    }

    /// Puts a function's result at `at`, and gives its end. That is null if an argument is, and nothing
    /// is put then. `tables` are those that the function needs, and `Concat` takes one argument.
    pub fn put(&self, at: &Value, maker: &Maker, arguments: &[Value], tables: &[Buffer]) -> Value {
        let mut operands =
            vec![self.writing.clone(), Value::output(&self.heap, "uchar"), at.clone()];
        for argument in arguments {
            operands.extend(match maker {
                _ if argument.is_text() => vec![argument.heap(), argument.clone()],
                Maker::Digits { .. } => vec![argument.to(CType::Wide)],
                _ => vec![argument.saturate(LENGTHS).to(CType::Int)],
            });
        }
        let (function, elements, numbers): (_, &[&str], _) = match maker {
            Maker::Concat { .. } => ("put_text", &[], vec![]),
            Maker::Replace => ("put_replaced", &[], vec![]),
            Maker::Translate => ("put_translated", &[], vec![]),
            Maker::Reverse => ("put_reversed", &[], vec![]),
            Maker::Cycle => ("put_cycle", &[], vec![]),
            Maker::Digits { places, width } => ("put_digits", &[], vec![*places, *width]),
            Maker::Case(case) => ("put_case", &["ulong2"], vec![*case as u8]),
            Maker::ReplaceMatches(_, _, which) => {
                ("regex_put_replaced", &["uint", "ulong", "long"], vec![*which as u8])
            }
        };
        operands.extend(tables.iter().zip(elements).map(|(table, own)| Value::input(table, own)));
        let list = (0..operands.len()).map(|at| format!("${at}"));
        let list = Vec::from_iter(list.chain(numbers.iter().map(u8::to_string))).join(", ");
        let operands = Vec::from_iter(&operands);
        Value::apply(Cost::Effect, format!("{function}({list})"), &operands, CType::Long, WORD)
    }

    /// The string that ends there, or null.
    pub fn finish(&self, end: &Value) -> Value {
        let is_null = end.is_null();
        let end = is_null.choose(&self.start, &end.known());
        let operands = [&self.writing, &self.starts, &Value::row(), &self.start, &end];
        let (template, text) = ("put_end($0, $1, $2, $3, $4, &raised)", self.heap.clone());
        Value::apply(Cost::Effect, template, &operands, CType::Long, Encoding::Text(text))
            .null_if(&is_null)
    }
}

impl Value {
    /// The value that this text spells plainly, and whether the host must read it instead. Without
    /// `limits` it is a double.
    pub(crate) fn parse(&self, form: Form, limits: Option<Range>) -> (Self, Self) {
        let template = match form {
            Form::Integer => "parse_integer($0, $1)".into(),
            Form::Decimal(places) => format!("parse_decimal($0, $1, {places})"),
            Form::Date => "parse_date($0, $1)".into(),
            Form::Timestamp(places) => format!("parse_timestamp($0, $1, {places})"),
            Form::Float64 => "parse_double($0, $1)".into(),
            Form::Other => "LONG_MIN".into(),
        };
        let word = Self::word(Cost::Loop, template, &[&self.heap(), self]);
        let [is_odd, is_none] = ["$0 == LONG_MIN", "$0 == LONG_MIN + 1"]
            .map(|test| Self::test(Cost::Cheap, test, &[&word]).or_zero());
        let value = word.null_if(&is_odd.or(&is_none));
        match limits {
            Some(limits) => {
                let fitting = value.null_outside(limits).assume(Encoding::Int(limits));
                (fitting, is_odd.or(&value.is_outside(limits).and(&value.is_not_null())))
            }
            None => (value.double_of_bits(), is_odd),
        }
    }
}
