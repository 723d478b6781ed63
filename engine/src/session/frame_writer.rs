//! The library's way to write a frame.

use std::path::Path;

use futures::FutureExt;
use pelton_base::{Error, Result};
use pelton_io::commit::WriteMode;
use pelton_io::write::CopyRequest;

use crate::session::{DataFrame, Job};

/// Says how to write a [`DataFrame`] as files, as `COPY` does. The write takes effect whole or not
/// at all.
///
/// ```
/// # use pelton::{Session, Wait, WriteMode};
/// # let session = Session::new()?;
/// # let scratch = tempfile::tempdir().unwrap();
/// # let folder = scratch.path().join("squares");
/// let frame = session.sql("SELECT value % 3 AS kind, value * value AS square FROM range(10)").wait()?;
/// let writer = frame.write().format("csv").mode(WriteMode::Overwrite).partition_by(&["kind"]);
/// assert_eq!(writer.option("compression", "gzip").save(&folder).wait()?, 10);
/// # Ok::<(), pelton::Error>(())
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct FrameWriter {
    frame: DataFrame,
    request: CopyRequest,
}

impl FrameWriter {
    pub(crate) fn new(frame: DataFrame) -> Self {
        Self { frame, request: CopyRequest::default() }
    }

    /// `parquet`, `csv`, `tsv`, `json`, `arrow`, `text` or `delta`. Without it the path's extension decides,
    /// and a folder that has none is Parquet.
    pub fn format(mut self, format: &str) -> Self {
        self.request.format = Some(format.into());
        self
    }

    /// What to do if the output exists. Without it, that is an error.
    pub fn mode(mut self, mode: WriteMode) -> Self {
        self.request.mode = mode;
        self
    }

    /// Files the rows in folders such as `year=2024`, by these columns.
    pub fn partition_by(mut self, columns: &[&str]) -> Self {
        self.request.partition_by = columns.iter().map(|&column| column.into()).collect();
        self
    }

    /// Any option of `COPY`, such as `compression` or `file_size`.
    pub fn option(mut self, key: &str, value: &str) -> Self {
        self.request.options.set(key, value);
        self
    }

    /// Runs the query, writes it to a path or a URL, and gives the count of rows written.
    pub async fn save(self, path: impl AsRef<Path>) -> Result<u64> {
        let Self { frame, mut request } = self;
        let path = path.as_ref();
        let not_text =
            || Error::input(format!("cannot write to '{}': its name is not UTF-8", path.display()));
        request.path = path.to_str().ok_or_else(not_text)?.into();
        let session = frame.session().clone();
        let written = session.run(|mut job| async move {
            job.warnings = frame.plans().warnings.clone();
            let (request, rows) = (&request, &frame.plans().analyzed);
            let attempt = |job: Job| async move {
                match request.is_to_delta() {
                    true => job.copy_to_delta(request, rows.clone()).await,
                    false => job.count_of(&job.analyze(request.clone().plan(rows.clone()))?).await,
                }
            };
            job.retrying(|job| attempt(job).boxed()).await
        });
        written.await
    }

    /// Runs the query, makes its rows a table that lasts, and gives their count. `Overwrite` replaces a
    /// table of that name, and `Append` adds to it by the names of the columns.
    pub async fn save_as_table(self, name: &str) -> Result<u64> {
        let (Self { frame, request }, name) = (self, name.to_owned());
        let session = frame.session().clone();
        let written = session.run(|mut job| async move {
            job.warnings = frame.plans().warnings.clone();
            let (name, request, rows) = (&name, &request, &frame.plans().analyzed);
            job.retrying(|mut job| {
                async move { job.copy_to_table(name, request, rows.clone()).await }.boxed()
            })
            .await
        });
        written.await
    }
}
