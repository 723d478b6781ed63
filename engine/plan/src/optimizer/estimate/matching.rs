//! How the rows of two relations pair up under a join's keys.

use super::{Profile, Values};

/// A condition across two relations keeps at least this share. Its parts on one relation alone
/// have mostly been applied to that relation already, and must not count twice.
pub const LEAST_RESIDUAL_SHARE: f64 = 0.125;

/// The partners that a row of the left relation finds in the right one.
#[derive(Clone, Copy, Debug)]
pub struct Matching {
    /// The mean number of rows with equal keys.
    pub fanout: f64,
    /// The chance that there is such a row.
    pub found: f64,
    /// The share of those pairs that pass the rest of the condition.
    pub residual: f64,
}

impl Matching {
    /// `keys` pairs left with right columns; `left_table_rows` is as in [`Profile`].
    pub fn new(
        keys: &[(Values, Values)],
        left_table_rows: f64,
        right: &Profile,
        residual: f64,
    ) -> Self {
        let (mut combinations, mut widest, mut found) = (1.0, 1.0_f64, 1.0);
        let (mut left_present, mut right_present) = (1.0, 1.0);
        for &(mut left, mut right) in keys {
            left.focus_on(&[right]);
            right.focus_on(&[left]);
            left.refer_to(&right);
            right.refer_to(&left);
            let domain = left.domain.max(right.domain);
            combinations *= domain;
            widest = widest.max(domain);
            found *= (right.distinct / domain).min(1.0);
            left_present *= 1.0 - left.null_share;
            right_present *= 1.0 - right.null_share;
        }
        let combinations =
            composite_domain(combinations, widest, left_table_rows, right.table_rows);
        let fanout = left_present * right_present * right.rows / combinations;
        let residual = residual.max(LEAST_RESIDUAL_SHARE);
        Self { fanout, found: (left_present * found).min(fanout), residual }
    }

    /// The rows that an inner join makes of each left row.
    pub fn inner(&self) -> f64 {
        self.fanout * self.residual
    }

    /// The share of the left rows that a semi join keeps.
    pub fn semi(&self) -> f64 {
        let tries = (self.fanout / self.found).max(1.0);
        self.found * (1.0 - (1.0 - self.residual).powf(tries))
    }

    /// The share that an anti join keeps. Nobody asks for missing rows who expects none.
    pub fn anti(&self) -> f64 {
        (1.0 - self.semi()).max(0.25)
    }

    /// The rows that a left join makes of each left row.
    pub fn outer(&self) -> f64 {
        self.inner() + 1.0 - self.semi()
    }
}

/// The values of a key of several columns. They are seldom independent: together they are most
/// likely the key of the smaller table.
pub fn composite_domain(product: f64, widest: f64, table_rows: f64, other_table_rows: f64) -> f64 {
    product.min(table_rows.min(other_table_rows).max(widest))
}
