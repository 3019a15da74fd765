/* Reads one line of a schedule. */
#include "parse.h"

#include <ctype.h>
#include <delayq.h>
#include <math.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <sys/param.h>
#include <time.h>

#define TOO_FAR "delay is longer than 292 years"
#define SEE_EXAMPLES "see EXAMPLES in delaycat(1) to replay a log"
/* As a time since 1970 this is in 2001, and as a delay it is 31 years. */
#define LEAST_TIMESTAMP DELAYQ_SEC(1000000000)

static const struct {
    const char *name;
    int64_t nanoseconds;
} units[] = {
    {"ns", 1},
    {"us", DELAYQ_US(1)},
    {"ms", DELAYQ_MS(1)},
    {"s", DELAYQ_SEC(1)},
    {"m", DELAYQ_SEC(60)},
    {"h", DELAYQ_SEC(3600)},
    {"d", DELAYQ_SEC(86400)},
};

/* Not units, but "5 min tea" is no more five seconds than "5 m tea" is. "2 second item" may be. */
static const char *const spelled_units[] = {
    "nsec", "nanoseconds", "usec",    "µs",    "microseconds", "msec",   "milliseconds",
    "sec",  "secs",        "seconds", "min",   "mins",         "minute", "minutes",
    "hr",   "hrs",         "hour",    "hours", "day",          "days",
};

/* How dates and times of day begin, for strptime. "%M:%S" matches hours and minutes too. */
static const char *const date_formats[] = {
    "%Y-%m-%d", "%Y/%m/%d", "20%y.%m.%d", "%Y%m%dT",  "20%y%m%d%H%M%S", "%d/%m/%y", "%m/%d/%y",
    "%d-%m-%y", "%m-%d-%y", "%d.%m.20%y", "%d/%b/%y", "%d-%b-%y",       "%b %d",    "%a %b %d",
    "%a %d",    "%a, %d",   "%M:%S",      "%I%p",     "%I.%M%p",
};

static bool is_word(const char *word, const char *end, const char *name)
{
    size_t length = (size_t)(end - word);
    return strlen(name) == length && strncasecmp(word, name, length) == 0;
}

/* 0 if the word is no unit. */
static int64_t unit_named(const char *word, const char *end)
{
    for (size_t i = 0; i < sizeof(units) / sizeof(*units); i++)
        if (is_word(word, end, units[i].name))
            return units[i].nanoseconds;
    return 0;
}

static const char *skip_blanks(const char *at)
{
    return at + strspn(at, " \t");
}

static const char *skip_word(const char *at, const char *end)
{
    while (at < end && *at != ' ' && *at != '\t')
        at++;
    return at;
}

static struct parsed bad(const char *reason)
{
    return (struct parsed){.error = reason};
}

static bool is_utf16(const char *line, const char *end)
{
    return end - line >= 2 && (memchr(line, 0, 2) || memcmp(line, "\xff\xfe", 2) == 0 ||
                               memcmp(line, "\xfe\xff", 2) == 0);
}

/* In "3 d" the word is all the text there is, so it is text. */
static bool starts_with_stray_unit(const char *text, const char *end)
{
    const char *word_end = skip_word(text, end);
    if (skip_blanks(word_end) >= end)
        return false;
    for (size_t i = 0; i < sizeof(spelled_units) / sizeof(*spelled_units); i++)
        if (is_word(text, word_end, spelled_units[i]))
            return true;
    return unit_named(text, word_end) != 0;
}

/* How many bytes from `at` match `format`, or 0. */
static size_t match_date(const char *at, const char *end, const char *format)
{
    char start[32] = "";
    memcpy(start, at, MIN((size_t)(end - at), sizeof(start) - 1));
    const char *rest = strptime(start, format, &(struct tm){0});
    return rest ? (size_t)(rest - start) : 0;
}

/* For a line that has no good delay: a date is a better reason than any other. */
static const char *date_or(const char *reason, const char *field, const char *end)
{
    field += strspn(field, "[(\"");
    for (size_t i = 0; i < sizeof(date_formats) / sizeof(*date_formats); i++)
        if (match_date(field, end, date_formats[i]) > 0)
            return "a date or time of day is not a delay such as 90s: " SEE_EXAMPLES;
    return reason;
}

/* "20261225 x", "25 Dec 2026 x" and "5 pm x" all start with a good delay. */
static bool may_be_date(const char *field, const char *field_end, const char *end)
{
    if (field_end - field == 8)
        return match_date(field, field_end, "20%y%m%d") == 8;
    if (field_end - field > 2 || !isalpha((unsigned char)*skip_blanks(field_end)))
        return false;
    size_t hour = match_date(field, end, "%I %p");
    return hour > 0 ? !isalnum((unsigned char)field[hour])
                    : match_date(field, end, "%d %b 20%y") > 0;
}

static struct parsed parse_fields(const char *field, const char *end)
{
    const char *field_end = skip_word(field, end);
    const char *text = skip_blanks(field_end);
    if (memmem(field, (size_t)(field_end - field), "\xc2\xa0", 2))
        return bad("no-break space by the delay: use a plain space or a tab");
    if (memchr(field, '\033', (size_t)(field_end - field)))
        return bad("terminal colour code by the delay: save the schedule as plain text");
    /* Left to itself, strtold would also take "nan", "inf", hexadecimal and the next line. */
    size_t decimal = strspn(field, "0123456789.eE+-");
    char *suffix = NULL;
    long double number = decimal > 0 ? strtold(field, &suffix) : 0;
    if (decimal == 0 || suffix == field || suffix > field + decimal)
        return bad("expected a delay first, such as 1.5 or 10ms");
    if (number < 0)
        return bad("delay is negative");
    if (*suffix == ',')
        return bad("comma in the delay: write 0.5 or 1000, then a space and the text");
    int64_t unit = suffix == field_end ? DELAYQ_SEC(1) : unit_named(suffix, field_end);
    if (unit == 0)
        return bad("unknown unit: use ns, us, ms, s, m, h or d, then a space and the text");
    if (suffix == field_end && starts_with_stray_unit(text, end))
        return bad("ambiguous unit: join one to the number, as in 10ms, 5m or 2s");
    long double delay = roundl(number * (long double)unit);
    if (delay >= (long double)DELAYQ_NEVER)
        return bad(suffix == field_end ? TOO_FAR ": if it is a time since 1970, " SEE_EXAMPLES
                                       : TOO_FAR);
    struct parsed parsed = {.text = text, .length = (size_t)(end - text), .delay = (int64_t)delay};
    if (unit <= DELAYQ_SEC(1) && parsed.delay >= LEAST_TIMESTAMP)
        parsed.warning = "a delay of over 31 years looks like seconds since 1970: " SEE_EXAMPLES;
    else if (suffix == field_end && may_be_date(field, field_end, end))
        parsed.warning = "this looks like a date or time of day, but is read as seconds to wait";
    return parsed;
}

struct parsed parse_line(const char *line, size_t length)
{
    const char *end = line + length;
    /* On any line, so that files can be concatenated. */
    if (length >= 3 && memcmp(line, "\xef\xbb\xbf", 3) == 0)
        line += 3;
    if (line < end && end[-1] == '\r')
        end--;
    if ((size_t)(end - line) > LINE_LIMIT)
        return bad(LINE_TOO_LONG);
    if (is_utf16(line, end))
        return bad("this looks like UTF-16: save the file as UTF-8");
    const char *field = skip_blanks(line);
    if (field == end || *field == '#')
        return (struct parsed){0};
    struct parsed parsed = parse_fields(field, end);
    return parsed.error ? bad(date_or(parsed.error, field, end)) : parsed;
}
