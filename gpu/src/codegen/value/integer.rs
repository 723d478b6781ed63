//! Exact integer arithmetic, in the narrowest type that the operands' bounds allow.

use super::{CType, Cost, Value};
use crate::column::Encoding;
use crate::ir::Comparison;
use crate::range::Range;

impl Value {
    /// Applies a C operator or its `wide_` function. Without `bounds` it is checked for overflow.
    fn arithmetic(&self, other: &Self, symbol: char, name: &str, bounds: Option<Range>) -> Self {
        let range = bounds.unwrap_or(Range::I128);
        let ctype = CType::holding(range.union(self.range()).union(other.range()));
        let (cost, template) = match (bounds, ctype) {
            (None, _) => (Cost::Effect, format!("wide_checked_{name}($0, $1, &raised)")),
            (_, CType::Wide) => (Cost::Cheap, format!("wide_{name}($0, $1)")),
            _ => (Cost::Cheap, format!("$0 {symbol} $1")),
        };
        Self::apply(
            cost,
            template,
            &[&self.to(ctype), &other.to(ctype)],
            ctype,
            Encoding::Int(range),
        )
    }

    pub(crate) fn add(&self, other: &Self) -> Self {
        self.arithmetic(other, '+', "add", self.range().corners(other.range(), i128::checked_add))
    }

    pub(crate) fn subtract(&self, other: &Self) -> Self {
        let bounds = self.range().corners(other.range(), i128::checked_sub);
        self.arithmetic(other, '-', "subtract", bounds)
    }

    pub(crate) fn multiply(&self, other: &Self) -> Self {
        let bounds = self.range().corners(other.range(), i128::checked_mul);
        self.arithmetic(other, '*', "multiply", bounds)
    }

    /// This value as a divisor: where it is zero, an error is raised and it is one.
    fn divisor_for(&self, dividend: &Self) -> Self {
        if !self.nullable && !self.range().covers(Range::point(0)) {
            return self.clone();
        }
        let divisor = self.null_if(&dividend.is_null());
        let zero = divisor.compare(Comparison::Equal, &Self::constant(0));
        zero.raises("DIVISION_BY_ZERO").choose(&Self::constant(1), &divisor)
    }

    /// The bounds of this value and of its negation, if that has any.
    fn mirrored_range(&self) -> Option<Range> {
        let magnitude = i128::try_from(self.range().magnitude()).ok()?;
        Some(Range::new(-magnitude, magnitude))
    }

    pub(crate) fn divide(&self, other: &Self) -> Self {
        let divisor = other.divisor_for(self);
        let (above, below) = (self.range(), divisor.range());
        let bounds = if below.min >= 0 {
            above.corners(Range::new(below.min.max(1), below.max.max(1)), i128::checked_div)
        } else {
            self.mirrored_range()
        };
        self.arithmetic(&divisor, '/', "divide", bounds)
    }

    pub(crate) fn remainder(&self, other: &Self) -> Self {
        let divisor = other.divisor_for(self);
        let largest = (divisor.range().magnitude().max(1) - 1) as i128;
        let range = self.range().union(Range::point(0)).clamp(Range::new(-largest, largest));
        // C leaves `MIN % -1` undefined, so the type must hold the negated dividend.
        let computed = self.mirrored_range().unwrap_or(Range::I128);
        self.arithmetic(&divisor, '%', "remainder", Some(computed)).assume(Encoding::Int(range))
    }

    pub(crate) fn floor_divide(&self, positive: &Self) -> Self {
        let quotient = self.divide(positive);
        if self.range().min >= 0 {
            return quotient;
        }
        quotient.subtract(&self.remainder(positive).compare(Comparison::Less, &Self::constant(0)))
    }

    pub(crate) fn floor_remainder(&self, positive: &Self) -> Self {
        let remainder = self.remainder(positive);
        let negative = remainder.compare(Comparison::Less, &Self::constant(0));
        let range = Range::new(0, positive.range().max - 1);
        negative.choose(&remainder.add(positive), &remainder).assume(Encoding::Int(range))
    }

    pub(crate) fn round_divide(&self, even: &Self) -> Self {
        let half = even.divide(&Self::constant(2));
        self.divide(even).add(&self.remainder(even).divide(&half))
    }

    pub(crate) fn multiply_divide(&self, factor: &Self, divisor: &Self) -> Self {
        let either = self.null_if(&factor.is_null());
        let divisor = divisor.divisor_for(&either);
        // With room to round up, and to double a remainder.
        let largest = (self.range().magnitude().checked_mul(factor.range().magnitude()))
            .and_then(|product| i128::try_from(product).ok()?.checked_add(1));
        let is_narrow = |magnitude: u128| magnitude < 1 << 62;
        if largest.is_some_and(|own| is_narrow(own as u128))
            && is_narrow(divisor.range().magnitude())
        {
            let product = self.multiply(factor);
            let doubled = product.remainder(&divisor).multiply(&Self::constant(2));
            return product.divide(&divisor).add(&doubled.divide(&divisor));
        }
        let least_divisor = divisor.range().min.max(1);
        let range = largest.map(|own| own / least_divisor).and_then(|own| own.checked_add(1));
        let range = range.map_or(Range::I128, |own| Range::new(-own, own));
        let operands = [self, factor, &divisor].map(|operand| operand.to(CType::Wide));
        let template = "wide_multiply_divide($0, $1, $2, &raised)";
        Self::apply(Cost::Effect, template, &operands.each_ref(), CType::Wide, Encoding::Int(range))
            .assume(Encoding::Int(range))
    }

    pub(crate) fn negate(&self) -> Self {
        Self::constant(0).subtract(self)
    }

    pub(crate) fn abs(&self) -> Self {
        self.compare(Comparison::Less, &Self::constant(0)).choose(&self.negate(), self)
    }

    pub(crate) fn bitwise(&self, other: &Self, symbol: char) -> Self {
        let both = self.range().union(other.range());
        let limit = (both.magnitude() + 1).next_power_of_two() as i128;
        let range = Range::new(if both.min < 0 { -limit } else { 0 }, limit - 1);
        let ctype = CType::holding(range);
        let operands = [&self.to(ctype), &other.to(ctype)];
        Self::cheap(format!("$0 {symbol} $1"), &operands, ctype, Encoding::Int(range))
    }

    pub(crate) fn leading_zeros(&self) -> Self {
        let count = Encoding::Int(Range::new(0, 64));
        Self::cheap("(int)clz($0)", &[&self.to(CType::Long)], CType::Int, count)
    }

    /// The lowest `bits` bits, of which there are at most 32, and the rest.
    pub(crate) fn split_bits(&self, bits: u32) -> (Self, Self) {
        let low = Range::new(0, (1 << bits) - 1);
        let mask = format!("$0 & {:#x}L", low.max);
        let low = Self::cheap(mask, &[&self.to(CType::Long)], CType::Long, Encoding::Int(low));
        let high = Range::new(self.range().min >> bits, self.range().max >> bits);
        let ctype = CType::holding(self.range()).max(CType::Long);
        let shift = match ctype {
            CType::Wide => format!("wide_shift_right($0, {bits})"),
            _ => format!("$0 >> {bits}"),
        };
        (low, Self::cheap(shift, &[&self.to(ctype)], ctype, Encoding::Int(high)))
    }

    pub(crate) fn is_outside(&self, limits: Range) -> Self {
        if limits.covers(self.range()) {
            return Self::constant(0);
        }
        let below = self.compare(Comparison::Less, &Self::argument(limits.min));
        below
            .or_zero()
            .or(&self.compare(Comparison::Greater, &Self::argument(limits.max)).or_zero())
    }

    /// The value, with an error outside `limits`.
    pub(crate) fn within(&self, limits: Range) -> Self {
        if limits.covers(self.range()) {
            return self.clone();
        }
        let range = self.range().clamp(limits);
        let outside = self.is_outside(limits).raises("OVERFLOW");
        outside.choose(&Self::argument(range.min), self).assume(Encoding::Int(range))
    }

    pub(crate) fn null_outside(&self, limits: Range) -> Self {
        self.null_if(&self.is_outside(limits)).assume(Encoding::Int(self.range().clamp(limits)))
    }

    /// The value, or the nearer of two others if it lies outside them.
    pub(crate) fn between(&self, least: &Self, most: &Self) -> Self {
        let raised = self.compare(Comparison::Less, least).choose(least, self);
        raised.compare(Comparison::Greater, most).choose(most, &raised)
    }

    /// The value, or the nearer of the `limits` if it lies outside them.
    pub(crate) fn saturate(&self, limits: Range) -> Self {
        if limits.covers(self.range()) {
            return self.clone();
        }
        let (min, max) = (Self::constant(limits.min), Self::constant(limits.max));
        let raised = self.compare(Comparison::Less, &min).choose(&min, self);
        self.compare(Comparison::Greater, &max).choose(&max, &raised).assume(Encoding::Int(limits))
    }
}
