/* The queue in other people's loops: edge-triggered, with no descriptor, or under their lock. */
#include "support/check.h"

#include <delayq/timer.h>
#include <limits.h>
#include <poll.h>
#include <sys/epoll.h>
#include <unistd.h>

static int take_one_at_once(void)
{
    struct delayq_item item;
    int count = delayq_take_many(queue, &item, 1, 0, NULL);
    return count == 1 ? number_of(&item) : count == -ETIMEDOUT ? 0 : count;
}

TEST_TWICE(one_item_for_each_edge_strands_none, by_poll, by_take)
{
    const struct delayq_options kinds[] = {
        {.clock = DELAYQ_CLOCK_MONOTONIC}, {.clock = DELAYQ_CLOCK_REALTIME},
        {.clock = DELAYQ_CLOCK_MANUAL},    {.flags = DELAYQ_SINGLE_THREAD},
        {.flags = DELAYQ_LAZY_REARM},      {.flags = DELAYQ_HOLD, .slack = DELAYQ_MS(1)},
    };
    for (int i = 0; i < 2 * COUNT_OF(kinds); i++) {
        remake_queue(kinds[i / 2]);
        int fd = delayq_fd(queue);
        int epoll = epoll_create1(EPOLL_CLOEXEC);
        struct epoll_event event = {.events = EPOLLIN | EPOLLET};
        assert_ok(epoll_ctl(epoll, EPOLL_CTL_ADD, fd, &event));
        for (int number = 1; number <= 5; number++)
            assert_ok(delayq_offer(queue, 0, data_of(number), NULL));
        for (int number = 1; number <= 5; number++) {
            assert_equal(epoll_wait(epoll, &event, 1, PATIENCE_SECONDS * 1000), 1);
            uint64_t expiries;
            if (i % 2)
                assert_equal(read(fd, &expiries, sizeof(expiries)), sizeof(expiries));
            assert_equal(variant == 1 ? poll_one() : take_one_at_once(), number);
        }
        assert_false(is_readable(fd, 0));
        close(epoll);
    }
}

TEST(a_take_that_waits_in_vain_leaves_a_lazy_descriptor_quiet)
{
    REMAKE_MANUAL(.flags = DELAYQ_LAZY_REARM);
    int fd = delayq_fd(queue);
    assert_ok(delayq_remove(queue, offer_at(0, 1), NULL));
    assert_true(is_readable(fd, PATIENCE));
    assert_equal(delayq_take_many(queue, &(struct delayq_item){0}, 1, 1, NULL), -ETIMEDOUT);
    assert_false(is_readable(fd, 0));
}

static void count_run(struct delayq_timer *timer, void *runs)
{
    (void)timer;
    ++*(int *)runs;
}

TEST_TWICE(running_the_due_timers_leaves_the_descriptor_set_for_the_next_tick, exact, lazy)
{
    delayq_destroy(queue);
    struct delayq_options options = {
        .flags = DELAYQ_SINGLE_THREAD | (variant == 2 ? DELAYQ_LAZY_REARM : 0),
        .clock = DELAYQ_CLOCK_MANUAL,
    };
    assert_ok(delayq_create_timers(&queue, &options));
    int fd = delayq_fd(queue);
    int runs = 0;
    struct delayq_timer timers[2];
    for (int i = 0; i < COUNT_OF(timers); i++) {
        assert_ok(delayq_timer_init(&timers[i], queue, count_run, &runs));
        assert_ok(delayq_timer_start(&timers[i], 5 + 1000 * i, 5));
    }
    for (int tick = 1; tick <= 3; tick++) {
        advance(5);
        assert_true(is_readable(fd, PATIENCE));
        assert_equal(delayq_run_timers(queue, NULL), -EDEADLK);
        assert_equal(runs, tick);
        assert_false(is_readable(fd, 0));
    }
    for (int i = 0; i < COUNT_OF(timers); i++)
        delayq_timer_close(&timers[i]);
}

static void start_again_much_later(struct delayq_timer *timer, void *arg)
{
    (void)arg;
    delayq_timer_start(timer, DELAYQ_SEC(1000), 0);
}

TEST(a_timer_that_its_function_starts_again_moves_the_descriptor_when_that_returns)
{
    delayq_destroy(queue);
    assert_ok(
        delayq_create_timers(&queue, &(struct delayq_options){.flags = DELAYQ_SINGLE_THREAD}));
    struct delayq_timer timers[2];
    for (int i = 0; i < COUNT_OF(timers); i++) {
        assert_ok(delayq_timer_init(&timers[i], queue, start_again_much_later, NULL));
        assert_ok(delayq_timer_start(&timers[i], DELAYQ_SEC(2000) * i, 0));
    }
    assert_true(delayq_fd(queue) >= 0);
    assert_equal(delayq_run_timers(queue, NULL), -EDEADLK);
    assert_equal(stats().rearms, 3); /* For the first, the second, and the first again. */
    for (int i = 0; i < COUNT_OF(timers); i++)
        delayq_timer_close(&timers[i]);
}

TEST(the_timeout_is_rounded_up_and_fits_an_int)
{
    static const struct {
        int64_t delay;
        int timeout;
    } cases[] = {
        {INT64_MIN, 0},
        {0, 0},
        {1, 1},
        {DELAYQ_MS(1), 1},
        {DELAYQ_MS(1) + 1, 2},
        {DELAYQ_MS(INT_MAX - 1), INT_MAX - 1},
        {DELAYQ_MS(INT_MAX) + 1, INT_MAX},
        {INT64_MAX - 8, INT_MAX},
        {DELAYQ_NEVER, -1},
    };
    advance(7);
    assert_equal(delayq_timeout_ms(queue), -1);
    delayq_id id = offer_at(0, 1);
    for (int i = 0; i < COUNT_OF(cases); i++) {
        assert_ok(delayq_reschedule(queue, id, cases[i].delay));
        assert_equal(delayq_timeout_ms(queue), cases[i].timeout);
    }
}

TEST(it_counts_the_slack_of_an_item_that_is_not_yet_due)
{
    REMAKE_MANUAL(.slack = DELAYQ_MS(100));
    offer_at(DELAYQ_MS(30), 1);
    advance(DELAYQ_MS(10));
    assert_equal(delayq_timeout_ms(queue), 90);
    advance(DELAYQ_MS(20));
    assert_equal(delayq_timeout_ms(queue), 0);
}

TEST(it_is_0_once_the_queue_is_finished_and_not_before)
{
    REMAKE_MANUAL(.flags = DELAYQ_HOLD);
    delayq_id id = offer_at(0, 1);
    assert_delivers(1);
    assert_ok(delayq_reschedule(queue, id, 5));
    delayq_close(queue);
    assert_equal(delayq_timeout_ms(queue), -1);
    assert_equal(delayq_done(queue, id), 1);
    assert_equal(delayq_timeout_ms(queue), 1);
    assert_ok(delayq_remove(queue, id, NULL));
    assert_equal(delayq_timeout_ms(queue), 0);
}

TEST(a_host_with_no_descriptor_makes_no_empty_turn)
{
    REMAKE();
    for (int i = 1; i <= 10; i++)
        assert_ok(delayq_offer(queue, DELAYQ_US(2700) * i, NULL, NULL));
    delayq_close(queue);
    for (int left = 10; left > 0;) {
        int timeout = delayq_timeout_ms(queue);
        assert_in_range(timeout, 0, 27);
        assert_ok(poll(NULL, 0, timeout));
        int count = delayq_dispatch(queue, SIZE_MAX, ignore_item, NULL);
        assert_in_range(count, 1, left);
        left -= count;
    }
    assert_equal(stats().rearms, 0);
}

enum {
    EACH = 2000
};

static pthread_mutex_t host_lock = PTHREAD_MUTEX_INITIALIZER;
static int ended[4];

/* As an interpreter does, it lets go of its lock while a callback works. */
static void run_outside_the_hosts_lock(const struct delayq_item *item, void *arg)
{
    (void)arg;
    pthread_mutex_unlock(&host_lock);
    if (item->id % 16 == 0)
        sched_yield();
    pthread_mutex_lock(&host_lock);
    ended[number_of(item)] += delayq_finish(queue, item->id) == 0;
}

static void *use_under_the_hosts_lock(void *number)
{
    for (int i = 0; i < EACH; i++) {
        pthread_mutex_lock(&host_lock);
        delayq_id id = 0;
        delayq_lock(queue);
        delayq_offer_at(queue, DELAYQ_NEVER, number, &id);
        delayq_unlock(queue);
        delayq_reschedule_at(queue, id, 0);
        if (i % 3 == 0)
            delayq_dispatch(queue, 2, run_outside_the_hosts_lock, NULL);
        pthread_mutex_unlock(&host_lock);
    }
    return NULL;
}

TEST(several_threads_may_use_a_single_thread_queue_under_one_lock)
{
    REMAKE(.flags = DELAYQ_SINGLE_THREAD | DELAYQ_HOLD);
    int fd = delayq_fd(queue);
    pthread_t threads[COUNT_OF(ended)];
    for (int i = 0; i < COUNT_OF(threads); i++)
        threads[i] = start_thread(use_under_the_hosts_lock, data_of(i));
    for (int i = 0; i < COUNT_OF(threads); i++)
        join_thread(threads[i]);
    assert_true(is_readable(fd, PATIENCE));
    pthread_mutex_lock(&host_lock);
    delayq_dispatch(queue, SIZE_MAX, run_outside_the_hosts_lock, NULL);
    pthread_mutex_unlock(&host_lock);
    assert_false(is_readable(fd, 0));
    for (int i = 0; i < COUNT_OF(ended); i++)
        assert_equal(ended[i], EACH);
}

static void nest(const struct delayq_item *item, void *order)
{
    *(int *)order = *(int *)order * 10 + number_of(item);
    assert_equal(delayq_dispatch(queue, 1, nest, order), number_of(item) < 4);
    /* Each callback still has its own item. */
    assert_equal(delayq_cancel(queue, item->id, NULL, DELAYQ_NEVER, NULL), -EDEADLK);
    assert_ok(delayq_retry(queue, item->id, 0));
}

TEST(dispatches_nest_to_any_depth_and_the_outermost_leaves_what_the_others_set)
{
    REMAKE_MANUAL(.flags = DELAYQ_HOLD);
    int fd = delayq_fd(queue);
    for (int number = 1; number <= 4; number++)
        offer_at(0, number);
    int order = 0;
    assert_equal(delayq_dispatch(queue, 9, nest, &order), 1);
    assert_equal(order, 1234);
    assert_true(is_readable(fd, PATIENCE));
    assert_delivers(4, 3, 2, 1);
}
