// Writing out the rows that pass a pipeline. A work group takes a tile of 32 rounds of one row
// for each work item, which notes in a mask the rounds in which its row passed.
#define TILE_ROWS (32 * GROUP_SIZE)

FUNCTION int lowest_bit(uint bits) { return 31 - (int)clz(bits & -bits); }

// This work item's word of a bitmap of the tile in row order.
FUNCTION uint transpose_masks(local const uint* masks) {
    int round = get_local_id(0) / 8, first = get_local_id(0) % 8 * 32;
    uint word = 0;
    for (int item = 0; item < 32; item++) word |= (masks[first + item] >> round & 1) << item;
    return word;
}

// The rows that passed before this work item's word of that bitmap.
FUNCTION uint rows_before(local const uint* bitmap) {
    uint rows = 0;
    for (int word = 0; word < (int)get_local_id(0); word++) rows += popcount(bitmap[word]);
    return rows;
}

// The rows that passed before this work item's row of a round.
FUNCTION int rank_in_tile(local const uint* bitmap, local const uint* before, int round) {
    int word = round * 8 + get_local_id(0) / 32;
    return (int)(before[word] + popcount(bitmap[word] & ((1u << get_local_id(0) % 32) - 1)));
}

// Where many rows passed, the work items visit every round together, so that their loads coalesce.
FUNCTION uint rounds_to_visit(uint mask, int passed) { return passed > TILE_ROWS / 8 ? ~0u : mask; }

// The sum of the counts of the work items before this one.
FUNCTION int sum_before(local const uint* counts) {
    uint sum = 0;
    for (int item = 0; item < (int)get_local_id(0); item++) sum += counts[item];
    return (int)sum;
}
