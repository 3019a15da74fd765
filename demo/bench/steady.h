/* One cell of the steady-state benchmark, and the peers that can run it. */
#ifndef BENCH_STEADY_H
#define BENCH_STEADY_H

#include "bench.h"

enum pattern {
    FIXED,
    IDLE,
    JITTERED
};

struct steady_cell {
    enum pattern pattern;
    int size;
    uint32_t flags;
    bool by_delay; /* Each call reads the clock. */
};

struct outcome {
    double cost;     /* Nanoseconds of CPU time for an expiry or a postponement. */
    uint64_t digest; /* Of which items expired in which turn. */
};

/* Microseconds on the clock that every peer reads. */
extern int64_t virtual_time;

struct outcome steady_delayq(const struct steady_cell *cell);
struct outcome steady_libev(const struct steady_cell *cell);
struct outcome steady_libevent(const struct steady_cell *cell);

#endif
