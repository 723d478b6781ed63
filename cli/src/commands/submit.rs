//! `pelton submit`.

use std::ffi::OsString;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use clap::Args;
use pelton::Session;

use crate::failure::{Failure, Result};
use crate::job::{JobFlags, wrong_usage};

#[derive(Args)]
pub struct Arguments {
    /// A Rust program whose `main` starts with `pelton::init()`
    program: PathBuf,
    /// The program's own arguments
    #[arg(last = true, value_name = "ARGS")]
    arguments: Vec<OsString>,
    #[command(flatten)]
    job: JobFlags,
}

/// This process becomes the program, so signals and the exit status are the program's own.
pub fn run(Arguments { program, arguments, job }: &Arguments) -> Result<()> {
    let (variable, settings) = job.add_to(Session::builder())?.for_submit().map_err(wrong_usage)?;
    let path = if program.is_file() { Path::new(".").join(program) } else { program.clone() };
    let cause = Command::new(path).args(arguments).env(variable, settings).exec();
    Err(Failure::of(format_args!("cannot run '{}'", program.display()), cause))
}
