// One pass of a stable radix sort, on the eight bits of the keys from `shift` on. Each work group takes
// `span` neighbouring entries, and has a count for each digit. A work item also stands for a digit.

KERNEL count_digits(int count, int span, global const ulong* keys, int shift, global uint* counts) {
    local uint own[256];
    int item = get_local_id(0), begin = get_group_id(0) * span, end = min(count, begin + span);
    own[item] = 0;
    barrier(CLK_LOCAL_MEM_FENCE);
    for (int at = begin + item; at < end; at += 256) atomic_inc(own + (keys[at] >> shift & 255));
    barrier(CLK_LOCAL_MEM_FENCE);
    counts[item * get_num_groups(0) + get_group_id(0)] = own[item];
}

// Replaces each of a digit's counts with the sum of those before it. A work group takes one digit.
KERNEL sum_counts(int groups, global uint* counts, global uint* totals) {
    local uint sums[256];
    int item = get_local_id(0), each = (groups + 255) / 256, end = min(groups, (item + 1) * each);
    global uint* own = counts + get_group_id(0) * groups;
    uint sum = 0;
    ROLLED for (int at = item * each; at < end; at++) sum += own[at];
    sums[item] = sum;
    barrier(CLK_LOCAL_MEM_FENCE);
    sum = 0;
    ROLLED for (int other = 0; other < item; other++) sum += sums[other];
    ROLLED for (int at = item * each; at < end; at++) {
        uint count = own[at];
        own[at] = sum;
        sum += count;
    }
    if (item == 255) totals[get_group_id(0)] = sum;
}

// In each round, a mask for each digit and each 32 work items tells which of them have it.
KERNEL place_entries(int count, int span, global const ulong* keys, global const int* rows, int shift,
                     global const uint* counts, global const uint* totals, global ulong* to_keys, global int* to_rows) {
    local uint masks[8 * 256], starts[8 * 256];
    int item = get_local_id(0), begin = get_group_id(0) * span, end = min(count, begin + span);
    uint next = counts[item * get_num_groups(0) + get_group_id(0)], bit = 1u << (item & 31);
    ROLLED for (int digit = 0; digit < item; digit++) next += totals[digit];
    ROLLED for (int round = begin; round < end; round += 256) {
        int at = round + item, row = at < end ? rows[at] : 0;
        ulong key = at < end ? keys[at] : 0;
        int cell = item / 32 * 256 + (int)(key >> shift & 255);
        for (int team = 0; team < 8; team++) masks[team * 256 + item] = 0;
        barrier(CLK_LOCAL_MEM_FENCE);
        if (at < end) atomic_or(masks + cell, bit);
        barrier(CLK_LOCAL_MEM_FENCE);
        uint earlier = popcount(masks[cell] & (bit - 1));
        for (int team = 0; team < 8; team++) {
            starts[team * 256 + item] = next;
            next += popcount(masks[team * 256 + item]);
        }
        barrier(CLK_LOCAL_MEM_FENCE);
        if (at < end) {
            to_keys[starts[cell] + earlier] = key;
            to_rows[starts[cell] + earlier] = row;
        }
    }
}
