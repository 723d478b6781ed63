//! Reading what the user types, with editing and history.

use std::io::{self, BufRead, IsTerminal, Write};
use std::path::PathBuf;

use pelton::{Session, StatementSplitter};
use rustyline::completion::Completer;
use rustyline::error::ReadlineError;
use rustyline::highlight::Highlighter;
use rustyline::hint::Hinter;
use rustyline::history::FileHistory;
use rustyline::validate::{ValidationContext, ValidationResult, Validator};
use rustyline::{CompletionType, Config, Context, Editor, Helper};

use super::{Command, completion};
use crate::failure::{Failure, Result};

const STATEMENTS_TO_REMEMBER: usize = 1000;

pub enum Entry {
    Text(String),
    Abandoned,
    End,
}

pub struct Input<'a> {
    /// It draws on standard output, so there is none when that goes to a file.
    editor: Option<Editor<Sql<'a>, FileHistory>>,
    history: Option<PathBuf>,
}

impl<'a> Input<'a> {
    pub fn new(session: &'a Session) -> Result<Self> {
        if !io::stdout().is_terminal() {
            return Ok(Self { editor: None, history: None });
        }
        let config = Config::builder().max_history_size(STATEMENTS_TO_REMEMBER).map_err(unreadable);
        let config = config?.history_ignore_space(true).completion_type(CompletionType::List);
        let mut editor = Editor::with_config(config.build()).map_err(unreadable)?;
        editor.set_helper(Some(Sql(session)));
        let history = dirs::data_local_dir().map(|folder| folder.join("pelton/history"));
        if let Some(path) = history.as_ref().filter(|path| path.exists())
            && let Err(error) = editor.load_history(path)
        {
            tracing::warn!("cannot read the history in {}: {error}", path.display());
        }
        Ok(Self { editor: Some(editor), history })
    }

    pub fn read(&mut self, prompt: &str) -> Result<Entry> {
        let read = match &mut self.editor {
            Some(editor) => editor.readline(prompt).map(|text| text + "\n"),
            None => read_line(prompt),
        };
        match read {
            Ok(text) => {
                self.remember(text.trim_end());
                Ok(Entry::Text(text))
            }
            Err(ReadlineError::Eof) => Ok(Entry::End),
            Err(ReadlineError::Interrupted) => Ok(Entry::Abandoned),
            Err(ReadlineError::Io(error)) if error.kind() == io::ErrorKind::InvalidData => {
                Failure::Job("the line is not UTF-8 text".into()).report();
                Ok(Entry::Abandoned)
            }
            Err(error) => Err(unreadable(error)),
        }
    }

    /// Saves at once, since a shell is often ended by closing its window.
    fn remember(&mut self, text: &str) {
        let Some(editor) = &mut self.editor else { return };
        editor.add_history_entry(text).ok();
        let Some(path) = &self.history else { return };
        let made = path.parent().map_or(Ok(()), std::fs::create_dir_all);
        if let Err(error) = made.map_err(Into::into).and_then(|()| editor.append_history(path)) {
            tracing::warn!("cannot keep the history in {}: {error}", path.display());
            self.history = None;
        }
    }
}

fn read_line(prompt: &str) -> rustyline::Result<String> {
    write!(io::stderr(), "{prompt}")?;
    let mut line = String::new();
    if io::stdin().lock().read_line(&mut line)? == 0 {
        writeln!(io::stderr())?;
        return Err(ReadlineError::Eof);
    }
    Ok(line)
}

fn unreadable(error: ReadlineError) -> Failure {
    Failure::of("cannot read the terminal", error)
}

/// What the editor knows of SQL.
struct Sql<'a>(&'a Session);

impl Validator for Sql<'_> {
    /// An unfinished statement stays in the editor, where each of its lines can be changed.
    fn validate(&self, context: &mut ValidationContext) -> rustyline::Result<ValidationResult> {
        let mut splitter = StatementSplitter::default();
        splitter.follow(self.0);
        splitter.push(context.input());
        splitter.push("\n");
        while splitter.next_statement().is_some() {}
        let is_whole = splitter.is_empty() || Command::of(context.input()).is_some();
        Ok(if is_whole { ValidationResult::Valid(None) } else { ValidationResult::Incomplete })
    }
}

impl Completer for Sql<'_> {
    type Candidate = String;

    fn complete(
        &self,
        text: &str,
        at: usize,
        _: &Context,
    ) -> rustyline::Result<(usize, Vec<String>)> {
        Ok(completion::complete(self.0, &text[..at]))
    }
}

impl Hinter for Sql<'_> {
    type Hint = String;
}

impl Highlighter for Sql<'_> {}

impl Helper for Sql<'_> {}
