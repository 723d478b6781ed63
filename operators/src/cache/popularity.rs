//! How much each column has been asked for lately, whether or not it is cached.
//!
//! Queries that go round more columns than fit would never find one, if the oldest were dropped first.

use std::collections::HashMap;

use super::table::TableId;

/// A use counts half after so many others.
const HALF_LIFE: f64 = 256.0;
const MOST_COLUMNS: usize = 1 << 12;

#[derive(Default)]
pub(super) struct Popularity {
    /// The time at which a single use would count as much as all of the column's.
    columns: HashMap<(TableId, usize), f64>,
    uses: f64,
}

impl Popularity {
    pub fn note_use(&mut self, table: TableId, column: usize) {
        self.uses += 1.0;
        let (now, time) = (self.uses, self.columns.entry((table, column)).or_insert(f64::MIN));
        *time = now + HALF_LIFE * (1.0 + ((*time - now) / HALF_LIFE).exp2()).log2();
        if self.columns.len() > MOST_COLUMNS {
            let mut times = Vec::from_iter(self.columns.values().copied());
            let median = *times.select_nth_unstable_by(MOST_COLUMNS / 2, f64::total_cmp).1;
            self.columns.retain(|_, time| *time > median);
        }
    }

    pub fn of(&self, table: TableId, column: usize) -> u64 {
        self.columns.get(&(table, column)).map_or(0, |time| *time as u64)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn many_uses_outweigh_a_later_one_until_they_are_old() {
        let (mut all, table) = (Popularity::default(), [0; 32]);
        [0, 0, 0, 1, 2].into_iter().for_each(|column| all.note_use(table, column));
        assert!(all.of(table, 0) > all.of(table, 2) && all.of(table, 2) > all.of(table, 1));
        (3..10_000).for_each(|column| all.note_use(table, column));
        assert!(all.of(table, 9000) > all.of(table, 0) && all.columns.len() <= MOST_COLUMNS);
    }
}
