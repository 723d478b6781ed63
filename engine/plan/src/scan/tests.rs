//! Seeded files and queries give the same rows through the own scan as through DataFusion's.

use std::fs::File;
use std::path::Path;
use std::sync::Arc;

use arrow::array::{ArrayRef, Int64Array, RecordBatch, StringArray};
use arrow::compute::cast;
use arrow::datatypes::{DataType, TimeUnit};
use arrow::util::pretty::pretty_format_batches;
use datafusion::common::tree_node::{TreeNode, TreeNodeRecursion};
use datafusion::physical_plan::collect;
use datafusion::prelude::{ParquetReadOptions, SessionConfig, SessionContext};
use parquet::arrow::ArrowWriter;
use parquet::basic::{Compression, Encoding};
use parquet::file::properties::{WriterProperties, WriterVersion};
use rand::rngs::StdRng;
use rand::seq::IndexedRandom;
use rand::{Rng, SeedableRng};

use crate::memory::{Guard, with_budget};

const ROWS: usize = 3000;

fn table(random: &mut StdRng) -> RecordBatch {
    use DataType::*;
    let types = [
        ("key", Int64),
        ("int", Int32),
        ("tiny", Int8),
        ("short", Int16),
        ("day", Date32),
        ("time", Timestamp(TimeUnit::Microsecond, None)),
        ("cents", Decimal128(9, 2)),
        ("money", Decimal128(15, 2)),
        ("wide", Decimal128(30, 4)),
        ("single", Float32),
        ("double", Float64),
        ("flag", Boolean),
        ("text", Utf8),
    ];
    let columns = types.map(|(name, data_type)| {
        let (spread, nulls) = (*[1, 3, 200, 90_000].choose(random).unwrap(), [0.0, 0.0, 0.2, 1.0]);
        let nulls = *nulls[..if name == "key" { 3 } else { 4 }].choose(random).unwrap();
        let mut last = 0;
        let numbers = Int64Array::from_iter((0..ROWS).map(|_| {
            last =
                if random.random_bool(0.6) { last } else { random.random_range(-spread..spread) };
            (!random.random_bool(nulls)).then_some(last)
        }));
        let text = |number: i64| {
            format!("{}{number}", ["", "é", "a rather long text "][number as usize % 3])
        };
        let column: ArrayRef = match data_type {
            Utf8 => Arc::new(StringArray::from_iter(numbers.iter().map(|own| own.map(text)))),
            other => cast(&numbers, &other).unwrap(),
        };
        (name, column)
    });
    RecordBatch::try_from_iter(columns).unwrap()
}

/// Tells whether the own scan can read all of it.
fn write(path: &Path, random: &mut StdRng) -> bool {
    let is_plain = random.random_bool(0.8);
    let mut properties = WriterProperties::builder()
        .set_writer_version(
            *[WriterVersion::PARQUET_1_0, WriterVersion::PARQUET_2_0].choose(random).unwrap(),
        )
        .set_compression(*[Compression::UNCOMPRESSED, Compression::SNAPPY].choose(random).unwrap())
        .set_dictionary_enabled(random.random_bool(0.8))
        .set_dictionary_page_size_limit(*[300, 1 << 20].choose(random).unwrap())
        .set_max_row_group_row_count(Some(*[ROWS, 700].choose(random).unwrap()))
        .set_data_page_row_count_limit(*[101, ROWS].choose(random).unwrap())
        .set_write_batch_size(101)
        .set_encoding(Encoding::PLAIN);
    if !is_plain {
        properties = properties.set_column_encoding("int".into(), Encoding::DELTA_BINARY_PACKED);
    }
    let batch = table(random);
    let file = File::create(path).unwrap();
    let mut writer = ArrowWriter::try_new(file, batch.schema(), Some(properties.build())).unwrap();
    writer.write(&batch).and_then(|()| writer.close()).unwrap();
    is_plain
}

async fn session(folder: &Path, budget: usize) -> SessionContext {
    let config = SessionConfig::new().with_target_partitions(3).with_batch_size(500);
    let runtime = with_budget(&Default::default(), budget).unwrap();
    let session = SessionContext::new_with_config_rt(config, runtime);
    for name in ["t", "u"] {
        let path = folder.join(format!("{name}.parquet"));
        session.register_parquet(name, path.to_str().unwrap(), Default::default()).await.unwrap();
    }
    session
}

/// The sorted rows, and the sum of a metric over the scans.
async fn run(session: &SessionContext, sql: &str, metric: Option<&str>) -> (Vec<String>, usize) {
    let mut plan = session.sql(sql).await.unwrap().create_physical_plan().await.unwrap();
    if metric.is_some() {
        let guard = Guard::new(&session.task_ctx(), Default::default(), Default::default());
        plan = guard.protect(plan).unwrap();
    }
    let batches = collect(Arc::clone(&plan), session.task_ctx()).await.unwrap();
    let batches = Vec::from_iter(batches.into_iter().filter(|batch| batch.num_rows() > 0));
    let text = pretty_format_batches(&batches).unwrap().to_string();
    let (mut rows, mut sum) = (Vec::from_iter(text.lines().map(String::from)), 0);
    rows.sort();
    let add = |step: &pelton_base::plans::PhysicalPlan| {
        let all = step.metrics().filter(|_| step.children().is_empty()).unwrap_or_default();
        sum += all
            .iter()
            .filter(|own| Some(own.value().name()) == metric)
            .map(|own| own.value().as_usize())
            .sum::<usize>();
        Ok(TreeNodeRecursion::Continue)
    };
    plan.apply(add).unwrap();
    (rows, sum)
}

#[tokio::test(flavor = "multi_thread")]
async fn random_files_give_the_stock_reader_s_rows() {
    let few = "(SELECT DISTINCT key, int FROM u WHERE key % 5 = 0 LIMIT 100000) AS u";
    let queries = [
        "SELECT * FROM t WHERE money > 1 AND (text LIKE 'a%' OR text IS NULL) AND NOT flag".into(),
        "SELECT key, text FROM t WHERE wide IS NULL AND day IS NOT NULL AND double <= 1".into(),
        "SELECT key FROM t WHERE int <> 0 AND 100 / nullif(int, 0) > 1 AND tiny IN (0, 1, 2)"
            .into(),
        format!("SELECT t.* FROM {few} JOIN t ON t.key = u.key AND t.int = u.int"),
        format!("SELECT u.key, count(text) FROM {few} LEFT JOIN t ON t.key = u.key GROUP BY 1"),
        format!(
            "SELECT count(*), count(u.key) FROM {few} RIGHT JOIN t ON t.key = u.key WHERE short > 0"
        ),
        format!(
            "SELECT * FROM {few} JOIN (SELECT key, count(*) FROM t GROUP BY 1) AS t USING (key)"
        ),
        format!("SELECT count(*) FROM {few} JOIN t ON t.key IS NOT DISTINCT FROM u.key"),
        format!("SELECT * FROM {few} WHERE key NOT IN (SELECT key FROM t WHERE flag)"),
    ];
    for seed in 0..16 {
        let (folder, random) = (tempfile::tempdir().unwrap(), &mut StdRng::seed_from_u64(seed));
        let [is_plain, _] =
            ["t", "u"].map(|name| write(&folder.path().join(format!("{name}.parquet")), random));
        let session = session(folder.path(), 1 << 30).await;
        let all = run(&session, "SELECT * FROM t", None).await.0;
        for _ in 0..2 {
            let uncached = run(&session, "SELECT * FROM t", Some("cache_hits")).await;
            assert_eq!(uncached, (all.clone(), 0), "seed {seed}");
        }
        let (again, hits) = run(&session, "SELECT * FROM t", Some("cache_hits")).await;
        assert!(
            again == all && (!is_plain || [13, 65].contains(&hits)),
            "seed {seed}: {hits} hits"
        );
        for sql in &queries {
            let expected = run(&session, sql, None).await.0;
            assert_eq!(run(&session, sql, Some("")).await.0, expected, "seed {seed}: {sql}");
        }
    }
}

fn write_numbers(path: &Path, numbers: impl Iterator<Item = i64>) {
    let column: ArrayRef = Arc::new(Int64Array::from_iter_values(numbers));
    let batch = RecordBatch::try_from_iter([("key", column)]).unwrap();
    let properties = WriterProperties::builder().set_max_row_group_row_count(Some(1000));
    let file = File::create(path).unwrap();
    let mut writer = ArrowWriter::try_new(file, batch.schema(), Some(properties.build())).unwrap();
    writer.write(&batch).and_then(|()| writer.close()).unwrap();
}

#[tokio::test(flavor = "multi_thread")]
async fn a_scan_gives_only_the_rows_that_a_filter_or_a_join_keeps() {
    let folder = tempfile::tempdir().unwrap();
    write_numbers(&folder.path().join("t.parquet"), (0..50_000).map(|row| row % 500));
    write_numbers(&folder.path().join("u.parquet"), [0, 499].into_iter());
    let session = session(folder.path(), 1 << 30).await;
    for (sql, rows) in [
        ("SELECT key FROM t WHERE key % 100 = 7", 500),
        ("SELECT t.key FROM u JOIN t ON t.key = u.key", 202),
        ("SELECT * FROM u JOIN (SELECT key, count(*) FROM t GROUP BY 1) AS t USING (key)", 202),
    ] {
        assert_eq!(run(&session, sql, Some("output_rows")).await.1, rows, "{sql}");
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_condition_may_name_a_folder_s_key_beside_a_column() {
    let folder = tempfile::tempdir().unwrap();
    for name in ["t.parquet", "u.parquet", "days/day=1/a.parquet", "days/day=2/a.parquet"] {
        let path = folder.path().join(name);
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        write_numbers(&path, 0..5000);
    }
    let (session, days) = (session(folder.path(), 1 << 30).await, folder.path().join("days"));
    let options =
        ParquetReadOptions::new().table_partition_cols(vec![("day".into(), DataType::Int64)]);
    session.register_parquet("days", days.to_str().unwrap(), options).await.unwrap();
    let sql = "SELECT count(*) FROM days WHERE day = 1 OR key >= 2000";
    assert!(run(&session, sql, Some("")).await.0.concat().contains(" 8000 "));
}

#[tokio::test(flavor = "multi_thread")]
async fn the_cache_keeps_what_fits_and_no_old_version() {
    let folder = tempfile::tempdir().unwrap();
    write_numbers(&folder.path().join("t.parquet"), 0..100_000);
    write_numbers(&folder.path().join("u.parquet"), 0..10);
    let session = session(folder.path(), 2 << 20).await;
    let sum = async |table| {
        run(&session, &format!("SELECT sum(key + 1) FROM {table}"), Some("cache_hits")).await
    };
    let [first, _, third] = [sum("t").await, sum("t").await, sum("t").await];
    assert!(first.0 == third.0 && (20..60).contains(&third.1), "{} hits", third.1);

    assert_eq!([sum("u").await.1, sum("u").await.1, sum("u").await.1], [0, 0, 1]);
    write_numbers(&folder.path().join("u.parquet"), 0..20);
    let session =
        SessionContext::new_with_config_rt(session.copied_config(), session.runtime_env());
    let path = folder.path().join("u.parquet");
    session.register_parquet("u", path.to_str().unwrap(), Default::default()).await.unwrap();
    assert!(
        run(&session, "SELECT sum(key + 1) FROM u", Some("")).await.0.concat().contains(" 210 ")
    );
}
