//! Plain DataFusion must still have each fault that Pelton mends. Once it does not, the mending can go.
//!
//! In a script, the line `# stock: FILE` says that plain DataFusion gives other rows for the next query.
//! `# stock: FILE fails TEXT` says that it fails, with that text.

use std::collections::BTreeSet;
use std::fs;
use std::panic::AssertUnwindSafe;
use std::path::Path;
use std::time::Duration;

use async_trait::async_trait;
use datafusion::error::DataFusionError;
use datafusion::prelude::{SessionConfig, SessionContext};
use futures::FutureExt;
use sqllogictest::{AsyncDB, DBOutput, DefaultColumnType, Record, Runner, TestErrorKind};

use crate::support::{Folder, cells};

/// Only there to turn a hang into a failure.
const TIMEOUT: Duration = Duration::from_secs(20);

#[derive(Clone)]
struct Stock {
    context: SessionContext,
    folder: String,
}

#[async_trait]
impl AsyncDB for Stock {
    type Error = DataFusionError;
    type ColumnType = DefaultColumnType;

    async fn run(&mut self, sql: &str) -> Result<DBOutput<DefaultColumnType>, DataFusionError> {
        let batches =
            async { self.context.sql(&sql.replace("{dir}", &self.folder)).await?.collect().await };
        let outcome = tokio::time::timeout(TIMEOUT, AssertUnwindSafe(batches).catch_unwind()).await;
        let failed = |how: &str| Err(DataFusionError::Execution(how.into()));
        let mut rows =
            cells(&outcome.unwrap_or(Ok(failed("it hangs"))).unwrap_or(failed("it panics"))?);
        for cell in rows.iter_mut().flatten().filter(|cell| cell.is_empty()) {
            *cell = "(empty)".into();
        }
        Ok(DBOutput::Rows { types: Vec::new(), rows })
    }

    async fn shutdown(&mut self) {}
}

fn files_in(folder: &str) -> impl Iterator<Item = std::path::PathBuf> {
    fs::read_dir(Path::new(env!("CARGO_MANIFEST_DIR")).join(folder))
        .unwrap()
        .map(|file| file.unwrap().path())
}

#[tokio::test(flavor = "multi_thread")]
async fn plain_datafusion_still_has_each_mended_fault() {
    let (mut shown, mut surprises) = (BTreeSet::from(["mod".to_owned()]), Vec::new());
    for script in
        files_in("tests/slt").filter(|file| fs::read_to_string(file).unwrap().contains("# stock: "))
    {
        let config = SessionConfig::new().with_target_partitions(3);
        let config = config.set_bool("datafusion.sql_parser.parse_float_as_decimal", true);
        let mut context = SessionContext::new_with_config(config).enable_url_table();
        let taken = context.state().scalar_functions().clone();
        let sparks = datafusion_spark::all_default_scalar_functions().into_iter();
        for function in
            sparks.filter(|own| own.name().starts_with("map_") && !taken.contains_key(own.name()))
        {
            datafusion::execution::FunctionRegistry::register_udf(&mut context, function).unwrap();
        }
        let folder = Folder::new();
        let stock = Stock { context, folder: folder.path("files") };
        let (mut runner, mut mark) = (Runner::new(|| std::future::ready(Ok(stock.clone()))), None);
        for record in sqllogictest::parse_file(&script).unwrap() {
            match &record {
                Record::Comment(lines) => {
                    mark = lines
                        .iter()
                        .find_map(|line| line.trim().strip_prefix("stock: "))
                        .map(String::from);
                }
                Record::Query { loc, .. } if let Some(mark) = mark.take() => {
                    let (file, text) =
                        mark.split_once(" fails ").map_or((&*mark, None), |(a, b)| (a, Some(b)));
                    let (place, outcome) =
                        (loc.clone(), runner.run_async(record).await.err().map(|own| own.kind()));
                    let is_as_said = match (&outcome, text) {
                        (Some(TestErrorKind::QueryResultMismatch { .. }), None) => true,
                        (Some(TestErrorKind::Fail { err, .. }), Some(text)) => {
                            err.to_string().contains(text)
                        }
                        _ => false,
                    };
                    if !is_as_said {
                        surprises.push(format!(
                            "{place}: {mark}, but {}",
                            outcome.map_or("it is right".into(), |own| format!("{own:?}"))
                        ));
                    }
                    shown.insert(file.to_owned());
                }
                Record::Statement { expected: sqllogictest::StatementExpect::Ok, .. } => {
                    drop(runner.run_async(record).await)
                }
                _ => {}
            }
        }
    }
    assert!(surprises.is_empty(), "{}", surprises.join("\n"));
    let files = files_in("sql/src/corrections/faults");
    assert_eq!(
        shown,
        files.map(|file| file.file_stem().unwrap().to_str().unwrap().to_owned()).collect()
    );
}
