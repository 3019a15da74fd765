/* Checks the FORMAT of --replay, and works out which parts of a time it leaves unsaid. */
#include "format.h"

#include <limits.h>
#include <stdbool.h>
#include <string.h>

#define FIELDS "%abCdgGHIjmMpsSuUVwWyYzZ"
#define FLAGS "-_^#:0123456789EO"

/* The conversions that stand for others, in the C locale. */
static const char *const expansions[UCHAR_MAX + 1] = {
    ['A'] = "%a",          ['B'] = "%b",       ['c'] = "%a %b %d %H:%M:%S %Y",
    ['D'] = "%m/%d/%y",    ['e'] = "%d",       ['F'] = "%Y-%m-%d",
    ['h'] = "%b",          ['k'] = "%H",       ['l'] = "%I",
    ['n'] = " ",           ['P'] = "%p",       ['R'] = "%H:%M",
    ['r'] = "%I:%M:%S %p", ['t'] = " ",        ['T'] = "%H:%M:%S",
    ['x'] = "%m/%d/%y",    ['X'] = "%H:%M:%S",
};

static bool has(const struct format *format, const char *fields)
{
    for (const char *step = format->steps; (step = strchr(step, '%')); step += 2)
        if (strchr(fields, step[1]))
            return true;
    return false;
}

static const char *find_period(struct format *format)
{
    static const struct {
        const char *fields;
        int64_t period;
        int64_t leap_day;
    } largest[] = {
        {"j", LEAP_YEAR_SECONDS, 365 * DAY_SECONDS},
        {"d", LEAP_YEAR_SECONDS, (31 + 28) * DAY_SECONDS},
        {"auw", WEEK_SECONDS, 0},
        {"Hp", DAY_SECONDS, 0},
        {"I", DAY_SECONDS / 2, 0},
        {"M", 3600, 0},
        {"S", 60, 0},
    };
    if (has(format, "s") || (has(format, "yY") && has(format, "j")))
        return NULL;
    if (has(format, "d") && !has(format, "bm"))
        return "it has a day but no month: add %m or %b, or leave the day out";
    if (has(format, "yY") && has(format, "d"))
        return NULL;
    for (size_t i = 0; i < sizeof(largest) / sizeof(*largest); i++) {
        if (has(format, largest[i].fields)) {
            format->period = largest[i].period;
            format->leap_day = largest[i].leap_day;
            return NULL;
        }
    }
    return "it has no time in it: write one as for strptime(3), such as '%b %d %T'";
}

const char *format_compile(struct format *format, const char *text)
{
    if (strlen(text) > FORMAT_LIMIT)
        return "it is longer than 200 bytes";
    *format = (struct format){0};
    for (char *step = format->steps; *text; text++) {
        if (*text != '%') {
            *step++ = *text;
            continue;
        }
        text += 1 + strspn(text + 1, FLAGS);
        const char *expansion = expansions[(unsigned char)*text];
        if (expansion)
            step = stpcpy(step, expansion);
        else if (*text && strchr(FIELDS, *text))
            step = stpcpy(step, (char[]){'%', *text, '\0'});
        else if (*text && strchr("fLN", *text))
            return "leave out the fraction and its point or comma, as %S, %T and %s read them";
        else
            return "it has a conversion that strptime(3) does not know";
    }
    return find_period(format);
}
