//! `PARTITIONED BY`.

use std::os::unix::fs::symlink;

use pelton::GpuMode;

use super::{parts, tree};
use crate::support::{Folder, assert_mentions, error, rows, session};

#[test]
fn any_text_stays_inside_the_folder_and_comes_back() {
    let (folder, session) = (Folder::new(), session(GpuMode::Off));
    let values = r"('..'), ('../../x'), ('/abs'), ('a=b'), ('%2F'), (''), (NULL), ('NULL'), ('a b+é'),
        ('__HIVE_DEFAULT_PARTITION__'), ('it''s *?[#1'), ('a' || chr(10) || chr(0) || '\'), ('.'), ('x_$folder$')";
    rows(
        &session,
        &format!("CREATE TABLE t AS SELECT 1 AS n, column1 AS k FROM (VALUES {values})"),
    );
    let out = folder.path("in/out/");
    rows(&session, &format!("COPY t TO '{out}' PARTITIONED BY (k)"));
    let read = |from: &str| rows(&session, &format!("SELECT k, k IS NULL FROM {from} ORDER BY k"));
    assert_eq!(read(&format!("'{out}'")), read("t"));
    let names = tree(&folder.path(""));
    assert_eq!(
        names
            .iter()
            .filter(|name| name.starts_with("in/out/k=") && name.matches('/').count() == 3)
            .count(),
        14
    );
    assert_eq!(names.len(), 15);
}

#[test]
fn keys_are_spelled_as_spark_spells_them() {
    let (folder, session) = (Folder::new(), session(GpuMode::Off));
    let query =
        "SELECT 1 AS n, -5 AS \"Int\", DATE '2024-01-31' AS \"a day\", true AS b, 1.50 AS d,
        TIMESTAMP '2024-01-31 10:00:00' AS t";
    rows(
        &session,
        &format!(
            "COPY ({query}) TO '{}' PARTITIONED BY (\"a day\", int, b, d, t)",
            folder.path("")
        ),
    );
    let file = "a day=2024-01-31/Int=-5/b=true/d=1.50/t=2024-01-31 10%3A00%3A00/part-00000.parquet";
    assert_eq!(tree(&folder.path("")), ["_SUCCESS", file]);
}

#[test]
fn only_the_partitions_written_are_overwritten() {
    let (folder, session) = (Folder::new(), session(GpuMode::Off));
    // As other programs spell them.
    for name in
        ["m=01/c=a%20b", "m=01/c=other", "m=10/c=a%20b", "m=__HIVE_DEFAULT_PARTITION__/c=a%20b"]
    {
        folder.write(&format!("{name}/old.csv"), "n\n1\n");
    }
    let copy = |condition: &str| {
        let query = format!(
            "SELECT 2 AS n, column1 AS m, 'a b' AS c FROM (VALUES (1), (2), (NULL)) WHERE {condition}"
        );
        let options = "STORED AS CSV PARTITIONED BY (m, c) OPTIONS ('mode' 'overwrite_partitions')";
        rows(&session, &format!("COPY ({query}) TO '{}' {options}", folder.path("")))
    };
    assert_eq!([copy("true"), copy("false")], [["3"], ["0"]]);
    let expected = [
        "_SUCCESS",
        "m=01/c=other/old.csv",
        "m=1/c=a b/part-00000.csv",
        "m=10/c=a%20b/old.csv",
        "m=2/c=a b/part-00000.csv",
        "m=__HIVE_DEFAULT_PARTITION__/c=a b/part-00000.csv",
    ];
    assert_eq!(tree(&folder.path("")), expected);
}

#[test]
fn many_partitions_fit_a_small_budget() {
    let folder = Folder::new();
    let session = pelton::Session::builder()
        .master("local[1]")
        .gpu(GpuMode::Off)
        .memory(8 << 20)
        .build()
        .unwrap();
    let (query, out) = (
        "SELECT value AS n, value % 150 AS k, repeat('x', 100) AS padding FROM range(60000)",
        folder.path(""),
    );
    rows(&session, &format!("COPY ({query}) TO '{out}' PARTITIONED BY (k)"));
    assert_eq!(parts(&out).len(), 150);
    let check =
        format!("SELECT count(DISTINCT n), count(*) FILTER (WHERE n % 150 = k) FROM '{out}'");
    assert_eq!(rows(&crate::support::session(GpuMode::Off), &check), ["60000 60000"]);
}

#[test]
fn bad_keys_are_refused() {
    let (folder, session) = (Folder::new(), session(GpuMode::Off));
    folder.write("elsewhere/.keep", "");
    folder.write("out/.keep", "");
    symlink(folder.path("elsewhere"), folder.path("out/k=1")).unwrap();
    for (columns, keys, cause) in [
        ("1 AS k", "k", "at least one column"),
        ("1 AS k, 2 AS n", "k, K", "twice"),
        ("1 AS k, 2 AS n", "missing", "no column"),
        ("1 AS \"../k\", 2 AS n", "\"../k\"", "cannot have that name"),
        ("[1] AS k, 2 AS n", "k", "its type"),
        ("repeat('/', 100) AS k, 2 AS n", "k", "255 bytes"),
        ("1 AS k, 2 AS n", "k", "a link"),
    ] {
        let copy = format!(
            "COPY (SELECT {columns}) TO '{}' PARTITIONED BY ({keys}) OPTIONS ('mode' 'append')",
            folder.path("out")
        );
        assert_mentions(&error(&session, &copy), &[cause]);
    }
    assert_eq!(tree(&folder.path("")), ["elsewhere/.keep", "out/.keep", "out/k=1"]);
}
