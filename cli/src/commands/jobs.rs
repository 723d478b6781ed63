//! `pelton jobs`: lists, shows and kills the jobs of a cluster or a server.

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, UNIX_EPOCH};

use arrow::array::{
    ArrayRef, Float64Array, RecordBatch, StringArray, TimestampSecondArray, UInt64Array,
};
use clap::{Args, Subcommand};
use pelton::{Attempt, JobStatus, Session, StageStatus};

use crate::failure::{Failure, Result};
use crate::interrupt;
use crate::job::wrong_usage;
use crate::output::{Format, note};
use crate::page::Page;
use crate::settings_file::SettingsFile;

#[derive(Args)]
pub struct Arguments {
    #[command(subcommand)]
    action: Option<Action>,
    /// The scheduler [default: that of the settings file, or pelton://127.0.0.1:7077]
    #[arg(long, global = true, value_name = "pelton://HOST:PORT")]
    master: Option<String>,
    /// The cluster's certificates
    #[arg(long, global = true, value_name = "DIR")]
    tls: Option<PathBuf>,
    /// The page of a `pelton serve`, in place of a scheduler
    #[arg(long, global = true, value_name = "URL", conflicts_with_all = ["master", "tls"])]
    server: Option<String>,
    /// A file with the server's token
    #[arg(long, global = true, value_name = "FILE", requires = "server")]
    token_file: Option<PathBuf>,
    /// How to print
    #[arg(long, global = true, value_enum, default_value = "table")]
    format: Format,
}

#[derive(Subcommand)]
enum Action {
    /// List the running jobs and the latest that ended. This is the default
    List,
    /// Show each attempt at each task of a job
    Show { job: String },
    /// Stop a job on every worker
    Kill { job: String },
}

fn scheduler_of(arguments: &Arguments) -> Result<Session> {
    let saved = match arguments.master {
        Some(_) => SettingsFile::default(),
        None => SettingsFile::read()?,
    };
    let master = arguments.master.clone().or(saved.master);
    let master = master.as_deref().unwrap_or("pelton://127.0.0.1:7077");
    if !master.starts_with("pelton://") {
        return Err(Failure::Usage(
            "only a master of the form pelton://HOST:PORT keeps jobs".into(),
        ));
    }
    let mut builder = Session::builder().master(master);
    if let Some(folder) = arguments.tls.as_ref().or(saved.tls.as_ref()) {
        builder = builder.tls(folder);
    }
    builder.build().map_err(wrong_usage)
}

pub fn run(arguments: &Arguments) -> Result<()> {
    let page = arguments
        .server
        .as_deref()
        .map(|url| Page::new(url, arguments.token_file.as_deref()))
        .transpose()?;
    let jobs = || match &page {
        Some(page) => page.jobs(),
        None => {
            let session = scheduler_of(arguments)?;
            interrupt::run(&session, async { Ok(session.jobs().await?) })
        }
    };
    let columns = match arguments.action.as_ref().unwrap_or(&Action::List) {
        Action::List => list(&jobs()?),
        Action::Show { job: id } => {
            let job = jobs()?.into_iter().find(|job| job.id == *id);
            let job = job.ok_or_else(|| Failure::Job(format!("there is no job '{id}'")))?;
            describe(&job);
            attempts(&job)
        }
        Action::Kill { job } if let Some(page) = &page => return page.stop(job),
        Action::Kill { job } => {
            let session = scheduler_of(arguments)?;
            return interrupt::run(&session, async { Ok(session.kill_job(job).await?) });
        }
    };
    let rows = RecordBatch::try_from_iter(columns)
        .map_err(|cause| Failure::of("internal error", cause))?;
    let mut printer = arguments.format.printer(rows.schema_ref(), None);
    printer.batch(&rows)?;
    printer.finish()
}

type Columns = Vec<(&'static str, ArrayRef)>;

fn texts<T>(rows: &[T], cell: impl Fn(&T) -> Option<String>) -> ArrayRef {
    Arc::new(rows.iter().map(cell).collect::<StringArray>())
}

fn counts<T>(rows: &[T], cell: impl Fn(&T) -> u64) -> ArrayRef {
    Arc::new(UInt64Array::from_iter_values(rows.iter().map(cell)))
}

fn seconds<T>(rows: &[T], cell: impl Fn(&T) -> Duration) -> ArrayRef {
    Arc::new(Float64Array::from_iter_values(
        rows.iter().map(|row| cell(row).as_millis() as f64 / 1e3),
    ))
}

fn list(jobs: &[JobStatus]) -> Columns {
    let total = |of: fn(&StageStatus) -> usize| {
        counts(jobs, |job| job.stages.iter().map(of).sum::<usize>() as u64)
    };
    let started = jobs.iter().map(|job| job.started.duration_since(UNIX_EPOCH).unwrap_or_default());
    let started = TimestampSecondArray::from_iter_values(started.map(|time| time.as_secs() as i64));
    vec![
        ("job", texts(jobs, |job| Some(job.id.clone()))),
        ("state", texts(jobs, |job| Some(job.state.to_string()))),
        ("started", Arc::new(started.with_timezone_utc())),
        ("seconds", seconds(jobs, |job| job.elapsed)),
        ("stages", total(|_| 1)),
        ("tasks_done", total(StageStatus::tasks_done)),
        ("tasks", total(|stage| stage.tasks)),
        ("name", texts(jobs, |job| Some(Vec::from_iter(job.name.split_whitespace()).join(" ")))),
        ("error", texts(jobs, |job| job.error.clone())),
    ]
}

fn describe(job: &JobStatus) {
    let cause = job.error.as_ref().map_or(String::new(), |error| format!(": {error}"));
    note(format_args!("Job {}, {}{cause}", job.id, job.state));
    for (number, stage) in job.stages.iter().enumerate() {
        let inputs: Vec<_> =
            stage.inputs.iter().map(|input| format!(", reads stage {input}")).collect();
        let bytes: u64 = stage.counted().map(|attempt| attempt.bytes).sum();
        let (done, tasks, inputs) = (stage.tasks_done(), stage.tasks, inputs.concat());
        note(format_args!(
            "Stage {number}: {done} of {tasks} tasks done, {bytes} shuffle bytes{inputs}"
        ));
        stage.notes.iter().for_each(|text| note(format_args!("  {text}")));
    }
}

fn attempts(job: &JobStatus) -> Columns {
    let mut rows: Vec<(usize, usize, &Attempt)> = Vec::new();
    for (number, stage) in job.stages.iter().enumerate() {
        let mut tries = HashMap::new();
        for attempt in &stage.attempts {
            let nth = tries.entry(attempt.task).and_modify(|count| *count += 1).or_insert(1);
            rows.push((number, *nth, attempt));
        }
    }
    rows.sort_by_key(|&(stage, nth, attempt)| (stage, attempt.task, nth));
    vec![
        ("stage", counts(&rows, |row| row.0 as u64)),
        ("task", counts(&rows, |row| row.2.task as u64)),
        ("attempt", counts(&rows, |row| row.1 as u64)),
        ("worker", texts(&rows, |row| Some(row.2.worker.clone()))),
        ("state", texts(&rows, |row| Some(row.2.state.to_string()))),
        ("ran_on", texts(&rows, |row| Some(if row.2.on_gpu { "gpu" } else { "cpu" }.into()))),
        ("seconds", seconds(&rows, |row| row.2.elapsed)),
        ("rows", counts(&rows, |row| row.2.rows)),
        ("shuffle_bytes", counts(&rows, |row| row.2.bytes)),
        ("spilled_bytes", counts(&rows, |row| row.2.spilled_bytes)),
    ]
}
