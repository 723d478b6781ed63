//! Streams two results at once from async code: `cargo run --release --example streaming`.

use futures::TryStreamExt;
use pelton::Session;

async fn count_rows(session: &Session, query: &str) -> pelton::Result<usize> {
    let mut batches = session.sql(query).await?.stream().await?;
    let mut rows = 0;
    while let Some(batch) = batches.try_next().await? {
        rows += batch.num_rows();
    }
    Ok(rows)
}

/// Queries run on the session's own threads, so they never block this one.
#[tokio::main(flavor = "current_thread")]
async fn main() -> pelton::Result<()> {
    let session = Session::new()?;
    let (threes, sevens) = tokio::try_join!(
        count_rows(&session, "SELECT value FROM range(2100000) WHERE value % 3 = 0"),
        count_rows(&session, "SELECT value FROM range(2100000) WHERE value % 7 = 0"),
    )?;
    println!("{threes} multiples of 3, and {sevens} of 7");
    Ok(())
}
