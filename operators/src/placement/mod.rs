//! Decides which parts of a plan run on the GPU.

mod early_start;
mod note;
mod payoff;
mod pinning;
mod spreading;
mod workload;

use std::collections::BTreeMap;
use std::sync::Arc;

use datafusion::common::Result;
use datafusion::common::config::ConfigOptions;
use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode, TreeNodeRecursion};
use datafusion::physical_expr::expressions::UnKnownColumn;
use datafusion::physical_optimizer::PhysicalOptimizerRule;
use datafusion::physical_plan::aggregates::{AggregateExec, AggregateMode};
use datafusion::physical_plan::coalesce_partitions::CoalescePartitionsExec;
use datafusion::physical_plan::recursive_query::RecursiveQueryExec;
use datafusion::physical_plan::repartition::RepartitionExec;
use datafusion::physical_plan::sorts::sort_preserving_merge::SortPreservingMergeExec;
use datafusion::physical_plan::{ExecutionPlanProperties, Partitioning};
use parking_lot::Mutex;
use pelton_base::plans::PhysicalPlan;
use pelton_gpu::runtime::choose;

use self::payoff::Ledger;
use crate::cache::DeviceStores;
use crate::failure::failure;
use crate::kernel::calls_kernel;
use crate::lower::{Input, Refusal, Role, Translation, ends_recursion, lower, role};
use crate::offload::{GpuExec, Recording, Smaller};
use crate::options::{GpuMode, GpuOptions};

pub use self::early_start::expect_table;
pub use self::note::Note;
pub(crate) use self::payoff::min_rows;

/// The rule that swaps the largest parts of a plan that a device can run for [`GpuExec`]s. It must
/// come after all other rules. It keeps its session's cached columns alive.
#[derive(Clone, Debug, Default)]
pub struct Placement {
    stores: Arc<DeviceStores>,
    /// Those of the devices beside the first, by their indexes.
    other_stores: Arc<Mutex<BTreeMap<usize, Arc<DeviceStores>>>>,
    ledger: Arc<Ledger>,
}

impl Placement {
    fn stores_of(&self, device: usize) -> Arc<DeviceStores> {
        let mut others = self.other_stores.lock();
        Arc::clone(others.entry(device).or_insert_with(|| DeviceStores::of(device).into()))
    }

    fn all_stores(&self) -> Vec<Arc<DeviceStores>> {
        [&self.stores].into_iter().chain(self.other_stores.lock().values()).cloned().collect()
    }
}

impl PhysicalOptimizerRule for Placement {
    fn name(&self) -> &str {
        "gpu_placement"
    }

    fn schema_check(&self) -> bool {
        true
    }

    fn optimize(&self, plan: PhysicalPlan, config: &ConfigOptions) -> Result<PhysicalPlan> {
        let options = GpuOptions::of(config);
        if options.mode == GpuMode::Off {
            return Ok(plan);
        }
        let (placement, threads) = (self.clone(), config.execution.target_partitions);
        let placer = Placer { placement, options, threads, leaves_last_sort: false };
        placer.place(placer.spread(plan)?, Context::default())
    }
}

#[derive(Clone)]
struct Placer {
    placement: Placement,
    options: GpuOptions,
    threads: usize,
    leaves_last_sort: bool,
}

/// What lies above an operator.
#[derive(Clone, Copy, Default)]
struct Context {
    /// An operator that does more than carry its rows to the user.
    is_inner: bool,
    /// A limit that would stop it early on the CPU.
    is_limited: bool,
    /// A reader to which it is all the same in which partition and order the rows come, as a writer's.
    takes_any_rows: bool,
}

impl Context {
    fn below(self, node: &PhysicalPlan) -> Self {
        let is_limited = self.is_limited || node.fetch().is_some();
        Self {
            is_inner: self.is_inner || is_limited || role(node) != Role::Carries,
            is_limited: is_limited && payoff::streams(node),
            takes_any_rows: role(node) == Role::Carries
                && matches!(node.output_partitioning(), Partitioning::UnknownPartitioning(_))
                && node.output_ordering().is_none()
                && node.maintains_input_order() == [false]
                && node.required_input_ordering().iter().all(Option::is_none)
                && node.fetch().is_none(),
        }
    }
}

impl Placer {
    fn place(&self, node: PhysicalPlan, context: Context) -> Result<PhysicalPlan> {
        if node.is::<Note>() {
            return Ok(node);
        } else if node.is::<RecursiveQueryExec>() || ends_recursion(&node) {
            let reason = "a recursive query runs again in each round";
            self.permit_on_cpu(&node, context, reason)?;
            return Ok(Arc::new(Note::on_cpu(node, reason.into(), None)));
        }
        let mut translation = match lower(&node, context.takes_any_rows) {
            Ok(translation) => translation,
            Err(Refusal(reason)) => return self.leave_on_cpu(node, context, reason),
        };
        let has_last_sort = translation.ends_in_sort && !context.is_inner;
        if !translation.effort.computes || (has_last_sort && self.leaves_last_sort) {
            return self.place_children(node, context);
        }
        let Self { placement, options, threads, .. } = self;
        translation.prune(&placement.stores);
        if options.mode == GpuMode::Auto
            && let Some(objection) = placement.ledger.objection(
                &node,
                &translation,
                context.is_limited,
                options,
                *threads,
            )
            // Its batches would go to the GPU anyway, one by one.
            && !(calls_kernel(&node) && choose(options.device.as_deref(), false).is_ok())
        {
            let node = self.place_inputs(node, &translation, &mut |input| input)?;
            return Ok(Arc::new(Note::on_cpu(node, objection.reason, objection.charge_to)));
        }
        // Only now is a device known to be wanted, and finding one takes time.
        if translation.plan.needs_doubles()
            && choose(options.device.as_deref(), options.mode != GpuMode::Auto)
                .is_ok_and(|own| !own.has_doubles)
        {
            return self.leave_on_cpu(node, context, "the device has no double precision".into());
        }
        // An input from the CPU can be read only once.
        let can_run_again = translation.inputs.iter().all(|input| !matches!(input, Input::Cpu(_)));
        let smaller = (has_last_sort && can_run_again).then(|| {
            let (placer, node) =
                (Self { leaves_last_sort: true, ..self.clone() }, Arc::clone(&node));
            Smaller(Arc::new(move || placer.place(Arc::clone(&node), context).map(merged)))
        });
        self.offload(node, translation, smaller, context.takes_any_rows)
    }

    fn leave_on_cpu(
        &self,
        node: PhysicalPlan,
        context: Context,
        reason: String,
    ) -> Result<PhysicalPlan> {
        if role(&node) == Role::Carries {
            return self.place_children(node, context);
        }
        self.permit_on_cpu(&node, context, &reason)?;
        Ok(Arc::new(Note::on_cpu(self.place_children(node, context)?, reason, None)))
    }

    fn place_children(&self, node: PhysicalPlan, context: Context) -> Result<PhysicalPlan> {
        let context = context.below(&node);
        let place = |child: PhysicalPlan| {
            let placed = self.place(Arc::clone(&child), context)?;
            let changed = !Arc::ptr_eq(&placed, &child);
            Ok(Transformed::new_transformed(placed, changed))
        };
        node.map_children(place).data()
    }

    fn permit_on_cpu(&self, node: &PhysicalPlan, context: Context, reason: &str) -> Result<()> {
        let is_last_sort = role(node) == Role::Sorts && node.fetch().is_none() && !context.is_inner;
        // The partial aggregate answers for itself. On a cluster it runs in another task.
        let finishes = node.downcast_ref::<AggregateExec>().is_some_and(|aggregate| {
            matches!(aggregate.mode(), AggregateMode::Final | AggregateMode::FinalPartitioned)
        });
        if self.options.mode == GpuMode::Strict && !is_last_sort && !finishes {
            let message =
                format!("gpu.mode is strict, but {} would run on the CPU: {reason}", node.name());
            return Err(failure(pelton_gpu::Error::Unsupported(message)));
        }
        Ok(())
    }

    /// Places the inputs that a translation of `node` takes from the CPU, and puts what `wrap`
    /// makes of each in its stead, in the order of the translation's inputs.
    fn place_inputs(
        &self,
        node: PhysicalPlan,
        translation: &Translation,
        wrap: &mut dyn FnMut(PhysicalPlan) -> PhysicalPlan,
    ) -> Result<PhysicalPlan> {
        let mut replacements = Vec::new();
        for input in &translation.inputs {
            if let Input::Cpu(input) = input {
                let context = Context { is_inner: true, ..Context::default() };
                replacements.push((input, wrap(self.place(Arc::clone(input), context)?)));
            }
        }
        if replacements.is_empty() {
            return Ok(node);
        }
        let replace = |node: PhysicalPlan| {
            Ok(match replacements.iter().position(|(input, _)| Arc::ptr_eq(input, &node)) {
                Some(at) => {
                    Transformed::new(replacements.remove(at).1, true, TreeNodeRecursion::Jump)
                }
                None => Transformed::no(node),
            })
        };
        node.transform_down(replace).data()
    }

    fn offload(
        &self,
        node: PhysicalPlan,
        mut translation: Translation,
        smaller: Option<Smaller>,
        takes_any_rows: bool,
    ) -> Result<PhysicalPlan> {
        let mut recordings = Vec::new();
        let node = self.place_inputs(node, &translation, &mut |input| {
            let recording: PhysicalPlan = Arc::new(Recording::new(input));
            recordings.push(Arc::clone(&recording));
            recording
        })?;
        let inputs = translation.inputs.iter_mut().filter(|input| matches!(input, Input::Cpu(_)));
        inputs.zip(recordings).for_each(|(input, recording)| *input = Input::Cpu(recording));

        let stores = Arc::clone(&self.placement.stores);
        let partitioning = match node.output_partitioning() {
            one if one.partition_count() == 1 => {
                return Ok(Arc::new(GpuExec::new(translation, node, smaller, stores)));
            }
            Partitioning::Hash(keys, count)
                if !takes_any_rows && !keys.iter().any(|key| key.is::<UnKnownColumn>()) =>
            {
                Partitioning::Hash(keys.clone(), *count)
            }
            other => Partitioning::RoundRobinBatch(other.partition_count()),
        };
        let whole =
            if takes_any_rows { Arc::new(CoalescePartitionsExec::new(node)) } else { merged(node) };
        let offloaded = Arc::new(GpuExec::new(translation, whole, smaller, stores));
        Ok(Arc::new(RepartitionExec::try_new(offloaded, partitioning)?))
    }
}

/// All rows of an operator in one partition, in their order.
fn merged(node: PhysicalPlan) -> PhysicalPlan {
    match node.output_ordering().cloned() {
        _ if node.output_partitioning().partition_count() == 1 => node,
        Some(order) => Arc::new(SortPreservingMergeExec::new(order, node)),
        None => Arc::new(CoalescePartitionsExec::new(node)),
    }
}
