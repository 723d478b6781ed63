//! Makes a table of the batches that a client sends, or adds them to one.

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;
use arrow_flight::sql::{CommandStatementIngest, TableExistsOption, TableNotExistOption};
use itertools::Itertools;
use pelton_base::{Error, Result};

use crate::col;
use crate::session::Session;

/// It takes effect whole or not at all. Gives the count of rows.
pub(super) async fn store(
    session: &Session,
    command: &CommandStatementIngest,
    schema: SchemaRef,
    batches: Vec<RecordBatch>,
) -> Result<i64> {
    let parts = [&command.catalog, &command.schema].into_iter().flatten().chain([&command.table]);
    let name = parts.filter(|part| !part.is_empty()).map(|part| col(part)).join(".");
    if let Some(key) = command.options.keys().next() {
        return Err(Error::sql(format!("an upload has no option '{key}'")));
    }
    let options = command.table_definition_options.unwrap_or_default();
    let table = if command.temporary { "TEMPORARY TABLE" } else { "TABLE" };
    let exists = session.sql_over(&format!("SELECT 1 FROM {name}"), Vec::new(), None).await;
    let statement = match (exists, options.if_exists()) {
        (Err(cause), _) if options.if_not_exist() != TableNotExistOption::Create => {
            return Err(cause);
        }
        (Ok(_), TableExistsOption::Append) => {
            let columns = schema.fields().iter().map(|field| col(field.name())).join(", ");
            format!("INSERT INTO {name} ({columns})")
        }
        (Ok(_), TableExistsOption::Replace) => format!("CREATE OR REPLACE {table} {name} AS"),
        _ => format!("CREATE {table} {name} AS"),
    };
    let count = batches.iter().map(RecordBatch::num_rows).sum::<usize>() as i64;
    let rows = vec![(session.read_batches(schema, batches).await?, Vec::new())];
    let title = format!("An upload to {name}");
    session.sql_over(&format!("{statement} SELECT * FROM `#0`"), rows, Some(&title)).await?;
    Ok(count)
}
