//! Arrow to the device and back.
//!
//! Each array is first narrowed by itself, on the thread that decoded it. Once all pieces of a
//! column are known they get one encoding, and are widened to it on their way into pinned memory.

mod batches;
mod download;
mod encode;
mod literal;
mod numbers;
mod output;
mod strings;
mod upload;

use arrow::datatypes::DataType;

pub(crate) use batches::Uploads;
#[cfg(test)]
pub(crate) use download::download;
pub(crate) use encode::{Encoder, Piece};
pub(crate) use literal::literal;
pub(crate) use output::{Conversion, Downloads};
pub(crate) use upload::{HostColumn, stream_slices};

/// Whether a column of this type can lie on a device.
pub(crate) fn device_type_supported(data_type: &DataType) -> bool {
    use DataType::*;
    match data_type {
        Dictionary(_, values) => {
            !matches!(**values, Dictionary(..)) && device_type_supported(values)
        }
        Float16 | Decimal256(..) | Interval(_) => false,
        Null | Boolean | Utf8 | LargeUtf8 | Utf8View => true,
        other => other.is_primitive(),
    }
}

pub(crate) fn unreadable(
    cause: impl std::error::Error + Send + Sync + 'static,
) -> pelton_gpu::Error {
    pelton_gpu::Error::Input(Box::new(cause))
}
