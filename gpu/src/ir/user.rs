//! A function that a user has written in OpenCL C on purpose.

use super::Type;
use crate::range::Range;

/// The type of a parameter or a result.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Scalar {
    /// `bool`.
    Bool,
    /// An integer of 8, 16, 32 or 64 bits.
    Signed(u32),
    /// Likewise.
    Unsigned(u32),
    /// `float`.
    Float32,
    /// `double`.
    Float64,
}

impl Scalar {
    /// Its type in a plan.
    pub fn ir_type(self) -> Type {
        match self {
            Self::Float32 => Type::Float32,
            Self::Float64 => Type::Float64,
            _ => Type::Int,
        }
    }

    /// Its values, unless it is a float.
    pub(crate) fn range(self) -> Option<Range> {
        match self {
            Self::Bool => Some(Range::BOOLEAN),
            Self::Signed(bits) => Some(Range::new(-1 << (bits - 1), (1 << (bits - 1)) - 1)),
            Self::Unsigned(bits) => Some(Range::new(0, (1 << bits) - 1)),
            Self::Float32 | Self::Float64 => None,
        }
    }
}

/// It gives null for a null argument, without being called.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct UserFunction {
    /// What errors call it. This and its parameters' names are identifiers of C.
    pub name: String,
    /// Their names and types.
    pub parameters: Vec<(String, Scalar)>,
    /// How many more arguments make up the array of doubles that is called `values`.
    pub values: usize,
    /// The type that it returns.
    pub result: Scalar,
    /// Statements, or one expression.
    pub body: String,
}
