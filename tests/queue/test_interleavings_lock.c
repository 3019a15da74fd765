/* Who gets a busy lock, and how they wait for it, counted in virtual time. */
#include "explore/crew.h"

#define TICKS 100

static const struct schedule busy_lock = {.wake_latency = DELAYQ_US(50),
                                          .call_time = DELAYQ_US(5),
                                          .naps_take_time = true,
                                          .trylock = TRYLOCK_FAILS_IF_HELD};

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
    perform(tick, hog_the_lock, variant == 1 ? 1 : 4, 0, schedule);
    print_message("%d of %d ticks\n", delivered, TICKS);
    assert_in_range(delivered, TICKS / 2 + 1, TICKS);
}

static void sleep_on_the_lock(int thread)
{
    (void)thread;
    thread_sleep(DELAYQ_US(1));
    delayq_size(queue);
}

static int64_t time_taken;
static int naps_taken; /* Before the closing clear, which is a batch. */

static void call_past_a_frozen_sleeper(void)
{
    delayq_size(queue);
    thread_freeze(1, DELAYQ_SEC(1));
    int64_t start = kernel.monotonic;
    for (int i = 0; i < 1000; i++)
        delayq_size(queue);
    time_taken = kernel.monotonic - start;
    naps_taken = tally.naps;
}

TEST(each_nap_for_a_frozen_thread_takes_twice_as_many_calls)
{
    perform(call_past_a_frozen_sleeper, sleep_on_the_lock, 1, 0, busy_lock);
    /* After 16, 48, 112, 240 and 496 calls. The next would be after 1,008. */
    assert_equal(naps_taken, 5);
    assert_in_range(time_taken, 5 * DELAYQ_US(200),
                    1010 * busy_lock.call_time + 5 * DELAYQ_US(200));
}

static void call_on_and_on(void)
{
    for (int i = 0; i < 100; i++)
        delayq_size(queue);
}

TEST(a_caller_naps_only_until_the_sleeper_has_had_its_turn)
{
    struct schedule schedule = busy_lock;
    schedule.call_time = DELAYQ_US(2);
    perform(call_on_and_on, sleep_on_the_lock, 1, 0, schedule);
    assert_equal(tally.naps, 1);
}

static void consume_past_a_frozen_sleeper(void)
{
    delayq_size(queue);
    thread_freeze(1, DELAYQ_SEC(1));
    for (int round = 0; round < 20; round++) {
        for (int i = 0; i < 10; i++)
            offer_after(-1, 0);
        if (variant == 1)
            delayq_poll(queue, &(struct delayq_item){0}, 1);
        else
            delayq_dispatch(queue, 10, ignore_item, NULL);
    }
    naps_taken = tally.naps;
}

TEST_TWICE(nobody_naps_while_a_consumer_is_getting_in, by_poll, by_dispatch)
{
    perform(consume_past_a_frozen_sleeper, sleep_on_the_lock, 1, 0, busy_lock);
    assert_equal(naps_taken, 0);
}

static int naps_by_lateness[3];

static void offer_as_the_leader_gets_later(void)
{
    static const int64_t steps[] = {DELAYQ_US(1050), DELAYQ_US(100), DELAYQ_MS(1)};
    offer_after(DELAYQ_MS(2), 0);
    thread_sleep(DELAYQ_MS(1));
    thread_freeze(1, DELAYQ_SEC(1));
    for (int step = 0; step < COUNT_OF(steps); step++) {
        thread_sleep(steps[step]);
        for (int i = 0; i < 16; i++)
            offer_after(DELAYQ_SEC(100), 1);
        naps_by_lateness[step] = tally.naps;
    }
}

TEST(producers_nap_for_a_leader_that_is_late_until_it_counts_as_stalled)
{
    perform(offer_as_the_leader_gets_later, take_once, 1, 0, (struct schedule){0});
    assert_equal(naps_by_lateness[0], 0);
    assert_equal(naps_by_lateness[1], 2);
    assert_equal(naps_by_lateness[2], 2);
}

static int mutexes_made[2]; /* By whether they inherit priority. */

int __real_pthread_mutex_init(pthread_mutex_t *mutex, const pthread_mutexattr_t *attributes);

int __wrap_pthread_mutex_init(pthread_mutex_t *mutex, const pthread_mutexattr_t *attributes)
{
    int protocol = PTHREAD_PRIO_NONE;
    if (attributes)
        pthread_mutexattr_getprotocol(attributes, &protocol);
    mutexes_made[protocol == PTHREAD_PRIO_INHERIT]++;
    return __real_pthread_mutex_init(mutex, attributes);
}

static void hold_the_lock_and_ask_again(void)
{
    delayq_lock(queue);
    thread_sleep(DELAYQ_MS(1));
    delayq_unlock(queue);
    delayq_size(queue);
    thread_sleep(DELAYQ_MS(1));
}

TEST_TWICE(only_a_lock_that_inherits_priority_skips_the_back_off, with_the_flag, without)
{
    bool inherits = variant == 1;
    mutexes_made[0] = mutexes_made[1] = 0;
    perform(hold_the_lock_and_ask_again, take_once, 1, inherits ? DELAYQ_PRIO_INHERIT : 0,
            (struct schedule){.trylock = TRYLOCK_FAILS_IF_HELD});
    /* The queue's, and the taker's own. */
    assert_equal(mutexes_made[inherits], 2);
    assert_equal(mutexes_made[!inherits], 0);
    assert_equal(tally.failed_trylocks <= 1, inherits);
    assert_equal(tally.naps == 0, inherits);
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
