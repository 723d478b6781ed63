//! Reads every record of a file, to learn how it is written and what its columns hold.

use std::ops::Range;
use std::sync::Arc;

use super::header::Header;
use super::records::{Dialect, Record, Records};
use super::values::{ANY, Spellings, TEXT, is_typed};
use crate::Result;
use crate::io::listing::File;
use crate::io::text::Options;
use crate::io::text::input::{Fault, Input};
use crate::io::text::pieces::{self, Piece, Place, RECORDS_PER_TURN};

/// How many of a column's first values say whether it was meant to be text.
const SAMPLED_VALUES: u32 = 50;

#[derive(Debug)]
pub(crate) struct Survey {
    pub rows: usize,
    pub(super) input: Input,
    pub(super) options: Arc<Options>,
    pub(super) header: Header,
    pub(super) starts: Vec<Place>,
    pub(super) columns: Vec<Tally>,
    /// Whether there are line breaks in values, empty rows or typed values with spaces around them.
    pub(super) is_untidy: bool,
}

/// A value and its line.
pub(super) type Witness = Option<(u64, String)>;

/// What a column holds.
#[derive(Clone, Debug)]
pub(super) struct Tally {
    /// The spellings that all its values fit, and the last value to rule any out.
    pub fits: Spellings,
    pub witness: Witness,
    pub is_empty: bool,
    /// How many of its first values were looked at one by one, and how many of those are not text.
    pub sampled: u32,
    pub typed: u32,
    is_padded: bool,
}

impl Tally {
    fn new(fits: Spellings) -> Self {
        Self { fits, witness: None, is_empty: true, sampled: 0, typed: 0, is_padded: false }
    }

    fn add(&mut self, cell: &str, line: u64, options: &Options) {
        if self.fits == TEXT && self.sampled >= SAMPLED_VALUES {
            return;
        }
        let value = cell.trim_ascii();
        self.is_padded |= value.len() < cell.len();
        if value.is_empty() || options.null_value.as_deref() == Some(value) {
            return;
        }
        self.is_empty = false;
        let fits = self.fits.fitting(value, options);
        if self.sampled < SAMPLED_VALUES {
            self.sampled += 1;
            self.typed += u32::from(fits != TEXT || (value.len() < 40 && is_typed(value)));
        }
        if fits != self.fits {
            (self.fits, self.witness) = (fits, Some((line, value.chars().take(40).collect())));
        }
    }

    /// Adds a piece that starts at this line.
    fn absorb(&mut self, piece: Self, first_line: u64) {
        if self.fits & piece.fits != self.fits {
            self.fits = self.fits & piece.fits;
            self.witness = piece.witness.map(|(line, value)| (first_line + line, value));
        }
        self.is_empty &= piece.is_empty;
        self.is_padded |= piece.is_padded;
        (self.sampled, self.typed) = (self.sampled + piece.sampled, self.typed + piece.typed);
    }
}

#[derive(Default)]
struct Findings {
    rows: usize,
    empty_rows: usize,
    is_untidy: bool,
    /// The line of the last row, if it starts with the word "total".
    total_line: Option<u64>,
    columns: Vec<Tally>,
}

/// Whether a record is no row of the table, which has so many columns.
pub(super) fn is_skipped(record: &Record, width: usize, options: &Options) -> bool {
    record.is_blank() && (record.width() != width || (width > 1 && !options.keep_empty_rows))
}

/// Tries the usual way of quoting, and if the file is not well formed so, the others.
pub(in crate::io::text) async fn survey(file: File, options: Arc<Options>) -> Result<Survey> {
    let input = Input::of(&file, &options)?;
    let usual = Dialect {
        delimiter: if file.name.to_lowercase().contains(".tsv") { b'\t' } else { b',' },
        quote: options.quote.or(Some(b'"')),
        escape: options.escape,
        terminator: options.terminator,
        comment: options.comment,
    };
    let header = Header::find(&input, &options, usual)?;
    let has_tabs = header.dialect.delimiter == b'\t';
    let error = match survey_as(&input, &options, header).await {
        Err(error) if options.quote.is_none() && options.escape.is_none() => error,
        outcome => return outcome,
    };
    let backslashes = Dialect { escape: Some(b'\\'), ..usual };
    let no_quotes = has_tabs.then_some(Dialect { quote: None, ..usual });
    for dialect in [backslashes].into_iter().chain(no_quotes) {
        let header = Header::find(&input, &options, dialect)?;
        if let Ok(survey) = survey_as(&input, &options, header).await {
            return Ok(survey);
        }
    }
    Err(error)
}

async fn survey_as(input: &Input, options: &Arc<Options>, header: Header) -> Result<Survey> {
    let (dialect, width) = (header.dialect, header.names.len());
    let piece = |bytes| survey_piece(input.clone(), bytes, dialect, width, Arc::clone(options));
    let pieces = pieces::survey(input, header.data, options.threads, piece).await?;
    let starts = pieces.iter().map(|(start, _)| *start).collect();
    let mut all = Findings { columns: vec![Tally::new(ANY); width], ..Findings::default() };
    for (start, piece) in pieces {
        if piece.rows > 0 {
            all.total_line = piece.total_line.map(|line| start.line + line);
        }
        all.rows += piece.rows;
        all.empty_rows += piece.empty_rows;
        all.is_untidy |= piece.is_untidy;
        all.columns
            .iter_mut()
            .zip(piece.columns)
            .for_each(|(all, piece)| all.absorb(piece, start.line));
    }
    warn_of_guesses(&input.name, &header, &all, options);
    let Findings { rows, is_untidy, columns, .. } = all;
    let is_untidy =
        is_untidy || columns.iter().any(|column| column.is_padded && column.fits != TEXT);
    let (input, options) = (input.clone(), Arc::clone(options));
    Ok(Survey { rows, input, options, header, starts, columns, is_untidy })
}

async fn survey_piece(
    input: Input,
    bytes: Range<u64>,
    dialect: Dialect,
    width: usize,
    options: Arc<Options>,
) -> Result<Piece<Findings>, Fault> {
    let mut records =
        Records::open(&input, bytes.start, dialect).map_err(|cause| Fault::new(0, cause))?;
    let open = if options.declared_columns.is_some() { TEXT } else { Spellings::allowed(&options) };
    let mut found = Findings { columns: vec![Tally::new(open); width], ..Findings::default() };
    for count in 1.. {
        if count % RECORDS_PER_TURN == 0 {
            tokio::task::yield_now().await;
        }
        let record = if records.position < bytes.end { records.next()? } else { None };
        let Some(record) = record else { break };
        if is_skipped(&record, width, &options) {
            found.is_untidy = true;
            found.empty_rows += usize::from(record.width() == width);
            continue;
        }
        if record.width() > width || (record.width() < width && !options.truncated_rows) {
            let cause = format!(
                "the first row has {width} fields, but this one {}. Check the options 'delimiter', \
                 'skip_rows' and 'truncated_rows'",
                record.width()
            );
            return Err(Fault::new(record.line, cause));
        }
        found.rows += 1;
        found.total_line = record.field(0).eq_ignore_ascii_case("total").then_some(record.line);
        for (column, cell) in found.columns.iter_mut().zip(record.fields()) {
            column.add(cell, record.line, &options);
        }
    }
    found.is_untidy |= records.multiline;
    Ok(Piece { found, end: records.position, lines: records.lines })
}

fn warn_of_guesses(name: &str, header: &Header, found: &Findings, options: &Options) {
    if let Some(line) = header.title_line {
        tracing::warn!(
            "'{name}': the rows up to line {line} were skipped as a title. The option 'skip_rows' overrides this"
        );
    }
    if found.empty_rows > 0 {
        let count = found.empty_rows;
        tracing::warn!(
            "'{name}': rows with no values were skipped ({count}). The option 'keep_empty_rows' keeps them"
        );
    }
    if let Some(line) = found.total_line {
        tracing::warn!("'{name}': line {line} looks like a row of totals, and is read as data");
    }
    let typed = || {
        (header.names.iter().zip(&found.columns))
            .filter(|(_, column)| column.fits != TEXT && !column.is_empty)
    };
    if typed().next().is_some()
        && typed().all(|(name, column)| column.fits.fitting(name, options) != TEXT)
    {
        tracing::warn!(
            "'{name}': the first row looks like data, but is read as the header. If there is none, set the option 'has_header' to false"
        );
    }
}
