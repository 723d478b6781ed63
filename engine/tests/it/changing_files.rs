//! The next query sees a file that was changed, added or removed.

use std::fs::{self, File};
use std::io::Write;

use pelton::{GpuMode, Wait};

use crate::support::{Folder, assert_mentions, error, lines, on_both_paths, rows, session};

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
    assert_mentions(&error(&session, "FROM v"), &["'v'", "'b'", "changed or gone"]);
}

/// Changes a file after a query has given its first batch, and gives the count of all its rows.
fn change_midway(path: &str, change: impl FnOnce()) -> pelton::Result<usize> {
    let session = pelton::Session::builder().master("local[1]").gpu(GpuMode::Off);
    let session = session.set("datafusion.execution.batch_size", "100").build()?;
    let mut batches = session.sql(&format!("FROM '{path}'")).wait()?.stream().wait()?.blocking();
    let first = batches.next();
    change();
    Ok(lines(&first.into_iter().chain(batches).collect::<pelton::Result<Vec<_>>>()?).len())
}

#[test]
fn a_file_that_is_overwritten_while_it_is_read_is_an_error() {
    let (session, folder) = (session(GpuMode::Off), Folder::new());
    let parquet = "OPTIONS ('max_row_group_size' '10000', 'compression' 'none')";
    for (format, options) in [("parquet", parquet), ("csv", ""), ("arrow", "")] {
        let write = |name: &str, first: u32| {
            let (path, column) =
                (folder.path(&format!("{name}.{format}")), format!("{first} + value AS n"));
            rows(
                &session,
                &format!(
                    "COPY (SELECT {column} FROM range(300000) ORDER BY 1) TO '{path}' {options}"
                ),
            );
            path
        };
        let (old, new) = (write("old", 1_000_000), write("new", 2_000_000));
        let outcome = change_midway(&old, || {
            let mut file = File::options().write(true).open(&old).unwrap();
            file.write_all(&fs::read(&new).unwrap()).unwrap();
        });
        assert_mentions(&outcome.unwrap_err().to_string(), &[&old, "changed while it was read"]);
    }
}

#[test]
fn a_log_that_grows_is_read_as_it_was_listed() {
    let folder = Folder::new();
    let path = folder.copy("log.csv", "SELECT value AS n FROM range(300000)");
    let append = || File::options().append(true).open(&path).unwrap().write_all(b"7\n").unwrap();
    assert_eq!(change_midway(&path, append).unwrap(), 300_000);
}

#[test]
fn a_link_that_is_pointed_at_a_file_of_the_same_size_and_time_is_followed() {
    use std::os::unix::fs::{MetadataExt, symlink};
    on_both_paths(|session| {
        let folder = Folder::new();
        let files = [("a.parquet", "VALUES (1), (2)"), ("b.parquet", "VALUES (3), (4)")];
        let files = files.map(|(name, query)| folder.copy(name, query));
        let touch =
            |path: &String| fs::set_permissions(path, fs::metadata(path).unwrap().permissions());
        let changed = |path: &String| fs::metadata(path).unwrap().ctime_nsec();
        // Some file systems have a clock too fine for two changes to share a time.
        for _ in (0..100).take_while(|_| changed(&files[0]) != changed(&files[1])) {
            files.iter().try_for_each(touch).unwrap();
        }
        let link = folder.path("latest.parquet");
        for (file, expected) in files.iter().zip(["3 2", "7 4"]) {
            symlink(file, &link).unwrap();
            assert_eq!(
                rows(session, &format!("SELECT sum(column1), max(column1) FROM '{link}'")),
                [expected]
            );
            fs::remove_file(&link).unwrap();
        }
    });
}

#[test]
fn each_run_of_a_frame_has_the_warnings_of_its_files() {
    let (session, folder) = (session(GpuMode::Off), Folder::new());
    let path = folder.write("t.csv", "a,b\n1,2\n3\n");
    let table = format!("read_csv('{path}', skip_bad_records => true)");
    let frame = session.sql(&format!("FROM {table}")).wait().unwrap();
    for _ in 0..2 {
        let stream = frame.clone().stream().wait().unwrap();
        assert_mentions(&stream.warnings().concat(), &["skipped (1)", "line 3"]);
    }
    let created = session.sql(&format!("CREATE TABLE t AS FROM {table}")).wait().unwrap();
    assert_mentions(&created.warnings().concat(), &["skipped (1)"]);
    folder.write("t.csv", "a,b\n1,2\n");
    frame.clone().collect().wait().unwrap();
    assert!(frame.warnings().is_empty());
}
