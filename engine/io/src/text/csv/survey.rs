//! Reads every record of a file, to learn how it is written and what its columns hold.

use std::sync::Arc;

use pelton_base::{Error, Result};
use serde::{Deserialize, Serialize};

use super::first_row::FirstRow;
use super::header::Header;
use super::read::Reader;
use super::records::{Dialect, Records, Step};
use super::shortcut::Shortcut;
use super::table::declared_layout;
use super::values::{ANY, Spellings, TEXT, is_typed};
use crate::format::extensions;
use crate::names::are_alike;
use crate::text;
use crate::text::pieces::{Cutting, Outline, Surveyor};
use crate::text::window::{Fault, Reach, Window};
use crate::text::{Contents, Input, Options};

/// How many of a column's first values say whether it was meant to be text.
const SAMPLED_VALUES: u32 = 50;

#[derive(Debug, Serialize, Deserialize)]
pub(in crate::text) struct Survey {
    pub(super) name: String,
    pub(super) options: Arc<Options>,
    pub(super) header: Header,
    pub(super) columns: Vec<Tally>,
    /// What was guessed of the file, in a way that may surprise.
    pub(super) guesses: Vec<String>,
}

impl Survey {
    pub fn holds(&self, name: &str) -> bool {
        self.header.names.iter().any(|own| are_alike(own, name))
    }

    /// Whether either file would have the same say in its table's columns and types.
    pub fn is_like(&self, other: &Self) -> bool {
        let say = |column: &Tally| (column.fits, column.is_empty);
        self.header == other.header
            && self.options.keep_empty_rows == other.options.keep_empty_rows
            && self.columns.iter().map(say).eq(other.columns.iter().map(say))
    }

    /// Adds a file that is like it.
    pub fn absorb(&mut self, other: Self) {
        self.columns.iter_mut().zip(other.columns).for_each(|(own, other)| own.absorb(other, 0));
        self.guesses.extend(other.guesses);
    }
}

/// A value and its line.
pub(super) type Witness = Option<(u64, String)>;

/// What a column holds.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Tally {
    /// The spellings that all its values fit, and the last value to rule any out.
    pub fits: Spellings,
    pub witness: Witness,
    pub is_empty: bool,
    /// How many of its first values were looked at one by one, and how many of those are not text.
    pub sampled: u32,
    pub typed: u32,
    /// Passes the values that would change nothing.
    #[serde(skip)]
    shortcut: Shortcut,
}

impl Tally {
    fn new(fits: Spellings) -> Self {
        let shortcut = Shortcut::default();
        Self { fits, witness: None, is_empty: true, sampled: 0, typed: 0, shortcut }
    }

    fn add(&mut self, cell: &str, line: u64, options: &Options) {
        let value = cell.trim_ascii();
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
        if self.sampled >= SAMPLED_VALUES {
            self.shortcut = self.fits.shortcut();
        }
    }

    /// Adds a piece that starts at this line.
    fn absorb(&mut self, piece: Self, first_line: u64) {
        if self.fits & piece.fits != self.fits {
            self.fits = self.fits & piece.fits;
            self.witness = piece.witness.map(|(line, value)| (first_line + line, value));
        }
        self.is_empty &= piece.is_empty;
        self.sampled = self.sampled.saturating_add(piece.sampled);
        self.typed = self.typed.saturating_add(piece.typed);
    }
}

/// What the records of a piece, or of all pieces, hold.
struct Findings {
    records: Records,
    reader: Arc<Reader>,
    options: Arc<Options>,
    empty_rows: usize,
    /// If there is a row: the line of the last, if it starts with the word "total".
    total_line: Option<Option<u64>>,
    columns: Vec<Tally>,
}

impl Surveyor for Findings {
    #[inline]
    fn step(&mut self, window: &mut Window) -> Result<Option<usize>, Fault> {
        let (options, width) = (&*self.options, self.columns.len());
        let record = match self.records.next(window) {
            Ok(Step::Record(record)) => record,
            Ok(Step::Nothing) => return Ok(Some(0)),
            Ok(Step::End) => return Ok(None),
            // If the header is bad, no record after it can be judged.
            Err(fault) if width == 0 => return Err(fault.for_good()),
            Err(fault) => return Err(fault),
        };
        if self.reader.skips(&record) {
            self.empty_rows += usize::from(record.width() == width);
            return Ok(Some(0));
        }
        self.reader.check_width(&record)?;
        if let Some(declared) = options.declared.as_ref().filter(|_| options.skip_bad_records) {
            self.reader.check(&record, declared)?;
        }
        let is_total = record.bytes().next().is_some_and(|own| own.eq_ignore_ascii_case(b"total"));
        self.total_line = Some(is_total.then_some(record.line));
        for (index, (column, value)) in self.columns.iter_mut().zip(record.bytes()).enumerate() {
            if !(value.is_empty() || column.shortcut.passes(value)) {
                column.add(record.field(index), record.line, options);
            }
        }
        Ok(Some(1))
    }
}

pub(in crate::text) async fn survey(input: &Input, options: &Arc<Options>) -> Result<text::Survey> {
    let (name, mut options) = (input.blob.name.clone(), Arc::clone(options));
    // Only a spreadsheet pads a table with empty rows. A program that writes one means it.
    let part = name.rsplit('/').next().filter(|name| name.starts_with("part-"));
    if options.keep_empty_rows.is_none() && (part.is_some() || options.declared.is_some()) {
        Arc::make_mut(&mut options).keep_empty_rows = Some(true);
    }
    if !options.is_header_stated
        && part.is_some_and(|name| name.split('.').any(|own| own == text::NO_HEADER))
    {
        Arc::make_mut(&mut options).has_header = false;
    }
    let (mut outline, mut header, mut found) = survey_in_any_quoting(input, &options).await?;
    let first_row = FirstRow::of(&header, &found.columns, &options);
    if first_row == FirstRow::Values {
        let own = Arc::make_mut(&mut options);
        (own.has_header, own.delimiter) = (false, Some(header.dialect.delimiter));
        (outline, header, found) = survey_in_any_quoting(input, &options).await?;
    }
    let guesses = guesses(&header, first_row, &found, &options);
    let guesses = guesses.into_iter().map(|guess| format!("'{name}': {guess}")).collect();
    let survey = Survey { name, options, header, columns: found.columns, guesses };
    Ok(outline.with(input, Contents::Csv(survey)))
}

/// Tries the usual way of quoting, and if the file is not well formed so, the others.
async fn survey_in_any_quoting(
    input: &Input,
    options: &Arc<Options>,
) -> Result<(Outline, Header, Findings)> {
    let is_tsv = extensions(&input.blob.name).iter().any(|extension| extension == "tsv");
    let usual = Dialect {
        delimiter: if is_tsv { b'\t' } else { b',' },
        quote: options.quote.or(Some(b'"')),
        escape: options.escape,
        terminator: options.terminator,
        comment: options.comment,
    };
    let header = Header::find(input, options, usual)?;
    let no_quotes = (header.dialect.delimiter == b'\t').then_some(Dialect { quote: None, ..usual });
    let others = [Some(Dialect { escape: Some(b'\\'), ..usual }), no_quotes];
    let mut best = survey_as(input, options, header).await;
    let bad_records = |outcome: &Outcome| match outcome {
        Ok((outline, ..)) => outline.bad_records(),
        Err(_) => usize::MAX,
    };
    for dialect in others.into_iter().flatten() {
        let is_given = options.quote.is_some() || options.escape.is_some();
        if is_given || bad_records(&best) == 0 || matches!(best, Err((Reach::File, _))) {
            break;
        }
        let other = survey_as(input, options, Header::find(input, options, dialect)?).await;
        if bad_records(&other) < bad_records(&best) || matches!(other, Err((Reach::File, _))) {
            best = other;
        }
    }
    best.map_err(|(_, error)| error)
}

type Outcome = Result<(Outline, Header, Findings), (Reach, Error)>;

async fn survey_as(input: &Input, options: &Arc<Options>, header: Header) -> Outcome {
    let width = header.names.len();
    // A layout that does not fit is refused later, when it is known whether the last column is one.
    let layout = |schema: &arrow::datatypes::SchemaRef| {
        let mut widths = [width, width.saturating_sub(1)].into_iter();
        widths.find_map(|width| declared_layout(&header, width, schema, options).ok())
    };
    let cells = options.declared.as_ref().and_then(layout).unwrap_or_default();
    let reader = Arc::new(Reader::new(&header, options, cells));
    let fresh = |open: Spellings| Findings {
        records: Records::new(header.dialect),
        reader: Arc::clone(&reader),
        options: Arc::clone(options),
        empty_rows: 0,
        total_line: None,
        columns: vec![Tally::new(open); width],
    };
    let mut all = fresh(ANY);
    let absorb = |piece: Findings, first_line: u64| {
        let total_line = piece.total_line.map(|last| last.map(|line| first_line + line));
        all.total_line = total_line.or(all.total_line);
        all.empty_rows += piece.empty_rows;
        let columns = all.columns.iter_mut().zip(piece.columns);
        columns.for_each(|(all, piece)| all.absorb(piece, first_line));
        Ok(())
    };
    let open = if options.declared.is_some() { TEXT } else { Spellings::allowed(options) };
    let cutting = Cutting { input, options, first: header.data, is_by_lines: true };
    let outline = cutting.survey(|| fresh(open), absorb).await?;
    Ok((outline, header, all))
}

fn guesses(
    header: &Header,
    first_row: FirstRow,
    found: &Findings,
    options: &Options,
) -> Vec<String> {
    let title = header.title_line.map(|line| {
        format!("the rows up to line {line} were skipped as a title. The option 'skip_rows' overrides this")
    });
    let one_column = header.doubtful_lines.map(|count| {
        format!("it is read as one column. If it is a table under a title, set the option 'skip_rows' to {count}")
    });
    let empty_rows = (found.empty_rows > 0).then(|| {
        let count = found.empty_rows;
        format!(
            "rows with no values were skipped ({count}). The option 'keep_empty_rows' keeps them"
        )
    });
    let totals = found.total_line.flatten();
    let totals =
        totals.map(|line| format!("line {line} looks like a row of totals, and is read as data"));
    let first_row = match first_row {
        FirstRow::Values if options.declared.is_none() => Some(
            "the first row is like the others, so it is read as data. If it is a header, set the option 'has_header' to true",
        ),
        FirstRow::Doubtful => Some(
            "the first row could be data, but is read as the header. If there is none, set the option 'has_header' to false",
        ),
        _ => None,
    };
    [title, one_column, empty_rows, totals, first_row.map(Into::into)]
        .into_iter()
        .flatten()
        .collect()
}
