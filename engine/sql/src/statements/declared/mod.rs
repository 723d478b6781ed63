//! What a script has declared: variables, functions in SQL, and text for `${name}`.

mod identifiers;
pub(super) mod routines;

use std::collections::BTreeMap;
use std::sync::Arc;

use datafusion::common::ScalarValue;
use datafusion::execution::SessionState;
use datafusion::sql::sqlparser::ast::Ident;

pub(super) use self::identifiers::spell_identifiers;
pub use self::routines::Routine;
use super::Sql;

#[derive(Clone, Debug)]
pub struct Variable {
    /// It keeps its type.
    pub value: ScalarValue,
    pub default: Option<Sql>,
}

/// All names are in lower case.
#[derive(Clone, Debug, Default)]
pub struct Declared {
    pub variables: BTreeMap<String, Variable>,
    pub routines: BTreeMap<String, Arc<Routine>>,
    /// Those of `SET name = text` and `--hivevar`.
    pub texts: BTreeMap<String, String>,
}

impl Declared {
    pub fn of(state: &SessionState) -> Arc<Self> {
        state.config().get_extension().unwrap_or_default()
    }

    /// The variable that a path starts with, after any `system.session`, and the fields that follow.
    pub(super) fn variable_at<'a>(
        &self,
        path: &'a [Ident],
    ) -> Option<(&'a Ident, &Variable, &'a [Ident])> {
        [&["system", "session"][..], &["session"], &[]].into_iter().find_map(|space| {
            let (start, rest) = path.split_at_checked(space.len())?;
            let (name, fields) = rest.split_first()?;
            let variable = self.variables.get(&name.value.to_lowercase())?;
            start
                .iter()
                .zip(space)
                .all(|(own, word)| own.value.eq_ignore_ascii_case(word))
                .then_some((name, variable, fields))
        })
    }
}
