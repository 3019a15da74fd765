/* For tests that run on both of the loop's backends. */
#ifndef TESTS_LOOP_H
#define TESTS_LOOP_H

#include "check.h"

#include <delayq/loop.h>
#include <sys/resource.h>

#if DELAYQ_URING
#include <liburing.h>
#endif

#define TEST_BACKENDS(name) TEST_TWICE(name, on_io_uring, on_epoll)

/* Asks the kernel itself, so that a fault in the backend cannot get its tests skipped. */
static inline bool kernel_has_io_uring(void)
{
#if DELAYQ_URING
    struct io_uring ring;
    if (io_uring_queue_init(1, &ring, 0) < 0)
        return false;
    io_uring_prep_nop(io_uring_get_sqe(&ring));
    bool works = (ring.features & IORING_FEAT_RSRC_TAGS) && io_uring_submit(&ring) == 1;
    io_uring_queue_exit(&ring);
    return works;
#else
    return false;
#endif
}

/* A loop around `queue` on the test's backend. Skips the test where that is forbidden. */
static inline delayq_loop *make_loop(delayq_item_fn *on_due, void *arg)
{
    delayq_loop *loop = NULL;
    int error = delayq_loop_create(&loop, queue, (enum delayq_backend)variant, on_due, arg);
    if (variant == DELAYQ_BACKEND_URING && error < 0 && !kernel_has_io_uring())
        skip_because("io_uring is not available");
    assert_ok(error);
    return loop;
}

/* Skips the test where its backend is forbidden. */
static inline void require_backend(void)
{
    delayq_loop_destroy(make_loop(ignore_item, NULL));
}

/* Steps until a callback runs: the kernel interrupts a thread once for each ring that it closed. */
static inline int step_for(delayq_loop *loop, int64_t timeout)
{
    int ran = 0;
    for (int64_t end = monotonic() + timeout; ran == 0 && timeout > 0; timeout = end - monotonic())
        ran = delayq_loop_step(loop, timeout);
    return ran;
}

static inline long times_asleep(void)
{
    struct rusage usage;
    getrusage(RUSAGE_THREAD, &usage);
    return usage.ru_nvcsw;
}

/* A loop that is woken for nothing also runs no callback, but spins until its timeout. */
static inline bool sleeps(delayq_loop *loop)
{
    long before = times_asleep();
    for (int turn = 0; turn < 100 && step_for(loop, DELAYQ_MS(5)) == 0; turn++)
        if (times_asleep() > before)
            return true;
    return false;
}

static inline void count_call(int fd, uint32_t events, void *calls)
{
    assert_true(fd >= 0 && events != 0);
    ++*(int *)calls;
}

#endif
