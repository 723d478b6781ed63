//! CSV: its dialects, its types, and files that disagree.

use std::fmt::Write;

use pelton::GpuMode;

use super::{Table, compressed, read, utf16};
use crate::support::{Folder, assert_mentions, device_available, error, rows, session};

const CLEAN: &str = "id,name,price,day\n1,\"pipe, 3\"\"\",1200.5,2024-01-31\n2,café,,2024-02-03\n";

fn csv(text: &str) -> Table {
    read(&[("t.csv", text.as_bytes())], "").unwrap()
}

fn with_options(text: &[u8], options: &str) -> Result<Table, String> {
    read(&[("t.csv", text)], &format!("STORED AS CSV {{}} OPTIONS ({options})"))
}

#[track_caller]
fn assert_clean(table: &Table) {
    assert_eq!(table.columns, "id Int64, name Utf8View, price Float64, day Date32");
    assert_eq!(table.rows, ["1 pipe, 3\" 1200.5 2024-01-31", "2 café NULL 2024-02-03"]);
}

#[test]
fn another_way_of_saving_gives_the_same_table() {
    let semicolons = CLEAN.replace(',', ";").replace("; 3", ", 3");
    for text in [
        CLEAN.into(),
        CLEAN.replace('\n', "\r\n"),
        CLEAN.replace('\n', "\r"),
        CLEAN.replace('\n', "\n\n  \n"),
        CLEAN.replace('\n', ",\n"),
        CLEAN.trim_end().into(),
        format!("\u{feff}{CLEAN}"),
        CLEAN.replace("3\"\"", "3\\\""),
        CLEAN.replace("id,name,", " id ,name ,").replace(",2024", ", 2024"),
        CLEAN.replace("1200.5", "\"1,200.50\""),
        CLEAN.replace("2024-01-31", "31/01/2024").replace("2024-02-03", "03/02/2024"),
        CLEAN.replace("2024-01-31", "1/31/2024").replace("2024-02-03", "2/3/2024"),
        CLEAN.replace("2024-01-31", "31 Jan 2024").replace("2024-02-03", "3 February 2024"),
        semicolons.replace(';', "\t"),
        semicolons.replace(';', "|"),
        semicolons.replace("1200.5", "1.200,5"),
        format!("sep=;\n{semicolons}"),
        semicolons,
    ] {
        let table = csv(&text);
        assert_clean(&table);
        assert_eq!(table.warnings, "", "{text}");
    }
    assert_clean(&read(&[("t.csv", &utf16(CLEAN))], "").unwrap());
}

#[test]
fn a_space_after_each_comma_and_quotes_in_tab_separated_text() {
    assert_eq!(csv("a, b, c\n1, x, true\n").rows, ["1 x true"]);
    assert_eq!(csv("a\tb\n1\t\"Big\" Joe\n").rows, ["1 \"Big\" Joe"]);
}

#[test]
fn quotes_mark_empty_text_unless_everything_is_quoted() {
    assert_eq!(csv("n,s\n1,\"\"\n2,\n\"\",\n").rows, ["1 ", "2 NULL", "NULL NULL"]);
    assert_eq!(csv("\"n\",\"s\"\n\"1\",\"\"\n\"\",\"\"\n").rows, ["1 NULL"]);
    assert_eq!(csv("s\n\"C:\\new \\\"a\\\" \\\\\"\n").rows, ["C:\\new \"a\" \\"]);
}

#[test]
fn a_value_far_down_decides_a_type() {
    for (usual, late, data_type) in [
        ("12", "007", "Utf8View"),
        ("12", "0.5", "Float64"),
        ("1.5", "9007199254740993", "Utf8View"),
        ("true", "yes", "Utf8View"),
        ("2023-02-28", "2023-02-29", "Utf8View"),
        ("2023-02-28", "2023-02-28 10:00:00", "Timestamp(µs)"),
        ("2023-02-28 10:00:00", "2023-02-28 10:00:00.000000001", "Timestamp(ns)"),
    ] {
        let table = csv(&format!("x\n{}{late}\n", format!("{usual}\n").repeat(200)));
        assert_eq!(table.columns, format!("x {data_type}"), "{late}");
    }
}

#[test]
fn one_column_of_text_is_not_split() {
    assert_eq!(csv("tags\na|b|c\nd|e|f\n").rows, ["a|b|c", "d|e|f"]);
    assert_eq!(csv("note\na; b; c\n1; 2\nplain\n").rows, ["1; 2", "a; b; c", "plain"]);
}

#[test]
fn a_title_above_two_columns_or_above_nothing_but_text() {
    for (text, rows) in [
        ("Staff\nname,age\nAnn,30\nBob,\n", ["Ann 30", "Bob NULL"]),
        ("Staff,\nname,age\nAnn,30\nBob,41\n", ["Ann 30", "Bob 41"]),
        ("Staff;\r\n;\r\nname;city\r\nAnn;Oslo\r\nBob;Rome\r\n", ["Ann Oslo", "Bob Rome"]),
        ("Staff\n\nname,city,team\nAnn,Oslo,a\nBob,Rome,b\n", ["Ann Oslo a", "Bob Rome b"]),
        ("Staff\nname,city\n\"Ann, Dr\",Oslo\nBob,Rome\n", ["Ann, Dr Oslo", "Bob Rome"]),
    ] {
        let table = csv(text);
        assert_eq!(table.rows, rows, "{text}");
        assert!(table.columns.starts_with("name "), "{table:?}");
        assert_mentions(&table.warnings, &["up to line 1"]);
    }
}

#[test]
fn a_header_is_not_taken_for_a_title() {
    for (text, count) in [
        ("name,\nAnn,Oslo\nBob,Rome\n", 2),
        (",value\n0,a\n1,b\n", 2),
        ("name\nSmith, Ann\nJones, Bob\n", 2),
        ("note\nfirst\nsecond\n\na;b\nc;1\n", 4),
        ("name,\n\nAnn,Oslo\n\nBob,Rome\n", 2),
        ("note\na;b\nfirst\nsecond\nc;1\n", 4),
    ] {
        let table = csv(text);
        assert_eq!((table.rows.len(), table.warnings.as_str()), (count, ""), "{text}");
    }
}

#[test]
fn a_doubtful_title_is_reported_with_the_option_that_settles_it() {
    let text = "Staff\nname,city\nAnn,Oslo\n";
    assert_mentions(&csv(text).warnings, &["one column", "'skip_rows' to 1"]);
    assert_eq!(with_options(text.as_bytes(), "'skip_rows' '1'").unwrap().rows, ["Ann Oslo"]);
    assert_eq!(with_options(text.as_bytes(), "'skip_rows' '0'").unwrap().warnings, "");
    assert_mentions(&csv("Staff\nage\n30\n41\n").warnings, &["'age' on line 2", "'skip_rows'"]);
}

#[test]
fn rows_that_are_left_out_are_reported() {
    for (text, warning) in [
        (format!("Sales report\n\n{CLEAN}"), "up to line 1"),
        (format!("Sales report,,,\n,,,\nMarch,,,\n{CLEAN}"), "up to line 3"),
        (format!("{CLEAN},,,\n,,,\n"), "no values were skipped (2)"),
    ] {
        let table = csv(&text);
        assert_clean(&table);
        assert_mentions(&table.warnings, &[warning]);
    }
    assert_mentions(&csv("item,n\na,1\nTotal,1\n").warnings, &["line 3", "totals"]);
    assert_mentions(&csv("1,a\n2,b\n").warnings, &["'has_header'"]);
}

#[test]
fn a_guessed_type_changes_no_value() {
    for (values, data_type, warning) in [
        (&["00501", "73301"][..], "Utf8View", ""),
        (&["+4712345678", "+4787654321"], "Utf8View", ""),
        (&["-9223372036854775808", "9223372036854775807"], "Int64", ""),
        (&["1", "9223372036854775808"], "Utf8View", "'9223372036854775808' on line 3"),
        (&["0.5", "9007199254740993"], "Utf8View", "on line 3"),
        (&["1.5", "1e999"], "Utf8View", "'1e999'"),
        (&["-0.25", "NaN", "inf"], "Float64", ""),
        (&["1", "2", "n/a"], "Utf8View", "'null_value'"),
        (&["2023-02-28", "2023-02-29"], "Utf8View", "'2023-02-29'"),
        (&["01/02/2024", "03/04/2024"], "Utf8View", "'date_format'"),
        (&["1,200", "7"], "Utf8View", "'decimal_separator'"),
        (&["1,2", "3,4"], "Utf8View", "'decimal_separator'"),
        (&["9999-12-31T23:59:59"], "Timestamp(µs)", ""),
        (&["2024-01-01T00:00:00.123456789"], "Timestamp(ns)", ""),
        (&["2024-01-01T00:00:00Z"], "Timestamp(µs, \"+00:00\")", ""),
        (&["2024-01-01T00:00:00", "2024-01-01T00:00:00Z"], "Utf8View", "on line 3"),
    ] {
        let table =
            csv(&values.iter().fold("x\n".into(), |text, value| format!("{text}\"{value}\"\n")));
        assert_eq!(table.columns, format!("x {data_type}"), "{values:?}");
        assert_eq!(table.rows, values);
        assert_eq!(table.warnings.is_empty(), warning.is_empty(), "{table:?}");
        assert_mentions(&table.warnings, &[warning]);
    }
    assert_eq!(csv("a;b\n1.700;2,5\n").rows, ["1.700 2.5"]);
}

#[test]
fn options_settle_what_a_file_leaves_open() {
    for (text, options, row) in [
        (&b"x\n01/02/2024 13:05\n"[..], "'date_format' '%d/%m/%Y'", "2024-02-01T13:05:00"),
        (b"x\n20240201\n", "'null_value' '20240201'", "NULL"),
        (b"x\n20240201\n", "'date_format' '%Y%m%d'", "2024-02-01"),
        (b"x;y\n1.700;1,200\n", "'decimal_separator' ','", "1700.0 1.2"),
        (b"x;y\n1.700;1,200\n", "'decimal_separator' '.'", "1.7 1200.0"),
        (b"x\ncaf\xe9\n", "'encoding' 'latin1'", "café"),
        (b"a,b\nx,y\n1,2\n", "'skip_rows' '1'", "1 2"),
        (b"a,b\rx,y\r1,2\r", "'skip_rows' '1'", "1 2"),
        (b"a,b\r\nc\r\nx,y\r\n1,2\r\n", "'skip_rows' '2'", "1 2"),
        (b"x,y\r#no\r1,2\r", "'comment' '#'", "1 2"),
        (b"x,y,z\n\"NA\",NA,1\n", "'null_value' 'NA'", "NA NULL 1"),
        (b"x\n2.1.2024 12:00 +0200\n", "'date_format' '%d.%m.%Y %H:%M %z'", "2024-01-02T10:00:00"),
        (b"x,y\n,\n", "'keep_empty_rows' 'true'", "NULL NULL"),
        (b"x,y\n1\n", "'truncated_rows' 'true'", "1 NULL"),
        (b"# it's \"open\nx:y\n'a:b':2\n", "'comment' '#', 'delimiter' ':', 'quote' ''''", "a:b 2"),
        (b"1,2\n", "'has_header' 'false'", "1 2"),
    ] {
        assert_eq!(with_options(text, options).unwrap().rows, [row], "{options}");
    }
    assert_mentions(&with_options(b"x", "'colour' 'red'").unwrap_err(), &["'colour'"]);
    assert_mentions(&with_options(b"x", "'delimiter' '::'").unwrap_err(), &["one ASCII"]);
}

#[test]
fn a_bad_record_is_reported_with_its_line() {
    for (text, parts) in [
        (&b"a,b\n\"1\n\",2\n3,4,5\n6,7\n"[..], &["line 4", "2 fields, but this one 3"][..]),
        (b"a,b\r\n1,2\r\n3,\"cut", &["line 3", "never closed"]),
        (b"a,b\n1,\"Big\" Joe\n", &["line 2", "closing quote"]),
        (b"a,b\n1,caf\xe9\n", &["line 2", "'encoding'"]),
        (b"caf\xe9,b\n1,2\n", &["line 1", "'encoding'"]),
    ] {
        let message = read(&[("t.csv", text)], "").unwrap_err();
        assert_mentions(&message, &["t.csv"]);
        assert_mentions(&message, parts);
    }
}

#[test]
fn empty_and_repeated_names_are_made_distinct() {
    let table = csv(",a,a,A\n1,2,3,4\n");
    assert_eq!(table.columns, "column_1 Int64, a Int64, a_3 Int64, A Int64");
    assert_eq!(table.rows, ["1 2 3 4"]);
    assert_eq!(csv("a,b\n").columns, "a Utf8View, b Utf8View");
}

#[test]
fn the_files_of_a_folder_are_matched_by_name() {
    let zipped = compressed("SELECT 4 AS id, 7 AS price", "CSV", "gzip");
    let files: [(_, &[u8]); 5] = [
        ("a.csv", b"id,price\n1,10\n"),
        ("b.csv", b"Price;coupon;id\n2.5;spring;2\n"),
        ("c.tsv", b"id\tprice\n3\t\n"),
        ("d.csv.gz", &zipped),
        ("e.csv", b""),
    ];
    let table = read(&files, "").unwrap();
    assert_eq!(table.columns, "id Int64, price Float64, coupon Utf8View");
    assert_eq!(table.rows, ["1 10.0 NULL", "2 2.5 spring", "3 NULL NULL", "4 7.0 NULL"]);
}

#[test]
fn declared_columns_go_by_name_or_else_by_position() {
    let declared = |text: &[u8], options: &str| {
        read(&[("t", text)], &format!("(id INT, price DECIMAL(6, 2)) STORED AS CSV {{}} {options}"))
    };
    let headless = "OPTIONS ('has_header' 'false')";
    assert_eq!(declared(b"Price,note,ID\n2.5,x,1\n", "").unwrap().rows, ["1 2.50"]);
    assert_eq!(declared(b"number,cost\n1,2.5\n", "").unwrap().rows, ["1 2.50"]);
    assert_eq!(declared(b"1|2.5|\n", headless).unwrap().rows, ["1 2.50"]);
    assert_mentions(&declared(b"1,2,3\n", headless).unwrap_err(), &["3 columns", "2 are declared"]);
    assert_mentions(
        &declared(b"price,id\n1,2\n3,x\n", "").unwrap_err(),
        &["line 3", "'x'", "'id'"],
    );
}

/// Its quoted values span lines that look like records, across the points where it is split.
#[test]
fn a_large_file_is_read_whole_however_it_is_split() {
    let body = "9,\"\"a line inside a value, that looks like a record\"\",7\r\n".repeat(400);
    let mut text = "id,body,code\r\n".to_owned();
    (0..600).for_each(|id| write!(text, "{id},\"{body}\",{id}\r\n").unwrap());
    let (session, folder) = (session(GpuMode::Off), Folder::new());
    let path = folder.write("t.csv", format!("{text}600,,77B\r\n"));
    let sql = format!("SELECT count(id + 1), sum(id), min(length(body)), max(code) FROM '{path}'");
    assert_eq!(rows(&session, &sql), [format!("601 180300 {} 99", body.len() - 800)]);
    folder.write("t.csv", format!("{text}600\r\n"));
    assert_mentions(&error(&session, &sql), &["line 240602"]);
}

#[test]
fn an_endless_record_is_refused() {
    let mut text = b"a\n\"".to_vec();
    text.resize(65 << 20, b'x');
    let only_one_way = "'delimiter' ',', 'quote' '\"'";
    assert_mentions(&with_options(&text, only_one_way).unwrap_err(), &["line 2", "64 MiB"]);
}

#[test]
fn columns_are_cached_on_the_gpu_however_they_are_written() {
    if !device_available() {
        return;
    }
    let (session, folder) = (session(GpuMode::Strict), Folder::new());
    for text in ["n;s\n1;a\n2;b\n", "n,s\n1,\"a\nb\"\n,\n2,c\n"] {
        let path = folder.write("t.csv", text);
        let sql = format!("SELECT n * 2 FROM '{path}' ORDER BY 1");
        assert_eq!(rows(&session, &sql), ["2", "4"]);
        let plan = rows(&session, &format!("EXPLAIN ANALYZE VERBOSE {sql}")).concat();
        assert_mentions(&plan, &["GpuExec", "cache_hits=1"]);
    }
    let path = folder.write("t.csv", "n\n1\n2\n");
    for (null, total) in [(1, "2"), (2, "1")] {
        let sql = format!("SELECT sum(n) FROM read_csv('{path}', null_value => '{null}')");
        assert_eq!(rows(&session, &sql), [total]);
    }
}

#[test]
fn columns_that_differ_in_case_stay_apart_after_a_file_with_one_of_them() {
    let table = read(&[("1.csv", b"ID\n1\n"), ("2.csv", b"id,ID\n2,3\n")], "").unwrap();
    assert_eq!(table.columns, "ID Int64, id Int64");
    assert_eq!(table.rows, ["1 NULL", "3 2"]);
}

#[test]
fn a_decimal_separator_leaves_declared_integers_alone() {
    let declaration = "(n BIGINT, x DOUBLE) STORED AS CSV {} OPTIONS ('decimal_separator' ',')";
    let table = read(&[("t.csv", b"n;x\n9007199254740993;1,5\n")], declaration).unwrap();
    assert_eq!(table.rows, ["9007199254740993 1.5"]);
}

#[test]
fn stray_quotes_do_not_hide_the_tabs() {
    for (text, row) in
        [("\"a\" x\tb\n1, 2\t3\n", "1, 2 3"), ("a\tb, c\n\"1\" x, y\t3\n", "\"1\" x, y 3")]
    {
        let table = read(&[("t.tsv", text.as_bytes())], "").unwrap();
        assert_eq!(table.rows, [row]);
    }
}
