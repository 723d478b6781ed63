//! The corrected functions as bytes, for a plan that goes to a worker. By its name alone, the worker
//! would find DataFusion's own. No bytes stand for a function that is not corrected.

use std::sync::Arc;

use datafusion::common::{DataFusionError, Result};
use datafusion::logical_expr::ScalarUDF;
use datafusion_proto::protobuf::ArrowType;
use prost::Message;

use super::arithmetic::Checked;

pub use super::aggregates::{decode_aggregate, encode_aggregate};

/// Starts the bytes of each scalar function here.
const MARK: u8 = u8::MAX - 2;

pub fn encode_function(function: &ScalarUDF) -> Result<Option<Vec<u8>>> {
    let Some(checked) = function.inner().downcast_ref::<Checked>() else { return Ok(None) };
    Ok(Some([vec![MARK], ArrowType::try_from(&checked.result)?.encode_to_vec()].concat()))
}

pub fn decode_function(name: &str, bytes: &[u8]) -> Result<Option<Arc<ScalarUDF>>> {
    let [MARK, result @ ..] = bytes else { return Ok(None) };
    let result =
        ArrowType::decode(result).map_err(|cause| DataFusionError::External(cause.into()))?;
    Ok(Checked::named(name, (&result).try_into()?).map(|function| Arc::new(function.into())))
}
