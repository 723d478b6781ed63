//! `pelton gen` and `pelton bench tpch`.

use std::fs;

use crate::support::{Folder, Outcome, pelton};

const TABLES: [&str; 8] =
    ["customer", "lineitem", "nation", "orders", "part", "partsupp", "region", "supplier"];

/// A folder that has the tables in `data`.
pub fn generated(scale: &str) -> Folder {
    let folder = Folder::new();
    assert_eq!(folder.run(&["gen", "tpch", "--scale", scale, "--output=data"]).quiet(), "");
    folder
}

/// The words of each query's line in a report.
fn measurements(report: &str) -> Vec<Vec<&str>> {
    let lines = report.lines().filter(|line| line.starts_with('Q'));
    lines.map(|line| line.split_whitespace().collect()).collect()
}

#[test]
fn the_eight_tables_have_the_sizes_of_their_scale() {
    let folder = generated("0.01");
    assert_eq!(folder.list("data"), TABLES);
    let counts = TABLES.map(|table| format!("SELECT count(*) AS n FROM 'data/{table}/';")).concat();
    let out = folder.run(&["sql", "--format=csv", "-e", &counts]).quiet();
    let counts: Vec<u32> = out.lines().filter_map(|line| line.parse().ok()).collect();
    assert_eq!(counts, [1500, 60175, 25, 15000, 2000, 8000, 5, 100]);
}

#[test]
fn tpc_ds_has_24_tables_whose_returns_belong_to_their_sales() {
    let folder = Folder::new();
    assert_eq!(folder.run(&["gen", "tpcds", "--scale=0.01", "--output=data"]).quiet(), "");
    assert_eq!(folder.list("data").len(), 24);
    let sql = "SELECT (SELECT count(*) FROM 'data/date_dim/') AS days, count(*) > 1000 AS many,
            count(*) - count(ss_item_sk) AS strays
        FROM 'data/store_returns/' LEFT JOIN 'data/store_sales/'
            ON sr_ticket_number = ss_ticket_number AND sr_item_sk = ss_item_sk";
    let out = folder.run(&["sql", "--format=csv", "-e", sql]).quiet();
    assert_eq!(out, "days,many,strays\n73049,true,0\n");
}

#[test]
fn the_files_do_not_depend_on_the_number_of_threads() {
    let folder = Folder::new();
    let [one, four] = ["1", "4"].map(|threads| {
        let mut command = folder.command(&["gen", "tpch", "--scale=0.04", "--output", threads]);
        Outcome::of(command.env("RAYON_NUM_THREADS", threads)).quiet();
        fs::read(folder.path(threads).join("lineitem/part-00000.parquet")).unwrap()
    });
    assert!(one == four);
}

#[test]
fn the_generator_overwrites_nothing() {
    let folder = Folder::new();
    folder.write("orders.parquet", "mine");
    folder
        .run(&["gen", "tpch", "--scale=0.001", "--output=."])
        .fails(1, &["orders.parquet exists"]);
    assert_eq!(folder.list("."), ["orders.parquet"]);
    folder.run(&["gen", "tpch", "--output=orders.parquet/in"]).fails(1, &["cannot write"]);
}

#[test]
fn a_bad_scale_query_or_folder_is_refused() {
    for scale in ["--scale=0", "--scale=-1", "--scale=nan", "--scale=1e9"] {
        pelton(&["gen", "tpch", scale, "--output=data"]).fails(2, &["0.001 to 100000"]);
    }
    pelton(&["bench", "tpch", "--queries=23"]).fails(2, &["23"]);
    pelton(&["bench", "tpch", "--data=lost"]).fails(1, &["lost", "pelton gen tpch"]);
    generated("0.001")
        .run(&["bench", "tpch", "--data=data", "--scale=1"])
        .fails(2, &["has scale 0.001"]);
}

#[test]
fn the_benchmark_makes_its_data_times_every_query_and_cleans_up() {
    let folder = Folder::new();
    fs::create_dir(folder.path("tmp")).unwrap();
    let mut command = folder.command(&["bench", "tpch", "--scale=0.01", "--passes=2", "--gpu=off"]);
    let outcome = Outcome::of(command.env("TMPDIR", folder.path("tmp")));
    assert_eq!(outcome.status, Some(0), "{outcome:?}");
    assert!(outcome.out.starts_with("TPC-H at scale 0.01, device: none\n"), "{outcome:?}");
    let lines = measurements(&outcome.out);
    assert_eq!(lines.len(), 22);
    for (query, words) in (1..).zip(&lines) {
        assert_eq!((words[0], words[4]), (format!("Q{query}").as_str(), "unchecked"));
        assert!(words[1..3].iter().all(|time| time.parse::<f64>().is_ok()), "{words:?}");
    }
    assert_eq!([lines[0][3], lines[2][3], lines[8][3]], ["4", "10", "173"]);
    assert!(folder.list("tmp").is_empty());
}

#[test]
fn an_answer_that_differs_from_the_published_one_fails_the_benchmark() {
    // The scale is told from the number of suppliers, so this passes for scale 1.
    let folder = generated("0.001");
    fs::remove_dir_all(folder.path("data/supplier")).unwrap();
    let copy = "COPY (SELECT * FROM range(10000)) TO 'data/supplier.parquet'";
    assert_eq!(folder.run(&["sql", "-e", copy]).status, Some(0));
    let outcome = folder.run(&["bench", "tpch", "--data=data", "--queries=6", "--passes=1"]);
    let report = outcome.fails(1, &["Q6", "123141078.23"]);
    assert_eq!(measurements(&report)[0][2..], ["-", "1", "WRONG"]);
}
