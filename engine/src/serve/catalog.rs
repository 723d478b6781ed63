//! What Flight SQL's commands for metadata give.

use arrow::array::RecordBatch;
use arrow::datatypes::DataType::{self, Int32, UInt8, Utf8};
use arrow::datatypes::{Field, Schema};
use arrow_flight::error::FlightError;
use arrow_flight::sql::metadata::{
    SqlInfoDataBuilder, XdbcTypeInfo, XdbcTypeInfoData, XdbcTypeInfoDataBuilder,
};
use arrow_flight::sql::{Command, Nullable, Searchable, SqlInfo, XdbcDataType};
use datafusion::execution::SessionState;
use datafusion::logical_expr::TableType;

use super::flight::plain;

/// Names, types, and whether they can be null.
type Columns = &'static [(&'static str, DataType, bool)];

const PRIMARY_KEYS: Columns = &[
    ("catalog_name", Utf8, true),
    ("db_schema_name", Utf8, true),
    ("table_name", Utf8, false),
    ("column_name", Utf8, false),
    ("key_name", Utf8, true),
    ("key_sequence", Int32, false),
];

const FOREIGN_KEYS: Columns = &[
    ("pk_catalog_name", Utf8, true),
    ("pk_db_schema_name", Utf8, true),
    ("pk_table_name", Utf8, false),
    ("pk_column_name", Utf8, false),
    ("fk_catalog_name", Utf8, true),
    ("fk_db_schema_name", Utf8, true),
    ("fk_table_name", Utf8, false),
    ("fk_column_name", Utf8, false),
    ("key_sequence", Int32, false),
    ("fk_key_name", Utf8, true),
    ("pk_key_name", Utf8, true),
    ("update_rule", UInt8, false),
    ("delete_rule", UInt8, false),
];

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
                    rows.append(&catalog, &schema, name, kind, &plain(&table.schema()))?;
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
        Command::CommandGetPrimaryKeys(_) => Ok(no_rows(PRIMARY_KEYS)),
        Command::CommandGetImportedKeys(_)
        | Command::CommandGetExportedKeys(_)
        | Command::CommandGetCrossReference(_) => Ok(no_rows(FOREIGN_KEYS)),
        Command::CommandGetXdbcTypeInfo(command) => command.into_builder(&types()?).build(),
        other => Err(FlightError::NotYetImplemented(other.type_url().into())),
    }
}

/// No table has keys, but JDBC's tools ask for them as they browse.
fn no_rows(columns: Columns) -> RecordBatch {
    let fields =
        columns.iter().map(|(name, kind, nullable)| Field::new(*name, kind.clone(), *nullable));
    RecordBatch::new_empty(Schema::new(Vec::from_iter(fields)).into())
}

fn types() -> Result<XdbcTypeInfoData, FlightError> {
    use XdbcDataType::*;
    let mut all = XdbcTypeInfoDataBuilder::new();
    for (name, data_type, column_size, prefix) in [
        ("BOOLEAN", XdbcBit, Some(1), None),
        ("TINYINT", XdbcTinyint, Some(3), None),
        ("SMALLINT", XdbcSmallint, Some(5), None),
        ("INTEGER", XdbcInteger, Some(10), None),
        ("BIGINT", XdbcBigint, Some(19), None),
        ("DECIMAL", XdbcDecimal, Some(38), None),
        ("REAL", XdbcReal, Some(7), None),
        ("DOUBLE", XdbcDouble, Some(15), None),
        ("VARCHAR", XdbcVarchar, None, Some("'")),
        ("BYTEA", XdbcVarbinary, None, Some("X'")),
        ("DATE", XdbcDate, Some(10), Some("DATE '")),
        ("TIME", XdbcTime, Some(18), Some("TIME '")),
        ("TIMESTAMP", XdbcTimestamp, Some(26), Some("TIMESTAMP '")),
    ] {
        all.append(XdbcTypeInfo {
            type_name: name.into(),
            data_type,
            sql_data_type: data_type,
            column_size,
            literal_prefix: prefix.map(Into::into),
            literal_suffix: prefix.map(|_| "'".into()),
            create_params: (data_type == XdbcDecimal)
                .then(|| vec!["precision".into(), "scale".into()]),
            nullable: Nullable::NullabilityNullable,
            case_sensitive: data_type == XdbcVarchar,
            searchable: if data_type == XdbcVarchar { Searchable::Full } else { Searchable::Basic },
            ..XdbcTypeInfo::default()
        });
    }
    all.build()
}

/// A client's state, whose lists have the lasting tables too.
pub(super) async fn listed_state(session: &crate::Session) -> Result<SessionState, FlightError> {
    let state = session.run(|job| async move { job.with_lasting_tables(None, None).await });
    state.await.map_err(|cause| FlightError::ExternalError(cause.into()))
}
