//! Nulls, three-valued logic and choice.

use super::{BOOLEAN, CType, Cost, Op, Value};
use crate::column::Encoding;
use crate::range::Range;

impl Value {
    pub(crate) fn is_null(&self) -> Self {
        if !self.nullable {
            return Self::constant(0);
        }
        Self::new(Op::IsNull(self.clone()), CType::Int, BOOLEAN, false, self.cost)
    }

    pub(crate) fn is_not_null(&self) -> Self {
        self.is_null().not()
    }

    /// The value, where the caller knows that it is not null or will ignore it if it is.
    pub(crate) fn known(&self) -> Self {
        if !self.nullable {
            return self.clone();
        }
        Self::new(Op::OrZero(self.clone()), self.ctype, self.encoding.clone(), false, self.cost)
    }

    /// The integer, with zero in place of null.
    pub(crate) fn or_zero(&self) -> Self {
        if !self.nullable {
            return self.clone();
        }
        let encoding = Encoding::Int(self.range().union(Range::point(0)));
        Self::new(Op::OrZero(self.clone()), self.ctype, encoding, false, self.cost)
    }

    pub(crate) fn null_if(&self, condition: &Self) -> Self {
        if condition.is_never_true() {
            return self.clone();
        }
        let op = Op::NullIf(self.clone(), condition.clone());
        Self::new(op, self.ctype, self.encoding.clone(), true, self.cost.max(condition.cost))
    }

    /// The same value, in a kernel that treats it as one that may be null.
    pub(crate) fn with_null_flag(&self) -> Self {
        if self.nullable {
            return self.clone();
        }
        let op = Op::NullIf(self.clone(), Self::constant(0));
        Self::new(op, self.ctype, self.encoding.clone(), true, self.cost)
    }

    /// The same value, for a test of nulls that must not skip any error of computing it.
    pub(crate) fn evaluated_for_nulls(&self) -> Self {
        if self.cost == Cost::Effect { self.with_null_flag() } else { self.clone() }
    }

    /// Whether this is the constant false. The bounds of arguments and columns do not count, so
    /// that a kernel's text does not depend on them.
    pub(crate) fn is_never_true(&self) -> bool {
        matches!(self.op, Op::Constant(0))
    }

    pub(crate) fn not(&self) -> Self {
        Self::test(Cost::Cheap, "!$0", &[&self.to(CType::Int)])
    }

    pub(crate) fn and(&self, other: &Self) -> Self {
        self.not().or(&other.not()).not()
    }

    pub(crate) fn or(&self, other: &Self) -> Self {
        let other = match other.cost {
            Cost::Cheap => other.clone(),
            _ => self.choose(&Self::constant(1), other),
        };
        let either = |a: Self, b: Self| {
            Self::test(Cost::Cheap, "$0 | $1", &[&a.to(CType::Int), &b.to(CType::Int)])
        };
        let value = either(self.or_zero(), other.or_zero());
        if !self.nullable && !other.nullable {
            return value;
        }
        let unknown = either(self.is_null(), other.is_null());
        value.null_if(&Self::test(Cost::Cheap, "!$0 & $1", &[&value, &unknown]))
    }

    /// `yes` where this is true, else `no`. Texts must share their dictionary or heap.
    pub(crate) fn choose(&self, yes: &Self, no: &Self) -> Self {
        let encoding = match (&yes.encoding, &no.encoding) {
            (Encoding::Int(a), Encoding::Int(b)) => Encoding::Int(a.union(*b)),
            (shared, _) => shared.clone(),
        };
        let ctype = CType::of(&encoding);
        let cost = self.cost.max(yes.cost).max(no.cost);
        let op = Op::If(self.to(CType::Int), yes.to(ctype), no.to(ctype));
        Self::new(op, ctype, encoding, yes.nullable || no.nullable, cost)
    }

    /// Raises the error `flag` of `base.cl` where this is true, and gives the same truth.
    pub(in crate::codegen) fn raises(&self, flag: &str) -> Self {
        Self::test(Cost::Effect, format!("raise_if($0, {flag}, &raised)"), &[self])
    }

    /// This value, once `check` has been evaluated.
    pub(crate) fn after(&self, check: &Self) -> Self {
        Self::cheap("$1", &[&check.or_zero(), self], self.ctype, self.encoding.clone())
    }
}
