/* Counts how late lines were, in the same memory however many there are. */
#ifndef DELAYCAT_LATENESS_H
#define DELAYCAT_LATENESS_H

#include <stdint.h>

/* A time is counted by its first four digits, in a row for each power of ten from 100 ns up. */
#define LATENESS_ROWS 14
#define LATENESS_COLUMNS 10000

/* Zero it first. Times are nanoseconds. */
struct lateness {
    uint64_t lines;
    uint64_t early;
    int64_t max;
    uint64_t counts[LATENESS_ROWS][LATENESS_COLUMNS];
};

void lateness_add(struct lateness *lateness, int64_t time);

/* How many lines were under `time`: exact if it is a round number. */
uint64_t lateness_count_below(const struct lateness *lateness, int64_t time);

/* Rounded up to the end of its column, but never above the maximum. Needs a line. */
int64_t lateness_percentile(const struct lateness *lateness, uint64_t percent);

#endif
