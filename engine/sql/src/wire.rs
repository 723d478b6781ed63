//! Pelton's own functions as bytes, for a plan that goes to a worker.

use std::sync::Arc;

use datafusion::common::Result;
use datafusion::logical_expr::ScalarUDF;

pub use crate::corrections::wire::decode_higher_order_function;
pub use crate::numbers::wire::{decode_aggregate, encode_aggregate};
use crate::{casts, corrections, intrinsic, numbers, spark, statements, time};

/// Gives no bytes for a function that a worker finds by its name.
pub fn encode_function(function: &ScalarUDF) -> Result<Vec<u8>> {
    let own = spark::encode_function(function).map(Ok);
    let own = own.or_else(|| numbers::wire::encode_function(function).transpose());
    let own = own.or_else(|| intrinsic::encode_function(function).transpose());
    own.unwrap_or_else(|| corrections::wire::encode_function(function))
}

pub fn decode_function(name: &str, bytes: &[u8]) -> Result<Arc<ScalarUDF>> {
    let intrinsics = [
        casts::INTRINSICS,
        corrections::INTRINSICS,
        numbers::INTRINSICS,
        spark::INTRINSICS,
        statements::INTRINSICS,
        time::INTRINSICS,
    ];
    spark::decode_function(name, bytes)
        .or(numbers::wire::decode_function(name, bytes)?)
        .or(intrinsic::decode_function(
            name,
            bytes,
            intrinsics.into_iter().flatten().copied().chain(spark::plain_functions()),
        )?)
        .map_or_else(|| corrections::wire::decode_function(name, bytes), Ok)
}
