//! Refuses the folders of table formats whose files, read as they lie, would give deleted rows.

use std::path::Path;

use crate::{Error, Result};

/// Fails if the folder is such a table. `name` is the location that led to it.
pub(super) fn refuse_table(folder: &Path, name: &str) -> Result<()> {
    let has_iceberg_metadata = || {
        let mut entries = folder.join("metadata").read_dir().into_iter().flatten().flatten();
        entries.any(|entry| entry.file_name().to_string_lossy().ends_with(".metadata.json"))
    };
    let format = if folder.join("_delta_log").exists() {
        "Delta Lake"
    } else if folder.join(".hoodie").exists() {
        "Hudi"
    } else if has_iceberg_metadata() {
        "Iceberg"
    } else {
        return Ok(());
    };
    Err(Error::unreadable(name, format!("{format} tables are not supported")))
}

/// Also fails if the folder is a partition of such a table, or its `data`.
pub(super) fn refuse_part_of_table(folder: &Path, name: &str) -> Result<()> {
    for folder in folder.ancestors() {
        refuse_table(folder, name)?;
        let own_name = folder.file_name().unwrap_or_default().to_string_lossy();
        if own_name != "data" && !own_name.contains('=') {
            break;
        }
    }
    Ok(())
}
