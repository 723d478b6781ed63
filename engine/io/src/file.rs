//! A data file, as a listing finds it.

use std::sync::Arc;

use object_store::ObjectMeta;
use serde::{Deserialize, Serialize};

/// One version of a data file, or of a bundle of them.
#[derive(Clone, Debug, PartialEq)]
pub(super) struct File {
    /// The path as the user would write it.
    pub name: String,
    /// The folders between the location and the file.
    pub folders: Vec<String>,
    pub meta: ObjectMeta,
    pub members: Option<Members>,
}

impl File {
    pub fn new(name: String, folders: Vec<String>, meta: ObjectMeta) -> Self {
        Self { name, folders, meta, members: None }
    }
}

/// The files of a bundle, compressed.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct Members(pub Arc<[u8]>);

/// Markers, checksums and unfinished work, as Hadoop and Spark name them.
pub(super) fn is_hidden(name: &str) -> bool {
    name.starts_with('.')
        || (name.starts_with('_') && !name.contains('='))
        || name.ends_with("_$folder$")
        || name.ends_with("._COPYING_")
}
