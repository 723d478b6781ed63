//! Scalar expressions over the columns of one row.

use std::sync::Arc;

use super::{Maker, Parser, Plan, UserFunction};
use crate::range::Range;
use crate::regex::Regex;

/// The type of a column or an expression. Any value may be null.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Type {
    /// An integer of up to 128 bits.
    Int,
    /// IEEE single precision.
    Float32,
    /// IEEE double precision.
    Float64,
    /// UTF-8 text.
    Text,
}

/// A value from the query's text. It reaches a kernel as an argument, never as source.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Literal {
    /// An integer.
    Int(i128),
    /// The bits of an `f32`.
    Float32(u32),
    /// The bits of an `f64`.
    Float64(u64),
    /// A string.
    Text(Arc<str>),
}

/// A scalar expression. Cloning is cheap, and clones are evaluated once.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Expr {
    /// A column of the input.
    Column(usize),
    /// A value that may differ between runs of the same kernel.
    Literal(Literal),
    /// An integer that is written into the kernel, such as the seconds in a day.
    Constant(i128),
    /// The null of a type.
    Null(Type),
    /// One of the values given to [`execute`](crate::execute).
    Parameter(usize, Type),
    /// The only value of a plan with one column, or null if it has no rows.
    Subquery(Arc<Plan>),
    /// A function of other expressions.
    Call(Function, Arc<[Expr]>),
}

/// How two values of one type are compared. NaN equals itself and is greatest; −0.0 equals 0.0.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[expect(missing_docs, reason = "the names say it all")]
pub enum Comparison {
    Equal,
    NotEqual,
    Less,
    LessOrEqual,
    Greater,
    GreaterOrEqual,
}

/// A part of a date of the proleptic Gregorian calendar.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[expect(missing_docs, reason = "the names say it all")]
pub enum DatePart {
    Year,
    Month,
    Day,
}

/// A function of floats, by its name in OpenCL C.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Maths(pub &'static str);

/// A function of integers that changes only at some of them, as a time zone's offset does.
#[derive(Debug, PartialEq, Eq)]
pub struct Steps {
    /// Where it changes, in order.
    pub changes: Vec<i64>,
    /// Its value before the first change, and then from each on.
    pub values: Vec<i64>,
    /// A stretch that repeats without end.
    pub period: std::ops::Range<i64>,
}

/// The scalar functions. One gives null for a null argument, unless it says otherwise.
///
/// Integer arithmetic is exact: a result beyond 128 bits is an error.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Function {
    /// `a + b`.
    Add,
    /// `a - b`.
    Subtract,
    /// `a * b`.
    Multiply,
    /// `a / b`. Integers round towards zero, and a zero divisor is an error.
    Divide,
    /// What `Divide` leaves, with the sign of `a`.
    Remainder,
    /// `a / b` rounded down, for a positive integer `b`.
    FloorDivide,
    /// What `FloorDivide` leaves.
    FloorRemainder,
    /// `a / b` with halves rounded away from zero, for a positive even integer `b`.
    RoundDivide,
    /// `a * b / c` of integers, with halves rounded away from zero. The product may pass 128 bits.
    MultiplyDivide,
    /// The `f64` nearest to `a / b`, for integers of which `b` is a positive power of ten.
    Ratio,
    /// `-a`.
    Negate,
    /// `|a|`.
    Abs,
    /// `a & b`, on integers of up to 64 bits.
    BitAnd,
    /// `a | b`, likewise.
    BitOr,
    /// `a ^ b`, likewise.
    BitXor,
    /// A function of one or two floats.
    Maths(Maths),
    /// The float with one NaN and no negative zero.
    Canonical,
    /// A number as an integer, rounded towards zero. Outside the range it is an error.
    Within(Range),
    /// As `Within`, with null in place of the error.
    NullOutside(Range),
    /// The second argument. It is an error if the first is true: an argument is out of its domain.
    FailIf,
    /// A number as the nearest `f32`.
    ToFloat32,
    /// A number as the nearest `f64`.
    ToFloat64,
    /// Compares two values.
    Compare(Comparison),
    /// Whether two values are equal or both null. Never null.
    Same,
    /// Whether the value is one of these.
    In(Arc<[Literal]>),
    /// Three-valued conjunction.
    And,
    /// Three-valued disjunction.
    Or,
    /// Three-valued negation.
    Not,
    /// Whether the value is null. Never null.
    IsNull,
    /// The second argument if the first is true, else the third. The other raises no error.
    If,
    /// A part of the date that lies so many days after 1970-01-01.
    DatePart(DatePart),
    /// The days from 1970-01-01 to the first of a month, which is counted from January of year 0.
    MonthStart,
    /// `text LIKE pattern`, with a backslash as the escape.
    Like,
    /// `Like` in any letter case, for a pattern in ASCII.
    LikeAnyCase,
    /// The characters of a text from one position up to another, counted from zero.
    Slice,
    /// The characters in a text.
    CharacterLength,
    /// The bytes in a text.
    ByteLength,
    /// The position from one of the second text's first occurrence in the first, or zero.
    Position,
    /// A text without its leading or trailing spaces, or else those characters of a second text.
    Trim {
        /// Whether to drop the leading ones.
        start: bool,
        /// Whether to drop the trailing ones.
        end: bool,
    },
    /// One of the parts that a delimiter cuts a text into, from 1 or from -1. Empty if there is none.
    SplitPart,
    /// Whether a regular expression matches somewhere in a text.
    IsMatch(Arc<Regex>),
    /// The first capture of its first match. Empty if there is none.
    Capture(Arc<Regex>),
    /// See [`Maker`].
    Make(Maker),
    /// See [`Parser`].
    Parse(Arc<Parser>),
    /// See [`Steps`].
    Step(Arc<Steps>),
    /// 64 bits, as `hash_add` of `base.cl` makes them of one and an integer or a text's hash.
    Hash,
    /// The number of zeros above the highest set bit of 64.
    LeadingZeros,
    /// A user's own function.
    User(Arc<UserFunction>),
}

impl Function {
    /// A call of this function.
    pub fn of<const N: usize>(self, arguments: [Expr; N]) -> Expr {
        Expr::Call(self, arguments.into())
    }
}

impl Expr {
    /// The type of the result, given the input's.
    pub fn result_type(&self, input: &[Type]) -> Type {
        use Function::*;
        match self {
            Self::Column(column) => input[*column],
            Self::Literal(Literal::Int(_)) | Self::Constant(_) => Type::Int,
            Self::Literal(Literal::Float32(_)) => Type::Float32,
            Self::Literal(Literal::Float64(_)) => Type::Float64,
            Self::Literal(Literal::Text(_)) => Type::Text,
            Self::Null(data_type) | Self::Parameter(_, data_type) => *data_type,
            Self::Subquery(plan) => plan.types[0],
            Self::Call(function, arguments) => match function {
                Add | Subtract | Multiply | Divide | Remainder | Negate | Abs | Maths(_)
                | Canonical => arguments[0].result_type(input),
                If | FailIf => arguments[1].result_type(input),
                ToFloat32 => Type::Float32,
                ToFloat64 | Ratio => Type::Float64,
                Slice | Trim { .. } | SplitPart | Capture(_) | Make(_) => Type::Text,
                Parse(parser) if parser.limits.is_none() => Type::Float64,
                User(function) => function.result.ir_type(),
                _ => Type::Int,
            },
        }
    }

    /// `self` where `condition` is true, else `otherwise`.
    pub fn when(self, condition: Self, otherwise: Self) -> Self {
        Function::If.of([condition, self, otherwise])
    }

    /// Compares `self` with `other`.
    pub fn compare(self, comparison: Comparison, other: Self) -> Self {
        Function::Compare(comparison).of([self, other])
    }

    /// Whether `self` is null.
    pub fn is_null(self) -> Self {
        Function::IsNull.of([self])
    }

    /// `self`, and an error outside `limits`.
    pub fn within(self, limits: Range) -> Self {
        Function::Within(limits).of([self])
    }

    /// A double precision literal.
    pub fn float64(value: f64) -> Self {
        Self::Literal(Literal::Float64(value.to_bits()))
    }
}

macro_rules! operators {
    ($($trait:ident $method:ident $function:ident),*) => {$(
        impl std::ops::$trait for Expr {
            type Output = Self;

            fn $method(self, other: Self) -> Self {
                Function::$function.of([self, other])
            }
        }
    )*};
}
operators!(
    Add add Add, Sub sub Subtract, Mul mul Multiply, Div div Divide, Rem rem Remainder,
    BitAnd bitand And, BitOr bitor Or
);

impl std::ops::Not for Expr {
    type Output = Self;

    fn not(self) -> Self {
        Function::Not.of([self])
    }
}
