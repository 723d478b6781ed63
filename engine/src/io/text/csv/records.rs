//! Splits text into records, and refuses the misplaced quotes that the parser would let pass.

use std::io::BufRead;

use csv_core::{ReadRecordResult, ReaderBuilder, Terminator};

use crate::io::text::input::{Fault, Input, MAX_RECORD_BYTES, Text};

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Dialect {
    pub delimiter: u8,
    pub quote: Option<u8>,
    pub escape: Option<u8>,
    pub terminator: Option<u8>,
    pub comment: Option<u8>,
}

/// Where in a record the text has got to.
#[derive(Clone, Copy, PartialEq)]
enum State {
    RecordStart,
    Comment,
    FieldStart,
    Bare,
    Quoted,
    Escaped,
    Closed,
}

pub(super) struct Records {
    text: Text,
    parser: csv_core::Reader,
    dialect: Dialect,
    state: State,
    bytes: Vec<u8>,
    ends: Vec<usize>,
    /// The next byte's place in the text, and the line breaks that have been passed.
    pub position: u64,
    pub lines: u64,
    /// Whether a value has held a line break.
    pub multiline: bool,
}

pub(super) struct Record<'a> {
    /// The line breaks before it.
    pub line: u64,
    text: &'a str,
    ends: &'a [usize],
}

impl<'a> Record<'a> {
    pub fn width(&self) -> usize {
        self.ends.len()
    }

    /// Past the last field, it is empty.
    pub fn field(&self, index: usize) -> &'a str {
        let start =
            index.checked_sub(1).and_then(|before| self.ends.get(before)).map_or(0, |end| *end);
        self.ends.get(index).and_then(|&end| self.text.get(start..end)).unwrap_or("")
    }

    pub fn fields(&self) -> impl Iterator<Item = &'a str> {
        (0..self.width()).map(|index| self.field(index))
    }

    pub fn is_blank(&self) -> bool {
        self.text.trim_start().is_empty()
    }
}

impl Records {
    pub fn open(input: &Input, from: u64, dialect: Dialect) -> crate::Result<Self> {
        let parser = ReaderBuilder::new()
            .delimiter(dialect.delimiter)
            .quoting(dialect.quote.is_some())
            .quote(dialect.quote.unwrap_or(b'"'))
            .escape(dialect.escape)
            .terminator(dialect.terminator.map_or(Terminator::CRLF, Terminator::Any))
            .comment(dialect.comment)
            .build();
        Ok(Self {
            text: input.open(from)?,
            parser,
            dialect,
            state: State::RecordStart,
            bytes: vec![0; 1024],
            ends: vec![0; 32],
            position: from,
            lines: 0,
            multiline: false,
        })
    }

    pub fn next(&mut self) -> Result<Option<Record<'_>>, Fault> {
        self.skip_line_breaks()?;
        let (line, start, mut length, mut width) = (self.lines, self.position, 0, 0);
        loop {
            let input = self.text.fill_buf().map_err(|cause| Fault::new(line, cause))?;
            if input.is_empty() && matches!(self.state, State::Quoted | State::Escaped) {
                return Err(Fault::new(line, "a quote is never closed. Is the file cut short?"));
            }
            let (result, read, written, ended) =
                self.parser.read_record(input, &mut self.bytes[length..], &mut self.ends[width..]);
            let taken = &input[..read];
            if matches!(result, ReadRecordResult::Record)
                && length + width == 0
                && written + ended == read
            {
                // Nothing was dropped but one separator a field, so there were no quotes.
                self.lines += u64::from(taken.last() == Some(&b'\n'));
                self.state = State::RecordStart;
            } else {
                for &byte in taken {
                    self.state = self.dialect.step(self.state, byte).ok_or_else(|| {
                        Fault::new(
                            line,
                            "text follows a closing quote. Check the options 'quote' and 'escape'",
                        )
                    })?;
                    self.lines += u64::from(byte == b'\n');
                    self.multiline |= self.state == State::Quoted && self.dialect.ends_record(byte);
                }
            }
            self.text.consume(read);
            self.position += read as u64;
            (length, width) = (length + written, width + ended);
            match result {
                _ if self.position - start > MAX_RECORD_BYTES as u64 => {
                    return Err(Fault::too_long(line));
                }
                ReadRecordResult::InputEmpty => {}
                ReadRecordResult::OutputFull => self.bytes.resize(2 * self.bytes.len(), 0),
                ReadRecordResult::OutputEndsFull => self.ends.resize(2 * self.ends.len(), 0),
                ReadRecordResult::Record => break,
                ReadRecordResult::End => return Ok(None),
            }
        }
        self.skip_line_breaks()?;
        let ends = &self.ends[..width];
        let text = str::from_utf8(&self.bytes[..length]).ok();
        let text = text.filter(|text| ends.iter().all(|&end| text.is_char_boundary(end)));
        Ok(Some(Record { line, text: text.ok_or_else(|| Fault::not_utf8(line))?, ends }))
    }

    /// So that `position` is where a record starts, also after `\r\n` and empty lines.
    fn skip_line_breaks(&mut self) -> Result<(), Fault> {
        loop {
            let input = self.text.fill_buf().map_err(|cause| Fault::new(self.lines, cause))?;
            match input.first() {
                Some(&byte) if self.dialect.ends_record(byte) => {
                    self.lines += u64::from(byte == b'\n')
                }
                _ => return Ok(()),
            }
            self.text.consume(1);
            self.position += 1;
        }
    }
}

impl Dialect {
    fn ends_record(&self, byte: u8) -> bool {
        self.terminator.map_or(matches!(byte, b'\n' | b'\r'), |terminator| byte == terminator)
    }

    /// The state after a byte, unless it cannot stand there.
    fn step(&self, state: State, byte: u8) -> Option<State> {
        use State::{Bare, Closed, Comment, Escaped, FieldStart, Quoted, RecordStart};
        Some(match state {
            Comment if byte == b'\n' => RecordStart,
            Comment => Comment,
            Quoted if Some(byte) == self.quote => Closed,
            Quoted if Some(byte) == self.escape => Escaped,
            Quoted | Escaped => Quoted,
            _ if self.ends_record(byte) => RecordStart,
            RecordStart if Some(byte) == self.comment => Comment,
            RecordStart | FieldStart | Closed if Some(byte) == self.quote => Quoted,
            _ if byte == self.delimiter => FieldStart,
            Closed => return None,
            RecordStart | FieldStart | Bare => Bare,
        })
    }
}
