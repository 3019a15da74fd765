/* An io_uring that holds multishot polls, on any kernel from 5.13 and any liburing from 2.1. */
#include "../platform.h"

#include "backend.h"

#if DELAYQ_URING
#include "ring.h"

#define SUBMISSIONS 256
/* Completions are never dropped, waits take a timeout, and, as of Linux 5.13, polls can repeat. */
#define NEEDED_FEATURES (IORING_FEAT_NODROP | IORING_FEAT_EXT_ARG | IORING_FEAT_RSRC_TAGS)
/* No watch has this tag. */
#define NO_TAG 0

/*
 * A completion waits for the thread's next system call, rather than interrupting its processor,
 * and a flag tells liburing to make one. This needs Linux 5.19 and liburing 2.2.
 */
#ifdef IORING_SETUP_TASKRUN_FLAG
#define NO_INTERRUPTS (IORING_SETUP_COOP_TASKRUN | IORING_SETUP_TASKRUN_FLAG)
#else
#define NO_INTERRUPTS 0
#endif

static int set_up(struct io_uring *ring, unsigned completions, unsigned flags)
{
    struct io_uring_params parameters = {.cq_entries = completions,
                                         .flags = IORING_SETUP_CQSIZE | flags};
    return io_uring_queue_init_params(SUBMISSIONS, ring, &parameters);
}

/* A seccomp filter may allow io_uring_setup and refuse io_uring_enter. */
static int try_out(struct io_uring *ring)
{
    if ((ring->features & NEEDED_FEATURES) != NEEDED_FEATURES)
        return -ENOSYS;
    /* An empty ring has room for this, and it finds nothing to cancel. */
    dq_ring_cancel(ring, NO_TAG);
    int result = io_uring_submit(ring);
    return result < 0 ? result : 0;
}

int dq_ring_open(struct io_uring *ring, unsigned completions)
{
    int error = set_up(ring, completions, NO_INTERRUPTS);
    if (error == -EINVAL)
        error = set_up(ring, completions, 0);
    if (error < 0)
        return error;
    error = try_out(ring);
    if (error < 0)
        io_uring_queue_exit(ring);
    return error;
}

static int get_entry(struct io_uring *ring, struct io_uring_sqe **entry)
{
    *entry = io_uring_get_sqe(ring);
    if (*entry)
        return 0;
    int submitted = io_uring_submit(ring);
    if (submitted < 0)
        return submitted;
    *entry = io_uring_get_sqe(ring);
    return *entry ? 0 : -EAGAIN;
}

int dq_ring_poll(struct io_uring *ring, watch_tag tag, uint32_t events)
{
    struct io_uring_sqe *entry;
    int error = get_entry(ring, &entry);
    if (error < 0)
        return error;
    io_uring_prep_poll_multishot(entry, dq_tag_fd(tag), events);
    entry->user_data = tag;
    return 0;
}

int dq_ring_cancel(struct io_uring *ring, watch_tag tag)
{
    struct io_uring_sqe *entry;
    int error = get_entry(ring, &entry);
    if (error < 0)
        return error;
    /*
     * Not POLL_REMOVE, which gives up if the poll is just being woken. By hand, as liburing 2.1's
     * helpers take tags as pointers, which may be too narrow.
     */
    io_uring_prep_rw(IORING_OP_ASYNC_CANCEL, entry, -1, NULL, 0, 0);
    entry->addr = tag;
    entry->user_data = NO_TAG;
    return 0;
}

/* EBUSY asks for completions to be reaped, which every turn does. */
static int unless_transient(int result)
{
    return result >= 0 || result == -EBUSY || result == -EINTR ? 0 : result;
}

int dq_ring_submit(struct io_uring *ring)
{
    return io_uring_sq_ready(ring) > 0 ? unless_transient(io_uring_submit(ring)) : 0;
}

int dq_ring_sleep(struct io_uring *ring, int64_t timeout)
{
    /* A poll that is still queued could not end the sleep. */
    if (io_uring_sq_ready(ring) > 0)
        return 0;
    struct __kernel_timespec span = {timeout / DELAYQ_SEC(1), timeout % DELAYQ_SEC(1)};
    struct io_uring_cqe *first;
    int result = io_uring_wait_cqe_timeout(ring, &first, timeout == DELAYQ_NEVER ? NULL : &span);
    return result == -ETIME || result == -EBUSY ? 0 : result;
}

static bool has_overflowed(const struct io_uring *ring)
{
    return IO_URING_READ_ONCE(*ring->sq.kflags) & IORING_SQ_CQ_OVERFLOW;
}

int dq_ring_reap(struct io_uring *ring,
                 int (*complete)(const struct io_uring_cqe *completion, void *arg), void *arg)
{
    /*
     * A peek at an empty ring fetches what the kernel has held back. Only an overflow gets a
     * second such peek, as a busy descriptor could have news for every one.
     */
    bool fetched = false;
    while (io_uring_cq_ready(ring) > 0 || !fetched || has_overflowed(ring)) {
        fetched |= io_uring_cq_ready(ring) == 0;
        struct io_uring_cqe *completion;
        int error = io_uring_peek_cqe(ring, &completion);
        if (error < 0)
            return error == -EAGAIN ? 0 : unless_transient(error);
        error = completion->user_data == NO_TAG ? 0 : complete(completion, arg);
        io_uring_cqe_seen(ring, completion);
        if (error < 0)
            return error;
    }
    return 0;
}

#endif
