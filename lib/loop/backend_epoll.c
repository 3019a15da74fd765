/* The loop's epoll backend. */
#include "../platform.h"

#include "backend.h"

#include <assert.h>
#include <stdlib.h>
#include <sys/eventfd.h>
#include <unistd.h>

static_assert(EPOLLIN == POLLIN && EPOLLOUT == POLLOUT && EPOLLERR == POLLERR &&
                  EPOLLHUP == POLLHUP,
              "hints pass epoll's bits on as poll's");

struct epoll_backend {
    struct backend base;
    int fd;
};

static int epoll_fd(const struct backend *backend)
{
    return ((const struct epoll_backend *)backend)->fd;
}

static int control(struct backend *backend, int operation, const struct watch *watch)
{
    struct epoll_event event = {.events = watch->events, .data.u64 = watch->tag};
    return epoll_ctl(epoll_fd(backend), operation, watch->polled_fd, &event) < 0 ? -errno : 0;
}

static void close_stand_in(const struct watch *watch)
{
    if (watch->polled_fd != dq_tag_fd(watch->tag))
        close(watch->polled_fd);
}

static int add_watch(struct backend *backend, struct watch *watch)
{
    int error = control(backend, EPOLL_CTL_ADD, watch);
    if (error != -EPERM)
        return error;
    /* epoll refuses files that are always ready. An eventfd that holds 1 is always ready too. */
    watch->polled_fd = eventfd(1, EFD_CLOEXEC);
    if (watch->polled_fd < 0)
        return -errno;
    error = control(backend, EPOLL_CTL_ADD, watch);
    if (error < 0)
        close_stand_in(watch);
    return error;
}

static int change_watch(struct backend *backend, const struct watch *watch)
{
    return control(backend, EPOLL_CTL_MOD, watch);
}

static int remove_watch(struct backend *backend, const struct watch *watch)
{
    int error = control(backend, EPOLL_CTL_DEL, watch);
    /* These two mean that it was closed too soon, which must not make the watch immortal. */
    if (error < 0 && error != -EBADF && error != -ENOENT)
        return error;
    close_stand_in(watch);
    return 0;
}

static int wait_for_hints(struct backend *backend, struct watches *watches, int64_t timeout)
{
    int milliseconds = -1;
    if (timeout != DELAYQ_NEVER)
        milliseconds = (int)((timeout + DELAYQ_MS(1) - 1) / DELAYQ_MS(1));
    int count = epoll_wait(epoll_fd(backend), watches->hints, watches->size, milliseconds);
    watches->hint_count = count < 0 ? 0 : count;
    return count < 0 && errno != EINTR ? -errno : watches->hint_count;
}

static void close_backend(struct backend *backend, const struct watches *watches)
{
    for (int fd = 0; fd < watches->size; fd++)
        if (dq_watch_of_fd(watches, fd))
            close_stand_in(&watches->by_fd[fd]);
    close(epoll_fd(backend));
    free(backend);
}

int dq_epoll_open(struct backend **backend)
{
    int fd = epoll_create1(EPOLL_CLOEXEC);
    if (fd < 0)
        return -errno;
    struct epoll_backend *made = malloc(sizeof(*made));
    if (!made) {
        close(fd);
        return -ENOMEM;
    }
    made->base = (struct backend){
        .kind = DELAYQ_BACKEND_EPOLL,
        .creator = getpid(),
        .add = add_watch,
        .change = change_watch,
        .remove = remove_watch,
        .wait = wait_for_hints,
        .close = close_backend,
    };
    made->fd = fd;
    *backend = &made->base;
    return 0;
}
