//! One execution of a [`GpuExec`], and the choice to fall back.

use std::path::Path;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Once};

use arrow::array::RecordBatch;
use arrow::datatypes::Schema;
use datafusion::common::{Result, ScalarValue, internal_err};
use datafusion::execution::TaskContext;
use datafusion::physical_expr::PhysicalExpr;
use datafusion::physical_plan::ExecutionPlan;
use futures::stream::BoxStream;
use futures::{StreamExt, stream};
use pelton_base::machine::budget_of;
use pelton_gpu::ir::Literal;
use pelton_gpu::{Counters, Error, Interpret, Job, Query, Source, execute};
use tokio::runtime::Handle;
use tokio::sync::mpsc;

use super::{GpuExec, Recording, metrics, on_own_thread};
use crate::cache::{CachedScan, MemoryScan, while_prefetching};
use crate::failure::failure;
use crate::lower::Input;
use crate::options::{GpuMode, GpuOptions};
use crate::transfer::literal;
use crate::transfer::{Conversion, Downloads, Uploads};

type Batches = BoxStream<'static, Result<RecordBatch>>;

fn parameter(subquery: &Arc<dyn PhysicalExpr>) -> Result<Option<Literal>> {
    let value = subquery.evaluate(&RecordBatch::new_empty(Arc::new(Schema::empty())))?;
    let value = ScalarValue::try_from_array(&value.into_array(1)?, 0)?;
    literal(&value).or_else(|refusal| internal_err!("{}", refusal))
}

impl GpuExec {
    fn recordings(&self) -> impl Iterator<Item = &Recording> {
        self.translation.inputs.iter().filter_map(|input| match input {
            Input::Cpu(node) => node.downcast_ref(),
            Input::Files(..) | Input::Memory(_) => None,
        })
    }

    pub(super) async fn start(self, context: Arc<TaskContext>) -> Result<Batches> {
        let options = GpuOptions::of(context.session_config().options());
        let mode = options.mode;
        // The device gains nothing on rows that must all pass through the CPU.
        let max_bytes = match mode {
            GpuMode::Strict => usize::MAX,
            GpuMode::Force => 4 << 30,
            _ => 256 << 20,
        };
        let mut recorded = Vec::new();
        for recording in self.recordings() {
            let Some(batches) = recording.record(&context, max_bytes).await? else {
                let reason = "the rows that the CPU computes for the GPU take too much memory";
                return self.fall_back(Error::Unsupported(reason.into()), mode, context);
            };
            recorded.push(batches);
        }
        let parameters =
            self.translation.parameters.iter().map(parameter).collect::<Result<Vec<_>>>()?;

        let (sender, mut receiver) = mpsc::channel(1);
        let (this, shared) = (self.clone(), Arc::clone(&context));
        let outcome = on_own_thread(move |cancelled, runtime| {
            let send = |batches| sender.blocking_send(batches).is_ok();
            let run = Execution { options, context: shared, runtime, recorded, parameters };
            this.run(run, cancelled, &send)
        });
        let Some(first) = receiver.recv().await else {
            return match outcome.await {
                Ok(()) => Ok(stream::empty().boxed()),
                Err(error) => self.fall_back(error, mode, context),
            };
        };
        self.recordings().for_each(Recording::clear);
        let rest = stream::poll_fn(move |context| receiver.poll_recv(context));
        let end = stream::once(outcome).filter_map(move |outcome| {
            let error = outcome.err().inspect(|error| self.note_failure(error, &context));
            std::future::ready(error.map(|error| Err(failure(error))))
        });
        let batches = stream::iter([first]).chain(rest).flat_map(stream::iter);
        Ok(batches.map(Ok).chain(end).boxed())
    }

    /// Notes whether the statement could still succeed without the GPU.
    fn note_failure(&self, error: &Error, context: &TaskContext) {
        let options = GpuOptions::of(context.session_config().options());
        let may_fall_back = options.mode != GpuMode::Strict && options.fallback;
        if may_fall_back && !matches!(error, Error::Cancelled | Error::Source(_)) {
            self.outcome.has_failed_late.store(true, Relaxed);
        }
    }

    /// No row has been handed on yet.
    fn fall_back(&self, error: Error, mode: GpuMode, context: Arc<TaskContext>) -> Result<Batches> {
        static WARNED: Once = Once::new();
        if self.is_template {
            return Err(failure(error));
        }
        if let (Error::OutOfMemory(_), Some(smaller)) = (&error, &self.smaller) {
            return Ok(smaller.0()?.execute(0, context)?.boxed());
        }
        let may_fall_back = GpuOptions::of(context.session_config().options()).fallback;
        match error {
            _ if mode == GpuMode::Strict => return Err(failure(error)),
            Error::Device(_) | Error::OutOfMemory(_) | Error::Unsupported(_) if !may_fall_back => {
                return Err(failure(error));
            }
            Error::Cancelled | Error::Source(_) => return Err(failure(error)),
            Error::NoDevice(_) if mode == GpuMode::Force => return Err(failure(error)),
            Error::Device(_) | Error::NoDevice(_) | Error::OutOfMemory(_) => {
                WARNED.call_once(|| tracing::warn!("a query runs on the CPU instead: {error}"));
            }
            // The CPU will name the value or the file at fault, if it meets that too.
            Error::Arithmetic(_) | Error::Input(_) | Error::Unsupported(_) => {
                tracing::debug!("a query runs on the CPU instead: {error}");
            }
        }
        metrics::record_fallback(&self.metrics);
        Ok(self.replaced.execute(0, context)?.boxed())
    }

    fn run(
        &self,
        run: Execution,
        cancelled: Arc<AtomicBool>,
        send: &dyn Fn(Vec<RecordBatch>) -> bool,
    ) -> pelton_gpu::Result<()> {
        let Execution { options, context, runtime, recorded, parameters } = run;
        let store = self.stores.get(&options)?;
        let (mut recorded, mut scans) = (recorded.into_iter(), Vec::new());
        let source = |input: &Input| -> pelton_gpu::Result<Arc<dyn Source>> {
            Ok(match input {
                Input::Files(table, columns) => {
                    let session = (Arc::clone(&context), runtime.clone());
                    let scan = Arc::new(CachedScan::new(
                        table.clone(),
                        columns.clone(),
                        store.clone(),
                        session,
                    ));
                    scans.push(Arc::clone(&scan));
                    scan
                }
                Input::Memory(table) => {
                    let (table, store) = (Arc::clone(table), Arc::clone(&store));
                    Arc::new(MemoryScan { table, store, max_rows: options.segment_rows })
                }
                Input::Cpu(node) => {
                    let (batches, width) =
                        (recorded.next().unwrap_or_default(), node.schema().fields().len());
                    Arc::new(Uploads::new(&batches, width, options.segment_rows)?)
                }
            })
        };
        let sources =
            self.translation.inputs.iter().map(source).collect::<pelton_gpu::Result<Vec<_>>>()?;
        let job = Job {
            plan: &self.translation.plan,
            sources: &sources,
            parameters: &parameters,
            dump_source: options.dump_source.as_deref().map(Path::new),
            looks_ahead: store.device.keeps_programs(),
            interpret: match options.interpret {
                Some(true) => Interpret::Always,
                None if store.device.keeps_programs() => Interpret::UntilCompiled,
                _ => Interpret::Never,
            },
        };
        let query =
            Query { device: Arc::clone(&store.device), cancelled, counters: Counters::default() };
        let conversion = Conversion {
            device: Arc::clone(&store.device),
            types: self.translation.types.clone(),
            schema: self.schema(),
            batch_rows: context.session_config().batch_size(),
        };
        // A piece takes about a tenth of a gigabyte, and writing its rows takes longer than converting them.
        let threads = context.session_config().target_partitions();
        let at_once = (budget_of(context.memory_pool()) >> 30).min(threads.div_ceil(2)).min(7);
        let mut output = Downloads::new(conversion, at_once, send);
        let outcome =
            while_prefetching(&job, &scans, &query, || execute(&job, &query, &mut output));
        let outcome = outcome.and_then(|()| output.finish());
        metrics::record(&self.metrics, &query.counters, output.rows);
        self.outcome.note_kernel_time(query.counters.kernel_nanos.load(Relaxed));
        outcome
    }
}

/// What the device's thread takes along.
struct Execution {
    options: GpuOptions,
    context: Arc<TaskContext>,
    runtime: Handle,
    /// The rows of each input from the CPU.
    recorded: Vec<Vec<RecordBatch>>,
    parameters: Vec<Option<Literal>>,
}
