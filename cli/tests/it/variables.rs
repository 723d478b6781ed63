//! `--var`.

use crate::support::{Folder, pelton};

#[test]
fn a_value_stays_a_value_in_either_dialect() {
    for dialect in ["--conf=dialect=pelton", "--conf=dialect=spark"] {
        for (value, json) in [
            ("x'); DROP TABLE t; --", r#""x'); DROP TABLE t; --""#),
            (r"a\n$v", r#""a\\n$v""#),
            ("007", r#""007""#),
            ("", r#""""#),
            ("-1.50", "-1.50"),
        ] {
            let (variable, sql) = (format!("--var=V={value}"), "SELECT $v AS v, '$v' AS t");
            let row = pelton(&["sql", "--format=jsonl", dialect, &variable, "-e", sql]).quiet();
            assert_eq!(row, format!("{{\"v\":{json},\"t\":\"$v\"}}\n"));
        }
    }
}

#[test]
fn a_value_can_be_a_path_a_limit_or_a_date() {
    let folder = Folder::new();
    folder.write("it's.csv", "day,n\n2025-01-01,1\n2025-01-02,2\n2025-01-03,3\n");
    folder.write("tables.sql", "CREATE VIEW days AS FROM $file;");
    let sql = "SELECT n -$less AS n FROM days WHERE day > $day ORDER BY n LIMIT $most";
    let values = ["--var=file=it's.csv", "--var=day=2025-01-01", "--var=most=1", "--var=less=-5"];
    let command = [&["sql", "--format=csv", "--init=tables.sql", "-e", sql][..], &values].concat();
    assert_eq!(folder.run(&command).quiet(), "n\n7\n");
}

#[test]
fn a_missing_value_or_a_bad_name_is_an_error() {
    pelton(&["sql", "-e", "SELECT $day"]).fails(1, &["$day", "--var"]);
    pelton(&["sql", "--var=1st=a", "-e", "SELECT 1"]).fails(2, &["'1st'"]);
}

#[test]
fn a_script_in_sparks_dialect_is_cut_outside_its_strings() {
    let script =
        r#"SET dialect = spark; SELECT 'it\'s;' AS a, "\";" AS b, r'\' AS c; SELECT 2 AS a"#;
    let rows = pelton(&["sql", "--format=tsv", "-e", script]).quiet();
    assert_eq!(rows, "a\tb\tc\nit's;\t\"\"\";\"\t\\\na\n2\n");
}

#[test]
fn a_value_in_braces_is_a_part_of_its_text() {
    for dialect in ["--conf=dialect=pelton", "--conf=dialect=spark"] {
        let sql = "SELECT 'dt=${ds}/${hivevar:DS}' AS a, ${n} + 1 AS b";
        let run = |sql| {
            pelton(&["sql", "--format=csv", dialect, r"--var=ds=it's\n", "--var=n=2", "-e", sql])
        };
        assert_eq!(run(sql).quiet(), "a,b\ndt=it's\\n/it's\\n,3\n");
        run("SELECT '${day}'").fails(1, &["${day}", "--var"]);
    }
}

#[test]
fn the_flags_of_spark_sql_give_a_database_names_and_lists() {
    let folder = Folder::new();
    let table =
        "CREATE DATABASE shop; CREATE TABLE shop.sales_eu USING parquet AS VALUES (1), (2), (4)";
    assert_eq!(folder.run(&["sql", "-e", table]).status, Some(0));
    folder.write("start.sql", "SET dialect = spark;");
    let sql = "SELECT sum(column1) AS Total FROM sales_${region} WHERE column1 IN (${hivevar:ids})";
    let flags =
        ["-i", "start.sql", "--database", "shop", "--hivevar", "region=eu", "--define", "ids=1, 4"];
    assert_eq!(
        folder.run(&[&["sql", "--format=csv", "-e", sql], &flags[..]].concat()).quiet(),
        "Total\n5\n"
    );
}
