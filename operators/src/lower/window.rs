//! Window functions, in terms of the counts, reductions and values of frames.

use arrow::datatypes::DataType;
use datafusion::common::ScalarValue;
use datafusion::logical_expr::{WindowFrameBound, WindowFrameUnits};
use datafusion::physical_expr::PhysicalExprRef;
use datafusion::physical_expr::aggregate::AggregateFunctionExpr;
use datafusion::physical_expr::window::WindowExpr;
use datafusion::physical_plan::ExecutionPlanProperties;
use datafusion::physical_plan::windows::WindowUDFExpr;
use pelton_base::plans::{PhysicalPlan, WindowCall, windows_of};
use pelton_gpu::ir::Comparison::{Equal, Greater, Less};
use pelton_gpu::ir::Expr::{Column, Constant};
use pelton_gpu::ir::{self, Edge, Expr, Frame, Plan, Reducer, Window, WindowFunction};

use super::measure::{Formula, Measure};
use super::relation::{Relation, sort_key};
use super::scalar::{Scope, known, moved_by};
use super::statistics::as_float;
use super::types::{Typed, integer, ir_type};
use super::{Lowered, Lowering, refuse};

/// The calls of one window, as they are added. Until the input's width is known, their results are
/// numbered from zero.
struct Calls<'a> {
    scope: Scope<'a>,
    /// The columns of the window's input.
    inputs: Vec<Expr>,
    calls: Vec<(WindowFunction, Frame)>,
}

/// Makes a call's value of the results of the window, of which it is given the first column.
type Finish = Box<dyn Fn(usize) -> Lowered<Typed>>;

impl Lowering {
    pub(super) fn window(&mut self, node: &PhysicalPlan) -> Lowered<Relation> {
        let all = windows_of(node);
        let (partition, order) = (all[0].partition_by(), all[0].order_by());
        if all.iter().any(|call| call.partition_by() != partition || call.order_by() != order) {
            return refuse!("its calls have different windows");
        }
        let mut input = self.input(node.children()[0])?;
        if input.order.len() > partition.len() + order.len() {
            // Peers keep the order that they came in.
            input = input.sorted(None);
        }
        let input = input.packed();
        let inputs = (0..input.columns.len()).map(Column).collect();
        let mut calls = Calls { scope: self.scope(&input), inputs, calls: Vec::new() };
        let mut key = |key| calls.scope.value(key).map(|value| calls.column(value.expr));
        let partition = partition.iter().map(&mut key).collect::<Lowered<_>>()?;
        let order = order.iter().map(|own| Ok(sort_key(key(&own.expr)?, own.options)));
        let order = order.collect::<Lowered<_>>()?;
        let finishes =
            all.iter().map(|call| calls.lower(call.as_ref())).collect::<Lowered<Vec<_>>>()?;

        let Calls { inputs, calls, .. } = calls;
        let results = finishes.iter().map(|finish| finish(inputs.len()));
        let columns =
            input.columns.into_iter().map(Ok).chain(results).collect::<Lowered<Vec<_>>>()?;
        let window =
            Window { input: input.plan.project(inputs), partition, order, calls, top: None };
        self.in_order(
            Relation::new(Plan::window(window), []).project(&columns),
            node.output_ordering(),
        )
    }
}

impl Calls<'_> {
    fn column(&mut self, value: Expr) -> usize {
        self.inputs.iter().position(|known| *known == value).unwrap_or_else(|| {
            self.inputs.push(value);
            self.inputs.len() - 1
        })
    }

    fn add(&mut self, function: WindowFunction, frame: Frame) -> usize {
        self.calls.iter().position(|known| *known == (function, frame)).unwrap_or_else(|| {
            self.calls.push((function, frame));
            self.calls.len() - 1
        })
    }

    fn lower(&mut self, call: &dyn WindowExpr) -> Lowered<Finish> {
        match WindowCall::of(call) {
            WindowCall::Aggregate { function, has_filter: false } => self.aggregate(function, call),
            WindowCall::Aggregate { function, .. } => {
                refuse!("the GPU has no {} with FILTER in a window", function.fun().name())
            }
            WindowCall::BuiltIn { function, is_reversed, skips_nulls } => {
                self.function(function, if is_reversed { -1 } else { 1 }, skips_nulls, call)
            }
            WindowCall::Other => refuse!("{} is a function of the user's", call.name()),
        }
    }

    fn frame(&mut self, call: &dyn WindowExpr) -> Lowered<Frame> {
        let frame = call.get_window_frame();
        Ok(Frame(self.edge(&frame.start_bound, call)?, self.edge(&frame.end_bound, call)?))
    }

    fn edge(&mut self, bound: &WindowFrameBound, call: &dyn WindowExpr) -> Lowered<Edge> {
        let (distance, goes_back) = match bound {
            _ if bound.is_unbounded() => return Ok(Edge::Partition),
            WindowFrameBound::CurrentRow => (&ScalarValue::UInt64(Some(0)), false),
            WindowFrameBound::Preceding(distance) => (distance, true),
            WindowFrameBound::Following(distance) => (distance, false),
        };
        let steps = || match *distance {
            ScalarValue::UInt64(Some(steps)) => {
                Ok(i64::try_from(steps).unwrap_or(i64::MAX) * if goes_back { -1 } else { 1 })
            }
            _ => refuse!("the GPU has no frame of {distance} rows"),
        };
        Ok(match (call.get_window_frame().units, call.order_by()) {
            (WindowFrameUnits::Rows, _) => Edge::Rows(steps()?),
            (WindowFrameUnits::Groups, _) => Edge::Groups(steps()?),
            _ if *bound == WindowFrameBound::CurrentRow => Edge::Groups(0),
            (_, [key]) => {
                let value = self.scope.value(&key.expr)?;
                Edge::Key(self.column(moved_by(
                    value,
                    distance,
                    goes_back != key.options.descending,
                )?))
            }
            _ => return refuse!("a frame with a distance needs one key"),
        })
    }

    fn aggregate(
        &mut self,
        aggregate: &AggregateFunctionExpr,
        call: &dyn WindowExpr,
    ) -> Lowered<Finish> {
        let (measure, frame) = (Measure::of(aggregate, None, &mut self.scope)?, self.frame(call)?);
        let columns = Vec::from_iter(measure.arguments.iter().map(|own| self.column(own.clone())));
        let reduce = |reducer| WindowFunction::Reduce(ir::Measure { reducer, column: columns[0] });
        let functions = match measure.formula {
            _ if measure.is_plain() => Vec::from_iter(measure.reducers().into_iter().map(reduce)),
            Formula::Spread(statistic) if !measure.is_distinct => {
                let pairs = statistic.pairs().iter();
                let pairs = pairs.map(|&(y, x)| WindowFunction::CoMoment(columns[y], columns[x]));
                [reduce(Reducer::Count)].into_iter().chain(pairs).collect()
            }
            _ => {
                let distinct = if aggregate.is_distinct() { " of distinct values" } else { "" };
                return refuse!("the GPU has no {}{distinct} in a window", aggregate.fun().name());
            }
        };
        let places =
            Vec::from_iter(functions.into_iter().map(|function| self.add(function, frame)));
        Ok(Box::new(move |first| {
            measure.result(&Vec::from_iter(places.iter().map(|at| Column(first + at))))
        }))
    }

    fn function(
        &mut self,
        function: &WindowUDFExpr,
        direction: i64,
        skips_nulls: bool,
        call: &dyn WindowExpr,
    ) -> Lowered<Finish> {
        let (name, result) = (function.fun().name(), call.field()?.data_type().clone());
        ir_type(&result)?;
        let arguments = function.args().iter().map(|argument| self.scope.value(argument));
        let arguments = arguments.collect::<Lowered<Vec<_>>>()?;
        let number = |at: usize| match arguments.get(at) {
            None => Ok(1),
            Some(own) => match own.known_integer().filter(|_| own.data_type.is_integer()) {
                Some(number) if number.abs() < i64::MAX.into() => Ok(number as i64),
                _ => refuse!("{name} on the GPU needs a literal number"),
            },
        };
        let rows_up_to = |end| (WindowFunction::Rows, Frame(Edge::Partition, end));
        let (earlier, size) = (rows_up_to(Edge::Groups(-1)), rows_up_to(Edge::Partition));
        let mut nth = |position| {
            let column = self.column(arguments[0].expr.clone());
            WindowFunction::Nth { column, position, skips_nulls }
        };
        let only: Combine = Box::new(|[value, _]| value);
        let (parts, formula): (Vec<_>, Combine) = match name {
            "row_number" => (vec![rows_up_to(Edge::Rows(0))], only),
            "rank" => (vec![earlier], Box::new(|[earlier, _]| earlier + Constant(1))),
            "dense_rank" => (vec![(WindowFunction::DenseRank, Frame::RUNNING)], only),
            "percent_rank" => (vec![earlier, size], Box::new(percent_rank)),
            "cume_dist" => (
                vec![rows_up_to(Edge::Groups(0)), size],
                Box::new(|[a, b]| as_float(a) / as_float(b)),
            ),
            "ntile" if let tiles @ 1.. = number(0)? => {
                (vec![rows_up_to(Edge::Rows(-1)), size], Box::new(move |own| ntile(own, tiles)))
            }
            "first_value" => (vec![(nth(1), self.frame(call)?)], only),
            "last_value" => (vec![(nth(-1), self.frame(call)?)], only),
            "nth_value" if number(1)? != 0 => {
                (vec![(nth(number(1)? * direction), self.frame(call)?)], only)
            }
            "lag" | "lead" => {
                let steps = number(1)? * direction * if name == "lag" { -1 } else { 1 };
                let (frame, position) = match steps {
                    0 if skips_nulls => {
                        return refuse!("the GPU has no {name} by 0 that skips nulls");
                    }
                    ..0 if skips_nulls => (Frame(Edge::Partition, Edge::Rows(-1)), steps),
                    _ if skips_nulls => (Frame(Edge::Rows(1), Edge::Partition), steps),
                    _ => (Frame(Edge::Rows(steps), Edge::Rows(steps)), 1),
                };
                let value = (nth(position), frame);
                match arguments.get(2) {
                    Some(default) if !matches!(default.expr, Expr::Null(_)) => {
                        let default =
                            Typed::literal(&literal_as(&function.args()[2], &result)?)?.expr;
                        let formula = move |[value, rows]: [Expr; 2]| {
                            let is_missing = if skips_nulls {
                                value.clone().is_null()
                            } else {
                                rows.compare(Equal, Constant(0))
                            };
                            default.clone().when(is_missing, value)
                        };
                        (vec![value, (WindowFunction::Rows, frame)], Box::new(formula))
                    }
                    _ => (vec![value], only),
                }
            }
            _ => return refuse!("the GPU has no such call of {name}"),
        };
        let places =
            [parts[0], parts[parts.len() - 1]].map(|(function, frame)| self.add(function, frame));
        Ok(Box::new(move |first| {
            Ok(Typed::new(formula(places.map(|at| Column(first + at))), &result))
        }))
    }
}

/// Makes a value of the results of one or two calls.
type Combine = Box<dyn Fn([Expr; 2]) -> Expr>;

fn literal_as(expr: &PhysicalExprRef, to: &DataType) -> Lowered<ScalarValue> {
    match known(expr) {
        Some(value) => Ok(value.cast_to(to)?),
        None => refuse!("the default of lag or lead must be a literal"),
    }
}

fn percent_rank([earlier, size]: [Expr; 2]) -> Expr {
    let others = size - Constant(1);
    let is_among_others = others.clone().compare(Greater, Constant(0));
    (as_float(earlier) / as_float(others)).when(is_among_others, Expr::float64(0.0))
}

/// The first tiles take one row more than the rest.
fn ntile([before, size]: [Expr; 2], tiles: i64) -> Expr {
    let (small, large_tiles) = (size.clone() / integer(tiles.into()), size % integer(tiles.into()));
    let large = small.clone() + Constant(1);
    let is_in_large = before.clone().compare(Less, large_tiles.clone() * large.clone());
    (before.clone() / large).when(is_in_large, (before - large_tiles) / small) + Constant(1)
}
