// Making strings. A kernel runs twice: first it only measures each row's string, and then it writes
// that where the sum of the earlier lengths says. Each function takes the byte at which its part
// starts, and gives the one after it.
#define OUTPUT int writing, global uchar* out, long at

// Notes the string's length on the first run, and gives its reference.
FUNCTION long put_end(int writing, global long* starts, int row, long start, long end, int* raised) {
    long length = raise_if(end - start > 0xffffff, LONG_STRING, raised) ? 0 : end - start;
    if (!writing) starts[row] = length;
    return start << 24 | length;
}

FUNCTION long put_text(OUTPUT, HEAP heap, long text) {
    int length = text_length(text);
    ROLLED for (int done = 0; writing && done < length;) {
        if ((at + done) & 7 || length - done < 8) {
            out[at + done] = text_byte(heap, text, done);
            done++;
        } else {
            *(global ulong*)(out + at + done) = text_word(heap, text, done);
            done += 8;
        }
    }
    return at + length;
}

FUNCTION long put_replaced(OUTPUT, HEAP heap, long text, HEAP old_heap, long old, HEAP new_heap, long new) {
    ROLLED for (int place; text_length(old) && (place = text_find(heap, text, old_heap, old)) >= 0;) {
        at = put_text(writing, out, at, heap, text_part(text, 0, place));
        at = put_text(writing, out, at, new_heap, new);
        text = text_part(text, place + text_length(old), text_length(text));
    }
    return put_text(writing, out, at, heap, text);
}

FUNCTION long put_translated(OUTPUT, HEAP heap, long text, HEAP old_heap, long old, HEAP new_heap, long new) {
    ROLLED for (int done = 0; done < text_length(text);) {
        long character = text_character(heap, text, done);
        done += text_length(character);
        int place = text_position(old_heap, old, heap, character);
        if (place) character = text_slice(new_heap, new, place - 1, place);
        at = put_text(writing, out, at, place ? new_heap : heap, character);
    }
    return at;
}

FUNCTION long put_reversed(OUTPUT, HEAP heap, long text) {
    ROLLED for (int done = 0; writing && done < text_length(text);) {
        long character = text_character(heap, text, done);
        done += text_length(character);
        put_text(writing, out, at + text_length(text) - done, heap, character);
    }
    return at + text_length(text);
}

FUNCTION long put_cycle(OUTPUT, HEAP heap, long text, int count) {
    int characters = text_characters(heap, text);
    if (!characters) return at;
    int rounds = count / characters;
    ROLLED for (int round = 0; writing && round < rounds; round++)
        put_text(writing, out, at + round * text_length(text), heap, text);
    at += (long)rounds * text_length(text);
    return put_text(writing, out, at, heap, text_slice(heap, text, 0, count % characters));
}

FUNCTION long put_digits(OUTPUT, wide value, int places, int width) {
    // The last 19 digits, and those before them.
    ulong4 parts = wide_long_division(wide_magnitude(value), (wide)(10000000000000000000UL, 0));
    ulong low = parts.z, high = parts.x;
    int digits = high ? 19 : 0, is_negative = wide_negative(value);
    ROLLED for (ulong rest = high ? high : low; rest; rest /= 10) digits++;
    digits = max(digits, max(width, places + 1));
    long end = at + is_negative + digits + (places > 0), next = end;
    if (writing && is_negative) out[at] = '-';
    ROLLED for (int digit = 0; writing && digit < digits; digit++, low /= 10) {
        if (digit == 19) low = high;
        if (digit == places && places) out[--next] = '.';
        out[--next] = '0' + low % 10;
    }
    return end;
}

// The tables of `letter_case.rs`.
#define CASES global const ulong2* restrict
#define UPPER 0UL
#define LOWER 1UL
#define INITIALS 2UL
#define CLASS 2UL
#define CASED 1
#define IGNORED 2

FUNCTION ulong2 case_entry(CASES table, ulong key) {
    int low = 1, high = (int)table[0].x;
    while (high - low > 1) {
        int middle = (low + high) / 2;
        if (table[middle].x <= key) low = middle; else high = middle;
    }
    return table[low];
}

// The bytes of the character at `at` as one number, which orders as the characters do.
FUNCTION ulong case_key(HEAP heap, long text, int at) {
    return big_endian(text_word(heap, text_character(heap, text, at), 0)) >> 32;
}

// Whether the nearest character in a direction that is not ignored, such as an accent, has a case.
FUNCTION int meets_cased(CASES table, HEAP heap, long text, int at, int direction) {
    ROLLED for (at += direction; at >= 0 && at < text_length(text); at += direction) {
        if ((text_byte(heap, text, at) & 0xc0) == 0x80) continue;
        ulong class = case_entry(table, CLASS << 32 | case_key(heap, text, at)).y;
        if (class != IGNORED) return class == CASED;
    }
    return 0;
}

FUNCTION long put_case(OUTPUT, HEAP heap, long text, CASES table, ulong style) {
    ulong to = style == LOWER ? LOWER : UPPER;
    ROLLED for (int done = 0; done < text_length(text);) {
        uchar byte = text_byte(heap, text, done);
        int is_letter = (uchar)((byte | 32) - 'a') < 26;
        if (byte < 0x80) {
            if (writing) out[at] = !is_letter ? byte : to == LOWER ? byte | 32 : byte & ~32;
            if (style == INITIALS) to = is_letter || (uchar)(byte - '0') < 10 ? LOWER : UPPER;
            at++, done++;
            continue;
        }
        ulong key = case_key(heap, text, done);
        ulong2 entry = case_entry(table, to << 32 | key);
        // A capital sigma at the end of a word has a small form of its own.
        if (style == LOWER && key == 0xcea30000 && meets_cased(table, heap, text, done, -1)
            && !meets_cased(table, heap, text, done, 1)) entry.y = 0x82cf;
        ulong bytes = entry.x == (to << 32 | key) ? entry.y : big_endian(key << 32);
        ROLLED for (; bytes; bytes >>= 8, at++) if (writing) out[at] = (uchar)bytes;
        if (style == INITIALS) to = case_entry(table, CLASS << 32 | key).y ? LOWER : UPPER;
        done += character_bytes(byte);
    }
    return at;
}
