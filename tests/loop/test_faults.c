/* Each of the loop's allocations and system calls fails in turn, and nothing is lost. */
#include "loop/table.h"
#include "support/faults.h"
#include "support/loop.h"

#include <fcntl.h>
#include <limits.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>

/* clang-format off */
WRAP(int, eventfd, (unsigned count, int flags), (count, flags), -1)
WRAP(int, fcntl, (int fd, int command, int value), (fd, command, value), -1)
WRAP(int, poll, (struct pollfd *fds, nfds_t count, int timeout), (fds, count, timeout), -1)
WRAP(int, epoll_create1, (int flags), (flags), -1)
WRAP(int, epoll_wait, (int fd, struct epoll_event *events, int most, int timeout),
     (fd, events, most, timeout), -1)
/* clang-format on */

/* The write of a stop cannot fail. */
long __real_syscall(long number, long a, long b, long c, long d, long e, long f);
long __wrap_syscall(long number, long a, long b, long c, long d, long e, long f)
{
    const char *name = number == SYS_read ? "read" : number == SYS_prctl ? "prctl" : "sleep";
    if (number != SYS_write && fault_strikes(name))
        return -1;
    return __real_syscall(number, a, b, c, d, e, f);
}

/* An EPERM that does not last would mean a regular file, which is no failure. */
int __real_epoll_ctl(int fd, int operation, int target, struct epoll_event *event);
int __wrap_epoll_ctl(int fd, int operation, int target, struct epoll_event *event)
{
    if (faults.error != EPERM && fault_strikes("epoll_ctl"))
        return -1;
    return __real_epoll_ctl(fd, operation, target, event);
}

/* Two submission and four completion entries. */
static bool tiny_ring;

#if DELAYQ_URING
#include <liburing.h>

/* clang-format off */
WRAP(int, io_uring_submit, (struct io_uring *ring), (ring), -errno)
/* What io_uring_peek_cqe calls when the ring is empty, to fetch any overflow. */
WRAP(int, __io_uring_get_cqe,
     (struct io_uring *ring, struct io_uring_cqe **first, unsigned submit, unsigned count,
      sigset_t *mask),
     (ring, first, submit, count, mask), -errno)
/* clang-format on */

int __real_io_uring_queue_init_params(unsigned entries, struct io_uring *ring,
                                      struct io_uring_params *parameters);
int __wrap_io_uring_queue_init_params(unsigned entries, struct io_uring *ring,
                                      struct io_uring_params *parameters)
{
    if (fault_strikes("io_uring_queue_init_params"))
        return -errno;
    if (tiny_ring) {
        entries = 2;
        parameters->cq_entries = 4;
    }
    return __real_io_uring_queue_init_params(entries, ring, parameters);
}
#endif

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

static void fail_with_each_error(bool with_tiny_ring)
{
    static const int errors[] = {ENOMEM, EMFILE, EINTR, ENOSYS, EPERM, EAGAIN, EBUSY};
    require_backend();
    tiny_ring = with_tiny_ring;
    for (int i = 0; i < COUNT_OF(errors); i++)
        fail_each_call_in_turn(watch_and_run, 0, errors[i]);
    tiny_ring = false;
}

TEST_BACKENDS(the_loop_survives_every_failure)
{
    fail_with_each_error(false);
}

TEST(the_loop_survives_every_failure_with_a_full_and_overflowing_ring)
{
    variant = DELAYQ_BACKEND_URING;
    fail_with_each_error(true);
}

static void fail_next(const char *function, int count, int error)
{
    faults = (struct faults){.first = 1, .count = count, .error = error, .only = function};
}

TEST_BACKENDS(a_watch_that_fails_says_so_and_keeps_no_descriptor)
{
    int null = open("/dev/null", O_RDONLY | O_CLOEXEC);
    int file = dup2(null, 300);
    for (int first = 1, struck = true; struck; first++) {
        delayq_loop *loop = make_loop(ignore_item, NULL);
        int descriptors = open_descriptors();
        faults = (struct faults){.first = first, .count = 1, .error = ENOMEM};
        int result = delayq_loop_watch(loop, file, POLLIN, count_call, NULL);
        struck = faults.calls >= first;
        faults = (struct faults){0};
        assert_equal(result, struck ? -ENOMEM : 0);
        assert_equal(delayq_loop_unwatch(loop, file), struck ? -ENOENT : 0);
        assert_equal(open_descriptors(), descriptors);
        delayq_loop_destroy(loop);
    }
    close(file);
    close(null);
}

TEST_BACKENDS(a_stop_that_cannot_be_read_fails_a_turn_that_has_no_count_to_return)
{
    delayq_loop *loop = make_loop(ignore_item, NULL);
    delayq_loop_stop(loop);
    offer_at(0, 1);
    fail_next("read", 2, EPERM);
    assert_equal(delayq_loop_step(loop, 0), 1);
    assert_equal(delayq_loop_step(loop, 0), -EPERM);
    fail_next("read", 1, EINTR);
    assert_ok(delayq_loop_run(loop));
    assert_true(sleeps(loop));
    delayq_loop_destroy(loop);
    faults = (struct faults){0};
}

TEST(on_io_uring_a_turn_reports_a_lasting_error_and_rides_out_a_passing_one)
{
    static const struct {
        const char *function;
        int error;
        int result;
    } cases[] = {
        {"poll", ENOMEM, -ENOMEM},          {"poll", EINTR, 1},
        {"io_uring_submit", EPERM, -EPERM}, {"io_uring_submit", EBUSY, 1},
        {"io_uring_submit", EINTR, 1},      {"__io_uring_get_cqe", EPERM, -EPERM},
        {"__io_uring_get_cqe", EBUSY, 1},   {"io_uring_submit", EAGAIN, 1},
    };
    variant = DELAYQ_BACKEND_URING;
    for (int i = 0; i < COUNT_OF(cases); i++) {
        delayq_loop *loop = make_loop(ignore_item, NULL);
        int fd = eventfd(1, EFD_CLOEXEC);
        assert_ok(delayq_loop_watch(loop, fd, POLLIN, count_call, &calls[0]));
        fail_next(cases[i].function, 1, cases[i].error);
        int result = delayq_loop_step(loop, 0);
        /* Some releases of liburing peek without a call. */
        assert_equal(result, faults.calls > 0 ? cases[i].result : 1);
        faults = (struct faults){0};
        assert_equal(delayq_loop_step(loop, 0), 1);
        delayq_loop_destroy(loop);
        close(fd);
    }
    delayq_loop *loop = make_loop(ignore_item, NULL);
    for (int i = 0; i < 3; i++) {
        int error = (int[]){EBUSY, EAGAIN, EPERM}[i];
        fail_next("sleep", 1, error);
        assert_equal(step_for(loop, DELAYQ_MS(20)), error == EPERM ? -EPERM : 0);
    }
    faults = (struct faults){0};
    delayq_loop_destroy(loop);
}

TEST(on_io_uring_a_kernel_that_is_short_of_memory_for_a_while_loses_no_watch)
{
    variant = DELAYQ_BACKEND_URING;
    require_backend();
    tiny_ring = true;
    fail_next("io_uring_submit", 200, EAGAIN);
    delayq_loop *loop = make_loop(ignore_item, NULL);
    tiny_ring = false;
    int fds[WATCHED];
    for (int i = 0; i < WATCHED; i++) {
        fds[i] = eventfd(0, EFD_CLOEXEC);
        assert_ok(delayq_loop_watch(loop, fds[i], POLLIN, count_call, &calls[0]));
    }
    assert_equal(delayq_loop_step(loop, 0), 0);
    assert_true(sleeps(loop));
    assert_true(faults.calls > 200);
    for (int i = 0; i < WATCHED; i++)
        assert_ok(eventfd_write(fds[i], 1));
    assert_equal(delayq_loop_step(loop, 0), WATCHED);
    faults = (struct faults){0};
    delayq_loop_destroy(loop);
    for (int i = 0; i < WATCHED; i++)
        close(fds[i]);
}

TEST(a_table_too_large_for_an_int_is_refused_without_allocating)
{
    struct table table = {0};
    faults.allocations = 0;
    assert_equal(dq_table_make_room(&table, INT_MAX / 16, 16), -ENOMEM);
    assert_equal(faults.allocations, 0);
}

TEST(an_unwatch_fails_only_when_the_ring_is_full_and_cannot_be_submitted)
{
    variant = DELAYQ_BACKEND_URING;
    require_backend();
    tiny_ring = true;
    delayq_loop *loop = make_loop(ignore_item, NULL);
    tiny_ring = false;
    int fds[3];
    for (int i = 0; i < COUNT_OF(fds); i++) {
        fds[i] = eventfd(0, EFD_CLOEXEC);
        assert_ok(delayq_loop_watch(loop, fds[i], POLLIN, count_call, &calls[0]));
    }
    assert_equal(delayq_loop_step(loop, 0), 0);
    fail_next("io_uring_submit", 100, EPERM);
    for (int i = 0; i < COUNT_OF(fds); i++)
        assert_equal(delayq_loop_unwatch(loop, fds[i]), i < 2 ? 0 : -EAGAIN);
    assert_equal(delayq_loop_watch(loop, fds[2], POLLOUT, count_call, NULL), -EAGAIN);
    fail_next("io_uring_submit", 0, 0);
    assert_equal(delayq_loop_step(loop, 0), 0);
    assert_ok(eventfd_write(fds[2], 1));
    assert_equal(delayq_loop_step(loop, 0), 1);
    faults = (struct faults){0};
    delayq_loop_destroy(loop);
    for (int i = 0; i < COUNT_OF(fds); i++)
        close(fds[i]);
}

TEST(a_cancellation_that_is_submitted_late_disturbs_no_later_watch)
{
    variant = DELAYQ_BACKEND_URING;
    delayq_loop *loop = make_loop(ignore_item, NULL);
    int fd = eventfd(0, EFD_CLOEXEC);
    assert_ok(delayq_loop_watch(loop, fd, POLLIN, count_call, &calls[0]));
    assert_equal(delayq_loop_step(loop, 0), 0);
    fail_next("io_uring_submit", 1, EBUSY);
    assert_ok(delayq_loop_unwatch(loop, fd));
    assert_ok(delayq_loop_watch(loop, fd, POLLIN, count_call, &calls[0]));
    for (int turn = 0; turn < 3; turn++)
        assert_equal(delayq_loop_step(loop, 0), 0);
    assert_equal(faults.calls, 2);
    fail_next("io_uring_submit", 1, EBUSY);
    assert_ok(delayq_loop_watch(loop, fd, POLLOUT, count_call, &calls[0]));
    assert_equal(delayq_loop_step(loop, 0), 1);
    faults = (struct faults){0};
    delayq_loop_destroy(loop);
    close(fd);
}

TEST(the_loop_does_not_sleep_while_the_timers_poll_is_unsubmitted)
{
    variant = DELAYQ_BACKEND_URING;
    REMAKE();
    delayq_loop *loop = make_loop(ignore_item, NULL);
    int64_t end = monotonic() + PATIENCE;
    assert_ok(delayq_offer(queue, DELAYQ_MS(5), NULL, NULL));
    fail_next("io_uring_submit", 1, EBUSY);
    assert_equal(step_for(loop, PATIENCE), 1);
    assert_true(monotonic() < end);
    faults = (struct faults){0};
    delayq_loop_destroy(loop);
}

TEST(on_epoll_a_turn_is_about_one_system_call_while_watches_come_and_go)
{
    variant = DELAYQ_BACKEND_EPOLL;
    delayq_loop *loop = make_loop(ignore_item, NULL);
    int fds[] = {open("/dev/null", O_RDONLY | O_CLOEXEC), eventfd(1, EFD_CLOEXEC)};
    for (int i = 0; i < COUNT_OF(fds); i++) {
        assert_ok(delayq_loop_watch(loop, fds[i], POLLIN, count_call, &calls[0]));
        assert_equal(delayq_loop_step(loop, 0), 1);
        assert_ok(delayq_loop_unwatch(loop, fds[i]));
    }
    faults = (struct faults){0};
    assert_equal(delayq_loop_step(loop, 0), 0);
    assert_equal(faults.calls, 1);
    assert_ok(delayq_loop_watch(loop, fds[1], POLLIN, count_call, &calls[0]));
    faults = (struct faults){0};
    for (int turn = 0; turn < 1000; turn++)
        assert_equal(delayq_loop_step(loop, 0), 1);
    assert_in_range(faults.calls, 1000, 1050);
    delayq_loop_destroy(loop);
    close(fds[0]);
    close(fds[1]);
}

TEST(on_epoll_no_watch_is_lost_when_the_set_cannot_be_replaced_at_first)
{
    variant = DELAYQ_BACKEND_EPOLL;
    for (int first = 1, struck = true; struck; first++) {
        delayq_loop *loop = make_loop(ignore_item, NULL);
        int kept = eventfd(1, EFD_CLOEXEC);
        int idle = eventfd(0, EFD_CLOEXEC);
        int closed = dup(kept);
        assert_ok(delayq_loop_watch(loop, idle, POLLIN, count_call, &calls[0]));
        assert_ok(delayq_loop_watch(loop, closed, POLLIN, count_call, NULL));
        close(closed);
        assert_ok(delayq_loop_unwatch(loop, closed));
        int descriptors = open_descriptors();
        faults = (struct faults){.first = first, .count = 1, .error = ENOMEM};
        int result = delayq_loop_step(loop, 0);
        assert_true(result == 0 || result == -ENOMEM);
        struck = faults.calls >= first;
        faults = (struct faults){0};
        assert_true(sleeps(loop));
        assert_equal(open_descriptors(), descriptors);
        assert_ok(eventfd_write(idle, 1));
        assert_equal(delayq_loop_step(loop, 0), 1);
        delayq_loop_destroy(loop);
        close(kept);
        close(idle);
    }
}

TEST_BACKENDS(a_turn_fails_rather_than_wait_for_a_timer_that_cannot_be_armed)
{
    delayq_loop *loop = make_loop(ignore_item, NULL);
    offer_at(5, 1);
    faults = (struct faults){.first = 1, .count = 2, .error = EPERM};
    advance(5);
    assert_equal(delayq_loop_step(loop, DELAYQ_NEVER), -EPERM);
    faults = (struct faults){0};
    assert_equal(step_for(loop, PATIENCE), 1);
    delayq_loop_destroy(loop);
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
    offer_at(delayq_now(queue) + DELAYQ_SEC(1000), 2);
    assert_equal(delayq_loop_step(loop, 0), 0);
    faults = (struct faults){.first = 1, .count = 1, .error = EPERM};
    offer_at(0, 1);
    assert_equal(faults.calls, 1);
    faults = (struct faults){0};
    int64_t end = monotonic() + PATIENCE;
    assert_equal(step_for(loop, PATIENCE), 1);
    assert_true(monotonic() < end);
    delayq_loop_destroy(loop);
}
