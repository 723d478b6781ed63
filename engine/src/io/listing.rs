//! Finds the data files of a location, and gives each a version.

use std::fs::Metadata;
use std::io::ErrorKind;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use chrono::{DateTime, Utc};
use object_store::ObjectMeta;
use url::Url;
use walkdir::WalkDir;

use super::lakehouses;
use crate::{Error, Result};

/// The longest that a file system's clock stands still.
const CLOCK_TICK: Duration = Duration::from_millis(10);

/// A file, a folder or a pattern.
#[derive(Clone, Debug)]
pub(super) struct Location {
    /// As the user wrote it.
    pub text: String,
    /// The absolute path, up to the first part with a wildcard.
    pub base: PathBuf,
    /// The rest.
    pattern: Option<String>,
}

/// One version of a data file.
#[derive(Clone, Debug, PartialEq)]
pub(super) struct File {
    /// The path as the user would write it.
    pub name: String,
    /// The folders between the location and the file.
    pub folders: Vec<String>,
    pub meta: ObjectMeta,
}

impl Location {
    pub fn parse(text: &str) -> Result<Self> {
        let path = local_path(text)?;
        let wild = |part: &Path| part.to_string_lossy().contains(['*', '?', '[']);
        // A name that exists is taken as it is, whatever its characters.
        let fixed = path.ancestors().find(|part| !wild(part) || part.exists()).unwrap_or(&path);
        let rest = path.strip_prefix(fixed).unwrap_or(Path::new("")).to_string_lossy();
        let absolute = std::path::absolute(Path::new(".").join(fixed));
        let mut base = absolute.map_err(|cause| Error::unreadable(text, cause))?;
        if base.components().any(|part| part == std::path::Component::ParentDir) {
            base = base.canonicalize().map_err(|cause| unreadable(text, &cause))?;
        }
        Ok(Self { text: text.into(), base, pattern: (!rest.is_empty()).then(|| rest.into()) })
    }

    pub fn is_folder(&self) -> bool {
        self.pattern.is_none() && self.base.is_dir()
    }

    /// The data files, sorted by path.
    pub async fn list(&self) -> Result<Vec<File>> {
        if self.base.is_dir() {
            lakehouses::refuse_part_of_table(&self.base, &self.text)?;
        }
        let mut files = Vec::new();
        match &self.pattern {
            None => self.walk(&self.base, &mut files)?,
            Some(pattern) => self.expand(pattern, &mut files)?,
        }
        files.sort_unstable_by(|a, b| a.meta.location.cmp(&b.meta.location));
        files.dedup();
        // A second write in the same tick would leave the version as it is. Reading only after the
        // tick makes sure that whatever is cached under a version belongs to it.
        let now = Utc::now();
        let ages = files.iter().filter_map(|file| (now - file.meta.last_modified).to_std().ok());
        if let Some(rest) = ages.min().and_then(|age| CLOCK_TICK.checked_sub(age)) {
            tokio::time::sleep(rest).await;
        }
        Ok(files)
    }

    fn expand(&self, pattern: &str, files: &mut Vec<File>) -> Result<()> {
        let base = glob::Pattern::escape(self.base.to_string_lossy().trim_end_matches('/'));
        let matches = glob::glob(&format!("{base}/{pattern}"))
            .map_err(|cause| Error::unreadable(&self.text, cause.msg))?;
        let mut checked = self.base.clone();
        for path in matches {
            let path = path.map_err(|cause| unreadable(&self.text, cause.error()))?;
            if !self.below_base(&path).iter().any(|part| is_hidden(&part.to_string_lossy())) {
                if let Some(folder) = path.parent().filter(|&folder| folder != checked) {
                    lakehouses::refuse_part_of_table(folder, &self.text)?;
                    checked = folder.into();
                }
                self.walk(&path, files)?;
            }
        }
        Ok(())
    }

    fn walk(&self, root: &Path, files: &mut Vec<File>) -> Result<()> {
        let failed = |error: walkdir::Error| {
            let name = self.name_of(error.path().unwrap_or(root));
            match error.io_error() {
                Some(cause) => unreadable(&name, cause),
                None => Error::unreadable(name, "it links to a folder that holds it"),
            }
        };
        let entries = WalkDir::new(root).follow_links(true).into_iter().filter_entry(|entry| {
            entry.depth() == 0 || !is_hidden(&entry.file_name().to_string_lossy())
        });
        for entry in entries {
            let entry = entry.map_err(failed)?;
            if entry.file_type().is_file() {
                files.push(self.describe(entry.path(), &entry.metadata().map_err(failed)?)?);
            } else if entry.file_type().is_dir() {
                lakehouses::refuse_table(entry.path(), &self.text)?;
            } else {
                return Err(Error::unreadable(self.name_of(entry.path()), "it is no regular file"));
            }
        }
        Ok(())
    }

    fn below_base<'a>(&self, path: &'a Path) -> &'a Path {
        path.strip_prefix(&self.base).unwrap_or(path)
    }

    fn name_of(&self, path: &Path) -> String {
        let below = self.below_base(path);
        let wild_parts = self.pattern.as_ref().map_or(0, |rest| Path::new(rest).iter().count());
        match Path::new(&self.text).ancestors().nth(wild_parts) {
            Some(base) if below != Path::new("") => base.join(below).display().to_string(),
            _ => self.text.clone(),
        }
    }

    fn describe(&self, path: &Path, metadata: &Metadata) -> Result<File> {
        let name = self.name_of(path);
        let location = object_store::path::Path::from_absolute_path(path)
            .map_err(|cause| Error::unreadable(&name, cause))?;
        // Copying tools set the modified time back, but nothing can do that to the changed time.
        let changed = DateTime::from_timestamp(metadata.ctime(), metadata.ctime_nsec() as u32);
        let last_modified = changed.unwrap_or_default();
        let tag = format!(
            "{:x}-{:x}.{:x}-{:x}.{:x}",
            metadata.ino(),
            metadata.ctime(),
            metadata.ctime_nsec(),
            metadata.mtime(),
            metadata.mtime_nsec()
        );
        let folders = self.below_base(path).parent().into_iter().flatten();
        Ok(File {
            name,
            folders: folders.map(|folder| folder.to_string_lossy().into()).collect(),
            meta: ObjectMeta {
                location,
                last_modified,
                size: metadata.len(),
                e_tag: Some(tag),
                version: None,
            },
        })
    }
}

impl File {
    pub fn path(&self) -> PathBuf {
        Path::new("/").join(self.meta.location.as_ref())
    }
}

/// Whether there is a file or folder at a path, or at the fixed start of a pattern.
pub(crate) fn path_exists(text: &str) -> bool {
    Location::parse(text).is_ok_and(|location| location.base.exists())
}

/// The path that a location names. URLs other than `file:` ones are refused.
pub(super) fn local_path(text: &str) -> Result<PathBuf> {
    match text.split_once("://") {
        None if text.is_empty() => Err(Error::input("the path is empty")),
        Some(("file", _)) => Url::parse(text)
            .ok()
            .filter(|url| url.query().is_none() && url.fragment().is_none())
            .and_then(|url| url.to_file_path().ok())
            .ok_or_else(|| Error::input(format!("'{text}' is no URL of a local file"))),
        Some((scheme, _)) if !scheme.contains('/') => Err(Error::sql(format!(
            "cannot use '{text}': {scheme}:// locations are not supported, only local files"
        ))),
        _ => Ok(text.into()),
    }
}

/// Markers, checksums and unfinished work, as Hadoop and Spark name them.
pub(super) fn is_hidden(name: &str) -> bool {
    name.starts_with('.') || (name.starts_with('_') && !name.contains('='))
}

fn unreadable(name: &str, cause: &std::io::Error) -> Error {
    match cause.kind() {
        ErrorKind::NotFound => Error::unreadable(name, "it does not exist"),
        _ => Error::unreadable(name, cause),
    }
}
