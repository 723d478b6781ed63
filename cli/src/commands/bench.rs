//! `pelton bench`: times a benchmark's queries, and checks the answers where they are published.

use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use arrow::array::RecordBatch;
use clap::{Args, Subcommand, value_parser};
use pelton::Session;

use crate::data_sets::{self, Scale};
use crate::failure::{Failure, Result};
use crate::interrupt;
use crate::job::JobFlags;
use crate::output::{Progress, note};
use crate::tpch;

#[derive(Subcommand)]
pub enum Benchmark {
    /// The 22 TPC-H queries: a first pass, then hot passes with other parameters
    Tpch(Arguments),
}

#[derive(Args)]
pub struct Arguments {
    /// The scale factor [default: that of --data, or 1]
    #[arg(long, value_name = "N")]
    scale: Option<Scale>,
    /// A folder from `pelton gen tpch`. Without it the data is made in a temporary folder
    #[arg(long, value_name = "DIR")]
    data: Option<PathBuf>,
    /// The queries to run, such as 1,6 [default: all]
    #[arg(long, value_name = "LIST", value_delimiter = ',', value_parser = value_parser!(u8).range(1..=22))]
    queries: Vec<u8>,
    /// The number of passes, the first one included
    #[arg(long, value_name = "N", default_value_t = 3, value_parser = value_parser!(u16).range(1..))]
    passes: u16,
    /// The seed of the hot passes' parameters
    #[arg(long, value_name = "N", default_value_t = 0)]
    seed: u64,
    /// Print the queries of this pass (0 is the first) and run nothing
    #[arg(long, value_name = "PASS")]
    print_sql: Option<u16>,
    #[command(flatten)]
    job: JobFlags,
}

/// What is known of one query.
struct Measurement {
    query: u8,
    first: Duration,
    hot: Option<Duration>,
    rows: usize,
    /// `None` where no answer is published. An error says how the answer differs.
    check: Option<std::result::Result<(), String>>,
}

pub fn run(benchmark: &Benchmark) -> Result<()> {
    let Benchmark::Tpch(arguments) = benchmark;
    let scale = arguments.scale()?;
    if let Some(pass) = arguments.print_sql {
        for query in arguments.queries() {
            let text = tpch::query(query, scale, arguments.seed, pass);
            writeln!(io::stdout(), "-- Q{query}\n{text};")?;
        }
        return Ok(());
    }
    let session = arguments.job.session()?;
    let Some(data) = &arguments.data else {
        let scratch = tempfile::tempdir()
            .map_err(|error| Failure::of("cannot make a temporary folder", error))?;
        note(format_args!("Generating TPC-H at scale {scale}"));
        data_sets::tpch(scale, scratch.path())?;
        return arguments.benchmark(&session, scale, scratch.path());
    };
    arguments.benchmark(&session, scale, data)
}

impl Arguments {
    fn queries(&self) -> Vec<u8> {
        (1..=22).filter(|query| self.queries.is_empty() || self.queries.contains(query)).collect()
    }

    fn scale(&self) -> Result<Scale> {
        let Some(data) = &self.data else { return Ok(self.scale.unwrap_or(Scale::ONE)) };
        let found = tpch::scale_of(data)?;
        match self.scale {
            Some(given) if tpch::suppliers(given) != tpch::suppliers(found) => Err(Failure::Usage(
                format!("--scale is {given}, but the data in {} has scale {found}", data.display()),
            )),
            given => Ok(given.unwrap_or(found)),
        }
    }

    fn benchmark(&self, session: &Session, scale: Scale, data: &Path) -> Result<()> {
        for table in tpch::TABLE_NAMES {
            let path = tpch::table_path(data, table)?;
            interrupt::run(session, async { Ok(session.register_path(table, &path).await?) })?;
        }
        let measurements = self.measure(session, scale)?;
        // Asking for the device any earlier would take its start-up out of the first pass.
        let device = session.device()?.map_or("none".to_owned(), |device| device.name);
        writeln!(io::stdout(), "TPC-H at scale {scale}, device: {device}")?;
        print(&measurements)?;
        let wrong: Vec<_> = measurements
            .iter()
            .filter_map(|m| Some(format!("Q{}: {}", m.query, m.check.as_ref()?.as_ref().err()?)))
            .collect();
        if wrong.is_empty() {
            return Ok(());
        }
        Err(Failure::Job(format!("answers differ from the published ones\n{}", wrong.join("\n"))))
    }

    fn measure(&self, session: &Session, scale: Scale) -> Result<Vec<Measurement>> {
        let timed = |query, pass| {
            let _progress = Progress::show(format_args!("Pass {pass}, Q{query}"));
            time(session, &tpch::query(query, scale, self.seed, pass))
                .map_err(|failure| failure.within(format_args!("Q{query} of pass {pass}")))
        };
        let mut measurements = Vec::new();
        for query in self.queries() {
            let (first, batches) = timed(query, 0)?;
            let rows = batches.iter().map(RecordBatch::num_rows).sum();
            let check = (scale == Scale::ONE).then(|| tpch::check_answer(query, &batches));
            measurements.push(Measurement { query, first, hot: None, rows, check });
        }
        for pass in 1..self.passes {
            for measurement in &mut measurements {
                let (elapsed, _) = timed(measurement.query, pass)?;
                measurement.hot = Some(measurement.hot.map_or(elapsed, |best| best.min(elapsed)));
            }
        }
        Ok(measurements)
    }
}

/// Times a query from its text to its last row.
fn time(session: &Session, text: &str) -> Result<(Duration, Vec<RecordBatch>)> {
    interrupt::run(session, async {
        let start = Instant::now();
        let batches = session.sql(text).await?.collect().await?;
        Ok((start.elapsed(), batches))
    })
}

fn print(measurements: &[Measurement]) -> io::Result<()> {
    let millis = |time: Option<Duration>| {
        time.map_or("-".to_owned(), |time| format!("{:.1}", time.as_secs_f64() * 1e3))
    };
    let mut out = io::stdout().lock();
    writeln!(out, "query {:>10} {:>10} {:>8}  answer", "first ms", "hot ms", "rows")?;
    for Measurement { query, first, hot, rows, check } in measurements {
        let answer = match check {
            None => "unchecked",
            Some(Ok(())) => "correct",
            Some(Err(_)) => "WRONG",
        };
        let (first, hot) = (millis(Some(*first)), millis(*hot));
        writeln!(out, "Q{query:<4} {first:>10} {hot:>10} {rows:>8}  {answer}")?;
    }
    let first = millis(Some(measurements.iter().map(|m| m.first).sum()));
    let hot = millis(measurements.iter().map(|m| m.hot).sum());
    writeln!(out, "sum   {first:>10} {hot:>10}")
}
