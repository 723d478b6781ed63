//! Runs each script of `tests/slt` without the GPU and with it.
//!
//! In a script, `{dir}` stands for an empty folder, and empty text is written `(empty)`.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use pelton::{Error, GpuMode, Session, Wait};
use sqllogictest::{DB, DBOutput, DefaultColumnType, Runner};

use crate::support::{Folder, cells, device_available, lines, run, session};

#[derive(Clone)]
struct Connection {
    session: Session,
    folder: String,
    queries_on_gpu: Arc<AtomicUsize>,
}

impl DB for Connection {
    type Error = Error;
    type ColumnType = DefaultColumnType;

    fn run(&mut self, sql: &str) -> Result<DBOutput<DefaultColumnType>, Error> {
        let sql = sql.replace("{dir}", &self.folder);
        let frame = self.session.sql(&sql).wait()?;
        if !frame.is_query() {
            return Ok(DBOutput::StatementComplete(0));
        }
        let types = vec![DefaultColumnType::Any; frame.schema().fields().len()];
        let mut rows = cells(&frame.collect().wait()?);
        for cell in rows.iter_mut().flatten().filter(|cell| cell.is_empty()) {
            *cell = "(empty)".into();
        }
        let plan = run(&self.session, &format!("EXPLAIN {sql}")).unwrap_or_default();
        let on_gpu = lines(&plan).concat().contains("GpuExec");
        self.queries_on_gpu.fetch_add(on_gpu.into(), Ordering::Relaxed);
        Ok(DBOutput::Rows { types, rows })
    }
}

/// Gives the number of queries that used the GPU.
fn run_script(name: &str, mode: GpuMode) -> usize {
    let folder = Folder::new();
    let connection = Connection {
        session: session(mode),
        folder: folder.path("files"),
        queries_on_gpu: Arc::default(),
    };
    let mut runner = Runner::new(|| std::future::ready(Ok(connection.clone())));
    let path = format!("{}/tests/slt/{name}.slt", env!("CARGO_MANIFEST_DIR"));
    let records = sqllogictest::parse_file(path).unwrap();
    let failures = records.into_iter().filter_map(|record| runner.run(record).err());
    let failures: Vec<_> = failures.map(|failure| failure.display(false).to_string()).collect();
    assert!(failures.is_empty(), "{}", failures.join("\n"));
    connection.queries_on_gpu.load(Ordering::Relaxed)
}

macro_rules! scripts {
    ($($name:ident),*) => {
        #[test]
        fn every_script_is_listed() {
            let files = std::fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/slt"));
            assert_eq!(files.unwrap().count(), [$(stringify!($name)),*].len());
        }

        $(mod $name {
            use super::*;

            #[test]
            fn off() {
                assert_eq!(run_script(stringify!($name), GpuMode::Off), 0);
            }

            #[test]
            fn force() {
                if device_available() {
                    assert_ne!(run_script(stringify!($name), GpuMode::Force), 0);
                }
            }
        })*
    };
}

scripts!(
    floats, names, nested, nulls, overflow, queries, refusals, statements, time, using, windows
);
