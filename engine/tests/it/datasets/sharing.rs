//! Broadcast values and accumulators.

use std::collections::HashMap;

use super::everywhere;

#[test]
fn tasks_see_a_broadcast_value() {
    everywhere(|session| {
        for factor in [2, 3] {
            let table: HashMap<u64, u64> = (0..5000).map(|n| (n, n * factor)).collect();
            let table = session.broadcast(table).unwrap();
            let found = session.range(0..4).map_with(table.clone(), |table, n| table[&n]);
            assert_eq!(found.collect().unwrap(), [0, 1, 2, 3].map(|n| table[&n]));
        }
    });
}

#[test]
fn a_partition_of_a_step_counts_once() {
    everywhere(|session| {
        let seen = session.accumulator::<i64>();
        let numbers = session.range(0..60).map_with((seen.clone(), seen.clone()), |(a, b), n| {
            a.add(1);
            b.add(100);
            (n, ())
        });
        assert_eq!(numbers.sort_by_key().count().unwrap(), 60);
        assert_eq!(numbers.take(1).unwrap(), [(0, ())]);
        seen.add(-60);
        assert_eq!(seen.value(), 6000);
    });
}
