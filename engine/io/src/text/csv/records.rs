//! Splits text into records, and refuses misplaced quotes, which CSV parsers let pass.
//!
//! Most records are split where they lie, by jumping from one special byte to the next. One with an
//! escaped quote is copied byte by byte.

use memchr::{memchr_iter, memchr2};
use serde::{Deserialize, Serialize};

use crate::text::search::{LANES, find};
use crate::text::window::{Fault, MAX_RECORD_BYTES, Reach, Window, utf8};

const BLOCK_BYTES: usize = 64;

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct Dialect {
    pub delimiter: u8,
    pub quote: Option<u8>,
    pub escape: Option<u8>,
    pub terminator: Option<u8>,
    pub comment: Option<u8>,
}

pub(super) enum Step<'a> {
    Record(Record<'a>),
    /// An empty line, or a comment.
    Nothing,
    End,
}

pub(super) struct Record<'a> {
    /// The line breaks before it.
    pub line: u64,
    /// The fields, with a byte between them. One that was quoted still is, but has no escapes.
    text: &'a str,
    ends: &'a [u32],
    quote: Option<u8>,
}

impl<'a> Record<'a> {
    #[inline]
    pub fn width(&self) -> usize {
        self.ends.len()
    }

    /// A field's bytes with their quotes, and whether it has those. Past the last field, it is empty.
    #[inline]
    fn span(&self, index: usize) -> (usize, usize, bool) {
        let Some(&end) = self.ends.get(index) else { return (0, 0, false) };
        let start = if index == 0 { 0 } else { self.ends[index - 1] + 1 };
        let is_quoted = start < end && Some(self.text.as_bytes()[start as usize]) == self.quote;
        (start as usize, end as usize, is_quoted)
    }

    #[inline]
    pub fn field(&self, index: usize) -> &'a str {
        let (start, end, is_quoted) = self.span(index);
        &self.text[start + usize::from(is_quoted)..end - usize::from(is_quoted)]
    }

    /// Each field's bytes, without its quotes.
    #[inline]
    pub fn bytes(&self) -> impl Iterator<Item = &'a [u8]> {
        let (text, quote) = (self.text.as_bytes(), self.quote);
        self.ends.iter().scan(0, move |start, &end| {
            Some(match &text[std::mem::replace(start, end as usize + 1)..end as usize] {
                [first, inner @ .., _] if Some(*first) == quote => inner,
                bare => bare,
            })
        })
    }

    #[inline]
    pub fn is_quoted(&self, index: usize) -> bool {
        self.span(index).2
    }

    pub fn fields(&self) -> impl Iterator<Item = &'a str> {
        (0..self.width()).map(|index| self.field(index))
    }

    #[inline]
    pub fn is_blank(&self) -> bool {
        !self
            .text
            .as_bytes()
            .first()
            .is_some_and(|&first| first.is_ascii_alphanumeric() && self.ends[0] > 0)
            && self.fields().all(|field| field.trim_start().is_empty())
    }
}

pub(super) struct Records {
    dialect: Dialect,
    /// The bytes that end a record. They are the same if it has only one.
    breaks: [u8; 2],
    ends: Vec<u32>,
    copy: Vec<u8>,
}

/// The outcome of splitting the record at the start of some bytes.
enum Split {
    /// Its length without its line break, and the line breaks in its values.
    InPlace(usize, u64),
    Copied(usize, u64),
    Incomplete,
    Bad(&'static str),
}

impl Records {
    pub fn new(dialect: Dialect) -> Self {
        let breaks = dialect.terminator.map_or([b'\n', b'\r'], |terminator| [terminator; 2]);
        Self { dialect, breaks, ends: Vec::new(), copy: Vec::new() }
    }

    #[inline]
    pub fn next<'a>(&'a mut self, window: &'a mut Window) -> Result<Step<'a>, Fault> {
        while window.rest().is_empty() {
            if !window.extend()? {
                return Ok(Step::End);
            }
        }
        let (first, line) = (window.rest()[0], window.lines);
        if self.breaks.contains(&first) {
            window.take(1, u64::from(first == b'\n'));
            return Ok(Step::Nothing);
        } else if Some(first) == self.dialect.comment {
            return window.line_of_csv(self.dialect.terminator).map(|_| Step::Nothing);
        }
        let (length, lines, is_copied) = loop {
            match self.split(window.rest(), window.has_ended) {
                Split::InPlace(length, lines) => break (length, lines, false),
                Split::Copied(length, lines) => break (length, lines, true),
                Split::Incomplete if window.rest().len() <= MAX_RECORD_BYTES => {
                    _ = window.extend()?
                }
                Split::Incomplete => return Err(self.pass_line(window, Fault::too_long(line))),
                Split::Bad(cause) => {
                    return Err(self.pass_line(window, Fault::bad_record(line, cause)));
                }
            }
        };
        let (break_length, is_new_line) = match window.rest()[length..] {
            [b'\r', b'\n', ..] if self.dialect.terminator.is_none() => (2, true),
            [last, ..] => (1, last == b'\n'),
            [] => (0, false),
        };
        let taken = window.take(length + break_length, lines + u64::from(is_new_line));
        let text = utf8(if is_copied { &self.copy } else { &taken[..length] }, line)?;
        Ok(Step::Record(Record { line, text, ends: &self.ends, quote: self.dialect.quote }))
    }

    /// Where the quotes are wrong, the best guess is that the record ends with its line.
    #[cold]
    fn pass_line(&self, window: &mut Window, fault: Fault) -> Fault {
        loop {
            let rest = window.rest();
            match memchr2(self.breaks[0], self.breaks[1], rest) {
                Some(at) => _ = window.take(at + 1, u64::from(rest[at] == b'\n')),
                None => match window.extend() {
                    Ok(true) => continue,
                    Ok(false) => _ = window.take(window.rest().len(), 0),
                    Err(fatal) => return fatal,
                },
            }
            return Fault { reach: Reach::Record, ..fault };
        }
    }

    #[inline]
    fn split(&mut self, bytes: &[u8], is_last: bool) -> Split {
        let Dialect { delimiter, quote, escape, .. } = self.dialect;
        let [line_feed, other_break] = self.breaks;
        let special =
            [line_feed, other_break, quote.unwrap_or(line_feed), escape.unwrap_or(line_feed)];
        let (mut field_start, mut is_quoted, mut lines) = (0, false, 0);
        self.ends.clear();
        for (number, block) in bytes.as_chunks::<BLOCK_BYTES>().0.iter().enumerate() {
            let (start, mut delimiters, mut others) = (number * BLOCK_BYTES, 0, 0);
            for (lane, bytes) in block.as_chunks::<LANES>().0.iter().enumerate() {
                delimiters |= u64::from(find(bytes, [delimiter], 0)) << (LANES * lane);
                others |= u64::from(find(bytes, special, 0)) << (LANES * lane);
            }
            loop {
                // The delimiters up to the next other special byte need no look at the text.
                let mut passed = delimiters & others.wrapping_sub(1) & !others;
                delimiters ^= passed;
                if !is_quoted && passed != 0 {
                    field_start = start + passed.ilog2() as usize + 1;
                    self.ends.extend((0..passed.count_ones()).map(move |_| {
                        let end = start as u32 + passed.trailing_zeros();
                        passed &= passed - 1;
                        end
                    }));
                }
                if others == 0 {
                    break;
                }
                let offset = others.trailing_zeros() as usize % BLOCK_BYTES;
                let (at, byte) = (start + offset, block[offset]);
                others &= others - 1;
                if is_quoted {
                    let ends_field = |&next: &u8| next == delimiter || self.breaks.contains(&next);
                    if Some(byte) == quote && bytes.get(at + 1).is_some_and(ends_field) {
                        is_quoted = false;
                    } else if Some(byte) == quote || Some(byte) == escape {
                        return self.split_by_copying(bytes, is_last);
                    }
                    lines += u64::from(byte == b'\n');
                } else if byte == line_feed || byte == other_break {
                    self.ends.push(at as u32);
                    return Split::InPlace(at, lines);
                } else {
                    is_quoted = at == field_start && Some(byte) == quote;
                }
            }
        }
        if is_last { self.split_by_copying(bytes, is_last) } else { Split::Incomplete }
    }

    fn split_by_copying(&mut self, bytes: &[u8], is_last: bool) -> Split {
        #[derive(Clone, Copy, PartialEq)]
        enum State {
            FieldStart,
            Bare,
            Quoted,
            Escaped,
            Closed,
        }
        use State::{Bare, Closed, Escaped, FieldStart, Quoted};
        let Dialect { delimiter, quote, escape, .. } = self.dialect;
        let (mut state, mut length) = (FieldStart, bytes.len());
        self.ends.clear();
        self.copy.clear();
        for (at, &byte) in bytes.iter().enumerate() {
            state = match state {
                // The first quote of a pair has been copied as if it closed the field.
                Closed if Some(byte) == quote => {
                    state = Quoted;
                    continue;
                }
                Quoted if Some(byte) == quote => Closed,
                Quoted if Some(byte) == escape => {
                    state = Escaped;
                    continue;
                }
                // Spark escapes only quotes and escapes, and writes `C:\new` as it is.
                Escaped if Some(byte) != quote && Some(byte) != escape => {
                    self.copy.extend(escape);
                    Quoted
                }
                Quoted | Escaped => Quoted,
                _ if self.breaks.contains(&byte) => {
                    length = at;
                    break;
                }
                _ if byte == delimiter => {
                    self.ends.push(self.copy.len() as u32);
                    FieldStart
                }
                FieldStart if Some(byte) == quote => Quoted,
                Closed => {
                    return Split::Bad(
                        "text follows a closing quote. Check the options 'quote' and 'escape'",
                    );
                }
                FieldStart | Bare => Bare,
            };
            self.copy.push(byte);
        }
        match state {
            _ if length == bytes.len() && !is_last => Split::Incomplete,
            Quoted | Escaped => Split::Bad("a quote is never closed. Is the file cut short?"),
            _ => {
                self.ends.push(self.copy.len() as u32);
                Split::Copied(length, memchr_iter(b'\n', &bytes[..length]).count() as u64)
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use std::io::Cursor;

    use rand::rngs::StdRng;
    use rand::seq::IndexedRandom;
    use rand::{Rng, SeedableRng};

    use super::*;

    /// The texts are longer than a window, so records also lie across its end.
    #[test]
    fn what_is_written_is_read_back() {
        let mut random = StdRng::seed_from_u64(1);
        for round in 0..12 {
            let escape = (round % 2 == 1).then_some(b'\\');
            let line_break = ["\n", "\r\n", "\r"][round % 3];
            let signs = ["a", "b", "é", "long enough", " ", ",", "\"", "\\", "\n", "\r\n"];
            let (mut text, mut written) = (String::new(), Vec::new());
            while text.len() < 30_000 {
                let signs = &signs[..random.random_range(4..=signs.len())];
                let mut value = || -> String {
                    (0..random.random_range(0..8))
                        .map(|_| *signs.choose(&mut random).unwrap())
                        .collect()
                };
                let values = vec![value(), value(), value()];
                let fields = values.iter().map(|value| match escape {
                    _ if !(value.contains([',', '\n']) || value.starts_with('"')) => value.clone(),
                    Some(_) => format!("\"{}\"", value.replace('\\', "\\\\").replace('"', "\\\"")),
                    None => format!("\"{}\"", value.replace('"', "\"\"")),
                });
                written.push((text.matches('\n').count() as u64, values.clone()));
                text += &(fields.collect::<Vec<_>>().join(",") + line_break);
            }
            text.truncate(text.len() - line_break.len() * (round / 6));
            let dialect = Dialect {
                delimiter: b',',
                quote: Some(b'"'),
                escape,
                terminator: None,
                comment: None,
            };
            let mut window = Window::new(Box::new(Cursor::new(text)), 0);
            let (mut records, mut read) = (Records::new(dialect), Vec::new());
            loop {
                match records.next(&mut window).unwrap() {
                    Step::Record(record) => {
                        read.push((record.line, record.fields().map(String::from).collect()))
                    }
                    Step::Nothing => {}
                    Step::End => break,
                }
            }
            assert_eq!(read, written, "round {round}");
        }
    }
}
