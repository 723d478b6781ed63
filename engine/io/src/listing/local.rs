//! Walks a local folder.

use std::fs::Metadata;
use std::io;
use std::io::ErrorKind;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use chrono::{DateTime, Utc};
use object_store::ObjectMeta;
use pelton_base::{Error, Result};
use walkdir::WalkDir;

use super::pattern::{Fit, is_wild};
use super::{Found, Location, lakehouses};
use crate::commit::CONTROL;
use crate::{stores, version};

/// The longest that a file system's clock stands still.
const CLOCK_TICK: Duration = Duration::from_millis(10);

/// The absolute path up to the first part with a wildcard, and the rest.
pub(super) fn split(path: &Path) -> io::Result<(PathBuf, String)> {
    // A name that exists is taken as it is, whatever its characters.
    let is_fixed = |part: &&Path| !is_wild(&part.to_string_lossy()) || part.exists();
    let fixed = path.ancestors().find(is_fixed).unwrap_or(path);
    let rest = path.strip_prefix(fixed).unwrap_or(Path::new("")).to_string_lossy();
    Ok((stores::absolute(&Path::new(".").join(fixed))?, rest.into()))
}

pub(super) async fn walk(location: &Location, base: &Path) -> Result<Found> {
    let mut found = Found { exists: base.symlink_metadata().is_ok(), ..Found::default() };
    if let Some(format) = base.is_dir().then(|| table_around(base)).flatten() {
        return Err(lakehouses::refusal(&location.text, format));
    }
    let mut entries = WalkDir::new(base).follow_links(true).into_iter();
    while let Some(entry) = entries.next() {
        let path = entry.as_ref().map_or_else(|error| error.path(), |entry| Some(entry.path()));
        let path = path.unwrap_or(base).to_owned();
        let below = path.strip_prefix(base).unwrap_or(&path).to_string_lossy();
        let parts: Vec<_> = below.split('/').filter(|part| !part.is_empty()).collect();
        let failed =
            |cause: &dyn ToString| Error::unreadable(location.name_of(&parts), cause.to_string());
        if let Some(format) = parts.last().and_then(|name| table_format(&path, name)) {
            let table = store_path(path.parent().unwrap_or(base));
            found.lakehouses.push((table.map_err(|cause| failed(&cause))?, format));
        }
        if parts.last() == Some(&CONTROL) {
            let folder = store_path(path.parent().unwrap_or(base));
            found.written.push(folder.map_err(|cause| failed(&cause))?);
        }
        let fit = location.fit(&parts);
        let metadata = match entry {
            Ok(entry) if entry.file_type().is_dir() => {
                if fit == Fit::No {
                    entries.skip_current_dir();
                }
                continue;
            }
            Ok(entry) if fit == Fit::Fully => entry.metadata(),
            Err(error) if fit == Fit::Fully || (fit == Fit::Partly && path.is_dir()) => Err(error),
            _ => continue,
        };
        match metadata.as_ref().map_err(walkdir::Error::io_error) {
            Ok(metadata) if metadata.is_file() => {
                found.files.push(describe(store_path(&path).map_err(|c| failed(&c))?, metadata));
            }
            Ok(_) => return Err(failed(&"it is no regular file")),
            // A writer has just moved it.
            Err(Some(cause)) if cause.kind() == ErrorKind::NotFound && !path.is_symlink() => {}
            Err(Some(cause)) => return Err(unreadable(&location.name_of(&parts), cause)),
            Err(None) => return Err(failed(&"it links to a folder that holds it")),
        }
    }
    // A second write in the same tick would leave the version as it is. Reading only after the
    // tick makes sure that whatever is cached under a version belongs to it.
    let now = Utc::now();
    let ages = found.files.iter().filter_map(|file| (now - file.last_modified).to_std().ok());
    if let Some(rest) = ages.min().and_then(|age| CLOCK_TICK.checked_sub(age)) {
        tokio::time::sleep(rest).await;
    }
    Ok(found)
}

fn store_path(path: &Path) -> Result<object_store::path::Path, String> {
    let text = path.to_str().ok_or("its name is not UTF-8")?;
    object_store::path::Path::parse(text).map_err(|cause| cause.to_string())
}

/// Gives a file that was found through its store the version that a walk would give it.
pub(crate) fn describe_again(file: ObjectMeta) -> ObjectMeta {
    match stores::file_path(&file.location).metadata() {
        Ok(metadata) => describe(file.location, &metadata),
        // Reading it will say what became of it.
        Err(_) => file,
    }
}

fn describe(location: object_store::path::Path, metadata: &Metadata) -> ObjectMeta {
    let changed = DateTime::from_timestamp(metadata.ctime(), metadata.ctime_nsec() as u32);
    let (tag, last_modified) = (version::local_tag(metadata), changed.unwrap_or_default());
    ObjectMeta { location, last_modified, size: metadata.len(), e_tag: Some(tag), version: None }
}

/// The format of the table that this entry marks, if it marks one.
pub(super) fn table_format(entry: &Path, name: &str) -> Option<&'static str> {
    lakehouses::format_of(name, |ending| {
        let mut inside = entry.read_dir().into_iter().flatten().flatten();
        inside.any(|inner| inner.file_name().to_string_lossy().ends_with(ending))
    })
}

/// The format of the table that the folder is, or is a partition or the `data` of.
pub(super) fn table_around(folder: &Path) -> Option<&'static str> {
    for folder in folder.ancestors() {
        let mut present = lakehouses::MARKERS.iter().filter(|name| folder.join(name).exists());
        if let Some(format) = present.find_map(|name| table_format(&folder.join(name), name)) {
            return Some(format);
        }
        if !lakehouses::is_inner_folder(&folder.file_name().unwrap_or_default().to_string_lossy()) {
            break;
        }
    }
    None
}

pub(super) fn unreadable(name: &str, cause: &io::Error) -> Error {
    match cause.kind() {
        ErrorKind::NotFound => Error::unreadable(name, "it does not exist"),
        _ => Error::unreadable(name, cause),
    }
}
