// Zstd's two entropy codes, as RFC 8878 has them: finite state entropy (FSE) and Huffman.
#define MOST_SYMBOLS 53
#define MOST_CODE_BITS 11

// PoCL 3.1 crashes on these functions unless they are inlined, and Oclgrind cannot run them if they are.
#ifndef RACE_CHECKER
#undef FUNCTION
#define FUNCTION static inline __attribute__((always_inline))
#endif

// Bits that are read from the end of some bytes to their start.
typedef struct {
    long at, start;
} Bits;

FUNCTION int highest_bit(uint number) { return 31 - (int)clz(number); }

// The last byte's highest bit marks the end. Without one, the stream counts as overrun.
FUNCTION Bits open_bits(BYTES, long start, long end) {
    uint last = start < end ? bits_at(bytes, (end - 1) * 8, 8) : 0;
    Bits bits = {last ? (end - 1) * 8 + highest_bit(last) : start * 8 - 1, start * 8};
    return bits;
}

// It gives zero once the stream is overrun.
FUNCTION ulong take_bits(BYTES, Bits* bits, int count) {
    bits->at -= count;
    return bits->at < bits->start ? 0 : bits_at(bytes, bits->at, count);
}

// Reads how many of a table's states each symbol has, and gives the table's bits, or -1.
FUNCTION int read_counts(BYTES, long* at, long end, int symbols, int most_bits, local short* counts) {
    if (*at >= end) return -1;
    long bit = *at * 8 + 4;
    int table_bits = 5 + bits_at(bytes, *at * 8, 4), left = 1 << table_bits;
    ROLLED for (int symbol = 0; symbol < MOST_SYMBOLS; symbol++) counts[symbol] = 0;
    ROLLED for (int symbol = 0; left > 0 && symbol < symbols && bit < end * 8;) {
        int width = highest_bit(left + 1), value = bits_at(bytes, bit, width + 1);
        int low = value & ((1 << width) - 1), shorter = (2 << width) - 2 - left;
        value = low < shorter || value == low ? low : value - shorter;
        bit += width + (low >= shorter);
        counts[symbol++] = value - 1;
        left -= abs(value - 1);
        ROLLED for (int zeros = value == 1 ? 3 : 0; zeros == 3 && bit < end * 8; bit += 2) {
            symbol += zeros = bits_at(bytes, bit, 2);
        }
    }
    *at = (bit + 7) / 8;
    return left == 0 && *at <= end && table_bits <= most_bits ? table_bits : -1;
}

// A state holds its symbol, the bits that choose the next state, and the first of those.
#define SYMBOL(state) ((state) & 0xff)
#define STATE_BITS(state) ((state) >> 8 & 0xff)
#define NEXT_STATES(state) ((state) >> 16)

// The counts fill the table exactly. A count of -1 stands for one state at its end.
FUNCTION void build_states(local short* counts, int table_bits, local uint* states) {
    int size = 1 << table_bits, spread = size, at = 0;
    ROLLED for (int symbol = 0; symbol < MOST_SYMBOLS; symbol++) {
        if (counts[symbol] < 0) states[--spread] = symbol;
    }
    ROLLED for (int symbol = 0; symbol < MOST_SYMBOLS; symbol++) {
        ROLLED for (int count = counts[symbol]; count > 0; count--) {
            states[at] = symbol;
            ROLLED do at = (at + (size >> 1) + (size >> 3) + 3) & (size - 1); while (at >= spread);
        }
        counts[symbol] = abs(counts[symbol]);
    }
    ROLLED for (at = 0; at < size; at++) {
        int number = counts[states[at]]++, width = table_bits - highest_bit(number);
        states[at] |= width << 8 | ((number << width) - size) << 16;
    }
}

// Reads the weights of all symbols but the last, and gives their number, or 0.
FUNCTION int read_weights(BYTES, long* at, long end, local uchar* weights, local short* counts, local uint* states) {
    int header = bits_at(bytes, *at * 8, 8), count = header < 128 ? 0 : header - 127;
    long start = *at + 1;
    *at = start + (count ? (count + 1) / 2 : header);
    if (*at > end) return 0;
    ROLLED for (int symbol = 0; symbol < count; symbol++) weights[symbol] = bits_at(bytes, start * 8 + (symbol ^ 1) * 4, 4);
    if (count) return count;

    int table_bits = read_counts(bytes, &start, *at, MOST_CODE_BITS + 1, 6, counts);
    if (table_bits < 0) return 0;
    build_states(counts, table_bits, states);
    // Two states take turns until the bits run out.
    Bits bits = open_bits(bytes, start, *at);
    uint own = states[take_bits(bytes, &bits, table_bits)], other = states[take_bits(bytes, &bits, table_bits)];
    ROLLED while (bits.at >= bits.start && count < 254) {
        weights[count++] = SYMBOL(own);
        uint next = states[NEXT_STATES(own) + take_bits(bytes, &bits, STATE_BITS(own))];
        own = other;
        other = next;
    }
    weights[count] = SYMBOL(own);
    return count && bits.at < bits.start ? count + 1 : 0;
}

// Gives each string of bits its symbol and that one's length. Gives the bits of such a string, or 0.
FUNCTION int build_codes(local uchar* weights, int count, local short* starts, local ushort* codes) {
    int total = 0;
    ROLLED for (int weight = 0; weight < 16; weight++) starts[weight] = 0;
    ROLLED for (int symbol = 0; symbol < count; symbol++) {
        starts[weights[symbol]]++;
        total += 1 << weights[symbol] >> 1;
    }
    int code_bits = highest_bit(total) + 1, rest = (1 << code_bits) - total;
    if (!total || code_bits > MOST_CODE_BITS || popcount(rest) != 1) return 0;
    starts[weights[count] = highest_bit(rest) + 1]++;
    if (starts[1] < 2) return 0;
    ROLLED for (int weight = 1, next = 0; weight <= code_bits; weight++) {
        int strings = starts[weight] << (weight - 1);
        starts[weight] = next;
        next += strings;
    }
    ROLLED for (int symbol = 0; symbol <= count; symbol++) {
        int weight = weights[symbol], first = starts[weight], strings = 1 << weight >> 1;
        starts[weight] += strings;
        ROLLED for (int at = first; at < first + strings; at++) codes[at] = symbol << 8 | (code_bits + 1 - weight);
    }
    return code_bits;
}

// Whether the stream holds exactly so many symbols. It looks at up to six bytes before its start.
FUNCTION int take_symbols(BYTES, Bits bits, local const ushort* codes, int code_bits, global uchar* to, int count) {
    ROLLED for (int at = 0; at < count && bits.at >= bits.start; at += 4) {
        ulong ahead = bits_at(bytes, bits.at - 4 * MOST_CODE_BITS, 4 * MOST_CODE_BITS) << (64 - 4 * MOST_CODE_BITS);
        for (int more = 0; more < 4; more++) {
            uint code = codes[ahead >> (64 - code_bits)];
            ahead <<= code & 0xff;
            if (at + more < count) {
                to[at + more] = code >> 8;
                bits.at -= code & 0xff;
            }
        }
    }
    return bits.at == bits.start;
}
