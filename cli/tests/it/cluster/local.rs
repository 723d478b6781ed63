//! `local-cluster[N]`, and what runs where.

use std::path::Path;

use super::rig::{QUERY, Rig, answer, folder_with_rows, ticks};
use crate::support::{ENDLESS, Running, pelton, wait_until};

const CLUSTER: [&str; 4] =
    ["sql", "--master=local-cluster[2]", "--conf=cluster.single_task_bytes=1", "--format=csv"];

fn run(sql: &str) -> String {
    folder_with_rows().run(&[&CLUSTER[..], &["--gpu=off", "-e", sql]].concat()).quiet()
}

fn is_alive(process: &str) -> bool {
    let stat = std::fs::read_to_string(Path::new("/proc").join(process).join("stat"));
    stat.is_ok_and(|stat| !stat.contains(") Z "))
}

/// A client that waits for statements, and the ids of its workers.
fn started() -> (Running, Vec<String>) {
    let mut client = folder_with_rows().start(&[&CLUSTER[..], &["--gpu=off"]].concat());
    client.send("SELECT 1 AS ready;");
    assert_eq!([client.line(), client.line()], ["ready", "1"]);
    let parent = client.child.id().to_string();
    let is_child = |process: &String| {
        let stat = std::fs::read_to_string(format!("/proc/{process}/stat")).unwrap_or_default();
        stat.split(' ').nth(3) == Some(&parent)
    };
    let all = std::fs::read_dir("/proc").unwrap().map(|entry| entry.unwrap().file_name());
    let workers: Vec<_> = all.filter_map(|name| name.into_string().ok()).filter(is_child).collect();
    assert_eq!(workers.len(), 2);
    (client, workers)
}

#[test]
fn no_worker_outlives_its_client() {
    let (client, workers) = started();
    assert_eq!(client.finish().quiet(), "");
    wait_until("the workers end", || !workers.iter().any(|worker| is_alive(worker)));

    let (mut client, workers) = started();
    let all_ticks = || workers.iter().map(|worker| ticks(worker)).sum::<u64>();
    let idle = all_ticks();
    client.send(format!("{ENDLESS};"));
    wait_until("a worker is busy", || all_ticks() > idle + 50);
    client.child.kill().unwrap();
    wait_until("the workers end", || !workers.iter().any(|worker| is_alive(worker)));
}

#[test]
fn a_small_join_side_is_not_shuffled_and_a_sort_is_divided_by_range() {
    assert_eq!(run(QUERY), answer());
    let join = "SELECT a.v, b.v FROM 'rows/' a JOIN (SELECT v FROM 'rows/' WHERE v < 3) b ON a.k = b.v ORDER BY 1";
    let plan = run(&format!("EXPLAIN {join}"));
    for part in
        ["mode=CollectLeft", "all of stage 0", "a share of stage 1, by range", "Stage 2: tasks=2"]
    {
        assert!(plan.contains(part), "no {part:?} in {plan}");
    }
    assert!(!plan.contains("by hash"), "{plan}");
    assert!(
        run(&format!("SET cluster.speculation = false; EXPLAIN ANALYZE VERBOSE {join}"))
            .contains("Stage 2: tasks=2, attempts=2, rows=120,")
    );
}

#[test]
fn each_range_of_a_sort_gets_its_share_of_the_rows() {
    let rig = Rig::new();
    let _workers = [rig.worker(), rig.worker()];
    let sql =
        "SET datafusion.execution.batch_size = 16; SELECT k, v FROM 'rows/' ORDER BY k DESC, v";
    let rows = (0..50).rev().flat_map(|k| (k..2000).step_by(50).map(move |v| format!("{k},{v}\n")));
    assert_eq!(rig.start(sql).finish().quiet(), "k,v\n".to_owned() + &rows.collect::<String>());
    for range in &rig.jobs(&["show", &rig.jobs(&[])[0][0]])[2..] {
        assert!((900..1100).contains(&range[7].parse().unwrap()), "{range:?}");
    }
}

#[test]
fn a_recursive_query_runs_on_the_client_and_explain_says_so() {
    let sql = "WITH RECURSIVE r(n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM r WHERE n < 4) \
               SELECT sum(n * total) AS total FROM r JOIN (SELECT k, sum(v) AS total FROM 'rows/' GROUP BY k) ON k = n";
    let total: i64 = (0..2000).filter(|v| (1..=4).contains(&(v % 50))).map(|v| v * (v % 50)).sum();
    assert_eq!(run(sql), format!("total\n{total}\n"));
    let plan = run(&format!("EXPLAIN {sql}"));
    assert!(plan.contains("OnClient: a recursive query") && plan.contains("ClusterExec"), "{plan}");
}

#[test]
fn tables_views_and_settings_reach_the_workers() {
    let sql = "SET TIME ZONE 'Asia/Tokyo'; CREATE TABLE hours AS VALUES (1), (2); \
               CREATE VIEW late AS SELECT to_timestamp(k * 3600) AS at FROM 'rows/' JOIN hours ON k = column1; \
               SELECT max(date_part('hour', at)) AS hour FROM late";
    assert_eq!(run(sql), "hour\n11\n");
}

#[test]
fn a_plan_of_many_levels_reaches_the_workers() {
    let sum = (1..=150).fold("v".to_owned(), |sum, term| format!("{sum} + k * {term}"));
    let expected: i64 = (0..2000).map(|v| v + v % 50 * (150 * 151 / 2)).sum();
    assert_eq!(run(&format!("SELECT sum({sum}) AS n FROM 'rows/'")), format!("n\n{expected}\n"));
}

#[test]
fn wrong_masters_are_named() {
    let sql = |master: &str| pelton(&["sql", "--master", master, "-e", "SELECT 1"]);
    sql("local-cluster[0]").fails(2, &["local-cluster[N]"]);
    sql("pelton://nowhere").fails(2, &["pelton://HOST:PORT"]);
    let closed = std::net::TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap();
    sql(&format!("pelton://{closed}")).fails(1, &["cannot reach the scheduler", "refused"]);
    pelton(&["jobs", "--master=local"]).fails(2, &["pelton://HOST:PORT"]);
}
