/* The loop's watches, on both backends. */
#include "support/loop.h"

#include <fcntl.h>
#include <stdio.h>
#include <sys/eventfd.h>
#include <sys/socket.h>
#include <time.h>
#include <unistd.h>

static delayq_loop *loop;
static int pair[2];

struct seen {
    int calls;
    uint32_t events;
};

static void note(int fd, uint32_t events, void *arg)
{
    struct seen *seen = arg;
    assert_true(fd >= 0);
    seen->calls++;
    seen->events = events;
}

/* An item's data says where to note a new watch of pair[0]. */
static void watch_again(const struct delayq_item *item, void *arg)
{
    (void)arg;
    assert_ok(delayq_loop_watch(loop, pair[0], POLLIN | POLLOUT, note, item->data));
    assert_ok(delayq_loop_watch(loop, pair[0], POLLIN, note, item->data));
}

static void start(void)
{
    loop = make_loop(watch_again, NULL);
    assert_ok(socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0, pair));
}

static void finish(void)
{
    delayq_loop_destroy(loop);
    close(pair[0]);
    close(pair[1]);
}

static void send_byte(void)
{
    assert_equal(write(pair[1], "x", 1), 1);
}

static void drain(int fd)
{
    char bytes[4096];
    while (read(fd, bytes, sizeof(bytes)) > 0)
        continue;
}

TEST_BACKENDS(a_watch_is_called_on_each_turn_while_ready_and_on_no_other)
{
    start();
    struct seen seen = {0};
    assert_ok(delayq_loop_watch(loop, pair[0], POLLIN, note, &seen));
    assert_equal(delayq_loop_step(loop, 0), 0);
    send_byte();
    for (int turn = 0; turn < 3; turn++)
        assert_equal(delayq_loop_step(loop, 0), 1);
    assert_equal(seen.events, POLLIN);
    drain(pair[0]);
    assert_equal(delayq_loop_step(loop, 0), 0);
    /* Ready, and then not, between two turns. */
    send_byte();
    drain(pair[0]);
    assert_equal(delayq_loop_step(loop, 0), 0);
    finish();
}

/* Adding 0 to an eventfd wakes whatever polls it, with POLLIN, and leaves nothing to read. */
static void *wake_falsely(void *fd)
{
    for (int i = 0; i < 10; i++) {
        sleep_for(DELAYQ_MS(1));
        eventfd_write(*(int *)fd, 0);
    }
    delayq_loop_stop(loop);
    return NULL;
}

TEST_BACKENDS(a_false_wake_up_does_not_reach_a_descriptor_that_would_block)
{
    start();
    struct seen seen = {0};
    int fd = eventfd(0, EFD_CLOEXEC);
    assert_ok(delayq_loop_watch(loop, fd, POLLIN, note, &seen));
    pthread_t waker = start_thread(wake_falsely, &fd);
    assert_ok(delayq_loop_run(loop));
    join_thread(waker);
    assert_equal(seen.calls, 0);
    finish();
    close(fd);
}

static void *send_soon(void *unused)
{
    sleep_for(DELAYQ_MS(5));
    send_byte();
    return unused;
}

TEST_BACKENDS(a_descriptor_that_becomes_ready_ends_the_wait)
{
    start();
    struct seen seen = {0};
    assert_ok(delayq_loop_watch(loop, pair[0], POLLIN, note, &seen));
    pthread_t sender = start_thread(send_soon, NULL);
    assert_equal(step_for(loop, PATIENCE), 1);
    assert_equal(seen.events, POLLIN);
    join_thread(sender);
    finish();
}

static void *send_and_tell(void *sent)
{
    send_soon(NULL);
    *(atomic_bool *)sent = true;
    return NULL;
}

TEST_BACKENDS(what_arrives_while_the_thread_computes_is_seen_by_the_next_turn)
{
    start();
    struct seen seen = {0};
    assert_ok(delayq_loop_watch(loop, pair[0], POLLIN, note, &seen));
    for (int round = 0; round < 5; round++) {
        drain(pair[0]);
        assert_equal(delayq_loop_step(loop, 0), 0);
        atomic_bool sent = false;
        pthread_t sender = start_thread(send_and_tell, &sent);
        /* Any system call here would make the kernel post io_uring's completions. */
        while (!sent)
            continue;
        assert_equal(delayq_loop_step(loop, 0), 1);
        join_thread(sender);
    }
    finish();
}

TEST_BACKENDS(a_new_watch_replaces_the_old)
{
    start();
    struct seen old = {0};
    struct seen new = {0};
    assert_ok(delayq_loop_watch(loop, pair[0], POLLIN, note, &old));
    assert_equal(delayq_loop_step(loop, 0), 0);
    assert_ok(delayq_loop_watch(loop, pair[0], POLLOUT, note, &old));
    assert_ok(delayq_loop_watch(loop, pair[0], POLLOUT, note, &new));
    assert_equal(delayq_loop_step(loop, 0), 1);
    send_byte();
    assert_equal(delayq_loop_step(loop, 0), 1);
    assert_equal(new.events, POLLOUT);
    assert_equal(old.calls, 0);
    finish();
}

TEST_BACKENDS(a_watch_that_is_replaced_on_every_turn_is_still_called)
{
    start();
    struct seen seen = {0};
    send_byte();
    assert_ok(delayq_loop_watch(loop, pair[0], POLLIN, note, &seen));
    for (int turn = 0; turn < 3; turn++) {
        assert_ok(delayq_offer(queue, 0, &seen, NULL));
        assert_equal(delayq_loop_step(loop, 0), 2);
    }
    finish();
}

TEST_BACKENDS(a_hang_up_and_an_error_are_reported)
{
    start();
    struct seen seen = {0};
    for (int end = 0; end < 2; end++) {
        int ends[2];
        assert_ok(pipe2(ends, O_CLOEXEC));
        assert_ok(delayq_loop_watch(loop, ends[end], POLLIN, note, &seen));
        close(ends[!end]);
        assert_equal(delayq_loop_step(loop, 0), 1);
        assert_equal(seen.events, end == 0 ? POLLHUP : POLLERR);
        assert_ok(delayq_loop_unwatch(loop, ends[end]));
        close(ends[end]);
    }
    finish();
}

TEST_BACKENDS(a_regular_file_is_always_ready)
{
    start();
    struct seen seen = {0};
    int file = open("Makefile", O_RDONLY | O_CLOEXEC);
    int null = open("/dev/null", O_RDONLY | O_CLOEXEC);
    assert_ok(delayq_loop_watch(loop, null, POLLIN, note, &(struct seen){0}));
    for (uint32_t events = POLLIN; events <= (POLLIN | POLLOUT); events += POLLOUT) {
        assert_ok(delayq_loop_watch(loop, file, events, note, &seen));
        assert_equal(delayq_loop_step(loop, DELAYQ_NEVER), 2);
        assert_equal(seen.events, events);
    }
    assert_ok(delayq_loop_unwatch(loop, file));
    assert_equal(delayq_loop_step(loop, 0), 1);
    finish();
    close(file);
    close(null);
}

TEST_BACKENDS(standard_input_can_be_a_regular_file)
{
    start();
    int input = fcntl(0, F_DUPFD_CLOEXEC, 3);
    close(0);
    assert_equal(open("Makefile", O_RDONLY), 0);
    struct seen seen = {0};
    assert_ok(delayq_loop_watch(loop, 0, POLLIN, note, &seen));
    for (int turn = 0; turn < 3; turn++)
        assert_equal(delayq_loop_step(loop, 0), 1);
    assert_ok(delayq_loop_unwatch(loop, 0));
    dup2(input, 0);
    close(input);
    finish();
}

TEST_BACKENDS(a_descriptor_that_cannot_be_polled_is_refused)
{
    start();
    int path = open(".", O_PATH | O_CLOEXEC);
    assert_equal(delayq_loop_watch(loop, path, POLLIN, note, NULL), -EBADF);
    close(path);
    assert_equal(delayq_loop_watch(loop, path, POLLIN, note, NULL), -EBADF);
    assert_equal(delayq_loop_watch(loop, INT32_MAX, POLLIN, note, NULL), -EBADF);
    finish();
}

TEST_BACKENDS(unwatch_and_destroy_let_go_of_the_file)
{
    for (int by_destroy = 0; by_destroy < 2; by_destroy++) {
        start();
        assert_ok(delayq_loop_watch(loop, pair[0], POLLIN, note, NULL));
        assert_equal(delayq_loop_step(loop, 0), 0);
        if (by_destroy) {
            delayq_loop_destroy(loop);
            loop = NULL;
        } else {
            assert_ok(delayq_loop_unwatch(loop, pair[0]));
        }
        close(pair[0]);
        pair[0] = -1;
        assert_true(is_readable(pair[1], PATIENCE));
        finish();
    }
}

TEST_BACKENDS(an_unwatched_descriptor_wakes_nothing_and_can_be_watched_again)
{
    start();
    int file = open("Makefile", O_RDONLY | O_CLOEXEC);
    send_byte();
    for (int round = 0; round < 4; round++) {
        int fd = round % 2 ? file : pair[0];
        struct seen seen = {0};
        assert_ok(delayq_loop_watch(loop, fd, POLLIN, note, &seen));
        assert_equal(delayq_loop_step(loop, 0), 1);
        assert_ok(delayq_loop_unwatch(loop, fd));
        assert_equal(delayq_loop_unwatch(loop, fd), -ENOENT);
        assert_true(sleeps(loop));
        assert_equal(seen.calls, 1);
    }
    finish();
    close(file);
}

TEST_BACKENDS(the_loops_own_descriptors_are_closed_on_exec_and_by_destroy)
{
    enum {
        LIMIT = 64
    };
    int file = open("Makefile", O_RDONLY | O_CLOEXEC);
    assert_true(delayq_fd(queue) >= 0);
    int before[LIMIT];
    for (int fd = 0; fd < LIMIT; fd++)
        before[fd] = fcntl(fd, F_GETFD);
    loop = make_loop(ignore_item, NULL);
    assert_ok(delayq_loop_watch(loop, file, POLLIN, note, NULL));
    int opened = 0;
    for (int fd = 0; fd < LIMIT; fd++) {
        if (fcntl(fd, F_GETFD) != before[fd]) {
            assert_equal(fcntl(fd, F_GETFD), FD_CLOEXEC);
            opened++;
        }
    }
    /* The backend's, and the one for stops. */
    assert_equal(opened, 2);
    delayq_loop_destroy(loop);
    for (int fd = 0; fd < LIMIT; fd++)
        assert_equal(fcntl(fd, F_GETFD), before[fd]);
    close(file);
}

static int rivals[2];

static void replace_the_rival(int fd, uint32_t events, void *seen)
{
    (void)events;
    int rival = rivals[0] + rivals[1] - fd;
    assert_ok(delayq_loop_unwatch(loop, fd));
    assert_ok(delayq_loop_unwatch(loop, rival));
    assert_equal(dup2(pair[0], rival), rival);
    assert_ok(delayq_loop_watch(loop, rival, POLLIN, note, seen));
    /* A high number, so that the table moves in mid-turn. */
    assert_equal(dup2(pair[0], 500), 500);
    assert_ok(delayq_loop_watch(loop, 500, POLLIN, note, seen));
}

TEST_BACKENDS(an_old_event_does_not_reach_a_new_watch_of_the_same_number)
{
    start();
    struct seen seen = {0};
    for (int i = 0; i < 2; i++) {
        rivals[i] = eventfd(1, EFD_CLOEXEC);
        assert_ok(delayq_loop_watch(loop, rivals[i], POLLIN, replace_the_rival, &seen));
    }
    assert_equal(delayq_loop_step(loop, 0), 1);
    assert_equal(delayq_loop_step(loop, 0), 0);
    send_byte();
    assert_equal(delayq_loop_step(loop, 0), 2);
    finish();
    close(rivals[0]);
    close(rivals[1]);
    close(500);
}

/* Enough to overflow both queues of a ring, and within the usual descriptor limit. */
TEST_BACKENDS(every_one_of_many_ready_descriptors_is_called_on_every_turn)
{
    enum {
        MANY = 900
    };
    int fds[MANY];
    struct seen seen[MANY] = {{0}};
    start();
    for (int i = 0; i < MANY; i++) {
        fds[i] = eventfd(0, EFD_CLOEXEC);
        assert_ok(delayq_loop_watch(loop, fds[i], POLLIN, note, &seen[i]));
        if (i % 300 == 299)
            assert_equal(delayq_loop_step(loop, 0), 0);
    }
    for (int i = 0; i < 10 * MANY; i++)
        assert_ok(eventfd_write(fds[i / 10], 1));
    for (int turn = 0; turn < 3; turn++)
        assert_equal(step_for(loop, PATIENCE), MANY);
    for (int i = 0; i < MANY; i++) {
        assert_equal(seen[i].calls, 3);
        assert_ok(delayq_loop_unwatch(loop, fds[i]));
        close(fds[i]);
    }
    finish();
}

static void watch_full_half_closed_socket(struct seen *seen)
{
    static const char filling[4096];
    while (write(pair[0], filling, sizeof(filling)) > 0)
        continue;
    assert_ok(shutdown(pair[1], SHUT_WR));
    assert_ok(delayq_loop_watch(loop, pair[0], POLLOUT, note, seen));
}

TEST_BACKENDS(a_full_half_closed_socket_lets_the_loop_sleep_until_it_drains)
{
    start();
    struct seen seen = {0};
    watch_full_half_closed_socket(&seen);
    assert_true(sleeps(loop));
    drain(pair[1]);
    for (int turn = 0; turn < 3; turn++)
        assert_equal(delayq_loop_step(loop, 0), 1);
    assert_equal(seen.events, POLLOUT);
    finish();
}

TEST_BACKENDS(a_half_closed_socket_that_drains_between_turns_misses_none)
{
    start();
    struct seen seen = {0};
    watch_full_half_closed_socket(&seen);
    assert_equal(delayq_loop_step(loop, 0), 0);
    drain(pair[1]);
    assert_equal(delayq_loop_step(loop, 0), 1);
    assert_equal(seen.events, POLLOUT);
    finish();
}

/* Each of these wakes whatever polls pair[0], though there is nothing to read. */
static void *wake_for_nothing(void *over)
{
    while (!*(atomic_bool *)over)
        shutdown(pair[1], SHUT_RD);
    return NULL;
}

TEST_BACKENDS(a_watch_can_be_changed_while_the_kernel_is_waking_it)
{
    start();
    struct seen seen = {0};
    atomic_bool over = false;
    pthread_t waker = start_thread(wake_for_nothing, &over);
    for (int round = 0; round < 20000 && seen.calls == round; round++) {
        assert_ok(delayq_loop_watch(loop, pair[0], POLLIN, note, &seen));
        assert_equal(delayq_loop_step(loop, 0), 0);
        assert_ok(delayq_loop_watch(loop, pair[0], POLLOUT, note, &seen));
        step_for(loop, PATIENCE);
    }
    over = true;
    join_thread(waker);
    assert_equal(seen.calls, 20000);
    finish();
}
