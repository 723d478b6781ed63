//! Tables of so many small files that they are planned in bundles.

use std::sync::Arc;

use arrow::array::{ArrayRef, Float64Array, Int32Array, Int64Array, RecordBatch, StringArray};
use arrow::ipc::writer::FileWriter;
use parquet::arrow::ArrowWriter;
use pelton::{GpuMode, Session};

use super::{compressed, read};
use crate::support::{Folder, assert_mentions, device_available, error, on_cluster, rows, session};

const FILES: i64 = 4400;

/// What the files of `table` hold.
const ROWS: &str = "(SELECT value AS id, value / 2 / 1000 AS part,
    CASE WHEN value / 2 % 3 = 0 THEN 'n' || (value % 7) END AS name FROM range(8800)
    WHERE value / 2 % 50 <> 7)";

fn parquet(columns: Vec<(&str, ArrayRef)>) -> Vec<u8> {
    let batch = RecordBatch::try_from_iter(columns).unwrap();
    let mut writer = ArrowWriter::try_new(Vec::new(), batch.schema(), None).unwrap();
    writer.write(&batch).unwrap();
    writer.into_inner().unwrap()
}

fn ids(values: impl IntoIterator<Item = i64>) -> (&'static str, ArrayRef) {
    ("id", Arc::new(Int64Array::from_iter_values(values)))
}

fn name_of(file: i64) -> String {
    format!("part={}/{file:04}.parquet", file / 1000)
}

/// Three schemas take turns, and some files have no rows.
fn table() -> (Folder, String) {
    let folder = Folder::new();
    for file in 0..FILES {
        let own = 2 * file..2 * file + if file % 50 == 7 { 0 } else { 2 };
        let names = StringArray::from_iter_values(own.clone().map(|id| format!("n{}", id % 7)));
        let narrow = Int32Array::from_iter_values(own.clone().map(|id| id as i32));
        let columns = match file % 3 {
            0 => vec![("name", Arc::new(names) as _), ids(own)],
            1 => vec![("id", Arc::new(narrow) as _)],
            _ => vec![ids(own)],
        };
        folder.write(&name_of(file), parquet(columns));
    }
    let table = format!("'{}'", folder.path(""));
    (folder, table)
}

/// How many files or bundles a query's plan lists.
fn planned(session: &Session, query: &str) -> i64 {
    let plan = rows(session, &format!("EXPLAIN FORMAT tree {query}")).concat();
    let count = plan.split_once("files: ").unwrap_or_else(|| panic!("{plan}")).1;
    count.split(' ').next().unwrap().parse().unwrap()
}

#[test]
fn they_give_their_rows_on_every_path() {
    let (_folder, table) = table();
    let divided = session(GpuMode::Off);
    divided.set("datafusion.optimizer.repartition_file_min_size", "1").unwrap();
    let mut sessions = vec![divided, on_cluster(GpuMode::Off).build().unwrap()];
    sessions.extend(device_available().then(|| session(GpuMode::Force)));
    let reference = session(GpuMode::Off);
    let declared = "(id DOUBLE, name VARCHAR, part INT) STORED AS PARQUET PARTITIONED BY (part)";
    rows(&reference, &format!("CREATE EXTERNAL TABLE t {declared} LOCATION {table}"));
    for query in [
        "SELECT id::BIGINT, part, name FROM {} ORDER BY id",
        "SELECT name, count(*), sum(id::BIGINT * part) FROM {} WHERE id > 10 GROUP BY 1 ORDER BY 1",
        "SELECT count(*), count(name), min(id)::BIGINT, max(id)::BIGINT, max(name) FROM {}",
        "SELECT id::BIGINT FROM {} WHERE id BETWEEN 1990 AND 2210 AND name IS NULL ORDER BY id",
        "SELECT count(*), count(name) FROM {} WHERE part = 3",
    ] {
        let expected = rows(&reference, &query.replace("{}", ROWS));
        assert_eq!(rows(&reference, &query.replace("{}", "t")), expected, "declared: {query}");
        for session in &sessions {
            assert_eq!(rows(session, &query.replace("{}", &table)), expected, "{query}");
        }
    }
}

#[test]
fn each_change_of_a_file_is_seen_and_each_fault_names_its_file() {
    let (folder, table) = table();
    let (session, query) = (session(GpuMode::Off), format!("SELECT sum(id) FROM {table}"));
    let mut sum: i64 = rows(&session, &format!("SELECT sum(id) FROM {ROWS}"))[0].parse().unwrap();
    // Of so many neighbours, some start a bundle and some do not.
    for file in 2010..2016 {
        assert_eq!(rows(&session, &query), [sum.to_string()]);
        let mut content = parquet(vec![ids([1, 2])]);
        content[4..40].fill(0xff);
        folder.write(&name_of(file), content);
        assert_mentions(&error(&session, &query), &[&name_of(file), "damaged"]);
        folder.write(&name_of(file), parquet(vec![("id", Arc::new(StringArray::from(vec!["a"])))]));
        assert_mentions(&error(&session, &query), &[&name_of(file), "'id'", &name_of(0)]);
        folder.write(&name_of(file), parquet(vec![ids([2 * file, 2 * file])]));
        sum -= 1;
    }
    std::fs::remove_file(folder.path(&name_of(1))).unwrap();
    // The bounds of the whole numbers allow this, though those of the empty files are unknown.
    folder
        .write("part=9/a.parquet", parquet(vec![("id", Arc::new(Float64Array::from(vec![0.5])))]));
    assert_eq!(rows(&session, &query), [format!("{}.5", sum - 5)]);
}

#[test]
fn a_plan_lists_bundles_unless_the_files_must_be_told_apart() {
    let (folder, session) = (Folder::new(), session(GpuMode::Off));
    for file in 0..FILES {
        folder.write(&format!("{file:04}.parquet"), parquet(vec![ids([file, FILES + file])]));
    }
    let table = format!("'{}'", folder.path(""));
    assert!(planned(&session, &format!("FROM {table}")) < FILES * 2 / 3);
    assert_eq!(planned(&session, &format!("FROM {table} WHERE id < 1")), 1);

    let names =
        format!("SELECT count(DISTINCT filename) FROM read_parquet({table}, filename => true)");
    assert_eq!(rows(&session, &names), [FILES.to_string()]);
    let ordered = "(id BIGINT) STORED AS PARQUET WITH ORDER (id)";
    rows(&session, &format!("CREATE EXTERNAL TABLE t {ordered} LOCATION {table}"));
    assert!(planned(&session, "FROM t") >= FILES);
}

/// The same files in bundles, on each path, and one by one, as a column of their names makes them.
fn check_against_single_files(function: &str, content: impl Fn(i64) -> Vec<u8>, expected: &str) {
    let folder = Folder::new();
    (0..FILES).for_each(|file| drop(folder.write(&format!("{file:04}"), content(file))));
    let table = |names| format!("{function}('{}', filename => {names})", folder.path(""));
    let (local, bundled) = (session(GpuMode::Off), table(false));
    let single = format!("(SELECT * EXCLUDE (filename) FROM {})", table(true));
    assert!(planned(&local, &format!("FROM {bundled}")) < FILES * 9 / 10);
    local.set("datafusion.optimizer.repartition_file_min_size", "1").unwrap();
    let all = |session: &Session, table: &str| {
        rows(session, &format!("FROM {table} WHERE id >= 0 ORDER BY id"))
    };
    let reference = all(&local, &single);
    assert_eq!(format!("{} {}", reference.len(), reference[11]), expected);
    assert_eq!(
        rows(&local, &format!("SELECT count(*) FROM {bundled}")),
        [reference.len().to_string()]
    );
    assert_eq!(all(&local, &bundled), reference);
    assert_eq!(all(&on_cluster(GpuMode::Off).build().unwrap(), &bundled), reference);
    if device_available() {
        assert_eq!(all(&session(GpuMode::Force), &bundled), reference);
    }
}

#[test]
fn csv_files_keep_their_own_ways_of_writing() {
    let packed = compressed("SELECT 9000 AS id, 3 AS n, 'z' AS note", "CSV", "gzip");
    let content = |file: i64| match file {
        3001 => packed.clone(),
        3002 => format!("id,n,note\n{file},1.5,late\n").into(),
        _ => match file % 40 {
            1 => format!("note;id;n\r\nsemi;{file};1\r\n").into(),
            2 => format!("\u{feff}id,n,note\n{file},2,\"two\nlines\"").into(),
            3 => format!("Title\n\nid,n,note\n{file},,titled\n").into(),
            4 => "id,n,note\n".into(),
            5 => Vec::new(),
            _ => format!("id,n,note\n{file},{},a\n", file % 9).into(),
        },
    };
    check_against_single_files("read_csv", content, "4180 13 4.0 a");
}

#[test]
fn json_files_keep_their_own_keys_and_types() {
    let content = |file: i64| match (file, file % 40) {
        (3002, _) => format!(r#"{{"id": {file}, "n": 1.5, "late": true}}"#).into(),
        (_, 1) => format!(r#"[{{"n": 1, "id": {file}}}]"#).into(),
        (_, 2) => format!("{{\n\"id\": {file},\n\"n\": 2\n}}").into(),
        _ => format!(r#"{{"id": {file}, "n": {}}}"#, file % 9).into(),
    };
    check_against_single_files("read_json", content, "4400 11 2.0 NULL");
}

#[test]
fn arrow_files_keep_their_own_types() {
    let content = |file: i64| {
        let narrow = ("id", Arc::new(Int32Array::from(vec![file as i32])) as _);
        let column = if file % 5 == 0 { narrow } else { ids([file]) };
        let batch = RecordBatch::try_from_iter([column]).unwrap();
        let mut writer = FileWriter::try_new(Vec::new(), batch.schema_ref()).unwrap();
        writer.write(&batch).unwrap();
        writer.into_inner().unwrap()
    };
    check_against_single_files("read_arrow", content, "4400 11");
}

#[test]
fn bad_records_are_named_and_counted() {
    let text = |file| if (2010..2016).contains(&file) { "n\n1\n2,3\n" } else { "n\n1\n" };
    let names = Vec::from_iter((0..FILES).map(|file| format!("{file:04}.csv")));
    let files =
        Vec::from_iter(names.iter().zip(0..).map(|(name, at)| (&**name, text(at).as_bytes())));
    let declared = "STORED AS CSV {} OPTIONS ('skip_rows' '0', 'delimiter' ',', 'skip_bad_records'";
    let failure = read(&files, &format!("{declared} 'false')")).unwrap_err();
    assert_mentions(&failure, &["2010.csv", "line 3"]);
    let table = read(&files, &format!("{declared} 'true')")).unwrap();
    assert_eq!(table.rows, vec!["1"; FILES as usize]);
    assert_mentions(&table.warnings, &["skipped (6)", "2010.csv"]);
}
