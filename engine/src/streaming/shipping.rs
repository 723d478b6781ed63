//! A job's `-files` and `-archives`. They travel as one tar, which each process unpacks once.

use std::fs::File;
use std::io::Cursor;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::{fs, io};

use datafusion::execution::SessionState;
use flate2::read::MultiGzDecoder;
use pelton_base::{Error, Result};
use pelton_io::{Reading, Split};
use tempfile::TempDir;

use crate::config;
use crate::steps::{Artifact, Folder};

pub(crate) async fn pack(
    files: &[String],
    archives: &[String],
    state: &SessionState,
) -> Result<Option<Arc<Artifact>>> {
    let all =
        files.iter().map(|file| (file, false)).chain(archives.iter().map(|file| (file, true)));
    let (mut tar, mut names) = (tar::Builder::new(Vec::new()), Vec::new());
    let unwritable = |cause| Error::failed(format!("cannot pack the job's files: {cause}"));
    for (given, is_archive) in all {
        let (path, link) =
            given.rsplit_once('#').map_or((given.as_str(), None), |(a, b)| (a, Some(b)));
        let name = link.or(path.trim_end_matches('/').rsplit('/').next()).unwrap_or_default();
        match names.iter().find(|(known, _)| *known == name) {
            Some((_, same)) if *same == path => continue,
            Some(_) => {
                return Err(Error::setting(format!("two of the job's files are named '{name}'")));
            }
            None if matches!(name, "" | "." | "..") || name.contains('/') => {
                return Err(Error::setting(format!(
                    "give '{given}' a plain name, as in PATH#NAME"
                )));
            }
            None => names.push((name, path)),
        }
        let scratch = Folder::new(&config::scratch(state.config())).map_err(unwritable)?;
        let local = fetch(path, scratch.path(), state).await?;
        let mut add = || match is_archive {
            true => {
                let unpacked = scratch.path().join("unpacked");
                unpack(path, File::open(&local)?, &unpacked)?;
                tar.follow_symlinks(false);
                tar.append_dir_all(name, unpacked)
            }
            false => {
                tar.follow_symlinks(true);
                match local.is_dir() {
                    true => tar.append_dir_all(name, &local),
                    false => tar.append_path_with_name(&local, name),
                }
            }
        };
        add().map_err(|cause| Error::unreadable(path, cause))?;
    }
    let bytes = tar.into_inner().map_err(unwritable)?;
    Ok((!names.is_empty()).then(|| Artifact::new(bytes.into())))
}

/// Where the file is on this machine.
async fn fetch(path: &str, scratch: &Path, state: &SessionState) -> Result<PathBuf> {
    let local = path.strip_prefix("file://").or(path.strip_prefix("file:")).unwrap_or(path);
    if !local.contains("://") {
        return Ok(local.into());
    }
    let (runtime, copy) = (state.runtime_env(), scratch.join("fetched"));
    let [file] = &Split::list(path, Reading::Whole, runtime).await?[..] else {
        return Err(Error::unreadable(
            path,
            "from a store, only one file at a time can be shipped",
        ));
    };
    let bytes = file.blocks(runtime).collect::<Result<Vec<_>>>()?.concat();
    fs::write(&copy, bytes).map(|()| copy).map_err(|cause| Error::unreadable(path, cause))
}

/// Neither library writes outside the folder, whatever the archive says.
fn unpack(name: &str, archive: File, folder: &Path) -> io::Result<()> {
    match name.to_lowercase().rsplit('.').next() {
        Some("zip" | "jar") => Ok(zip::ZipArchive::new(archive)?.extract(folder)?),
        Some("gz" | "tgz") => tar::Archive::new(MultiGzDecoder::new(archive)).unpack(folder),
        Some("tar") => tar::Archive::new(archive).unpack(folder),
        _ => Err(io::Error::other("an archive must end in .zip, .jar, .tar, .tar.gz or .tgz")),
    }
}

struct Unpacked(Folder);

/// The folder in which one command runs, with a link to each of the job's files.
pub(crate) struct Workplace {
    folder: TempDir,
    _files: Arc<Unpacked>,
}

impl Workplace {
    pub fn new(artifact: &Artifact, scratch: &Path) -> Result<Self> {
        let failed = |cause| {
            Error::failed(format!(
                "cannot unpack the job's files in '{}': {cause}",
                scratch.display()
            ))
        };
        let files = artifact.open(|bytes| Unpacked::new(bytes, scratch).map_err(failed))?;
        let linked = || {
            let folder = TempDir::new_in(files.0.path())?;
            for entry in fs::read_dir(files.0.path().join("files"))? {
                let entry = entry?;
                symlink(entry.path(), folder.path().join(entry.file_name()))?;
            }
            Ok(folder)
        };
        Ok(Self { folder: linked().map_err(failed)?, _files: files })
    }

    pub fn path(&self) -> &Path {
        self.folder.path()
    }
}

impl Unpacked {
    /// As in Hadoop, any of the files can be run.
    fn new(bytes: &[u8], scratch: &Path) -> io::Result<Self> {
        let folder = Folder::new(scratch)?;
        let files = folder.path().join("files");
        tar::Archive::new(Cursor::new(bytes)).unpack(&files)?;
        for entry in walkdir::WalkDir::new(files) {
            let entry = entry?;
            if !entry.path_is_symlink() {
                fs::set_permissions(entry.path(), fs::Permissions::from_mode(0o700))?;
            }
        }
        Ok(Self(folder))
    }
}
