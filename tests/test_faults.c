/* Each allocation and system call fails in turn: the error comes back, and nothing is lost. */
#include "support/faults.h"
#include "support/loop.h"

#include <dirent.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <unistd.h>

static const int errors[] = {ENOMEM, EMFILE, EINTR, ENOSYS, EPERM, EAGAIN, EBUSY};
static int errors_returned;

/* Whether the call that gave `result` must be made again. */
static bool failed(int result)
{
    if (result >= 0)
        return false;
    assert_true(faults.calls >= faults.first);
    /* Any failed allocation is ENOMEM, and a ring that stays full is EAGAIN. */
    if (result != -ENOMEM && result != -EAGAIN)
        assert_equal(result, -faults.error);
    assert_true(++errors_returned <= faults.count);
    return true;
}

#define INSIST(call)                                                                               \
    do {                                                                                           \
    } while (failed(call))

static int open_descriptors(void)
{
    int count = 0;
    DIR *folder = opendir("/proc/self/fd");
    assert_non_null(folder);
    while (readdir(folder))
        count++;
    closedir(folder);
    return count;
}

static void fail_each_call_in_turn(void (*work)(void), bool tiny_ring)
{
    delayq_destroy(queue);
    queue = NULL;
    int descriptors = open_descriptors();
    int returned = 0;
    for (int kind = 0; kind < 2 * COUNT_OF(errors); kind++) {
        int first = 0;
        do {
            faults = (struct faults){++first, kind % 2 ? 3 : 1, errors[kind / 2],
                                     .tiny_ring = tiny_ring};
            errors_returned = 0;
            INSIST(delayq_create(&queue, NULL));
            work();
            delayq_destroy(queue);
            queue = NULL;
            returned += errors_returned;
            assert_equal(faults.blocks_held, 0);
            assert_equal(open_descriptors(), descriptors);
        } while (faults.calls >= first);
    }
    faults = (struct faults){0};
    assert_true(returned > 0);
}

static void grow_shrink_and_drain(void)
{
    enum {
        COUNT = 5000
    };
    int fd;
    INSIST(fd = delayq_fd(queue));
    for (int i = 1; i <= COUNT; i++) {
        delayq_id id = 0;
        while (failed(delayq_offer_at(queue, i, data_of(i), &id)))
            assert_true(id == 0 && stats().offered == (uint64_t)i - 1);
    }
    INSIST(delayq_reserve(queue, 100000));
    delayq_trim(queue);
    assert_true(is_readable(fd, PATIENCE));
    for (int i = 1; i <= COUNT; i++)
        assert_equal(poll_one(), i);
    INSIST(delayq_offer(queue, DELAYQ_US(30), data_of(1), NULL));
    delayq_trim(queue);
    struct delayq_item item;
    assert_ok(delayq_take(queue, &item));
    assert_equal(number_of(&item), 1);
    INSIST(poll_one());
    assert_false(is_readable(fd, 0));
}

TEST(the_queue_survives_every_failure)
{
    fail_each_call_in_turn(grow_shrink_and_drain, false);
}

enum {
    WATCHED = 7,
    ITEMS = 3
};
static int delivered;
static int calls[WATCHED];

static void on_due(const struct delayq_item *item, void *arg)
{
    (void)arg;
    assert_equal(number_of(item), ++delivered);
}

static void on_ready(int fd, uint32_t events, void *count)
{
    assert_true(fd >= 0 && events == POLLOUT);
    ++*(int *)count;
}

static void step_until_called(delayq_loop *loop, int first, int last)
{
    for (int i = first; i <= last; i++)
        calls[i] = 0;
    for (int i = first, steps = 0; i <= last; i += calls[i] > 0) {
        if (calls[i] == 0)
            failed(delayq_loop_step(loop, steps++ % 2 ? PATIENCE : DELAYQ_NEVER));
        assert_true(steps < 20);
    }
}

static void watch_and_run(void)
{
    static char filling[1 << 16];
    delayq_loop *loop;
    INSIST(delayq_loop_create(&loop, queue, (enum delayq_backend)variant, on_due, NULL));
    /* The first is full and half closed, and the second is a file that epoll refuses. */
    int pair[2];
    assert_ok(socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, pair));
    int fds[WATCHED] = {pair[0], open("/dev/null", O_WRONLY)};
    while (write(pair[0], filling, sizeof(filling)) > 0)
        continue;
    assert_ok(shutdown(pair[1], SHUT_WR));
    for (int i = 0; i < WATCHED; i++) {
        fds[i] = i < 2 ? fds[i] : dup(pair[1]);
        INSIST(delayq_loop_watch(loop, fds[i], POLLIN | POLLOUT, on_ready, &calls[i]));
        INSIST(delayq_loop_watch(loop, fds[i], POLLOUT, on_ready, &calls[i]));
    }
    step_until_called(loop, 1, WATCHED - 1);
    step_until_called(loop, 1, WATCHED - 1);
    while (recv(pair[1], filling, sizeof(filling), 0) > 0)
        continue;
    step_until_called(loop, 0, WATCHED - 1);
    for (int i = 0; i < WATCHED; i++) {
        INSIST(delayq_loop_unwatch(loop, fds[i]));
        close(fds[i]);
        calls[i] = 0;
    }
    close(pair[1]);

    delayq_loop_stop(loop);
    INSIST(delayq_loop_run(loop));
    delivered = 0;
    for (int i = 1; i <= ITEMS; i++)
        INSIST(delayq_offer(queue, DELAYQ_US(20) * i, data_of(i), NULL));
    delayq_close(queue);
    INSIST(delayq_loop_run(loop));
    assert_equal(delivered, ITEMS);
    assert_memory_equal(calls, (int[WATCHED]){0}, sizeof(calls));
    delayq_loop_destroy(loop);
}

TEST_BACKENDS(the_loop_survives_every_failure)
{
    require_backend();
    fail_each_call_in_turn(watch_and_run, false);
}

TEST(the_loop_survives_every_failure_with_a_full_and_overflowing_ring)
{
    variant = DELAYQ_BACKEND_URING;
    require_backend();
    fail_each_call_in_turn(watch_and_run, true);
}

TEST_TWICE(auto_falls_back_to_epoll, on_an_error, on_an_old_kernel)
{
    bool old = variant == 2;
    variant = DELAYQ_BACKEND_URING;
    require_backend();
    /* The loop, its eventfd and the backend come before the ring. */
    struct faults no_ring = {4, !old, EPERM, .old_kernel = old};
    delayq_loop *loop = NULL;
    faults = no_ring;
    assert_equal(delayq_loop_create(&loop, queue, DELAYQ_BACKEND_URING, on_due, NULL),
                 old ? -ENOSYS : -EPERM);
    assert_null(loop);
    faults = no_ring;
    assert_ok(delayq_loop_create(&loop, queue, DELAYQ_BACKEND_AUTO, on_due, NULL));
    assert_equal(delayq_loop_backend(loop), DELAYQ_BACKEND_EPOLL);
    delayq_loop_destroy(loop);
    faults = (struct faults){0};
}

TEST(a_timer_that_cannot_be_armed_is_reported_and_tried_again)
{
    int fd = delayq_fd(queue);
    offer_at(5, 1);
    faults = (struct faults){.first = 1, .count = 1000, .error = EPERM};
    advance(5);
    assert_equal(delayq_fd(queue), -EPERM);
    faults = (struct faults){0};
    assert_equal(delayq_size(queue), 1);
    assert_true(is_readable(fd, PATIENCE));
    faults = (struct faults){.first = 1, .count = 1000, .error = EPERM};
    assert_equal(poll_one(), 1);
    assert_equal(poll_one(), -EPERM);
    faults = (struct faults){0};
}

/* Leaves an item due behind a timer that is armed for much later. */
static void fail_one_rearm(void)
{
    offer_at(delayq_now(queue) + DELAYQ_SEC(1000), 2);
    faults = (struct faults){.first = 1, .count = 1, .error = EPERM};
    offer_at(0, 1);
    assert_equal(faults.calls, 1);
    faults = (struct faults){0};
}

TEST(even_a_change_that_cannot_matter_retries_a_failed_rearm)
{
    REMAKE(.flags = DELAYQ_SINGLE_THREAD);
    int fd = delayq_fd(queue);
    fail_one_rearm();
    offer_at(DELAYQ_NEVER, 3);
    assert_true(is_readable(fd, PATIENCE));
}

static void expect_first(const struct delayq_item *item, void *arg)
{
    (void)arg;
    assert_equal(number_of(item), 1);
}

TEST_BACKENDS(a_turn_retries_a_failed_rearm_before_it_waits)
{
    REMAKE();
    delayq_loop *loop = make_loop(expect_first, NULL);
    fail_one_rearm();
    int64_t end = monotonic() + PATIENCE;
    assert_equal(step_for(loop, PATIENCE), 1);
    assert_true(monotonic() < end);
    delayq_loop_destroy(loop);
}

TEST(no_call_allocates_within_reserved_room)
{
    enum {
        ROOM = 3000
    };
    assert_ok(delayq_reserve(queue, ROOM));
    faults.allocations = 0;
    for (int round = 0; round < 3; round++) {
        while (delayq_size(queue) < ROOM)
            assert_ok(delayq_reschedule(queue, offer_at(9, 1), round));
        assert_true(delayq_fd(queue) >= 0);
        while (poll_one() > 0)
            continue;
        advance(1);
    }
    assert_equal(faults.allocations, 0);
}

TEST(under_a_memory_limit_offers_fail_and_nothing_is_lost)
{
    char pages[32] = "";
    FILE *usage = fopen("/proc/self/statm", "r");
    assert_non_null(fgets(pages, sizeof(pages), usage));
    fclose(usage);
    struct rlimit old;
    struct rlimit set;
    assert_ok(getrlimit(RLIMIT_AS, &old));
    rlim_t limit = (rlim_t)strtoull(pages, NULL, 10) * (rlim_t)getpagesize() + (8 << 20);
    assert_ok(setrlimit(RLIMIT_AS, &(struct rlimit){limit, old.rlim_max}));
    assert_ok(getrlimit(RLIMIT_AS, &set));
    if (set.rlim_cur != limit)
        skip_because("an emulator ignores memory limits");
    int count = 0;
    int error = 0;
    while (count < 1 << 20 && (error = delayq_offer(queue, 0, data_of(count + 1), NULL)) == 0)
        count++;
    int reserved = delayq_reserve(queue, 1 << 28);
    assert_ok(setrlimit(RLIMIT_AS, &old));
    assert_equal(error, -ENOMEM);
    assert_equal(reserved, -ENOMEM);
    for (int i = 1; i <= count; i++)
        assert_equal(poll_one(), i);
}
