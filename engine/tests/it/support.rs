//! What the tests share.

use std::fs;
use std::io::Write;
use std::path::{Path, PathBuf};

use pelton::arrow::array::RecordBatch;
use pelton::arrow::util::display::{ArrayFormatter, FormatOptions};
use pelton::{GpuMode, Session, SessionBuilder, Wait};
use tempfile::TempDir;

/// A session whose plans have several partitions, whatever the machine.
pub fn session(mode: GpuMode) -> Session {
    Session::builder().master("local[3]").gpu(mode).build().unwrap()
}

/// The `pelton` command, which `cargo test --workspace` builds too.
pub fn program() -> PathBuf {
    let program = std::env::current_exe().unwrap().parent().unwrap().with_file_name("pelton");
    assert!(program.exists(), "{} is missing: test with --workspace", program.display());
    program
}

/// A session that divides even the smallest table among its workers.
pub fn dividing(builder: SessionBuilder) -> SessionBuilder {
    let builder = builder.set("cluster.single_task_bytes", "1").set("cluster.task_threads", "2");
    // Tests count attempts, on machines that are busy with other tests.
    let builder = builder.set("cluster.speculation", "false");
    builder.set("datafusion.optimizer.repartition_file_min_size", "1")
}

pub fn on_cluster(mode: GpuMode) -> SessionBuilder {
    dividing(Session::builder().master("local-cluster[2]").worker_program(program()).gpu(mode))
}

/// Whether kernels can run. If not, the test says that it did not run, or fails under
/// `PELTON_REQUIRE_DEVICE`.
pub fn device_available() -> bool {
    if pelton::devices().iter().any(|device| device.unusable.is_none()) {
        return true;
    }
    assert!(std::env::var_os("PELTON_REQUIRE_DEVICE").is_none(), "there is no OpenCL device");
    let test = std::thread::current().name().unwrap_or("a test").to_owned();
    // `eprintln!` would be captured and hidden.
    writeln!(std::io::stderr(), "{test} DID NOT RUN: there is no OpenCL device").ok();
    false
}

pub fn run(session: &Session, sql: &str) -> pelton::Result<Vec<RecordBatch>> {
    session.sql(sql).wait()?.collect().wait()
}

/// The cells of each row, as text.
pub fn cells(batches: &[RecordBatch]) -> Vec<Vec<String>> {
    let options = FormatOptions::new().with_null("NULL");
    let mut rows = Vec::new();
    for batch in batches {
        let columns =
            batch.columns().iter().map(|column| ArrayFormatter::try_new(column, &options));
        let columns: Vec<_> = columns.map(Result::unwrap).collect();
        let row = |index| columns.iter().map(|column| column.value(index).to_string()).collect();
        rows.extend((0..batch.num_rows()).map(row));
    }
    rows
}

/// Each row, with a space between its cells.
pub fn lines(batches: &[RecordBatch]) -> Vec<String> {
    cells(batches).iter().map(|row| row.join(" ")).collect()
}

/// The rows of a statement that must succeed.
#[track_caller]
pub fn rows(session: &Session, sql: &str) -> Vec<String> {
    match run(session, sql) {
        Ok(batches) => lines(&batches),
        Err(error) => panic!("{sql}\nfailed: {error}"),
    }
}

/// The message of a statement that must fail.
#[track_caller]
pub fn error(session: &Session, sql: &str) -> String {
    match run(session, sql) {
        Ok(batches) => panic!("{sql}\nshould fail, but gave {:?}", lines(&batches)),
        Err(error) => error.to_string(),
    }
}

/// A folder of files that lasts as long as its test.
pub struct Folder(TempDir);

impl Folder {
    pub fn new() -> Self {
        Self(tempfile::Builder::new().prefix("pelton").tempdir().unwrap())
    }

    pub fn path(&self, name: &str) -> String {
        self.0.path().join(name).to_str().unwrap().into()
    }

    /// Gives the file's path.
    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) -> String {
        let path = self.path(name);
        fs::create_dir_all(Path::new(&path).parent().unwrap()).unwrap();
        fs::write(&path, content).unwrap();
        path
    }

    /// Writes a query's rows in the format of the name's extension, over any older file.
    pub fn copy(&self, name: &str, query: &str) -> String {
        let scratch = Self::new();
        let written = scratch.path(&name.replace('/', "_"));
        rows(&session(GpuMode::Off), &format!("COPY ({query}) TO '{written}'"));
        self.write(name, fs::read(written).unwrap())
    }
}

/// Runs a check without the GPU, and then with it.
pub fn on_both_paths(check: impl Fn(&Session)) {
    check(&session(GpuMode::Off));
    if device_available() {
        check(&session(GpuMode::Force));
    }
}

#[track_caller]
pub fn assert_mentions(text: &str, parts: &[&str]) {
    for part in parts {
        assert!(text.contains(part), "{part:?} is not in {text:?}");
    }
}

/// The test harness has no `main` of ours to call `pelton::init` first, so a worker's child does that
/// before it.
#[used]
#[unsafe(link_section = ".init_array")]
static SERVE_TASKS: extern "C" fn() = {
    extern "C" fn serve() {
        if std::env::args_os().next().is_some_and(|name| name == "pelton-task") {
            pelton::init().unwrap();
        }
    }
    serve
};

/// A cluster that can run this program's closures.
pub fn for_closures(builder: SessionBuilder) -> Session {
    pelton::init().unwrap();
    builder.build().unwrap()
}
