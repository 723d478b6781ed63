//! An aggregate SQL function in Rust. Its state is kept serialized, since the closures may be in
//! another process.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, BinaryArray};
use arrow::compute::concat;
use arrow::datatypes::{DataType, Field, FieldRef};
use datafusion::common::{Result as Engine, ScalarValue, not_impl_err};
use datafusion::logical_expr::function::{AccumulatorArgs, StateFieldsArgs};
use datafusion::logical_expr::{Accumulator, AggregateUDF, AggregateUDFImpl, Signature};
use pelton_base::{Error, Result};
use serde::{Deserialize, Serialize};

use super::code::Code;
use super::scalar::{Head, SIGNATURE};
use super::{Arguments, Outcome, SqlValue};
use crate::steps::Data;

/// A group's closures are called when so many slices of rows or states have come.
const PENDING: usize = 64;

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(super) struct RustAggregate {
    pub head: Head,
    /// From rows to a state, from states to one, and from states to the result.
    add: Code,
    merge: Code,
    finish: Code,
}

impl RustAggregate {
    pub fn of(function: &AggregateUDF) -> Option<&Self> {
        function.inner().downcast_ref()
    }
}

fn unsendable(cause: postcard::Error) -> Error {
    Error::unsendable("an aggregate's state", cause)
}

fn read<S: Data>(bytes: &[u8]) -> Result<S> {
    postcard::from_bytes(bytes).map_err(unsendable)
}

fn write<S: Data>(state: &S) -> Result<ArrayRef> {
    Ok(Arc::new(BinaryArray::from_iter_values([postcard::to_stdvec(state).map_err(unsendable)?])))
}

fn merged<S: Data>(zero: &[u8], states: &ArrayRef, merge: impl Fn(S, S) -> S) -> Result<S> {
    let states = states.as_binary::<i32>().iter().flatten().map(read);
    itertools::process_results(states, |states| states.reduce(merge))?
        .map_or_else(|| read(zero), Ok)
}

pub(crate) fn rust_aggregate<S: Data, A: Arguments, R: Outcome>(
    name: &str,
    zero: S,
    add: impl Fn(S, A) -> S + Copy + Send + 'static,
    merge: impl Fn(S, S) -> S + Copy + Send + 'static,
    finish: impl Fn(S) -> R + Copy + Send + 'static,
) -> Result<AggregateUDF> {
    let zero = postcard::to_stdvec(&zero).map_err(unsendable)?;
    let function = RustAggregate {
        head: Head::new::<A, R>(name),
        add: Code::of(zero.clone(), move |zero, columns| {
            write(&A::rows(columns).flatten().fold(read(zero)?, add))
        }),
        merge: Code::of(zero.clone(), move |zero, states| write(&merged(zero, &states[0], merge)?)),
        finish: Code::of(zero, move |zero, states| {
            let result = finish(merged(zero, &states[0], merge)?).value()?;
            Ok(R::Value::write([Some(result)].into_iter()))
        }),
    };
    Ok(function.into())
}

impl AggregateUDFImpl for RustAggregate {
    fn name(&self) -> &str {
        &self.head.name
    }

    fn signature(&self) -> &Signature {
        &SIGNATURE
    }

    fn coerce_types(&self, given: &[DataType]) -> Engine<Vec<DataType>> {
        self.head.coerce(given)
    }

    fn return_type(&self, _: &[DataType]) -> Engine<DataType> {
        Ok(self.head.result.0.clone())
    }

    fn state_fields(&self, call: StateFieldsArgs) -> Engine<Vec<FieldRef>> {
        Ok(vec![Arc::new(Field::new(format!("{}[state]", call.name), DataType::Binary, true))])
    }

    fn accumulator(&self, call: AccumulatorArgs) -> Engine<Box<dyn Accumulator>> {
        if call.is_distinct || !call.order_bys.is_empty() {
            return not_impl_err!("DISTINCT or ORDER BY in the aggregate {}", self.head.name);
        }
        Ok(Box::new(Group { function: self.clone(), rows: Vec::new(), states: Vec::new() }))
    }
}

#[derive(Debug)]
struct Group {
    function: RustAggregate,
    rows: Vec<Vec<ArrayRef>>,
    states: Vec<ScalarValue>,
}

impl Group {
    fn call(&self, code: &Code, columns: &[ArrayRef]) -> Engine<ScalarValue> {
        ScalarValue::try_from_array(&code.call(self.function.head.program.as_deref(), columns)?, 0)
    }

    /// The states that stand for all its rows so far.
    fn states(&mut self) -> Engine<[ArrayRef; 1]> {
        if let Some(width) = self.rows.first().map(Vec::len) {
            let column =
                |at: usize| concat(&Vec::from_iter(self.rows.iter().map(|row| row[at].as_ref())));
            let columns = (0..width).map(column).collect::<Result<Vec<_>, _>>()?;
            self.states.push(self.call(&self.function.add, &columns)?);
            self.rows.clear();
        }
        let none = ScalarValue::Binary(None);
        Ok([ScalarValue::iter_to_array(self.states.iter().cloned().chain([none]))?])
    }

    fn shrink(&mut self) -> Engine<()> {
        let states = self.states()?;
        if self.states.len() != 1 {
            self.states = vec![self.call(&self.function.merge, &states)?];
        }
        Ok(())
    }

    fn shrink_if_due(&mut self) -> Engine<()> {
        if self.rows.len() + self.states.len() >= PENDING { self.shrink() } else { Ok(()) }
    }
}

impl Accumulator for Group {
    fn update_batch(&mut self, columns: &[ArrayRef]) -> Engine<()> {
        // A slice would keep the whole batch alive.
        let copy = |column: &ArrayRef| match column.as_string_view_opt() {
            Some(text) => Ok(Arc::new(text.gc()) as ArrayRef),
            None => concat(&[column.as_ref(), column.slice(0, 0).as_ref()]),
        };
        self.rows.push(columns.iter().map(copy).collect::<Result<_, _>>()?);
        self.shrink_if_due()
    }

    fn merge_batch(&mut self, states: &[ArrayRef]) -> Engine<()> {
        let states = states[0].as_binary::<i32>().iter().flatten();
        self.states.extend(states.map(|state| ScalarValue::Binary(Some(state.into()))));
        self.shrink_if_due()
    }

    fn state(&mut self) -> Engine<Vec<ScalarValue>> {
        self.shrink().map(|()| self.states.clone())
    }

    fn evaluate(&mut self) -> Engine<ScalarValue> {
        self.shrink_if_due()?;
        let states = self.states()?;
        self.call(&self.function.finish, &states)
    }

    fn size(&self) -> usize {
        let rows: usize =
            self.rows.iter().flatten().map(|column| column.get_array_memory_size()).sum();
        size_of::<Self>() + rows + ScalarValue::size_of_vec(&self.states)
    }
}
