/* The io_uring backend on old kernels, in sandboxes, with many watches and on several threads. */
#include "support/loop.h"

#if DELAYQ_URING
#include "waits.h"

#include <fcntl.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sys/eventfd.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>

/* The kernel that the backend meets. All zero is the real one. */
static struct kernel {
    unsigned unknown_flags;
    unsigned missing_features;
    bool small_rings;
} kernel;
static struct io_uring_params last_ring;
static int submissions;
static int polls;
static int last_poll_timeout;
static bool fail_next_poll;
static void (*in_next_sleep)(void);
static int watched;
static int floods_left;
static bool spoil_next_poll;
static unsigned flags_asked;
static unsigned long sleep_flags;
static delayq_loop *loop;

int __real_io_uring_queue_init_params(unsigned entries, struct io_uring *ring,
                                      struct io_uring_params *parameters);
int __wrap_io_uring_queue_init_params(unsigned entries, struct io_uring *ring,
                                      struct io_uring_params *parameters)
{
    flags_asked |= parameters->flags;
    if (parameters->flags & kernel.unknown_flags)
        return -EINVAL;
    if (kernel.small_rings)
        parameters->cq_entries = entries;
    int error = __real_io_uring_queue_init_params(entries, ring, parameters);
    ring->features &= ~kernel.missing_features;
    if (error == 0)
        last_ring = *parameters;
    return error;
}

int __real_io_uring_submit(struct io_uring *ring);
int __wrap_io_uring_submit(struct io_uring *ring)
{
    if (spoil_next_poll)
        ring->sq.sqes[(ring->sq.sqe_tail - 1) % last_ring.sq_entries].fd = -1;
    spoil_next_poll = false;
    int submitted = __real_io_uring_submit(ring);
    submissions += submitted > 0 ? submitted : 0;
    return submitted;
}

int __real_poll(struct pollfd *fds, nfds_t count, int timeout);
int __wrap_poll(struct pollfd *fds, nfds_t count, int timeout)
{
    polls++;
    last_poll_timeout = timeout;
    if (fail_next_poll) {
        fail_next_poll = false;
        errno = EINTR;
        return -1;
    }
    return __real_poll(fds, count, timeout);
}

static long on_wait(const struct wait *wait)
{
    sleep_flags = wait->ring_flags;
    if (in_next_sleep)
        in_next_sleep();
    in_next_sleep = NULL;
    return wait->call(wait);
}

static void send_message(void)
{
    assert_ok(eventfd_write(watched, 1));
}

/* What a peek at an empty ring calls. */
int __real___io_uring_get_cqe(struct io_uring *ring, struct io_uring_cqe **first, unsigned submit,
                              unsigned count, sigset_t *mask);
int __wrap___io_uring_get_cqe(struct io_uring *ring, struct io_uring_cqe **first, unsigned submit,
                              unsigned count, sigset_t *mask)
{
    if (floods_left > 0) {
        floods_left--;
        send_message();
        send_message();
    }
    return __real___io_uring_get_cqe(ring, first, submit, count, mask);
}

static void meet(struct kernel simulated)
{
    variant = DELAYQ_BACKEND_URING;
    kernel = (struct kernel){0};
    require_backend();
    kernel = simulated;
}

static int create(enum delayq_backend backend)
{
    loop = NULL;
    return delayq_loop_create(&loop, queue, backend, ignore_item, NULL);
}

static void expect_working(enum delayq_backend backend)
{
    assert_equal(delayq_loop_backend(loop), backend);
    assert_true(sleeps(loop));
    offer_at(0, 1);
    assert_equal(step_for(loop, PATIENCE), 1);
    delayq_loop_destroy(loop);
}

TEST(before_linux_5_13_io_uring_is_refused)
{
    const unsigned features[] = {IORING_FEAT_NODROP, IORING_FEAT_EXT_ARG, IORING_FEAT_RSRC_TAGS};
    for (int i = 0; i < COUNT_OF(features); i++) {
        meet((struct kernel){.missing_features = features[i]});
        assert_equal(create(DELAYQ_BACKEND_URING), -ENOSYS);
        assert_null(loop);
    }
}

TEST(before_linux_5_19_the_ring_does_without_the_newer_flags)
{
    meet((struct kernel){.unknown_flags = ~IORING_SETUP_CQSIZE});
    assert_ok(create(DELAYQ_BACKEND_URING));
    expect_working(DELAYQ_BACKEND_URING);
    assert_equal(last_ring.flags, IORING_SETUP_CQSIZE);
#ifdef IORING_SETUP_TASKRUN_FLAG
    assert_equal(flags_asked & ~IORING_SETUP_CQSIZE,
                 IORING_SETUP_COOP_TASKRUN | IORING_SETUP_TASKRUN_FLAG);
#endif
}

/* IORING_FEAT_NO_IOWAIT and IORING_ENTER_NO_IOWAIT. A kernel that lacks the flag refuses it. */
#define HAS_NO_IOWAIT (1U << 17)
#define NO_IOWAIT (1U << 7)

TEST_TWICE(a_sleep_is_not_io_wait_where_the_kernel_can_be_told, on_this_kernel, before_linux_6_15)
{
    meet((struct kernel){.missing_features = variant == 2 ? HAS_NO_IOWAIT : 0});
    assert_ok(create(DELAYQ_BACKEND_URING));
    sleep_flags = 0;
    expect_working(DELAYQ_BACKEND_URING);
    bool can_be_told = last_ring.features & ~kernel.missing_features & HAS_NO_IOWAIT;
    assert_equal(sleep_flags,
                 IORING_ENTER_GETEVENTS | IORING_ENTER_EXT_ARG | (can_be_told ? NO_IOWAIT : 0));
}

/* A filter lasts as long as its thread. */
static bool filter_calls(int first, int last, uint32_t action)
{
    struct sock_filter rules[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
        BPF_JUMP(BPF_JMP | BPF_JGE | BPF_K, (uint32_t)first, 0, 2),
        BPF_JUMP(BPF_JMP | BPF_JGT | BPF_K, (uint32_t)last, 1, 0),
        BPF_STMT(BPF_RET | BPF_K, action),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
    };
    struct sock_fprog filter = {COUNT_OF(rules), rules};
    return prctl(PR_SET_NO_NEW_PRIVS, 1L, 0L, 0L, 0L) == 0 &&
           prctl(PR_SET_SECCOMP, (long)SECCOMP_MODE_FILTER, &filter) == 0;
}

static void *create_under_filter(void *refused_call)
{
    int call = (int)(intptr_t)refused_call;
    if (!filter_calls(call, call, SECCOMP_RET_ERRNO | EPERM))
        return data_of(-ENOTSUP);
    return data_of(create(call == SYS_epoll_ctl ? DELAYQ_BACKEND_EPOLL : DELAYQ_BACKEND_URING));
}

static void expect_from_thread(void *(*run)(void *), int argument, int expected)
{
    intptr_t result = (intptr_t)join_thread(start_thread(run, data_of(argument)));
    if (result == -ENOTSUP)
        skip_because("seccomp is not available");
    assert_equal(result, expected);
}

TEST(a_backend_that_a_filter_refuses_fails_at_once)
{
    meet((struct kernel){0});
    expect_from_thread(create_under_filter, SYS_io_uring_setup, -EPERM);
    expect_from_thread(create_under_filter, SYS_io_uring_enter, -EPERM);
    expect_from_thread(create_under_filter, SYS_epoll_ctl, -EPERM);
}

static void *turn_auto_under_filter(void *unused)
{
    (void)unused;
    if (!filter_calls(SYS_io_uring_setup, SYS_io_uring_register, SECCOMP_RET_TRAP))
        return data_of(-ENOTSUP);
    int result = create(DELAYQ_BACKEND_AUTO);
    if (result == 0)
        result = delayq_loop_step(loop, PATIENCE);
    delayq_loop_destroy(loop);
    return data_of(result);
}

TEST(auto_survives_a_filter_that_kills_on_io_uring)
{
    offer_at(0, 1);
    expect_from_thread(turn_auto_under_filter, 0, 1);
}

TEST(no_descriptor_is_missed_when_the_ring_overflows)
{
    enum {
        MANY = 600
    };
    int fds[MANY];
    int calls = 0;
    meet((struct kernel){.small_rings = true});
    assert_ok(create(DELAYQ_BACKEND_URING));
    for (int i = 0; i < MANY; i++) {
        fds[i] = eventfd(0, EFD_CLOEXEC);
        assert_ok(delayq_loop_watch(loop, fds[i], POLLIN, count_call, &calls));
    }
    assert_equal(delayq_loop_step(loop, 0), 0);
    /* The first fills the ring by itself, and the rest overflow it by more than it holds. */
    for (int i = -(int)last_ring.cq_entries; i < MANY; i++)
        assert_ok(eventfd_write(fds[i < 0 ? 0 : i], 1));
    assert_equal(delayq_loop_step(loop, 0), MANY);
    for (int i = 0; i < MANY; i++)
        close(fds[i]);
    expect_working(DELAYQ_BACKEND_URING);
}

static void read_count(int fd, uint32_t events, void *arg)
{
    (void)events;
    (void)arg;
    eventfd_t count;
    assert_ok(eventfd_read(fd, &count));
}

static void pass_message(int fd)
{
    assert_ok(eventfd_write(fd, 1));
    assert_equal(step_for(loop, PATIENCE), 1);
    assert_true(sleeps(loop));
}

static int start_with_one_watch(void)
{
    meet((struct kernel){0});
    assert_ok(create(DELAYQ_BACKEND_URING));
    int fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    assert_ok(delayq_loop_watch(loop, fd, POLLIN, read_count, NULL));
    return watched = fd;
}

TEST(a_message_that_ends_a_sleep_costs_one_poll_and_no_submission)
{
    int fd = start_with_one_watch();
    assert_equal(delayq_loop_step(loop, 0), 0);
    submissions = polls = 0;
    for (int i = 0; i < 5; i++) {
        in_next_sleep = send_message;
        assert_equal(step_for(loop, PATIENCE), 1);
    }
    in_next_sleep = send_message;
    assert_equal(delayq_loop_step(loop, 0), 0);
    in_next_sleep = NULL;
    assert_equal(polls, 5);
    assert_equal(submissions, 0);
    /* Destroy cancels its poll, the timer's and the one for stops. */
    delayq_loop_destroy(loop);
    assert_equal(submissions, 3);
    close(fd);
}

TEST(a_watch_that_comes_and_goes_costs_two_submissions_and_disturbs_no_other)
{
    int fd = start_with_one_watch();
    int passing = eventfd(0, EFD_CLOEXEC);
    assert_equal(delayq_loop_step(loop, 0), 0);
    submissions = 0;
    for (unsigned i = 0; i < last_ring.sq_entries; i++) {
        assert_ok(delayq_loop_watch(loop, passing, POLLIN, read_count, NULL));
        assert_equal(delayq_loop_step(loop, 0), 0);
        assert_ok(delayq_loop_unwatch(loop, passing));
    }
    assert_equal(submissions, 2 * last_ring.sq_entries);
    delayq_loop_destroy(loop);
    close(passing);
    close(fd);
}

static void send_take_back_and_fail(void)
{
    send_message();
    assert_true(is_readable(watched, 0));
    read_count(watched, POLLIN, NULL);
    fail_next_poll = true;
}

TEST(a_descriptor_that_would_block_is_called_only_once_poll_has_confirmed_it)
{
    int calls = 0;
    meet((struct kernel){0});
    assert_ok(create(DELAYQ_BACKEND_URING));
    watched = eventfd(0, EFD_CLOEXEC);
    assert_ok(delayq_loop_watch(loop, watched, POLLIN, count_call, &calls));
    in_next_sleep = send_take_back_and_fail;
    assert_true(sleeps(loop));
    in_next_sleep = send_message;
    assert_equal(step_for(loop, PATIENCE), 1);
    assert_true(calls == 1 && last_poll_timeout == 0 && !fail_next_poll);
    delayq_loop_destroy(loop);
    close(watched);
}

static void offer_and_stop(void)
{
    offer_at(0, 1);
    assert_true(is_readable(delayq_fd(queue), PATIENCE));
    delayq_loop_stop(loop);
    polls = 0;
}

TEST(no_poll_comes_between_the_timer_and_its_callback)
{
    meet((struct kernel){0});
    assert_ok(create(DELAYQ_BACKEND_URING));
    in_next_sleep = offer_and_stop;
    assert_equal(step_for(loop, PATIENCE), 1);
    assert_equal(polls, 0);
    delayq_loop_destroy(loop);
}

TEST_TWICE(a_descriptor_with_news_at_every_peek_does_not_hold_up_a_turn, from_an_empty_ring,
           after_a_completion)
{
    bool has_completion = variant == 2;
    int fd = start_with_one_watch();
    assert_equal(delayq_loop_step(loop, 0), 0);
    if (has_completion)
        send_message();
    floods_left = 100;
    int ran = delayq_loop_step(loop, 0);
    int peeks = 100 - floods_left;
    floods_left = 0;
    /* Later releases of liburing may peek without a call. */
#ifndef IO_URING_VERSION_MAJOR
    assert_equal(peeks, 1);
#endif
    assert_true(peeks <= 1 && ran == (has_completion ? 1 : peeks));
    delayq_loop_destroy(loop);
    close(fd);
}

static int pair[2];
static char filling[1 << 16];

static void send_and_drain(void)
{
    assert_equal(write(pair[1], "x", 1), 1);
    while (read(pair[1], filling, sizeof(filling)) > 0)
        continue;
}

static void expect_both(int fd, uint32_t events, void *arg)
{
    (void)fd;
    (void)arg;
    assert_equal(events, POLLIN | POLLOUT);
}

TEST(two_events_in_one_sleep_reach_the_watch_together)
{
    meet((struct kernel){0});
    assert_ok(create(DELAYQ_BACKEND_URING));
    assert_ok(socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0, pair));
    while (write(pair[0], filling, sizeof(filling)) > 0)
        continue;
    assert_ok(delayq_loop_watch(loop, pair[0], POLLIN | POLLOUT, expect_both, NULL));
    in_next_sleep = send_and_drain;
    assert_equal(step_for(loop, PATIENCE), 1);
    delayq_loop_destroy(loop);
    close(pair[0]);
    close(pair[1]);
}

static pthread_barrier_t barrier;

static void *step_and_linger(void *unused)
{
    delayq_loop_step(loop, 0);
    pthread_barrier_wait(&barrier);
    pthread_barrier_wait(&barrier);
    return unused;
}

TEST(a_poll_moves_once_to_the_thread_that_takes_the_loop_over)
{
    int fd = start_with_one_watch();
    pthread_barrier_init(&barrier, NULL, 2);
    pthread_t first = start_thread(step_and_linger, NULL);
    pthread_barrier_wait(&barrier);
    submissions = 0;
    for (int64_t end = monotonic() + PATIENCE; submissions < 2 && monotonic() < end;)
        pass_message(fd);
    pass_message(fd);
    /* A cancellation, and a new poll. */
    assert_equal(submissions, 2);
    pthread_barrier_wait(&barrier);
    join_thread(first);
    delayq_loop_destroy(loop);
    close(fd);
}

TEST(a_poll_that_the_kernel_refuses_is_made_again)
{
    int fd = start_with_one_watch();
    assert_equal(delayq_loop_step(loop, 0), 0);
    assert_ok(delayq_loop_watch(loop, fd, POLLIN, read_count, NULL));
    spoil_next_poll = true;
    assert_true(sleeps(loop));
    pass_message(fd);
    delayq_loop_destroy(loop);
    close(fd);
}

#else

TEST(a_build_without_io_uring_refuses_it_by_name)
{
    delayq_loop *loop = NULL;
    assert_equal(delayq_loop_create(&loop, queue, DELAYQ_BACKEND_URING, ignore_item, NULL),
                 -ENOSYS);
}

#endif
