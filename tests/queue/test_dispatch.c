/* delayq_dispatch: what it passes, where it stops, and how it leaves the descriptor. */
#include "support/check.h"

#include <delayq/loop.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/timerfd.h>
#include <unistd.h>

/* The numbers that the last dispatch passed, as the digits of one number. */
static int passed;
static void (*action)(const struct delayq_item *item);
static delayq_id target;

static void on_due(const struct delayq_item *item, void *arg)
{
    assert_ptr_equal(arg, &passed);
    passed = passed * 10 + number_of(item);
    if (action)
        action(item);
}

/* `each` runs in every callback, and may be NULL. */
static int dispatch(size_t max, void (*each)(const struct delayq_item *item))
{
    passed = 0;
    action = each;
    return delayq_dispatch(queue, max, on_due, &passed);
}

static void check_item(const struct delayq_item *item)
{
    assert_equal(item->id, target);
    assert_equal(item->deadline, -3);
    assert_equal(delayq_remove(queue, item->id, NULL), -ENOENT);
}

TEST(a_callback_gets_an_item_that_has_left_the_queue)
{
    target = offer_at(-3, 1);
    assert_equal(dispatch(9, check_item), 1);
    assert_equal(stats().delivered, 1);
}

TEST(it_passes_due_items_in_order_up_to_max)
{
    assert_equal(dispatch(9, NULL), 0);
    for (int i = 6; i >= 1; i--)
        offer_at(i, i);
    advance(5);
    assert_equal(dispatch(2, NULL), 2);
    assert_equal(passed, 12);
    assert_equal(dispatch(SIZE_MAX, NULL), 3);
    assert_equal(passed, 345);
    assert_equal(dispatch(1, NULL), 0);
}

TEST(it_reads_a_running_clock_when_it_begins)
{
    REMAKE();
    offer_at(0, 1);
    assert_equal(dispatch(9, NULL), 1);
    offer_at(0, 2);
    offer_at(monotonic(), 3);
    assert_equal(dispatch(9, NULL), 2);
}

static void *offer_for_later(void *unused)
{
    delayq_offer(queue, DELAYQ_NEVER, NULL, NULL);
    return unused;
}

static void wait_for_another_threads_call(const struct delayq_item *item)
{
    (void)item;
    join_thread(start_thread(offer_for_later, NULL));
}

TEST(a_callback_runs_with_no_lock_held)
{
    offer_at(0, 1);
    assert_equal(dispatch(9, wait_for_another_threads_call), 1);
    assert_equal(delayq_size(queue), 1);
}

static void remove_target(const struct delayq_item *item)
{
    if (number_of(item) == 1)
        assert_ok(delayq_remove(queue, target, NULL));
}

TEST(an_item_that_a_callback_removes_is_never_passed)
{
    offer_at(0, 1);
    target = offer_at(0, 2);
    offer_at(0, 3);
    assert_equal(dispatch(9, remove_target), 2);
    assert_equal(passed, 13);
}

static void offer_again(const struct delayq_item *item)
{
    offer_at(item->deadline, number_of(item));
}

TEST(it_ends_though_each_callback_offers_a_due_item)
{
    offer_at(0, 1);
    offer_at(0, 2);
    for (int round = 0; round < 3; round++) {
        assert_equal(dispatch(SIZE_MAX, offer_again), 2);
        assert_equal(passed, 12);
    }
}

static void make_target_the_head(const struct delayq_item *item)
{
    (void)item;
    assert_ok((variant == 1 ? delayq_reschedule_at : delayq_hasten_at)(queue, target, -1));
}

TEST_TWICE(it_stops_at_a_moved_item_though_others_are_due, by_reschedule, by_hasten)
{
    offer_at(0, 1);
    offer_at(0, 2);
    target = offer_at(0, 3);
    assert_equal(dispatch(9, make_target_the_head), 1);
    assert_equal(dispatch(9, NULL), 2);
    assert_equal(passed, 32);
}

static void take_a_while(const struct delayq_item *item)
{
    (void)item;
    advance(10);
}

TEST(it_stops_at_an_item_that_fell_due_meanwhile)
{
    offer_at(0, 1);
    offer_at(0, 2);
    offer_at(1, 3);
    assert_equal(dispatch(9, take_a_while), 2);
    assert_equal(dispatch(9, NULL), 1);
}

static void clear_and_offer_again(const struct delayq_item *item)
{
    delayq_clear(queue, NULL, NULL);
    delayq_trim(queue);
    offer_again(item);
}

TEST(it_ends_though_a_callback_empties_and_refills_the_queue)
{
    for (int i = 0; i < 100; i++)
        offer_at(0, 1);
    assert_equal(dispatch(9, clear_and_offer_again), 1);
    assert_delivers(1);
}

TEST(the_descriptor_is_rearmed_once_at_the_end)
{
    REMAKE();
    for (int i = 1; i <= 5; i++)
        offer_at(i, i);
    offer_at(delayq_now(queue) + DELAYQ_SEC(1000), 6);
    int fd = delayq_fd(queue);
    uint64_t before = stats().rearms;
    assert_equal(dispatch(5, NULL), 5);
    struct itimerspec left;
    assert_ok(timerfd_gettime(fd, &left));
    assert_in_range(left.it_value.tv_sec, 500, 1000);
    assert_false(is_readable(fd, 0));
    assert_equal(stats().rearms - before, 1);
}

static void assert_edge(int epoll)
{
    struct epoll_event event;
    assert_true(is_readable(epoll, PATIENCE));
    assert_equal(epoll_wait(epoll, &event, 1, 0), 1);
    uint64_t ticks;
    if (variant == 2)
        assert_equal(read(delayq_fd(queue), &ticks, sizeof(ticks)), sizeof(ticks));
}

TEST_TWICE(one_call_for_each_edge_is_enough, unread, read)
{
    int epoll = epoll_create1(EPOLL_CLOEXEC);
    struct epoll_event event = {.events = EPOLLIN | EPOLLET};
    assert_ok(epoll_ctl(epoll, EPOLL_CTL_ADD, delayq_fd(queue), &event));
    for (int i = 1; i <= 3; i++)
        offer_at(0, i);
    assert_edge(epoll);
    assert_equal(dispatch(1, NULL), 1);
    assert_edge(epoll);
    assert_equal(dispatch(9, offer_again), 2);
    delayq_close(queue);
    assert_edge(epoll);
    assert_equal(dispatch(2, NULL), 2);
    for (int round = 0; round < 2; round++) {
        assert_edge(epoll);
        assert_equal(dispatch(2, NULL), -ESHUTDOWN);
    }
    close(epoll);
}

static void close_queue(const struct delayq_item *item)
{
    (void)item;
    delayq_close(queue);
}

TEST(the_count_comes_before_shutdown)
{
    offer_at(0, 1);
    offer_at(0, 2);
    offer_at(DELAYQ_NEVER, 3);
    assert_equal(dispatch(9, close_queue), 2);
    assert_equal(dispatch(9, NULL), -ESHUTDOWN);
}

static void dispatch_again(const struct delayq_item *item, void *arg)
{
    (void)item;
    assert_equal(delayq_dispatch(queue, 1, on_due, arg), -EDEADLK);
}

TEST(it_is_refused_inside_the_lock)
{
    offer_at(0, 1);
    delayq_lock(queue);
    assert_equal(dispatch(9, NULL), -EDEADLK);
    delayq_unlock(queue);
    delayq_foreach(queue, dispatch_again, NULL);
    assert_equal(dispatch(9, NULL), 1);
}

static void lock_queue(const struct delayq_item *item)
{
    (void)item;
    delayq_lock(queue);
}

TEST(a_callback_that_returns_inside_the_lock_is_the_last)
{
    int fd = delayq_fd(queue);
    offer_at(0, 1);
    delayq_id second = offer_at(0, 2);
    assert_equal(dispatch(9, lock_queue), 1);
    assert_ok(delayq_remove(queue, second, NULL));
    delayq_unlock(queue);
    assert_false(is_readable(fd, 0));
    assert_equal(dispatch(9, NULL), 0);
}

/* As a modal dialog does: it serves the descriptor until the last item has come. */
static void run_a_nested_loop(const struct delayq_item *item)
{
    if (number_of(item) != 1)
        return;
    for (int64_t give_up = monotonic() + PATIENCE; passed != 1234;) {
        assert_true(is_readable(delayq_fd(queue), PATIENCE) && monotonic() < give_up);
        assert_in_range(delayq_dispatch(queue, 1, on_due, &passed), 0, 1);
    }
}

TEST_TWICE(a_callback_may_run_a_nested_loop, thread_safe, single_thread)
{
    REMAKE(.flags = variant == 2 ? DELAYQ_SINGLE_THREAD : 0);
    int fd = delayq_fd(queue);
    offer_at(0, 1);
    offer_at(0, 2);
    offer_at(delayq_now(queue) + DELAYQ_MS(5), 3);
    offer_at(delayq_now(queue) + DELAYQ_MS(10), 4);
    assert_equal(dispatch(9, run_a_nested_loop), 1);
    assert_equal(passed, 1234);
    assert_false(is_readable(fd, 0));
}

static void dispatch_from_a_watch(int fd, uint32_t events, void *result)
{
    (void)fd, (void)events;
    *(int *)result = dispatch(9, NULL);
}

TEST(it_is_not_refused_in_a_loops_watch_callback)
{
    delayq_loop *loop;
    int result = 0;
    int fd = eventfd(1, EFD_CLOEXEC);
    assert_ok(delayq_loop_create(&loop, queue, DELAYQ_BACKEND_AUTO, ignore_item, NULL));
    assert_ok(delayq_loop_watch(loop, fd, POLLIN, dispatch_from_a_watch, &result));
    offer_at(0, 1);
    assert_equal(delayq_loop_step(loop, 0), 1);
    assert_equal(result, 1);
    delayq_loop_destroy(loop);
    close(fd);
}

static void *dispatch_one(void *unused)
{
    (void)unused;
    return data_of(dispatch(1, NULL));
}

static void dispatch_on_another_thread(const struct delayq_item *item, void *arg)
{
    assert_ptr_equal(join_thread(start_thread(dispatch_one, NULL)), data_of(1));
    (void)item, (void)arg;
}

TEST(two_threads_may_dispatch_at_once)
{
    offer_at(0, 1);
    offer_at(0, 2);
    assert_equal(delayq_dispatch(queue, 9, dispatch_on_another_thread, NULL), 1);
    assert_equal(passed, 2);
}

static void dispatch_the_tests_queue(const struct delayq_item *item, void *arg)
{
    (void)item;
    (void)arg;
    assert_equal(dispatch(9, NULL), 1);
}

TEST(a_callback_may_dispatch_another_queue)
{
    delayq *outer;
    assert_ok(delayq_create(&outer, NULL));
    assert_ok(delayq_offer(outer, 0, NULL, NULL));
    offer_at(0, 1);
    assert_equal(delayq_dispatch(outer, 9, dispatch_the_tests_queue, NULL), 1);
    delayq_destroy(outer);
}

static void have_a_taker_served(const struct delayq_item *item)
{
    (void)item;
    struct taker taker = {0};
    start_taker(&taker);
    if (variant == 1)
        offer_at(0, 2);
    else
        delayq_close(queue);
    assert_equal(join_taker(&taker), variant == 1 ? 2 : -ESHUTDOWN);
}

TEST_TWICE(a_taker_does_not_wait_for_a_dispatch_to_end, for_an_item, for_shutdown)
{
    delayq_fd(queue);
    offer_at(0, 1);
    assert_equal(dispatch(9, have_a_taker_served), 1);
}
