//! The manual's pieces of Rust, as one program. The tests run it among the files that it names.

use std::collections::HashSet;

use pelton::arrow::util::pretty::print_batches;
use pelton::{Dataset, WriteMode};
use serde::{Deserialize, Serialize};

#[derive(Clone, Serialize, Deserialize)]
struct Point {
    x: f64,
    y: f64,
}

fn main() -> Result<(), Box<dyn std::error::Error>> {
    use pelton::{Session, Wait};

    let session = Session::new()?;
    let frame = session.sql("SELECT region, sum(units) FROM 'sales.csv' GROUP BY region").wait()?;
    let batches = frame.collect().wait()?;
    print_batches(&batches)?;

    let frame = session.read("today.csv").wait()?;
    let writer = frame.write().mode(WriteMode::Append).partition_by(&["year", "region"]);
    let rows = writer.save("sales/").wait()?;
    println!("{rows} rows written");

    let words: Dataset<String> = session.parallelize(["the", "wheel"].map(String::from).to_vec());
    let stop_words = session.broadcast(HashSet::from(["a", "the"].map(String::from)))?;
    let dropped = session.accumulator::<i64>();
    let kept = words.filter_with((stop_words, dropped.clone()), |(stop_words, dropped), word| {
        let is_common = stop_words.contains(word);
        dropped.add(is_common.into());
        !is_common
    });
    println!("kept {:?}, dropped {}", kept.collect()?, dropped.value());

    session.register_function("initial", |name: String| name.chars().next().map(String::from))?;
    session.register_aggregate("product", 1.0, |all, x: f64| all * x, |a, b| a * b, |all| all)?;
    let query = "SELECT min(initial(region)), product(units) FROM 'sales.csv' WHERE units < 20";
    print_batches(&session.sql(query).wait()?.collect().wait()?)?;

    let points = session.parallelize(vec![Point { x: 3.0, y: 4.0 }]);
    let lengths = points.map_kernel::<f64>("values[0] * hypot(x, y)", &[2.0]);
    println!("lengths {:?}", lengths.collect()?);
    Ok(())
}
