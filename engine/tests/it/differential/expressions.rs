//! Random expressions, as SQL. Each gives the same bits on any device, unless it says otherwise.

use super::dice::Dice;
use super::tables::{COLUMNS, Kind, WORDS};

const COMPARISONS: [&str; 8] =
    ["=", "<>", "<", "<=", ">", ">=", "IS DISTINCT FROM", "IS NOT DISTINCT FROM"];

const INTEGER_TYPES: [&str; 6] =
    ["TINYINT", "SMALLINT", "INT", "BIGINT", "INT UNSIGNED", "BIGINT UNSIGNED"];

const DECIMAL_TYPES: [&str; 4] =
    ["DECIMAL(5,1)", "DECIMAL(12,0)", "DECIMAL(18,6)", "DECIMAL(30,2)"];

/// Draws expressions over the columns of some tables.
pub struct Scope<'a> {
    pub dice: &'a mut Dice,
    pub tables: &'a [&'a str],
}

impl Scope<'_> {
    /// Each kind is as likely as a column of it is.
    pub fn kind(&mut self) -> Kind {
        self.dice.pick(&COLUMNS).1
    }

    pub fn column(&mut self, kind: Kind) -> String {
        let names: Vec<_> = COLUMNS.iter().filter(|column| column.1 == kind).collect();
        format!("{}.{}", self.dice.pick(self.tables), self.dice.pick(&names).0)
    }

    pub fn any_column(&mut self) -> String {
        let kind = self.kind();
        self.column(kind)
    }

    pub fn any(&mut self, depth: usize) -> String {
        let kind = self.kind();
        self.of(kind, depth)
    }

    pub fn of(&mut self, kind: Kind, depth: usize) -> String {
        let Some(below) = depth.checked_sub(1) else { return self.column(kind) };
        let template = match self.dice.below(12) {
            0 => "<same>",
            1 => self.dice.pick(&[
                "CASE WHEN <boolean> THEN <same> END",
                "CASE WHEN <boolean> THEN <same> ELSE <other> END",
                "CASE WHEN <boolean> THEN <other> WHEN <boolean> THEN NULL ELSE <same> END",
                "CASE <integer> WHEN 0 THEN <same> WHEN 1 THEN <other> ELSE <other> END",
            ]),
            2 => self.dice.pick(&["coalesce(<same>, <other>)", "nullif(<same>, <other>)"]),
            _ if kind == Kind::Boolean && self.dice.chance(0.6) => return self.comparison(below),
            _ => self.dice.pick(templates(kind)),
        };
        format!("({})", self.fill(template, kind, below))
    }

    /// A function whose last digits depend on the maths library, so nothing may be built on it.
    pub fn inexact(&mut self) -> String {
        let template = self.dice.pick(&[
            "exp(<double>)",
            "ln(abs(<double>) + 1)",
            "log10(abs(<double>) + 1)",
            "sin(<double>)",
            "cos(<double>)",
            "atan(<double>)",
            "power(abs(<double>) + 1, 0.3e0)",
        ]);
        self.fill(template, Kind::Float, 0)
    }

    /// One operation on columns that fails on some values.
    pub fn fallible(&mut self) -> String {
        let kind = self.dice.pick(&[Kind::Integer, Kind::Integer, Kind::Decimal]);
        let template = self.dice.pick(&[
            "<same> + <other>",
            "<same> - <other>",
            "<same> * <other>",
            "<same> / <other>",
            "<same> % <other>",
            "abs(<same>)",
            "CAST(<number> AS <integer type>)",
            "CAST(<same> AS <decimal type>)",
        ]);
        self.fill(template, kind, 0)
    }

    fn comparison(&mut self, depth: usize) -> String {
        let kind = self.kind();
        let template = self.dice.pick(&[
            "<same> <compare> <other>",
            "<same> <compare> <other>",
            "<same> <compare> <literal>",
            "<number> <compare> <number>",
            "<same> <not>BETWEEN <literal> AND <other>",
            "<same> <not>IN (<literal>, <other>)",
            "<same> <not>IN (<literal>, <literal>, <literal>, <literal>, <literal>)",
            "<same> <not>IN (<literal>, <literal>, <literal>, NULL)",
            "<same> IS <not>NULL",
        ]);
        format!("({})", self.fill(template, kind, depth))
    }

    /// Replaces each `<hole>`.
    pub fn fill(&mut self, template: &str, kind: Kind, depth: usize) -> String {
        let mut pieces = template.split('<');
        let mut text = pieces.next().unwrap().to_owned();
        for piece in pieces {
            let (hole, rest) = piece.split_once('>').unwrap();
            text += &self.hole(hole, kind, depth);
            text += rest;
        }
        text
    }

    fn hole(&mut self, hole: &str, kind: Kind, most_depth: usize) -> String {
        let depth = self.dice.below(most_depth + 1).max(self.dice.below(most_depth + 1));
        match hole {
            "same" => self.of(kind, depth),
            "other" if self.dice.chance(0.5) => self.of(kind, depth),
            "other" | "literal" => self.literal(kind),
            "boolean" => self.of(Kind::Boolean, depth.max(1)),
            "integer" => self.of(Kind::Integer, depth),
            "decimal" => self.of(Kind::Decimal, depth),
            "double" => format!("CAST({} AS DOUBLE)", self.of(Kind::Float, depth)),
            "date" => self.of(Kind::Date, depth),
            "timestamp" => self.of(Kind::Timestamp, depth),
            "text" => self.of(Kind::Text, depth),
            "number" => {
                let kind = self.dice.pick(&[Kind::Integer, Kind::Decimal, Kind::Float]);
                self.of(kind, depth)
            }
            "small" => self.dice.between(0, 6).to_string(),
            "word" => self.literal(Kind::Text),
            "pattern" => self.pattern(),
            _ => self.dice.pick(keywords(hole)).into(),
        }
    }

    pub fn literal(&mut self, kind: Kind) -> String {
        let dice = &mut *self.dice;
        let spread = dice.pick(&[3, 3, 50, 3000]);
        let number = dice.between(-spread / 3, spread);
        let day = |dice: &mut Dice| {
            let year = dice.pick(&[1969, 1970, 1970, 1970, 1972, 2000]);
            format!("{year}-{:02}-{:02}", dice.pick(&[1, 1, 2, 12]), dice.between(1, 28))
        };
        match kind {
            Kind::Boolean => dice.chance(0.5).to_string(),
            Kind::Integer if dice.chance(0.05) => {
                format!("({})", dice.pick(&[127, -128, 255, 1 << 31, i64::MAX, -i64::MAX]))
            }
            Kind::Integer => format!("({number})"),
            Kind::Decimal => format!("({:.2})", number as f64 * 1.25),
            Kind::Float if dice.chance(0.1) => {
                format!("CAST('{}' AS DOUBLE)", dice.pick(&["NaN", "inf", "-inf", "-0.0"]))
            }
            Kind::Float => format!("CAST({} AS DOUBLE)", number as f64 * 0.25),
            Kind::Date => format!("DATE '{}'", day(dice)),
            Kind::Timestamp => format!("TIMESTAMP '{} {:02}:00:00'", day(dice), dice.below(24)),
            Kind::Text => quoted(dice.pick(&WORDS)),
        }
    }

    fn pattern(&mut self) -> String {
        let pieces =
            ["%", "%", "%", "_", "_", "a", "a", "b", "ab", "1", " ", "é", "本", "\\%", "\\_"];
        let mut pattern: String =
            (0..=self.dice.below(4)).map(|_| self.dice.pick(&pieces)).collect();
        if self.dice.chance(0.5) {
            pattern = format!("%{pattern}%");
        }
        quoted(&pattern)
    }
}

fn quoted(text: &str) -> String {
    format!("'{}'", text.replace('\'', "''"))
}

fn keywords(hole: &str) -> &'static [&'static str] {
    match hole {
        "compare" => &COMPARISONS,
        "not" => &["", "", "NOT "],
        "arithmetic" => &["+", "-", "*"],
        "division" => &["/", "%"],
        "cast" => &["CAST", "TRY_CAST"],
        "integer type" => &INTEGER_TYPES,
        "decimal type" => &DECIMAL_TYPES,
        "date part" => &["year", "quarter", "month", "week", "day", "dow", "doy"],
        "time part" => &["year", "month", "day", "hour", "minute"],
        "period" => &["year", "quarter", "month", "week", "day", "hour", "minute", "second"],
        _ => super::texts::keywords(hole).unwrap_or_else(|| unreachable!("no hole {hole}")),
    }
}

fn templates(kind: Kind) -> &'static [&'static str] {
    match kind {
        Kind::Boolean => &[
            "<boolean> AND <boolean>",
            "<boolean> OR <boolean>",
            "<boolean> OR <same>",
            "NOT <boolean>",
            "<boolean> IS <not>TRUE",
            "<boolean> IS <not>FALSE",
            "<text> <not>LIKE <pattern>",
            "<text> <not>LIKE <pattern>",
            "<text> <not>ILIKE '%aB%'",
            "starts_with(<text>, <word>)",
            "ends_with(<text>, <word>)",
            "isnan(<double>)",
        ],
        Kind::Integer => &[
            "<same> <arithmetic> <other>",
            "<same> <arithmetic> <other>",
            "<same> <arithmetic> <literal>",
            "<same> <division> nullif(<other>, 0)",
            "CASE WHEN t.i16 = 0 THEN 0 ELSE <same> <division> t.i16 END",
            "abs(<same>)",
            "-CAST(<same> AS BIGINT)",
            "<cast>(<number> AS <integer type>)",
            "CAST(<boolean> AS INT)",
            "extract(<date part> FROM <date>)",
            "extract(<time part> FROM <timestamp>)",
            "length(<text>)",
            "octet_length(<text>)",
            "strpos(<text>, <word>)",
            "greatest(<same>, <other>)",
        ],
        Kind::Decimal => &[
            "<same> <arithmetic> <other>",
            "<same> <arithmetic> <other>",
            "<same> <arithmetic> <integer>",
            "<same> <division> nullif(<other>, 0)",
            "-<same>",
            "abs(<same>)",
            "round(<same>, 1)",
            "<cast>(<same> AS <decimal type>)",
            "<cast>(<integer> AS <decimal type>)",
            "least(<same>, <other>)",
        ],
        Kind::Float => &[
            "<same> <arithmetic> <other>",
            "<same> <arithmetic> <other>",
            "<double> / nullif(<other>, 0)",
            "-<same>",
            "abs(<same>)",
            "floor(<same>)",
            "ceil(<same>)",
            "round(<same>)",
            "sqrt(abs(<double>))",
            "CAST(<number> AS DOUBLE)",
            "CAST(<integer> AS REAL)",
        ],
        Kind::Date => &[
            "<same> + INTERVAL '<small> days'",
            "<same> - INTERVAL '<small> months'",
            "CAST(<timestamp> AS DATE)",
        ],
        Kind::Timestamp => &[
            "<same> + INTERVAL '<small> hours'",
            "<same> - INTERVAL '<small> days'",
            "date_trunc('<period>', <same>)",
            "CAST(<date> AS TIMESTAMP)",
        ],
        Kind::Text => &[
            "substring(<same> FROM <small> FOR <small>)",
            "substr(<same>, <small>)",
            "left(<same>, <small>)",
            "trim(<same>)",
            "ltrim(<same>)",
        ],
    }
}
