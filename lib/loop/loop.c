/* The public calls of the loop: watches, turns and stopping. */
#include "../platform.h"

#include "../queue/turn.h"
#include "backend.h"
#include "table.h"

#include <fcntl.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <sys/eventfd.h>
#include <sys/syscall.h>
#include <unistd.h>

struct watch {
    watch_tag tag; /* 0 if the descriptor is not watched. */
    uint32_t events;
    delayq_ready_fn *on_ready;
    void *arg;
};

struct delayq_loop {
    delayq *queue;
    delayq_item_fn *on_due;
    void *arg;
    struct backend *backend;
    struct table watches; /* By descriptor. The timer and `stop_fd` are in it, with no callback. */
    uint32_t generation;
    pid_t creator;
    int stop_fd;
    atomic_uint stops_unread; /* Calls of delayq_loop_stop whose write has not been read. */
    bool stop_pending;        /* Read, and not yet answered by a return from delayq_loop_run. */
    bool turning;
    bool attached;  /* To the queue. */
    int hint_count; /* Of the last wait. */
};

/*
 * Whether this is a child of fork, which shares every descriptor with its parent's loop. In a new
 * PID namespace it may have the creator's number, but there the eventfd's owner reads as 0.
 */
static bool is_inherited(const delayq_loop *loop)
{
    return getpid() != loop->creator || fcntl(loop->stop_fd, F_GETOWN) == 0;
}

/* NULL if there is none. Adding a watch may move it. */
static struct watch *watch_of(const delayq_loop *loop, int fd)
{
    struct watch *watches = loop->watches.rows;
    return fd < loop->watches.size && watches[fd].tag != 0 ? &watches[fd] : NULL;
}

static int add_watch(delayq_loop *loop, int fd, struct watch watch, bool blocking)
{
    int error = dq_table_make_room(&loop->watches, fd, sizeof(watch));
    if (error < 0)
        return error;
    loop->generation = loop->generation % UINT32_MAX + 1;
    watch.tag = (watch_tag)loop->generation << 32 | (uint32_t)fd;
    error = loop->backend->add(loop->backend, watch.tag, watch.events, blocking);
    if (error < 0)
        return error;
    struct watch *watches = loop->watches.rows;
    watches[fd] = watch;
    return 0;
}

static int open_backend(struct backend **backend, enum delayq_backend kind)
{
    if (kind == DELAYQ_BACKEND_URING)
        return dq_uring_open(backend);
    if (kind == DELAYQ_BACKEND_AUTO && dq_uring_open(backend) == 0)
        return 0;
    return dq_epoll_open(backend);
}

static int set_up(delayq_loop *loop, enum delayq_backend kind)
{
    loop->stop_fd = eventfd(0, EFD_CLOEXEC);
    if (loop->stop_fd < 0 || fcntl(loop->stop_fd, F_SETOWN, loop->creator) < 0)
        return -errno;
    int error = open_backend(&loop->backend, kind);
    if (error == 0)
        error = add_watch(loop, loop->stop_fd, (struct watch){.events = POLLIN}, false);
    if (error < 0)
        return error;
    int timer_fd = dq_attach_loop(loop->queue);
    if (timer_fd < 0)
        return timer_fd;
    loop->attached = true;
    return add_watch(loop, timer_fd, (struct watch){.events = POLLIN}, false);
}

int delayq_loop_create(delayq_loop **loop, delayq *queue, enum delayq_backend backend,
                       delayq_item_fn *on_due, void *arg)
{
    if (!loop || !queue || !on_due || (unsigned)backend > DELAYQ_BACKEND_EPOLL)
        return -EINVAL;
    delayq_loop *made = malloc(sizeof(*made));
    if (!made)
        return -ENOMEM;
    *made = (delayq_loop){.queue = queue, .on_due = on_due, .arg = arg, .creator = getpid()};
    int error = set_up(made, backend);
    if (error < 0) {
        delayq_loop_destroy(made);
        return error;
    }
    *loop = made;
    return 0;
}

void delayq_loop_destroy(delayq_loop *loop)
{
    if (!loop)
        return;
    bool inherited = loop->backend && is_inherited(loop);
    if (loop->backend)
        loop->backend->close(loop->backend, inherited);
    if (loop->attached)
        dq_detach_loop(loop->queue);
    if (loop->stop_fd >= 0)
        close(loop->stop_fd);
    free(loop->watches.rows);
    free(loop);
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
    struct watch *old = watch_of(loop, fd);
    if (!old) {
        /* io_uring would report a bad descriptor only later. */
        int flags = fcntl(fd, F_GETFL);
        if (flags < 0 || (flags & O_PATH))
            return flags < 0 ? -errno : -EBADF;
        struct watch watch = {.events = events, .on_ready = on_ready, .arg = arg};
        return add_watch(loop, fd, watch, !(flags & O_NONBLOCK));
    }
    if (!old->on_ready)
        return -EINVAL;
    /* It keeps its tag, or a watch that is replaced on every turn would never be called. */
    int error = events == old->events ? 0 : loop->backend->change(loop->backend, old->tag, events);
    if (error == 0)
        *old = (struct watch){old->tag, events, on_ready, arg};
    return error;
}

int delayq_loop_unwatch(delayq_loop *loop, int fd)
{
    if (!loop || fd < 0)
        return -EINVAL;
    struct watch *watch = watch_of(loop, fd);
    if (!watch || !watch->on_ready)
        return -ENOENT;
    int error = loop->backend->remove(loop->backend, watch->tag);
    if (error == 0)
        watch->tag = 0;
    return error;
}

static int run_watches(void *arg)
{
    delayq_loop *loop = arg;
    int ran = 0;
    for (int i = 0; i < loop->hint_count; i++) {
        /* A callback may change or end any watch, so each is looked up afresh. */
        struct hint hint = loop->backend->hint(loop->backend, i);
        const struct watch *watch = watch_of(loop, dq_tag_fd(hint.tag));
        if (!watch || watch->tag != hint.tag || !watch->on_ready)
            continue;
        uint32_t events = hint.events & dq_with_errors(watch->events);
        if (events != 0) {
            watch->on_ready(dq_tag_fd(hint.tag), events, watch->arg);
            ran++;
        }
    }
    return ran;
}

static int run_callbacks(delayq_loop *loop, int hint_count)
{
    loop->hint_count = hint_count;
    static const bool never = false;
    struct turn turn = {run_watches, loop, loop->on_due, loop->arg, &never};
    return dq_run_turn(loop->queue, &turn);
}

/*
 * Returns 1 if there was a new stop. The read blocks until each stop that has begun has made its
 * write, which is its last touch, so the loop can be destroyed as soon as its run returns.
 */
static int read_stops(delayq_loop *loop)
{
    int stopped = 0;
    while (atomic_load(&loop->stops_unread) > 0) {
        uint64_t count = 0;
        if (read(loop->stop_fd, &count, sizeof(count)) < 0 && errno != EINTR)
            return -errno;
        atomic_fetch_sub(&loop->stops_unread, (unsigned)count);
        stopped = 1;
    }
    loop->stop_pending |= stopped;
    return stopped;
}

static int turn(delayq_loop *loop, int64_t timeout)
{
    int64_t end = dq_timeout_end(timeout);
    for (;;) {
        int found = dq_before_wait(loop->queue);
        if (found == 0)
            found = loop->backend->wait(loop->backend, timeout);
        int ran = found < 0 ? found : run_callbacks(loop, found);
        int stopped = read_stops(loop);
        if (ran != 0 || stopped != 0)
            return ran == 0 && stopped < 0 ? stopped : ran;
        /* Woken for nothing: by a lazy timer, say, or for an item that a taker got first. */
        if (end != DELAYQ_NEVER)
            timeout = end - dq_now(CLOCK_MONOTONIC);
        if (timeout <= 0)
            return 0;
    }
}

int delayq_loop_step(delayq_loop *loop, int64_t timeout)
{
    if (!loop || timeout < 0)
        return -EINVAL;
    if (loop->turning)
        return -EDEADLK;
    loop->turning = true;
    int result = turn(loop, timeout == DELAYQ_NEVER ? timeout : dq_min(timeout, LONGEST_WAIT));
    loop->turning = false;
    /* A signal ends the turn before any item, as its handler may have outlasted a reply. */
    return result == -EINTR ? 0 : result;
}

int delayq_loop_run(delayq_loop *loop)
{
    if (!loop)
        return -EINVAL;
    if (loop->turning)
        return -EDEADLK;
    int result = read_stops(loop);
    while (!loop->stop_pending && result >= 0)
        result = delayq_loop_step(loop, DELAYQ_NEVER);
    if (result < 0 && result != -ESHUTDOWN)
        return result;
    loop->stop_pending = false;
    return 0;
}

void delayq_loop_stop(delayq_loop *loop)
{
    int saved_errno = errno;
    /* A child may get here unawares, through a signal handler that it inherited. */
    if (loop && !is_inherited(loop)) {
        uint64_t one = 1;
        atomic_fetch_add(&loop->stops_unread, 1);
        /* Not write(), a cancellation point: from here on the loop is sure to wait for this. */
        syscall(SYS_write, loop->stop_fd, &one, sizeof(one));
    }
    errno = saved_errno;
}
