//! Pelton's physical operators.
