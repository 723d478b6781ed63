//! One call of a window, and its value for each row.

use std::cmp::Ordering;
use std::ops::Range;
use std::sync::Arc;

use arrow::array::{
    Array, ArrayRef, BooleanArray, Int64Array, UInt32Array, UInt64Array, make_comparator,
};
use arrow::compute::kernels::zip::zip;
use arrow::compute::{SortOptions, concat, take};
use arrow::datatypes::DataType;
use datafusion::common::{Result, ScalarValue};
use datafusion::logical_expr::EmitTo;
use datafusion::physical_expr::PhysicalExprRef;
use datafusion::physical_expr::aggregate::AggregateFunctionExpr;
use datafusion::physical_expr::expressions::Literal;
use datafusion::physical_expr::window::WindowExpr;
use pelton_base::plans::{WindowCall, is_built_in};

use super::frames::{Edge, Frame, Layout};
use super::sums::{counts, sums};

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Ranking {
    RowNumber,
    Rank,
    DenseRank,
}

enum Function {
    Rank(Ranking),
    /// The value of a frame's first or last row, or else the default.
    Value {
        is_last: bool,
        frame: Frame,
        default: Option<ScalarValue>,
    },
    Count(Frame),
    Sum(Frame),
    /// Over frames that begin with their group. It gives the value that compares so with the others.
    Extreme(Ordering, Frame),
    /// An aggregate of each whole group.
    Total(Box<AggregateFunctionExpr>),
}

pub(crate) struct Call {
    pub stock: Arc<dyn WindowExpr>,
    /// Without one, DataFusion computes each group.
    function: Option<Function>,
}

fn literal(expr: &PhysicalExprRef) -> Option<&ScalarValue> {
    expr.downcast_ref().map(Literal::value)
}

impl Function {
    fn of(call: &dyn WindowExpr) -> Option<Self> {
        let (frame, result) =
            (Frame::of(call.get_window_frame(), !call.order_by().is_empty()), call.field().ok()?);
        let (result, arguments) = (result.data_type(), call.expressions());
        Some(match WindowCall::of(call) {
            WindowCall::BuiltIn { function, is_reversed: false, skips_nulls: false } => {
                match function.fun().name() {
                    "row_number" => Self::Rank(Ranking::RowNumber),
                    "rank" => Self::Rank(Ranking::Rank),
                    "dense_rank" => Self::Rank(Ranking::DenseRank),
                    _ if result.is_null() || result.is_nested() => return None,
                    name @ ("first_value" | "last_value") => {
                        Self::Value { is_last: name == "last_value", frame: frame?, default: None }
                    }
                    name @ ("lag" | "lead") => {
                        let steps = match function
                            .args()
                            .get(1)
                            .map_or(Some(&ScalarValue::Int64(Some(1))), literal)?
                        {
                            ScalarValue::Int64(Some(steps)) => isize::try_from(*steps).ok()?,
                            _ => return None,
                        };
                        let edge =
                            Edge::Rows(if name == "lag" { steps.checked_neg()? } else { steps });
                        let default = match function.args().get(2) {
                            Some(default) => Some(literal(default)?.cast_to(result).ok()?),
                            None => None,
                        };
                        Self::Value { is_last: false, frame: Frame(edge, edge), default }
                    }
                    _ => return None,
                }
            }
            WindowCall::Aggregate { function, has_filter: false }
                if is_built_in(function.fun())
                    && !function.is_distinct()
                    && arguments.len() == 1 =>
            {
                let frame = frame?;
                let is_running = frame.0 == Edge::Group;
                let has_plain_order =
                    !result.is_floating() && (result.is_primitive() || result.is_string());
                match (function.fun().name(), result) {
                    ("count", _) => Self::Count(frame),
                    ("sum" | "avg" | "min" | "max", _)
                        if frame == Frame(Edge::Group, Edge::Group)
                            && function.groups_accumulator_supported()
                            && !(result.is_floating()
                                && function.fun().is_descending().is_some()) =>
                    {
                        Self::Total(function.clone().into())
                    }
                    ("sum", DataType::Int64 | DataType::Decimal128(..)) => Self::Sum(frame),
                    ("sum", DataType::Float64) if is_running => Self::Sum(frame),
                    ("min", _) if is_running && has_plain_order => {
                        Self::Extreme(Ordering::Less, frame)
                    }
                    ("max", _) if is_running && has_plain_order => {
                        Self::Extreme(Ordering::Greater, frame)
                    }
                    _ => return None,
                }
            }
            _ => return None,
        })
    }
}

impl Call {
    pub fn of(stock: &Arc<dyn WindowExpr>) -> Self {
        Self { function: Function::of(stock.as_ref()), stock: Arc::clone(stock) }
    }

    pub fn is_own(&self) -> bool {
        self.function.is_some()
    }

    pub fn ranking(&self) -> Option<Ranking> {
        if let Some(Function::Rank(ranking)) = self.function { Some(ranking) } else { None }
    }

    pub fn evaluate(&self, layout: &Layout) -> Result<ArrayRef> {
        let result = self.stock.field()?;
        let own = self
            .function
            .as_ref()
            .map(|own| self.compute(own, layout, result.data_type()))
            .transpose()?;
        if let Some(values) = own.flatten().filter(|own| own.data_type() == result.data_type()) {
            return Ok(values);
        }
        let parts = layout
            .groups
            .iter()
            .map(|group| self.stock.evaluate(&layout.rows.slice(group.start, group.len())));
        let parts = parts.collect::<Result<Vec<_>>>()?;
        Ok(concat(&Vec::from_iter(parts.iter().map(AsRef::as_ref)))?)
    }

    fn compute(
        &self,
        function: &Function,
        layout: &Layout,
        result: &DataType,
    ) -> Result<Option<ArrayRef>> {
        let argument = || {
            self.stock.expressions()[0].evaluate(layout.rows)?.into_array(layout.rows.num_rows())
        };
        Ok(Some(match function {
            Function::Rank(ranking) => Arc::new(UInt64Array::from(ranks(*ranking, layout)?)),
            Function::Count(frame) => {
                Arc::new(Int64Array::from(counts(&argument()?, &layout.frames(*frame)?)))
            }
            Function::Sum(frame) => {
                return Ok(sums(&argument()?, &layout.groups, &layout.frames(*frame)?, result));
            }
            Function::Value { is_last, frame, default } => {
                let frames = layout.frames(*frame)?;
                let row = |frame: &Range<u32>| {
                    if *is_last { frame.clone().next_back() } else { frame.clone().next() }
                };
                let values =
                    take(&argument()?, &UInt32Array::from_iter(frames.iter().map(row)), None)?;
                match default.as_ref().filter(|own| own.data_type() == *values.data_type()) {
                    Some(default) => {
                        let is_empty =
                            BooleanArray::from(Vec::from_iter(frames.iter().map(Range::is_empty)));
                        zip(&is_empty, &default.to_scalar()?, &values)?
                    }
                    None => values,
                }
            }
            Function::Extreme(wanted, frame) => {
                let values = argument()?;
                let (compare, mut best) =
                    (make_comparator(&values, &values, SortOptions::default())?, Vec::new());
                for group in &layout.groups {
                    best.extend(group.clone().scan(None, |best: &mut Option<usize>, row| {
                        if values.is_valid(row)
                            && best.is_none_or(|best| compare(row, best) == *wanted)
                        {
                            *best = Some(row);
                        }
                        Some(best.map(|row| row as u32))
                    }));
                }
                let rows = layout
                    .frames(*frame)?
                    .into_iter()
                    .map(|mut frame| best[frame.next_back()? as usize]);
                take(&values, &UInt32Array::from_iter(rows), None)?
            }
            Function::Total(aggregate) => {
                let numbered = layout.groups.iter().enumerate();
                let groups = Vec::from_iter(
                    numbered.flat_map(|(number, rows)| std::iter::repeat_n(number, rows.len())),
                );
                let mut totals = aggregate.create_groups_accumulator()?;
                totals.update_batch(&[argument()?], &groups, None, layout.groups.len())?;
                take(
                    &totals.evaluate(EmitTo::All)?,
                    &UInt32Array::from_iter_values(groups.iter().map(|&own| own as u32)),
                    None,
                )?
            }
        }))
    }
}

fn ranks(ranking: Ranking, layout: &Layout) -> Result<Vec<u64>> {
    let mut ranks = Vec::with_capacity(layout.rows.num_rows());
    if ranking == Ranking::RowNumber {
        layout.groups.iter().for_each(|group| ranks.extend(1..group.len() as u64 + 1));
        return Ok(ranks);
    }
    let mut peers = layout.peers()?.iter().peekable();
    for group in &layout.groups {
        for (earlier, own) in
            std::iter::from_fn(|| peers.next_if(|own| own.start < group.end)).enumerate()
        {
            let before = if ranking == Ranking::Rank { own.start - group.start } else { earlier };
            ranks.resize(own.end, before as u64 + 1);
        }
    }
    Ok(ranks)
}
