/* How a turn shares the thread between descriptors and items, counted on both backends. */
#include "waits.h"

#include <limits.h>
#include <sys/eventfd.h>
#include <unistd.h>

enum {
    MOST_WATCHES = 300,
    /* What a turn always has room for, and what each watch that runs adds to that. */
    ITEMS_PER_TURN = 1024,
    ITEMS_PER_WATCH = 16,
};

static delayq_loop *loop;
static int fds[MOST_WATCHES];
static int fd_count;
static int delivered;
static int64_t worst_lateness;
static void (*reaction)(const struct delayq_item *item);

static void on_due(const struct delayq_item *item, void *arg)
{
    (void)arg;
    delivered++;
    int64_t lateness = delayq_now(queue) - item->deadline;
    worst_lateness = lateness > worst_lateness ? lateness : worst_lateness;
    if (reaction)
        reaction(item);
}

static void start(void (*react)(const struct delayq_item *item))
{
    fd_count = delivered = 0;
    worst_lateness = 0;
    reaction = react;
    loop = make_loop(on_due, NULL);
}

static void watch_new(bool ready, delayq_ready_fn *on_ready, void *arg)
{
    int fd = fds[fd_count++] = eventfd(ready, EFD_CLOEXEC | EFD_NONBLOCK);
    assert_ok(delayq_loop_watch(loop, fd, POLLIN, on_ready, arg));
}

static void finish(void)
{
    delayq_loop_destroy(loop);
    while (fd_count > 0)
        close(fds[--fd_count]);
}

static void work_for(int fd, uint32_t events, void *span)
{
    (void)fd;
    (void)events;
    advance((intptr_t)span);
}

/* Each watch takes 10 ns, and an item falls due every nanosecond. */
TEST_BACKENDS(beside_many_busy_descriptors_lateness_does_not_grow)
{
    enum {
        TURN = 10 * MOST_WATCHES,
        TURNS = 10
    };
    start(NULL);
    while (fd_count < MOST_WATCHES)
        watch_new(true, work_for, data_of(10));
    for (int i = 1; i <= TURN * TURNS; i++)
        offer_at(i, i);
    for (int turn = 0; turn <= TURNS; turn++)
        assert_true(delayq_loop_step(loop, 0) >= MOST_WATCHES);
    assert_equal(delivered, TURN * TURNS);
    assert_true(worst_lateness < 2 * (int64_t)TURN);
    finish();
}

static void offer_many(int fd, uint32_t events, void *count)
{
    (void)fd;
    (void)events;
    for (int i = 0; i < *(int *)count; i++)
        assert_ok(delayq_offer(queue, 0, NULL, NULL));
}

TEST_BACKENDS(what_a_watch_offers_on_every_turn_leaves_no_backlog)
{
    start(NULL);
    int count;
    watch_new(true, offer_many, &count);
    for (count = 128; count < 10000; count *= 4) {
        for (int turn = 0; turn < 3; turn++) {
            assert_equal(delayq_loop_step(loop, 0), 1 + count);
            assert_equal(delayq_size(queue), 0);
        }
    }
    finish();
}

enum {
    REQUESTS = 50,
    TIMEOUT = 100
};
static delayq_id timeouts[REQUESTS];

static void read_reply(int fd, uint32_t events, void *timeout)
{
    (void)events;
    eventfd_t reply;
    assert_ok(eventfd_read(fd, &reply));
    assert_ok(delayq_remove(queue, *(delayq_id *)timeout, NULL));
}

static void send_requests(void)
{
    for (int i = 0; i < REQUESTS; i++) {
        watch_new(false, read_reply, &timeouts[i]);
        timeouts[i] = offer_at(TIMEOUT, i);
    }
    assert_equal(delayq_loop_step(loop, 0), 0);
}

/* The replies arrive in time, and then their timeouts fall due. */
static void be_busy(void)
{
    for (int i = 0; i < REQUESTS; i++)
        assert_ok(eventfd_write(fds[i], 1));
    advance(TIMEOUT);
}

static void expect_every_reply_and_no_timeout(void)
{
    assert_equal(delayq_loop_step(loop, 0), REQUESTS);
    assert_equal(stats().removed, REQUESTS);
    finish();
}

TEST_BACKENDS(replies_that_arrive_between_turns_beat_their_timeouts)
{
    start(NULL);
    send_requests();
    be_busy();
    expect_every_reply_and_no_timeout();
}

static void be_busy_with_item(const struct delayq_item *item)
{
    assert_equal(item->deadline, 0);
    be_busy();
}

TEST_BACKENDS(replies_that_arrive_during_an_item_beat_their_timeouts)
{
    start(be_busy_with_item);
    send_requests();
    offer_at(0, 1);
    assert_equal(delayq_loop_step(loop, 0), 1);
    expect_every_reply_and_no_timeout();
}

static void be_busy_with_watch(int fd, uint32_t events, void *arg)
{
    (void)events;
    (void)arg;
    assert_ok(delayq_loop_unwatch(loop, fd));
    be_busy();
}

TEST_BACKENDS(replies_that_arrive_during_a_watch_beat_their_timeouts)
{
    start(NULL);
    send_requests();
    watch_new(true, be_busy_with_watch, NULL);
    assert_equal(delayq_loop_step(loop, 0), 1);
    expect_every_reply_and_no_timeout();
}

static bool signal_comes;

/* What a wait sees if the thread was in a signal handler meanwhile, or was stopped. */
static bool is_interrupted(void)
{
    if (!signal_comes)
        return false;
    signal_comes = false;
    be_busy();
    errno = EINTR;
    return true;
}

static int64_t last_timeout;
static int false_wake_ups;

static long on_wait(const struct wait *wait)
{
    last_timeout = wait->timeout;
    if (false_wake_ups > 0) {
        false_wake_ups--;
        return 0;
    }
    return is_interrupted() ? -1 : wait->call(wait);
}

TEST_BACKENDS(replies_that_arrive_during_a_signal_beat_their_timeouts)
{
    start(NULL);
    send_requests();
    signal_comes = true;
    assert_equal(delayq_loop_step(loop, DELAYQ_NEVER), 0);
    expect_every_reply_and_no_timeout();
}

TEST(epoll_is_asked_to_wait_without_limit_or_for_what_an_int_holds)
{
    variant = DELAYQ_BACKEND_EPOLL;
    start(NULL);
    offer_at(0, 1);
    assert_equal(delayq_loop_step(loop, DELAYQ_NEVER - 1), 1);
    assert_equal(last_timeout, DELAYQ_MS(INT_MAX));
    false_wake_ups = 1;
    watch_new(true, work_for, data_of(1));
    assert_equal(delayq_loop_step(loop, DELAYQ_NEVER), 1);
    assert_equal(last_timeout, DELAYQ_NEVER);
    finish();
}

static void outlast_the_period(const struct delayq_item *item)
{
    assert_true(delayq_repeat(queue, item, 10, NULL) >= 0);
    advance(10);
}

static void offer_in_the_past(const struct delayq_item *item)
{
    offer_at(item->deadline - 1, 1);
}

TEST_BACKENDS(an_item_that_is_due_again_when_its_callback_returns_runs_once_a_turn)
{
    start(outlast_the_period);
    int calls = 0;
    watch_new(true, count_call, &calls);
    offer_at(0, 1);
    for (int turn = 1; turn <= 10; turn++) {
        assert_equal(step_for(loop, PATIENCE), 2);
        assert_true(calls == turn && delivered == turn);
        reaction = turn < 5 ? outlast_the_period : offer_in_the_past;
    }
    finish();
}

TEST_BACKENDS(a_mass_expiry_serves_descriptors_about_every_thousand_items)
{
    enum {
        TURNS = 20,
        SHARE = ITEMS_PER_TURN + ITEMS_PER_WATCH
    };
    start(NULL);
    for (int i = 0; i < ITEMS_PER_TURN + TURNS * SHARE; i++)
        offer_at(0, i);
    assert_equal(step_for(loop, PATIENCE), ITEMS_PER_TURN);
    int calls = 0;
    watch_new(true, count_call, &calls);
    for (int turn = 0; turn < TURNS; turn++)
        assert_equal(step_for(loop, PATIENCE), 1 + SHARE);
    assert_equal(calls, TURNS);
    assert_equal(delayq_size(queue), 0);
    finish();
}

TEST_BACKENDS(each_item_that_a_watch_offers_adds_one_to_the_turns_share)
{
    start(NULL);
    for (int i = 0; i < 2 * ITEMS_PER_TURN; i++)
        offer_at(0, i);
    watch_new(true, offer_many, &(int){5});
    assert_equal(delayq_loop_step(loop, 0), 1 + ITEMS_PER_TURN + ITEMS_PER_WATCH + 5);
    finish();
}

TEST_BACKENDS(what_a_turn_leaves_due_ends_the_next_wait)
{
    REMAKE();
    start(NULL);
    for (int i = 0; i < 3 * ITEMS_PER_TURN; i++)
        offer_at(0, i);
    while (delayq_size(queue) > 0)
        assert_in_range(delayq_loop_step(loop, DELAYQ_NEVER), 0, ITEMS_PER_TURN);
    assert_true(sleeps(loop));
    finish();
}

static int served_after;

static void take_half_a_millisecond(const struct delayq_item *item)
{
    (void)item;
    if (delivered == 1)
        assert_ok(eventfd_write(fds[0], 1));
    advance(DELAYQ_US(500));
}

static void serve_request(int fd, uint32_t events, void *arg)
{
    (void)events, (void)arg;
    served_after = delivered;
    assert_ok(delayq_loop_unwatch(loop, fd));
}

TEST_BACKENDS(a_request_is_served_within_10_ms_beside_a_thousand_slow_items)
{
    start(take_half_a_millisecond);
    watch_new(false, serve_request, NULL);
    for (int i = 0; i < 1000; i++)
        offer_at(0, i);
    delayq_close(queue);
    served_after = 0;
    assert_ok(delayq_loop_run(loop));
    assert_in_range(served_after, 1, 20);
    assert_equal(delivered, 1000);
    finish();
}

static void take_a_millisecond(const struct delayq_item *item)
{
    (void)item;
    advance(DELAYQ_MS(1));
}

TEST_BACKENDS(slow_items_keep_up_with_the_quick_watch_that_offers_them)
{
    start(take_a_millisecond);
    watch_new(true, offer_many, &(int){50});
    for (int turn = 0; turn < 10; turn++) {
        assert_equal(delayq_loop_step(loop, 0), 51);
        assert_equal(delayq_size(queue), 0);
    }
    finish();
}

TEST_BACKENDS(slow_items_get_as_much_time_as_slow_watches)
{
    start(take_a_millisecond);
    watch_new(true, work_for, data_of(DELAYQ_MS(100)));
    for (int i = 0; i < 1000; i++)
        offer_at(0, i);
    assert_true(delayq_loop_step(loop, 0) > 0);
    assert_in_range(delivered, 100, 120);
    finish();
}

static void move_head_earlier(int fd, uint32_t events, void *id)
{
    (void)fd;
    (void)events;
    delayq_id head = *(delayq_id *)id;
    assert_ok(delayq_reschedule_at(queue, head, deadline_of(head) - 1));
}

TEST_BACKENDS(watches_that_keep_moving_the_head_earlier_seldom_rearm)
{
    REMAKE();
    start(NULL);
    delayq_id id = offer_at(delayq_now(queue) + DELAYQ_SEC(1000), 1);
    while (fd_count < 20)
        watch_new(true, move_head_earlier, &id);
    uint64_t before = stats().rearms;
    for (int turn = 0; turn < 50; turn++)
        assert_equal(delayq_loop_step(loop, 0), 20);
    assert_in_range(stats().rearms - before, 1, 100);
    finish();
}

TEST_BACKENDS(a_turn_goes_by_the_clock_though_the_timer_has_not_fired)
{
    REMAKE_MANUAL(.slack = 100);
    start(NULL);
    offer_at(5, 1);
    advance(5);
    assert_equal(delayq_loop_step(loop, 0), 1);
    finish();
}

static void close_queue(int fd, uint32_t events, void *arg)
{
    (void)fd;
    (void)events;
    (void)arg;
    delayq_close(queue);
}

TEST_BACKENDS(the_turn_in_which_a_watch_finishes_the_queue_still_returns_its_count)
{
    start(NULL);
    watch_new(true, close_queue, NULL);
    assert_equal(delayq_loop_step(loop, 0), 1);
    assert_equal(delayq_loop_step(loop, DELAYQ_NEVER), -ESHUTDOWN);
    finish();
}
