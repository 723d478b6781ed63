//! The journal of a commit whose writer died, as a reader and the next writer find it.

use std::fs;

use rand::Rng;
use serde_json::json;

use super::{assert_answers_or_names, edit_json, edit_text, fuzz, small_session};
use crate::support::{Folder, rows};

const JOB: &str = "0123456789abcdef0123456789abcdef";
const PATHS: &[&str] = &[
    "",
    ".",
    "..",
    "../beside.csv",
    "/beside.csv",
    "a/../../beside.csv",
    "a//b.csv",
    "old.csv",
    "_pelton",
    "é\0",
];

/// A table, and a commit that replaces its one row.
fn unfinished(journal: &[u8]) -> Folder {
    let folder = Folder::new();
    folder.write("beside.csv", "n\n0\n");
    folder.write("table/old.csv", "n\n1\n");
    folder.write(&format!("table/_pelton/{JOB}/staged"), "n\n2\n");
    folder.write(&format!("table/_pelton/{JOB}.0.claim"), "");
    folder.write(&format!("table/_pelton/{JOB}.0.journal"), journal);
    folder
}

#[test]
fn journal() {
    fuzz(150, || {
        let session = small_session();
        let whole = json!({
            "version": 1,
            "add": [{"staged": "staged", "path": format!("part-0-{JOB}.csv")}],
            "remove": ["old.csv"],
        });
        let folder = unfinished(whole.to_string().as_bytes());
        assert_eq!(rows(&session, &format!("FROM '{}'", folder.path("table/"))), ["2"]);
        move |dice| {
            let (mut journal, is_json) = (whole.clone(), dice.random());
            if is_json {
                edit_json(dice, &mut journal, PATHS);
            }
            let mut bytes = journal.to_string().into_bytes();
            if !is_json {
                edit_text(dice, &mut bytes, &["\"", "[", "{", "/", "../", "9", "\\", ","]);
            }
            let folder = unfinished(&bytes);
            let table = folder.path("table");
            assert_answers_or_names(&session, &format!("FROM '{table}/'"), &table[1..]);
            let append = format!(
                "COPY (SELECT 3 AS n) TO '{table}/' STORED AS CSV OPTIONS ('mode' 'append')"
            );
            assert_answers_or_names(&session, &append, &table[1..]);
            assert_eq!(fs::read(folder.path("beside.csv")).unwrap(), b"n\n0\n");
            assert_eq!(fs::read_dir(folder.path("")).unwrap().count(), 2);
        }
    });
}
