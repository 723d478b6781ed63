//! The folder of a table with a log, and the few things that a log does with files.

use std::collections::BTreeSet;
use std::io::Write;
use std::sync::Arc;
use std::{fmt, fs, io};

use bytes::Bytes;
use datafusion::execution::SessionState;
use futures::{StreamExt, TryStreamExt, stream};
use object_store::path::Path;
use object_store::{ObjectMeta, ObjectStoreExt};
use pelton_base::secrets::shown;
use pelton_base::{Error, Result};

use crate::Access;
use crate::commit::{Depth, in_doubt, storage_of};
use crate::stores::{Place, cause_of, file_path, locate, resolve};

#[derive(Clone)]
pub struct Folder {
    /// As the user wrote it, less any secret.
    pub name: String,
    pub place: Place,
    access: Option<Arc<Access>>,
}

impl Folder {
    /// Nothing need be there.
    pub fn at(location: &str, state: &SessionState) -> Result<Self> {
        let place = resolve(location, state.runtime_env())?;
        Access::check(state, location, Some(&place))?;
        Ok(Self { name: shown(location), place, access: state.config().get_extension() })
    }

    /// Its absolute path, or its URL.
    pub fn location(&self) -> String {
        self.location_of(&self.place.path)
    }

    pub fn location_of(&self, path: &Path) -> String {
        match self.place.local_path() {
            Some(_) => format!("/{path}"),
            None => format!("{}{path}", self.place.url),
        }
    }

    pub fn is_same(&self, other: &Self) -> bool {
        let real = |own: &Self| own.place.local_path().and_then(|path| path.canonicalize().ok());
        self.place.url == other.place.url
            && (self.place.path == other.place.path
                || real(self).is_some_and(|own| Some(own) == real(other)))
    }

    /// The folder so many levels up, under the same name.
    pub fn above(&self, levels: usize) -> Self {
        let path =
            (0..levels).fold(self.place.path.clone(), |path, _| path.parent().unwrap_or_default());
        Self { place: Place { path, ..self.place.clone() }, ..self.clone() }
    }

    pub fn below(&self, relative: &str) -> Result<Path> {
        let path = Path::parse(format!("{}/{relative}", self.place.path));
        self.allowed(path.map_err(|_| self.error(format!("{relative:?} is no path within it")))?)
    }

    /// The file at an absolute path or a URL, which may lie outside the folder.
    pub fn locate(&self, location: &str) -> Result<Path> {
        match locate(&from_hadoop(location))? {
            (url, path) if url == self.place.url => self.allowed(path),
            _ => Err(self.error(format!(
                "it names '{}', and a table with files in another store is not supported",
                shown(location)
            ))),
        }
    }

    /// A log, or a link, may lead out of an allowed folder.
    fn allowed(&self, path: Path) -> Result<Path> {
        let Some(access) = &self.access else { return Ok(path) };
        let place = Place { path, ..self.place.clone() };
        access.admit(&self.location_of(&place.path), Some(&place)).map(|()| place.path)
    }

    pub fn error(&self, cause: impl fmt::Display) -> Error {
        Error::unreadable(&self.name, cause)
    }

    fn unreadable(&self, path: &Path, cause: &object_store::Error) -> Error {
        Error::unreadable(self.location_of(path), cause_of(cause))
    }

    fn unwritable(&self, cause: io::Error) -> Error {
        Error::input(format!("cannot write to '{}': {cause}", self.name))
    }

    pub async fn read(&self, file: &Path) -> Result<Bytes> {
        let found = self.read_if_there(file).await?;
        found.ok_or_else(|| Error::unreadable(self.location_of(file), "it does not exist"))
    }

    pub async fn read_if_there(&self, file: &Path) -> Result<Option<Bytes>> {
        let read = storage_of(&self.place).read(file).await;
        read.map_err(|cause| Error::unreadable(self.location_of(file), cause))
    }

    pub async fn describe(&self, file: &Path) -> Result<Option<ObjectMeta>> {
        match self.place.store.head(file).await {
            Err(object_store::Error::NotFound { .. }) => Ok(None),
            found => found.map(Some).map_err(|cause| self.unreadable(file, &cause)),
        }
    }

    /// The files that lie right in a subfolder, and whose names sort after `start`.
    pub async fn list(&self, subfolder: &str, start: Option<&str>) -> Result<Vec<ObjectMeta>> {
        let (store, folder) = (&self.place.store, self.below(subfolder)?);
        let files = match start {
            Some(start) => store.list_with_offset(Some(&folder), &folder.clone().join(start)),
            None => store.list(Some(&folder)),
        };
        let mut files: Vec<ObjectMeta> =
            files.try_collect().await.map_err(|cause| self.unreadable(&folder, &cause))?;
        files.retain(|file| file.location.parent().as_ref() == Some(&folder));
        Ok(files)
    }

    /// The files at any depth. It follows no links, and may give a hidden folder in place of its files.
    pub async fn all_files(&self) -> Result<Vec<Path>> {
        let entries = storage_of(&self.place).list(&self.place.path, Depth::All).await;
        Ok(entries.map_err(|cause| self.error(cause))?.into_iter().map(|own| own.path).collect())
    }

    /// Makes the folder, where a store has folders.
    pub fn make(&self) -> Result<()> {
        let made = self.place.local_path().map_or(Ok(()), fs::create_dir_all);
        made.map_err(|cause| self.unwritable(cause))
    }

    /// Writes a whole file at once, over any other.
    pub async fn put(&self, file: &Path, content: Bytes) -> Result<()> {
        let written = match self.place.local_path() {
            Some(_) => put_locally(file, &content, true),
            None => (self.place.store.put(file, content.into()).await.map(drop))
                .map_err(|cause| io::Error::other(cause_of(&cause))),
        };
        written.map_err(|cause| self.unwritable(cause))
    }

    /// Writes a whole file at once, unless it exists. No other writer may have the same content.
    pub async fn create(&self, file: &Path, content: Bytes) -> Result<bool> {
        let storage = storage_of(&self.place);
        let created = match self.place.local_path() {
            Some(_) => match put_locally(file, &content, false) {
                Err(cause) if cause.kind() == io::ErrorKind::AlreadyExists => Ok(false),
                outcome => outcome.map(|()| true),
            },
            None => storage.create(file, content.clone()).await,
        };
        if let Ok(true) = created {
            return Ok(true);
        }
        // A request can fail, or be repeated and refused, and yet have had its effect.
        let outcome = match (storage.read(file).await, created) {
            (Ok(Some(found)), _) => Ok(found == content),
            (Ok(None), Ok(_)) => Ok(false),
            (Ok(None), Err(cause))
                if self.place.local_path().is_some()
                    || cause.kind() == io::ErrorKind::PermissionDenied =>
            {
                Err(cause)
            }
            (_, Err(cause)) | (Err(cause), _) => Err(in_doubt(cause)),
        };
        outcome.map_err(|cause| self.unwritable(cause))
    }

    /// Makes the names of new files outlast a loss of power.
    pub(crate) fn sync(&self, files: &[Path]) -> Result<()> {
        let Some(root) = self.place.local_path() else { return Ok(()) };
        let files = Vec::from_iter(files.iter().map(file_path));
        let above = files.iter().flat_map(|file| file.ancestors().skip(1));
        let folders = BTreeSet::from_iter(above.filter(|folder| folder.starts_with(&root)));
        let synced = folders.into_iter().try_for_each(|own| fs::File::open(own)?.sync_all());
        synced.map_err(|cause| self.unwritable(cause))
    }

    /// Also removes the subfolders that this leaves empty.
    pub async fn remove(&self, files: Vec<Path>) -> Result<()> {
        let (storage, folders) = (storage_of(&self.place), files.iter().filter_map(Path::parent));
        let folders = Vec::from_iter(BTreeSet::from_iter(folders));
        storage.remove(files).await.map_err(|cause| self.unwritable(cause))?;
        storage.prune(&self.place.path, folders).await;
        Ok(())
    }

    pub async fn remove_all(&self) -> Result<()> {
        let Some(path) = self.place.local_path() else {
            self.remove(self.all_files().await?).await?;
            let parent = self.place.path.parent().unwrap_or_default();
            storage_of(&self.place).prune(&parent, vec![self.place.path.clone()]).await;
            return Ok(());
        };
        match fs::remove_dir_all(path) {
            Err(cause) if cause.kind() != io::ErrorKind::NotFound => Err(self.unwritable(cause)),
            _ => Ok(()),
        }
    }

    /// Reads files side by side, and turns each into something on a thread of its own.
    pub async fn read_each<T: Send + 'static>(
        &self,
        files: Vec<Path>,
        parse: impl Fn(usize, Bytes) -> Result<T, String> + Send + Sync + 'static,
    ) -> Result<Vec<T>> {
        const AT_ONCE: usize = 32;
        let shared = Arc::new((self.clone(), parse));
        let tasks = stream::iter(files.into_iter().enumerate()).map(move |(at, file)| {
            let shared = Arc::clone(&shared);
            let task = datafusion::common::runtime::SpawnedTask::spawn(async move {
                let (folder, parse) = &*shared;
                let bytes = folder.read(&file).await?;
                // The decoders panic on some lengths that are wrong.
                let parsed =
                    std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| parse(at, bytes)));
                parsed
                    .unwrap_or_else(|_| Err("it is damaged".into()))
                    .map_err(|cause| Error::unreadable(folder.location_of(&file), cause))
            });
            async { task.join_unwind().await.map_err(|_| Error::cancelled())? }
        });
        tasks.buffered(AT_ONCE).try_collect().await
    }
}

/// Hadoop writes `file:/data` and `hdfs:/data`, and escapes nothing in either.
pub fn from_hadoop(location: &str) -> String {
    match location.split_once(":/") {
        Some(("file", path)) => format!("/{}", path.trim_start_matches('/')),
        Some(("hdfs", path)) if !path.starts_with('/') => format!("hdfs:///{path}"),
        _ => location.into(),
    }
}

fn put_locally(file: &Path, content: &[u8], replaces: bool) -> io::Result<()> {
    use std::os::unix::fs::PermissionsExt;
    let file = file_path(file);
    let folder = file.parent().unwrap_or(&file);
    fs::create_dir_all(folder)?;
    // As for any new file, the umask decides who may read it.
    let open_to_all = fs::Permissions::from_mode(0o666);
    let mut draft = tempfile::Builder::new().permissions(open_to_all).tempfile_in(folder)?;
    draft.write_all(content)?;
    draft.as_file().sync_all()?;
    if replaces { draft.persist(&file) } else { draft.persist_noclobber(&file) }?;
    fs::File::open(folder)?.sync_all()
}

impl fmt::Debug for Folder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.name)
    }
}
