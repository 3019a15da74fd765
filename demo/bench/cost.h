/* One cell of the cost benchmark, and the peers that can run it. */
#ifndef BENCH_COST_H
#define BENCH_COST_H

#include "bench.h"

/* Deadlines are nanoseconds from the start of a run, and no further back than this. */
#define PAST DELAYQ_SEC(10)

enum workload {
    CANCEL_RANDOM,
    CANCEL_OLDEST,
    POSTPONE,
    FEW_TIMEOUTS,
    RANDOM_TIMEOUTS,
    EXPIRE,
    HOLD,
    DESCENDING,
    EQUAL,
    CACHE,
    DESCENDING_FUTURE,
};

struct hold_step {
    int item;
    int64_t deadline;
};

struct cell {
    enum workload workload;
    int size;
    int operations;
    /* `size` first offers, then one step for each operation: peers cannot be asked for the head. */
    const struct hold_step *hold;
    uint32_t flags;
    bool by_delay; /* Each call reads the clock. */
};

/* Each returns nanoseconds of CPU time for one operation. */
double run_delayq(const struct cell *cell);
double run_wheel(const struct cell *cell);
double run_libev(const struct cell *cell);
double run_libuv(const struct cell *cell);

#endif
