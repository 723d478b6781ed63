//! `WITH ORDER`.

use pelton::GpuMode;

use crate::support::{Folder, assert_mentions, error, rows, session};

fn declare(folder: &Folder, format: &str, order: &str) -> String {
    let path = folder.path("");
    format!(
        "CREATE OR REPLACE EXTERNAL TABLE t STORED AS {format} WITH ORDER ({order}) LOCATION '{path}'"
    )
}

#[test]
fn nulls_of_neighbouring_files_do_not_end_up_among_the_values() {
    let (session, folder) = (session(GpuMode::Off), Folder::new());
    session.set("datafusion.execution.target_partitions", "1").unwrap();
    folder.copy("a.parquet", "SELECT unnest([1, 2, NULL]) AS n");
    folder.copy("b.parquet", "SELECT unnest([3, 4]) AS n");
    rows(&session, &declare(&folder, "PARQUET", "n"));
    assert_eq!(rows(&session, "FROM t ORDER BY n"), ["1", "2", "3", "4", "NULL"]);
    folder.copy("a.parquet", "SELECT unnest([1, 2]) AS n");
    assert_eq!(rows(&session, "FROM t ORDER BY n"), ["1", "2", "3", "4"]);
    assert!(!rows(&session, "EXPLAIN FROM t ORDER BY n").concat().contains("SortExec"));
}

#[test]
fn a_false_order_is_an_error_even_where_one_row_is_read() {
    for format in ["parquet", "csv"] {
        let (session, folder) = (session(GpuMode::Off), Folder::new());
        let name = format!("a.{format}");
        folder.copy(&name, "SELECT value AS n FROM range(20000) ORDER BY n");
        rows(&session, &declare(&folder, format, "n"));
        assert_eq!(rows(&session, "FROM t ORDER BY n LIMIT 1"), ["0"]);
        folder.copy(&name, "SELECT (value + 1) % 20000 AS n FROM range(20000) ORDER BY value");
        let message = error(&session, "FROM t ORDER BY n LIMIT 1");
        assert_mentions(&message, &[&name, "not sorted by n", "WITH ORDER"]);
    }
}
