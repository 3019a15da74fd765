/* A child of fork that stops and destroys an inherited loop leaves its parent's working. */
#include "support/loop.h"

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
    KILLED,
};

static delayq_loop *loop;

static enum outcome in_child(enum outcome (*run)(void))
{
    pid_t child = fork();
    if (child == 0) {
        prctl(PR_SET_PDEATHSIG, SIGKILL);
        _exit((int)run());
    }
    int status = 0;
    if (child < 0 || waitpid(child, &status, 0) != child)
        return SET_UP_FAILED;
    return WIFEXITED(status) ? (enum outcome)WEXITSTATUS(status) : KILLED;
}

static enum outcome as_process_1(enum outcome (*run)(void))
{
    if (unshare(CLONE_NEWPID) < 0 && unshare(CLONE_NEWUSER | CLONE_NEWPID) < 0)
        return NO_NAMESPACE;
    return in_child(run);
}

static enum outcome stop_and_destroy(void)
{
    alarm(PATIENCE_SECONDS);
    delayq_loop_stop(loop);
    delayq_loop_destroy(loop);
    return PASSED;
}

static enum outcome outlive_child(enum outcome (*start_child)(enum outcome (*run)(void)))
{
    int calls = 0;
    int fd = eventfd(0, EFD_CLOEXEC);
    if (delayq_loop_create(&loop, queue, (enum delayq_backend)variant, ignore_item, NULL) < 0 ||
        delayq_loop_watch(loop, fd, POLLIN, count_call, &calls) < 0 ||
        delayq_loop_step(loop, 0) != 0)
        return SET_UP_FAILED;
    enum outcome outcome = start_child(stop_and_destroy);
    if (outcome != PASSED)
        return outcome;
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
    return data_of((int)in_child(stop_and_destroy));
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
