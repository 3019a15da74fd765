/* The timerfd, on the real kernel. */
#include "support/loop.h"

#include <fcntl.h>
#include <stdio.h>
#include <sys/epoll.h>
#include <sys/timerfd.h>
#include <unistd.h>

#if DELAYQ_URING
#include <liburing.h>
#endif

/* Whole hours until the timer expires, or -1 if it is not running. */
static int hours_left(int fd)
{
    struct itimerspec left;
    assert_ok(timerfd_gettime(fd, &left));
    return left.it_value.tv_sec == 0 ? -1 : (int)((left.it_value.tv_sec + 1800) / 3600);
}

static delayq_id offer_in_hours(int hours)
{
    return offer_at(delayq_now(queue) + DELAYQ_SEC(3600) * hours, hours);
}

TEST(the_descriptor_is_made_once_non_blocking_and_close_on_exec)
{
    int fd = delayq_fd(queue);
    assert_equal(delayq_fd(queue), fd);
    assert_true(fcntl(fd, F_GETFL) & O_NONBLOCK);
    assert_equal(fcntl(fd, F_GETFD), FD_CLOEXEC);
    assert_false(is_readable(fd, 0));
}

/* On the wall clock, a taker sleeps on a timerfd of its own. */
TEST(so_may_that_of_a_taker)
{
    REMAKE(.clock = DELAYQ_CLOCK_REALTIME);
    assert_ok(delayq_offer(queue, DELAYQ_SEC(1000), NULL, NULL));
    int input = dup(STDIN_FILENO);
    close(STDIN_FILENO);
    int result = delayq_take_many(queue, &(struct delayq_item){0}, 1, DELAYQ_MS(5), NULL);
    bool is_left_open = fcntl(0, F_GETFD) >= 0;
    dup2(input, STDIN_FILENO);
    close(input);
    assert_equal(result, -ETIMEDOUT);
    assert_false(is_left_open);
    assert_in_range(stats().wakeups, 0, 2);
}

static void ignore_readiness(int fd, uint32_t events, void *arg)
{
    (void)fd;
    (void)events;
    (void)arg;
}

TEST_BACKENDS(every_descriptor_of_a_loop_is_close_on_exec)
{
    require_backend();
    REMAKE();
    /* On epoll, a regular file needs one more descriptor. */
    FILE *file = tmpfile();
    bool was_open[256];
    for (int fd = 0; fd < COUNT_OF(was_open); fd++)
        was_open[fd] = fcntl(fd, F_GETFD) >= 0;
    delayq_loop *loop = make_loop(ignore_item, NULL);
    assert_ok(delayq_loop_watch(loop, fileno(file), POLLIN, ignore_readiness, NULL));
    int made = 0;
    for (int fd = 0; fd < COUNT_OF(was_open); fd++) {
        if (!was_open[fd] && fcntl(fd, F_GETFD) >= 0) {
            assert_equal(fcntl(fd, F_GETFD), FD_CLOEXEC);
            made++;
        }
    }
    assert_true(made >= 3);
    delayq_loop_destroy(loop);
    fclose(file);
}

TEST(it_is_readable_exactly_while_an_item_is_due)
{
    offer_at(10, 1);
    offer_at(10, 2);
    int fd = delayq_fd(queue);
    advance(9);
    assert_false(is_readable(fd, DELAYQ_MS(2)));
    advance(1);
    assert_true(is_readable(fd, PATIENCE));
    assert_equal(poll_one(), 1);
    assert_true(is_readable(fd, 0));
    assert_equal(poll_one(), 2);
    assert_false(is_readable(fd, DELAYQ_MS(2)));
}

TEST(it_fires_on_each_real_clock_and_not_early)
{
    for (uint32_t clock = 0; clock < DELAYQ_CLOCK_MANUAL; clock++) {
        REMAKE(.clock = clock);
        int fd = delayq_fd(queue);
        const int64_t deadlines[] = {delayq_now(queue) + DELAYQ_US(1900), 0, INT64_MIN};
        for (int i = 0; i < COUNT_OF(deadlines); i++) {
            offer_at(deadlines[i], 1);
            assert_true(is_readable(fd, PATIENCE));
            assert_delivers(1);
        }
        offer_at(DELAYQ_NEVER - 1, 1);
        assert_false(is_readable(fd, DELAYQ_MS(2)));
    }
}

TEST(slack_rounds_readiness_up_to_its_grid)
{
    REMAKE_MANUAL(.slack = 100);
    int fd = delayq_fd(queue);
    offer_at(101, 1);
    offer_at(200, 2);
    advance(199);
    assert_false(is_readable(fd, DELAYQ_MS(2)));
    advance(1);
    assert_true(is_readable(fd, PATIENCE));
    assert_delivers(1, 2);
}

TEST(it_follows_each_change_of_head_and_no_other_change)
{
    REMAKE();
    int fd = delayq_fd(queue);
    delayq_id second = offer_in_hours(2);
    delayq_id third = offer_in_hours(3);
    assert_equal(hours_left(fd), 2);
    delayq_id first = offer_in_hours(1);
    assert_equal(hours_left(fd), 1);
    assert_ok(delayq_remove(queue, second, NULL));
    assert_ok(delayq_reschedule(queue, first, DELAYQ_SEC(3600) * 4));
    assert_equal(hours_left(fd), 3);
    assert_ok(delayq_remove(queue, third, NULL));
    assert_equal(hours_left(fd), 4);
    assert_equal(poll_one(), 0);
    delayq_clear(queue, NULL, NULL);
    assert_equal(hours_left(fd), -1);
    assert_equal(stats().rearms, 5);
}

TEST(a_lazy_timer_follows_only_an_earlier_head)
{
    REMAKE(.flags = DELAYQ_LAZY_REARM);
    int fd = delayq_fd(queue);
    offer_in_hours(2);
    assert_ok(delayq_remove(queue, offer_in_hours(1), NULL));
    assert_equal(poll_one(), 0);
    assert_equal(hours_left(fd), 1);
    assert_ok(delayq_remove(queue, offer_at(delayq_now(queue) + DELAYQ_MS(1), 1), NULL));
    assert_true(is_readable(fd, PATIENCE));
    assert_equal(poll_one(), 0);
    assert_equal(hours_left(fd), 2);
    assert_false(is_readable(fd, 0));
}

static void offer_ever_earlier(int count)
{
    int64_t now = delayq_now(queue);
    for (int i = count; i > 0; i--)
        offer_at(now + 8 * DELAYQ_SEC(3600) + i, i);
}

TEST_TWICE(the_timer_gets_ahead_of_a_head_that_keeps_moving_earlier, by_default, if_always_lazy)
{
    REMAKE(.flags = variant == 2 ? DELAYQ_LAZY_REARM : 0);
    int fd = delayq_fd(queue);
    offer_ever_earlier(1000);
    assert_in_range(stats().rearms, 1, 100);
    assert_equal(hours_left(fd), 4);

    /* Once it has fired it is exact again. */
    offer_at(0, 1);
    assert_equal(poll_one(), 1);
    assert_equal(poll_one(), 0);
    assert_equal(hours_left(fd), 8);
    offer_in_hours(6);
    assert_equal(hours_left(fd), 6);
}

TEST(a_backlog_costs_its_takers_two_rearms)
{
    REMAKE();
    delayq_fd(queue);
    for (int i = 100; i > 0; i--)
        offer_at(i, i);
    struct delayq_item item;
    for (int i = 1; i <= 100; i++)
        assert_ok(delayq_take(queue, &item));
    assert_equal(stats().rearms, 2);
}

TEST(it_is_readable_for_good_once_finished)
{
    int fd = delayq_fd(queue);
    delayq_id last = offer_at(10, 1);
    delayq_close(queue);
    assert_false(is_readable(fd, DELAYQ_MS(2)));
    assert_ok(delayq_remove(queue, last, NULL));
    for (int i = 0; i < 3; i++) {
        uint64_t ticks;
        assert_true(is_readable(fd, PATIENCE));
        assert_equal(read(fd, &ticks, sizeof(ticks)), sizeof(ticks));
        assert_equal(poll_one(), -ESHUTDOWN);
    }
}

static void read_on_a_ring(int fd, uint64_t *ticks)
{
#if DELAYQ_URING
    struct io_uring ring;
    struct io_uring_cqe *completion;
    if (io_uring_queue_init(1, &ring, 0) == 0) {
        io_uring_prep_read(io_uring_get_sqe(&ring), fd, ticks, sizeof(*ticks), 0);
        assert_equal(io_uring_submit(&ring), 1);
        assert_ok(io_uring_wait_cqe(&ring, &completion));
        io_uring_queue_exit(&ring);
        return;
    }
#endif
    (void)fd;
    *ticks = 0;
    skip_because("io_uring is not available");
}

TEST_TWICE(after_a_read_a_short_poll_arms_it_for_the_new_head, by_read, on_a_ring)
{
    REMAKE();
    int fd = delayq_fd(queue);
    offer_at(1, 1);
    offer_at(2, 2);
    offer_in_hours(5);
    uint64_t ticks = 0;
    assert_true(is_readable(fd, PATIENCE));
    if (variant == 1)
        assert_equal(read(fd, &ticks, sizeof(ticks)), sizeof(ticks));
    else
        read_on_a_ring(fd, &ticks);
    assert_equal(ticks, 1);
    assert_delivers(1, 2);
    assert_equal(hours_left(fd), 5);
    assert_false(is_readable(fd, 0));
}

TEST(an_edge_follows_each_short_poll_even_in_a_batch)
{
    int epoll = epoll_create1(EPOLL_CLOEXEC);
    struct epoll_event event = {.events = EPOLLIN | EPOLLET};
    assert_ok(epoll_ctl(epoll, EPOLL_CTL_ADD, delayq_fd(queue), &event));
    offer_at(0, 1);
    for (int round = 0; round < 3; round++) {
        assert_true(is_readable(epoll, PATIENCE));
        assert_equal(epoll_wait(epoll, &event, 1, 0), 1);
        delayq_lock(queue);
        assert_delivers(1);
        offer_at(0, 1);
        delayq_unlock(queue);
    }
    close(epoll);
}

TEST(a_poll_finds_nothing_when_a_taker_was_first)
{
    int fd = delayq_fd(queue);
    offer_at(0, 1);
    assert_true(is_readable(fd, PATIENCE));
    struct taker taker = {0};
    start_taker(&taker);
    assert_equal(join_taker(&taker), 1);
    assert_false(is_readable(fd, 0));
    assert_equal(poll_one(), 0);
}
