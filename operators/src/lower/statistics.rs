//! The formulas that finish statistical aggregates. Each mirrors the CPU's.

use pelton_gpu::Range;
use pelton_gpu::ir::Comparison::{Equal, Greater, Less, NotEqual};
use pelton_gpu::ir::Expr::Constant;
use pelton_gpu::ir::{Expr, Function, Maths, Type};

pub(super) fn as_float(value: Expr) -> Expr {
    Function::ToFloat64.of([value])
}

fn maths(name: &'static str, value: Expr) -> Expr {
    Function::Maths(Maths(name)).of([value])
}

/// What follows from the spread of one or two variables, `y` and `x`.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Statistic {
    Variance { of_sample: bool },
    Deviation { of_sample: bool },
    Covariance { of_sample: bool },
    Correlation,
    Slope,
}

impl Statistic {
    pub fn named(name: &str) -> Option<Self> {
        Some(match name {
            "var" | "var_pop" => Self::Variance { of_sample: name == "var" },
            "stddev" | "stddev_pop" => Self::Deviation { of_sample: name == "stddev" },
            "covar_samp" | "covar_pop" => Self::Covariance { of_sample: name == "covar_samp" },
            "corr" => Self::Correlation,
            "regr_slope" => Self::Slope,
            _ => return None,
        })
    }

    /// The pairs of variables, by their positions, whose co-moments it needs.
    pub fn pairs(self) -> &'static [(usize, usize)] {
        match self {
            Self::Variance { .. } | Self::Deviation { .. } => &[(0, 0)],
            Self::Covariance { .. } => &[(0, 1)],
            Self::Slope => &[(0, 1), (1, 1)],
            Self::Correlation => &[(0, 1), (1, 1), (0, 0)],
        }
    }

    pub fn of(self, count: Expr, co_moments: &[Expr]) -> Expr {
        let null = Expr::Null(Type::Float64);
        let per_degree = |of_sample: bool| {
            let degrees = count.clone() - Constant(of_sample.into());
            let is_defined = degrees.clone().compare(Greater, Constant(0));
            (co_moments[0].clone() / as_float(degrees)).when(is_defined, null.clone())
        };
        let varies = |at: usize| co_moments[at].clone().compare(NotEqual, Expr::float64(0.0));
        let root = |at: usize| maths("sqrt", co_moments[at].clone());
        match self {
            Self::Variance { of_sample } | Self::Covariance { of_sample } => per_degree(of_sample),
            Self::Deviation { of_sample } => maths("sqrt", per_degree(of_sample)),
            Self::Slope => (co_moments[0].clone() / co_moments[1].clone()).when(varies(1), null),
            Self::Correlation => {
                let ratio = co_moments[0].clone() / root(1) / root(2);
                let size = Function::Abs.of([ratio.clone()]);
                let is_past = size.clone().compare(Greater, Expr::float64(1.0))
                    & size.clone().compare(Less, Expr::float64(f64::INFINITY));
                (ratio.clone() / size).when(is_past, ratio).when(varies(1) & varies(2), null)
            }
        }
    }
}

/// A co-moment, from the sum of the products of two variables' deviations from their rounded means,
/// and the sum of each one's deviations. Those add up to what rounding took.
pub(super) fn co_moment(products: Expr, [y, x]: [Expr; 2], count: Expr) -> Expr {
    let is_square = y == x;
    let (value, zero) = (products - y * (x / as_float(count)), Expr::float64(0.0));
    if is_square { zero.clone().when(value.clone().compare(Less, zero), value) } else { value }
}

/// The position from zero of the value at or before a percentile, and how far that is past it.
pub(super) fn percentile_place(share: f64, count: Expr) -> (Expr, Expr) {
    let place = Expr::float64(share) * as_float(count - Constant(1));
    let whole = maths("floor", place.clone());
    (whole.clone(), place - whole)
}

pub(super) fn interpolate(before: Expr, after: Expr, fraction: Expr) -> Expr {
    let is_finite = |value: &Expr| {
        Function::Abs.of([value.clone()]).compare(Less, Expr::float64(f64::INFINITY))
    };
    let is = |share: f64| fraction.clone().compare(Equal, Expr::float64(share));
    let weighted =
        before.clone() * (Expr::float64(1.0) - fraction.clone()) + after.clone() * fraction.clone();
    let (sum, gap) = (before.clone() + after.clone(), after - before.clone());
    let middle = (sum.clone() / Expr::float64(2.0)).when(is_finite(&sum), weighted.clone());
    let along = (before.clone() + gap.clone() * fraction.clone()).when(is_finite(&gap), weighted);
    before.when(is(0.0), middle.when(is(0.5), along))
}

/// The sketch of `approx_distinct` has so many registers, each of which holds a rank up to this one.
const REGISTERS: i128 = 1 << 14;
const GREATEST_RANK: i128 = 51;

/// A value's register, and its rank.
pub(super) fn sketch_entry(value: Expr) -> (Expr, Expr) {
    let hash = Function::Hash.of([value]);
    let rank = Function::LeadingZeros.of([hash.clone()]) + Constant(1);
    let is_past = rank.clone().compare(Greater, Constant(GREATEST_RANK));
    let register = Function::FloorRemainder.of([hash, Constant(REGISTERS)]);
    (register, Constant(GREATEST_RANK).when(is_past, rank))
}

/// What a register with this rank adds to the estimate's sum: a power of two, which is exact.
pub(super) fn sketch_weight(rank: Expr) -> Expr {
    let exponent = Constant(GREATEST_RANK) - rank.clone();
    let factors = (0..6).map(|bit| {
        let is_set = Function::BitAnd.of([exponent.clone(), Constant(1 << bit)]);
        Constant(1 << (1 << bit)).when(is_set.compare(NotEqual, Constant(0)), Constant(1))
    });
    let weight = factors.fold(Constant(1), |all, factor| all * factor);
    Expr::Null(Type::Int).when(rank.is_null(), weight.within(Range::I64))
}

/// The number of distinct values, from the sum of the weights of the registers that are used.
pub(super) fn sketch_estimate(weight: Expr, used: Expr) -> Expr {
    let all = REGISTERS as f64;
    let mut power = as_float(Constant(REGISTERS) - used) / Expr::float64(all);
    let mut correction = power.clone();
    for term in 0..20 {
        power = Function::Maths(Maths("square")).of([power]);
        correction = correction + power.clone() * Expr::float64(f64::from(1 << term));
    }
    let sum = as_float(weight.clone()) / Expr::float64((1_u64 << GREATEST_RANK) as f64)
        + Expr::float64(all) * correction;
    let estimate = maths("round", Expr::float64(0.5 / std::f64::consts::LN_2 * all * all) / sum);
    Constant(0).when(weight.is_null(), estimate.within(Range::I64))
}
