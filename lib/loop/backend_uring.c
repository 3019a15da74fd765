/*
 * The loop's io_uring backend. A multishot poll tells of a change, and is silent about data left
 * unread. So a completion only makes its descriptor a candidate, and poll(2) says which candidates
 * are ready. Every watch is a candidate, or has a poll in the ring, or both.
 */
#include "../platform.h"

#include "backend.h"

#if DELAYQ_URING
#include "ring.h"
#include "table.h"

#include <pthread.h>
#include <stdlib.h>

/*
 * To cancel a poll the kernel searches a hash table, with a bucket for every 32 completions that
 * the ring holds, up to 256. A ring may count against RLIMIT_MEMLOCK, so it starts small.
 */
#define SMALL_RING 512
#define LARGE_RING 8192

struct descriptor {
    watch_tag tag; /* 0 if it is not watched. */
    uint32_t events;
    uint32_t ready; /* What the last wait found for this watch. */
    bool blocking;
    bool is_candidate;
    bool has_poll;
    pthread_t poller; /* The thread that submitted that poll. */
};

struct uring {
    struct backend base;
    struct io_uring ring;
    struct table descriptors;
    struct table candidates; /* Of struct pollfd, with room for each descriptor once. */
    int candidate_count;
    int watch_count;
    bool tried_large_ring;
};

static struct descriptor *descriptor_of(const struct uring *uring, int fd)
{
    struct descriptor *all = uring->descriptors.rows;
    return &all[fd];
}

static void nominate(struct uring *uring, int fd)
{
    if (descriptor_of(uring, fd)->is_candidate)
        return;
    descriptor_of(uring, fd)->is_candidate = true;
    struct pollfd *candidates = uring->candidates.rows;
    candidates[uring->candidate_count++].fd = fd;
}

/* At once, as a poll keeps its file open, even past close. */
static int cancel_poll(struct uring *uring, const struct descriptor *descriptor)
{
    if (!descriptor->has_poll)
        return 0;
    int error = dq_ring_cancel(&uring->ring, descriptor->tag);
    /* If this fails the request stays queued, and goes in with the next wait. */
    if (error == 0)
        dq_ring_submit(&uring->ring);
    return error;
}

/* Closing the ring would cancel them too, but lets go of their files only later. */
static void cancel_all_polls(struct uring *uring)
{
    for (int fd = 0; fd < uring->descriptors.size; fd++)
        cancel_poll(uring, descriptor_of(uring, fd));
}

/* If there is no room for it, the small ring will do. */
static void try_large_ring(struct uring *uring)
{
    uring->tried_large_ring = true;
    struct io_uring large;
    if (dq_ring_open(&large, LARGE_RING) < 0)
        return;
    cancel_all_polls(uring);
    io_uring_queue_exit(&uring->ring);
    uring->ring = large;
    for (int fd = 0; fd < uring->descriptors.size; fd++) {
        if (descriptor_of(uring, fd)->has_poll)
            nominate(uring, fd);
        descriptor_of(uring, fd)->has_poll = false;
    }
}

static int add_watch(struct backend *backend, watch_tag tag, uint32_t events, bool blocking)
{
    struct uring *uring = (struct uring *)backend;
    int fd = dq_tag_fd(tag);
    int error = dq_table_make_room(&uring->descriptors, fd, sizeof(struct descriptor));
    if (error == 0)
        error = dq_table_make_room(&uring->candidates, fd, sizeof(struct pollfd));
    if (error < 0)
        return error;
    descriptor_of(uring, fd)->tag = tag;
    descriptor_of(uring, fd)->events = events;
    descriptor_of(uring, fd)->blocking = blocking;
    nominate(uring, fd);
    if (++uring->watch_count > SMALL_RING && !uring->tried_large_ring)
        try_large_ring(uring);
    return 0;
}

/* It gets a poll for its new events once the old poll has completed. */
static int change_watch(struct backend *backend, watch_tag tag, uint32_t events)
{
    struct uring *uring = (struct uring *)backend;
    struct descriptor *descriptor = descriptor_of(uring, dq_tag_fd(tag));
    int error = cancel_poll(uring, descriptor);
    if (error < 0)
        return error;
    descriptor->events = events;
    nominate(uring, dq_tag_fd(tag));
    return 0;
}

static int remove_watch(struct backend *backend, watch_tag tag)
{
    struct uring *uring = (struct uring *)backend;
    struct descriptor *descriptor = descriptor_of(uring, dq_tag_fd(tag));
    int error = cancel_poll(uring, descriptor);
    if (error < 0)
        return error;
    *descriptor = (struct descriptor){.is_candidate = descriptor->is_candidate};
    uring->watch_count--;
    return 0;
}

/* Returns the poll's own error, if it had one. */
static int complete(const struct io_uring_cqe *completion, void *arg)
{
    struct uring *uring = arg;
    int fd = dq_tag_fd(completion->user_data);
    struct descriptor *descriptor = descriptor_of(uring, fd);
    if (descriptor->tag != completion->user_data)
        return 0;
    nominate(uring, fd);
    if (completion->res > 0)
        descriptor->ready |= (uint32_t)completion->res;
    /* The kernel runs a poll on the thread that submitted it, so it must follow the loop. */
    if (completion->flags & IORING_CQE_F_MORE)
        return pthread_equal(descriptor->poller, pthread_self())
                   ? 0
                   : dq_ring_cancel(&uring->ring, descriptor->tag);
    /* The kernel also ends a poll when the ring is full, or when its thread exits. */
    descriptor->has_poll = false;
    return completion->res < 0 && completion->res != -ECANCELED ? completion->res : 0;
}

/* The last candidate takes its place. */
static void drop_candidate(struct uring *uring, int index)
{
    struct pollfd *candidates = uring->candidates.rows;
    descriptor_of(uring, candidates[index].fd)->is_candidate = false;
    candidates[index] = candidates[--uring->candidate_count];
}

static int poll_candidates(struct uring *uring)
{
    struct pollfd *candidates = uring->candidates.rows;
    for (int i = uring->candidate_count - 1; i >= 0; i--) {
        const struct descriptor *descriptor = descriptor_of(uring, candidates[i].fd);
        candidates[i].events = (short)descriptor->events;
        if (descriptor->tag == 0)
            drop_candidate(uring, i);
    }
    while (uring->candidate_count > 0 && poll(candidates, (nfds_t)uring->candidate_count, 0) < 0)
        if (errno != EINTR)
            return -errno;
    return 0;
}

static int ensure_poll(struct uring *uring, struct descriptor *descriptor)
{
    if (descriptor->has_poll)
        return 0;
    int error = dq_ring_poll(&uring->ring, descriptor->tag, descriptor->events);
    descriptor->has_poll = error == 0;
    descriptor->poller = pthread_self();
    return error;
}

/* Those that are ready stay candidates, and the ring watches the rest. */
static int keep_ready_candidates(struct uring *uring)
{
    const struct pollfd *candidates = uring->candidates.rows;
    for (int i = uring->candidate_count - 1; i >= 0; i--) {
        struct descriptor *descriptor = descriptor_of(uring, candidates[i].fd);
        descriptor->ready = (uint32_t)candidates[i].revents;
        if (descriptor->ready & POLLNVAL)
            return -EBADF;
        if (descriptor->ready != 0)
            continue;
        int error = ensure_poll(uring, descriptor);
        if (error < 0)
            return error;
        drop_candidate(uring, i);
    }
    return dq_ring_submit(&uring->ring);
}

/* Returns how many are ready. */
static int ask_candidates(struct uring *uring)
{
    int error = poll_candidates(uring);
    if (error == 0)
        error = keep_ready_candidates(uring);
    return error < 0 ? error : uring->candidate_count;
}

static bool has_blocking_candidate(const struct uring *uring)
{
    const struct pollfd *candidates = uring->candidates.rows;
    for (int i = 0; i < uring->candidate_count; i++)
        if (descriptor_of(uring, candidates[i].fd)->blocking)
            return true;
    return false;
}

static int wait_for_hints(struct backend *backend, int64_t timeout)
{
    struct uring *uring = (struct uring *)backend;
    int result = dq_ring_reap(&uring->ring, complete, uring);
    if (result == 0)
        result = ask_candidates(uring);
    if (result != 0 || timeout == 0)
        return result;
    result = dq_ring_sleep(&uring->ring, timeout);
    if (result == 0)
        result = dq_ring_reap(&uring->ring, complete, uring);
    if (result < 0)
        return result;
    /* What ends a sleep is fresh, and false only if a wake-up came after its data had been read. */
    return has_blocking_candidate(uring) ? ask_candidates(uring) : uring->candidate_count;
}

static struct hint get_hint(const struct backend *backend, int index)
{
    const struct uring *uring = (const struct uring *)backend;
    const struct pollfd *candidates = uring->candidates.rows;
    const struct descriptor *descriptor = descriptor_of(uring, candidates[index].fd);
    return (struct hint){descriptor->tag, descriptor->ready};
}

static void close_backend(struct backend *backend, bool inherited)
{
    struct uring *uring = (struct uring *)backend;
    if (!inherited)
        cancel_all_polls(uring);
    io_uring_queue_exit(&uring->ring);
    free(uring->descriptors.rows);
    free(uring->candidates.rows);
    free(uring);
}

int dq_uring_open(struct backend **backend)
{
    struct uring *uring = malloc(sizeof(*uring));
    if (!uring)
        return -ENOMEM;
    *uring = (struct uring){
        .base.kind = DELAYQ_BACKEND_URING,
        .base.add = add_watch,
        .base.change = change_watch,
        .base.remove = remove_watch,
        .base.wait = wait_for_hints,
        .base.hint = get_hint,
        .base.close = close_backend,
    };
    int error = dq_ring_open(&uring->ring, SMALL_RING);
    if (error < 0) {
        free(uring);
        return error;
    }
    *backend = &uring->base;
    return 0;
}

#else

int dq_uring_open(struct backend **backend)
{
    (void)backend;
    return -ENOSYS;
}

#endif
