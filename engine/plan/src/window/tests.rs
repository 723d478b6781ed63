//! Seeded windows, first rows and rollups give the rows that DataFusion's own operators give.

use std::sync::Arc;

use arrow::array::{ArrayRef, Int64Array, RecordBatch};
use arrow::compute::cast;
use arrow::datatypes::DataType;
use arrow::util::pretty::pretty_format_batches;
use datafusion::datasource::MemTable;
use datafusion::physical_plan::collect;
use datafusion::physical_plan::display::DisplayableExecutionPlan;
use datafusion::prelude::{SessionConfig, SessionContext};
use rand::rngs::StdRng;
use rand::seq::IndexedRandom;
use rand::{Rng, SeedableRng};

use crate::memory::{Guard, with_budget};

const COLUMNS: [(&str, DataType); 6] = [
    ("k", DataType::Int32),
    ("name", DataType::Utf8View),
    ("day", DataType::Date32),
    ("n", DataType::Int64),
    ("price", DataType::Decimal128(12, 2)),
    ("x", DataType::Float64),
];

fn session(random: &mut StdRng, rows: usize, budget: usize) -> SessionContext {
    let columns = COLUMNS.map(|(name, data_type)| {
        let (spread, nulls) = (
            *[1, 3, 20, 1000].choose(random).unwrap(),
            *[0.0, 0.0, 0.3, 1.0].choose(random).unwrap(),
        );
        let numbers =
            Int64Array::from_iter((0..rows).map(|_| {
                (!random.random_bool(nulls)).then(|| random.random_range(-spread..spread))
            }));
        (name, cast(&numbers, &data_type).unwrap(), true)
    });
    let ids: ArrayRef = Arc::new(Int64Array::from_iter_values(0..rows as i64));
    let all =
        RecordBatch::try_from_iter_with_nullable(columns.into_iter().chain([("id", ids, false)]))
            .unwrap();
    let config = SessionConfig::new()
        .with_target_partitions(random.random_range(1..4))
        .with_batch_size(random.random_range(5..80));
    let session = SessionContext::new_with_config_rt(
        config,
        with_budget(&Default::default(), budget).unwrap(),
    );
    let parts =
        Vec::from_iter((0..rows).step_by(50).map(|start| all.slice(start, 50.min(rows - start))));
    session
        .register_table("t", Arc::new(MemTable::try_new(all.schema(), vec![parts]).unwrap()))
        .unwrap();
    session
}

/// The sorted lines of the result, and the plan with its counts of rows.
async fn run(session: &SessionContext, sql: &str, is_guarded: bool) -> (Vec<String>, String) {
    let plan = session.sql(sql).await.unwrap().create_physical_plan().await.unwrap();
    let guard = Guard::new(&session.task_ctx(), Default::default(), Default::default());
    let plan = if is_guarded { guard.protect(plan).unwrap() } else { plan };
    let mut rows = collect(Arc::clone(&plan), session.task_ctx()).await.unwrap();
    rows.retain(|batch| batch.num_rows() > 0);
    let mut lines =
        Vec::from_iter(pretty_format_batches(&rows).unwrap().to_string().lines().map(String::from));
    lines.sort();
    (lines, DisplayableExecutionPlan::with_metrics(plan.as_ref()).indent(false).to_string())
}

async fn compare(seeds: u64, query: impl Fn(&mut StdRng) -> String) {
    for seed in 0..seeds {
        let random = &mut StdRng::seed_from_u64(seed);
        // Under the small budget, long groups go to the operator that slides.
        let (rows, budget) = (
            *[0, 1, 40, 300, 300].choose(random).unwrap(),
            *[1 << 30, 1 << 30, 2 << 20].choose(random).unwrap(),
        );
        let (session, sql) = (session(random, rows, budget), query(random));
        assert_eq!(
            run(&session, &sql, true).await.0,
            run(&session, &sql, false).await.0,
            "seed {seed}: {sql}"
        );
    }
}

fn pick<'a>(choices: &[&'a str], random: &mut StdRng) -> &'a str {
    choices.choose(random).unwrap()
}

#[tokio::test(flavor = "multi_thread")]
async fn random_windows_give_the_stock_values() {
    compare(300, |random| {
        let (units, order) = match random.random() {
            true => ("ROWS", pick(&["id", "day DESC, id"], random)),
            false => ("RANGE", pick(&["day", "name DESC, day"], random)),
        };
        let edges = [
            "UNBOUNDED PRECEDING",
            "3 PRECEDING",
            "1 PRECEDING",
            "CURRENT ROW",
            "2 FOLLOWING",
            "5 FOLLOWING",
            "UNBOUNDED FOLLOWING",
        ];
        let edges = Vec::from_iter(edges.into_iter().step_by(if units == "ROWS" { 1 } else { 3 }));
        let first = random.random_range(0..edges.len() - 1);
        let frame = format!(
            "{units} BETWEEN {} AND {}",
            edges[first],
            edges[random.random_range(first.max(1)..edges.len())]
        );
        let any_peers = [
            "rank()",
            "dense_rank()",
            "count(*)",
            "count(name)",
            "sum(n)",
            "sum(price)",
            "sum(x)",
            "avg(x)",
            "min(day)",
            "max(name)",
            "max(price)",
        ];
        let by_row = [
            "row_number()",
            "lag(name)",
            "lead(n, 2, 7)",
            "lag(price, -1, 0)",
            "lag(day, 0)",
            "first_value(x)",
            "last_value(name)",
        ];
        let choices = [&any_peers[..], if units == "ROWS" { &by_row } else { &[] }].concat();
        let calls =
            Vec::from_iter((0..2).map(|at| format!("{} OVER w AS c{at}", pick(&choices, random))));
        let keys = pick(&["k", "name", "k, name"], random);
        format!(
            "SELECT id, {} FROM t WINDOW w AS (PARTITION BY {keys} ORDER BY {order} {frame})",
            calls.join(", ")
        )
    })
    .await;
}

#[tokio::test(flavor = "multi_thread")]
async fn random_first_rows_are_the_stock_ones() {
    compare(100, |random| {
        let (call, order) = *[("row_number()", "n DESC, id"), ("rank()", "day"), ("dense_rank()", "x DESC, day")].choose(random).unwrap();
        let (keys, test) = (pick(&["PARTITION BY k", "PARTITION BY name, k", ""], random), pick(&["= 1", "= 3", "<= 2", "< 4", "> 2"], random));
        format!("SELECT * FROM (SELECT *, {call} OVER ({keys} ORDER BY {order}) AS place FROM t) WHERE place {test}")
    })
    .await;
}

#[tokio::test]
async fn a_sort_gives_only_the_first_rows() {
    let session = session(&mut StdRng::seed_from_u64(1), 300, 1 << 30);
    let sql = "SELECT * FROM (SELECT id, row_number() OVER (PARTITION BY z ORDER BY id) AS place FROM (SELECT id, id % 7 AS z FROM t)) WHERE place <= 2";
    let (_, plan) = run(&session, sql, true).await;
    assert!(
        plan.lines().any(|line| line.contains("SortExec") && line.contains("output_rows=14,")),
        "{plan}"
    );
}

#[tokio::test(flavor = "multi_thread")]
async fn random_grouping_sets_give_the_stock_groups() {
    compare(100, |random| {
        let sets = [
            "ROLLUP (k, name, day)",
            "CUBE (k, name, day)",
            "GROUPING SETS ((k), (name, day), (day))",
            "k, ROLLUP (name, day)",
            "GROUPING SETS ((k, name, day), (), ())",
        ];
        let calls = [
            "count(*)",
            "sum(price), avg(x)",
            "min(name), count(n) FILTER (WHERE x > 0)",
            "count(DISTINCT n), sum(n)",
        ];
        format!(
            "SELECT k, name, day, grouping(name), {} FROM t GROUP BY {}",
            pick(&calls, random),
            pick(&sets, random)
        )
    })
    .await;
}
