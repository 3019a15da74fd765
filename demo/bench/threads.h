/* The thread-safe peers that are called from C. Each has a consumer waiting in another thread. */
#ifndef BENCH_THREADS_H
#define BENCH_THREADS_H

#include "bench.h"

#define MOST_THREADS 2

/* A set of timers belongs to one calling thread. */
struct peer {
    void *(*open)(int timers);
    void (*start)(void *set, int timer, int64_t delay);
    void (*stop)(void *set, int timer);
};

extern const struct peer with_taker, with_epoll, with_pool, with_libevent;

/* Consumers call this with the number of a timer that fires. */
void on_fired(int timer);

#endif
