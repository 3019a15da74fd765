/*
 * The cost workloads. Each peer includes this after connections.h, and after defining start, stop,
 * postpone, pop and drain, so that no indirect call blurs the ratios.
 */
#ifndef BENCH_WORKLOADS_H
#define BENCH_WORKLOADS_H

#include "../../tests/support/random.h"
#include "cost.h"

struct position {
    uint64_t seed;
    int64_t now;
    int oldest;
};

/*
 * By percentile: cluster 4 of stat/2020Mar.md in https://github.com/twitter/cache-trace.
 * A table, so that choosing costs no mispredicted branch.
 */
static int64_t lifetimes[100];

static void fill_lifetimes(void)
{
    static const int shares[][2] = {{39, 60},  {24, 300},  {13, 3600},
                                    {12, 600}, {9, 14400}, {3, 86400}};
    for (int i = 0, filled = 0; i < COUNT_OF(shares); i++)
        for (int percent = 0; percent < shares[i][0]; percent++)
            lifetimes[filled++] = DELAYQ_SEC(shares[i][1]);
}

ALWAYS_INLINE int64_t next_deadline(enum workload workload, struct position *at)
{
    static const int64_t few[] = {DELAYQ_SEC(5), DELAYQ_SEC(20), DELAYQ_SEC(60)};
    at->now += DELAYQ_US(1);
    if (workload == FEW_TIMEOUTS)
        return at->now + few[random_below(&at->seed, 3)];
    if (workload == RANDOM_TIMEOUTS)
        return at->now + DELAYQ_SEC(5) + INT64_C(10) * random_below(&at->seed, 4000000000U);
    if (workload == CACHE)
        return at->now + lifetimes[random_below(&at->seed, 100)];
    return at->now + DELAYQ_SEC(20);
}

ALWAYS_INLINE void churn(enum workload workload, int size, int operations, struct position *from)
{
    struct position at = *from;
    for (int done = 0; done < operations; done++) {
        int item = at.oldest;
        if (workload == CANCEL_OLDEST)
            at.oldest = item + 1 == size ? 0 : item + 1;
        else
            item = (int)random_below(&at.seed, (uint32_t)size);
        use(&connections[item]);
        if (workload == POSTPONE) {
            postpone(item, next_deadline(workload, &at));
        } else {
            stop(item);
            start(item, next_deadline(workload, &at));
        }
    }
    *from = at;
}

ALWAYS_INLINE double time_churn(enum workload workload, const struct cell *cell)
{
    struct position at = {.seed = 1};
    for (int item = 0; item < cell->size; item++)
        start(item, next_deadline(workload, &at));
    churn(workload, cell->size, cell->size, &at);
    int64_t begin = read_clock(CLOCK_THREAD_CPUTIME_ID);
    churn(workload, cell->size, cell->operations, &at);
    return (double)(read_clock(CLOCK_THREAD_CPUTIME_ID) - begin) / cell->operations;
}

ALWAYS_INLINE void fill_and_empty(enum workload workload, int size, struct position *at)
{
    int64_t gap = PAST / size;
    for (int item = 0; item < size; item++) {
        use(&connections[item]);
        if (workload == EXPIRE)
            start(item, INT64_C(-2) * random_below(&at->seed, UINT32_MAX) - gap);
        else if (workload == EQUAL)
            start(item, -DELAYQ_SEC(1));
        else if (workload == DESCENDING)
            start(item, -gap * (item + 1));
        else /* It falls from round to round too, or a lazy timer would stay early enough. */
            start(item, DELAYQ_SEC(3600) + (at->now -= gap));
    }
    if (workload != DESCENDING_FUTURE)
        MUST(drain() == size);
    for (int item = 0; workload == DESCENDING_FUTURE && item < size; item++) {
        use(&connections[item]);
        stop(item);
    }
}

ALWAYS_INLINE double time_rounds(enum workload workload, const struct cell *cell)
{
    struct position at = {.seed = 1};
    int done = 0;
    fill_and_empty(workload, cell->size, &at);
    int64_t begin = read_clock(CLOCK_THREAD_CPUTIME_ID);
    for (; done < cell->operations; done += cell->size)
        fill_and_empty(workload, cell->size, &at);
    return (double)(read_clock(CLOCK_THREAD_CPUTIME_ID) - begin) / done;
}

static double time_hold(const struct cell *cell)
{
    const struct hold_step *step = cell->hold;
    for (; step < cell->hold + cell->size; step++)
        start(step->item, step->deadline);
    int64_t begin = read_clock(CLOCK_THREAD_CPUTIME_ID);
    for (int i = 0; i < cell->operations; i++, step++) {
        pop(step->item);
        use(&connections[step->item]);
        start(step->item, step->deadline);
    }
    return (double)(read_clock(CLOCK_THREAD_CPUTIME_ID) - begin) / cell->operations;
}

static double time_cell(const struct cell *cell)
{
#define CASE(workload, timer)                                                                      \
    case workload:                                                                                 \
        return timer(workload, cell)
    fill_lifetimes();
    switch (cell->workload) {
        CASE(CANCEL_RANDOM, time_churn);
        CASE(CANCEL_OLDEST, time_churn);
        CASE(POSTPONE, time_churn);
        CASE(FEW_TIMEOUTS, time_churn);
        CASE(RANDOM_TIMEOUTS, time_churn);
        CASE(CACHE, time_churn);
        CASE(EXPIRE, time_rounds);
        CASE(DESCENDING, time_rounds);
        CASE(EQUAL, time_rounds);
        CASE(DESCENDING_FUTURE, time_rounds);
    default:
        return time_hold(cell);
    }
}

#endif
