/* delayq_flush: what it waits for, and what else ends its wait. */
#include "support/blocked.h"

#include <delayq/timer.h>
#include <signal.h>

/* A new queue with one item, number 1, which is held. */
static delayq_id hold_one(uint32_t flags)
{
    REMAKE_MANUAL(.flags = DELAYQ_HOLD | flags);
    delayq_id id = offer_at(0, 1);
    assert_delivers(1);
    return id;
}

static int call_flush(struct blocked *flush)
{
    return delayq_flush(queue, flush->item.deadline, flush->timeout, flush->token);
}

static void start_flush(struct blocked *flush, int64_t deadline)
{
    flush->item.deadline = deadline;
    start_blocked(flush, call_flush);
    assert_false(flush->done);
}

static void assert_still_waits(struct blocked *flush)
{
    AWAIT(flush->done || is_asleep(flush->task));
    assert_false(flush->done);
}

static int try_flush(int64_t deadline)
{
    return delayq_flush(queue, deadline, 0, NULL);
}

TEST(it_needs_a_queue_that_holds_and_a_timeout_that_is_not_negative)
{
    assert_equal(try_flush(0), -EINVAL);
    REMAKE_MANUAL(.flags = DELAYQ_HOLD);
    assert_equal(delayq_flush(queue, 0, -1, NULL), -EINVAL);
    assert_ok(delayq_flush(queue, DELAYQ_NEVER, DELAYQ_NEVER, NULL));
}

TEST(it_waits_for_what_is_held_and_what_falls_due_by_its_deadline)
{
    delayq_id id = hold_one(0);
    assert_equal(try_flush(INT64_MIN), -ETIMEDOUT);
    assert_ok(delayq_retry(queue, id, 10));
    assert_ok(try_flush(9));
    assert_equal(try_flush(10), -ETIMEDOUT);
    assert_ok(delayq_reschedule(queue, id, DELAYQ_NEVER - 1));
    assert_equal(try_flush(DELAYQ_NEVER), -ETIMEDOUT);
    assert_ok(delayq_reschedule(queue, id, DELAYQ_NEVER));
    assert_ok(try_flush(DELAYQ_NEVER));
}

TEST(it_waits_through_retries_and_wakes_once)
{
    delayq_id id = hold_one(0);
    struct blocked flush = {0};
    start_flush(&flush, DELAYQ_NEVER);
    for (int i = 0; i < 3; i++) {
        assert_ok(delayq_retry(queue, id, 10));
        advance(10);
        assert_delivers(1);
        assert_still_waits(&flush);
    }
    assert_ok(delayq_finish(queue, id));
    assert_ok(join_blocked(&flush));
    assert_equal(stats().wakeups, 1);
}

TEST(whatever_takes_the_last_item_away_ends_it)
{
    for (int call = 0; call < 8; call++) {
        delayq_id id = hold_one(0);
        if (call >= 3)
            assert_ok(delayq_retry(queue, id, 10));
        struct blocked flush = {0};
        start_flush(&flush, 10);
        if (call < 2)
            assert_ok((call == 0 ? delayq_done : delayq_finish)(queue, id));
        else if (call < 4)
            assert_ok((call == 2 ? delayq_retry : delayq_reschedule)(queue, id, 11));
        else if (call == 4)
            assert_ok(delayq_remove(queue, id, NULL));
        else if (call == 5)
            assert_ok(delayq_cancel(queue, id, NULL, 0, NULL));
        else
            assert_equal(delayq_clear(queue, call == 6 ? ignore_item : NULL, NULL), 1);
        assert_ok(join_blocked(&flush));
    }
}

static void ignore_signal(int number)
{
    (void)number;
}

TEST(a_cancel_a_close_a_clear_or_a_signal_does_not_while_an_item_is_held)
{
    delayq_id id = hold_one(0);
    struct blocked flush = {0};
    start_flush(&flush, 0);
    assert_ok(sigaction(SIGUSR1, &(struct sigaction){.sa_handler = ignore_signal}, NULL));
    assert_ok(pthread_kill(flush.thread, SIGUSR1));
    assert_equal(delayq_cancel(queue, id, NULL, 0, NULL), -EINPROGRESS);
    delayq_close(queue);
    delayq_clear(queue, NULL, NULL);
    assert_still_waits(&flush);
    assert_ok(delayq_finish(queue, id));
    assert_ok(join_blocked(&flush));
}

TEST(each_of_many_flushes_ends_at_its_own_deadline)
{
    delayq_id id = hold_one(0);
    struct blocked flushes[12] = {{0}};
    for (int i = 0; i < COUNT_OF(flushes); i++)
        start_flush(&flushes[i * 5 % 12], i * 5 % 12 / 2);
    for (int time = 0; time < 6; time++) {
        assert_ok(delayq_retry(queue, id, 1));
        for (int i = 2 * time; i < COUNT_OF(flushes); i++) {
            if (i / 2 == time)
                assert_ok(join_blocked(&flushes[i]));
            else
                assert_still_waits(&flushes[i]);
        }
        advance(1);
        assert_delivers(1);
    }
}

static atomic_bool frozen;

static void freeze(int number)
{
    (void)number;
    for (frozen = true; frozen;)
        sleep_for(DELAYQ_US(100));
}

TEST(a_moment_of_being_flushed_is_not_missed)
{
    delayq_id id = hold_one(0);
    struct blocked flush = {0};
    start_flush(&flush, 0);
    assert_ok(sigaction(SIGUSR1, &(struct sigaction){.sa_handler = freeze}, NULL));
    assert_ok(pthread_kill(flush.thread, SIGUSR1));
    AWAIT(frozen);
    assert_ok(delayq_finish(queue, id));
    offer_at(0, 2);
    frozen = false;
    assert_ok(join_blocked(&flush));
}

TEST(but_there_is_no_such_moment_inside_the_lock)
{
    delayq_id id = hold_one(0);
    struct blocked flush = {0};
    start_flush(&flush, 0);
    delayq_lock(queue);
    assert_ok(delayq_finish(queue, id));
    id = offer_at(0, 2);
    delayq_unlock(queue);
    assert_still_waits(&flush);
    assert_ok(delayq_remove(queue, id, NULL));
    assert_ok(join_blocked(&flush));
}

TEST(its_timeout_runs_on_the_monotonic_clock)
{
    hold_one(0);
    int64_t start = monotonic();
    assert_equal(delayq_flush(queue, 0, DELAYQ_MS(10), NULL), -ETIMEDOUT);
    assert_in_range(monotonic() - start, DELAYQ_MS(10), PATIENCE);
}

TEST(a_token_stops_all_its_flushes_and_no_others_and_comes_before_success)
{
    delayq_id id = hold_one(0);
    struct delayq_token tokens[2] = {{0}};
    struct blocked flushes[] = {{.token = tokens}, {.token = tokens + 1}, {.token = tokens}};
    for (int i = 0; i < COUNT_OF(flushes); i++)
        start_flush(&flushes[i], i);
    delayq_interrupt(queue, tokens);
    assert_equal(join_blocked(&flushes[0]), -EINTR);
    assert_equal(join_blocked(&flushes[2]), -EINTR);
    assert_ok(delayq_finish(queue, id));
    assert_ok(join_blocked(&flushes[1]));
    assert_equal(delayq_flush(queue, 0, 0, tokens), -EINTR);
}

TEST(a_cancelled_flush_leaves_the_others_waiting)
{
    delayq_id id = hold_one(0);
    struct blocked flushes[2] = {{0}};
    for (int i = 0; i < COUNT_OF(flushes); i++)
        start_flush(&flushes[i], 0);
    assert_ok(pthread_cancel(flushes[0].thread));
    assert_ptr_equal(join_thread(flushes[0].thread), PTHREAD_CANCELED);
    assert_still_waits(&flushes[1]);
    assert_ok(delayq_finish(queue, id));
    assert_ok(join_blocked(&flushes[1]));
}

TEST_TWICE(a_flush_that_would_block_for_ever_fails, inside_the_lock, on_a_single_thread)
{
    delayq_id id = hold_one(variant == 2 ? DELAYQ_SINGLE_THREAD : 0);
    if (variant == 1)
        delayq_lock(queue);
    assert_equal(delayq_flush(queue, 0, PATIENCE, NULL), -EDEADLK);
    assert_equal(try_flush(0), -ETIMEDOUT);
    assert_ok(delayq_finish(queue, id));
    assert_ok(delayq_flush(queue, 0, DELAYQ_NEVER, NULL));
    delayq_unlock(queue);
}

static void flush_in_a_callback(const struct delayq_item *item, void *arg)
{
    (void)arg;
    struct blocked other = {0};
    start_flush(&other, 0);
    assert_equal(delayq_flush(queue, 0, PATIENCE, NULL), -EDEADLK);
    assert_ok(delayq_retry(queue, item->id, 0));
    /* Now the hold is not this callback's. */
    assert_delivers(1);
    assert_equal(delayq_flush(queue, 0, DELAYQ_MS(1), NULL), -ETIMEDOUT);
    assert_ok(delayq_finish(queue, item->id));
    assert_ok(join_blocked(&other));
}

TEST(so_does_that_of_a_callback_until_its_hold_has_ended)
{
    delayq_id id = hold_one(0);
    assert_ok(delayq_retry(queue, id, 0));
    assert_equal(delayq_dispatch(queue, 1, flush_in_a_callback, NULL), 1);
}

static void stop_running_timers(struct delayq_timer *timer, void *token)
{
    (void)timer;
    delayq_interrupt(queue, token);
}

TEST(the_end_of_a_timers_run_ends_it_though_that_thread_runs_no_more)
{
    delayq_destroy(queue);
    assert_ok(delayq_create_timers(&queue, &(struct delayq_options){.clock = DELAYQ_CLOCK_MANUAL}));
    struct delayq_token token = {0};
    struct delayq_timer timer;
    assert_ok(delayq_timer_init(&timer, queue, stop_running_timers, &token));
    assert_ok(delayq_timer_start(&timer, 0, 0));
    struct blocked flush = {0};
    start_flush(&flush, 0);
    assert_ok(delayq_run_timers(queue, &token));
    assert_ok(join_blocked(&flush));
    delayq_timer_close(&timer);
}

static void *tick(void *ticks)
{
    struct delayq_item item;
    while (delayq_take(queue, &item) == 0) {
        ((int *)ticks)[number_of(&item)]++;
        delayq_retry(queue, item.id, 1 + number_of(&item));
    }
    return NULL;
}

TEST(a_test_can_wait_for_its_workers_after_each_advance)
{
    REMAKE_MANUAL(.flags = DELAYQ_HOLD);
    int ticks[8] = {0};
    pthread_t workers[4];
    for (int i = 0; i < COUNT_OF(ticks); i++)
        offer_at(1 + i, i);
    for (int i = 0; i < COUNT_OF(workers); i++)
        workers[i] = start_thread(tick, ticks);
    for (int time = 1; time <= 50; time++) {
        advance(1);
        assert_ok(delayq_flush(queue, delayq_now(queue), PATIENCE, NULL));
        for (int i = 0; i < COUNT_OF(ticks); i++)
            assert_equal(ticks[i], time / (1 + i));
    }
    delayq_close(queue);
    delayq_clear(queue, NULL, NULL);
    for (int i = 0; i < COUNT_OF(workers); i++)
        join_thread(workers[i]);
}
