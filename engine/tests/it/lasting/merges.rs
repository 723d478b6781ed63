//! Seeded `MERGE`s beside a plain model, and writers that race.

use itertools::Itertools;
use rand::prelude::*;

use super::session_in;
use crate::support::{Folder, assert_mentions, error, rows};

/// A key, a partition and a value.
type Row = [Option<i64>; 3];

#[derive(Clone, Copy, PartialEq)]
enum When {
    Matched,
    NotMatched,
    BySource,
}

/// It applies to the rows whose value is below the bound, if it has one. That of the source counts, if any.
struct Clause {
    when: When,
    bound: Option<i64>,
    deletes: bool,
}

fn spell(value: Option<i64>) -> String {
    value.map_or("NULL".into(), |own| own.to_string())
}

fn some_rows(random: &mut StdRng, count: usize) -> Vec<Row> {
    (0..count)
        .map(|_| {
            [30, 3, 10].map(|end| random.random_bool(0.9).then(|| random.random_range(0..end)))
        })
        .collect()
}

fn values(all: &[Row]) -> String {
    let row = |row: &Row| {
        format!("({})", row.map(|own| format!("CAST({} AS BIGINT)", spell(own))).join(", "))
    };
    format!("VALUES {}", all.iter().map(row).join(", "))
}

fn sql_of(clause: &Clause) -> String {
    let (when, side, action) = match clause.when {
        When::Matched => ("MATCHED", "s", "UPDATE SET v = t.v + s.v, p = s.p"),
        When::NotMatched => ("NOT MATCHED", "s", "INSERT *"),
        When::BySource => ("NOT MATCHED BY SOURCE", "t", "UPDATE SET v = t.v + 1"),
    };
    let condition = clause.bound.map(|bound| format!("AND {side}.v < {bound}")).unwrap_or_default();
    format!("WHEN {when} {condition} THEN {}", if clause.deletes { "DELETE" } else { action })
}

/// The new rows and the count of the changes, unless a row has several matches.
fn model(target: &[Row], source: &[Row], clauses: &[Clause]) -> Option<(Vec<Row>, usize)> {
    let choose = |when, value: Option<i64>| {
        clauses.iter().find(|own| {
            own.when == when && own.bound.is_none_or(|bound| value.is_some_and(|v| v < bound))
        })
    };
    let are_matched = |a: &Row, b: &Row| a[0].is_some() && a[0] == b[0];
    let only_deletes = clauses
        .iter()
        .find(|own| own.when == When::Matched)
        .is_some_and(|own| own.deletes && own.bound.is_none());
    let may_repeat = only_deletes || clauses.iter().all(|own| own.when == When::NotMatched);
    let (mut new, mut count) = (Vec::new(), 0);
    for old in target {
        let (clause, updated) =
            match Vec::from_iter(source.iter().filter(|own| are_matched(old, own)))[..] {
                [] => (choose(When::BySource, old[2]), [old[0], old[1], old[2].map(|v| v + 1)]),
                [_, _, ..] if !may_repeat => return None,
                [own, ..] => (
                    choose(When::Matched, own[2]),
                    [old[0], own[1], old[2].zip(own[2]).map(|(a, b)| a + b)],
                ),
            };
        count += usize::from(clause.is_some());
        new.extend(clause.map_or(Some(*old), |own| (!own.deletes).then_some(updated)));
    }
    let added = source.iter().filter(|own| {
        !target.iter().any(|old| are_matched(old, own))
            && choose(When::NotMatched, own[2]).is_some()
    });
    count += added.clone().count();
    new.extend(added);
    Some((new, count))
}

#[test]
fn seeded_merges_agree_with_a_plain_model() {
    let (mut refused, mut changed) = (0, 0);
    for (seed, kind) in
        ["", "USING delta", "USING delta PARTITIONED BY (p)"].into_iter().enumerate()
    {
        let (folder, random) = (Folder::new(), &mut StdRng::seed_from_u64(seed as u64));
        let (session, mut target) = (session_in(&folder), Vec::new());
        rows(&session, &format!("CREATE TABLE t (k BIGINT, p BIGINT, v BIGINT) {kind}"));
        for _ in 0..25 {
            if target.len() < 10 {
                let more = some_rows(random, 8);
                rows(&session, &format!("INSERT INTO t {}", values(&more)));
                target.extend(more);
            }
            let (source, mut clauses) = (some_rows(random, 6), Vec::new());
            while clauses.is_empty() {
                for when in [When::Matched, When::NotMatched, When::BySource] {
                    for is_last in (0..random.random_range(0..3)).rev().map(|rest| rest == 0) {
                        let bound =
                            (!is_last || random.random()).then(|| random.random_range(0..10));
                        clauses.push(Clause {
                            when,
                            bound,
                            deletes: when != When::NotMatched && random.random_bool(0.3),
                        });
                    }
                }
            }
            // A sorted source is stored first.
            let order = if random.random() { "ORDER BY 1" } else { "" };
            let sql = format!(
                "MERGE INTO t USING (FROM ({}) {order}) s (k, p, v) ON t.k = s.k {}",
                values(&source),
                clauses.iter().map(sql_of).join(" ")
            );
            match model(&target, &source, &clauses) {
                Some((new, count)) => {
                    assert_eq!(rows(&session, &sql), [count.to_string()], "{sql}");
                    (target, changed) = (new, changed + count);
                }
                None => {
                    assert_mentions(&error(&session, &sql), &["several rows of the source"]);
                    refused += 1;
                }
            }
            let expected =
                Vec::from_iter(target.iter().map(|row| row.map(spell).join(" ")).sorted());
            assert_eq!(
                Vec::from_iter(rows(&session, "FROM t").into_iter().sorted()),
                expected,
                "{sql}"
            );
        }
    }
    assert!(refused > 0 && changed > 100, "{refused} {changed}");
}

#[test]
fn writers_that_race_lose_no_update() {
    for kind in ["", "USING delta"] {
        let folder = Folder::new();
        let first = session_in(&folder);
        rows(&first, &format!("CREATE TABLE t {kind} AS SELECT 0 AS k, 0 AS n"));
        let statements = [
            "MERGE INTO t USING (VALUES (0), (1)) s (k) ON t.k = s.k WHEN MATCHED THEN UPDATE SET n = n + 1 WHEN NOT MATCHED THEN INSERT VALUES (s.k, 1)",
            "UPDATE t SET n = n + 10 WHERE k = 0",
            "INSERT INTO t VALUES (2, 1)",
            if kind.is_empty() { "DELETE FROM t WHERE k IN (SELECT 9)" } else { "OPTIMIZE t" },
        ];
        std::thread::scope(|scope| {
            for sql in statements {
                let session = if kind.is_empty() { first.clone() } else { session_in(&folder) };
                scope.spawn(move || (0..5).for_each(|_| drop(rows(&session, sql))));
            }
        });
        assert_eq!(
            rows(&first, "SELECT k, count(*), sum(n) FROM t GROUP BY k ORDER BY k"),
            ["0 1 55", "1 1 5", "2 5 5"]
        );
    }
}
