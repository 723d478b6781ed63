//! `pelton check`.

use std::fs;

use crate::support::{Folder, device_available};

#[test]
fn it_judges_each_statement_of_a_folder_and_runs_none() {
    let folder = Folder::new();
    fs::create_dir_all(folder.path("jobs/nightly")).unwrap();
    folder.write("sales.csv", "shop,units\na,1\n");
    folder.write("jobs/notes.txt", "not SQL");
    folder.write(
        "jobs/nightly/load.sql",
        "SET spark.sql.shuffle.partitions = 8;
         CREATE DATABASE shop;
         CREATE TABLE shop.totals (n BIGINT, day STRING) USING parquet PARTITIONED BY (day);
         INSERT OVERWRITE shop.totals PARTITION (day = '${day}') SELECT sum(units) FROM `sales.csv`;
         COPY (SELECT n / 0 FROM shop.totals) TO 'out.parquet';
         SELECT xpath(day, 'a') FROM shop.totals;
         SELECT * FROM elsewhere.orders;
         CREATE TABLE shop.stock (n INT) USING hudi;",
    );
    let flags = ["--gpu=off", "--conf=dialect=spark", "--hivevar=day=2025-01-01"];
    let outcome = folder.run(&[&["check", "jobs"], &flags[..]].concat());
    let lines = Vec::from_iter(outcome.out.lines().map(String::from));
    for (at, line) in lines[..5].iter().enumerate() {
        assert_eq!(*line, format!("jobs/nightly/load.sql:{}: runs", at + 1));
    }
    assert!(lines[5].contains(":6: cannot run: there is no function 'xpath'"), "{}", lines[5]);
    assert!(lines[6].contains(":7: not checked: there is no table"), "{}", lines[6]);
    assert!(lines[7].contains(":8: cannot run: the format HUDI"), "{}", lines[7]);
    assert!(lines[8].starts_with("5 can run, 2 cannot, and 1 need"), "{}", lines[8]);
    outcome.fails(1, &["2 of the statements cannot run"]);
    assert_eq!(folder.list(""), ["jobs", "sales.csv"]);
}

#[test]
fn it_says_what_stays_off_the_gpu() {
    if device_available() {
        let folder = Folder::new();
        folder.write("sales.csv", "shop,units\na,1\n");
        folder.write(
            "job.sql",
            "SELECT sum(units) FROM 'sales.csv';\nSELECT max(soundex(shop)) FROM 'sales.csv';",
        );
        let report = folder.run(&["check", "job.sql", "--gpu=force"]).out;
        let lines = Vec::from_iter(report.lines());
        assert_eq!(lines[0], "job.sql:1: runs");
        assert!(lines[1].contains("off the GPU") && lines[1].contains("soundex"), "{report}");
    }
}
