//! What a write does about the files that are there already.

use std::collections::{BTreeSet, HashSet};
use std::fmt::Debug;
use std::io;
use std::sync::Arc;

use super::claim::SUCCESS;
use super::journal::{Journal, NewFile};
use super::table_files::is_of_table;
use crate::file::is_hidden;

/// Hidden names that show a folder to have a log of its own, which a plain write would contradict.
const LOGS: &[(&str, &str)] = &[
    ("_delta_log", "a Delta Lake table"),
    (".hoodie", "a Hudi table"),
    ("_orc_acid_version", "a Hive ACID table"),
    ("_spark_metadata", "the output of a Spark stream"),
];

/// What a write does if its output exists.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum WriteMode {
    /// Fails, and leaves it as it is.
    #[default]
    Error,
    /// Replaces it, once the new data is whole.
    Overwrite,
    /// Replaces the partitions that get new rows, and keeps the others.
    OverwritePartitions,
    /// Adds files to the folder.
    Append,
    /// Leaves it as it is, and succeeds.
    Ignore,
}

/// How a folder's data is arranged. Paths are relative to the folder.
pub trait Layout: Debug + Send + Sync {
    /// Says why not, if new files cannot be one table with this old one.
    fn admit(&self, path: &str) -> Result<(), String>;

    /// The same for all files of a partition.
    fn partition_of(&self, path: &str) -> String;

    /// Whether an overwrite of partitions replaces this file, if it names those that it replaces.
    fn selects(&self, _path: &str) -> Option<bool> {
        None
    }
}

#[derive(Clone, Debug)]
pub struct Rules {
    pub mode: WriteMode,
    pub layout: Arc<dyn Layout>,
    /// If the new data is computed from the folder: its files before they were read.
    pub seen: Option<Arc<BTreeSet<String>>>,
}

/// What the tasks have written.
#[derive(Debug, Default)]
pub struct Output {
    pub files: Vec<NewFile>,
    /// A file with no rows, for a folder that would otherwise have none.
    pub stand_in: Option<NewFile>,
}

/// A file in the output folder.
#[derive(Debug)]
pub(super) struct OldFile {
    pub path: String,
    pub is_empty: bool,
    pub links_to_folder: bool,
}

impl OldFile {
    pub fn is_data(&self) -> bool {
        !self.path.split('/').any(is_hidden)
    }

    /// One mistyped path must not take a folder of documents or of other tables with it.
    fn check_removable(&self) -> io::Result<()> {
        if !self.is_data() || self.links_to_folder || is_of_table(&self.path, self.is_empty) {
            return Ok(());
        }
        Err(io::Error::other(format!(
            "it holds '{}', which is no file of a table there, and an overwrite would remove \
             that. Choose another path, or remove it first",
            self.path
        )))
    }

    /// Checksums, markers and summaries, which would be wrong about new data.
    fn describes_data(&self) -> bool {
        let (folders, name) = self.path.rsplit_once('/').unwrap_or(("", &self.path));
        let is_checksum = name.starts_with('.') && name.ends_with(".crc");
        let is_summary = matches!(name, SUCCESS | "_metadata" | "_common_metadata");
        (is_checksum || is_summary) && self.path != SUCCESS && !folders.split('/').any(is_hidden)
    }
}

impl Rules {
    /// Gives false if the write is to be skipped.
    pub(super) fn permit(&self, exists: bool) -> io::Result<bool> {
        match self.mode {
            WriteMode::Error if exists => Err(io::Error::other(
                "it already exists. Choose another path, or a mode such as OPTIONS ('mode' 'overwrite')",
            )),
            WriteMode::Ignore => Ok(!exists),
            _ => Ok(true),
        }
    }

    pub(super) fn replaces_files(&self) -> bool {
        matches!(self.mode, WriteMode::Overwrite | WriteMode::OverwritePartitions)
    }

    pub(super) fn permit_folder(&self, old: &[OldFile]) -> io::Result<bool> {
        if !self.permit(old.iter().any(|file| file.is_data() || file.path == SUCCESS))? {
            return Ok(false);
        }
        if let Some(table) = old.iter().find_map(|file| logged_table(&file.path)) {
            return Err(io::Error::other(format!(
                "it holds {table}, which plain files would corrupt"
            )));
        }
        if self.mode == WriteMode::Overwrite {
            old.iter().try_for_each(OldFile::check_removable)?;
        } else {
            let mut kept = old.iter().filter(|f| f.is_data() && !f.is_empty && !f.links_to_folder);
            kept.try_for_each(|file| self.layout.admit(&file.path)).map_err(io::Error::other)?;
        }
        Ok(true)
    }

    pub(super) fn journal(&self, old: &[OldFile], output: &Output) -> io::Result<Journal> {
        let partition = |path: &str| self.layout.partition_of(path);
        let written: HashSet<_> = output.files.iter().map(|file| partition(&file.path)).collect();
        let is_replaced = |file: &&OldFile| match self.mode {
            WriteMode::Overwrite => true,
            // A reader that trusts the summary of a folder would miss the new files.
            _ if matches!(file.path.as_str(), "_metadata" | "_common_metadata") => true,
            WriteMode::OverwritePartitions => (self.layout.selects(&file.path))
                .unwrap_or_else(|| written.contains(&partition(&file.path))),
            _ => false,
        };
        let (gone, kept): (Vec<_>, Vec<_>) = old
            .iter()
            .filter(|file| file.is_data() || file.describes_data())
            .partition(is_replaced);
        let is_unseen = |file: &OldFile| {
            file.is_data() && self.seen.as_ref().is_some_and(|seen| !seen.contains(&file.path))
        };
        for file in &gone {
            file.check_removable()?;
            let cause = if file.links_to_folder {
                "is a link to another folder. Remove the link first"
            } else if is_unseen(file) {
                "was added by another writer while this one read the folder, and would be lost. \
                 Run the statement again"
            } else {
                continue;
            };
            return Err(io::Error::other(format!("'{}' {cause}", file.path)));
        }
        let mut add = output.files.clone();
        if add.is_empty() && !kept.iter().any(|file| file.is_data()) {
            add.extend(output.stand_in.clone());
        }
        let taken: HashSet<_> = old.iter().map(|file| &file.path).collect();
        if let Some(file) = add.iter().find(|file| taken.contains(&file.path)) {
            return Err(io::Error::other(format!("'{}' already exists", file.path)));
        }
        Ok(Journal::new(add, gone.into_iter().map(|file| file.path.clone()).collect()))
    }
}

fn logged_table(path: &str) -> Option<&'static str> {
    let mut parts = path.rsplit('/');
    if parts.next()?.ends_with(".metadata.json") && parts.next() == Some("metadata") {
        return Some("an Iceberg table");
    }
    let (_, table) = LOGS.iter().find(|(name, _)| path.split('/').any(|part| part == *name))?;
    Some(table)
}
