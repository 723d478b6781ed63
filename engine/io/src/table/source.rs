//! Where a table's files are, and what is known of them as long as they stay the same.

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Instant;

use datafusion::common::config::{CatalogOptions, ParquetOptions};
use datafusion::execution::SessionState;
use parking_lot::Mutex;
use pelton_base::{Error, FileRequest, Result};

use crate::declaration::Declaration;
use crate::listing::{Listing, Location};
use crate::table::FileTable;
use crate::table::order::SortedFiles;
use crate::table::snapshot::Snapshot;

/// How many paths named in queries a session remembers.
const REMEMBERED_PATHS: usize = 1024;

/// The locations of a table.
#[derive(Debug)]
pub struct Source {
    pub(crate) locations: Vec<Location>,
    pub(crate) declaration: Declaration,
    pub(crate) sorted: SortedFiles,
    latest: Mutex<Option<(ReadSettings, Arc<Snapshot>)>>,
}

/// The settings that a snapshot depends on.
#[derive(Debug, PartialEq)]
struct ReadSettings(ParquetOptions, CatalogOptions, usize, bool);

impl ReadSettings {
    fn of(state: &SessionState) -> Self {
        let (options, config) = (state.config_options(), state.config());
        let (parquet, catalog) = (options.execution.parquet.clone(), options.catalog.clone());
        Self(parquet, catalog, config.target_partitions(), config.collect_statistics())
    }
}

impl Source {
    pub fn new(locations: &[String], declaration: Declaration) -> Result<Arc<Self>> {
        let locations =
            locations.iter().map(|text| Location::parse(text)).collect::<Result<_>>()?;
        Ok(Arc::new(Self {
            locations,
            declaration,
            sorted: SortedFiles::default(),
            latest: Mutex::default(),
        }))
    }

    /// The locations, for a message.
    pub(crate) fn name(&self) -> String {
        let names: Vec<_> = self.locations.iter().map(|location| location.text.as_str()).collect();
        names.join("', '")
    }

    /// Lists the files, and gives the table that they are now.
    pub async fn open(self: &Arc<Self>, state: &SessionState) -> Result<FileTable> {
        let (listed, listing) = (Instant::now(), self.list(state).await?);
        let settings = ReadSettings::of(state);
        let latest = match &*self.latest.lock() {
            Some((then, latest)) if *then == settings => Some(Arc::clone(latest)),
            _ => None,
        };
        let snapshot = match latest {
            Some(latest) if latest.version == listing.version() => latest,
            older => {
                let snapshot =
                    Arc::new(Snapshot::take(self, listing, older.as_deref(), state).await?);
                *self.latest.lock() = Some((settings, Arc::clone(&snapshot)));
                snapshot
            }
        };
        Ok(FileTable { source: Arc::clone(self), snapshot, listed })
    }

    async fn list(&self, state: &SessionState) -> Result<Listing> {
        let mut all = self.locations[0].list_allowed(state).await?;
        for location in &self.locations[1..] {
            let mut listing = location.list_allowed(state).await?;
            if listing.url != all.url {
                return Err(Error::unreadable(self.name(), "a table must lie in one store"));
            }
            all.files.append(&mut listing.files);
            all.copies.append(&mut listing.copies);
            all.files.sort_by(|a, b| a.meta.location.cmp(&b.meta.location));
            all.files.dedup_by(|a, b| a.meta.location == b.meta.location);
        }
        Ok(all)
    }
}

impl Declaration {
    fn of(request: &FileRequest) -> Result<Self> {
        let mut declaration =
            Declaration { format: request.format.clone(), ..Declaration::default() };
        for (name, value) in &request.options {
            if name == "filename" {
                let flag = value
                    .parse()
                    .map_err(|_| Error::sql("the option 'filename' takes true or false"));
                declaration.names_files = flag?;
            } else {
                declaration.options.insert(format!("format.{name}"), value.clone());
            }
        }
        Ok(declaration)
    }
}

/// The sources of the paths that queries have named, kept for what they know of their files.
#[derive(Default)]
pub struct PathSources(Mutex<HashMap<Meaning, Arc<Source>>>);

/// The same words mean other files in another working folder.
type Meaning = (FileRequest, Option<PathBuf>);

impl PathSources {
    pub fn get(&self, request: FileRequest) -> Result<Arc<Source>> {
        let fresh = Source::new(std::slice::from_ref(&request.path), Declaration::of(&request)?)?;
        let mut sources = self.0.lock();
        if sources.len() > REMEMBERED_PATHS {
            sources.clear();
        }
        let key = (request, fresh.locations[0].local_base().cloned());
        Ok(Arc::clone(sources.entry(key).or_insert(fresh)))
    }
}
