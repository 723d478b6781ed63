//! Writes that are killed, interrupted or failed by their store.

mod local;
mod logs;
mod relay;
mod remote;
mod unwell_stores;

use pelton::arrow::util::display::array_value_to_string;
use pelton::{GpuMode, Session, Wait};

/// An output, and a session apart from the process under test that reads it and writes to it.
struct Table {
    path: String,
    session: Session,
}

const OLD: &str = "old 1,old 2,old 3";
const NEW: &str = "new 3,new 4,new 5";

impl Table {
    fn with_old_data(path: String) -> Self {
        let session = Session::builder().master("local[2]").gpu(GpuMode::Off).build().unwrap();
        let table = Self { path, session };
        table.query(&table.copy("SELECT 'old' AS age, value AS k FROM range(1, 4)", "error"));
        table
    }

    fn copy(&self, query: &str, mode: &str) -> String {
        let keys = if self.path.ends_with('/') { "PARTITIONED BY (k)" } else { "" };
        format!("COPY ({query}) TO '{}' {keys} OPTIONS ('mode' '{mode}')", self.path)
    }

    /// It reads the data that it replaces.
    fn overwrite(&self) -> String {
        self.copy(
            &format!("SELECT 'new' AS age, k + 2 AS k FROM '{}' WHERE age > 'a'", self.path),
            "overwrite",
        )
    }

    #[track_caller]
    fn query(&self, sql: &str) -> String {
        let batches = self.session.sql(sql).wait().and_then(|frame| frame.collect().wait());
        array_value_to_string(batches.unwrap()[0].column(0), 0).unwrap()
    }

    #[track_caller]
    fn read(&self) -> String {
        self.query(&format!(
            "SELECT string_agg(age || ' ' || k, ',' ORDER BY k) FROM '{}'",
            self.path
        ))
    }

    /// Checks that it is whole, and that a later write builds on just that. Gives whether it is new.
    #[track_caller]
    fn check_whole(&self) -> bool {
        let found = self.read();
        assert!(found == OLD || found == NEW, "{}: {found}", self.path);
        let (all, more) = (
            format!("SELECT age, k FROM '{}' UNION ALL", self.path),
            "SELECT 'next' AS age, 9 AS k",
        );
        match self.path.ends_with('/') {
            true => self.query(&self.copy(more, "append")),
            false => self.query(&self.copy(&format!("{all} {more}"), "overwrite")),
        };
        assert_eq!(self.read(), format!("{found},next 9"), "{}", self.path);
        found == NEW
    }
}

/// The data must be old up to some step, and new from there on.
#[track_caller]
fn assert_one_turning_point(is_new: &[bool]) {
    assert!(is_new.is_sorted() && is_new.len() > 5, "{is_new:?}");
    assert!(!is_new[2] && is_new[is_new.len() - 2], "{is_new:?}");
}
