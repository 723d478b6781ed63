//! Columns and fields that files spell in different ways.

use super::binary::written;
use super::{parquet, read};
use crate::support::assert_mentions;

#[test]
fn a_column_is_one_in_any_letter_case() {
    let queries =
        [r#"SELECT 1::INT AS "Größe", 'a' AS note"#, r#"SELECT 'b' AS "NOTE", 2 AS "GRÖßE""#];
    let mut tables = vec![queries.map(parquet)];
    tables.extend(["arrow", "orc"].map(|format| queries.map(|query| written(format, query))));
    tables.push([r#"{"Größe": 1, "note": "a"}"#, r#"{"NOTE": "b", "GRÖßE": 2}"#].map(Vec::from));
    for [first, second] in tables {
        let table = read(&[("a", &first), ("b", &second)], "").unwrap();
        assert_eq!(table.columns, "Größe Int64, note Utf8View");
        assert_eq!(table.rows, ["1 a", "2 b"]);
    }
}

#[test]
fn so_is_a_field_at_any_depth_and_in_a_declared_table() {
    let first =
        parquet("SELECT {'City': 'Turku', 'Stops': [{'Id': 1}]} AS a, MAP {'k': {'X': 1}} AS m");
    let second =
        parquet("SELECT {'stops': [{'ID': 2}], 'city': 'Ghent'} AS a, MAP {'k': {'x': 2}} AS m");
    let files: [(_, &[u8]); 2] = [("a", &first), ("b", &second)];
    assert_eq!(
        read(&files, "").unwrap().rows,
        [
            "{City: Ghent, Stops: [{Id: 2}]} {k: {X: 2}}",
            "{City: Turku, Stops: [{Id: 1}]} {k: {X: 1}}"
        ]
    );
    let declared = read(&files, "(a STRUCT<city TEXT>) STORED AS PARQUET {}").unwrap();
    assert_eq!(declared.rows, ["{city: Ghent}", "{city: Turku}"]);
}

#[test]
fn names_stay_apart_where_one_file_or_object_has_both() {
    let (one, both) = (parquet("SELECT 1 AS id"), parquet(r#"SELECT 2 AS "ID", 3 AS id"#));
    assert_eq!(read(&[("a", &one), ("b", &both)], "").unwrap().rows, ["1 NULL", "3 2"]);
    let json = br#"{"id": 1, "s": {"N": 5}} {"ID": 2, "id": 3, "s": {"n": 6}} {"ID": 4}"#;
    let rows = read(&[("t.json", json)], "").unwrap().rows;
    assert_eq!(rows, ["1 {N: 5} NULL", "3 {N: 6} 2", "NULL NULL 4"]);
}

#[test]
fn hives_numbered_columns_go_by_position() {
    let orc = written("orc", "SELECT 7 AS _col0, 'x' AS _col1");
    let table = read(&[("000000_0", &orc)], "(id INT, note TEXT, added DATE) STORED AS ORC {}");
    assert_eq!(table.unwrap().rows, ["7 x NULL"]);
}

#[test]
fn declared_columns_that_no_file_has_are_refused() {
    let message = read(&[("t", &parquet("SELECT 1 AS n"))], "(id INT) STORED AS PARQUET {}");
    assert_mentions(&message.unwrap_err(), &["none of the declared columns", "are n"]);
}
