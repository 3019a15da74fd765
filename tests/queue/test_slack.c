/* `slack` saves wake-ups, and delays no item where there is none to save. */
#include "support/check.h"

/* No test lasts until a multiple of this. */
#define SLACK (INT64_MAX / 2)

enum way {
    OFFER,
    OFFER_AT,
    PUT,
    RESCHEDULE,
    HASTEN,
    RETRY,
    DONE,
    WAYS,
};

static delayq_id pending;
static delayq_id held;

/* Makes a queue with items numbered 1 at hand, and a head that must wait for the slack. */
static void start(int way)
{
    uint32_t flags = DELAYQ_HOLD | (way / WAYS == 1 ? DELAYQ_LAZY_REARM : 0) |
                     (way / WAYS == 2 ? DELAYQ_SINGLE_THREAD : 0);
    REMAKE(.flags = flags, .slack = SLACK,
           .clock = variant == 1 ? DELAYQ_CLOCK_MANUAL : DELAYQ_CLOCK_MONOTONIC);
    held = offer_at(0, 1);
    assert_delivers(1);
    pending = offer_at(SLACK - 1, 1);
}

static void let_time_pass(void)
{
    int64_t then = delayq_now(queue);
    if (variant == 1)
        advance(1);
    AWAIT(delayq_now(queue) > then);
}

static void set_due_now(int way)
{
    let_time_pass();
    way %= WAYS;
    if (way == OFFER)
        assert_ok(delayq_offer(queue, 0, data_of(1), NULL));
    else if (way == OFFER_AT)
        offer_at(delayq_now(queue), 1);
    else if (way == PUT)
        assert_ok(delayq_put(queue, 0, data_of(1), NULL, 0, NULL));
    else if (way == RESCHEDULE || way == HASTEN)
        assert_ok((way == HASTEN ? delayq_hasten : delayq_reschedule)(queue, pending, 0));
    else if (way == RETRY)
        assert_ok(delayq_retry(queue, held, 0));
    else
        assert_true(delayq_reschedule(queue, held, 0) == 0 && delayq_done(queue, held) == 1);
}

#define TEST_CLOCKS(name) TEST_TWICE(name, on_the_manual_clock, on_a_real_one)

TEST_CLOCKS(an_item_that_is_due_when_it_is_set_fires_the_descriptor_at_once)
{
    for (int way = 0; way < 3 * WAYS; way++) {
        start(way);
        int fd = delayq_fd(queue);
        set_due_now(way);
        assert_true(is_readable(fd, PATIENCE));
        assert_delivers(1);
        assert_false(is_readable(fd, 0));
    }
}

TEST_CLOCKS(so_does_one_that_was_set_before_there_was_a_descriptor)
{
    for (int way = 0; way < 3 * WAYS; way++) {
        start(way);
        set_due_now(way);
        assert_true(is_readable(delayq_fd(queue), PATIENCE));
    }
}

static void set_from_a_callback(const struct delayq_item *item, void *way)
{
    assert_ok(delayq_finish(queue, item->id));
    set_due_now(*(int *)way);
}

TEST_CLOCKS(and_one_that_a_callback_sets)
{
    for (int way = 0; way < 3 * WAYS; way++) {
        start(way);
        int fd = delayq_fd(queue);
        offer_at(0, 2);
        assert_equal(delayq_dispatch(queue, 9, set_from_a_callback, &way), 1);
        assert_true(is_readable(fd, PATIENCE));
        assert_delivers(1);
    }
}

TEST_CLOCKS(and_one_behind_a_due_head_that_then_leaves)
{
    for (int way = 0; way < 3 * WAYS; way++) {
        start(way);
        int fd = delayq_fd(queue);
        delayq_id head = offer_at(0, 2);
        set_due_now(way);
        assert_ok(delayq_remove(queue, head, NULL));
        assert_true(is_readable(fd, PATIENCE));
    }
}

TEST_CLOCKS(each_such_item_wakes_a_taker_at_once)
{
    for (int way = 0; way < WAYS; way++) {
        start(way);
        struct taker takers[5] = {{0}};
        for (int i = 0; i < COUNT_OF(takers); i++)
            start_taker(&takers[i]);
        set_due_now(way);
        for (int i = 1; i < COUNT_OF(takers); i++)
            set_due_now(OFFER);
        for (int i = 0; i < COUNT_OF(takers); i++)
            assert_equal(join_taker(&takers[i]), 1);
    }
}

static void offer_the_next(const struct delayq_item *item, void *arg)
{
    (void)arg;
    offer_at(item->deadline + 300, 1);
}

TEST_TWICE(a_dense_stream_still_costs_one_wake_up_for_each_multiple, by_dispatch, by_poll)
{
    REMAKE_MANUAL(.slack = 100);
    int fd = delayq_fd(queue);
    for (int time = 1; time <= 300; time++)
        offer_at(time, 1);
    for (int time = 1; time <= 1000; time++) {
        advance(1);
        assert_equal(delayq_size(queue), 300);
        assert_equal(is_readable(fd, time % 100 ? 0 : PATIENCE), time % 100 == 0);
        if (time % 100 == 0 && variant == 1)
            assert_equal(delayq_dispatch(queue, SIZE_MAX, offer_the_next, NULL), 100);
        struct delayq_item item;
        while (time % 100 == 0 && delayq_poll(queue, &item, 1) == 1)
            offer_the_next(&item, NULL);
    }
}

TEST(a_taker_sleeps_through_it_too)
{
    REMAKE_MANUAL(.slack = 100);
    struct taker taker = {0};
    start_taker(&taker);
    for (int time = 1; time <= 100; time++) {
        offer_at(time, time);
        advance(1);
    }
    assert_equal(join_taker(&taker), 1);
    assert_equal(taker.when, 100);
    assert_equal(stats().wakeups, 1);
}
