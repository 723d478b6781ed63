// Finding the rows that pass a pipeline. A work group takes a tile of 32 turns of one row for each
// work item, which notes in a mask the turns in which its row passed, or else how many rows it gave.
// Where each row takes long, a tile has only one turn.
#define TILE_ROWS (32 * GROUP_SIZE)

// The sum of the counts of the work items before this one.
FUNCTION int sum_before(local const uint* counts) {
    uint sum = 0;
    ROLLED for (int item = 0; item < (int)get_local_id(0); item++) sum += counts[item];
    return (int)sum;
}
