//! `pelton sql`: runs statements from arguments, files, standard input or a terminal.

use std::io::{self, IsTerminal};
use std::path::PathBuf;
use std::time::Instant;

use arrow::array::{AsArray, RecordBatch};
use arrow::datatypes::UInt64Type;
use clap::{ArgMatches, Args};
use futures::TryStreamExt;
use pelton::Session;

use crate::failure::{Failure, Result};
use crate::job::JobFlags;
use crate::output::{Format, note};
use crate::script::{Preamble, Script};
use crate::{allocator, interrupt, shell};

#[derive(Args)]
pub struct Arguments {
    /// Statements to run. -e and -f can be repeated, and run in the order given
    #[arg(short, long, value_name = "SQL", allow_hyphen_values = true)]
    execute: Vec<String>,
    /// A file of statements to run, or - for standard input
    #[arg(short, long)]
    file: Vec<PathBuf>,
    #[command(flatten)]
    preamble: Preamble,
    /// How to print results
    #[arg(long, value_enum, default_value_t = Format::Table)]
    format: Format,
    /// Write each statement's time to standard error
    #[arg(long)]
    timing: bool,
    #[command(flatten)]
    job: JobFlags,
}

pub fn run(arguments: &Arguments, matches: &ArgMatches) -> Result<()> {
    let scripts = scripts(arguments, matches)?;
    let first = arguments.preamble.scripts()?;
    let runner = Runner { session: arguments.job.session()?, arguments };
    arguments.preamble.prepare(&runner.session)?;
    first.into_iter().try_for_each(|script| runner.script(script))?;
    if !scripts.is_empty() {
        scripts.into_iter().try_for_each(|script| runner.script(script))
    } else if io::stdin().is_terminal() {
        shell::run(&runner.session, |text, width| runner.statement(text, width))
    } else {
        runner.script(Script::standard_input())
    }
}

/// Opens every script first, so that a mistyped name is found before any statement has an effect.
fn scripts<'a>(arguments: &'a Arguments, matches: &ArgMatches) -> Result<Vec<Script<'a>>> {
    let positions = |flag| matches.indices_of(flag).into_iter().flatten();
    let mut scripts = Vec::new();
    for (position, text) in positions("execute").zip(&arguments.execute) {
        scripts.push((position, Script::of("-e", text)));
    }
    for (position, path) in positions("file").zip(&arguments.file) {
        scripts.push((position, Script::open(path)?));
    }
    scripts.sort_by_key(|&(position, _)| position);
    Ok(scripts.into_iter().map(|(_, script)| script).collect())
}

struct Runner<'a> {
    session: Session,
    arguments: &'a Arguments,
}

impl Runner<'_> {
    fn script(&self, script: Script) -> Result<()> {
        script.run(&self.session, |text| self.statement(text, None))
    }

    fn statement(&self, text: &str, width: Option<usize>) -> Result<()> {
        let start = Instant::now();
        let (planned, finished) = interrupt::run(&self.session, async {
            let frame =
                self.session.sql(text).await.map_err(|error| Failure::within_sql(&error, text))?;
            let schema = frame.schema();
            let is_query = frame.is_query();
            let mut batches = frame.stream_as_of(start).await?;
            let planned = start.elapsed();
            if is_query {
                let mut printer = self.arguments.format.printer(&schema, width);
                while let Some(batch) = batches.try_next().await? {
                    printer.batch(&batch)?;
                    // A query that outruns its reader never leaves this loop to wait.
                    interrupt::check()?;
                }
                printer.finish()?;
            } else {
                while let Some(batch) = batches.try_next().await? {
                    note_row_count(&batch);
                }
                allocator::follow_budget(&self.session);
            }
            Ok((planned.as_secs_f64(), start.elapsed().as_secs_f64()))
        })?;
        tracing::info!("planned in {planned:.6} s, finished in {finished:.6} s");
        if self.arguments.timing {
            note(format_args!("Time: {finished:.3} s"));
        }
        Ok(())
    }
}

/// `COPY` and `INSERT` give the number of rows that they wrote.
fn note_row_count(batch: &RecordBatch) {
    let counts = batch.column_by_name("count").and_then(|c| c.as_primitive_opt::<UInt64Type>());
    for count in counts.into_iter().flatten().flatten() {
        note(format_args!("{count} {}", if count == 1 { "row" } else { "rows" }));
    }
}
