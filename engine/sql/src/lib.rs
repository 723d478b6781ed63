//! What a statement means: from its text to a logical plan that gives Pelton's answer.
//!
//! [`statements`] parses and plans, in Pelton's dialect or in that of [`spark`]. [`numbers`],
//! [`time`] and `casts` hold what values mean, and [`corrections`] makes DataFusion keep to that. It
//! reads no file: a [`Resolver`] opens the tables that a statement names.
//!
//! It is a part of `pelton`. Only what that re-exports is kept from one release to the next.

mod calendar;
mod casts;
mod constants;
pub mod corrections;
mod expressions;
mod intrinsic;
pub mod large_values;
mod marks;
mod members;
pub mod numbers;
mod resolver;
pub mod spark;
pub mod statements;
pub mod time;
mod walk;
pub mod wire;

pub use resolver::{Resolver, Table};
