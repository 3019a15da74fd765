/* The peers of threads.c. Those that are thread-safe have a consumer waiting in another thread. */
#ifndef BENCH_THREADS_H
#define BENCH_THREADS_H

#include <stdint.h>

#define MOST_THREADS 2

/* Each timer is in a connection, to which each of these calls and each expiry writes. */
struct peer {
    void (*open)(int timers, int threads);   /* Each thread uses an equal stretch of the timers. */
    void (*start)(int timer, int64_t delay); /* It is not pending. */
    void (*restart)(int timer, int64_t delay); /* It may be. */
    void (*stop)(int timer);
    void (*turn)(void); /* Only for a peer with no lock: fires what is due. */
};

extern const struct peer timers_with_runner, timers_with_epoll, items_with_taker, items_with_pool,
    with_libevent, with_asio, with_libev, with_wheel;

/* Consumers call this with the number of a timer that fires. */
void on_fired(int timer);

#endif
