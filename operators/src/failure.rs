//! Turns the device's errors into Pelton's.

use datafusion::common::DataFusionError;
use pelton_base::error::describe;
use pelton_base::{Error, ErrorKind};

pub(crate) fn failure(error: pelton_gpu::Error) -> DataFusionError {
    let error = match error {
        pelton_gpu::Error::Input(cause) => describe(cause.as_ref()),
        pelton_gpu::Error::Cancelled => Error::cancelled(),
        pelton_gpu::Error::Source(text) => Error::sql(text),
        pelton_gpu::Error::Arithmetic(text) => Error::failed(text),
        other => Error::new(ErrorKind::Device, other.to_string()),
    };
    error.into_engine()
}
