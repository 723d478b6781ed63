//! The kernel that adds a pipeline's rows to a table of groups. See `accumulate.cl`.

use super::interpreter::Sink;
use super::writer::Writer;
use super::{EACH_ROW, Kernel, Step};
use crate::codegen::value::Value;
use crate::error::{Error, Result};
use crate::runtime::Buffer;

/// The 64-bit cells of local memory that a work group may use: 24 of the 32 KiB that OpenCL promises.
pub(crate) const LOCAL_CELLS: usize = 3072;

/// How a lane of a group takes in a row's word. Lanes lie in this order.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum LaneKind {
    Add,
    AddFloat,
    Max,
}

impl LaneKind {
    pub(super) fn name(self) -> &'static str {
        match self {
            Self::Add => "add",
            Self::AddFloat => "add_float",
            Self::Max => "max",
        }
    }

    /// Where the lanes end that add integers, and those that add floats.
    pub(super) fn ends(words: &[(Self, Value)]) -> [usize; 2] {
        [Self::Add, Self::AddFloat].map(|last| words.partition_point(|(kind, _)| *kind <= last))
    }
}

/// Where a work group keeps its totals until it ends.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Tier {
    /// One group: in registers.
    Private,
    /// So many groups, which fit in local memory. Spare room holds copies, to spread the atomics.
    Local(usize),
    /// More: those that come first in local memory, and the rest straight in the table.
    Global,
}

/// Adds the words of each row that passes the steps to the lanes of its `group` in `table`.
pub(crate) fn accumulate(
    steps: &[Step],
    group: &Value,
    words: &[(LaneKind, Value)],
    table: &Buffer,
    tier: Tier,
) -> Result<Kernel> {
    let lanes = words.len();
    if lanes > LOCAL_CELLS {
        return Err(Error::Unsupported("too many aggregates for one kernel".into()));
    }
    let copies_of = |groups: usize| 1 << (LOCAL_CELLS / (groups * lanes)).min(64).ilog2();
    let (groups, copies) = match tier {
        Tier::Private => (Value::constant(1), Value::constant(copies_of(1))),
        Tier::Local(groups) => {
            (Value::argument(groups as i128), Value::argument(copies_of(groups)))
        }
        Tier::Global => {
            (Value::constant(1 << (LOCAL_CELLS / lanes).min(1024).ilog2()), Value::constant(1))
        }
    };
    let sink =
        Sink::Lanes { group: group.clone(), words: words.to_vec(), table: table.clone(), tier };
    let mut writer = Writer::default();
    let table = writer.term(&Value::output(table, "ulong")).value;
    let (groups, copies) = (writer.term(&groups).value, writer.term(&copies).value);
    let each_lane = |writer: &mut Writer, line: &dyn Fn(usize, &str, &str) -> String| {
        for (lane, (kind, word)) in words.iter().enumerate() {
            let word = writer.term(word).value;
            writer.line(line(lane, kind.name(), &word));
        }
    };
    let add_locally = |lane: usize, kind: &str, word: &str| {
        format!("if ({word}) local_{kind}(mine + {lane} * {copies}, {word});")
    };

    let cells = match tier {
        Tier::Local(_) => LOCAL_CELLS.to_string(),
        _ => format!("{groups} * {lanes} * {copies}"),
    };
    writer.line(format_args!("local ulong cells[{cells}];"));
    writer.line(format_args!("int copy = get_local_id(0) & ({copies} - 1);"));
    writer.line(format_args!("EACH_CELL({groups} * {lanes} * {copies}) cells[cell] = 0;"));
    match tier {
        Tier::Private => {
            (0..lanes).for_each(|lane| writer.line(format_args!("ulong t{lane} = 0;")))
        }
        Tier::Local(_) => {}
        Tier::Global => {
            writer.line(format_args!("local int tags[{groups}];"));
            writer.line(format_args!("EACH_CELL({groups}) tags[cell] = 0;"));
        }
    }
    writer.line("barrier(CLK_LOCAL_MEM_FENCE);");

    let add_row = |writer: &mut Writer| {
        let group = writer.term(group).value;
        match tier {
            Tier::Private => each_lane(writer, &|lane, kind, word| {
                format!("t{lane} = private_{kind}(t{lane}, {word});")
            }),
            Tier::Local(_) => {
                writer.line(format_args!(
                    "local ulong* mine = cells + {group} * {lanes} * {copies} + copy;"
                ));
                each_lane(writer, &add_locally);
            }
            Tier::Global => {
                for (_, word) in words {
                    writer.term(word);
                }
                writer.line(format_args!("int tag = tag_of({group}) & ({groups} - 1);"));
                writer.block(format_args!("if (owns_tag(tags + tag, {group}))"), |writer| {
                    writer.line(format_args!("local ulong* mine = cells + tag * {lanes};"));
                    each_lane(writer, &add_locally);
                });
                writer.block("else", |writer| {
                    each_lane(writer, &|lane, kind, word| {
                        let cell = format!("{table} + (long){group} * {lanes} + {lane}");
                        format!("if ({word}) global_{kind}({cell}, {word});")
                    });
                });
            }
        }
    };
    // Without atomics, only the loads in flight limit it.
    let rolled = if let Tier::Private = tier { "" } else { "ROLLED " };
    writer.block(format_args!("{rolled}{EACH_ROW}"), |writer| writer.steps(steps, &add_row));

    if let Tier::Private = tier {
        writer.line("local ulong* mine = cells + copy;");
        for (lane, (kind, _)) in words.iter().enumerate() {
            writer.line(add_locally(lane, kind.name(), &format!("t{lane}")));
        }
    }
    writer.line("barrier(CLK_LOCAL_MEM_FENCE);");
    let target = match tier {
        Tier::Global => format!("(tags[cell / {lanes}] - 1L) * {lanes} + cell % {lanes}"),
        _ => "cell".to_owned(),
    };
    let [adds, floats] = LaneKind::ends(words);
    writer.line(format_args!(
        "EACH_CELL({groups} * {lanes}) flush_lane({table} + {target}, cells + cell * {copies}, \
         {copies}, cell % {lanes} < {adds}, cell % {lanes} < {floats});"
    ));
    writer.finish("accumulate", "", steps, sink)
}
