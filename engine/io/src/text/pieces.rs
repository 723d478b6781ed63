//! Cuts a file into pieces of whole records, and surveys them in parallel.
//!
//! A piece is guessed to start after a line break. That is wrong inside a quoted value, which shows
//! when the piece before it ends elsewhere. It is then surveyed again, from there.

use std::collections::VecDeque;
use std::io;
use std::io::Read;
use std::ops::Range;
use std::panic::resume_unwind;
use std::sync::Arc;

use datafusion::common::runtime::SpawnedTask;
use memchr::memchr;
use pelton_base::{Error, Result};
use serde::{Deserialize, Serialize};

use super::input::{Coding, Input, Text};
use super::window::{Fault, Reach, Window};
use super::{Contents, Depth, Options, Survey};

const PIECE_BYTES: u64 = 4 << 20;
/// The last record of a piece most likely ends within so many bytes after it.
const OVERHANG_BYTES: u64 = 512 << 10;
/// A survey of first rows reads at least so much, so that it sees all of a small table.
pub(crate) const HEAD_BYTES: u64 = 4 << 20;
const UNCHECKED_AFTER_BYTES: u64 = 64 << 10;
const MAX_BAD_RECORDS: usize = 1_000_000;

/// A survey lets its thread go after so many bytes, so that it can be cancelled.
const TURN_BYTES: u64 = 256 << 10;

/// Where a record starts.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct Place {
    pub byte: u64,
    pub line: u64,
}

/// Looks at the records of one piece.
pub(super) trait Surveyor: Send + 'static {
    /// Moves past one record, or past something that is none, and gives the number of rows in it.
    /// Gives `None` at the end of the text.
    fn step(&mut self, window: &mut Window) -> Result<Option<usize>, Fault>;
}

/// Where a file's good records lie.
#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct Layout {
    pub coding: Coding,
    starts: Vec<Place>,
    /// The bad records.
    gaps: Vec<Range<u64>>,
    pub rest: Rest,
}

/// What lies after the part of a file that was surveyed.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(super) enum Rest {
    Nothing,
    /// From this byte on.
    Ignored(u64),
    Unchecked(u64),
}

/// What all pieces of a file have in common, whatever its format.
pub(super) struct Outline {
    pub rows: usize,
    layout: Layout,
    first_fault: Option<String>,
}

impl Outline {
    pub fn bad_records(&self) -> usize {
        self.layout.gaps.len()
    }

    pub fn with(self, input: &Input, contents: Contents) -> Survey {
        let (name, count) = (input.blob.name.clone(), self.bad_records());
        let skipped = self.first_fault.map(|first| (count, format!("'{name}', {first}")));
        let layout = Arc::new(self.layout);
        let fingerprint = input.blob.fingerprint;
        Survey { rows: self.rows, skipped, name, fingerprint, layout, contents }
    }
}

struct Piece<S> {
    surveyor: S,
    rows: usize,
    /// The byte after the last record, and the line breaks before it.
    end: u64,
    lines: u64,
    gaps: Vec<Range<u64>>,
    first_fault: Option<Fault>,
    has_text_ended: bool,
}

/// How to cut a file.
pub(super) struct Cutting<'a> {
    pub input: &'a Input,
    pub options: &'a Options,
    pub first: Place,
    /// Whether a line break can start a piece.
    pub is_by_lines: bool,
}

impl Cutting<'_> {
    /// Hands `absorb` the surveyor of each piece, in order, with the piece's first line.
    pub async fn survey<S: Surveyor>(
        &self,
        fresh: impl Fn() -> S + Send + Sync,
        mut absorb: impl FnMut(S, u64) -> Result<(), String> + Send,
    ) -> Result<Outline, (Reach, Error)> {
        let (input, skips) = (self.input, self.options.skip_bad_records);
        let mut ends = vec![u64::MAX];
        let head = match self.options.depth {
            Depth::FirstRows(rows) => Some((HEAD_BYTES, rows)),
            Depth::Unchecked if self.is_by_lines => Some((UNCHECKED_AFTER_BYTES, 1)),
            _ => None,
        };
        if let Some((bytes, _)) = head {
            ends = vec![self.first.byte + bytes];
        } else if self.is_by_lines && input.is_seekable() {
            let cuts = (self.first.byte..input.blob.meta.size).step_by(PIECE_BYTES as usize);
            ends.splice(..0, cuts.skip(1));
        }
        let guess = |number: usize| {
            let (input, surveyor, bytes) = (input.clone(), fresh(), ends[number - 1]..ends[number]);
            SpawnedTask::spawn(async move {
                let window =
                    seek_line(&input, &bytes, bytes.end.saturating_add(OVERHANG_BYTES)).ok()??;
                Some((window.position, survey_piece(window, (bytes.end, 0), surveyor, skips).await))
            })
        };
        let ahead = 2 * self.options.threads;
        let mut guesses: VecDeque<_> = (1..ends.len()).take(ahead).map(guess).collect();
        let layout = Layout {
            coding: input.coding.clone(),
            starts: Vec::new(),
            gaps: Vec::new(),
            rest: Rest::Nothing,
        };
        let (mut all, mut place) = (Outline { rows: 0, layout, first_fault: None }, self.first);
        for (number, &end) in ends.iter().enumerate() {
            let mut guessed = None;
            if number > 0 {
                guesses.extend((number + ahead..ends.len()).take(1).map(guess));
                match guesses.pop_front().expect("each piece has a guess").await {
                    Ok(outcome) => guessed = outcome.filter(|(start, _)| *start == place.byte),
                    Err(task) if task.is_panic() => resume_unwind(task.into_panic()),
                    Err(_) => return Err((Reach::File, Error::cancelled())),
                }
            }
            let outcome = match guessed {
                Some((_, outcome)) => outcome,
                None if place.byte >= end => continue,
                None => {
                    let text = input.open(place.byte..end.saturating_add(OVERHANG_BYTES));
                    let window =
                        Window::new(text.map_err(|error| (Reach::File, error))?, place.byte);
                    survey_piece(window, (end, head.map_or(0, |(_, rows)| rows)), fresh(), skips)
                        .await
                }
            };
            let piece = outcome.map_err(|fault| (fault.reach, fault.at(input, place.line)))?;
            absorb(piece.surveyor, place.line)
                .map_err(|cause| (Reach::Text, input.error(cause)))?;
            all.rows += piece.rows;
            all.layout.starts.push(place);
            all.layout.gaps.extend(piece.gaps);
            let fault = piece.first_fault.map(|fault| fault.describe(place.line));
            all.first_fault = all.first_fault.or(fault);
            if all.bad_records() > MAX_BAD_RECORDS {
                let first = all.first_fault.unwrap_or_default();
                let cause = format!(
                    "it has more than the limit of {MAX_BAD_RECORDS} bad records. The first is on {first}"
                );
                return Err((Reach::Record, input.error(cause)));
            }
            if head.is_some() && !piece.has_text_ended {
                let is_unchecked = self.options.depth == Depth::Unchecked;
                all.layout.rest = if is_unchecked {
                    Rest::Unchecked(piece.end)
                } else {
                    Rest::Ignored(piece.end)
                };
            }
            place = Place { byte: piece.end, line: place.line + piece.lines };
        }
        Ok(all)
    }
}

/// A window on the first line that starts among some bytes, if one does. It fetches the text up to `ahead`.
fn seek_line(input: &Input, bytes: &Range<u64>, ahead: u64) -> Result<Option<Window>> {
    let from = bytes.start - 1;
    let mut window = Window::new(input.open(from..ahead)?, from);
    while window.position < bytes.end && window.extend().map_err(|fault| fault.at(input, 0))? {
        let found = memchr(b'\n', window.rest());
        window.take(found.map_or(window.rest().len(), |at| at + 1), 0);
        if found.is_some() {
            return Ok(Some(window));
        }
    }
    Ok(None)
}

/// Goes on until it is past `end` and has `least_rows`.
async fn survey_piece<S: Surveyor>(
    mut window: Window,
    (end, least_rows): (u64, usize),
    mut surveyor: S,
    skips_bad_records: bool,
) -> Result<Piece<S>, Fault> {
    let (mut rows, mut gaps, mut first_fault) = (0, Vec::new(), None);
    let mut turn_end = window.position + TURN_BYTES;
    let mut has_text_ended = false;
    while (window.position < end || rows < least_rows)
        && !has_text_ended
        && gaps.len() <= MAX_BAD_RECORDS
    {
        let start = window.position;
        if start >= turn_end {
            turn_end = start + TURN_BYTES;
            tokio::task::yield_now().await;
        }
        match surveyor.step(&mut window) {
            Ok(Some(count)) => rows += count,
            Ok(None) => has_text_ended = true,
            Err(fault) if skips_bad_records && fault.reach == Reach::Record => {
                gaps.push(start..window.position);
                first_fault.get_or_insert(fault);
            }
            Err(fault) => return Err(fault),
        }
    }
    Ok(Piece {
        surveyor,
        rows,
        end: window.position,
        lines: window.lines,
        gaps,
        first_fault,
        has_text_ended,
    })
}

impl Layout {
    /// The good records of the pieces that start among some bytes, and their first line.
    pub fn open(&self, input: &Input, bytes: &Range<u64>) -> Result<Option<(u64, Window)>> {
        if matches!(self.rest, Rest::Unchecked(_)) && input.is_seekable() {
            return self.open_unchecked(input, bytes).map(Some);
        }
        // The first piece goes with the first byte, since a compressed file has no other.
        let before = |byte: u64| match byte {
            0 => 0,
            _ => self.starts.partition_point(|start| start.byte < byte).max(1),
        };
        let (first, after) = (before(bytes.start), before(bytes.end));
        let Some(start) = self.starts.get(first).filter(|_| first < after) else { return Ok(None) };
        let end = self
            .starts
            .get(after)
            .map_or(if let Rest::Ignored(end) = self.rest { end } else { u64::MAX }, |next| {
                next.byte
            });
        let gaps = &self.gaps[self.gaps.partition_point(|gap| gap.start < start.byte)..];
        let text = WithoutGaps {
            text: Box::new(input.open(start.byte..end)?.take(end - start.byte)),
            position: start.byte,
            gaps: gaps.iter().take_while(|gap| gap.start < end).cloned().collect(),
        };
        Ok(Some((start.line, Window::new(Box::new(text), start.byte))))
    }

    /// The lines that start among some bytes. If their end lies within quotes, reading them fails. So
    /// where all parts of a file are read, none has begun within quotes.
    fn open_unchecked(&self, input: &Input, bytes: &Range<u64>) -> Result<(u64, Window)> {
        let (first, size) = (self.starts[0], input.blob.meta.size);
        let line_from = |byte: u64| match byte {
            _ if byte <= first.byte => Ok(first.byte),
            _ if byte >= size => Ok(size),
            _ => Ok::<_, Error>(
                seek_line(input, &(byte..size), byte - 1)?.map_or(size, |line| line.position),
            ),
        };
        let (start, end) = (line_from(bytes.start)?, line_from(bytes.end)?);
        Ok((first.line, Window::new(Box::new(input.open(start..end)?.take(end - start)), start)))
    }
}

struct WithoutGaps {
    text: Text,
    position: u64,
    gaps: VecDeque<Range<u64>>,
}

impl Read for WithoutGaps {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while let Some(gap) = self.gaps.pop_front_if(|gap| gap.start == self.position) {
            io::copy(&mut self.text.by_ref().take(gap.end - gap.start), &mut io::sink())?;
            self.position = gap.end;
        }
        let until_gap = self.gaps.front().map_or(u64::MAX, |gap| gap.start - self.position);
        let length = self.text.by_ref().take(until_gap).read(buffer)?;
        self.position += length as u64;
        Ok(length)
    }
}
