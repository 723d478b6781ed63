//! A SQL function in OpenCL C. Within a [`GpuExec`](crate::GpuExec) it is a part of the generated
//! kernel. An operator that stays on the CPU sends it each batch by itself.

use std::hash::{Hash, Hasher};
use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch, new_empty_array};
use arrow::compute::concat;
use arrow::datatypes::{DataType, Field, Schema};
use datafusion::common::Result;
use datafusion::common::config::ConfigOptions;
use datafusion::common::tree_node::{TreeNode, TreeNodeRecursion};
use datafusion::logical_expr::{
    ColumnarValue, ScalarFunctionArgs, ScalarUDF, ScalarUDFImpl, Signature, Volatility,
};
use datafusion::physical_expr::{PhysicalExpr, ScalarFunctionExpr};
use parking_lot::Mutex;
use pelton_base::batch_of;
use pelton_base::plans::PhysicalPlan;
use pelton_gpu::ir::{Expr, Function, Plan, Scalar, UserFunction};
use pelton_gpu::{Counters, Error, Job, Query, Source, check_function, execute};

use crate::cache::{DeviceStores, Store};
use crate::coerce;
use crate::failure::failure;
use crate::options::{GpuMode, GpuOptions};
use crate::transfer::{Conversion, Downloads, Uploads};

const TYPES: [(DataType, Scalar); 11] = [
    (DataType::Boolean, Scalar::Bool),
    (DataType::Int8, Scalar::Signed(8)),
    (DataType::Int16, Scalar::Signed(16)),
    (DataType::Int32, Scalar::Signed(32)),
    (DataType::Int64, Scalar::Signed(64)),
    (DataType::UInt8, Scalar::Unsigned(8)),
    (DataType::UInt16, Scalar::Unsigned(16)),
    (DataType::UInt32, Scalar::Unsigned(32)),
    (DataType::UInt64, Scalar::Unsigned(64)),
    (DataType::Float32, Scalar::Float32),
    (DataType::Float64, Scalar::Float64),
];

/// The function.
#[derive(Debug)]
pub struct Kernel {
    function: Arc<UserFunction>,
    parameters: Vec<DataType>,
    result: DataType,
    signature: Signature,
    stores: DeviceStores,
}

impl PartialEq for Kernel {
    fn eq(&self, other: &Self) -> bool {
        self.function == other.function
    }
}

impl Eq for Kernel {}

impl Hash for Kernel {
    fn hash<H: Hasher>(&self, hasher: &mut H) {
        self.function.hash(hasher);
    }
}

impl Kernel {
    /// The type in OpenCL C, if there is one.
    pub fn scalar(data_type: &DataType) -> Option<Scalar> {
        TYPES.iter().find(|(known, _)| known == data_type).map(|(_, scalar)| *scalar)
    }

    /// The inverse of [`scalar`](Self::scalar).
    pub fn data_type(scalar: Scalar) -> DataType {
        TYPES
            .into_iter()
            .find(|(_, known)| *known == scalar)
            .map_or(DataType::Null, |(found, _)| found)
    }

    /// It is compiled when it is checked or called.
    pub fn new(function: UserFunction) -> Self {
        let own = function.parameters.iter().map(|(_, scalar)| Self::data_type(*scalar));
        let parameters = Vec::from_iter(own.chain(vec![DataType::Float64; function.values]));
        let signature = match parameters.len() {
            0 => Signature::nullary(Volatility::Immutable),
            _ => Signature::user_defined(Volatility::Immutable),
        };
        let (result, stores) = (Self::data_type(function.result), DeviceStores::default());
        Self { function: Arc::new(function), parameters, result, signature, stores }
    }

    /// What stands behind a SQL function, if that is a kernel.
    pub fn of(function: &ScalarUDF) -> Option<&Self> {
        function.inner().downcast_ref()
    }

    /// Its text and types.
    pub fn function(&self) -> &Arc<UserFunction> {
        &self.function
    }

    /// Compiles it, and fails with [`Error::NoDevice`] if there is nothing to compile it for.
    pub fn check(&self, config: &ConfigOptions) -> pelton_gpu::Result<()> {
        self.checked_store(config).map(drop)
    }

    /// Any device is better than none, since the CPU cannot run it.
    fn checked_store(&self, config: &ConfigOptions) -> pelton_gpu::Result<Arc<Store>> {
        let options = GpuOptions::of(config);
        let store = match options.mode {
            GpuMode::Off => Err(Error::NoDevice("gpu.mode is off".into())),
            _ => self.stores.get(&GpuOptions { mode: GpuMode::Force, ..options }),
        };
        let store = store.map_err(|error| match error {
            Error::NoDevice(cause) => Error::NoDevice(format!(
                "the OpenCL function '{}' needs a device: {cause}",
                self.function.name
            )),
            other => other,
        })?;
        check_function(&self.function, &store.device).map(|()| store)
    }

    fn run(
        &self,
        arguments: RecordBatch,
        config: &ConfigOptions,
    ) -> pelton_gpu::Result<Vec<ArrayRef>> {
        let (store, width) = (self.checked_store(config)?, arguments.num_columns());
        let scalars = self.parameters.iter().filter_map(Self::scalar);
        let call = Function::User(Arc::clone(&self.function));
        let call = Expr::Call(call, (0..width).map(Expr::Column).collect());
        let plan = Plan::scan(0, scalars.map(Scalar::ir_type).collect()).project(vec![call]);
        let sources: [Arc<dyn Source>; 1] =
            [Arc::new(Uploads::new(&[arguments], width, usize::MAX)?)];
        let job = Job {
            plan: &plan,
            sources: &sources,
            parameters: &[],
            dump_source: None,
            looks_ahead: false,
            interpret: pelton_gpu::Interpret::Never,
        };
        let device = Arc::clone(&store.device);
        let query = Query { device, cancelled: Arc::default(), counters: Counters::default() };
        let results = Mutex::new(vec![new_empty_array(&self.result)]);
        let conversion = Conversion {
            device: Arc::clone(&store.device),
            types: vec![self.result.clone()],
            schema: Arc::new(Schema::new(vec![Field::new("", self.result.clone(), true)])),
            batch_rows: 1 << 20,
        };
        let keep = |batches: Vec<RecordBatch>| {
            results.lock().extend(batches.iter().map(|batch| Arc::clone(batch.column(0))));
            true
        };
        let mut output = Downloads::new(conversion, 0, &keep);
        execute(&job, &query, &mut output)?;
        output.finish()?;
        drop(output);
        Ok(results.into_inner())
    }
}

impl ScalarUDFImpl for Kernel {
    fn name(&self) -> &str {
        &self.function.name
    }

    fn signature(&self) -> &Signature {
        &self.signature
    }

    fn coerce_types(&self, given: &[DataType]) -> Result<Vec<DataType>> {
        coerce(self.name(), given, &self.parameters)
    }

    fn return_type(&self, _: &[DataType]) -> Result<DataType> {
        Ok(self.result.clone())
    }

    fn invoke_with_args(&self, call: ScalarFunctionArgs) -> Result<ColumnarValue> {
        let columns = call.args.into_iter().map(|value| value.into_array(call.number_rows));
        let fields = self.parameters.iter().map(|wanted| Field::new("", wanted.clone(), true));
        let schema = Schema::new(Vec::from_iter(fields)).into();
        let arguments = batch_of(&schema, columns.collect::<Result<_>>()?, call.number_rows)?;
        let results = tokio::task::block_in_place(|| self.run(arguments, &call.config_options));
        let results = results.map_err(failure)?;
        Ok(ColumnarValue::Array(concat(&Vec::from_iter(results.iter().map(AsRef::as_ref)))?))
    }
}

/// Whether an operator or one below it calls a kernel.
pub(crate) fn calls_kernel(plan: &PhysicalPlan) -> bool {
    let is_call = |expr: &Arc<dyn PhysicalExpr>| {
        Ok(expr
            .downcast_ref::<ScalarFunctionExpr>()
            .and_then(|call| Kernel::of(call.fun()))
            .is_some())
    };
    let found = plan.exists(|node| {
        let walk = node.apply_expressions(&mut |expr| {
            Ok(if expr.exists(is_call)? {
                TreeNodeRecursion::Stop
            } else {
                TreeNodeRecursion::Continue
            })
        });
        Ok(walk? == TreeNodeRecursion::Stop)
    });
    found.unwrap_or(false)
}
