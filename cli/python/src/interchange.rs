//! Arrow's C interfaces, in the capsules that Python's libraries agree on. No value is copied.

use std::ffi::CStr;

use arrow::array::{Array, RecordBatch, RecordBatchReader, StructArray};
use arrow::datatypes::{DataType, SchemaRef};
use arrow::error::ArrowError;
use arrow::ffi::{FFI_ArrowArray, FFI_ArrowSchema};
use arrow::ffi_stream::ArrowArrayStreamReader;
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use pyo3::types::PyCapsule;

pub type Capsule<'py> = Bound<'py, PyCapsule>;

const SCHEMA: &CStr = c"arrow_schema";

fn invalid(cause: ArrowError) -> PyErr {
    PyValueError::new_err(cause.to_string())
}

pub fn export_schema<'py>(py: Python<'py>, schema: &SchemaRef) -> PyResult<Capsule<'py>> {
    PyCapsule::new_with_value(py, FFI_ArrowSchema::try_from(&**schema).map_err(invalid)?, SCHEMA)
}

pub fn export_batch(py: Python<'_>, batch: RecordBatch) -> PyResult<(Capsule<'_>, Capsule<'_>)> {
    let schema = export_schema(py, batch.schema_ref())?;
    let rows = FFI_ArrowArray::new(&StructArray::from(batch).to_data());
    Ok((schema, PyCapsule::new_with_value(py, rows, c"arrow_array")?))
}

pub fn import_type(capsule: &Capsule) -> PyResult<DataType> {
    // SAFETY: a capsule of this name holds a schema for as long as it lives.
    let schema =
        unsafe { capsule.pointer_checked(Some(SCHEMA))?.cast::<FFI_ArrowSchema>().as_ref() };
    DataType::try_from(schema).map_err(invalid)
}

pub fn import_stream(capsule: &Capsule) -> PyResult<(SchemaRef, Vec<RecordBatch>)> {
    let stream = capsule.pointer_checked(Some(c"arrow_array_stream"))?.cast().as_ptr();
    // SAFETY: a capsule of this name holds a stream, which this moves out of it.
    let reader = unsafe { ArrowArrayStreamReader::from_raw(stream) }.map_err(invalid)?;
    let schema = reader.schema();
    Ok((schema, capsule.py().detach(|| reader.collect::<Result<_, _>>()).map_err(invalid)?))
}
