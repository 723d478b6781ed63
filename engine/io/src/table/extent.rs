//! How much of a table's text is surveyed for a statement. Other formats describe themselves, and
//! are always known whole.

use std::sync::Arc;

use datafusion::logical_expr::Expr;
use itertools::Itertools;

use crate::file::File;
use crate::text::{Depth, HEAD_BYTES};

/// A file takes as long to open as so many bytes take to survey.
const OPENING_BYTES: u64 = 16 << 10;

#[derive(Clone, Debug, PartialEq)]
pub struct Extent {
    pub(crate) files: Files,
    pub(crate) depth: Depth,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Files {
    All,
    /// Those whose folders pass all filters of any one list.
    Passing(Vec<Vec<Expr>>),
    /// Just enough to tell the columns, for the statement with this text.
    Few(Arc<str>),
}

impl Extent {
    pub const WHOLE: Self = Self { files: Files::All, depth: Depth::Whole };
    pub(crate) const HEAD: Self = Self { files: Files::All, depth: Depth::FirstRows(0) };

    /// Enough to plan a statement, and so to learn which rows it needs.
    pub fn glance(statement: &str) -> Self {
        Self { files: Files::Few(statement.into()), ..Self::HEAD }
    }

    pub(crate) fn of_scan(filters: Vec<Expr>, depth: Depth) -> Self {
        Self {
            files: if filters.is_empty() { Files::All } else { Files::Passing(vec![filters]) },
            depth,
        }
    }

    /// The least that holds both. Rows go unchecked only if `rest` says so.
    pub(crate) fn union(self, other: Self, rest: Depth) -> Self {
        let depth = match (self.depth, other.depth) {
            (Depth::FirstRows(a), Depth::FirstRows(b)) if self.files == other.files => {
                Depth::FirstRows(a.max(b))
            }
            _ => rest,
        };
        let files = match (self.files, other.files) {
            (Files::Passing(a), Files::Passing(b)) => {
                Files::Passing(a.into_iter().chain(b).unique().collect())
            }
            _ => Files::All,
        };
        Self { files, depth }
    }
}

/// How many files it takes to have the bytes that the head of a table has at least.
pub(super) fn files_in_head(files: &[&File]) -> usize {
    let mut bytes = 0;
    let is_in_head = |file: &&&File| {
        let start = bytes;
        bytes += file.meta.size + OPENING_BYTES;
        start < HEAD_BYTES
    };
    files.iter().take_while(is_in_head).count()
}

/// The file that a statement most likely reads: the last of those whose folders' values it names most.
pub(super) fn likeliest<'a>(files: &[&'a File], statement: &str) -> Option<&'a File> {
    let words = Vec::from_iter(
        statement.split(|sign: char| !(sign.is_alphanumeric() || "-_.".contains(sign))).unique(),
    );
    let named = |file: &&File| {
        let values = file.folders.iter().filter_map(|folder| Some(folder.split_once('=')?.1));
        values.filter(|value| words.contains(value)).count()
    };
    files.iter().copied().max_by_key(named)
}
