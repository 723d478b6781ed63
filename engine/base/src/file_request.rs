//! What SQL asks of the readers of files.

use std::collections::BTreeMap;

/// Files as a query names them.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct FileRequest {
    pub path: String,
    /// Those after the first of a list.
    pub further_paths: Vec<String>,
    pub format: Option<String>,
    pub options: BTreeMap<String, String>,
}

impl FileRequest {
    /// With the format and the options that the files themselves show.
    pub fn of(path: &str) -> Self {
        Self { path: path.into(), ..Self::default() }
    }
}

/// The hidden column that has the URL of each row's file.
pub const FILE_URL: &str = "#file";
