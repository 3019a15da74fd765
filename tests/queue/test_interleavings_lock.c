/* Who gets a busy lock, and how they wait for it, counted in virtual time. */
#include "explore/crew.h"

#define TICKS 100

static const struct schedule busy_lock = {
    .wake_latency = DELAYQ_US(50), .call_time = DELAYQ_US(5), .trylock = TRYLOCK_FAILS_IF_HELD};

static void tick(void)
{
    struct delayq_item item;
    int64_t end = kernel.monotonic + TICKS * DELAYQ_MS(1);
    offer_after(DELAYQ_MS(1), 0);
    while (delayq_take(queue, &item) == 0 && kernel.monotonic < end) {
        delivered++;
        delayq_repeat(queue, &item, DELAYQ_MS(1), NULL);
    }
}

/* It gives up after a second, so that a starved ticker fails its count. */
static void hog_the_lock(int thread)
{
    thread_sleep(DELAYQ_US(100) + thread);
    int64_t end = kernel.monotonic + DELAYQ_SEC(1);
    for (int result = 0; result == 0 && kernel.monotonic < end;)
        result = delayq_offer(queue, DELAYQ_NEVER, NULL, NULL);
}

TEST_TWICE(producers_do_not_starve_a_ticker, one_with_long_batches, many_with_single_calls)
{
    struct schedule schedule = busy_lock;
    if (variant == 1)
        schedule.call_time = DELAYQ_US(100);
    perform(tick, hog_the_lock, variant == 1 ? 1 : 40, 0, schedule);
    assert_in_range(delivered, TICKS * 3 / 4, TICKS);
}

static int64_t longest_call;

static void time_a_call(void)
{
    int64_t start = kernel.monotonic;
    delayq_size(queue);
    longest_call = later(longest_call, kernel.monotonic - start);
}

static void call_now_and_then(void)
{
    for (int i = 0; i < 10000; i++)
        offer_after(0, 0);
    longest_call = 0;
    for (int i = 0; i < 10; i++) {
        thread_sleep(DELAYQ_US(1001));
        time_a_call();
    }
    REQUIRE(delayq_size(queue) > 0, "the consumers ran out of items");
}

static void drain(int thread)
{
    thread_sleep(10000 * busy_lock.call_time + thread);
    while (delayq_take(queue, &(struct delayq_item){0}) == 0)
        continue;
}

TEST_TWICE(consumers_do_not_starve_a_producer, one, four)
{
    int consumers = variant == 1 ? 1 : 4;
    perform(call_now_and_then, drain, consumers, 0, busy_lock);
    assert_in_range(longest_call, 0,
                    (busy_lock.wake_latency + busy_lock.call_time) * 3 * consumers);
}

static void call_once(int thread)
{
    thread_sleep(thread);
    if (variant == 1)
        time_a_call();
    else
        delayq_poll(queue, &(struct delayq_item){0}, 1);
}

static int64_t time_taken;

#define PUTTERS 40

static void put_once(int thread)
{
    thread_sleep(DELAYQ_MS(thread));
    delayq_put_at(queue, DELAYQ_NEVER, NULL, NULL, DELAYQ_NEVER, NULL);
}

static void wake_every_put_and_then_poll(void)
{
    for (int i = 0; i < PUTTERS; i++)
        offer_after(DELAYQ_NEVER, 0);
    thread_sleep(DELAYQ_SEC(1));
    delayq_clear(queue, NULL, NULL);
    thread_sleep(2 * busy_lock.wake_latency);
    int64_t start = kernel.monotonic;
    delayq_poll(queue, &(struct delayq_item){0}, 1);
    time_taken = kernel.monotonic - start;
}

TEST(puts_that_wake_together_do_not_all_go_before_a_consumer)
{
    perform_with(wake_every_put_and_then_poll, put_once, PUTTERS,
                 (struct delayq_options){.capacity = PUTTERS}, busy_lock);
    assert_in_range(time_taken, 0, 3 * (busy_lock.wake_latency + busy_lock.call_time));
}

static void call_past_a_frozen_sleeper(void)
{
    delayq_size(queue);
    thread_freeze(1, DELAYQ_SEC(100));
    int64_t start = kernel.monotonic;
    for (int i = 0; i < 1000; i++)
        delayq_size(queue);
    time_taken = kernel.monotonic - start;
}

TEST_TWICE(a_thread_that_freezes_on_the_lock_holds_up_only_one_call, a_producer, a_consumer)
{
    perform(call_past_a_frozen_sleeper, call_once, 1, 0, busy_lock);
    assert_in_range(time_taken - 1000 * busy_lock.call_time, 1, DELAYQ_MS(100));
}

#define LONG_BATCH DELAYQ_MS(110)

static void run_long_batches(void)
{
    for (int i = 0; i < 10; i++) {
        delayq_lock(queue);
        thread_sleep(LONG_BATCH);
        delayq_unlock(queue);
    }
}

static void call_once_and_time_it(int thread)
{
    thread_sleep(thread);
    time_a_call();
}

TEST(long_batches_starve_nobody)
{
    longest_call = 0;
    perform(run_long_batches, call_once_and_time_it, 3, 0, busy_lock);
    assert_in_range(longest_call, LONG_BATCH, 3 * LONG_BATCH + DELAYQ_MS(1));
}

static void hold_the_lock_for_a_while(void)
{
    delayq_lock(queue);
    thread_sleep(DELAYQ_MS(1));
    delayq_unlock(queue);
}

/* Spinning would only put off lending the holder this thread's priority. */
TEST(a_thread_blocks_at_once_on_a_lock_that_inherits_priority)
{
    perform(hold_the_lock_for_a_while, call_once_and_time_it, 1, DELAYQ_PRIO_INHERIT,
            (struct schedule){.trylock = TRYLOCK_FAILS_IF_HELD});
    assert_in_range(tally.failed_trylocks, 0, 1);
    assert_in_range(stats().lock_wait, DELAYQ_MS(1) - 1, DELAYQ_MS(1));
}

static void read_the_clock_and_time_it(int thread)
{
    thread_sleep(thread);
    int64_t start = kernel.monotonic;
    time_taken = delayq_now(queue) - start;
}

TEST(reading_a_system_clock_does_not_wait_for_the_lock)
{
    perform(hold_the_lock_for_a_while, read_the_clock_and_time_it, 1, 0, (struct schedule){0});
    assert_equal(time_taken, 0);
}

static void make_and_destroy_a_queue(void)
{
    delayq *made = NULL;
    struct delayq_options options = {.flags = variant == 2 ? DELAYQ_SINGLE_THREAD : 0};
    REQUIRE(delayq_create(&made, &options) == 0, "no queue could be made");
    delayq_destroy(made);
}

/* The scheduler fails a thread that unlocks a mutex which is free, or destroys one that is held. */
TEST_TWICE(making_and_destroying_a_queue_misuses_no_mutex, thread_safe, single_thread)
{
    perform(make_and_destroy_a_queue, NULL, 0, 0, (struct schedule){0});
}

static void offer_to_a_sleeper(void)
{
    thread_sleep(DELAYQ_MS(1));
    offer_after(0, 0);
    thread_sleep(DELAYQ_MS(1));
}

/* The woken thread may take the signaller's core. Only inheritance would then get the lock back. */
TEST_TWICE(a_signal_follows_the_unlock_unless_the_lock_inherits_priority, with_the_flag, without)
{
    bool inherits = variant == 1;
    perform(offer_to_a_sleeper, take_once, 1, inherits ? DELAYQ_PRIO_INHERIT : 0,
            (struct schedule){0});
    assert_equal(tally.signals, 1);
    assert_equal(tally.locked_signals, inherits);
}
