//! A task's way to its inputs and its output.

use std::sync::Arc;

use bytes::Bytes;
use pelton_base::Result;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::Artifact;

pub(crate) trait Port {
    fn next(&mut self, input: usize) -> Result<Option<Bytes>>;

    fn emit(&mut self, bucket: usize, block: Bytes) -> Result<()>;

    fn artifact(&mut self, hash: &str) -> Result<Arc<Artifact>>;

    /// Fails if the task has been cancelled.
    fn check(&self) -> Result<()>;
}

/// Bytes that serde copies in one piece.
#[derive(Clone, Debug, Default)]
pub(crate) struct Raw(pub Bytes);

impl Serialize for Raw {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_bytes(&self.0)
    }
}

impl<'de> Deserialize<'de> for Raw {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        <&[u8]>::deserialize(deserializer).map(|bytes| Self(Bytes::copy_from_slice(bytes)))
    }
}
