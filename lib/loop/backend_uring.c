/*
 * The loop's io_uring backend. A one-shot poll, submitted again on the turn after it completes,
 * acts as a level-triggered watch. So each watch has either one poll under way or one hint.
 */
#include "../platform.h"

#include "backend.h"

#if DELAYQ_URING
#include <liburing.h>
#include <stdlib.h>

#define RING_ENTRIES 256
/* Completions are never dropped, waits take a timeout, and, as of Linux 5.13, polls can repeat. */
#define NEEDED_FEATURES (IORING_FEAT_NODROP | IORING_FEAT_EXT_ARG | IORING_FEAT_RSRC_TAGS)

struct uring_backend {
    struct backend base;
    struct io_uring ring;
};

static struct io_uring *ring_of(struct backend *backend)
{
    return &((struct uring_backend *)backend)->ring;
}

static int get_entry(struct io_uring *ring, struct io_uring_sqe **entry)
{
    *entry = io_uring_get_sqe(ring);
    if (*entry)
        return 0;
    int submitted = io_uring_submit(ring);
    if (submitted < 0)
        return submitted;
    *entry = io_uring_get_sqe(ring);
    return *entry ? 0 : -EAGAIN;
}

static int queue_poll(struct io_uring *ring, const struct watch *watch, bool multishot)
{
    struct io_uring_sqe *entry;
    int error = get_entry(ring, &entry);
    if (error < 0)
        return error;
    if (multishot)
        io_uring_prep_poll_multishot(entry, watch->polled_fd, watch->events);
    else
        io_uring_prep_poll_add(entry, watch->polled_fd, watch->events);
    entry->user_data = watch->tag;
    return 0;
}

static int add_watch(struct backend *backend, struct watch *watch)
{
    return queue_poll(ring_of(backend), watch, false);
}

/*
 * A poll keeps its file open, even past close. Once cancelled it completes as usual, so a watch
 * that still exists is polled again, for whatever events it has by then.
 */
static int cancel_poll(struct backend *backend, const struct watch *watch)
{
    struct io_uring_sqe *entry;
    int error = get_entry(ring_of(backend), &entry);
    if (error < 0)
        return error;
    /*
     * Not POLL_REMOVE, which gives up if the poll is just being woken. By hand, as liburing 2.1's
     * helpers take tags as pointers, which may be too narrow.
     */
    io_uring_prep_rw(IORING_OP_ASYNC_CANCEL, entry, -1, NULL, 0, 0);
    entry->addr = watch->tag;
    entry->user_data = 0;
    /* If this fails the entry stays queued, and goes in with the next wait. */
    io_uring_submit(ring_of(backend));
    return 0;
}

/* Turns a completion into a hint. Returns the poll's own error, if it had one. */
static int complete(struct backend *backend, struct watches *watches,
                    const struct io_uring_cqe *completion)
{
    struct watch *watch = dq_watch_of_tag(watches, completion->user_data);
    if (!watch)
        return 0;
    if (completion->res > 0)
        watch->seen = (uint32_t)completion->res;
    /* A multishot poll that sees a wanted event has done its job: see poll_again. */
    if (completion->flags & IORING_CQE_F_MORE)
        return dq_watch_filter(watch, watch->seen) ? cancel_poll(backend, watch) : 0;
    watches->hints[watches->hint_count++] = (struct epoll_event){watch->seen, {.u64 = watch->tag}};
    watch->seen = 0;
    /* The kernel also cancels the polls of a thread that exits. */
    return completion->res < 0 && completion->res != -ECANCELED ? completion->res : 0;
}

/* Returns how many completions it saw. Peeking also fetches those that overflowed the ring. */
static int reap(struct backend *backend, struct watches *watches)
{
    struct io_uring_cqe *completion;
    int count = 0;
    for (; io_uring_peek_cqe(ring_of(backend), &completion) == 0; count++) {
        int error = complete(backend, watches, completion);
        /* A multishot poll will not repeat its news, so that is kept until it can be acted on. */
        if (error == 0 || !(completion->flags & IORING_CQE_F_MORE))
            io_uring_cqe_seen(ring_of(backend), completion);
        if (error < 0)
            return error;
    }
    return count;
}

/*
 * The kernel reports POLLRDHUP unasked, so a one-shot poll for POLLOUT on a full, half-closed
 * socket would complete at once on every turn. A multishot poll waits for a change instead.
 */
static int poll_again(struct io_uring *ring, struct watches *watches)
{
    for (; watches->hint_count > 0; watches->hint_count--) {
        const struct epoll_event *hint = &watches->hints[watches->hint_count - 1];
        const struct watch *watch = dq_watch_of_tag(watches, hint->data.u64);
        int error = queue_poll(ring, watch, hint->events == POLLRDHUP);
        if (error < 0)
            return error;
    }
    return 0;
}

/* What is left is at most one hint for each descriptor, which is what the array has room for. */
static void drop_ended_hints(struct watches *watches)
{
    int kept = 0;
    for (int i = 0; i < watches->hint_count; i++)
        if (dq_watch_of_tag(watches, watches->hints[i].data.u64))
            watches->hints[kept++] = watches->hints[i];
    watches->hint_count = kept;
}

static int submit_and_wait(struct io_uring *ring, int64_t timeout)
{
    if (timeout == 0 || timeout == DELAYQ_NEVER)
        return io_uring_submit_and_wait(ring, timeout != 0);
    /* Two calls, as liburing 2.1 has none for both. Never sleep with a poll left unsubmitted. */
    int submitted = io_uring_submit(ring);
    if (submitted < 0 || io_uring_sq_ready(ring) > 0)
        return submitted;
    struct __kernel_timespec span = {timeout / DELAYQ_SEC(1), timeout % DELAYQ_SEC(1)};
    struct io_uring_cqe *first;
    return io_uring_wait_cqe_timeout(ring, &first, &span);
}

static int wait_for_hints(struct backend *backend, struct watches *watches, int64_t timeout)
{
    drop_ended_hints(watches);
    /* What completed since the last wait may no longer be true, so it is only asked again. */
    int result = reap(backend, watches);
    if (result >= 0)
        result = poll_again(ring_of(backend), watches);
    if (result >= 0)
        result = submit_and_wait(ring_of(backend), timeout);
    /* EBUSY asks for completions to be reaped. Entries that were not submitted stay queued. */
    if (result < 0 && result != -ETIME && result != -EINTR && result != -EBUSY)
        return result;
    return reap(backend, watches);
}

static void close_backend(struct backend *backend, const struct watches *watches)
{
    /* A closed ring lets go of files only later. */
    if (!dq_is_inherited(backend))
        for (int fd = 0; fd < watches->size; fd++)
            if (dq_watch_of_fd(watches, fd))
                cancel_poll(backend, &watches->by_fd[fd]);
    io_uring_queue_exit(ring_of(backend));
    free(backend);
}

int dq_uring_open(struct backend **backend)
{
    struct uring_backend *made = malloc(sizeof(*made));
    if (!made)
        return -ENOMEM;
    int error = io_uring_queue_init(RING_ENTRIES, &made->ring, 0);
    if (error == 0 && (made->ring.features & NEEDED_FEATURES) != NEEDED_FEATURES) {
        io_uring_queue_exit(&made->ring);
        error = -ENOSYS;
    }
    if (error < 0) {
        free(made);
        return error;
    }
    made->base = (struct backend){
        .kind = DELAYQ_BACKEND_URING,
        .creator = getpid(),
        .add = add_watch,
        .change = cancel_poll,
        .remove = cancel_poll,
        .wait = wait_for_hints,
        .close = close_backend,
    };
    *backend = &made->base;
    return 0;
}

#else

int dq_uring_open(struct backend **backend)
{
    (void)backend;
    return -ENOSYS;
}

#endif
