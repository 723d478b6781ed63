//! Adds, subtracts and multiplies decimals whose values fit in 64 bits. Their results cannot overflow,
//! so they need none of the checks on which Arrow spends most of its time.

use std::fmt;
use std::hash::{Hash, Hasher};
use std::sync::Arc;

use arrow::array::{Array, AsArray, Decimal128Array, RecordBatch};
use arrow::buffer::NullBuffer;
use arrow::datatypes::{DataType, Decimal128Type, FieldRef, Schema};
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::common::{Result, ScalarValue};
use datafusion::logical_expr::{ColumnarValue, Operator};
use datafusion::physical_expr::expressions::{BinaryExpr, Column};
use datafusion::physical_expr::{PhysicalExpr, PhysicalExprRef, ScalarFunctionExpr};
use datafusion::physical_plan::aggregates::{AggregateExec, AggregateInputMode};
use datafusion::physical_plan::projection::{ProjectionExec, ProjectionExpr};
use pelton_base::plans::PhysicalPlan;
use pelton_base::vectors::with_wide_vectors;

/// The product of two such values has at most 38 digits, and so has the sum of two that are rescaled.
const BITS: u32 = 62;
const MOST_ADDED_PLACES: u32 = 18;

/// A copy of a projection or an aggregate that computes so, if it has such arithmetic.
pub(crate) fn with_narrow_decimals(operator: &PhysicalPlan) -> Result<Option<PhysicalPlan>> {
    let ([input], mut is_changed) = (&operator.children()[..], false) else { return Ok(None) };
    let mut rewrite = |expr: &PhysicalExprRef| {
        let narrow = |own| {
            Ok(Narrow::of(&own, &input.schema())
                .map_or(Transformed::no(own), |own| Transformed::yes(Arc::new(own) as _)))
        };
        let rewritten = Arc::clone(expr).transform_up(narrow)?;
        is_changed |= rewritten.transformed;
        Result::<_>::Ok(rewritten.data)
    };
    if let Some(projection) = operator.downcast_ref::<ProjectionExec>() {
        let exprs = projection
            .expr()
            .iter()
            .map(|own| Ok(ProjectionExpr::new(rewrite(&own.expr)?, &own.alias)));
        let exprs = exprs.collect::<Result<Vec<_>>>()?;
        if is_changed {
            let copy: PhysicalPlan = Arc::new(ProjectionExec::try_new(exprs, Arc::clone(input))?);
            return Ok(Some(copy).filter(|copy| copy.schema() == operator.schema()));
        }
    } else if let Some(aggregate) = operator
        .downcast_ref::<AggregateExec>()
        .filter(|own| own.mode().input_mode() == AggregateInputMode::Raw)
    {
        let mut calls = aggregate.aggr_expr().to_vec();
        for call in calls.iter_mut().filter(|call| {
            call.order_bys().is_empty() && matches!(call.fun().name(), "sum" | "avg")
        }) {
            let arguments = call.expressions().iter().map(&mut rewrite).collect::<Result<_>>()?;
            *call = call
                .with_new_expressions(arguments, Vec::new())
                .map_or_else(|| Arc::clone(call), Arc::new);
        }
        if is_changed {
            return Ok(Some(Arc::new(aggregate.with_new_aggr_exprs(calls))));
        }
    }
    Ok(None)
}

#[derive(Debug, Eq)]
struct Narrow {
    /// It computes what does not fit.
    stock: PhysicalExprRef,
    operator: Operator,
    /// What brings each operand to the result's scale.
    factors: [i64; 2],
    result: DataType,
}

impl Narrow {
    fn of(expr: &PhysicalExprRef, input: &Schema) -> Option<Self> {
        let operator = match expr.downcast_ref().map(ScalarFunctionExpr::name) {
            Some("checked_add") => Operator::Plus,
            Some("checked_sub") => Operator::Minus,
            Some("checked_mul") => Operator::Multiply,
            _ => *expr.downcast_ref::<BinaryExpr>()?.op(),
        };
        let [left, right] = expr.children()[..] else { return None };
        let is_arithmetic =
            matches!(operator, Operator::Plus | Operator::Minus | Operator::Multiply);
        let scale = |own: &PhysicalExprRef| match own.data_type(input) {
            Ok(DataType::Decimal128(_, scale)) => Some(scale),
            _ => None,
        };
        let (b, a, wanted) = (scale(is_arithmetic.then_some(right)?)?, scale(left)?, scale(expr)?);
        let factor = |own: i8| {
            u32::try_from(wanted.checked_sub(own)?)
                .ok()
                .filter(|added| *added <= MOST_ADDED_PLACES)
                .map(|added| 10_i64.pow(added))
        };
        let factors = match operator {
            Operator::Multiply => (a.checked_add(b)? == wanted).then_some([1, 1])?,
            Operator::Minus => [factor(a)?, -factor(b)?],
            _ => [factor(a)?, factor(b)?],
        };
        Some(Self {
            stock: Arc::clone(expr),
            operator,
            factors,
            result: expr.data_type(input).ok()?,
        })
    }

    fn compute(&self, left: &ColumnarValue, right: &ColumnarValue) -> Option<Decimal128Array> {
        let ((a, a_nulls), (b, b_nulls)) = (narrow_values(left)?, narrow_values(right)?);
        let ([a_factor, b_factor], wide) =
            (self.factors.map(i128::from), |own: i128| i128::from(own as i64));
        let values = match self.operator {
            Operator::Multiply => combine((left, a), (right, b), |a, b| wide(a) * wide(b)),
            _ => combine((left, a), (right, b), |a, b| {
                wide(a) * wide(a_factor) + wide(b) * wide(b_factor)
            }),
        };
        Some(
            Decimal128Array::new(values?.into(), NullBuffer::union(a_nulls, b_nulls))
                .with_data_type(self.result.clone()),
        )
    }
}

fn narrow_values(operand: &ColumnarValue) -> Option<(&[i128], Option<&NullBuffer>)> {
    let (values, nulls) = match operand {
        ColumnarValue::Scalar(ScalarValue::Decimal128(Some(value), ..)) => {
            (std::slice::from_ref(value), None)
        }
        ColumnarValue::Array(array) => {
            (array.as_primitive_opt::<Decimal128Type>()?.values().as_ref(), array.nulls())
        }
        ColumnarValue::Scalar(_) => return None,
    };
    let bits = with_wide_vectors(|| {
        values.iter().fold(0, |bits, value| bits | value.wrapping_add(1 << BITS))
    });
    (bits >> (BITS + 1) == 0).then_some((values, nulls))
}

/// `None` for two scalars.
#[inline]
fn combine(
    (left, a): (&ColumnarValue, &[i128]),
    (right, b): (&ColumnarValue, &[i128]),
    apply: impl Fn(i128, i128) -> i128,
) -> Option<Vec<i128>> {
    use ColumnarValue::{Array, Scalar};
    Some(match (left, right) {
        (Array(_), Array(_)) => a.iter().zip(b).map(|(&a, &b)| apply(a, b)).collect(),
        (Array(_), Scalar(_)) => a.iter().map(|&a| apply(a, b[0])).collect(),
        (Scalar(_), Array(_)) => b.iter().map(|&b| apply(a[0], b)).collect(),
        (Scalar(_), Scalar(_)) => return None,
    })
}

impl PhysicalExpr for Narrow {
    fn data_type(&self, _: &Schema) -> Result<DataType> {
        Ok(self.result.clone())
    }

    fn nullable(&self, input: &Schema) -> Result<bool> {
        self.stock.nullable(input)
    }

    fn return_field(&self, input: &Schema) -> Result<FieldRef> {
        self.stock.return_field(input)
    }

    fn evaluate(&self, batch: &RecordBatch) -> Result<ColumnarValue> {
        let operands = self
            .children()
            .into_iter()
            .map(|own| own.evaluate(batch))
            .collect::<Result<Vec<_>>>()?;
        if let Some(values) = self.compute(&operands[0], &operands[1]) {
            return Ok(ColumnarValue::Array(Arc::new(values)));
        }
        // The operands are not computed again, or a deep sum would double its work at each level.
        let columns =
            operands.into_iter().map(|own| Ok(("operand", own.into_array(batch.num_rows())?)));
        let operands = RecordBatch::try_from_iter(columns.collect::<Result<Vec<_>>>()?)?;
        let columns = (0..2).map(|at| Arc::new(Column::new("operand", at)) as _);
        Arc::clone(&self.stock).with_new_children(columns.collect())?.evaluate(&operands)
    }

    fn children(&self) -> Vec<&PhysicalExprRef> {
        self.stock.children()
    }

    fn with_new_children(
        self: Arc<Self>,
        children: Vec<PhysicalExprRef>,
    ) -> Result<PhysicalExprRef> {
        let stock = Arc::clone(&self.stock).with_new_children(children)?;
        Ok(Arc::new(Self { stock, result: self.result.clone(), ..*self }))
    }

    fn fmt_sql(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.stock.fmt_sql(f)
    }
}

impl fmt::Display for Narrow {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        fmt::Display::fmt(&self.stock, f)
    }
}

impl PartialEq for Narrow {
    fn eq(&self, other: &Self) -> bool {
        self.stock.eq(&other.stock)
    }
}

impl Hash for Narrow {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.stock.hash(state);
    }
}

#[cfg(test)]
mod tests {
    use datafusion::physical_expr::expressions::lit;
    use rand::rngs::StdRng;
    use rand::seq::IndexedRandom;
    use rand::{Rng, SeedableRng};

    use super::*;

    #[test]
    fn random_operands_give_arrow_s_results() {
        let (random, mut narrow_cases) = (&mut StdRng::seed_from_u64(1), 0);
        for _ in 0..500 {
            let mut column = |name| {
                let (most, scale) = (
                    *[9, 1 << 40, 1 << BITS, 1 << 64].choose(random).unwrap(),
                    random.random_range(0..19),
                );
                let values = (0..8).map(|row| {
                    (row != 3).then(|| [-most, most - 1, random.random_range(-most..most)][row % 3])
                });
                (
                    name,
                    Arc::new(
                        Decimal128Array::from_iter(values)
                            .with_precision_and_scale(38, scale)
                            .unwrap(),
                    ) as _,
                )
            };
            let batch = RecordBatch::try_from_iter([column("a"), column("b")]).unwrap();
            let [left, right] = [0, 1].map(|at| match random.random_ratio(1, 4) {
                true => {
                    lit(ScalarValue::try_from_array(batch.column(at), random.random_range(0..4))
                        .unwrap())
                }
                false => Arc::new(Column::new("a", at)) as _,
            });
            let operator =
                *[Operator::Plus, Operator::Minus, Operator::Multiply].choose(random).unwrap();
            let stock: PhysicalExprRef =
                Arc::new(BinaryExpr::new(left.clone(), operator, right.clone()));
            let own = Narrow::of(&stock, &batch.schema()).unwrap();
            narrow_cases += usize::from(
                own.compute(&left.evaluate(&batch).unwrap(), &right.evaluate(&batch).unwrap())
                    .is_some(),
            );
            let values = |expr: &dyn PhysicalExpr| {
                expr.evaluate(&batch).and_then(|own| own.into_array(8)).ok()
            };
            assert_eq!(values(&own), values(stock.as_ref()), "{stock} of {batch:?}");
        }
        assert!((100..400).contains(&narrow_cases), "{narrow_cases}");
    }
}
