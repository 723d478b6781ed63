// Reads values in their plainest spellings. Each function gives the value or one of these two.
#define FOR_THE_HOST LONG_MIN
#define NO_VALUE (LONG_MIN + 1)

// What text that is not plain gives. No value is spelt without a digit.
FUNCTION long parse_failure(HEAP heap, long text) {
    ROLLED for (int at = 0; at < text_length(text); at++)
        if ((uchar)(text_byte(heap, text, at) - '0') < 10) return FOR_THE_HOST;
    return NO_VALUE;
}

// The number that the bytes from `from` to `to` spell, or -1 unless they are one to 18 digits.
FUNCTION long parse_digits(HEAP heap, long text, int from, int to) {
    if (from >= to || to - from > 18 || to > text_length(text)) return -1;
    long number = 0;
    ROLLED for (int at = from; at < to; at++) {
        uchar digit = text_byte(heap, text, at) - '0';
        if (digit > 9) return -1;
        number = number * 10 + digit;
    }
    return number;
}

FUNCTION long power_of_ten(int digits) {
    long power = 1;
    ROLLED while (digits--) power *= 10;
    return power;
}

// The digits of `-12.5` as a number and its places. The places are -1 for any other spelling, for more
// than 18 digits, and for a negative zero.
FUNCTION long2 parse_number(HEAP heap, long text) {
    text = text_trim(heap, text, 1, 1);
    int length = text_length(text), is_negative = length && text_byte(heap, text, 0) == '-', point = 0;
    ROLLED while (point < length && text_byte(heap, text, point) != '.') point++;
    int places = max(length - point - 1, 0);
    long whole = parse_digits(heap, text, is_negative, point);
    long fraction = point < length ? parse_digits(heap, text, point + 1, length) : 0;
    if (whole < 0 || fraction < 0 || point - is_negative + places > 18) return (long2)(0, -1);
    long number = whole * power_of_ten(places) + fraction;
    return (long2)(is_negative ? -number : number, is_negative && !number ? -1 : places);
}

FUNCTION long parse_integer(HEAP heap, long text) {
    long2 number = parse_number(heap, text);
    return number.y == 0 ? number.x : parse_failure(heap, text);
}

FUNCTION long parse_decimal(HEAP heap, long text, int places) {
    long2 number = parse_number(heap, text);
    int added = places - (int)number.y;
    if (number.y < 0 || added > 18) return parse_failure(heap, text);
    long factor = power_of_ten(abs(added));
    if (added < 0) return number.x / factor + number.x % factor / (factor / 2);
    return abs(number.x) < LONG_MAX / 2 / factor ? number.x * factor : FOR_THE_HOST;
}

#ifndef NO_DOUBLES
FUNCTION long parse_double(HEAP heap, long text) {
    long2 number = parse_number(heap, text);
    if (number.y < 0) return text_length(text) ? FOR_THE_HOST : NO_VALUE;
    return as_long(wide_ratio(wide_of(number.x), wide_of(power_of_ten((int)number.y))));
}
#endif

// The number at `at` if it follows `sign` and is at most `most`, and else -1.
FUNCTION int parse_field(HEAP heap, long text, int at, uchar sign, int most) {
    long field = parse_digits(heap, text, at, at + 2);
    return field >= 0 && field <= most && text_byte(heap, text, at - 1) == sign ? (int)field : -1;
}

FUNCTION long parse_date(HEAP heap, long text) {
    long year = parse_digits(heap, text, 0, 4);
    int month = parse_field(heap, text, 5, '-', 12), day = parse_field(heap, text, 8, '-', 31);
    if (text_length(text) != 10 || year < 0 || month < 1 || day < 1) return parse_failure(heap, text);
    int months = (int)year * 12 + month - 1;
    long days = date_of_month(months) + day - 1;
    return days < date_of_month(months + 1) ? days : FOR_THE_HOST;
}

FUNCTION long parse_timestamp(HEAP heap, long text, int places) {
    int length = text_length(text), written = max(length - 20, 0);
    long days = parse_date(heap, text_part(text, 0, min(length, 10))), seconds = 0, fraction = 0;
    if (days <= NO_VALUE) return parse_failure(heap, text);
    if (length > 10) {
        int hours = max(parse_field(heap, text, 11, ' ', 23), parse_field(heap, text, 11, 'T', 23));
        int minutes = parse_field(heap, text, 14, ':', 59), rest = parse_field(heap, text, 17, ':', 59);
        if (length > 19) fraction = text_byte(heap, text, 19) == '.' ? parse_digits(heap, text, 20, length) : -1;
        if ((hours | minutes | rest) < 0 || fraction < 0 || written > places) return FOR_THE_HOST;
        seconds = hours * 3600 + minutes * 60 + rest;
    }
    seconds += days * 86400;
    long unit = power_of_ten(places);
    if (abs(seconds) >= LONG_MAX / unit - 1) return FOR_THE_HOST;
    return seconds * unit + fraction * power_of_ten(places - written);
}
