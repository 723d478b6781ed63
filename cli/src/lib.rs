//! The `pelton` command: arguments in, text out. It is a library so that the Python module can hold it too.

mod allocator;
mod commands;
mod data_sets;
mod driver;
mod failure;
mod interrupt;
mod job;
mod output;
mod page;
mod script;
mod settings_file;
mod shell;
mod tpch;

use std::ffi::OsString;
use std::io::Write;
use std::path::PathBuf;
use std::sync::OnceLock;

use clap::{ArgMatches, CommandFactory, FromArgMatches, Parser, Subcommand};
use tracing::Level;

pub use crate::allocator::follow_budget;
use crate::commands::{
    bench, check, daemons, devices, generate, jobs, mapreduce, serve, sql, submit,
};
use crate::failure::Result;

/// A SQL and dataflow engine that runs its heavy stages on any GPU
#[derive(Parser)]
#[command(name = "pelton", version)]
struct Arguments {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Run SQL statements. Without -e or -f they come from standard input
    Sql(sql::Arguments),
    /// Say which statements of scripts could run, without running them
    Check(check::Arguments),
    /// Run a Rust program's closures with these settings
    Submit(submit::Arguments),
    /// Run a Hadoop Streaming job
    Mapreduce(Box<mapreduce::Arguments>),
    /// List the OpenCL devices, and say which one `--gpu auto` would use
    Devices,
    /// Generate a data set
    #[command(subcommand)]
    Gen(generate::DataSet),
    /// Run a benchmark
    #[command(subcommand)]
    Bench(bench::Benchmark),
    /// Serve Arrow Flight SQL and the web page
    Serve(serve::Arguments),
    /// Run a cluster's scheduler
    Scheduler(daemons::SchedulerArguments),
    /// Run a cluster's worker
    Worker(daemons::WorkerArguments),
    /// List, show or kill a cluster's jobs
    Jobs(jobs::Arguments),
    /// Make the certificates for a cluster
    Certificates(daemons::CertificateArguments),
    /// Print the script that completes these commands in a shell
    Completions { shell: clap_complete::Shell },
    /// Compile kernels for the process that started this one
    #[command(hide = true)]
    CompileKernels { device: usize },
}

/// The executable that starts workers and compilers.
static PROGRAM: OnceLock<PathBuf> = OnceLock::new();

/// Runs a command line, and ends the process. `program` must do the same when it is started.
pub fn main(program: Option<PathBuf>, line: Vec<OsString>) -> ! {
    program.into_iter().for_each(|own| _ = PROGRAM.set(own));
    let line = mapreduce::respell(line);
    let line = line.unwrap_or_else(|failure| failure::exit(Err(failure)));
    let matches = Arguments::command().get_matches_from(line);
    let arguments = Arguments::from_arg_matches(&matches).unwrap_or_else(|error| error.exit());
    if matches!(arguments.command, Command::Sql(_) | Command::Bench(_)) {
        driver::speed_up();
    }
    let tells_of_workers = matches!(arguments.command, Command::Scheduler(_));
    output::show_events(if tells_of_workers { Level::INFO } else { Level::WARN });
    let outcome = failure::without_panics(|| run(arguments.command, &matches));
    pelton::wait_for_writes(interrupt::TIME_TO_CLEAN_UP);
    let flushed = std::io::stdout().flush().map_err(Into::into);
    failure::exit(outcome.and(flushed))
}

fn run(command: Command, matches: &ArgMatches) -> Result<()> {
    interrupt::watch()?;
    match command {
        Command::Sql(arguments) => {
            sql::run(&arguments, matches.subcommand_matches("sql").unwrap_or(matches))
        }
        Command::Check(arguments) => check::run(&arguments),
        Command::Submit(arguments) => submit::run(&arguments),
        Command::Mapreduce(arguments) => mapreduce::run(*arguments),
        Command::Devices => devices::run(),
        Command::Gen(data_set) => generate::run(&data_set),
        Command::Bench(benchmark) => bench::run(&benchmark),
        Command::Serve(arguments) => serve::run(&arguments),
        Command::Scheduler(arguments) => daemons::scheduler(&arguments),
        Command::Worker(arguments) => daemons::worker(&arguments),
        Command::Jobs(arguments) => jobs::run(&arguments),
        Command::Certificates(arguments) => daemons::certificates(&arguments),
        Command::CompileKernels { device } => driver::compile_kernels(device),
        Command::Completions { shell } => {
            // The generator panics at a closed pipe.
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Arguments::command(), "pelton", &mut script);
            Ok(std::io::stdout().write_all(&script)?)
        }
    }
}
