//! Space on disk that is given back however the process ends.

mod files;
#[allow(dead_code)]
mod folder;

use std::io;
use std::path::Path;

pub(super) use self::files::SpillFiles;
pub(crate) use self::folder::ScratchFolder;
use crate::{Error, ErrorKind};

fn failure(parent: &Path, cause: &io::Error) -> Error {
    use io::ErrorKind::{QuotaExceeded, StorageFull};
    let parent = parent.display();
    let message = match cause.kind() {
        StorageFull | QuotaExceeded => format!(
            "the disk is full: scratch files in '{parent}' need more space. Free some, set \
             'scratch' to a folder on another disk, or raise 'memory'"
        ),
        _ => format!(
            "cannot use scratch files in '{parent}': {cause}. Set 'scratch' to another folder"
        ),
    };
    Error::new(ErrorKind::Execution, message)
}
