//! The next query sees a file that was changed, added or removed.

use std::fs::{self, File};

use pelton::{GpuMode, Wait};

use crate::support::{Folder, assert_mentions, error, on_both_paths, rows, session};

#[test]
fn every_kind_of_table_follows_its_folder() {
    for format in ["parquet", "csv", "json"] {
        on_both_paths(|session| {
            let folder = Folder::new();
            let write = |name: &str, n: u32| {
                let query = format!("SELECT {n} + value AS n FROM range(2)");
                folder.copy(&format!("t/{name}.{format}"), &query)
            };
            write("a", 10);
            let path = folder.path("t/");
            rows(session, &format!("CREATE EXTERNAL TABLE t STORED AS {format} LOCATION '{path}'"));
            rows(session, "CREATE VIEW v AS SELECT n FROM t");
            session.register_path("registered", &path).wait().unwrap();
            let expect = |totals: &str| {
                for table in ["t", "v", "registered", &format!("'{path}'")] {
                    let sql = format!("SELECT count(*), sum(n), max(n) FROM {table}");
                    assert_eq!(rows(session, &sql), [totals], "{table} as {format}");
                }
            };
            expect("2 21 11");
            let first = write("a", 20);
            expect("2 41 21");
            write("b", 30);
            expect("4 102 31");
            fs::remove_file(first).unwrap();
            expect("2 61 31");
        });
    }
}

#[test]
fn a_change_that_keeps_the_size_and_the_modified_time_is_seen() {
    on_both_paths(|session| {
        let folder = Folder::new();
        let path = folder.copy("t.parquet", "VALUES (1), (2)");
        let before = fs::metadata(&path).unwrap();
        let sql = format!("SELECT sum(column1), max(column1) FROM '{path}'");
        assert_eq!(rows(session, &sql), ["3 2"]);
        folder.copy("t.parquet", "VALUES (3), (4)");
        File::open(&path).unwrap().set_modified(before.modified().unwrap()).unwrap();
        assert_eq!(fs::metadata(&path).unwrap().len(), before.len());
        assert_eq!(rows(session, &sql), ["7 4"]);
    });
}

#[test]
fn a_view_follows_a_column_that_moves_and_reports_one_that_goes() {
    let (session, folder) = (session(GpuMode::Off), Folder::new());
    let path = folder.write("t.csv", "a,b\n1,2\n");
    rows(&session, &format!("CREATE VIEW v AS SELECT b FROM '{path}'"));
    folder.write("t.csv", "b,c,a\n3,4,5\n");
    assert_eq!(rows(&session, "FROM v"), ["3"]);
    folder.write("t.csv", "a\n6\n");
    assert_eq!(rows(&session, &format!("FROM '{path}'")), ["6"]);
    assert_mentions(&error(&session, "FROM v"), &["'b'", "changed or gone"]);
}
