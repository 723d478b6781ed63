//! Finds a file's delimiter and its header, from its first records.

use std::collections::HashSet;

use super::records::{Dialect, Records, Step};
use super::values::is_typed;
use crate::Result;
use crate::io::text::pieces::Place;
use crate::io::text::window::{Fault, Reach, Window};
use crate::io::text::{Input, Options};

const SAMPLED_RECORDS: usize = 40;
const MAX_COLUMNS: usize = 100_000;

#[derive(Debug, PartialEq)]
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
    /// The first record of data.
    pub data: Place,
}

struct Row {
    start: Place,
    after: Place,
    cells: Vec<String>,
    quotes_all: bool,
}

impl Row {
    fn filled(&self) -> usize {
        self.cells.iter().filter(|cell| !cell.trim().is_empty()).count()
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
        let mut candidates = Vec::new();
        for delimiter in delimiters {
            let dialect = Dialect { delimiter, ..usual };
            let window = Window::new(input.open(start.byte..start.byte)?, start.byte);
            let rows = sample(window, dialect, start, options);
            let rows = rows.map_err(|fault| fault.at(input, start.line))?;
            let titles = if skipped.is_none() && options.has_header { titles(&rows) } else { 0 };
            let width = rows.get(titles).map_or(0, |header| header.cells.len());
            let agreeing = rows[titles..].iter().filter(|row| row.cells.len() == width).count();
            let is_regular = 2 * agreeing > rows.len() - titles;
            let merit = (width > 1, is_regular, titles == 0, agreeing, width);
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
            is_padded: header.is_some()
                && cells.len() > 1
                && cells[1..].iter().all(|cell| cell.starts_with(' ')),
            quotes_all: first.is_some_and(|first| first.quotes_all),
            title_line: titles.checked_sub(1).map(|last| rows[last].start.line),
            data: header.map_or(start, |header| header.after),
        })
    }

    /// A name for each column, none of them empty or repeated.
    pub fn distinct_names(&self) -> Vec<String> {
        let (written, mut given): (HashSet<_>, _) = (self.names.iter().collect(), HashSet::new());
        let distinct = |(index, name): (usize, &String)| {
            let mut chosen = name.clone();
            while chosen.is_empty()
                || given.contains(&chosen)
                || (chosen != *name && written.contains(&chosen))
            {
                chosen =
                    format!("{}_{}", if chosen.is_empty() { "column" } else { &chosen }, index + 1);
            }
            given.insert(chosen.clone());
            chosen
        };
        self.names.iter().enumerate().map(distinct).collect()
    }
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
        let (cells, quotes_all) = match records.next(&mut window) {
            Ok(Step::Nothing) => continue,
            Ok(Step::Record(record)) if record.is_blank() && options.has_header => continue,
            Ok(Step::Record(record)) => (
                record.fields().take(MAX_COLUMNS + 1).map(Into::into).collect(),
                (0..record.width()).all(|index| record.is_quoted(index)),
            ),
            Err(fault) if fault.reach != Reach::Record => return Err(fault),
            Ok(Step::End) | Err(_) => break,
        };
        rows.push(Row { start: begin, after: place(&window), cells, quotes_all });
    }
    Ok(rows)
}

/// How many rows are titles: those that are mostly empty, above one that is nothing but names.
fn titles(rows: &[Row]) -> usize {
    let fullest = rows.iter().map(Row::filled).max().unwrap_or(0);
    let count = rows.iter().take_while(|row| 2 * row.filled() < fullest).count();
    let has_values = |row: &Row| row.cells.iter().any(|cell| is_typed(cell.trim()));
    let [header, data @ ..] = &rows[count..] else { return 0 };
    // Else it may be one column, under its header, of text that holds delimiters.
    let is_table = data.iter().any(has_values) || rows[0].cells.len() == header.cells.len();
    let is_regular =
        data.iter().all(|row| row.cells.len() == header.cells.len() || row.filled() < 2);
    if header.filled() == fullest && !has_values(header) && is_table && is_regular {
        count
    } else {
        0
    }
}
