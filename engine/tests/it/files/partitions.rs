//! Columns that come from the names of folders.

use pelton::GpuMode;

use super::binary::written;
use super::{parquet, read};
use crate::support::{Folder, rows, session};

#[test]
fn a_key_that_only_some_files_hold_comes_from_the_folders() {
    let parquet = ["SELECT 1 AS n, 'east' AS \"Region\"", "SELECT 2 AS n"].map(parquet);
    for (extension, [east, west]) in [
        ("parquet", parquet),
        ("csv", ["Region,n\neast,1\n", "n\n2\n"].map(Vec::from)),
        ("json", [r#"{"n": 1, "region": "east"}"#, r#"{"n": 2}"#].map(Vec::from)),
    ] {
        let names = ["east", "west"].map(|region| format!("region={region}/a.{extension}"));
        let table = read(&[(&names[0], &east), (&names[1], &west)], "").unwrap();
        assert_eq!(table.rows, ["1 east", "2 west"], "{extension}");
    }
}

#[test]
fn a_declared_key_needs_no_partitioned_by() {
    let part = parquet("SELECT 1 AS n");
    let files: [(_, &[u8]); 2] = [("Day=07/a", &part), ("Day=08/a", &part)];
    assert_eq!(
        read(&files, "(n INT, day TEXT) STORED AS PARQUET {}").unwrap().rows,
        ["1 07", "1 08"]
    );

    let declaration = "(day INT, n INT) STORED AS CSV {} OPTIONS ('has_header' 'false')";
    let lacking = read(&[("day=7/a", b"1\n"), ("day=8/a", b"2\n")], declaration).unwrap();
    assert_eq!(lacking.rows, ["1 7", "2 8"]);
    let holding = read(&[("day=7/a", b"7,1\n"), ("day=8/a", b"8,2\n")], declaration).unwrap();
    assert_eq!(holding.rows, ["7 1", "8 2"]);
}

#[test]
fn a_partition_with_no_rows_has_no_say_in_an_aggregate() {
    let session = session(GpuMode::Off);
    let full = written("arrows", "SELECT 1 AS n");
    let schema_bytes = 8 + u32::from_le_bytes(full[4..8].try_into().unwrap()) as usize;
    for (extension, full, empty) in [
        ("parquet", parquet("SELECT 1 AS n"), parquet("SELECT 1 AS n WHERE false")),
        ("csv", b"n\n1\n".into(), b"n\n".into()),
        ("arrows", full.clone(), full[..schema_bytes].into()),
    ] {
        let folder = Folder::new();
        for (day, content) in [(1, &empty), (2, &full), (3, &empty)] {
            folder.write(&format!("day={day}/a.{extension}"), content);
        }
        let from = format!("SELECT min(day), max(day) FROM '{}'", folder.path(""));
        assert_eq!(rows(&session, &from), ["2 2"], "{extension}");
        assert_eq!(rows(&session, &format!("{from} WHERE day = 3")), ["NULL NULL"], "{extension}");
    }
}
