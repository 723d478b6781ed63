//! Runs SQL on a file, without `async`: `cargo run --release --example sql`.

use pelton::arrow::util::pretty::print_batches;
use pelton::{Session, Wait};

/// Prints the revenue of each region.
fn main() -> Result<(), Box<dyn std::error::Error>> {
    let session = Session::new()?;
    session.register_path("sales", concat!(env!("CARGO_MANIFEST_DIR"), "/sales.csv")).wait()?;

    let query = "SELECT region, sum(units * price) AS revenue FROM sales GROUP BY 1 ORDER BY 1";
    print_batches(&session.sql(query).wait()?.collect().wait()?)?;
    Ok(())
}
