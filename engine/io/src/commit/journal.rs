//! The stored record of a commit.

use std::io;

use bytes::Bytes;
use serde::{Deserialize, Serialize};

const VERSION: u32 = 1;

/// Paths are relative to the output folder.
#[derive(Debug, Serialize, Deserialize)]
pub(super) struct Journal {
    version: u32,
    pub add: Vec<NewFile>,
    pub remove: Vec<String>,
    /// Those of `remove` that a late copy could bring back.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub tombstones: Vec<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct NewFile {
    /// Its name in its job's working folder.
    pub staged: String,
    /// No file of an earlier commit may have had it, unless the folder must be empty.
    pub path: String,
}

impl Journal {
    pub fn new(add: Vec<NewFile>, remove: Vec<String>) -> Self {
        Self { version: VERSION, add, remove, tombstones: Vec::new() }
    }

    pub fn encode(&self) -> io::Result<Bytes> {
        Ok(serde_json::to_vec(self)?.into())
    }

    pub fn decode(bytes: &[u8], name: impl std::fmt::Display) -> io::Result<Self> {
        #[derive(Deserialize)]
        struct Versioned {
            version: u32,
        }
        let damaged = |cause| io::Error::other(format!("the journal '{name}' is damaged: {cause}"));
        match serde_json::from_slice::<Versioned>(bytes).map_err(damaged)?.version {
            VERSION => serde_json::from_slice(bytes).map_err(damaged),
            version => Err(io::Error::other(format!(
                "the journal '{name}' has version {version}, which needs a newer Pelton"
            ))),
        }
    }
}
