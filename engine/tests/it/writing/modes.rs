//! What a write does about an output that exists, and what a failed one leaves.

use std::fs;
use std::os::unix::fs::symlink;
use std::path::Path;

use pelton::{GpuMode, Wait, WriteMode};

use super::tree;
use crate::support::{Folder, assert_mentions, error, rows, session};

#[test]
fn each_mode_on_a_folder_and_on_a_file() {
    let (folder, session) = (Folder::new(), session(GpuMode::Off));
    for out in [folder.path("new/out/"), folder.path("new/out.parquet")] {
        let copy = |n: u32, mode: &str| {
            format!("COPY (SELECT {n} AS n) TO '{out}' OPTIONS ('mode' '{mode}')")
        };
        let read = || rows(&session, &format!("SELECT n FROM '{out}' ORDER BY n"));
        assert_eq!(rows(&session, &copy(1, "ignore")), ["1"]);
        assert_mentions(&error(&session, &copy(2, "error")), &[&out, "already exists"]);
        assert_eq!(rows(&session, &copy(3, "ignore")), ["0"]);
        assert_eq!(read(), ["1"]);
        rows(&session, &copy(4, "OVERWRITE"));
        assert_eq!(read(), ["4"]);
        if out.ends_with('/') {
            rows(&session, &copy(5, "append"));
            assert_eq!(read(), ["4", "5"]);
        } else {
            assert_mentions(&error(&session, &copy(5, "append")), &["only a folder"]);
        }
        assert_mentions(&error(&session, &copy(6, "overwrite_partitions")), &["PARTITIONED BY"]);
        assert_mentions(&error(&session, &copy(6, "replace")), &["'mode' takes"]);
    }
    let part = "out/part-00000.parquet";
    assert_eq!(tree(&folder.path("new")), ["out.parquet", "out/_SUCCESS", part, part]);
}

#[test]
fn an_overwrite_can_read_what_it_replaces() {
    let (folder, session) = (Folder::new(), session(GpuMode::Off));
    for out in [folder.path("out.parquet/"), folder.path("out.csv")] {
        rows(&session, &format!("COPY (SELECT value AS n FROM range(30000)) TO '{out}'"));
        let double = format!(
            "COPY (SELECT 2 * n AS n FROM '{out}') TO '{out}' OPTIONS ('mode' 'overwrite')"
        );
        assert_eq!([rows(&session, &double), rows(&session, &double)], [["30000"], ["30000"]]);
        assert_eq!(
            rows(&session, &format!("SELECT count(*), max(n) FROM '{out}'")),
            ["30000 119996"]
        );
    }
}

#[test]
fn a_failed_write_leaves_things_as_they_were() {
    let (folder, session) = (Folder::new(), session(GpuMode::Off));
    let failing = "SELECT 1 / (value - 90000) AS n, repeat('x', 200) AS padding FROM range(100000)";
    for out in ["old/", "old.csv"].map(|name| folder.path(name)) {
        rows(&session, &format!("COPY (SELECT 7 AS n) TO '{out}' STORED AS CSV"));
    }
    for out in ["old/", "old.csv", "a/b/", "c/d.csv"].map(|name| folder.path(name)) {
        let copy =
            format!("COPY ({failing}) TO '{out}' STORED AS CSV OPTIONS ('mode' 'overwrite')");
        assert_mentions(&error(&session, &copy), &["division by zero"]);
    }
    assert_eq!(tree(&folder.path("")), ["old.csv", "old/_SUCCESS", "old/part-00000.csv"]);
    assert_eq!(rows(&session, &format!("FROM '{}'", folder.path("old*"))), ["7", "7"]);
}

#[test]
fn an_overwrite_removes_data_and_its_checksums_but_nothing_else() {
    let (folder, session) = (Folder::new(), session(GpuMode::Off));
    for name in
        ["a.csv", ".a.csv.crc", "_metadata", "k=1/b.csv", "k=1/_SUCCESS", ".git/HEAD", "_notes"]
    {
        folder.write(&format!("out/{name}"), "n\n1\n");
    }
    symlink(folder.write("other/c.csv", "n\n2\n"), folder.path("out/link.csv")).unwrap();
    symlink(folder.path("other"), folder.path("out/k=2")).unwrap();
    let copy =
        format!("COPY (SELECT 3 AS n) TO '{}' OPTIONS ('mode' 'overwrite')", folder.path("out"));
    assert_mentions(&error(&session, &copy), &["'k=2' is a link"]);
    fs::remove_file(folder.path("out/k=2")).unwrap();
    rows(&session, &copy);
    let kept =
        ["other/c.csv", "out/.git/HEAD", "out/_SUCCESS", "out/_notes", "out/part-00000.parquet"];
    assert_eq!(tree(&folder.path("")), kept);
}

#[test]
fn a_write_that_would_spoil_a_table_is_refused() {
    let (folder, session) = (Folder::new(), session(GpuMode::Off));
    let out = folder.path("out/");
    rows(&session, &format!("COPY (SELECT 1 AS k, 2 AS n) TO '{out}' PARTITIONED BY (k)"));
    for (columns, clauses, cause) in [
        ("1 AS k, 2 AS n", "", "partitioned by k"),
        ("1 AS k, 2 AS n", "PARTITIONED BY (n)", "would be by n"),
        ("1 AS k, 2 AS n", "PARTITIONED BY (k) STORED AS CSV", "would be .csv"),
        ("1 AS k, [2] AS n", "PARTITIONED BY (k)", "the column 'n'"),
    ] {
        let copy =
            format!("COPY (SELECT {columns}) TO '{out}' {clauses} OPTIONS ('mode' 'append')");
        assert_mentions(&error(&session, &copy), &[cause]);
    }
    assert_eq!(tree(&out), ["_SUCCESS", "k=1/part-00000.parquet"]);

    folder.write("delta/_delta_log/0.json", "{}");
    folder.write("file", "text");
    for (out, cause) in [
        ("delta/", "Delta Lake"),
        ("delta/k=1/", "Delta Lake"),
        ("file", "not a folder"),
        ("o*/", "pattern"),
    ] {
        let copy =
            format!("COPY (SELECT 1 AS n) TO '{}' OPTIONS ('mode' 'overwrite')", folder.path(out));
        assert_mentions(&error(&session, &copy), &[cause]);
    }
}

#[test]
fn the_library_writes_a_frame() {
    let (folder, session) = (Folder::new(), session(GpuMode::Off));
    let frame =
        session.sql("SELECT value % 2 AS \"Odd one\", value AS n FROM range(5)").wait().unwrap();
    let writer =
        frame.write().format("tsv").partition_by(&["Odd one"]).option("compression", "gzip");
    let out = folder.path("out");
    assert_eq!(writer.clone().save(&out).wait().unwrap(), 5);
    assert_mentions(
        &writer.clone().save(&out).wait().unwrap_err().to_string(),
        &["already exists"],
    );
    assert_eq!(
        writer.mode(WriteMode::OverwritePartitions).save(Path::new(&out)).wait().unwrap(),
        5
    );
    assert_eq!(
        tree(&out),
        ["Odd one=0/part-00000.tsv.gz", "Odd one=1/part-00000.tsv.gz", "_SUCCESS"]
    );
    assert_eq!(rows(&session, &format!("SELECT sum(n) FROM '{out}' WHERE \"Odd one\" = 1")), ["4"]);

    let sorted =
        frame.sort(&["n DESC"]).unwrap().filter("n > 1").unwrap().select(&["n * 10"]).unwrap();
    sorted.write().save(folder.path("n.txt")).wait().unwrap();
    assert_eq!(fs::read_to_string(folder.path("n.txt")).unwrap(), "40\n30\n20\n");
}
