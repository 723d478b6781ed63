//! Bytes that many tasks need, such as a program. A worker gets them once, and knows them by hash.

use std::any::Any;
use std::collections::BTreeMap;
use std::fmt;
use std::sync::{Arc, Weak};

use bytes::Bytes;
use parking_lot::Mutex;
use pelton_base::{Error, Result};
use sha2::{Digest, Sha256};

/// Those of this process.
static ARTIFACTS: Mutex<BTreeMap<String, Weak<Artifact>>> = Mutex::new(BTreeMap::new());

pub(crate) struct Artifact {
    pub hash: String,
    pub bytes: Bytes,
    /// What has been made of the bytes, one of each type.
    opened: Mutex<Vec<Arc<dyn Any + Send + Sync>>>,
}

impl Artifact {
    pub fn new(bytes: Bytes) -> Arc<Self> {
        Self::named(
            Sha256::digest(&bytes).iter().map(|byte| format!("{byte:02x}")).collect(),
            bytes,
        )
    }

    pub fn named(hash: String, bytes: Bytes) -> Arc<Self> {
        let mut all = ARTIFACTS.lock();
        all.retain(|_, artifact| artifact.strong_count() > 0);
        all.get(&hash).and_then(Weak::upgrade).unwrap_or_else(|| {
            let artifact = Arc::new(Self { hash: hash.clone(), bytes, opened: Mutex::default() });
            all.insert(hash, Arc::downgrade(&artifact));
            artifact
        })
    }

    pub fn find(hash: &str) -> Result<Arc<Self>> {
        let found = ARTIFACTS.lock().get(hash).and_then(Weak::upgrade);
        found.ok_or_else(|| Error::cluster("a task's program, files or broadcast value is gone"))
    }

    /// Calls `open` only the first time.
    pub fn open<T: Any + Send + Sync>(
        &self,
        open: impl FnOnce(&Bytes) -> Result<T>,
    ) -> Result<Arc<T>> {
        let mut opened = self.opened.lock();
        if let Some(known) = opened.iter().find_map(|known| Arc::clone(known).downcast().ok()) {
            return Ok(known);
        }
        let fresh = Arc::new(open(&self.bytes)?);
        opened.push(fresh.clone());
        Ok(fresh)
    }
}

impl fmt::Debug for Artifact {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.debug_tuple("Artifact").field(&self.hash).finish()
    }
}
