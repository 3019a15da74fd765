/* Timers and threads: who waits for a function, who is woken, and what ends a wait or a run. */
#include "support/blocked.h"
#include "timers/timers.h"

#include <delayq/private.h>
#include <signal.h>
#include <sys/wait.h>

/* A function that stays until it is let go, and then may do one more thing. */
static atomic_int arrived;
static atomic_bool let_go;
static atomic_int departed;
static void (*before_staying)(struct delayq_timer *timer);
static void (*after_staying)(struct delayq_timer *timer);

static void stay(struct delayq_timer *timer)
{
    if (before_staying)
        before_staying(timer);
    arrived++;
    AWAIT(let_go);
    if (after_staying)
        after_staying(timer);
    departed++;
}

static void make_staying_timers(void)
{
    TIMERS();
    on_run = stay;
    before_staying = after_staying = NULL;
    arrived = departed = 0;
    let_go = false;
}

static void get_running(struct delayq_timer *timer, int64_t period, struct runner *runner)
{
    int before = arrived;
    assert_ok(delayq_timer_start(timer, 0, period));
    start_runner(runner);
    AWAIT(arrived > before);
}

static int call_stop_wait(struct blocked *call)
{
    return delayq_timer_stop_wait(call->item.data);
}

static int call_close(struct blocked *call)
{
    return delayq_timer_close(call->item.data);
}

#define TEST_WAITS(name) TEST_TWICE(name, in_stop_wait, in_close)

static int stop_wait_or_close(struct delayq_timer *timer)
{
    return variant == 1 ? delayq_timer_stop_wait(timer) : delayq_timer_close(timer);
}

static void start_waiting(struct blocked *call, struct delayq_timer *timer)
{
    call->item.data = timer;
    start_blocked(call, variant == 1 ? call_stop_wait : call_close);
    sleep_for(DELAYQ_MS(2));
    assert_false(call->done);
}

static void start_again(struct delayq_timer *timer)
{
    assert_equal(delayq_timer_start(timer, 0, 1), variant == 1 ? RUNNING : -ESHUTDOWN);
}

TEST_WAITS(a_wait_ends_after_the_function_and_undoes_its_start)
{
    make_staying_timers();
    after_staying = start_again;
    struct runner runner = {0};
    get_running(A, 1, &runner);
    struct blocked first = {0};
    struct blocked second = {0};
    start_waiting(&first, A);
    start_waiting(&second, A);
    assert_ok(stop_wait_or_close(B));
    let_go = true;
    assert_equal(join_blocked(&first), RUNNING | STARTED);
    assert_equal(departed, 1);
    assert_equal(join_blocked(&second), RUNNING);
    assert_equal(delayq_size(queue), 0);
    stop_runner(&runner);
    assert_equal(runs, 1);
}

TEST_WAITS(a_wait_finds_a_run_from_before_a_stop_and_a_start)
{
    make_staying_timers();
    struct runner runner = {0};
    get_running(A, 0, &runner);
    assert_equal(delayq_timer_stop(A), RUNNING);
    assert_equal(delayq_timer_start(A, 5, 0), RUNNING);
    struct blocked call = {0};
    start_waiting(&call, A);
    let_go = true;
    assert_equal(join_blocked(&call), RUNNING | STARTED);
    stop_runner(&runner);
}

static void close_timer(struct delayq_timer *timer)
{
    assert_ok(delayq_timer_close(D));
    assert_true(delayq_timer_close(timer) >= 0);
}

TEST_WAITS(a_function_that_closed_its_timer_is_still_waited_for)
{
    make_staying_timers();
    before_staying = close_timer;
    struct runner runner = {0};
    get_running(A, 0, &runner);
    struct blocked call = {0};
    start_waiting(&call, A);
    delayq_lock(queue);
    assert_equal(stop_wait_or_close(A), -EDEADLK);
    delayq_unlock(queue);
    let_go = true;
    assert_equal(join_blocked(&call), variant == 1 ? -ESHUTDOWN : RUNNING);
    stop_runner(&runner);
    delayq_destroy(queue);
    queue = NULL;
    for (int i = 3; i >= 0; i--)
        assert_ok(delayq_timer_close(&timers[i]));
}

static void destroy_the_queue(struct delayq_timer *timer)
{
    (void)timer;
    delayq_lock(queue); /* That ends with it. */
    delayq_destroy(queue);
    queue = NULL;
}

TEST_WAITS(a_wait_ends_though_the_function_destroys_the_queue)
{
    make_staying_timers();
    after_staying = destroy_the_queue;
    struct runner runner = {0};
    get_running(A, 0, &runner);
    struct blocked call = {0};
    start_waiting(&call, A);
    let_go = true;
    assert_equal(join_blocked(&call), RUNNING);
    assert_equal(departed, 1);
    join_runner(&runner);
}

static int call_dispatch(struct blocked *call)
{
    (void)call;
    return delayq_dispatch(queue, 1, NULL, NULL);
}

TEST_WAITS(a_function_that_destroyed_its_queue_is_still_waited_for)
{
    make_staying_timers();
    before_staying = destroy_the_queue;
    delayq_fd(queue);
    delayq_timer_start(A, 0, 0);
    struct blocked dispatch = {0};
    start_blocked(&dispatch, call_dispatch);
    AWAIT(arrived == 1);
    assert_ok(delayq_timer_close(B));
    struct blocked first = {0};
    struct blocked second = {0};
    start_waiting(&first, A);
    start_waiting(&second, A);
    let_go = true;
    assert_equal(join_blocked(&first), variant == 1 ? -ESHUTDOWN : 0);
    assert_equal(join_blocked(&second), variant == 1 ? -ESHUTDOWN : 0);
    assert_equal(join_blocked(&dispatch), 1);
}

static void overwrite_the_stack(void)
{
    volatile char bytes[16384];
    for (size_t i = 0; i < sizeof(bytes); i++)
        bytes[i] = 0x55;
}

static void destroy_or_stay(struct delayq_timer *timer)
{
    (timer == B ? destroy_the_queue : stay)(timer);
}

TEST_WAITS(a_function_is_waited_for_after_another_has_destroyed_the_queue)
{
    make_staying_timers();
    on_run = destroy_or_stay;
    struct runner runner = {0};
    get_running(A, 0, &runner);
    delayq_timer_start(B, 0, 0);
    assert_equal(delayq_dispatch(queue, 1, NULL, NULL), 1);
    overwrite_the_stack();
    struct blocked call = {0};
    start_waiting(&call, A);
    let_go = true;
    join_blocked(&call);
    assert_equal(departed, 1);
    join_runner(&runner);
}

TEST_WAITS(a_wait_inside_delayq_lock_fails_but_has_its_effect)
{
    make_staying_timers();
    struct runner runner = {0};
    get_running(A, 1, &runner);
    delayq_timer_start(B, 5, 0);
    delayq_lock(queue);
    assert_equal(stop_wait_or_close(A), -EDEADLK);
    assert_equal(stop_wait_or_close(B), STARTED);
    delayq_unlock(queue);
    assert_equal(delayq_timer_get(A, NULL), variant == 1 ? RUNNING : -ESHUTDOWN);
    let_go = true;
    stop_runner(&runner);
    assert_equal(delayq_size(queue), 0);
}

TEST(a_start_and_a_stop_never_wait_and_no_timer_runs_on_two_threads)
{
    make_staying_timers();
    struct runner runners[2] = {0};
    get_running(A, 0, &runners[0]);
    assert_equal(delayq_timer_start(A, -1, 0), RUNNING);
    assert_equal(delayq_timer_stop(A), RUNNING | STARTED);
    assert_equal(delayq_timer_start(A, -1, 0), RUNNING);
    get_running(B, 0, &runners[1]);
    assert_equal(runs, 2);
    let_go = true;
    assert_ok(delayq_flush(queue, 0, PATIENCE, NULL));
    assert_string_equal(take_runs(), "ABA");
    delayq_close(queue);
    join_runner(&runners[0]);
    join_runner(&runners[1]);
}

/* Waking */

TEST(a_start_wakes_a_runner_and_a_postponement_leaves_it_able_to_wake)
{
    TIMERS();
    struct runner runner = {0};
    start_runner(&runner);
    await_waiters(1);
    delayq_timer_start(A, 0, 0);
    AWAIT(runs == 1);
    await_waiters(1);
    delayq_timer_start(A, 1, 0);
    delayq_timer_start(A, 2, 0);
    advance(1);
    advance(1);
    AWAIT(runs == 2);
    stop_runner(&runner);
}

TEST(a_run_that_ends_in_a_dispatch_wakes_a_runner_for_the_next)
{
    make_staying_timers();
    delayq_timer_start(A, 0, 0);
    struct blocked dispatch = {0};
    start_blocked(&dispatch, call_dispatch);
    AWAIT(arrived == 1);
    struct runner runner = {0};
    start_runner(&runner);
    await_waiters(1);
    delayq_timer_start(A, 0, 0);
    let_go = true;
    AWAIT(departed == 2);
    assert_equal(join_blocked(&dispatch), 1);
    stop_runner(&runner);
}

TEST_TWICE(a_stop_of_the_last_timer_finishes_a_closed_queue, pending, running)
{
    make_staying_timers();
    struct runner busy = {0};
    struct runner idle = {0};
    get_running(B, 0, &busy);
    struct delayq_timer *last = variant == 1 ? A : B;
    delayq_timer_start(last, DELAYQ_SEC(3600), 0);
    delayq_close(queue);
    start_runner(&idle);
    await_waiters(1);
    delayq_timer_stop(last);
    join_runner(&idle);
    let_go = true;
    join_runner(&busy);
}

static int call_flush(struct blocked *call)
{
    return delayq_flush(queue, call->item.deadline, DELAYQ_NEVER, NULL);
}

TEST_TWICE(a_runner_that_leaves_after_a_run_wakes_others, a_flush, another_runner)
{
    make_staying_timers();
    struct runner runners[2] = {0};
    struct blocked flush = {0};
    get_running(A, 0, &runners[0]);
    if (variant == 1) {
        start_blocked(&flush, call_flush);
    } else {
        delayq_timer_start(A, 0, 0);
        start_runner(&runners[1]);
        await_waiters(1);
    }
    delayq_interrupt(queue, &runners[0].token);
    let_go = true;
    join_runner(&runners[0]);
    AWAIT(departed == variant);
    if (variant == 1)
        assert_ok(join_blocked(&flush));
    else
        stop_runner(&runners[1]);
}

TEST(a_flush_ends_once_the_queue_has_seen_a_postponement)
{
    TIMERS();
    delayq_timer_start(A, 1, 0);
    struct blocked flush = {.item.deadline = 5};
    start_blocked(&flush, call_flush);
    delayq_timer_start(A, 6, 0);
    assert_equal(delayq_timeout_ms(queue), 1);
    assert_ok(join_blocked(&flush));
}

/* The lock */

static int call_postpone(struct blocked *call)
{
    return delayq_timer_start(call->item.data, 100, 0);
}

static void postpone_on_other_threads(const struct delayq_item *item, void *arg)
{
    struct blocked *calls = arg;
    for (int i = 0; i < 2 && item->data == B; i++)
        start_blocked(&calls[i], call_postpone);
}

TEST(no_other_thread_disturbs_the_order_of_a_clear)
{
    TIMERS();
    delayq_timer_start(A, 2, 0);
    delayq_timer_start(B, 1, 0);
    delayq_timer_start(D, 3, 0);
    struct blocked calls[2] = {{.item.data = A}, {.item.data = D}};
    assert_equal(delayq_clear(queue, postpone_on_other_threads, calls), 3);
    assert_ok(join_blocked(&calls[0]));
    assert_ok(join_blocked(&calls[1]));
}

static int call_init(struct blocked *call)
{
    (void)call;
    return delayq_timer_init(A, queue, note_run, NULL);
}

TEST(an_init_waits_for_delayq_lock)
{
    remake_bare_queue((struct delayq_options){0});
    delayq_lock(queue);
    struct blocked call = {0};
    start_blocked(&call, call_init);
    assert_false(call.done);
    delayq_unlock(queue);
    assert_ok(join_blocked(&call));
}

/* Circles */

static delayq *other;
static atomic_int refusals;

static void note_refusal(int result)
{
    assert_true(result >= 0 || result == -EDEADLK || result == -ENOENT);
    refusals += result == -EDEADLK;
}

static void wait_for_the_next(struct delayq_timer *timer)
{
    /* Only a timer that is still running is waited for, so the last to ask closes the circle. */
    note_refusal(stop_wait_or_close(timer == C ? A : timer + 1));
}

TEST_WAITS(exactly_one_wait_in_a_circle_across_queues_is_refused)
{
    make_staying_timers();
    after_staying = wait_for_the_next;
    refusals = 0;
    assert_ok(delayq_create_timers(&other, NULL));
    delayq_timer_close(B);
    assert_ok(delayq_timer_init(B, other, note_run, data_of(1)));
    struct runner runners[3] = {[1].queue = other};
    for (int i = 0; i < 3; i++)
        get_running(&timers[i], 0, &runners[i]);
    let_go = true;
    AWAIT(departed == 3);
    assert_equal(refusals, 1);
    for (int i = 0; i < 3; i++)
        stop_runner(&runners[i]);
    delayq_destroy(other);
}

static void wait_for_the_next_but_not_round(struct delayq_timer *timer)
{
    if (timer == C)
        sleep_for(DELAYQ_MS(5));
    else
        wait_for_the_next(timer);
}

TEST_WAITS(a_chain_of_waits_is_no_circle)
{
    make_staying_timers();
    after_staying = wait_for_the_next_but_not_round;
    refusals = 0;
    struct runner runners[3] = {0};
    for (int i = 0; i < 3; i++)
        get_running(&timers[i], 0, &runners[i]);
    let_go = true;
    note_refusal(stop_wait_or_close(A));
    assert_equal(departed, 3);
    assert_equal(refusals, 0);
    for (int i = 0; i < 3; i++)
        stop_runner(&runners[i]);
}

static delayq_id item_id;

static void cancel_the_item(struct delayq_timer *timer)
{
    (void)timer;
    if (variant == 2)
        AWAIT(delayq_timer_get(A, NULL) == RUNNING);
    note_refusal(delayq_cancel(other, item_id, NULL, DELAYQ_NEVER, NULL));
}

static void stop_the_timer(const struct delayq_item *item, void *arg)
{
    (void)arg;
    let_go = true;
    if (variant == 1)
        AWAIT(delayq_get(other, item->id, &(struct delayq_item){0}) == DELAYQ_HELD_CANCELLED);
    int result = delayq_timer_stop_wait(A);
    assert_equal(result, variant == 1 ? -EDEADLK : RUNNING | STARTED);
    note_refusal(result);
    delayq_done(other, item->id);
}

TEST_TWICE(a_circle_through_a_cancel_and_a_stop_wait_is_seen, by_the_stop_wait, by_the_cancel)
{
    make_staying_timers();
    after_staying = cancel_the_item;
    refusals = 0;
    assert_ok(delayq_create(&other, &(struct delayq_options){.flags = DELAYQ_HOLD}));
    assert_ok(delayq_offer(other, -1, NULL, &item_id));
    struct runner runner = {0};
    get_running(A, 1, &runner);
    assert_equal(delayq_dispatch(other, 1, stop_the_timer, NULL), 1);
    stop_runner(&runner);
    assert_equal(refusals, 1);
    delayq_destroy(other);
}

/* Disposals */

static void stay_in_disposal(void *arg)
{
    stay(arg);
}

static int call_handle(struct blocked *call)
{
    delayq_handle_(queue, call->item.id, stay_in_disposal, NULL);
    return 0;
}

TEST_WAITS(a_disposal_for_the_timer_or_for_all_is_waited_for)
{
    for (int for_all = 0; for_all < 2; for_all++) {
        make_staying_timers();
        struct blocked disposal = {.item.id = for_all ? 0 : delayq_timer_id_(A)};
        start_blocked(&disposal, call_handle);
        AWAIT(arrived == 1);
        if (!for_all)
            assert_ok(stop_wait_or_close(B));
        struct blocked call = {0};
        start_waiting(&call, A);
        delayq_timer_start(A, 5, 0);
        let_go = true;
        assert_ok(join_blocked(&call));
        assert_equal(delayq_size(queue), 0);
        join_blocked(&disposal);
    }
}

TEST(a_disposal_is_made_even_if_the_queue_is_destroyed)
{
    make_staying_timers();
    let_go = true;
    delayq_destroy(queue);
    delayq_handle_(queue, 0, stay_in_disposal, NULL);
    queue = NULL;
    assert_equal(departed, 1);
}

static void destroy_from_an_item(const struct delayq_item *item, void *arg)
{
    (void)item, (void)arg;
    delayq_destroy(queue);
    queue = NULL;
}

static void dispatch_in_disposal(void *arg)
{
    assert_equal(delayq_dispatch(queue, 1, destroy_from_an_item, arg), 1);
    overwrite_the_stack();
}

TEST(a_disposal_outlives_a_dispatch_that_destroyed_its_queue_of_items)
{
    delayq_handle_(queue, offer_at(0, 1), dispatch_in_disposal, NULL);
    assert_null(queue);
}

/* Cancellation */

static void end_the_thread(struct delayq_timer *timer)
{
    (void)timer;
    pthread_cancel(pthread_self());
    forget_stack_frames();
    pthread_testcancel();
}

TEST_TWICE(a_run_ends_if_its_thread_is_cancelled, in_run_timers, in_a_dispatch)
{
    make_staying_timers();
    after_staying = end_the_thread;
    delayq_timer_start(A, 0, 10);
    struct runner runner = {0};
    struct blocked dispatch = {0};
    if (variant == 1)
        start_runner(&runner);
    else
        start_blocked(&dispatch, call_dispatch);
    let_go = true;
    assert_ptr_equal(join_thread(variant == 1 ? runner.thread : dispatch.thread), PTHREAD_CANCELED);
    assert_equal(delayq_timer_get(A, NULL), STARTED);
    assert_equal(next_run(A), 10);
    assert_equal(delayq_timer_close(A), STARTED);
}

TEST_WAITS(a_wait_ends_if_the_function_is_cancelled_and_is_no_cancellation_point)
{
    make_staying_timers();
    after_staying = end_the_thread;
    struct runner runner = {0};
    get_running(A, 0, &runner);
    struct blocked call = {0};
    start_waiting(&call, A);
    pthread_cancel(call.thread);
    let_go = true;
    assert_equal(join_blocked(&call), RUNNING);
    assert_ptr_equal(join_thread(runner.thread), PTHREAD_CANCELED);
}

static void ask_for_cancellation(struct delayq_timer *timer)
{
    delayq_timer_start(timer, 0, 0);
    pthread_cancel(pthread_self());
    forget_stack_frames();
}

TEST(a_runner_that_never_sleeps_can_be_cancelled)
{
    TIMERS();
    on_run = ask_for_cancellation;
    delayq_timer_start(A, 0, 0);
    struct runner runner = {0};
    start_runner(&runner);
    assert_ptr_equal(join_thread(runner.thread), PTHREAD_CANCELED);
    assert_equal(runs, 1);
    assert_equal(delayq_timer_stop(A), STARTED);
}

TEST(a_runner_that_is_cancelled_in_its_sleep_leaves_the_timers_to_another)
{
    TIMERS();
    delayq_timer_start(A, 1, 0);
    struct runner runners[2] = {0};
    for (int i = 0; i < 2; i++) {
        start_runner(&runners[i]);
        await_waiters(i + 1);
    }
    pthread_cancel(runners[0].thread);
    assert_ptr_equal(join_thread(runners[0].thread), PTHREAD_CANCELED);
    advance(1);
    AWAIT(runs == 1);
    stop_runner(&runners[1]);
}

/* Fork */

/* Not _exit, whose status a sanitizer changes for the threads that the child never joined. */
static void end_child(bool passed)
{
    save_coverage();
    raise(passed ? SIGKILL : SIGTERM);
}

static void assert_child_passes(pid_t child)
{
    int status;
    assert_equal(waitpid(child, &status, 0), child);
    assert_true(WIFSIGNALED(status) && WTERMSIG(status) == SIGKILL);
}

static pid_t fork_with_alarm(void)
{
    pid_t child = fork();
    if (child == 0)
        alarm(PATIENCE_SECONDS);
    return child;
}

TEST(a_child_does_not_wait_for_runs_on_its_parents_other_threads)
{
    make_staying_timers();
    struct runner runners[3] = {0};
    get_running(A, 10, &runners[0]);
    get_running(B, 0, &runners[1]);
    before_staying = close_timer;
    get_running(C, 0, &runners[2]);
    struct blocked call = {.item.data = B};
    start_blocked(&call, call_stop_wait);
    delayq_lock(queue);
    pid_t child = fork_with_alarm();
    delayq_unlock(queue);
    if (child == 0)
        end_child(delayq_timer_close(C) == 0 && delayq_timer_stop_wait(B) == 0 &&
                  stats().held == 0 && next_run(A) == 10 && delayq_timer_close(A) == STARTED);
    assert_child_passes(child);
    let_go = true;
    assert_equal(join_blocked(&call), RUNNING);
    for (int i = 0; i < 3; i++)
        stop_runner(&runners[i]);
}

TEST(a_child_does_not_wait_for_a_function_that_destroyed_its_queue)
{
    make_staying_timers();
    before_staying = destroy_the_queue;
    delayq_timer_start(A, 0, 0);
    struct runner runner = {0};
    start_runner(&runner);
    AWAIT(arrived == 1);
    pid_t child = fork_with_alarm();
    if (child == 0)
        end_child(delayq_timer_close(A) == 0);
    assert_child_passes(child);
    let_go = true;
    join_runner(&runner);
}

TEST(a_child_ends_no_hold_on_an_item)
{
    REMAKE_MANUAL(.flags = DELAYQ_HOLD);
    delayq_id id = offer_at(0, 1);
    assert_delivers(1);
    pid_t child = fork_with_alarm();
    if (child == 0)
        end_child(state_of(id) == DELAYQ_HELD);
    assert_child_passes(child);
}

TEST(a_child_can_only_close_the_timers_of_a_queue_that_has_a_descriptor)
{
    TIMERS();
    delayq_fd(queue);
    delayq_timer_start(A, 1, 0);
    pid_t child = fork_with_alarm();
    if (child == 0) {
        bool refused = delayq_timer_start(A, 2, 0) == -ECHILD && delayq_timer_stop(A) == -ECHILD &&
                       delayq_timer_stop_wait(A) == -ECHILD &&
                       delayq_timer_get(A, NULL) == -ECHILD &&
                       delayq_run_timers(queue, NULL) == -ECHILD && delayq_timer_close(A) == 0 &&
                       delayq_timer_stop(A) == -ESHUTDOWN;
        delayq_destroy(queue);
        end_child(refused && delayq_timer_close(B) == 0);
    }
    assert_child_passes(child);
}

static void *close_a(void *unused)
{
    delayq_timer_close(A);
    return unused;
}

TEST(a_timer_that_a_childs_new_thread_closes_does_not_run)
{
    TIMERS();
    assert_ok(delayq_timer_start(A, 0, 0));
    delayq_lock(queue);
    pid_t child = fork_with_alarm();
    if (child == 0) {
        pthread_t closer = start_thread(close_a, NULL);
        sleep_for(DELAYQ_MS(20));
        delayq_unlock(queue);
        join_thread(closer);
        end_child(delayq_dispatch(queue, 9, NULL, NULL) == 0);
    }
    delayq_unlock(queue);
    assert_child_passes(child);
}

TEST(a_closed_queue_refuses_a_postponement_in_a_child_too)
{
    TIMERS();
    delayq_timer_start(A, 1, 0);
    delayq_close(queue);
    pid_t child = fork_with_alarm();
    if (child == 0)
        end_child(next_run(A) == 1 && delayq_timer_start(A, 2, 0) == -ESHUTDOWN);
    assert_child_passes(child);
}

static pid_t forked;

static void fork_inside(struct delayq_timer *timer)
{
    (void)timer;
    forked = fork_with_alarm();
    on_run = NULL;
}

TEST_TWICE(a_function_may_fork, and_both_go_on, and_the_child_is_refused)
{
    TIMERS(.flags = DELAYQ_SINGLE_THREAD);
    if (variant == 2)
        delayq_fd(queue);
    on_run = fork_inside;
    delayq_timer_start(A, -1, 10);
    delayq_timer_start(B, 0, 0);
    int result = delayq_run_timers(queue, NULL);
    bool went_on = result == -EDEADLK && runs == 2 && next_run(A) == 9;
    if (forked == 0)
        end_child(variant == 1 ? went_on : result == -ECHILD && runs == 1);
    assert_child_passes(forked);
    assert_true(went_on);
}
