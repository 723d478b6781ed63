//! Turns a kernel into a list of instructions for `interpreter.cl`, which runs at once where the kernel
//! itself would wait for a compiler.

mod assembler;
mod operations;
mod registers;

use std::fmt::Write;
use std::sync::LazyLock;

use self::assembler::{Assembler, Builtin, MAX_BUFFERS, MAX_CONSTANTS};
use self::registers::{POSITION, REGISTERS, ROW};
use super::value::Value;
use super::{Kernel, LaneKind, Step, Tier, Tile, multiplies};
use crate::runtime::{Arg, Buffer, GROUP_SIZE};

/// The 64-bit cells of local memory that hold groups. More would leave the registers less cache.
const CELLS: usize = 1024;
const HEADER_WORDS: usize = 12;

/// What a kernel was made from.
pub(super) struct Recipe {
    pub steps: Vec<Step>,
    pub sink: Sink,
}

/// What becomes of the rows that pass the steps.
pub(super) enum Sink {
    Nothing,
    Count(Tile),
    Listed { position: Value, stores: Vec<Value> },
    Multiplied { position: Value, stores: Vec<Value>, tile: Tile },
    Lanes { group: Value, words: Vec<(LaneKind, Value)>, table: Buffer, tier: Tier },
}

/// The sinks that `interpreter.cl` tells apart.
#[derive(Clone, Copy)]
enum Mode {
    Plain,
    Counted,
    CountedByTurn,
    Listed,
    Multiplied,
}

/// The kernels of the interpreter's program.
pub(crate) static INTERPRETER: LazyLock<String> = LazyLock::new(|| {
    let numbers = [
        ("REGISTERS", REGISTERS),
        ("ROW", ROW),
        ("POSITION", POSITION),
        ("MAX_BUFFERS", MAX_BUFFERS),
        ("CONSTANTS", MAX_CONSTANTS),
        ("CELLS", CELLS),
        ("COUNTED", Mode::Counted as usize),
        ("COUNTED_BY_TURN", Mode::CountedByTurn as usize),
        ("LISTED", Mode::Listed as usize),
        ("MULTIPLIED", Mode::Multiplied as usize),
    ];
    let mut text = String::new();
    for (name, number) in numbers.into_iter().chain(Builtin::NAMES.into_iter().zip(0..)) {
        let _ = writeln!(text, "#define {name} {number}");
    }
    let each_buffer = |part: fn(usize) -> String| Vec::from_iter((0..MAX_BUFFERS).map(part));
    let parameters = each_buffer(|at| format!("global char* buffer{at}")).join(", ");
    let listing = each_buffer(|at| format!("constants[{at}] = (size_t)buffer{at};")).join(" ");
    let _ = writeln!(text, "#define BUFFERS {parameters}\n#define LIST_BUFFERS {listing}");
    let kernel = include_str!("../../kernels/interpreter.cl");
    text + &kernel.replace("// The other operations go here.", &operations::cases().join("\n"))
});

impl Kernel {
    /// A kernel of the interpreter's that does the same, and about how many instructions that runs for
    /// a source row. There is none for a rare function, or for more than the interpreter has room for.
    pub(crate) fn interpreted(&self) -> Option<(Self, u64)> {
        let Recipe { steps, sink } = self.recipe.as_deref()?;
        let mut assembler = Assembler::new();
        let (mut mode, mut turns, mut table_layout) = (Mode::Plain, 0, [0; 5]);
        let store = |assembler: &mut Assembler, position: &Value, stores: &[Value]| {
            assembler.bind_position(position);
            stores.iter().try_for_each(|store| assembler.evaluate(store))
        };
        match sink {
            Sink::Nothing => assembler.steps(steps, &|_| Some(()))?,
            Sink::Count(tile) => {
                mode = if multiplies(steps) { Mode::Counted } else { Mode::CountedByTurn };
                turns = tile.turns();
                assembler.steps(steps, &Assembler::tally)?;
            }
            Sink::Listed { position, stores } => {
                mode = Mode::Listed;
                assembler.expect_few_rows();
                store(&mut assembler, position, stores)?;
            }
            Sink::Multiplied { position, stores, tile } => {
                (mode, turns) = (Mode::Multiplied, tile.turns());
                assembler
                    .steps(steps, &|own| store(own, position, stores).and_then(|()| own.tally()))?;
            }
            Sink::Lanes { group, words, table, tier } => {
                let tags = 1 << (CELLS / words.len()).min(GROUP_SIZE).checked_ilog2()?;
                let copies = match tier {
                    Tier::Private => tags,
                    Tier::Local(groups) => tags / (2 * groups),
                    Tier::Global => 1,
                };
                let spread = (1 << copies.clamp(1, 32).ilog2()) - 1;
                let [adds, floats] = LaneKind::ends(words);
                table_layout = [words.len(), adds, floats, tags, spread];
                assembler.buffer(table)?;
                assembler.steps(steps, &|assembler| assembler.give_to_lanes(group, words))?;
            }
        }
        let code = assembler.finish()?;
        let sizes = [mode as usize, code.instructions.len(), code.scalars.len(), turns];
        let mut words = Vec::from_iter(sizes.into_iter().chain(table_layout).map(|n| n as i64));
        words.resize(HEADER_WORDS, 0);
        words.extend(code.instructions.into_iter().flatten().chain(code.scalars));
        let arguments = code.buffers.into_iter().map(Arg::Buffer).collect();
        let (name, text) = ("interpret".into(), String::new());
        Some((Self { name, text, arguments, spilled: words, recipe: None }, code.per_row))
    }

    /// The arguments from the status word up to the spilled ones. `leading` begins with the former.
    pub(crate) fn arguments_after(&self, leading: &[Arg]) -> Vec<Arg> {
        if self.recipe.is_some() {
            return [leading, &self.arguments].concat();
        }
        let (mut all, mut numbers): (Vec<_>, Vec<_>) =
            leading.iter().cloned().partition(|argument| matches!(argument, Arg::Buffer(_)));
        all.resize(3, leading[0].clone());
        all.push(numbers.pop().unwrap_or(Arg::I32(0)));
        all.extend_from_slice(&self.arguments);
        all.resize(4 + MAX_BUFFERS, leading[0].clone());
        all
    }
}
