//! The `gpu.*` settings.

use std::fmt;
use std::str::FromStr;

use datafusion::common::config::{ConfigExtension, ConfigOptions};
use datafusion::common::{Result, extensions_options};
use pelton_base::options::Bytes;

/// When work goes to the GPU.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum GpuMode {
    /// Where it pays. Never on a CPU OpenCL device.
    #[default]
    Auto,
    /// Never.
    Off,
    /// Every supported operator, however small. Having no device is an error.
    Force,
    /// As `Force`, and computation that would stay on the CPU is an error that gives the reason.
    Strict,
}

impl FromStr for GpuMode {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        [Self::Auto, Self::Off, Self::Force, Self::Strict]
            .into_iter()
            .find(|mode| mode.to_string().eq_ignore_ascii_case(text))
            .ok_or_else(|| format!("'{text}' is no GPU mode: use auto, off, force or strict"))
    }
}

impl fmt::Display for GpuMode {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Auto => "auto",
            Self::Off => "off",
            Self::Force => "force",
            Self::Strict => "strict",
        })
    }
}

pelton_base::parsed_setting!(GpuMode);

extensions_options! {
    /// How a session uses the GPU.
    pub struct GpuOptions {
        /// When work goes to the GPU: auto, off, force or strict.
        pub mode: GpuMode, default = GpuMode::Auto
        /// The device's index, or part of its name.
        pub device: Option<String>, default = None
        /// The device memory that cached columns and running queries share.
        pub memory: Option<Bytes>, default = None
        /// Unless a device is chosen, all GPUs share a table of which a query reads so many bytes.
        pub spread_bytes: Bytes, default = Bytes(4 << 30)
        /// The host memory that keeps the encoded columns of tables that do not fit the device.
        pub host_cache: Bytes, default = Bytes(4 << 30)
        /// Whether a query goes on on the CPU when the device fails or refuses it as it runs.
        pub fallback: bool, default = true
        /// Whether the device decodes Parquet. By default a GPU does, for a table of 64 MiB or more.
        pub decode_parquet: Option<bool>, default = None
        /// Whether a GPU starts as soon as a large table is opened.
        pub start_early: bool, default = false
        /// Whether kernels are interpreted. By default they are until they have been compiled.
        pub interpret: Option<bool>, default = None
        /// A folder that receives the source of every generated kernel.
        pub dump_source: Option<String>, default = None
        /// The most rows of a table that are cached and scanned as one segment.
        pub segment_rows: usize, default = 1 << 30
        /// For testing: the share of device allocations that fail, from 0 to 1.
        pub inject_allocation_failures: f64, default = 0.0
        /// For testing: the share of kernel launches that fail, from 0 to 1.
        pub inject_device_errors: f64, default = 0.0
    }
}

impl ConfigExtension for GpuOptions {
    const PREFIX: &'static str = "gpu";
}

impl GpuOptions {
    /// A session's settings, or the defaults if it has none.
    pub(crate) fn of(config: &ConfigOptions) -> Self {
        config.extensions.get::<Self>().cloned().unwrap_or_default()
    }
}
