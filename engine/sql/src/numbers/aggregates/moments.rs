//! The means of two variables and their spread around them, from which variances, correlations and
//! regressions follow. Deviations are summed, not values, so a large mean costs no digits.

use arrow::array::{ArrayRef, AsArray};
use arrow::datatypes::Float64Type;
use datafusion::functions_aggregate::correlation::Correlation;
use datafusion::functions_aggregate::covariance::{CovariancePopulation, CovarianceSample};
use datafusion::functions_aggregate::regr::Regr;
use datafusion::functions_aggregate::stddev::{Stddev, StddevPop};
use datafusion::functions_aggregate::variance::{VariancePopulation, VarianceSample};
use datafusion::logical_expr::AggregateUDF;

use super::moving_frame::Summary;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Formula {
    Variance { of_sample: bool },
    Deviation { of_sample: bool },
    Covariance { of_sample: bool },
    Correlation,
    Slope,
    Intercept,
    Determination,
    MeanX,
    MeanY,
    SquaresX,
    SquaresY,
    Products,
}

impl Formula {
    pub fn of(function: &AggregateUDF) -> Option<Self> {
        Some(match function.inner() {
            own if own.is::<VarianceSample>() => Self::Variance { of_sample: true },
            own if own.is::<VariancePopulation>() => Self::Variance { of_sample: false },
            own if own.is::<Stddev>() => Self::Deviation { of_sample: true },
            own if own.is::<StddevPop>() => Self::Deviation { of_sample: false },
            own if own.is::<CovarianceSample>() => Self::Covariance { of_sample: true },
            own if own.is::<CovariancePopulation>() => Self::Covariance { of_sample: false },
            own if own.is::<Correlation>() => Self::Correlation,
            own if own.is::<Regr>() => match own.name() {
                "regr_slope" => Self::Slope,
                "regr_intercept" => Self::Intercept,
                "regr_r2" => Self::Determination,
                "regr_avgx" => Self::MeanX,
                "regr_avgy" => Self::MeanY,
                "regr_sxx" => Self::SquaresX,
                "regr_syy" => Self::SquaresY,
                "regr_sxy" => Self::Products,
                _ => return None,
            },
            _ => return None,
        })
    }

    pub fn takes_pairs(self) -> bool {
        !matches!(self, Self::Variance { .. } | Self::Deviation { .. })
    }
}

#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Moments {
    count: f64,
    mean_y: f64,
    mean_x: f64,
    /// The sums of the products of the deviations.
    yy: f64,
    xx: f64,
    xy: f64,
}

impl Moments {
    pub const PARTS: [&str; 6] = ["count", "mean_y", "mean_x", "yy", "xx", "xy"];

    pub fn of_pair(y: f64, x: f64) -> Self {
        let spread = |value: f64| if value.is_finite() { 0.0 } else { f64::NAN };
        let (yy, xx) = (spread(y), spread(x));
        Self { count: 1.0, mean_y: y, mean_x: x, yy, xx, xy: yy + xx }
    }

    pub fn from_parts([count, mean_y, mean_x, yy, xx, xy]: [f64; 6]) -> Self {
        Self { count, mean_y, mean_x, yy, xx, xy }
    }

    pub fn parts(self) -> [f64; 6] {
        [self.count, self.mean_y, self.mean_x, self.yy, self.xx, self.xy]
    }
}

impl Summary for Moments {
    type Question = Formula;

    /// A single argument stands for both variables.
    fn of_rows(arguments: &[ArrayRef]) -> impl Iterator<Item = Self> {
        let [y, x] = [0, arguments.len() - 1].map(|at| arguments[at].as_primitive::<Float64Type>());
        y.iter().zip(x).filter_map(|(y, x)| Some(Self::of_pair(y?, x?)))
    }

    #[inline]
    fn merge(self, other: Self) -> Self {
        if self.count == 0.0 || other.count == 0.0 {
            return if self.count == 0.0 { other } else { self };
        }
        let count = self.count + other.count;
        let (dy, dx) = (other.mean_y - self.mean_y, other.mean_x - self.mean_x);
        let share = other.count / count;
        let weight = self.count * share;
        Self {
            count,
            mean_y: self.mean_y + dy * share,
            mean_x: self.mean_x + dx * share,
            yy: self.yy + other.yy + dy * dy * weight,
            xx: self.xx + other.xx + dx * dx * weight,
            xy: self.xy + other.xy + dx * dy * weight,
        }
    }

    fn answer(self, formula: Formula) -> Option<f64> {
        let Self { count, mean_y, mean_x, yy, xx, xy } = self;
        let per_degree = |sum: f64, of_sample: bool| {
            Some(count - f64::from(of_sample)).filter(|degrees| *degrees > 0.0).map(|own| sum / own)
        };
        let slope = (xx != 0.0).then(|| xy / xx);
        let correlation =
            (xx != 0.0 && yy != 0.0).then(|| (xy / xx.sqrt() / yy.sqrt()).clamp(-1.0, 1.0));
        match formula {
            _ if count == 0.0 => None,
            Formula::Variance { of_sample } => per_degree(yy, of_sample),
            Formula::Deviation { of_sample } => per_degree(yy, of_sample).map(f64::sqrt),
            Formula::Covariance { of_sample } => per_degree(xy, of_sample),
            Formula::Correlation => correlation,
            Formula::Slope => slope,
            Formula::Intercept => slope.map(|slope| mean_y - slope * mean_x),
            // A flat line fits equal values exactly.
            Formula::Determination if yy == 0.0 => slope.map(|_| 1.0),
            Formula::Determination => slope.map(|slope| (slope * (xy / yy)).clamp(0.0, 1.0)),
            Formula::MeanX => Some(mean_x),
            Formula::MeanY => Some(mean_y),
            Formula::SquaresX => Some(xx),
            Formula::SquaresY => Some(yy),
            Formula::Products => Some(xy),
        }
    }
}
