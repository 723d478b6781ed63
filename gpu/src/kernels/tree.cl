// Trees over a row of values. A node combines eight of the level below, and the levels lie end to end,
// from the values on. `start` and `count` are those of the level below the node at hand.

// The function that builds a node, and the one that combines the values from `from` up to `to`.
#define TREE(name, type) \
    FUNCTION void tree_build_##name(global type* tree, int start, int count, int node) { \
        type total = (type)(0); \
        for (int at = 8 * node; at < min(count, 8 * node + 8); at++) total = merge_##name(total, tree[start + at]); \
        tree[start + count + node] = total; \
    } \
    FUNCTION type tree_range_##name(global const type* tree, int count, int from, int to) { \
        type total = (type)(0); \
        ROLLED for (; from < to; tree += count, count = (count + 7) / 8, from /= 8, to /= 8) { \
            ROLLED while (from < to && from & 7) total = merge_##name(total, tree[from++]); \
            ROLLED while (from < to && to & 7) total = merge_##name(total, tree[--to]); \
        } \
        return total; \
    }

FUNCTION ulong merge_add(ulong a, ulong b) { return a + b; }
TREE(add, ulong)

FUNCTION ulong merge_max(ulong a, ulong b) { return max(a, b); }
TREE(max, ulong)

#ifndef NO_DOUBLES
FUNCTION ulong merge_add_float(ulong a, ulong b) { return as_ulong(as_double(a) + as_double(b)); }
TREE(add_float, ulong)

// A count, two means, and the sum of the products of the distances from them.
FUNCTION double4 merge_moments(double4 a, double4 b) {
    if (a.x == 0 || b.x == 0) return a.x == 0 ? b : a;
    double share = b.x / (a.x + b.x), dy = b.y - a.y, dz = b.z - a.z;
    return (double4)(a.x + b.x, a.y + dy * share, a.z + dz * share, a.w + b.w + dy * dz * (a.x * share));
}
TREE(moments, double4)

FUNCTION void tree_set_moments(global double4* leaf, int is_null, double y, double z) {
    *leaf = is_null ? (double4)(0) : (double4)(1, y, z, (y - y) + (z - z));
}
#endif

// Makes each child the sum of all values before it, once the node is that. The last level has no nodes.
FUNCTION void tree_spread(global ulong* tree, int start, int count, int node) {
    ulong sum = count > 8 ? tree[start + count + node] : 0;
    for (int at = 8 * node; at < min(count, 8 * node + 8); at++) {
        ulong own = tree[start + at];
        tree[start + at] = sum;
        sum += own;
    }
}
