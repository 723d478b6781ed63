//! Datasets to frames and back.

use pelton::{Session, Wait};
use serde::{Deserialize, Serialize};

use super::{assert_fails, contents, everywhere};
use crate::support::{cells, run};

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
struct Order {
    id: u32,
    buyer: Option<String>,
    sizes: Vec<(i8, bool)>,
}

fn order(id: u64) -> Order {
    let buyer = (!id.is_multiple_of(3)).then(|| format!("b{}", id % 3));
    Order { id: id as u32, buyer, sizes: vec![(-1, true); id as usize % 2] }
}

fn query<T: pelton::Data>(session: &Session, sql: &str) -> pelton::Result<Vec<T>> {
    session.sql(sql).wait()?.to_dataset().collect()
}

#[test]
fn one_job_mixes_closures_and_sql() {
    everywhere(|session| {
        let orders = session.range(0..20_000).map(order).repartition(5);
        session.register_frame("orders", &orders.to_frame().unwrap()).unwrap();
        let counts = query::<(Option<String>, u16)>(
            session,
            "SELECT buyer, count(*) FROM orders GROUP BY 1 ORDER BY 1",
        );
        assert_eq!(
            counts.unwrap(),
            [(Some("b1".into()), 6667), (Some("b2".into()), 6666), (None, 6667)]
        );
        let all = query::<Order>(
            session,
            r#"SELECT sizes, 0 AS extra, buyer, id AS "ID" FROM orders ORDER BY id"#,
        );
        assert!(all.unwrap() == Vec::from_iter((0..20_000).map(order)));
        let plan = cells(&run(session, "EXPLAIN SELECT * FROM orders").unwrap()).concat().concat();
        assert!(plan.contains("dataset=[to SQL]"), "{plan}");

        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("orders/");
        assert_eq!(
            orders.filter(|order| order.id < 4).write().unwrap().save(&path).wait().unwrap(),
            4
        );
        assert_eq!(
            contents(session.read(&path).wait().unwrap().to_dataset::<Order>()),
            [0, 1, 2, 3].map(order)
        );
    });
}

#[test]
fn a_column_that_does_not_fit_is_named() {
    everywhere(|session| {
        assert_fails(query::<Order>(session, "SELECT 1 AS id"), "there is no column 'buyer'");
        assert_fails(query::<(u8, u8)>(session, "SELECT 1"), "it takes 2 of them, and there are 1");
        assert_fails(
            query::<i64>(session, "SELECT 1.5 AS price"),
            "'price': Decimal128(2, 1) has fractions",
        );
        assert_fails(query::<u8>(session, "SELECT 256 AS size"), "'size'");
        assert_fails(query::<String>(session, "SELECT NULL AS name"), "'name': it has a null");
        let failing = session.range(0..9).map(|n| 1 / (n / 100)).to_frame().unwrap();
        assert_fails(failing.collect().wait(), "a closure panicked: attempt to divide by zero");
    });
}
