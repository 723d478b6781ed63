//! Flight SQL's calls.

use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::compute::cast;
use arrow::datatypes::{DataType, Field, FieldRef, Schema, SchemaRef};
use arrow::ipc::writer::IpcWriteOptions;
use arrow_flight::decode::FlightRecordBatchStream;
use arrow_flight::encode::FlightDataEncoderBuilder;
use arrow_flight::error::FlightError;
use arrow_flight::sql::server::{FlightSqlService, PeekableFlightDataStream};
use arrow_flight::sql::{
    ActionClosePreparedStatementRequest, ActionCreatePreparedStatementRequest,
    ActionCreatePreparedStatementResult, Any, Command, CommandGetCatalogs,
    CommandGetCrossReference, CommandGetDbSchemas, CommandGetExportedKeys, CommandGetImportedKeys,
    CommandGetPrimaryKeys, CommandGetSqlInfo, CommandGetTableTypes, CommandGetTables,
    CommandGetXdbcTypeInfo, CommandPreparedStatementQuery, CommandPreparedStatementUpdate,
    CommandStatementIngest, CommandStatementQuery, CommandStatementUpdate,
    DoPutPreparedStatementResult, ProstMessageExt, SqlInfo, TicketStatementQuery,
};
use arrow_flight::{
    Action, CancelFlightInfoRequest, CancelFlightInfoResult, CancelStatus, FlightData,
    FlightDescriptor, FlightEndpoint, FlightInfo, HandshakeRequest, HandshakeResponse, IpcMessage,
    SchemaAsIpc, Ticket,
};
use async_trait::async_trait;
use bytes::Bytes;
use datafusion::execution::memory_pool::MemoryConsumer;
use futures::stream::BoxStream;
use futures::{Stream, StreamExt, TryStreamExt, stream};
use pelton_base::columns::{map_type, used_bytes};
use pelton_base::{Error, ErrorKind, batch_of};
use pelton_io::write::without_encodings;
use prost::Message;
use tonic::{Code, Request, Response, Status, Streaming};

use super::call::Call;
use super::statements::{Prepared, Statements};
use super::{catalog, upload};

const WARNINGS: &str = "pelton.warnings";

/// A `CloseSessionResult` whose status is `CLOSED`. Arrow's crate lacks that message.
const SESSION_CLOSED: &[u8] = &[0x08, 0x01];

pub(super) struct Flight;

type Answer<T> = Result<Response<T>, Status>;
type Asked = Request<FlightDescriptor>;
type Many<T> = BoxStream<'static, Result<T, Status>>;

fn status(error: Error) -> Status {
    let code = match error.kind() {
        ErrorKind::Sql | ErrorKind::Setting | ErrorKind::Input => Code::InvalidArgument,
        ErrorKind::Cancelled => Code::Cancelled,
        ErrorKind::Cluster => Code::Unavailable,
        _ => Code::Internal,
    };
    Status::new(code, error.to_string())
}

fn invalid(cause: impl ToString) -> Status {
    Status::invalid_argument(cause.to_string())
}

/// Few clients can read Arrow's views of strings, and a few rows of them bring all their batch's text.
pub(super) fn plain(schema: &Schema) -> SchemaRef {
    let without_views = |leaf: &DataType| match leaf {
        DataType::Utf8View => Some(DataType::Utf8),
        DataType::BinaryView => Some(DataType::Binary),
        _ => None,
    };
    let field = |field: &FieldRef| {
        Field::new(
            field.name(),
            map_type(&without_encodings(field.data_type()), &without_views),
            true,
        )
    };
    Schema::new(Vec::from_iter(schema.fields().iter().map(field))).into()
}

/// A result's schema. Its metadata is the one place for warnings that every driver passes on.
fn with_warnings(schema: &Schema, warnings: &[String]) -> SchemaRef {
    let metadata = (!warnings.is_empty()).then(|| (WARNINGS.to_owned(), warnings.join("\n")));
    Schema::new_with_metadata(plain(schema).fields().clone(), metadata.into_iter().collect()).into()
}

fn info(schema: &Schema, ticket: &Any, asked: Asked) -> Answer<FlightInfo> {
    let endpoint = FlightEndpoint::new().with_ticket(Ticket::new(ticket.encode_to_vec()));
    let info = FlightInfo::new().try_with_schema(schema).map_err(invalid)?;
    Ok(Response::new(
        info.with_descriptor(asked.into_inner()).with_endpoint(endpoint).with_ordered(true),
    ))
}

fn encoded(
    schema: SchemaRef,
    batches: impl Stream<Item = Result<RecordBatch, FlightError>> + Send + 'static,
) -> Answer<Many<FlightData>> {
    Ok(Response::new(
        FlightDataEncoderBuilder::new().with_schema(schema).build(batches).err_into().boxed(),
    ))
}

/// The statements of the session that a request belongs to.
fn statements<T>(request: &Request<T>) -> Result<Arc<Statements>, Status> {
    Ok(Call::of(request)?.statements)
}

/// JDBC's driver takes any statement whose result has columns for a query, and then counts no rows.
fn is_of_java<T>(request: &Request<T>) -> bool {
    let agent = request.metadata().get("user-agent").and_then(|agent| agent.to_str().ok());
    agent.is_some_and(|agent| agent.contains("grpc-java"))
}

/// Gives a `CancelFlightInfoResult`.
fn cancel(statements: &Statements, request: Bytes) -> Result<Bytes, Status> {
    let info = CancelFlightInfoRequest::decode(request).map_err(invalid)?.info.unwrap_or_default();
    let handle = |endpoint: FlightEndpoint| {
        Any::decode(endpoint.ticket?.ticket).ok()?.unpack::<TicketStatementQuery>().ok()?
    };
    let mut tickets = info.endpoint.into_iter().filter_map(handle);
    let outcome = match tickets.any(|own| statements.cancel(&own.statement_handle)) {
        true => CancelStatus::Cancelled,
        false => CancelStatus::NotCancellable,
    };
    Ok(CancelFlightInfoResult::new(outcome).encode_to_vec().into())
}

fn batches_of(call: Request<PeekableFlightDataStream>) -> FlightRecordBatchStream {
    // The first message may hold only the command.
    let data =
        call.into_inner().try_filter(|data| std::future::ready(!data.data_header.is_empty()));
    FlightRecordBatchStream::new_from_flight_data(data.err_into())
}

impl Flight {
    async fn update(&self, call: &Call, statement: Prepared) -> Result<i64, Status> {
        let (changed, warnings) = call.statements.update(statement).await.map_err(status)?;
        call.warn(warnings);
        Ok(changed)
    }

    async fn plan(&self, statement: Prepared, asked: Asked) -> Answer<FlightInfo> {
        let (statement_handle, frame) =
            statements(&asked)?.plan(statement).await.map_err(status)?;
        let schema = with_warnings(&frame.schema(), &frame.warnings());
        info(&schema, &TicketStatementQuery { statement_handle }.as_any(), asked)
    }

    async fn bind(
        &self,
        handle: &[u8],
        values: Request<PeekableFlightDataStream>,
    ) -> Result<(), Status> {
        let statements = statements(&values)?;
        let batches: Vec<_> = batches_of(values).try_collect().await?;
        statements.bind(handle, &batches).map_err(status)
    }

    async fn describe(&self, command: Command, asked: Asked) -> Answer<FlightInfo> {
        let ticket = command.clone().into_any();
        let state = catalog::listed_state(&statements(&asked)?.session).await?;
        info(catalog::list(command, &state).await?.schema_ref(), &ticket, asked)
    }

    async fn list(&self, command: Command, call: Request<Ticket>) -> Answer<Many<FlightData>> {
        let rows =
            catalog::list(command, &catalog::listed_state(&statements(&call)?.session).await?)
                .await?;
        encoded(rows.schema(), stream::iter([Ok(rows)]))
    }
}

fn ipc(schema: &Schema) -> Result<Bytes, Status> {
    let message = IpcMessage::try_from(SchemaAsIpc::new(schema, &IpcWriteOptions::default()));
    message.map(|message| message.0).map_err(invalid)
}

#[async_trait]
impl FlightSqlService for Flight {
    type FlightService = Self;

    /// The gate has checked the password, and the answer's headers give it back as the client's token.
    async fn do_handshake(
        &self,
        _: Request<Streaming<HandshakeRequest>>,
    ) -> Answer<Many<HandshakeResponse>> {
        Ok(Response::new(stream::iter([Ok(HandshakeResponse::default())]).boxed()))
    }

    async fn get_flight_info_statement(
        &self,
        command: CommandStatementQuery,
        asked: Asked,
    ) -> Answer<FlightInfo> {
        self.plan(Prepared::new(&command.query), asked).await
    }

    async fn get_flight_info_prepared_statement(
        &self,
        command: CommandPreparedStatementQuery,
        asked: Asked,
    ) -> Answer<FlightInfo> {
        let statement = statements(&asked)?.prepared(&command.prepared_statement_handle);
        self.plan(statement.map_err(status)?, asked).await
    }

    async fn do_get_statement(
        &self,
        ticket: TicketStatementQuery,
        call: Request<Ticket>,
    ) -> Answer<Many<FlightData>> {
        let (batches, schema, listed) =
            statements(&call)?.start(ticket.statement_handle).await.map_err(status)?;
        let schema = with_warnings(&schema, batches.warnings());
        let wanted = SchemaRef::clone(&schema);
        let convert = move |batch: pelton_base::Result<RecordBatch>| {
            let (batch, _until_it_ends) = (batch.map_err(status)?, &listed);
            let columns = batch
                .columns()
                .iter()
                .zip(wanted.fields())
                .map(|(column, field)| cast(column, field.data_type()));
            Ok(batch_of(&wanted, columns.collect::<Result<_, _>>()?, batch.num_rows())?)
        };
        encoded(schema, batches.map(convert))
    }

    async fn do_put_statement_update(
        &self,
        command: CommandStatementUpdate,
        call: Request<PeekableFlightDataStream>,
    ) -> Result<i64, Status> {
        self.update(&Call::of(&call)?, Prepared::new(&command.query)).await
    }

    async fn do_put_statement_ingest(
        &self,
        command: CommandStatementIngest,
        call: Request<PeekableFlightDataStream>,
    ) -> Result<i64, Status> {
        let statements = statements(&call)?;
        let claim = MemoryConsumer::new("an upload")
            .register(&statements.session.state().runtime_env().memory_pool);
        let (mut rows, mut batches) = (batches_of(call), Vec::new());
        while let Some(batch) = rows.try_next().await? {
            let bytes = batch.columns().iter().map(|own| used_bytes(own)).sum();
            claim.try_grow(bytes).map_err(|cause| status(Error::from_engine(cause)))?;
            batches.push(batch);
        }
        drop(claim);
        let schema = rows.schema().cloned().ok_or_else(|| invalid("the upload has no schema"))?;
        upload::store(&statements.session, &command, schema, batches).await.map_err(status)
    }

    async fn do_action_create_prepared_statement(
        &self,
        command: ActionCreatePreparedStatementRequest,
        call: Request<Action>,
    ) -> Result<ActionCreatePreparedStatementResult, Status> {
        let (prepared_statement_handle, outline) =
            statements(&call)?.prepare(&command.query).await.map_err(status)?;
        let dataset_schema = match outline.is_update && is_of_java(&call) {
            true => ipc(&Schema::empty())?,
            false => ipc(&plain(&outline.result))?,
        };
        let parameter_schema = ipc(&plain(&outline.parameters))?;
        Ok(ActionCreatePreparedStatementResult {
            prepared_statement_handle,
            dataset_schema,
            parameter_schema,
        })
    }

    async fn do_put_prepared_statement_query(
        &self,
        command: CommandPreparedStatementQuery,
        values: Request<PeekableFlightDataStream>,
    ) -> Result<DoPutPreparedStatementResult, Status> {
        self.bind(&command.prepared_statement_handle, values).await?;
        Ok(DoPutPreparedStatementResult {
            prepared_statement_handle: Some(command.prepared_statement_handle),
        })
    }

    async fn do_put_prepared_statement_update(
        &self,
        command: CommandPreparedStatementUpdate,
        values: Request<PeekableFlightDataStream>,
    ) -> Result<i64, Status> {
        let (handle, call) = (command.prepared_statement_handle, Call::of(&values)?);
        self.bind(&handle, values).await?;
        self.update(&call, call.statements.prepared(&handle).map_err(status)?).await
    }

    async fn do_action_close_prepared_statement(
        &self,
        command: ActionClosePreparedStatementRequest,
        call: Request<Action>,
    ) -> Result<(), Status> {
        statements(&call)?.close(&command.prepared_statement_handle);
        Ok(())
    }

    async fn do_action_fallback(
        &self,
        call: Request<Action>,
    ) -> Answer<Many<arrow_flight::Result>> {
        let (own, Action { r#type: kind, body }) = (Call::of(&call)?, call.into_inner());
        let result = match kind.as_str() {
            "CancelFlightInfo" => cancel(&own.statements, body)?,
            "CloseSession" => {
                own.close_session();
                SESSION_CLOSED.into()
            }
            _ => return Err(Status::unimplemented(format!("the action {kind} is not supported"))),
        };
        Ok(Response::new(stream::iter([Ok(arrow_flight::Result::new(result))]).boxed()))
    }

    async fn get_flight_info_catalogs(
        &self,
        command: CommandGetCatalogs,
        asked: Asked,
    ) -> Answer<FlightInfo> {
        self.describe(Command::CommandGetCatalogs(command), asked).await
    }

    async fn do_get_catalogs(
        &self,
        command: CommandGetCatalogs,
        call: Request<Ticket>,
    ) -> Answer<Many<FlightData>> {
        self.list(Command::CommandGetCatalogs(command), call).await
    }

    async fn get_flight_info_schemas(
        &self,
        command: CommandGetDbSchemas,
        asked: Asked,
    ) -> Answer<FlightInfo> {
        self.describe(Command::CommandGetDbSchemas(command), asked).await
    }

    async fn do_get_schemas(
        &self,
        command: CommandGetDbSchemas,
        call: Request<Ticket>,
    ) -> Answer<Many<FlightData>> {
        self.list(Command::CommandGetDbSchemas(command), call).await
    }

    async fn get_flight_info_tables(
        &self,
        command: CommandGetTables,
        asked: Asked,
    ) -> Answer<FlightInfo> {
        self.describe(Command::CommandGetTables(command), asked).await
    }

    async fn do_get_tables(
        &self,
        command: CommandGetTables,
        call: Request<Ticket>,
    ) -> Answer<Many<FlightData>> {
        self.list(Command::CommandGetTables(command), call).await
    }

    async fn get_flight_info_table_types(
        &self,
        command: CommandGetTableTypes,
        asked: Asked,
    ) -> Answer<FlightInfo> {
        self.describe(Command::CommandGetTableTypes(command), asked).await
    }

    async fn do_get_table_types(
        &self,
        command: CommandGetTableTypes,
        call: Request<Ticket>,
    ) -> Answer<Many<FlightData>> {
        self.list(Command::CommandGetTableTypes(command), call).await
    }

    async fn get_flight_info_sql_info(
        &self,
        command: CommandGetSqlInfo,
        asked: Asked,
    ) -> Answer<FlightInfo> {
        self.describe(Command::CommandGetSqlInfo(command), asked).await
    }

    async fn do_get_sql_info(
        &self,
        command: CommandGetSqlInfo,
        call: Request<Ticket>,
    ) -> Answer<Many<FlightData>> {
        self.list(Command::CommandGetSqlInfo(command), call).await
    }

    async fn get_flight_info_primary_keys(
        &self,
        command: CommandGetPrimaryKeys,
        asked: Asked,
    ) -> Answer<FlightInfo> {
        self.describe(Command::CommandGetPrimaryKeys(command), asked).await
    }

    async fn do_get_primary_keys(
        &self,
        command: CommandGetPrimaryKeys,
        call: Request<Ticket>,
    ) -> Answer<Many<FlightData>> {
        self.list(Command::CommandGetPrimaryKeys(command), call).await
    }

    async fn get_flight_info_imported_keys(
        &self,
        command: CommandGetImportedKeys,
        asked: Asked,
    ) -> Answer<FlightInfo> {
        self.describe(Command::CommandGetImportedKeys(command), asked).await
    }

    async fn do_get_imported_keys(
        &self,
        command: CommandGetImportedKeys,
        call: Request<Ticket>,
    ) -> Answer<Many<FlightData>> {
        self.list(Command::CommandGetImportedKeys(command), call).await
    }

    async fn get_flight_info_exported_keys(
        &self,
        command: CommandGetExportedKeys,
        asked: Asked,
    ) -> Answer<FlightInfo> {
        self.describe(Command::CommandGetExportedKeys(command), asked).await
    }

    async fn do_get_exported_keys(
        &self,
        command: CommandGetExportedKeys,
        call: Request<Ticket>,
    ) -> Answer<Many<FlightData>> {
        self.list(Command::CommandGetExportedKeys(command), call).await
    }

    async fn get_flight_info_cross_reference(
        &self,
        command: CommandGetCrossReference,
        asked: Asked,
    ) -> Answer<FlightInfo> {
        self.describe(Command::CommandGetCrossReference(command), asked).await
    }

    async fn do_get_cross_reference(
        &self,
        command: CommandGetCrossReference,
        call: Request<Ticket>,
    ) -> Answer<Many<FlightData>> {
        self.list(Command::CommandGetCrossReference(command), call).await
    }

    async fn get_flight_info_xdbc_type_info(
        &self,
        command: CommandGetXdbcTypeInfo,
        asked: Asked,
    ) -> Answer<FlightInfo> {
        self.describe(Command::CommandGetXdbcTypeInfo(command), asked).await
    }

    async fn do_get_xdbc_type_info(
        &self,
        command: CommandGetXdbcTypeInfo,
        call: Request<Ticket>,
    ) -> Answer<Many<FlightData>> {
        self.list(Command::CommandGetXdbcTypeInfo(command), call).await
    }

    async fn register_sql_info(&self, _: i32, _: &SqlInfo) {}
}
