/* The loop's table of watched descriptors. */
#include "../platform.h"

#include "watches.h"

#include <limits.h>
#include <stdlib.h>
#include <string.h>

struct watch *dq_watch_of_fd(const struct watches *watches, int fd)
{
    return fd >= 0 && fd < watches->size && watches->by_fd[fd].tag ? &watches->by_fd[fd] : NULL;
}

struct watch *dq_watch_of_tag(const struct watches *watches, watch_tag tag)
{
    struct watch *watch = dq_watch_of_fd(watches, dq_tag_fd(tag));
    return watch && watch->tag == tag ? watch : NULL;
}

uint32_t dq_watch_filter(const struct watch *watch, uint32_t events)
{
    return events & (watch->events | POLLHUP | POLLERR);
}

int dq_watches_make_room(struct watches *watches, int fd)
{
    if (fd < watches->size)
        return 0;
    /* This keeps both sizes within an int, and the count within what epoll_wait accepts. */
    if (fd >= INT_MAX / 2 / (int)sizeof(struct watch))
        return -ENOMEM;
    size_t size = 2 * (size_t)fd + 1;
    struct epoll_event *hints = realloc(watches->hints, size * sizeof(*hints));
    if (!hints)
        return -ENOMEM;
    watches->hints = hints;
    struct watch *by_fd = realloc(watches->by_fd, size * sizeof(*by_fd));
    if (!by_fd)
        return -ENOMEM;
    memset(by_fd + watches->size, 0, (size - (size_t)watches->size) * sizeof(*by_fd));
    watches->by_fd = by_fd;
    watches->size = (int)size;
    return 0;
}

watch_tag dq_watches_new_tag(struct watches *watches, int fd)
{
    watches->generation = watches->generation % UINT32_MAX + 1;
    return (watch_tag)watches->generation << 32 | (uint32_t)fd;
}

void dq_watches_release(struct watches *watches)
{
    free(watches->by_fd);
    free(watches->hints);
}
