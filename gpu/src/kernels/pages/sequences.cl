// Writes out the sequences that Snappy, LZ4 and Zstd are made of.
//
// Most are a few bytes long and repeat what was just written, so in turn each would wait for memory. A batch
// of them first notes where each byte comes from, and then all those bytes are fetched at once.

// The most bytes of one of a batch's sequences. The whole team writes a longer one.
#define SHORT_BYTES 128
// The loads that a work item has in flight.
#define LOADS 4

// So many bytes as they are at `source`, and then some that repeat those `distance` before them.
typedef struct {
    int source, literal, repeated, distance;
} Sequence;

// An origin is a position in the output, or the complement of one among the literals. The batch starts at
// `done`, and the sequence `offset` bytes later.
FUNCTION void note_origins(local int* origins, int done, int offset, Sequence own) {
    int first = done + offset + own.literal - own.distance;
    ROLLED for (int byte = 0, turn = 0; byte < own.literal + own.repeated; byte++) {
        origins[offset + byte] = byte < own.literal ? ~(own.source + byte) : first + turn;
        turn = byte < own.literal || turn + 1 == own.distance ? 0 : turn + 1;
    }
}

// An origin within the batch is replaced by its own. Others may see either, since both stand for one byte.
FUNCTION void write_batch(volatile local int* origins, int count, global const uchar* literals, global uchar* to,
                          int done) {
    int team = get_local_size(0);
    ROLLED for (int first = get_local_id(0); first < count; first += LOADS * team) {
        uchar loaded[LOADS];
        for (int load = 0; load < LOADS; load++) {
            int at = first + load * team;
            if (at < count) {
                int origin = PEEK(origins + at);
                ROLLED while (origin >= done) origin = PEEK(origins + origin - done);
                atomic_xchg(origins + at, origin);
                loaded[load] = *(origin < 0 ? literals + ~origin : to + origin);
            }
        }
        for (int load = 0; load < LOADS; load++) {
            if (first + load * team < count) to[done + first + load * team] = loaded[load];
        }
    }
}

// Fills `to` with the first `period` bytes of `from`, over and over.
FUNCTION void write_long(global uchar* to, int count, global const uchar* from, int period) {
    int team = get_local_size(0);
    ROLLED for (int first = get_local_id(0); first < count; first += LOADS * team) {
        uchar loaded[LOADS];
        for (int load = 0; load < LOADS; load++) {
            uint at = min(first + load * team, count - 1);
            loaded[load] = from[period < count ? at % period : at];
        }
        for (int load = 0; load < LOADS; load++) {
            if (first + load * team < count) to[first + load * team] = loaded[load];
        }
    }
}
