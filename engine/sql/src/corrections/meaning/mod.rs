//! What Pelton promises and DataFusion does not set out to. These rules stay whatever its version.

pub(super) mod branches;
pub(super) mod canonical_key;
pub(super) mod float_keys;
pub(super) mod guarding_filters;
pub(super) mod lists;
pub(super) mod marking;
pub(super) mod mixed_numbers;
pub(super) mod operand_types;
pub(super) mod ordered_lists;
pub(super) mod quantifiers;
pub(super) mod subquery_orders;
pub(super) mod volatile;
