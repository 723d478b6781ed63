//! Turns a pipeline's steps and its sink into OpenCL C. It only makes text.
//!
//! Every kernel starts with the same parameters: the range of source rows to process, and the word
//! in which it raises errors. Literals and bounds are arguments, so the text depends on a query's
//! shape and on the widths of its columns, and on nothing else.

mod accumulate;
mod collect;
mod interpreter;
#[cfg(test)]
mod tests;
mod user;
pub(crate) mod value;
mod writer;

pub(crate) use accumulate::{LOCAL_CELLS, LaneKind, Tier, accumulate};
pub(crate) use collect::{TILE_ROWS, Tile, count_rows, multiplies, write_listed, write_multiplied};

pub(crate) use interpreter::INTERPRETER;

use std::rc::Rc;

use interpreter::{Recipe, Sink};
use writer::Writer;

use crate::codegen::value::Value;
use crate::error::Result;
use crate::runtime::{Arg, Buffer};

/// The kernels that are the same for every query.
pub(crate) const LIBRARY: &str = include_str!("../kernels/library.cl");

/// The kernels that decode Parquet's usual encodings. Each part of the decoder is a program of its own,
/// so that a file waits only for those that it needs.
pub(crate) const DECODE: &str = concat!(
    "#define ALL_ENCODINGS 0\n",
    include_str!("../kernels/pages/page.cl"),
    include_str!("../kernels/pages/decode.cl"),
);

/// The same with the delta and split encodings.
pub(crate) const DECODE_ALL: &str = concat!(
    "#define ALL_ENCODINGS 1\n",
    include_str!("../kernels/pages/page.cl"),
    include_str!("../kernels/pages/decode.cl"),
);

pub(crate) const UNPACK: &str = concat!(
    include_str!("../kernels/pages/page.cl"),
    include_str!("../kernels/pages/sequences.cl"),
    include_str!("../kernels/pages/unpack.cl"),
);

pub(crate) const ZSTD: &str = concat!(
    include_str!("../kernels/pages/page.cl"),
    include_str!("../kernels/pages/sequences.cl"),
    include_str!("../kernels/pages/entropy.cl"),
    include_str!("../kernels/pages/zstd.cl"),
);

/// The kernels of the radix sort.
pub(crate) const RADIX: &str = include_str!("../kernels/radix.cl");

/// Each with texts of which one is in all code that needs it. A block needs only earlier ones.
const BUILDING_BLOCKS: [(&[&str], &str); 10] = [
    (&["KERNEL"], include_str!("../kernels/base.cl")),
    (&["wide"], include_str!("../kernels/wide.cl")),
    (&["date_"], include_str!("../kernels/date.cl")),
    (&["text_"], include_str!("../kernels/text.cl")),
    (&["put_"], include_str!("../kernels/making.cl")),
    (&["regex_"], include_str!("../kernels/regex.cl")),
    (&["parse_"], include_str!("../kernels/parsing.cl")),
    (&["tree_"], include_str!("../kernels/tree.cl")),
    (&[" local_", "offer_"], include_str!("../kernels/accumulate.cl")),
    (&["TILE_ROWS", "sum_before"], include_str!("../kernels/collect.cl")),
];

const EACH_ROW: &str =
    "for (int row = begin + (int)get_global_id(0); row < end; row += (int)get_global_size(0))";

/// What happens to a row on its way from the source to the sink.
#[derive(Clone)]
pub(crate) enum Step {
    /// The row goes on only if this is true.
    Filter(Value),
    /// Evaluated for what it writes. Doing so twice must do no harm.
    Effect(Value),
    /// The row goes on with `variable` set to `start`, and again with each `next` that is not null.
    Expand { variable: Value, start: Value, next: Value },
}

/// A generated kernel, with the arguments that follow its leading ones.
#[derive(Clone)]
pub(crate) struct Kernel {
    pub name: String,
    pub text: String,
    pub arguments: Vec<Arg>,
    /// Scalars beyond the room for arguments. If there are any, a last argument points to them.
    pub spilled: Vec<i64>,
    /// Absent if this is the interpreter. What it spills then is its list of instructions.
    recipe: Option<Rc<Recipe>>,
}

impl Kernel {
    /// Passes `new` wherever `old` was passed.
    pub(crate) fn rebind(&mut self, old: &Buffer, new: &Buffer) {
        for argument in &mut self.arguments {
            if matches!(argument, Arg::Buffer(buffer) if buffer.same_as(old)) {
                *argument = Arg::Buffer(new.clone());
            }
        }
    }
}

/// The whole source of a program with these kernels.
pub(crate) fn program(macros: &[&str], kernels: &str) -> String {
    let mut parts = vec![kernels];
    for (marks, block) in BUILDING_BLOCKS.iter().rev() {
        if parts.iter().any(|part| marks.iter().any(|mark| part.contains(mark))) {
            parts.push(block);
        }
    }
    parts.reverse();
    String::from_iter(macros.iter().map(|name| format!("#define {name}\n"))) + &parts.join("\n")
}

/// Whether these kernels can share a program with others. Those that define anything cannot: the
/// library, and those that call a user's function.
pub(crate) fn can_be_joined(kernels: &str) -> bool {
    !kernels.contains('#')
}

/// The same kernels, with names that start with `prefix`.
pub(crate) fn renamed(kernels: &str, prefix: &str) -> String {
    kernels.replace("KERNEL ", &format!("KERNEL {prefix}"))
}

/// A kernel that takes each row through the steps, for their effects.
pub(crate) fn each_row(steps: &[Step]) -> Result<Kernel> {
    let mut writer = Writer::default();
    writer.block(format_args!("ROLLED {EACH_ROW}"), |writer| writer.steps(steps, &|_| {}));
    writer.finish("each_row", "", steps, Sink::Nothing)
}
