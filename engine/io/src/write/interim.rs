//! Rows that a statement computes once and reads several times, as files that nothing commits.
//!
//! They lie among a table's data files, where all machines see them. They have no journal or lease,
//! since a store that serves Iceberg tables takes only the names of data and metadata files.

use std::sync::Arc;

use async_trait::async_trait;
use datafusion::common::Result as Engine;
use datafusion::execution::{SessionState, TaskContext};
use datafusion::logical_expr::LogicalPlan;
use parking_lot::Mutex;
use pelton_base::Result;
use pelton_base::plans::PhysicalPlan;

use super::commit_exec::{Committer, written_by};
use super::formats::Format;
use super::logged::FileLayout;
use super::options::WriteSettings;
use super::plan::Output;
use super::task::{Column, Instructions};
use crate::logged::{Contents, Folder};

#[derive(Debug)]
pub struct Interim {
    pub folder: Folder,
    names: Mutex<Vec<String>>,
}

impl Interim {
    /// In a new folder, which its maker removes.
    pub fn beside(table: &Contents, state: &SessionState) -> Result<Arc<Self>> {
        let (root, id) = (table.folder.location(), uuid::Uuid::new_v4());
        let folder = Folder::at(&format!("{root}/{}merge-{id}/", table.data_folder), state)?;
        Ok(Arc::new(Self { folder, names: Mutex::default() }))
    }

    /// Plans the write of rows that have been analyzed.
    pub fn plan(self: Arc<Self>, rows: LogicalPlan, state: &SessionState) -> Result<LogicalPlan> {
        let (schema, config) = (rows.schema().inner(), state.config_options());
        let instructions = Arc::new(Instructions {
            name: self.folder.name.clone(),
            store: self.folder.place.url.as_str().into(),
            staging: self.folder.place.path.clone().into(),
            format: Format::for_log(schema, config)?,
            columns: schema.fields().iter().map(|field| Column::of(field)).collect(),
            keys: Vec::new(),
            file_size: Some(WriteSettings::of(config).file_size.0),
            is_single_task: false,
            logged: Some(FileLayout::unchanged(schema)),
        });
        let name = self.folder.name.clone();
        Ok(Output::new(instructions, self, &rows).plan(&name, rows))
    }

    /// The locations of the files. A task that has failed may have left others.
    pub fn files(&self) -> Vec<String> {
        let root = self.folder.location();
        self.names.lock().iter().map(|name| format!("{root}/{name}")).collect()
    }
}

#[async_trait]
impl Committer for Interim {
    fn facts(&self) -> Vec<String> {
        vec![format!("path={}", self.folder.name)]
    }

    async fn run(&self, writers: PhysicalPlan, context: Arc<TaskContext>) -> Engine<u64> {
        let written = written_by(writers, &context).await?;
        *self.names.lock() = written.iter().map(|file| file.staged.clone()).collect();
        Ok(written.iter().map(|file| file.rows).sum())
    }
}
