//! Tells the planner of SQL about a session's files and its users' functions.

use std::any::Any;
use std::sync::Arc;

use async_trait::async_trait;
use datafusion::execution::SessionState;
use datafusion::logical_expr::TableSource;
use pelton_base::{Error, FileRequest, Result};
use pelton_io::{FileTable, PathSources};
use pelton_sql::{Resolver, Table};

use crate::functions::is_users;

#[derive(Default)]
pub(super) struct SessionResolver(pub PathSources);

#[async_trait]
impl Resolver for SessionResolver {
    async fn open(&self, request: FileRequest, state: &SessionState) -> Result<Table> {
        Ok(Arc::new(self.0.get(request)?.open(state).await?))
    }

    async fn refresh(&self, table: Table, state: &SessionState) -> Result<Table> {
        match table.downcast_ref::<FileTable>() {
            Some(files) => Ok(Arc::new(files.source.open(state).await?)),
            None => Ok(table),
        }
    }

    fn path_exists(&self, path: &str) -> bool {
        pelton_io::path_exists(path)
    }

    fn unknown_format(&self, name: &str) -> Error {
        pelton_io::unknown_format(name)
    }

    fn is_undeclared(&self, table: &Arc<dyn TableSource>) -> bool {
        pelton_io::is_undeclared(table)
    }

    fn is_users_function(&self, function: &dyn Any) -> bool {
        is_users(function)
    }
}
