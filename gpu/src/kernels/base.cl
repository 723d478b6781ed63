// What every program starts with: extensions, errors, hashing and the order of floats.
#ifdef NO_DOUBLES
// So that a use fails to compile on every device.
#define double this_device_has_no_doubles
#else
#pragma OPENCL EXTENSION cl_khr_fp64 : enable
#endif
#pragma OPENCL EXTENSION cl_khr_int64_base_atomics : enable
#pragma OPENCL EXTENSION cl_khr_int64_extended_atomics : enable
#pragma OPENCL FP_CONTRACT OFF

#define GROUP_SIZE 256
#define KERNEL kernel __attribute__((reqd_work_group_size(GROUP_SIZE, 1, 1))) void
#define FUNCTION static inline
// Unrolling takes a quarter of a compiler's time, and gains nothing on most loops.
#define ROLLED _Pragma("unroll 1")

// The bits of a kernel's status word. A step that raises one still gives a harmless value.
#define OVERFLOW 1
#define DIVISION_BY_ZERO 2
#define BAD_ARGUMENT 4
#define LONG_STRING 8

FUNCTION int raise_if(int condition, int flag, int* raised) {
    if (condition) *raised |= flag;
    return condition;
}

// A relaxed atomic load, which OpenCL 1.2 lacks. Callers confirm what they see with an atomic, or
// tolerate an old value. A race checker must be told that this is meant.
#ifdef RACE_CHECKER
#define PEEK(pointer) atomic_or(pointer, 0)
#define PEEK64(pointer) atom_or(pointer, 0)
#else
#define PEEK(pointer) (*(pointer))
#define PEEK64(pointer) (*(pointer))
#endif

FUNCTION void set_bits(volatile global int* word, int bits) {
    if (bits & ~PEEK(word)) atomic_or(word, bits);
}

FUNCTION void report(volatile global int* status, int raised) {
    if (raised) set_bits(status, raised);
}

FUNCTION long hash_add(long hash, long word) {
    ulong x = ((ulong)hash ^ (ulong)word) * 0x9e3779b97f4a7c15UL;
    x = (x ^ (x >> 32)) * 0xd6e8feb86659fd93UL;
    return (long)(x ^ (x >> 32));
}

#ifndef NO_DOUBLES
// An integer that orders as the float does, with one NaN, which is greatest, and one zero.
FUNCTION long float_rank(double x) {
    long magnitude = as_long(x) & LONG_MAX;
    return x != x ? 0x7ff8000000000000L : x < 0 ? -magnitude : magnitude;
}

FUNCTION double square(double x) { return x * x; }

FUNCTION double float_of_rank(long rank) {
    return rank < 0 ? -as_double(-rank) : as_double(rank);
}
#endif

// Puts `row` in an empty slot of a table that stores rows plus one. Gives the slot's row.
FUNCTION int claim_slot(volatile global int* slot, int row) {
    int occupant = PEEK(slot);
    if (!occupant) occupant = atomic_cmpxchg(slot, 0, row + 1);
    return occupant ? occupant - 1 : row;
}

// Makes `row` the first of the rows that share a slot. The rows after a slot's first are counted in one of
// the 2^`bits` counters, and each count is merged into `raised`, which so ends no less than the greatest.
FUNCTION void chain_row(volatile global int* slots, uint slot, global int* next, int row,
                        volatile global int* counters, int bits, int* raised) {
    int previous = atomic_xchg(slots + slot, row + 1);
    if (!previous) return;
    next[row] = previous;
    *raised |= atomic_inc(counters + ((slot + (slot >> bits)) & ((1u << bits) - 1))) + 1;
}
