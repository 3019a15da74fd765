/* The loop's turns, items and stops, on both backends. */
#include "support/loop.h"

#include <signal.h>
#include <sys/eventfd.h>
#include <sys/syscall.h>
#include <unistd.h>

static delayq_loop *loop;
static int delivered[8];
static int delivered_count;
static void (*reaction)(const struct delayq_item *item);

static void on_due(const struct delayq_item *item, void *arg)
{
    assert_ptr_equal(arg, delivered);
    assert_true(delayq_now(queue) >= item->deadline);
    delivered[delivered_count++ % COUNT_OF(delivered)] = number_of(item);
    if (reaction)
        reaction(item);
}

static void start(void (*react)(const struct delayq_item *item))
{
    delivered_count = 0;
    reaction = react;
    loop = make_loop(on_due, delivered);
}

static void *step_once(void *timeout)
{
    return data_of(delayq_loop_step(loop, *(int64_t *)timeout));
}

/* One step, on a new thread, which the closing of earlier tests' rings cannot interrupt. */
static int step_undisturbed(int64_t timeout)
{
    return (int)(intptr_t)join_thread(start_thread(step_once, &timeout));
}

TEST_BACKENDS(run_delivers_in_order_until_the_queue_is_finished)
{
    REMAKE(.flags = DELAYQ_SINGLE_THREAD);
    start(NULL);
    assert_equal(delayq_loop_backend(loop), variant);
    int64_t now = delayq_now(queue);
    offer_at(now + DELAYQ_MS(6), 3);
    offer_at(now + DELAYQ_MS(2), 1);
    offer_at(now + DELAYQ_MS(4), 2);
    offer_at(DELAYQ_NEVER, 4);
    delayq_close(queue);
    assert_ok(delayq_loop_run(loop));
    assert_equal(delivered_count, 3);
    assert_memory_equal(delivered, ((int[]){1, 2, 3}), 3 * sizeof(int));
    delayq_loop_destroy(loop);
}

TEST_BACKENDS(a_step_returns_how_many_callbacks_it_ran_or_waits_out_its_timeout)
{
    start(NULL);
    assert_equal(delayq_loop_step(loop, 0), 0);
    int64_t before = monotonic();
    assert_equal(step_undisturbed(DELAYQ_US(1900)), 0);
    assert_true(monotonic() - before >= DELAYQ_US(1900));
    offer_at(0, 1);
    offer_at(0, 2);
    assert_equal(delayq_loop_step(loop, 0), 2);
    offer_at(0, 3);
    assert_equal(delayq_loop_step(loop, DELAYQ_NEVER - 1), 1);
    delayq_loop_destroy(loop);
}

TEST_BACKENDS(a_lazy_timer_that_fires_for_nothing_does_not_end_a_step)
{
    REMAKE(.flags = DELAYQ_LAZY_REARM | DELAYQ_SINGLE_THREAD);
    start(NULL);
    for (int64_t timeout = PATIENCE, round = 0; round < 2; timeout = DELAYQ_NEVER, round++) {
        delayq_id id = offer_at(0, 1);
        assert_ok(delayq_reschedule(queue, id, DELAYQ_MS(5)));
        assert_equal(step_undisturbed(timeout), 1);
    }
    delayq_loop_destroy(loop);
}

static void repeat_soon(const struct delayq_item *item)
{
    if (delivered_count < 20)
        assert_true(delayq_repeat(queue, item, DELAYQ_US(500), NULL) >= 0);
    else
        delayq_loop_stop(loop);
}

TEST_BACKENDS(a_periodic_item_costs_one_rearm_a_tick)
{
    REMAKE();
    start(repeat_soon);
    offer_at(delayq_now(queue), 1);
    assert_ok(delayq_loop_run(loop));
    assert_in_range(stats().rearms, 2, 21);
    delayq_loop_destroy(loop);
}

static void expect_no_rearm_yet(const struct delayq_item *item)
{
    assert_equal(stats().rearms, number_of(item));
}

TEST_BACKENDS(no_rearm_comes_between_a_deadline_and_its_callback)
{
    start(expect_no_rearm_yet);
    offer_at(0, 1);
    offer_at(5, 2);
    delayq_close(queue);
    assert_equal(step_for(loop, PATIENCE), 1);
    delayq_loop_destroy(loop);
}

static void offer_another(const struct delayq_item *item)
{
    offer_at(0, number_of(item));
}

TEST_BACKENDS(items_and_descriptors_cannot_starve_each_other)
{
    start(offer_another);
    int calls = 0;
    int fd = eventfd(1, EFD_CLOEXEC);
    assert_ok(delayq_loop_watch(loop, fd, POLLIN, count_call, &calls));
    offer_at(0, 1);
    for (int turn = 1; turn <= 5; turn++) {
        delivered_count = 0;
        int ran = step_for(loop, PATIENCE);
        assert_true(delivered_count > 0);
        assert_equal(ran, delivered_count + 1);
        assert_equal(calls, turn);
    }
    delayq_loop_destroy(loop);
    close(fd);
}

static void *clear_queue(void *unused)
{
    delayq_clear(queue, NULL, NULL);
    return unused;
}

static void clear_from_another_thread(const struct delayq_item *item)
{
    (void)item;
    join_thread(start_thread(clear_queue, NULL));
}

TEST_BACKENDS(a_callback_holds_no_lock_and_what_it_removes_is_never_delivered)
{
    start(clear_from_another_thread);
    offer_at(0, 1);
    offer_at(0, 2);
    assert_equal(step_for(loop, PATIENCE), 1);
    assert_equal(delayq_loop_step(loop, 0), 0);
    delayq_loop_destroy(loop);
}

TEST_BACKENDS(a_finished_queue_fails_a_step_even_if_descriptors_are_ready)
{
    start(NULL);
    int calls = 0;
    int fd = eventfd(1, EFD_CLOEXEC);
    assert_ok(delayq_loop_watch(loop, fd, POLLIN, count_call, &calls));
    delayq_close(queue);
    for (int i = 0; i < 3; i++)
        assert_equal(delayq_loop_step(loop, DELAYQ_NEVER), -ESHUTDOWN);
    assert_equal(calls, 0);
    delayq_loop_destroy(loop);
    close(fd);
}

static void turn_inside(const struct delayq_item *item)
{
    (void)item;
    assert_equal(delayq_loop_step(loop, 0), -EDEADLK);
    delayq_loop_stop(loop);
    assert_equal(delayq_loop_run(loop), -EDEADLK);
}

TEST_BACKENDS(a_callback_cannot_turn_the_loop_and_its_stop_ends_the_run_after_that_turn)
{
    start(turn_inside);
    int calls = 0;
    int fd = eventfd(1, EFD_CLOEXEC);
    assert_ok(delayq_loop_watch(loop, fd, POLLIN, count_call, &calls));
    for (int run = 1; run <= 2; run++) {
        offer_at(0, 1);
        offer_at(0, 2);
        assert_ok(delayq_loop_run(loop));
        assert_equal(delivered_count, 2 * run);
        assert_equal(calls, run);
    }
    delayq_loop_destroy(loop);
    close(fd);
}

static void turn_inside_a_watch(int fd, uint32_t events, void *arg)
{
    (void)fd, (void)events, (void)arg;
    turn_inside(NULL);
    clear_from_another_thread(NULL);
}

TEST_BACKENDS(a_watch_holds_no_lock_and_cannot_turn_the_loop_either)
{
    start(NULL);
    int fd = eventfd(1, EFD_CLOEXEC);
    assert_ok(delayq_loop_watch(loop, fd, POLLIN, turn_inside_a_watch, NULL));
    offer_at(0, 1);
    assert_ok(delayq_loop_run(loop));
    assert_equal(delivered_count, 0);
    assert_equal(stats().removed, 1);
    delayq_loop_destroy(loop);
    close(fd);
}

static void dispatch_inside(const struct delayq_item *item)
{
    if (number_of(item) == 1)
        assert_equal(delayq_dispatch(queue, 1, on_due, delivered), 1);
}

TEST_BACKENDS(a_callback_can_dispatch_and_the_turn_goes_on_from_there)
{
    start(dispatch_inside);
    for (int number = 1; number <= 3; number++)
        offer_at(0, number);
    offer_at(5, 4);
    assert_equal(step_for(loop, PATIENCE), 2);
    assert_true(sleeps(loop));
    advance(5);
    assert_equal(step_for(loop, PATIENCE), 1);
    assert_memory_equal(delivered, ((int[]){1, 2, 3, 4}), 4 * sizeof(int));
    delayq_loop_destroy(loop);
}

static void unwatch_both(int fd, uint32_t events, void *both)
{
    (void)fd, (void)events;
    for (int i = 0; i < 2; i++)
        assert_ok(delayq_loop_unwatch(loop, ((int *)both)[i]));
}

TEST_BACKENDS(a_ready_descriptor_that_is_unwatched_in_its_turn_is_not_called)
{
    start(NULL);
    int fds[] = {eventfd(1, EFD_CLOEXEC), eventfd(1, EFD_CLOEXEC)};
    for (int i = 0; i < 2; i++)
        assert_ok(delayq_loop_watch(loop, fds[i], POLLIN, unwatch_both, fds));
    assert_equal(delayq_loop_step(loop, 0), 1);
    assert_equal(delayq_loop_step(loop, 0), 0);
    delayq_loop_destroy(loop);
    close(fds[0]);
    close(fds[1]);
}

TEST_BACKENDS(a_destroyed_loop_leaves_its_items_and_a_working_descriptor)
{
    start(NULL);
    offer_at(5, 1);
    assert_equal(delayq_loop_step(loop, 0), 0);
    delayq_loop_destroy(loop);
    advance(5);
    AWAIT(is_readable(delayq_fd(queue), 0));
    assert_delivers(1);
}

TEST_BACKENDS(an_early_stop_ends_the_next_run_at_once_and_only_wakes_a_step)
{
    start(NULL);
    errno = ERANGE;
    delayq_loop_stop(loop);
    assert_equal(errno, ERANGE);
    assert_equal(delayq_loop_step(loop, DELAYQ_NEVER), 0);
    int64_t before = monotonic();
    assert_equal(step_undisturbed(DELAYQ_MS(2)), 0);
    assert_true(monotonic() - before >= DELAYQ_MS(2));
    offer_at(0, 1);
    assert_ok(delayq_loop_run(loop));
    delayq_loop_stop(loop);
    delayq_loop_stop(loop);
    assert_ok(delayq_loop_run(loop));
    assert_equal(delivered_count, 0);
    delayq_close(queue);
    assert_ok(delayq_loop_run(loop));
    assert_equal(delivered_count, 1);
    delayq_loop_destroy(loop);
}

static void stop_on_signal(int number)
{
    (void)number;
    delayq_loop_stop(loop); /* NOLINT(bugprone-signal-handler,cert-sig30-c) */
}

static void *run_loop(void *unused)
{
    (void)unused;
    return data_of(delayq_loop_run(loop));
}

static void announce(const struct delayq_item *item)
{
    assert_ok(eventfd_write(number_of(item), 1));
}

TEST_BACKENDS(each_thread_in_turn_can_run_it_be_offered_items_and_be_stopped_by_a_signal)
{
    start(announce);
    assert_ok(sigaction(SIGUSR1, &(struct sigaction){.sa_handler = stop_on_signal}, NULL));
    for (int round = 0; round < 3; round++) {
        int done = eventfd(0, EFD_CLOEXEC);
        pthread_t runner = start_thread(run_loop, NULL);
        sleep_for(DELAYQ_MS(2));
        offer_at(0, done);
        assert_true(is_readable(done, PATIENCE));
        /* ThreadSanitizer holds a signal back while its thread is inside io_uring. */
        assert_ok(pthread_kill(pthread_self(), SIGUSR1));
        assert_null(join_thread(runner));
        close(done);
    }
    delayq_loop_destroy(loop);
}

static atomic_bool holding_stop;
static atomic_int stop_progress;

/* The library uses syscall to read and write stops. This can delay the write, and changes errno. */
long __real_syscall(long number, long a, long b, long c, long d, long e, long f);
long __wrap_syscall(long number, long a, long b, long c, long d, long e, long f)
{
    if (number != SYS_write)
        return __real_syscall(number, a, b, c, d, e, f);
    if (holding_stop) {
        stop_progress = 1;
        sleep_for(DELAYQ_MS(30));
        stop_progress = 2;
    }
    errno = EDOM;
    return __real_syscall(number, a, b, c, d, e, f);
}

static void *stop_loop(void *unused)
{
    delayq_loop_stop(loop);
    return unused;
}

TEST_BACKENDS(run_does_not_return_while_a_stop_is_half_done)
{
    start(NULL);
    stop_progress = 0;
    holding_stop = true;
    pthread_t stopper = start_thread(stop_loop, NULL);
    while (stop_progress == 0)
        sleep_for(DELAYQ_US(100));
    assert_ok(delayq_loop_run(loop));
    assert_equal(stop_progress, 2);
    delayq_loop_destroy(loop);
    join_thread(stopper);
    holding_stop = false;
}

TEST(auto_is_epoll)
{
    assert_ok(delayq_loop_create(&loop, queue, DELAYQ_BACKEND_AUTO, on_due, NULL));
    assert_equal(delayq_loop_backend(loop), DELAYQ_BACKEND_EPOLL);
    delayq_loop_destroy(loop);
}

TEST_BACKENDS(bad_arguments_are_refused)
{
    start(NULL);
    const int results[] = {
        delayq_loop_create(NULL, queue, DELAYQ_BACKEND_AUTO, on_due, NULL),
        delayq_loop_create(&loop, NULL, DELAYQ_BACKEND_AUTO, on_due, NULL),
        delayq_loop_create(&loop, queue, (enum delayq_backend)3, on_due, NULL),
        delayq_loop_create(&loop, queue, DELAYQ_BACKEND_AUTO, NULL, NULL),
        delayq_loop_watch(NULL, 1, POLLIN, count_call, NULL),
        delayq_loop_watch(loop, -1, POLLIN, count_call, NULL),
        delayq_loop_watch(loop, 1, 0, count_call, NULL),
        delayq_loop_watch(loop, 1, POLLIN | 1U << 31, count_call, NULL),
        delayq_loop_watch(loop, 1, POLLIN, NULL, NULL),
        delayq_loop_watch(loop, delayq_fd(queue), POLLIN, count_call, NULL),
        delayq_loop_unwatch(NULL, 1),
        delayq_loop_unwatch(loop, -1),
        delayq_loop_step(NULL, 0),
        delayq_loop_step(loop, -1),
        delayq_loop_run(NULL),
    };
    for (int i = 0; i < COUNT_OF(results); i++)
        assert_equal(results[i], -EINVAL);
    assert_equal(delayq_loop_unwatch(loop, 1), -ENOENT);
    assert_equal(delayq_loop_unwatch(loop, delayq_fd(queue)), -ENOENT);
    assert_equal(delayq_loop_backend(NULL), DELAYQ_BACKEND_AUTO);
    delayq_loop_stop(NULL);
    delayq_loop_destroy(NULL);
    delayq_loop_destroy(loop);
}

TEST_BACKENDS(a_step_with_no_timeout_does_not_sleep)
{
    delayq_loop *idle = make_loop(ignore_item, NULL);
    long before = times_asleep();
    for (int turn = 0; turn < 100; turn++)
        assert_equal(delayq_loop_step(idle, 0), 0);
    /* A page fault may sleep too. */
    assert_in_range(times_asleep() - before, 0, 50);
    delayq_loop_destroy(idle);
}
