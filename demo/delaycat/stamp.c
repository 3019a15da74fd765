/*
 * Finds a time in a line of a log.
 *
 * strptime is given one field at a time. It reads no fractions, musl's lacks %s and %z, and only
 * glibc's skips blanks before a number.
 *
 * The search is linear because no attempt begins within a run of blanks or digits, which are all
 * that an attempt can read without limit.
 */
#include "stamp.h"

#include <ctype.h>
#include <string.h>
#include <time.h>

#define NAMES "abp"
#define LONGEST_ZONE_NAME 6
/* A time with no year is read in this one, which has every day. */
#define LEAP_YEAR (2000 - 1900)
#define LEAP_YEAR_START INT64_C(946684800)

struct reading {
    struct stamp stamp;
    struct tm tm;
    /* glibc's strptime overwrites tm_wday and tm_yday whenever it reads part of a date. */
    int weekday;
    int day_of_year; /* From 1, or 0. */
    bool twelve_hours;
    bool afternoon;
    bool since_1970;
};

static const struct reading unread = {.tm = {.tm_year = LEAP_YEAR, .tm_mday = 1}};

static bool is_digit(char c)
{
    return c >= '0' && c <= '9';
}

/* In bytes. Pasted text has no-break spaces, and Unicode's locales put a narrow one before PM. */
static size_t blank_length(const char *at)
{
    if (at[0] == '\xc2' && at[1] == '\xa0')
        return 2;
    if (at[0] == '\xe2' && at[1] == '\x80' && at[2] == '\xaf')
        return 3;
    return isspace((unsigned char)*at) != 0;
}

static const char *skip_blanks(const char *at)
{
    for (size_t length; (length = blank_length(at));)
        at += length;
    return at;
}

static size_t count_digits(const char *at)
{
    size_t count = 0;
    while (is_digit(at[count]))
        count++;
    return count;
}

static int64_t value_of(const char *digits, size_t count)
{
    int64_t value = 0;
    for (size_t i = 0; i < count; i++)
        value = 10 * value + (digits[i] - '0');
    return value;
}

static int32_t nanoseconds_of(const char *digits, size_t count)
{
    int32_t value = 0;
    for (size_t i = 0; i < 9; i++)
        value = 10 * value + (i < count ? digits[i] - '0' : 0);
    return value;
}

/* `next` is the format's next byte. If that is a comma, the line's comma begins no fraction. */
static const char *read_fraction(struct stamp *stamp, const char *at, char next)
{
    if ((*at != '.' && (*at != ',' || next == ',')) || !is_digit(at[1]))
        return at;
    size_t digits = count_digits(at + 1);
    stamp->nanoseconds = nanoseconds_of(at + 1, digits);
    return at + 1 + digits;
}

/* 13, 16 and 19 digits are milli-, micro- and nanoseconds: as seconds they are 30,000 years off. */
static const char *read_since_1970(struct stamp *stamp, const char *at, char next)
{
    size_t digits = count_digits(at);
    size_t whole = digits == 13 || digits == 16 || digits == 19 ? 10 : digits;
    if (whole == 0 || whole > 11)
        return NULL;
    const char *end = read_fraction(stamp, at + digits, next);
    stamp->seconds = value_of(at, whole);
    if (whole < digits)
        stamp->nanoseconds = nanoseconds_of(at + whole, digits - whole);
    stamp->zoned = true;
    return end;
}

/* +01, +0100 or +01:00. */
static const char *read_offset(struct stamp *stamp, const char *at)
{
    size_t digits = *at == '+' || *at == '-' ? count_digits(at + 1) : 0;
    if (digits != 2 && digits != 4)
        return NULL;
    const char *rest = at + 3 + (at[3] == ':' && count_digits(at + 4) == 2);
    size_t minute_digits = count_digits(rest);
    int64_t hours = value_of(at + 1, 2);
    int64_t minutes = value_of(rest, minute_digits);
    if (hours > 23 || minutes > 59)
        return NULL;
    stamp->offset = (int32_t)((*at == '-' ? -60 : 60) * (60 * hours + minutes));
    stamp->zoned = true;
    return rest + minute_digits;
}

static const char *read_zone(struct stamp *stamp, const char *at)
{
    if (*at == 'Z' || *at == 'z') {
        stamp->zoned = true;
        return at + 1;
    }
    if (strncmp(at, "UTC", 3) != 0 && strncmp(at, "GMT", 3) != 0)
        return read_offset(stamp, at);
    stamp->zoned = true;
    const char *end = read_offset(stamp, at + 3);
    return end ? end : at + 3;
}

/* Other names are passed over, as strptime does: CST alone is three zones. */
static const char *read_zone_name(struct stamp *stamp, const char *at)
{
    const char *end = read_zone(stamp, at);
    if (end)
        return end;
    for (end = at; end < at + LONGEST_ZONE_NAME && isalpha((unsigned char)*end);)
        end++;
    return end > at ? end : NULL;
}

static const char *read_by_strptime(struct reading *reading, const char *at, char field)
{
    if (strchr(NAMES, field) ? !isalpha((unsigned char)*at) : !is_digit(*at))
        return NULL;
    const char *end = strptime(at, (char[]){'%', field, '\0'}, &reading->tm);
    /* glibc takes the 7 of "78" for a minute. */
    if (!end || (end == at + 1 && is_digit(*end) && !strchr("uw", field)))
        return NULL;
    if (strchr("auw", field))
        reading->weekday = reading->tm.tm_wday;
    if (field == 'j')
        reading->day_of_year = reading->tm.tm_yday + 1;
    if (field == 'p')
        reading->afternoon = *at == 'P' || *at == 'p';
    reading->twelve_hours |= field == 'I' || field == 'p';
    return end;
}

static const char *read_field(struct reading *reading, const char *at, char field, char next)
{
    switch (field) {
    case '%':
        return *at == '%' ? at + 1 : NULL;
    case 's':
        reading->since_1970 = true;
        return read_since_1970(&reading->stamp, at, next);
    case 'S':
        at = read_by_strptime(reading, at, field);
        return at ? read_fraction(&reading->stamp, at, next) : NULL;
    case 'z':
        return read_zone(&reading->stamp, at);
    case 'Z':
        return read_zone_name(&reading->stamp, at);
    default:
        return read_by_strptime(reading, at, field);
    }
}

/* The end of the match, or NULL. */
static const char *match(struct reading *reading, const char *at, const char *steps)
{
    for (; at && *steps; steps++) {
        if (*steps == '%') {
            steps++;
            at = read_field(reading, skip_blanks(at), steps[0], steps[1]);
        } else if (isspace((unsigned char)*steps)) {
            at = skip_blanks(at);
        } else {
            at = *at == *steps ? at + 1 : NULL;
        }
    }
    return at;
}

/* False for a day that its month or year does not have. */
static bool make_stamp(struct stamp *stamp, const struct reading *reading, int64_t period)
{
    const struct tm *tm = &reading->tm;
    *stamp = reading->stamp;
    if (reading->since_1970) {
        stamp->offset = 0;
        return true;
    }
    struct tm date = {.tm_year = tm->tm_year, .tm_mon = tm->tm_mon, .tm_mday = tm->tm_mday};
    if (reading->day_of_year)
        date = (struct tm){.tm_year = tm->tm_year, .tm_mday = reading->day_of_year};
    int64_t midnight = timegm(&date);
    if (reading->day_of_year ? date.tm_year != tm->tm_year : date.tm_mon != tm->tm_mon)
        return false;
    if (period == LEAP_YEAR_SECONDS)
        midnight -= LEAP_YEAR_START;
    if (period == WEEK_SECONDS)
        midnight = reading->weekday * DAY_SECONDS;
    int64_t hour = reading->twelve_hours ? tm->tm_hour % 12 + 12 * reading->afternoon : tm->tm_hour;
    stamp->seconds = midnight + 60 * (60 * hour + tm->tm_min) + tm->tm_sec;
    return true;
}

static bool is_within_number(const char *line, const char *at)
{
    return at > line && is_digit(at[-1]) && is_digit(at[0]);
}

/* A capital may begin a word, as after the "m" that ends a colour code. */
static bool is_within_word(const char *line, const char *at)
{
    return at > line && isalpha((unsigned char)at[-1]) && islower((unsigned char)at[0]);
}

bool stamp_find(struct stamp *stamp, const char *line, size_t length, const struct format *format)
{
    const char *steps = skip_blanks(format->steps);
    bool name_first = steps[0] == '%' && strchr(NAMES, steps[1]);
    for (const char *at = line; at < line + length; at++) {
        if (steps[0] != '%' && *at != steps[0])
            continue;
        if (blank_length(at) || is_within_number(line, at) ||
            (name_first && is_within_word(line, at)))
            continue;
        struct reading reading = unread;
        if (match(&reading, at, steps) && make_stamp(stamp, &reading, format->period))
            return true;
    }
    return false;
}

/* After a space, "-12", "-1234" and "Zebra" are the line's text, but "-0700" and "UTC" are not. */
static void read_iso_zone(struct stamp *stamp, const char *at)
{
    struct stamp zoned = *stamp;
    bool apart = *at == ' ';
    const char *end = read_zone(&zoned, at + apart);
    if (!end)
        return;
    bool whole = !isalnum((unsigned char)*end) && !(*end == '.' && is_digit(end[1]));
    bool named = at[apart] == 'U' || at[apart] == 'G';
    bool in_use =
        zoned.offset % 900 == 0 && zoned.offset >= -12 * 3600 && zoned.offset <= 14 * 3600;
    if (!apart || (whole && (named || (in_use && end - at > 5))))
        *stamp = zoned;
}

/* No part of ISO 8601, but ignoring it would be hours out. The kernel's "PM:" is a label. */
static const char *read_half_of_day(struct reading *reading, const char *at)
{
    const char *word = at + blank_length(at);
    bool is_half = (word[0] == 'A' || word[0] == 'P') && word[1] == 'M' &&
                   !isalnum((unsigned char)word[2]) && word[2] != ':';
    bool is_hour = reading->tm.tm_hour >= 1 && reading->tm.tm_hour <= 12;
    return is_half && is_hour ? match(reading, word, "%p") : at;
}

static const char *match_iso(struct reading *reading, const char *at)
{
    size_t digits = count_digits(at);
    if (digits == 8 && at[8] == 'T')
        return match(reading, at, "%Y%m%dT%H%M%S");
    at = digits == 4 && at[4] == '-' ? match(reading, at, "%Y-%m-%d") : NULL;
    if (!at || (*at != 'T' && *at != 't' && !blank_length(at)))
        return NULL;
    at = match(reading, at + !blank_length(at), "%H:%M");
    if (at && at[0] == ':' && is_digit(at[1]))
        at = match(reading, at, ":%S");
    return at ? read_half_of_day(reading, at) : NULL;
}

bool stamp_find_iso(struct stamp *stamp, const char *line, size_t length)
{
    for (const char *at = line; at < line + length; at++) {
        if (!is_digit(*at) || is_within_number(line, at))
            continue;
        struct reading reading = unread;
        const char *end = match_iso(&reading, at);
        if (end && make_stamp(stamp, &reading, 0)) {
            read_iso_zone(stamp, end);
            return true;
        }
    }
    return false;
}

const char *stamp_read_leading(struct stamp *stamp, const char *line)
{
    const char *at = skip_blanks(strncmp(line, "\xef\xbb\xbf", 3) == 0 ? line + 3 : line);
    at += *at == '"';
    /* Fewer digits are before 1973, and more likely a process or a count. Eleven are after 2286. */
    size_t digits = count_digits(at);
    if (digits < 9 || digits == 11 || *at == '0' || isalpha((unsigned char)at[digits]))
        return NULL;
    *stamp = (struct stamp){0};
    return read_since_1970(stamp, at, '\0') ? at + digits : NULL;
}
