//! `read_csv`, `read_json`, `read_parquet` and `read_text`.

use pelton::GpuMode;

use crate::support::{Folder, assert_mentions, error, on_both_paths, rows, session};

#[test]
fn each_call_has_its_own_options() {
    let (session, folder) = (session(GpuMode::Off), Folder::new());
    let path = folder.write("export.txt", "Day;N\n01/02/2024;NA\n");
    let sql = format!(
        "SELECT a.day, a.n IS NULL, b.day, b.n \
         FROM read_csv('{path}', date_format => '%d/%m/%Y', null_value => 'NA') a, \
         READ_CSV('{path}', date_format => '%m/%d/%Y', skip_rows => 0) b"
    );
    rows(&session, &format!("CREATE VIEW v (a, b, c, d) AS {sql}"));
    assert_eq!(rows(&session, "FROM v"), ["2024-02-01 true 2024-01-02 NA"]);
    folder.write("export.txt", "Day;N\n03/04/2024;x\n");
    assert_mentions(&rows(&session, &sql)[0], &["2024-04-03 false"]);
}

#[test]
fn a_column_can_give_the_file() {
    on_both_paths(|session| {
        for format in ["csv", "json", "parquet"] {
            let folder = Folder::new();
            let first = folder.copy(&format!("k=1/a.{format}"), "SELECT value AS n FROM range(3)");
            let second = folder.copy(&format!("k=2/b.{format}"), "SELECT 7 AS n");
            let sql = format!(
                "SELECT filename, sum(n * k) FROM read_{format}('{}', filename => true) \
                 GROUP BY 1 ORDER BY 1",
                folder.path("")
            );
            assert_eq!(rows(session, &sql), [format!("{first} 3"), format!("{second} 14")]);
        }
    });
}

#[test]
fn plain_text_is_a_row_for_each_line() {
    let (session, folder) = (session(GpuMode::Off), Folder::new());
    let path = folder.write("a.log", "\u{feff}one, \"two\r\n\n three");
    assert_eq!(rows(&session, &format!("FROM read_text('{path}')")), ["one, \"two", "", " three"]);
    folder.write("a.log", format!("{}\n", "x".repeat(999)).repeat(12_000));
    let sql = format!("SELECT count(*), sum(length(line)) FROM read_text('{path}')");
    assert_eq!(rows(&session, &sql), ["12000 11988000"]);
}

#[test]
fn a_mistaken_call_is_refused() {
    let (session, folder) = (session(GpuMode::Off), Folder::new());
    let path = folder.write("t", "filename\n1\n");
    for (call, cause) in [
        ("read_csv()", "takes a path"),
        ("read_csv('{}', ';')", "takes a path"),
        ("read_csv(upper('{}'))", "literals"),
        ("read_csv('{}', colour => 'red')", "'colour'"),
        ("read_csv('{}', quote => 'a', QUOTE => 'b')", "twice"),
        ("read_csv('{}', filename => true)", "of its own"),
        ("read_text('{}', delimiter => ';')", "'delimiter'"),
        ("read_parquet('{}')", "not Parquet"),
    ] {
        assert_mentions(&error(&session, &format!("FROM {}", call.replace("{}", &path))), &[cause]);
    }
}
