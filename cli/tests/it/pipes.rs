//! Standard input as a table.

use crate::support::{Folder, Outcome};

fn piped(input: impl AsRef<[u8]>, sql: &str) -> Outcome {
    let mut process = Folder::new().start(&["sql", "--gpu", "off", "--format", "csv", "-e", sql]);
    process.send(input);
    process.finish()
}

#[test]
fn standard_input_is_read_in_the_format_that_it_has() {
    let folder = Folder::new();
    let copies = "CREATE VIEW t AS SELECT value AS n FROM range(4); COPY t TO 't.parquet'; \
                  COPY t TO 't.arrow'; COPY t TO 't.json'; \
                  COPY t TO 't.gz' STORED AS CSV OPTIONS ('compression' 'gzip')";
    assert_eq!(folder.run(&["sql", "-e", copies]).status, Some(0));
    for name in ["t.parquet", "t.arrow", "t.json", "t.gz"] {
        let input = std::fs::read(folder.path(name)).unwrap();
        assert_eq!(piped(input, "SELECT sum(n) AS s FROM '-'").quiet(), "s\n6\n", "{name}");
    }
}

#[test]
fn it_can_be_read_again_and_names_its_faults() {
    let sql = "SELECT max(n) AS m FROM '/dev/stdin'; SELECT count(*) AS c FROM read_text('-')";
    assert_eq!(piped("n;s\n1;a\n2;b\n", sql).quiet(), "m\n2\nc\n3\n");
    piped("a,b\n1,2\n3\n4,5\n", "FROM '/dev/stdin'").fails(1, &["/dev/stdin", "line 3"]);
    piped("", "FROM '-'").fails(1, &["no data"]);
}
