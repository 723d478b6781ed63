//! A planned query, and its batches.

use arrow::array::RecordBatch;
use futures::TryStreamExt;
use pelton::{BatchStream, DataFrame, WriteMode};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;

use crate::interchange::{Capsule, export_batch, export_schema};
use crate::waiting::{raised, wait};

#[pyclass(frozen)]
pub struct Frame(pub DataFrame);

/// Where a write goes, and how.
#[derive(FromPyObject)]
struct Target {
    name: String,
    is_table: bool,
    format: Option<String>,
    mode: String,
    partition_by: Vec<String>,
    options: Vec<(String, String)>,
}

#[pymethods]
impl Frame {
    fn __arrow_c_schema__<'py>(&self, py: Python<'py>) -> PyResult<Capsule<'py>> {
        export_schema(py, &self.0.schema())
    }

    fn warnings(&self) -> Vec<String> {
        self.0.warnings()
    }

    fn may_vary(&self, py: Python) -> PyResult<bool> {
        self.0.may_vary().map_err(|error| raised(py, &error))
    }

    fn start(&self, py: Python, tick: Option<Py<PyAny>>) -> PyResult<Batches> {
        let stream = wait(py, tick.as_ref(), self.0.clone().stream())?;
        Ok(Batches { stream: Some(stream).into(), tick })
    }

    fn write(&self, py: Python, target: Target, tick: Option<Py<PyAny>>) -> PyResult<u64> {
        let Target { name, is_table, format, mode, partition_by, options } = target;
        let mode = match mode.as_str() {
            "append" => WriteMode::Append,
            "error" => WriteMode::Error,
            "ignore" => WriteMode::Ignore,
            "overwrite" => WriteMode::Overwrite,
            "overwrite_partitions" => WriteMode::OverwritePartitions,
            _ => {
                return Err(PyValueError::new_err(format!(
                    "'{mode}' is no mode: use append, error, ignore or overwrite"
                )));
            }
        };
        let columns = Vec::from_iter(partition_by.iter().map(String::as_str));
        let writer = self.0.write().mode(mode).partition_by(&columns);
        let writer = format.iter().fold(writer, |own, format| own.format(format));
        let writer = options.iter().fold(writer, |own, (key, value)| own.option(key, value));
        match is_table {
            true => wait(py, tick.as_ref(), writer.save_as_table(&name)),
            false => wait(py, tick.as_ref(), writer.save(name)),
        }
    }
}

/// The batches of a running query. An exception ends the query.
#[pyclass]
pub struct Batches {
    /// Only since a class must be `Sync`.
    stream: std::sync::Mutex<Option<BatchStream>>,
    tick: Option<Py<PyAny>>,
}

#[pymethods]
impl Batches {
    fn __iter__(this: PyRef<Self>) -> PyRef<Self> {
        this
    }

    fn __next__(&mut self, py: Python) -> PyResult<Option<Batch>> {
        let Some(mut stream) = self.stream.get_mut().ok().and_then(Option::take) else {
            return Ok(None);
        };
        py.check_signals()?;
        let batch = wait(py, self.tick.as_ref(), stream.try_next())?;
        self.stream = Some(stream).into();
        Ok(batch.map(Batch))
    }
}

#[pyclass(frozen)]
struct Batch(RecordBatch);

#[pymethods]
impl Batch {
    /// The interface lets a producer keep to its own schema.
    #[pyo3(signature = (requested_schema = None))]
    fn __arrow_c_array__<'py>(
        &self,
        py: Python<'py>,
        requested_schema: Option<Py<PyAny>>,
    ) -> PyResult<(Capsule<'py>, Capsule<'py>)> {
        drop(requested_schema);
        export_batch(py, self.0.clone())
    }
}
