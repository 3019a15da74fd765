/* The public calls of the loop: watches, turns and stopping. */
#include "../platform.h"

#include "../queue/turn.h"
#include "../sanitizers.h"
#include "backend.h"
#include "table.h"

#include <fcntl.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <sys/eventfd.h>
#include <sys/syscall.h>
#include <unistd.h>

struct watch {
    delayq_ready_fn *on_ready; /* NULL if the descriptor is not watched. */
    void *arg;
    uint32_t events;
};

struct delayq_loop {
    delayq *queue;
    struct turn turn;
    struct loop_wait wait;
    struct backend *backend;
    struct table watches; /* By descriptor. The backend also watches `timer_fd` and `stop_fd`. */
    int found;            /* How many descriptors the last wait found. */
    int timer_fd;
    int stop_fd;
    pid_t creator;
    atomic_uint stops_unread; /* Calls of delayq_loop_stop whose write has not been read. */
    bool stop_pending;        /* Read, and not yet answered by a return from delayq_loop_run. */
    bool running;             /* `runner` is in delayq_loop_step or delayq_loop_run. */
    bool destroyed;           /* By a callback. That call frees it as it returns. */
    pthread_t runner;
};

/*
 * Whether this is a child of fork, which shares every descriptor with its parent's loop. In a new
 * PID namespace it may have the creator's number, but there the eventfd's owner reads as 0.
 */
static bool is_inherited(const delayq_loop *loop)
{
    return getpid() != loop->creator || fcntl(loop->stop_fd, F_GETOWN) == 0;
}

/* The same without a system call, but right only once fork has returned. */
static int child_error(const delayq_loop *loop)
{
    return dq_queue_error(loop->queue) < 0 && is_inherited(loop) ? -ECHILD : 0;
}

/* NULL if there is none. Adding a watch may move it. */
static struct watch *watch_of(const delayq_loop *loop, int fd)
{
    struct watch *watches = loop->watches.rows;
    return fd < loop->watches.size && watches[fd].on_ready ? &watches[fd] : NULL;
}

/* A callback may change any watch, destroy the loop or the queue, or fork. */
static int run_watches(void *arg)
{
    delayq_loop *loop = arg;
    int ran = 0;
    for (int i = 0; i < loop->found && !loop->destroyed && dq_queue_error(loop->queue) == 0; i++) {
        struct pollfd found = loop->backend->found(loop->backend, i);
        const struct watch *watch = watch_of(loop, found.fd);
        uint32_t events = watch ? (uint32_t)found.revents & (watch->events | POLLHUP | POLLERR) : 0;
        if (events != 0) {
            watch->on_ready(found.fd, events, watch->arg);
            ran++;
        }
    }
    return ran;
}

static int set_up(delayq_loop *loop, enum delayq_backend kind)
{
    loop->stop_fd = dq_own_fd(eventfd(0, EFD_CLOEXEC));
    if (loop->stop_fd < 0)
        return loop->stop_fd;
    if (fcntl(loop->stop_fd, F_SETOWN, loop->creator) < 0)
        return -errno;
    int error = (kind == DELAYQ_BACKEND_URING ? dq_uring_open : dq_epoll_open)(&loop->backend);
    if (error == 0)
        error = loop->backend->watch(loop->backend, loop->stop_fd, POLLIN, false);
    if (error < 0)
        return error;
    loop->timer_fd = dq_attach_loop(loop->queue);
    if (loop->timer_fd < 0)
        return loop->timer_fd;
    return loop->backend->watch(loop->backend, loop->timer_fd, POLLIN, false);
}

int delayq_loop_create(delayq_loop **loop, delayq *queue, enum delayq_backend backend,
                       delayq_item_fn *on_due, void *arg)
{
    if (!loop || !dq_suits(queue, on_due) || (unsigned)backend > DELAYQ_BACKEND_EPOLL)
        return -EINVAL;
    delayq_loop *made = malloc(sizeof(*made));
    if (!made)
        return -ENOMEM;
    *made = (delayq_loop){.queue = queue, .timer_fd = -1, .creator = getpid()};
    made->turn = (struct turn){run_watches, made, on_due, arg, &made->destroyed, &made->wait};
    int error = set_up(made, backend);
    if (error < 0)
        delayq_loop_destroy(made);
    else
        *loop = made;
    return error;
}

void delayq_loop_destroy(delayq_loop *loop)
{
    if (!loop)
        return;
    loop->destroyed = true;
    /* A runner other than the caller is one that a fork has left behind. */
    if (loop->running && pthread_equal(loop->runner, pthread_self()))
        return;
    int cancel_state;
    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel_state);
    if (loop->backend)
        loop->backend->close(loop->backend, is_inherited(loop));
    if (loop->timer_fd >= 0)
        dq_drop_reference(loop->queue);
    dq_close_fd(loop->stop_fd);
    free(loop->watches.rows);
    free(loop);
    pthread_setcancelstate(cancel_state, &cancel_state);
}

enum delayq_backend delayq_loop_backend(const delayq_loop *loop)
{
    return loop ? loop->backend->kind : DELAYQ_BACKEND_AUTO;
}

int delayq_loop_watch(delayq_loop *loop, int fd, uint32_t events, delayq_ready_fn *on_ready,
                      void *arg)
{
    if (!loop || fd < 0 || !on_ready || events == 0 || (events & ~(uint32_t)(POLLIN | POLLOUT)))
        return -EINVAL;
    int error = child_error(loop);
    if (error < 0 || fd == loop->timer_fd || fd == loop->stop_fd)
        return error < 0 ? error : -EINVAL;
    /* io_uring would report a bad descriptor only later. */
    int flags = fcntl(fd, F_GETFL);
    if (flags < 0 || (flags & O_PATH))
        return flags < 0 ? -errno : -EBADF;
    error = dq_table_make_room(&loop->watches, fd, sizeof(struct watch));
    if (error == 0)
        error = loop->backend->watch(loop->backend, fd, events, !(flags & O_NONBLOCK));
    if (error == 0)
        ((struct watch *)loop->watches.rows)[fd] = (struct watch){on_ready, arg, events};
    return error;
}

int delayq_loop_unwatch(delayq_loop *loop, int fd)
{
    int error = loop && fd >= 0 ? child_error(loop) : -EINVAL;
    if (error == 0)
        error = watch_of(loop, fd) ? loop->backend->unwatch(loop->backend, fd) : -ENOENT;
    if (error == 0)
        *watch_of(loop, fd) = (struct watch){0}; /* A stale `arg` would hide its leak. */
    return error;
}

/*
 * Returns 1 if there was a new stop. The read blocks until each stop that has begun has made its
 * write, which is its last touch, so the loop can be destroyed as soon as its run returns. Both
 * bypass read() and write(), in which a cancellation would leave the count wrong.
 */
static int read_stops(delayq_loop *loop)
{
    int result = child_error(loop);
    while (result >= 0 && atomic_load(&loop->stops_unread) > 0) {
        uint64_t count = 0;
        if (syscall(SYS_read, loop->stop_fd, &count, sizeof(count)) < 0 && errno != EINTR)
            return -errno;
        atomic_fetch_sub(&loop->stops_unread, (unsigned)count);
        dq_show_acquire(&loop->stops_unread);
        loop->stop_pending = true;
        result = 1;
    }
    return result;
}

static bool has_found_timer(const delayq_loop *loop)
{
    for (int i = 0; i < loop->found && loop->backend->found_in_order; i++) {
        struct pollfd found = loop->backend->found(loop->backend, i);
        if (found.fd == loop->timer_fd)
            return found.revents & POLLIN;
    }
    return false;
}

static int turn(delayq_loop *loop, int64_t timeout)
{
    int error = dq_begin_wait(loop->queue, &loop->wait);
    loop->found = error < 0 ? error : loop->backend->wait(loop->backend, timeout);
    if (loop->found < 0)
        return loop->found;
    loop->wait.found_timer = has_found_timer(loop);
    return dq_run_turn(loop->queue, &loop->turn);
}

static int step(delayq_loop *loop, int64_t timeout)
{
    int64_t end = dq_timeout_end(timeout);
    for (;;) {
        int ran = turn(loop, timeout == DELAYQ_NEVER ? timeout : dq_min(timeout, LONGEST_WAIT));
        int stopped = read_stops(loop);
        /* A signal ends the step before any item, as its handler may have outlasted a reply. */
        if (ran != 0)
            return ran == -EINTR ? 0 : ran;
        if (stopped != 0)
            return stopped < 0 ? stopped : 0;
        /* Woken for nothing: by a lazy timer, say, or for an item that a taker got first. */
        if (end != DELAYQ_NEVER)
            timeout = end - dq_now(CLOCK_MONOTONIC);
        if (timeout <= 0)
            return 0;
    }
}

static int run(delayq_loop *loop, int64_t timeout)
{
    int result = dq_before_wait(loop->queue);
    if (result == 0)
        result = read_stops(loop);
    while (result >= 0 && !loop->stop_pending && !loop->destroyed)
        result = step(loop, timeout);
    if (result < 0 && result != -ESHUTDOWN)
        return result;
    loop->stop_pending = false;
    return 0;
}

static void end_running(void *arg)
{
    delayq_loop *loop = arg;
    loop->running = false;
    if (loop->destroyed)
        delayq_loop_destroy(loop);
}

static int as_runner(delayq_loop *loop, int (*work)(delayq_loop *, int64_t), int64_t timeout)
{
    int error = loop && timeout >= 0 ? child_error(loop) : -EINVAL;
    if (error < 0 || loop->running)
        return error < 0 ? error : -EDEADLK;
    loop->runner = pthread_self();
    loop->running = true;
    int result;
    pthread_cleanup_push(end_running, loop);
    result = work(loop, timeout);
    pthread_cleanup_pop(1);
    return result;
}

int delayq_loop_step(delayq_loop *loop, int64_t timeout)
{
    return as_runner(loop, step, timeout);
}

int delayq_loop_run(delayq_loop *loop)
{
    return as_runner(loop, run, DELAYQ_NEVER);
}

void delayq_loop_stop(delayq_loop *loop)
{
    int saved_errno = errno;
    /* A child may get here unawares, through a signal handler, even before its fork returns. */
    if (loop && !is_inherited(loop)) {
        int fd = loop->stop_fd;
        dq_show_release(&loop->stops_unread);
        atomic_fetch_add(&loop->stops_unread, 1);
        syscall(SYS_write, fd, &(uint64_t){1}, sizeof(uint64_t));
    }
    errno = saved_errno;
}
