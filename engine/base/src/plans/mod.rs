//! What both the meaning of SQL and the optimizer need to rewrite DataFusion's plans.

mod built_in;
mod expanding;
mod expressions;
mod materialized;
mod parameter;
mod rules;
mod windows;

pub use built_in::is_built_in;
pub use expanding::{EXPANDING, can_expand};
pub use expressions::{input_schema, keep_name, rewrite_expressions};
pub use materialized::Materialized;
pub use parameter::Parameter;
pub use rules::{PhysicalPlan, PhysicalRule, amend, check_logical_rules, physical_rule, wrap};
pub use windows::{WindowCall, windows_of};
