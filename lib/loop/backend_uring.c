/*
 * The loop's io_uring backend. A multishot poll tells of a change, and is silent about data left
 * unread. So a completion only makes its descriptor a candidate, and poll(2) says which candidates
 * are ready. Every watch is a candidate, or has a poll in the ring, or both.
 * It works from Linux 5.13 and liburing 2.1.
 */
#include "../platform.h"

#include "backend.h"

#if DELAYQ_URING
#if !__has_include(<liburing.h>)
#error "liburing is missing: install it, or do without io_uring by -DDELAYQ_URING=0 (make URING=0)"
#endif
#include "../queue/turn.h"
#include "table.h"

#include <liburing.h>
#include <pthread.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <unistd.h>

#define SUBMISSIONS 128
/*
 * To cancel a poll the kernel searches a hash table with a bucket for every 32 of these. But it may
 * count the ring against RLIMIT_MEMLOCK, which can be as low as 64 KiB.
 */
#define COMPLETIONS 2048
/* Completions are never dropped, waits take a timeout, and, as of Linux 5.13, polls can repeat. */
#define NEEDED_FEATURES (IORING_FEAT_NODROP | IORING_FEAT_EXT_ARG | IORING_FEAT_RSRC_TAGS)
/* No poll has this tag. */
#define NO_TAG 0

/*
 * A completion waits for the thread's next system call, rather than interrupting its processor,
 * and a flag tells liburing to make one. This needs Linux 5.19 and liburing 2.2.
 */
#ifdef IORING_SETUP_TASKRUN_FLAG
#define NO_INTERRUPTS (IORING_SETUP_COOP_TASKRUN | IORING_SETUP_TASKRUN_FLAG)
#else
#define NO_INTERRUPTS 0
#endif

/* From Linux 6.15, and so missing from older headers. */
#ifndef IORING_FEAT_NO_IOWAIT
#define IORING_FEAT_NO_IOWAIT (1U << 17)
#define IORING_ENTER_NO_IOWAIT (1U << 7)
#endif

struct descriptor {
    watch_tag poll;   /* Its poll in the ring, or NO_TAG. */
    pthread_t poller; /* The thread that submitted that poll. */
    short events;     /* 0 if it is not watched. */
    short ready;      /* What the last wait found. */
    bool doubtful;    /* It was watched again since, so `ready` may be of another file. */
    bool blocking;
    bool is_candidate;
};

struct uring {
    struct backend base;
    struct io_uring ring;
    struct table descriptors;
    struct table candidates; /* Of struct pollfd, with room for each descriptor once. */
    int candidate_count;
    uint32_t serial;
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

/* EBUSY and EAGAIN ask for completions to be reaped and the call repeated, as every turn does. */
static int unless_transient(int result)
{
    return result >= 0 || result == -EBUSY || result == -EAGAIN || result == -EINTR ? 0 : result;
}

/* Requests that the kernel does not take stay queued. */
static int submit(struct io_uring *ring)
{
    return io_uring_sq_ready(ring) > 0 ? unless_transient(io_uring_submit(ring)) : 0;
}

/* NULL if the ring is full, and the kernel takes nothing from it. */
static struct io_uring_sqe *get_entry(struct io_uring *ring)
{
    if (io_uring_sq_space_left(ring) == 0)
        io_uring_submit(ring);
    return io_uring_get_sqe(ring);
}

static bool ensure_poll(struct uring *uring, int fd)
{
    struct descriptor *descriptor = descriptor_of(uring, fd);
    struct io_uring_sqe *entry = descriptor->poll ? NULL : get_entry(&uring->ring);
    if (entry) {
        io_uring_prep_poll_multishot(entry, fd, (unsigned)descriptor->events);
        entry->user_data = descriptor->poll = dq_next_tag(&uring->serial, fd);
        descriptor->poller = pthread_self();
    }
    return descriptor->poll != NO_TAG;
}

static int cancel_poll(struct uring *uring, struct descriptor *descriptor)
{
    if (!descriptor->poll)
        return 0;
    struct io_uring_sqe *entry = get_entry(&uring->ring);
    if (!entry)
        return -EAGAIN;
    /*
     * Not POLL_REMOVE, which gives up if the poll is just being woken. By hand, as liburing 2.1's
     * helpers take tags as pointers, which may be too narrow.
     */
    io_uring_prep_rw(IORING_OP_ASYNC_CANCEL, entry, -1, NULL, 0, 0);
    entry->addr = descriptor->poll;
    entry->user_data = descriptor->poll = NO_TAG;
    return 0;
}

/* Nothing tells whether the number still names the same file, so it always gets a new poll. */
static int watch(struct backend *backend, int fd, uint32_t events, bool blocking)
{
    struct uring *uring = (struct uring *)backend;
    int error = dq_table_make_room(&uring->descriptors, fd, sizeof(struct descriptor));
    if (error == 0)
        error = dq_table_make_room(&uring->candidates, fd, sizeof(struct pollfd));
    if (error == 0)
        error = cancel_poll(uring, descriptor_of(uring, fd));
    if (error < 0)
        return error;
    struct descriptor *descriptor = descriptor_of(uring, fd);
    descriptor->events = (short)events;
    descriptor->blocking = blocking;
    descriptor->doubtful = true;
    nominate(uring, fd);
    return 0;
}

static int unwatch(struct backend *backend, int fd)
{
    struct uring *uring = (struct uring *)backend;
    struct descriptor *descriptor = descriptor_of(uring, fd);
    int error = cancel_poll(uring, descriptor);
    if (error < 0)
        return error;
    *descriptor = (struct descriptor){.is_candidate = descriptor->is_candidate};
    /* At once, as a poll keeps its file open past close. If this fails, the next wait submits. */
    submit(&uring->ring);
    return 0;
}

static void complete(struct uring *uring, const struct io_uring_cqe *completion)
{
    int fd = dq_tag_fd(completion->user_data);
    struct descriptor *descriptor = descriptor_of(uring, fd);
    if (completion->user_data == NO_TAG || completion->user_data != descriptor->poll)
        return;
    nominate(uring, fd);
    if (completion->res > 0)
        descriptor->ready = (short)(descriptor->ready | completion->res);
    /* The kernel ends a poll if the ring is full, memory is short, or its thread exits. */
    if (!(completion->flags & IORING_CQE_F_MORE))
        descriptor->poll = NO_TAG;
    /* It runs a poll on the thread that submitted it, so the poll must follow the loop. */
    if (!pthread_equal(descriptor->poller, pthread_self()))
        cancel_poll(uring, descriptor);
}

static bool has_overflowed(const struct io_uring *ring)
{
    return IO_URING_READ_ONCE(*ring->sq.kflags) & IORING_SQ_CQ_OVERFLOW;
}

static int reap(struct uring *uring)
{
    struct io_uring *ring = &uring->ring;
    /*
     * A peek at an empty ring fetches what the kernel has held back. Only an overflow gets a
     * second such peek, as a busy descriptor could have news for every one.
     */
    bool fetched = false;
    while (io_uring_cq_ready(ring) > 0 || !fetched || has_overflowed(ring)) {
        fetched |= io_uring_cq_ready(ring) == 0;
        struct io_uring_cqe *completion;
        int error = io_uring_peek_cqe(ring, &completion);
        if (error < 0)
            return unless_transient(error);
        complete(uring, completion);
        io_uring_cqe_seen(ring, completion);
    }
    return 0;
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
        candidates[i].events = descriptor_of(uring, candidates[i].fd)->events;
        if (candidates[i].events == 0)
            drop_candidate(uring, i);
    }
    while (uring->candidate_count > 0 && poll(candidates, (nfds_t)uring->candidate_count, 0) < 0)
        if (errno != EINTR)
            return -errno;
    return 0;
}

/* The ready ones stay, as do any that the ring has no room for yet. Returns how many that is. */
static int ask_candidates(struct uring *uring)
{
    int error = poll_candidates(uring);
    if (error < 0)
        return error;
    const struct pollfd *candidates = uring->candidates.rows;
    for (int i = uring->candidate_count - 1; i >= 0; i--) {
        struct descriptor *descriptor = descriptor_of(uring, candidates[i].fd);
        descriptor->ready = candidates[i].revents;
        descriptor->doubtful = false;
        if (descriptor->ready & POLLNVAL)
            unwatch(&uring->base, candidates[i].fd);
        else if (descriptor->ready == 0 && ensure_poll(uring, candidates[i].fd))
            drop_candidate(uring, i);
    }
    error = submit(&uring->ring);
    return error < 0 ? error : uring->candidate_count;
}

/*
 * The kernel counts a wait in a ring as I/O wait, unless it is told not to. Most releases of
 * liburing cannot tell it, so this makes the call itself.
 */
static int await_completion(const struct io_uring *ring, const struct __kernel_timespec *timeout)
{
    unsigned long flags = IORING_ENTER_GETEVENTS | IORING_ENTER_EXT_ARG;
    if (ring->features & IORING_FEAT_NO_IOWAIT)
        flags |= IORING_ENTER_NO_IOWAIT;
    struct io_uring_getevents_arg limit = {.ts = (uintptr_t)timeout};
    long result =
        syscall(__NR_io_uring_enter, (long)ring->ring_fd, 0L, 1L, flags, &limit, sizeof(limit));
    return result < 0 ? -errno : 0;
}

static int sleep_in_ring(struct io_uring *ring, int64_t timeout)
{
    struct __kernel_timespec span = {timeout / DELAYQ_SEC(1), timeout % DELAYQ_SEC(1)};
    /* The call is no cancellation point. It changes nothing, so it can be made one. */
    int cancel_type;
    pthread_setcanceltype(PTHREAD_CANCEL_ASYNCHRONOUS, &cancel_type); /* NOLINT(cert-pos47-c) */
    int result = await_completion(ring, timeout == DELAYQ_NEVER ? NULL : &span);
    pthread_setcanceltype(cancel_type, &cancel_type);
    return result == -ETIME || result == -EBUSY || result == -EAGAIN ? 0 : result;
}

static bool has_blocking_candidate(const struct uring *uring)
{
    const struct pollfd *candidates = uring->candidates.rows;
    for (int i = 0; i < uring->candidate_count; i++)
        if (descriptor_of(uring, candidates[i].fd)->blocking)
            return true;
    return false;
}

static int wait_for_events(struct backend *backend, int64_t timeout)
{
    struct uring *uring = (struct uring *)backend;
    /* poll(2) may find a candidate ready, and miss an earlier event that is still in the ring. */
    backend->found_in_order = false;
    int result = reap(uring);
    if (result == 0)
        result = ask_candidates(uring);
    if (result != 0 || timeout == 0)
        return result;
    /* A poll that is still queued could not end the sleep. */
    if (io_uring_sq_ready(&uring->ring) > 0)
        return 0;
    backend->found_in_order = true;
    result = sleep_in_ring(&uring->ring, timeout);
    if (result == 0)
        result = reap(uring);
    if (result < 0)
        return result;
    /* A completion that ends a sleep is false only if the wake-up came after its data was read. */
    return has_blocking_candidate(uring) ? ask_candidates(uring) : uring->candidate_count;
}

static struct pollfd get_found(struct backend *backend, int index)
{
    const struct uring *uring = (const struct uring *)backend;
    const struct pollfd *candidates = uring->candidates.rows;
    const struct descriptor *descriptor = descriptor_of(uring, candidates[index].fd);
    struct pollfd found = {candidates[index].fd, descriptor->events, descriptor->ready};
    if (descriptor->doubtful && poll(&found, 1, 0) < 0)
        found.revents = 0;
    return found;
}

static void close_backend(struct backend *backend, bool inherited)
{
    struct uring *uring = (struct uring *)backend;
    /* Closing the ring would cancel the polls too, but lets go of their files only later. */
    for (int fd = 0; fd < uring->descriptors.size && !inherited; fd++)
        unwatch(backend, fd);
    io_uring_queue_exit(&uring->ring);
    free(uring->descriptors.rows);
    free(uring->candidates.rows);
    free(uring);
}

static int set_up(struct io_uring *ring, unsigned flags)
{
    struct io_uring_params parameters = {.cq_entries = COMPLETIONS,
                                         .flags = IORING_SETUP_CQSIZE | flags};
    return io_uring_queue_init_params(SUBMISSIONS, ring, &parameters);
}

/* A seccomp filter may allow io_uring_setup and refuse io_uring_enter. */
static int try_out(struct io_uring *ring)
{
    if ((ring->features & NEEDED_FEATURES) != NEEDED_FEATURES)
        return -ENOSYS;
    struct io_uring_sqe *entry = io_uring_get_sqe(ring);
    io_uring_prep_nop(entry);
    entry->user_data = NO_TAG;
    return submit(ring);
}

/* liburing has no call that gives a ring another descriptor. */
static int own_ring_fd(struct io_uring *ring)
{
    ring->ring_fd = dq_own_fd(ring->ring_fd);
#ifdef IORING_ENTER_REGISTERED_RING /* From 2.2, it keeps the number twice. */
    ring->enter_ring_fd = ring->ring_fd;
#endif
    return ring->ring_fd < 0 ? ring->ring_fd : 0;
}

static int open_ring(struct io_uring *ring)
{
    int error = set_up(ring, NO_INTERRUPTS);
    if (error == -EINVAL)
        error = set_up(ring, 0);
    if (error < 0)
        return error;
    error = own_ring_fd(ring);
    if (error == 0)
        error = try_out(ring);
    if (error < 0)
        io_uring_queue_exit(ring);
    return error;
}

int dq_uring_open(struct backend **backend)
{
    struct uring *uring = malloc(sizeof(*uring));
    if (!uring)
        return -ENOMEM;
    *uring = (struct uring){
        .base = {DELAYQ_BACKEND_URING, watch, unwatch, wait_for_events, get_found, close_backend,
                 .found_in_order = false},
    };
    int error = open_ring(&uring->ring);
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
