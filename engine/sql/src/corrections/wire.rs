//! The functions that corrections add, as bytes for a plan that goes to a worker, where their names
//! alone do not say all. No bytes stand for any other function.

use std::sync::Arc;

use datafusion::common::{DataFusionError, Result, not_impl_err};
use datafusion::logical_expr::{HigherOrderUDF, ScalarUDF};
use datafusion_proto::protobuf::ArrowType;
use prost::Message;

use super::growth::repeated_operands::WITH_VALUE;
use super::meaning::branches::Fail;
use super::meaning::canonical_key;

#[derive(Message)]
struct Function {
    #[prost(message, optional, tag = "1")]
    result: Option<ArrowType>,
    #[prost(string, tag = "2")]
    failure: String,
}

pub fn encode_function(function: &ScalarUDF) -> Result<Vec<u8>> {
    let Some(fail) = function.inner().downcast_ref::<Fail>() else { return Ok(Vec::new()) };
    let result = Some((&fail.data_type).try_into()?);
    Ok(Function { result, failure: fail.message.as_ref().into() }.encode_to_vec())
}

pub fn decode_higher_order_function(name: &str) -> Result<Arc<HigherOrderUDF>> {
    match name == WITH_VALUE.name() {
        true => Ok(Arc::clone(&WITH_VALUE)),
        false => crate::spark::with_lambdas(name)
            .map_or_else(|| not_impl_err!("the function {name} on a worker"), Ok),
    }
}

pub fn decode_function(name: &str, bytes: &[u8]) -> Result<Arc<ScalarUDF>> {
    let Function { result, failure } =
        Function::decode(bytes).map_err(|cause| DataFusionError::External(cause.into()))?;
    match result.as_ref().map(TryInto::try_into).transpose()? {
        None if name == canonical_key::FUNCTION.name() => Ok(Arc::clone(&canonical_key::FUNCTION)),
        None => not_impl_err!("the function {name} on a worker"),
        Some(result) => Ok(Arc::new(Fail::new(failure, result).into())),
    }
}
