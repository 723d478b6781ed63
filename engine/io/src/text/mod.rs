//! CSV, JSON and plain text files.
//!
//! A file is surveyed before it is scanned, so a type that was worked out holds every value that is read,
//! and a query's schema is final before it runs. The survey also finds where records start and which
//! are bad, so a scan can begin anywhere and meets only good ones. A [`Depth`] says where it may stop.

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
use datafusion::common::stats::Precision;
use pelton_base::{Result, batch_of};
use pelton_operators::Wanted;
use serde::{Deserialize, Serialize};

use self::pieces::{Layout, Rest};
use self::window::{Fault, Window};
use crate::blob::Blob;
use crate::findings::Finding;
use crate::format::{Batches, Format};

pub(super) use self::csv::Style;
pub(super) use self::input::Input;
pub(super) use self::line_blocks::LineBlocks;
pub(super) use self::options::{Depth, Options, Request};
pub(super) use self::pieces::HEAD_BYTES;

/// In the name of a CSV file that Pelton has written, this says what its first row may not show.
pub(crate) const NO_HEADER: &str = "noheader";

/// A batch ends early once so much text has gone into it.
const BATCH_BYTES: u64 = 16 << 20;

/// What reading one file has shown.
#[derive(Debug, Serialize, Deserialize)]
pub(super) struct Survey {
    pub rows: usize,
    /// How many records were skipped as bad, and what was wrong with the first.
    pub skipped: Option<(usize, String)>,
    name: String,
    /// That of a file which may grow.
    fingerprint: Option<u64>,
    layout: Arc<Layout>,
    contents: Contents,
}

#[derive(Debug, Serialize, Deserialize)]
enum Contents {
    Csv(csv::Survey),
    Json(json::Members),
    Lines,
}

impl Survey {
    pub async fn of(blob: Blob, options: Arc<Options>) -> Result<Self> {
        let input = Input::of(blob.allow_growth()?.with_head().await?, &options)?;
        match options.format {
            Format::Csv => csv::survey(&input, &options).await,
            Format::Json => json::survey(&input, &options).await,
            _ => lines::survey(&input, &options).await,
        }
    }

    pub fn is_cut_short(&self) -> bool {
        self.layout.rest != Rest::Nothing
    }

    /// The rows that a scan gives, of a file or bundle of this size.
    pub fn rows_among(&self, bytes: u64) -> Precision<usize> {
        match self.layout.rest {
            Rest::Unchecked(seen) => Precision::Inexact(
                (self.rows as f64 * (bytes as f64 / seen as f64).max(1.0)) as usize,
            ),
            _ => Precision::Exact(self.rows),
        }
    }

    /// Whether the file has a column of this name, in any letter case.
    pub fn holds(&self, name: &str) -> bool {
        match &self.contents {
            Contents::Csv(survey) => survey.holds(name),
            Contents::Json(members) => members.holds(name),
            Contents::Lines => lines::schema().fields().find(name).is_some(),
        }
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
        (self.rows, self.fingerprint) = (self.rows + other.rows, None);
        if let (Contents::Csv(own), Contents::Csv(other)) = (&mut self.contents, other.contents) {
            own.absorb(other);
        }
        Ok(())
    }
}

/// Surveyed files as one table, without its partition columns.
pub(super) struct Table {
    pub schema: SchemaRef,
    /// One for each file.
    pub readers: Vec<Reader>,
    /// How its files are written, if they are CSV.
    pub style: Option<Style>,
    /// What was guessed, in a way that may surprise.
    pub guesses: Vec<String>,
}

/// Columns that are named as one of `keys` are left out, since their values come from folders.
pub(super) fn table(surveys: &[Arc<Survey>], options: &Options, keys: &[String]) -> Result<Table> {
    let (all, mut guesses) = (|records: Records| vec![records; surveys.len()], Vec::new());
    let (schema, records, style) = match options.format {
        Format::Csv => csv::table(surveys, options, keys, &mut guesses)?,
        Format::Json => {
            let records = surveys.iter().map(|survey| Records::Json {
                is_declared: options.declared.is_some(),
                stops_early: matches!(&survey.contents, Contents::Json(own) if !own.may_repeat_keys),
            });
            (json::schema(surveys, options, keys, &mut guesses)?, records.collect(), None)
        }
        _ => (lines::schema(), all(Records::Lines), None),
    };
    let reader = |(survey, records): (&Arc<Survey>, _)| Reader {
        fingerprint: survey.fingerprint,
        layout: Arc::clone(&survey.layout),
        records,
    };
    Ok(Table { schema, readers: surveys.iter().zip(records).map(reader).collect(), style, guesses })
}

/// Reads one file as a part of its table.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Reader {
    fingerprint: Option<u64>,
    layout: Arc<Layout>,
    records: Records,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
enum Records {
    Csv(csv::Reader),
    Json { is_declared: bool, stops_early: bool },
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
    pub fn read(&self, mut blob: Blob, bytes: Range<u64>, wanted: &Wanted) -> Result<Batches> {
        blob.fingerprint = self.fingerprint;
        let input = Input { blob, coding: self.layout.coding.clone() };
        let Some((first_line, mut window)) = self.layout.open(&input, &bytes)? else {
            return Ok(Box::new(std::iter::empty()));
        };
        let (schema, batch_rows) = (Arc::clone(&wanted.schema), wanted.batch_rows);
        let mut gatherer: Box<dyn Gatherer> = match &self.records {
            Records::Csv(reader) => Box::new(reader.gatherer(&wanted.columns, &schema)),
            Records::Json { is_declared, stops_early } => {
                let is_unchecked = matches!(self.layout.rest, Rest::Unchecked(_));
                let mut objects = json::Objects::rows(
                    schema.fields(),
                    wanted.table.fields(),
                    *is_declared,
                    is_unchecked,
                );
                objects.stops_early = *stops_early;
                Box::new(objects)
            }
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
