/* In a program with descriptors 0 to 2 closed, the library leaves those numbers free. */
#include "support/loop.h"

#include <fcntl.h>
#include <sys/eventfd.h>
#include <unistd.h>

static int saved[3];

/* A failed assertion could not be printed meanwhile, so the tests assert afterwards. */
static void close_standard(void)
{
    for (int fd = 0; fd < COUNT_OF(saved); fd++) {
        saved[fd] = fcntl(fd, F_DUPFD_CLOEXEC, 100);
        close(fd);
    }
}

/* Returns how many had been taken. */
static int restore_standard(void)
{
    int taken = 0;
    for (int fd = 0; fd < COUNT_OF(saved); fd++) {
        taken += fcntl(fd, F_GETFD) >= 0;
        dup2(saved[fd], fd);
        close(saved[fd]);
    }
    return taken;
}

TEST(the_queues_descriptor_is_above_2_and_keeps_its_flags)
{
    close_standard();
    int fd = delayq_fd(queue);
    assert_equal(restore_standard(), 0);
    assert_true(fcntl(fd, F_GETFL) & O_NONBLOCK);
    assert_equal(fcntl(fd, F_GETFD), FD_CLOEXEC);
    offer_at(0, 1);
    assert_true(is_readable(fd, PATIENCE));
}

TEST(with_no_number_to_be_had_above_2_there_is_no_descriptor)
{
    struct rlimit usual;
    assert_ok(getrlimit(RLIMIT_NOFILE, &usual));
    close_standard();
    setrlimit(RLIMIT_NOFILE, &(struct rlimit){3, usual.rlim_max});
    int result = delayq_fd(queue);
    setrlimit(RLIMIT_NOFILE, &usual);
    assert_equal(restore_standard(), 0);
    assert_equal(result, -EMFILE);
}

static atomic_int polled_fd;

int __real_ppoll(struct pollfd *fds, nfds_t count, const struct timespec *span, const void *mask);
int __wrap_ppoll(struct pollfd *fds, nfds_t count, const struct timespec *span, const void *mask)
{
    polled_fd = fds->fd;
    return __real_ppoll(fds, count, span, mask);
}

TEST(a_takers_timerfd_is_above_2)
{
    REMAKE(.clock = DELAYQ_CLOCK_REALTIME);
    assert_ok(delayq_offer(queue, DELAYQ_SEC(1000), NULL, NULL));
    polled_fd = -1;
    close_standard();
    for (int64_t timeout = DELAYQ_MS(1); polled_fd < 0 && timeout < PATIENCE; timeout *= 2)
        delayq_take_many(queue, &(struct delayq_item){0}, 1, timeout, NULL);
    assert_equal(restore_standard(), 0);
    assert_true(polled_fd > 2);
    assert_equal(fcntl(polled_fd, F_GETFD), -1);
}

TEST_BACKENDS(a_loop_works_on_after_the_program_has_replaced_all_three)
{
    require_backend();
    REMAKE();
    delayq_loop *loop = NULL;
    close_standard();
    int error = delayq_loop_create(&loop, queue, (enum delayq_backend)variant, ignore_item, NULL);
    assert_equal(restore_standard(), 0);
    assert_ok(error);
    assert_true(sleeps(loop));
    assert_ok(delayq_offer(queue, DELAYQ_MS(1), NULL, NULL));
    assert_equal(step_for(loop, PATIENCE), 1);
    delayq_loop_stop(loop);
    assert_ok(delayq_loop_run(loop));
    delayq_loop_destroy(loop);
}

TEST(an_epoll_set_that_replaces_another_is_above_2)
{
    variant = DELAYQ_BACKEND_EPOLL;
    delayq_loop *loop = make_loop(ignore_item, NULL);
    int kept = eventfd(1, EFD_CLOEXEC);
    int closed = dup(kept);
    assert_ok(delayq_loop_watch(loop, closed, POLLIN, count_call, NULL));
    close(closed);
    assert_ok(delayq_loop_unwatch(loop, closed));
    close_standard();
    int ran = delayq_loop_step(loop, 0);
    assert_equal(restore_standard(), 0);
    assert_equal(ran, 0);
    assert_true(sleeps(loop));
    delayq_loop_destroy(loop);
    close(kept);
}
