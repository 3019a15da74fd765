/* In a child of fork an inherited loop fails, and nothing done to it reaches the parent's. */
#include "support/loop.h"

#include <fcntl.h>
#include <sched.h>
#include <signal.h>
#include <sys/eventfd.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

/* A child reports by its exit status, as an assertion would jump back into cmocka. */
enum outcome {
    PASSED,
    NO_NAMESPACE,
    SET_UP_FAILED,
    PARENT_SPINS,
    WATCH_LOST,
    STOP_LOST,
    NOT_REFUSED,
    CALLED_BACK,
    NOT_FREED,
    FREED_TWICE,
    ITEM_LOST,
    KILLED,
};

static delayq_loop *loop;
static int watched;

static enum outcome wait_for(pid_t child)
{
    int status = 0;
    if (child < 0 || waitpid(child, &status, 0) != child)
        return SET_UP_FAILED;
    return WIFEXITED(status) ? (enum outcome)WEXITSTATUS(status) : KILLED;
}

static enum outcome in_child(enum outcome (*run)(void))
{
    pid_t child = fork();
    if (child == 0) {
        prctl(PR_SET_PDEATHSIG, SIGKILL);
        _exit((int)run());
    }
    return wait_for(child);
}

static enum outcome as_process_1(enum outcome (*run)(void))
{
    if (unshare(CLONE_NEWPID) < 0 && unshare(CLONE_NEWUSER | CLONE_NEWPID) < 0)
        return NO_NAMESPACE;
    return in_child(run);
}

static enum outcome try_every_call(void)
{
    alarm(PATIENCE_SECONDS);
    delayq_loop *second;
    delayq_loop_stop(loop);
    if (delayq_loop_step(loop, 0) != -ECHILD || delayq_loop_run(loop) != -ECHILD ||
        delayq_loop_watch(loop, watched, POLLOUT, count_call, NULL) != -ECHILD ||
        delayq_loop_unwatch(loop, watched) != -ECHILD ||
        delayq_loop_create(&second, queue, (enum delayq_backend)variant, ignore_item, NULL) !=
            -ECHILD)
        return NOT_REFUSED;
    delayq_clear(queue, NULL, NULL);
    delayq_destroy(queue);
    if (delayq_loop_run(loop) != -ECHILD || delayq_loop_unwatch(loop, watched) != -ECHILD)
        return NOT_REFUSED;
    delayq_loop_destroy(loop);
    return PASSED;
}

static enum outcome outlive_child(enum outcome (*start_child)(enum outcome (*run)(void)))
{
    int calls = 0;
    int fd = watched = eventfd(0, EFD_CLOEXEC);
    if (delayq_loop_create(&loop, queue, (enum delayq_backend)variant, ignore_item, NULL) < 0 ||
        delayq_loop_watch(loop, fd, POLLIN, count_call, &calls) < 0 ||
        delayq_loop_step(loop, 0) != 0)
        return SET_UP_FAILED;
    delayq_offer(queue, 0, NULL, NULL);
    enum outcome outcome = start_child(try_every_call);
    if (outcome != PASSED)
        return outcome;
    int64_t end = monotonic() + PATIENCE;
    if (step_for(loop, PATIENCE) != 1 || monotonic() >= end)
        return ITEM_LOST;
    if (!sleeps(loop))
        return PARENT_SPINS;
    eventfd_write(fd, 1);
    if (delayq_loop_step(loop, 0) != 1)
        return WATCH_LOST;
    delayq_loop_stop(loop);
    if (delayq_loop_run(loop) != 0)
        return STOP_LOST;
    delayq_loop_destroy(loop);
    close(fd);
    return PASSED;
}

TEST_BACKENDS(an_ordinary_child_leaves_the_loop_working)
{
    require_backend();
    assert_equal(outlive_child(in_child), PASSED);
}

static void *fork_and_destroy(void *unused)
{
    (void)unused;
    return data_of((int)in_child(try_every_call));
}

TEST_BACKENDS(a_child_can_destroy_the_loop_though_another_thread_held_the_lock)
{
    loop = make_loop(ignore_item, NULL);
    delayq_lock(queue);
    void *outcome = join_thread(start_thread(fork_and_destroy, NULL));
    delayq_unlock(queue);
    assert_equal((intptr_t)outcome, PASSED);
    delayq_loop_destroy(loop);
}

static bool stop_early;

static void stop_if_asked(void)
{
    if (stop_early)
        delayq_loop_stop(loop);
}

/* So that it runs in a child before the library's own handler does. */
__attribute__((constructor(101))) static void add_fork_handler(void)
{
    pthread_atfork(NULL, NULL, stop_if_asked);
}

/* As a signal handler does, if the parent signals its child at once. */
TEST_BACKENDS(a_stop_before_fork_has_returned_in_the_child_leaves_the_loop_working)
{
    require_backend();
    stop_early = true;
    enum outcome outcome = outlive_child(in_child);
    stop_early = false;
    assert_equal(outcome, PASSED);
}

static enum outcome destroy_and_look(void)
{
    if (delayq_loop_step(loop, 0) != -ECHILD)
        return NOT_REFUSED;
    delayq_loop_destroy(loop);
    return fcntl(watched, F_GETFD) < 0 ? PASSED : NOT_FREED;
}

static void *fork_and_look(void *unused)
{
    (void)unused;
    return data_of((int)in_child(destroy_and_look));
}

static void let_another_thread_fork(const struct delayq_item *item, void *arg)
{
    (void)item, (void)arg;
    assert_equal((intptr_t)join_thread(start_thread(fork_and_look, NULL)), PASSED);
}

TEST_BACKENDS(a_child_can_free_a_loop_that_another_thread_was_running)
{
    /* The loop's first descriptor takes the lowest free number. */
    watched = eventfd(0, EFD_CLOEXEC);
    close(watched);
    loop = make_loop(let_another_thread_fork, NULL);
    assert_true(fcntl(watched, F_GETFD) >= 0);
    offer_at(0, 1);
    assert_equal(step_for(loop, PATIENCE), 1);
    delayq_loop_destroy(loop);
}

static enum outcome run_a_new_loop(void)
{
    if (delayq_loop_create(&loop, queue, (enum delayq_backend)variant, ignore_item, NULL) < 0 ||
        delayq_offer(queue, 0, NULL, NULL) < 0)
        return SET_UP_FAILED;
    return step_for(loop, PATIENCE) == 1 ? PASSED : ITEM_LOST;
}

TEST_BACKENDS(a_child_can_make_a_loop_for_a_queue_that_had_none)
{
    require_backend();
    REMAKE();
    assert_equal(in_child(run_a_new_loop), PASSED);
}

static pid_t forked;

static void fork_in_item(const struct delayq_item *item, void *arg)
{
    (void)item, (void)arg;
    if (forked == 0)
        _exit(CALLED_BACK);
    if (forked < 0) {
        /* The child must not read this. */
        delayq_loop_stop(loop);
        forked = fork();
        if (forked != 0)
            assert_equal(wait_for(forked), PASSED);
    }
}

static void fork_in_watch(int fd, uint32_t events, void *arg)
{
    (void)fd, (void)events;
    fork_in_item(NULL, arg);
}

TEST_BACKENDS(a_child_that_returns_from_a_callback_runs_no_other)
{
    for (int watches = 2; watches >= 0; watches -= 2) {
        REMAKE_MANUAL();
        loop = make_loop(fork_in_item, NULL);
        int fds[2];
        for (int i = 0; i < watches; i++) {
            fds[i] = eventfd(1, EFD_CLOEXEC);
            assert_ok(delayq_loop_watch(loop, fds[i], POLLIN, fork_in_watch, NULL));
        }
        offer_at(0, 1);
        offer_at(0, 2);
        forked = -1;
        int result = delayq_loop_run(loop);
        if (forked == 0)
            _exit(result == -ECHILD ? PASSED : NOT_REFUSED);
        assert_ok(result);
        delayq_loop_destroy(loop);
        for (int i = 0; i < watches; i++)
            close(fds[i]);
    }
}

/* While `forks` is not negative, a child is made just after each block is freed. */
static int forks = -1;
static uintptr_t just_freed;
static enum outcome worst;

static enum outcome destroy_loop(void)
{
    forks = -1;
    delayq_loop_destroy(loop);
    return PASSED;
}

static void fork_after_freeing(uintptr_t block)
{
    if (forks < 0 || !block)
        return;
    forks++;
    just_freed = block;
    enum outcome outcome = in_child(destroy_loop);
    worst = outcome > worst ? outcome : worst;
    just_freed = 0;
}

void __real_free(void *block);
void __wrap_free(void *block)
{
    uintptr_t address = (uintptr_t)block;
    if (block && address == just_freed)
        _exit(FREED_TWICE);
    __real_free(block);
    fork_after_freeing(address);
}

void *__real_realloc(void *block, size_t size);
void *__wrap_realloc(void *block, size_t size)
{
    uintptr_t address = (uintptr_t)block;
    void *moved = __real_realloc(block, size);
    fork_after_freeing((uintptr_t)moved == address ? 0 : address);
    return moved;
}

/* Another thread's fork can come at any such point. */
TEST_BACKENDS(a_child_can_destroy_a_loop_that_was_in_the_middle_of_adding_a_watch)
{
    loop = make_loop(ignore_item, NULL);
    int fd = eventfd(0, EFD_CLOEXEC);
    forks = 0;
    worst = PASSED;
    for (int number = 100; number < 1000; number *= 3) {
        assert_equal(dup2(fd, number), number);
        assert_ok(delayq_loop_watch(loop, number, POLLIN, count_call, NULL));
        close(number);
    }
    int made = forks;
    forks = -1;
    assert_true(made > 0);
    assert_equal(worst, PASSED);
    delayq_loop_destroy(loop);
    close(fd);
}

static enum outcome outlive_another_process_1(void)
{
    /* The parent's timer must stay the parent's. */
    if (getpid() != 1 || delayq_create(&queue, NULL) < 0)
        return SET_UP_FAILED;
    return outlive_child(as_process_1);
}

static enum outcome enter_namespace(void)
{
    return as_process_1(outlive_another_process_1);
}

TEST_BACKENDS(a_child_with_its_parents_pid_leaves_the_loop_working)
{
    require_backend();
    enum outcome outcome = in_child(enter_namespace);
    if (outcome == NO_NAMESPACE)
        skip_because("PID namespaces are not allowed");
    assert_equal(outcome, PASSED);
}
