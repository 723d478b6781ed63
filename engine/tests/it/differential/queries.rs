//! Random queries over the tables `t` and `u`. SQL fixes the answer of each.

use super::dice::Dice;
use super::expressions::Scope;
use super::tables::{ADDABLE_FLOAT, COLUMNS, Kind, Table};

/// Keeps a skewed join's answer small enough to compare.
const MOST_PAIRS: f64 = 150_000.0;

pub struct Query {
    pub sql: String,
    pub is_ordered: bool,
}

impl From<String> for Query {
    fn from(sql: String) -> Self {
        Self { sql, is_ordered: false }
    }
}

pub struct Generator<'a> {
    pub dice: &'a mut Dice,
    pub tables: &'a [Table; 2],
    /// The case's number, which steps through the forms of a family so that few cases cover all.
    pub turn: usize,
    /// Whether the CPU can run a query.
    pub has_answer: &'a dyn Fn(&str) -> bool,
}

impl Generator<'_> {
    pub fn projection(&mut self) -> Query {
        let mut columns = vec!["t.id".to_owned()];
        for _ in 0..10 {
            columns.push(self.valid(|scope| scope.any(2)));
        }
        columns.push(self.valid(|scope| scope.of(Kind::Boolean, 3)));
        columns.push(self.valid(|scope| scope.inexact()));
        let filter = self.filter("t", 0.5);
        format!("SELECT {} FROM t{filter}", named(&columns)).into()
    }

    pub fn failure(&mut self) -> Query {
        format!("SELECT t.id, {} AS c1 FROM t", self.scope(&["t"]).fallible()).into()
    }

    pub fn aggregate(&mut self) -> Query {
        let keys: Vec<_> = (0..[0, 1, 2, 1, 3, 1][self.turn % 6]).map(|_| self.key()).collect();
        let mut measures = vec!["count(*)".to_owned()];
        for _ in 0..=self.dice.below(6) {
            measures.push(self.valid(measure));
        }
        if self.turn % 4 == 3 {
            measures.push(format!("count(DISTINCT {})", self.scope(&["t"]).any_column()));
        }
        let columns = named(&[&keys[..], &measures].concat());
        let mut sql = format!("SELECT {columns} FROM t{}", self.filter("t", 0.4));
        if !keys.is_empty() {
            sql += &format!(" GROUP BY {}", positions(keys.len()));
        }
        let size = format!("c{}", keys.len());
        match self.dice.below(6) {
            0 => format!("{sql} HAVING count(*) > 1"),
            1 => format!("SELECT {size}, count(*) AS n, max(c0) AS m FROM ({sql}) GROUP BY 1"),
            _ => sql,
        }
        .into()
    }

    /// What follows `FROM`, and the tables whose columns come out.
    fn joined(&mut self) -> (String, &'static [&'static str]) {
        const KINDS: [&str; 8] = [
            "INNER",
            "LEFT",
            "LEFT SEMI",
            "FULL",
            "LEFT ANTI",
            "RIGHT",
            "RIGHT SEMI",
            "RIGHT ANTI",
        ];
        let kind = KINDS[self.turn % KINDS.len()];
        let visible: &[&str] = match kind.split_once(' ') {
            Some(("LEFT", _)) => &["t"],
            Some(_) => &["u"],
            None => &["t", "u"],
        };
        let [left, right] = ["t", "u"].map(|table| match self.filter(table, 0.3) {
            filter if filter.is_empty() => table.to_owned(),
            filter => format!("(SELECT * FROM {table}{filter}) AS {table}"),
        });
        (format!("{left} {kind} JOIN {right} ON {}", self.join_condition()), visible)
    }

    /// Each reading takes other columns of one join.
    pub fn common_table(&mut self) -> Query {
        let (from, visible) = self.joined();
        let mut columns = Vec::from_iter((0..3).map(|_| self.scope(visible).any_column()));
        columns.push(format!("{}.id % 7", visible[0]));
        let readings = ["count(c0), count(DISTINCT c1)", "sum(c3), count(c2)", "count(*), max(c3)"];
        let all = readings.map(|own| format!("SELECT {own} FROM j")).join(" UNION ALL ");
        format!("WITH j AS (SELECT {} FROM {from}) {all}", named(&columns)).into()
    }

    pub fn join(&mut self) -> Query {
        let (from, visible) = self.joined();
        let mut columns: Vec<_> = visible.iter().map(|table| format!("{table}.id")).collect();
        columns.extend((0..3).map(|_| self.scope(visible).any_column()));
        if self.dice.chance(0.3) {
            let (id, [key, value]) = (&columns[0], columns.last_chunk().unwrap());
            let measures = format!("count(*) AS c1, sum({id}) AS c2, max({value}) AS c3");
            return format!("SELECT {key} AS c0, {measures} FROM {from} GROUP BY 1").into();
        }
        format!("SELECT {} FROM {from}", named(&columns)).into()
    }

    pub fn subquery(&mut self) -> Query {
        let key = self.join_key();
        let (on, filter) = (self.join_condition(), self.filter("u", 0.5));
        let other = self.scope(&["t"]).of(Kind::Boolean, 1);
        let condition = match self.turn % 7 {
            0 => format!("t.{key} NOT IN (SELECT u.{key} FROM u{filter})"),
            1 => format!("{other} OR EXISTS (SELECT 1 FROM u WHERE {on})"),
            2 => format!("t.{key} < (SELECT max(u.{key}) FROM u{filter})"),
            3 => format!("t.id > (SELECT avg(u.id) FROM u WHERE u.{key} = t.{key})"),
            4 => format!("NOT EXISTS (SELECT 1 FROM u WHERE {on})"),
            5 => format!("t.{key} IN (SELECT u.{key} FROM u{filter})"),
            _ => format!("(SELECT count(*) FROM u WHERE u.{key} = t.{key}) < 2"),
        };
        format!("SELECT t.id, t.{key} AS c1 FROM t WHERE {condition}").into()
    }

    pub fn set(&mut self) -> Query {
        let kinds: Vec<_> = (0..=self.dice.below(3)).map(|_| self.dice.pick(&COLUMNS).1).collect();
        let [left, right] = ["t", "u"].map(|table| {
            let columns: Vec<_> = kinds.iter().map(|&k| self.scope(&[table]).column(k)).collect();
            format!("{} FROM {table}{}", named(&columns), self.filter(table, 0.3))
        });
        let both = format!("SELECT {left} UNION ALL SELECT {right}");
        match self.turn % 6 {
            0 => format!("SELECT DISTINCT {left}"),
            1 => format!("SELECT c0, count(*) AS n FROM ({both}) GROUP BY 1"),
            2 => format!("SELECT {left} UNION SELECT {right}"),
            3 => format!("SELECT {left} EXCEPT SELECT {right}"),
            4 => format!("SELECT {left} INTERSECT SELECT {right}"),
            _ => both,
        }
        .into()
    }

    pub fn sort(&mut self) -> Query {
        let mut columns: Vec<_> = (0..=self.dice.below(3)).map(|_| self.key()).collect();
        // Rows that tie must look the same, so there is a payload only if no rows tie.
        let has_payload = self.dice.chance(0.6);
        columns.extend(has_payload.then(|| "t.id".to_owned()));
        let order: Vec<_> = (0..columns.len())
            .map(|column| {
                let direction = self.dice.pick(&["ASC", "DESC"]);
                format!("c{column} {direction} NULLS {}", self.dice.pick(&["FIRST", "LAST"]))
            })
            .collect();
        if has_payload {
            columns.extend((0..2).map(|_| self.scope(&["t"]).any_column()));
        }
        let limit = [" LIMIT 10", "", " LIMIT 900 OFFSET 3", " LIMIT 1", " LIMIT 100000000"];
        let (limit, filter) = (limit[self.turn % limit.len()], self.filter("t", 0.3));
        let (columns, order) = (named(&columns), order.join(", "));
        let sql = format!("SELECT {columns} FROM t{filter} ORDER BY {order}{limit}");
        Query { sql, is_ordered: true }
    }

    /// One of the operators that hold rows in device memory.
    pub fn heavy(&mut self) -> Query {
        let family = [Self::join, Self::aggregate, Self::sort][self.turn % 3];
        self.turn /= 3;
        family(self)
    }

    pub fn scope<'b>(&'b mut self, tables: &'b [&'b str]) -> Scope<'b> {
        Scope { dice: self.dice, tables }
    }

    /// An expression over `t` that fails on none of its rows.
    pub fn valid(&mut self, draw: fn(&mut Scope) -> String) -> String {
        loop {
            let expression = draw(&mut self.scope(&["t"]));
            if (self.has_answer)(&format!("SELECT {expression} FROM t")) {
                return expression;
            }
        }
    }

    pub fn key(&mut self) -> String {
        match self.dice.below(10) {
            0 => "t.id".into(),
            1 | 2 => self.valid(|scope| scope.any(1)),
            _ => self.scope(&["t"]).any_column(),
        }
    }

    pub fn filter(&mut self, table: &str, probability: f64) -> String {
        if !self.dice.chance(probability) {
            return String::new();
        }
        let condition = self.scope(&["t"]).of(Kind::Boolean, 2);
        format!(" WHERE {}", condition.replace("t.", &format!("{table}.")))
    }

    fn join_key(&mut self) -> &'static str {
        let [t, u] = self.tables;
        let small = |column: &&str| t.pairs(u, column) <= MOST_PAIRS;
        let columns = COLUMNS.iter().map(|column| column.0).filter(small);
        self.dice.pick(&columns.chain(["id", "id"]).collect::<Vec<_>>())
    }

    fn join_condition(&mut self) -> String {
        let equals = self.dice.pick(&["=", "=", "=", "IS NOT DISTINCT FROM"]);
        let mut keys = vec![self.join_key()];
        if self.dice.chance(0.3) {
            keys.push(self.dice.pick(&COLUMNS).0);
        }
        let mut terms: Vec<_> = keys.iter().map(|k| format!("(t.{k} {equals} u.{k})")).collect();
        match self.dice.below(6) {
            0 => terms.push(self.scope(&["t", "u"]).of(Kind::Boolean, 1)),
            1 => terms.push(format!("t.{0} <= u.{0}", self.dice.pick(&COLUMNS).0)),
            2 => terms.push("(t.id + u.id) % 3 <> 0".into()),
            _ => {}
        }
        terms.join(" AND ")
    }
}

pub fn measure(scope: &mut Scope) -> String {
    let depth = scope.dice.below(2);
    let exact = scope.dice.pick(&[Kind::Integer, Kind::Decimal]);
    let call = match scope.dice.below(10) {
        0 => format!("count({})", scope.any(depth)),
        1..4 => format!("{}({})", scope.dice.pick(&["min", "max"]), scope.any(depth)),
        4 | 5 => format!("sum({})", scope.of(exact, depth)),
        6 => format!("avg({})", scope.column(Kind::Decimal)),
        7 => format!("avg(t.{})", scope.dice.pick(&["i8", "i32", "u16", ADDABLE_FLOAT])),
        8 => format!("sum(t.{ADDABLE_FLOAT})"),
        _ => {
            let function = scope.dice.pick(&["var_samp", "var_pop", "stddev", "stddev_pop"]);
            format!("{function}(t.{})", scope.dice.pick(&["i8", "i16", "id"]))
        }
    };
    if scope.dice.chance(0.1) {
        return format!("{call} FILTER (WHERE {})", scope.of(Kind::Boolean, 1));
    }
    call
}

pub fn named(columns: &[String]) -> String {
    let named = columns.iter().enumerate().map(|(index, column)| format!("{column} AS c{index}"));
    named.collect::<Vec<_>>().join(",\n  ")
}

fn positions(count: usize) -> String {
    (1..=count).map(|position| position.to_string()).collect::<Vec<_>>().join(", ")
}
