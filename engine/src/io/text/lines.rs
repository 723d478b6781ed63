//! Plain text: a row for each line.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch, StringViewBuilder};
use arrow::datatypes::{DataType, Field, Schema, SchemaRef};

use super::input::{Fault, Input, Lines};
use super::pieces::{self, Piece, Place, RECORDS_PER_TURN};
use super::{Batches, Options, Reader, Table};
use crate::Result;
use crate::io::listing::File;

#[derive(Debug)]
pub(crate) struct Survey {
    pub rows: usize,
    input: Input,
    starts: Vec<Place>,
}

pub(super) async fn survey(file: File, options: Arc<Options>) -> Result<Survey> {
    let input = Input::of(&file, &options)?;
    let (first, piece) =
        (Place { byte: input.start, line: 1 }, |bytes| count(input.clone(), bytes));
    let pieces = pieces::survey(&input, first, options.threads, piece).await?;
    let (starts, counts): (_, Vec<_>) = pieces.into_iter().unzip();
    Ok(Survey { rows: counts.iter().sum(), input, starts })
}

async fn count(input: Input, bytes: Range<u64>) -> Result<Piece<usize>, Fault> {
    let mut lines = Lines::open(&input, bytes).map_err(|cause| Fault::new(0, cause))?;
    while lines.next()?.is_some() {
        if lines.count.is_multiple_of(RECORDS_PER_TURN as u64) {
            tokio::task::yield_now().await;
        }
    }
    Ok(Piece { found: lines.count as usize, end: lines.position, lines: lines.count })
}

fn schema() -> SchemaRef {
    Arc::new(Schema::new(vec![Field::new("line", DataType::Utf8View, false)]))
}

pub(super) fn table(surveys: Vec<Arc<Survey>>) -> Table {
    let readers = surveys.into_iter().map(|survey| survey as Arc<dyn Reader>).collect();
    Table { schema: schema(), stock: None, readers }
}

impl Reader for Survey {
    fn read(&self, bytes: Range<u64>, columns: &[usize], batch_rows: usize) -> Result<Batches> {
        let Some((start, end)) = pieces::among(&self.starts, &bytes) else {
            return Ok(Box::new(std::iter::empty()));
        };
        let (input, columns) = (self.input.clone(), columns.to_vec());
        let mut lines = Lines::open(&input, start.byte..end)?;
        let mut batch = move || {
            let mut text = StringViewBuilder::new();
            for _ in 0..batch_rows {
                let Some(line) = lines.next().map_err(|fault| fault.at(&input, start.line))? else {
                    break;
                };
                text.append_value(line);
            }
            let text: ArrayRef = Arc::new(text.finish());
            let batch = RecordBatch::try_new(schema(), vec![text])
                .and_then(|batch| batch.project(&columns));
            Ok(Some(batch.map_err(|cause| input.error(cause))?)
                .filter(|batch| batch.num_rows() > 0))
        };
        Ok(Box::new(std::iter::from_fn(move || batch().transpose())))
    }
}
