//! What the user has said of a table.

use std::collections::HashMap;

use arrow::datatypes::SchemaRef;
use datafusion::logical_expr::{Expr, SortExpr};

/// What `CREATE EXTERNAL TABLE` can say of a table. The rest is inferred.
#[derive(Debug, Default)]
pub struct Declaration {
    pub format: Option<String>,
    pub options: HashMap<String, String>,
    /// The partition columns included.
    pub schema: Option<SchemaRef>,
    pub partition_columns: Vec<String>,
    /// Whether a last column gives each row's file.
    pub names_files: bool,
    pub order: Vec<Vec<SortExpr>>,
    pub defaults: HashMap<String, Expr>,
    pub sql: Option<String>,
    /// Whether it is only looked at, so that no guess about it concerns the user.
    pub is_quiet: bool,
}
