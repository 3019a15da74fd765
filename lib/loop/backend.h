/*
 * What the loop needs of io_uring or epoll: level-triggered watches. A backend shares no state
 * with the loop, and a call that fails changes nothing.
 */
#ifndef DQ_BACKEND_H
#define DQ_BACKEND_H

#include <delayq/loop.h>
#include <limits.h>
#include <stdbool.h>

/* What epoll_wait can be asked for: 24 days. */
#define LONGEST_WAIT DELAYQ_MS(INT_MAX)

/* Names one watch, though descriptor numbers are reused: a generation, then the number. Never 0. */
typedef uint64_t watch_tag;

static inline int dq_tag_fd(watch_tag tag)
{
    return (int)(uint32_t)tag;
}

/* The poll(2) bits that a watch hears of when it asks for `events`. */
static inline uint32_t dq_with_errors(uint32_t events)
{
    return events | POLLHUP | POLLERR;
}

/* What a wait found. The watch may since have changed or ended. */
struct hint {
    watch_tag tag;
    uint32_t events;
};

struct backend {
    enum delayq_backend kind;
    /* A `blocking` descriptor must get no false hint, as its callback would hang. */
    int (*add)(struct backend *backend, watch_tag tag, uint32_t events, bool blocking);
    int (*change)(struct backend *backend, watch_tag tag, uint32_t events);
    int (*remove)(struct backend *backend, watch_tag tag);
    /*
     * Returns how many hints it found, at most one for each watch, or -EINTR if a signal came. It
     * may find none before `timeout`, which is at most LONGEST_WAIT, or is DELAYQ_NEVER.
     */
    int (*wait)(struct backend *backend, int64_t timeout);
    /* One of the last wait's hints. The calls above it leave them in place. */
    struct hint (*hint)(const struct backend *backend, int index);
    /* A child of fork, which has `inherited` it, must leave its parent's watches alone. */
    void (*close)(struct backend *backend, bool inherited);
};

int dq_epoll_open(struct backend **backend);
int dq_uring_open(struct backend **backend);

#endif
