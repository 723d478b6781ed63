//! Tables whose partitions a catalog lists, as Hive's metastore does. A folder that it does not list
//! is no part of the table, and a partition may lie anywhere.

use std::collections::{BTreeSet, HashSet};
use std::fmt::Debug;

use async_trait::async_trait;
use datafusion::execution::SessionState;
use pelton_base::{Error, Result};
use percent_encoding::percent_decode_str;

use crate::listing::{Listing, Location, path_exists};
use crate::stores::locate;
use crate::write::escape;

#[derive(Clone, Debug)]
pub struct Partition {
    /// One for each key, as text.
    pub values: Vec<String>,
    pub location: String,
}

#[async_trait]
pub trait PartitionRegistry: Debug + Send + Sync {
    async fn list(&self) -> Result<Vec<Partition>>;

    /// Keeps any that it has already.
    async fn add(&self, partitions: Vec<Partition>) -> Result<()>;

    /// Leaves their files.
    async fn remove(&self, partitions: Vec<Partition>) -> Result<()>;
}

impl Partition {
    /// The one in a folder such as `year=2024/month=1/`, below a table's.
    pub fn in_folder(table: &str, folder: &str) -> Self {
        let values = folder.split('/').filter_map(|part| part.split_once('='));
        let values = values.map(|(_, value)| percent_decode_str(value).decode_utf8_lossy().into());
        let location = format!("{}/{}", table.trim_end_matches('/'), folder.trim_end_matches('/'));
        Self { values: values.collect(), location }
    }

    /// Where it would lie below its table's folder. That ends in a slash.
    pub fn folder(&self, keys: &[String]) -> String {
        let pairs = keys.iter().zip(&self.values);
        pairs.map(|(key, value)| format!("{key}={}/", escape(value))).collect()
    }

    /// Its folder below the table's, if that is named for its values.
    fn usual_folder(&self, table: &str) -> Option<String> {
        let ((url, path), (table_url, root)) = (locate(&self.location).ok()?, locate(table).ok()?);
        let folder = path.as_ref().strip_prefix(root.as_ref())?.strip_prefix('/')?;
        let is_usual = url == table_url
            && folder.split('/').count() == self.values.len()
            && Self::in_folder(table, folder).values == self.values;
        is_usual.then(|| folder.into())
    }
}

/// Keeps those of the files in a table's folder that are in its partitions, and adds the files of
/// the partitions that lie elsewhere.
pub(crate) async fn select(
    mut all: Listing,
    table: &str,
    (registry, keys): (&dyn PartitionRegistry, &[String]),
    state: &SessionState,
) -> Result<Listing> {
    let (mut usual, mut elsewhere) = (BTreeSet::new(), Vec::new());
    for partition in registry.list().await? {
        match partition.usual_folder(table) {
            Some(folder) => drop(usual.insert(folder)),
            None => elsewhere.push(partition),
        }
    }
    all.files.retain(|file| {
        file.folders.get(..keys.len()).is_some_and(|own| usual.contains(&own.join("/")))
    });
    let mut seen = HashSet::new();
    for partition in elsewhere.iter().filter(|own| path_exists(&own.location)) {
        let listing = Location::parse(&partition.location)?.list_allowed(state).await?;
        if listing.url != all.url {
            return Err(Error::unreadable(table, "a partition in another store is not supported"));
        }
        for mut file in listing.files {
            if !seen.insert(file.meta.location.clone()) {
                return Err(Error::unreadable(
                    &file.name,
                    "a file in two partitions is not supported",
                ));
            }
            file.folders = partition.folder(keys).split_terminator('/').map(Into::into).collect();
            all.files.push(file);
        }
    }
    Ok(all)
}

/// A write knows only the table's own folder.
pub(crate) async fn check_writable(registry: &dyn PartitionRegistry, table: &str) -> Result<()> {
    match registry.list().await?.iter().find(|own| own.usual_folder(table).is_none()) {
        Some(other) => Err(Error::unsupported(format!(
            "writing to a table that has a partition with a location of its own ('{}')",
            other.location
        ))),
        None => Ok(()),
    }
}
