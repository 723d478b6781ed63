//! Builds a query step by step: `cargo run --release --example dataframe`.

use pelton::arrow::util::pretty::print_batches;
use pelton::{Session, Wait};

/// Prints the two best sellers.
fn main() -> Result<(), Box<dyn std::error::Error>> {
    let session = Session::new()?;
    let sales = session.read(concat!(env!("CARGO_MANIFEST_DIR"), "/sales.csv")).wait()?;

    // Each step is checked at once, but nothing runs before `collect`.
    let best_sellers = sales
        .filter("day >= DATE '2025-03-02'")?
        .aggregate(&["product"], &["sum(units) AS sold"])?
        .sort(&["sold DESC"])?
        .limit(2)?;
    print_batches(&best_sellers.collect().wait()?)?;
    Ok(())
}
