//! What Flight SQL's commands for metadata give.

use arrow::array::RecordBatch;
use arrow_flight::error::FlightError;
use arrow_flight::sql::metadata::SqlInfoDataBuilder;
use arrow_flight::sql::{Command, SqlInfo};
use datafusion::execution::SessionState;
use datafusion::logical_expr::TableType;

pub(super) async fn list(
    command: Command,
    state: &SessionState,
) -> Result<RecordBatch, FlightError> {
    let catalogs = state.catalog_list();
    let schemas = catalogs.catalog_names().into_iter().flat_map(|name| {
        let catalog = catalogs.catalog(&name);
        let own = catalog.iter().flat_map(|catalog| {
            catalog
                .schema_names()
                .into_iter()
                .filter_map(|schema| Some((name.clone(), catalog.schema(&schema)?, schema)))
        });
        Vec::from_iter(own)
    });
    let schemas = Vec::from_iter(schemas);
    match command {
        Command::CommandGetCatalogs(command) => {
            let mut rows = command.into_builder();
            catalogs.catalog_names().into_iter().for_each(|name| rows.append(name));
            rows.build()
        }
        Command::CommandGetDbSchemas(command) => {
            let mut rows = command.into_builder();
            schemas.iter().for_each(|(catalog, _, schema)| rows.append(catalog, schema));
            rows.build()
        }
        Command::CommandGetTables(command) => {
            let mut rows = command.into_builder();
            for (catalog, tables, schema) in schemas {
                for name in tables.table_names() {
                    let Ok(Some(table)) = tables.table(&name).await else { continue };
                    let kind = if table.table_type() == TableType::View { "VIEW" } else { "TABLE" };
                    rows.append(&catalog, &schema, name, kind, &table.schema())?;
                }
            }
            rows.build()
        }
        Command::CommandGetTableTypes(command) => {
            let mut rows = command.into_builder();
            ["TABLE", "VIEW"].into_iter().for_each(|kind| rows.append(kind));
            rows.build()
        }
        Command::CommandGetSqlInfo(command) => {
            let mut facts = SqlInfoDataBuilder::new();
            facts.append(SqlInfo::FlightSqlServerName, "Pelton");
            facts.append(SqlInfo::FlightSqlServerVersion, env!("CARGO_PKG_VERSION"));
            facts.append(SqlInfo::FlightSqlServerArrowVersion, arrow::ARROW_VERSION);
            facts.append(SqlInfo::FlightSqlServerReadOnly, false);
            facts.append(SqlInfo::FlightSqlServerSql, true);
            facts.append(SqlInfo::FlightSqlServerTransaction, 0);
            facts.append(SqlInfo::FlightSqlServerCancel, true);
            facts.append(SqlInfo::SqlIdentifierQuoteChar, "\"");
            command.into_builder(&facts.build()?).build()
        }
        other => Err(FlightError::NotYetImplemented(other.type_url().into())),
    }
}
