// UTF-8 text. A string is a reference, its offset above its 24-bit length, into a heap that is
// read in aligned words. Every heap can be read a word past its end.
#define HEAP global const ulong* restrict
#define EVERY_BYTE 0x0101010101010101UL

FUNCTION int text_length(long text) { return (int)(text & 0xffffff); }
FUNCTION long text_offset(long text) { return text >> 24; }
FUNCTION long text_part(long text, int from, int to) { return (text_offset(text) + from) << 24 | (to - from); }

FUNCTION uchar text_byte(HEAP heap, long text, int at) {
    return ((global const uchar*)heap)[text_offset(text) + at];
}

// The eight bytes from `at`, which lies inside the text. Those past its end are zero.
FUNCTION ulong text_word(HEAP heap, long text, int at) {
    long offset = text_offset(text) + at;
    int skipped = (int)(offset & 7), left = text_length(text) - at;
    ulong word = heap[offset >> 3] >> 8 * skipped;
    if (skipped && skipped + left > 8) word |= heap[(offset >> 3) + 1] << (64 - 8 * skipped);
    return left < 8 ? word & ((1UL << 8 * left) - 1) : word;
}

FUNCTION ulong big_endian(ulong word) {
    word = (word & 0x00ff00ff00ff00ffUL) << 8 | (word >> 8 & 0x00ff00ff00ff00ffUL);
    word = (word & 0x0000ffff0000ffffUL) << 16 | (word >> 16 & 0x0000ffff0000ffffUL);
    return word << 32 | word >> 32;
}

// An integer that orders as the first eight bytes do.
FUNCTION long text_rank(HEAP heap, long text) {
    return (long)(text_length(text) ? big_endian(text_word(heap, text, 0)) : 0) ^ LONG_MIN;
}

FUNCTION int text_equal(HEAP a_heap, long a, HEAP b_heap, long b) {
    if (text_length(a) != text_length(b)) return 0;
    if (a == b && a_heap == b_heap) return 1;
    ROLLED for (int at = 0; at < text_length(a); at += 8)
        if (text_word(a_heap, a, at) != text_word(b_heap, b, at)) return 0;
    return 1;
}

// Negative, zero or positive, in byte order.
FUNCTION int text_compare(HEAP a_heap, long a, HEAP b_heap, long b) {
    ROLLED for (int at = 0; at < min(text_length(a), text_length(b)); at += 8) {
        ulong x = text_word(a_heap, a, at), y = text_word(b_heap, b, at);
        if (x != y) return big_endian(x) < big_endian(y) ? -1 : 1;
    }
    return text_length(a) - text_length(b);
}

FUNCTION long text_hash(HEAP heap, long text) {
    long hash = text_length(text);
    ROLLED for (int at = 0; at < text_length(text); at += 8) hash = hash_add(hash, (long)text_word(heap, text, at));
    return hash;
}

// Whether `part` stands in `text` at byte `at`.
FUNCTION int text_has_at(HEAP heap, long text, int at, HEAP part_heap, long part) {
    int end = at + text_length(part);
    return at >= 0 && end <= text_length(text) && text_equal(heap, text_part(text, at, end), part_heap, part);
}

// The top bit of each byte that is zero.
FUNCTION ulong zero_bytes(ulong word) {
    ulong low_bits = 0x7f * EVERY_BYTE;
    return ~(((word & low_bits) + low_bits) | word | low_bits);
}

// The byte at which `part` first stands in `text`, or -1. Eight places are tried at once, on
// the part's first three bytes.
FUNCTION int text_find(HEAP heap, long text, HEAP part_heap, long part) {
    int length = text_length(part), last = text_length(text) - length;
    if (length == 0) return 0;
    if (last < 0) return -1;
    ulong head = text_word(part_heap, part, 0);
    ulong first = (head & 0xff) * EVERY_BYTE, second = (head >> 8 & 0xff) * EVERY_BYTE;
    ulong third = (head >> 16 & 0xff) * EVERY_BYTE;
    ulong has_second = length > 1 ? ~0UL : 0, has_third = length > 2 ? ~0UL : 0;
    heap += text_offset(text) >> 3;
    text = (text_offset(text) & 7) << 24 | text_length(text);
    ulong word = heap[0];
    ROLLED for (int at = -(int)text_offset(text), index = 1; at <= last; at += 8, index++) {
        ulong next = at + 8 < text_length(text) ? heap[index] : 0;
        ulong places = zero_bytes((word ^ first) | (((word >> 8 | next << 56) ^ second) & has_second)
            | (((word >> 16 | next << 48) ^ third) & has_third));
        ROLLED for (; places; places &= places - 1) {
            int place = at + (63 - (int)clz(places & -places)) / 8;
            if (text_has_at(heap, text, place, part_heap, part)) return place;
        }
        word = next;
    }
    return -1;
}

// What follows the first occurrence of `part`, or -1 if there is none or `text` is -1.
FUNCTION long text_after(HEAP heap, long text, HEAP part_heap, long part) {
    int at = text < 0 ? -1 : text_find(heap, text, part_heap, part);
    return at < 0 ? -1 : text_part(text, at + text_length(part), text_length(text));
}

FUNCTION long text_strip_prefix(HEAP heap, long text, HEAP part_heap, long part) {
    return text_has_at(heap, text, 0, part_heap, part) ? text_part(text, text_length(part), text_length(text)) : -1;
}

FUNCTION long text_strip_suffix(HEAP heap, long text, HEAP part_heap, long part) {
    int at = text_length(text) - text_length(part);
    return text >= 0 && text_has_at(heap, text, at, part_heap, part) ? text_part(text, 0, at) : -1;
}

FUNCTION int character_bytes(uchar lead) { return 1 + (lead >= 0xc0) + (lead >= 0xe0) + (lead >= 0xf0); }

// The character that starts at byte `at`.
FUNCTION long text_character(HEAP heap, long text, int at) {
    return text_part(text, at, at + character_bytes(text_byte(heap, text, at)));
}

FUNCTION int text_characters(HEAP heap, long text) {
    int characters = text_length(text);
    ROLLED for (int at = 0; at < text_length(text); at += 8) {
        ulong word = text_word(heap, text, at);
        characters -= (int)popcount(word >> 7 & ~(word >> 6) & EVERY_BYTE);
    }
    return characters;
}

FUNCTION int text_position(HEAP heap, long text, HEAP part_heap, long part) {
    int at = text_find(heap, text, part_heap, part);
    return at < 0 ? 0 : text_characters(heap, text_part(text, 0, at)) + 1;
}

// The characters from one position up to another. Both may lie outside the text.
FUNCTION long text_slice(HEAP heap, long text, int from, int to) {
    int length = text_length(text), start = 0, position = 0;
    ROLLED for (; position < from && start < length; position++) start += character_bytes(text_byte(heap, text, start));
    int end = to >= length ? length : start;
    ROLLED for (; position < to && end < length; position++) end += character_bytes(text_byte(heap, text, end));
    return text_part(text, start, end);
}

FUNCTION long text_trim(HEAP heap, long text, int leading, int trailing) {
    int start = 0, end = text_length(text);
    while (leading && start < end && text_byte(heap, text, start) == ' ') start++;
    while (trailing && start < end && text_byte(heap, text, end - 1) == ' ') end--;
    return text_part(text, start, end);
}

FUNCTION long text_trim_any(HEAP heap, long text, HEAP set_heap, long set, int leading, int trailing) {
    int start = 0, end = text_length(text);
    ROLLED while (leading && start < end) {
        long character = text_character(heap, text, start);
        if (text_find(set_heap, set, heap, character) < 0) break;
        start += text_length(character);
    }
    ROLLED for (int at = end - 1; trailing && at >= start; at--) {
        if ((text_byte(heap, text, at) & 0xc0) == 0x80) continue;
        if (text_find(set_heap, set, heap, text_part(text, at, end)) < 0) break;
        end = at;
    }
    return text_part(text, start, end);
}

// Part `number` between the delimiters, from 1 or from -1. An empty delimiter cuts nothing.
FUNCTION long text_split_part(HEAP heap, long text, HEAP cut_heap, long cut, int number) {
    int size = text_length(cut), step = number < 0 ? -1 : 1, length = text_length(text);
    int start = 0, end = length, left = abs(number);
    ROLLED for (int at = step < 0 ? length - size : 0; size && at >= 0 && at + size <= length;) {
        if (!text_has_at(heap, text, at, cut_heap, cut)) {
            at += step;
            continue;
        }
        if (!--left) return step < 0 ? text_part(text, at + size, end) : text_part(text, start, at);
        if (step < 0) end = at; else start = at + size;
        at += step * size;
    }
    return left == 1 ? text_part(text, start, end) : 0;
}

FUNCTION uchar ascii_lower(uchar c) { return c >= 'A' && c <= 'Z' ? c + 32 : c; }

// The bytes at `at` that match the ASCII character `wanted` in any case, or 0. Two letters beyond
// ASCII fold into it: the long s and the Kelvin sign.
FUNCTION int text_match_folded(HEAP heap, long text, int at, uchar wanted) {
    ulong word = text_word(heap, text, at);
    wanted = ascii_lower(wanted);
    if (wanted == 's' && (word & 0xffff) == 0xbfc5) return 2;
    if (wanted == 'k' && (word & 0xffffff) == 0xaa84e2) return 3;
    return ascii_lower((uchar)word) == wanted;
}

// Any LIKE pattern. After a mismatch, the last `%` takes one more character.
FUNCTION int text_like(HEAP heap, long text, HEAP pattern_heap, long pattern, int any_case) {
    int length = text_length(text), pattern_length = text_length(pattern);
    int at = 0, step = 0, retry_at = 0, retry_step = -1;
    while (at < length) {
        int taken = 0;
        if (step < pattern_length) {
            uchar wanted = text_byte(pattern_heap, pattern, step++);
            if (wanted == '%') {
                retry_at = at;
                retry_step = step;
                continue;
            }
            if (wanted == '_') {
                taken = character_bytes(text_byte(heap, text, at));
            } else {
                if (wanted == '\\' && step < pattern_length) wanted = text_byte(pattern_heap, pattern, step++);
                taken = any_case ? text_match_folded(heap, text, at, wanted) : text_byte(heap, text, at) == wanted;
            }
        }
        at += taken;
        if (!taken) {
            if (retry_step < 0) return 0;
            at = retry_at += character_bytes(text_byte(heap, text, retry_at));
            step = retry_step;
        }
    }
    while (step < pattern_length && text_byte(pattern_heap, pattern, step) == '%') step++;
    return step == pattern_length;
}

// Whether `text` is among `count` sorted strings.
FUNCTION int text_in(HEAP heap, long text, HEAP set_heap, global const long* set, int count) {
    ROLLED for (int low = 0, high = count; low < high;) {
        int middle = (low + high) / 2, order = text_compare(heap, text, set_heap, set[middle]);
        if (order == 0) return 1;
        if (order < 0) high = middle; else low = middle + 1;
    }
    return 0;
}
