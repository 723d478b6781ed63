//! The files of the local store: where each is, and whether it is still the one that was listed.

use std::fs::Metadata;
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;

use datafusion::execution::object_store::ObjectStoreUrl;
use object_store::ObjectMeta;
use object_store::path::Path;

pub fn is_local(url: &ObjectStoreUrl) -> bool {
    url.as_str().starts_with("file:")
}

pub fn file_path(path: &Path) -> PathBuf {
    format!("/{path}").into()
}

/// What stands for a store's tag where the file is local.
pub fn local_tag(metadata: &Metadata) -> String {
    format!("{:x}-{}", metadata.ino(), times(metadata))
}

/// Copying tools set the modified time back, but nothing can do that to the changed time.
fn times(metadata: &Metadata) -> String {
    let [changed, modified] =
        [(metadata.ctime(), metadata.ctime_nsec()), (metadata.mtime(), metadata.mtime_nsec())];
    format!("{:x}.{:x}-{:x}.{:x}", changed.0, changed.1, modified.0, modified.1)
}

/// The inode is left out, since machines that mount one folder can number its files differently.
pub fn is_same_local(listed: &ObjectMeta, found: &Metadata) -> bool {
    let then = listed.e_tag.as_deref().and_then(|tag| tag.split_once('-'));
    listed.size == found.len() && then.is_none_or(|(_, then)| then == times(found))
}
