//! The leaves of a translated plan: files, tables in memory, and the rows of operators that stay on the CPU.

use std::collections::BTreeSet;
use std::sync::Arc;

use arrow::datatypes::{DataType, FieldRef};
use datafusion::datasource::physical_plan::{FileGroup, FileScanConfig, ParquetSource};
use datafusion::datasource::source::DataSourceExec;
use datafusion::physical_expr::utils::collect_columns;
use datafusion::physical_plan::ExecutionPlanProperties;
use pelton_base::plans::PhysicalPlan;
use pelton_gpu::ir::{Expr, Plan};

use super::operators::is_computed;
use super::relation::Relation;
use super::types::{Typed, ir_type};
use super::{FileScan, Input, Lowered, Lowering, Refusal, refuse};
use crate::cache::{DeviceTable, MemoryTable};

/// Whether a filter or a computed column has been pushed into a scan.
pub(super) fn computes(node: &PhysicalPlan) -> bool {
    let source = node.downcast_ref::<DataSourceExec>().map(DataSourceExec::data_source);
    let Some(scan) = source.and_then(|source| source.downcast_ref::<FileScanConfig>()) else {
        return false;
    };
    let parquet = scan.file_source.downcast_ref::<ParquetSource>();
    let filters =
        parquet.is_some_and(|source| source.table_parquet_options().global.pushdown_filters);
    (filters && scan.file_source.filter().is_some())
        || scan.file_source.projection().is_some_and(is_computed)
}

fn scan_of<'a>(source: usize, fields: impl Iterator<Item = &'a FieldRef>) -> Lowered<Relation> {
    let column = |field: &FieldRef| {
        let named = |Refusal(reason)| Refusal(format!("column {}: {reason}", field.name()));
        Ok((
            ir_type(field.data_type()).map_err(named)?,
            Typed::new(Expr::Column(0), field.data_type()),
        ))
    };
    let (types, columns): (_, Vec<_>) = fields.map(column).collect::<Lowered<_>>()?;
    Ok(Relation::new(Plan::scan(source, types), &columns))
}

impl Lowering {
    pub(super) fn scan(&mut self, node: &PhysicalPlan) -> Lowered<Relation> {
        if let Some(table) = MemoryTable::of(node) {
            return self.whole_input(node, Input::Memory(Arc::new(table)));
        }
        let Some((table, scan)) = DeviceTable::of(node.as_ref()) else {
            return refuse!("the GPU cannot read this source itself");
        };
        let Some(projection) = scan.file_source.projection() else {
            return refuse!("the scan does not say which columns it reads");
        };
        let (schema, filter) = (Arc::clone(table.schema()), table.exact_filter().cloned());
        let exprs = projection.iter().map(|column| &column.expr).chain(&filter);
        let used: BTreeSet<usize> = exprs.flat_map(collect_columns).map(|c| c.index()).collect();
        let used = Vec::from_iter(used);

        let source = self.files(Arc::new(table), used.clone());
        self.scans.push(FileScan { input: source, filter: scan.file_source.filter() });

        // The scan's expressions number all of the table's columns.
        let mut relation = scan_of(source, used.iter().map(|&column| &schema.fields()[column]))?;
        let mut columns =
            vec![Typed::new(Expr::Constant(0), &DataType::Null); schema.fields().len()];
        for (&at, column) in used.iter().zip(relation.columns) {
            columns[at] = column;
        }
        relation.columns = columns;
        if let Some(filter) = &filter {
            let predicate = self.scope(&relation).condition(filter)?;
            relation = relation.filter(predicate);
        }
        let relation = self.project(relation, projection)?;
        let in_path_order = |group: &FileGroup| group.files().is_sorted_by_key(|file| file.path());
        if scan.preserve_order && !scan.file_groups.iter().all(in_path_order) {
            return refuse!("its files are read in an order of their own");
        }
        self.in_order(relation, node.output_ordering())
    }

    /// The number of an input. Equal scans share one, so that repeated subplans compare equal.
    pub(super) fn files(&mut self, table: Arc<DeviceTable>, columns: Vec<usize>) -> usize {
        let is_same = |input: &Input| match input {
            Input::Files(known, read) => *read == columns && known.is_same_version(&table),
            _ => false,
        };
        self.inputs.iter().position(is_same).unwrap_or_else(|| {
            self.inputs.push(Input::Files(table, columns));
            self.inputs.len() - 1
        })
    }

    pub(super) fn cpu_input(&mut self, node: &PhysicalPlan) -> Lowered<Relation> {
        if node.boundedness().is_unbounded() {
            return refuse!("its input has no end");
        }
        self.whole_input(node, Input::Cpu(Arc::clone(node)))
    }

    /// Its rows arrive in their order, but a join would lose that if it were not known.
    fn whole_input(&mut self, node: &PhysicalPlan, input: Input) -> Lowered<Relation> {
        let relation = scan_of(self.inputs.len(), node.schema().fields().iter())?;
        self.inputs.push(input);
        self.in_order(relation, node.output_ordering())
    }
}
