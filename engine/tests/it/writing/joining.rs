//! New files take the types and the layout of those that they join.

use std::fs;

use pelton::GpuMode;

use super::parts;
use crate::support::{Folder, assert_mentions, error, rows, session};

/// What a statement adds to a folder of one CSV file. `{}` stands for the folder.
fn added(old: &str, statement: &str) -> Result<String, String> {
    let folder = Folder::new();
    folder.write("old.csv", old);
    let statement = statement.replace("{}", &format!("'{}'", folder.path("")));
    crate::support::run(&session(GpuMode::Off), &statement).map_err(|error| error.to_string())?;
    Ok(fs::read_to_string(&parts(&folder.path(""))[0]).unwrap())
}

fn append(query: &str, options: &str) -> String {
    format!("COPY ({query}) TO {{}} STORED AS CSV OPTIONS ('mode' 'append'{options})")
}

#[test]
fn csv_is_written_as_the_folder_has_it() {
    let dated = "day;litres;n\n31/01/2024;2,5;1\n";
    let like_dated = "day;litres;n\n01/02/2024;1,1250;0,5\n";
    for (old, statement, new) in [
        (dated, "INSERT INTO {} VALUES ('2024-02-01', 1.125, 0.5)".into(), like_dated),
        (
            dated,
            append("SELECT 0.5 AS n, DATE '2024-02-01' AS \"Day\", 1.125 AS litres", ""),
            like_dated,
        ),
        ("1,a\n2,b\n", append("SELECT 3 AS n, 'c' AS note", ""), "3,c\n"),
        ("1,a\n2,b\n", "INSERT INTO {} VALUES (3, 'c')".into(), "3,c\n"),
        ("x,a\ny,b\n", append("SELECT 'z' AS n, 'c' AS note", ", 'has_header' 'false'"), "z,c\n"),
    ] {
        assert_eq!(added(old, &statement).unwrap(), new, "{statement}");
    }
}

#[test]
fn decimal_commas_are_found_in_an_earlier_file() {
    let (session, folder) = (session(GpuMode::Off), Folder::new());
    folder.write("a.tsv", "id\tlitres\n1\t2,5\n");
    folder.write("b.tsv", "id\tlitres\n2\t3\n");
    let path = format!("'{}'", folder.path(""));
    rows(&session, &append("SELECT 3 AS id, 1.125 AS litres", "").replace("{}", &path));
    assert_eq!(rows(&session, &format!("SELECT sum(litres) FROM {path}")), ["6.625"]);
}

#[test]
fn another_layout_of_csv_is_refused() {
    for (old, options, cause) in [
        ("1,a\n2,b\n", ", 'has_header' 'true'", "has no header"),
        ("n,note\n2,b\n", ", 'has_header' 'false'", "has a header"),
        ("x,a\ny,b\n", "", "'has_header'"),
        ("1,a,7\n2,b,8\n", "", "3 columns"),
        ("n;note\n2;b\n", ", 'delimiter' '|'", "';'"),
    ] {
        let message = added(old, &append("SELECT 3 AS n, 'c' AS note", options)).unwrap_err();
        assert_mentions(&message, &["old.csv", cause]);
    }
}

#[test]
fn parquet_keeps_its_types_and_refuses_what_they_cannot_hold() {
    let (session, folder) = (session(GpuMode::Off), Folder::new());
    folder.copy("old.parquet", "SELECT 1::INT AS \"N\", {'Price': 1.5::DECIMAL(5, 2)} AS s");
    let path = folder.path("");
    let append = |query: &str| format!("COPY ({query}) TO '{path}' OPTIONS ('mode' 'append')");
    rows(&session, &append("SELECT 2 AS n, {'price': 2.500} AS s"));
    let describe =
        |path: &str| {
            let columns = rows(&session, &format!("DESCRIBE '{path}'"));
            Vec::from_iter(columns.iter().map(|column| {
                column.replace("non-null ", "").rsplit_once(' ').unwrap().0.to_owned()
            }))
        };
    assert_eq!(describe(&parts(&path)[0]), describe(&folder.path("old.parquet")));
    for (statement, parts) in [
        (append("SELECT 5000000000 AS n"), ["'N'", "5000000000"]),
        (append("SELECT {'price': 2.505} AS s"), ["'s'", "2.505"]),
        (format!("INSERT INTO '{path}' (n) VALUES (19.99)"), ["'N'", "19.99"]),
        (format!("INSERT INTO '{path}' (n) SELECT '007'"), ["'N'", "007"]),
    ] {
        assert_mentions(&error(&session, &statement), &parts);
    }
    assert_eq!(rows(&session, &format!("SELECT sum(n), sum(s.price) FROM '{path}'")), ["3 4.00"]);
}
