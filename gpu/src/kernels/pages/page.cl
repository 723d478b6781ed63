// What the kernels of Parquet's pages share. A team of work items takes a page.
//
// The bytes are a file's, so every position that comes of them is checked before it is used. A page that
// is not as it should be only marks its column.
#define TEAM_KERNEL(size) kernel __attribute__((reqd_work_group_size(size, 1, 1))) void
#define SHARE(at, count) ROLLED for (int at = get_local_id(0); at < (count); at += get_local_size(0))

// These and the two structs are as in `pages/descriptors.rs`. Snappy and LZ4 have work for a larger team.
#define TEAM 32
#define UNPACKERS 256
enum { UNCOMPRESSED, SNAPPY, LZ4, ZSTD };
enum { REQUIRED, PREFIXED_LEVELS, STORED_LEVELS };
enum { PLAIN, DICTIONARY, RUNS, DELTA, DELTA_LENGTH, DELTA_PREFIX, SPLIT };
enum { BOOLEAN, SIGNED, UNSIGNED, INT96, DECIMAL, TEXT };

typedef struct {
    long packed_at, packed_bytes, level_bytes, codec, unpacked_at, unpacked_bytes;
    long values, levels, nulls, encoding, word_at, dictionary_at, entries, first_row;
    long column, kind, size, tick_nanos, heap_at;
} Page;

typedef struct {
    long is_damaged, has_nulls, least, greatest, expanded_bytes;
} Summary;

#define BYTES global const ulong* bytes

FUNCTION ulong bits_at(BYTES, long bit, int width) {
    int skipped = bit & 63;
    ulong word = bytes[bit >> 6] >> skipped;
    if (skipped + width > 64) word |= bytes[(bit >> 6) + 1] << (64 - skipped);
    return width < 64 ? word & ((1UL << width) - 1) : word;
}

FUNCTION uint little_endian(global const uchar* bytes, int count) {
    uint word = bytes[0] | bytes[1] << 8 | bytes[2] << 16 | (uint)bytes[3] << 24;
    return word & (uint)((1UL << 8 * count) - 1);
}
