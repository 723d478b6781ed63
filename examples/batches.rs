//! Queries its own Arrow batches, and cancels a query: `cargo run --release --example batches`.

use std::sync::Arc;
use std::thread;
use std::time::Duration;

use pelton::arrow::array::{ArrayRef, Int64Array, RecordBatch};
use pelton::arrow::util::pretty::print_batches;
use pelton::{ErrorKind, Session, Wait};

/// Prints a sum, then gives up on a query that would take hours.
fn main() -> Result<(), Box<dyn std::error::Error>> {
    let numbers: ArrayRef = Arc::new(Int64Array::from_iter_values(1..=10_000));
    let batch = RecordBatch::try_from_iter([("n", numbers)])?;
    let session = Session::new()?;
    session.register_batches("numbers", batch.schema(), vec![batch])?;
    print_batches(&session.sql("SELECT sum(n) AS total FROM numbers").wait()?.collect().wait()?)?;

    let slow = "SELECT max(a.n * b.n % c.n) FROM numbers a, numbers b, numbers c";
    let stream = session.sql(slow).wait()?.stream().wait()?;
    let handle = stream.cancel_handle();
    thread::spawn(move || {
        thread::sleep(Duration::from_millis(100));
        handle.cancel();
    });
    for batch in stream.blocking() {
        match batch {
            Err(error) if error.kind() == ErrorKind::Cancelled => println!("gave up waiting"),
            batch => print_batches(&[batch?])?,
        }
    }
    Ok(())
}
