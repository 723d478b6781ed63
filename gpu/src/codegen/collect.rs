//! The two kernels that write out a pipeline's rows. One counts the rows of each tile, and the
//! other, told where each tile's rows go, stores them. Neither depends on the timing of work items.

use super::writer::Writer;
use super::{GROUP_SIZE, Kernel, Step};
use crate::error::Result;
use crate::value::Value;

/// The source rows of one work group, as `collect.cl` has it.
pub(crate) const TILE_ROWS: usize = 32 * GROUP_SIZE;

const ROW_OF_ROUND: &str =
    "int row = begin + (int)get_group_id(0) * TILE_ROWS + round * GROUP_SIZE + item;";

fn multiplies(steps: &[Step]) -> bool {
    steps.iter().any(|step| matches!(step, Step::Expand { .. }))
}

/// Leaves each tile's total, and a note for each work item: the rounds in which its row passed or,
/// if the steps multiply rows, how many did.
pub(crate) fn count_rows(steps: &[Step]) -> Result<Kernel> {
    let (tally, count) = match multiplies(steps) {
        true => ("passed++;", "passed"),
        false => ("passed |= 1u << round;", "popcount((uint)passed)"),
    };
    let mut writer = Writer::default();
    writer.line("local ulong total;");
    writer.line("int item = get_local_id(0);");
    writer.line("ulong passed = 0;");
    writer.line("if (item == 0) total = 0;");
    writer.line("barrier(CLK_LOCAL_MEM_FENCE);");
    writer.line("#pragma unroll 1");
    writer.block("for (int round = 0; round < 32; round++)", |writer| {
        writer.line(ROW_OF_ROUND);
        writer.block("if (row < end)", |writer| writer.steps(steps, &|writer| writer.line(tally)));
    });
    writer.line("notes[get_global_id(0)] = (uint)passed;");
    writer.line(format_args!("if (passed) local_add(&total, {count});"));
    writer.line("barrier(CLK_LOCAL_MEM_FENCE);");
    writer.line("if (item == 0) totals[get_group_id(0)] = total;");
    writer.finish("count_rows", ", global uint* notes, global ulong* totals")
}

/// Evaluates `stores` for each row that passed, with `position` set to its place in the output.
/// The rows keep their order, unless the steps multiply them.
pub(crate) fn write_rows(
    name: &str,
    steps: &[Step],
    position: &Value,
    stores: &[Value],
) -> Result<Kernel> {
    let store = |writer: &mut Writer| {
        writer.bind(position, "position");
        for store in stores {
            writer.term(store);
        }
    };
    let mut writer = Writer::default();
    writer.line("local uint tile_notes[GROUP_SIZE];");
    writer.line("int item = get_local_id(0), start = starts[get_group_id(0)];");
    writer
        .line("uint note = tile_notes[item] = notes[first_tile * GROUP_SIZE + get_global_id(0)];");
    writer.line("barrier(CLK_LOCAL_MEM_FENCE);");
    if multiplies(steps) {
        writer.line(
            "int position = start + (note ? sum_before(tile_notes) : 0), last = position + note;",
        );
        writer.block("for (int round = 0; position < last; round++)", |writer| {
            writer.line(ROW_OF_ROUND);
            writer.steps(steps, &|writer| {
                store(writer);
                writer.line("position++;");
            });
        });
    } else {
        writer.line("local uint bitmap[GROUP_SIZE], before[GROUP_SIZE];");
        writer.line("int passed = starts[get_group_id(0) + 1] - start;");
        writer.line("if (passed) bitmap[item] = transpose_masks(tile_notes);");
        writer.line("barrier(CLK_LOCAL_MEM_FENCE);");
        writer.line("if (passed) before[item] = rows_before(bitmap);");
        writer.line("barrier(CLK_LOCAL_MEM_FENCE);");
        let head =
            "for (uint rounds = rounds_to_visit(note, passed); rounds; rounds &= rounds - 1)";
        writer.block(head, |writer| {
            writer.line("int round = lowest_bit(rounds);");
            writer.line("if (!(note >> round & 1)) continue;");
            writer.line(ROW_OF_ROUND);
            writer.line("int position = start + rank_in_tile(bitmap, before, round);");
            store(writer);
        });
    }
    writer.finish(name, ", global const uint* notes, int first_tile, global const int* starts")
}
