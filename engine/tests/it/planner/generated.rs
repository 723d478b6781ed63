//! SQL as programs write it. Any of these would take years if its plan doubled with each level.

use pelton::GpuMode;

use crate::support::{Folder, assert_mentions, error, on_both_paths, on_cluster, rows, session};

const DEPTH: i64 = 30;

fn nested(template: &str) -> String {
    (0..DEPTH)
        .fold("a".into(), |inner, at| template.replace('#', &at.to_string()).replace('@', &inner))
}

#[test]
fn a_filter_does_not_multiply_in_a_chain_of_steps() {
    let folder = Folder::new();
    let file = folder.copy("t.parquet", "SELECT value AS a, value AS id FROM range(60)");
    let step = |at| {
        format!(
            ", s{} AS (SELECT CASE WHEN a > {at} THEN a - 1 ELSE a + 1 END AS a, id FROM s{at})",
            at + 1
        )
    };
    let steps = String::from_iter((0..DEPTH).map(step));
    let sql = format!(
        "WITH s0 AS (FROM '{file}'){steps} SELECT sum(a) FROM s{DEPTH} WHERE a > 25 AND id < 50"
    );
    let last = |id| (0..DEPTH).fold(id, |a, at| if a > at { a - 1 } else { a + 1 });
    let expected: i64 = (0..50).map(last).filter(|&a| a > 25).sum();
    on_both_paths(|session| assert_eq!(rows(session, &sql), [expected.to_string()]));
    let plan = rows(&session(GpuMode::Off), &format!("EXPLAIN {sql}")).join("\n");
    assert_mentions(&plan, &["predicate=id@1 < 50"]);
}

#[test]
fn nested_choices_compute_each_operand_once_and_only_where_it_is_reached() {
    let table = "(SELECT value AS a FROM range(0, 60, 20))";
    let check = |session: &pelton::Session| {
        for (template, expected) in [
            ("coalesce(nullif(@, #), 1000 / (40 - a) + 100)", ["125", "150", "40"]),
            ("coalesce(nullif(a, a), nullif(@, #), 99)", ["99", "99", "40"]),
            ("abs(CASE WHEN a > 0 THEN @ ELSE # END)", ["29", "20", "40"]),
            ("length(CAST(@ AS VARCHAR))", ["1", "1", "1"]),
            ("(@ ^ a)", ["0", "20", "40"]),
            ("CAST(CAST(@ IN (a, 1) AS INT) AS BIGINT)", ["1", "1", "1"]),
            ("CAST(@ BETWEEN 1 AND 30 AS INT)", ["0", "1", "0"]),
        ] {
            let sql = format!("SELECT {} FROM {table} ORDER BY a", nested(template));
            assert_eq!(rows(session, &sql), expected, "{template}");
        }
    };
    on_both_paths(check);
    check(&on_cluster(GpuMode::Off).build().unwrap());
}

#[test]
fn long_chains_keep_their_meaning() {
    let session = session(GpuMode::Off);
    let chain =
        |link: &str, term: &dyn Fn(usize) -> String| Vec::from_iter((0..40).map(term)).join(link);
    let terms = chain(" OR ", &|at| format!("value > {} AND value < {}", 3 * at, 3 * at + 2));
    assert_eq!(rows(&session, &format!("SELECT count(*) FROM range(200) WHERE {terms}")), ["40"]);
    let branch = |at| format!("SELECT {}", at % 7);
    let (all, distinct) = (chain(" UNION ALL ", &branch), chain(" UNION ", &branch));
    let unions = format!("SELECT count(*) FROM ({all} UNION {distinct} UNION ALL {all})");
    assert_eq!(rows(&session, &unions), ["47"]);
    let tables = chain(", ", &|at| format!("range(50) t{}", at * 17 % 40));
    let keys = chain(" AND ", &|at| format!("t{at}.value = t{}.value", (at + 1) % 40));
    assert_eq!(rows(&session, &format!("SELECT count(*) FROM {tables} WHERE {keys}")), ["50"]);
}

#[test]
fn tables_that_each_read_the_last_twice_are_refused() {
    let step = |at| format!(", s{} AS (FROM s{at} UNION ALL FROM s{at})", at + 1);
    let steps = String::from_iter((0..DEPTH).map(step));
    let sql = format!("WITH s0 AS (SELECT 1 AS a){steps} SELECT count(*) FROM s{DEPTH}");
    assert_mentions(&error(&session(GpuMode::Off), &sql), &["WITH", "10000 readings"]);
}
