/*
 * Linked into echo_uring: makes any kernel count its ring against RLIMIT_MEMLOCK, as 6.18 does.
 * With $TINY_RING, it also makes the ring so small that completions overflow.
 */
#include <liburing.h>
#include <stdlib.h>
#include <sys/resource.h>

int __real_io_uring_queue_init_params(unsigned entries, struct io_uring *ring,
                                      struct io_uring_params *params);

int __wrap_io_uring_queue_init_params(unsigned entries, struct io_uring *ring,
                                      struct io_uring_params *params)
{
    if (getenv("TINY_RING"))
        entries = params->cq_entries = 32;
    struct rlimit limit;
    size_t bytes = entries * (sizeof(struct io_uring_sqe) + sizeof(unsigned)) +
                   params->cq_entries * sizeof(struct io_uring_cqe);
    if (getrlimit(RLIMIT_MEMLOCK, &limit) < 0 || bytes > limit.rlim_cur)
        return -ENOMEM;
    return __real_io_uring_queue_init_params(entries, ring, params);
}
