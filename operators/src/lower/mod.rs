//! Translates a physical plan to the device's IR, or says why that cannot be done.
//!
//! An operator that has no translation becomes an input of the one above it, and runs on the CPU.
//! Partitions mean nothing on the device, so the operators that only move rows between them vanish.

mod aggregate;
mod grouping_sets;
mod join;
mod measure;
mod operators;
mod passes;
mod relation;
mod repeats;
mod scalar;
mod scan;
mod statistics;
mod subquery;
mod top_rows;
mod types;
mod window;

use std::sync::Arc;

use arrow::datatypes::DataType;
use datafusion::common::DataFusionError;
use datafusion::physical_expr::{AcrossPartitions, PhysicalExpr};
use datafusion::physical_plan::{ExecutionPlanProperties, Partitioning};
use pelton_base::plans::PhysicalPlan;
use pelton_gpu::ir::Plan;
use relation::Relation;
use scalar::Scope;
use subquery::Subqueries;

use crate::cache::{DeviceStores, DeviceTable, MemoryTable};

pub use operators::computes;
pub(crate) use operators::{Role, ends_recursion, role};

/// The most operators on a path through one offloaded plan. Those below form another.
const MAX_DEPTH: usize = 500;

/// Why something stays on the CPU.
#[derive(Debug)]
pub(crate) struct Refusal(pub String);

pub(crate) type Lowered<T> = Result<T, Refusal>;

impl From<DataFusionError> for Refusal {
    fn from(error: DataFusionError) -> Self {
        Self(error.strip_backtrace())
    }
}

macro_rules! refuse {
    ($($reason:tt)*) => {
        Err($crate::lower::Refusal(format!($($reason)*)))
    };
}
use refuse;

/// Where the rows of one of a plan's scans come from.
#[derive(Clone, Debug)]
pub(crate) enum Input {
    /// These columns of some files.
    Files(Arc<DeviceTable>, Vec<usize>),
    Memory(Arc<MemoryTable>),
    /// An operator that runs on the CPU.
    Cpu(PhysicalPlan),
}

/// A plan for the device, with all that it refers to.
#[derive(Clone, Debug)]
pub(crate) struct Translation {
    pub plan: Arc<Plan>,
    pub inputs: Vec<Input>,
    pub scans: Vec<FileScan>,
    /// Scalar subqueries that are computed outside it, and a template's parameters.
    pub parameters: Vec<Arc<dyn PhysicalExpr>>,
    /// What the plan's columns hold. They still need a cast where the operator's schema differs.
    pub types: Vec<DataType>,
    /// Whether its last step is a sort of all its rows.
    pub ends_in_sort: bool,
    pub effort: Effort,
}

/// One reading of an input's files.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct FileScan {
    pub input: usize,
    /// No row that fails it matters.
    pub filter: Option<Arc<dyn PhysicalExpr>>,
}

#[derive(Default)]
pub(crate) struct Volume {
    pub rows: u64,
    pub values: u64,
    pub text_bytes: u64,
    /// These count in none of the others.
    pub rows_in_memory: u64,
}

/// How much a plan does.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Effort {
    /// Whether it does more than copy rows.
    pub computes: bool,
    /// Whether it filters, joins, aggregates or sorts.
    pub combines_rows: bool,
}

impl Translation {
    /// About how much its scans read.
    pub fn volume(&self) -> Volume {
        let mut all = Volume::default();
        for (at, scan) in self.scans.iter().enumerate() {
            // The CPU computes a repeated subplan once.
            if self.scans[..at].contains(scan) {
                continue;
            }
            let Input::Files(table, columns) = &self.inputs[scan.input] else { continue };
            let rows = table.estimated_rows();
            all.rows += rows;
            all.values += rows * columns.len() as u64;
            all.text_bytes += columns.iter().map(|&column| table.text_bytes(column)).sum::<u64>();
        }
        for input in &self.inputs {
            if let Input::Memory(table) = input {
                all.rows_in_memory += table.rows as u64;
            }
        }
        all
    }

    /// Leaves out the row groups that no scan needs, unless the device has them already.
    pub fn prune(&mut self, stores: &DeviceStores) {
        for (at, input) in self.inputs.iter_mut().enumerate() {
            let filters =
                self.scans.iter().filter(|scan| scan.input == at).map(|scan| scan.filter.clone());
            if let Input::Files(table, columns) = input
                && let Some(filters) = filters.collect::<Option<Vec<_>>>()
                && !stores.has(table, columns)
                && let Some(part) = table.pruned(&filters)
            {
                *table = Arc::new(part);
            }
        }
    }
}

#[derive(Default)]
struct Lowering {
    inputs: Vec<Input>,
    scans: Vec<FileScan>,
    subqueries: Subqueries,
    effort: Effort,
    depth: usize,
}

/// Translates `root` and as much below it as can be. The rows come in the order that it promises, unless
/// it has several partitions and their reader `takes_any_rows`.
pub(crate) fn lower(root: &PhysicalPlan, takes_any_rows: bool) -> Lowered<Translation> {
    let mut lowering = Lowering::default();
    let mut relation = lowering.operator(root)?;
    let is_divided = root.output_partitioning().partition_count() > 1;
    if is_divided && takes_any_rows {
        relation = relation.unordered();
    } else if is_divided {
        check_divisible(root)?;
        relation = lowering.in_order(relation, root.output_ordering())?;
    }
    let ends_in_sort = relation.awaits_sort();
    let relation = relation.sorted(None).packed();
    Ok(Translation {
        types: relation.columns.iter().map(|column| column.data_type.clone()).collect(),
        plan: lowering.with_common_joins(relation.plan),
        inputs: lowering.inputs,
        scans: lowering.scans,
        parameters: lowering.subqueries.parameters,
        ends_in_sort,
        effort: lowering.effort,
    })
}

/// Whether one stream of rows, dealt out again, keeps all that `root` says of its partitions.
fn check_divisible(root: &PhysicalPlan) -> Lowered<()> {
    let properties = root.equivalence_properties();
    let mut constants = properties.constants().into_iter().map(|known| known.across_partitions);
    let is_plain = matches!(
        root.output_partitioning(),
        Partitioning::Hash(..)
            | Partitioning::RoundRobinBatch(_)
            | Partitioning::UnknownPartitioning(_)
    );
    if !is_plain
        || properties.oeq_class().len() > 1
        || constants.any(|across| across == AcrossPartitions::Heterogeneous)
    {
        return refuse!("the operator above may rely on which partition a row is in");
    }
    Ok(())
}

impl Lowering {
    /// The rows of an operator's input, whether or not the device can compute them.
    fn input(&mut self, node: &PhysicalPlan) -> Lowered<Relation> {
        let before =
            (self.inputs.len(), self.subqueries.parameters.len(), self.effort, self.scans.len());
        self.depth += 1;
        let relation = (self.depth < MAX_DEPTH).then(|| self.operator(node));
        self.depth -= 1;
        if let Some(Ok(relation)) = relation {
            return Ok(relation);
        }
        self.inputs.truncate(before.0);
        self.subqueries.parameters.truncate(before.1);
        self.effort = before.2;
        self.scans.truncate(before.3);
        self.cpu_input(node)
    }

    fn scope<'a>(&'a mut self, relation: &'a Relation) -> Scope<'a> {
        Scope::new(&relation.columns, &mut self.subqueries)
    }
}
