//! Tells a table's files from whatever else a folder may hold, by their paths.

use crate::format::is_data_name;

/// Whether a visible file, by its path below a folder, can be part of the table in that folder.
pub(super) fn is_of_table(path: &str, is_empty: bool) -> bool {
    let (folders, name) = path.rsplit_once('/').unwrap_or(("", path));
    // An object store marks a folder with an empty file.
    let is_known = is_data_name(name) || is_part(name) || (is_empty && name.contains('='));
    is_known && folders.split('/').all(is_partition)
}

/// `year=2024`, or the bare numbers of a date. A folder of any other name may be another table.
fn is_partition(folder: &str) -> bool {
    folder.contains('=') || folder.bytes().all(|byte| byte.is_ascii_digit() || byte == b'-')
}

/// The names that Hadoop, Spark and Hive give, with any extension or none: `part-00000`,
/// `part-r-00000` and `000000_0`.
fn is_part(name: &str) -> bool {
    let number = ["part-m-", "part-r-", "part-"].iter().find_map(|start| name.strip_prefix(start));
    let digits = |text: &str| text.bytes().take_while(u8::is_ascii_digit).count();
    match (number, name.split_once('_')) {
        (Some(number), _) => digits(number) >= 5,
        (_, Some((task, attempt))) => {
            let is_bare =
                !attempt.contains('.') || attempt.ends_with(".gz") || attempt.ends_with(".deflate");
            task.len() >= 6 && digits(task) == task.len() && digits(attempt) > 0 && is_bare
        }
        _ => false,
    }
}

#[cfg(test)]
mod tests {
    use super::is_of_table;

    #[test]
    fn data_is_told_from_documents_source_and_other_tables() {
        for path in
            ["a.CSV.gz", "k=1/x.parquet", "2024/01/a.jsonl", "part-r-00003", "000012_0_copy_1"]
        {
            assert!(is_of_table(path, false), "{path}");
        }
        for path in
            ["notes.txt", "main.rs", "orders/a.parquet", "part-1.doc", "20240101_1200.jpg", "k=1"]
        {
            assert!(!is_of_table(path, false), "{path}");
        }
    }
}
