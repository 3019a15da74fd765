/*
 * Calls that come just before a postponement's compare-and-swap. The library tells ThreadSanitizer
 * of it at that point, which lets one thread play both sides.
 */
#include "timers/timers.h"

static void (*rival)(void);

void __wrap___tsan_release(void *address)
{
    (void)address;
    void (*call)(void) = rival;
    rival = NULL;
    if (call)
        call();
}

/* Starts A at 10, and then postpones it to 20. */
static int postpone_against(void (*call)(void))
{
    TIMERS();
    delayq_timer_start_at(A, 10, 0);
    rival = call;
    int result = delayq_timer_start_at(A, 20, 0);
    assert_null(rival);
    return result;
}

static void assert_runs_once_at_20(void)
{
    advance(19 - delayq_now(queue));
    assert_runs("");
    advance(1);
    assert_runs("A");
    assert_ok(delayq_timer_get(A, NULL));
}

static void stop(void)
{
    assert_equal(delayq_timer_stop(A), STARTED);
}

TEST(a_postponement_that_loses_to_a_stop_starts_the_timer)
{
    assert_ok(postpone_against(stop));
    assert_runs_once_at_20();
}

static void run(void)
{
    advance(10);
    assert_runs("A");
}

TEST(a_postponement_that_loses_to_a_run_starts_the_timer)
{
    assert_ok(postpone_against(run));
    assert_runs_once_at_20();
}

static void close_timer(void)
{
    assert_equal(delayq_timer_close(A), STARTED);
}

TEST(a_postponement_that_loses_to_a_close_is_refused)
{
    assert_equal(postpone_against(close_timer), -ESHUTDOWN);
    assert_equal(delayq_size(queue), 0);
}

static void postpone_too(void)
{
    delayq_timer_start_at(A, variant == 1 ? 15 : 30, 0);
    assert_ok(delayq_peek(queue, &(struct delayq_item){0}));
}

TEST_TWICE(a_postponement_replaces_one_that_came_first, earlier, later)
{
    assert_equal(postpone_against(postpone_too), STARTED);
    variant = BY_DISPATCH;
    assert_runs_once_at_20();
}

static void change_only_the_period(void)
{
    delayq_timer_start_at(A, 10, 5);
}

TEST(a_postponement_does_not_take_another_starts_period)
{
    assert_equal(postpone_against(change_only_the_period), STARTED);
    assert_runs_once_at_20();
}
