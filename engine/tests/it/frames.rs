//! DataFrames, the caller's batches, and use with and without an executor.

use std::sync::Arc;

use futures::TryStreamExt;
use pelton::arrow::array::{ArrayRef, Int64Array, RecordBatch, StringArray};
use pelton::{DataFrame, ErrorKind, GpuMode, Session, Wait, call, col, lit, when};

use crate::support::{Folder, assert_mentions, lines, on_both_paths, rows, session};

fn sales() -> RecordBatch {
    let regions = StringArray::from(vec![Some("east"), Some("west"), None, Some("east")]);
    let units = Int64Array::from(vec![Some(1), Some(20), Some(300), None]);
    let columns: [(_, ArrayRef); 2] = [("Region", Arc::new(regions)), ("units", Arc::new(units))];
    RecordBatch::try_from_iter(columns).unwrap()
}

fn frame(session: &Session, sql: &str) -> DataFrame {
    session.sql(sql).wait().unwrap()
}

fn result(frame: pelton::Result<DataFrame>) -> Vec<String> {
    lines(&frame.unwrap().collect().wait().unwrap())
}

#[test]
fn typed_expressions_stand_in_every_step_of_both_dialects() {
    for dialect in ["pelton", "spark"] {
        let session = session(GpuMode::Off);
        session.set("dialect", dialect).unwrap();
        session.register_batches("sales", sales().schema(), vec![sales()]).unwrap();
        let sales = frame(&session, "FROM sales");
        let size = when([(col("units").ge(20), lit("large"))], "small");
        let totals = sales
            .filter(&(!col("units").is_null() & col("units").is_in([1, 20, 300])))
            .and_then(|own| {
                own.aggregate(&[&size.alias("a `size`")], &[&call("sum", [-col("units") - -1])])
            })
            .and_then(|own| own.sort(&[&col("a `size`").desc()]));
        assert_eq!(result(totals), ["small 0", "large -318"]);
        let count = call("count", [lit(1)]).over([col("Region")], []).alias("n");
        let counts = sales.select(&[&count]).and_then(|own| own.sort(&[&col("n")]));
        assert_eq!(result(counts), ["1", "1", "2", "2"]);
        for text in ["", "it's", r"a\'; --", "$a$ ${b} $", "$"] {
            let one = sales.limit(1).and_then(|own| own.select(&[&lit(text).alias("text")]));
            assert_eq!(result(one), [text]);
        }
    }
}

#[test]
fn steps_build_on_each_other() {
    on_both_paths(|session| {
        session.register_batches("sales", sales().schema(), vec![sales(), sales()]).unwrap();
        let totals = frame(session, "FROM sales")
            .filter("units > 0")
            .and_then(|sales| sales.aggregate(&["region"], &["sum(units) AS total"]))
            .and_then(|totals| totals.sort(&["total DESC"]))
            .unwrap();
        assert_eq!(totals.schema().field(0).name(), "Region");
        assert_eq!(result(totals.limit(2)), ["NULL 600", "west 40"]);
        assert_eq!(result(totals.select(&["total"])), ["600", "40", "2"]);
        assert_eq!(result(totals.aggregate(&[], &["count(*)"])), ["3"]);
    });
}

#[test]
fn frames_join_and_become_views() {
    let session = session(GpuMode::Off);
    let left = frame(&session, "SELECT value AS id, value * 2 AS twice FROM range(4)");
    let right = frame(&session, "SELECT value AS \"ID\", -value AS minus FROM range(2, 9)");
    let joined = left.join(&right, &["id"]).unwrap();
    assert_eq!(result(joined.sort(&["id"])), ["2 4 -2", "3 6 -3"]);
    session.register_frame("Joined", &joined).unwrap();
    assert_eq!(rows(&session, "SELECT sum(minus) FROM joined"), ["-5"]);
}

#[test]
fn a_step_reports_its_mistake_at_once() {
    let numbers = frame(&session(GpuMode::Off), "SELECT value AS number FROM range(4)");
    let misspelt = numbers.filter("nmber > 1").unwrap_err();
    assert_eq!(misspelt.kind(), ErrorKind::Sql);
    assert_mentions(&misspelt.to_string(), &["'nmber'", "Did you mean 'number'?"]);
    assert_mentions(&numbers.select(&[]).unwrap_err().to_string(), &["at least one column"]);
    for beyond_its_clause in ["true UNION ALL SELECT 9", "true; DROP TABLE t", "true LIMIT 1"] {
        assert_mentions(&numbers.filter(beyond_its_clause).unwrap_err().to_string(), &["syntax"]);
    }
}

#[test]
fn a_frame_is_lazy_and_runs_again() {
    let session = session(GpuMode::Off);
    let failing = frame(&session, "SELECT 1 / value FROM range(3)");
    assert_eq!(failing.collect().wait().unwrap_err().to_string(), "division by zero");
    let folder = Folder::new();
    let path = folder.write("it's.csv", "n\n1\n");
    let numbers = session.read(&path).wait();
    assert_eq!(result(numbers.clone()), ["1"]);
    folder.write("it's.csv", "n\n2\n");
    assert_eq!(result(numbers), ["2"]);
}

#[test]
fn sliced_and_empty_batches_are_tables() {
    on_both_paths(|session| {
        let totals = "SELECT count(*), count(region), sum(units) FROM sales";
        let slices = vec![sales().slice(1, 2), sales().slice(2, 0), sales().slice(3, 1)];
        session.register_batches("sales", sales().schema(), slices).unwrap();
        assert_eq!(rows(session, totals), ["3 2 320"]);
        session.register_batches("sales", sales().schema(), Vec::new()).unwrap();
        assert_eq!(rows(session, totals), ["0 0 NULL"]);
    });
}

#[test]
fn a_batch_of_another_shape_is_refused() {
    let batches = vec![sales(), sales().project(&[1, 0]).unwrap()];
    let error = session(GpuMode::Off).register_batches("t", sales().schema(), batches).unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Input);
    assert_mentions(&error.to_string(), &["batch 1 of 't'"]);
}

async fn count_streamed(session: Session) -> pelton::Result<usize> {
    let batches = session.sql("FROM range(100000)").await?.stream().await?;
    batches.try_fold(0, async |rows, batch| Ok(rows + batch.num_rows())).await
}

#[test]
fn any_executor_will_do() {
    let count = || count_streamed(session(GpuMode::Off));
    assert_eq!(count().wait().unwrap(), 100_000);
    assert_eq!(futures::executor::block_on(count()).unwrap(), 100_000);
    let tokio = tokio::runtime::Builder::new_current_thread().build().unwrap();
    assert_eq!(tokio.block_on(tokio.spawn(count())).unwrap().unwrap(), 100_000);
    assert_eq!(tokio.block_on(async { count().wait() }).unwrap(), 100_000);
}

#[test]
fn a_stream_outlives_its_session() {
    let stream = frame(&session(GpuMode::Off), "FROM range(100000)").stream().wait().unwrap();
    assert_eq!(stream.blocking().map(|batch| batch.unwrap().num_rows()).sum::<usize>(), 100_000);
}

#[test]
fn threads_share_a_session() {
    on_both_paths(|session| {
        let path = Folder::new();
        let path = path.copy("n.parquet", "SELECT value AS n FROM range(1000)");
        std::thread::scope(|scope| {
            for bound in 1..=8 {
                let sql = format!("SELECT sum(n) FROM '{path}' WHERE n <= {bound}");
                let sum = bound * (bound + 1) / 2;
                scope.spawn(move || assert_eq!(rows(session, &sql), [sum.to_string()]));
            }
        });
    });
}

#[test]
fn a_table_is_never_missing_while_it_is_replaced() {
    let session = session(GpuMode::Off);
    let view = frame(&session, "SELECT 1 AS n");
    session.register_frame("t", &view).unwrap();
    std::thread::scope(|scope| {
        let reader = scope.spawn(|| (0..300).for_each(|_| drop(frame(&session, "FROM t"))));
        while !reader.is_finished() {
            session.register_frame("t", &view).unwrap();
        }
    });
}
