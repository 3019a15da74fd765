/* The loop's epoll backend. */
#include "../platform.h"

#include "backend.h"
#include "table.h"

#include <assert.h>
#include <stdlib.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <unistd.h>

static_assert(EPOLLIN == POLLIN && EPOLLOUT == POLLOUT && EPOLLERR == POLLERR &&
                  EPOLLHUP == POLLHUP,
              "hints pass epoll's bits on as poll's");

/* epoll refuses files that are always ready, so it watches an eventfd that is always ready too. */
struct stand_in {
    bool exists;
    int fd;
};

struct epoll {
    struct backend base;
    int fd;
    struct table found;     /* Of struct epoll_event, with room for every watch at once. */
    struct table stand_ins; /* By the descriptor that each stands in for. */
};

static struct stand_in *stand_in_for(const struct epoll *epoll, int fd)
{
    struct stand_in *all = epoll->stand_ins.rows;
    return fd < epoll->stand_ins.size && all[fd].exists ? &all[fd] : NULL;
}

static void close_stand_in(struct epoll *epoll, int fd)
{
    struct stand_in *stand_in = stand_in_for(epoll, fd);
    if (!stand_in)
        return;
    close(stand_in->fd);
    stand_in->exists = false;
}

static int control(struct epoll *epoll, int operation, watch_tag tag, uint32_t events)
{
    const struct stand_in *stand_in = stand_in_for(epoll, dq_tag_fd(tag));
    int fd = stand_in ? stand_in->fd : dq_tag_fd(tag);
    struct epoll_event event = {.events = events, .data.u64 = tag};
    return epoll_ctl(epoll->fd, operation, fd, &event) < 0 ? -errno : 0;
}

static int add_stand_in(struct epoll *epoll, watch_tag tag, uint32_t events)
{
    int fd = dq_tag_fd(tag);
    int error = dq_table_make_room(&epoll->stand_ins, fd, sizeof(struct stand_in));
    if (error < 0)
        return error;
    int always_ready = eventfd(1, EFD_CLOEXEC);
    if (always_ready < 0)
        return -errno;
    struct stand_in *all = epoll->stand_ins.rows;
    all[fd] = (struct stand_in){true, always_ready};
    error = control(epoll, EPOLL_CTL_ADD, tag, events);
    if (error < 0)
        close_stand_in(epoll, fd);
    return error;
}

static int add_watch(struct backend *backend, watch_tag tag, uint32_t events, bool blocking)
{
    (void)blocking;
    struct epoll *epoll = (struct epoll *)backend;
    int error = dq_table_make_room(&epoll->found, dq_tag_fd(tag), sizeof(struct epoll_event));
    if (error < 0)
        return error;
    error = control(epoll, EPOLL_CTL_ADD, tag, events);
    return error == -EPERM ? add_stand_in(epoll, tag, events) : error;
}

static int change_watch(struct backend *backend, watch_tag tag, uint32_t events)
{
    return control((struct epoll *)backend, EPOLL_CTL_MOD, tag, events);
}

static int remove_watch(struct backend *backend, watch_tag tag)
{
    struct epoll *epoll = (struct epoll *)backend;
    int error = control(epoll, EPOLL_CTL_DEL, tag, 0);
    /* These two mean that it was closed too soon, which must not make the watch immortal. */
    if (error < 0 && error != -EBADF && error != -ENOENT)
        return error;
    close_stand_in(epoll, dq_tag_fd(tag));
    return 0;
}

static int wait_for_hints(struct backend *backend, int64_t timeout)
{
    struct epoll *epoll = (struct epoll *)backend;
    int milliseconds = -1;
    if (timeout != DELAYQ_NEVER)
        milliseconds = (int)((timeout + DELAYQ_MS(1) - 1) / DELAYQ_MS(1));
    int count = epoll_wait(epoll->fd, epoll->found.rows, epoll->found.size, milliseconds);
    return count < 0 ? -errno : count;
}

static struct hint get_hint(const struct backend *backend, int index)
{
    const struct epoll_event *found = ((const struct epoll *)backend)->found.rows;
    return (struct hint){found[index].data.u64, found[index].events};
}

static void close_backend(struct backend *backend, bool inherited)
{
    (void)inherited;
    struct epoll *epoll = (struct epoll *)backend;
    for (int fd = 0; fd < epoll->stand_ins.size; fd++)
        close_stand_in(epoll, fd);
    close(epoll->fd);
    free(epoll->stand_ins.rows);
    free(epoll->found.rows);
    free(epoll);
}

int dq_epoll_open(struct backend **backend)
{
    int fd = epoll_create1(EPOLL_CLOEXEC);
    if (fd < 0)
        return -errno;
    struct epoll *epoll = malloc(sizeof(*epoll));
    if (!epoll) {
        close(fd);
        return -ENOMEM;
    }
    *epoll = (struct epoll){
        .base.kind = DELAYQ_BACKEND_EPOLL,
        .base.add = add_watch,
        .base.change = change_watch,
        .base.remove = remove_watch,
        .base.wait = wait_for_hints,
        .base.hint = get_hint,
        .base.close = close_backend,
        .fd = fd,
    };
    *backend = &epoll->base;
    return 0;
}
