//! Translation, transfer and the cache, on plain DataFusion with only the placement rule added.

use std::io::Write;
use std::sync::Arc;

use arrow::util::pretty::pretty_format_batches;
use datafusion::execution::SessionStateBuilder;
use datafusion::physical_plan::{collect, displayable};
use datafusion::prelude::{SessionConfig, SessionContext};
use pelton_base::plans::PhysicalPlan;
use tempfile::TempDir;

use crate::lower::{Input, lower};
use crate::{GpuExec, GpuMode, GpuOptions, Placement};

/// One column of each layout on the device, with nulls.
const ROWS: &str = "SELECT value AS n, nullif(value % 5, 3) AS small, value * 3000000000 AS large,
    CAST(value AS DECIMAL(30, 12)) * 10000000 AS wide, value / 4.0 AS fraction, value % 2 = 0 AS even,
    nullif('k' || (value % 3), 'k1') AS coded, 'text ' || value AS free FROM range(500)";

struct Files(TempDir);

impl Files {
    async fn new() -> Self {
        let files = Self(tempfile::tempdir().unwrap());
        files.write(ROWS).await;
        files
    }

    fn path(&self) -> String {
        self.0.path().join("t.parquet").to_str().unwrap().into()
    }

    async fn write(&self, query: &str) {
        let copy = format!("COPY ({query}) TO '{}'", self.path());
        SessionContext::new().sql(&copy).await.unwrap().collect().await.unwrap();
    }

    async fn session(&self, mode: GpuMode) -> SessionContext {
        let options = GpuOptions { mode, fallback: false, ..GpuOptions::default() };
        let config = SessionConfig::new().with_target_partitions(1).with_option_extension(options);
        let state = SessionStateBuilder::new_with_default_features().with_config(config);
        let state = state.with_physical_optimizer_rule(Arc::new(Placement::default()));
        let session = SessionContext::new_with_state(state.build());
        session.register_parquet("t", self.path(), Default::default()).await.unwrap();
        session
    }
}

fn has_device() -> bool {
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
    let translation = lower(&plan(&files.session(GpuMode::Off).await, sql).await).unwrap();
    assert!(matches!(&translation.inputs[..], [Input::Files(_, columns)] if *columns == [0, 1, 2]));
    assert_eq!((translation.effort.rows, translation.plan.types.len()), (500, 2));
}

#[tokio::test]
async fn a_refusal_names_what_has_no_translation() {
    let files = Files::new().await;
    let sql = "SELECT n FROM t WHERE md5(free) > 'c'";
    let refusal = lower(&plan(&files.session(GpuMode::Off).await, sql).await).unwrap_err();
    assert!(refusal.0.contains("md5"), "{}", refusal.0);
}

#[tokio::test(flavor = "multi_thread")]
async fn the_device_gives_the_rows_of_the_cpu() {
    if !has_device() {
        return;
    }
    let files = Files::new().await;
    let (cpu, gpu) = (files.session(GpuMode::Off).await, files.session(GpuMode::Strict).await);
    for sql in [
        "SELECT * FROM t WHERE n % 7 = 3 ORDER BY n",
        "SELECT coded, even, count(small), min(free), max(wide) FROM t GROUP BY 1, 2 ORDER BY 1, 2",
        "SELECT a.n, b.free FROM t a LEFT JOIN t b ON a.small = b.n WHERE a.n < 9 ORDER BY a.n",
    ] {
        let (rows, plan) = answer(&gpu, sql).await;
        assert!(plan.is::<GpuExec>(), "{}", displayable(plan.as_ref()).indent(false));
        assert_eq!(rows, answer(&cpu, sql).await.0, "{sql}");
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_column_is_uploaded_once_for_each_version_of_its_file() {
    if !has_device() {
        return;
    }
    let files = Files::new().await;
    let session = files.session(GpuMode::Strict).await;
    let last_even = async || {
        let (rows, plan) = answer(&session, "SELECT max(n) FROM t WHERE n % 2 = 0").await;
        let uploaded = plan.metrics().unwrap().sum_by_name("bytes_uploaded").unwrap().as_usize();
        (rows.contains("498"), uploaded > 0)
    };
    assert_eq!([last_even().await, last_even().await], [(true, true), (true, false)]);
    files.write(&ROWS.replace("500", "40")).await;
    assert_eq!(last_even().await, (false, true));
}
