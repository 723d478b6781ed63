//! Turns expressions into values over a pipeline's columns.

mod ahead;

use std::collections::HashMap;

pub(super) use self::ahead::calls_on_stored_rows;
use super::Runner;
use super::strings::{only_text, text_literal};
use crate::codegen::value::text::literal_pieces;
use crate::codegen::value::{CType, Value, hash};
use crate::column::Encoding;
use crate::error::Result;
use crate::ir::{Comparison, Expr, Function, Literal, Steps, Type};
use crate::range::Range;

/// Up to so many values of `IN` are compared one by one.
const SHORT_LIST: usize = 8;

struct Binder<'a> {
    runner: &'a Runner<'a>,
    columns: &'a [Value],
    /// By the address of their arguments, which the clones of a call share.
    calls: HashMap<*const Expr, (&'a Function, Value)>,
    /// How many rows the columns have, if no step lies before them.
    stored_rows: Option<usize>,
    /// What is true wherever the expression at hand is evaluated.
    guards: Vec<Value>,
    /// How many calls have been computed only there.
    guarded_calls: usize,
}

fn literal(literal: &Literal) -> Value {
    match literal {
        Literal::Int(number) => Value::argument(*number),
        Literal::Float32(bits) => Value::float32(f32::from_bits(*bits)),
        Literal::Float64(bits) => Value::float64(f64::from_bits(*bits)),
        Literal::Text(text) => text_literal(text),
    }
}

fn literal_or_null(value: Option<&Literal>, data_type: Type) -> Value {
    value.map_or_else(|| Value::null(data_type), literal)
}

/// The comparison that holds with its sides swapped.
fn mirrored(comparison: Comparison) -> Comparison {
    match comparison {
        Comparison::Less => Comparison::Greater,
        Comparison::LessOrEqual => Comparison::GreaterOrEqual,
        Comparison::Greater => Comparison::Less,
        Comparison::GreaterOrEqual => Comparison::LessOrEqual,
        symmetric => symmetric,
    }
}

/// Compares a coded string with a fixed one by their places in the dictionary.
fn compare_codes(coded: &Value, comparison: Comparison, fixed: &Value) -> Option<Value> {
    let Encoding::Coded(dictionary) = &coded.encoding else { return None };
    let code = match (dictionary.find(only_text(fixed)?), comparison) {
        (Ok(code), _) | (Err(code), Comparison::Less | Comparison::GreaterOrEqual) => code as i128,
        (Err(next), Comparison::LessOrEqual | Comparison::Greater) => next as i128 - 1,
        (Err(_), Comparison::Equal | Comparison::NotEqual) => -1,
    };
    Some(coded.compare(comparison, &Value::argument(code)).null_if(&fixed.is_null()))
}

impl Runner<'_> {
    /// `stored_rows` is the columns' number of rows, if no step lies before them.
    pub fn bind_all<'e>(
        &'e self,
        exprs: impl IntoIterator<Item = &'e Expr>,
        columns: &'e [Value],
        stored_rows: Option<usize>,
    ) -> Result<Vec<Value>> {
        let mut binder = Binder::new(self, columns, stored_rows);
        exprs.into_iter().map(|expr| binder.bind(expr)).collect()
    }
}

impl<'a> Binder<'a> {
    fn new(runner: &'a Runner<'a>, columns: &'a [Value], stored_rows: Option<usize>) -> Self {
        let (calls, guards) = Default::default();
        Self { runner, columns, calls, stored_rows, guards, guarded_calls: 0 }
    }

    fn bind(&mut self, expr: &'a Expr) -> Result<Value> {
        Ok(match expr {
            Expr::Column(column) => self.columns[*column].clone(),
            Expr::Literal(value) => literal(value),
            Expr::Constant(number) => Value::constant(*number),
            Expr::Null(data_type) => Value::null(*data_type),
            Expr::Parameter(index, data_type) => {
                literal_or_null(self.runner.parameters[*index].as_ref(), *data_type)
            }
            Expr::Subquery(plan) => {
                literal_or_null(self.runner.subquery_value(plan)?.as_ref(), plan.types[0])
            }
            Expr::Call(function, arguments) => {
                if let Some((known, value)) = self.calls.get(&arguments.as_ptr())
                    && *known == function
                {
                    return Ok(value.clone());
                }
                let guarded_calls = self.guarded_calls;
                let value = match expr.is_computed_ahead() {
                    true => self.compute_ahead(expr)?,
                    false => {
                        let values = self.bind_arguments(function, arguments)?;
                        self.call(function, &values)?
                    }
                };
                if self.guarded_calls == guarded_calls {
                    self.calls.insert(arguments.as_ptr(), (function, value.clone()));
                }
                value
            }
        })
    }

    fn bind_arguments(&mut self, function: &Function, arguments: &'a [Expr]) -> Result<Vec<Value>> {
        let mut values: Vec<Value> = Vec::new();
        for argument in arguments {
            let guard = match (function, &values[..]) {
                _ if self.stored_rows.is_none() => None,
                (Function::If, [condition]) => Some(condition.or_zero()),
                (Function::If, [condition, _]) | (Function::Or, [condition]) => {
                    Some(condition.or_zero().not())
                }
                (Function::And, [first]) => Some(first.not().or_zero().not()),
                _ => None,
            };
            let depth = self.guards.len();
            self.guards.extend(guard);
            values.push(self.bind(argument)?);
            self.guards.truncate(depth);
        }
        if let (Function::If, [_, yes, no]) = (function, arguments) {
            // A null fits whatever encoding the other branch has.
            for (null, at, other) in [(yes, 1, 2), (no, 2, 1)] {
                if let Expr::Null(_) = null {
                    values[at] = Value::null_of(values[other].encoding.clone());
                }
            }
        }
        Ok(values)
    }

    fn call(&self, function: &Function, values: &[Value]) -> Result<Value> {
        use Function::*;
        if let User(function) = function {
            self.runner.target.check(function)?;
        }
        if let Some(value) = Value::call(function, values) {
            return Ok(value);
        }
        let (a, b) = (&values[0], values.get(1).unwrap_or(&values[0]));
        Ok(match function {
            Compare(comparison) => self.compare(a, *comparison, b)?,
            Same => {
                let equal = self.compare(a, Comparison::Equal, b)?.or_zero();
                equal.or(&a.is_null().and(&b.is_null()))
            }
            In(list) => self.is_in(a, list)?,
            If => {
                let branches = self.runner.with_one_encoding(&values[1..])?;
                a.choose(&branches[0], &branches[1])
            }
            Slice => self.runner.decoded(a)?.slice(b, &values[2]),
            Trim { start, end } if values.len() == 1 => self.runner.decoded(a)?.trim(*start, *end),
            Trim { start, end } => {
                self.runner.decoded(a)?.trim_any(&self.runner.decoded(b)?, *start, *end)
            }
            SplitPart => self.runner.decoded(a)?.split_part(&self.runner.decoded(b)?, &values[2]),
            Capture(regex) => {
                self.runner.decoded(a)?.first_capture(&self.runner.upload(&regex.table)?)
            }
            Step(steps) => self.step(a, steps)?,
            Hash => hash(&[self.runner.decoded(a)?]).null_if(&a.is_null()),
            Like | LikeAnyCase | CharacterLength | ByteLength | Position | IsMatch(_) => {
                self.inspect_text(function, a, values.get(1))?
            }
            other => unreachable!("{other:?} has no rule"),
        })
    }

    fn compare(&self, a: &Value, comparison: Comparison, b: &Value) -> Result<Value> {
        let by_code = compare_codes(a, comparison, b);
        if let Some(result) = by_code.or_else(|| compare_codes(b, mirrored(comparison), a)) {
            return Ok(result);
        }
        Ok(match (&a.encoding, &b.encoding) {
            (Encoding::Coded(left), Encoding::Coded(right)) if left == right => {
                a.compare(comparison, b)
            }
            _ => self.runner.decoded(a)?.compare(comparison, &self.runner.decoded(b)?),
        })
    }

    fn step(&self, value: &Value, Steps { changes, values, period }: &Steps) -> Result<Value> {
        let start = Value::argument(period.start.into());
        let length = Value::argument((period.end - period.start).into());
        let repeated = value.subtract(&start).remainder(&length).add(&start);
        let folded =
            value.compare(Comparison::Less, &start).choose(value, &repeated).to(CType::Long);
        let [first, last] = [0, changes.len()].map(Value::position_argument);
        let changes = self.runner.upload(changes)?;
        // Naming it before the loop keeps its division out of that.
        let first = first.after(&folded.is_zero());
        let has_come = |at: &Value| at.look_up(&changes).compare(Comparison::LessOrEqual, &folded);
        let found = Value::bisect(&first, &last, has_come).look_up(&self.runner.upload(values)?);
        let range = values.iter().map(|&own| Range::point(own.into())).reduce(Range::union);
        Ok(found.assume(Encoding::Int(range.unwrap_or(Range::I64))).null_if(&value.is_null()))
    }

    fn is_in(&self, value: &Value, list: &[Literal]) -> Result<Value> {
        let runner = self.runner;
        let texts = list
            .iter()
            .filter_map(|item| if let Literal::Text(t) = item { Some(&**t) } else { None });
        match &value.encoding {
            Encoding::Coded(dictionary) => {
                let mut bits = vec![0_i64; dictionary.entries().len() / 64 + 1];
                for code in texts.filter_map(|text| dictionary.find(text).ok()) {
                    bits[code / 64] |= 1 << (code % 64);
                }
                Ok(match bits[..] {
                    [word] => value.is_bit_of_word(word),
                    _ => value.is_bit_of(&runner.upload(&bits)?),
                })
            }
            Encoding::Text(_) => {
                let set = crate::Dictionary::new(texts);
                let (heap, references) = runner.upload_texts(set.entries())?;
                Ok(value.is_among_texts(&heap, &runner.upload(&references)?, references.len()))
            }
            _ => {
                let number = if value.is_float() { value.float_rank() } else { value.clone() };
                let mut set: Vec<i128> = list.iter().map(rank).collect();
                if set.len() <= SHORT_LIST {
                    let tests =
                        set.iter().map(|&n| number.compare(Comparison::Equal, &Value::argument(n)));
                    let any = tests.reduce(|any, test| any.either(&test));
                    return Ok(any.unwrap_or_else(|| Value::constant(0).null_if(&value.is_null())));
                }
                set.sort_unstable();
                Ok(number.is_among_numbers(&runner.upload(&set)?, set.len()))
            }
        }
    }

    /// A number or a truth about a text. For a coded one it is worked out once for each entry.
    fn inspect_text(
        &self,
        function: &Function,
        text: &Value,
        other: Option<&Value>,
    ) -> Result<Value> {
        let runner = self.runner;
        let fixed = other.filter(|other| !other.nullable).and_then(only_text);
        if let Encoding::Coded(dictionary) = &text.encoding
            && (other.is_none() || fixed.is_some())
        {
            let entries = Value::scan(&runner.dictionary_column(dictionary)?);
            let answer = self.inspect_text(function, &entries, fixed.map(text_literal).as_ref())?;
            let answers = runner.store_all(&[answer], 0..dictionary.entries().len())?;
            return Ok(Value::gather(&answers.columns[0], text));
        }
        let text = runner.decoded(text)?;
        let in_heap = |piece: &String| runner.decoded(&text_literal(piece));
        if let (Function::Like, Some(pieces)) = (function, fixed.and_then(literal_pieces)) {
            return Ok(match &pieces[..] {
                [first, middle @ .., last] => {
                    let end =
                        |piece: &String| (!piece.is_empty()).then(|| in_heap(piece)).transpose();
                    let middle = middle.iter().map(in_heap).collect::<Result<Vec<_>>>()?;
                    text.like_pieces(end(first)?, &middle, end(last)?)
                }
                whole => text.compare(Comparison::Equal, &in_heap(&whole.concat())?),
            });
        }
        Ok(match (function, other.map(|other| runner.decoded(other)).transpose()?) {
            (Function::Position, Some(part)) => text.position(&part),
            (_, Some(pattern)) => text.like(&pattern, *function == Function::LikeAnyCase),
            (Function::IsMatch(regex), None) => text.is_match(&runner.upload(&regex.table)?),
            (Function::CharacterLength, None) => text.character_length(),
            (_, None) => text.byte_length(),
        })
    }
}

/// A number as an integer that equals another's if the numbers do. See `float_rank` in `base.cl`.
fn rank(number: &Literal) -> i128 {
    let float = match *number {
        Literal::Int(integer) => return integer,
        Literal::Float32(bits) => f32::from_bits(bits).into(),
        Literal::Float64(bits) => f64::from_bits(bits),
        Literal::Text(_) => unreachable!("a text is no number"),
    };
    let magnitude = i128::from(if float.is_nan() { 0x7ff8 << 48 } else { float.abs().to_bits() });
    if float < 0.0 { -magnitude } else { magnitude }
}
