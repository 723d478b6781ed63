//! Reads values from the text of stored rows. The host reads those that the device leaves to it.

use std::collections::HashMap;

use super::{Pipeline, Runner};
use crate::codegen::value::Value;
use crate::column::{Batch, Column, Encoding, text_span};
use crate::error::Result;
use crate::ir::{Literal, Parser};
use crate::range::Range;

/// How many texts go to the host at once.
const PIECE_ROWS: usize = 1 << 18;

impl Runner<'_> {
    pub fn parse(&self, parser: &Parser, text: &Value, rows: usize) -> Result<Column> {
        let text = self.decoded(text)?;
        let (value, is_odd) = text.parse(parser.form, parser.limits);
        let (column, has_odd) = (self.alloc_column(&value.encoding, true, rows)?, self.zeros(4)?);
        let note = Value::constant(0).null_if(&is_odd.not()).set_in_bitmap(&has_odd);
        self.for_each_row(rows, value.store(&column, &Value::row()).into_iter().chain([note]))?;
        if self.read::<u32>(&has_odd, 1)?[0] == 0 {
            return Ok(column);
        }
        let mut odd = Pipeline::new(rows, vec![Value::row(), text.known()]);
        odd.filter(is_odd);
        self.collect(&odd, PIECE_ROWS, &mut |batch| {
            let Batch { rows, columns } = self.compact(batch)?;
            let values = self.parse_on_host(parser, &columns[1], rows)?;
            let value = Value::scan(&values).assume(column.encoding.clone());
            self.for_each_row(rows, value.store(&column, &Value::scan(&columns[0]))).map(|()| true)
        })?;
        Ok(column)
    }

    fn parse_on_host(&self, parser: &Parser, texts: &Column, rows: usize) -> Result<Column> {
        let heap = texts.heap().expect("it has been decoded");
        let (heap, references) =
            (self.read::<u8>(heap, heap.len())?, self.read(&texts.values, rows)?);
        let (mut distinct, mut numbers) = (Vec::new(), HashMap::new());
        let number = |reference: u64| {
            let text = heap.get(text_span(reference)).and_then(|own| str::from_utf8(own).ok());
            *numbers.entry(text).or_insert_with(|| {
                distinct.push(text.unwrap_or_default());
                distinct.len() - 1
            })
        };
        let numbers = Vec::from_iter(references.into_iter().map(number));
        let parsed = (parser.on_host)(&distinct);
        let values = || numbers.iter().map(|&number| &parsed[number]);
        let nulls =
            Some(self.upload(&Vec::from_iter(values().map(|own| u8::from(own.is_none()))))?);
        let bits = values().map(|value| match value {
            Some(Literal::Int(number)) => *number,
            Some(Literal::Float64(bits)) => (*bits).into(),
            _ => 0,
        });
        let (encoding, values) = match parser.limits {
            Some(_) => (Encoding::Int(Range::I128), self.upload(&Vec::from_iter(bits))?),
            None => (Encoding::Float64, self.upload(&Vec::from_iter(bits.map(|own| own as u64)))?),
        };
        Ok(Column { encoding, values, nulls })
    }
}
