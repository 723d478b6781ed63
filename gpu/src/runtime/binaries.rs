//! Compiled programs on disk. The folder is only a cache: an entry that is missing, damaged or
//! cannot be written costs a compile, never an error.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::PathBuf;
use std::time::SystemTime;

use sha2::{Digest, Sha256};

use super::discovery::DeviceInfo;

const CHECKSUM_BYTES: usize = 32;

pub(super) struct Binaries {
    pub folder: PathBuf,
    pub max_bytes: u64,
}

impl Binaries {
    pub fn for_device(info: &DeviceInfo) -> Option<Self> {
        // PoCL has a cache of its own, and compiles everything again to export a binary.
        Self::usual()
            .filter(|_| info.platform != "Portable Computing Language" || chosen().is_some())
    }

    fn usual() -> Option<Self> {
        let root = chosen().or_else(|| Some(dirs::cache_dir()?.join("pelton")))?;
        Some(Self { folder: root.join("programs"), max_bytes: 256 << 20 })
    }

    pub fn leave_mark(&self, text: &str) {
        if self.load(&hash(text)).is_none() {
            self.store(&hash(text), &[]).ok();
        }
    }

    /// The name of the entry for everything that decides what the compiler makes.
    pub fn name(info: &DeviceInfo, options: &str, source: &str) -> String {
        hash(&[&info.platform, &info.name, &info.driver, options, source].join("\0"))
    }

    pub fn load(&self, name: &str) -> Option<Vec<u8>> {
        let path = self.folder.join(name);
        let entry = fs::read(&path).ok()?;
        let (stored, binary) = entry.split_at_checked(CHECKSUM_BYTES)?;
        if stored != checksum(name, binary) {
            return None;
        }
        // The time tells `trim` that the entry is in use.
        let _ = File::open(&path).and_then(|file| file.set_modified(SystemTime::now()));
        Some(binary.to_vec())
    }

    pub fn store(&self, name: &str, binary: &[u8]) -> io::Result<()> {
        fs::create_dir_all(&self.folder)?;
        let mut file = tempfile::NamedTempFile::new_in(&self.folder)?;
        file.write_all(&checksum(name, binary))?;
        file.write_all(binary)?;
        file.persist(self.folder.join(name))?;
        Ok(())
    }

    /// Keeps the most recently used entries that fit. Files of other names are not ours to remove.
    pub fn trim(&self) -> io::Result<()> {
        let mut entries: Vec<_> = fs::read_dir(&self.folder)?
            .filter_map(|entry| {
                let entry = entry.ok()?;
                let name = entry.file_name().into_string().ok()?;
                let is_entry = name.len() == 64 && name.bytes().all(|b| b.is_ascii_hexdigit());
                let metadata = entry.metadata().ok().filter(|_| is_entry)?;
                Some((metadata.modified().ok()?, metadata.len(), entry.path()))
            })
            .collect();
        entries.sort();
        let mut kept = 0;
        for (_, bytes, path) in entries.into_iter().rev() {
            kept += bytes;
            if kept > self.max_bytes {
                fs::remove_file(path)?;
            }
        }
        Ok(())
    }
}

/// Whether a device has [left a mark](super::Device::leave_mark) for this text.
pub(crate) fn has_mark(text: &str) -> bool {
    Binaries::usual().is_some_and(|disk| disk.load(&hash(text)).is_some())
}

fn chosen() -> Option<PathBuf> {
    std::env::var_os("PELTON_CACHE_DIR").filter(|path| !path.is_empty()).map(Into::into)
}

fn hash(text: &str) -> String {
    Sha256::digest(text).iter().map(|byte| format!("{byte:02x}")).collect()
}

fn checksum(name: &str, binary: &[u8]) -> [u8; CHECKSUM_BYTES] {
    Sha256::new().chain_update(name).chain_update(binary).finalize().into()
}
