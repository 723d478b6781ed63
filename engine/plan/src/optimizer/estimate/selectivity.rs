//! Estimates for expressions: the values that one takes, and the share of rows that pass one.
//!
//! A literal matters only as the end of a range, and shares are rounded to a power of two, so
//! that the same query with other parameters nearly always gets the same plan and kernels.

use datafusion::common::{Column, DFSchema, ScalarValue};
use datafusion::logical_expr::utils::split_conjunction;
use datafusion::logical_expr::{BinaryExpr, Expr, Like, Operator};
use pelton_base::plans::Parameter;

use super::{Range, Values};

const UNKNOWN_CONDITION: f64 = 0.25;
const UNKNOWN_BOUND: f64 = 0.33;
/// A bound on an aggregate's result usually looks for outliers.
const AGGREGATE_BOUND: f64 = 0.05;
const PATTERN_ANYWHERE: f64 = 0.06;
const PATTERN_AT_START: f64 = 0.03;
const SECONDS_A_YEAR: f64 = 365.25 * 86_400.0;

/// The columns that expressions may name.
#[derive(Clone, Copy)]
pub struct Scope<'a> {
    pub schema: &'a DFSchema,
    pub columns: &'a [Values],
    pub rows: f64,
}

/// What a conjunction does to its input.
pub struct Effect {
    /// The share of the rows that pass.
    pub share: f64,
    /// Columns that it tests directly, with the share of their values that pass.
    pub narrowed: Vec<(usize, f64)>,
}

impl Scope<'_> {
    fn position(&self, column: &Column) -> Option<usize> {
        self.schema.maybe_index_of_column(column)
    }

    pub fn values(&self, expr: &Expr) -> Values {
        match expr {
            Expr::Column(column) => {
                self.position(column).map_or(Values::unknown(self.rows), |at| self.columns[at])
            }
            Expr::Alias(alias) => self.values(&alias.expr),
            Expr::Cast(cast) => self.values(&cast.expr),
            Expr::TryCast(cast) => Values { never_null: false, ..self.values(&cast.expr) },
            Expr::Literal(..) | Expr::ScalarSubquery(_) => Values::few(1.0),
            _ if Parameter::of(expr).is_some() => Values::few(1.0),
            Expr::BinaryExpr(BinaryExpr { op: Operator::Modulo, right, .. })
                if let Some(divisor) = literal(right).and_then(Range::at) =>
            {
                Values::few(divisor.low.abs().min(self.rows))
            }
            Expr::ScalarFunction(call)
                if let [part, time] = call.args.as_slice()
                    && let Some(Some(part)) = literal(part).and_then(ScalarValue::try_as_str)
                    && let Some(count) = self.time_parts(call.name(), part, time) =>
            {
                Values::few(count.min(self.rows))
            }
            _ => {
                let mut columns = expr.column_refs().into_iter();
                match (columns.next().and_then(|column| self.position(column)), columns.next()) {
                    (Some(only), None) => self.columns[only].mapped(),
                    _ => Values::unknown(self.rows),
                }
            }
        }
    }

    /// How many values `date_part` or `date_trunc` gives.
    fn time_parts(&self, function: &str, part: &str, time: &Expr) -> Option<f64> {
        let (a_year, cycle) = match part.to_ascii_lowercase().as_str() {
            "year" => (1.0, f64::INFINITY),
            "quarter" => (4.0, 4.0),
            "month" => (12.0, 12.0),
            "week" => (52.0, 53.0),
            "day" => (365.0, 31.0),
            "dow" => (365.0, 7.0),
            "hour" => (8_766.0, 24.0),
            "minute" => (525_960.0, 60.0),
            _ => return None,
        };
        let years = self.values(time).range.map_or(10.0, |range| range.length() / SECONDS_A_YEAR);
        let periods = (years * a_year).ceil();
        match function {
            "date_part" => Some(periods.min(cycle)),
            "date_trunc" => Some(periods),
            _ => None,
        }
    }

    pub fn effect<'e>(&self, terms: impl IntoIterator<Item = &'e Expr>) -> Effect {
        let effect = self.conjunction(terms);
        let narrowed = effect.narrowed.into_iter().map(|(at, share)| (at, rounded(share)));
        Effect { share: rounded(effect.share), narrowed: narrowed.collect() }
    }

    fn conjunction<'e>(&self, terms: impl IntoIterator<Item = &'e Expr>) -> Effect {
        let mut effect = Effect { share: 1.0, narrowed: Vec::new() };
        let mut apply = |subject: Option<&Expr>, share: f64| {
            effect.share *= share;
            let at = subject.and_then(plain_column).and_then(|column| self.position(column));
            effect.narrowed.extend(at.map(|at| (at, share)));
        };
        // The two ends of one range are not independent, so they are put together first.
        let mut ranges: Vec<(&Expr, Range, Range)> = Vec::new();
        for term in terms {
            let Some((subject, whole, part)) = self.bound(term) else {
                apply(listed_subject(term), self.share(term));
                continue;
            };
            match ranges.iter_mut().find(|(known, ..)| *known == subject) {
                Some((.., kept)) => {
                    (kept.low, kept.high) = (kept.low.max(part.low), kept.high.min(part.high));
                }
                None => ranges.push((subject, whole, part)),
            }
        }
        for (subject, whole, kept) in ranges {
            let values = self.values(subject);
            let share = (kept.length() / whole.length()).clamp(1.0 / values.domain.max(1.0), 1.0);
            apply(Some(subject), share * (1.0 - values.null_share));
        }
        effect
    }

    /// For `subject < literal` and its like: the subject, its range and the part that passes.
    fn bound<'e>(&self, term: &'e Expr) -> Option<(&'e Expr, Range, Range)> {
        let Expr::BinaryExpr(BinaryExpr { left, op, right }) = term else { return None };
        let (subject, op, limit) = match literal(right) {
            Some(limit) => (left, *op, limit),
            None => (right, op.swap()?, literal(left)?),
        };
        let limit = Range::at(limit)?.low;
        let whole = self.values(subject).range.filter(|range| range.length() > 0.0)?;
        let part = match op {
            Operator::Lt => Range { high: whole.high.min(limit - whole.step), ..whole },
            Operator::LtEq => Range { high: whole.high.min(limit), ..whole },
            Operator::Gt => Range { low: whole.low.max(limit + whole.step), ..whole },
            Operator::GtEq => Range { low: whole.low.max(limit), ..whole },
            _ => return None,
        };
        Some((subject, whole, part))
    }

    fn share(&self, condition: &Expr) -> f64 {
        let unless =
            |negated: bool, share: f64| if negated { (1.0 - share).max(0.1) } else { share };
        let whole = |expr: &Expr| self.conjunction(split_conjunction(expr)).share;
        match condition {
            Expr::BinaryExpr(BinaryExpr { left, op, right }) => match op {
                Operator::And => whole(condition),
                Operator::Or => {
                    let (left, right) = (whole(left), whole(right));
                    left + right - left * right
                }
                Operator::Eq | Operator::IsNotDistinctFrom => self.equal(left, right),
                Operator::NotEq | Operator::IsDistinctFrom => unless(true, self.equal(left, right)),
                Operator::Lt | Operator::LtEq | Operator::Gt | Operator::GtEq => {
                    if left.any_column_refs() && right.any_column_refs() {
                        0.5
                    } else if self.values(left).aggregated || self.values(right).aggregated {
                        AGGREGATE_BOUND
                    } else {
                        UNKNOWN_BOUND
                    }
                }
                Operator::RegexMatch | Operator::RegexIMatch => PATTERN_ANYWHERE,
                Operator::RegexNotMatch | Operator::RegexNotIMatch => {
                    unless(true, PATTERN_ANYWHERE)
                }
                _ => UNKNOWN_CONDITION,
            },
            Expr::InList(list) => {
                let share = self.values(&list.expr).equal_share * list.list.len() as f64;
                unless(list.negated, share.min(1.0))
            }
            Expr::Like(like) | Expr::SimilarTo(like) => unless(like.negated, pattern_share(like)),
            Expr::Not(inner) | Expr::IsFalse(inner) | Expr::IsNotTrue(inner) => {
                unless(true, whole(inner))
            }
            Expr::IsTrue(inner) | Expr::IsNotFalse(inner) => whole(inner),
            Expr::Alias(alias) => whole(&alias.expr),
            Expr::IsNull(inner) => self.values(inner).null_share.max(0.01),
            Expr::IsNotNull(inner) => 1.0 - self.values(inner).null_share,
            Expr::Column(_) => 0.5,
            Expr::Literal(ScalarValue::Boolean(Some(true)), _) => 1.0,
            _ if !condition.any_column_refs() => 1.0,
            _ => UNKNOWN_CONDITION,
        }
    }

    fn equal(&self, left: &Expr, right: &Expr) -> f64 {
        let (left, right) = (self.values(left), self.values(right));
        left.equal_share.min(right.equal_share) * (1.0 - left.null_share.max(right.null_share))
    }
}

fn pattern_share(like: &Like) -> f64 {
    match literal(&like.pattern).and_then(ScalarValue::try_as_str).flatten() {
        Some(pattern) if !pattern.starts_with('%') => PATTERN_AT_START,
        _ => PATTERN_ANYWHERE,
    }
}

/// The `x` of `x = 1` and `x IN (1, 2)`.
fn listed_subject(term: &Expr) -> Option<&Expr> {
    match term {
        Expr::BinaryExpr(BinaryExpr { left, op: Operator::Eq, right }) => {
            literal(right).map(|_| &**left)
        }
        Expr::InList(list) if !list.negated => Some(&list.expr),
        _ => None,
    }
}

fn plain_column(expr: &Expr) -> Option<&Column> {
    match expr {
        Expr::Cast(cast) => cast.expr.try_as_col(),
        _ => expr.try_as_col(),
    }
}

fn literal(expr: &Expr) -> Option<&ScalarValue> {
    expr.as_literal().or(Parameter::of(expr).map(|parameter| &parameter.example))
}

fn rounded(share: f64) -> f64 {
    share.clamp(1e-15, 1.0).log2().round().exp2()
}
