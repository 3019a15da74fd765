/* An io_uring that holds multishot polls, each named by a watch's tag. */
#ifndef DQ_RING_H
#define DQ_RING_H

#include "backend.h"

#if !__has_include(<liburing.h>)
#error "liburing is missing: install it, or do without io_uring by -DDELAYQ_URING=0 (make URING=0)"
#endif
#include <liburing.h>

/* Fails, with the kernel's error or -ENOSYS, unless the ring can be used as well as made. */
int dq_ring_open(struct io_uring *ring, unsigned completions);

/* These two only queue a request, for dq_ring_submit. */
int dq_ring_poll(struct io_uring *ring, watch_tag tag, uint32_t events);
int dq_ring_cancel(struct io_uring *ring, watch_tag tag);

/* Requests that the kernel does not take stay queued. */
int dq_ring_submit(struct io_uring *ring);

/* Sleeps until there may be a completion, or for `timeout`. Fails with -EINTR if a signal came. */
int dq_ring_sleep(struct io_uring *ring, int64_t timeout);

/*
 * Passes each completion so far to `complete`, and stops at the first error. A cancellation's own
 * completion is left out. A cancelled poll has one, without IORING_CQE_F_MORE.
 */
int dq_ring_reap(struct io_uring *ring,
                 int (*complete)(const struct io_uring_cqe *completion, void *arg), void *arg);

#endif
