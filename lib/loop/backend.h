/* What the loop needs of io_uring or epoll: level-triggered watches. A failure changes nothing. */
#ifndef DQ_BACKEND_H
#define DQ_BACKEND_H

#include "watches.h"

#include <limits.h>
#include <unistd.h>

/* What epoll_wait can be asked for: 24 days. */
#define LONGEST_WAIT DELAYQ_MS(INT_MAX)

struct backend {
    enum delayq_backend kind;
    pid_t creator;
    int (*add)(struct backend *backend, struct watch *watch);
    /* The watch has new events, and keeps its tag. */
    int (*change)(struct backend *backend, const struct watch *watch);
    int (*remove)(struct backend *backend, const struct watch *watch);
    /*
     * Replaces the hints, and returns 0 if the time ran out or a signal came, else more. `timeout`
     * is at most LONGEST_WAIT, or is DELAYQ_NEVER.
     */
    int (*wait)(struct backend *backend, struct watches *watches, int64_t timeout);
    void (*close)(struct backend *backend, const struct watches *watches);
};

/* Whether this is a child of fork, which shares every descriptor with its parent's loop. */
static inline bool dq_is_inherited(const struct backend *backend)
{
    return backend->creator != getpid();
}

int dq_epoll_open(struct backend **backend);
int dq_uring_open(struct backend **backend);

#endif
