//! The corrected functions as bytes, for a plan that goes to a worker. By its name alone, the worker
//! would find DataFusion's own. No bytes stand for a function that is not corrected.

use std::sync::Arc;

use datafusion::common::{DataFusionError, Result, not_impl_err};
use datafusion::logical_expr::{AggregateUDF, ScalarUDF};
use datafusion_proto::protobuf::ArrowType;
use prost::Message;

use super::arithmetic::Checked;
use super::branches::Fail;
use super::{aggregates, canonical_float};

#[derive(Message)]
struct Function {
    #[prost(message, optional, tag = "1")]
    result: Option<ArrowType>,
    #[prost(string, tag = "2")]
    failure: String,
}

pub(crate) fn encode_function(function: &ScalarUDF) -> Result<Vec<u8>> {
    let inner = function.inner();
    let (result, failure) = match (inner.downcast_ref::<Checked>(), inner.downcast_ref::<Fail>()) {
        (Some(checked), _) => (&checked.result, ""),
        (_, Some(fail)) => (&fail.data_type, fail.message.as_ref()),
        _ => return Ok(Vec::new()),
    };
    Ok(Function { result: Some(result.try_into()?), failure: failure.into() }.encode_to_vec())
}

pub(crate) fn decode_function(name: &str, bytes: &[u8]) -> Result<Arc<ScalarUDF>> {
    let Function { result, failure } =
        Function::decode(bytes).map_err(|cause| DataFusionError::External(cause.into()))?;
    let function = match result.as_ref().map(TryInto::try_into).transpose()? {
        None if name == canonical_float::FUNCTION.name() => {
            Some(Arc::clone(&canonical_float::FUNCTION))
        }
        None => None,
        Some(result) if failure.is_empty() => {
            Checked::named(name, result).map(|f| Arc::new(f.into()))
        }
        Some(result) => Some(Arc::new(Fail::new(failure, result).into())),
    };
    function.map_or_else(|| not_impl_err!("the function {name} on a worker"), Ok)
}

pub(crate) fn encode_aggregate(function: &AggregateUDF) -> Vec<u8> {
    Vec::from_iter(aggregates::is_corrected(function).then_some(1))
}

pub(crate) fn decode_aggregate(name: &str) -> Result<Arc<AggregateUDF>> {
    aggregates::corrected(name)
        .map_or_else(|| not_impl_err!("the aggregate {name} on a worker"), Ok)
}
