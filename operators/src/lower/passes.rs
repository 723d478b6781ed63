//! Groups rows for any measures.
//!
//! The device's groups only count, add and keep extremes. A measure that needs distinct values, a mean
//! or an order first gets a pass of its own over the input, and the passes are joined by their keys.

use std::sync::Arc;

use arrow::compute::SortOptions;
use pelton_gpu::ir::Comparison::Equal;
use pelton_gpu::ir::Expr::{Column, Constant};
use pelton_gpu::ir::{
    self, Expr, Frame, Join, JoinKind, Plan, Reducer, SortKey, Window, WindowFunction,
};

use super::measure::{Formula, Measure};
use super::relation::sort_key;
use super::statistics::{self, as_float};

/// Its columns are the keys, and then those of each measure.
pub(super) struct Groups {
    pub plan: Arc<Plan>,
    /// How many columns each measure has.
    pub widths: Vec<usize>,
}

pub(super) fn columns(positions: std::ops::Range<usize>) -> Vec<Expr> {
    positions.map(Column).collect()
}

/// Puts each row of `rows` behind the one of `groups` that has the same first columns.
fn beside(groups: Arc<Plan>, rows: Arc<Plan>, keys: usize) -> Arc<Plan> {
    Plan::join(Join {
        build: groups,
        probe: rows,
        keys: (0..keys).map(|key| (key, key)).collect(),
        nulls_match: true,
        residual: None,
        kind: JoinKind::Pairs { keep_build: false, keep_probe: false },
    })
}

fn share_a_pass(a: &Measure, b: &Measure) -> bool {
    use Formula::*;
    let has_same_values = a.arguments == b.arguments && a.is_distinct == b.is_distinct;
    match (&a.formula, &b.formula) {
        _ if a.is_plain() && b.is_plain() => true,
        (First(a), First(b)) => a == b,
        (Percentile { descending: a, .. }, Percentile { descending: b, .. }) => {
            a == b && has_same_values
        }
        (Single(_) | Mean, Single(_) | Mean) | (Spread(_), Spread(_)) => has_same_values,
        (ApproxDistinct, ApproxDistinct) => has_same_values,
        _ => false,
    }
}

pub(super) fn group(input: &Arc<Plan>, keys: &[Expr], measures: &[Measure]) -> Groups {
    let mut plan: Option<Arc<Plan>> = None;
    let mut places = vec![None; measures.len()];
    while let Some(next) = places.iter().position(Option::is_none) {
        let joins = |&at: &usize| at == next || share_a_pass(&measures[at], &measures[next]);
        let together = Vec::from_iter((next..measures.len()).filter(joins));
        let pass = run_pass(input, keys, &Vec::from_iter(together.iter().map(|&at| &measures[at])));
        let mut column = plan.as_ref().map_or(0, |plan| plan.types.len()) + keys.len();
        for (at, width) in together.into_iter().zip(pass.widths) {
            places[at] = Some(column..column + width);
            column += width;
        }
        plan = Some(match plan {
            Some(earlier) => beside(earlier, pass.plan, keys.len()),
            None => pass.plan,
        });
    }
    let plan = plan.unwrap_or_else(|| Arc::clone(input).aggregate(keys.to_vec(), Vec::new()));
    let widths = places.iter().flatten().map(ExactSizeIterator::len).collect();
    Groups {
        plan: plan.select((0..keys.len()).chain(places.into_iter().flatten().flatten())),
        widths,
    }
}

/// Groups by `keys`, with these reductions for each measure.
fn reduce(rows: Arc<Plan>, keys: Vec<Expr>, each: Vec<Vec<(Reducer, Expr)>>) -> Groups {
    let widths = each.iter().map(Vec::len).collect();
    Groups { plan: rows.aggregate(keys, each.concat()), widths }
}

fn run_pass(input: &Arc<Plan>, keys: &[Expr], measures: &[&Measure]) -> Groups {
    let (first, input, width) = (measures[0], Arc::clone(input), keys.len());
    let plainly = |value: &dyn Fn(&Measure) -> Expr| {
        let of = |own: &&Measure| own.reducers().into_iter().map(|how| (how, value(own))).collect();
        measures.iter().map(of).collect()
    };
    let with_arguments = || [keys, &first.arguments].concat();
    let values = |input: Arc<Plan>| match first.is_distinct {
        true => input.aggregate(with_arguments(), Vec::new()),
        false => input.project(with_arguments()),
    };
    match &first.formula {
        _ if first.is_plain() => {
            reduce(input, keys.to_vec(), plainly(&|own| own.arguments[0].clone()))
        }
        Formula::Single(_) | Formula::Mean => {
            reduce(values(input), columns(0..width), plainly(&|_| Column(width)))
        }
        Formula::Spread(_) => spreads(values(input), width, measures),
        Formula::Percentile { descending, .. } => {
            percentiles(values(input), width, *descending, measures)
        }
        Formula::First(order) => firsts(input, keys, order, measures),
        Formula::ApproxDistinct => {
            let (register, rank) = statistics::sketch_entry(first.arguments[0].clone());
            let sketches =
                input.aggregate([keys, &[register]].concat(), vec![(Reducer::Max, rank)]);
            let weight = statistics::sketch_weight(Column(width + 1));
            let each = vec![(Reducer::Sum, weight), (Reducer::Count, Column(width + 1))];
            reduce(sketches, columns(0..width), vec![each; measures.len()])
        }
    }
}

/// Gives each measure the count, and then its co-moments. The variables follow the keys in `rows`.
fn spreads(rows: Arc<Plan>, keys: usize, measures: &[&Measure]) -> Groups {
    let (width, variables) = (rows.types.len(), rows.types.len() - keys);
    let count_and_sums = |values: &[Expr]| {
        let sums = values.iter().map(|value| (Reducer::Sum, value.clone()));
        Vec::from_iter([(Reducer::Count, values[0].clone())].into_iter().chain(sums))
    };
    let totals =
        Arc::clone(&rows).aggregate(columns(0..keys), count_and_sums(&columns(keys..width)));
    let means = (keys..width).map(|at| Column(at + 1) / as_float(Column(keys)));
    let rows =
        beside(totals.project(columns(0..keys).into_iter().chain(means).collect()), rows, keys);

    let deviations = Vec::from_iter((keys..width).map(|at| Column(width + at) - Column(at)));
    let mut reductions = count_and_sums(&deviations);
    let (mut results, mut widths) = (columns(0..keys), Vec::new());
    for measure in measures {
        let Formula::Spread(statistic) = measure.formula else { continue };
        results.push(Column(keys));
        for &(y, x) in statistic.pairs() {
            let sums = [y, x].map(|at| Column(keys + 1 + at.min(variables - 1)));
            results.push(statistics::co_moment(
                Column(keys + reductions.len()),
                sums,
                Column(keys),
            ));
            reductions.push((Reducer::Sum, deviations[y].clone() * deviations[x].clone()));
        }
        widths.push(1 + statistic.pairs().len());
    }
    Groups { plan: rows.aggregate(columns(0..keys), reductions).project(results), widths }
}

/// Numbers the rows of each group from one, in a column after those of `rows`.
fn numbered(rows: Arc<Plan>, keys: usize, order: Vec<SortKey>) -> Window {
    let calls = vec![(WindowFunction::Rows, Frame::RUNNING)];
    Window { input: rows, partition: (0..keys).collect(), order, calls, top: None }
}

/// Gives each measure the values before and after its place, and the count.
fn percentiles(rows: Arc<Plan>, keys: usize, descending: bool, measures: &[&Measure]) -> Groups {
    let null = Expr::Null(rows.types[keys]);
    let mut window =
        numbered(rows, keys, vec![SortKey { column: keys, descending, nulls_first: false }]);
    let count = ir::Measure { reducer: Reducer::Count, column: keys };
    window.calls.push((WindowFunction::Reduce(count), Frame::WHOLE));
    let [value, number, count] = [0, 1, 2].map(|offset| Column(keys + offset));
    let places = measures.iter().map(|measure| match measure.formula {
        Formula::Percentile { share: Some(share), .. } => {
            let (place, _) = statistics::percentile_place(share, count.clone());
            [1, 2]
                .map(|past| as_float(number.clone() - Constant(past)).compare(Equal, place.clone()))
        }
        _ => [1, 2].map(|more| {
            number.clone().compare(Equal, (count.clone() + Constant(more)) / Constant(2))
        }),
    });
    let places = Vec::from_iter(places);
    // A group with no values keeps its first row.
    let is_first = number.clone().compare(Equal, Constant(1));
    let is_needed = places.iter().flatten().cloned().fold(is_first, |any, own| any | own);
    let each = places.into_iter().map(|places| {
        let values = places.map(|is_there| value.clone().when(is_there, null.clone()));
        values.into_iter().chain([count.clone()]).map(|own| (Reducer::Max, own)).collect()
    });
    reduce(Plan::window(window).filter(is_needed), columns(0..keys), each.collect())
}

fn firsts(
    input: Arc<Plan>,
    keys: &[Expr],
    order: &[(Expr, SortOptions)],
    measures: &[&Measure],
) -> Groups {
    let values = measures.iter().map(|measure| &measure.arguments[0]);
    let all = keys.iter().chain(values).chain(order.iter().map(|(key, _)| key));
    let (rows, shown) = (input.project(all.cloned().collect()), keys.len() + measures.len());
    let is_first = Column(rows.types.len()).compare(Equal, Constant(1));
    let order = order.iter().zip(shown..).map(|((_, options), column)| sort_key(column, *options));
    let window = Window { top: Some(Constant(1)), ..numbered(rows, keys.len(), order.collect()) };
    let rows = Plan::window(window).filter(is_first);
    if keys.is_empty() {
        // There is a row even if the input has none.
        return reduce(
            rows,
            Vec::new(),
            (0..shown).map(|at| vec![(Reducer::Max, Column(at))]).collect(),
        );
    }
    Groups { plan: rows.select(0..shown), widths: vec![1; measures.len()] }
}
