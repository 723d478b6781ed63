//! A private folder, for scratch files that need names.

use std::fs::{self, File, Permissions};
use std::io;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::Path;

use tempfile::TempDir;

use super::failure;
use crate::Result;

/// A folder that only this user can enter. Dropping it removes it. It is locked meanwhile, and the
/// system lifts the lock when the process dies, which tells the next one to remove it.
#[derive(Debug)]
pub(crate) struct ScratchFolder {
    folder: TempDir,
    _lock: File,
}

impl ScratchFolder {
    /// Also [sweeps](Self::sweep) `parent`.
    pub fn create(parent: &Path) -> Result<Self> {
        Self::sweep(parent);
        loop {
            // Another process can sweep a new folder away before it is locked.
            if let Some(folder) = Self::attempt(parent).map_err(|cause| failure(parent, &cause))? {
                return Ok(folder);
            }
        }
    }

    fn attempt(parent: &Path) -> io::Result<Option<Self>> {
        let private = Permissions::from_mode(0o700);
        let folder =
            tempfile::Builder::new().prefix(&prefix()).permissions(private).tempdir_in(parent)?;
        let lock = match File::open(folder.path()) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(None),
            opened => opened?,
        };
        lock.lock()?;
        Ok(folder.path().exists().then_some(Self { folder, _lock: lock }))
    }

    pub fn path(&self) -> &Path {
        self.folder.path()
    }

    /// Removes the folders that this user's dead processes on this host left in `parent`.
    pub fn sweep(parent: &Path) {
        // SAFETY: `geteuid` has no preconditions.
        let (user, prefix) = (unsafe { libc::geteuid() }, prefix());
        for entry in fs::read_dir(parent).into_iter().flatten().flatten() {
            let name = entry.file_name();
            if name.to_str().is_some_and(|name| name.starts_with(&prefix))
                && entry.metadata().is_ok_and(|found| found.is_dir() && found.uid() == user)
                && let Ok(lock) = File::open(entry.path())
                && lock.try_lock().is_ok()
            {
                // What stays is tried again next time.
                fs::remove_dir_all(entry.path()).ok();
            }
        }
    }
}

/// Names the host, because hosts that share a disk need not see each other's locks.
fn prefix() -> String {
    let mut name = [0_u8; 256];
    // SAFETY: the buffer has the length that is passed.
    unsafe { libc::gethostname(name.as_mut_ptr().cast(), name.len()) };
    let is_plain = |byte: &&u8| byte.is_ascii_alphanumeric() || b"-.".contains(byte);
    let name = name.iter().take_while(|&&byte| byte != 0).filter(is_plain);
    format!("pelton-scratch@{}@", name.map(|&byte| char::from(byte)).collect::<String>())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_folders_of_dead_processes_are_swept() {
        let parent = tempfile::tempdir().unwrap();
        let place = |name: &str| parent.path().join(name);
        let live = ScratchFolder::create(parent.path()).unwrap();
        assert_eq!(live.path().metadata().unwrap().mode() & 0o777, 0o700);
        let (dead, link) = (place(&(prefix() + "dead")), place(&(prefix() + "link")));
        let kept = [place("data/file"), place("pelton-scratch@another-host@dead/file")];
        for file in kept.iter().chain([&dead.join("shuffle/file")]) {
            fs::create_dir_all(file.parent().unwrap()).unwrap();
            fs::write(file, "rows").unwrap();
        }
        std::os::unix::fs::symlink(place("data"), link).unwrap();

        let next = ScratchFolder::create(parent.path()).unwrap();
        assert!(!dead.exists() && live.path().exists() && kept.iter().all(|file| file.exists()));
        let path = next.path().to_owned();
        drop(next);
        assert!(!path.exists());
    }

    #[test]
    fn a_missing_parent_is_named() {
        let parent = tempfile::tempdir().unwrap().path().join("gone");
        let message = ScratchFolder::create(&parent).unwrap_err().to_string();
        assert!(message.contains(parent.to_str().unwrap()) && message.contains("'scratch'"));
    }
}
