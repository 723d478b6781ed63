//! What to compute: relational plans over integers, floats and text.
//!
//! The IR knows no SQL types. Booleans are the integers 0 and 1; decimals, dates and timestamps
//! are integers that the producer of the plan scales.

mod expr;
mod plan;
mod user;

pub use expr::{Comparison, DatePart, Expr, Function, Literal, Maths, Type};
pub use plan::{
    Aggregate, Existence, Join, JoinKind, Measure, Operator, Plan, Reducer, Sort, SortKey,
};
pub use user::{Scalar, UserFunction};
