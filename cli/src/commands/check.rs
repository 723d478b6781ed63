//! `pelton check`: says which statements of scripts could run, and runs none of them.

use std::cell::Cell;
use std::io::{Write, stdout};
use std::path::{Path, PathBuf};

use clap::Args;
use pelton::Session;

use crate::failure::{Failure, Result};
use crate::interrupt;
use crate::job::JobFlags;
use crate::script::{Preamble, Script};

const EXTENSIONS: [&str; 2] = ["sql", "hql"];

#[derive(Args)]
pub struct Arguments {
    /// Scripts, or folders in which to find all that end in .sql or .hql
    #[arg(required = true, value_name = "FILE")]
    paths: Vec<PathBuf>,
    #[command(flatten)]
    preamble: Preamble,
    #[command(flatten)]
    job: JobFlags,
}

#[derive(Default)]
struct Counts {
    running: Cell<usize>,
    refused: Cell<usize>,
    unchecked: Cell<usize>,
}

pub fn run(arguments: &Arguments) -> Result<()> {
    let (counts, mut files, mut has_device) = (Counts::default(), Vec::new(), false);
    arguments.paths.iter().try_for_each(|path| find_scripts(path, &mut files))?;
    for file in &files {
        let session = arguments.job.session()?;
        // However small its tables are here, a statement is planned for the device.
        has_device = session.device()?.is_some() && session.set("gpu.mode", "force").is_ok();
        arguments.preamble.prepare(&session)?;
        for script in arguments.preamble.scripts()? {
            script.run(&session, |text| {
                interrupt::run(&session, async { Ok(session.check(text).await.map(drop)?) })
            })?;
        }
        Script::open(file)?.each(&session, |statement| {
            report(&session, file, statement.line, &statement.text, &counts)
        })?;
    }
    let [running, refused, unchecked] =
        [counts.running, counts.refused, counts.unchecked].map(Cell::into_inner);
    writeln!(
        stdout(),
        "{running} can run, {refused} cannot, and {unchecked} need a table or a file that is not here"
    )?;
    if !has_device {
        writeln!(
            stdout(),
            "There is no GPU in use here, so what would stay off one was not checked"
        )?;
    }
    if refused == 0 {
        Ok(())
    } else {
        Err(Failure::Job(format!("{refused} of the statements cannot run")))
    }
}

fn find_scripts(path: &Path, found: &mut Vec<PathBuf>) -> Result<()> {
    for entry in walkdir::WalkDir::new(path).sort_by_file_name() {
        let entry = entry
            .map_err(|cause| Failure::Job(format!("cannot read {}: {cause}", path.display())))?;
        let is_script = entry
            .path()
            .extension()
            .is_some_and(|own| EXTENSIONS.iter().any(|known| own.eq_ignore_ascii_case(known)));
        if !entry.path().is_dir() && (is_script || entry.depth() == 0) {
            found.push(entry.into_path());
        }
    }
    Ok(())
}

fn report(session: &Session, file: &Path, line: usize, text: &str, counts: &Counts) -> Result<()> {
    let is_absent = |error: &pelton::Error| {
        error.kind() == pelton::ErrorKind::Input
            || error.to_string().contains("there is no table '")
    };
    let (count, verdict) = match interrupt::run(session, async { Ok(session.check(text).await) })? {
        Ok(reasons) if reasons.is_empty() => (&counts.running, "runs".into()),
        Ok(reasons) => {
            (&counts.running, format!("runs, in part off the GPU: {}", reasons.join("; ")))
        }
        Err(error) if is_absent(&error) => (&counts.unchecked, format!("not checked: {error}")),
        Err(error) => (&counts.refused, format!("cannot run: {error}")),
    };
    count.update(|old| old + 1);
    Ok(writeln!(stdout(), "{}:{line}: {}", file.display(), verdict.replace('\n', " "))?)
}
