//! Arrow IPC files.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, RecordBatch, make_array};
use arrow::datatypes::{DataType, Schema};
use arrow::ipc::CompressionType;
use arrow::ipc::writer::{FileWriter, IpcWriteOptions};
use async_trait::async_trait;
use datafusion::common::Result;
use serde::{Deserialize, Serialize};

use super::{Encoder, Options};

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(in crate::write) enum Ipc {
    Uncompressed,
    Lz4,
    Zstd,
}

impl Ipc {
    pub(super) fn new(options: &mut Options) -> pelton_base::Result<Self> {
        let named = |name: &str| match name.to_lowercase().as_str() {
            "uncompressed" | "none" => Some(Self::Uncompressed),
            "lz4" => Some(Self::Lz4),
            "zstd" => Some(Self::Zstd),
            _ => None,
        };
        Ok(options.parse("compression", "lz4, zstd or none", named)?.unwrap_or(Self::Uncompressed))
    }

    pub(super) fn encoder(self, schema: &Schema) -> Result<impl Encoder + use<>> {
        let options = IpcWriteOptions::default().try_with_compression(match self {
            Self::Uncompressed => None,
            Self::Lz4 => Some(CompressionType::LZ4_FRAME),
            Self::Zstd => Some(CompressionType::ZSTD),
        })?;
        Ok(FileWriter::try_new_with_options(Vec::new(), schema, options)?)
    }
}

#[async_trait]
impl Encoder for FileWriter<Vec<u8>> {
    async fn encode(&mut self, batches: Vec<RecordBatch>) -> Result<Vec<u8>> {
        for batch in batches {
            let columns = batch.columns().iter().map(own_bytes_only).collect();
            self.write(&RecordBatch::try_new(batch.schema(), columns)?)?;
        }
        Ok(std::mem::take(self.get_mut()))
    }

    async fn finish(&mut self) -> Result<Vec<u8>> {
        FileWriter::finish(self)?;
        Ok(std::mem::take(self.get_mut()))
    }
}

/// A view is written with its whole buffers, which hold the values of other rows too.
fn own_bytes_only(column: &ArrayRef) -> ArrayRef {
    match column.data_type() {
        DataType::Utf8View => Arc::new(column.as_string_view().gc()),
        DataType::BinaryView => Arc::new(column.as_binary_view().gc()),
        data_type if data_type.is_nested() => {
            let data = column.to_data();
            let children = data.child_data().iter().cloned().map(make_array);
            let children = children.map(|child| own_bytes_only(&child).to_data()).collect();
            let rebuilt = data.into_builder().child_data(children).build();
            rebuilt.map_or_else(|_| Arc::clone(column), make_array)
        }
        _ => Arc::clone(column),
    }
}
