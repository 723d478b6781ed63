//! `pelton sql` on a terminal. An error or Ctrl-C ends only the statement.

mod completion;
mod input;

use std::io::{self, IsTerminal};

use pelton::{Session, StatementSplitter};

use self::input::{Entry, Input};
use crate::failure::{Failure, Result};
use crate::interrupt;
use crate::output::note;

const HELP: &str = "\
End each statement with `;`. It can have several lines.

  SHOW TABLES;     List the tables, as .tables does
  DESCRIBE name;   List a table's columns
  SHOW ALL;        List the settings, which SET changes
  \\fit             Switch between fitted and whole results
  exit, Ctrl-D     Leave

Tab completes keywords, tables and columns. Up and Ctrl-R find earlier statements.
Ctrl-C stops a statement.";

enum Command {
    Help,
    Fit,
    Tables,
    Leave,
}

impl Command {
    fn of(line: &str) -> Option<Self> {
        match line.trim().trim_end_matches(';').to_ascii_lowercase().as_str() {
            "help" | "\\?" => Some(Self::Help),
            "\\fit" => Some(Self::Fit),
            ".tables" => Some(Self::Tables),
            "exit" | "quit" | "\\q" => Some(Self::Leave),
            _ => None,
        }
    }
}

/// Prompts until the input ends. `execute` gets a statement, and the width to fit its result to.
pub fn run(session: &Session, execute: impl Fn(&str, Option<usize>) -> Result<()>) -> Result<()> {
    interrupt::spare_process();
    note("End each statement with `;`. `help` says more, and Ctrl-D leaves.");
    let mut input = Input::new(session)?;
    let mut splitter = StatementSplitter::default();
    let mut fits = io::stdout().is_terminal();
    loop {
        let entry = input.read(if splitter.is_empty() { "pelton> " } else { "     -> " })?;
        if interrupt::take() {
            splitter = StatementSplitter::default();
        }
        let text = match entry {
            Entry::Text(text) => text,
            Entry::Abandoned => {
                splitter = StatementSplitter::default();
                continue;
            }
            Entry::End => return Ok(()),
        };
        splitter.follow(session);
        match Command::of(&text).filter(|_| splitter.is_empty()) {
            Some(Command::Leave) => return Ok(()),
            Some(Command::Help) => note(HELP),
            Some(Command::Fit) => {
                fits = !fits;
                note(if fits { "Results are fitted." } else { "Results are whole." });
            }
            Some(Command::Tables) => splitter.push("SHOW TABLES;"),
            None => splitter.push(&text),
        }
        while let Some(statement) = splitter.next_statement() {
            let size = terminal_size::terminal_size_of(io::stdout()).filter(|_| fits);
            match execute(&statement.text, size.map(|(width, _)| width.0.into())) {
                Ok(()) => {}
                Err(Failure::ClosedPipe) => return Err(Failure::ClosedPipe),
                Err(failure) => {
                    failure.report();
                    interrupt::take();
                    splitter = StatementSplitter::default();
                }
            }
        }
    }
}
