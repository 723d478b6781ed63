// Unpacks Snappy and LZ4, and copies what is not compressed.
//
// Only the sequence before it shows where one starts. So the team reads one at every position of a window,
// which gives the step to the next. Joining steps in pairs, again and again, leads from the first to all.
#define WINDOW 512
#define BATCH_BYTES 2048
#define MOST_SEQUENCES (WINDOW / 2)
// A step holds a sequence's packed bytes in its low half, and its unpacked bytes in the other.
#define LAST_STEP ((BATCH_BYTES + 1) << 16)

// LZ4 adds bytes to a length of 15, until one is not 255.
FUNCTION int lz4_length(int length, global const uchar* from, int* at, int end, int most) {
    ROLLED for (int more = length == 15 ? 255 : 0; more == 255 && *at <= end && length <= most; length += more) {
        more = from[(*at)++];
    }
    return length;
}

// Moves `at` past the sequence, and past `end` if that is cut short. Lengths over `most` are not exact.
FUNCTION Sequence read_sequence(int codec, global const uchar* from, int* at, int end, int most) {
    Sequence own = {0, 0, 0, 0};
    int tag = from[(*at)++];
    if (codec == SNAPPY) {
        int kind = tag & 3, high = tag >> 2, extra = kind == 3 ? 4 : kind ? kind : max(high - 59, 0);
        int number = min(little_endian(from + *at, extra), 1u << 30);
        if (kind == 0) own.literal = (extra ? number : high) + 1;
        if (kind != 0) own.repeated = kind == 1 ? (high & 7) + 4 : high + 1;
        own.distance = kind == 1 ? number | high >> 3 << 8 : number;
        own.source = *at + extra;
        *at = own.source + own.literal;
        return own;
    }
    own.literal = lz4_length(tag >> 4, from, at, end, most);
    own.source = *at;
    *at += own.literal;
    if (*at < end) {
        own.distance = little_endian(from + *at, 2);
        *at += 2;
        own.repeated = lz4_length(tag & 15, from, at, end, most) + 4;
        // The last sequence has only literals.
        *at += *at == end;
    }
    return own;
}

FUNCTION int reaches_too_far(Sequence own, int written) {
    return own.repeated && (own.distance == 0 || own.distance > written + own.literal);
}

// Goes on from `step`, which started at `offset`.
FUNCTION uint step_further(local const uint* steps, int offset, uint step) {
    offset += step & 0xffff;
    return offset < WINDOW ? min(step + steps[offset], (uint)LAST_STEP) : LAST_STEP;
}

TEAM_KERNEL(UNPACKERS) unpack_pages(global const Page* pages, global const uchar* packed, global uchar* unpacked,
                         volatile global Summary* summaries) {
    local int origins[BATCH_BYTES], shared_count, is_bad;
    local uint steps[2][WINDOW], starts[MOST_SEQUENCES];
    global const Page* page = pages + get_group_id(0);
    int item = get_local_id(0), codec = page->codec;
    int stored = codec == UNCOMPRESSED ? page->unpacked_bytes : page->level_bytes;
    write_long(unpacked + page->unpacked_at, stored, packed + page->packed_at, stored);

    global const uchar* from = packed + page->packed_at + stored;
    global uchar* to = unpacked + page->unpacked_at + stored;
    int size = codec == ZSTD ? 0 : page->unpacked_bytes - stored, end = codec == ZSTD ? 0 : page->packed_bytes - stored;
    int at = 0, done = 0, bad = 0;
    if (item == 0) starts[0] = is_bad = 0;
    if (codec == SNAPPY) {
        long stated = 0;
        ROLLED for (int shift = 0, byte = 128; byte >= 128 && !(bad = shift > 28); shift += 7) {
            byte = from[at++];
            stated |= (long)(byte & 127) << shift;
        }
        bad |= stated != size || at > end;
    }
    ROLLED while (at < end && !bad) {
        SHARE(offset, WINDOW) {
            int next = at + offset, length = INT_MAX;
            if (next < end) {
                Sequence own = read_sequence(codec, from, &next, end, SHORT_BYTES);
                length = own.literal + own.repeated;
            }
            steps[0][offset] = length <= SHORT_BYTES && next <= end ? (next - at - offset) | length << 16 : LAST_STEP;
        }
        barrier(CLK_LOCAL_MEM_FENCE | CLK_GLOBAL_MEM_FENCE);
        ROLLED for (int known = 1, turn = 0; known < MOST_SEQUENCES; known *= 2, turn ^= 1) {
            SHARE(number, known) starts[known + number] = step_further(steps[turn], 0, starts[number]);
            SHARE(offset, WINDOW) steps[turn ^ 1][offset] = step_further(steps[turn], offset, steps[turn][offset]);
            barrier(CLK_LOCAL_MEM_FENCE);
        }
        SHARE(number, MOST_SEQUENCES) {
            int is_last = number == MOST_SEQUENCES - 1 || starts[number + 1] == LAST_STEP;
            if (is_last && starts[number] != LAST_STEP) shared_count = number;
        }
        barrier(CLK_LOCAL_MEM_FENCE);

        int count = shared_count, batch_bytes = starts[count] >> 16, next = at + (starts[count] & 0xffff);
        SHARE(number, count) {
            int offset = starts[number] >> 16, position = at + (starts[number] & 0xffff);
            Sequence own = read_sequence(codec, from, &position, end, SHORT_BYTES);
            if (reaches_too_far(own, done + offset)) atomic_or(&is_bad, 1);
            note_origins(origins, done, offset, own);
        }
        Sequence alone = {0, 0, 0, 0};
        if (!count) alone = read_sequence(codec, from, &next, end, size);
        bad = next > end || batch_bytes + alone.literal + alone.repeated > size - done || reaches_too_far(alone, done);
        if (!bad) write_long(to + done, alone.literal, from + alone.source, alone.literal);
        barrier(CLK_LOCAL_MEM_FENCE | CLK_GLOBAL_MEM_FENCE);

        bad |= is_bad;
        if (!bad) {
            write_batch(origins, batch_bytes, from, to, done);
            done += batch_bytes + alone.literal;
            write_long(to + done, alone.repeated, to + done - alone.distance, alone.distance);
            done += alone.repeated;
        }
        at = next;
    }
    if ((bad || done != size) && item == 0) atom_xchg(&summaries[page->column].is_damaged, 1);
}
