KERNEL count_rows(int begin, int end, volatile global int* status, global uint* notes, global ulong* totals,
        int a0,
        int a1) {
    int raised = 0;
    local ulong total;
    int item = get_local_id(0);
    ulong passed = 0;
    if (item == 0) total = 0;
    barrier(CLK_LOCAL_MEM_FENCE);
    ROLLED for (int turn = 0; turn < 32; turn++) {
        int row = begin + (int)get_group_id(0) * TILE_ROWS + turn * GROUP_SIZE + item;
        if (row < end) {
            int v1 = row % a0;
            int v2 = v1 < a1;
            if (v2) {
                int v3 = row == 0;
                int v4 = raise_if(v3, DIVISION_BY_ZERO, &raised);
                int v5 = v4 ? 1 : row;
                int v6 = 100 / v5;
                int v7 = v6 > 0;
                if (v7) {
                    passed |= 1u << turn;
                }
            }
        }
    }
    notes[get_global_id(0)] = (uint)passed;
    if (passed) local_add(&total, popcount((uint)passed));
    barrier(CLK_LOCAL_MEM_FENCE);
    if (item == 0) totals[get_group_id(0)] = total;
    report(status, raised);
}
