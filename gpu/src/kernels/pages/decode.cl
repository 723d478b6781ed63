// Decodes unpacked pages. All work items of a team read each run's header, so they go the same way, and they
// share the values that it stands for.

// The bytes of a page that are left. Once it is `bad`, nothing that it gives is used as a position.
typedef struct {
    long at, end;
    int bad;
} Reader;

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

// Each value starts with some bytes of the one before. `words` has the numbers of those, and `rest` the
// numbers of the bytes that follow them, which are in the page. Gives the bytes of all values.
FUNCTION long check_prefixes(Reader* reader, int count, int size, global const long* words, global const long* rest) {
    long total = 0;
    ROLLED for (uint at = 0, length = 0; at < count && !reader->bad; at++) {
        reader->bad |= (uint)words[at] > length || (uint)rest[at] >> 24;
        skip(reader, (uint)rest[at]);
        total += length = words[at] + rest[at];
        // One team writes them all, and a launch cannot be stopped.
        reader->bad |= size ? length != size : length >> 24 || total >> 26;
    }
    return total;
}

// The host decodes a decimal that needs more than 64 bits, so the bytes before the last eight are its sign.
FUNCTION int join_decimals(BYTES, long from, int count, int size, global long* words) {
    long value = 0;
    int is_too_large = 0;
    ROLLED for (int at = 0; at < count; at++) {
        int kept = words[at];
        value = kept ? value >> min(8 * (size - kept), 63) : (char)bits_at(bytes, from * 8, 8) >> 7;
        ROLLED for (int byte = kept; byte < size; byte++) {
            is_too_large |= value >> 55 != value >> 63;
            value = (ulong)value << 8 | bits_at(bytes, from++ * 8, 8);
        }
        words[at] = value;
    }
    return is_too_large;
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
TEAM_KERNEL(TEAM) decode_pages(global const Page* pages, int first_page, BYTES, global long* all_words,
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
    } else if ((ALL_ENCODINGS && (encoding == DELTA || encoding == DELTA_PREFIX)) || kind == TEXT) {
        int lists = !ALL_ENCODINGS || !is_first || encoding == PLAIN ? 0 : 1 + (encoding == DELTA_PREFIX);
        ROLLED for (int list = 0; list < lists; list++) {
            take_deltas(bytes, &reader, encoding == DELTA ? size * 8 : 32, count, words + list * rows);
        }
        if (lists == 2) {
            long start = reader.at, total = check_prefixes(&reader, count, kind == TEXT ? 0 : size, words, words + rows);
            if (kind == TEXT) {
                words[2 * rows] = start;
                // Texts are read by whole words, so no two pages share one.
                words[2 * rows + 1] = atom_add(&summary->expanded_bytes, (total + 7) & ~7L);
            } else if (!reader.bad) {
                reader.bad = join_decimals(bytes, start, count, size, words);
            }
        } else if (is_first && kind == TEXT) {
            take_texts(bytes, &reader, lists, count, page->heap_at, words);
        }
    } else if (ALL_ENCODINGS && encoding == SPLIT) {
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
    int bad = is_bad, is_text = kind == TEXT && encoding != DICTIONARY && encoding != DELTA_PREFIX;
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

#if ALL_ENCODINGS
// Writes the texts that share prefixes to `heap`, from `first_byte` on, and makes their words refer to them.
TEAM_KERNEL(TEAM) expand_texts(global const Page* pages, int first_page, global const uchar* unpacked, global long* all_words,
                         global const int* counts, global uchar* heap, long first_byte, volatile global Summary* summaries) {
    global const Page* page = pages + first_page + get_group_id(0);
    global long* words = all_words + page->word_at;
    int rows = page->values, count = page->encoding == DELTA_PREFIX ? counts[first_page + get_group_id(0)] : 0;
    long from = count ? words[2 * rows] : 0, start = count ? first_byte + words[2 * rows + 1] : 0;
    // A work item has the same positions in every text, so it reads only what it has written itself.
    ROLLED for (long at = 0, to = start, before = start; at < count; at++) {
        int kept = words[at], rest = words[rows + at];
        SHARE(byte, kept + rest) heap[to + byte] = byte < kept ? heap[before + byte] : unpacked[from + byte - kept];
        from += rest;
        before = to;
        to += kept + rest;
    }
    barrier(CLK_GLOBAL_MEM_FENCE);
    ROLLED for (int at = 0; at < count && get_local_id(0) == 0; at++) {
        int length = words[at] + words[rows + at];
        words[at] = start << 24 | length;
        start += length;
    }
    barrier(CLK_GLOBAL_MEM_FENCE);
    SHARE(at, count) {
        if (!is_utf8((global const ulong*)heap, words[at] >> 24, words[at] & 0xffffff)) {
            atom_xchg(&summaries[page->column].is_damaged, 1);
        }
    }
}
#endif

FUNCTION void store_word(global uchar* values, int width, long row, ulong word) {
    if (width == 1) values[row] = (uchar)word;
    else if (width == 2) ((global ushort*)values)[row] = (ushort)word;
    else if (width == 4) ((global uint*)values)[row] = (uint)word;
    else ((global ulong*)values)[row] = word;
}

// Moves the words of one column's pages to their rows, counted from `base`, in `width` bytes each.
TEAM_KERNEL(TEAM) narrow_pages(global const Page* pages, int first_page, global const long* all_words,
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
