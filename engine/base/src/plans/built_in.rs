//! Tells DataFusion's aggregates from a user's, which may take their names.

use std::collections::HashMap;
use std::sync::{Arc, LazyLock};

use datafusion::functions_aggregate::all_default_aggregate_functions;
use datafusion::logical_expr::AggregateUDF;

/// Pelton's corrected versions count too, since they lend the signatures of DataFusion's.
pub fn is_built_in(function: &AggregateUDF) -> bool {
    static BUILT_IN: LazyLock<HashMap<String, Arc<AggregateUDF>>> = LazyLock::new(|| {
        let all = all_default_aggregate_functions().into_iter();
        all.map(|known| (known.name().into(), known)).collect()
    });
    BUILT_IN
        .get(function.name())
        .is_some_and(|own| std::ptr::eq(own.signature(), function.signature()))
}
