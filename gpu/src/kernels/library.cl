// The kernels that are the same for every query.
#define EACH_ROW(rows) for (uint row = get_global_id(0); row < (uint)(rows); row += get_global_size(0))

// Copies a column to row `start` of one with another encoding. If `mapped`, values go through `map`.
KERNEL recode(int rows, global const uchar* from, int from_width, global const uchar* nulls, int nullable,
              global const long* map, int mapped, long shift,
              global uchar* to, int to_width, int start) {
    EACH_ROW(rows) {
        if (nullable && nulls[row]) continue;
        long value = from_width == 1 ? from[row]
            : from_width == 2 ? ((global const ushort*)from)[row]
            : from_width == 4 ? ((global const uint*)from)[row]
            : ((global const long*)from)[row];
        value = (long)((ulong)(mapped ? map[value] : value) + (ulong)shift);
        if (to_width == 1) to[start + row] = (uchar)value;
        else if (to_width == 2) ((global ushort*)to)[start + row] = (ushort)value;
        else if (to_width == 4) ((global uint*)to)[start + row] = (uint)value;
        else if (to_width == 8) ((global long*)to)[start + row] = value;
        else ((global wide*)to)[start + row] = wide_of(value);
    }
}

// Copies strings to a heap of their own, each to a word boundary. The first run only adds up the
// words of each work item; the second finds there the word at which the work item starts.
KERNEL pack_text(int rows, HEAP heap, global const long* texts, global const uchar* nulls, int nullable,
                 global long* words, int writing, global ulong* to_heap, global long* to) {
    long word = writing ? words[get_global_id(0)] : 0;
    EACH_ROW(rows) {
        long text = nullable && nulls[row] ? 0 : texts[row];
        if (writing) {
            to[row] = word * 8 << 24 | text_length(text);
            for (int at = 0; at < text_length(text); at += 8) to_heap[word++] = text_word(heap, text, at);
        } else {
            word += (text_length(text) + 7) / 8;
        }
    }
    if (!writing) words[get_global_id(0)] = word;
}

// Breaks a tie on the first word of two rows' sort keys. A further word is a number if its
// direction is zero, and else a text to sort up (1) or down (-1).
FUNCTION int tie_precedes(int a, int b, global const long* words, global const char* directions, int width, HEAP heap) {
    for (int word = 0; word < width; word++) {
        long x = words[(long)a * width + word], y = words[(long)b * width + word];
        if (x == y) continue;
        if (!directions[word]) return x < y;
        int order = text_compare(heap, x, heap, y) * directions[word];
        if (order) return order < 0;
    }
    return a < b;
}

#define MERGE_STEP 8
#define PRECEDES(a, b) \
    (keys[a] != keys[b] ? keys[a] < keys[b] : tie_precedes(rows[a], rows[b], words, directions, width, heap))

// Merges pairs of sorted runs of `run` entries, and keeps the first `merged` entries of each pair.
// A work item bisects for the place where its few entries start.
KERNEL merge_runs(int count, int run, int merged, global const long* keys, global const int* rows,
                  global const long* words, global const char* directions, int width, HEAP heap,
                  global long* to_keys, global int* to_rows) {
    uint steps = (merged + MERGE_STEP - 1) / MERGE_STEP, pair = (uint)get_global_id(0) / steps;
    if ((long)pair * 2 * run >= count) return;
    int left = pair * 2 * run, right = left + min(run, count - left), end = right + min(run, count - right);
    int first = (uint)get_global_id(0) % steps * MERGE_STEP, last = min(min(first + MERGE_STEP, merged), end - left);
    if (first >= last) return;
    int low = max(0, first - (end - right)), high = min(first, right - left);
    while (low < high) {
        int middle = (low + high) / 2, a = left + middle, b = right + first - middle - 1;
        if (PRECEDES(a, b)) low = middle + 1; else high = middle;
    }
    for (int at = first, a = left + low, b = right + first - low; at < last; at++) {
        int from = b >= end || (a < right && PRECEDES(a, b)) ? a++ : b++;
        to_keys[pair * merged + at] = keys[from];
        to_rows[pair * merged + at] = rows[from];
    }
}
