//! Mended faults of DataFusion, one to a file.
//!
//! A script in `engine/tests/slt` has the right answer for each, under a line `# stock: FILE`. A test
//! runs that query on plain DataFusion, and fails once that is right. Then the file can go.

pub(super) mod aggregate_orders;
pub(super) mod dependencies;
pub(super) mod early_types;
pub(super) mod false_properties;
pub(super) mod fences;
pub(super) mod float_statistics;
pub(super) mod list_membership;
pub(super) mod lost_orders;
pub(super) mod null_safe_joins;
pub(super) mod null_structs;
pub(super) mod repeated_keys;
pub(super) mod repeated_lists;
pub(super) mod requirements;
pub(super) mod scalar_subquery;
pub(super) mod set_operations;
pub(super) mod simplifier;
pub(super) mod sliced_lists;
pub(super) mod stacked_totals;
pub(super) mod struct_fields;
pub(super) mod top_groups;
pub(super) mod union_names;
