/* What the calls of <delayq.h> do on a queue of timers. */
#include "timers/timers.h"

static struct delayq_item head(void)
{
    struct delayq_item item;
    assert_ok(delayq_peek(queue, &item));
    return item;
}

TEST(a_queue_of_items_refuses_timers)
{
    struct delayq_timer timer = {{0}};
    delayq_loop *loop = NULL;
    REMAKE_MANUAL(.flags = DELAYQ_HOLD);
    assert_equal(delayq_timer_init(&timer, queue, note_run, NULL), -EINVAL);
    assert_equal(delayq_run_timers(queue, NULL), -EINVAL);
    assert_equal(delayq_dispatch(queue, 1, NULL, NULL), -EINVAL);
    assert_equal(delayq_loop_create(&loop, queue, DELAYQ_BACKEND_AUTO, NULL, NULL), -EINVAL);
}

static void try_every_call_for_items(struct delayq_item item)
{
    delayq_id id = item.id;
    delayq_loop *loop = NULL;
    const int64_t results[] = {
        delayq_offer(queue, 0, NULL, NULL),
        delayq_offer_at(queue, 0, NULL, NULL),
        delayq_put(queue, 0, NULL, NULL, 0, NULL),
        delayq_put_at(queue, 0, NULL, NULL, 0, NULL),
        delayq_repeat(queue, &item, 1, NULL),
        delayq_reschedule(queue, id, 9),
        delayq_reschedule_at(queue, id, 9),
        delayq_hasten(queue, id, -9),
        delayq_hasten_at(queue, id, -9),
        delayq_remove(queue, id, NULL),
        delayq_cancel(queue, id, NULL, 0, NULL),
        delayq_done(queue, id),
        delayq_finish(queue, id),
        delayq_retry(queue, id, 0),
        delayq_take(queue, &item),
        delayq_take_many(queue, &item, 1, 0, NULL),
        delayq_poll(queue, &item, 1),
        delayq_dispatch(queue, 1, ignore_item, NULL),
        delayq_loop_create(&loop, queue, DELAYQ_BACKEND_AUTO, ignore_item, NULL),
    };
    for (int i = 0; i < COUNT_OF(results); i++)
        assert_equal(results[i], -EINVAL);
}

static struct delayq_item seen[8];
static int seen_count;

static void see(const struct delayq_item *item, void *arg)
{
    (void)arg;
    assert_true(seen_count < COUNT_OF(seen));
    seen[seen_count++] = *item;
}

static int count_seen(void (*walk)(delayq *, delayq_item_fn *, void *))
{
    seen_count = 0;
    walk(queue, see, NULL);
    return seen_count;
}

static void try_them_on_a_held_item(struct delayq_timer *timer)
{
    assert_equal(count_seen(delayq_foreach_held), 1);
    assert_ptr_equal(seen[0].data, timer);
    try_every_call_for_items(seen[0]);
}

TEST_TWICE(a_queue_of_timers_refuses_items, thread_safe, single_thread)
{
    TIMERS(.flags = variant == 2 ? DELAYQ_SINGLE_THREAD : 0);
    variant = BY_DISPATCH;
    on_run = try_them_on_a_held_item;
    delayq_timer_start(A, 0, 0);
    try_every_call_for_items(head());
    assert_runs("A");
}

TEST(looks_see_the_time_that_a_timer_was_postponed_to)
{
    TIMERS();
    delayq_timer_start(A, DELAYQ_MS(1), 0);
    delayq_id id = head().id;
    delayq_timer_start(B, DELAYQ_MS(5), 0);
    delayq_timer_start(A, DELAYQ_MS(9), 0);
    assert_equal(deadline_of(id), DELAYQ_MS(9));
    assert_equal(count_seen(delayq_foreach), 2);
    assert_equal(seen[seen[0].data != A].deadline, DELAYQ_MS(9));
    assert_ptr_equal(head().data, B);
    delayq_timer_start(B, DELAYQ_MS(7), 0);
    assert_equal(delayq_timeout_ms(queue), 7);
    delayq_timer_start(B, DELAYQ_MS(8), 0);
    assert_ok(delayq_flush(queue, DELAYQ_MS(7), 0, NULL));
    assert_equal(delayq_flush(queue, DELAYQ_MS(8), 0, NULL), -ETIMEDOUT);
    delayq_timer_start(B, DELAYQ_MS(20), 0);
    advance(DELAYQ_MS(10));
    assert_equal(stats().overdue, DELAYQ_MS(1));
    delayq_timer_stop(A);
    assert_equal(state_of(id), -ENOENT);
    assert_equal(delayq_size(queue), 1);
}

static void see_self_as_held(struct delayq_timer *timer)
{
    assert_equal(stats().held, 1);
    assert_equal(count_seen(delayq_foreach_held), 1);
    assert_equal(state_of(seen[0].id), DELAYQ_HELD);
    assert_equal(delayq_flush(queue, 0, DELAYQ_NEVER, NULL), -EDEADLK);
    delayq_timer_close(timer);
    assert_equal(count_seen(delayq_foreach_held), 1);
    assert_null(seen[0].data);
}

TEST_SERVERS(a_running_timer_is_a_held_item_that_has_no_data_once_it_is_closed)
{
    TIMERS();
    on_run = see_self_as_held;
    delayq_timer_start(A, 0, 0);
    assert_runs("A");
}

TEST_SERVERS(statistics_count_starts_runs_and_stops)
{
    TIMERS();
    assert_equal(stats().offered + stats().pending + stats().removed, 0);
    delayq_timer_start(A, 1, 100);
    delayq_timer_start(B, 1, 0);
    delayq_timer_start(B, 3, 0);
    delayq_timer_start(C, 1, 0);
    delayq_timer_stop(C);
    advance(10);
    assert_runs("AB");
    struct delayq_stats found = stats();
    assert_equal(found.offered, 4);
    assert_equal(found.delivered, 2);
    assert_equal(found.removed, 1);
    assert_equal(found.pending, 1);
    assert_equal(found.held, 0);
    assert_equal(found.total_lateness, 9 + 7);
}

static void start_inside_a_clear(const struct delayq_item *item, void *arg)
{
    see(item, arg);
    assert_equal(delayq_timer_start(item->data, 0, 0), -EBUSY);
    if (item->data == B) {
        assert_equal(delayq_timer_start(C, 25, 0), STARTED);
        assert_equal(delayq_timer_start(C, 40, 0), STARTED);
        assert_ok(delayq_timer_close(B));
    }
}

TEST(a_clear_passes_timers_in_their_true_order_and_leaves_them_stopped)
{
    TIMERS();
    delayq_timer_start(A, 1, 0);
    delayq_timer_start(A, 30, 0);
    delayq_timer_start(B, 10, 0);
    delayq_timer_start(C, 20, 0);
    delayq_timer_start(D, DELAYQ_NEVER, 0);
    seen_count = 0;
    assert_equal(delayq_clear(queue, start_inside_a_clear, NULL), 4);
    assert_true(seen[0].data == B && seen[1].data == A && seen[2].data == C && seen[3].data == D);
    assert_true(seen[0].deadline == 10 && seen[1].deadline == 30 && seen[2].deadline == 40);
    assert_ok(delayq_timer_start(A, 50, 0));
    assert_equal(delayq_clear(queue, NULL, NULL), 1);
    assert_ok(delayq_timer_start(A, 60, 0));
    advance(60);
    assert_runs("A");
}

static void clear_again(const struct delayq_item *item, void *arg)
{
    (void)item;
    assert_equal(delayq_clear(queue, see, arg), 1);
}

TEST(a_clear_inside_a_clear_passes_true_deadlines)
{
    TIMERS();
    delayq_timer_start(A, 1, 0);
    delayq_timer_start(B, 2, 0);
    delayq_timer_start(B, 3, 0);
    seen_count = 0;
    assert_equal(delayq_clear(queue, clear_again, NULL), 1);
    assert_equal(seen[0].deadline, 3);
}

static void clear_the_queue(struct delayq_timer *timer)
{
    assert_equal(delayq_clear(queue, NULL, NULL), 1);
    assert_equal(delayq_timer_get(timer, NULL), RUNNING);
}

TEST_SERVERS(a_clear_stops_a_running_ticker_too)
{
    TIMERS();
    on_run = clear_the_queue;
    delayq_timer_start(A, -1, 1);
    delayq_timer_start(B, 0, 1);
    assert_runs("A");
    assert_equal(delayq_size(queue), 0);
}

TEST_SERVERS(a_close_refuses_every_start_and_lets_each_timer_run_once_more)
{
    TIMERS();
    delayq_timer_start(A, 1, 1);
    delayq_timer_start(B, 1, 0);
    delayq_timer_start(B, 2, 0);
    delayq_close(queue);
    assert_equal(delayq_timer_start(B, 3, 0), -ESHUTDOWN);
    assert_equal(delayq_timer_start_at(B, 0, 0), -ESHUTDOWN);
    assert_equal(delayq_timer_start(C, 0, 0), -ESHUTDOWN);
    assert_equal(next_run(B), 2);
    advance(2);
    assert_runs("AB");
    assert_ok(delayq_run_timers(queue, NULL));
    assert_equal(delayq_dispatch(queue, 1, NULL, NULL), -ESHUTDOWN);
}

static void start_again(struct delayq_timer *timer)
{
    delayq_timer_start(timer, 0, 0);
}

TEST(a_dispatch_keeps_to_its_limit_and_always_ends)
{
    TIMERS();
    on_run = start_again;
    for (int i = 0; i < 3; i++)
        delayq_timer_start(&timers[i], i - 3, 0);
    assert_equal(delayq_dispatch(queue, 2, NULL, NULL), 2);
    assert_equal(delayq_dispatch(queue, 99, NULL, NULL), 3);
    assert_equal(runs, 5);
}

static void dispatch_inside(struct delayq_timer *timer)
{
    if (timer == A) {
        delayq_timer_start(A, -9, 0);
        assert_equal(delayq_dispatch(queue, 9, NULL, NULL), 1);
    } else {
        assert_equal(delayq_timer_close(A), RUNNING | STARTED);
    }
}

TEST_SERVERS(a_nested_dispatch_neither_runs_nor_waits_for_the_outer_function)
{
    TIMERS();
    on_run = dispatch_inside;
    delayq_timer_start(A, -1, 0);
    delayq_timer_start(B, 0, 0);
    assert_runs("AB");
}

static void lock_the_queue(struct delayq_timer *timer)
{
    (void)timer;
    delayq_lock(queue);
}

TEST(no_function_runs_inside_delayq_lock)
{
    TIMERS();
    on_run = lock_the_queue;
    for (int i = 0; i < 3; i++)
        delayq_timer_start(&timers[i], i - 3, 0);
    assert_equal(delayq_run_timers(queue, NULL), -EDEADLK);
    assert_equal(delayq_run_timers(queue, NULL), -EDEADLK);
    delayq_unlock(queue);
    assert_equal(delayq_dispatch(queue, 9, NULL, NULL), 1);
    delayq_unlock(queue);
    assert_string_equal(take_runs(), "AB");
}

TEST(a_raised_token_comes_before_a_due_timer)
{
    TIMERS();
    delayq_timer_start(A, 0, 0);
    assert_ok(delayq_run_timers(queue, &(struct delayq_token){1}));
    assert_equal(runs, 0);
}

TEST(the_descriptor_follows_starts_stops_and_ticks)
{
    TIMERS();
    int fd = delayq_fd(queue);
    delayq_timer_start(A, 0, 0);
    assert_true(is_readable(fd, PATIENCE));
    delayq_timer_start(A, 5, 5);
    assert_false(is_readable(fd, 0));
    delayq_timer_start(A, 0, 5);
    assert_true(is_readable(fd, PATIENCE));
    assert_equal(delayq_dispatch(queue, 1, NULL, NULL), 1);
    assert_false(is_readable(fd, 0));
    advance(5);
    assert_true(is_readable(fd, PATIENCE));
    delayq_timer_stop(A);
    assert_false(is_readable(fd, 0));
}

TEST_TWICE(a_descriptor_that_fired_for_a_postponed_timer_is_quietened, by_a_dispatch, by_a_look)
{
    TIMERS();
    int fd = delayq_fd(queue);
    delayq_timer_start(A, 1, 0);
    delayq_timer_start(A, 5, 0);
    advance(1);
    assert_ok(variant == 1 ? delayq_dispatch(queue, 1, NULL, NULL) : delayq_timer_get(B, NULL));
    assert_false(is_readable(fd, 0));
    advance(4);
    assert_true(is_readable(fd, PATIENCE));
}

TEST(a_runner_quietens_a_lazy_descriptor)
{
    TIMERS(.flags = DELAYQ_SINGLE_THREAD | DELAYQ_LAZY_REARM);
    int fd = delayq_fd(queue);
    delayq_timer_start(A, 0, 0);
    assert_true(is_readable(fd, PATIENCE));
    assert_equal(delayq_run_timers(queue, NULL), -EDEADLK);
    assert_false(is_readable(fd, 0));
}

TEST(slack_rounds_a_timers_wake_up_and_not_its_deadline)
{
    TIMERS(.slack = 10);
    int fd = delayq_fd(queue);
    delayq_timer_start(A, 3, 10);
    delayq_timer_start(B, 7, 0);
    advance(9);
    assert_false(is_readable(fd, 0));
    advance(1);
    assert_true(is_readable(fd, PATIENCE));
    assert_runs("AB");
    assert_equal(next_run(A), 13);
}

TEST_TWICE(slack_does_not_delay_an_overdue_timer_that_is_started_for_now, by_delay, by_deadline)
{
    TIMERS(.slack = 100);
    int fd = delayq_fd(queue);
    assert_ok(delayq_timer_start(A, 5, 0));
    advance(50);
    assert_false(is_readable(fd, 0));
    assert_equal(variant == 1 ? delayq_timer_start(A, 0, 0) : delayq_timer_start_at(A, 50, 0),
                 STARTED);
    assert_true(is_readable(fd, PATIENCE));
}

/* Every timer is stale, and most are looked at again after they have been moved. */
TEST(a_peek_finds_the_head_though_moved_timers_tie_with_stale_ones)
{
    static struct delayq_timer many[4096];
    remake_bare_queue((struct delayq_options){.clock = DELAYQ_CLOCK_MANUAL});
    for (int i = 0; i < COUNT_OF(many); i++)
        assert_ok(delayq_timer_init(&many[i], queue, note_run, NULL));
    for (int i = 0; i < COUNT_OF(many); i += 16)
        assert_ok(delayq_timer_start(&many[i], 20, 0));
    for (int i = 0; i < COUNT_OF(many); i++)
        assert_true(i % 16 == 0 || delayq_timer_start(&many[i], 10, 0) == 0);
    for (int i = 0; i < COUNT_OF(many); i++)
        assert_equal(delayq_timer_start(&many[i], i % 16 ? 20 : 30, 0), STARTED);
    struct delayq_item head;
    assert_ok(delayq_peek(queue, &head));
    assert_equal(next_run(head.data), 20);
    for (int i = 0; i < COUNT_OF(many); i++)
        delayq_timer_close(&many[i]);
}
