//! Cuts a script into statements as it arrives.

use pelton_base::options::is_spark_dialect;

use crate::session::Session;

/// A statement of a script.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Statement {
    /// Its text, from its first word, without the `;`.
    pub text: String,
    /// The line of the script that it starts on, from 1.
    pub line: usize,
}

/// Cuts a script at each `;` that is outside quotes and comments. It may come in any pieces.
///
/// ```
/// let mut splitter = pelton::StatementSplitter::default();
/// splitter.push("SELECT ';'; SELECT");
/// assert_eq!(splitter.next_statement().unwrap().text, "SELECT ';'");
/// assert_eq!(splitter.next_statement(), None);
/// splitter.push(" 2");
/// assert_eq!(splitter.finish().unwrap().text, "SELECT 2");
/// ```
#[derive(Debug, Default)]
pub struct StatementSplitter {
    pending: String,
    /// How many bytes of `pending` have been read, and how many line breaks of the script.
    position: usize,
    line_breaks: usize,
    inside: Inside,
    /// The position and line of the pending statement's first word.
    start: Option<(usize, usize)>,
    has_backslash_escapes: bool,
    complete: std::collections::VecDeque<Statement>,
}

#[derive(Debug, Default)]
enum Inside {
    #[default]
    Code,
    LineComment,
    /// These nest. One that is never closed is given as a statement, for the parser to report.
    BlockComment {
        depth: usize,
        start: (usize, usize),
    },
    /// A doubled quote needs no care: it reads as an end and a new start.
    Quotes {
        end: String,
        escapes: bool,
    },
}

fn is_word(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || byte == b'_' || !byte.is_ascii()
}

impl StatementSplitter {
    /// Reads the pieces to come in a session's present dialect. In Spark's, `\'` ends no string.
    pub fn follow(&mut self, session: &Session) {
        self.has_backslash_escapes = is_spark_dialect(session.state().config_options());
    }

    /// Adds the next piece of the script.
    pub fn push(&mut self, text: &str) {
        self.pending.push_str(text);
        while let Some(length) = self.step() {
            let read = &self.pending.as_bytes()[self.position..][..length];
            self.line_breaks += read.iter().filter(|&&byte| byte == b'\n').count();
            self.position += length;
        }
        if self.start.is_none() && matches!(self.inside, Inside::Code) {
            self.pending.drain(..std::mem::take(&mut self.position));
        }
    }

    /// The next statement whose `;` has arrived.
    pub fn next_statement(&mut self) -> Option<Statement> {
        self.complete.pop_front()
    }

    /// Whether nothing but white space and comments is waiting.
    pub fn is_empty(&self) -> bool {
        let in_comment = matches!(self.inside, Inside::BlockComment { .. });
        let unread = matches!(self.inside, Inside::Code) && self.position < self.pending.len();
        self.complete.is_empty() && self.start.is_none() && !in_comment && !unread
    }

    /// The last statement, if it has no `;`. Take the others first.
    pub fn finish(mut self) -> Option<Statement> {
        self.push("\n");
        if let Inside::BlockComment { start, .. } = self.inside {
            self.start.get_or_insert(start);
        }
        let (start, line) = self.start?;
        Some(Statement { text: self.pending[start..].trim_end().into(), line })
    }

    /// Reads the next sign and gives its length, or nothing if it needs more text to tell.
    fn step(&mut self) -> Option<usize> {
        let (before, rest) = self.pending.as_bytes().split_at(self.position);
        let here = (self.position, self.line_breaks + 1);
        let (length, inside) = match (&self.inside, rest) {
            (_, []) => return None,
            (Inside::LineComment, [b'\n', ..]) => (1, Inside::Code),
            (Inside::LineComment, _) => return Some(1),
            (Inside::BlockComment { .. }, [b'*' | b'/']) => return None,
            (Inside::BlockComment { depth: 1, .. }, [b'*', b'/', ..]) => (2, Inside::Code),
            (&Inside::BlockComment { depth, start }, [b'*', b'/', ..]) => {
                (2, Inside::BlockComment { depth: depth - 1, start })
            }
            (&Inside::BlockComment { depth, start }, [b'/', b'*', ..]) => {
                (2, Inside::BlockComment { depth: depth + 1, start })
            }
            (Inside::BlockComment { .. }, _) => return Some(1),
            (Inside::Quotes { escapes: true, .. }, [b'\\' | b'\'']) => return None,
            (Inside::Quotes { escapes: true, .. }, [b'\\', ..] | [b'\'', b'\'', ..]) => {
                return Some(2);
            }
            (Inside::Quotes { end, .. }, _) if rest.starts_with(end.as_bytes()) => {
                (end.len(), Inside::Code)
            }
            (Inside::Quotes { end, .. }, _) => {
                return (!end.as_bytes().starts_with(rest)).then_some(1);
            }
            (Inside::Code, [b'-' | b'/']) => return None,
            (Inside::Code, [b'-', b'-', ..]) => (2, Inside::LineComment),
            (Inside::Code, [b'/', b'*', ..]) => (2, Inside::BlockComment { depth: 1, start: here }),
            (Inside::Code, [b';', ..]) => {
                if let Some((start, line)) = self.start.take() {
                    let text = self.pending[start..self.position].trim_end().into();
                    self.complete.push_back(Statement { text, line });
                }
                return Some(1);
            }
            (Inside::Code, [byte, ..]) if byte.is_ascii_whitespace() => return Some(1),
            (Inside::Code, _) => {
                self.start.get_or_insert(here);
                opening(before, rest, self.has_backslash_escapes)?
            }
        };
        self.inside = inside;
        Some(length)
    }
}

/// The length of the sign that starts `rest`, and the quotes that it opens, if any.
fn opening(before: &[u8], rest: &[u8], has_escapes: bool) -> Option<(usize, Inside)> {
    let quotes = |length: usize, escapes| {
        let end = String::from_utf8_lossy(&rest[..length]).into_owned();
        Some((length, Inside::Quotes { end, escapes }))
    };
    let ends_word = |text: &[u8]| text.last().is_some_and(|&byte| is_word(byte) || byte == b'$');
    let follows = |prefix: u8| matches!(before, [earlier @ .., last] if last.eq_ignore_ascii_case(&prefix) && !ends_word(earlier));
    match rest[0] {
        b'\'' | b'"' if has_escapes => quotes(1, !follows(b'r')),
        b'\'' => quotes(1, follows(b'e')),
        b'"' | b'`' => quotes(1, false),
        b'$' if !ends_word(before) => {
            let tag = rest[1..].iter().position(|&byte| !is_word(byte))?;
            if rest[1 + tag] == b'$' { quotes(tag + 2, false) } else { Some((1, Inside::Code)) }
        }
        _ => Some((1, Inside::Code)),
    }
}
