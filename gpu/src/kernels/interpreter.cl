// A kernel that stands in for a generated one until that is compiled. It runs the generated kernel's
// statements from a list, which `assembler.rs` makes. The host defines the sizes, the sinks' and the
// built-in operations' numbers, BUFFERS and LIST_BUFFERS.
typedef struct {
    long sink, instructions, scalars;
    // How many rows of a tile each work item takes. With none, the work items take all rows in turn.
    long turns;
    // Of a table of groups: its lanes, and how many add integers, or add at all.
    long lanes, adds, floats;
    // So many groups are kept in local memory. Work items that differ in these bits keep theirs apart.
    long tags, spread;
    long padding[3];
} Header;

// An instruction has a mask of the registers that make its result null, and then fields of 16 bits.
#define FIELD(n) (int)(((n) < 4 ? code.y : (n) < 8 ? code.z : code.w) >> 16 * ((n) % 4) & 0xffff)
#define TARGET FIELD(1)
#define OPERAND(n) FIELD(2 + (n))
#define WORD(n) (OPERAND(n) < REGISTERS ? low[OPERAND(n)] : constants[OPERAND(n) - REGISTERS])
#define HIGH(n) (OPERAND(n) < REGISTERS ? high[OPERAND(n)] : constants[OPERAND(n) - REGISTERS + 1])

#define GIVE_int(value) result = (long)(int)(value); break
#define GIVE_long(value) result = (long)(value); break
#define GIVE_wide(value) { wide whole = (value); result = whole.x; high[TARGET] = whole.y; } break
#define GIVE_float(value) result = as_uint((float)(value)); break
#define GIVE_double(value) result = as_ulong((double)(value)); break
#define GIVE_void(statement) statement; continue

#define GIVE_TO_LANE(kind) \
    if (x0 && tag >= 0) local_##kind(cells + tag * lanes + x1, x0); \
    else if (x0) global_##kind(table + (long)group * lanes + x1, x0); \
    continue

// `first` and `second` are the buffers that lead the generated kernel's parameters.
KERNEL interpret(int begin, int end, volatile global int* status, global uint* first, global uint* second,
                 int first_tile, BUFFERS, global const Header* header) {
    local ulong constants[CONSTANTS], cells[CELLS], total;
    local int tags[GROUP_SIZE];
    local uint counts[GROUP_SIZE];
    int sink = header->sink, length = header->instructions, turns = header->turns, lanes = header->lanes;
    global const ulong4* instructions = (global const ulong4*)(header + 1);
    global const ulong* scalars = (global const ulong*)(instructions + length);
    global ulong* table = (global ulong*)buffer0;
    int item = get_local_id(0), raised = 0;

    if (item == 0) {
        LIST_BUFFERS
        total = 0;
    }
    EACH_CELL(header->scalars) constants[MAX_BUFFERS + cell] = scalars[cell];
    EACH_CELL(header->tags * lanes) cells[cell] = 0;
    tags[item] = 0;
    uint count = counts[item] = sink == MULTIPLIED ? first[first_tile * GROUP_SIZE + get_global_id(0)] : 0;
    barrier(CLK_LOCAL_MEM_FENCE);

    int start = count ? second[get_group_id(0)] + sum_before(counts) : 0;
    int stride = turns ? GROUP_SIZE : (int)get_global_size(0);
    int at = begin + (turns ? (int)get_group_id(0) * turns * GROUP_SIZE + item : (int)get_global_id(0));
    ulong low[REGISTERS], high[REGISTERS], nulls = 0, passed = 0;
    uint passed_turns = 0;
    int group = 0, tag = 0;
    ROLLED for (int turn = 0; at < end && (!turns || turn < turns); turn++, at += stride) {
        if (sink == MULTIPLIED && passed == count) break;
        low[ROW] = sink == LISTED ? first[at] : at;
        low[POSITION] = sink == LISTED ? at : start + passed;
        // A work item that has jumped ahead waits here for its neighbours, so they stay in step.
        ROLLED for (int next = 0, reached = 1; next < length; reached++) ROLLED while (next < reached) {
            ulong4 code = instructions[next++];
            ulong x0 = WORD(0), x1 = WORD(1), x2 = WORD(2), result = 0;
            int is_null = (nulls & code.x) != 0;
            switch (is_null ? NOTHING : FIELD(0)) {
            case NOTHING: high[TARGET] = 0; break;
            case JUMP_IF: if (x0) next = TARGET; continue;
            case JUMP_UNLESS: if (!x0) next = TARGET; continue;
            case IS_NULL: result = nulls >> OPERAND(0) & 1; break;
            case NULL_IF: is_null = x1 != 0; result = x1 ? 0 : x0; break;
            case WIDE_NULL_IF: is_null = x1 != 0; GIVE_wide(x1 ? (wide)(0) : (wide)(x0, HIGH(0)));
            case TALLY: passed_turns |= 1u << turn; passed++; low[POSITION]++; continue;
            case FIND_GROUP:
                group = (int)x0;
                tag = (tag_of(group) + (item & (int)header->spread)) & ((int)header->tags - 1);
                if (!owns_tag(tags + tag, group)) tag = -1;
                continue;
            case LANE_ADD: GIVE_TO_LANE(add);
            case LANE_ADD_FLOAT: GIVE_TO_LANE(add_float);
            case LANE_MAX: GIVE_TO_LANE(max);
// The other operations go here.
            }
            low[TARGET] = result;
            nulls = (nulls & ~(1UL << TARGET)) | (ulong)is_null << TARGET;
        }
    }

    int counts_rows = sink == COUNTED || sink == COUNTED_BY_TURN;
    if (counts_rows) first[get_global_id(0)] = sink == COUNTED ? (uint)passed : passed_turns;
    if (counts_rows && passed) local_add(&total, passed);
    barrier(CLK_LOCAL_MEM_FENCE);
    if (counts_rows && item == 0) ((global ulong*)second)[get_group_id(0)] = total;
    EACH_CELL(header->tags * lanes) {
        int lane = cell % lanes;
        global ulong* to = table + (tags[cell / lanes] - 1L) * lanes + lane;
        flush_lane(to, cells + cell, 1, lane < header->adds, lane < header->floats);
    }
    report(status, raised);
}
