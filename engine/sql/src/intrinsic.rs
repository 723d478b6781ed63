//! Functions that only Pelton's own rules put in a plan.
//!
//! The rule that makes a call chooses its result type. DataFusion's optimizer cannot see into one,
//! and the GPU and a cluster's workers know it by its name.

use std::fmt;
use std::hash::{Hash, Hasher};
use std::sync::Arc;

use arrow::array::ArrayRef;
use arrow::datatypes::{DataType, Field, FieldRef};
use datafusion::common::{DataFusionError, Result, ScalarValue, exec_err};
use datafusion::logical_expr::interval_arithmetic::Interval;
use datafusion::logical_expr::preimage::PreimageResult;
use datafusion::logical_expr::simplify::SimplifyContext;
use datafusion::logical_expr::{
    ColumnarValue, Expr, ReturnFieldArgs, ScalarFunctionArgs, ScalarUDF, ScalarUDFImpl, Signature,
    Volatility,
};
use datafusion_proto::protobuf::ArrowType;
use prost::Message;

/// Starts the bytes of an intrinsic in a plan that goes to a worker.
const MARK: u8 = u8::MAX - 7;

type Compute = fn(&[ArrayRef], &DataType) -> Result<ArrayRef>;
type Preimage = fn(&DataType, &ScalarValue) -> Option<Interval>;

/// By default, a function that is null where one of its arguments is.
pub struct Intrinsic {
    name: &'static str,
    compute: Compute,
    constants: usize,
    makes_nulls: bool,
    takes_nulls: bool,
    preimage: Option<Preimage>,
}

impl Intrinsic {
    /// `compute` gets the arguments and the result type.
    pub const fn new(name: &'static str, compute: Compute) -> Self {
        Self { name, compute, constants: 0, makes_nulls: false, takes_nulls: false, preimage: None }
    }

    /// The first arguments are the same for every row, and come as arrays of one value.
    pub const fn with_constants(self, constants: usize) -> Self {
        Self { constants, ..self }
    }

    /// It can be null where no argument is.
    pub const fn making_nulls(self) -> Self {
        Self { makes_nulls: true, ..self }
    }

    /// It can have a value where an argument is null.
    pub const fn taking_nulls(self) -> Self {
        Self { takes_nulls: true, ..self }
    }

    pub fn name(&self) -> &'static str {
        self.name
    }

    /// Finds the arguments of a type that give a result, as a range without its upper end. A
    /// comparison with a constant then becomes one of the argument, by which files are skipped.
    pub const fn with_preimage(self, preimage: Preimage) -> Self {
        Self { preimage: Some(preimage), ..self }
    }

    pub fn call(&'static self, arguments: Vec<Expr>, result: DataType) -> Expr {
        self.function(result).call(arguments)
    }

    /// The arguments, if the expression calls this function.
    pub fn arguments_of<'a>(&self, expr: &'a Expr) -> Option<&'a [Expr]> {
        let Expr::ScalarFunction(call) = expr else { return None };
        let typed = call.func.inner().downcast_ref::<Typed>()?;
        (typed.intrinsic.name == self.name).then_some(&call.args)
    }

    /// The result for arguments that are all literals.
    pub fn fold(&self, arguments: &[Expr], result: &DataType) -> Option<Result<ScalarValue>> {
        let arrays = arguments.iter().map(|argument| Some(argument.as_literal()?.to_array()));
        let arrays: Result<Vec<_>> = arrays.collect::<Option<_>>()?;
        let computed = arrays.and_then(|arrays| (self.compute)(&arrays, result));
        Some(computed.and_then(|array| ScalarValue::try_from_array(&array, 0)))
    }

    fn function(&'static self, result: DataType) -> ScalarUDF {
        let signature = Signature::variadic_any(Volatility::Immutable);
        Typed { intrinsic: self, result, signature }.into()
    }
}

impl fmt::Debug for Intrinsic {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name)
    }
}

impl PartialEq for Intrinsic {
    fn eq(&self, other: &Self) -> bool {
        self.name == other.name
    }
}

impl Eq for Intrinsic {}

impl Hash for Intrinsic {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.name.hash(state);
    }
}

pub fn encode_function(function: &ScalarUDF) -> Result<Option<Vec<u8>>> {
    let Some(typed) = function.inner().downcast_ref::<Typed>() else { return Ok(None) };
    Ok(Some([vec![MARK], ArrowType::try_from(&typed.result)?.encode_to_vec()].concat()))
}

#[derive(Debug, PartialEq, Eq, Hash)]
struct Typed {
    intrinsic: &'static Intrinsic,
    result: DataType,
    signature: Signature,
}

impl ScalarUDFImpl for Typed {
    fn name(&self) -> &str {
        self.intrinsic.name
    }

    /// With the type, since the optimizer takes two expressions of one name for the same.
    fn schema_name(&self, arguments: &[Expr]) -> Result<String> {
        let names = arguments.iter().map(|argument| argument.schema_name().to_string());
        Ok(format!("{}({} AS {})", self.name(), Vec::from_iter(names).join(","), self.result))
    }

    fn signature(&self) -> &Signature {
        &self.signature
    }

    fn return_type(&self, _: &[DataType]) -> Result<DataType> {
        Ok(self.result.clone())
    }

    fn return_field_from_args(&self, args: ReturnFieldArgs) -> Result<FieldRef> {
        let nullable =
            self.intrinsic.makes_nulls || args.arg_fields.iter().any(|field| field.is_nullable());
        Ok(Arc::new(Field::new(self.name(), self.result.clone(), nullable)))
    }

    fn is_strict(&self) -> bool {
        !self.intrinsic.takes_nulls
    }

    fn preimage(
        &self,
        arguments: &[Expr],
        result: &Expr,
        context: &SimplifyContext,
    ) -> Result<PreimageResult> {
        let (Some(preimage), [argument], Some(result)) =
            (self.intrinsic.preimage, arguments, result.as_literal())
        else {
            return Ok(PreimageResult::None);
        };
        Ok(match preimage(&context.get_data_type(argument)?, result) {
            Some(range) if !argument.is_volatile() => {
                PreimageResult::Range { expr: argument.clone(), interval: range.into() }
            }
            _ => PreimageResult::None,
        })
    }

    fn invoke_with_args(&self, args: ScalarFunctionArgs) -> Result<ColumnarValue> {
        let is_scalar = |value: &ColumnarValue| matches!(value, ColumnarValue::Scalar(_));
        let (constants, values) = args.args.split_at(self.intrinsic.constants);
        if !constants.iter().all(is_scalar) {
            return exec_err!("the first argument of {} must be a constant", self.name());
        }
        let mut arrays = ColumnarValue::values_to_arrays(constants)?;
        arrays.extend(ColumnarValue::values_to_arrays(values)?);
        let computed = (self.intrinsic.compute)(&arrays, &self.result)?;
        Ok(match values.iter().all(is_scalar) {
            true => ScalarValue::try_from_array(&computed, 0)?.into(),
            false => computed.into(),
        })
    }
}

pub fn decode_function(
    name: &str,
    bytes: &[u8],
    mut all: impl Iterator<Item = &'static Intrinsic>,
) -> Result<Option<Arc<ScalarUDF>>> {
    let [MARK, result @ ..] = bytes else { return Ok(None) };
    let result =
        ArrowType::decode(result).map_err(|cause| DataFusionError::External(cause.into()))?;
    let result = DataType::try_from(&result)?;
    Ok(all.find(|own| own.name == name).map(|own| Arc::new(own.function(result))))
}
