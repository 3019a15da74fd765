/* Checks the FORMAT of --replay, and works out which parts of a time it leaves unsaid. */
#ifndef DELAYCAT_FORMAT_H
#define DELAYCAT_FORMAT_H

#include <stdint.h>

#define FORMAT_LIMIT 200
#define DAY_SECONDS INT64_C(86400)
#define WEEK_SECONDS (7 * DAY_SECONDS)
#define LEAP_YEAR_SECONDS (366 * DAY_SECONDS)

struct format {
    /* FORMAT with one field to a conversion, and no flags. "%c" grows most: tenfold. */
    char steps[10 * FORMAT_LIMIT + 1];
    int64_t period;   /* After how many seconds its times repeat, or 0 if they never do. */
    int64_t leap_day; /* When in the period the day that most years lack begins, or 0. */
};

/* Why `text` is no FORMAT, or NULL. */
const char *format_compile(struct format *format, const char *text);

#endif
