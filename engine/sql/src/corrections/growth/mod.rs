//! Rules that keep the planning of generated SQL from multiplying with each level. They change no answer.

pub(super) mod growing_filters;
pub(super) mod nested_casts;
pub(super) mod repeated_operands;
