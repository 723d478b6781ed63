//! The planner changes plans for the better, and never an answer.

mod generated;
mod random_joins;
mod reuse;
mod shapes;

use pelton::arrow::util::display::array_value_to_string;
use pelton::{GpuMode, Session, Wait};
use tempfile::TempDir;

/// A session on the CPU whose tables are Parquet files, and so have statistics.
struct Database {
    session: Session,
    folder: TempDir,
}

impl Database {
    fn new() -> Self {
        let session = Session::builder().master("local[3]").gpu(GpuMode::Off).build().unwrap();
        Self { session, folder: TempDir::new().unwrap() }
    }

    fn create(&self, table: &str, query: &str) {
        let path = self.folder.path().join(format!("{table}.parquet"));
        self.rows(&format!("COPY ({query}) TO '{}'", path.display()));
        self.session.register_path(table, path).wait().unwrap();
    }

    fn set(&self, key: &str, value: &str) {
        self.session.set(key, value).unwrap();
    }

    /// The rows as text, sorted.
    fn try_rows(&self, sql: &str) -> pelton::Result<Vec<String>> {
        let mut rows = Vec::new();
        for batch in self.session.sql(sql).wait()?.collect().wait()? {
            rows.extend((0..batch.num_rows()).map(|row| {
                let cells = batch.columns().iter().map(|column| match column.is_null(row) {
                    true => "NULL".to_owned(),
                    false => array_value_to_string(column, row).unwrap(),
                });
                cells.collect::<Vec<_>>().join(" ")
            }));
        }
        rows.sort();
        Ok(rows)
    }

    fn rows(&self, sql: &str) -> Vec<String> {
        self.try_rows(sql).unwrap_or_else(|error| panic!("{error}\n{sql}"))
    }

    /// The lines of the physical plan.
    fn plan(&self, explain: &str, sql: &str) -> Vec<String> {
        let rows = self.rows(&format!("{explain} {sql}"));
        let plan = rows.iter().find(|row| !row.starts_with("logical_plan")).unwrap();
        plan.lines().map(str::to_owned).collect()
    }
}
