/* The timeout of delayq_loop_step, on both backends. */
#include "waits.h"

#include <sys/timerfd.h>

#define CENTURY DELAYQ_SEC(INT64_C(100) * 365 * 86400)

static int empty_wakeups_left;
static int64_t last_timeout;

static long on_wait(const struct wait *wait)
{
    last_timeout = wait->timeout;
    if (empty_wakeups_left == 0)
        return wait->call(wait);
    empty_wakeups_left--;
    sleep_for(DELAYQ_MS(1));
    return 0;
}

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

TEST_BACKENDS(after_an_empty_wakeup_a_step_waits_only_for_the_rest_of_its_timeout)
{
    delayq_loop *loop = make_loop(ignore_item, NULL);
    empty_wakeups_left = 5;
    assert_equal(delayq_loop_step(loop, DELAYQ_MS(100)), 0);
    /* Each took a millisecond or more. On a slow machine they may have used up the timeout. */
    if (empty_wakeups_left == 0)
        assert_in_range(last_timeout, 0, DELAYQ_MS(100 - 4));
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
