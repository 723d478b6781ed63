//! Java's regular expressions as arguments of DataFusion's functions.

use std::sync::Arc;

use arrow::array::{AsArray, StringArray};
use datafusion::common::Result;
use pelton_base::java_regex::from_java;

use crate::intrinsic::Intrinsic;

/// Takes a pattern, and whether it only tests for a match.
pub(super) static FROM_JAVA: Intrinsic = Intrinsic::new("spark_regex", |columns, _| {
    let rows = columns[0].as_string::<i32>().iter().zip(columns[1].as_boolean().values());
    let patterns =
        rows.map(|(pattern, is_test)| pattern.map(|own| from_java(own, is_test)).transpose());
    Ok(Arc::new(patterns.collect::<Result<StringArray>>()?))
});
