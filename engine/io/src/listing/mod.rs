//! Finds the data files of a location, and gives each a version.

mod bucket;
mod lakehouses;
mod local;
mod pattern;
mod single;

use std::collections::HashMap;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::PathBuf;
use std::sync::Arc;

use chrono::Timelike;
use datafusion::execution::SessionState;
use datafusion::execution::object_store::ObjectStoreUrl;
use datafusion::execution::runtime_env::RuntimeEnv;
use object_store::ObjectMeta;
use object_store::path::Path;
use parking_lot::Mutex;
use pelton_base::secrets::shown;
use pelton_base::{Error, Result};
use url::Url;

use self::pattern::{Fit, Pattern, is_wild};
use self::single::{Download, Pipe};
use crate::commit::{Seen, View};
use crate::file::{File, is_hidden};
use crate::stores::{Address, Place, Spooled};
use crate::{Access, stores};

pub(super) use self::local::describe_again;

/// A file, a folder or a pattern.
#[derive(Debug)]
pub(super) struct Location {
    /// As the user wrote it, less any secret.
    pub text: String,
    target: Target,
    /// What follows the target.
    pattern: Pattern,
    /// The last listing. If the next is the same, no commit has come between its requests.
    listed: Mutex<Option<Seen>>,
}

/// A location up to its first part with a wildcard.
#[derive(Debug)]
enum Target {
    Local(PathBuf),
    Bucket(String),
    Web(Url, Download),
    Pipe(Pipe),
}

/// A location's files at one moment, sorted by path.
#[derive(Debug)]
pub(super) struct Listing {
    pub url: ObjectStoreUrl,
    pub files: Vec<File>,
    /// Keeps the files of pipes and downloads readable.
    pub copies: Vec<Arc<Spooled>>,
}

impl Listing {
    /// Differs between listings whose files do.
    pub fn version(&self) -> u64 {
        let mut hasher = DefaultHasher::new();
        for File { name, meta, folders, .. } in &self.files {
            let ObjectMeta { location, last_modified, size, e_tag, version } = meta;
            (name, folders, location, last_modified, size, e_tag, version).hash(&mut hasher);
        }
        hasher.finish()
    }
}

/// What a walk through a folder has met.
#[derive(Default)]
struct Found {
    files: Vec<ObjectMeta>,
    /// Whether the folder is there, also if it is empty.
    exists: bool,
    /// The folders in which a write may be under way.
    written: Vec<Path>,
    /// The folders that are tables of a format that cannot be read.
    lakehouses: Vec<(Path, &'static str)>,
}

impl Location {
    pub fn parse(text: &str) -> Result<Self> {
        let (target, rest) = match Address::parse(text)? {
            Address::Local(path) => match Pipe::at(&path) {
                Some(pipe) => (Target::Pipe(pipe), String::new()),
                None => {
                    let split =
                        local::split(&path).map_err(|cause| local::unreadable(text, &cause));
                    split.map(|(base, rest)| (Target::Local(base), rest))?
                }
            },
            Address::Bucket { url, key } => {
                let fixed = key.split_inclusive('/').take_while(|part| !is_wild(part));
                let (fixed, rest) = key.split_at(fixed.map(str::len).sum());
                (Target::Bucket(format!("{url}{fixed}")), rest.into())
            }
            Address::Web(url) => (Target::Web(url, Download::default()), String::new()),
        };
        let pattern = Pattern::parse(&rest).map_err(|cause| Error::unreadable(text, cause.msg))?;
        Ok(Self { text: shown(text), target, pattern, listed: Mutex::default() })
    }

    /// The absolute path or the URL up to its first wildcard, unless it is a pipe or on the web.
    pub fn start(&self) -> Option<String> {
        match &self.target {
            Target::Local(path) => Some(path.display().to_string()),
            Target::Bucket(url) => Some(url.clone()),
            Target::Web(..) | Target::Pipe(_) => None,
        }
    }

    /// Its start, if it is just a folder, to judge by the files that it gave.
    pub fn folder(&self, files: &[File]) -> Option<String> {
        let is_file = files.first().is_some_and(|file| file.name == self.text);
        self.start().filter(|_| self.pattern.is_empty() && !is_file)
    }

    /// The absolute path at which a local location starts.
    pub fn local_base(&self) -> Option<&PathBuf> {
        if let Target::Local(base) = &self.target { Some(base) } else { None }
    }

    pub fn is_pattern(&self) -> bool {
        !self.pattern.is_empty()
    }

    pub fn is_pipe(&self) -> bool {
        matches!(self.target, Target::Pipe(_))
    }

    /// A link within an allowed folder may lead out of it, so each file is checked too.
    pub async fn list_allowed(&self, state: &SessionState) -> Result<Listing> {
        if !Access::is_limited(state) {
            return self.list(state.runtime_env()).await;
        }
        let start = match &self.target {
            Target::Web(url, _) => Some(url.to_string()),
            _ => self.start(),
        };
        let mut place =
            start.map(|start| stores::resolve(&start, state.runtime_env())).transpose()?;
        Access::check(state, &self.text, place.as_ref())?;
        let listing = self.list(state.runtime_env()).await?;
        for file in listing.files.iter().filter(|_| self.local_base().is_some()) {
            place.iter_mut().for_each(|place| place.path.clone_from(&file.meta.location));
            Access::check(state, &file.name, place.as_ref())?;
        }
        Ok(listing)
    }

    pub async fn list(&self, runtime: &RuntimeEnv) -> Result<Listing> {
        match &self.target {
            Target::Pipe(pipe) => return pipe.list(&self.text).await,
            Target::Web(url, download) => return download.list(url, &self.text, runtime).await,
            _ => {}
        }
        let start = self.start().unwrap_or_default();
        let place = stores::resolve(&start, runtime)?;
        let files = self.committed_files(&place, start.ends_with('/')).await?;
        Ok(Listing { files, url: place.url, copies: Vec::new() })
    }

    /// A file that an unfinished commit has yet to move is named for where it will be.
    async fn committed_files(&self, start: &Place, is_folder: bool) -> Result<Vec<File>> {
        let failed = |cause| Error::unreadable(&self.text, cause);
        let mut view = View::new(start, *self.listed.lock());
        loop {
            let found = match self.local_base() {
                Some(base) => local::walk(self, base).await?,
                None => bucket::walk(self, start, is_folder).await?,
            };
            for (table, format) in &found.lakehouses {
                if found.files.iter().any(|file| file.location.prefix_matches(table)) {
                    return Err(lakehouses::refusal(&self.text, format));
                }
            }
            let (mut files, mut moves) = (found.files, Moves::new());
            if files.first().is_none_or(|file| file.location != start.path) {
                let Some(changes) = view.changes(&found.written).await.map_err(failed)? else {
                    continue;
                };
                files.retain(|file| !changes.removed.contains(&file.location));
                for (path, file) in changes.added {
                    if self.fit(&parts_below(&start.path, &path)) == Fit::Fully {
                        moves.insert(file.location.clone(), path);
                        let is_local = self.local_base().is_some();
                        files.push(if is_local { local::describe_again(file) } else { file });
                    }
                }
                let seen = Seen::of(files.iter().map(|file| final_path(file, &moves)));
                if !view.is_steady(seen).map_err(failed)? {
                    continue;
                }
                if files.is_empty() && !found.exists && self.local_base().is_some() {
                    return Err(Error::unreadable(&self.text, "it does not exist"));
                }
                *self.listed.lock() = Some(seen);
            }
            files.sort_unstable_by(|a, b| final_path(a, &moves).cmp(final_path(b, &moves)));
            return Ok(files.into_iter().map(|file| self.file(start, file, &moves)).collect());
        }
    }

    /// Whether what lies at these parts below the location's start is data, or may hold some.
    fn fit(&self, parts: &[&str]) -> Fit {
        if parts.iter().any(|part| is_hidden(part)) { Fit::No } else { self.pattern.fit(parts) }
    }

    fn file(&self, start: &Place, mut meta: ObjectMeta, moves: &Moves) -> File {
        let mut parts = parts_below(&start.path, final_path(&meta, moves));
        let name = self.name_of(&parts);
        parts.pop();
        let folders = parts.into_iter().map(Into::into).collect();
        stamp(&mut meta, &start.url);
        File::new(name, folders, meta)
    }

    fn name_of(&self, below: &[&str]) -> String {
        let mut start = self.text.as_str();
        for _ in 0..self.pattern.len() {
            start = start.trim_end_matches('/');
            start = &start[..start.rfind('/').map_or(0, |slash| slash + 1)];
        }
        match below.join("/") {
            below if below.is_empty() => self.text.clone(),
            below if start.is_empty() || start.ends_with('/') => format!("{start}{below}"),
            below => format!("{start}/{below}"),
        }
    }
}

/// Where files will be, by where they lie.
type Moves = HashMap<Path, Path>;

fn final_path<'a>(file: &'a ObjectMeta, moves: &'a Moves) -> &'a Path {
    moves.get(&file.location).unwrap_or(&file.location)
}

/// The parts of a path that is in a folder, or is that folder.
fn parts_below<'a>(folder: &Path, path: &'a Path) -> Vec<&'a str> {
    let below = path.as_ref().strip_prefix(folder.as_ref()).unwrap_or_default();
    below.split('/').filter(|part| !part.is_empty()).collect()
}

/// Cached footers are told apart by path, size and time alone. Stores count whole seconds, and a
/// link can be pointed at another file of the same time. So the fraction of the second is made to
/// stand for the store and the tag.
pub(super) fn stamp(meta: &mut ObjectMeta, url: &ObjectStoreUrl) {
    let mut hasher = DefaultHasher::new();
    (url, &meta.e_tag).hash(&mut hasher);
    let stamped = meta.last_modified.with_nanosecond((hasher.finish() % 1_000_000_000) as u32);
    meta.last_modified = stamped.unwrap_or(meta.last_modified);
}

/// Whether there may be a file or folder at a path, or at the fixed start of a pattern.
pub fn path_exists(text: &str) -> bool {
    Location::parse(text).is_ok_and(|location| location.local_base().is_none_or(|at| at.exists()))
}

/// The format of the lakehouse table that a folder, which need not exist, would be a part of.
pub(super) async fn lakehouse_around(folder: &Place) -> object_store::Result<Option<&'static str>> {
    match folder.local_path() {
        Some(path) => Ok(local::table_around(&path)),
        None => bucket::format_above(folder).await,
    }
}

/// `delta` or `iceberg`, if a path is the folder of such a table, or a file of Iceberg's metadata.
pub async fn log_format_at(text: &str, state: &SessionState) -> Option<&'static str> {
    let location = Location::parse(text).ok().filter(|own| !own.is_pattern())?;
    let place = stores::resolve(&location.start()?, state.runtime_env()).ok()?;
    Access::check(state, text, Some(&place)).ok()?;
    if text.ends_with(".metadata.json") && place.path.parent()?.filename() == Some("metadata") {
        return Some("iceberg");
    }
    let has = async |marker: &'static str| match place.local_path() {
        Some(path) => {
            path.join(marker).is_dir() && local::table_format(&path.join(marker), marker).is_some()
        }
        None if crate::format::is_data_name(text) => false,
        None => matches!(
            bucket::marked_format(&place, &place.path.clone().join(marker)).await,
            Ok(Some(_))
        ),
    };
    match futures::join!(has("_delta_log"), has("metadata")) {
        (true, _) => Some("delta"),
        (_, is_iceberg) => is_iceberg.then_some("iceberg"),
    }
}
