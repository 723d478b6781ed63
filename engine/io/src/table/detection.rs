//! Decides which format a table's files are read in.

use pelton_base::{Error, Result};

use crate::blob::Blob;
use crate::file::File;
use crate::format::{Format, by_name};
use crate::text::Input;

/// The format that all of `files` are in. Of those whose names do not say, only the first is
/// looked into: if another differs, it fails when it is read.
pub(crate) fn common_format(
    files: &[File],
    open: impl Fn(&File) -> Blob,
    is_pipe: bool,
) -> Result<Format> {
    // Hadoop leaves an empty file for a task that had no rows.
    let mut telling = files.iter().filter(|file| file.meta.size > 0);
    let Some(first) = telling.clone().next() else {
        return Ok(files.iter().find_map(by_name).unwrap_or_default());
    };
    let unnamed = telling.clone().find(|file| by_name(file).is_none());
    let seen = unnamed.map(|file| by_content(open(file), is_pipe)).transpose()?;
    let format_of = |file| by_name(file).or(seen);
    match telling.find(|file| format_of(file) != format_of(first)) {
        None => Ok(format_of(first).unwrap_or_default()),
        Some(other) => Err(Error::input(format!(
            "'{}' and '{}' differ in format, so they cannot be one table. Choose some of the \
             files with a pattern",
            first.name, other.name
        ))),
    }
}

fn by_content(blob: Blob, is_pipe: bool) -> Result<Format> {
    let start = blob.bytes(0..64).map_err(|cause| blob.error(cause))?;
    if let Some(Ok(format)) = Format::by_signature(&start) {
        return Ok(format);
    }
    let input = Input::of(blob, &Default::default())?;
    let start = input.glance()?;
    let mut signs = start.iter().filter(|byte| !byte.is_ascii_whitespace());
    match (signs.next(), signs.next()) {
        (Some(b'{'), Some(b'"' | b'}')) | (Some(b'['), Some(b'{' | b']')) => Ok(Format::Json),
        _ if is_pipe => Ok(Format::Csv),
        _ => Err(input.error(
            "its name does not say its format. Name the data files with a pattern, or give the \
             format with read_csv, read_text or CREATE EXTERNAL TABLE ... STORED AS",
        )),
    }
}
