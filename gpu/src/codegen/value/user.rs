//! A call of a user's function.

use std::sync::Arc;

use super::{CType, Cost, Op, Value};
use crate::column::Encoding;
use crate::ir::{Scalar, UserFunction};

impl Value {
    pub(crate) fn user_call(function: &Arc<UserFunction>, arguments: &[Self]) -> Self {
        let word =
            |value: &Self| if value.is_float() { value.clone() } else { value.to(CType::Long) };
        let operands: Vec<Self> = arguments.iter().map(word).collect();
        let encoding = match function.result.range() {
            Some(range) => Encoding::Int(range),
            None if function.result == Scalar::Float32 => Encoding::Float32,
            None => Encoding::Float64,
        };
        let nullable = operands.iter().any(|operand| operand.nullable);
        // It may loop for ever on a row that it is not meant for.
        let cost = operands.iter().map(|operand| operand.cost).fold(Cost::Loop, Cost::max);
        let call = Op::Call(Arc::clone(function), operands);
        Self::new(call, CType::of(&encoding), encoding, nullable, cost)
    }
}
