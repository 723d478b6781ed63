//! The `gpu.*` settings.

use std::fmt;
use std::str::FromStr;

use datafusion::common::config::{ConfigExtension, ConfigField, ConfigOptions, Visit};
use datafusion::common::{DataFusionError, Result, config_datafusion_err, extensions_options};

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

macro_rules! parsed_setting {
    ($($type:ty),*) => {$(
        impl ConfigField for $type {
            fn visit<V: Visit>(&self, visitor: &mut V, key: &str, description: &'static str) {
                visitor.some(key, self, description);
            }

            fn set(&mut self, _key: &str, value: &str) -> Result<(), DataFusionError> {
                *self = value.parse().map_err(|cause| config_datafusion_err!("{cause}"))?;
                Ok(())
            }
        }
    )*};
}
parsed_setting!(GpuMode, Bytes);

extensions_options! {
    /// How a session uses the GPU.
    pub struct GpuOptions {
        /// When work goes to the GPU: auto, off, force or strict.
        pub mode: GpuMode, default = GpuMode::Auto
        /// The device's index, or part of its name.
        pub device: Option<String>, default = None
        /// The device memory that cached columns and running queries share.
        pub memory: Option<Bytes>, default = None
        /// The host memory that keeps the encoded columns of tables that do not fit the device.
        pub host_cache: Bytes, default = Bytes(4 << 30)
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
