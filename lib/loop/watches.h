/* The loop's table of watched descriptors, and the hints that a backend gives about them. */
#ifndef DQ_WATCHES_H
#define DQ_WATCHES_H

#include <delayq/loop.h>
#include <stdbool.h>
#include <sys/epoll.h>

/* Names one watch for its lifetime, though descriptor numbers are reused. Never 0. */
typedef uint64_t watch_tag;

struct watch {
    watch_tag tag; /* A generation above the descriptor, or 0 if it is not watched. */
    uint32_t events;
    int polled_fd; /* What the backend polls: the descriptor, or a stand-in that it owns. */
    delayq_ready_fn *on_ready;
    void *arg;
    uint32_t seen; /* What io_uring's poll has reported so far. */
};

struct watches {
    struct watch *by_fd;
    /* The last wait's findings: poll(2) bits, and the tag of a watch that may since have ended. */
    struct epoll_event *hints;
    int size; /* Of both arrays. */
    int hint_count;
    uint32_t generation;
};

static inline int dq_tag_fd(watch_tag tag)
{
    return (int)(uint32_t)tag;
}

/* NULL if there is none. The next dq_watches_make_room may move it. */
struct watch *dq_watch_of_fd(const struct watches *watches, int fd);
struct watch *dq_watch_of_tag(const struct watches *watches, watch_tag tag);

/* Those of `events` that its callback should hear of. */
uint32_t dq_watch_filter(const struct watch *watch, uint32_t events);

int dq_watches_make_room(struct watches *watches, int fd);
watch_tag dq_watches_new_tag(struct watches *watches, int fd);
void dq_watches_release(struct watches *watches);

#endif
