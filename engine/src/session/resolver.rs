//! Tells the planner of SQL about a session's files and its users' functions.

use std::any::Any;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use async_trait::async_trait;
use datafusion::execution::SessionState;
use datafusion::logical_expr::TableSource;
use pelton_base::{Error, FileRequest, Result};
use pelton_io::{FileTable, PathSources};
use pelton_sql::statements::is_within_view;
use pelton_sql::{Resolver, Table};

use super::narrowing::Narrowing;
use crate::functions::is_users;

#[derive(Default)]
pub(super) struct SessionResolver(pub PathSources);

#[async_trait]
impl Resolver for SessionResolver {
    async fn open(&self, request: FileRequest, state: &SessionState) -> Result<Table> {
        let source = self.0.get(request)?;
        // A view keeps its types, whatever is read of it.
        let Some(narrowing) =
            state.config().get_extension::<Narrowing>().filter(|_| !is_within_view(state))
        else {
            return Ok(Arc::new(source.open(state).await?));
        };
        let table = source.open_to(narrowing.extent(&source), state).await?;
        narrowing.has_narrowed.fetch_or(table.is_partial(), Relaxed);
        Ok(Arc::new(table))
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
