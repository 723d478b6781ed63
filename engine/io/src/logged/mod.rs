//! Tables whose files a log names, as Delta Lake's and Iceberg's are. This scans, prunes and writes
//! their Parquet files. A [`Version`] knows the log's own format.

mod decoder;
mod deletes;
mod folder;
mod mapping;
mod pruning;
mod scan;
mod table;
mod transforms;

use std::any::Any;
use std::collections::BTreeMap;
use std::fmt::Debug;
use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch};
use arrow::datatypes::Fields;
use async_trait::async_trait;
use chrono::{DateTime, Utc};
use datafusion::common::{ColumnStatistics, ScalarValue};
use object_store::path::Path;
use pelton_base::{Error, Result};

pub(crate) use self::decoder::LoggedReaders;
pub use self::deletes::{DeleteFile, Deletes};
pub use self::folder::{Folder, from_hadoop};
pub use self::mapping::{Constant, Mapping, readable};
pub(crate) use self::mapping::{relabel, stored_field};
pub(crate) use self::scan::describe;
pub use self::table::{FILE_NUMBER, LoggedTable};
pub use self::transforms::{PartitionField, Transform};
pub use crate::write::logged::{Removal, TableWrite, conflict, is_conflict};

/// A table as one commit has left it.
#[async_trait]
pub trait Version: Any + Debug + Send + Sync {
    fn contents(&self) -> &Contents;

    /// Gives itself if nothing has been committed since.
    async fn latest(self: Arc<Self>) -> Result<Arc<dyn Version>>;

    async fn at(&self, moment: Moment) -> Result<Arc<dyn Version>>;

    /// Fails if the table has a feature that this operation would have to heed, and Pelton lacks.
    fn check_write(&self, operation: Operation) -> Result<()>;

    /// Gives false, and has had no effect, if another commit has followed this version first.
    async fn commit(&self, change: &Change) -> Result<bool>;

    /// Gives false as `commit` does.
    async fn alter(&self, alteration: &Alteration) -> Result<bool>;

    /// A row for each of the latest commits, newest first.
    async fn history(&self, limit: usize) -> Result<RecordBatch>;

    /// The files that only versions older than `hours` need, or than the table's own retention.
    async fn obsolete_files(&self, hours: Option<f64>, checks_hours: bool) -> Result<Vec<Path>>;
}

#[derive(Clone, Debug)]
pub enum Moment {
    /// Delta's version, or the id of Iceberg's snapshot.
    Number(i64),
    /// A branch or a tag.
    Name(String),
    Time(DateTime<Utc>),
}

#[derive(Debug)]
pub struct Contents {
    /// As `USING` names it.
    pub format: &'static str,
    pub folder: Folder,
    /// Tells it from another table that has been in the same folder.
    pub identity: String,
    /// As they are declared, with their comments and `NOT NULL`.
    pub columns: Fields,
    /// For each column, how it is found in a file.
    pub mappings: Vec<Mapping>,
    /// Whether a file's field ids count, where it has any. Otherwise only names do.
    pub goes_by_id: bool,
    /// That of new files.
    pub partitioning: Arc<[PartitionField]>,
    /// Whether new files hold the columns that they are partitioned by.
    pub stores_partition_columns: bool,
    /// Where in the folder new files go. It is empty, or ends in a slash.
    pub data_folder: &'static str,
    pub properties: BTreeMap<String, String>,
    /// Versions that agree in this take the same new files.
    pub layout: String,
    pub files: Vec<DataFile>,
    /// For each column.
    pub bounds: Vec<Option<Bounds>>,
}

#[derive(Clone, Debug)]
pub struct DataFile {
    pub path: Path,
    pub size: u64,
    /// The deleted ones included.
    pub rows: Option<u64>,
    pub deleted_rows: Option<u64>,
    pub deletes: Vec<Arc<Deletes>>,
    /// The one that it was written under, and its value in each field of that.
    pub partitioning: Arc<[PartitionField]>,
    pub partition: Vec<ScalarValue>,
}

impl DataFile {
    pub fn live_rows(&self) -> Option<u64> {
        self.rows?.checked_sub(self.deleted_rows?)
    }

    /// The value that all its rows have in a column, if its partition says so.
    pub fn constant(&self, column: usize) -> Option<&ScalarValue> {
        self.partition.get(self.partitioning.iter().position(|field| field.is_column(column))?)
    }
}

/// What a log says of a column in each file. A null says nothing.
#[derive(Clone, Debug)]
pub struct Bounds {
    pub min: ArrayRef,
    pub max: ArrayRef,
    /// Of `UInt64`.
    pub nulls: ArrayRef,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Operation {
    Append,
    Overwrite,
    Merge,
    Update,
    Delete,
    /// Rewrites files, and changes no row.
    Optimize,
}

#[derive(Debug)]
pub struct Change {
    pub operation: Operation,
    pub added: Vec<NewFile>,
    /// Positions among the version's files.
    pub removed: Vec<usize>,
    /// Whether the new rows were computed from the table's own.
    pub has_read_table: bool,
}

#[derive(Debug)]
pub struct NewFile {
    /// Within the table's folder.
    pub path: String,
    pub size: u64,
    pub rows: u64,
    pub partition: Vec<ScalarValue>,
    /// For each of the table's columns.
    pub statistics: Vec<ColumnStatistics>,
}

#[derive(Debug)]
pub enum Alteration {
    AddColumns(Fields),
    /// A property with no value is removed.
    SetProperties(Vec<(String, Option<String>)>),
}

impl Contents {
    /// The error for something in the table that Pelton cannot write.
    pub fn refusal(&self, what: impl std::fmt::Display) -> Error {
        Error::sql(format!("cannot write to '{}': {what} is not supported", self.folder.name))
    }
}
