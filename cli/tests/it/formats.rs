//! `--format`.

use serde_json::{Value, json};

use crate::support::pelton;

const PLAIN: &str =
    "SELECT * FROM (VALUES (1, 'ant', 2.50), (200, NULL, NULL)) AS t(n, name, cost)";
const AWKWARD: &str = r#"SELECT 'a,b' AS "x,y", 'say "hi"' AS q, E'1\n2' AS l, E'3\t4' AS t,
    '' AS empty, NULL AS nothing"#;
const NO_ROWS: &str = "SELECT value AS a, 'x' AS b FROM range(5) WHERE value > 9";

#[track_caller]
fn print(format: &str, sql: &str) -> String {
    pelton(&["sql", "--format", format, "-e", sql]).quiet()
}

#[test]
fn a_table_is_the_default_and_aligns_numbers_right() {
    let expected = "\
+-----+------+------+
|   n | name | cost |
+-----+------+------+
|   1 | ant  | 2.50 |
| 200 | NULL | NULL |
+-----+------+------+
";
    assert_eq!(print("table", PLAIN), expected);
    assert_eq!(pelton(&["sql", "-e", PLAIN]).quiet(), expected);
}

#[test]
fn a_table_fits_several_lines_and_wide_letters_and_escapes_control_characters() {
    let expected = "\
+---+------+------------+
| a | b    | c          |
+---+------+------------+
| 1 | 配送 | \\u{1b}[31m |
| 2 |      |            |
+---+------+------------+
";
    assert_eq!(print("table", r"SELECT E'1\n2' a, '配送' b, chr(27) || '[31m' c"), expected);
}

#[test]
fn csv_and_tsv_write_a_null_as_an_empty_field() {
    assert_eq!(print("csv", PLAIN), "n,name,cost\n1,ant,2.50\n200,,\n");
    assert_eq!(print("tsv", PLAIN), "n\tname\tcost\n1\tant\t2.50\n200\t\t\n");
}

#[test]
fn csv_and_tsv_quote_only_what_they_must() {
    assert_eq!(
        print("csv", AWKWARD),
        "\"x,y\",q,l,t,empty,nothing\n\"a,b\",\"say \"\"hi\"\"\",\"1\n2\",3\t4,\"\",\n"
    );
    assert_eq!(
        print("tsv", AWKWARD),
        "x,y\tq\tl\tt\tempty\tnothing\na,b\t\"say \"\"hi\"\"\"\t\"1\n2\"\t\"3\t4\"\t\"\"\t\n"
    );
}

#[test]
fn a_lone_null_is_no_blank_line() {
    assert_eq!(print("csv", "SELECT NULL AS a"), "a\n\"\"\n");
}

#[test]
fn json_has_every_key_and_exact_numbers() {
    let rows = [r#"{"n":1,"name":"ant","cost":2.50}"#, r#"{"n":200,"name":null,"cost":null}"#];
    assert_eq!(print("jsonl", PLAIN), format!("{}\n{}\n", rows[0], rows[1]));
    assert_eq!(print("json", PLAIN), format!("[\n{},\n{}\n]\n", rows[0], rows[1]));
    assert_eq!(
        print("jsonl", "SELECT 12345678901234567890123456789.01 AS a, 9223372036854775807 AS b"),
        "{\"a\":12345678901234567890123456789.01,\"b\":9223372036854775807}\n"
    );
}

#[test]
fn json_escapes_text_and_loses_no_value() {
    let row = |sql| serde_json::from_str::<Value>(&print("jsonl", sql)).unwrap();
    assert_eq!(
        row(AWKWARD),
        json!({"x,y": "a,b", "q": "say \"hi\"", "l": "1\n2", "t": "3\t4", "empty": "", "nothing": null})
    );
    assert_eq!(
        row("SELECT 'NaN'::DOUBLE a, ['-inf'::FLOAT, 1.5::FLOAT, NULL] b, MAP {1: 'x', 2: NULL} c"),
        json!({"a": "NaN", "b": ["-inf", 1.5, null], "c": {"1": "x", "2": null}})
    );
    assert_eq!(
        row("SELECT * FROM (SELECT 1 AS a) l, (SELECT 2 AS a, 3 AS a_2) r"),
        json!({"a": 1, "a_3": 2, "a_2": 3})
    );
}

#[test]
fn dates_zones_bytes_and_nested_values_are_printed() {
    let sql =
        "SELECT DATE '1969-12-31' d, TIMESTAMP '2024-07-01 12:00:00' AT TIME ZONE 'Europe/Oslo' z,
        X'00ff' b, [1, NULL] l, {'k': true} s";
    assert_eq!(
        print("csv", sql),
        "d,z,b,l,s\n1969-12-31,2024-07-01T12:00:00+02:00,00ff,\"[1, NULL]\",{k: true}\n"
    );
    assert_eq!(
        serde_json::from_str::<Value>(&print("jsonl", sql)).unwrap(),
        json!({"d": "1969-12-31", "z": "2024-07-01T12:00:00+02:00", "b": "00ff", "l": [1, null], "s": {"k": true}})
    );
}

#[test]
fn a_value_that_has_no_text_is_an_error_in_every_format() {
    let far = "arrow_cast(9223372036854775807, 'Timestamp(Second, None)')";
    for format in ["table", "csv", "tsv", "json", "jsonl"] {
        for sql in [format!("SELECT 1, {far} AS t"), format!("SELECT [{far}] AS t")] {
            let outcome = pelton(&["sql", "--format", format, "-e", &sql]);
            assert_eq!(outcome.fails(1, &["cannot print the column 't'"]), "");
        }
    }
}

#[test]
fn a_result_with_no_rows_keeps_its_header() {
    assert_eq!(print("table", NO_ROWS), "+---+---+\n| a | b |\n+---+---+\n");
    assert_eq!(print("csv", NO_ROWS), "a,b\n");
    assert_eq!(print("tsv", NO_ROWS), "a\tb\n");
    assert_eq!(print("json", NO_ROWS), "[]\n");
    assert_eq!(print("jsonl", NO_ROWS), "");
}

#[test]
fn many_batches_make_one_result() {
    let sql = "SELECT value AS n FROM range(20000) ORDER BY n";
    let each = |line: fn(u32) -> String| (0..20_000).map(line).collect::<String>();
    assert!(print("csv", sql) == format!("n\n{}", each(|n| format!("{n}\n"))));
    assert!(print("jsonl", sql) == each(|n| format!("{{\"n\":{n}}}\n")));
    let objects = Vec::from_iter((0..20_000).map(|n| format!("{{\"n\":{n}}}")));
    assert!(print("json", sql) == format!("[\n{}\n]\n", objects.join(",\n")));
    let table = print("table", sql);
    let cells = table.lines().filter_map(|line| line.trim_matches(['|', ' ']).parse::<u32>().ok());
    assert!(cells.eq(0..20_000));
    assert_eq!(table.lines().count(), 20_004);
}
