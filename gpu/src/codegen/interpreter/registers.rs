//! Fits the values of a list of instructions into the interpreter's few registers.

use std::ops::Range;

/// As many as a word has bits for their null flags.
pub(super) const REGISTERS: usize = 64;
/// These two hold the source row, and where it is stored.
pub(super) const ROW: usize = 0;
pub(super) const POSITION: usize = 1;
const RESERVED: usize = 2;

/// For each value, the first and the last instruction that needs it.
pub(super) struct Lifetimes(Vec<(usize, usize)>);

impl Lifetimes {
    pub fn new() -> Self {
        Self(vec![(0, 0); RESERVED])
    }

    /// Numbers a value that the instruction `at` first writes.
    pub fn begin(&mut self, at: usize) -> usize {
        self.0.push((at, at));
        self.0.len() - 1
    }

    pub fn touch(&mut self, value: usize, at: usize) {
        self.0[value].1 = at;
    }

    /// A value from before a loop that is used inside must last through every turn.
    pub fn close_loop(&mut self, body: Range<usize>) {
        for (first, last) in &mut self.0 {
            if *first < body.start && body.contains(last) {
                *last = body.end;
            }
        }
    }

    /// The register of each value, unless too many are needed at once.
    pub fn allocate(&self) -> Option<Vec<usize>> {
        let mut free_from = [0; REGISTERS];
        let others = self.0[RESERVED..].iter().map(|&(first, last)| {
            // An instruction reads before it writes, so it may write over its last operand.
            let register = (RESERVED..REGISTERS).find(|&own| free_from[own] <= first)?;
            free_from[register] = last.max(first + 1);
            Some(register)
        });
        (0..RESERVED).map(Some).chain(others).collect()
    }
}
