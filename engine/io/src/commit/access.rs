//! Who may read and change local files.

use std::ffi::CString;
use std::fs::{self, Metadata, Permissions};
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{MetadataExt, PermissionsExt, chown};
use std::path::Path;

const OWNERS: u32 = 0o700;
const GROUPS: u32 = 0o070;
const READ: u32 = 0o444;
const SET_GROUP: u32 = 0o2000;

/// A file's permissions, and the group that they speak of.
#[derive(Clone, Copy)]
pub(super) struct Access {
    mode: u32,
    group: u32,
}

impl Access {
    pub fn of(file: &Metadata) -> Self {
        Self { mode: file.mode() & 0o777, group: file.gid() }
    }

    /// What both allow.
    pub fn common(self, other: Self) -> Self {
        let (first, second) =
            (self, if self.group == other.group { other } else { other.without_group() });
        Self { mode: first.mode & second.mode, group: first.group }
    }

    /// For a file of another group, whose members may do only what anyone may.
    fn without_group(self) -> Self {
        Self { mode: self.mode & (!GROUPS | self.mode << 3), ..self }
    }

    /// A folder stays open to its owner, and to those who could read the files.
    pub fn grant(self, path: &Path) -> io::Result<()> {
        let now = path.metadata()?;
        let has_group = now.gid() == self.group || chown(path, None, Some(self.group)).is_ok();
        let mode = if has_group { self.mode } else { self.without_group().mode };
        let readers = (mode & READ) >> 2;
        let mode =
            if now.is_dir() { now.mode() & (SET_GROUP | OWNERS | (readers * 0o7)) } else { mode };
        // A file system without permissions refuses any change, but never needs one.
        match mode == now.mode() & 0o7777 {
            true => Ok(()),
            false => fs::set_permissions(path, Permissions::from_mode(mode)),
        }
    }
}

/// Fails unless this process may add files to a folder and remove them.
pub(super) fn check_writable(folder: &Path) -> io::Result<()> {
    let path = CString::new(folder.as_os_str().as_bytes())?;
    let wanted = libc::W_OK | libc::X_OK;
    // SAFETY: the path ends in a zero byte, and outlives the call.
    match unsafe { libc::faccessat(libc::AT_FDCWD, path.as_ptr(), wanted, libc::AT_EACCESS) } {
        0 => Ok(()),
        _ => Err(io::Error::last_os_error()),
    }
}
