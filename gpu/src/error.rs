//! What can go wrong on a device, sorted by what the caller should do about it.

/// The result of device work.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why device work stopped.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// No device can be used. The text says why.
    #[error("{0}")]
    NoDevice(String),
    /// The memory budget or the device is full. Smaller pieces of work may succeed.
    #[error("out of GPU memory: {0} more bytes were needed")]
    OutOfMemory(u64),
    /// The driver or the device failed.
    #[error("GPU error: {0}")]
    Device(String),
    /// The work is beyond a limit of the device path. The CPU can still do it.
    #[error("{0}")]
    Unsupported(String),
    /// A row has no result, such as after an overflow or a division by zero.
    #[error("{0}")]
    Arithmetic(&'static str),
    /// A user's function does not compile.
    #[error("{0}")]
    Source(String),
    /// The query was cancelled.
    #[error("the query was cancelled")]
    Cancelled,
    /// Reading an input failed. The CPU would fail in the same way.
    #[error(transparent)]
    Input(Box<dyn std::error::Error + Send + Sync>),
}
