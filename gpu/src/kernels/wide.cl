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

FUNCTION wide wide_doubled(wide a, ulong bit) { return (wide)(a.x << 1 | bit, a.y << 1 | a.x >> 63); }

// Unsigned division of 256 bits, for high < b: the quotient in `lo` and the remainder in `hi`.
static __attribute__((noinline)) ulong4 wide_double_division(wide high, wide low, wide b) {
    if (!(high.x | high.y | low.y | b.y)) return (ulong4)(low.x / b.x, 0, low.x % b.x, 0);
    wide rest = high;
    if (!b.y && !(b.x >> 32)) {
        ROLLED for (int step = 0; step < 4; step++) {
            ulong part = rest.x << 32 | low.y >> 32;
            low = (wide)(low.x << 32 | part / b.x, low.y << 32 | low.x >> 32);
            rest.x = part % b.x;
        }
        return (ulong4)(low, rest);
    }
    ROLLED for (int bit = 0; bit < 128; bit++) {
        rest = wide_doubled(rest, low.y >> 63);
        int fits = !wide_below(rest, b);
        if (fits) rest = wide_subtract(rest, b);
        low = wide_doubled(low, fits);
    }
    return (ulong4)(low, rest);
}

// a * b / c with halves rounded away from zero, for c other than zero.
FUNCTION wide wide_multiply_divide(wide a, wide b, wide c, int* raised) {
    wide p = wide_magnitude(a), q = wide_magnitude(b), divisor = wide_magnitude(c);
    // Magnitudes have at most 127 bits, so the two cross products add up without a carry.
    wide cross = wide_add((wide)(p.x * q.y, mul_hi(p.x, q.y)), (wide)(p.y * q.x, mul_hi(p.y, q.x)));
    wide low = (wide)(p.x * q.x, mul_hi(p.x, q.x) + cross.x);
    wide high = wide_add((wide)(p.y * q.y, mul_hi(p.y, q.y)), (wide)(cross.y, 0));
    high = wide_add(high, (wide)((ulong)(low.y < cross.x), 0));
    if (raise_if(!wide_below(high, divisor), OVERFLOW, raised)) return (wide)(0);
    ulong4 division = wide_double_division(high, low, divisor);
    if (raise_if(wide_negative(division.lo), OVERFLOW, raised)) return (wide)(0);
    ulong rounds_up = !wide_below(division.hi, wide_subtract(divisor, division.hi));
    int negative = wide_negative(a) ^ wide_negative(b) ^ wide_negative(c);
    return wide_checked_signed(wide_add(division.lo, (wide)(rounds_up, 0)), negative, raised);
}

#ifndef NO_DOUBLES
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

// The double nearest to a / b, for a power of ten b. The division goes on until the quotient has
// more bits than a double, and the lowest then stands for the remainder.
FUNCTION double wide_ratio(wide a, wide b) {
    wide m = wide_magnitude(a);
    if (!(m.x | m.y)) return 0;
    if (!(m.y | b.y | m.x >> 53)) return wide_to_double(a) / wide_to_double(b);
    ulong4 division = wide_double_division((wide)(0), m, b);
    wide quotient = division.lo, rest = division.hi;
    int shift = 0;
    ROLLED for (; !(quotient.y | quotient.x >> 62); shift++) {
        rest = wide_doubled(rest, 0);
        int fits = !wide_below(rest, b);
        if (fits) rest = wide_subtract(rest, b);
        quotient = wide_doubled(quotient, fits);
    }
    quotient.x |= (rest.x | rest.y) != 0;
    return wide_to_double(wide_signed(quotient, wide_negative(a))) * as_double((long)(1023 - shift) << 52);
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
#endif

// Whether `a` is among `count` sorted integers.
FUNCTION int wide_in(wide a, global const wide* set, int count) {
    ROLLED for (int low = 0, high = count; low < high;) {
        int middle = (low + high) / 2;
        if (wide_equal(a, set[middle])) return 1;
        if (wide_less(a, set[middle])) high = middle; else low = middle + 1;
    }
    return 0;
}
