//! `pelton._native`: the library's sessions and frames for the Python beside it, and the command.

mod frame;
mod interchange;
mod session;
mod waiting;

use pyo3::prelude::*;

#[pymodule]
mod _native {
    use std::ffi::OsString;
    use std::path::PathBuf;

    use pyo3::prelude::*;

    #[pymodule_export]
    use super::frame::{Batches, Frame};
    #[pymodule_export]
    use super::session::Session;

    #[pymodule_export]
    const VERSION: &str = env!("CARGO_PKG_VERSION");

    /// The engine's name and value for one of Spark's options, unless that has no effect.
    #[pyfunction]
    fn file_option(py: Python, key: &str, value: &str) -> PyResult<Option<(String, String)>> {
        pelton::spark_file_option(key, value).map_err(|error| super::waiting::raised(py, &error))
    }

    /// Runs the `pelton` command, and ends the process.
    #[pyfunction]
    fn run_command(py: Python, program: PathBuf, line: Vec<OsString>) {
        py.detach(|| pelton_cli::main(Some(program), line))
    }

    /// Lets the writes that were cancelled remove their files.
    #[pyfunction]
    fn wait_for_writes(py: Python) {
        py.detach(|| pelton::wait_for_writes(std::time::Duration::from_secs(1)));
    }
}
