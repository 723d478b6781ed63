//! Frames that a statement reads as `#0`, `#1` and so on. Its state carries them.

use std::sync::Arc;

use datafusion::catalog::TableProvider;
use datafusion::execution::SessionState;
use datafusion::sql::sqlparser::tokenizer::{Token, TokenWithSpan};

/// A name under which a frame's column is in sight. Several columns can have the same.
#[derive(Clone, Debug)]
pub struct Label {
    /// The name of its table, if it has one.
    pub table: Option<String>,
    /// Its own name.
    pub name: String,
    /// Whether it is left out of `*`, and needs its table's name.
    pub is_hidden: bool,
}

pub struct BoundFrame {
    pub rows: Arc<dyn TableProvider>,
    /// One for each column, or none to keep their own names. Column 3 of `#1` is then also `#1_3`.
    pub labels: Vec<Label>,
}

#[derive(Default)]
pub struct Frames(pub Vec<BoundFrame>);

impl Frames {
    pub(super) fn of(state: &SessionState) -> Arc<Self> {
        state.config().get_extension().unwrap_or_default()
    }

    pub(super) fn named(&self) -> impl Iterator<Item = (String, &BoundFrame)> {
        self.0.iter().enumerate().map(|(at, frame)| (format!("#{at}"), frame))
    }
}

/// A program writes such a statement. It has no variables, and its text between `$a$` marks can stand
/// wherever a string can.
pub(super) fn as_written(mut tokens: Vec<TokenWithSpan>) -> Vec<TokenWithSpan> {
    for own in &mut tokens {
        if let Token::DollarQuotedString(text) = &mut own.token {
            own.token = Token::SingleQuotedString(std::mem::take(&mut text.value));
        }
    }
    tokens
}
