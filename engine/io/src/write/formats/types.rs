//! Changes the types of columns on their way into a file.

use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch};
use arrow::compute::{CastOptions, cast_with_options};
use arrow::datatypes::{DataType, SchemaRef};
use datafusion::common::Result;
use pelton_base::columns::map_type;

/// Each batch has a dictionary of its own, but an Arrow file can have only one.
pub fn without_encodings(data_type: &DataType) -> DataType {
    map_type(data_type, &|data_type| match data_type {
        DataType::Dictionary(_, values) => Some(without_encodings(values)),
        DataType::RunEndEncoded(_, values) => Some(without_encodings(values.data_type())),
        _ => None,
    })
}

/// Fails where Arrow's usual cast would give a null.
pub(super) fn cast(column: &ArrayRef, to: &DataType) -> Result<ArrayRef> {
    Ok(cast_with_options(column, to, &CastOptions { safe: false, ..CastOptions::default() })?)
}

/// The batch's first columns, with the names and types of the schema.
pub(super) fn convert(batch: &RecordBatch, schema: &SchemaRef) -> Result<RecordBatch> {
    let pairs = batch.columns().iter().zip(schema.fields());
    let columns = pairs.map(|(column, field)| cast(column, field.data_type()));
    Ok(RecordBatch::try_new(Arc::clone(schema), columns.collect::<Result<_>>()?)?)
}
