//! Trees that combine any stretch of a row of values, and running sums. See `tree.cl`.

use super::Runner;
use crate::codegen::LaneKind;
use crate::codegen::value::{TreeKind, Value};
use crate::error::Result;
use crate::runtime::Buffer;

const CHILDREN: usize = 8;

/// Its first `count` nodes are the values, which its user writes before anything else.
pub(super) struct Tree {
    pub nodes: Buffer,
    kind: TreeKind,
    count: usize,
}

/// The start and the length of each level, up to the one of a single node.
fn levels(count: usize) -> Vec<(usize, usize)> {
    let above = |&(start, count): &(usize, usize)| {
        (count > 1).then(|| (start + count, count.div_ceil(CHILDREN)))
    };
    std::iter::successors(Some((0, count)), above).collect()
}

impl Tree {
    pub fn new(runner: &Runner, kind: TreeKind, count: usize) -> Result<Self> {
        let nodes: usize = levels(count).iter().map(|(_, count)| count).sum();
        Ok(Self { nodes: runner.alloc(nodes * kind.node_bytes())?, kind, count })
    }

    /// One for [`Self::accumulate`], with room for the sum of all `count` words.
    pub fn for_sums(runner: &Runner, count: usize) -> Result<Self> {
        Self::new(runner, TreeKind::Lane(LaneKind::Add), count + 1)
    }

    /// Builds the levels above those that have more than `least` nodes.
    fn build_over(&self, runner: &Runner, least: usize) -> Result<()> {
        for (start, count) in levels(self.count).into_iter().filter(|level| level.1 > least) {
            let build = Value::build_node(&self.nodes, self.kind, start, count);
            runner.for_each_row(count.div_ceil(CHILDREN), [build])?;
        }
        Ok(())
    }

    /// Readies it for [`Self::range`].
    pub fn build(&self, runner: &Runner) -> Result<()> {
        self.build_over(runner, CHILDREN - 1)
    }

    /// The combined values from one position up to another.
    pub fn range(&self, ends: &[Value; 2]) -> Value {
        Value::tree_range(&self.nodes, self.kind, self.count, ends)
    }

    /// Replaces each word with the sum of those before it.
    pub fn accumulate(self, runner: &Runner) -> Result<Buffer> {
        self.build_over(runner, CHILDREN)?;
        let levels = levels(self.count);
        let top = levels.iter().take_while(|(_, count)| *count > CHILDREN).count();
        for &(start, count) in levels[..=top].iter().rev() {
            let spread = Value::spread_node(&self.nodes, start, count);
            runner.for_each_row(count.div_ceil(CHILDREN), [spread])?;
        }
        Ok(self.nodes)
    }
}

impl Runner<'_> {
    /// For each of so many rows and for their end, the sum of `word` over the rows before it.
    pub fn sums_before(&self, word: &Value, rows: usize) -> Result<Buffer> {
        let tree = Tree::for_sums(self, rows)?;
        self.for_each_row(rows, [word.set_word(&tree.nodes)])?;
        tree.accumulate(self)
    }
}
