/*
 * The loop's io_uring backend. A one-shot poll, submitted again on the turn after it completes,
 * acts as a level-triggered watch. So each watch has either one poll under way or one hint.
 */
#include "../platform.h"

#include "backend.h"
#include "table.h"

#if DELAYQ_URING
#include <liburing.h>
#include <stdlib.h>

#define RING_ENTRIES 256
/* Completions are never dropped, waits take a timeout, and, as of Linux 5.13, polls can repeat. */
#define NEEDED_FEATURES (IORING_FEAT_NODROP | IORING_FEAT_EXT_ARG | IORING_FEAT_RSRC_TAGS)

struct poll {
    watch_tag tag; /* 0 if the descriptor is not watched. */
    uint32_t events;
    uint32_t seen; /* What the poll under way has reported so far. */
};

struct uring {
    struct backend base;
    struct io_uring ring;
    struct table polls; /* By descriptor. */
    struct table hints; /* With room for every watch at once. */
    int hint_count;
};

/* NULL if the watch has ended. */
static struct poll *poll_of(const struct uring *uring, watch_tag tag)
{
    struct poll *polls = uring->polls.rows;
    return tag != 0 && polls[dq_tag_fd(tag)].tag == tag ? &polls[dq_tag_fd(tag)] : NULL;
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

static int queue_poll(struct io_uring *ring, watch_tag tag, uint32_t events, bool multishot)
{
    struct io_uring_sqe *entry;
    int error = get_entry(ring, &entry);
    if (error < 0)
        return error;
    if (multishot)
        io_uring_prep_poll_multishot(entry, dq_tag_fd(tag), events);
    else
        io_uring_prep_poll_add(entry, dq_tag_fd(tag), events);
    entry->user_data = tag;
    return 0;
}

/*
 * A poll keeps its file open, even past close. Once cancelled it completes as usual, so a watch
 * that still exists is polled again, for whatever events it has by then.
 */
static int cancel_poll(struct io_uring *ring, watch_tag tag)
{
    struct io_uring_sqe *entry;
    int error = get_entry(ring, &entry);
    if (error < 0)
        return error;
    /*
     * Not POLL_REMOVE, which gives up if the poll is just being woken. By hand, as liburing 2.1's
     * helpers take tags as pointers, which may be too narrow.
     */
    io_uring_prep_rw(IORING_OP_ASYNC_CANCEL, entry, -1, NULL, 0, 0);
    entry->addr = tag;
    entry->user_data = 0;
    /* If this fails the entry stays queued, and goes in with the next wait. */
    io_uring_submit(ring);
    return 0;
}

static int add_watch(struct backend *backend, watch_tag tag, uint32_t events)
{
    struct uring *uring = (struct uring *)backend;
    int fd = dq_tag_fd(tag);
    int error = dq_table_make_room(&uring->polls, fd, sizeof(struct poll));
    if (error == 0)
        error = dq_table_make_room(&uring->hints, fd, sizeof(struct hint));
    if (error == 0)
        error = queue_poll(&uring->ring, tag, events, false);
    if (error < 0)
        return error;
    struct poll *polls = uring->polls.rows;
    polls[fd] = (struct poll){.tag = tag, .events = events};
    return 0;
}

static int change_watch(struct backend *backend, watch_tag tag, uint32_t events)
{
    struct uring *uring = (struct uring *)backend;
    int error = cancel_poll(&uring->ring, tag);
    if (error == 0)
        *poll_of(uring, tag) = (struct poll){.tag = tag, .events = events};
    return error;
}

static int remove_watch(struct backend *backend, watch_tag tag)
{
    struct uring *uring = (struct uring *)backend;
    int error = cancel_poll(&uring->ring, tag);
    if (error == 0)
        poll_of(uring, tag)->tag = 0;
    return error;
}

/* Turns a completion into a hint. Returns the poll's own error, if it had one. */
static int complete(struct uring *uring, const struct io_uring_cqe *completion)
{
    struct poll *poll = poll_of(uring, completion->user_data);
    if (!poll)
        return 0;
    if (completion->res > 0)
        poll->seen = (uint32_t)completion->res;
    /* A multishot poll that sees a wanted event has done its job: see poll_again. */
    if (completion->flags & IORING_CQE_F_MORE)
        return poll->seen & dq_with_errors(poll->events) ? cancel_poll(&uring->ring, poll->tag) : 0;
    struct hint *hints = uring->hints.rows;
    hints[uring->hint_count++] = (struct hint){poll->tag, poll->seen};
    poll->seen = 0;
    /* The kernel also cancels the polls of a thread that exits. */
    return completion->res < 0 && completion->res != -ECANCELED ? completion->res : 0;
}

/* Peeking also fetches the completions that overflowed the ring. */
static int reap(struct uring *uring)
{
    struct io_uring_cqe *completion;
    while (io_uring_peek_cqe(&uring->ring, &completion) == 0) {
        int error = complete(uring, completion);
        /* A multishot poll will not repeat its news, so that is kept until it can be acted on. */
        if (error == 0 || !(completion->flags & IORING_CQE_F_MORE))
            io_uring_cqe_seen(&uring->ring, completion);
        if (error < 0)
            return error;
    }
    return 0;
}

/*
 * The kernel reports POLLRDHUP unasked, so a one-shot poll for POLLOUT on a full, half-closed
 * socket would complete at once on every turn. A multishot poll waits for a change instead.
 */
static int poll_again(struct uring *uring)
{
    const struct hint *hints = uring->hints.rows;
    for (; uring->hint_count > 0; uring->hint_count--) {
        struct hint hint = hints[uring->hint_count - 1];
        uint32_t events = poll_of(uring, hint.tag)->events;
        int error = queue_poll(&uring->ring, hint.tag, events, hint.events == POLLRDHUP);
        if (error < 0)
            return error;
    }
    return 0;
}

/* What is left is at most one hint for each descriptor, which is what the array has room for. */
static void drop_ended_hints(struct uring *uring)
{
    struct hint *hints = uring->hints.rows;
    int kept = 0;
    for (int i = 0; i < uring->hint_count; i++)
        if (poll_of(uring, hints[i].tag))
            hints[kept++] = hints[i];
    uring->hint_count = kept;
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

static int wait_for_hints(struct backend *backend, int64_t timeout)
{
    struct uring *uring = (struct uring *)backend;
    drop_ended_hints(uring);
    /* What completed since the last wait may no longer be true, so it is only asked again. */
    int result = reap(uring);
    if (result >= 0)
        result = poll_again(uring);
    if (result >= 0)
        result = submit_and_wait(&uring->ring, timeout);
    /* EBUSY asks for completions to be reaped. Entries that were not submitted stay queued. */
    if (result < 0 && result != -ETIME && result != -EINTR && result != -EBUSY)
        return result;
    bool woken = io_uring_cq_ready(&uring->ring) > 0;
    result = reap(uring);
    if (result < 0)
        return result;
    return uring->hint_count == 0 && !woken ? -ETIMEDOUT : uring->hint_count;
}

static struct hint get_hint(const struct backend *backend, int index)
{
    const struct hint *hints = ((const struct uring *)backend)->hints.rows;
    return hints[index];
}

static void close_backend(struct backend *backend, bool inherited)
{
    struct uring *uring = (struct uring *)backend;
    const struct poll *polls = uring->polls.rows;
    /* A closed ring lets go of files only later. */
    for (int fd = 0; fd < uring->polls.size && !inherited; fd++)
        if (polls[fd].tag != 0)
            cancel_poll(&uring->ring, polls[fd].tag);
    io_uring_queue_exit(&uring->ring);
    free(uring->polls.rows);
    free(uring->hints.rows);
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
    int error = io_uring_queue_init(RING_ENTRIES, &uring->ring, 0);
    if (error == 0 && (uring->ring.features & NEEDED_FEATURES) != NEEDED_FEATURES) {
        io_uring_queue_exit(&uring->ring);
        error = -ENOSYS;
    }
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
