//! Delta tables, whose writers are killed or whose store fails.

use std::process::Command;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use super::relay::{self, Fate};
use crate::stores::s3_endpoint;
use crate::support::{Folder, Outcome};

fn sql(folder: &Folder, text: &str) -> Command {
    let mut command = folder.command(&["sql", "--gpu", "off", "--format", "csv", "-e", text]);
    command.env("NO_PROXY", "127.0.0.1").env("no_proxy", "127.0.0.1");
    command
}

fn make(folder: &Folder, statement: &str) {
    let outcome = Outcome::of(&mut sql(folder, statement));
    assert_eq!(outcome.status, Some(0), "{outcome:?}");
}

fn total(folder: &Folder, table: &str) -> String {
    Outcome::of(&mut sql(folder, &format!("SELECT sum(n) AS total FROM {table}"))).quiet()
}

#[cfg(target_os = "linux")]
#[test]
fn a_kill_at_any_step_leaves_the_old_table_or_the_new() {
    let tools = super::local::killer();
    let merge = "MERGE INTO t USING (VALUES (1, 10), (3, 10)) s (k, n) ON t.k = s.k WHEN MATCHED THEN UPDATE SET * WHEN NOT MATCHED THEN INSERT *";
    for change in [merge, "CREATE OR REPLACE TABLE t USING parquet AS SELECT 1 AS k, 22 AS n"] {
        let mut is_new = Vec::new();
        for step in 0.. {
            let folder = Folder::new();
            let table = "CREATE TABLE t USING delta PARTITIONED BY (k) TBLPROPERTIES ('delta.checkpointInterval' = '1') AS SELECT value AS k, value AS n FROM range(3)";
            make(&folder, table);
            let outcome = Outcome::of(
                sql(&folder, change)
                    .env("LD_PRELOAD", tools.path("die.so"))
                    .env("DIE_AT_STEP", step.to_string()),
            );
            // The next writer must not be held up by what is left.
            let after = Outcome::of(&mut sql(
                &folder,
                "INSERT INTO t (k, n) VALUES (0, 100); SELECT sum(n) FROM t",
            ));
            let found = after.out.lines().last().unwrap_or_default();
            assert!(["103", "122"].contains(&found), "step {step}: {after:?}");
            is_new.push(found == "122");
            if outcome.status.is_some() {
                assert_eq!(outcome.status, Some(0), "{outcome:?}");
                break;
            }
        }
        // A catalog's commit is the last step of all.
        assert!(is_new.is_sorted() && !is_new[2] && is_new.ends_with(&[true]), "{is_new:?}");
    }
}

#[test]
fn a_commit_whose_answer_is_lost_counts_once() {
    let Some(store) = s3_endpoint() else { return };
    let (folder, table) = (Folder::new(), format!("'s3://pelton/{}/t'", uuid::Uuid::new_v4()));
    make(&folder, &format!("COPY (SELECT 1 AS n) TO {table} STORED AS DELTA"));
    static COMMITS: AtomicUsize = AtomicUsize::new(0);
    let relay = relay::start(&store, |request| {
        match request.starts_with("PUT") && request.contains("_delta_log") {
            true if COMMITS.fetch_add(1, SeqCst) == 0 => Fate::SeemsToFail(500),
            _ => Fate::Passes,
        }
    });
    let outcome = Outcome::of(
        sql(&folder, &format!("UPDATE {table} SET n = n + 1")).env("AWS_ENDPOINT_URL", relay),
    );
    assert_eq!((outcome.status, COMMITS.load(SeqCst)), (Some(0), 2), "{outcome:?}");
    assert_eq!(total(&folder, &table), "total\n2\n");
}

#[test]
fn writers_that_race_in_a_store_lose_no_update() {
    if s3_endpoint().is_none() {
        return;
    }
    for store in ["s3", "az"] {
        let (folder, table) =
            (Folder::new(), format!("'{store}://pelton/{}/t'", uuid::Uuid::new_v4()));
        make(&folder, &format!("COPY (SELECT 0 AS n) TO {table} STORED AS DELTA"));
        let script = format!("UPDATE {table} SET n = n + 1;").repeat(3);
        std::thread::scope(|scope| {
            for _ in 0..3 {
                scope.spawn(|| {
                    let outcome = Outcome::of(&mut sql(&folder, &script));
                    assert_eq!(outcome.status, Some(0), "{outcome:?}");
                });
            }
        });
        assert_eq!(total(&folder, &table), "total\n9\n", "{store}");
    }
}
