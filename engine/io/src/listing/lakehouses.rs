//! Recognises the folders of table formats whose files, read as they lie, would give deleted rows.

use pelton_base::Error;

/// The entries of a table's folder that give it away.
pub(super) const MARKERS: [&str; 4] = ["_delta_log", ".hoodie", "metadata", "_orc_acid_version"];

/// The format of a folder that has this entry. `holds` says whether the entry holds a name with
/// some ending.
pub(super) fn format_of(entry: &str, holds: impl FnOnce(&str) -> bool) -> Option<&'static str> {
    match entry {
        "_delta_log" => Some("Delta Lake"),
        ".hoodie" => Some("Hudi"),
        "metadata" if holds(".metadata.json") => Some("Iceberg"),
        "_orc_acid_version" => Some("Hive ACID"),
        _ => None,
    }
}

/// Whether a folder of this name can be a part of a table further up.
pub(super) fn is_inner_folder(name: &str) -> bool {
    name == "data" || name.contains('=')
}

pub(super) fn refusal(location: &str, format: &str) -> Error {
    let cause = match format {
        "Delta Lake" | "Iceberg" => format!(
            "it has files of a table whose log says which of them count ({format}). Name that \
             table's own folder, without a pattern or another format"
        ),
        _ => format!("{format} tables are not supported"),
    };
    Error::unreadable(location, cause)
}
