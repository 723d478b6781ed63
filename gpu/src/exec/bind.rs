//! Turns expressions into values over a pipeline's columns.

use std::collections::HashMap;

use super::Runner;
use super::strings::{only_text, text_literal};
use crate::column::Encoding;
use crate::error::Result;
use crate::ir::{Comparison, Expr, Function, Literal, Type};
use crate::value::text::literal_pieces;
use crate::value::{CType, Cost, Value};

/// Up to so many values of `IN` are compared one by one.
const SHORT_LIST: usize = 8;

struct Binder<'a> {
    runner: &'a Runner<'a>,
    columns: &'a [Value],
    /// By the address of their arguments, which the clones of a call share.
    calls: HashMap<*const Expr, (&'a Function, Value)>,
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
    pub fn bind_all<'e>(
        &'e self,
        exprs: impl IntoIterator<Item = &'e Expr>,
        columns: &'e [Value],
    ) -> Result<Vec<Value>> {
        let mut binder = Binder { runner: self, columns, calls: HashMap::new() };
        exprs.into_iter().map(|expr| binder.bind(expr)).collect()
    }
}

impl<'a> Binder<'a> {
    fn bind(&mut self, expr: &'a Expr) -> Result<Value> {
        Ok(match expr {
            Expr::Column(column) => self.columns[*column].clone(),
            Expr::Literal(value) => literal(value),
            Expr::Constant(number) => Value::constant(*number),
            Expr::Null(data_type) => Value::null(*data_type),
            Expr::Parameter(index, data_type) => {
                literal_or_null(self.runner.job.parameters[*index].as_ref(), *data_type)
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
                let mut values =
                    arguments.iter().map(|e| self.bind(e)).collect::<Result<Vec<_>>>()?;
                if let (Function::If, [_, yes, no]) = (function, &arguments[..]) {
                    // A null fits whatever encoding the other branch has.
                    for (null, at, other) in [(yes, 1, 2), (no, 2, 1)] {
                        if let Expr::Null(_) = null {
                            values[at] = Value::null_of(values[other].encoding.clone());
                        }
                    }
                }
                let value = self.call(function, &values)?;
                self.calls.insert(arguments.as_ptr(), (function, value.clone()));
                value
            }
        })
    }

    fn call(&self, function: &Function, values: &[Value]) -> Result<Value> {
        use Function::*;
        let none = Value::constant(0);
        let a = values.first().unwrap_or(&none);
        let b = values.get(1).unwrap_or(a);
        let formula = |text: &str| Value::float_formula(text.to_owned(), values);
        Ok(match function {
            Add if a.is_float() => formula("$0 + $1"),
            Subtract if a.is_float() => formula("$0 - $1"),
            Multiply if a.is_float() => formula("$0 * $1"),
            Divide if a.is_float() => formula("$0 / $1"),
            Remainder if a.is_float() => formula("fmod($0, $1)"),
            Negate if a.is_float() => formula("-$0"),
            Abs if a.is_float() => formula("fabs($0)"),
            Add => a.add(b),
            Subtract => a.subtract(b),
            Multiply => a.multiply(b),
            Divide => a.divide(b),
            Remainder => a.remainder(b),
            FloorDivide => a.floor_divide(b),
            FloorRemainder => a.floor_remainder(b),
            RoundDivide => a.round_divide(b),
            MultiplyDivide => a.multiply_divide(b, &values[2]),
            Ratio => a.ratio(b),
            Negate => a.negate(),
            Abs => a.abs(),
            BitAnd => a.bitwise(b, '&'),
            BitOr => a.bitwise(b, '|'),
            BitXor => a.bitwise(b, '^'),
            Maths(maths) if values.len() == 1 => formula(&format!("{}($0)", maths.0)),
            Maths(maths) => formula(&format!("{}($0, $1)", maths.0)),
            Canonical => a.float_rank().float_of_rank(&a.encoding),
            Within(limits) if a.is_float() => {
                let whole = a.truncate();
                let unfit = whole.is_null().and(&a.is_not_null());
                whole.after(&unfit.raises("OVERFLOW")).within(*limits)
            }
            Within(limits) => a.within(*limits),
            NullOutside(limits) if a.is_float() => a.truncate().null_outside(*limits),
            NullOutside(limits) => a.null_outside(*limits),
            FailIf => b.after(&a.raises("BAD_ARGUMENT")),
            ToFloat32 => a.to_float32(),
            ToFloat64 => a.to_float64(),
            Compare(comparison) => self.compare(a, *comparison, b)?,
            Same => {
                let equal = self.compare(a, Comparison::Equal, b)?.or_zero();
                equal.or(&a.is_null().and(&b.is_null()))
            }
            In(list) => self.is_in(a, list)?,
            And => a.and(b),
            Or => a.or(b),
            Not => a.not(),
            IsNull => a.is_null(),
            If if b.is_text() => {
                let branches = self.runner.with_one_encoding(&values[1..])?;
                a.choose(&branches[0], &branches[1])
            }
            If => a.choose(b, &values[2]),
            DatePart(part) => a.date_part(*part),
            MonthStart => a.month_start(),
            Slice => self.runner.decoded(a)?.slice(b, &values[2]),
            Trim { start, end } => self.runner.decoded(a)?.trim(*start, *end),
            User(function) => {
                function.check(&self.runner.query.device)?;
                Value::user_call(function, values)
            }
            Like | LikeAnyCase | CharacterLength | ByteLength | Position => {
                self.inspect_text(function, a, values.get(1))?
            }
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
                if let [word] = bits[..] {
                    let operands = [&Value::word_argument(word), value];
                    return Ok(Value::test(Cost::Cheap, "(int)($0 >> $1) & 1", &operands));
                }
                let operands = [&Value::input(&runner.upload(&bits)?, "long"), value];
                Ok(Value::test(Cost::Gather, "(int)($0[$1 >> 6] >> ($1 & 63)) & 1", &operands))
            }
            Encoding::Text(_) => {
                let set = crate::Dictionary::new(texts);
                let (heap, references) = runner.upload_texts(set.entries())?;
                let operands = [
                    &value.heap(),
                    value,
                    &Value::input(&heap, "ulong"),
                    &Value::input(&runner.upload(&references)?, "long"),
                    &Value::argument(references.len() as i128),
                ];
                Ok(Value::test(Cost::Loop, "text_in($0, $1, $2, $3, $4)", &operands))
            }
            _ => {
                let number = if value.is_float() { value.float_rank() } else { value.clone() };
                let mut set: Vec<i128> = list.iter().map(rank).collect();
                if set.len() <= SHORT_LIST {
                    let tests =
                        set.iter().map(|&n| number.compare(Comparison::Equal, &Value::argument(n)));
                    let any = tests
                        .reduce(|any, test| Value::test(Cost::Cheap, "$0 | $1", &[&any, &test]));
                    return Ok(any.unwrap_or_else(|| Value::constant(0).null_if(&value.is_null())));
                }
                set.sort_unstable();
                let operands = [
                    &number.to(CType::Wide),
                    &Value::input(&runner.upload(&set)?, "wide"),
                    &Value::argument(set.len() as i128),
                ];
                Ok(Value::test(Cost::Loop, "wide_in($0, $1, $2)", &operands))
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
