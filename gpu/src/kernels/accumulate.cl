// Accumulators. A group has several 64-bit lanes, each of which starts at zero and either adds
// integers, adds doubles or keeps the greatest unsigned word. They lie in that order.
FUNCTION ulong private_add(ulong a, ulong b) { return a + b; }
#ifdef NO_DOUBLES
// No lane is of this kind then.
#define private_add_float(a, b) 0UL
#else
FUNCTION ulong private_add_float(ulong a, ulong b) { return as_ulong(as_double(a) + as_double(b)); }
#endif
FUNCTION ulong private_max(ulong a, ulong b) { return max(a, b); }

// In two halves, because GPUs emulate 64-bit atomics on local memory.
FUNCTION void local_add(volatile local ulong* cell, ulong value) {
    volatile local uint* halves = (volatile local uint*)cell;
    uint low = (uint)value;
    uint high = (uint)(value >> 32) + (atomic_add(halves, low) + low < low);
    if (high) atomic_add(halves + 1, high);
}

#define ADD_FLOAT_BY_SWAPPING(cell, value) \
    for (ulong seen = PEEK64(cell), expected = ~seen; seen != expected;) { \
        expected = seen; \
        seen = atom_cmpxchg(cell, expected, private_add_float(expected, value)); \
    }

FUNCTION void local_add_float(volatile local ulong* cell, ulong value) { ADD_FLOAT_BY_SWAPPING(cell, value) }

FUNCTION void local_max(volatile local ulong* cell, ulong value) {
    if (value > PEEK64(cell)) atom_max(cell, value);
}

FUNCTION void global_add(volatile global ulong* cell, ulong value) { atom_add(cell, value); }

FUNCTION void global_add_float(volatile global ulong* cell, ulong value) {
#ifdef NATIVE_DOUBLE_ATOMICS
    asm volatile("red.global.add.f64 [%0], %1;" : : "l"(cell), "d"(as_double(value)) : "memory");
#else
    ADD_FLOAT_BY_SWAPPING(cell, value)
#endif
}

FUNCTION void global_max(volatile global ulong* cell, ulong value) { atom_max(cell, value); }

// Merges `copies` neighbouring cells of local memory into a lane of the table.
FUNCTION void flush_lane(volatile global ulong* to, local const ulong* from, int copies, int adds, int adds_floats) {
    ulong total = 0;
    ROLLED for (int copy = 0; copy < copies; copy++) {
        ulong cell = from[copy];
        total = adds ? total + cell : adds_floats ? private_add_float(total, cell) : max(total, cell);
    }
    if (!total) return;
    if (adds) global_add(to, total);
    else if (adds_floats) global_add_float(to, total);
    else global_max(to, total);
}

// Whether the work group keeps `group` in the local cell that `tag` names. The first group to ask
// gets it, which is likely a frequent one: those would queue for the table's atomics.
FUNCTION int owns_tag(volatile local int* tag, int group) {
    int owner = PEEK(tag);
    if (!owner) owner = atomic_cmpxchg(tag, 0, group + 1);
    return !owner || owner == group + 1;
}

FUNCTION int tag_of(int group) { return (int)((uint)group * 0x9e3779b1u >> 16); }

// A group has `count` cells, and each keeps the greatest of the words that hash to it.
FUNCTION void offer_word(volatile global ulong* cells, int count, ulong word) {
    cells += (uint)hash_add(1, word) % count;
    if (word > PEEK64(cells)) atom_max(cells, word);
}

// Whether the group may have fewer than `count` distinct words that are greater.
FUNCTION int offer_stands(global const ulong* cells, int count, ulong word) {
    ROLLED for (int cell = 0; cell < count; cell++) if (cells[cell] <= word) return 1;
    return 0;
}

#define EACH_CELL(cells) ROLLED for (int cell = get_local_id(0); cell < (cells); cell += GROUP_SIZE)
