/* Who gets a busy lock, and how they wait for it, counted in virtual time. */
#include "explore/crew.h"

#define TICKS 100

static const struct schedule busy_lock = {.wake_latency = DELAYQ_US(50),
                                          .call_time = DELAYQ_US(5),
                                          .yield_time = DELAYQ_US(5),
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

static void call_past_a_frozen_sleeper(void)
{
    delayq_size(queue);
    thread_freeze(1, DELAYQ_SEC(1));
    int64_t start = kernel.monotonic;
    for (int i = 0; i < 1000; i++)
        delayq_size(queue);
    time_taken = kernel.monotonic - start;
}

TEST(giving_way_to_a_frozen_thread_at_most_halves_the_rate_of_calls)
{
    perform(call_past_a_frozen_sleeper, sleep_on_the_lock, 1, 0, busy_lock);
    assert_true(tally.yields > 0);
    assert_in_range(time_taken, 1000 * busy_lock.call_time, 2100 * busy_lock.call_time);
}

static void call_twice(void)
{
    delayq_size(queue);
    delayq_size(queue);
}

TEST(a_caller_gives_way_only_until_the_sleeper_has_had_its_turn)
{
    perform(call_twice, sleep_on_the_lock, 1, 0, busy_lock);
    assert_in_range(tally.yields, 1,
                    (busy_lock.wake_latency + busy_lock.call_time) / busy_lock.yield_time + 1);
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
    assert_equal(tally.yields == 0, inherits);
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
