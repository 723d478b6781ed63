//! The GPU in a DataFusion session of the caller's.

use datafusion::error::Result;
use datafusion::prelude::{ParquetReadOptions, SessionContext};
use pelton::{GpuMode, enable_gpu};

use crate::support::{Folder, assert_mentions, device_available, lines};

async fn rows(context: &SessionContext, sql: &str) -> Result<Vec<String>> {
    Ok(lines(&context.sql(sql).await?.collect().await?))
}

#[tokio::test]
async fn a_stock_session_keeps_its_tables_and_gains_the_gpu() -> Result<()> {
    if !device_available() {
        return Ok(());
    }
    let (context, folder) = (SessionContext::new(), Folder::new());
    let path = folder.copy("t.parquet", "SELECT value % 2 AS k, value AS n FROM range(10)");
    context.register_parquet("t", path, ParquetReadOptions::default()).await?;
    let sql = "SELECT k, sum(n) FROM t WHERE n > 1 GROUP BY k ORDER BY k";
    let plan = async || Result::<_>::Ok(rows(&context, &format!("EXPLAIN {sql}")).await?.concat());

    enable_gpu(&context, GpuMode::Strict).unwrap();
    assert_eq!(rows(&context, sql).await?, ["0 20", "1 24"]);
    assert_mentions(&plan().await?, &["GpuExec"]);

    rows(&context, "SET gpu.mode = 'off'").await?;
    assert!(!plan().await?.contains("GpuExec"));

    let rules = context.state().physical_optimizers().len();
    enable_gpu(&context, GpuMode::Force).unwrap();
    assert_eq!(context.state().physical_optimizers().len(), rules);
    assert_mentions(&plan().await?, &["GpuExec"]);
    Ok(())
}

#[tokio::test]
async fn it_gains_the_rules_for_numbers_too() -> Result<()> {
    let (context, folder) = (SessionContext::new(), Folder::new());
    let path = folder.copy("t.parquet", "VALUES (4.5::DOUBLE), ('NaN'::DOUBLE)");
    context.register_parquet("t", path, ParquetReadOptions::default()).await?;
    enable_gpu(&context, GpuMode::Off).unwrap();
    assert_eq!(rows(&context, "SELECT * FROM t").await?, ["4.5", "NaN"]);
    assert_eq!(rows(&context, "SELECT max(column1) FROM t").await?, ["NaN"]);
    let wrapped = rows(&context, "SELECT 9223372036854775807 + 1").await.unwrap_err();
    assert_mentions(&wrapped.to_string(), &["overflow"]);
    Ok(())
}
