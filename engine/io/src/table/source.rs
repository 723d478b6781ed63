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
use crate::table::extent::{Extent, Files};
use crate::table::order::SortedFiles;
use crate::table::snapshot::Snapshot;
use crate::{registered, spreadsheets};

/// How many paths named in queries a session remembers.
const REMEMBERED_PATHS: usize = 1024;
/// How many snapshots of parts of its text a source keeps, beside that of the whole.
const PARTIAL_SNAPSHOTS: usize = 4;

/// The locations of a table.
#[derive(Debug)]
pub struct Source {
    pub(crate) locations: Arc<[Location]>,
    pub(crate) declaration: Declaration,
    pub(crate) sorted: SortedFiles,
    latest: Mutex<Vec<Kept>>,
}

#[derive(Clone, Debug)]
struct Kept {
    settings: Arc<ReadSettings>,
    /// The snapshot's own may be greater.
    asked_for: Extent,
    snapshot: Arc<Snapshot>,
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
        let declaration = spreadsheets::declare(declaration, locations);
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

    /// Lists the files, and gives the table that they are now. Text with declared columns is left to be
    /// surveyed once a plan shows which of it is needed.
    pub async fn open(self: &Arc<Self>, state: &SessionState) -> Result<FileTable> {
        self.open_to(
            if self.declaration.schema.is_some() { Extent::glance("") } else { Extent::WHOLE },
            state,
        )
        .await
    }

    pub async fn open_to(
        self: &Arc<Self>,
        extent: Extent,
        state: &SessionState,
    ) -> Result<FileTable> {
        let (listed, listing) = (Instant::now(), self.list(state).await?);
        let (settings, version, extent) =
            (Arc::new(ReadSettings::of(state)), listing.version(), self.widened(extent, &listing));
        let mut kept = self.latest.lock().clone();
        kept.retain(|own| own.settings == settings);
        // Guessed types must not depend on what earlier statements have read.
        let suits = |own: &Kept| {
            let has_fixed_types =
                self.declaration.schema.is_some() || !own.snapshot.format.is_text();
            own.asked_for == extent
                || (own.snapshot.extent == Extent::WHOLE
                    && (has_fixed_types || extent == Extent::WHOLE))
        };
        let snapshot = match kept.iter().find(|own| own.snapshot.version == version && suits(own)) {
            Some(own) => Arc::clone(&own.snapshot),
            None => {
                let older =
                    kept.iter().map(|own| own.snapshot.as_ref()).find(|own| own.has_whole_files);
                let snapshot =
                    Arc::new(Snapshot::take(self, listing, &extent, older, state).await?);
                kept.insert(
                    0,
                    Kept { settings, asked_for: extent, snapshot: Arc::clone(&snapshot) },
                );
                let (whole, partial): (Vec<_>, Vec<_>) =
                    kept.into_iter().partition(|own| own.snapshot.extent == Extent::WHOLE);
                *self.latest.lock() = whole
                    .into_iter()
                    .take(1)
                    .chain(partial.into_iter().take(PARTIAL_SNAPSHOTS))
                    .collect();
                snapshot
            }
        };
        Ok(FileTable {
            source: Arc::clone(self),
            is_sufficient: snapshot.extent == Extent::WHOLE,
            snapshot,
            listed,
            fixed_keys: Vec::new(),
            truncates: false,
        })
    }

    /// No glance is needed where the statement will surely read everything.
    fn widened(&self, extent: Extent, listing: &Listing) -> Extent {
        let Files::Few(statement) = &extent.files else { return extent };
        if self.declaration.sheet.is_some() {
            return Extent::WHOLE;
        }
        let may_have_limit = self.declaration.schema.is_some()
            || ["limit", "fetch"].iter().any(|word| statement.to_lowercase().contains(word));
        match listing
            .files
            .iter()
            .any(|file| file.folders.iter().any(|folder| folder.contains('=')))
        {
            true => extent,
            false if may_have_limit => Extent::HEAD,
            false => Extent::WHOLE,
        }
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
        let Declaration { registry, partition_columns, .. } = &self.declaration;
        match registry.as_deref().zip(self.locations[0].start()) {
            Some((registry, table)) => {
                registered::select(all, &table, (registry, partition_columns), state).await
            }
            None => Ok(all),
        }
    }
}

impl FileTable {
    /// That of the same table with a hidden column of its files' URLs.
    pub fn source_with_urls(&self) -> Option<Arc<Source>> {
        let Source { locations, declaration, .. } = self.source.as_ref();
        let store_url = Some(self.snapshot.listing.url.to_string());
        (!declaration.names_files).then(|| {
            Arc::new(Source {
                locations: Arc::clone(locations),
                declaration: Declaration { names_files: true, store_url, ..declaration.clone() },
                sorted: SortedFiles::default(),
                latest: Mutex::default(),
            })
        })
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
        let paths = [std::slice::from_ref(&request.path), &request.further_paths].concat();
        let fresh = Source::new(&paths, Declaration::of(&request)?)?;
        let mut sources = self.0.lock();
        if sources.len() > REMEMBERED_PATHS {
            sources.clear();
        }
        let key = (request, fresh.locations[0].local_base().cloned());
        Ok(Arc::clone(sources.entry(key).or_insert(fresh)))
    }
}
