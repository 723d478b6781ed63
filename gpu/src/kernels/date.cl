// The proleptic Gregorian calendar. Years are counted from March, which puts the leap day last,
// and from a start so many 400-year cycles back that no count is negative.
#define CYCLE_DAYS 146097
#define CYCLES_BACK 16000L
#define DAYS_TO_1970 (719468 + CYCLES_BACK * CYCLE_DAYS)

// The year, month and day of a 32-bit count of days since 1970-01-01.
FUNCTION int4 date_parts(int days) {
    ulong quarter_days = 4 * (ulong)(days + DAYS_TO_1970) + 3;
    uint century = (uint)(quarter_days / CYCLE_DAYS);
    uint in_century = (uint)(quarter_days % CYCLE_DAYS) | 3;
    uint day_of_year = in_century % 1461 / 4;
    uint month = (5 * day_of_year + 2) / 153;
    int year = (int)(century * 100 + in_century / 1461) - (int)(400 * CYCLES_BACK);
    int day = (int)(day_of_year - (153 * month + 2) / 5 + 1);
    return month < 10 ? (int4)(year, (int)month + 3, day, 0) : (int4)(year + 1, (int)month - 9, day, 0);
}

// The days from 1970-01-01 to the start of a month that is counted from January of year 0.
FUNCTION long date_of_month(int months) {
    uint from_march = (uint)(months - 2 + 4800 * CYCLES_BACK);
    long year = from_march / 12;
    long before = year * 365 + year / 4 - year / 100 + year / 400;
    return before + (153 * (from_march % 12) + 2) / 5 - DAYS_TO_1970;
}
