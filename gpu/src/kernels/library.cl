// The kernels that are the same for every query.
#define EACH_ROW(rows) ROLLED for (uint row = get_global_id(0); row < (uint)(rows); row += get_global_size(0))

// A stored value of up to eight bytes.
FUNCTION long stored_word(global const uchar* values, int width, uint row) {
    return width == 1 ? values[row]
        : width == 2 ? ((global const ushort*)values)[row]
        : width == 4 ? ((global const uint*)values)[row]
        : ((global const long*)values)[row];
}

// Lists in order the rows whose bits are set in the masks of `collect.cl`, from row `begin` on.
// Each work item lists 32 neighbouring rows.
KERNEL list_rows(int count, int begin, int tile_rows, global const uint* notes, int first_tile,
                 global const int* starts, global int* rows) {
    local uint masks[GROUP_SIZE], counts[GROUP_SIZE], totals[16];
    int item = get_local_id(0), start = starts[get_group_id(0)], passed = starts[get_group_id(0) + 1] - start;
    masks[item] = passed ? notes[first_tile * GROUP_SIZE + get_global_id(0)] : 0;
    if (item < 16) totals[item] = 0;
    barrier(CLK_LOCAL_MEM_FENCE);
    uint bits = 0;
    if (passed) {
        // Starting at another bit each, so that neighbours read from other banks.
        for (int step = 0; step < 32; step++) {
            int bit = (step + item) & 31;
            bits |= (masks[item % 8 * 32 + bit] >> item / 8 & 1) << bit;
        }
    }
    counts[item] = popcount(bits);
    if (bits) atomic_add(totals + item / 16, popcount(bits));
    barrier(CLK_LOCAL_MEM_FENCE);
    if (!bits) return;
    ROLLED for (int run = 0; run < item / 16; run++) start += totals[run];
    ROLLED for (int other = item & ~15; other < item; other++) start += counts[other];
    int last = begin + (int)get_group_id(0) * tile_rows + item * 32 + 31;
    ROLLED for (; bits; bits &= bits - 1) rows[start++] = last - (int)clz(bits & -bits);
}

// Copies the values of the listed rows.
KERNEL gather(int count, global const int* rows, global const uchar* from, int width, global uchar* to) {
    EACH_ROW(count) {
        if (width == 1) to[row] = from[rows[row]];
        else if (width == 2) ((global ushort*)to)[row] = ((global const ushort*)from)[rows[row]];
        else if (width == 4) ((global uint*)to)[row] = ((global const uint*)from)[rows[row]];
        else if (width == 8) ((global long*)to)[row] = ((global const long*)from)[rows[row]];
        else ((global wide*)to)[row] = ((global const wide*)from)[rows[row]];
    }
}

// Copies a column to row `start` of one with another encoding. If `mapped`, values go through `map`.
KERNEL recode(int rows, global const uchar* from, int from_width, global const uchar* nulls, int nullable,
              global const long* map, int mapped, long shift,
              global uchar* to, int to_width, int start) {
    EACH_ROW(rows) {
        if (nullable && nulls[row]) continue;
        long value = stored_word(from, from_width, row);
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
            ROLLED for (int at = 0; at < text_length(text); at += 8) to_heap[word++] = text_word(heap, text, at);
        } else {
            word += (text_length(text) + 7) / 8;
        }
    }
    if (!writing) words[get_global_id(0)] = word;
}

#define FLOAT_KEY 1
#define TEXT_KEY 2

// Writes what one column adds to each row's sort key, from word `first` on: a number that orders as
// the value or its start does, a flag if it may be null, and the rest of a text or a wide integer.
// Word zero lies in `keys`, and the others in `words`.
KERNEL sort_words(int count, global const uchar* values, int value_width, int kind, HEAP heap,
                  global const uchar* nulls, int nullable, int descending, int nulls_first,
                  int first, global long* keys, global int* rows, global long* words, int width) {
    EACH_ROW(count) {
        int is_null = nullable && nulls[row];
        long flip = descending ? -1 : 0, leading = 0, rest = 0;
        if (is_null) {
            leading = (nulls_first ? LONG_MIN : LONG_MAX) ^ flip;
        } else if (value_width == 16) {
            wide value = ((global const wide*)values)[row];
            leading = (long)value.y;
            rest = (long)value.x ^ LONG_MIN ^ flip;
        } else {
            leading = stored_word(values, value_width, row);
#ifndef NO_DOUBLES
            if (kind == FLOAT_KEY) leading = float_rank(value_width == 4 ? as_float((int)leading) : as_double(leading));
#endif
            if (kind == TEXT_KEY) leading = text_rank(heap, rest = leading);
        }
        long at = (long)row * width + first;
        if (first) {
            words[at - 1] = leading ^ flip;
        } else {
            keys[row] = leading ^ flip;
            rows[row] = row;
        }
        if (nullable) words[at++] = is_null != nulls_first;
        if (kind == TEXT_KEY || value_width == 16) words[at] = rest;
    }
}

// Breaks a tie on the first word of two rows' sort keys. A further word is a number if its
// direction is zero, and else a text to sort up (1) or down (-1).
FUNCTION int tie_precedes(int a, int b, global const long* words, global const char* directions, int width, HEAP heap) {
    ROLLED for (int word = 0; word < width; word++) {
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
    ROLLED for (int at = first, a = left + low, b = right + first - low; at < last; at++) {
        int from = b >= end || (a < right && PRECEDES(a, b)) ? a++ : b++;
        to_keys[pair * merged + at] = keys[from];
        to_rows[pair * merged + at] = rows[from];
    }
}
