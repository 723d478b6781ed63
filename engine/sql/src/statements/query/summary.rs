//! `SUMMARIZE`: a row of statistics for each column of a query, from one pass over its rows.

use std::sync::Arc;

use arrow::datatypes::DataType;
use datafusion::common::{Result, ScalarValue};
use datafusion::logical_expr::{ExprSchemable, cast, lit};
use datafusion::sql::sqlparser::ast::Query;
use pelton_base::Error;

use super::Binder;
use super::assembly::Clauses;
use super::scope::{Named, Relation, Scope};
use crate::statements::parse_fragment;

/// A name, SQL about the column `c`, the types that it applies to, and the type in which it is shown.
type Statistic = (&'static str, &'static str, fn(&DataType) -> bool, DataType);

const STATISTICS: [Statistic; 10] = [
    ("min", "min(c)", is_flat, DataType::Utf8),
    ("max", "max(c)", is_flat, DataType::Utf8),
    ("approx_unique", "approx_distinct(CAST(c AS TEXT))", is_flat, DataType::Int64),
    ("avg", "avg(CAST(c AS DOUBLE))", DataType::is_numeric, DataType::Float64),
    ("std", "stddev(CAST(c AS DOUBLE))", DataType::is_numeric, DataType::Float64),
    ("q25", "percentile_cont(CAST(c AS DOUBLE), 0.25)", DataType::is_numeric, DataType::Float64),
    ("q50", "percentile_cont(CAST(c AS DOUBLE), 0.5)", DataType::is_numeric, DataType::Float64),
    ("q75", "percentile_cont(CAST(c AS DOUBLE), 0.75)", DataType::is_numeric, DataType::Float64),
    ("count", "count(*)", |_| true, DataType::Int64),
    (
        "null_percentage",
        "avg(CASE WHEN c IS NULL THEN 1e2 ELSE 0e0 END)",
        |_| true,
        DataType::Decimal128(5, 2),
    ),
];

fn is_flat(kind: &DataType) -> bool {
    !(kind.is_nested()
        || kind.is_binary()
        || kind.is_null()
        || matches!(kind, DataType::Interval(_)))
}

impl Binder<'_> {
    pub(super) fn summary(&mut self, query: Query) -> Result<Relation> {
        let rows = self.query(query)?;
        let (scope, schema) = (rows.scope(), rows.plan.schema());
        let types = rows
            .columns
            .iter()
            .map(|own| own.value.get_type(schema))
            .collect::<Result<Vec<_>>>()?;
        let mut items = vec![
            ("column_name", rows.columns.iter().map(|own| lit(&own.name)).collect()),
            ("column_type", types.iter().map(|own| lit(own.to_string())).collect()),
        ];
        for (name, text, applies, result) in STATISTICS {
            let sql = parse_fragment(text, self.catalog.state, |parser| parser.parse_expr());
            let (sql, mut values) = (sql.map_err(Error::into_engine)?, Vec::new());
            for (column, kind) in rows.columns.iter().zip(&types) {
                let own =
                    Scope::of(Arc::clone(schema), vec![Named::new("c", column.value.clone())]);
                values.push(match applies(kind) {
                    true => cast(self.expression(sql.clone(), &own)?, result.clone()),
                    false => lit(ScalarValue::try_new_null(&result)?),
                });
            }
            items.push((name, values));
        }
        let items = items
            .into_iter()
            .map(|(name, values)| Named::new(name, self.one_after_another(values, &scope)));
        let clauses = Clauses::of(items.collect());
        self.assemble(rows.plan, clauses)
    }
}
