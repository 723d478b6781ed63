//! Cuts a file into pieces of whole records, and surveys them in parallel.
//!
//! A piece is guessed to start after a line break. That is wrong inside a quoted value, which shows
//! when the piece before it ends elsewhere. It is then surveyed again, from there.

use std::ops::Range;
use std::panic::resume_unwind;

use datafusion::common::runtime::SpawnedTask;
use futures::{StreamExt, stream};

use super::input::{Fault, Input};
use crate::{Error, Result};

const PIECE_BYTES: u64 = 4 << 20;

/// A survey lets its thread go after so many records, so that it can be cancelled.
pub(super) const RECORDS_PER_TURN: usize = 4096;

/// Where a record starts.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Place {
    pub byte: u64,
    pub line: u64,
}

/// What was found in the records that start among some bytes.
pub(super) struct Piece<T> {
    pub found: T,
    /// The byte after the last record, and the line breaks before it.
    pub end: u64,
    pub lines: u64,
}

/// Gives the start of each piece with what was found in it, in order.
pub(super) async fn survey<T, F>(
    input: &Input,
    first: Place,
    threads: usize,
    piece: impl Fn(Range<u64>) -> F,
) -> Result<Vec<(Place, T)>>
where
    T: Send + 'static,
    F: Future<Output = Result<Piece<T>, Fault>> + Send + 'static,
{
    let guesses = guess(input, first.byte)?;
    let started: Vec<_> = guesses.iter().map(|bytes| piece(bytes.clone())).collect();
    let mut surveyed = stream::iter(started).map(SpawnedTask::spawn).buffered(threads);
    let (mut pieces, mut place) = (Vec::new(), first);
    for bytes in guesses {
        let outcome = match surveyed.next().await {
            _ if bytes.start != place.byte => piece(place.byte..bytes.end).await,
            Some(Ok(outcome)) => outcome,
            Some(Err(task)) if task.is_panic() => resume_unwind(task.into_panic()),
            _ => return Err(Error::cancelled()),
        };
        let Piece { found, end, lines } = outcome.map_err(|fault| fault.at(input, place.line))?;
        pieces.push((place, found));
        place = Place { byte: end, line: place.line + lines };
    }
    Ok(pieces)
}

fn guess(input: &Input, first: u64) -> Result<Vec<Range<u64>>> {
    let (mut guesses, mut start, mut line) = (Vec::new(), first, Vec::new());
    while input.is_seekable() && start + PIECE_BYTES < input.size {
        let within = start + PIECE_BYTES;
        let end = within + input.read_line(&mut input.open(within)?, &mut line)? as u64;
        guesses.push(start..end);
        start = end;
    }
    guesses.push(start..u64::MAX);
    Ok(guesses)
}

/// Where the pieces that start among some bytes of a file begin, and the byte at which they end.
pub(super) fn among(starts: &[Place], bytes: &Range<u64>) -> Option<(Place, u64)> {
    // The first piece goes with the first byte, since a compressed file has no other.
    let before = |byte: u64| match byte {
        0 => 0,
        _ => starts.partition_point(|start| start.byte < byte).max(1),
    };
    let (first, after) = (before(bytes.start), before(bytes.end));
    let end = starts.get(after).map_or(u64::MAX, |next| next.byte);
    Some((*starts.get(first).filter(|_| first < after)?, end))
}
