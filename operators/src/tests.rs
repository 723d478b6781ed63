//! Translation, transfer and the cache, on plain DataFusion with only the placement rule added.

use std::io::Write;
use std::sync::Arc;

use arrow::array::{ArrayRef, Int64Array, RecordBatch, new_null_array};
use arrow::datatypes::DataType;
use arrow::util::pretty::pretty_format_batches;
use datafusion::execution::SessionStateBuilder;
use datafusion::execution::runtime_env::RuntimeEnvBuilder;
use datafusion::physical_plan::{collect, displayable};
use datafusion::prelude::{ParquetReadOptions, SessionConfig, SessionContext};
use pelton_base::plans::PhysicalPlan;
use tempfile::TempDir;

use crate::lower::{Input, lower};
use crate::{GpuExec, GpuMode, GpuOptions, Placement};

/// One column of each layout on the device, with nulls.
const ROWS: &str = "SELECT value AS n, nullif(value % 5, 3) AS small, value * 3000000000 AS large,
    CAST(value AS DECIMAL(30, 12)) * 10000000 AS wide, value / 4.0 AS fraction, value % 2 = 0 AS even,
    nullif('k' || (value % 3), 'k1') AS coded, 'text ' || value AS free FROM range(500)";

/// The Parquet files of a table, with row groups of 50 rows.
struct Files(TempDir);

impl Files {
    async fn new() -> Self {
        let files = Self(tempfile::tempdir().unwrap());
        files.write("first", ROWS).await;
        files
    }

    async fn write(&self, name: &str, query: &str) {
        let path = self.0.path().join(format!("{name}.parquet"));
        let copy =
            format!("COPY ({query}) TO '{}' OPTIONS (max_row_group_size 50)", path.display());
        let session =
            SessionContext::new_with_config(SessionConfig::new().with_target_partitions(1));
        session.sql(&copy).await.unwrap().collect().await.unwrap();
    }

    async fn session(&self, mode: GpuMode) -> SessionContext {
        let options = GpuOptions { mode, fallback: false, ..GpuOptions::default() };
        let config = SessionConfig::new().with_target_partitions(1).with_option_extension(options);
        let config = config.set_bool("gpu.decode_parquet", true);
        let runtime = RuntimeEnvBuilder::new().with_object_list_cache_limit(0).build_arc().unwrap();
        let state = SessionStateBuilder::new_with_default_features()
            .with_config(config)
            .with_runtime_env(runtime);
        let state = state.with_physical_optimizer_rule(Arc::new(Placement::default()));
        let session = SessionContext::new_with_state(state.build());
        let folder = format!("{}/", self.0.path().display());
        session.register_parquet("t", folder, Default::default()).await.unwrap();
        session
    }

    /// The pages that the device decodes for a query, whose rows must be the CPU's.
    async fn pages_for(&self, session: &SessionContext, sql: &str) -> usize {
        let (rows, plan) = answer(session, sql).await;
        assert!(plan.is::<GpuExec>(), "{}", displayable(plan.as_ref()).indent(false));
        assert_eq!(rows, answer(&self.session(GpuMode::Off).await, sql).await.0, "{sql}");
        plan.metrics().unwrap().sum_by_name("pages_decoded").unwrap().as_usize()
    }
}

pub(crate) fn has_device() -> bool {
    let Err(error) = pelton_gpu::runtime::choose(None, true) else { return true };
    assert!(std::env::var_os("PELTON_REQUIRE_DEVICE").is_none(), "{error}");
    // `eprintln!` would be captured and hidden.
    writeln!(std::io::stderr(), "a device test did not run: {error}").ok();
    false
}

async fn plan(session: &SessionContext, sql: &str) -> PhysicalPlan {
    session.sql(sql).await.unwrap().create_physical_plan().await.unwrap()
}

async fn answer(session: &SessionContext, sql: &str) -> (String, PhysicalPlan) {
    let plan = plan(session, sql).await;
    let batches = collect(Arc::clone(&plan), session.task_ctx()).await.unwrap();
    (pretty_format_batches(&batches).unwrap().to_string(), plan)
}

#[tokio::test]
async fn a_query_is_translated_with_no_device_and_reads_only_its_columns() {
    let files = Files::new().await;
    let sql = "SELECT small, max(large) FROM t WHERE n > 7 GROUP BY small";
    let translation = lower(&plan(&files.session(GpuMode::Off).await, sql).await, false).unwrap();
    assert!(matches!(&translation.inputs[..], [Input::Files(_, columns)] if *columns == [0, 1, 2]));
    assert_eq!((translation.volume().rows, translation.plan.types.len()), (500, 2));
}

#[tokio::test]
async fn a_refusal_names_what_has_no_translation() {
    let files = Files::new().await;
    let sql = "SELECT n FROM t WHERE md5(free) > 'c'";
    let refusal = lower(&plan(&files.session(GpuMode::Off).await, sql).await, false).unwrap_err();
    assert!(refusal.0.contains("md5"), "{}", refusal.0);
}

#[tokio::test(flavor = "multi_thread")]
async fn the_device_gives_the_rows_of_the_cpu() {
    if !has_device() {
        return;
    }
    let files = Files::new().await;
    let session = files.session(GpuMode::Strict).await;
    for sql in [
        "SELECT * FROM t WHERE n % 7 = 3 ORDER BY n",
        "SELECT coded, even, count(small), min(free), max(wide) FROM t GROUP BY 1, 2 ORDER BY 1, 2",
        "SELECT a.n, b.free FROM t a LEFT JOIN t b ON a.small = b.n WHERE a.n < 9 ORDER BY a.n",
    ] {
        files.pages_for(&session, sql).await;
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn only_a_file_that_is_new_or_has_changed_is_loaded() {
    if !has_device() {
        return;
    }
    let files = Files::new().await;
    let session = files.session(GpuMode::Strict).await;
    let sql = "SELECT coded, sum(n), count(small), max(free) FROM t GROUP BY coded ORDER BY coded";
    assert_eq!(files.pages_for(&session, sql).await, 4 * 10);
    assert_eq!(files.pages_for(&session, sql).await, 0);
    for (name, range) in
        [("earlier", "-99999, -99949"), ("later", "70000, 70050"), ("earlier", "7, 12")]
    {
        files.write(name, &ROWS.replace("500", range)).await;
        assert_eq!(files.pages_for(&session, sql).await, 4, "{name}");
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_filter_skips_row_groups_and_shares_those_that_another_has_read() {
    if !has_device() {
        return;
    }
    let files = Files::new().await;
    let session = files.session(GpuMode::Strict).await;
    let query = |filter| format!("SELECT count(*), max(free) FROM t WHERE {filter}");
    for (filter, groups) in
        [("n = 120", 1), ("n BETWEEN 99 AND 150", 2), ("n > 7", 7), ("n = 333", 0)]
    {
        assert_eq!(files.pages_for(&session, &query(filter)).await, 2 * groups, "{filter}");
    }
    let both = "SELECT a.large, b.large FROM t a, t b WHERE a.n = 10 AND b.n = 60";
    assert_eq!(files.pages_for(&session, both).await, 2);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_filter_that_a_partition_can_pass_skips_no_row_group() {
    if !has_device() {
        return;
    }
    let files = Files::new().await;
    files.write("parts/k=1/rows", ROWS).await;
    files.write("parts/k=2/rows", ROWS).await;
    let session = files.session(GpuMode::Strict).await;
    let options =
        ParquetReadOptions::new().table_partition_cols(vec![("k".into(), DataType::Int32)]);
    let folder = format!("{}/parts/", files.0.path().display());
    session.register_parquet("parts", folder, options).await.unwrap();
    let (rows, _) = answer(&session, "SELECT count(*) AS c FROM parts WHERE n = 7 OR k = 2").await;
    assert!(rows.contains("| 501 |"), "{rows}");
}

#[tokio::test(flavor = "multi_thread")]
async fn a_table_in_memory_is_uploaded_once_for_each_version() {
    if !has_device() {
        return;
    }
    let files = Files::new().await;
    let session = files.session(GpuMode::Strict).await;
    let put = |step: i64| {
        let numbers: ArrayRef =
            Arc::new(Int64Array::from_iter_values((0..70_000).map(|n| n * step)));
        session.deregister_table("m").unwrap();
        let batch = RecordBatch::try_from_iter([
            ("unused", new_null_array(&DataType::Int8, 70_000)),
            ("n", numbers),
        ]);
        session.register_batch("m", batch.unwrap()).unwrap();
    };
    let uploads = async |expected: i64| {
        let (rows, plan) = answer(&session, "SELECT sum(n) FROM m WHERE n >= 0").await;
        assert!(rows.contains(&format!("| {expected} |")), "{rows}");
        plan.metrics().unwrap().sum_by_name("bytes_uploaded").unwrap().as_usize()
    };
    // A new array is likely to get the address of the one that it replaces.
    for step in 1..5 {
        put(step);
        let expected = step * 70_000 * 69_999 / 2;
        assert_eq!([uploads(expected).await, uploads(expected).await], [4 * 70_000, 0]);
    }
    session.sql("INSERT INTO m VALUES (NULL, 5)").await.unwrap().collect().await.unwrap();
    assert_eq!(uploads(4 * 70_000 * 69_999 / 2 + 5).await, 4 * 70_001);
}
