/* Reads one line of a schedule. */
#include "parse.h"

#include <ctype.h>
#include <delayq.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <sys/param.h>
#include <time.h>

#define USE_REPLAY "use --replay for a log"
#define OR_ADD_A_UNIT "join s to the number to wait that many seconds, or " USE_REPLAY
/* In seconds. As a time since 1970 this is in 1973, and as a delay it is over three years. */
#define LEAST_TIMESTAMP 1e8L
#define DIGITS "0123456789"
#define DAY DELAYQ_SEC(86400)
#define COUNT_OF(array) (sizeof(array) / sizeof(*(array)))

/*
 * Only a `symbol` makes a delay. The other names are here because "5 min tea" is no more five
 * seconds than "5 m tea" is. "2 second item" may be, so that name is left out.
 */
static const struct unit {
    int64_t nanoseconds;
    const char *symbol;
    const char *names[9];
} units[] = {
    {1, "ns", {"nsec", "nsecs", "nanos", "nanosecond", "nanoseconds"}},
    {DELAYQ_US(1), "us", {"µs", "μs", "usec", "usecs", "micros", "microsecond", "microseconds"}},
    {DELAYQ_MS(1), "ms", {"msec", "msecs", "millis", "millisecond", "milliseconds"}},
    {DELAYQ_SEC(1), "s", {"sec", "secs", "seconds"}},
    {DELAYQ_SEC(60), "m", {"min", "mins", "minute", "minutes"}},
    {DELAYQ_SEC(3600), "h", {"hr", "hrs", "hour", "hours"}},
    {DAY, "d", {"day", "days"}},
    {7 * DAY, NULL, {"wk", "wks", "week", "weeks", "fortnight", "fortnights"}},
    {30 * DAY, NULL, {"mo", "mos", "mth", "mths", "month", "months"}},
    {365 * DAY, NULL, {"yr", "yrs", "year", "years", "decade", "decades"}},
};

/* How dates and times of day begin, for strptime. "%M:%S" matches hours and minutes too. */
static const char *const date_formats[] = {
    "%Y-%m-%d", "%Y/%m/%d", "20%y.%m.%d", "%Y%m%dT",    "20%y%m%d%H%M", "%d/%m/%y",
    "%m/%d/%y", "%d-%m-%y", "%m-%d-%y",   "%d.%m.20%y", "%d/%b/%y",     "%d-%b-%y",
    "%Y-%b-%d", "%b %d",    "%a %b %d",   "%a %d",      "%a, %d",       "%dst %b",
    "%dnd %b",  "%drd %b",  "%dth %b",    "%M:%S",      "%I%p",         "%I.%M%p",
};

/* Dates that start with a good delay. strptime takes numbers of any width, so both are checked. */
static const struct {
    size_t first_digits;
    size_t length;
    const char *format;
} numeric_dates[] = {
    {8, 8, "20%y%m%d"},    {8, 8, "19%y%m%d"},    {8, 8, "%d%m20%y"},    {8, 8, "%m%d20%y"},
    {4, 10, "20%y %m %d"}, {2, 10, "%d %m 20%y"}, {2, 10, "%m %d 20%y"}, {2, 12, "%d. %m. 20%y"},
};

static const char *const after_an_hour[] = {"am", "pm", "a.m", "p.m", "o'clock", "utc", "gmt"};

static const char no_delay[] = "expected a delay first, such as 1.5 or 10ms";
static const char unknown_unit[] =
    "unknown unit: use one of ns, us, ms, s, m, h or d, then a space and the text";

static bool is_word(const char *word, const char *end, const char *name)
{
    size_t length = (size_t)(end - word);
    /* Most words fail the first comparison, which ignores case and is cheap. */
    return name && (*word | ' ') == (*name | ' ') && strlen(name) == length &&
           strncasecmp(word, name, length) == 0;
}

static bool is_one_of(const char *word, const char *end, const char *const *names, size_t count)
{
    for (size_t i = 0; i < count && names[i]; i++)
        if (is_word(word, end, names[i]))
            return true;
    return false;
}

/* NULL if the word is neither a unit's symbol nor its name. */
static const struct unit *unit_named(const char *word, const char *end)
{
    for (const struct unit *unit = units; unit < units + COUNT_OF(units); unit++)
        if (is_word(word, end, unit->symbol) ||
            is_one_of(word, end, unit->names, COUNT_OF(unit->names)))
            return unit;
    return NULL;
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

bool is_utf16(const char *line, size_t length)
{
    return length >= 2 && (memchr(line, 0, 2) || memcmp(line, "\xff\xfe", 2) == 0 ||
                           memcmp(line, "\xfe\xff", 2) == 0);
}

/* The word's end, before the mark in "min." or "Dec,". "d:" is a label, and keeps its mark. */
static const char *end_of_name(const char *at, const char *end)
{
    const char *word_end = skip_word(at, end);
    return word_end - at > 2 && strchr(".,:;", word_end[-1]) ? word_end - 1 : word_end;
}

/* The unit that `text` starts with, or NULL. In "3 d" one letter is all the text, so it is text. */
static const struct unit *stray_unit(const char *text, const char *end)
{
    const char *name_end = end_of_name(text, end);
    return name_end - text < 2 && skip_blanks(name_end) >= end ? NULL : unit_named(text, name_end);
}

/* Whether `text` goes on with a delay in `first`, as after "1h" in "1h 30m" or "1h 30 min". */
static bool has_second_part(const struct unit *first, const char *text, const char *end)
{
    if (!isdigit((unsigned char)*text))
        return false;
    const char *name = skip_blanks(text + strspn(text, DIGITS "."));
    const char *next_part = name + strcspn(name, DIGITS " \t\n");
    const struct unit *second = unit_named(name, end_of_name(name, MIN(next_part, end)));
    return second && second->nanoseconds < first->nanoseconds;
}

/* How many bytes from `at` match `format`, or 0. */
static size_t match_date(const char *at, const char *end, const char *format)
{
    char start[32] = "";
    memcpy(start, at, MIN((size_t)(end - at), sizeof(start) - 1));
    const char *rest = strptime(start, format, &(struct tm){0});
    return rest ? (size_t)(rest - start) : 0;
}

/* Ten digits are from 2001 on. Each three more are a smaller unit. */
static bool starts_with_time_since_1970(const char *at)
{
    size_t digits = strspn(at, DIGITS);
    return *at == '1' && digits >= 10 && digits % 3 == 1 && !isalpha((unsigned char)at[digits]);
}

static bool has_time_of_day(const char *at, const char *end)
{
    for (const char *colon = at; (colon = memchr(colon + 1, ':', (size_t)(end - colon)));)
        if (isdigit((unsigned char)colon[-1]) && match_date(colon, end, ":%M:%S") == 6)
            return true;
    return false;
}

/* For a line that has no good delay: a date is a better reason than any other. */
static const char *date_or(const char *reason, const char *field, const char *end)
{
    if ((reason == no_delay || reason == unknown_unit) && has_time_of_day(field, end))
        reason = "this line has a time in it, but no delay first: " USE_REPLAY;
    field += strspn(field, "[(\"");
    if (!strstr(reason, USE_REPLAY) && starts_with_time_since_1970(field))
        return "a time since 1970 is not a delay such as 90s: " USE_REPLAY;
    for (size_t i = 0; i < COUNT_OF(date_formats); i++)
        if (match_date(field, end, date_formats[i]) > 0)
            return "a date or time of day is not a delay such as 90s: " USE_REPLAY;
    return reason;
}

/* "Dec" is a month, but "may" and "dec" are words unless a number follows. */
static bool starts_with_month(const char *text, const char *end)
{
    const char *name_end = end_of_name(text, end);
    return isalpha((unsigned char)*text) &&
           (isupper((unsigned char)*text) ||
            isdigit((unsigned char)*skip_blanks(skip_word(text, end)))) &&
           match_date(text, name_end, "%b") == (size_t)(name_end - text);
}

/* "20261225 x", "25 Dec x", "2026 Dec 25 x" and "5 pm x" all start with a number. */
static bool is_date(const char *field, long double number, const char *text, const char *end)
{
    size_t digits = strspn(field, DIGITS);
    for (size_t i = 0; i < COUNT_OF(numeric_dates); i++) {
        size_t length = numeric_dates[i].length;
        if (digits == numeric_dates[i].first_digits &&
            match_date(field, end, numeric_dates[i].format) == length &&
            !isalnum((unsigned char)field[length]))
            return true;
    }
    if (number < 1)
        return false;
    bool is_day_or_year = (number <= 31 || (number >= 1900 && number < 2100)) &&
                          skip_word(field, end) <= field + digits + 1;
    return (is_day_or_year && starts_with_month(text, end)) ||
           is_one_of(text, end_of_name(text, end), after_an_hour, COUNT_OF(after_an_hour));
}

/*
 * "475123 10:15:02 x" starts with a process, and "081109 203615 x" with a day. "5 10:15:02 x" is
 * a delay, unless it is padded to six columns as strace does.
 */
static bool is_before_a_time(const char *field, long double number, const char *text,
                             const char *end)
{
    static const char *const times[] = {"%H:%M:%S", "%Y-%m-%dT%R", "%Y-%m-%d %R", "%Y/%m/%d %R",
                                        "%b %d %T", "%d %b %T",    "%d %b %Y %T"};
    size_t digits = strspn(field, DIGITS);
    if (number < 1 || !isblank((unsigned char)field[digits]) || (digits < 3 && text != field + 6))
        return false;
    if (digits == 6 && strspn(text, DIGITS) == 6 && match_date(text, end, "%H%M%S") == 6)
        return true;
    if (starts_with_time_since_1970(text) && text[10] == '.')
        return true;
    if (!memchr(text, ':', (size_t)(end - text)))
        return false;
    text += *text == '[';
    for (size_t i = 0; i < COUNT_OF(times); i++)
        if (match_date(text, end, times[i]) > 0)
            return true;
    return false;
}

/* Why a number with no unit may not be the seconds that it would be read as, or NULL. */
static const char *doubt_about(const char *field, long double number, const char *text,
                               const char *end)
{
    if (number >= LEAST_TIMESTAMP)
        return "this looks like a time since 1970: " OR_ADD_A_UNIT;
    if (is_date(field, number, text, end))
        return "this looks like a date or time of day: " OR_ADD_A_UNIT;
    if (is_before_a_time(field, number, text, end))
        return "this looks like a process or a date, and then a time of day: " OR_ADD_A_UNIT;
    if (stray_unit(text, end))
        return "ambiguous unit: join ns, us, ms, s, m, h or d to the number, as in 10ms or 14d";
    return NULL;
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
    size_t decimal = strspn(field, DIGITS ".eE+-");
    char *suffix = NULL;
    long double number = decimal > 0 ? strtold(field, &suffix) : 0;
    if (decimal == 0 || suffix == field || suffix > field + decimal)
        return bad(no_delay);
    if (number < 0)
        return bad("delay is negative");
    if (*suffix == ',')
        return bad("comma in the delay: write 0.5 or 1000, then a space and the text");
    int64_t scale = DELAYQ_SEC(1);
    if (suffix == field_end) {
        const char *doubt = doubt_about(field, number, text, end);
        if (doubt)
            return bad(doubt);
    } else {
        const struct unit *unit = unit_named(suffix, field_end);
        if (!unit || !is_word(suffix, field_end, unit->symbol))
            return bad(unknown_unit);
        if (has_second_part(unit, text, end))
            return bad("delay in two units: use one, as in 90m, or plain seconds if the second "
                       "part is text");
        scale = unit->nanoseconds;
    }
    long double delay = roundl(number * (long double)scale);
    if (delay >= (long double)DELAYQ_NEVER)
        return bad("delay is longer than 292 years");
    return (struct parsed){.text = text, .length = (size_t)(end - text), .delay = (int64_t)delay};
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
    if (is_utf16(line, (size_t)(end - line)))
        return bad(LINE_IS_UTF16);
    const char *field = skip_blanks(line);
    if (field == end || *field == '#')
        return (struct parsed){0};
    struct parsed parsed = parse_fields(field, end);
    return parsed.error ? bad(date_or(parsed.error, field, end)) : parsed;
}
