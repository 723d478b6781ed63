//! Random functions that make, match or parse text, and dates in named time zones.

use super::expressions::Scope;
use super::queries::{Generator, Query, named};
use super::tables::Kind;

/// `@` is a text, which may be one that another function has made.
const FUNCTIONS: &[&str] = &[
    "upper(@)",
    "lower(@)",
    "lower(upper(@) || <odd word>)",
    "upper(<odd word> || @)",
    "initcap(@ || <odd word>)",
    "concat(@, <word>, @)",
    "concat_ws(<word>, @, @, <word>)",
    "@ || @",
    "replace(@, <word>, @)",
    "translate(@, 'aé本ab', <word>)",
    "reverse(@)",
    "repeat(@, t.i8 % 4)",
    "lpad(@, <small> * 3, <word>)",
    "rpad(@, t.i8)",
    "split_part(@, <word>, 2)",
    "split_part(@, 'a', nullif(t.i8 % 4, 0))",
    "btrim(@, <word>)",
    "rtrim(@, 'aé 0123456789')",
    "CAST(<integer> AS VARCHAR) || '!'",
    "concat(<decimal>, @)",
    "concat(<boolean>, <date>)",
    "'at ' || CAST(<timestamp> AS VARCHAR)",
    "CASE WHEN t.i16 = 0 THEN @ ELSE 'q' || CAST(100 / t.i16 AS VARCHAR) END",
    "regexp_replace(@, <regex>, <replacement>)",
    "regexp_replace(@, <regex>, <replacement>, 'g')",
    "regexp_replace(@, <regex>, <replacement>, 'gi')",
    "regexp_extract(@, '(' || <regex> || ')', 1)",
];

const TESTS: &[&str] = &[
    "@ ~ <regex>",
    "@ !~* <regex>",
    "regexp_like(@, <regex>)",
    "TRY_CAST(regexp_replace(@, '[^0-9-]', '', 'g') AS <integer type>)",
    "TRY_CAST(CAST(<integer> AS VARCHAR) || <number's end> AS <integer type>)",
    "TRY_CAST(CAST(<decimal> AS VARCHAR) || <number's end> AS <decimal type>)",
    "TRY_CAST(CAST(<decimal> AS VARCHAR) || <number's end> AS DOUBLE)",
    "TRY_CAST(CAST(<date> AS VARCHAR) || <date's end> AS DATE)",
    "TRY_CAST(CAST(<date> AS VARCHAR) || <date's end> AS TIMESTAMP)",
    "CAST(CAST(<timestamp> AS VARCHAR) || '' AS TIMESTAMP(9))",
    "TRY_CAST(@ AS INT)",
    "TRY_CAST(CAST(<boolean> AS VARCHAR) || <number's end> AS BOOLEAN)",
];

/// `@` is an instant in a named zone, which lies near a change of its offset in many rows.
const IN_ZONES: &[&str] = &[
    "@",
    "date_trunc('<period>', @)",
    "extract(<time part> FROM @)",
    "extract(epoch FROM @)",
    "CAST(@ AS DATE)",
    "CAST(@ AS TIMESTAMP)",
    "@ + INTERVAL '<small> days'",
    "@ - INTERVAL '<small> months 90 minutes'",
    "date_bin(INTERVAL '20 minutes', @)",
    "date_bin(INTERVAL '2 days', @)",
    "from_utc_timestamp(<reading>, <zone>)",
    "to_utc_timestamp(<reading>, <zone>)",
];

pub fn keywords(hole: &str) -> Option<&'static [&'static str]> {
    Some(match hole {
        "odd word" => &["'ΟΔΟΣ ΣΑΣ.Σ'", "'straße ǆ ŉ'", "'İ\u{301}Σ\u{301}'", "'𐐀ȺKſ'", "''"],
        "regex" => &[
            "'a*'",
            "'(a|ab)(c|bc)?'",
            r"'^(\w+?)(\d*)$'",
            "'[^a-z]+'",
            r"'(?m)^(.)|(\s)$'",
            "'(?:(a)|(b)|é)+'",
            "'(.)(.{2,3})?'",
            r"'(?-u:\b)(\d{2})'",
            "''",
        ],
        "replacement" => &["''", "'-'", r"'[\1]'", r"'\2$1 é\0'", "'$$${1}x'"],
        "number's end" => {
            &["''", "''", "' '", "'5'", "'e2'", "'.'", "'x'", "'\u{a0}'", "'000000000'"]
        }
        "date's end" => {
            &["''", "' 23:59:59'", "'T01:02:03.25'", "' 24:00:00'", "' 1:2'", "' 10:00:00Z'", "'0'"]
        }
        "zone" => {
            &["'Europe/Berlin'", "'America/Sao_Paulo'", "'Australia/Lord_Howe'", "'Pacific/Apia'"]
        }
        "reading" => &[
            "arrow_cast(1301180400 + t.id * 420, 'Timestamp(s)')",
            "arrow_cast(1319925600000 + t.id * 60001, 'Timestamp(ms)')",
            "arrow_cast(1293840000 + t.id * 8100, 'Timestamp(s)')",
            "t.us",
        ],
        _ => return None,
    })
}

/// `turn` steps through the templates, so that few cases cover all.
fn expand(
    scope: &mut Scope,
    templates: &[&str],
    turn: usize,
    inner: fn(&mut Scope) -> String,
) -> String {
    let mut pieces = templates[turn % templates.len()].split('@');
    let mut text = scope.fill(pieces.next().unwrap(), Kind::Text, 0);
    for piece in pieces {
        text += &format!("({})", inner(scope));
        text += &scope.fill(piece, Kind::Text, 0);
    }
    text
}

fn any_text(scope: &mut Scope) -> String {
    match scope.dice.below(4 * FUNCTIONS.len()) {
        turn if turn < FUNCTIONS.len() => {
            expand(scope, FUNCTIONS, turn, |scope| scope.column(Kind::Text))
        }
        _ => scope.column(Kind::Text),
    }
}

impl Generator<'_> {
    pub fn made_text(&mut self) -> Query {
        let mut columns = self.drawn(FUNCTIONS, 4, any_text);
        columns.extend(self.drawn(TESTS, 2, any_text));
        match self.dice.below(4) {
            0 => format!("SELECT {}, count(*) AS n FROM t GROUP BY ALL", named(&columns)),
            1 => format!("SELECT t.id, {} FROM t WHERE {} > 'a'", named(&columns[1..]), columns[0]),
            _ => format!("SELECT t.id, {} FROM t{}", named(&columns), self.filter("t", 0.4)),
        }
        .into()
    }

    pub fn zoned_time(&mut self) -> Query {
        let instant =
            |scope: &mut Scope| scope.fill("(<reading>) AT TIME ZONE <zone>", Kind::Timestamp, 0);
        format!("SELECT t.id, {} FROM t", named(&self.drawn(IN_ZONES, 4, instant))).into()
    }

    /// One that fails on the CPU is drawn again, a few times.
    fn drawn(
        &mut self,
        templates: &[&str],
        count: usize,
        inner: fn(&mut Scope) -> String,
    ) -> Vec<String> {
        let draw = |at: usize| {
            let (turn, has_answer) = (self.turn * count + at, self.has_answer);
            let mut attempts = (0..8)
                .map(|_| format!("({})", expand(&mut self.scope(&["t"]), templates, turn, inner)));
            attempts.find(|own| has_answer(&format!("SELECT {own} FROM t"))).unwrap_or("t.s".into())
        };
        (0..count).map(draw).collect()
    }
}
