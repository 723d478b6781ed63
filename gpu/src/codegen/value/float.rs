//! Floating-point arithmetic, and conversion between floats and integers.

use super::{CType, Cost, Value};
use crate::column::Encoding;
use crate::range::Range;
use crate::runtime::Arg;

impl Value {
    pub(crate) fn float32(value: f32) -> Self {
        Self::scalar(Arg::F32(value), Encoding::Float32)
    }

    pub(crate) fn float64(value: f64) -> Self {
        Self::scalar(Arg::F64(value), Encoding::Float64)
    }

    /// Evaluates C text over floats of one type, in double precision: OpenCL does not promise to
    /// round a single precision division or root correctly.
    pub(in crate::codegen) fn float_formula(template: String, operands: &[Self]) -> Self {
        let doubles: Vec<Self> = operands.iter().map(Self::to_float64).collect();
        let doubles: Vec<&Self> = doubles.iter().collect();
        let result = Self::cheap(template, &doubles, CType::Double, Encoding::Float64);
        if operands[0].ctype == CType::Float { result.to_float32() } else { result }
    }

    pub(crate) fn to_float64(&self) -> Self {
        self.to_float(CType::Double, Encoding::Float64)
    }

    pub(crate) fn to_float32(&self) -> Self {
        self.to_float(CType::Float, Encoding::Float32)
    }

    fn to_float(&self, ctype: CType, encoding: Encoding) -> Self {
        let source = self.to(CType::of(&self.encoding));
        let template = match source.ctype {
            same if same == ctype => return source,
            CType::Wide => format!("wide_to_{}($0)", ctype.name()),
            _ => format!("({})$0", ctype.name()),
        };
        Self::cheap(template, &[&source], ctype, encoding)
    }

    /// The double nearest to this integer divided by a power of ten.
    pub(crate) fn ratio(&self, power: &Self) -> Self {
        // Doubles hold both exactly, so only the division rounds.
        if self.range().magnitude() >> f64::MANTISSA_DIGITS == 0
            && power.range().max <= 10_i128.pow(22)
        {
            return Self::float_formula("$0 / $1".into(), &[self.to_float64(), power.to_float64()]);
        }
        let operands = [&self.to(CType::Wide), &power.to(CType::Wide)];
        Self::apply(Cost::Loop, "wide_ratio($0, $1)", &operands, CType::Double, Encoding::Float64)
    }

    /// The float rounded towards zero, and null where that is no 128-bit integer.
    pub(crate) fn truncate(&self) -> Self {
        let double = self.to_float64();
        let unfit = Self::test(Cost::Cheap, "!(fabs($0) < 0x1p127)", &[&double]);
        let fit = double.null_if(&unfit);
        Self::cheap("wide_of_double($0)", &[&fit], CType::Wide, Encoding::Int(Range::I128))
    }

    /// An integer that orders as this float does.
    pub(crate) fn float_rank(&self) -> Self {
        Self::word(Cost::Cheap, "float_rank($0)", &[&self.to_float64()])
    }

    /// The inverse of [`Self::float_rank`], as a float of this encoding.
    pub(crate) fn float_of_rank(&self, encoding: &Encoding) -> Self {
        Self::cheap("float_of_rank($0)", &[self], CType::Double, Encoding::Float64)
            .to_float(CType::of(encoding), encoding.clone())
    }
}
