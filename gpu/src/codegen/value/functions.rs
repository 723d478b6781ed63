//! The value of each function of the IR that needs nothing uploaded.

use super::Value;
use crate::ir::Function;

impl Value {
    /// Gives `None` for a function that may need a dictionary or a list on the device.
    pub(crate) fn call(function: &Function, values: &[Self]) -> Option<Self> {
        use Function::*;
        let none = Self::constant(0);
        let a = values.first().unwrap_or(&none);
        let b = values.get(1).unwrap_or(a);
        let formula = |text: &str| Self::float_formula(text.to_owned(), values);
        Some(match function {
            Add if a.is_float() => formula("$0 + $1"),
            Subtract if a.is_float() => formula("$0 - $1"),
            Multiply if a.is_float() => formula("$0 * $1"),
            Divide if a.is_float() => formula("$0 / $1"),
            Remainder if a.is_float() => formula("fmod($0, $1)"),
            Negate if a.is_float() => formula("-$0"),
            Abs if a.is_float() => formula("fabs($0)"),
            Add => a.add(b),
            Subtract => a.subtract(b),
            Multiply => a.multiply(b),
            Divide => a.divide(b),
            Remainder => a.remainder(b),
            FloorDivide => a.floor_divide(b),
            FloorRemainder => a.floor_remainder(b),
            RoundDivide => a.round_divide(b),
            MultiplyDivide => a.multiply_divide(b, &values[2]),
            Ratio => a.ratio(b),
            Negate => a.negate(),
            Abs => a.abs(),
            BitAnd => a.bitwise(b, '&'),
            BitOr => a.bitwise(b, '|'),
            BitXor => a.bitwise(b, '^'),
            LeadingZeros => a.leading_zeros(),
            Maths(maths) if values.len() == 1 => formula(&format!("{}($0)", maths.0)),
            Maths(maths) => formula(&format!("{}($0, $1)", maths.0)),
            Canonical => a.float_rank().float_of_rank(&a.encoding),
            Within(limits) if a.is_float() => {
                let whole = a.truncate();
                let unfit = whole.is_null().and(&a.is_not_null());
                whole.after(&unfit.raises("OVERFLOW")).within(*limits)
            }
            Within(limits) => a.within(*limits),
            NullOutside(limits) if a.is_float() => a.truncate().null_outside(*limits),
            NullOutside(limits) => a.null_outside(*limits),
            FailIf => b.after(&a.raises("BAD_ARGUMENT")),
            ToFloat32 => a.to_float32(),
            ToFloat64 => a.to_float64(),
            And => a.and(b),
            Or => a.or(b),
            Not => a.not(),
            IsNull => a.evaluated_for_nulls().is_null(),
            If if !b.is_text() => a.choose(b, &values[2]),
            DatePart(part) => a.date_part(*part),
            MonthStart => a.month_start(),
            User(function) => Self::user_call(function, values),
            _ => return None,
        })
    }
}
