//! Reads every object of a file, to learn its keys and what they hold.

use std::io::{BufRead, Read};
use std::ops::Range;
use std::sync::Arc;

use datafusion::common::runtime::SpawnedTask;
use serde::de::DeserializeSeed;
use serde_json::Deserializer;
use tokio_util::sync::CancellationToken;

use super::shape::{Members, Rows};
use crate::io::listing::File;
use crate::io::text::Options;
use crate::io::text::input::{Fault, Input, Lines, MAX_RECORD_BYTES};
use crate::io::text::pieces::{self, Piece, Place, RECORDS_PER_TURN};
use crate::{Error, Result};

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Layout {
    Lines,
    Spread,
    Array,
}

#[derive(Debug)]
pub(crate) struct Survey {
    pub rows: usize,
    pub(super) input: Input,
    pub(super) layout: Layout,
    pub(super) starts: Vec<Place>,
    pub(super) members: Members,
}

pub(in crate::io::text) async fn survey(file: File, options: Arc<Options>) -> Result<Survey> {
    let input = Input::of(&file, &options)?;
    let (layout, first) = (layout(&input)?, Place { byte: input.start, line: 1 });
    let pieces = match layout {
        Layout::Lines => {
            let piece = |bytes| survey_lines(input.clone(), bytes);
            pieces::survey(&input, first, options.threads, piece).await?
        }
        _ => vec![(first, survey_whole(&input, layout).await?)],
    };
    let starts = pieces.iter().map(|(start, _)| *start).collect();
    let (mut rows, mut members) = (0, Members::default());
    for (_, (count, found)) in pieces {
        rows += count;
        members.merge(&found).map_err(|cause| input.error(cause))?;
    }
    Ok(Survey { rows, input, layout, starts, members })
}

fn layout(input: &Input) -> Result<Layout> {
    let mut text = input.open(input.start)?;
    if text.fill_buf().map_err(|cause| input.error(cause))?.trim_ascii_start().starts_with(b"[") {
        return Ok(Layout::Array);
    }
    let mut line = Vec::new();
    while input.read_line(&mut text, &mut line)? > 0 && line.trim_ascii().is_empty() {}
    let outcome = read_documents(Deserializer::from_slice(&line), &mut Members::default(), false);
    let goes_on = outcome.is_err_and(|cause| cause.is_eof()) && line.len() <= MAX_RECORD_BYTES;
    Ok(if goes_on { Layout::Spread } else { Layout::Lines })
}

/// Gives the number of rows.
fn read_documents<'de>(
    mut json: Deserializer<impl serde_json::de::Read<'de>>,
    members: &mut Members,
    in_list: bool,
) -> serde_json::Result<usize> {
    if in_list {
        let rows = Rows { members, in_list }.deserialize(&mut json)?;
        return json.end().map(|()| rows);
    }
    let mut rows = 0;
    while let Err(more) = json.end() {
        if more.is_io() {
            return Err(more);
        }
        rows += Rows { members, in_list }.deserialize(&mut json)?;
    }
    Ok(rows)
}

/// The parser's error, in a reading that began after so many line breaks.
fn fault(error: serde_json::Error, lines_before: u64) -> Fault {
    let message = error.to_string();
    let cause = message.rsplit_once(" at line ").map_or(message.as_str(), |(cause, _)| cause);
    let line = lines_before + error.line().saturating_sub(1) as u64;
    match cause {
        "invalid unicode code point" => Fault::not_utf8(line),
        "recursion limit exceeded" => {
            Fault::new(line, "it is nested deeper than the limit of 127 levels")
        }
        _ if error.is_eof() => Fault::new(line, "the JSON is cut short"),
        _ if error.is_syntax() => {
            Fault::new(line, format!("it is not JSON at column {}: {cause}", error.column()))
        }
        _ => Fault::new(line, cause),
    }
}

async fn survey_lines(input: Input, bytes: Range<u64>) -> Result<Piece<(usize, Members)>, Fault> {
    let mut lines = Lines::open(&input, bytes).map_err(|cause| Fault::new(0, cause))?;
    let (mut rows, mut members) = (0, Members::default());
    while let Some(line) = lines.next()? {
        let outcome = read_documents(Deserializer::from_str(line), &mut members, false);
        rows += outcome.map_err(|cause| fault(cause, lines.count - 1))?;
        if lines.count.is_multiple_of(RECORDS_PER_TURN as u64) {
            tokio::task::yield_now().await;
        }
    }
    Ok(Piece { found: (rows, members), end: lines.position, lines: lines.count })
}

/// The parser cannot pause inside a document, so it gets a thread of its own.
async fn survey_whole(input: &Input, layout: Layout) -> Result<(usize, Members)> {
    let stop = CancellationToken::new();
    let _stop_on_drop = stop.clone().drop_guard();
    let text = std::io::BufReader::new(Until(input.open(input.start)?, stop));
    let surveyed = SpawnedTask::spawn_blocking(move || {
        let mut members = Members::default();
        let rows =
            read_documents(Deserializer::from_reader(text), &mut members, layout == Layout::Array);
        rows.map(|rows| (rows, members))
    });
    let outcome = surveyed.join_unwind().await.map_err(|_| Error::cancelled())?;
    outcome.map_err(|cause| fault(cause, 0).at(input, 1))
}

/// Text that ends early once nothing waits for it.
struct Until<R>(R, CancellationToken);

impl<R: Read> Read for Until<R> {
    fn read(&mut self, buffer: &mut [u8]) -> std::io::Result<usize> {
        if self.1.is_cancelled() { Ok(0) } else { self.0.read(buffer) }
    }
}
