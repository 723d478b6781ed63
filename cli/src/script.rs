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
    #[arg(long, value_name = "FILE")]
    init: Vec<PathBuf>,
    /// Lets $NAME stand for a value in the statements. Can be repeated
    #[arg(long, value_name = "NAME=VALUE", value_parser = parse_setting)]
    var: Vec<(String, String)>,
}

impl Preamble {
    pub fn scripts(&self) -> Result<Vec<Script<'static>>> {
        self.init.iter().map(|path| Script::open(path)).collect()
    }

    pub fn bind_variables(&self, session: &Session) -> Result<()> {
        self.var
            .iter()
            .try_for_each(|(name, value)| session.set_variable(name, value))
            .map_err(wrong_usage)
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
        let run = |statement: Statement| {
            execute(&statement.text).map_err(|failure| {
                failure
                    .within(format_args!("statement at line {} of {}", statement.line, self.name))
            })
        };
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
