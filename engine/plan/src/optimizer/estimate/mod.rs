//! Cardinality estimation: how many rows each operator makes, and what its columns hold.

mod matching;
mod selectivity;
mod tables;
mod values;

use datafusion::common::{DFSchema, Result};
use datafusion::logical_expr::utils::split_conjunction;
use datafusion::logical_expr::{Aggregate, Expr, FetchType, LogicalPlan};
use pelton_base::plans::Materialized;

use super::cost;
use super::repeats::Repeated;

pub use matching::{LEAST_RESIDUAL_SHARE, Matching, composite_domain};
pub use selectivity::Scope;
pub use tables::{Tables, identity};
pub use values::{Range, Values};

/// Rows are grouped because their keys repeat, even where the statistics cannot show it.
const LEAST_ROWS_A_GROUP: f64 = 4.0;

/// The estimate of a relation.
#[derive(Clone, Debug)]
pub struct Profile {
    pub rows: f64,
    /// The rows of the largest table that it comes from, before any filter.
    pub table_rows: f64,
    pub columns: Vec<Values>,
}

impl Profile {
    /// Estimates any operator but a join from the estimates of its inputs.
    pub fn of(plan: &LogicalPlan, mut inputs: Vec<Profile>, tables: &Tables) -> Result<Self> {
        let schema = plan.schema();
        if let LogicalPlan::Union(_) = plan {
            return Ok(Self::union(schema, &inputs));
        }
        Ok(match (plan, inputs.pop()) {
            (LogicalPlan::TableScan(scan), _) => tables.profile(scan)?,
            (LogicalPlan::Values(values), _) => Self::unknown(schema, values.values.len() as f64),
            (LogicalPlan::Filter(filter), Some(mut input)) => {
                input.filter(schema, split_conjunction(&filter.predicate));
                input
            }
            (LogicalPlan::Projection(projection), Some(input)) => {
                let scope = input.scope(projection.input.schema());
                let columns = projection.expr.iter().zip(schema.fields());
                let columns =
                    columns.map(|(expr, field)| scope.values(expr).with_type(field.data_type()));
                Self { columns: columns.collect(), ..input }
            }
            (LogicalPlan::Aggregate(aggregate), Some(input)) => input.grouped(aggregate),
            (LogicalPlan::Sort(sort), Some(input)) => input.limited(sort.fetch),
            (LogicalPlan::Limit(limit), Some(input)) => match limit.get_fetch_type() {
                Ok(FetchType::Literal(fetch)) => input.limited(fetch),
                _ => input,
            },
            (LogicalPlan::Window(_), Some(mut input)) => {
                let result = Values { aggregated: true, ..Values::unknown(input.rows) };
                input.columns.resize(schema.fields().len(), result);
                input
            }
            (LogicalPlan::SubqueryAlias(_) | LogicalPlan::Repartition(_), Some(input)) => input,
            (LogicalPlan::Extension(extension), Some(input))
                if extension.node.as_any().is::<Repeated>() || Materialized::is(plan) =>
            {
                input.sealed()
            }
            (LogicalPlan::Unnest(_) | LogicalPlan::RecursiveQuery(_), Some(input)) => {
                Self::unknown(schema, input.rows * 10.0)
            }
            (_, input) => Self::unknown(schema, input.map_or(1.0, |input| input.rows)),
        })
    }

    fn unknown(schema: &DFSchema, rows: f64) -> Self {
        let rows = rows.max(1.0);
        let columns =
            schema.fields().iter().map(|field| Values::unknown(rows).with_type(field.data_type()));
        Self { rows, table_rows: rows, columns: columns.collect() }
    }

    pub fn scope<'a>(&'a self, schema: &'a DFSchema) -> Scope<'a> {
        Scope { schema, columns: &self.columns, rows: self.rows }
    }

    pub fn width(&self) -> f64 {
        self.columns.iter().map(|column| column.width).sum()
    }

    pub fn filter<'e>(&mut self, schema: &DFSchema, terms: impl IntoIterator<Item = &'e Expr>) {
        let effect = self.scope(schema).effect(terms);
        for (at, column) in self.columns.iter_mut().enumerate() {
            let own = effect.narrowed.iter().filter(|(tested, _)| *tested == at);
            let own = own.map(|(_, share)| share).product::<f64>().max(effect.share);
            if own < 1.0 {
                column.narrow(own);
            }
            column.thin(self.rows * own, effect.share / own);
        }
        self.rows = (self.rows * effect.share).max(1.0);
    }

    /// Changes the row count without regard to any column.
    pub fn resize(&mut self, rows: f64) {
        let rows = rows.max(1.0);
        for column in &mut self.columns {
            column.thin(self.rows, rows / self.rows);
        }
        self.rows = rows;
    }

    fn limited(mut self, fetch: Option<usize>) -> Self {
        let Some(fetch) = fetch else { return self };
        self.resize(self.rows.min(fetch as f64));
        self.sealed()
    }

    /// The same rows, from an operator that no key filter can be pushed through.
    fn sealed(mut self) -> Self {
        self.columns.iter_mut().for_each(|column| column.avoidable_cost = 0.0);
        self
    }

    fn grouped(&self, aggregate: &Aggregate) -> Self {
        let schema = &aggregate.schema;
        if let [Expr::GroupingSet(_)] = aggregate.group_expr.as_slice() {
            return Self::unknown(schema, self.rows / LEAST_ROWS_A_GROUP);
        }
        let scope = self.scope(aggregate.input.schema());
        let keys: Vec<_> = aggregate.group_expr.iter().map(|key| scope.values(key)).collect();
        let combinations: f64 = keys.iter().map(|key| key.distinct).product();
        let rows = combinations.min(self.rows / LEAST_ROWS_A_GROUP).max(1.0);
        let mut profile = Self::unknown(schema, rows);
        for column in &mut profile.columns {
            column.aggregated = true;
            column.equal_share = column.equal_share.min(rows.sqrt().recip());
        }
        for (column, key) in profile.columns.iter_mut().zip(&keys) {
            *column = Values {
                distinct: key.distinct.min(rows),
                groups: (keys.len() == 1).then_some(rows),
                avoidable_cost: key.avoidable_cost + cost::aggregate(self.rows, rows),
                ..*key
            };
        }
        Self { table_rows: if keys.is_empty() { 1.0 } else { self.table_rows }, ..profile }
    }

    /// The inputs of a union are taken to draw on the same values as the largest of them.
    fn union(schema: &DFSchema, inputs: &[Profile]) -> Self {
        let rows = inputs.iter().map(|input| input.rows).sum();
        let Some(largest) = inputs.iter().max_by(|a, b| a.rows.total_cmp(&b.rows)) else {
            return Self::unknown(schema, rows);
        };
        let columns = largest.columns.iter().enumerate().map(|(at, column)| {
            let all = || inputs.iter().filter_map(|input| input.columns.get(at));
            let distinct: f64 = all().map(|column| column.distinct).sum();
            if column.domain <= 1.0 {
                return Values::few(distinct);
            }
            Values {
                distinct: distinct.min(column.domain),
                never_null: all().all(|column| column.never_null),
                groups: None,
                ..*column
            }
        });
        let table_rows = inputs.iter().map(|input| input.table_rows).sum();
        Self { rows, table_rows, columns: columns.collect() }
    }
}
