//! The flags of every command that runs a job, and the session that they describe.

use clap::Args;
use pelton::{ErrorKind, GpuMode, Session};

use crate::failure::{Failure, Result};

#[derive(Args)]
#[command(next_help_heading = "Job")]
pub struct JobFlags {
    /// Where to run: `local` on every core, or `local[N]` on N threads
    #[arg(long, default_value = "local")]
    master: String,
    /// When to use the GPU: auto (where it pays), off, force (every supported operator) or strict
    /// (as force, and work left on the CPU is an error)
    #[arg(long, value_name = "MODE", default_value = "auto")]
    gpu: GpuMode,
    /// An index or part of a name from `pelton devices`
    #[arg(long)]
    device: Option<String>,
    /// The budget of host memory, such as 4G
    #[arg(long, value_name = "SIZE")]
    memory: Option<pelton::Bytes>,
    /// The budget of device memory, such as 512M
    #[arg(long, value_name = "SIZE")]
    gpu_memory: Option<pelton::Bytes>,
    /// Any setting, as with SET. Can be repeated
    #[arg(long, value_name = "KEY=VALUE", value_parser = parse_setting)]
    conf: Vec<(String, String)>,
}

impl JobFlags {
    pub fn session(&self) -> Result<Session> {
        let mut builder = Session::builder().master(&self.master).gpu(self.gpu);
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
        builder.build().map_err(|error| match error.kind() {
            ErrorKind::Setting => Failure::Usage(error.to_string()),
            _ => error.into(),
        })
    }
}

fn parse_setting(text: &str) -> std::result::Result<(String, String), &'static str> {
    let (key, value) = text.split_once('=').ok_or("write KEY=VALUE")?;
    Ok((key.trim().to_owned(), value.to_owned()))
}
