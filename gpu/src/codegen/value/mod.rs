//! Values inside a kernel: expressions that are bound to device buffers and know their bounds.
//!
//! A [`Value`] is a node of a graph that `codegen` turns into statements, at the place where the
//! value is first needed. Two rules hold for all of them: one that is not null lies in its
//! encoding's range, and one that is null is zero.
//!
//! Only `codegen` can make a value of C text. The operators call the named methods of these files.

mod access;
mod compare;
mod date;
mod float;
mod functions;
mod integer;
mod keys;
mod lanes;
mod logic;
mod making;
mod sets;
mod tables;
pub(crate) mod text;
mod tree;
mod user;

use std::borrow::Cow;
use std::ops::Deref;
use std::rc::Rc;
use std::sync::Arc;

pub(crate) use compare::{all_same, hash};
pub(crate) use making::TextWriter;
pub(crate) use tree::TreeKind;

use crate::column::{Column, Encoding, MAX_BATCH_ROWS};
use crate::dictionary::Dictionary;
use crate::ir::{Type, UserFunction};
use crate::range::Range;
use crate::runtime::{Arg, Buffer};

/// The type of a value in OpenCL C. The integers come first, from the narrowest.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum CType {
    Int,
    Long,
    Wide,
    Float,
    Double,
    /// A statement that is run for its effect.
    Void,
}

impl CType {
    /// The narrowest integer type that holds the range.
    pub(crate) fn holding(range: Range) -> Self {
        if Range::I32.covers(range) {
            Self::Int
        } else if Range::I64.covers(range) {
            Self::Long
        } else {
            Self::Wide
        }
    }

    pub(crate) fn of(encoding: &Encoding) -> Self {
        match encoding {
            Encoding::Int(range) => Self::holding(*range),
            Encoding::Float32 => Self::Float,
            Encoding::Float64 => Self::Double,
            Encoding::Coded(_) => Self::Int,
            Encoding::Text(_) => Self::Long,
        }
    }

    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Int => "int",
            Self::Long => "long",
            Self::Wide => "wide",
            Self::Float => "float",
            Self::Double => "double",
            Self::Void => "void",
        }
    }
}

/// What evaluating a value takes. Only a cheap one may be evaluated where it is not needed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Cost {
    /// Arithmetic, and loads from the current row.
    Cheap,
    /// A load from anywhere.
    Gather,
    /// A loop.
    Loop,
    /// It writes memory or may raise an error.
    Effect,
}

/// How a value is computed.
pub(crate) enum Op {
    /// A scalar argument of the kernel.
    Argument(Arg),
    /// An integer, or a float's zero, that is written into the kernel.
    Constant(i128),
    /// A buffer argument of the kernel, with its C type.
    Pointer(Buffer, Cow<'static, str>),
    /// The row of the pipeline's source.
    Row,
    /// Bound by the loop or sink that names it.
    Variable,
    /// C text in which `$0`, `$1` and so on stand for the operands. Null if any of them is.
    Apply(Cow<'static, str>, Vec<Value>),
    /// Null if any of the operands is.
    Call(Arc<UserFunction>, Vec<Value>),
    IsNull(Value),
    /// The value without its null flag.
    OrZero(Value),
    /// The first value, and null where the second is true.
    NullIf(Value, Value),
    /// A condition, and the values for true and for anything else.
    If(Value, Value, Value),
    Search(Search),
    Bisect(Bisection),
}

/// The first position from `low` up to `high` at which `is_before` is not true, or else `high`.
pub(crate) struct Bisection {
    pub variable: Value,
    pub low: Value,
    pub high: Value,
    pub is_before: Value,
}

/// A loop that moves `variable` from `start` to `next` until `found` is true, and gives `result`.
/// It gives null if the variable becomes null first.
pub(crate) struct Search {
    pub variable: Value,
    pub start: Value,
    pub next: Value,
    pub found: Value,
    pub result: Value,
}

pub(crate) struct Node {
    pub op: Op,
    pub ctype: CType,
    pub encoding: Encoding,
    pub nullable: bool,
    /// The highest cost in the graph below.
    pub cost: Cost,
    /// The column, if this is just its value at the current row.
    pub stored: Option<Column>,
}

#[derive(Clone)]
pub(crate) struct Value(Rc<Node>);

impl Deref for Value {
    type Target = Node;

    fn deref(&self) -> &Node {
        &self.0
    }
}

/// The C text of an [`Op::Apply`], with what `operand` gives for each.
pub(in crate::codegen) fn fill_template<T: AsRef<str>>(
    template: &str,
    operand: impl Fn(usize) -> T,
) -> String {
    let mut pieces = template.split('$');
    let mut text = pieces.next().unwrap_or_default().to_owned();
    for piece in pieces {
        text += operand(usize::from(piece.as_bytes()[0] - b'0')).as_ref();
        text += &piece[1..];
    }
    text
}

const BOOLEAN: Encoding = Encoding::Int(Range::BOOLEAN);
const WORD: Encoding = Encoding::Int(Range::I64);
/// A position in a batch or a table.
const INDEX: Encoding = Encoding::Int(Range::new(0, i32::MAX as i128));

impl Value {
    fn new(op: Op, ctype: CType, encoding: Encoding, nullable: bool, cost: Cost) -> Self {
        Self(Rc::new(Node { op, ctype, encoding, nullable, cost, stored: None }))
    }

    /// Tells this node from all others that are alive.
    pub(crate) fn id(&self) -> usize {
        Rc::as_ptr(&self.0) as usize
    }

    pub(crate) fn row() -> Self {
        let rows = Encoding::Int(Range::new(0, MAX_BATCH_ROWS as i128));
        Self::new(Op::Row, CType::Int, rows, false, Cost::Cheap)
    }

    /// A position that a loop or a sink binds.
    pub(crate) fn variable(nullable: bool) -> Self {
        Self::new(Op::Variable, CType::Int, INDEX, nullable, Cost::Cheap)
    }

    fn scalar(argument: Arg, encoding: Encoding) -> Self {
        Self::new(Op::Argument(argument), CType::of(&encoding), encoding, false, Cost::Cheap)
    }

    /// An integer that is passed to the kernel.
    pub(crate) fn argument(value: i128) -> Self {
        let encoding = Encoding::Int(Range::point(value));
        match CType::of(&encoding) {
            CType::Int => Self::scalar(Arg::I32(value as i32), encoding),
            CType::Long => Self::scalar(Arg::I64(value as i64), encoding),
            _ => {
                let half = |half: i128| Self::word_argument(half as i64);
                let halves = [&half(value), &half(value >> 64)];
                Self::cheap("(wide)((ulong)$0, (ulong)$1)", &halves, CType::Wide, encoding)
            }
        }
    }

    /// Any 64 bits that are passed to the kernel.
    pub(crate) fn word_argument(bits: i64) -> Self {
        Self::scalar(Arg::I64(bits), WORD)
    }

    /// An integer that is written into the kernel.
    pub(crate) fn constant(value: i128) -> Self {
        let encoding = Encoding::Int(Range::point(value));
        Self::new(Op::Constant(value), CType::of(&encoding), encoding, false, Cost::Cheap)
    }

    pub(in crate::codegen) fn zero(ctype: CType) -> Self {
        Self::new(Op::Constant(0), ctype, BOOLEAN, false, Cost::Cheap)
    }

    pub(crate) fn null(data_type: Type) -> Self {
        Self::null_of(match data_type {
            Type::Int => Encoding::Int(Range::point(0)),
            Type::Float32 => Encoding::Float32,
            Type::Float64 => Encoding::Float64,
            Type::Text => Encoding::Coded(Arc::new(Dictionary::default())),
        })
    }

    pub(crate) fn null_of(encoding: Encoding) -> Self {
        let ctype = CType::of(&encoding);
        Self::new(Op::Constant(0), ctype, encoding, false, Cost::Cheap).null_if(&Self::constant(1))
    }

    /// See [`Op::Apply`]. The text has the type `ctype`, which must hold the encoding.
    pub(in crate::codegen) fn apply(
        cost: Cost,
        template: impl Into<Cow<'static, str>>,
        operands: &[&Self],
        ctype: CType,
        encoding: Encoding,
    ) -> Self {
        let nullable = operands.iter().any(|operand| operand.nullable);
        let cost = operands.iter().map(|operand| operand.cost).fold(cost, Cost::max);
        let operands = operands.iter().copied().cloned().collect();
        Self::new(Op::Apply(template.into(), operands), ctype, encoding, nullable, cost)
    }

    fn cheap(
        template: impl Into<Cow<'static, str>>,
        operands: &[&Self],
        ctype: CType,
        encoding: Encoding,
    ) -> Self {
        Self::apply(Cost::Cheap, template, operands, ctype, encoding)
    }

    /// A boolean.
    pub(in crate::codegen) fn test(
        cost: Cost,
        template: impl Into<Cow<'static, str>>,
        of: &[&Self],
    ) -> Self {
        Self::apply(cost, template, of, CType::Int, BOOLEAN)
    }

    /// Any 64 bits.
    pub(in crate::codegen) fn word(
        cost: Cost,
        template: impl Into<Cow<'static, str>>,
        of: &[&Self],
    ) -> Self {
        Self::apply(cost, template, of, CType::Long, WORD)
    }

    /// A position in a batch or a table.
    pub(in crate::codegen) fn index(
        cost: Cost,
        template: impl Into<Cow<'static, str>>,
        of: &[&Self],
    ) -> Self {
        Self::apply(cost, template, of, CType::Int, INDEX)
    }

    /// A statement, which is skipped if an operand is null.
    pub(in crate::codegen) fn effect(template: impl Into<Cow<'static, str>>, of: &[&Self]) -> Self {
        Self::apply(Cost::Effect, template, of, CType::Void, BOOLEAN)
    }

    /// See [`Search`].
    pub(crate) fn search(search: Search) -> Self {
        let Search { start, next, found, result, .. } = &search;
        let cost = [start, next, found, result].map(|part| part.cost).into_iter();
        let cost = cost.fold(Cost::Loop, Cost::max);
        let nullable = start.nullable || next.nullable || result.nullable;
        let (ctype, encoding) = (result.ctype, result.encoding.clone());
        Self::new(Op::Search(search), ctype, encoding, nullable, cost)
    }

    /// See [`Bisection`].
    pub(crate) fn bisect(low: &Self, high: &Self, is_before: impl FnOnce(&Self) -> Self) -> Self {
        let variable = Self::variable(false);
        let is_before = is_before(&variable);
        let cost =
            [low, high, &is_before].map(|part| part.cost).into_iter().fold(Cost::Loop, Cost::max);
        let [low, high] = [low, high].map(|end| end.to(CType::Int));
        let op = Op::Bisect(Bisection { variable, low, high, is_before });
        Self::new(op, CType::Int, INDEX, false, cost)
    }

    /// The same bits, which the caller knows to fit this encoding.
    pub(crate) fn assume(&self, encoding: Encoding) -> Self {
        let converted = self.to(CType::of(&encoding));
        Self::cheap("$0", &[&converted], converted.ctype, encoding)
    }

    /// The same integer in another C type, which must hold it.
    pub(crate) fn to(&self, ctype: CType) -> Self {
        let template = match (self.ctype, ctype) {
            (from, to) if from == to => return self.clone(),
            // So that the kernel is the same whether or not a literal needs 64 bits.
            (CType::Int, CType::Long) if let Op::Argument(Arg::I32(number)) = self.op => {
                let op = Op::Argument(Arg::I64(number.into()));
                return Self::new(op, ctype, self.encoding.clone(), false, Cost::Cheap);
            }
            (_, CType::Wide) => "wide_of($0)".to_owned(),
            (CType::Wide, _) => format!("({})$0.x", ctype.name()),
            _ => format!("({})$0", ctype.name()),
        };
        Self::cheap(template, &[self], ctype, self.encoding.clone())
    }

    /// The bounds of an integer, a code or a text reference.
    pub(crate) fn range(&self) -> Range {
        match &self.encoding {
            Encoding::Int(range) => *range,
            Encoding::Coded(dictionary) => dictionary.codes(),
            _ => Range::I64,
        }
    }

    pub(crate) fn is_float(&self) -> bool {
        matches!(self.encoding, Encoding::Float32 | Encoding::Float64)
    }

    pub(crate) fn is_text(&self) -> bool {
        matches!(self.encoding, Encoding::Coded(_) | Encoding::Text(_))
    }
}
