//! The table that `CREATE EXTERNAL TABLE` declares.

use std::sync::Arc;

use datafusion::catalog::TableProvider;
use datafusion::execution::SessionState;
use datafusion::logical_expr::CreateExternalTable;
use datafusion::physical_expr::create_lex_ordering;
use pelton_base::error::Plain;
use pelton_base::secrets::redact;
use pelton_base::{Error, Result};

use crate::format::{is_format, unknown_format};
use crate::{Declaration, FileTable, Source};

pub async fn open_external(
    command: &CreateExternalTable,
    state: &SessionState,
) -> Result<FileTable> {
    if command.unbounded {
        return Err(Error::unsupported("an UNBOUNDED table"));
    }
    let format = command.file_type.to_lowercase();
    if !is_format(&format) {
        return Err(unknown_format(&format));
    }
    let schema = command.schema.inner();
    let declaration = Declaration {
        format: Some(format),
        options: command.options.clone(),
        schema: (!schema.fields().is_empty()).then(|| Arc::clone(schema)),
        partition_columns: command.table_partition_cols.clone(),
        names_files: false,
        order: command.order_exprs.clone(),
        defaults: command.column_defaults.clone(),
        sql: command.definition.as_deref().map(|sql| redact(sql).into()),
        ..Declaration::default()
    };
    let table = Source::new(&command.locations, declaration)?.open(state).await?;
    create_lex_ordering(&table.schema(), &command.order_exprs, state.execution_props()).plain()?;
    Ok(table)
}
