//! One case: two tables, a session without the GPU and a session with it.

use std::fs::File;

use arrow::array::RecordBatch;
use futures::executor::block_on;
use parquet::arrow::ArrowWriter;
use parquet::file::properties::WriterProperties;
use pelton::{ErrorKind, GpuMode, Session, SessionBuilder};
use tempfile::TempDir;

use super::answers::{concatenate, difference};
use super::dice::Dice;
use super::queries::{Generator, Query};
use super::tables::Table;

pub type Family = fn(&mut Generator) -> Query;

/// Describes the session that is compared with the CPU.
pub type Subject = fn(&mut Dice) -> SessionBuilder;

/// What went wrong.
pub type Verdict = Result<(), String>;

pub struct Case {
    pub dice: Dice,
    turn: usize,
    tables: [Table; 2],
    folder: TempDir,
    cpu: Session,
    gpu: Session,
    /// The statements that `gpu` has run, which repeat the case in `pelton sql`.
    script: Vec<String>,
    reads_files: bool,
}

impl Case {
    pub fn new(seed: u64, turn: usize, most_rows: usize, subject: Subject) -> Self {
        let mut dice = Dice::new(seed);
        let tables = ["t", "u"].map(|name| Table::draw(&mut dice, name, most_rows));
        let mut case = Self {
            turn,
            folder: tempfile::Builder::new().prefix("pelton-case-").tempdir().unwrap(),
            cpu: Session::builder().master("local[2]").gpu(GpuMode::Off).build().unwrap(),
            gpu: subject(&mut dice).build().unwrap(),
            script: Vec::new(),
            reads_files: dice.chance(0.7),
            tables,
            dice,
        };
        case.register_tables();
        if case.dice.chance(0.5) {
            let segment_rows = case.rows() / case.dice.pick(&[2, 5, 11]) + 1;
            case.set("gpu.segment_rows", segment_rows);
        }
        case
    }

    /// The rows of the larger table.
    pub fn rows(&self) -> usize {
        self.tables[0].batch.num_rows().max(self.tables[1].batch.num_rows())
    }

    fn register_tables(&mut self) {
        for Table { name, batch, .. } in &self.tables {
            let rows = batch.num_rows();
            let step = rows / self.dice.pick(&[1, 3, 7]) + 1;
            let path = self.folder.path().join(format!("{name}.parquet"));
            let properties = WriterProperties::builder().set_max_row_group_row_count(Some(step));
            let file = File::create(&path).unwrap();
            let mut writer =
                ArrowWriter::try_new(file, batch.schema(), Some(properties.build())).unwrap();
            writer.write(batch).unwrap();
            writer.close().unwrap();
            let location = path.display().to_string().replace('\'', "''");
            let create =
                format!("CREATE EXTERNAL TABLE {name} STORED AS PARQUET LOCATION '{location}'");
            for session in [&self.cpu, &self.gpu] {
                if self.reads_files {
                    run(session, &create).unwrap();
                } else {
                    let slices =
                        (0..rows).step_by(step).map(|at| batch.slice(at, step.min(rows - at)));
                    session.register_batches(name, batch.schema(), slices.collect()).unwrap();
                }
            }
            self.script.push(create);
        }
    }

    pub fn set(&mut self, key: &str, value: impl ToString) {
        self.on_gpu(&format!("SET {key} = '{}'", value.to_string())).unwrap();
    }

    pub fn draw(&mut self, family: Family) -> (Query, pelton::Result<RecordBatch>) {
        let has_answer = |sql: &str| on_cpu(&self.cpu, sql).is_ok();
        let (dice, tables) = (&mut self.dice, &self.tables);
        let query =
            family(&mut Generator { dice, tables, turn: self.turn, has_answer: &has_answer });
        let outcome = on_cpu(&self.cpu, &query.sql);
        (query, outcome)
    }

    /// Draws queries until the CPU has an answer to one: overflows are common with extreme values.
    pub fn draw_answered(&mut self, family: Family) -> (Query, RecordBatch) {
        let mut draws = (0..200).map(|_| self.draw(family));
        draws.find_map(|(query, outcome)| Some((query, outcome.ok()?))).expect("every query fails")
    }

    pub fn on_gpu(&mut self, sql: &str) -> pelton::Result<RecordBatch> {
        self.script.push(sql.to_owned());
        run(&self.gpu, sql)
    }

    pub fn expect(&mut self, query: &Query, expected: &RecordBatch) -> Verdict {
        let found =
            self.on_gpu(&query.sql).map_err(|error| format!("only the GPU fails: {error}"))?;
        same(query, expected, &found)
    }

    /// Keeps the tables, and says how to run the case by hand.
    pub fn into_report(self) -> String {
        let script = self.script.join(";\n") + ";\n";
        let path = self.folder.keep().join("case.sql");
        std::fs::write(&path, &script).unwrap();
        let origin =
            if self.reads_files { "" } else { "-- The test passed the tables as batches.\n" };
        format!("-- pelton sql --gpu strict -f {}\n{origin}{script}", path.display())
    }
}

pub fn same(query: &Query, expected: &RecordBatch, found: &RecordBatch) -> Verdict {
    difference(expected, found, query.is_ordered).map_or(Ok(()), Err)
}

/// The only errors expected of the CPU are those of values. Any other would hide a kind of query.
fn on_cpu(session: &Session, sql: &str) -> pelton::Result<RecordBatch> {
    run(session, sql).inspect_err(|error| {
        let is_of_values =
            error.kind() == ErrorKind::Execution && !error.to_string().contains("internal error");
        assert!(is_of_values, "the CPU refuses a query: {error}\n{sql}");
    })
}

fn run(session: &Session, sql: &str) -> pelton::Result<RecordBatch> {
    block_on(async {
        let frame = session.sql(sql).await?;
        let empty = RecordBatch::new_empty(frame.schema());
        Ok(concatenate(empty, &frame.collect().await?))
    })
}
