//! Tables of many small Parquet files, which have a reader of their own.

use std::fs::File;
use std::sync::Arc;

use parquet::data_type::{Int96, Int96Type};
use parquet::file::writer::SerializedFileWriter;
use parquet::schema::parser::parse_message_type;
use pelton::{GpuMode, Session};

use crate::support::{Folder, device_available, error, on_cluster, rows, session};

const ROWS: &str = "SELECT value AS id, value / 100 AS part, nullif('n' || (value % 7), 'n3') AS name,
    CASE WHEN value % 100 = 5 THEN 'NaN'::DOUBLE ELSE 1e0 END AS x, CAST(value AS DECIMAL(12, 2)) AS price,
    [value, NULL] AS list, {'at': to_timestamp_micros(value), 'tags': ['a' || value]} AS record
    FROM range(7000)";

/// Seventy files of four row groups.
fn table() -> (Folder, String) {
    let folder = Folder::new();
    let (path, options) = (folder.path("t/"), "OPTIONS ('max_row_group_size' '25')");
    let copy =
        format!("COPY ({ROWS}) TO '{path}' STORED AS PARQUET PARTITIONED BY (part) {options}");
    rows(&Session::builder().master("local[1]").build().unwrap(), &copy);
    (folder, format!("'{path}'"))
}

#[test]
fn they_give_their_rows_on_every_path() {
    let (_folder, table) = table();
    let divided = session(GpuMode::Off);
    divided.set("datafusion.optimizer.repartition_file_min_size", "1").unwrap();
    let mut sessions = vec![divided, on_cluster(GpuMode::Off).build().unwrap()];
    sessions.extend(device_available().then(|| session(GpuMode::Force)));
    let reference = session(GpuMode::Off);
    for query in [
        "SELECT id, part, name, x, price, list, record FROM {} ORDER BY id",
        "SELECT name, count(*), sum(price) FROM {} WHERE id > 10 GROUP BY name ORDER BY name",
        "SELECT count(*), min(id) FROM {} WHERE x > 2",
        "SELECT count(part) FROM {} WHERE part % 2 = 0",
        "SELECT id FROM {} WHERE id BETWEEN 1990 AND 2210 AND part <> 21 AND name IS NULL ORDER BY id",
        "SELECT count(*) FROM {} WHERE id < 0",
    ] {
        let expected = rows(&reference, &query.replace("{}", &format!("({ROWS})")));
        for session in &sessions {
            assert_eq!(rows(session, &query.replace("{}", &table)), expected, "{query}");
        }
    }
}

#[test]
fn only_the_files_whose_bounds_pass_a_filter_are_read() {
    let (_folder, table) = table();
    let explain =
        format!("EXPLAIN FORMAT indent SELECT * FROM {table} WHERE id BETWEEN 250 AND 350");
    let plan = rows(&session(GpuMode::Off), &explain).join("\n");
    let is_read = |part: &usize| plan.contains(&format!("part={part}/"));
    assert_eq!(Vec::from_iter((0..70).filter(is_read)), [2, 3], "{plan}");
}

#[test]
fn a_damaged_one_is_named() {
    let (folder, table) = table();
    let part = std::fs::read_dir(folder.path("t/part=33")).unwrap().next().unwrap().unwrap().path();
    let mut content = std::fs::read(&part).unwrap();
    content[4..200].fill(0xff);
    std::fs::write(part, content).unwrap();
    let message = error(&session(GpuMode::Off), &format!("SELECT sum(id) FROM {table}"));
    assert!(message.contains("part=33") && message.contains("damaged"), "{message}");
}

#[test]
fn a_far_int96_keeps_its_year() {
    let folder = Folder::new();
    let schema = Arc::new(parse_message_type("message m { required int96 at; }").unwrap());
    for number in 0..64 {
        let file = File::create(folder.path(&format!("{number}.parquet"))).unwrap();
        let mut writer =
            SerializedFileWriter::new(file, schema.clone(), Default::default()).unwrap();
        let mut group = writer.next_row_group().unwrap();
        let mut column = group.next_column().unwrap().unwrap();
        let last_day_of_9999 = Int96::from(vec![0, 0, 5_373_484]);
        column.typed::<Int96Type>().write_batch(&[last_day_of_9999], None, None).unwrap();
        column.close().unwrap();
        group.close().unwrap();
        writer.close().unwrap();
    }
    let query = format!("SELECT at, count(*) FROM '{}' GROUP BY at", folder.path(""));
    assert_eq!(rows(&session(GpuMode::Off), &query), ["9999-12-31T00:00:00Z 64"]);
}
