//! Buckets as folders.

use std::sync::Arc;

use arrow::array::{ArrayRef, Date32Array, RecordBatch};
use parquet::arrow::ArrowWriter;
use parquet::file::metadata::KeyValue;

use super::{Prefix, command, file_of, large_csv, s3_endpoint, sql, sql_with};
use crate::support::{Folder, Running, device_available};

const BUCKETS: [&str; 2] = ["s3://pelton", "az://pelton"];

#[test]
fn folders_patterns_and_partitions_are_as_on_a_disk() {
    let part = file_of("parquet", "SELECT value AS n FROM range(4)");
    for prefix in BUCKETS.into_iter().filter_map(Prefix::new) {
        for name in [
            "t/k=1/part-0",
            "t/k=2/a b+%41é.parquet",
            "t/k=10/x/c.parquet",
            "t/_temporary/d",
            "t2/k=3/e",
        ] {
            prefix.put(name, part.clone());
        }
        prefix.put("t/_SUCCESS", "");
        prefix.put("t/k=1_$folder$", "");
        let url = &prefix.url;
        let total = |path| format!("SELECT sum(n * k) AS s FROM '{url}{path}';");
        let script = ["t", "t/", "t/k=?", "t*/*/*.parquet", "**/c.*"].map(total).concat();
        assert_eq!(sql(&script).quiet().replace("s\n", ""), "78\n78\n18\n12\n60\n");
        let named = format!(
            "SELECT DISTINCT filename FROM read_parquet('{url}t/*/a*', filename => true); \
             SELECT count(*) AS c FROM '{url}t/k=2/a b+%41é.parquet'"
        );
        assert_eq!(sql(&named).quiet(), format!("filename\n{url}t/k=2/a b+%41é.parquet\nc\n4\n"));
        sql(&format!("FROM '{url}nothing.csv'")).fails(1, &["nothing.csv", "no data"]);
    }
}

#[test]
fn every_format_is_read_by_ranges() {
    let numbers = "SELECT value AS n FROM range(9000)";
    let files = ["json", "arrow", "parquet"]
        .map(|format| (format!("t.{format}"), file_of(format, numbers)));
    for prefix in BUCKETS.into_iter().filter_map(Prefix::new) {
        prefix.put_all(files.clone());
        prefix.put("t.csv", large_csv());
        let total = |format| format!("SELECT sum(n) AS s FROM '{}t.{format}';", prefix.url);
        let script = ["csv", "json", "arrow", "parquet"].map(total).concat();
        assert_eq!(sql(&script).quiet(), "s\n40495500\n".repeat(4));
    }
}

#[test]
fn parquet_from_spark_2_is_read_by_its_columns() {
    let days = |first| Arc::new(Date32Array::from_iter_values(first..first + 200_000)) as ArrayRef;
    let batch = RecordBatch::try_from_iter([("a", days(-719_164)), ("b", days(0))]).unwrap();
    let mut writer = ArrowWriter::try_new(Vec::new(), batch.schema(), None).unwrap();
    let version = KeyValue::new("org.apache.spark.version".into(), "2.4.8".to_owned());
    writer.append_key_value_metadata(version);
    writer.write(&batch).unwrap();
    let file = writer.into_inner().unwrap();
    assert!(file.len() > 1 << 20, "it is too large to be fetched at once");
    for prefix in BUCKETS.into_iter().filter_map(Prefix::new) {
        prefix.put("t.parquet", file.clone());
        let query = format!("SELECT min(a) AS a, min(b) AS b FROM '{}t.parquet'", prefix.url);
        assert_eq!(sql(&query).quiet(), "a,b\n0001-01-01,1970-01-01\n");
    }
}

#[test]
fn a_listing_goes_on_past_its_first_page() {
    let Some(prefix) = Prefix::new("s3a://pelton") else { return };
    prefix.put_all((0..1005).map(|n| (format!("_log-{n}"), Vec::new())));
    prefix.put("last.csv", "n\n7\n");
    assert_eq!(sql(&format!("FROM '{}'", prefix.url)).quiet(), "n\n7\n");
}

#[test]
fn lakehouse_tables_are_refused() {
    for (marker, format) in [
        ("_delta_log/0.json", "Delta Lake"),
        (".hoodie/a", "Hudi"),
        ("metadata/v1.metadata.json", "Iceberg"),
    ] {
        let Some(prefix) = Prefix::new("s3://pelton") else { return };
        prefix.put(&format!("t/{marker}"), "{}");
        prefix.put("t/data/k=1/a.csv", "n\n1\n");
        for path in ["", "t/data/k=1", "*/*/*/*.csv"] {
            sql(&format!("FROM '{}{path}'", prefix.url)).fails(1, &[format]);
        }
    }
}

/// The rewritten files have the same size, and most likely the same second.
#[test]
fn the_gpu_caches_a_remote_file_until_it_changes() {
    let Some(prefix) = Prefix::new("s3://pelton").filter(|_| device_available()) else { return };
    let folder = Folder::new();
    let mut session = Running::start(&mut command(&folder, "strict"));
    for format in ["parquet", "csv", "json"] {
        let query = format!("SELECT sum(n), max(n) FROM '{}t.{format}';", prefix.url);
        let versions =
            [1, 3].map(|n| file_of(format, &format!("SELECT {n} + value AS n FROM range(2)")));
        for (content, row) in versions.into_iter().zip(["3,2", "7,4"]) {
            prefix.put(&format!("t.{format}"), content);
            session.send(&query);
            session.line();
            assert_eq!(session.line(), row);
        }
        session.send(format!("EXPLAIN ANALYZE VERBOSE {query} SELECT 1 AS done;"));
        let plan: String =
            std::iter::repeat_with(|| session.line()).take_while(|line| line != "done").collect();
        assert!(plan.contains("cache_hits=1"), "{plan}");
        session.line();
    }
}

/// Google's XML interface lists and reads as S3's does.
#[test]
fn a_public_bucket_is_read_as_s3_and_as_gcs() {
    let Some((prefix, endpoint)) = Prefix::new("s3://public").zip(s3_endpoint()) else { return };
    prefix.put("k=5/a.csv", "n\n1\n");
    let unsigned =
        [("AWS_ACCESS_KEY_ID", ""), ("AWS_SECRET_ACCESS_KEY", ""), ("AWS_SKIP_SIGNATURE", "true")];
    assert_eq!(sql_with(&unsigned, &format!("FROM '{}'", prefix.url)).quiet(), "n,k\n1,5\n");
    let account = format!(
        r#"{{"gcs_base_url": "{endpoint}", "disable_oauth": true, "client_email": "", "private_key": "", "private_key_id": ""}}"#
    );
    let google = [
        ("GOOGLE_BASE_URL", endpoint.as_str()),
        ("GOOGLE_SERVICE_ACCOUNT_KEY", &account),
        ("GOOGLE_SKIP_SIGNATURE", "true"),
    ];
    assert_eq!(
        sql_with(&google, &format!("FROM 'gs://public/{}'", prefix.key)).quiet(),
        "n,k\n1,5\n"
    );
}

#[test]
fn thousands_of_small_parquet_files_are_read_in_bundles() {
    let Some(prefix) = Prefix::new(BUCKETS[0]) else { return };
    let parts = [2, 3].map(|rows| file_of("parquet", &format!("FROM range({rows})")));
    prefix.put_all((0..4200).map(|at| (format!("k={}/{at}", at % 7), parts[at % 2].clone())));
    let query = format!("SELECT count(*) AS n, sum(value * k) AS s FROM '{}'", prefix.url);
    assert_eq!(sql(&query).quiet(), "n,s\n10500,25200\n");
}
