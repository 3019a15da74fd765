/* What ends a step or a run that is asleep on another thread, and what does not. */
#include "support/blocked.h"
#include "support/loop.h"

#include <signal.h>

static delayq_loop *loop;

static int step(struct blocked *caller)
{
    return delayq_loop_step(loop, caller->timeout);
}

static int run(struct blocked *caller)
{
    (void)caller;
    return delayq_loop_run(loop);
}

static void ignore_signal(int number)
{
    (void)number;
}

static void on_signal(void (*handler)(int))
{
    struct sigaction action = {.sa_handler = handler, .sa_flags = SA_RESTART};
    assert_ok(sigaction(SIGUSR1, &action, NULL));
}

TEST_BACKENDS(a_signal_ends_a_step_even_with_sa_restart)
{
    loop = make_loop(ignore_item, NULL);
    on_signal(ignore_signal);
    struct blocked stepper = {0};
    start_blocked(&stepper, step);
    AWAIT((pthread_kill(stepper.thread, SIGUSR1), stepper.done));
    assert_ok(join_blocked(&stepper));
    delayq_loop_destroy(loop);
}

TEST_BACKENDS(neither_a_signal_nor_an_empty_queue_ends_a_run_but_a_close_does)
{
    loop = make_loop(ignore_item, NULL);
    on_signal(ignore_signal);
    struct blocked runner = {0};
    start_blocked(&runner, run);
    for (uint64_t round = 1; round <= 3; round++) {
        AWAIT(is_asleep(runner.task));
        assert_ok(pthread_kill(runner.thread, SIGUSR1));
        sleep_for(DELAYQ_MS(2));
        offer_at(0, 1);
        AWAIT(stats().delivered == round);
    }
    assert_false(runner.done);
    delayq_close(queue);
    assert_ok(join_blocked(&runner));
    delayq_loop_destroy(loop);
}

TEST_BACKENDS(a_stop_wakes_a_step_and_stays_pending_for_a_run)
{
    loop = make_loop(ignore_item, NULL);
    struct blocked stepper = {0};
    start_blocked(&stepper, step);
    delayq_loop_stop(loop);
    AWAIT(stepper.done);
    assert_ok(join_blocked(&stepper));
    offer_at(0, 1);
    delayq_close(queue);
    assert_ok(delayq_loop_run(loop));
    assert_equal(delayq_size(queue), 1);
    delayq_loop_destroy(loop);
}

static void stop(int number)
{
    (void)number;
    delayq_loop_stop(loop); /* NOLINT(bugprone-signal-handler,cert-sig30-c) */
}

TEST_BACKENDS(a_handler_can_stop_a_run_while_its_thread_has_the_queue_locked)
{
    loop = make_loop(ignore_item, NULL);
    on_signal(stop);
    struct blocked runner = {0};
    start_blocked(&runner, run);
    delayq_lock(queue);
    assert_ok(raise(SIGUSR1));
    delayq_unlock(queue);
    AWAIT(runner.done);
    assert_ok(join_blocked(&runner));
    delayq_loop_destroy(loop);
}
