//! Spark's functions that take lambdas. `spark_NAME` is each one's name in a plan.

use std::sync::{Arc, LazyLock};

use arrow::array::{
    Array, ArrayRef, AsArray, BooleanArray, Int32Array, ListArray, MapArray, StructArray,
    UInt32Array, new_null_array,
};
use arrow::buffer::{NullBuffer, OffsetBuffer};
use arrow::compute::{cast, concat, filter, interleave, take, take_arrays};
use arrow::datatypes::{DataType, Field, FieldRef, Int32Type};
use arrow::row::{RowConverter, SortField};
use datafusion::common::{Result, exec_err, plan_datafusion_err, plan_err};
use datafusion::logical_expr::expr::HigherOrderFunction;
use datafusion::logical_expr::{
    ColumnarValue, Expr, HigherOrderFunctionArgs, HigherOrderReturnFieldArgs, HigherOrderSignature,
    HigherOrderUDF, HigherOrderUDFImpl, LambdaArgument, LambdaParametersProgress, ValueOrLambda,
    Volatility, lambda,
};
use itertools::Itertools;

use super::text::{as_lists, item_type};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
enum Kind {
    Aggregate,
    Exists,
    Filter,
    ForAll,
    MapFilter,
    MapZip,
    Sort,
    Transform,
    TransformKeys,
    TransformValues,
    /// Calls its lambda with its values, and gives null for the rows on which that fails.
    Try,
    Zip,
}

const NAMES: [(&str, Kind); 12] = [
    ("spark_transform", Kind::Transform),
    ("spark_aggregate", Kind::Aggregate),
    ("spark_array_sort", Kind::Sort),
    ("spark_exists", Kind::Exists),
    ("spark_filter", Kind::Filter),
    ("spark_forall", Kind::ForAll),
    ("spark_map_filter", Kind::MapFilter),
    ("spark_map_zip_with", Kind::MapZip),
    ("spark_transform_keys", Kind::TransformKeys),
    ("spark_transform_values", Kind::TransformValues),
    ("spark_try", Kind::Try),
    ("spark_zip_with", Kind::Zip),
];

static FUNCTIONS: LazyLock<[Arc<HigherOrderUDF>; 12]> = LazyLock::new(|| {
    let signature = HigherOrderSignature::variadic_any(Volatility::Immutable);
    NAMES.map(|(name, kind)| {
        Arc::new(HigherOrderUDF::new_from_impl(WithLambdas {
            name,
            kind,
            signature: signature.clone(),
        }))
    })
});

pub fn with_lambdas(name: &str) -> Option<Arc<HigherOrderUDF>> {
    FUNCTIONS.iter().find(|own| own.name() == name).cloned()
}

/// The list of a value for each item of another.
pub fn each_item(list: Expr, parameter: &str, value: Expr) -> Expr {
    Expr::HigherOrderFunction(HigherOrderFunction::new(
        Arc::clone(&FUNCTIONS[0]),
        vec![list, lambda([parameter], value)],
    ))
}

pub(super) fn map_type(key: DataType, value: DataType) -> DataType {
    let fields = vec![Field::new("key", key, false), Field::new("value", value, true)];
    DataType::Map(Field::new_struct("entries", fields, false).into(), false)
}

/// The type of a list's items, or those of a map's keys and values.
fn part_types(kind: &DataType) -> Vec<DataType> {
    match kind {
        DataType::Map(entry, _) if let DataType::Struct(fields) = entry.data_type() => {
            fields.iter().map(|own| own.data_type().clone()).collect()
        }
        other => Vec::from_iter(item_type(other).cloned()),
    }
}

#[derive(Debug, PartialEq, Eq, Hash)]
struct WithLambdas {
    name: &'static str,
    kind: Kind,
    signature: HigherOrderSignature,
}

impl WithLambdas {
    /// The types of each lambda's parameters.
    fn parameters(&self, values: &[DataType], lambdas: usize) -> Option<Vec<Vec<DataType>>> {
        let parts = Vec::from_iter(values.iter().map(part_types));
        let all = match (self.kind, &Vec::from_iter(parts.iter().map(Vec::as_slice))[..]) {
            (Kind::Try, _) => vec![values.to_vec()],
            (Kind::Transform | Kind::Filter, [[item]]) => vec![vec![item.clone(), DataType::Int32]],
            (Kind::Exists | Kind::ForAll, [[item]]) => vec![vec![item.clone()]],
            (Kind::Sort, [[item]]) => vec![vec![item.clone(); 2]],
            (Kind::Zip, [[a], [b]]) => vec![vec![a.clone(), b.clone()]],
            (Kind::MapFilter | Kind::TransformKeys | Kind::TransformValues, [entry @ [_, _]]) => {
                vec![entry.to_vec()]
            }
            (Kind::MapZip, [[key, a], [other, b]])
                if !would_round(other, key)
                    && (other.is_string() == key.is_string()
                        || key.is_null()
                        || other.is_null()) =>
            {
                vec![vec![key.clone(), a.clone(), b.clone()]]
            }
            (Kind::Aggregate, [[item], _]) => {
                [vec![values[1].clone(), item.clone()], vec![values[1].clone()]]
                    .into_iter()
                    .take(lambdas.max(1))
                    .collect()
            }
            _ => return None,
        };
        (all.len() == lambdas).then_some(all)
    }
}

fn split<V: Clone, L: Clone>(all: &[ValueOrLambda<V, L>]) -> (Vec<V>, Vec<L>) {
    all.iter().cloned().partition_map(|own| match own {
        ValueOrLambda::Value(value) => itertools::Either::Left(value),
        ValueOrLambda::Lambda(lambda) => itertools::Either::Right(lambda),
    })
}

fn types_of(fields: &[FieldRef]) -> Vec<DataType> {
    fields.iter().map(|own| own.data_type().clone()).collect()
}

impl HigherOrderUDFImpl for WithLambdas {
    fn name(&self) -> &str {
        self.name
    }

    fn signature(&self) -> &HigherOrderSignature {
        &self.signature
    }

    fn lambda_parameters(
        &self,
        _: usize,
        fields: &[ValueOrLambda<FieldRef, Option<FieldRef>>],
    ) -> Result<LambdaParametersProgress> {
        let (values, lambdas) = split(fields);
        let misfit = || {
            plan_datafusion_err!(
                "the function '{}' does not take these arguments",
                &self.name["spark_".len()..]
            )
        };
        let all = self.parameters(&types_of(&values), lambdas.len()).ok_or_else(misfit)?;
        let fields = |types: Vec<DataType>| {
            types.into_iter().map(|own| Field::new("", own, true).into()).collect()
        };
        Ok(LambdaParametersProgress::Complete(all.into_iter().map(fields).collect()))
    }

    fn return_field_from_args(&self, call: HigherOrderReturnFieldArgs) -> Result<FieldRef> {
        let (values, lambdas) = split(call.arg_fields);
        let (values, results) = (types_of(&values), types_of(&lambdas));
        let (Some(first), Some(result)) = (values.first(), results.last().cloned()) else {
            return plan_err!("{} takes a value and a lambda", self.name);
        };
        let part = |at: usize| part_types(first).get(at).cloned().unwrap_or(DataType::Null);
        let kind = match self.kind {
            Kind::Aggregate if results.len() == 1 => values.last().cloned().unwrap_or(result),
            Kind::Aggregate | Kind::Try => result,
            Kind::Exists | Kind::ForAll => DataType::Boolean,
            Kind::Sort if !result.is_integer() && !result.is_null() => {
                return plan_err!("the lambda of array_sort must give an integer");
            }
            Kind::Filter | Kind::Sort => DataType::new_list(part(0), true),
            Kind::Transform | Kind::Zip => DataType::new_list(result, true),
            Kind::MapFilter => map_type(part(0), part(1)),
            Kind::TransformKeys => map_type(result, part(1)),
            Kind::TransformValues | Kind::MapZip => map_type(part(0), result),
        };
        Ok(Field::new(self.name, kind, true).into())
    }

    fn clear_null_values(&self) -> bool {
        false
    }

    fn short_circuits(&self) -> bool {
        true
    }

    fn invoke_with_args(&self, call: HigherOrderFunctionArgs) -> Result<ColumnarValue> {
        let (values, lambdas) = split(&call.args);
        let values: Vec<_> =
            values.iter().map(|own| own.to_array(call.number_rows)).try_collect()?;
        let (body, kind) = (&lambdas[0], call.return_type());
        if self.kind == Kind::Try {
            return attempt(body, &values, 0..call.number_rows as u32, kind).map(Into::into);
        }
        let items = Items::of(&values[0])?;
        let result = match self.kind {
            Kind::Aggregate => fold(&items, &values[1], &lambdas)?,
            Kind::Sort => sort(&items, body)?.into_array(kind)?,
            Kind::Zip | Kind::MapZip => {
                zip(&items, &Items::of(&values[1])?, body)?.into_array(kind)?
            }
            _ => self.over_items(items, body, kind)?,
        };
        Ok(result.into())
    }
}

impl WithLambdas {
    fn over_items(
        &self,
        mut items: Items,
        body: &LambdaArgument,
        kind: &DataType,
    ) -> Result<ArrayRef> {
        let places = Int32Array::from_iter_values(
            items.offsets.lengths().flat_map(|length| 0..length as i32),
        );
        let results = evaluate(
            body,
            &[&items.parts[..], &[Arc::new(places) as ArrayRef]].concat(),
            &items.rows(),
        )?;
        let tests = || Result::<_>::Ok(cast(&results, &DataType::Boolean)?.as_boolean().clone());
        match self.kind {
            Kind::Exists | Kind::ForAll => {
                let (tests, decisive) = (tests()?, self.kind == Kind::Exists);
                let verdict = |row: usize| {
                    let own = tests.slice(items.offsets[row] as usize, items.length(row));
                    let is_decided = own.iter().any(|own| own == Some(decisive));
                    (items.nulls.is_valid(row) && (is_decided || own.null_count() == 0))
                        .then_some(is_decided == decisive)
                };
                return Ok(Arc::new(BooleanArray::from_iter((0..items.nulls.len()).map(verdict))));
            }
            Kind::Filter | Kind::MapFilter => {
                let tests = tests()?;
                let kept = items.offsets.windows(2).map(|ends| {
                    tests.slice(ends[0] as usize, (ends[1] - ends[0]) as usize).true_count()
                });
                items.offsets = OffsetBuffer::from_lengths(kept);
                items.parts = items.parts.iter().map(|own| filter(own, &tests)).try_collect()?;
            }
            Kind::TransformValues => items.parts[1] = results,
            _ => items.parts[0] = results,
        }
        if self.kind == Kind::TransformKeys {
            let keys = comparable(&items.parts[..1])?;
            if !items
                .offsets
                .windows(2)
                .all(|ends| (ends[0]..ends[1]).map(|at| keys[0].row(at as usize)).all_unique())
            {
                return exec_err!("transform_keys has given a map one key twice");
            }
        }
        items.into_array(kind)
    }
}

/// Calls a lambda with parameters, each of which belongs to one of the batch's rows.
fn evaluate(
    body: &LambdaArgument,
    parameters: &[ArrayRef],
    rows: &UInt32Array,
) -> Result<ArrayRef> {
    let given = Vec::from_iter(parameters.iter().map(|own| move || Ok(Arc::clone(own))));
    let given = Vec::from_iter(given.iter().map(|own| own as &dyn Fn() -> Result<ArrayRef>));
    body.evaluate(&given, |captures| Ok(take_arrays(captures, rows, None)?))?.into_array(rows.len())
}

/// Finds the rows that fail by halving.
fn attempt(
    body: &LambdaArgument,
    values: &[ArrayRef],
    rows: std::ops::Range<u32>,
    kind: &DataType,
) -> Result<ArrayRef> {
    let own = Vec::from_iter(values.iter().map(|own| own.slice(rows.start as usize, rows.len())));
    match evaluate(body, &own, &UInt32Array::from_iter_values(rows.clone())) {
        Ok(results) => Ok(results),
        Err(_) if rows.len() <= 1 => Ok(new_null_array(kind, rows.len())),
        Err(_) => {
            let middle = rows.start.midpoint(rows.end);
            Ok(concat(&[
                &attempt(body, values, rows.start..middle, kind)?,
                &attempt(body, values, middle..rows.end, kind)?,
            ])?)
        }
    }
}

/// Columns in the first one's type, as bytes that are equal where the values are.
fn comparable(columns: &[ArrayRef]) -> Result<Vec<arrow::row::Rows>> {
    let kind = columns[0].data_type();
    let converter = RowConverter::new(vec![SortField::new(kind.clone())])?;
    columns.iter().map(|own| Ok(converter.convert_columns(&[cast(own, kind)?])?)).collect()
}

/// Lists or maps, with no item that is not in one of them.
struct Items {
    offsets: OffsetBuffer<i32>,
    /// The items, or the keys and the values.
    parts: Vec<ArrayRef>,
    nulls: NullBuffer,
}

impl Items {
    fn of(column: &ArrayRef) -> Result<Self> {
        let (ends, parts) = match column.as_map_opt() {
            Some(maps) => (maps.offsets().clone(), maps.entries().columns().to_vec()),
            None => as_lists(column)
                .map(|own| (own.offsets().clone(), vec![Arc::clone(own.values())]))?,
        };
        let nulls = column.logical_nulls().unwrap_or_else(|| NullBuffer::new_valid(column.len()));
        let spans = || {
            ends.windows(2)
                .zip(&nulls)
                .map(|(own, is_valid)| own[0] as u32..own[usize::from(is_valid)] as u32)
        };
        let parts = take_arrays(&parts, &UInt32Array::from_iter_values(spans().flatten()), None)?;
        Ok(Self { offsets: OffsetBuffer::from_lengths(spans().map(|own| own.len())), parts, nulls })
    }

    fn length(&self, row: usize) -> usize {
        (self.offsets[row + 1] - self.offsets[row]) as usize
    }

    fn span(&self, row: usize) -> std::ops::Range<u32> {
        self.offsets[row] as u32..self.offsets[row + 1] as u32
    }

    /// The row of each item.
    fn rows(&self) -> UInt32Array {
        UInt32Array::from_iter_values(
            self.offsets
                .lengths()
                .zip(0..)
                .flat_map(|(length, row)| std::iter::repeat_n(row, length)),
        )
    }

    fn into_array(mut self, kind: &DataType) -> Result<ArrayRef> {
        Ok(match kind {
            DataType::Map(entry, _) if let DataType::Struct(fields) = entry.data_type() => {
                if self.parts[0].logical_null_count() > 0 {
                    return exec_err!("the key of a map cannot be null");
                }
                let entries = StructArray::try_new(fields.clone(), self.parts, None)?;
                Arc::new(MapArray::try_new(
                    Arc::clone(entry),
                    self.offsets,
                    entries,
                    Some(self.nulls),
                    false,
                )?)
            }
            DataType::List(item) => Arc::new(ListArray::try_new(
                Arc::clone(item),
                self.offsets,
                self.parts.swap_remove(0),
                Some(self.nulls),
            )?),
            other => return exec_err!("{other} is no list and no map"),
        })
    }
}

fn would_round(value: &DataType, kept_as: &DataType) -> bool {
    match (value, kept_as) {
        (DataType::Decimal128(_, own), DataType::Decimal128(_, kept)) => own > kept,
        (_, DataType::Decimal128(..)) => value.is_floating(),
        _ => value.is_numeric() && kept_as.is_integer() && !value.is_integer(),
    }
}

/// Takes the first item of all lists at once, then the second, and so on.
fn fold(items: &Items, start: &ArrayRef, lambdas: &[LambdaArgument]) -> Result<ArrayRef> {
    let (mut states, mut finished) = (Arc::clone(start), Vec::new());
    let (mut rows, mut places) = (Vec::from_iter(0..start.len() as u32), vec![(0, 0); start.len()]);
    for round in 0.. {
        let goes_on = BooleanArray::from_iter(
            rows.iter().map(|row| Some(items.length(*row as usize) > round)),
        );
        let ended = rows.iter().filter(|row| items.length(**row as usize) == round);
        ended.enumerate().for_each(|(at, row)| places[*row as usize] = (finished.len(), at));
        finished.push(filter(&states, &arrow::compute::not(&goes_on)?)?);
        rows.retain(|row| items.length(*row as usize) > round);
        if rows.is_empty() {
            break;
        }
        let next = UInt32Array::from_iter_values(
            rows.iter().map(|row| items.offsets[*row as usize] as u32 + round as u32),
        );
        let given = [filter(&states, &goes_on)?, take(&items.parts[0], &next, None)?];
        states = evaluate(&lambdas[0], &given, &rows.clone().into())?;
        if would_round(states.data_type(), start.data_type()) {
            return exec_err!(
                "aggregate starts with {}, and its lambda gives {}",
                start.data_type(),
                states.data_type()
            );
        }
        states = ColumnarValue::Array(states)
            .cast_to(start.data_type(), None)?
            .into_array(rows.len())?;
    }
    let known = UInt32Array::from_iter_values(items.nulls.valid_indices().map(|row| row as u32));
    let mut results = take(
        &interleave(&Vec::from_iter(finished.iter().map(AsRef::as_ref)), &places)?,
        &known,
        None,
    )?;
    if let Some(finish) = lambdas.get(1) {
        results = evaluate(finish, &[results], &known)?;
    }
    let mut next = 0..;
    Ok(take(
        &results,
        &UInt32Array::from_iter(items.nulls.iter().map(|is_valid| is_valid.then(|| next.next())?)),
        None,
    )?)
}

/// Pairs the items of lists by position, and the values of maps by key.
fn zip(left: &Items, right: &Items, body: &LambdaArgument) -> Result<Items> {
    let is_map = left.parts.len() == 2;
    let keys = if is_map {
        comparable(&[Arc::clone(&left.parts[0]), Arc::clone(&right.parts[0])])?
    } else {
        Vec::new()
    };
    let nulls = NullBuffer::new(left.nulls.inner() & right.nulls.inner());
    let pairs_of = |row: usize| -> Vec<(Option<u32>, Option<u32>)> {
        if !nulls.is_valid(row) {
            return Vec::new();
        } else if !is_map {
            return left
                .span(row)
                .zip_longest(right.span(row))
                .map(|own| own.left_and_right())
                .collect();
        }
        let mut others = std::collections::HashMap::<_, _>::from_iter(
            right.span(row).map(|at| (keys[1].row(at as usize), at)),
        );
        let own = Vec::from_iter(
            left.span(row).map(|at| (Some(at), others.remove(&keys[0].row(at as usize)))),
        );
        own.into_iter().chain(others.into_values().sorted().map(|at| (None, Some(at)))).collect()
    };
    let pairs = Vec::from_iter((0..nulls.len()).map(pairs_of));
    let mut zipped = Items {
        offsets: OffsetBuffer::from_lengths(pairs.iter().map(Vec::len)),
        parts: Vec::new(),
        nulls,
    };
    if is_map {
        let place = |own: &(Option<u32>, Option<u32>)| {
            own.0.map_or((1, own.1.unwrap_or(0) as usize), |at| (0, at as usize))
        };
        let others = cast(&right.parts[0], left.parts[0].data_type())?;
        zipped.parts.push(interleave(
            &[&left.parts[0], &others],
            &Vec::from_iter(pairs.iter().flatten().map(place)),
        )?);
    }
    let (a, b): (Vec<_>, Vec<_>) = pairs.into_iter().flatten().unzip();
    let values = [(left, a), (right, b)].map(|(side, places)| {
        take(&side.parts[usize::from(is_map)], &UInt32Array::from(places), None)
    });
    let given =
        zipped.parts.iter().cloned().map(Ok).chain(values).collect::<Result<Vec<_>, _>>()?;
    zipped.parts.push(evaluate(body, &given, &zipped.rows())?);
    Ok(zipped)
}

/// A stable quicksort of all lists at once. Each round compares every item with its part's pivot.
fn sort(items: &Items, body: &LambdaArgument) -> Result<Items> {
    let (mut order, rows) = (Vec::from_iter(0..items.parts[0].len() as u32), items.rows());
    let mut parts = Vec::from_iter(
        (0..items.nulls.len())
            .map(|row| items.span(row))
            .map(|own| own.start as usize..own.end as usize),
    );
    loop {
        parts.retain(|part| part.len() > 1);
        if parts.is_empty() {
            let sorted = take(&items.parts[0], &UInt32Array::from(order), None)?;
            return Ok(Items {
                offsets: items.offsets.clone(),
                parts: vec![sorted],
                nulls: items.nulls.clone(),
            });
        }
        let pivot = |part: &std::ops::Range<usize>| order[part.start.midpoint(part.end)];
        let own = UInt32Array::from_iter_values(
            parts.iter().flat_map(|part| order[part.clone()].to_vec()),
        );
        let pivots = UInt32Array::from_iter_values(
            parts.iter().flat_map(|part| std::iter::repeat_n(pivot(part), part.len())),
        );
        let given = [take(&items.parts[0], &own, None)?, take(&items.parts[0], &pivots, None)?];
        let signs = cast(
            &evaluate(body, &given, take(&rows, &own, None)?.as_primitive())?,
            &DataType::Int32,
        )?;
        if signs.null_count() > 0 {
            return exec_err!("the lambda of array_sort has given null");
        }
        let compared = signs
            .as_primitive::<Int32Type>()
            .values()
            .iter()
            .zip(own.values())
            .zip(pivots.values());
        let mut compared = compared
            .map(|((sign, own), pivot)| (if own == pivot { 0 } else { sign.signum() }, *own));
        for part in std::mem::take(&mut parts) {
            let own =
                Vec::from_iter(compared.by_ref().take(part.len()).sorted_by_key(|(sign, _)| *sign));
            order[part.clone()].iter_mut().zip(&own).for_each(|(place, (_, item))| *place = *item);
            let [less, greater] =
                [-1, 1].map(|wanted| own.iter().filter(|(sign, _)| *sign == wanted).count());
            parts.extend([part.start..part.start + less, part.end - greater..part.end]);
        }
    }
}
