/* No timeout starts again after an empty wake-up, and none ends early. */
#include "explore/crew.h"

#define TIMEOUT DELAYQ_MS(10)

static int result;
static int64_t waited;

static void wake_it_for_nothing_again_and_again(void)
{
    for (int i = 0; i < 30; i++) {
        thread_sleep(DELAYQ_MS(3));
        thread_wake_spuriously(1);
    }
}

/* Each time the thread is told that there is something for it, and then it is gone. */
static void disappoint_it_again_and_again(void)
{
    for (int i = 0; i < 30; i++) {
        thread_sleep(DELAYQ_MS(3));
        struct delayq_item item;
        if (delayq_peek(queue, &item) == 0)
            delayq_remove(queue, item.id, NULL);
        offer_after(0, 0);
        delayq_poll(queue, &item, 1);
        offer_after(DELAYQ_SEC(1), 0);
    }
}

static void take_in_vain(int thread)
{
    offer_after(DELAYQ_SEC(1), 0);
    int64_t start = kernel.monotonic;
    result = take_within(thread, TIMEOUT);
    waited = kernel.monotonic - start;
}

static void put_in_vain(int thread)
{
    (void)thread;
    offer_after(DELAYQ_SEC(1), 0);
    int64_t start = kernel.monotonic;
    result = delayq_put(queue, 0, NULL, NULL, TIMEOUT, NULL);
    waited = kernel.monotonic - start;
}

static void cancel_in_vain(int thread)
{
    (void)thread;
    struct delayq_item item;
    offer_after(0, 0);
    delayq_take(queue, &item);
    int64_t start = kernel.monotonic;
    result = delayq_cancel(queue, item.id, NULL, TIMEOUT, NULL);
    waited = kernel.monotonic - start;
}

static void assert_times_out(void (*call)(int), struct delayq_options options, int error)
{
    options.capacity = 1;
    perform_with(variant == 1 ? wake_it_for_nothing_again_and_again : disappoint_it_again_and_again,
                 call, 1, options, (struct schedule){0});
    assert_true(tally.wakeups > 3);
    assert_equal(result, error);
    assert_equal(waited, TIMEOUT);
}

TEST_TWICE(a_take_times_out_on_time, after_spurious_wake_ups, after_items_that_others_got)
{
    for (uint32_t clock = DELAYQ_CLOCK_MONOTONIC; clock <= DELAYQ_CLOCK_MANUAL; clock++)
        assert_times_out(take_in_vain, (struct delayq_options){.clock = clock}, -ETIMEDOUT);
}

TEST_TWICE(a_put_times_out_on_time, after_spurious_wake_ups, after_room_that_offers_got)
{
    assert_times_out(put_in_vain, (struct delayq_options){0}, -ETIMEDOUT);
}

TEST_VARIANT(a_cancel_times_out_on_time, after_spurious_wake_ups, 1)
static void a_cancel_times_out_on_time(void)
{
    assert_times_out(cancel_in_vain, (struct delayq_options){.flags = DELAYQ_HOLD}, -EINPROGRESS);
}

static void (*call_in_vain)(int thread);

static void call_with_wide_slack(int thread)
{
    thread_set_timer_slack(variant == 1 ? 4 * TIMEOUT : DELAYQ_SEC(3));
    call_in_vain(thread);
}

static void leave_it_alone(void)
{
    thread_sleep(DELAYQ_SEC(10));
}

static void assert_wakes_once(void (*call)(int), struct delayq_options options, int error)
{
    options.capacity = 1;
    call_in_vain = call;
    perform_with(leave_it_alone, call_with_wide_slack, 1, options, (struct schedule){0});
    assert_equal(result, error);
    assert_equal(waited, TIMEOUT);
    assert_equal(tally.wakeups, 1);
}

TEST_TWICE(a_wide_timer_slack_delays_no_timeout, of_40_ms, of_3_s)
{
    for (uint32_t clock = DELAYQ_CLOCK_MONOTONIC; clock <= DELAYQ_CLOCK_MANUAL; clock++)
        assert_wakes_once(take_in_vain, (struct delayq_options){.clock = clock}, -ETIMEDOUT);
    assert_wakes_once(put_in_vain, (struct delayq_options){0}, -ETIMEDOUT);
    assert_wakes_once(cancel_in_vain, (struct delayq_options){.flags = DELAYQ_HOLD}, -EINPROGRESS);
}
