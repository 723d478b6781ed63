//! Plain text: a row for each line.

use std::sync::Arc;

use arrow::array::ArrayRef;
use arrow::datatypes::{DataType, Field, Schema, SchemaRef};
use pelton_base::Result;

use super::column::Column;
use super::pieces::{Cutting, Place, Surveyor};
use super::window::{Fault, Window, utf8};
use super::{Contents, Gatherer, Input, Options, Survey};

pub(super) fn schema() -> SchemaRef {
    Arc::new(Schema::new(vec![Field::new("line", DataType::Utf8View, false)]))
}

pub(super) async fn survey(input: &Input, options: &Options) -> Result<Survey> {
    let first = Place { byte: input.coding.start, line: 1 };
    let cutting = Cutting { input, options, first, is_by_lines: true };
    let outline = cutting.survey(|| Lines(None), |_, _| Ok(())).await;
    Ok(outline.map_err(|(_, error)| error)?.with(input, Contents::Lines))
}

/// The column, if it is wanted.
pub(super) struct Lines(Option<Column>);

impl Lines {
    pub fn new(wanted: &Schema) -> Self {
        Self(wanted.fields().first().map(Column::new))
    }
}

impl Surveyor for Lines {
    fn step(&mut self, window: &mut Window) -> Result<Option<usize>, Fault> {
        Ok(self.add(window)?.then_some(1))
    }
}

impl Gatherer for Lines {
    fn add(&mut self, window: &mut Window) -> Result<bool, Fault> {
        let Some((line, number)) = window.line()? else { return Ok(false) };
        let line = utf8(line, number)?;
        if let Some(column) = &mut self.0 {
            let bare = line.strip_suffix("\r\n").or(line.strip_suffix('\n'));
            column.push(bare.or(Some(line)), number)?;
        }
        Ok(true)
    }

    fn finish(&mut self) -> Result<Vec<ArrayRef>, Fault> {
        self.0.iter_mut().map(Column::finish).collect()
    }
}
