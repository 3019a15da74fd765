/* What the benchmark's programs share. Each prints "name value" lines for report.py. */
#ifndef BENCH_H
#define BENCH_H

#include <delayq.h>
#include <err.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

#define COUNT_OF(array) ((int)(sizeof(array) / sizeof(*(array))))
#define MUST(condition) ((condition) ? (void)0 : errx(EXIT_FAILURE, "failed: %s", #condition))

static inline int64_t read_clock(clockid_t clock)
{
    struct timespec now;
    clock_gettime(clock, &now);
    return DELAYQ_SEC(now.tv_sec) + now.tv_nsec;
}

static inline void *allocate(int count, size_t size)
{
    void *block = calloc((size_t)count, size);
    MUST(block);
    return block;
}

static inline int number_in(const char *text)
{
    char *end;
    long number = strtol(text, &end, 10);
    MUST(!*end && number > 0 && number <= 100000000);
    return (int)number;
}

#endif
