//! CSV, JSON and plain text files.
//!
//! Each version of a file is surveyed once, whole, so a type that was worked out holds every value,
//! and a query's schema is final before it runs. The survey also finds where records start and which
//! are bad, so a scan can begin anywhere and meets only good ones.

mod column;
mod csv;
mod input;
mod json;
mod line_blocks;
mod lines;
mod options;
mod pieces;
mod search;
mod window;

use std::ops::Range;
use std::sync::Arc;

use arrow::array::ArrayRef;
use arrow::datatypes::SchemaRef;
use pelton_operators::{Wanted, batch_of};
use serde::{Deserialize, Serialize};

pub(super) use self::input::Input;
pub(super) use self::line_blocks::LineBlocks;
pub(super) use self::options::Options;
use self::pieces::Layout;
use self::window::{Fault, Window};
use super::blob::Blob;
use super::findings::Finding;
use super::format::Format;
use super::readers::Batches;
use crate::Result;

/// A batch ends early once so much text has gone into it.
const BATCH_BYTES: u64 = 16 << 20;

/// What reading all of one file has shown.
#[derive(Debug)]
pub(super) struct Survey {
    pub rows: usize,
    /// How many records were skipped as bad, and what was wrong with the first.
    pub skipped: Option<(usize, String)>,
    name: String,
    layout: Arc<Layout>,
    contents: Contents,
}

#[derive(Debug)]
enum Contents {
    Csv(csv::Survey),
    Json(json::Members),
    Lines,
}

impl Survey {
    pub async fn of(blob: Blob, options: Arc<Options>) -> Result<Self> {
        let input = Input::of(blob.with_head().await?, &options)?;
        match options.format {
            Format::Csv => csv::survey(&input, &options).await,
            Format::Json => json::survey(&input, &options).await,
            _ => lines::survey(&input, &options).await,
        }
    }

    /// That of a CSV file.
    pub fn delimiter(&self) -> Option<u8> {
        if let Contents::Csv(survey) = &self.contents { Some(survey.delimiter()) } else { None }
    }
}

impl Finding for Survey {
    const READS_ALL: bool = true;

    fn is_like(&self, other: &Self) -> bool {
        let hold_the_same = match (&self.contents, &other.contents) {
            (Contents::Csv(own), Contents::Csv(other)) => own.is_like(other),
            (Contents::Json(own), Contents::Json(other)) => own == other,
            (own, other) => matches!((own, other), (Contents::Lines, Contents::Lines)),
        };
        self.layout == other.layout && self.skipped.is_none() && hold_the_same
    }

    fn absorb(&mut self, other: Self) -> Result<()> {
        self.rows += other.rows;
        if let (Contents::Csv(own), Contents::Csv(other)) = (&mut self.contents, other.contents) {
            own.absorb(other);
        }
        Ok(())
    }
}

/// The schema of surveyed files as one table, without its partition columns, and a reader for each.
pub(super) fn table(
    surveys: &[Arc<Survey>],
    options: &Options,
) -> Result<(SchemaRef, Vec<Reader>)> {
    let all = |records: Records| vec![records; surveys.len()];
    let (schema, records) = match options.format {
        Format::Csv => csv::table(surveys, options)?,
        Format::Json => {
            let any_case = options.declared.is_some();
            (json::schema(surveys, options)?, all(Records::Json { any_case }))
        }
        _ => (lines::schema(), all(Records::Lines)),
    };
    let reader = |(survey, records): (&Arc<Survey>, _)| Reader {
        layout: Arc::clone(&survey.layout),
        records,
    };
    Ok((schema, surveys.iter().zip(records).map(reader).collect()))
}

/// Reads one file as a part of its table.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Reader {
    layout: Arc<Layout>,
    records: Records,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
enum Records {
    Csv(csv::Reader),
    Json { any_case: bool },
    Lines,
}

/// Gathers records as the wanted columns.
trait Gatherer: Send {
    /// Takes the next record, and says whether there was one.
    fn add(&mut self, window: &mut Window) -> Result<bool, Fault>;

    /// The columns of the records since the last call.
    fn finish(&mut self) -> Result<Vec<ArrayRef>, Fault>;
}

impl Reader {
    /// The rows of the pieces that start among these bytes.
    pub fn read(&self, blob: Blob, bytes: Range<u64>, wanted: &Wanted) -> Result<Batches> {
        let input = Input { blob, coding: self.layout.coding.clone() };
        let Some((first_line, mut window)) = self.layout.open(&input, &bytes)? else {
            return Ok(Box::new(std::iter::empty()));
        };
        let (schema, batch_rows) = (Arc::clone(&wanted.schema), wanted.batch_rows);
        let mut gatherer: Box<dyn Gatherer> = match &self.records {
            Records::Csv(reader) => Box::new(reader.gatherer(&wanted.columns, &schema)),
            Records::Json { any_case } => Box::new(json::Objects::new(schema.fields(), *any_case)),
            Records::Lines => Box::new(lines::Lines::new(&schema)),
        };
        let mut batch = move || {
            let (mut rows, end) = (0, window.position + BATCH_BYTES);
            while rows < batch_rows && window.position < end && gatherer.add(&mut window)? {
                rows += 1;
            }
            if rows == 0 {
                return Ok(None);
            }
            let batch = batch_of(&schema, gatherer.finish()?, rows);
            batch.map(Some).map_err(|cause| Fault::fatal(window.lines, cause))
        };
        Ok(Box::new(std::iter::from_fn(move || {
            batch().map_err(|fault| fault.at(&input, first_line)).transpose()
        })))
    }
}

/// A text with one or two bytes dropped, or replaced by or given some of `alphabet`.
#[cfg(test)]
fn mutated(model: &str, alphabet: &[u8], random: &mut impl rand::Rng) -> Vec<u8> {
    use rand::seq::IndexedRandom;
    let mut text = model.as_bytes().to_vec();
    for _ in 0..random.random_range(1..3) {
        let at = random.random_range(0..text.len());
        let (replaced, count) = (at..at + random.random_range(0..2), random.random_range(0..2));
        text.splice(replaced, alphabet.choose_multiple(random, count).copied());
    }
    text
}
