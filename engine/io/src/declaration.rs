//! What the user has said of a table.

use std::collections::HashMap;
use std::sync::Arc;

use arrow::datatypes::SchemaRef;
use datafusion::logical_expr::{Expr, SortExpr};

use crate::PartitionRegistry;

/// What `CREATE EXTERNAL TABLE` can say of a table. The rest is inferred.
#[derive(Clone, Debug, Default)]
pub struct Declaration {
    pub format: Option<String>,
    pub options: HashMap<String, String>,
    /// The partition columns included.
    pub schema: Option<SchemaRef>,
    pub partition_columns: Vec<String>,
    /// Whether a last column gives each row's file.
    pub names_files: bool,
    /// The URL of their store, if that column is hidden and has their URLs.
    pub store_url: Option<String>,
    pub order: Vec<Vec<SortExpr>>,
    pub defaults: HashMap<String, Expr>,
    pub sql: Option<String>,
    /// Whether it is only looked at, so that no guess about it concerns the user.
    pub is_quiet: bool,
    /// For a spreadsheet: the name of the sheet, or nothing for the first.
    pub sheet: Option<Option<String>>,
    /// Whether a catalog keeps its columns, so that it needs no file to do that.
    pub is_lasting: bool,
    /// The catalog that says which partitions it has, if its folders do not.
    pub registry: Option<Arc<dyn PartitionRegistry>>,
    /// Whether an overwrite replaces only the partitions that get rows, whatever the settings say.
    pub overwrites_partitions: bool,
    /// How new text spells its timestamps, if not in the ISO way.
    pub timestamp_format: Option<&'static str>,
    /// A feature of the table that a writer would have to heed, and Pelton lacks.
    pub unwritable: Option<String>,
}
