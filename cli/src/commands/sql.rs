//! `pelton sql`: runs statements from arguments, files, standard input or a terminal.

use std::fs::File;
use std::io::{self, BufRead, BufReader, IsTerminal, Read};
use std::path::{Path, PathBuf};
use std::time::Instant;

use arrow::array::{AsArray, RecordBatch};
use arrow::datatypes::UInt64Type;
use clap::{ArgMatches, Args};
use futures::TryStreamExt;
use pelton::{Session, Statement, StatementSplitter};

use crate::failure::{Failure, Result};
use crate::job::JobFlags;
use crate::output::{Format, note};
use crate::{interrupt, shell};

#[derive(Args)]
pub struct Arguments {
    /// Statements to run. -e and -f can be repeated, and run in the order given
    #[arg(short, long, value_name = "SQL", allow_hyphen_values = true)]
    execute: Vec<String>,
    /// A file of statements to run, or - for standard input
    #[arg(short, long)]
    file: Vec<PathBuf>,
    /// A file of statements to run before all others, such as tables' definitions. Can be repeated
    #[arg(long, value_name = "FILE")]
    init: Vec<PathBuf>,
    /// How to print results
    #[arg(long, value_enum, default_value_t = Format::Table)]
    format: Format,
    /// Write each statement's time to standard error
    #[arg(long)]
    timing: bool,
    #[command(flatten)]
    job: JobFlags,
}

/// A source of statements.
struct Script<'a> {
    name: String,
    text: Box<dyn Read + 'a>,
}

impl Script<'_> {
    fn standard_input() -> Self {
        Self { name: "standard input".into(), text: Box::new(io::stdin()) }
    }

    fn open(path: &Path) -> Result<Self> {
        let name = path.display().to_string();
        if name == "-" {
            return Ok(Self::standard_input());
        }
        let file = File::open(path).map_err(|error| unreadable(&name, error))?;
        Ok(Self { name, text: Box::new(file) })
    }
}

pub fn run(arguments: &Arguments, matches: &ArgMatches) -> Result<()> {
    let scripts = scripts(arguments, matches)?;
    let first: Vec<_> =
        arguments.init.iter().map(|path| Script::open(path)).collect::<Result<_>>()?;
    let runner = Runner { session: arguments.job.session()?, arguments };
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
        scripts.push((position, Script { name: "-e".into(), text: Box::new(text.as_bytes()) }));
    }
    for (position, path) in positions("file").zip(&arguments.file) {
        scripts.push((position, Script::open(path)?));
    }
    scripts.sort_by_key(|&(position, _)| position);
    Ok(scripts.into_iter().map(|(_, script)| script).collect())
}

fn unreadable(name: &str, error: io::Error) -> Failure {
    Failure::of(format_args!("cannot read {name}"), error)
}

struct Runner<'a> {
    session: Session,
    arguments: &'a Arguments,
}

impl Runner<'_> {
    /// Runs each statement as soon as its `;` has been read. The first error ends the run.
    fn script(&self, script: Script) -> Result<()> {
        let run = |statement: Statement| {
            self.statement(&statement.text, None).map_err(|failure| {
                failure
                    .within(format_args!("statement at line {} of {}", statement.line, script.name))
            })
        };
        let mut reader = BufReader::new(script.text);
        let mut splitter = StatementSplitter::default();
        let mut piece = Vec::new();
        let mut at_start = true;
        loop {
            // No byte of a longer UTF-8 character equals `;`, so each piece is whole text.
            piece.clear();
            reader.read_until(b';', &mut piece).map_err(|error| unreadable(&script.name, error))?;
            interrupt::check()?;
            if piece.is_empty() {
                return splitter.finish().into_iter().try_for_each(run);
            }
            let text = str::from_utf8(&piece)
                .map_err(|_| Failure::Job(format!("{} is not UTF-8 text", script.name)))?;
            splitter.push(if at_start { text.trim_start_matches('\u{feff}') } else { text });
            at_start = false;
            while let Some(statement) = splitter.next_statement() {
                run(statement)?;
            }
        }
    }

    fn statement(&self, text: &str, width: Option<usize>) -> Result<()> {
        let start = Instant::now();
        let (planned, finished) = interrupt::run(async {
            let frame = self.session.sql(text).await?;
            let schema = frame.schema();
            let is_query = frame.is_query();
            let mut batches = frame.stream().await?;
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
