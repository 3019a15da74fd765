/*
 * What the loop needs of io_uring or epoll: level-triggered watches. A backend shares no state
 * with the loop, and a call that fails changes nothing.
 *
 * The program may close a descriptor at any time, and another file may get its number. A backend
 * that finds a watched descriptor closed ends that watch.
 */
#ifndef DQ_BACKEND_H
#define DQ_BACKEND_H

#include <delayq/loop.h>
#include <limits.h>
#include <stdbool.h>

/* What epoll_wait can be asked for: 24 days. */
#define LONGEST_WAIT DELAYQ_MS(INT_MAX)

/* Names one request to watch a file: a serial number, then the descriptor. Never 0. */
typedef uint64_t watch_tag;

static inline watch_tag dq_next_tag(uint32_t *serial, int fd)
{
    *serial = *serial % UINT32_MAX + 1;
    return (watch_tag)*serial << 32 | (uint32_t)fd;
}

static inline int dq_tag_fd(watch_tag tag)
{
    return (int)(uint32_t)tag;
}

struct backend {
    enum delayq_backend kind;
    /* Adds or replaces. A `blocking` descriptor is never falsely ready, or its read would hang. */
    int (*watch)(struct backend *backend, int fd, uint32_t events, bool blocking);
    int (*unwatch)(struct backend *backend, int fd);
    /*
     * Returns how many descriptors it found, or -EINTR if a signal came. It may find none before
     * `timeout`, which is at most LONGEST_WAIT, or is DELAYQ_NEVER. It is a cancellation point.
     */
    int (*wait)(struct backend *backend, int64_t timeout);
    /* One of those. `revents` is 0 if its watch has since ended, or is now of another file. */
    struct pollfd (*found)(struct backend *backend, int index);
    /* A child of fork, which has `inherited` it, must leave its parent's watches alone. */
    void (*close)(struct backend *backend, bool inherited);
    /*
     * A wait finds all that was ready when it began. If this is set, the last one also found all
     * that became ready before something that it found.
     */
    bool found_in_order;
};

int dq_epoll_open(struct backend **backend);
int dq_uring_open(struct backend **backend);

#endif
