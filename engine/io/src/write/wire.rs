//! The writer on its way to a worker.

use std::sync::Arc;

use datafusion::common::{Result, internal_datafusion_err};
use datafusion::physical_plan::ExecutionPlan;

use super::write_exec::WriteExec;

/// Gives `None` for any other operator. The input is not included.
pub fn encode_writer(plan: &dyn ExecutionPlan) -> Result<Option<Vec<u8>>> {
    let encode = |writer: &WriteExec| serde_json::to_vec(writer.instructions.as_ref());
    let encoded = plan.downcast_ref().map(encode).transpose();
    encoded.map_err(|cause| internal_datafusion_err!("cannot encode a writer: {cause}"))
}

pub fn decode_writer(
    bytes: &[u8],
    input: Arc<dyn ExecutionPlan>,
) -> Result<Arc<dyn ExecutionPlan>> {
    let instructions = serde_json::from_slice(bytes)
        .map_err(|cause| internal_datafusion_err!("cannot decode a writer: {cause}"))?;
    Ok(Arc::new(WriteExec::new(input, Arc::new(instructions), None)))
}

/// Whether the operator is a writer whose rows can be divided among tasks.
pub fn writes_any_partitions(plan: &dyn ExecutionPlan) -> bool {
    plan.downcast_ref().is_some_and(|writer: &WriteExec| !writer.is_single())
}

/// Serializes a type in DataFusion's form.
pub(super) mod optional_type {
    use arrow::datatypes::DataType;
    use datafusion_proto::protobuf::ArrowType;
    use prost::Message;
    use serde::{Deserialize, Deserializer, Serialize, Serializer, de, ser};

    pub fn serialize<S: Serializer>(own: &Option<DataType>, to: S) -> Result<S::Ok, S::Error> {
        let message =
            own.as_ref().map(ArrowType::try_from).transpose().map_err(ser::Error::custom)?;
        message.map(|message| message.encode_to_vec()).serialize(to)
    }

    pub fn deserialize<'a, D: Deserializer<'a>>(from: D) -> Result<Option<DataType>, D::Error> {
        let Some(bytes) = Option::<Vec<u8>>::deserialize(from)? else { return Ok(None) };
        let message = ArrowType::decode(&bytes[..]).map_err(de::Error::custom)?;
        DataType::try_from(&message).map(Some).map_err(de::Error::custom)
    }
}
