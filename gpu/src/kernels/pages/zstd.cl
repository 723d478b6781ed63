// Unpacks pages that are one Zstd frame with no dictionary and no checksum. Any other counts as damaged.
//
// One work item reads the headers, tables and sequences, and four the streams of a block's literals. Those
// go to the page's words, which are not in use yet.
#define BLOCK_BYTES (128 << 10)
#define BATCH_BYTES 768
#define BATCH_SEQUENCES 96

// A sequence has a symbol for each of these.
enum { LITERAL_LENGTH, OFFSET, MATCH_LENGTH };
constant int SYMBOLS[3] = {36, 32, 53}, MOST_BITS[3] = {9, 8, 9}, USUAL_BITS[3] = {6, 5, 6};
constant int FIRST_STATE[4] = {0, 512, 768, 1280};
constant char USUAL_COUNTS[3][MOST_SYMBOLS] = {
    {4, 3, 2, 2, 2, 2, 2, 2, 2, 2, 2, 2, 2, 1, 1, 1, 2, 2, 2, 2, 2, 2, 2, 2, 2, 3, 2, 1, 1, 1, 1, 1, -1, -1, -1, -1},
    {1, 1, 1, 1, 1, 1, 2, 2, 2, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, -1, -1, -1, -1, -1},
    {1, 4, 3, 2, 2, 2, 2, 2, 2, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1,
     1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, -1, -1, -1, -1, -1, -1, -1},
};
// The least length of each symbol past the short ones. Further bits give the rest, up to the next.
constant int LONG_LITERALS[21] = {16, 18, 20, 22, 24, 28, 32, 40, 48, 64, 128, 256, 512, 1024, 2048, 4096, 8192,
                                  16384, 32768, 65536, 131072};
constant int LONG_MATCHES[22] = {35, 37, 39, 41, 43, 47, 51, 59, 67, 83, 99, 131, 259, 515, 1027, 2051, 4099, 8195,
                                 16387, 32771, 65539, 131075};

typedef struct {
    uint states[1280 + 64];
    ushort codes[1 << MOST_CODE_BITS];
    short counts[MOST_SYMBOLS];
    uchar weights[256];
    int table_bits[3], code_bits;
} Tables;

// A block's literals are stored at `start`, or have to be written out.
enum { STORED, ONE_BYTE, ONE_STREAM, FOUR_STREAMS };
typedef struct {
    long start, end;
    int form, count;
} Literals;

// What the one work item knows.
typedef struct {
    long at, end;
    int bad, is_last, written, size, block_bytes, block_end, literals_used, literals, sequences;
    int recent, older, oldest;
    uint literal_state, offset_state, match_state;
    Bits bits;
} Frame;

FUNCTION ulong take_field(BYTES, Frame* frame, int count) {
    frame->bad |= frame->at + count > frame->end;
    if (frame->bad) return 0;
    frame->at += count;
    return bits_at(bytes, (frame->at - count) * 8, count * 8);
}

FUNCTION void open_frame(BYTES, Frame* frame) {
    ulong head = take_field(bytes, frame, 5);
    int flags = head >> 32, is_whole = flags >> 5 & 1, size_bytes = flags >> 6 ? 1 << (flags >> 6) : is_whole;
    int window = take_field(bytes, frame, !is_whole);
    ulong stated = take_field(bytes, frame, size_bytes) + (size_bytes == 2 ? 256 : 0);
    frame->bad |= (uint)head != 0xfd2fb528 || flags & 15 || window >> 3 > 17 || (size_bytes && stated != frame->size);
    frame->block_bytes = min(is_whole ? (long)frame->size : (8L + (window & 7)) << (7 + (window >> 3)), (long)BLOCK_BYTES);
}

FUNCTION Literals read_literals(BYTES, Frame* frame, long end, local Tables* tables) {
    ulong head = bits_at(bytes, frame->at * 8, 40);
    int kind = head & 3, format = head >> 2 & 3, is_coded = kind >= 2;
    int header = is_coded ? max(format, 1) + 2 : format == 1 ? 2 : format == 3 ? 3 : 1, width = 4 * header - 2;
    head &= (1UL << 8 * header) - 1;
    int count = is_coded ? head >> 4 & ((1 << width) - 1) : head >> (header == 1 ? 3 : 4);
    Literals own = {frame->at + header, 0, is_coded ? (format ? FOUR_STREAMS : ONE_STREAM) : kind, count};
    frame->at = own.end = own.start + (is_coded ? head >> (4 + width) : kind ? 1 : count);
    frame->bad |= own.end >= end || count > min(frame->block_bytes, frame->size) || (is_coded && !count);
    if (kind == 2 && !frame->bad) {
        int weights = read_weights(bytes, &own.start, own.end, tables->weights, tables->counts, tables->states + FIRST_STATE[3]);
        tables->code_bits = build_codes(tables->weights, weights, tables->counts, tables->codes);
    }
    frame->bad |= (is_coded && !tables->code_bits) || (own.form == FOUR_STREAMS && (count < 6 || own.end - own.start < 10));
    return own;
}

// Reads a block's number of sequences, their tables, and the first states.
FUNCTION void open_sequences(BYTES, Frame* frame, long end, local Tables* tables) {
    int first = take_field(bytes, frame, 1), more = take_field(bytes, frame, first < 128 ? 0 : first < 255 ? 1 : 2);
    frame->sequences = first < 128 ? first : first < 255 ? (first - 128) << 8 | more : more + 0x7f00;
    int modes = take_field(bytes, frame, frame->sequences > 0);
    frame->bad |= modes & 3 || (frame->sequences ? frame->at >= end : frame->at != end || first);
    ROLLED for (int table = 0; table < 3 && frame->sequences && !frame->bad; table++) {
        int mode = modes >> (6 - 2 * table) & 3, table_bits = mode == 0 ? USUAL_BITS[table] : mode == 1 ? 0 : tables->table_bits[table];
        int only = take_field(bytes, frame, mode == 1);
        ROLLED for (int symbol = 0; symbol < MOST_SYMBOLS; symbol++) {
            tables->counts[symbol] = mode ? symbol == only : USUAL_COUNTS[table][symbol];
        }
        if (mode == 2) table_bits = read_counts(bytes, &frame->at, end, SYMBOLS[table], MOST_BITS[table], tables->counts);
        frame->bad |= (tables->table_bits[table] = table_bits) < 0 || only >= SYMBOLS[table];
        if (mode != 3 && !frame->bad) build_states(tables->counts, table_bits, tables->states + FIRST_STATE[table]);
    }
    if (frame->bad || !frame->sequences) return;
    frame->bits = open_bits(bytes, frame->at, end);
    frame->literal_state = take_bits(bytes, &frame->bits, tables->table_bits[LITERAL_LENGTH]);
    frame->offset_state = take_bits(bytes, &frame->bits, tables->table_bits[OFFSET]);
    frame->match_state = take_bits(bytes, &frame->bits, tables->table_bits[MATCH_LENGTH]);
}

// A block that is not compressed is one of literals alone.
FUNCTION Literals open_block(BYTES, Frame* frame, local Tables* tables) {
    int header = take_field(bytes, frame, 3), kind = header >> 1 & 3, size = header >> 3;
    long end = frame->at + (kind == 1 ? 1 : size);
    Literals own = {frame->at, end, kind, size};
    frame->is_last = header & 1;
    frame->block_end = min(frame->written + frame->block_bytes, frame->size);
    frame->bad |= kind == 3 || end > frame->end || size > frame->block_bytes || (kind == 1 && size > frame->size);
    if (kind == 2 && !frame->bad) {
        own = read_literals(bytes, frame, end, tables);
        open_sequences(bytes, frame, end, tables);
    }
    frame->at = end;
    frame->literals = own.count;
    frame->literals_used = 0;
    return own;
}

FUNCTION int take_length(BYTES, Bits* bits, int symbol, constant int* least) {
    return least[symbol] + take_bits(bytes, bits, highest_bit(least[symbol + 1] - least[symbol]));
}

// After a block's last sequence, it gives the literals that are left.
FUNCTION Sequence take_sequence(BYTES, Frame* frame, local const uint* states) {
    Sequence own = {frame->literals_used, frame->literals - frame->literals_used, 0, 0};
    if (frame->sequences-- > 0) {
        Bits* bits = &frame->bits;
        uint literal = states[frame->literal_state], offset = states[FIRST_STATE[OFFSET] + frame->offset_state];
        uint match = states[FIRST_STATE[MATCH_LENGTH] + frame->match_state];
        int number = min((1u << SYMBOL(offset)) + (uint)take_bits(bytes, bits, SYMBOL(offset)), 1u << 30);
        own.repeated = SYMBOL(match) < 32 ? SYMBOL(match) + 3 : take_length(bytes, bits, SYMBOL(match) - 32, LONG_MATCHES);
        own.literal = SYMBOL(literal) < 16 ? SYMBOL(literal) : take_length(bytes, bits, SYMBOL(literal) - 16, LONG_LITERALS);
        // The first three numbers stand for earlier distances.
        int age = number > 3 ? 4 : number - (own.literal != 0);
        own.distance = age == 0 ? frame->recent : age == 1 ? frame->older : age == 2 ? frame->oldest
            : age == 3 ? frame->recent - 1 : number - 3;
        if (age > 1) frame->oldest = frame->older;
        if (age > 0) frame->older = frame->recent;
        frame->recent = own.distance;

        int last_bits = STATE_BITS(offset), later_bits = last_bits + STATE_BITS(match);
        uint next = take_bits(bytes, bits, frame->sequences ? later_bits + STATE_BITS(literal) : 0);
        frame->literal_state = NEXT_STATES(literal) + (next >> later_bits);
        frame->match_state = NEXT_STATES(match) + ((next & ((1 << later_bits) - 1)) >> last_bits);
        frame->offset_state = NEXT_STATES(offset) + (next & ((1 << last_bits) - 1));
        frame->bad |= own.distance < 1 || own.distance > frame->written + own.literal
            || (frame->sequences ? bits->at < bits->start : bits->at != bits->start);
    }
    frame->literals_used += own.literal;
    frame->written += own.literal + own.repeated;
    frame->bad |= frame->literals_used > frame->literals || frame->written > frame->block_end;
    return own;
}

// Whether this work item's part of the literals is sound.
FUNCTION int write_literals(BYTES, Literals own, local const Tables* tables, global uchar* to) {
    int item = get_local_id(0), streams = own.form == FOUR_STREAMS ? 4 : own.form == ONE_STREAM;
    SHARE(at, own.form == ONE_BYTE ? own.count : 0) to[at] = bits_at(bytes, own.start * 8, 8);
    if (item >= streams) return 1;
    // The sizes of all streams but the last come first.
    long start = own.start + 2 * (streams - 1), end = start;
    ROLLED for (int stream = 0; stream <= item; stream++) {
        start = end;
        end = stream == streams - 1 ? own.end : start + bits_at(bytes, (own.start + 2 * stream) * 8, 16);
    }
    int share = (own.count + streams - 1) / streams, count = min(share, own.count - item * share);
    return start < end && end <= own.end
        && take_symbols(bytes, open_bits(bytes, start, end), tables->codes, tables->code_bits, to + item * share, count);
}

TEAM_KERNEL(TEAM) unpack_zstd(global const Page* pages, BYTES, global uchar* unpacked, global long* words,
                        volatile global Summary* summaries) {
    local Tables tables;
    local Literals shared_literals;
    local Sequence batch[BATCH_SEQUENCES];
    local int origins[BATCH_BYTES], offsets[BATCH_SEQUENCES + 1], shared_count, is_new_block, shared_end, is_bad;
    global const Page* page = pages + get_group_id(0);
    global uchar* to = unpacked + page->unpacked_at + page->level_bytes;
    global uchar* written_out = (global uchar*)(words + page->word_at);
    int is_first = get_local_id(0) == 0, has_ended = page->codec != ZSTD, bad = 0, done = 0, is_waiting = 0;
    Frame frame = {
        .at = page->packed_at + page->level_bytes, .end = page->packed_at + page->packed_bytes,
        .size = page->unpacked_bytes - page->level_bytes, .sequences = -1, .recent = 1, .older = 4, .oldest = 8,
    };
    Sequence next = {0, 0, 0, 0};
    if (is_first && !has_ended) {
        open_frame(bytes, &frame);
        tables.table_bits[0] = tables.table_bits[1] = tables.table_bits[2] = -1;
        tables.code_bits = is_bad = 0;
    }
    ROLLED while (!has_ended && !bad) {
        if (is_first) {
            if ((is_new_block = frame.sequences < 0 && !is_waiting)) {
                frame.sequences = 0;
                shared_literals = open_block(bytes, &frame, &tables);
            }
            // A long sequence is a batch of its own. One that does not fit waits for the next.
            int count = 0, offset = 0;
            ROLLED while ((is_waiting || frame.sequences >= 0) && count < BATCH_SEQUENCES && !frame.bad) {
                if (!is_waiting) next = take_sequence(bytes, &frame, tables.states);
                int length = next.literal + next.repeated;
                if ((is_waiting = count && (length > SHORT_BYTES || offset + length > BATCH_BYTES))) break;
                batch[count] = next;
                offsets[count++] = offset;
                offset += length;
                if (length > SHORT_BYTES) break;
            }
            offsets[count] = offset;
            shared_end = frame.is_last && frame.sequences < 0 && !is_waiting;
            frame.bad |= shared_end && (frame.at != frame.end || frame.written != frame.size);
            shared_count = frame.bad ? 0 : count;
        }
        barrier(CLK_LOCAL_MEM_FENCE);

        int count = shared_count, batch_bytes = offsets[count];
        Literals own = shared_literals;
        Sequence alone = {0, 0, 0, 0};
        has_ended = shared_end;
        if (count == 1) {
            alone = batch[0];
            batch_bytes = 0;
        }
        if (!count || (is_new_block && !write_literals(bytes, own, &tables, written_out))) atomic_or(&is_bad, 1);
        SHARE(number, batch_bytes ? count : 0) note_origins(origins, done, offsets[number], batch[number]);
        barrier(CLK_LOCAL_MEM_FENCE | CLK_GLOBAL_MEM_FENCE);

        global const uchar* literals = own.form == STORED ? (global const uchar*)bytes + own.start : written_out;
        bad = is_bad;
        if (!bad) {
            write_batch(origins, batch_bytes, literals, to, done);
            write_long(to + done, alone.literal, literals + alone.source, alone.literal);
        }
        barrier(CLK_GLOBAL_MEM_FENCE);

        done += batch_bytes + alone.literal;
        if (!bad) write_long(to + done, alone.repeated, to + done - alone.distance, alone.distance);
        done += alone.repeated;
    }
    if (bad && is_first) atom_xchg(&summaries[page->column].is_damaged, 1);
}
