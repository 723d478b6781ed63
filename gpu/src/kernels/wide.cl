// Signed 128-bit integers: x is the low half and y the high half.
typedef ulong2 wide;

FUNCTION wide wide_of(long a) { return (wide)((ulong)a, (ulong)(a >> 63)); }
FUNCTION int wide_negative(wide a) { return (long)a.y < 0; }
FUNCTION int wide_equal(wide a, wide b) { return (a.x == b.x) & (a.y == b.y); }
FUNCTION int wide_below(wide a, wide b) { return a.y == b.y ? a.x < b.x : a.y < b.y; }
FUNCTION int wide_less(wide a, wide b) { return a.y == b.y ? a.x < b.x : (long)a.y < (long)b.y; }

FUNCTION wide wide_add(wide a, wide b) {
    ulong low = a.x + b.x;
    return (wide)(low, a.y + b.y + (low < a.x));
}

FUNCTION wide wide_subtract(wide a, wide b) { return (wide)(a.x - b.x, a.y - b.y - (a.x < b.x)); }

FUNCTION wide wide_multiply(wide a, wide b) {
    return (wide)(a.x * b.x, mul_hi(a.x, b.x) + a.x * b.y + a.y * b.x);
}

FUNCTION wide wide_signed(wide a, int negative) { return negative ? wide_subtract((wide)(0), a) : a; }
FUNCTION wide wide_magnitude(wide a) { return wide_signed(a, wide_negative(a)); }

// For 0 < bits < 64.
FUNCTION wide wide_shift_right(wide a, int bits) {
    return (wide)(a.x >> bits | a.y << (64 - bits), (ulong)((long)a.y >> bits));
}

// A word to hash, which is the value itself if that fits.
FUNCTION long wide_fold(wide a) { return (long)a.x ^ hash_add(0, (long)(a.y - wide_of((long)a.x).y)); }

FUNCTION wide wide_checked_add(wide a, wide b, int* raised) {
    wide sum = wide_add(a, b);
    raise_if((long)((a.y ^ sum.y) & (b.y ^ sum.y)) < 0, OVERFLOW, raised);
    return sum;
}

FUNCTION wide wide_checked_subtract(wide a, wide b, int* raised) {
    wide difference = wide_subtract(a, b);
    raise_if((long)((a.y ^ b.y) & (a.y ^ difference.y)) < 0, OVERFLOW, raised);
    return difference;
}

FUNCTION wide wide_checked_signed(wide magnitude, int negative, int* raised) {
    wide result = wide_signed(magnitude, negative);
    raise_if((result.x | result.y) && wide_negative(result) != negative, OVERFLOW, raised);
    return result;
}

FUNCTION wide wide_checked_multiply(wide a, wide b, int* raised) {
    wide p = wide_magnitude(a), q = wide_magnitude(b);
    ulong cross = p.x * q.y + p.y * q.x;
    ulong high = mul_hi(p.x, q.x) + cross;
    raise_if((p.y && q.y) || mul_hi(p.x, q.y) || mul_hi(p.y, q.x) || high < cross, OVERFLOW, raised);
    return wide_checked_signed((wide)(p.x * q.x, high), wide_negative(a) != wide_negative(b), raised);
}

// Unsigned long division: the quotient in `lo` and the remainder in `hi`.
static __attribute__((noinline)) ulong4 wide_long_division(wide a, wide b) {
    if (!(a.y | b.y)) return (ulong4)(a.x / b.x, 0, a.x % b.x, 0);
    wide rest = (wide)(0);
    ROLLED for (int bit = 0; bit < 128; bit++) {
        rest = (wide)(rest.x << 1 | a.y >> 63, rest.y << 1 | rest.x >> 63);
        a = (wide)(a.x << 1, a.y << 1 | a.x >> 63);
        if (!wide_below(rest, b)) {
            rest = wide_subtract(rest, b);
            a.x |= 1;
        }
    }
    return (ulong4)(a, rest);
}

FUNCTION wide wide_divide(wide a, wide b) {
    wide quotient = wide_long_division(wide_magnitude(a), wide_magnitude(b)).lo;
    return wide_signed(quotient, wide_negative(a) != wide_negative(b));
}

FUNCTION wide wide_checked_divide(wide a, wide b, int* raised) {
    wide quotient = wide_long_division(wide_magnitude(a), wide_magnitude(b)).lo;
    return wide_checked_signed(quotient, wide_negative(a) != wide_negative(b), raised);
}

FUNCTION wide wide_remainder(wide a, wide b) {
    return wide_signed(wide_long_division(wide_magnitude(a), wide_magnitude(b)).hi, wide_negative(a));
}

// The leading 64 bits of |a| and their exponent. The lowest bit stands for all that were cut off,
// so that converting them to a float rounds as converting the whole would.
FUNCTION ulong wide_leading_bits(wide a, int* exponent) {
    wide m = wide_magnitude(a);
    *exponent = 64 - (int)clz(m.y);
    if (*exponent == 0) return m.x;
    if (*exponent == 64) return m.y | (m.x != 0);
    return m.y << (64 - *exponent) | m.x >> *exponent | (m.x << (64 - *exponent) != 0);
}

FUNCTION double wide_to_double(wide a) {
    int exponent;
    double leading = (double)wide_leading_bits(a, &exponent);
    return (wide_negative(a) ? -leading : leading) * as_double((long)(1023 + exponent) << 52);
}

FUNCTION float wide_to_float(wide a) {
    int exponent;
    float leading = (float)wide_leading_bits(a, &exponent);
    return (wide_negative(a) ? -leading : leading) * as_float((127 + exponent) << 23);
}

// Rounds towards zero, for |x| < 2^127.
FUNCTION wide wide_of_double(double x) {
    double high = floor(fabs(x) * 0x1p-64);
    return wide_signed((wide)((ulong)(fabs(x) - high * 0x1p64), (ulong)high), x < 0);
}

// Whether `a` is among `count` sorted integers.
FUNCTION int wide_in(wide a, global const wide* set, int count) {
    ROLLED for (int low = 0, high = count; low < high;) {
        int middle = (low + high) / 2;
        if (wide_equal(a, set[middle])) return 1;
        if (wide_less(a, set[middle])) high = middle; else low = middle + 1;
    }
    return 0;
}
