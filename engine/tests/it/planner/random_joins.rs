//! Seeded join queries give the same rows in the planner's order as in the written one.

use rand::rngs::StdRng;
use rand::seq::IndexedRandom;
use rand::{Rng, SeedableRng};

use super::Database;

const TABLE_ROWS: [usize; 7] = [0, 1, 6, 14, 25, 40, 70];

/// Every table has these columns: a unique key, one without nulls, one with, and one of `INT`s.
const COLUMNS: [&str; 4] = ["id", "a", "b", "c"];

fn database() -> Database {
    let database = Database::new();
    for (table, rows) in TABLE_ROWS.into_iter().enumerate() {
        let query = format!(
            "SELECT value AS id, nullif((value * 7 + {table}) % 13, 99) AS a, \
             nullif((value * value + {table}) % 17, {table} % 3) AS b, \
             CAST(nullif(value % 11, 5) AS INT) AS c FROM range({rows})"
        );
        match table {
            3 => drop(database.rows(&format!("CREATE TABLE t{table} AS {query}"))),
            _ => database.create(&format!("t{table}"), &query),
        }
    }
    database
}

/// An item of a `FROM` clause.
struct Source {
    sql: String,
    columns: Vec<String>,
}

struct Generator {
    random: StdRng,
    aliases: usize,
}

impl Generator {
    fn pick<T: Clone>(&mut self, choices: &[T]) -> T {
        choices.choose(&mut self.random).unwrap().clone()
    }

    fn named(&mut self, sql: String) -> Source {
        self.aliases += 1;
        let alias = format!("r{}", self.aliases);
        let columns = COLUMNS.map(|column| format!("{alias}.{column}")).to_vec();
        Source { sql: format!("{sql} AS {alias}"), columns }
    }

    fn table(&mut self) -> Source {
        let table = self.pick(&[0, 1, 2, 2, 3, 3, 3, 4, 4, 4, 4, 5, 5, 5, 5, 6, 6, 6]);
        self.named(format!("t{table}"))
    }

    fn source(&mut self, tables: usize) -> Source {
        if self.random.random_bool(0.15) {
            let query = self.query(tables);
            return self.named(format!("({query})"));
        }
        if tables == 1 {
            return self.table();
        }
        let left_tables = self.random.random_range(1..tables);
        let (left, right) = (self.source(left_tables), self.source(tables - left_tables));
        let condition = self.join_condition(&left.columns, &right.columns);
        let kind = match self.random.random_range(0..12) {
            0..6 => "INNER",
            6..8 => "LEFT",
            8 => "RIGHT",
            9 => "FULL",
            _ => self.pick(&["LEFT SEMI", "LEFT ANTI", "RIGHT SEMI", "RIGHT ANTI"]),
        };
        let columns = match kind {
            "LEFT SEMI" | "LEFT ANTI" => left.columns,
            "RIGHT SEMI" | "RIGHT ANTI" => right.columns,
            _ => [left.columns, right.columns].concat(),
        };
        Source { sql: format!("({} {kind} JOIN {} ON {condition})", left.sql, right.sql), columns }
    }

    fn join_condition(&mut self, left: &[String], right: &[String]) -> String {
        let [a, b] = [left, right].map(|side| self.pick(side));
        let [c, d] = [left, right].map(|side| self.pick(side));
        match self.random.random_range(0..16) {
            0 => format!("{a} + 1 = {b}"),
            1 => format!("{a} + {c} = {b}"),
            2 => format!("{a} IS NOT DISTINCT FROM {b}"),
            3 => format!("{a} < {b} AND {a} > {b} - 3"),
            4 => format!("{a} = {b} AND {c} = {d}"),
            5 => format!("{a} = {b} AND {c} <> {d}"),
            6 => format!("{a} = {b} AND {}", self.test(left)),
            7 => format!("{a} = {b} AND {}", self.test(right)),
            _ => format!("{a} = {b}"),
        }
    }

    fn test(&mut self, columns: &[String]) -> String {
        let (a, b) = (self.pick(columns), self.pick(columns));
        let number = self.random.random_range(2..12);
        match self.random.random_range(0..6) {
            0 => format!("({a} IS NULL OR {b} > {number})"),
            1 => format!("{a} <= {b}"),
            2 => format!("coalesce({a}, 0) < {number}"),
            3 => format!("{a} IS NOT NULL"),
            _ => format!("{a} <> {number}"),
        }
    }

    fn subquery_test(&mut self, outer: &[String]) -> String {
        let tables = self.pick(&[1, 1, 2]);
        let Source { sql, columns } = self.source(tables);
        let (a, b) = (self.pick(outer), self.pick(&columns));
        let (link, test) = (self.join_condition(outer, &columns), self.test(&columns));
        match self.random.random_range(0..8) {
            0 => format!("EXISTS (SELECT 1 FROM {sql} WHERE {link})"),
            1 => format!("NOT EXISTS (SELECT 1 FROM {sql} WHERE {link})"),
            2 => format!("{a} IN (SELECT {b} FROM {sql} WHERE {test})"),
            3 | 4 => format!("{a} NOT IN (SELECT {b} FROM {sql} WHERE {} < 4)", columns[0]),
            5 => format!("({} OR EXISTS (SELECT 1 FROM {sql} WHERE {link}))", self.test(outer)),
            6 => format!("{a} < (SELECT max({b}) FROM {sql})"),
            _ => format!("{a} >= (SELECT count(*) FROM {sql} WHERE {b} = {})", self.pick(outer)),
        }
    }

    /// A query with the columns of a table.
    fn query(&mut self, tables: usize) -> String {
        let Source { sql, columns } = self.source(tables);
        let mut terms = vec!["true".to_owned()];
        for _ in 0..self.random.random_range(0..3) {
            terms.push(match self.random.random_bool(0.5) {
                true => self.test(&columns),
                false => self.subquery_test(&columns),
            });
        }
        let body = format!("FROM {sql} WHERE {}", terms.join(" AND "));
        let [id, a, b, c] = COLUMNS.map(|_| self.pick(&columns));
        match self.random.random_range(0..6) {
            0 => format!(
                "SELECT {id} AS id, count(*) AS a, min({b}) AS b, max({c}) AS c {body} GROUP BY 1"
            ),
            1 => format!("SELECT DISTINCT {id} AS id, {a} AS a, {b} AS b, 1 AS c {body}"),
            _ => format!("SELECT {id} AS id, {a} AS a, {b} AS b, {c} AS c {body}"),
        }
    }
}

#[test]
fn reordering_keeps_every_answer() {
    let database = database();
    let queries = std::env::var("PELTON_PLANNER_QUERIES").map_or(250, |text| text.parse().unwrap());
    let mut with_rows = 0;
    for seed in 0..queries {
        let mut generator = Generator { random: StdRng::seed_from_u64(seed), aliases: 0 };
        let sql = generator.query(2 + seed as usize % 5);
        // Every other query repartitions both sides of its joins, as large ones do.
        let shared_rows = if seed % 2 == 0 { "0" } else { "1000" };
        database.set("datafusion.optimizer.hash_join_single_partition_threshold_rows", shared_rows);

        database.set("planner.reorder_joins", "false");
        let written = database.rows(&sql);
        database.set("planner.reorder_joins", "true");
        assert_eq!(database.rows(&sql), written, "seed {seed}: {sql}");
        with_rows += u64::from(!written.is_empty());
    }
    assert!(with_rows * 2 > queries, "only {with_rows} of {queries} queries gave rows");
}

#[test]
fn dozens_of_tables_are_joined_right() {
    let database = database();
    for tables in [12, 40, 70] {
        for chained in [true, false] {
            let joins = (1..tables).map(|at| {
                let kind = if at % 7 == 0 { "LEFT" } else { "INNER" };
                let partner = if chained { at - 1 } else { 0 };
                format!("{kind} JOIN t{} r{at} ON r{at}.id = r{partner}.id", 4 + at % 3)
            });
            let joins = joins.collect::<Vec<_>>().join(" ");
            let sql = format!("SELECT count(*), sum(r{}.id) FROM t6 r0 {joins}", tables - 1);
            assert_eq!(database.rows(&sql), ["25 300"], "{tables} tables");
        }
    }
}
