/* On the real kernel, a wide timer slack delays no wait, and the thread gets it back. */
#include "support/loop.h"

#include <limits.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

/* Too wide for an int. A long of 32 bits holds just over 4 s. */
#define WIDE (LONG_MAX > INT_MAX ? (unsigned long)(2 * PATIENCE) : 4000000000UL)
#define SHORT DELAYQ_MS(5)

static delayq_loop *loop;
static atomic_int slack_calls;

long __real_syscall(long number, long a, long b, long c, long d, long e, long f);
long __wrap_syscall(long number, long a, long b, long c, long d, long e, long f)
{
    slack_calls += number == SYS_prctl;
    return __real_syscall(number, a, b, c, d, e, f);
}

static unsigned long own_slack(void)
{
    return (unsigned long)__real_syscall(SYS_prctl, PR_GET_TIMERSLACK, 0, 0, 0, 0, 0);
}

static void set_slack(unsigned long slack)
{
    assert_ok(prctl(PR_SET_TIMERSLACK, slack, 0L, 0L, 0L));
}

/* The kernel may end a wait at any interrupt within the slack, so this looks at the slack itself.
 */
static atomic_ulong slack_in_wait;
static atomic_bool has_waited;

static void note_slack(void)
{
    slack_in_wait = own_slack();
    has_waited = true;
}

int __real_pthread_cond_timedwait(pthread_cond_t *, pthread_mutex_t *, const struct timespec *);
int __wrap_pthread_cond_timedwait(pthread_cond_t *cond, pthread_mutex_t *mutex,
                                  const struct timespec *until)
{
    note_slack();
    return __real_pthread_cond_timedwait(cond, mutex, until);
}

int __real_epoll_wait(int fd, void *events, int most, int timeout);
int __wrap_epoll_wait(int fd, void *events, int most, int timeout)
{
    note_slack();
    return __real_epoll_wait(fd, events, most, timeout);
}

static void take(int64_t timeout)
{
    delayq_take_many(queue, &(struct delayq_item){0}, 1, timeout, NULL);
}

static void step(int64_t timeout)
{
    delayq_loop_step(loop, timeout);
}

static void (*wait_for)(int64_t timeout);

static void choose_call(void)
{
    set_slack(WIDE);
    bool can_be_set = own_slack() == WIDE;
    set_slack(0);
    if (!can_be_set)
        skip_because("this thread's timer slack cannot be set");
    wait_for = variant == 1 ? take : step;
    variant = DELAYQ_BACKEND_EPOLL;
    loop = make_loop(ignore_item, NULL);
    has_waited = false;
}

static void *wait_with_wide_slack(void *unused)
{
    set_slack(WIDE);
    for (int i = 0; i < 2; i++) {
        for (has_waited = false; !has_waited;)
            wait_for(SHORT);
        assert_in_range(slack_in_wait, 1, DELAYQ_US(50));
        assert_equal(own_slack(), WIDE);
    }
    set_slack(0);
    return unused;
}

TEST_TWICE(a_slack_that_is_widened_between_waits_is_lowered_for_each, of_a_take, of_a_step)
{
    choose_call();
    wait_for(SHORT);
    wait_with_wide_slack(NULL);
    delayq_loop_destroy(loop);
}

TEST_VARIANT(a_thread_that_takes_a_busy_loop_over_has_its_own_slack_lowered, on_epoll, 2)
static void a_thread_that_takes_a_busy_loop_over_has_its_own_slack_lowered(void)
{
    choose_call();
    offer_at(0, 1);
    assert_equal(step_for(loop, PATIENCE), 1);
    join_thread(start_thread(wait_with_wide_slack, NULL));
    delayq_loop_destroy(loop);
}

static void note_slack_on_cancel(void *slack)
{
    *(unsigned long *)slack = own_slack();
}

static void *wait_to_be_cancelled(void *slack)
{
    set_slack(WIDE);
    pthread_cleanup_push(note_slack_on_cancel, slack);
    wait_for(PATIENCE);
    pthread_cleanup_pop(0);
    return NULL;
}

TEST_TWICE(a_cancelled_thread_gets_its_slack_back, in_a_take, in_a_step)
{
    choose_call();
    unsigned long slack = 0;
    pthread_t thread = start_thread(wait_to_be_cancelled, &slack);
    AWAIT(has_waited);
    assert_ok(pthread_cancel(thread));
    assert_ptr_equal(join_thread(thread), PTHREAD_CANCELED);
    assert_equal(slack, WIDE);
    delayq_loop_destroy(loop);
}

TEST_BACKENDS(a_step_with_a_wide_slack_times_out_on_time)
{
    loop = make_loop(ignore_item, NULL);
    set_slack(WIDE);
    int64_t start = monotonic();
    int ran = step_for(loop, SHORT);
    set_slack(0);
    assert_equal(ran, 0);
    assert_in_range(monotonic() - start, SHORT, WIDE / 2);
    delayq_loop_destroy(loop);
}

TEST_BACKENDS(steps_that_find_work_do_not_ask_for_the_slack_again)
{
    set_slack(DELAYQ_US(50));
    loop = make_loop(ignore_item, NULL);
    slack_calls = 0;
    for (int i = 0; i < 100; i++) {
        offer_at(0, i);
        assert_equal(step_for(loop, PATIENCE), 1);
    }
    set_slack(0);
    assert_in_range(slack_calls, 0, 10);
    delayq_loop_destroy(loop);
}
