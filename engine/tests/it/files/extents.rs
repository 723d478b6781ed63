//! Only the text that a statement reads is surveyed.

use pelton::{GpuMode, Session, Wait};

use crate::support::{Folder, assert_mentions, error, on_cluster, rows, session};

/// So many lines, each of some 200 bytes.
fn lines(count: usize, line: impl Fn(usize, &str) -> String) -> String {
    let padding = "x".repeat(190);
    (0..count).map(|at| line(at, &padding) + "\n").collect()
}

/// It cuts even a small file into parts.
fn cutting() -> Session {
    let session = session(GpuMode::Off);
    session.set("datafusion.optimizer.repartition_file_min_size", "1").unwrap();
    session
}

#[test]
fn a_filter_on_folders_leaves_the_other_files_unread() {
    let (folder, session) = (Folder::new(), session(GpuMode::Off));
    folder.write("day=1/a.csv", "n,note\n1,\"never closed");
    folder.write("day=2/a.csv", "n,note\n2,b\n");
    folder.write("day=3/a.csv", "n,note\n3.5,c\n");
    folder.write("day=4/a.csv", "n,note\n4,too,many\n");
    let path = folder.path("");
    rows(
        &session,
        &format!(
            "CREATE EXTERNAL TABLE t (n DOUBLE, note TEXT, day INT) STORED AS CSV PARTITIONED BY (day) LOCATION '{path}'"
        ),
    );
    for table in [&format!("'{path}'"), "t"] {
        assert_eq!(rows(&session, &format!("SELECT note FROM {table} WHERE day = 2")), ["b"]);
        assert_eq!(
            rows(&session, &format!("SELECT sum(n) FROM {table} WHERE day BETWEEN 2 AND 3")),
            ["5.5"]
        );
        let both =
            format!("SELECT a.n + b.n FROM {table} a, {table} b WHERE a.day = 2 AND b.day = 3");
        assert_eq!(rows(&session, &both), ["5.5"]);
        assert_eq!(rows(&session, &format!("SELECT count(*) FROM {table} WHERE day = 9")), ["0"]);
        assert_mentions(
            &error(&session, &format!("FROM {table} WHERE day > 2")),
            &["day=4", "line 2"],
        );
        assert_mentions(
            &error(&session, &format!("FROM {table} WHERE day = 2 OR n = 7")),
            &["day=1"],
        );
    }
}

#[test]
fn a_column_that_the_chosen_files_lack_is_null() {
    let (folder, session) = (Folder::new(), session(GpuMode::Off));
    folder.write("day=1/a.json", r#"{"n": 1, "late": null}"#);
    folder.write("day=2/a.json", r#"{"n": 2}"#);
    folder.write("day=3/a.json", r#"{"n": 3, "late": 30}"#);
    for day in [1, 2] {
        let sql =
            format!("SELECT n, sum(late) FROM '{}' WHERE day = {day} GROUP BY n", folder.path(""));
        assert_eq!(rows(&session, &sql), [format!("{day} NULL")]);
    }
}

#[test]
fn a_frame_follows_the_files_that_its_filter_keeps() {
    let (folder, session) = (Folder::new(), session(GpuMode::Off));
    folder.write("day=1/a.csv", "n\n1\n");
    folder.write("day=2/a.csv", "n\n2\n");
    let frame = session
        .sql(&format!("SELECT sum(n) FROM '{}' WHERE day > 1", folder.path("")))
        .wait()
        .unwrap();
    folder.write("day=3/a.csv", "n\n30\n");
    assert_eq!(crate::support::lines(&frame.collect().wait().unwrap()), ["32"]);
}

#[test]
fn a_bare_limit_reads_only_the_head() {
    let (folder, session) = (Folder::new(), session(GpuMode::Off));
    let csv = "n,pad\n".to_owned() + &lines(22_000, |at, pad| format!("{at},{pad}")) + "1,2,3\n";
    let json = lines(22_000, |at, pad| format!(r#"{{"n":{at},"pad":"{pad}"}}"#)) + "{\n";
    for path in [folder.write("t.csv", csv), folder.write("t.jsonl", json)] {
        assert_eq!(rows(&session, &format!("SELECT n + 1 FROM '{path}' LIMIT 2")), ["1", "2"]);
        assert_eq!(
            rows(&session, &format!("SELECT n FROM '{path}' LIMIT 1 OFFSET 21990")),
            ["21990"]
        );
        // What is stored has the types of the whole.
        let stored = format!("CREATE TABLE t AS FROM '{path}' LIMIT 2");
        for whole in [format!("FROM '{path}' ORDER BY n LIMIT 2"), stored] {
            assert_mentions(&error(&session, &whole), &["line 2200"]);
        }
    }
}

#[test]
fn declared_columns_give_the_same_rows_with_no_survey() {
    let plain = lines(1000, |at, pad| format!("{at},{pad}"));
    // Every cut of this one lies within quotes, before a line that looks like a record.
    let quoted = format!("{plain}1000,\"{}\"\n", lines(4000, |at, pad| format!("{at},{pad}")));
    let escaped = format!("{plain}1000,\"say \\\"no\\\"\"\n");
    let json = lines(1001, |at, pad| format!(r#"{{"n":{at},"pad":"{pad}"}}"#));
    for (format, text) in
        [("CSV", format!("{plain}1000,z")), ("CSV", quoted), ("CSV", escaped), ("JSON", json)]
    {
        let (folder, session) = (Folder::new(), cutting());
        // A second folder keeps the table from being surveyed as it is created.
        folder.write("k=1/t", text);
        folder.write("k=2/t", "{");
        let path = folder.path("");
        rows(
            &session,
            &format!(
                "CREATE EXTERNAL TABLE t (n INT, pad TEXT, k INT) STORED AS {format} PARTITIONED BY (k) LOCATION '{path}'"
            ),
        );
        assert_eq!(rows(&session, "SELECT count(*), sum(n) FROM t WHERE k = 1"), ["1001 500500"]);
        assert_eq!(rows(&session, "SELECT n FROM t WHERE k = 1").len(), 1001);
    }
}

#[test]
fn a_late_bad_record_under_declared_columns_fails_before_any_row() {
    let csv = lines(1000, |at, pad| format!("{at},{pad}"));
    let json = lines(1000, |at, pad| format!(r#"{{"n":{at},"pad":"{pad}"}}"#));
    for (format, text) in [
        ("CSV", csv + "1,2,3\n"),
        ("JSON", json.clone() + "[]\n"),
        ("JSON", json + "{\"pad\": 01}\n"),
    ] {
        let (folder, session) = (Folder::new(), cutting());
        folder.write("k=1/t", text);
        let path = folder.path("");
        rows(
            &session,
            &format!(
                "CREATE EXTERNAL TABLE t (n INT, pad TEXT, k INT) STORED AS {format} PARTITIONED BY (k) LOCATION '{path}'"
            ),
        );
        let batches = session.sql("SELECT n FROM t").wait().unwrap().stream().wait().unwrap();
        assert_mentions(
            &batches.blocking().next().unwrap().unwrap_err().to_string(),
            &["line 1001"],
        );
    }
}

#[test]
fn a_cluster_s_workers_make_the_first_pass() {
    let (folder, session) = (Folder::new(), on_cluster(GpuMode::Off).build().unwrap());
    let padding = "x".repeat(9 << 20);
    folder.write("a.csv", format!("n,pad\n1,{padding}\n"));
    folder.write("b.csv", format!("n,pad\n2.5,{padding}\n"));
    assert_eq!(rows(&session, &format!("SELECT sum(n) FROM '{}'", folder.path(""))), ["3.5"]);
    let jobs = session.jobs().wait().unwrap();
    assert!(jobs[0].name.starts_with("The first pass over"), "{jobs:?}");
}

#[test]
fn the_last_of_a_repeated_key_counts_however_usual_the_other_lines_are() {
    let (folder, session) = (Folder::new(), session(GpuMode::Off));
    let usual = lines(50, |_, pad| format!(r#"{{"n":1,"pad":"{pad}"}}"#));
    for (odd, sum) in
        [("", "100"), (r#"{"n":1,"pad":"","n":7}"#, "107"), (r#"{"n":1,"pad":""} {"n":2}"#, "103")]
    {
        let path = folder.write(&format!("{sum}.jsonl"), format!("{usual}{odd}\n{usual}"));
        assert_eq!(rows(&session, &format!("SELECT sum(n) FROM '{path}'")), [sum]);
    }
}
