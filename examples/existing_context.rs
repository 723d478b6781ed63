//! Adds the GPU to a DataFusion session: `cargo run --release --example existing_context`.

use datafusion::prelude::{CsvReadOptions, SessionContext};
use pelton::GpuMode;

/// Prints the units sold of the cheap products.
#[tokio::main]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let context = SessionContext::new();
    let path = concat!(env!("CARGO_MANIFEST_DIR"), "/sales.csv");
    context.register_csv("sales", path, CsvReadOptions::new()).await?;

    pelton::enable_gpu(&context, GpuMode::Auto)?;

    context.sql("SELECT sum(units) AS sold FROM sales WHERE price < 5").await?.show().await?;
    Ok(())
}
