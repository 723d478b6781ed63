//! CSV and TSV. A null is an empty field and an empty string is `""`, which Arrow's writer does not
//! tell apart. Nested values, which that writer refuses, are written as in a table.

use arrow::array::RecordBatch;
use arrow::datatypes::Schema;
use arrow::error::ArrowError;

use super::{Cells, Layout, in_parallel};

pub struct Delimited {
    delimiter: u8,
    /// Empty once it has been written.
    header: Vec<u8>,
}

impl Delimited {
    pub fn new(schema: &Schema, delimiter: u8) -> Self {
        let mut header = Vec::new();
        for (index, field) in schema.fields().iter().enumerate() {
            if index > 0 {
                header.push(delimiter);
            }
            write_field(field.name(), delimiter, &mut header);
        }
        header.push(b'\n');
        Self { delimiter, header }
    }

    fn write(&self, batch: &RecordBatch, text: &mut Vec<u8>) -> Result<(), ArrowError> {
        let columns = Cells::of(batch)?;
        let mut buffer = String::new();
        for row in 0..batch.num_rows() {
            for (index, column) in columns.iter().enumerate() {
                if index > 0 {
                    text.push(self.delimiter);
                }
                match column.text(row, &mut buffer)? {
                    Some(value) => write_field(value, self.delimiter, text),
                    // Readers skip a blank line, and would lose the row.
                    None if columns.len() == 1 => write_field("", self.delimiter, text),
                    None => {}
                }
            }
            text.push(b'\n');
        }
        Ok(())
    }
}

impl Layout for Delimited {
    fn batch(&mut self, batch: &RecordBatch, text: &mut Vec<u8>) -> Result<(), ArrowError> {
        text.append(&mut self.header);
        in_parallel(batch, text, |rows, text| self.write(rows, text))
    }

    fn finish(&mut self, text: &mut Vec<u8>) {
        text.append(&mut self.header);
    }
}

fn write_field(value: &str, delimiter: u8, text: &mut Vec<u8>) {
    let is_special = |byte| byte == delimiter || matches!(byte, b'"' | b'\n' | b'\r');
    if value.is_empty() || value.bytes().any(is_special) {
        text.push(b'"');
        text.extend_from_slice(value.replace('"', "\"\"").as_bytes());
        text.push(b'"');
    } else {
        text.extend_from_slice(value.as_bytes());
    }
}
