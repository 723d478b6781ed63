//! The settings that several crates read.

use std::fmt;
use std::str::FromStr;

use datafusion::common::extensions_options;
use datafusion::config::{ConfigExtension, ConfigOptions};

/// A number of bytes, written as `512M` or `4G`. The units are powers of 1024.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Bytes(pub u64);

impl FromStr for Bytes {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        parse_size::Config::new()
            .with_binary()
            .parse_size(text.trim())
            .ok()
            .filter(|&bytes| bytes > 0)
            .map(Self)
            .ok_or_else(|| format!("'{text}' is no size: write one such as 512M or 4G"))
    }
}

impl fmt::Display for Bytes {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

/// Lets a type that parses from text be the value of a setting.
#[macro_export]
macro_rules! parsed_setting {
    ($($type:ty),*) => {$(
        impl datafusion::config::ConfigField for $type {
            fn visit<V: datafusion::config::Visit>(&self, visitor: &mut V, key: &str, description: &'static str) {
                visitor.some(key, self, description);
            }

            fn set(&mut self, _key: &str, value: &str) -> datafusion::common::Result<()> {
                *self = value.parse().map_err(|cause| datafusion::common::config_datafusion_err!("{cause}"))?;
                Ok(())
            }
        }
    )*};
}

/// How rows travel from one worker to another.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Transport {
    /// Through shared memory where that can be done, and otherwise by Arrow Flight.
    Auto,
    Flight,
    Ucx,
}

impl FromStr for Transport {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        [Self::Auto, Self::Flight, Self::Ucx]
            .into_iter()
            .find(|own| own.to_string().eq_ignore_ascii_case(text))
            .ok_or_else(|| format!("'{text}' is no transport: use auto, flight or ucx"))
    }
}

impl fmt::Display for Transport {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&format!("{self:?}").to_lowercase())
    }
}

parsed_setting!(Bytes, Transport);

extensions_options! {
    /// The `sql.*` settings.
    pub struct SqlOptions {
        /// Whose meaning counts where they differ: pelton or spark.
        pub dialect: String, default = "pelton".into()
    }
}

impl ConfigExtension for SqlOptions {
    const PREFIX: &'static str = "sql";
}

pub fn is_spark_dialect(config: &ConfigOptions) -> bool {
    config.extensions.get::<SqlOptions>().is_some_and(|options| options.dialect == "spark")
}

pub const UTC: &str = "+00:00";

/// The session's zone.
pub fn session_zone(options: &ConfigOptions) -> &str {
    options.execution.time_zone.as_deref().unwrap_or(UTC)
}

extensions_options! {
    /// How a query is divided. What is not set follows from the workers that there are.
    pub struct ClusterOptions {
        /// A statement waits up to a minute for so many workers to have joined.
        pub min_workers: usize, default = 0
        /// How many tasks a stage is divided into.
        pub tasks: Option<usize>, default = None
        /// How many threads a task uses.
        pub task_threads: Option<usize>, default = None
        /// A part of a query that reads fewer bytes than this is not divided.
        pub single_task_bytes: Option<Bytes>, default = None
        /// Each task reads a join's other tables whole, in place of a shuffle, if they have fewer bytes than this.
        pub repeated_bytes: Option<Bytes>, default = None
        /// How a worker fetches rows: auto, flight or ucx.
        pub transport: Transport, default = Transport::Auto
        /// Whether a worker may use UCX, which neither encrypts rows nor checks who connects.
        pub allow_unencrypted: bool, default = false
        /// Try a slow task of a query on an idle worker too.
        pub speculation: bool, default = true
        /// Let the real sizes and keys of a stage's rows decide what later stages read.
        pub adaptive: bool, default = true
        /// How many seconds a session waits for a scheduler that it has lost. It is read when the session starts.
        pub scheduler_wait: u64, default = 60
    }
}

impl ConfigExtension for ClusterOptions {
    const PREFIX: &'static str = "cluster";
}

impl ClusterOptions {
    pub fn of(config: &ConfigOptions) -> Self {
        config.extensions.get::<Self>().cloned().unwrap_or_default()
    }
}

/// Says that a plan is made only to be shown. Its state carries this.
pub struct OnlyExplains;
