//! A scalar SQL function in Rust.

use std::sync::LazyLock;

use arrow::datatypes::DataType;
use datafusion::common::Result as Engine;
use datafusion::logical_expr::{
    ColumnarValue, ScalarFunctionArgs, ScalarUDF, ScalarUDFImpl, Signature, Volatility,
};
use pelton_operators::coerce;
use serde::{Deserialize, Serialize};

use super::code::Code;
use super::wire::Type;
use super::{Arguments, Outcome, SqlValue};

pub(super) static SIGNATURE: LazyLock<Signature> =
    LazyLock::new(|| Signature::user_defined(Volatility::Immutable));

/// What scalar and aggregate functions have in common.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(super) struct Head {
    pub name: String,
    parameters: Vec<Type>,
    pub result: Type,
    /// The hash of its executable, once it has left that.
    pub program: Option<String>,
}

impl Head {
    pub fn new<A: Arguments, R: Outcome>(name: &str) -> Self {
        let parameters = A::types().into_iter().map(Type).collect();
        Self { name: name.to_lowercase(), parameters, result: Type(R::Value::TYPE), program: None }
    }

    pub fn coerce(&self, given: &[DataType]) -> Engine<Vec<DataType>> {
        coerce(&self.name, given, &Vec::from_iter(self.parameters.iter().map(|own| own.0.clone())))
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(super) struct RustFunction {
    pub head: Head,
    code: Code,
}

impl RustFunction {
    pub fn of(function: &ScalarUDF) -> Option<&Self> {
        function.inner().downcast_ref()
    }
}

pub(crate) fn rust_function<A: Arguments, R: Outcome>(
    name: &str,
    f: impl Fn(A) -> R + Copy + Send + 'static,
) -> ScalarUDF {
    let code = Code::of(Vec::new(), move |_, columns| {
        let results = A::rows(columns).map(|row| row.map(|row| f(row).value()).transpose());
        itertools::process_results(results, |values| R::Value::write(values))
    });
    RustFunction { head: Head::new::<A, R>(name), code }.into()
}

impl ScalarUDFImpl for RustFunction {
    fn name(&self) -> &str {
        &self.head.name
    }

    fn signature(&self) -> &Signature {
        &SIGNATURE
    }

    fn coerce_types(&self, given: &[DataType]) -> Engine<Vec<DataType>> {
        self.head.coerce(given)
    }

    fn return_type(&self, _: &[DataType]) -> Engine<DataType> {
        Ok(self.head.result.0.clone())
    }

    fn invoke_with_args(&self, call: ScalarFunctionArgs) -> Engine<ColumnarValue> {
        let columns = call.args.into_iter().map(|value| value.into_array(call.number_rows));
        let columns = columns.collect::<Engine<Vec<_>>>()?;
        self.code.call(self.head.program.as_deref(), &columns).map(ColumnarValue::Array)
    }
}
