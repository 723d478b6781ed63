//! What several crates need to read and rewrite DataFusion's plans.

mod built_in;
mod division;
mod expanding;
mod expressions;
mod lineage;
mod materialized;
mod parameter;
mod rules;
mod scans;
mod windows;

pub use built_in::is_built_in;
pub use division::{Division, in_two_steps};
pub use expanding::{EXPANDING, can_expand};
pub use expressions::{input_schema, keep_name, rewrite_expressions};
pub use lineage::{copied_from, drawn_from, inputs_taken_row_by_row, is_arbitrary, is_orderless};
pub use materialized::Materialized;
pub use parameter::Parameter;
pub use rules::{PhysicalPlan, PhysicalRule, amend, check_logical_rules, physical_rule, wrap};
pub use scans::{file_bytes, scanned_bytes, some_files, source_of};
pub use windows::{WindowCall, windows_of};
