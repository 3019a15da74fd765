/*
 * The loop's epoll backend. epoll watches an open file, not a descriptor. If the descriptor is
 * closed while a dup or a child keeps the file open, epoll goes on reporting it and cannot be told
 * to stop. Such an event has an old tag, and the cure is a new epoll set.
 */
#include "../platform.h"

#include "../queue/turn.h"
#include "backend.h"
#include "table.h"

#include <assert.h>
#include <pthread.h>
#include <stdlib.h>
#include <sys/epoll.h>
#include <unistd.h>

static_assert(EPOLLIN == POLLIN && EPOLLOUT == POLLOUT && EPOLLERR == POLLERR &&
                  EPOLLHUP == POLLHUP,
              "epoll's bits are passed on as poll's");

/* Asking whether a ready descriptor is still open costs a system call, so most waits do not. */
#define WAITS_PER_CHECK 64

struct descriptor {
    watch_tag tag; /* 0 if it is not watched. */
    uint32_t events;
    short ready;       /* What the last wait found. */
    bool always_ready; /* As a regular file is. epoll refuses those, with EPERM. */
};

struct epoll {
    struct backend base;
    int fd;
    struct table descriptors;
    struct table found;   /* Of struct epoll_event, with room for every watch at once. */
    int always_ready_end; /* No descriptor from here up is always ready. */
    uint32_t serial;
    unsigned waits;
    bool knows_slack; /* That of `waiter` needed no lowering, and no wait has run out since. */
    pthread_t waiter;
};

static struct descriptor *descriptor_of(const struct epoll *epoll, int fd)
{
    struct descriptor *all = epoll->descriptors.rows;
    return &all[fd];
}

static int control(int set, int operation, const struct descriptor *descriptor)
{
    struct epoll_event event = {.events = descriptor->events, .data.u64 = descriptor->tag};
    return epoll_ctl(set, operation, dq_tag_fd(descriptor->tag), &event) < 0 ? -errno : 0;
}

static int watch(struct backend *backend, int fd, uint32_t events, bool blocking)
{
    (void)blocking;
    struct epoll *epoll = (struct epoll *)backend;
    int error = dq_table_make_room(&epoll->descriptors, fd, sizeof(struct descriptor));
    if (error == 0)
        error = dq_table_make_room(&epoll->found, fd, sizeof(struct epoll_event));
    if (error < 0)
        return error;
    struct descriptor *old = descriptor_of(epoll, fd);
    struct descriptor new = {dq_next_tag(&epoll->serial, fd), events, old->ready, false};
    error = control(epoll->fd, old->tag ? EPOLL_CTL_MOD : EPOLL_CTL_ADD, &new);
    /* The number has gone to another file, or back to one that was closed while watched. */
    if (error == -ENOENT || error == -EEXIST) {
        new.ready = 0;
        error = control(epoll->fd, old->tag ? EPOLL_CTL_ADD : EPOLL_CTL_MOD, &new);
    }
    /* A seccomp filter's EPERM, unlike a regular file's, comes even for a bad descriptor. */
    if (error == -EPERM && epoll_ctl(epoll->fd, EPOLL_CTL_DEL, -1, NULL) < 0) {
        error = errno == EBADF ? 0 : -errno;
        new.always_ready = true;
        new.ready &= POLLIN | POLLOUT; /* Any hang-up was of the file that had its number. */
        epoll->always_ready_end = epoll->descriptors.size;
    }
    if (error < 0)
        return error;
    *old = new;
    return 0;
}

/* If the descriptor is closed already, the kernel has forgotten it, or replace_set will. */
static int unwatch(struct backend *backend, int fd)
{
    struct epoll *epoll = (struct epoll *)backend;
    epoll_ctl(epoll->fd, EPOLL_CTL_DEL, fd, NULL);
    *descriptor_of(epoll, fd) = (struct descriptor){0};
    return 0;
}

static bool is_still_open(const struct epoll *epoll, const struct descriptor *descriptor)
{
    int error = control(epoll->fd, EPOLL_CTL_MOD, descriptor);
    return error == -EPERM ? descriptor->always_ready : error != -EBADF && error != -ENOENT;
}

/* If it fails, the next wait finds the old tag again. */
static void replace_set(struct epoll *epoll)
{
    int set = dq_own_fd(epoll_create1(EPOLL_CLOEXEC));
    if (set < 0)
        return;
    int error = 0;
    for (int fd = 0; fd < epoll->descriptors.size && error == 0; fd++) {
        const struct descriptor *descriptor = descriptor_of(epoll, fd);
        if (descriptor->tag && !descriptor->always_ready && is_still_open(epoll, descriptor))
            error = control(set, EPOLL_CTL_ADD, descriptor);
    }
    int unused = error == 0 ? epoll->fd : set;
    epoll->fd = error == 0 ? set : epoll->fd;
    dq_close_fd(unused);
}

static int find_always_ready(struct epoll *epoll, struct epoll_event *found)
{
    int count = 0;
    for (int fd = 0; fd < epoll->always_ready_end; fd++) {
        const struct descriptor *descriptor = descriptor_of(epoll, fd);
        if (descriptor->always_ready)
            found[count++] = (struct epoll_event){descriptor->events, {.u64 = descriptor->tag}};
    }
    epoll->always_ready_end = count > 0 ? dq_tag_fd(found[count - 1].data.u64) + 1 : 0;
    return count;
}

/* Returns how many are left. */
static int drop_closed(struct epoll *epoll, struct epoll_event *found, int count)
{
    bool check = ++epoll->waits % WAITS_PER_CHECK == 0;
    int kept = 0;
    for (int i = 0; i < count; i++) {
        struct descriptor *descriptor = descriptor_of(epoll, dq_tag_fd(found[i].data.u64));
        if (descriptor->tag != found[i].data.u64)
            continue;
        descriptor->ready = (short)found[i].events;
        if ((check || descriptor->always_ready) && !is_still_open(epoll, descriptor))
            *descriptor = (struct descriptor){0};
        found[kept++] = found[i];
    }
    if (kept < count)
        replace_set(epoll);
    return kept;
}

static int wait_in_set(const struct epoll *epoll, int start, int milliseconds)
{
    struct epoll_event *found = epoll->found.rows;
    int count = epoll_wait(epoll->fd, found + start, epoll->found.size - start, milliseconds);
    return count < 0 ? -errno : count;
}

static int wait_with_low_slack(struct epoll *epoll, int milliseconds)
{
    struct timer_slack slack = dq_lower_timer_slack();
    epoll->knows_slack = slack.to_restore == 0;
    epoll->waiter = pthread_self();
    int count;
    pthread_cleanup_push(dq_restore_timer_slack, &slack);
    count = wait_in_set(epoll, 0, milliseconds);
    pthread_cleanup_pop(1);
    return count;
}

/* Reading the timer slack is a system call, which waits that keep finding events do without. */
static int wait_on_time(struct epoll *epoll, int64_t timeout)
{
    if (timeout == DELAYQ_NEVER)
        return wait_in_set(epoll, 0, -1);
    int milliseconds = (int)((timeout + DELAYQ_MS(1) - 1) / DELAYQ_MS(1));
    int count = epoll->knows_slack && pthread_equal(epoll->waiter, pthread_self())
                    ? wait_in_set(epoll, 0, milliseconds)
                    : wait_with_low_slack(epoll, milliseconds);
    epoll->knows_slack &= count > 0;
    return count;
}

static int wait_for_events(struct backend *backend, int64_t timeout)
{
    struct epoll *epoll = (struct epoll *)backend;
    struct epoll_event *found = epoll->found.rows;
    int files = find_always_ready(epoll, found);
    int count =
        files > 0 || timeout == 0 ? wait_in_set(epoll, files, 0) : wait_on_time(epoll, timeout);
    return count < 0 ? count : drop_closed(epoll, found, files + count);
}

static struct pollfd get_found(struct backend *backend, int index)
{
    const struct epoll *epoll = (const struct epoll *)backend;
    const struct epoll_event *found = epoll->found.rows;
    int fd = dq_tag_fd(found[index].data.u64);
    return (struct pollfd){.fd = fd, .revents = descriptor_of(epoll, fd)->ready};
}

static void close_backend(struct backend *backend, bool inherited)
{
    (void)inherited;
    struct epoll *epoll = (struct epoll *)backend;
    close(epoll->fd);
    free(epoll->descriptors.rows);
    free(epoll->found.rows);
    free(epoll);
}

int dq_epoll_open(struct backend **backend)
{
    struct epoll *epoll = malloc(sizeof(*epoll));
    if (!epoll)
        return -ENOMEM;
    *epoll = (struct epoll){
        .base = {DELAYQ_BACKEND_EPOLL, watch, unwatch, wait_for_events, get_found, close_backend,
                 .found_in_order = true},
        .fd = dq_own_fd(epoll_create1(EPOLL_CLOEXEC)),
    };
    if (epoll->fd < 0) {
        int error = epoll->fd;
        free(epoll);
        return error;
    }
    *backend = &epoll->base;
    return 0;
}
