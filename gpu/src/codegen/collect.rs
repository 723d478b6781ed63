//! The kernels that write out a pipeline's rows. One counts the rows of each tile, and another, told
//! where each tile's rows go, stores them. Neither depends on the timing of work items.

use super::interpreter::Sink;
use super::writer::Writer;
use super::{EACH_ROW, Kernel, Step};
use crate::codegen::value::Value;
use crate::error::Result;
use crate::runtime::GROUP_SIZE;

/// The source rows of one work group, as `collect.cl` has it.
pub(crate) const TILE_ROWS: usize = 32 * GROUP_SIZE;

/// How many source rows each work item of a group takes.
#[derive(Clone, Copy)]
pub(crate) enum Tile {
    Full,
    /// For rows that each take long.
    OneTurn,
}

impl Tile {
    pub fn turns(self) -> usize {
        match self {
            Self::Full => TILE_ROWS / GROUP_SIZE,
            Self::OneTurn => 1,
        }
    }

    fn row_of_turn(self) -> String {
        let rows = if let Self::Full = self { "TILE_ROWS" } else { "(TILE_ROWS / 32)" };
        format!("int row = begin + (int)get_group_id(0) * {rows} + turn * GROUP_SIZE + item;")
    }
}

/// Whether a source row can become several.
pub(crate) fn multiplies(steps: &[Step]) -> bool {
    steps.iter().any(|step| matches!(step, Step::Expand { .. }))
}

/// Leaves each tile's total, and a note for each work item: the turns in which its row passed or,
/// if the steps multiply rows, how many did.
pub(crate) fn count_rows(steps: &[Step], tile: Tile) -> Result<Kernel> {
    let (tally, count) = match multiplies(steps) {
        true => ("passed++;", "passed"),
        false => ("passed |= 1u << turn;", "popcount((uint)passed)"),
    };
    let mut writer = Writer::default();
    writer.line("local ulong total;");
    writer.line("int item = get_local_id(0);");
    writer.line("ulong passed = 0;");
    writer.line("if (item == 0) total = 0;");
    writer.line("barrier(CLK_LOCAL_MEM_FENCE);");
    writer.block(
        format_args!("ROLLED for (int turn = 0; turn < {}; turn++)", tile.turns()),
        |writer| {
            writer.line(tile.row_of_turn());
            writer.block("if (row < end)", |writer| {
                writer.steps(steps, &|writer| writer.line(tally))
            });
        },
    );
    writer.line("notes[get_global_id(0)] = (uint)passed;");
    writer.line(format_args!("if (passed) local_add(&total, {count});"));
    writer.line("barrier(CLK_LOCAL_MEM_FENCE);");
    writer.line("if (item == 0) totals[get_group_id(0)] = total;");
    writer.finish(
        "count_rows",
        ", global uint* notes, global ulong* totals",
        steps,
        Sink::Count(tile),
    )
}

fn store(writer: &mut Writer, position: &Value, stores: &[Value]) {
    writer.bind(position, "position");
    for store in stores {
        writer.term(store);
    }
}

/// Evaluates `stores` for each listed row, with `position` set to its place in the list.
pub(crate) fn write_listed(name: &str, position: &Value, stores: &[Value]) -> Result<Kernel> {
    let mut writer = Writer::default();
    writer.block(format_args!("ROLLED {}", EACH_ROW.replace("row", "position")), |writer| {
        writer.line("int row = rows[position];");
        store(writer, position, stores);
    });
    let sink = Sink::Listed { position: position.clone(), stores: stores.to_vec() };
    writer.finish(name, ", global const int* restrict rows", &[], sink)
}

/// The same for steps that multiply rows, which it takes again. The rows come in no order.
pub(crate) fn write_multiplied(
    name: &str,
    steps: &[Step],
    position: &Value,
    stores: &[Value],
    tile: Tile,
) -> Result<Kernel> {
    let mut writer = Writer::default();
    writer.line("local uint counts[GROUP_SIZE];");
    writer.line("int item = get_local_id(0);");
    writer.line("uint count = counts[item] = notes[first_tile * GROUP_SIZE + get_global_id(0)];");
    writer.line("barrier(CLK_LOCAL_MEM_FENCE);");
    writer.line("int position = starts[get_group_id(0)] + (count ? sum_before(counts) : 0);");
    writer.block(
        "ROLLED for (int turn = 0, last = position + count; position < last; turn++)",
        |writer| {
            writer.line(tile.row_of_turn());
            writer.steps(steps, &|writer| {
                store(writer, position, stores);
                writer.line("position++;");
            });
        },
    );
    let sink = Sink::Multiplied { position: position.clone(), stores: stores.to_vec(), tile };
    let leading = ", global const uint* notes, int first_tile, global const int* starts";
    writer.finish(name, leading, steps, sink)
}
