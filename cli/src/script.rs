//! Statements from a file, an argument or standard input.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read};
use std::path::{Path, PathBuf};

use clap::Args;
use pelton::{Session, Statement, StatementSplitter};

use crate::failure::{Failure, Result};
use crate::interrupt;
use crate::job::{parse_setting, wrong_usage};

/// What a session is given before its first query.
#[derive(Args)]
pub struct Preamble {
    /// A file of statements to run before all others, such as tables' definitions. Can be repeated
    #[arg(short, long, value_name = "FILE")]
    init: Vec<PathBuf>,
    /// Lets $NAME stand for a value in the statements. Can be repeated
    #[arg(long, value_name = "NAME=VALUE", value_parser = parse_setting)]
    var: Vec<(String, String)>,
    /// Lets ${NAME} stand for a name, a number or literals, as in spark-sql. Can be repeated
    #[arg(long, visible_aliases = ["define", "hiveconf"], value_name = "NAME=TEXT", value_parser = parse_setting)]
    hivevar: Vec<(String, String)>,
    /// The database to start in
    #[arg(long, value_name = "NAME")]
    database: Option<String>,
}

impl Preamble {
    pub fn scripts(&self) -> Result<Vec<Script<'static>>> {
        self.init.iter().map(|path| Script::open(path)).collect()
    }

    /// Sets the variables and the database.
    pub fn prepare(&self, session: &Session) -> Result<()> {
        let variables = self.var.iter().map(|(name, value)| session.set_variable(name, value));
        let texts = self.hivevar.iter().map(|(name, text)| session.set_hive_variable(name, text));
        variables.chain(texts).collect::<pelton::Result<()>>().map_err(wrong_usage)?;
        let Some(name) = &self.database else { return Ok(()) };
        let statement = format!("USE `{}`", name.to_lowercase().replace('`', "``"));
        interrupt::run(session, async { Ok(session.sql(&statement).await.map(drop)?) })
    }
}

pub struct Script<'a> {
    name: String,
    text: Box<dyn Read + 'a>,
}

impl<'a> Script<'a> {
    pub fn of(name: &str, text: &'a str) -> Self {
        Self { name: name.into(), text: Box::new(text.as_bytes()) }
    }

    pub fn standard_input() -> Self {
        Self { name: "standard input".into(), text: Box::new(io::stdin()) }
    }

    pub fn open(path: &Path) -> Result<Self> {
        let name = path.display().to_string();
        if name == "-" {
            return Ok(Self::standard_input());
        }
        let file = File::open(path).map_err(|error| unreadable(&name, error))?;
        Ok(Self { name, text: Box::new(file) })
    }

    /// Runs each statement as soon as its `;` has been read. The first error ends the run.
    pub fn run(self, session: &Session, execute: impl Fn(&str) -> Result<()>) -> Result<()> {
        let name = self.name.clone();
        self.each(session, |statement| {
            execute(&statement.text).map_err(|failure| {
                failure.within(format_args!("statement at line {} of {}", statement.line, name))
            })
        })
    }

    pub fn each(self, session: &Session, run: impl Fn(Statement) -> Result<()>) -> Result<()> {
        let mut reader = BufReader::new(self.text);
        let mut splitter = StatementSplitter::default();
        let mut piece = Vec::new();
        let mut at_start = true;
        loop {
            // No byte of a longer UTF-8 character equals `;`, so each piece is whole text.
            piece.clear();
            reader.read_until(b';', &mut piece).map_err(|error| unreadable(&self.name, error))?;
            interrupt::check()?;
            if piece.is_empty() {
                return splitter.finish().into_iter().try_for_each(run);
            }
            let text = str::from_utf8(&piece)
                .map_err(|_| Failure::Job(format!("{} is not UTF-8 text", self.name)))?;
            splitter.follow(session);
            splitter.push(if at_start { text.trim_start_matches('\u{feff}') } else { text });
            at_start = false;
            while let Some(statement) = splitter.next_statement() {
                run(statement)?;
            }
        }
    }
}

fn unreadable(name: &str, error: io::Error) -> Failure {
    Failure::of(format_args!("cannot read {name}"), error)
}
