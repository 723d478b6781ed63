//! The nodes of the trees in `tree.cl`, and other buffers that are indexed by position.

use super::{CType, Cost, Value};
use crate::codegen::LaneKind;
use crate::column::{Encoding, MAX_BATCH_ROWS};
use crate::range::Range;
use crate::runtime::Buffer;

/// How a tree combines its values.
#[derive(Clone, Copy)]
pub(crate) enum TreeKind {
    Lane(LaneKind),
    Moments,
}

impl TreeKind {
    pub fn node_bytes(self) -> usize {
        if let Self::Moments = self { 32 } else { 8 }
    }

    /// Its name in functions, and the type of its nodes.
    fn names(self) -> (&'static str, &'static str) {
        match self {
            Self::Lane(kind) => (kind.name(), "ulong"),
            Self::Moments => ("moments", "double4"),
        }
    }
}

impl Value {
    /// The statement that builds the current row's node, over a level of `count` from `start` on.
    pub(crate) fn build_node(tree: &Buffer, kind: TreeKind, start: usize, count: usize) -> Self {
        let (name, node) = kind.names();
        Self::on_level(&format!("tree_build_{name}"), &Self::output(tree, node), start, count)
    }

    /// The statement that makes its children the sums of the values before them.
    pub(crate) fn spread_node(tree: &Buffer, start: usize, count: usize) -> Self {
        Self::on_level("tree_spread", &Self::output(tree, "ulong"), start, count)
    }

    fn on_level(function: &str, tree: &Self, start: usize, count: usize) -> Self {
        let [start, count] = [start, count].map(Self::position_argument);
        Self::effect(format!("{function}($0, $1, $2, $3)"), &[tree, &start, &count, &Self::row()])
    }

    /// The combined values from one position up to another, of a tree over `count`.
    pub(crate) fn tree_range(
        tree: &Buffer,
        kind: TreeKind,
        count: usize,
        ends: &[Self; 2],
    ) -> Self {
        let ((name, node), count) = (kind.names(), Self::position_argument(count));
        let operands = [&Self::input(tree, node), &count, &ends[0], &ends[1]];
        let call = format!("tree_range_{name}($0, $1, $2, $3)");
        match kind {
            TreeKind::Lane(_) => Self::word(Cost::Loop, call, &operands),
            TreeKind::Moments => {
                Self::apply(Cost::Loop, call + ".w", &operands, CType::Double, Encoding::Float64)
            }
        }
    }

    /// The statement that makes two doubles the current row's value in a tree of moments.
    pub(crate) fn set_moments(&self, other: &Self, tree: &Buffer) -> Self {
        let leaf = [&Self::output(tree, "double4"), &Self::row(), &self.is_null()];
        let template = "tree_set_moments($0 + $1, $2, $3, $4)";
        Self::effect(template, &[leaf[0], leaf[1], leaf[2], &self.known(), &other.known()])
    }

    /// The statement that makes this the current row's word. A null is zero.
    pub(crate) fn set_word(&self, words: &Buffer) -> Self {
        Self::effect("$0[$1] = $2", &[&Self::output(words, "long"), &Self::row(), &self.or_zero()])
    }

    /// The difference of two words, which wraps.
    pub(crate) fn word_minus(&self, other: &Self) -> Self {
        Self::word(Cost::Cheap, "(long)((ulong)$0 - (ulong)$1)", &[self, other])
    }

    /// The same integer, which the caller knows to be a position in a batch or its end.
    pub(crate) fn as_position(&self) -> Self {
        self.assume(Encoding::Int(Range::new(0, MAX_BATCH_ROWS as i128)))
    }

    /// The position that a list of them has at this place.
    pub(crate) fn listed_in(&self, list: &Buffer) -> Self {
        Self::index(Cost::Gather, "$0[$1]", &[&Self::input(list, "int"), self]).as_position()
    }

    /// The statement that puts a position at this place of a list.
    pub(crate) fn set_in_list(&self, list: &Buffer, position: &Self) -> Self {
        Self::effect("$0[$1] = $2", &[&Self::output(list, "int"), self, position])
    }
}
