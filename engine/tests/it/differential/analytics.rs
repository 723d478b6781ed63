//! Random windows, grouping sets, and aggregates that take a pass of their own.

use super::expressions::Scope;
use super::queries::{Generator, Query, measure, named};
use super::tables::{ADDABLE_FLOAT, Kind};

/// Their sums and products stay exact in doubles, or far from any rounding that matters.
const SMALL_NUMBERS: [&str; 3] = ["t.i8", "t.u8", "t.id"];

impl Generator<'_> {
    pub fn window(&mut self) -> Query {
        let partition = Vec::from_iter((0..[1, 0, 2, 1][self.turn % 4]).map(|_| self.key()));
        let partition = match partition.is_empty() {
            true => String::new(),
            false => format!("PARTITION BY {}", partition.join(", ")),
        };
        let (key, distance) = self.dice.pick(&[
            ("t.i16", "3"),
            ("t.u8", "200"),
            ("t.d9", "2.5"),
            ("t.quarters", "0.5"),
            ("least(t.us, TIMESTAMP '9000-01-01')", "INTERVAL '30 hours'"),
        ]);
        let (by_value, by_any) = (self.directed(key), self.key());
        let by_any = self.directed(&by_any);
        // The rows of the first order have no peers, so that any function has one answer.
        let (order, unit, distance, has_peers) = match self.turn % 3 {
            0 => {
                (format!("{by_any}, t.id"), "ROWS", self.dice.pick(&["1", "2", "20", "700"]), false)
            }
            1 => (by_value, "RANGE", distance, true),
            _ => (by_any, "GROUPS", self.dice.pick(&["1", "3"]), true),
        };
        let mut columns = vec!["t.id".to_owned()];
        while columns.len() < 7 {
            let edges = [
                "UNBOUNDED PRECEDING",
                "# PRECEDING",
                "CURRENT ROW",
                "# FOLLOWING",
                "UNBOUNDED FOLLOWING",
            ];
            let start = self.dice.below(4);
            let end = start.max(1) + self.dice.below(5 - start.max(1));
            let frame = format!("{unit} BETWEEN {} AND {}", edges[start], edges[end])
                .replace('#', distance);
            let call = window_call(&mut self.scope(&["t"]), has_peers);
            let call = format!("{call} OVER ({partition} ORDER BY {order} {frame})");
            columns.extend((self.has_answer)(&format!("SELECT {call} FROM t")).then_some(call));
        }
        format!("SELECT {} FROM t{}", named(&columns), self.filter("t", 0.3)).into()
    }

    pub fn top_rows(&mut self) -> Query {
        let (partition, order) = (self.key(), self.key());
        let (function, last_key) =
            [("row_number", ", t.id"), ("rank", ""), ("dense_rank", "")][self.turn % 3];
        let window =
            format!("PARTITION BY {partition} ORDER BY {}{last_key}", self.directed(&order));
        let test = self.dice.pick(&["= 1", "= 1", "<= 3", "< 3", "= 2"]);
        format!("SELECT * FROM (SELECT t.id, t.s, {function}() OVER ({window}) AS n FROM t) WHERE n {test}").into()
    }

    pub fn grouping_sets(&mut self) -> Query {
        let keys = [
            Kind::Integer,
            Kind::Text,
            self.dice.pick(&[Kind::Date, Kind::Boolean, Kind::Decimal]),
        ];
        let [a, b, c] = keys.map(|kind| self.scope(&["t"]).column(kind));
        let sets = match self.turn % 4 {
            0 => format!("ROLLUP ({a}, {b}, {c})"),
            1 => format!("CUBE ({a}, {b}, {c})"),
            2 => format!("GROUPING SETS (({a}, {b}), ({c}), ({c}), ())"),
            _ => format!("{b}, ROLLUP ({c}, {a})"),
        };
        let mut columns = vec![format!("grouping({a}, {b}, {c})"), a, b, c, "count(*)".into()];
        columns.extend((0..3).map(|_| self.valid(measure)));
        if self.turn % 3 == 2 {
            columns.push(format!("count(DISTINCT {})", self.scope(&["t"]).any_column()));
        }
        format!("SELECT {} FROM t{} GROUP BY {sets}", named(&columns), self.filter("t", 0.4)).into()
    }

    pub fn statistics(&mut self) -> Query {
        let keys = Vec::from_iter((0..self.turn % 3).map(|_| self.key()));
        let mut columns = keys.clone();
        while columns.len() < keys.len() + 4 {
            let turn = 4 * self.turn + columns.len();
            let call = statistic(&mut self.scope(&["t"]), turn);
            columns.extend((self.has_answer)(&format!("SELECT {call} FROM t")).then_some(call));
        }
        let groups = ["", " GROUP BY 1", " GROUP BY 1, 2"][keys.len()];
        format!("SELECT {} FROM t{}{groups}", named(&columns), self.filter("t", 0.3)).into()
    }

    fn directed(&mut self, key: &str) -> String {
        format!(
            "{key} {} NULLS {}",
            self.dice.pick(&["ASC", "DESC"]),
            self.dice.pick(&["FIRST", "LAST"])
        )
    }
}

fn window_call(scope: &mut Scope, has_peers: bool) -> String {
    let (value, nulls) = (scope.any_column(), scope.dice.pick(&["", " IGNORE NULLS"]));
    let [y, x] = [(); 2].map(|()| scope.dice.pick(&SMALL_NUMBERS));
    let steps = scope.dice.pick(&[1, 1, 2, 9]);
    match scope.dice.below(if has_peers { 8 } else { 14 }) {
        0 | 1 => {
            format!("{}()", scope.dice.pick(&["rank", "dense_rank", "percent_rank", "cume_dist"]))
        }
        2 => "count(*)".into(),
        3 => format!("{}({y}, {x})", scope.dice.pick(&["corr", "covar_samp", "regr_slope"])),
        4..8 => measure(scope),
        8 => "row_number()".into(),
        9 => format!("ntile({})", scope.dice.pick(&[1, 3, 100])),
        10 => format!("{}({value}, {steps}){nulls}", scope.dice.pick(&["lag", "lead"])),
        11 => format!(
            "{}(t.{}){nulls}",
            scope.dice.pick(&["lag", "lead"]),
            scope.dice.pick(&["i32, -2, 7", "s, 1, 'none'"])
        ),
        12 => format!("{}({value}){nulls}", scope.dice.pick(&["first_value", "last_value"])),
        _ => format!("nth_value({value}, {steps}){nulls}"),
    }
}

fn statistic(scope: &mut Scope, turn: usize) -> String {
    let kind = scope.dice.pick(&[Kind::Integer, Kind::Decimal, Kind::Float]);
    let (number, value, other) = (scope.column(kind), scope.any_column(), scope.any_column());
    let number = number.replace("f32", ADDABLE_FLOAT);
    let [y, x] = [(); 2].map(|()| scope.dice.pick(&SMALL_NUMBERS));
    let direction = scope.dice.pick(&["ASC", "DESC"]);
    let call = match turn % 7 {
        0 => format!("median({}{number})", scope.dice.pick(&["", "", "DISTINCT "])),
        1 => {
            let share = scope.dice.pick(&[0.0, 0.25, 0.5, 0.9, 1.0]);
            format!("percentile_cont({share}) WITHIN GROUP (ORDER BY {number} {direction})")
        }
        2 => format!("approx_count_distinct({value})"),
        3 => format!(
            "{}({y}, {x})",
            scope.dice.pick(&["corr", "covar_samp", "covar_pop", "regr_slope"])
        ),
        4 => return format!("{}({value}, t.id)", scope.dice.pick(&["min_by", "max_by"])),
        5 => {
            let function = scope.dice.pick(&["first_value", "last_value"]);
            format!("{function}({value} ORDER BY {other} {direction}, t.id)")
        }
        _ => format!("{}(DISTINCT {number})", scope.dice.pick(&["count", "count", "max"])),
    };
    match scope.dice.chance(0.2) {
        true => format!("{call} FILTER (WHERE t.flag)"),
        false => call,
    }
}
