/* The statistics and the lateness counts, and the mark that each cause of lateness leaves there. */
#include "support/blocked.h"

#include <signal.h>

#define STALL DELAYQ_MS(20)

TEST(stats_count_what_happened)
{
    struct taker taker = {0};
    start_taker(&taker);
    assert_equal(stats().waiting, 1);
    assert_ok(delayq_remove(queue, offer_at(9, 1), NULL));
    offer_at(9, 2);
    offer_at(9, 3);
    offer_at(0, 4);
    assert_equal(join_taker(&taker), 4);
    struct delayq_stats found;
    memset(&found, 0xff, sizeof(found));
    delayq_get_stats(queue, &found);
    struct delayq_stats expected = {
        4, 1, 1, 2, .wakeups = 1, .bytes = found.bytes, .peak = 3, .lock_wait = found.lock_wait};
    assert_memory_equal(&found, &expected, sizeof(found));
}

TEST(the_structure_has_the_size_that_old_programs_expect)
{
    assert_equal(sizeof(struct delayq_stats), 16 * sizeof(uint64_t));
    const size_t offsets[] = {
        offsetof(struct delayq_stats, held),      offsetof(struct delayq_stats, peak),
        offsetof(struct delayq_stats, full),      offsetof(struct delayq_stats, overdue),
        offsetof(struct delayq_stats, lock_wait), offsetof(struct delayq_stats, overslept),
    };
    for (int i = 0; i < COUNT_OF(offsets); i++)
        assert_equal(offsets[i], (8 + (size_t)i) * sizeof(uint64_t));
}

static void assert_counts(int offered, int delivered, int pending, int held)
{
    struct delayq_stats found = stats();
    assert_equal(found.offered, offered);
    assert_equal(found.delivered, delivered);
    assert_equal(found.pending, pending);
    assert_equal(found.held, held);
    assert_equal(found.removed, 0);
}

TEST(offered_counts_each_time_that_a_held_item_is_pending_again)
{
    REMAKE_MANUAL(.flags = DELAYQ_HOLD);
    delayq_id id = offer_at(0, 1);
    assert_delivers(1);
    assert_ok(delayq_reschedule(queue, id, 0));
    assert_counts(1, 1, 0, 1);
    assert_equal(delayq_done(queue, id), 1);
    assert_counts(2, 1, 1, 0);
    assert_delivers(1);
    assert_equal(delayq_cancel(queue, id, NULL, 0, NULL), -EINPROGRESS);
    assert_counts(2, 2, 0, 1);
    assert_ok(delayq_done(queue, id));
    assert_counts(2, 2, 0, 0);
}

TEST_TWICE(peak_is_the_most_items_at_once, thread_safe, single_thread)
{
    REMAKE_MANUAL(.flags = variant == 2 ? DELAYQ_SINGLE_THREAD : 0);
    assert_ok(delayq_reserve(queue, 1000));
    for (int most = 0; most < 40; most++) {
        assert_equal(stats().peak, most);
        for (int i = 0; i <= most; i++)
            offer_at(0, 1);
        delayq_clear(queue, NULL, NULL);
        delayq_trim(queue);
        assert_ok(delayq_remove(queue, offer_at(0, 1), NULL));
    }
}

TEST(peak_counts_held_items)
{
    REMAKE_MANUAL(.flags = DELAYQ_HOLD);
    offer_at(0, 1);
    assert_delivers(1);
    offer_at(0, 2);
    assert_equal(stats().peak, 2);
}

TEST(full_counts_only_what_found_no_room)
{
    REMAKE_MANUAL(.capacity = 1);
    offer_at(0, 1);
    assert_equal(delayq_reserve(queue, 2), -ENOSPC);
    assert_equal(stats().full, 0);
    assert_equal(delayq_offer(queue, 0, NULL, NULL), -ENOSPC);
    assert_equal(delayq_offer_at(queue, 0, NULL, NULL), -ENOSPC);
    assert_equal(delayq_put(queue, 0, NULL, NULL, 0, NULL), -ETIMEDOUT);
    delayq_close(queue);
    assert_equal(delayq_offer(queue, 0, NULL, NULL), -ESHUTDOWN);
    assert_equal(stats().full, 3);
}

TEST(overdue_is_how_far_the_head_is_past_its_deadline)
{
    offer_at(10, 1);
    offer_at(12, 2);
    assert_equal(stats().overdue, 0);
    advance(11);
    assert_equal(stats().overdue, 1);
    advance(6);
    assert_equal(stats().overdue, 7);
    assert_equal(poll_one(), 1);
    assert_equal(stats().overdue, 5);
    assert_equal(poll_one(), 2);
    assert_equal(stats().overdue, 0);
    offer_at(INT64_MIN, 3);
    assert_true(stats().overdue >= INT64_MAX);
}

static uint64_t deliveries_from_bucket(int first)
{
    uint64_t counts[DELAYQ_LATENESS_BUCKETS];
    uint64_t sum = 0;
    memset(counts, 0xff, sizeof(counts));
    delayq_get_lateness(queue, counts);
    for (int i = first; i < DELAYQ_LATENESS_BUCKETS; i++)
        sum += counts[i];
    return sum;
}

static void assert_lands_in(int bucket, int64_t deadline)
{
    uint64_t wanted[DELAYQ_LATENESS_BUCKETS];
    uint64_t found[DELAYQ_LATENESS_BUCKETS];
    delayq_get_lateness(queue, wanted);
    wanted[bucket]++;
    offer_at(deadline, 1);
    assert_delivers(1);
    delayq_get_lateness(queue, found);
    assert_memory_equal(found, wanted, sizeof(found));
}

TEST(bucket_i_has_the_deliveries_under_4_to_the_i_microseconds)
{
    assert_equal(DELAYQ_LATENESS_BUCKETS, 16);
    assert_equal(deliveries_from_bucket(0), 0);
    assert_lands_in(0, 0);
    int64_t limit = DELAYQ_US(1);
    for (int bucket = 0; bucket < 15; bucket++, limit *= 4) {
        assert_lands_in(bucket, 1 - limit);
        assert_lands_in(bucket + 1, -limit);
    }
    assert_lands_in(15, -limit);
    advance(INT64_MAX);
    assert_lands_in(15, INT64_MIN);
}

static void stall(const struct delayq_item *item, void *arg)
{
    (void)item;
    (void)arg;
    sleep_for(STALL);
}

/* A stall is in bucket 8, from 16.4 ms, or 7 if it reads low by a kernel tick of up to 10 ms. */
#define STALLED_BUCKET 7

TEST(a_slow_handler_shows_as_overdue_and_in_no_other_time)
{
    REMAKE();
    int64_t now = delayq_now(queue);
    for (int i = 0; i < 3; i++)
        offer_at(now, 1);
    assert_equal(delayq_dispatch(queue, 2, stall, NULL), 2);
    assert_equal(deliveries_from_bucket(0), 2);
    assert_true(deliveries_from_bucket(STALLED_BUCKET) >= 1);
    struct delayq_stats found = stats();
    assert_in_range(found.overdue, 2 * STALL, delayq_now(queue) - now);
    assert_equal(found.lock_wait + found.overslept, 0);
}

TEST(a_backlog_on_any_clock_is_not_counted_by_an_old_reading)
{
    for (uint32_t clock = 0; clock < DELAYQ_CLOCK_MANUAL; clock++) {
        REMAKE(.clock = clock);
        int64_t now = delayq_now(queue);
        offer_at(now, 1);
        offer_at(now, 2);
        assert_equal(poll_one(), 1);
        uint64_t before = deliveries_from_bucket(STALLED_BUCKET);
        sleep_for(STALL);
        assert_equal(poll_one(), 2);
        assert_equal(deliveries_from_bucket(STALLED_BUCKET), before + 1);
    }
}

static int call_poll(struct blocked *poll)
{
    return delayq_poll(queue, &poll->item, 1);
}

TEST_TWICE(a_held_lock_shows_as_lock_wait, plain, with_priority_inheritance)
{
    REMAKE(.flags = variant == 2 ? DELAYQ_PRIO_INHERIT : 0);
    offer_at(0, 1);
    int64_t start = monotonic();
    for (int round = 1; round <= 2; round++) {
        struct blocked poll = {0};
        delayq_lock(queue);
        start_blocked(&poll, call_poll);
        sleep_for(STALL);
        delayq_unlock(queue);
        assert_equal(join_blocked(&poll), 2 - round);
        assert_in_range(stats().lock_wait, round * STALL, monotonic() - start);
    }
    assert_equal(stats().overslept, 0);
}

TEST(slack_shows_in_the_lateness_alone)
{
    REMAKE_MANUAL(.slack = STALL);
    offer_at(1, 1);
    struct taker taker = {0};
    start_taker(&taker);
    advance(STALL);
    assert_equal(join_taker(&taker), 1);
    assert_equal(deliveries_from_bucket(8), 1);
    assert_equal(stats().overslept, 0);
}

static atomic_llong stalled_until;
static atomic_bool has_stalled;

static void stall_in_a_signal_handler(int number)
{
    (void)number;
    has_stalled = true;
    while (monotonic() < stalled_until)
        sleep_for(DELAYQ_MS(1));
}

TEST(a_taker_that_is_kept_from_running_shows_as_overslept)
{
    struct sigaction action = {.sa_handler = stall_in_a_signal_handler};
    assert_ok(sigaction(SIGUSR1, &action, NULL));
    /* On a busy machine the deadline may come before the signal does. */
    for (int64_t delay = STALL;; delay *= 2) {
        REMAKE();
        int64_t deadline = monotonic() + delay;
        offer_at(deadline, 1);
        stalled_until = deadline + STALL;
        struct taker taker = {0};
        start_taker(&taker);
        /* ThreadSanitizer holds back a signal that comes just before the thread sleeps. */
        for (has_stalled = false; !has_stalled && monotonic() < deadline; sleep_for(DELAYQ_MS(1)))
            pthread_kill(taker.thread, SIGUSR1);
        bool in_time = monotonic() < deadline - STALL / 2;
        assert_equal(join_taker(&taker), 1);
        if (in_time) {
            assert_in_range(stats().overslept, STALL, monotonic() - deadline + DELAYQ_MS(1));
            return;
        }
    }
}
