// Unpacks and decodes Parquet's pages. A team of work items takes a page. All of them read each tag and
// each run's header, so they go the same way, and they share the bytes or values that those stand for.
//
// The bytes are a file's, so every position that comes of them is checked before it is used. A page that
// is not as it should be only marks its column.
#define TEAM 32
#define TEAM_KERNEL kernel __attribute__((reqd_work_group_size(TEAM, 1, 1))) void
#define SHARE(at, count) ROLLED for (int at = get_local_id(0); at < (count); at += TEAM)

// These and the two structs are as in `pages/descriptors.rs`.
enum { UNCOMPRESSED, SNAPPY, LZ4 };
enum { REQUIRED, PREFIXED_LEVELS, STORED_LEVELS };
enum { PLAIN, DICTIONARY, RUNS, DELTA, DELTA_LENGTH, SPLIT };
enum { BOOLEAN, SIGNED, UNSIGNED, INT96, DECIMAL, TEXT };

typedef struct {
    long packed_at, packed_bytes, level_bytes, codec, unpacked_at, unpacked_bytes;
    long values, levels, nulls, encoding, word_at, dictionary_at, entries, first_row;
    long column, kind, size, tick_nanos, heap_at;
} Page;

typedef struct {
    long is_damaged, has_nulls, least, greatest;
} Summary;

FUNCTION uint little_endian(global const uchar* bytes, int count) {
    uint word = bytes[0] | bytes[1] << 8 | bytes[2] << 16 | (uint)bytes[3] << 24;
    return word & (uint)((1UL << 8 * count) - 1);
}

// LZ4 adds bytes to a length of 15, until one is not 255.
FUNCTION long lz4_length(long length, global const uchar* from, long* at, long end) {
    for (int more = length == 15 ? 255 : 0; more == 255 && *at <= end; length += more) more = from[(*at)++];
    return length;
}

TEAM_KERNEL unpack_pages(global const Page* pages, global const uchar* packed, global uchar* unpacked,
                         volatile global Summary* summaries) {
    global const Page* page = pages + get_group_id(0);
    global const uchar* from = packed + page->packed_at;
    global uchar* to = unpacked + page->unpacked_at;
    int size = page->unpacked_bytes, codec = page->codec;
    int stored = codec == UNCOMPRESSED ? size : page->level_bytes, done = stored, bad = 0;
    long at = stored, end = page->packed_bytes;
    SHARE(byte, stored) to[byte] = from[byte];
    if (codec == SNAPPY) {
        long stated = 0;
        for (int shift = 0, byte = 128; byte >= 128 && shift < 35; shift += 7) {
            byte = from[at++];
            stated |= (long)(byte & 127) << shift;
        }
        bad = stated != size - stored || at > end;
    }
    while (at < end && !bad) {
        // Some bytes as they are, and then some that repeat earlier ones.
        long literal = 0, repeated = 0, distance = 0, source;
        int tag = from[at++];
        if (codec == SNAPPY) {
            int kind = tag & 3, high = tag >> 2, extra = kind == 3 ? 4 : kind ? kind : max(high - 59, 0);
            long number = little_endian(from + at, extra);
            if (kind == 0) literal = (extra ? number : high) + 1;
            if (kind != 0) repeated = kind == 1 ? (high & 7) + 4 : high + 1;
            distance = kind == 1 ? number | high >> 3 << 8 : number;
            source = at + extra;
            at = source + literal;
        } else {
            literal = lz4_length(tag >> 4, from, &at, end);
            source = at;
            at += literal;
            if (at < end) {
                distance = little_endian(from + at, 2);
                at += 2;
                repeated = lz4_length(tag & 15, from, &at, end) + 4;
                bad = at >= end;
            }
        }
        bad |= at > end || literal + repeated > size - done
            || (repeated && (distance == 0 || distance > done - stored + literal));
        int fresh = bad ? 0 : literal, copied = bad ? 0 : repeated, back = distance;
        SHARE(byte, fresh) to[done + byte] = from[source + byte];
        done += fresh;
        barrier(CLK_GLOBAL_MEM_FENCE);
        SHARE(byte, copied) to[done + byte] = to[done - back + (byte < back ? byte : byte % back)];
        done += copied;
    }
    if ((bad || done != size) && get_local_id(0) == 0) atom_xchg(&summaries[page->column].is_damaged, 1);
}

// The bytes of a page that are left. Once it is `bad`, nothing that it gives is used as a position.
typedef struct {
    long at, end;
    int bad;
} Reader;

#define BYTES global const ulong* bytes

FUNCTION ulong bits_at(BYTES, long bit, int width) {
    int skipped = bit & 63;
    ulong word = bytes[bit >> 6] >> skipped;
    if (skipped + width > 64) word |= bytes[(bit >> 6) + 1] << (64 - skipped);
    return width < 64 ? word & ((1UL << width) - 1) : word;
}

// Moves past so many bytes if they are there, and gives where they start.
FUNCTION long skip(Reader* reader, ulong count) {
    reader->bad |= count > (ulong)(reader->end - reader->at);
    long start = reader->at;
    if (!reader->bad) reader->at += count;
    return start;
}

FUNCTION ulong take(BYTES, Reader* reader, int count) {
    long start = skip(reader, count);
    return reader->bad ? 0 : bits_at(bytes, start * 8, count * 8);
}

FUNCTION ulong take_varint(BYTES, Reader* reader) {
    ulong value = 0, byte = 128;
    ROLLED for (int shift = 0; byte >= 128 && shift < 64; shift += 7) {
        byte = take(bytes, reader, 1);
        value |= (byte & 127) << shift;
    }
    reader->bad |= byte >= 128;
    return value;
}

FUNCTION long take_zigzag(BYTES, Reader* reader) {
    ulong bits = take_varint(bytes, reader);
    return (long)(bits >> 1) ^ -(long)(bits & 1);
}

// Reads runs of repeated or bit-packed numbers below `limit`. Each becomes its entry of `dictionary`, if
// there is one. Gives the sum of this work item's numbers.
FUNCTION int take_runs(BYTES, Reader* reader, int width, int count, long limit, int is_coded,
                       global const long* dictionary, global long* words) {
    int sum = 0, is_outside = 0;
    ROLLED for (int done = 0; done < count && !reader->bad;) {
        ulong header = take_varint(bytes, reader);
        int is_packed = header & 1;
        long length = (header & 0xffffffff) >> 1 << 3 * is_packed;
        int wanted = min(length, (long)(count - done));
        // The last run need not be padded.
        long start = skip(reader, is_packed ? ((long)wanted * width + 7) / 8 : (width + 7) / 8);
        reader->bad |= !length || header >> 32;
        SHARE(at, reader->bad ? 0 : wanted) {
            long number = is_packed ? bits_at(bytes, start * 8 + (long)at * width, width)
                                    : bits_at(bytes, start * 8, (width + 7) & ~7);
            is_outside |= number >= limit;
            if (number < limit) words[done + at] = is_coded ? dictionary[number] : number;
            sum += number == 1;
        }
        done += wanted;
    }
    reader->bad |= is_outside;
    return sum;
}

// Reads differences in blocks. Each value needs the one before, so one work item does it all.
FUNCTION void take_deltas(BYTES, Reader* reader, int bits, int count, global long* words) {
    ulong block = take_varint(bytes, reader), parts = take_varint(bytes, reader), total = take_varint(bytes, reader);
    long value = take_zigzag(bytes, reader);
    reader->bad |= total != count || !block || block % 128 || block >> 20 || !parts || block % parts
        || block / parts % 32 || (bits == 32 && value != (int)value);
    if (reader->bad) return;
    int done = 0, length = block / parts;
    if (count) words[done++] = value;
    ROLLED while (done < count && !reader->bad) {
        long least = take_zigzag(bytes, reader), widths = skip(reader, parts);
        reader->bad |= bits == 32 && least != (int)least;
        ROLLED for (int part = 0; part < parts && done < count && !reader->bad; part++) {
            int width = bits_at(bytes, (widths + part) * 8, 8);
            reader->bad |= width > bits;
            long start = skip(reader, length / 8 * width);
            ROLLED for (int at = 0; at < length && done < count && !reader->bad; at++) {
                value = (ulong)value + (ulong)least + bits_at(bytes, start * 8 + (long)at * width, width);
                words[done++] = value;
            }
        }
    }
}

// Each text follows its length, unless all lengths came first and are in `words`.
FUNCTION void take_texts(BYTES, Reader* reader, int has_lengths, int count, long heap_at, global long* words) {
    ROLLED for (int at = 0; at < count && !reader->bad; at++) {
        uint length = has_lengths ? words[at] : take(bytes, reader, 4);
        reader->bad |= length >> 24 != 0;
        words[at] = (skip(reader, length) - heap_at) << 24 | length;
    }
}

FUNCTION long plain_value(BYTES, long at, global const Page* page, int* bad) {
    int size = page->size;
    if (page->kind == INT96) {
        long days = (long)(int)bits_at(bytes, at * 8 + 64, 32) - 2440588, nanos = bits_at(bytes, at * 8, 64);
        return (ulong)days * (86400000000000L / page->tick_nanos) + nanos / page->tick_nanos;
    }
    if (page->kind != DECIMAL) return bits_at(bytes, at * 8, size * 8);
    long value = (char)bits_at(bytes, at * 8, 8);
    ROLLED for (int byte = 1; byte < size; byte++) {
        // The host decodes a decimal that needs more than 64 bits.
        *bad |= value >> 55 != value >> 63;
        value = (ulong)value << 8 | bits_at(bytes, (at + byte) * 8, 8);
    }
    return value;
}

FUNCTION int is_utf8(BYTES, long start, int length) {
    ROLLED for (int at = 0; at < length;) {
        int left = length - at;
        ulong word = bits_at(bytes, (start + at) * 8, 8 * min(left, 8));
        int first = word & 255, second = word >> 8 & 255, count = first < 0xe0 ? 2 : first < 0xf0 ? 3 : 4;
        if (first < 128) {
            at += word & 0x8080808080808080UL ? 1 : 8;
            continue;
        }
        uint rest = (uint)((1UL << 8 * count) - 256);
        if (first < 0xc2 || first > 0xf4 || (word & rest & 0xc0c0c0c0) != (rest & 0x80808080)
            || (first == 0xe0 && second < 0xa0) || (first == 0xed && second > 0x9f)
            || (first == 0xf0 && second < 0x90) || (first == 0xf4 && second > 0x8f)) return 0;
        at += count;
    }
    return 1;
}

// Writes a page's values that are not null to its first words, and their number to `counts`. If that is
// less than its rows, `present` says which rows have them.
TEAM_KERNEL decode_pages(global const Page* pages, int first_page, BYTES, global long* all_words,
                         global uchar* all_present, global int* counts, volatile global Summary* summaries) {
    local int shared_count, is_bad;
    global const Page* page = pages + first_page + get_group_id(0);
    global long* words = all_words + page->word_at;
    volatile global Summary* summary = summaries + page->column;
    int is_first = get_local_id(0) == 0, rows = page->values, encoding = page->encoding, kind = page->kind;
    int size = page->size;
    Reader reader = {page->unpacked_at, page->unpacked_at + page->unpacked_bytes, 0};
    if (is_first) shared_count = is_bad = 0;
    barrier(CLK_LOCAL_MEM_FENCE);

    int has_levels = page->levels != REQUIRED;
    Reader levels = reader;
    if (has_levels) {
        long length = page->levels == STORED_LEVELS ? page->level_bytes : take(bytes, &reader, 4);
        levels.at = skip(&reader, length);
        levels.end = reader.at;
        // Most pages have no null, and say so in one run.
        Reader glance = levels;
        has_levels = take_varint(bytes, &glance) != 2 * (ulong)rows || take(bytes, &glance, 1) != 1;
    }
    if (has_levels) atomic_add(&shared_count, take_runs(bytes, &levels, 1, rows, 2, 0, words, words));
    barrier(CLK_LOCAL_MEM_FENCE | CLK_GLOBAL_MEM_FENCE);
    int count = has_levels ? shared_count : rows;
    reader.bad |= page->levels == STORED_LEVELS && page->nulls != rows - count;
    SHARE(row, count < rows ? rows : 0) all_present[page->word_at + row] = words[row];
    barrier(CLK_GLOBAL_MEM_FENCE);

    if (encoding == DICTIONARY || encoding == RUNS) {
        int is_coded = encoding == DICTIONARY, header = take(bytes, &reader, is_coded ? 1 : 4);
        reader.bad |= is_coded ? header > 32 : (uint)header > reader.end - reader.at;
        if (!is_coded && !reader.bad) reader.end = reader.at + header;
        take_runs(bytes, &reader, is_coded ? header : 1, count, is_coded ? page->entries : 2, is_coded,
                  all_words + page->dictionary_at, words);
    } else if (encoding == DELTA || kind == TEXT) {
        if (is_first && encoding != PLAIN) take_deltas(bytes, &reader, size * 8, count, words);
        if (is_first && kind == TEXT) take_texts(bytes, &reader, encoding != PLAIN, count, page->heap_at, words);
    } else if (encoding == SPLIT) {
        long stride = (reader.end - reader.at) / size;
        reader.bad |= stride * size != reader.end - reader.at || stride != count;
        SHARE(at, reader.bad ? 0 : count) {
            ulong word = 0;
            for (int byte = 0; byte < size; byte++) word |= bits_at(bytes, (reader.at + byte * stride + at) * 8, 8) << 8 * byte;
            words[at] = word;
        }
    } else {
        long start = skip(&reader, kind == BOOLEAN ? (count + 7) / 8 : (long)count * size);
        int is_too_large = 0;
        SHARE(at, reader.bad ? 0 : count) {
            words[at] = kind == BOOLEAN ? bits_at(bytes, start * 8 + at, 1)
                                        : plain_value(bytes, start + (long)at * size, page, &is_too_large);
        }
        reader.bad |= is_too_large;
    }
    if (reader.bad || levels.bad) atomic_or(&is_bad, 1);
    barrier(CLK_LOCAL_MEM_FENCE | CLK_GLOBAL_MEM_FENCE);

    long least = LONG_MAX, greatest = LONG_MIN;
    int bad = is_bad, is_text = kind == TEXT && encoding != DICTIONARY;
    SHARE(at, is_bad ? 0 : count) {
        long word = words[at];
        if (size == 4 && (kind == SIGNED || kind == UNSIGNED)) words[at] = word = kind == SIGNED ? (long)(int)word : (long)(uint)word;
        if (is_text) bad |= !is_utf8(bytes, page->heap_at + (word >> 24), word & 0xffffff);
        least = min(least, word);
        greatest = max(greatest, word);
    }
    if (bad) atom_xchg(&summary->is_damaged, 1);
    // A dictionary's page has no row, and may hold values that no row has.
    if (page->first_row < 0) return;
    if (least < PEEK64(&summary->least)) atom_min(&summary->least, least);
    if (greatest > PEEK64(&summary->greatest)) atom_max(&summary->greatest, greatest);
    if (is_first && count < rows) atom_xchg(&summary->has_nulls, 1);
    if (is_first) counts[first_page + get_group_id(0)] = count;
}

FUNCTION void store_word(global uchar* values, int width, long row, ulong word) {
    if (width == 1) values[row] = (uchar)word;
    else if (width == 2) ((global ushort*)values)[row] = (ushort)word;
    else if (width == 4) ((global uint*)values)[row] = (uint)word;
    else ((global ulong*)values)[row] = word;
}

// Moves the words of one column's pages to their rows, counted from `base`, in `width` bytes each.
TEAM_KERNEL narrow_pages(global const Page* pages, int first_page, global const long* all_words,
                         global const uchar* all_present, global const int* counts, long base, int width,
                         global uchar* values, int nullable, global uchar* nulls) {
    local int taken[TEAM];
    global const Page* page = pages + first_page + get_group_id(0);
    global const long* words = all_words + page->word_at;
    global const uchar* present = all_present + page->word_at;
    int item = get_local_id(0), rows = page->values, is_dense = counts[first_page + get_group_id(0)] == rows;
    long first_row = page->first_row;
    SHARE(row, is_dense ? rows : 0) {
        store_word(values, width, first_row + row, (ulong)words[row] - base);
        if (nullable) nulls[first_row + row] = 0;
    }
    // With nulls, each work item takes a stretch of rows, and must know how many values come before it.
    int stretch = is_dense ? 0 : (rows + TEAM - 1) / TEAM, start = item * stretch, end = min(start + stretch, rows);
    int next = 0;
    ROLLED for (int row = start; row < end; row++) next += present[row];
    taken[item] = next;
    barrier(CLK_LOCAL_MEM_FENCE);
    next = 0;
    ROLLED for (int other = 0; other < item; other++) next += taken[other];
    ROLLED for (int row = start; row < end; row++) {
        store_word(values, width, first_row + row, present[row] ? (ulong)words[next++] - base : 0);
        nulls[first_row + row] = !present[row];
    }
}
