/* What timers cost, by counts: locks, wake-ups, allocations, and the work done under one lock. */
#include "queue/queue.h" /* First, as its parameters would shadow `queue`. */

#include "support/blocked.h"
#include "support/faults.h"
#include "timers/timers.h"

#include <stdlib.h>
#include <sys/wait.h>

static struct delayq_timer *crowd;
static int crowd_size;

static void count_run(struct delayq_timer *timer, void *arg)
{
    (void)timer, (void)arg;
    runs++;
}

static void make_crowd(int size)
{
    crowd_size = size;
    crowd = malloc((size_t)size * sizeof(*crowd));
    for (int i = 0; i < size; i++)
        assert_ok(delayq_timer_init(&crowd[i], queue, count_run, NULL));
}

static void start_crowd(int64_t first)
{
    for (int i = 0; i < crowd_size; i++)
        assert_true(delayq_timer_start_at(&crowd[i], first + i, 0) >= 0);
}

static void free_crowd(void)
{
    for (int i = 0; i < crowd_size; i++)
        delayq_timer_close(&crowd[i]);
    free(crowd);
}

static atomic_int unlocks;
/* If set, this runs after each unlock of the queue but its own. */
static void (*after_unlock)(void);

int __real_pthread_mutex_unlock(pthread_mutex_t *mutex);
int __wrap_pthread_mutex_unlock(pthread_mutex_t *mutex)
{
    int result = __real_pthread_mutex_unlock(mutex);
    unlocks++;
    void (*hook)(void) = after_unlock;
    if (hook && mutex == &queue->lock.mutex) {
        after_unlock = NULL;
        hook();
        after_unlock = hook;
    }
    return result;
}

TEST_TWICE(a_postponement_takes_no_lock, on_the_manual_clock, on_a_system_clock)
{
    remake_timers((struct delayq_options){.clock = variant == 1 ? DELAYQ_CLOCK_MANUAL : 0});
    delayq_timer_start(A, 5, 7);
    delayq_timer_start_at(B, 5, 0);
    int before = unlocks;
    assert_equal(delayq_timer_start(A, DELAYQ_SEC(2000), 7), STARTED);
    assert_equal(delayq_timer_start_at(B, 5, 0), STARTED);
    assert_equal(delayq_timer_start_at(B, 6, 0), STARTED);
    assert_equal(unlocks, before);
    assert_equal(delayq_timer_start_at(B, 5, 0), STARTED);
    assert_equal(unlocks, before + 1);
}

TEST(a_postponement_takes_no_lock_in_a_child_of_fork)
{
    TIMERS();
    delayq_timer_start(A, 1, 0);
    pid_t child = fork();
    if (child == 0) {
        delayq_timer_start(A, 2, 0);
        int before = unlocks;
        _exit(delayq_timer_start(A, 3, 0) == STARTED && unlocks == before ? 0 : 1);
    }
    int status;
    assert_equal(waitpid(child, &status, 0), child);
    assert_ok(status);
}

static int postpone_a(struct blocked *call)
{
    (void)call;
    return delayq_timer_start(A, 100, 10);
}

TEST(a_ticker_is_postponed_while_another_thread_has_the_lock)
{
    TIMERS();
    delayq_timer_start(A, 0, 10);
    assert_runs("A");
    delayq_lock(queue);
    struct blocked call = {0};
    start_blocked(&call, postpone_a);
    assert_equal(join_blocked(&call), STARTED);
    delayq_unlock(queue);
    assert_equal(next_run(A), 100);
}

/* Unlike delayq_get_stats, it moves no stale head. */
static uint64_t count_wakeups(void)
{
    delayq_lock(queue);
    uint64_t count = queue->waiters.wakeups;
    delayq_unlock(queue);
    return count;
}

/* The timers are 1 ns apart, and time passes 1 ns at a time. */
TEST_TWICE(postponed_timers_cost_few_wake_ups, of_a_runner, of_a_descriptor)
{
    TIMERS();
    make_crowd(2000);
    start_crowd(1);
    struct runner runner = {0};
    int fd = variant == 2 ? delayq_fd(queue) : -1;
    if (variant == 1) {
        start_runner(&runner);
        await_waiters(1);
    }
    start_crowd(5000);
    uint64_t wakeups = 0;
    for (int i = 0; i < 2000; i++) {
        delayq_lock(queue);
        advance(1);
        bool due = dq_store_find_head(&queue->store).deadline <= delayq_now(queue);
        uint64_t before = count_wakeups();
        delayq_unlock(queue);
        wakeups += due;
        if (due && variant == 2) {
            assert_true(is_readable(fd, PATIENCE));
            assert_ok(delayq_dispatch(queue, 64, NULL, NULL));
        }
        if (due && variant == 1)
            AWAIT(count_wakeups() > before);
    }
    assert_in_range(wakeups, 1, 50);
    assert_equal(runs, 0);
    if (variant == 1)
        stop_runner(&runner);
    free_crowd();
}

/* The crowd's slots are at 1, 2, 3, ... until they are moved, so the head counts the moves. */
#define STALE 100000
static int64_t moved;
static int64_t most_moved;

static void note_moves(void)
{
    delayq_lock(queue);
    int64_t total = dq_min(dq_store_find_head(&queue->store).deadline - 1, STALE);
    delayq_unlock(queue);
    most_moved = dq_max(most_moved, total - moved);
    moved = total;
}

static void stop_at_once(struct delayq_timer *timer)
{
    (void)timer;
    after_unlock = NULL;
    delayq_close(queue);
    delayq_clear(queue, NULL, NULL);
}

TEST(no_call_moves_a_mass_of_stale_heads_under_one_lock)
{
    TIMERS();
    on_run = stop_at_once;
    make_crowd(STALE);
    delayq_timer_start_at(A, STALE + 1, 0);
    advance(STALE + 1);
    for (int call = 0; call < 5; call++) {
        start_crowd(1);
        start_crowd(DELAYQ_SEC(1));
        moved = most_moved = 0;
        after_unlock = note_moves;
        struct delayq_item item;
        if (call == 0) {
            assert_ok(delayq_peek(queue, &item));
            assert_ptr_equal(item.data, A);
        } else if (call == 1) {
            assert_ok(delayq_flush(queue, STALE, 0, NULL));
        } else if (call == 2) {
            assert_equal(stats().overdue, 0);
        } else if (call == 3) {
            on_run = NULL;
            assert_equal(delayq_dispatch(queue, 1, NULL, NULL), 1);
            on_run = stop_at_once;
            delayq_timer_start_at(A, STALE + 1, 0);
        } else {
            assert_ok(delayq_run_timers(queue, NULL));
        }
        after_unlock = NULL;
        assert_equal(moved, STALE);
        assert_in_range(most_moved, 1, STALE / 20);
    }
    assert_string_equal(take_runs(), "AA");
    free_crowd();
}

static void let_time_pass(void)
{
    advance(DELAYQ_MS(1));
}

TEST(a_dispatch_gives_descriptors_their_turn_amid_stale_heads)
{
    TIMERS();
    make_crowd(STALE);
    advance(DELAYQ_SEC(1));
    start_crowd(0);
    start_crowd(DELAYQ_SEC(1000));
    delayq_timer_start(A, 0, 0);
    int fd = delayq_fd(queue);
    after_unlock = let_time_pass;
    assert_ok(delayq_dispatch(queue, 1, NULL, NULL));
    after_unlock = NULL;
    assert_true(is_readable(fd, PATIENCE));
    assert_equal(delayq_dispatch(queue, 1, NULL, NULL), 1);
    free_crowd();
}

static void postpone_the_crowd(void)
{
    start_crowd(++moved * crowd_size);
}

TEST(a_look_ends_though_timers_never_stop_being_postponed)
{
    TIMERS();
    make_crowd(5000);
    moved = 0;
    postpone_the_crowd();
    postpone_the_crowd();
    after_unlock = postpone_the_crowd;
    assert_ok(delayq_peek(queue, &(struct delayq_item){0}));
    after_unlock = NULL;
    assert_in_range(moved, 3, 5000);
    free_crowd();
}

TEST_SERVERS(no_call_allocates_after_init)
{
    TIMERS();
    make_crowd(5000);
    for (int i = 0; i < 5000; i += 2)
        delayq_timer_close(&crowd[i]);
    delayq_trim(queue);
    delayq_loop *loop = variant <= BY_EPOLL ? make_loop(NULL, NULL) : NULL;
    int before = faults.allocations;
    for (int i = 1; i < 5000; i += 2) {
        delayq_timer_start(&crowd[i], i % 7, 100);
        delayq_timer_start(&crowd[i], i % 11, 100);
    }
    advance(20);
    while (runs < 2500)
        loop ? assert_true(step_for(loop, PATIENCE) > 0) : serve();
    for (int i = 1; i < 5000; i += 2)
        assert_equal(delayq_timer_stop_wait(&crowd[i]), STARTED);
    free_crowd();
    assert_equal(faults.allocations, before);
    delayq_loop_destroy(loop);
}

static void close_twice(struct delayq_timer *timer)
{
    delayq_timer_stop_wait(timer);
    delayq_timer_close(timer);
    delayq_timer_close(timer);
    if (timer == C) {
        forget_stack_frames();
        pthread_exit(NULL);
    }
}

TEST(an_init_that_cannot_allocate_fails_cleanly)
{
    remake_bare_queue((struct delayq_options){0});
    faults = (struct faults){.first = 1, .count = 1000, .error = ENOMEM};
    int result = delayq_timer_init(A, queue, note_run, data_of(0));
    faults = (struct faults){0};
    assert_equal(result, -ENOMEM);
    assert_equal(delayq_timer_start(A, 0, 0), -ESHUTDOWN);
    assert_ok(delayq_timer_init(A, queue, note_run, data_of(0)));
}

TEST_TWICE(the_last_of_a_queue_and_its_timers_frees_it, the_queue_first, the_timers_first)
{
    remake_bare_queue((struct delayq_options){0});
    delayq_destroy(queue);
    queue = NULL;
    long before = faults.blocks_held;
    TIMERS();
    on_run = close_twice;
    delayq_timer_start(A, 0, 0);
    delayq_timer_start(B, 1, 0);
    assert_equal(delayq_dispatch(queue, 9, NULL, NULL), 1);
    delayq_timer_start(C, 0, 0);
    struct runner runner = {0};
    start_runner(&runner);
    join_runner(&runner);
    if (variant == 1)
        delayq_destroy(queue);
    for (int i = 0; i < 4; i++) {
        assert_true(faults.blocks_held > before);
        delayq_timer_stop_wait(&timers[i]);
        delayq_timer_close(&timers[i]);
    }
    if (variant == 2)
        delayq_destroy(queue);
    queue = NULL;
    assert_equal(faults.blocks_held, before);
}
