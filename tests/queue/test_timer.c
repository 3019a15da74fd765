/* What each call on a timer does where no other thread is involved. */
#include "queue/timer_state.h" /* First, as its parameters would shadow `queue`. */

#include "timers/timers.h"

#include <delayq/private.h>
#include <stdlib.h>
#include <string.h>

TEST_SERVERS(timers_run_once_in_deadline_order_and_never_early)
{
    TIMERS();
    advance(100);
    assert_ok(delayq_timer_start(A, 30, 0));
    assert_ok(delayq_timer_start_at(B, 110, 0));
    assert_ok(delayq_timer_start(C, 20, 0));
    assert_ok(delayq_timer_start(D, -5, 0));
    assert_runs("D");
    advance(9);
    assert_runs("");
    advance(21);
    assert_runs("BCA");
    advance(1000);
    assert_runs("");
    assert_ok(delayq_timer_get(A, NULL));
    assert_equal(next_run(A), DELAYQ_NEVER);
}

TEST_SERVERS(a_start_replaces_the_time_whether_earlier_or_later)
{
    TIMERS();
    for (int i = 0; i < 4; i++)
        assert_ok(delayq_timer_start_at(&timers[i], 10 + i, 0));
    assert_equal(delayq_timer_start_at(A, 40, 0), STARTED);
    assert_equal(delayq_timer_start_at(B, 50, 0), STARTED);
    assert_equal(delayq_timer_start_at(B, 30, 0), STARTED);
    assert_equal(delayq_timer_start_at(D, 5, 0), STARTED);
    assert_equal(next_run(A), 40);
    advance(29);
    assert_runs("DC");
    advance(11);
    assert_runs("BA");
}

TEST_SERVERS(a_stopped_timer_does_not_run_until_it_is_started)
{
    TIMERS();
    assert_ok(delayq_timer_stop(A));
    assert_ok(delayq_timer_stop_wait(A));
    for (int i = 0; i < 3; i++)
        delayq_timer_start(&timers[i], 0, 5);
    assert_equal(delayq_timer_stop(A), STARTED);
    assert_equal(delayq_timer_stop_wait(B), STARTED);
    assert_equal(delayq_timer_close(C), STARTED);
    assert_runs("");
    assert_ok(delayq_timer_start(A, 1, 0));
    assert_ok(delayq_timer_start(B, 2, 0));
    advance(100);
    assert_runs("AB");
    assert_equal(delayq_size(queue), 0);
}

TEST_SERVERS(a_period_keeps_to_its_grid_and_skips_what_it_missed)
{
    TIMERS();
    delayq_timer_start(A, 3, 10);
    advance(4);
    assert_runs("A");
    assert_equal(next_run(A), 13);
    advance(49);
    assert_runs("A");
    assert_equal(next_run(A), 63);
    delayq_timer_start_at(A, 65, 10);
    advance(12);
    assert_runs("A");
    assert_equal(next_run(A), 75);
    delayq_timer_start_at(A, 76, 1);
    advance(11);
    assert_runs("A");
    assert_equal(next_run(A), 77);
    delayq_timer_start_at(A, 78, 0);
    advance(2);
    assert_runs("A");
    assert_ok(delayq_timer_get(A, NULL));
}

TEST_SERVERS(a_timer_at_never_is_started_and_never_runs)
{
    TIMERS();
    advance(1);
    delayq_timer_start(A, 5, 0);
    assert_equal(delayq_timer_start(A, DELAYQ_NEVER, 0), STARTED);
    delayq_timer_start(B, 0, DELAYQ_NEVER);
    delayq_timer_start(C, INT64_MIN, 0);
    advance(DELAYQ_NEVER);
    assert_runs("CB");
    assert_equal(delayq_timer_get(B, NULL), STARTED);
    assert_equal(next_run(A), DELAYQ_NEVER);
    assert_equal(delayq_timer_start_at(A, 0, 0), STARTED);
    assert_runs("A");
}

static void change_own_state(struct delayq_timer *timer)
{
    int repeats = timer == B ? STARTED : 0;
    assert_equal(delayq_timer_get(timer, NULL), RUNNING | repeats);
    assert_equal(next_run(timer), repeats ? 10 : DELAYQ_NEVER);
    assert_equal(delayq_timer_stop(timer), RUNNING | repeats);
    assert_equal(next_run(timer), DELAYQ_NEVER);
    assert_equal(delayq_timer_start(timer, 5, 0), RUNNING);
    assert_equal(delayq_timer_start(timer, 7, 3), RUNNING | STARTED);
    assert_equal(next_run(timer), 7);
    if (timer == B)
        assert_equal(delayq_timer_stop_wait(timer), RUNNING | STARTED);
    if (timer == C) {
        assert_equal(delayq_timer_close(timer), RUNNING | STARTED);
        assert_equal(delayq_timer_start(timer, 0, 0), -ESHUTDOWN);
        assert_true(delayq_timer_close(timer) >= 0);
    }
}

TEST_SERVERS(a_function_may_start_stop_and_close_its_own_timer)
{
    TIMERS();
    on_run = change_own_state;
    delayq_timer_start_at(A, -1, 0);
    delayq_timer_start_at(B, 0, 10);
    delayq_timer_start_at(C, -2, 0);
    assert_runs("CAB");
    on_run = NULL;
    advance(7);
    assert_runs("A");
    assert_equal(next_run(A), 10);
    assert_equal(stats().pending + stats().held, 1);
}

static void change_the_others(struct delayq_timer *timer)
{
    if (timer != A)
        return;
    assert_equal(delayq_timer_stop(B), STARTED);
    assert_equal(delayq_timer_close(C), STARTED);
    assert_equal(delayq_timer_start(D, 1, 0), STARTED);
}

TEST_SERVERS(a_due_timer_that_a_function_stops_closes_or_postpones_does_not_run)
{
    TIMERS();
    on_run = change_the_others;
    for (int i = 0; i < 4; i++)
        delayq_timer_start(&timers[i], i, 0);
    advance(10);
    assert_runs("A");
    advance(1);
    assert_runs("D");
}

/* Without a sanitizer, the scribble is what shows a later use. */
static void close_and_free(struct delayq_timer *timer, void *arg)
{
    assert_equal(delayq_timer_close(timer), RUNNING | STARTED);
    memset(timer, 0x55, sizeof(*timer));
    if (arg)
        free(timer);
    runs++;
}

TEST_SERVERS(a_function_may_free_its_timer)
{
    TIMERS();
    struct delayq_timer *freed = malloc(sizeof(*freed));
    struct delayq_timer kept;
    assert_ok(delayq_timer_init(freed, queue, close_and_free, freed));
    assert_ok(delayq_timer_init(&kept, queue, close_and_free, NULL));
    delayq_timer_start(freed, 0, 1);
    delayq_timer_start(&kept, 0, 1);
    serve();
    assert_equal(runs, 2);
    assert_equal(stats().pending + stats().held, 0);
    for (size_t i = 0; i < sizeof(kept); i++)
        assert_equal(((unsigned char *)&kept)[i], 0x55);
}

static void destroy_the_queue(struct delayq_timer *timer)
{
    delayq_destroy(queue);
    queue = NULL;
    assert_equal(delayq_timer_start(timer, 0, 0), -ESHUTDOWN);
    for (int i = 0; i < 4; i++)
        assert_ok(delayq_timer_close(&timers[i]));
}

TEST_SERVERS(a_function_may_destroy_its_queue)
{
    TIMERS();
    on_run = destroy_the_queue;
    delayq_timer_start(A, -1, 1);
    delayq_timer_start(B, 0, 0);
    if (variant == BY_RUN_TIMERS)
        assert_ok(delayq_run_timers(queue, NULL));
    else
        serve();
    assert_string_equal(take_runs(), "A");
}

static void assert_closed(struct delayq_timer *timer)
{
    int64_t deadline = 0;
    assert_equal(delayq_timer_start(timer, 100, 0), -ESHUTDOWN);
    assert_equal(delayq_timer_start_at(timer, 100, 0), -ESHUTDOWN);
    assert_equal(delayq_timer_stop(timer), -ESHUTDOWN);
    assert_equal(delayq_timer_stop_wait(timer), -ESHUTDOWN);
    assert_equal(delayq_timer_get(timer, &deadline), -ESHUTDOWN);
    assert_equal(deadline, DELAYQ_NEVER);
    assert_ok(delayq_timer_close(timer));
    assert_ok(delayq_timer_close(timer));
}

TEST(a_timer_that_is_zeroed_or_closed_or_has_lost_its_queue_refuses_all_but_a_close)
{
    TIMERS();
    assert_closed(&(struct delayq_timer){{0}});
    delayq_timer_start(A, 1, 0);
    delayq_timer_start(B, 1, 0);
    delayq_timer_close(A);
    assert_closed(A);
    assert_equal(delayq_size(queue), 1);
    delayq_destroy(queue);
    queue = NULL;
    assert_closed(B);
    assert_closed(C);
}

TEST(a_closed_timer_can_be_made_again)
{
    TIMERS();
    delayq_timer_start(A, 1, 1);
    delayq_timer_close(A);
    assert_ok(delayq_timer_init(A, queue, note_run, data_of(0)));
    assert_ok(delayq_timer_start(A, 2, 0));
    advance(2);
    assert_runs("A");
}

TEST(invalid_arguments_change_nothing)
{
    TIMERS();
    struct delayq_timer timer = {{0}};
    delayq *other = NULL;
    assert_equal(delayq_create_timers(NULL, NULL), -EINVAL);
    assert_equal(delayq_create_timers(&other, &(struct delayq_options){.slack = -1}), -EINVAL);
    assert_equal(delayq_run_timers(NULL, NULL), -EINVAL);
    assert_equal(delayq_timer_init(NULL, queue, note_run, NULL), -EINVAL);
    assert_equal(delayq_timer_init(&timer, NULL, note_run, NULL), -EINVAL);
    assert_equal(delayq_timer_init(&timer, queue, NULL, NULL), -EINVAL);
    assert_closed(&timer);
    assert_equal(delayq_timer_start(NULL, 0, 0), -EINVAL);
    assert_equal(delayq_timer_start_at(NULL, 0, 0), -EINVAL);
    assert_equal(delayq_timer_stop(NULL), -EINVAL);
    assert_equal(delayq_timer_stop_wait(NULL), -EINVAL);
    assert_equal(delayq_timer_close(NULL), -EINVAL);
    assert_equal(delayq_timer_get(NULL, NULL), -EINVAL);
    assert_equal(delayq_timer_start(A, 0, -1), -EINVAL);
    assert_equal(delayq_timer_start_at(A, 0, -1), -EINVAL);
    assert_equal(delayq_size(queue), 0);
}

TEST_SERVERS(a_ticker_keeps_its_room_in_a_full_queue)
{
    TIMERS(.capacity = 4);
    struct delayq_timer extra = {{0}};
    delayq_timer_start(A, 1, 1);
    for (int tick = 0; tick < 50; tick++) {
        assert_equal(delayq_timer_init(&extra, queue, note_run, NULL), -ENOSPC);
        advance(1);
        assert_runs("A");
    }
    assert_closed(&extra);
    delayq_timer_close(B);
    assert_ok(delayq_timer_init(&extra, queue, note_run, NULL));
    delayq_timer_close(&extra);
}

static void close_own_timer(struct delayq_timer *timer)
{
    delayq_timer_close(timer);
}

TEST(a_timer_that_closes_itself_gives_its_room_back)
{
    TIMERS(.capacity = 4);
    on_run = close_own_timer;
    delayq_timer_start(A, 0, 0);
    assert_runs("A");
    assert_ok(delayq_timer_init(A, queue, note_run, data_of(0)));
}

TEST_SERVERS(a_single_thread_queue_runs_timers)
{
    TIMERS(.flags = DELAYQ_SINGLE_THREAD);
    delayq_timer_start(A, 1, 10);
    delayq_timer_start(B, 1, 0);
    delayq_timer_start(B, 2, 0);
    advance(2);
    if (variant == BY_RUN_TIMERS)
        assert_equal(delayq_run_timers(queue, NULL), -EDEADLK);
    else
        serve();
    assert_string_equal(take_runs(), "AB");
    assert_equal(delayq_timer_stop_wait(A), STARTED);
    assert_equal(delayq_offer(queue, 0, NULL, NULL), -EINVAL);
}

TEST(a_runner_that_cannot_sleep_runs_what_has_only_just_fallen_due)
{
    remake_timers((struct delayq_options){.flags = DELAYQ_SINGLE_THREAD});
    for (int round = 1; round <= 20; round++) {
        delayq_timer_start(A, 0, 0);
        assert_equal(delayq_run_timers(queue, NULL), -EDEADLK);
        assert_equal(runs, round);
    }
}

static void fail_to_move(struct delayq_timer *timer)
{
    assert_equal(delayq_timer_move_(timer, 100, 0), -ENOENT);
}

TEST(a_move_acts_only_on_a_pending_timer_and_can_keep_its_period)
{
    TIMERS();
    on_run = fail_to_move;
    fail_to_move(A);
    delayq_timer_start(A, 5, 10);
    assert_ok(delayq_timer_move_(A, 7, -1));
    assert_equal(next_run(A), 7);
    assert_ok(delayq_timer_move_(A, 0, -1));
    delayq_timer_start(B, 0, 10);
    assert_ok(delayq_timer_move_(B, 1, 0));
    advance(1);
    assert_runs("AB");
    assert_equal(next_run(A), 10);
    assert_equal(next_run(B), DELAYQ_NEVER);
    delayq_close(queue);
    fail_to_move(A);
    delayq_timer_close(A);
    assert_equal(delayq_timer_move_(A, 100, 0), -ESHUTDOWN);
}

static int64_t ran_at;

static void note_time_and_close(struct delayq_timer *timer)
{
    (void)timer;
    ran_at = delayq_now(queue);
    delayq_close(queue);
}

static void run_until_finished(void)
{
    if (variant == BY_RUN_TIMERS) {
        assert_ok(delayq_run_timers(queue, NULL));
    } else if (variant == BY_DISPATCH) {
        do
            assert_true(is_readable(delayq_fd(queue), PATIENCE));
        while (delayq_dispatch(queue, 8, NULL, NULL) >= 0);
    } else {
        delayq_loop *loop = make_loop(NULL, NULL);
        assert_true(delayq_loop_run(loop) >= 0);
        delayq_loop_destroy(loop);
    }
}

TEST_SERVERS(a_postponed_timer_wakes_its_server_on_each_system_clock)
{
    for (uint32_t clock = 0; clock < DELAYQ_CLOCK_MANUAL; clock++) {
        remake_timers((struct delayq_options){.clock = clock});
        on_run = note_time_and_close;
        int64_t before = delayq_now(queue);
        delayq_timer_start(A, DELAYQ_MS(1), 0);
        delayq_timer_start(A, DELAYQ_MS(5), DELAYQ_SEC(1000));
        delayq_timer_start(A, DELAYQ_MS(8), DELAYQ_SEC(1000));
        int64_t deadline = next_run(A);
        assert_in_range(deadline - DELAYQ_MS(8), before, delayq_now(queue));
        run_until_finished();
        assert_string_equal(take_runs(), "A");
        assert_true(ran_at >= deadline);
    }
}

/* On i686 one of the two is aligned to only 4 bytes. */
TEST(a_timer_stays_within_its_memory_at_any_address_that_its_type_allows)
{
    TIMERS();
    for (size_t offset = 8; offset < 16; offset += _Alignof(struct delayq_timer)) {
        _Alignas(8) unsigned char bytes[sizeof(struct delayq_timer) + 24];
        memset(bytes, 0x55, sizeof(bytes));
        struct delayq_timer *timer = (void *)&bytes[offset];
        assert_equal((uintptr_t)&dq_timer(timer)->deadline % 8, 0);
        assert_ok(delayq_timer_init(timer, queue, close_and_free, NULL));
        delayq_timer_start(timer, 1, 1);
        assert_equal(delayq_timer_start(timer, DELAYQ_SEC(5), 1), STARTED);
        assert_equal(next_run(timer), delayq_now(queue) + DELAYQ_SEC(5));
        advance(DELAYQ_SEC(5));
        serve();
        for (size_t i = 0; i < sizeof(bytes); i++)
            assert_equal(bytes[i], 0x55);
    }
}
