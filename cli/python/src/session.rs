//! A session.

use std::path::PathBuf;

use pelton::daemon::{Label, PythonFunction};
use pyo3::prelude::*;

use crate::frame::Frame;
use crate::interchange::{Capsule, import_stream, import_type};
use crate::waiting::{raised, wait};

/// A column's table and name, and whether it is hidden.
type Labels = Vec<(Option<String>, String, bool)>;

#[pyclass(frozen)]
pub struct Session(pelton::Session);

impl Session {
    fn change(
        &self,
        py: Python,
        change: impl FnOnce(&pelton::Session) -> pelton::Result<()> + Send,
    ) -> PyResult<()> {
        py.detach(|| change(&self.0)).map_err(|error| raised(py, &error))
    }
}

#[pymethods]
impl Session {
    #[new]
    fn new(
        py: Python,
        master: &str,
        tls: Option<PathBuf>,
        program: PathBuf,
        settings: Vec<(String, String)>,
    ) -> PyResult<Self> {
        let builder = pelton::Session::builder().master(master).worker_program(program);
        let builder = tls.into_iter().fold(builder, pelton::SessionBuilder::tls);
        let builder = settings.iter().fold(builder, |own, (key, value)| own.set(key, value));
        let session = py.detach(|| builder.build()).map_err(|error| raised(py, &error))?;
        pelton_cli::follow_budget(&session);
        Ok(Self(session))
    }

    fn sql(&self, py: Python, text: &str, tick: Option<Py<PyAny>>) -> PyResult<Frame> {
        wait(py, tick.as_ref(), self.0.sql(text)).map(Frame)
    }

    fn sql_over(
        &self,
        py: Python,
        text: &str,
        frames: Vec<(PyRef<Frame>, Labels)>,
    ) -> PyResult<Frame> {
        let label = |(table, name, is_hidden)| Label { table, name, is_hidden };
        let frames = frames
            .into_iter()
            .map(|(frame, labels)| (frame.0.clone(), labels.into_iter().map(label).collect()));
        wait(py, None, self.0.sql_over(text, frames.collect(), None)).map(Frame)
    }

    fn read_stream(&self, py: Python, stream: Capsule) -> PyResult<Frame> {
        let (schema, batches) = import_stream(&stream)?;
        wait(py, None, self.0.read_batches(schema, batches)).map(Frame)
    }

    fn register_frame(&self, py: Python, name: &str, frame: &Frame) -> PyResult<()> {
        self.change(py, |session| session.register_frame(name, &frame.0))
    }

    fn register_function(
        &self,
        name: &str,
        program: &str,
        pickle: &[u8],
        result: Capsule,
        is_deterministic: bool,
    ) -> PyResult<()> {
        let function =
            PythonFunction::new(name, program, pickle, import_type(&result)?, is_deterministic);
        self.change(result.py(), |session| session.register_python(function))
    }

    fn set(&self, py: Python, key: &str, value: &str) -> PyResult<()> {
        self.change(py, |session| {
            session.set(key, value).inspect(|()| pelton_cli::follow_budget(session))
        })
    }

    fn get(&self, py: Python, key: &str) -> PyResult<Option<String>> {
        self.0.get(key).map_err(|error| raised(py, &error))
    }

    fn progress(&self) -> Option<f64> {
        self.0.progress()
    }

    fn cancel_all(&self) {
        self.0.cancel_all();
    }
}
