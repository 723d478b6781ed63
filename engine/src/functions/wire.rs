//! Users' functions as bytes, for a plan that goes to a worker.

use std::sync::Arc;

use arrow::datatypes::DataType;
use datafusion::common::{DataFusionError, Result, internal_err};
use datafusion::logical_expr::{AggregateUDF, ScalarUDF};
use pelton_base::Error;
use pelton_operators::Kernel;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::{Definition, PythonFunction, RustAggregate, RustFunction};
use crate::steps::this_program;

/// No message of Pelton's own functions starts with it.
const MARK: u8 = u8::MAX;

/// A type that travels as its name.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) struct Type(pub DataType);

impl Serialize for Type {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.0.to_string().serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for Type {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        String::deserialize(deserializer)?.parse().map(Self).map_err(serde::de::Error::custom)
    }
}

#[derive(Serialize, Deserialize)]
enum Sent {
    Kernel(Definition<Type>),
    Scalar(RustFunction),
    Aggregate(RustAggregate),
    Python(PythonFunction),
}

impl Sent {
    fn encode(mut self) -> Result<Vec<u8>> {
        if let Self::Scalar(RustFunction { head, .. })
        | Self::Aggregate(RustAggregate { head, .. }) = &mut self
        {
            head.program = Some(this_program().map_err(Error::into_engine)?.hash.clone());
        }
        postcard::to_extend(&self, vec![MARK])
            .map_err(|cause| DataFusionError::External(cause.into()))
    }

    fn decode(bytes: &[u8]) -> Result<Self> {
        postcard::from_bytes(&bytes[1..]).map_err(|cause| DataFusionError::External(cause.into()))
    }
}

pub(crate) fn is_users(bytes: &[u8]) -> bool {
    bytes.first() == Some(&MARK)
}

/// Gives `None` for any other function.
pub(crate) fn encode_function(function: &ScalarUDF) -> Result<Option<Vec<u8>>> {
    let kernel = Kernel::of(function).map(|kernel| Sent::Kernel(Definition::of(kernel)));
    kernel
        .or_else(|| RustFunction::of(function).cloned().map(Sent::Scalar))
        .or_else(|| PythonFunction::of(function).cloned().map(Sent::Python))
        .map(Sent::encode)
        .transpose()
}

pub(crate) fn encode_aggregate(function: &AggregateUDF) -> Result<Option<Vec<u8>>> {
    RustAggregate::of(function).cloned().map(Sent::Aggregate).map(Sent::encode).transpose()
}

/// A closure's place means nothing without its executable, so one that names none is refused.
pub(crate) fn decode_function(bytes: &[u8]) -> Result<Arc<ScalarUDF>> {
    match Sent::decode(bytes)? {
        Sent::Kernel(kernel) => Ok(Arc::new(kernel.arrived().map_err(Error::into_engine)?.into())),
        Sent::Scalar(function) if function.head.program.is_some() => Ok(Arc::new(function.into())),
        Sent::Python(function) => Ok(Arc::new(function.into())),
        _ => internal_err!("a plan has an unknown function"),
    }
}

pub(crate) fn decode_aggregate(bytes: &[u8]) -> Result<Arc<AggregateUDF>> {
    match Sent::decode(bytes)? {
        Sent::Aggregate(function) if function.head.program.is_some() => {
            Ok(Arc::new(function.into()))
        }
        _ => internal_err!("a plan has an unknown aggregate"),
    }
}
