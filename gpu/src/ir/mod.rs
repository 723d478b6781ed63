//! What to compute: relational plans over integers, floats and text.
//!
//! The IR knows no SQL types. Booleans are the integers 0 and 1; decimals, dates and timestamps
//! are integers that the producer of the plan scales.

mod expr;
mod plan;
mod properties;
mod rewrite;
mod text;
mod user;
mod window;

pub use expr::{Comparison, DatePart, Expr, Function, Literal, Maths, Steps, Type};
pub use plan::{
    Aggregate, Existence, Join, JoinKind, Measure, Operator, Plan, Reducer, Sort, SortKey,
};
pub use text::{Form, LetterCase, Maker, Matches, Parser, Replacement};
pub use user::{Scalar, UserFunction};
pub use window::{Edge, Frame, Window, WindowFunction};
