//! What a statement can name that this crate knows nothing of: files, lasting tables, and users'
//! functions.

use std::any::Any;
use std::sync::Arc;

use async_trait::async_trait;
use datafusion::catalog::TableProvider;
use datafusion::common::{ScalarValue, TableReference};
use datafusion::execution::SessionState;
use datafusion::logical_expr::TableSource;
use pelton_base::{Error, FileRequest, Result};

pub type Table = Arc<dyn TableProvider>;

#[async_trait]
pub trait Resolver: Send + Sync {
    /// The table of the files that a query names by their path.
    async fn open(&self, request: FileRequest, state: &SessionState) -> Result<Table>;

    /// A table of the catalog as it is now. One that is not of files is given back as it is.
    async fn refresh(&self, table: Table, state: &SessionState) -> Result<Table>;

    /// A table or a view that is not the session's own, but a catalog's.
    async fn find(&self, name: &TableReference, state: &SessionState) -> Result<Option<Table>>;

    /// Where the session has a table of this name. A temporary one is seen from any database.
    fn name_in_session(&self, name: &TableReference, state: &SessionState) -> TableReference;

    /// A table as it was at a version or a time.
    async fn as_of(&self, table: Table, moment: ScalarValue) -> Result<Table>;

    /// A table of plain files with a last column, [`FILE_URL`](pelton_base::FILE_URL).
    async fn with_file_urls(&self, table: &Table, state: &SessionState) -> Result<Option<Table>>;

    fn path_exists(&self, path: &str) -> bool;

    /// The error for a format that cannot be written.
    fn unknown_format(&self, name: &str) -> Error;

    /// Whether an `INSERT` into the table leaves the types of its rows to the writer.
    fn is_undeclared(&self, table: &Arc<dyn TableSource>) -> bool;

    /// Whether a scalar or aggregate function is a user's, whatever name it has taken.
    fn is_users_function(&self, function: &dyn Any) -> bool;
}
