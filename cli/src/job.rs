//! The flags of every command that runs a job, and the session that they describe.

use std::io::{self, IsTerminal};
use std::path::PathBuf;

use clap::Args;
use pelton::daemon::Bytes;
use pelton::{ErrorKind, GpuMode, Session, SessionBuilder};

use crate::allocator;
use crate::failure::{Failure, Result};
use crate::settings_file::SettingsFile;

#[derive(Args)]
#[command(next_help_heading = "Job")]
pub struct JobFlags {
    /// Where to run: `local` on every core, `local[N]` on N threads, `local-cluster[N]` on N worker
    /// processes, or `pelton://HOST:PORT` on a cluster [default: local]
    #[arg(long)]
    master: Option<String>,
    /// The cluster's certificates, from `pelton certificates`
    #[arg(long, value_name = "DIR")]
    tls: Option<PathBuf>,
    #[command(flatten)]
    machine: MachineFlags,
}

/// Those that a worker takes too.
#[derive(Args)]
pub struct MachineFlags {
    /// When to use the GPU: auto (where it pays), off, force (every supported operator) or strict
    /// (as force, and work left on the CPU is an error) [default: auto]
    #[arg(long, value_name = "MODE")]
    gpu: Option<GpuMode>,
    /// An index or part of a name from `pelton devices`
    #[arg(long)]
    device: Option<String>,
    /// The budget of host memory, such as 4G
    #[arg(long, value_name = "SIZE")]
    memory: Option<Bytes>,
    /// The budget of device memory, such as 512M
    #[arg(long, value_name = "SIZE")]
    gpu_memory: Option<Bytes>,
    /// Any setting, as with SET. Can be repeated
    #[arg(long, value_name = "KEY=VALUE", value_parser = parse_setting)]
    conf: Vec<(String, String)>,
}

impl JobFlags {
    pub fn session(&self) -> Result<Session> {
        // This process ends without the exit handlers, which can crash while a driver is at work.
        let builder = self.add_to(Session::builder().set("gpu.start_early", "true"))?;
        builder.build().inspect(allocator::follow_budget).map_err(wrong_usage)
    }

    pub fn add_to(&self, builder: SessionBuilder) -> Result<SessionBuilder> {
        let saved = SettingsFile::read()?;
        let mut builder = self.machine.add_to(builder, &saved);
        if let Some(master) = self.master.as_ref().or(saved.master.as_ref()) {
            builder = builder.master(master);
        }
        // The saved certificates belong to the saved cluster.
        let saved_tls = saved.tls.as_ref().filter(|_| self.master.is_none());
        if let Some(folder) = self.tls.as_ref().or(saved_tls) {
            builder = builder.tls(folder);
        }
        if let Some(program) = crate::PROGRAM.get() {
            builder = builder.worker_program(program);
        }
        Ok(builder)
    }
}

impl MachineFlags {
    pub fn add_to(&self, mut builder: SessionBuilder, saved: &SettingsFile) -> SessionBuilder {
        if io::stderr().is_terminal() {
            builder = builder.set("display.progress", "true");
        }
        for (key, value) in &saved.settings {
            builder = builder.set(key, value);
        }
        if let Some(mode) = self.gpu {
            builder = builder.gpu(mode);
        }
        if let Some(device) = &self.device {
            builder = builder.device(device);
        }
        if let Some(memory) = self.memory {
            builder = builder.memory(memory.0);
        }
        if let Some(memory) = self.gpu_memory {
            builder = builder.gpu_memory(memory.0);
        }
        for (key, value) in &self.conf {
            builder = builder.set(key, value);
        }
        builder
    }
}

/// For errors at the start, when a wrong setting can only have come from a flag or the settings file.
pub fn wrong_usage(error: pelton::Error) -> Failure {
    match error.kind() {
        ErrorKind::Setting => Failure::Usage(error.to_string()),
        _ => error.into(),
    }
}

pub fn parse_setting(text: &str) -> std::result::Result<(String, String), &'static str> {
    let (key, value) = text.split_once('=').ok_or("write KEY=VALUE")?;
    Ok((key.trim().to_owned(), value.to_owned()))
}
