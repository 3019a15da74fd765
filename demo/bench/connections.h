/*
 * The application's object for each item. It holds the peer's timer, or delayq's id, and every
 * operation and handler writes to it. A peer defines TIMER as that type, and then includes this.
 * With BARE_TIMERS there is only the timer, and nothing is written.
 */
#ifndef BENCH_CONNECTIONS_H
#define BENCH_CONNECTIONS_H

#include "bench.h"

#include <string.h>

#define CACHE_LINE 64

struct connection {
#ifdef BARE_TIMERS
    TIMER timer;
#else
    uint64_t uses;
    TIMER timer;
    char rest[192 - sizeof(uint64_t) - sizeof(TIMER)];
#endif
};

static struct connection *connections;

static inline void open_connections(int count)
{
    size_t size = (size_t)count * sizeof(*connections);
    void *block;
    MUST(posix_memalign(&block, CACHE_LINE, size) == 0);
    connections = memset(block, 0, size);
}

static inline TIMER *timer_of(int item)
{
    return &connections[item].timer;
}

static inline struct connection *connection_of(void *timer)
{
    return (struct connection *)((char *)timer - offsetof(struct connection, timer));
}

static inline void use(struct connection *connection)
{
#ifdef BARE_TIMERS
    (void)connection;
#else
    connection->uses++;
#endif
}

#endif
