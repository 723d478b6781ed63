//! `pelton scheduler`, `pelton worker` and `pelton certificates`.

use std::io;
use std::path::PathBuf;

use clap::Args;
use pelton::Session;
use pelton::daemon::{Security, Worker, make_certificates, start_scheduler};
use signal_hook::consts::SIGTERM;
use signal_hook::iterator::Signals;

use crate::allocator;
use crate::failure::{self, Failure, Result};
use crate::job::{MachineFlags, wrong_usage};
use crate::output::note;
use crate::settings_file::SettingsFile;

#[derive(Args)]
#[command(next_help_heading = "Security")]
struct SecurityFlags {
    /// Use mutual TLS, with a folder from `pelton certificates`
    #[arg(long, value_name = "DIR")]
    tls: Option<PathBuf>,
    /// Without TLS, listen on other addresses than loopback, and serve other users
    #[arg(long, conflicts_with = "tls")]
    insecure: bool,
}

impl SecurityFlags {
    fn security(&self) -> Security {
        Security { tls: self.tls.clone(), insecure: self.insecure, allow_user_code: false }
    }
}

#[derive(Args)]
pub struct SchedulerArguments {
    /// The address for workers and clients
    #[arg(long, value_name = "HOST:PORT", default_value = "127.0.0.1:7077")]
    listen: String,
    /// The file in which ended jobs outlast it [default: pelton/scheduler-HOST-PORT.jsonl under
    /// $XDG_STATE_HOME or ~/.local/state, unless the port is 0]
    #[arg(long, value_name = "FILE")]
    history: Option<PathBuf>,
    #[command(flatten)]
    security: SecurityFlags,
}

#[derive(Args)]
pub struct WorkerArguments {
    /// The scheduler, or several with commas between them
    #[arg(long, value_name = "pelton://HOST:PORT")]
    master: String,
    /// The address for other workers and clients [default: a free port on the address that reaches
    /// the scheduler]
    #[arg(long, value_name = "HOST:PORT")]
    listen: Option<String>,
    /// How many threads run tasks [default: one for each core]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u16).range(1..=4096))]
    threads: Option<u16>,
    /// Run jobs' programs, commands and kernels even on a network without TLS
    #[arg(long)]
    allow_user_code: bool,
    /// How `local-cluster` keeps its workers from outliving it
    #[arg(long, hide = true)]
    until_input_closes: bool,
    #[command(flatten)]
    machine: MachineFlags,
    #[command(flatten)]
    security: SecurityFlags,
}

#[derive(Args)]
pub struct CertificateArguments {
    /// The folder to write them to. Copy it to each machine, and keep it secret
    #[arg(long, value_name = "DIR")]
    output: PathBuf,
}

pub fn scheduler(arguments: &SchedulerArguments) -> Result<()> {
    let mut terminations = terminations()?;
    let history = arguments.history.clone().or_else(|| default_history(&arguments.listen));
    let scheduler =
        start_scheduler(&arguments.listen, &arguments.security.security(), history.as_deref());
    let scheduler = scheduler.map_err(wrong_usage)?;
    note(format_args!("Scheduler at pelton://{}", scheduler.address()));
    terminations.forever().next();
    Ok(())
}

/// Machines can share a home, so the name has the whole address. A home may also be closed to writing.
fn default_history(listen: &str) -> Option<PathBuf> {
    let folder = dirs::state_dir().filter(|_| !listen.ends_with(":0"))?.join("pelton");
    let name = listen.replace(|sign: char| !sign.is_alphanumeric() && sign != '.', "-");
    let made = std::fs::create_dir_all(&folder).inspect_err(|cause| {
        note(format_args!(
            "warning: no history is kept, since {} cannot be made: {cause}",
            folder.display()
        ));
    });
    made.ok().map(|()| folder.join(format!("scheduler-{name}.jsonl")))
}

pub fn worker(arguments: &WorkerArguments) -> Result<()> {
    let WorkerArguments { master, listen, threads, until_input_closes, machine, .. } = arguments;
    if *until_input_closes {
        std::thread::spawn(|| {
            io::copy(&mut io::stdin(), &mut io::sink()).ok();
            failure::exit(Ok(()))
        });
    }
    let mut terminations = terminations()?;
    let threads = threads.map_or("local".into(), |threads| format!("local[{threads}]"));
    let session = machine
        .add_to(Session::builder(), &SettingsFile::read()?)
        .master(&threads)
        .build()
        .map_err(wrong_usage)?;
    allocator::follow_budget(&session);
    let security =
        Security { allow_user_code: arguments.allow_user_code, ..arguments.security.security() };
    let worker = Worker::new(session, master, listen.as_deref(), &security);
    let worker = worker.map_err(wrong_usage)?;
    if !until_input_closes {
        note(format_args!("Worker at {}", worker.describe()));
    }
    let draining = worker.clone();
    std::thread::spawn(move || {
        terminations.forever().next();
        note("Draining: the worker ends when no running job needs it");
        draining.drain();
    });
    Ok(worker.run()?)
}

pub fn certificates(arguments: &CertificateArguments) -> Result<()> {
    make_certificates(&arguments.output)?;
    note(format_args!("Give every daemon and client: --tls {}", arguments.output.display()));
    Ok(())
}

pub(super) fn terminations() -> Result<Signals> {
    Signals::new([SIGTERM]).map_err(|cause| Failure::of("cannot listen for SIGTERM", cause))
}
