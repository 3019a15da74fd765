/* What a child of fork can do with an inherited queue, and that its parent never notices. */
#include "support/blocked.h"

#include <semaphore.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/wait.h>

/* Not _exit, whose status a sanitizer changes for the threads that the child never joined. */
#define END_CHILD() (save_coverage(), raise(SIGKILL))
#define IN_CHILD(condition) ((condition) ? (void)0 : fail_in_child(#condition))

static void fail_in_child(const char *condition)
{
    fprintf(stderr, "In the child: %s\n", condition);
    _exit(1);
}

static void await_child(pid_t child)
{
    int status;
    assert_equal(waitpid(child, &status, 0), child);
    assert_true(WIFSIGNALED(status) && WTERMSIG(status) == SIGKILL);
}

static void run_in_child(void (*work)(void))
{
    pid_t child = fork();
    if (child == 0) {
        alarm(PATIENCE_SECONDS);
        work();
        END_CHILD();
    }
    await_child(child);
}

static delayq_id id;
static int released;

static void release(const struct delayq_item *item, void *arg)
{
    (void)arg;
    released += number_of(item);
}

static void find_every_call_refused(void)
{
    struct delayq_item item = {.id = id};
    IN_CHILD(delayq_offer(queue, 0, NULL, NULL) == -ECHILD);
    IN_CHILD(delayq_offer_at(queue, DELAYQ_NEVER, NULL, NULL) == -ECHILD);
    IN_CHILD(delayq_put_at(queue, 0, NULL, NULL, 0, NULL) == -ECHILD);
    IN_CHILD(delayq_repeat(queue, &item, 1, NULL) == -ECHILD);
    IN_CHILD(delayq_reschedule(queue, id, 0) == -ECHILD);
    IN_CHILD(delayq_reschedule_at(queue, id, DELAYQ_NEVER) == -ECHILD);
    IN_CHILD(delayq_remove(queue, id, NULL) == -ECHILD);
    IN_CHILD(delayq_take(queue, &item) == -ECHILD);
    IN_CHILD(delayq_poll(queue, &item, 1) == -ECHILD);
    IN_CHILD(delayq_dispatch(queue, 1, ignore_item, NULL) == -ECHILD);
    IN_CHILD(delayq_fd(queue) == -ECHILD);
    IN_CHILD(delayq_done(queue, id) == -ECHILD);
    IN_CHILD(delayq_finish(queue, id) == -ECHILD);
    IN_CHILD(delayq_retry(queue, id, 0) == -ECHILD);
    IN_CHILD(delayq_flush(queue, DELAYQ_NEVER, 0, NULL) == -ECHILD);
    IN_CHILD(delayq_timeout_ms(queue) == 0);
    IN_CHILD(delayq_cancel(queue, id, NULL, 0, NULL) == -ECHILD);
    IN_CHILD(delayq_peek(queue, &item) == -ECHILD);
    IN_CHILD(delayq_get(queue, id, &item) == -ECHILD);
    IN_CHILD(delayq_reserve(queue, 1) == -ECHILD);
    IN_CHILD(delayq_size(queue) == 0);
    struct delayq_stats counts = {.offered = 7};
    uint64_t lateness[DELAYQ_LATENESS_BUCKETS] = {[DELAYQ_LATENESS_BUCKETS - 1] = 7};
    delayq_get_stats(queue, &counts);
    delayq_get_lateness(queue, lateness);
    IN_CHILD(counts.offered == 0 && lateness[DELAYQ_LATENESS_BUCKETS - 1] == 0);
}

static void tidy_up(void)
{
    find_every_call_refused();
    delayq_unlock(queue);
    delayq_close(queue);
    delayq_trim(queue);
    released = 0;
    IN_CHILD(delayq_clear(queue, release, NULL) == 0 && released == 0);
    IN_CHILD(delayq_clear(queue, NULL, NULL) == 0);
    delayq_destroy(queue);
}

TEST_VARIANT(a_child_that_tidies_up_leaves_its_parents_timer_alone, thread_safe, 0)
TEST_VARIANT(a_child_that_tidies_up_leaves_its_parents_timer_alone, inside_the_lock, 1)
TEST_VARIANT(a_child_that_tidies_up_leaves_its_parents_timer_alone, single_thread, 2)
static void a_child_that_tidies_up_leaves_its_parents_timer_alone(void)
{
    REMAKE(.flags = DELAYQ_HOLD | (variant == 2 ? DELAYQ_SINGLE_THREAD : 0));
    int fd = delayq_fd(queue);
    offer_at(delayq_now(queue) + DELAYQ_MS(30), 1);
    id = offer_at(delayq_now(queue) + DELAYQ_SEC(1000), 2);
    if (variant == 1)
        delayq_lock(queue);
    run_in_child(tidy_up);
    delayq_unlock(queue);
    assert_true(is_readable(fd, PATIENCE));
    assert_delivers(1);
}

static void find_the_manual_clock_stopped(void)
{
    IN_CHILD(delayq_advance(queue, 10) == -ECHILD);
    IN_CHILD(delayq_now(queue) == -ECHILD);
}

TEST(a_child_cannot_fire_its_parents_timer_by_the_manual_clock)
{
    int fd = delayq_fd(queue);
    offer_at(5, 1);
    run_in_child(find_the_manual_clock_stopped);
    assert_false(is_readable(fd, DELAYQ_MS(5)));
}

static void carry_on(void)
{
    struct delayq_item item;
    delayq_unlock(queue);
    IN_CHILD(stats().waiting == 0);
    IN_CHILD(delayq_reschedule(queue, id, DELAYQ_MS(1)) == 0);
    IN_CHILD(delayq_take(queue, &item) == 0 && item.id == id);
    IN_CHILD(delayq_offer(queue, 0, NULL, NULL) == 0);
    IN_CHILD(is_readable(delayq_fd(queue), PATIENCE));
    IN_CHILD(delayq_dispatch(queue, 1, ignore_item, NULL) == 1);
    delayq_destroy(queue);
}

TEST_TWICE(a_queue_with_no_descriptor_works_in_a_child, whoever_was_waiting, inside_the_lock)
{
    REMAKE();
    id = offer_at(DELAYQ_NEVER, 1);
    struct taker taker = {0};
    start_taker(&taker);
    if (variant == 2)
        delayq_lock(queue);
    run_in_child(carry_on);
    delayq_unlock(queue);
    assert_ok(delayq_reschedule(queue, id, 0));
    assert_equal(join_taker(&taker), 1);
}

static int ask_the_size(struct blocked *caller)
{
    (void)caller;
    return (int)delayq_size(queue);
}

static void call_without_sleeping(void)
{
    delayq_unlock(queue);
    IN_CHILD(delayq_size(queue) == 1 && stats().lock_wait == 0);
}

TEST(a_child_does_not_wait_for_a_thread_that_had_claimed_the_lock)
{
    offer_at(0, 1);
    struct blocked caller = {0};
    delayq_lock(queue);
    start_blocked(&caller, ask_the_size);
    run_in_child(call_without_sleeping);
    delayq_unlock(queue);
    assert_equal(join_blocked(&caller), 1);
}

static struct blocked *rival;

/* The rival makes its call while this thread is in the middle of one. */
int __real_pthread_mutex_trylock(pthread_mutex_t *mutex);
int __wrap_pthread_mutex_trylock(pthread_mutex_t *mutex)
{
    int result = __real_pthread_mutex_trylock(mutex);
    struct blocked *caller = rival;
    if (caller) {
        rival = NULL;
        start_blocked(caller, ask_the_size);
    }
    return result;
}

static void make_two_first_calls_at_once(void)
{
    struct blocked caller = {0};
    rival = &caller;
    IN_CHILD(delayq_size(queue) == 1);
    IN_CHILD(!rival && join_blocked(&caller) == 1);
}

TEST(two_threads_of_a_child_may_be_the_first_to_use_a_queue)
{
    offer_at(0, 1);
    run_in_child(make_two_first_calls_at_once);
}

static sem_t go_on;

static int stay_inside_the_lock(struct blocked *caller)
{
    (void)caller;
    delayq_lock(queue);
    sem_wait(&go_on);
    delayq_unlock(queue);
    return 0;
}

static void give_up_on_the_queue(void)
{
    find_every_call_refused();
    IN_CHILD(delayq_clear(queue, release, NULL) == 0);
    delayq_destroy(queue);
}

TEST(a_queue_that_another_thread_had_locked_does_not_hang_a_child)
{
    REMAKE(.flags = DELAYQ_HOLD);
    id = offer_at(0, 1);
    struct blocked holder = {0};
    assert_ok(sem_init(&go_on, 0, 0));
    start_blocked(&holder, stay_inside_the_lock);
    run_in_child(give_up_on_the_queue);
    sem_post(&go_on);
    assert_ok(join_blocked(&holder));
}

/* The child could never unlock it. */
TEST(nor_does_one_that_inherits_priority_and_was_locked_by_the_forking_thread)
{
    REMAKE(.flags = DELAYQ_HOLD | DELAYQ_PRIO_INHERIT);
    id = offer_at(0, 1);
    delayq_lock(queue);
    run_in_child(give_up_on_the_queue);
    delayq_unlock(queue);
}

static void fork_once(const struct delayq_item *item, void *child)
{
    if (number_of(item) == 1)
        *(pid_t *)child = fork();
}

TEST_TWICE(a_callback_may_fork, with_a_descriptor, without)
{
    int fd = variant == 1 ? delayq_fd(queue) : -1;
    offer_at(0, 1);
    offer_at(0, 2);
    offer_at(0, 3);
    pid_t child = -1;
    int count = delayq_dispatch(queue, 2 + (size_t)variant - 1, fork_once, &child);
    if (child == 0) {
        IN_CHILD(count == (variant == 1 ? 1 : 3));
        IN_CHILD(delayq_dispatch(queue, 1, ignore_item, NULL) == (variant == 1 ? -ECHILD : 0));
        END_CHILD();
    }
    await_child(child);
    assert_equal(count, 1 + variant);
    assert_true(variant == 2 || is_readable(fd, PATIENCE));
}

TEST_TWICE(so_may_that_of_a_clear, with_a_descriptor, without)
{
    assert_true(variant == 2 || delayq_fd(queue) >= 0);
    for (int number = 1; number <= 3; number++)
        offer_at(0, number);
    pid_t child = -1;
    size_t count = delayq_clear(queue, fork_once, &child);
    if (child == 0) {
        IN_CHILD(count == (variant == 1 ? 1 : 3));
        IN_CHILD(delayq_offer(queue, 0, NULL, NULL) == (variant == 1 ? -ECHILD : 0));
        END_CHILD();
    }
    await_child(child);
    assert_equal(count, 3);
}

static void make_a_queue_and_fork_again(void)
{
    REMAKE(.flags = DELAYQ_HOLD);
    IN_CHILD(delayq_fd(queue) >= 0 && delayq_offer(queue, 0, NULL, &id) == 0);
    run_in_child(find_every_call_refused);
    IN_CHILD(delayq_remove(queue, id, NULL) == 0);
}

TEST(a_queue_that_a_child_makes_is_its_own_and_not_its_childs)
{
    run_in_child(make_a_queue_and_fork_again);
}

static void destroy_the_queue(const struct delayq_item *item, void *arg)
{
    (void)item, (void)arg;
    delayq_destroy(queue);
}

static void clear_by_destroying(void)
{
    IN_CHILD(delayq_clear(queue, destroy_the_queue, NULL) == 1);
}

TEST(the_callback_of_a_childs_clear_may_destroy_the_queue)
{
    offer_at(0, 1);
    offer_at(0, 2);
    run_in_child(clear_by_destroying);
}
