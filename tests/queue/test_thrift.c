/* The re-arms and clock readings that calls do without, counted in virtual time. */
#include "support/check.h"
#include "support/virtual.h"

static int readings;

static void count_reading(bool reads_clock)
{
    readings += reads_clock;
}

/* Returns the time. */
static int64_t start(struct delayq_options options)
{
    virtual_reset();
    remake_queue(options);
    assert_true(delayq_fd(queue) >= 0);
    kernel.before_call = count_reading;
    readings = 0;
    return virtual_now(CLOCK_MONOTONIC);
}

#define START(...) start((struct delayq_options){.reserved = {0}, __VA_ARGS__})

TEST(a_timer_that_has_just_fired_is_left_alone_while_the_head_is_due)
{
    int64_t now = START();
    offer_at(now + 10, 2);
    virtual_move(10);
    assert_ok(delayq_offer(queue, -5, data_of(1), NULL));
    struct delayq_item item;
    assert_ok(delayq_take(queue, &item));
    assert_true(kernel.readable);
    assert_equal(stats().rearms, 1);
}

TEST(a_lazy_timer_moves_earlier_exactly_32_times_and_then_halfway_to_now)
{
    int64_t now = START(.flags = DELAYQ_LAZY_REARM);
    for (int64_t head = now + 1032; head > now + 1000; head--) {
        offer_at(head, 1);
        assert_equal(kernel.expiry, head);
    }
    offer_at(now + 1000, 1);
    assert_equal(kernel.expiry, now + 500);

    virtual_move(500);
    assert_equal(poll_one(), 0);
    for (int64_t head = now + 999; head > now + 967; head--) {
        offer_at(head, 1);
        assert_equal(kernel.expiry, head);
    }
}

/* Cancels the oldest of two timeouts `count` times. Returns the new head's deadline. */
static int64_t cancel_the_oldest(int count, bool is_exact)
{
    struct delayq_item head;
    for (int i = 0; i < count; i++) {
        assert_ok(delayq_peek(queue, &head));
        offer_at(head.deadline + 2, 1);
        assert_ok(delayq_remove(queue, head.id, NULL));
        assert_equal(kernel.expiry == head.deadline + 1, is_exact);
    }
    return head.deadline + 1;
}

/* Returns the head's deadline, which is long after the timer's. */
static int64_t turn_lazy(uint32_t clock)
{
    START(.clock = clock);
    int64_t now = delayq_now(queue);
    offer_at(now + 100, 1);
    offer_at(now + 101, 1);
    cancel_the_oldest(32 - 1, true);
    return cancel_the_oldest(1000, false);
}

TEST(the_timer_is_exact_for_32_moves_and_then_lazy_until_it_fires)
{
    for (uint32_t clock = 0; clock < DELAYQ_CLOCK_MANUAL; clock++) {
        turn_lazy(clock);
        assert_equal(stats().rearms, 32);
        virtual_move(200);
        assert_equal(poll_one(), 0);
        cancel_the_oldest(32, true);
        cancel_the_oldest(1, false);
    }
}

TEST(one_hedged_call_at_a_time_seldom_rearms)
{
    START();
    for (int i = 0; i < 1000; i++) {
        assert_ok(delayq_remove(queue, offer_at(delayq_now(queue) + DELAYQ_SEC(1), 1), NULL));
        virtual_move(10);
    }
    assert_in_range(stats().rearms, 32, 33);
}

TEST(a_calm_queue_stays_exact_however_long_it_runs)
{
    START();
    struct delayq_item item;
    for (int i = 0; i < 100; i++) {
        int64_t now = delayq_now(queue);
        offer_at(now + 20, 1);
        assert_ok(delayq_remove(queue, offer_at(now + 10, 2), NULL));
        assert_equal(kernel.expiry, now + 20);
        virtual_move(20);
        assert_ok(delayq_take(queue, &item));
        assert_false(kernel.readable);
    }
}

TEST(a_firing_that_nobody_answers_starts_the_count_again_too)
{
    int64_t now = START();
    delayq_id id = offer_at(now + 10, 1);
    for (int64_t moves = 2; moves < 100; moves++) {
        virtual_move(10);
        assert_ok(delayq_reschedule_at(queue, id, now + 10 * moves));
        assert_false(kernel.readable);
    }
}

enum {
    ANSWERS = 11
};

static void answer(int call)
{
    struct delayq_item item;
    uint64_t counts[DELAYQ_LATENESS_BUCKETS];
    if (call == 0)
        assert_equal(delayq_poll(queue, &item, 1), 0);
    else if (call == 1)
        assert_equal(delayq_dispatch(queue, 1, ignore_item, NULL), 0);
    else if (call == 2)
        assert_equal(delayq_take_many(queue, &item, 1, 0, NULL), -ETIMEDOUT);
    else if (call == 3)
        assert_ok(delayq_peek(queue, &item));
    else if (call == 4)
        assert_equal(state_of(0), -ENOENT);
    else if (call == 5)
        assert_equal(delayq_size(queue), 2);
    else if (call == 6)
        assert_equal(delayq_timeout_ms(queue), 1);
    else if (call == 7)
        assert_equal(stats().overdue, 0);
    else if (call == 8)
        delayq_get_lateness(queue, counts);
    else
        (call == 9 ? delayq_foreach : delayq_foreach_held)(queue, ignore_item, NULL);
}

TEST(whichever_call_finds_nothing_due_leaves_the_descriptor_quiet)
{
    for (int call = 0; call < ANSWERS; call++) {
        int64_t head = turn_lazy(DELAYQ_CLOCK_MONOTONIC);
        virtual_move(kernel.expiry - kernel.monotonic);
        assert_true(kernel.readable);
        answer(call);
        assert_false(kernel.readable);
        assert_equal(kernel.expiry, head);
    }
}

TEST(a_look_reads_no_clock_unless_the_descriptor_is_ahead_of_the_head)
{
    int64_t now = START();
    for (size_t count = 0; count < 2; count++) {
        readings = 0;
        assert_equal(delayq_size(queue), count);
        assert_equal(readings, 0);
        offer_at(now + 10, 1);
    }
}

TEST(a_look_does_not_rearm_a_lazy_descriptor_that_has_yet_to_fire)
{
    turn_lazy(DELAYQ_CLOCK_REALTIME);
    assert_equal(delayq_size(queue), 2);
    assert_equal(stats().rearms, 32);
}

TEST(nor_that_of_a_finished_queue)
{
    START();
    delayq_close(queue);
    assert_equal(delayq_size(queue), 0);
    assert_equal(stats().rearms, 1);
}

TEST(a_peek_at_a_due_item_does_not_rearm)
{
    int64_t head = turn_lazy(DELAYQ_CLOCK_MONOTONIC);
    virtual_move(head - kernel.monotonic);
    assert_ok(delayq_peek(queue, &(struct delayq_item){0}));
    assert_equal(stats().rearms, 32);
}

TEST_TWICE(taking_the_last_due_item_leaves_the_timer_exact_again, by_poll, by_take)
{
    int64_t head = turn_lazy(DELAYQ_CLOCK_MONOTONIC);
    virtual_move(head - kernel.monotonic);
    struct delayq_item item;
    assert_ok(variant == 1 ? delayq_poll(queue, &item, 1) - 1 : delayq_take(queue, &item));
    assert_false(kernel.readable);
    assert_equal(kernel.expiry, head + 1);
}

TEST(slack_rounds_up_from_the_first_nanosecond)
{
    START(.clock = DELAYQ_CLOCK_MANUAL, .slack = 10);
    offer_at(1, 1);
    advance(9);
    assert_false(kernel.readable);
    advance(1);
    assert_true(kernel.readable);
}

TEST(a_take_with_no_timeout_or_no_limit_reads_no_clock_for_it)
{
    START(.clock = DELAYQ_CLOCK_MANUAL);
    struct delayq_item item;
    offer_at(0, 1);
    assert_ok(delayq_take(queue, &item));
    assert_equal(delayq_take_many(queue, &item, 1, 0, NULL), -ETIMEDOUT);
    delayq_lock(queue);
    assert_equal(delayq_take(queue, &item), -EDEADLK);
    delayq_unlock(queue);
    assert_equal(readings, 0);
}

TEST_TWICE(a_change_behind_the_head_reads_no_clock_and_does_not_rearm, locked, single_thread)
{
    int64_t now = START(.flags = variant == 2 ? DELAYQ_SINGLE_THREAD : 0);
    offer_at(now + 10, 1);
    readings = 0;
    delayq_id id = offer_at(now + 10, 2);
    assert_ok(delayq_reschedule_at(queue, id, now + 20));
    assert_ok(delayq_remove(queue, id, NULL));
    assert_equal(readings, 0);
    assert_equal(stats().rearms, 1);
}

TEST(a_batch_of_due_items_takes_one_reading)
{
    int64_t now = START();
    struct delayq_item items[10];
    for (int i = 0; i <= COUNT_OF(items); i++)
        offer_at(now, 1);
    for (int round = 0; round < 2; round++) {
        readings = 0;
        assert_equal(delayq_poll(queue, items, COUNT_OF(items) / 2), COUNT_OF(items) / 2);
        /* In a backlog the coarse clock comes first. */
        assert_in_range(readings, 1, 1 + round);
    }
}

TEST(outside_a_backlog_lateness_is_counted_by_a_new_reading)
{
    int64_t now = START();
    assert_equal(poll_one(), 0);
    assert_equal(poll_one(), 0);
    offer_at(now, 1);
    virtual_move(DELAYQ_US(2));
    assert_equal(poll_one(), 1);
    uint64_t counts[DELAYQ_LATENESS_BUCKETS];
    delayq_get_lateness(queue, counts);
    assert_equal(counts[1], 1);
}

TEST(nothing_inside_the_lock_rearms)
{
    int64_t now = START();
    delayq_lock(queue);
    offer_at(now + 10, 1);
    assert_equal(poll_one(), 0);
    assert_true(delayq_fd(queue) >= 0);
    assert_equal(stats().rearms, 0);
    delayq_unlock(queue);
    assert_equal(stats().rearms, 1);
}
