//! Prices call options by Black and Scholes, with one formula in OpenCL C and in Rust:
//! `pelton submit option_pricing -- FOLDER ROWS`. The options are written to the folder if it is new.

use std::time::Instant;

use pelton::{Session, Wait};

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

const RATE: f64 = 0.02;

const IN_OPENCL: &str = "
CREATE FUNCTION price_in_opencl(spot DOUBLE, strike DOUBLE, years DOUBLE, sigma DOUBLE, rate DOUBLE)
RETURNS DOUBLE LANGUAGE OPENCL AS $$
    double spread = sigma * sqrt(years);
    double d = (log(spot / strike) + (rate + sigma * sigma / 2) * years) / spread;
    double normal[2] = {d, d - spread};
    for (int at = 0; at < 2; at++) {
        double x = normal[at], k = 1 / (1 + 0.2316419 * fabs(x));
        double series = k * (0.31938153 + k * (-0.356563782 + k * (1.781477937
            + k * (-1.821255978 + k * 1.330274429))));
        double tail = 0.3989422804014327 * exp(-x * x / 2) * series;
        normal[at] = x > 0 ? 1 - tail : tail;
    }
    return spot * normal[0] - strike * exp(-rate * years) * normal[1];
$$";

/// The normal distribution, by formula 26.2.17 of Abramowitz and Stegun.
fn normal(x: f64) -> f64 {
    let k = 1.0 / (1.0 + 0.2316419 * x.abs());
    let terms = [1.330274429, -1.821255978, 1.781477937, -0.356563782, 0.31938153];
    let series = terms.iter().fold(0.0, |sum, term| (sum + term) * k);
    let tail = 0.3989422804014327 * (-x * x / 2.0).exp() * series;
    if x > 0.0 { 1.0 - tail } else { tail }
}

fn price((spot, strike, years, sigma, rate): (f64, f64, f64, f64, f64)) -> f64 {
    let spread = sigma * years.sqrt();
    let d = ((spot / strike).ln() + (rate + sigma * sigma / 2.0) * years) / spread;
    spot * normal(d) - strike * (-rate * years).exp() * normal(d - spread)
}

/// Prints the mean price, and the best time of some more runs at other rates.
fn measure(session: &Session, function: &str, table: &str) -> pelton::Result<()> {
    let mean = |rate: f64| {
        let query =
            format!("SELECT avg({function}(spot, strike, years, sigma, {rate})) FROM {table}");
        session.sql(&query).wait()?.to_dataset::<f64>().collect()
    };
    let (answer, mut best) = (mean(RATE)?[0], f64::INFINITY);
    for pass in 1..=5 {
        let start = Instant::now();
        mean(RATE + f64::from(pass) / 128.0)?;
        best = best.min(start.elapsed().as_secs_f64());
    }
    println!("{function} {answer:.6} in {:.1} ms", best * 1000.0);
    Ok(())
}

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let session = pelton::init()?;
    let [_, folder, rows] = &Vec::from_iter(std::env::args())[..] else {
        return Err("usage: option_pricing FOLDER ROWS".into());
    };
    let options = format!(
        "SELECT 42e0 + value % 1009 / 50e0 AS spot, 40e0 + value % 997 / 40e0 AS strike,
            0.5e0 + value % 101 / 50e0 AS years, 0.2e0 + value % 53 / 200e0 AS sigma FROM range({})",
        rows.parse::<u64>()?
    );
    session.sql(&options).wait()?.write().mode(pelton::WriteMode::Ignore).save(folder).wait()?;
    session.register_path("options", folder).wait()?;
    session.sql(IN_OPENCL).wait()?;
    measure(&session, "price_in_opencl", "options")?;

    // The device has the files' columns cached, so the CPU gets them in memory too.
    session.register_function("price_in_rust", price)?;
    session.set("gpu.mode", "off")?;
    session.sql("CREATE TABLE in_memory AS SELECT * FROM options").wait()?;
    Ok(measure(&session, "price_in_rust", "in_memory")?)
}
