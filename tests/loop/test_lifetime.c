/* A turn that ends abruptly: its loop or queue is destroyed, or its thread is cancelled. */
#include "support/faults.h"
#include "support/loop.h"

#include <fcntl.h>
#include <sys/eventfd.h>
#include <unistd.h>

static delayq_loop *loop;
static void (*action)(void);
static int fds[2];
static atomic_int calls;
static int acting_call;
static int descriptors;
static long blocks;

static void act(void)
{
    if (++calls == acting_call)
        action();
}

static void on_due(const struct delayq_item *item, void *arg)
{
    (void)item, (void)arg;
    act();
}

static void on_ready(int fd, uint32_t events, void *arg)
{
    (void)events, (void)arg;
    eventfd_t count;
    assert_ok(eventfd_read(fd, &count));
    act();
}

/* The first turn has four callbacks: two watches, and then two items. One of them does `what`. */
static void start(void (*what)(void), int call)
{
    require_backend();
    delayq_destroy(queue);
    queue = NULL;
    descriptors = open_descriptors();
    blocks = faults.blocks_held;
    REMAKE_MANUAL();
    loop = make_loop(on_due, NULL);
    for (int i = 0; i < 2; i++) {
        fds[i] = eventfd(1, EFD_CLOEXEC);
        assert_ok(delayq_loop_watch(loop, fds[i], POLLIN, on_ready, NULL));
        offer_at(0, i);
    }
    action = what;
    acting_call = call;
    calls = 0;
}

static void destroy_loop(void)
{
    delayq_loop_destroy(loop);
    loop = NULL;
}

static void destroy_queue(void)
{
    delayq_destroy(queue);
    queue = NULL;
}

static void destroy_loop_and_queue(void)
{
    destroy_loop();
    destroy_queue();
}

static void destroy_queue_and_loop(void)
{
    destroy_queue();
    destroy_loop();
}

static void expect_nothing_left(void)
{
    destroy_loop_and_queue();
    close(fds[0]);
    close(fds[1]);
    assert_equal(faults.blocks_held, blocks);
    assert_equal(open_descriptors(), descriptors);
    REMAKE();
}

TEST_BACKENDS(a_loop_whose_queue_is_destroyed_finds_it_finished)
{
    start(NULL, 0);
    delayq_loop *second = make_loop(on_due, NULL);
    destroy_queue();
    delayq_loop_destroy(second);
    assert_equal(delayq_loop_step(loop, DELAYQ_NEVER), -ESHUTDOWN);
    assert_ok(delayq_loop_run(loop));
    assert_ok(delayq_loop_unwatch(loop, fds[0]));
    delayq_loop_stop(loop);
    assert_equal(calls, 0);
    expect_nothing_left();
}

TEST_BACKENDS(any_callback_can_destroy_the_loop_or_the_queue_and_is_the_last)
{
    void (*const actions[])(void) = {destroy_loop, destroy_queue, destroy_loop_and_queue,
                                     destroy_queue_and_loop};
    for (int i = 0; i < COUNT_OF(actions); i++) {
        for (int call = 1; call <= 4; call++) {
            for (int by_run = 0; by_run < 2; by_run++) {
                start(actions[i], call);
                assert_equal(by_run ? delayq_loop_run(loop) : step_for(loop, PATIENCE),
                             by_run ? 0 : call);
                assert_equal(calls, call);
                if (queue) {
                    assert_equal(delayq_size(queue), call < 2 ? 2 : 4 - call);
                    assert_equal(is_readable(delayq_fd(queue), call < 4 ? PATIENCE : 0), call < 4);
                }
                expect_nothing_left();
            }
        }
    }
}

TEST_BACKENDS(a_wait_leaves_cancellation_deferred)
{
    delayq_loop *idle = make_loop(ignore_item, NULL);
    assert_true(sleeps(idle));
    int type;
    pthread_setcanceltype(PTHREAD_CANCEL_DEFERRED, &type);
    assert_equal(type, PTHREAD_CANCEL_DEFERRED);
    delayq_loop_destroy(idle);
}

static void lock_queue(void)
{
    delayq_lock(queue);
}

TEST_BACKENDS(a_loop_does_not_wait_inside_the_lock)
{
    for (int call = 0; call <= 4; call++) {
        start(lock_queue, call);
        if (call == 0) {
            delayq_loop_stop(loop);
            lock_queue();
        }
        assert_equal(delayq_loop_run(loop), -EDEADLK);
        assert_equal(delayq_loop_step(loop, DELAYQ_NEVER), -EDEADLK);
        /* The watches that a turn has found are all called, but no item follows. */
        assert_equal(calls, call == 1 ? 2 : call);
        delayq_unlock(queue);
        delayq_close(queue);
        if (call == 0)
            assert_ok(delayq_loop_run(loop));
        assert_ok(delayq_loop_run(loop));
        assert_equal(calls, 4);
        expect_nothing_left();
    }
}

static void *run_loop(void *unused)
{
    delayq_loop_run(loop);
    return unused;
}

static void *step_loop(void *unused)
{
    while (delayq_loop_step(loop, PATIENCE) >= 0)
        continue;
    return unused;
}

static void be_cancelled(void)
{
    pthread_cancel(pthread_self());
    forget_stack_frames();
    pthread_testcancel();
}

static void expect_another_thread_to_carry_on(void)
{
    assert_ok(delayq_offer(queue, 0, NULL, NULL));
    delayq_close(queue);
    assert_ok(delayq_loop_run(loop));
    assert_equal(calls, 5);
    expect_nothing_left();
}

TEST_BACKENDS(a_thread_can_be_cancelled_in_any_callback)
{
    for (int call = 1; call <= 4; call++) {
        start(be_cancelled, call);
        assert_ptr_equal(join_thread(start_thread(call % 2 ? run_loop : step_loop, NULL)),
                         PTHREAD_CANCELED);
        expect_another_thread_to_carry_on();
    }
}

TEST_BACKENDS(a_thread_can_be_cancelled_while_it_waits)
{
    for (int by_run = 0; by_run < 2; by_run++) {
        start(NULL, 0);
        pthread_t thread = start_thread(by_run ? run_loop : step_loop, NULL);
        AWAIT(calls == 4);
        sleep_for(DELAYQ_MS(10));
        assert_ok(pthread_cancel(thread));
        assert_ptr_equal(join_thread(thread), PTHREAD_CANCELED);
        expect_another_thread_to_carry_on();
    }
}

static void destroy_all_and_be_cancelled(void)
{
    destroy_queue_and_loop();
    be_cancelled();
}

TEST_BACKENDS(a_loop_that_a_cancelled_callback_destroyed_is_freed)
{
    for (int call = 1; call <= 4; call++) {
        start(destroy_all_and_be_cancelled, call);
        assert_ptr_equal(join_thread(start_thread(run_loop, NULL)), PTHREAD_CANCELED);
        expect_nothing_left();
    }
}

static void *stop_and_destroy_with_a_cancel_pending(void *unused)
{
    pthread_cancel(pthread_self());
    delayq_loop_stop(loop);
    if (delayq_loop_run(loop) == 0)
        destroy_loop();
    pthread_testcancel();
    return unused;
}

TEST_BACKENDS(a_pending_cancel_waits_for_a_stop_and_a_destroy_to_finish)
{
    start(NULL, 0);
    assert_ptr_equal(join_thread(start_thread(stop_and_destroy_with_a_cancel_pending, NULL)),
                     PTHREAD_CANCELED);
    assert_null(loop);
    expect_nothing_left();
}
