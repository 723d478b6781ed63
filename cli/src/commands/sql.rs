//! `pelton sql`: runs statements from arguments, files, standard input or a terminal.

use std::fs::File;
use std::io::{self, BufRead, BufReader, IsTerminal, Read, Write};
use std::path::PathBuf;
use std::time::Instant;

use arrow::array::{AsArray, RecordBatch};
use arrow::datatypes::UInt64Type;
use clap::{ArgMatches, Args};
use futures::TryStreamExt;
use pelton::{Session, Statement, StatementSplitter};

use crate::failure::{Failure, Result};
use crate::interrupt;
use crate::job::JobFlags;
use crate::output::{Format, note};

#[derive(Args)]
pub struct Arguments {
    /// Statements to run. -e and -f can be repeated, and run in the order given
    #[arg(short, long, value_name = "SQL", allow_hyphen_values = true)]
    execute: Vec<String>,
    /// A file of statements to run, or - for standard input
    #[arg(short, long)]
    file: Vec<PathBuf>,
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
}

pub fn run(arguments: &Arguments, matches: &ArgMatches) -> Result<()> {
    let scripts = scripts(arguments, matches)?;
    let runner = Runner { session: arguments.job.session()?, arguments };
    if !scripts.is_empty() {
        scripts.into_iter().try_for_each(|script| runner.script(script))
    } else if io::stdin().is_terminal() {
        runner.shell()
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
        let name = path.display().to_string();
        let script = if name == "-" {
            Script::standard_input()
        } else {
            let file = File::open(path).map_err(|error| unreadable(&name, error))?;
            Script { name, text: Box::new(file) }
        };
        scripts.push((position, script));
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
            self.statement(&statement.text).map_err(|failure| {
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

    /// Prompts for statements until the input ends. An error or Ctrl-C ends only the statement.
    fn shell(&self) -> Result<()> {
        interrupt::spare_process();
        note("End each statement with `;`. Ctrl-C stops a statement and Ctrl-D leaves.");
        let mut splitter = StatementSplitter::default();
        loop {
            let prompt = if splitter.is_empty() { "pelton> " } else { "     -> " };
            write!(io::stderr(), "{prompt}")?;
            let mut line = Vec::new();
            let read = io::stdin().lock().read_until(b'\n', &mut line);
            if interrupt::take() {
                splitter = StatementSplitter::default();
            }
            if read.map_err(|error| unreadable("the terminal", error))? == 0 {
                note("");
                return Ok(());
            }
            let Ok(line) = String::from_utf8(line) else {
                Failure::Job("the line is not UTF-8 text".into()).report();
                splitter = StatementSplitter::default();
                continue;
            };
            if splitter.is_empty() && is_farewell(&line) {
                return Ok(());
            }
            splitter.push(&line);
            while let Some(statement) = splitter.next_statement() {
                match self.statement(&statement.text) {
                    Ok(()) => {}
                    Err(Failure::ClosedPipe) => return Err(Failure::ClosedPipe),
                    Err(failure) => {
                        failure.report();
                        interrupt::take();
                        splitter = StatementSplitter::default();
                    }
                }
            }
        }
    }

    fn statement(&self, text: &str) -> Result<()> {
        let start = Instant::now();
        let (planned, finished) = interrupt::run(async {
            let frame = self.session.sql(text).await?;
            let schema = frame.schema();
            let is_query = frame.is_query();
            let mut batches = frame.stream().await?;
            let planned = start.elapsed();
            if is_query {
                let mut printer = self.arguments.format.printer(&schema);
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

fn is_farewell(line: &str) -> bool {
    let word = line.trim().trim_end_matches(';');
    ["exit", "quit", "\\q"].iter().any(|farewell| word.eq_ignore_ascii_case(farewell))
}

/// `COPY` and `INSERT` give the number of rows that they wrote.
fn note_row_count(batch: &RecordBatch) {
    let counts = batch.column_by_name("count").and_then(|c| c.as_primitive_opt::<UInt64Type>());
    for count in counts.into_iter().flatten().flatten() {
        note(format_args!("{count} {}", if count == 1 { "row" } else { "rows" }));
    }
}
