//! Finds a file's delimiter and its header, from its first records.
//!
//! The crate `csv-nose` would misread common files: it splits a single column at its spaces or
//! slashes, and takes a title that is padded with delimiters for the header.

use pelton_base::Result;
use serde::{Deserialize, Serialize};

use super::records::{Dialect, Records, Step};
use super::title::Title;
use crate::names;
use crate::text::pieces::Place;
use crate::text::window::{Fault, Reach, Window};
use crate::text::{Input, Options};

const SAMPLED_RECORDS: usize = 40;
const MAX_COLUMNS: usize = 100_000;

#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct Header {
    pub dialect: Dialect,
    /// As the file has them, but trimmed. Empty for a file with no records.
    pub names: Vec<String>,
    /// Whether a space follows each delimiter.
    pub is_padded: bool,
    /// Whether every field of the first row is in quotes, so that quotes say nothing of a value.
    pub quotes_all: bool,
    /// The line of the last record that was taken for a title.
    pub title_line: Option<u64>,
    /// For a file read as one column, how many lines may instead be a title above a table.
    pub doubtful_lines: Option<u64>,
    /// The first record of data.
    pub data: Place,
}

pub(super) struct Row {
    pub start: Place,
    pub after: Place,
    pub cells: Vec<String>,
    /// How many cells are in quotes.
    pub quoted: usize,
}

impl Row {
    pub fn filled(&self) -> usize {
        self.cells.iter().filter(|cell| !cell.trim().is_empty()).count()
    }

    pub fn has_space_after_delimiters(&self) -> bool {
        self.cells.len() > 1 && self.cells[1..].iter().all(|cell| cell.starts_with(' '))
    }
}

impl Header {
    /// Tries each delimiter, and takes the one under which the records agree best.
    pub fn find(input: &Input, options: &Options, usual: Dialect) -> Result<Self> {
        let (start, named) = preamble(input, options)?;
        let (given, skipped) =
            (options.delimiter.or(named), options.skip_rows.or(named.map(|_| 1)));
        let delimiters = match given {
            Some(delimiter) => vec![delimiter],
            None if options.declared.as_ref().is_some_and(|schema| schema.fields().len() == 1)
                && !options.has_header =>
            {
                vec![usual.delimiter]
            }
            None => vec![b'|', b'\t', b';', b',', usual.delimiter],
        };
        let (mut candidates, mut doubtful_lines) = (Vec::new(), None);
        for delimiter in delimiters {
            let dialect = Dialect { delimiter, ..usual };
            let sample = |dialect| {
                let window = Window::new(input.open(start.byte..start.byte)?, start.byte);
                sample(window, dialect, start, options).map_err(|fault| fault.at(input, start.line))
            };
            let rows = sample(dialect)?;
            let may_have_title = skipped.is_none() && options.has_header;
            let title = if may_have_title { Title::find(&rows) } else { Title::Absent };
            if let Title::Doubtful(count) = title {
                doubtful_lines = Some(rows[count].start.line - 1);
            }
            let titles = title.rows();
            let mut merit = merit_of(&rows, titles);
            // Between tabs, a quote is often just a sign. The survey finds out whether it is.
            if delimiter == b'\t' && options.quote.is_none() {
                merit = merit.max(merit_of(&sample(Dialect { quote: None, ..dialect })?, 0));
            }
            candidates.push((merit, dialect, rows, titles));
        }
        let best = candidates.into_iter().max_by_key(|(merit, ..)| *merit);
        let (_, dialect, rows, titles) = best.expect("there is a delimiter to try");
        let first = rows.get(titles);
        let cells = first.map_or(&[][..], |first| &first.cells);
        if cells.len() > MAX_COLUMNS {
            return Err(input.error(format!("it has more than the limit of {MAX_COLUMNS} columns")));
        }
        let header = first.filter(|_| options.has_header);
        let name =
            |cell: &String| if options.has_header { cell.trim().into() } else { String::new() };
        Ok(Self {
            dialect,
            names: cells.iter().map(name).collect(),
            is_padded: header.is_some_and(Row::has_space_after_delimiters),
            quotes_all: first.is_some_and(|first| first.quoted == first.cells.len()),
            title_line: titles.checked_sub(1).map(|last| rows[last].start.line),
            doubtful_lines: doubtful_lines.filter(|_| cells.len() == 1),
            data: header.map_or(start, |header| header.after),
        })
    }

    /// A name for each column, none of them empty or repeated.
    pub fn distinct_names(&self) -> Vec<String> {
        names::distinct(&Vec::from_iter(self.names.iter().map(String::as_str)))
    }
}

/// How well some records agree, below so many of a title. More is better.
fn merit_of(rows: &[Row], titles: usize) -> (bool, bool, bool, usize, usize) {
    let width = rows.get(titles).map_or(0, |header| header.cells.len());
    let agreeing = rows[titles..].iter().filter(|row| row.cells.len() == width).count();
    (width > 1, 2 * agreeing > rows.len() - titles, titles == 0, agreeing, width)
}

/// The place after the lines that the option `skip_rows` or a spreadsheet's `sep=;` takes up, and
/// the delimiter that such a line names.
fn preamble(input: &Input, options: &Options) -> Result<(Place, Option<u8>)> {
    let from = input.coding.start;
    let count =
        options.skip_rows.map_or_else(|| Ok(input.glance()?.starts_with(b"sep=").into()), Ok)?;
    let (mut window, mut named) = (Window::new(input.open(from..from)?, from), None);
    for _ in 0..count {
        let line = window.line_of_csv(options.terminator).map_err(|fault| fault.at(input, 1))?;
        if line.is_empty() {
            break;
        }
        if let Some(&[delimiter @ 0..128]) = line.trim_ascii_end().strip_prefix(b"sep=") {
            named = Some(delimiter);
        }
    }
    Ok(match options.skip_rows.is_some() || named.is_some() {
        true => (Place { byte: window.position, line: 1 + window.lines }, named),
        false => (Place { byte: from, line: 1 }, None),
    })
}

/// The first records, up to any that is bad. The survey will meet that again.
fn sample(
    mut window: Window,
    dialect: Dialect,
    start: Place,
    options: &Options,
) -> Result<Vec<Row>, Fault> {
    let (mut records, mut rows) = (Records::new(dialect), Vec::new());
    let place = |window: &Window| Place { byte: window.position, line: start.line + window.lines };
    while rows.len() < SAMPLED_RECORDS {
        let begin = place(&window);
        let (cells, quoted) = match records.next(&mut window) {
            Ok(Step::Nothing) => continue,
            Ok(Step::Record(record)) if record.is_blank() && options.has_header => continue,
            Ok(Step::Record(record)) => (
                record.fields().take(MAX_COLUMNS + 1).map(Into::into).collect(),
                (0..record.width()).filter(|&index| record.is_quoted(index)).count(),
            ),
            Err(fault) if fault.reach != Reach::Record => return Err(fault),
            Ok(Step::End) | Err(_) => break,
        };
        rows.push(Row { start: begin, after: place(&window), cells, quoted });
    }
    Ok(rows)
}
