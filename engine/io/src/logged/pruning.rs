//! What a log's statistics say of a table: which files a filter can pass, and what they hold in all.

use std::collections::HashSet;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, BooleanArray, UInt64Array, new_empty_array};
use arrow::compute::{is_null, sum};
use arrow::datatypes::{DataType, Field, Schema, SchemaRef, UInt64Type};
use datafusion::catalog::Session;
use datafusion::common::pruning::PruningStatistics;
use datafusion::common::stats::Precision;
use datafusion::common::{Column, ColumnStatistics, DFSchema, Result, ScalarValue, Statistics};
use datafusion::functions_aggregate::min_max::{MaxAccumulator, MinAccumulator};
use datafusion::logical_expr::utils::conjunction;
use datafusion::logical_expr::{Accumulator, Expr};
use datafusion::physical_optimizer::pruning::PruningPredicateBuilder;
use pelton_base::batch_of;

use super::mapping::readable;
use super::{Bounds, Contents};

/// A version's files, by column.
#[derive(Debug)]
pub(super) struct FileIndex {
    pub schema: SchemaRef,
    /// The columns in which each file has one value, which is both of its bounds.
    pub keys: Vec<usize>,
    bounds: Vec<Option<Bounds>>,
    rows: ArrayRef,
    /// Of each column in all files. Deleted rows may have set them.
    pub estimates: Vec<ColumnStatistics>,
}

impl FileIndex {
    pub fn new(contents: &Contents) -> Result<Self> {
        let fields = Vec::from_iter(contents.columns.iter().map(|field| readable(field)));
        let (files, mut bounds, mut keys) = (&contents.files, contents.bounds.clone(), Vec::new());
        let rows = UInt64Array::from_iter(files.iter().map(|file| file.rows));
        for field in contents.partitioning.iter().filter(|own| own.is_column(own.column)) {
            let constants = files.iter().map(|file| file.constant(field.column).cloned());
            let values = match constants.collect::<Option<Vec<_>>>() {
                Some(none) if none.is_empty() => new_empty_array(fields[field.column].data_type()),
                Some(constants) => ScalarValue::iter_to_array(constants)?,
                None => continue,
            };
            let are_null = is_null(&values)?;
            let nulls = are_null
                .values()
                .iter()
                .zip(&rows)
                .map(|(all, rows)| if all { rows } else { Some(0) });
            let nulls = Arc::new(UInt64Array::from_iter(nulls));
            bounds[field.column] = Some(Bounds { min: Arc::clone(&values), max: values, nulls });
            keys.extend((!keys.contains(&field.column)).then_some(field.column));
        }
        let estimates =
            bounds.iter().map(|own| own.as_ref().and_then(estimate).unwrap_or_default());
        let (schema, estimates) = (Arc::new(Schema::new(fields)), estimates.collect());
        Ok(Self { schema, keys, bounds, rows: Arc::new(rows), estimates })
    }

    /// For each file, whether it may hold a row that passes. `of_keys` are decided exactly.
    pub fn passing(
        &self,
        of_keys: Vec<Expr>,
        others: Vec<Expr>,
        state: &dyn Session,
    ) -> Result<Vec<bool>> {
        let mut passing =
            self.by_bounds(others, state).unwrap_or_else(|| vec![true; self.rows.len()]);
        if let Some(filter) = conjunction(of_keys) {
            let fields =
                self.keys.iter().map(|&key| self.schema.field(key).clone().with_nullable(true));
            let schema = Arc::new(Schema::new(Vec::<Field>::from_iter(fields)));
            let values = self
                .keys
                .iter()
                .filter_map(|&key| Some(Arc::clone(&self.bounds[key].as_ref()?.min)));
            let values = batch_of(&schema, values.collect(), passing.len())?;
            let filter = state.create_physical_expr(filter, &DFSchema::try_from(schema)?)?;
            let verdicts = filter
                .evaluate(&values)?
                .cast_to(&DataType::Boolean, None)?
                .into_array(passing.len())?;
            for (passes, verdict) in passing.iter_mut().zip(verdicts.as_boolean()) {
                *passes &= verdict == Some(true);
            }
        }
        Ok(passing)
    }

    fn by_bounds(&self, filters: Vec<Expr>, state: &dyn Session) -> Option<Vec<bool>> {
        let schema = DFSchema::try_from(Arc::clone(&self.schema)).ok()?;
        let filter = state.create_physical_expr(conjunction(filters)?, &schema).ok()?;
        let test = PruningPredicateBuilder::new().with_file_schema(Arc::clone(&self.schema));
        test.try_build(filter).ok()?.prune(self).ok()
    }

    fn bounds_of(&self, column: &Column) -> Option<&Bounds> {
        self.bounds[self.schema.index_of(&column.name).ok()?].as_ref()
    }

    /// Of some files, in these columns. One past the table's own is the number of the file.
    pub fn statistics(
        &self,
        contents: &Contents,
        files: &[usize],
        columns: &[usize],
    ) -> Statistics {
        let files = || files.iter().map(|&at| &contents.files[at]);
        let bytes = files().map(|file| file.size as usize).fold(0, usize::saturating_add);
        let total = |rows: fn(&super::DataFile) -> Option<u64>| {
            files().try_fold(0_usize, |sum, file| sum.checked_add(rows(file)? as usize))
        };
        let num_rows = match (total(|file| file.live_rows()), total(|file| file.rows)) {
            (Some(rows), _) => Precision::Exact(rows),
            (None, stored) => stored.map_or(Precision::Absent, Precision::Inexact),
        };
        let columns = columns.iter().map(|&at| self.estimates.get(at).cloned().unwrap_or_default());
        let total_byte_size = Precision::Inexact(bytes);
        Statistics { num_rows, total_byte_size, column_statistics: columns.collect() }
    }
}

fn estimate(Bounds { min, max, nulls }: &Bounds) -> Option<ColumnStatistics> {
    let extreme = |mut so_far: Box<dyn Accumulator>, values: &ArrayRef| {
        so_far.update_batch(std::slice::from_ref(values)).ok()?;
        so_far.evaluate().ok().filter(|value| !value.is_null()).map(Precision::Inexact)
    };
    let least = extreme(Box::new(MinAccumulator::try_new(min.data_type()).ok()?), min);
    let greatest = extreme(Box::new(MaxAccumulator::try_new(max.data_type()).ok()?), max);
    let nulls = sum(nulls.as_primitive::<UInt64Type>()).map(|all| Precision::Inexact(all as usize));
    Some(
        ColumnStatistics::new_unknown()
            .with_min_value(least.unwrap_or_default())
            .with_max_value(greatest.unwrap_or_default())
            .with_null_count(nulls.unwrap_or_default()),
    )
}

impl PruningStatistics for FileIndex {
    fn min_values(&self, column: &Column) -> Option<ArrayRef> {
        Some(Arc::clone(&self.bounds_of(column)?.min))
    }

    fn max_values(&self, column: &Column) -> Option<ArrayRef> {
        Some(Arc::clone(&self.bounds_of(column)?.max))
    }

    fn num_containers(&self) -> usize {
        self.rows.len()
    }

    fn null_counts(&self, column: &Column) -> Option<ArrayRef> {
        Some(Arc::clone(&self.bounds_of(column)?.nulls))
    }

    fn row_counts(&self) -> Option<ArrayRef> {
        Some(Arc::clone(&self.rows))
    }

    fn contained(&self, _: &Column, _: &HashSet<ScalarValue>) -> Option<BooleanArray> {
        None
    }
}
