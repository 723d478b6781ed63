//! All of TPC-H under `--gpu strict`, against the CPU.

use crate::support::{Outcome, device_available};
use crate::tpch::generated;

/// At this scale every query has rows. At 0.01 and 0.02 some have none.
const SCALE: &str = "0.015";

#[test]
fn strict_gives_the_answers_of_off() {
    if !device_available() {
        return;
    }
    let folder = generated(SCALE);
    let define = |table: &String| {
        format!("CREATE EXTERNAL TABLE {table} STORED AS PARQUET LOCATION 'data/{table}/';")
    };
    let tables: String = folder.list("data").iter().map(define).collect();
    let queries = folder.run(&["bench", "tpch", "--data=data", "--print-sql=0"]).quiet();
    let queries: Vec<_> = queries.split_terminator(";\n").collect();
    assert_eq!(queries.len(), 22);
    let mut faults = Vec::new();
    for (number, query) in (1..).zip(queries) {
        let run =
            |mode| folder.run(&["sql", "--gpu", mode, "--format=csv", "-e", &tables, "-e", query]);
        let (expected, found) = (run("off").quiet(), run("strict"));
        let has_values = expected.lines().nth(1).is_some_and(|row| row != "\"\"");
        if !has_values {
            faults.push(format!("Q{number} has no rows to compare"));
        } else if (found.status, &found.out, found.messages.as_str()) != (Some(0), &expected, "") {
            let Outcome { out, messages, .. } = found;
            faults.push(format!("Q{number}: expected\n{expected:.600}\ngot\n{out:.600}{messages}"));
        }
    }
    assert!(faults.is_empty(), "{}", faults.join("\n"));
}
