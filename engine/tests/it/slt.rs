//! Runs each script of `tests/slt` without the GPU and with it, locally and on a cluster, and once
//! with no optional rewrite.
//!
//! In a script, `{dir}` stands for an empty folder, and empty text is written `(empty)`. A query that
//! the device hands back to the CPU as it runs fails, unless its script has set `gpu.fallback`.

use std::collections::BTreeMap;
use std::process::{Command, Stdio};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use itertools::Itertools;
use pelton::daemon::{Security, start_scheduler};
use pelton::{Error, GpuMode, Session, Wait};
use sqllogictest::{DB, DBOutput, DefaultColumnType, Runner};

use crate::support::{
    Folder, cells, device_available, dividing, lines, on_cluster, program, run, session,
};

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
        let on_gpu = match self.session.jobs().wait() {
            Ok(jobs) => {
                let stages = jobs.last().into_iter().flat_map(|job| &job.stages);
                stages.flat_map(|stage| &stage.attempts).any(|attempt| attempt.on_gpu)
            }
            Err(_) => {
                let plan = run(&self.session, &format!("EXPLAIN {sql}")).unwrap_or_default();
                lines(&plan).concat().contains("GpuExec")
            }
        };
        self.queries_on_gpu.fetch_add(on_gpu.into(), Ordering::Relaxed);
        Ok(DBOutput::Rows { types, rows })
    }
}

/// Gives the number of queries that used the GPU.
fn run_script(name: &str, session: Session) -> usize {
    session.set("gpu.fallback", "false").unwrap();
    let folder = Folder::new();
    session.set("catalog.uri", &folder.path("warehouse")).unwrap();
    let connection =
        Connection { session, folder: folder.path("files"), queries_on_gpu: Arc::default() };
    let mut runner = Runner::new(|| std::future::ready(Ok(connection.clone())));
    let path = format!("{}/tests/slt/{name}.slt", env!("CARGO_MANIFEST_DIR"));
    let records = sqllogictest::parse_file(path).unwrap();
    let failures = records.into_iter().filter_map(|record| runner.run(record).err());
    let failures: Vec<_> = failures.map(|failure| failure.display(false).to_string()).collect();
    assert!(failures.is_empty(), "{}", failures.join("\n"));
    connection.queries_on_gpu.load(Ordering::Relaxed)
}

fn run_on_one_worker_of_each(name: &str) {
    let scheduler = start_scheduler("127.0.0.1:0", &Security::default(), None).unwrap();
    let master = format!("pelton://{}", scheduler.address());
    let workers = ["off", "force"].map(|mode| {
        let flags = ["worker", "--until-input-closes", "--master", &master, "--gpu", mode];
        Command::new(program()).args(flags).stdin(Stdio::piped()).spawn().unwrap()
    });
    let session = dividing(Session::builder().master(&master).set("cluster.min_workers", "2"));
    let session = session.build().unwrap();
    run_script(name, session.clone());
    // A script's own few queries for the device may all have gone to the other worker.
    for _ in 0..4 {
        run(&session, "SELECT sum(value) FROM range(100)").unwrap();
    }
    let mut used_gpu = BTreeMap::<_, bool>::new();
    for job in session.jobs().wait().unwrap() {
        // What ran on the client has no address.
        let attempts = job.stages.into_iter().flat_map(|stage| stage.attempts);
        for attempt in attempts.filter(|own| own.worker.contains(':')) {
            *used_gpu.entry(attempt.worker).or_default() |= attempt.on_gpu;
        }
    }
    assert_eq!(Vec::from_iter(used_gpu.into_values().sorted()), [false, true]);
    workers.into_iter().for_each(|mut worker| assert!(worker.wait().unwrap().success()));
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
                assert_eq!(run_script(stringify!($name), session(GpuMode::Off)), 0);
            }

            #[test]
            fn without_rewrites() {
                let session = session(GpuMode::Off);
                session.set("optimizer.rewrites", "false").unwrap();
                run_script(stringify!($name), session);
            }

            #[test]
            fn force() {
                if device_available() {
                    assert_ne!(run_script(stringify!($name), session(GpuMode::Force)), 0);
                }
            }

            #[test]
            fn cluster_off() {
                let session = on_cluster(GpuMode::Off).build().unwrap();
                assert_eq!(run_script(stringify!($name), session), 0);
            }

            #[test]
            fn cluster_force() {
                if device_available() {
                    let session = on_cluster(GpuMode::Force).build().unwrap();
                    assert_ne!(run_script(stringify!($name), session), 0);
                }
            }

            #[test]
            fn cluster_mixed() {
                if device_available() {
                    run_on_one_worker_of_each(stringify!($name));
                }
            }
        })*
    };
}

scripts!(
    branch_types,
    catalog,
    correlation,
    decimals,
    delta,
    elapsed,
    everyday,
    instants,
    rewrites,
    spark_scripts,
    spark_values,
    statistics,
    syntax,
    tables,
    floats,
    lifted,
    names,
    nested,
    nulls,
    orders,
    overflow,
    pushdown,
    queries,
    refusals,
    spark,
    statements,
    subqueries,
    time,
    using,
    windows
);
