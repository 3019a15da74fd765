/* Descriptors that are closed while watched, and numbers that are used again, on both backends. */
#include "support/loop.h"

#include <fcntl.h>
#include <sys/eventfd.h>
#include <sys/socket.h>
#include <unistd.h>

enum kind {
    IDLE,
    READABLE,
    REGULAR,
    KINDS
};
/* Above any number that the loop takes for itself. */
enum {
    NUMBER = 100
};

static delayq_loop *loop;

/* Closes whatever had the number. Returns another descriptor of the new file. */
static int open_at(int number, enum kind kind)
{
    int fd = kind == REGULAR ? open("Makefile", O_RDONLY | O_CLOEXEC)
                             : eventfd(kind == READABLE, EFD_CLOEXEC | EFD_NONBLOCK);
    assert_equal(dup2(fd, number), number);
    return fd;
}

/* Returns a copy that keeps the file open, or -1. */
static int start_watching(enum kind kind, bool with_copy, int *calls)
{
    loop = make_loop(ignore_item, NULL);
    int copy = open_at(NUMBER, kind == READABLE ? IDLE : kind);
    assert_ok(delayq_loop_watch(loop, NUMBER, POLLIN, count_call, calls));
    assert_equal(delayq_loop_step(loop, 0), kind == REGULAR);
    if (kind == READABLE)
        assert_ok(eventfd_write(copy, 1));
    *calls = 0;
    if (with_copy)
        return copy;
    close(copy);
    return -1;
}

static void finish(int copy)
{
    offer_at(0, 1);
    assert_true(step_for(loop, PATIENCE) > 0);
    assert_equal(delayq_size(queue), 0);
    delayq_loop_destroy(loop);
    close(NUMBER);
    close(copy);
}

static void watch_new_file(enum kind old, bool with_copy, enum kind new, uint32_t events)
{
    int old_calls;
    int new_calls = 0;
    int copy = start_watching(old, with_copy, &old_calls);
    close(open_at(NUMBER, new));
    assert_ok(delayq_loop_watch(loop, NUMBER, events, count_call, &new_calls));
    if (new == IDLE && events == POLLIN) {
        assert_true(sleeps(loop));
        assert_ok(eventfd_write(NUMBER, 1));
    }
    for (int turn = 0; turn < 200; turn++)
        assert_equal(step_for(loop, PATIENCE), 1);
    assert_true(old_calls == 0 && new_calls == 200);
    assert_ok(delayq_loop_unwatch(loop, NUMBER));
    assert_true(sleeps(loop));
    finish(copy);
}

TEST_BACKENDS(a_new_file_with_a_watched_number_is_heard_and_the_old_one_is_not)
{
    for (enum kind old = 0; old < KINDS; old++) {
        for (enum kind new = 0; new < KINDS; new ++) {
            for (int with_copy = 0; with_copy < 2; with_copy++) {
                watch_new_file(old, with_copy, new, POLLIN);
                watch_new_file(old, with_copy, new, POLLOUT);
            }
        }
    }
}

TEST_BACKENDS(a_file_that_comes_back_to_its_number_is_heard_alone)
{
    for (int unwatch = 0; unwatch < 2; unwatch++) {
        int calls;
        int first = start_watching(IDLE, true, &calls);
        int second = open_at(NUMBER, READABLE);
        assert_ok(delayq_loop_watch(loop, NUMBER, POLLIN, count_call, &calls));
        if (unwatch)
            assert_ok(delayq_loop_unwatch(loop, NUMBER));
        assert_equal(dup2(first, NUMBER), NUMBER);
        assert_ok(delayq_loop_watch(loop, NUMBER, POLLIN, count_call, &calls));
        assert_true(sleeps(loop));
        assert_ok(eventfd_write(first, 1));
        assert_equal(delayq_loop_step(loop, 0), 1);
        close(second);
        finish(first);
    }
}

TEST_BACKENDS(a_descriptor_closed_while_watched_neither_ends_nor_spins_the_loop)
{
    for (enum kind kind = 0; kind < KINDS; kind++) {
        for (int with_copy = 0; with_copy < 2; with_copy++) {
            int calls;
            int copy = start_watching(kind, with_copy, &calls);
            close(NUMBER);
            for (int turn = 0; turn < 1000; turn++)
                assert_true(delayq_loop_step(loop, 0) >= 0);
            assert_true(sleeps(loop));
            /* epoll goes on reporting a file that is open elsewhere, until the loop notices. */
            if (variant != DELAYQ_BACKEND_EPOLL || kind != READABLE || !with_copy)
                assert_equal(calls, 0);
            assert_ok(delayq_loop_unwatch(loop, NUMBER));
            finish(copy);
        }
    }
}

TEST_BACKENDS(an_unwatch_after_the_close_is_as_good_as_one_before)
{
    for (enum kind old = 0; old < KINDS; old++) {
        for (enum kind new = 0; new <= KINDS; new ++) {
            int calls;
            int copy = start_watching(old, true, &calls);
            close(new == KINDS ? NUMBER : open_at(NUMBER, new));
            assert_ok(delayq_loop_unwatch(loop, NUMBER));
            assert_true(sleeps(loop));
            finish(copy);
        }
    }
}

/* This makes the epoll backend replace its set. */
static void unwatch_another_too_late(void)
{
    int other = open_at(NUMBER + 1, READABLE);
    assert_ok(delayq_loop_watch(loop, NUMBER + 1, POLLIN, count_call, NULL));
    close(NUMBER + 1);
    assert_ok(delayq_loop_unwatch(loop, NUMBER + 1));
    assert_true(sleeps(loop));
    close(other);
}

TEST_BACKENDS(a_file_that_took_a_watched_number_is_not_watched_unasked)
{
    for (enum kind kind = READABLE; kind < KINDS; kind++) {
        int calls;
        int copy = start_watching(IDLE, false, &calls);
        close(open_at(NUMBER, kind));
        unwatch_another_too_late();
        finish(copy);
    }
}

TEST_BACKENDS(a_late_unwatch_leaves_standard_input_watched)
{
    int calls = 0;
    loop = make_loop(ignore_item, NULL);
    int input = fcntl(0, F_DUPFD_CLOEXEC, 3);
    close(open_at(0, IDLE));
    assert_ok(delayq_loop_watch(loop, 0, POLLIN, count_call, &calls));
    unwatch_another_too_late();
    assert_ok(eventfd_write(0, 1));
    assert_equal(delayq_loop_step(loop, 0), 1);
    delayq_loop_destroy(loop);
    dup2(input, 0);
    close(input);
}

/* Whichever of two watches is called first watches the other again, as a new file or the same. */
static void watch_the_other(int fd, uint32_t events, void *calls)
{
    int other = fd == NUMBER ? NUMBER + 1 : NUMBER;
    if (*(int *)calls < 0)
        close(open_at(other, IDLE));
    *(int *)calls = 0;
    assert_ok(delayq_loop_watch(loop, other, events, count_call, calls));
}

TEST_BACKENDS(what_a_turn_found_reaches_a_replaced_watch_only_if_the_file_is_the_same)
{
    for (enum kind kind = READABLE; kind < KINDS; kind++) {
        for (int is_same = 0; is_same < 2; is_same++) {
            int calls = is_same ? 0 : -1;
            loop = make_loop(ignore_item, NULL);
            for (int fd = NUMBER; fd < NUMBER + 2; fd++) {
                close(open_at(fd, kind));
                assert_ok(delayq_loop_watch(loop, fd, POLLIN, watch_the_other, &calls));
            }
            assert_equal(delayq_loop_step(loop, 0), 1 + is_same);
            assert_equal(calls, is_same);
            finish(NUMBER + 1);
        }
    }
}

static void expect_no_hang_up(int fd, uint32_t events, void *heard)
{
    assert_true(fd >= NUMBER && !(events & POLLHUP));
    *(uint32_t *)heard = events;
}

static void make_the_other_a_file(int fd, uint32_t events, void *heard)
{
    (void)events;
    int other = fd == NUMBER ? NUMBER + 1 : NUMBER;
    close(open_at(other, REGULAR));
    assert_ok(delayq_loop_watch(loop, other, POLLIN | POLLOUT, expect_no_hang_up, heard));
}

TEST_BACKENDS(a_regular_file_does_not_inherit_a_hang_up_that_the_turn_had_found)
{
    uint32_t heard = 0;
    loop = make_loop(ignore_item, NULL);
    for (int fd = NUMBER; fd < NUMBER + 2; fd++) {
        int pair[2];
        assert_ok(socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, pair));
        assert_equal(dup2(pair[0], fd), fd);
        close(pair[0]);
        close(pair[1]);
        assert_ok(delayq_loop_watch(loop, fd, POLLIN | POLLOUT, make_the_other_a_file, &heard));
    }
    assert_equal(delayq_loop_step(loop, 0), 2);
    assert_equal(heard, POLLIN | POLLOUT);
    delayq_loop_destroy(loop);
    close(NUMBER);
    close(NUMBER + 1);
}
