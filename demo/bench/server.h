/* The echo servers of the whole-server benchmark. */
#ifndef BENCH_SERVER_H
#define BENCH_SERVER_H

#include "bench.h"

#define CONNECTIONS 5000
#define MESSAGE_SIZE 64
#define IDLE_TIME DELAYQ_SEC(30)

/* A message's first byte. It lets one server be timed with and without its timeouts, in turn. */
enum kind {
    BARE,
    POSTPONING,
    LAST
};

enum timeouts {
    BY_DELAY,
    BY_CACHED_TIME,
    BY_KERNEL, /* A timerfd for each connection on epoll, and linked timeouts on a ring. */
};

struct connection {
    int fd;
    int timerfd;
    delayq_id timeout;
    bool sending;
    char message[MESSAGE_SIZE];
};

struct server {
    struct connection *connections;
    int open;
    enum timeouts timeouts;
    delayq *queue; /* It has an item for each connection, or is NULL. */
    int64_t now;   /* 0 until this turn has read the clock. */
};

/* Each returns once no connection is open. */
void serve_on_epoll(struct server *server);
void serve_on_ring(struct server *server);
void serve_on_epoll_loop(struct server *server);
void serve_on_uring_loop(struct server *server);

/* No connection is idle for long enough. */
static inline void on_timeout(const struct delayq_item *item, void *arg)
{
    (void)item, (void)arg;
    errx(EXIT_FAILURE, "a connection timed out");
}

static inline bool needs_timeout(const struct server *server, const struct connection *connection,
                                 enum timeouts way)
{
    return server->timeouts == way && connection->message[0] == POSTPONING;
}

static inline void postpone(struct server *server, const struct connection *connection)
{
    delayq *queue = server->queue;
    if (needs_timeout(server, connection, BY_DELAY))
        MUST(delayq_reschedule(queue, connection->timeout, IDLE_TIME) == 0);
    if (needs_timeout(server, connection, BY_CACHED_TIME)) {
        if (!server->now)
            server->now = delayq_now(queue);
        MUST(delayq_reschedule_at(queue, connection->timeout, server->now + IDLE_TIME) == 0);
    }
}

static inline void answer_queue(struct server *server)
{
    MUST(delayq_dispatch(server->queue, 1024, on_timeout, NULL) == 0);
}

#endif
