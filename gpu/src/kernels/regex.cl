// Walks the tables of `regex.rs`. One starts with the class of each symbol, and the first state after
// each. A state has two words for each class: the next state, and what becomes of the registers.
#define TABLE global const uint* restrict
#define END_OF_TEXT 256
#define TOP_BIT 0x80000000u
#define REGISTERS 31

// Searches from byte `from` on. Gives where the match's registers are listed, or zero.
FUNCTION uint regex_search(TABLE table, HEAP heap, long text, int from, int* registers) {
    uint state = table[END_OF_TEXT + 1 + (from ? text_byte(heap, text, from - 1) : END_OF_TEXT)];
    ulong word = 0;
    ROLLED for (int at = from; !(state & TOP_BIT); at++, word >>= 8) {
        int has_byte = at < text_length(text);
        if (has_byte && !((at - from) & 7)) word = text_word(heap, text, at);
        uint2 step = ((global const uint2*)table)[(state + table[has_byte ? (uchar)word : END_OF_TEXT]) >> 1];
        state = step.x;
        if (!step.y) continue;
        int count = 0;
        ROLLED for (uint kept = step.y & ~TOP_BIT; kept; kept &= kept - 1)
            registers[count++] = registers[31 - clz(kept & -kept)];
        registers[count] = at;
    }
    return state & ~TOP_BIT;
}

FUNCTION long regex_capture(TABLE table, long text, uint found, const int* registers, int capture) {
    uint start = table[found + 2 * capture], end = table[found + 2 * capture + 1];
    return max(start, end) < REGISTERS ? text_part(text, registers[start], registers[end]) : 0;
}

FUNCTION int regex_is_match(TABLE table, HEAP heap, long text) {
    int registers[REGISTERS];
    return regex_search(table, heap, text, 0, registers) != 0;
}

FUNCTION long regex_first_capture(TABLE table, HEAP heap, long text) {
    int registers[REGISTERS];
    uint found = regex_search(table, heap, text, 0, registers);
    return found ? regex_capture(table, text, found, registers, 0) : 0;
}

#define FIRST_MATCH 0
#define ALL_MATCHES 2

// `pieces` has their number, and then for each a text or the complement of a capture's number.
FUNCTION long regex_put_replaced(OUTPUT, HEAP heap, long text, TABLE table, HEAP piece_heap,
                                 global const long* pieces, int which) {
    int registers[REGISTERS], length = text_length(text), copied = 0, last_end = -1;
    ROLLED for (int from = 0; from <= length;) {
        uint found = regex_search(table, heap, text, from, registers);
        if (!found) break;
        long match = regex_capture(table, text, found, registers, 0);
        int start = (int)(text_offset(match) - text_offset(text)), end = start + text_length(match);
        from = end + (start < end ? 0 : end < length ? character_bytes(text_byte(heap, text, end)) : 1);
        if (end == last_end && which != ALL_MATCHES) continue;
        ROLLED for (int number = 0; number <= pieces[0]; number++) {
            long piece = number ? pieces[number] : text_part(text, copied, start);
            int is_fixed = number && piece >= 0;
            if (piece < 0) piece = regex_capture(table, text, found, registers, (int)~piece);
            at = put_text(writing, out, at, is_fixed ? piece_heap : heap, piece);
        }
        copied = last_end = end;
        if (which == FIRST_MATCH) break;
    }
    return put_text(writing, out, at, heap, text_part(text, copied, length));
}
