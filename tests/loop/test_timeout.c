/* The timeout of delayq_loop_step, on both backends. */
#include "support/loop.h"

#include <sys/epoll.h>
#include <sys/timerfd.h>

#define CENTURY DELAYQ_SEC(INT64_C(100) * 365 * 86400)

static int empty_wakeups_left;

static bool wakes_for_nothing(void)
{
    if (empty_wakeups_left == 0)
        return false;
    empty_wakeups_left--;
    sleep_for(DELAYQ_MS(1));
    return true;
}

int __real_epoll_wait(int fd, struct epoll_event *events, int most, int timeout);
int __wrap_epoll_wait(int fd, struct epoll_event *events, int most, int timeout)
{
    return wakes_for_nothing() ? 0 : __real_epoll_wait(fd, events, most, timeout);
}

#if DELAYQ_URING
int __real_io_uring_wait_cqe_timeout(void *ring, void *first, void *timeout);
int __wrap_io_uring_wait_cqe_timeout(void *ring, void *first, void *timeout)
{
    return wakes_for_nothing() ? 0 : __real_io_uring_wait_cqe_timeout(ring, first, timeout);
}
#endif

/* As on a 32-bit system whose kernel or sandbox lacks the calls with 64-bit time. */
int __real_timerfd_settime(int fd, int flags, const struct itimerspec *to, struct itimerspec *old);
int __wrap_timerfd_settime(int fd, int flags, const struct itimerspec *to, struct itimerspec *old)
{
    if (to->it_value.tv_sec == (int32_t)to->it_value.tv_sec)
        return __real_timerfd_settime(fd, flags, to, old);
    errno = EOVERFLOW;
    return -1;
}

TEST_BACKENDS(empty_wakeups_neither_restart_the_timeout_nor_cut_it_short)
{
    delayq_loop *loop = make_loop(ignore_item, NULL);
    empty_wakeups_left = 1000;
    int64_t start = monotonic();
    assert_equal(delayq_loop_step(loop, DELAYQ_MS(20)), 0);
    assert_true(monotonic() - start >= DELAYQ_MS(20));
    /* Each took a millisecond or more. */
    assert_in_range(1000 - empty_wakeups_left, 1, 20);
    empty_wakeups_left = 0;
    delayq_loop_destroy(loop);
}

static void *offer_soon(void *unused)
{
    sleep_for(DELAYQ_MS(50));
    assert_ok(delayq_offer(queue, 0, NULL, NULL));
    return unused;
}

static void *step_for_a_century(void *loop)
{
    pthread_t thread = start_thread(offer_soon, NULL);
    int result = delayq_loop_step(loop, CENTURY);
    join_thread(thread);
    return data_of(result);
}

TEST_BACKENDS(a_century_is_waited_for_with_32_bit_seconds)
{
    REMAKE();
    assert_ok(delayq_offer(queue, CENTURY, NULL, NULL));
    delayq_loop *loop = make_loop(ignore_item, NULL);
    assert_true(sleeps(loop));
    /* On a new thread, which the closing of earlier tests' rings cannot interrupt. */
    assert_ptr_equal(join_thread(start_thread(step_for_a_century, loop)), data_of(1));
    assert_true(sleeps(loop));
    delayq_loop_destroy(loop);
}
