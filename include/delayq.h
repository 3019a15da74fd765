/*
 * delayq: a queue whose items can be taken only once their deadline has come.
 *
 * Items leave in deadline order, equal deadlines in the order they were set, never early and
 * exactly once. Consume them by blocking (delayq_take), by watching a descriptor (delayq_fd,
 * delayq_poll), or both at once.
 *
 * Delays and deadlines are nanoseconds on the queue's clock, and their sums saturate. A function
 * that can fail returns a negative errno value and changes nothing; a NULL queue or another
 * invalid argument gives -EINVAL. Every function but delayq_destroy is thread-safe; none is
 * async-signal-safe. A child of fork must not use an inherited queue, except to destroy it.
 */
#ifndef DELAYQ_H
#define DELAYQ_H

#include <errno.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#define DELAYQ_VERSION_MAJOR 1
#define DELAYQ_VERSION_MINOR 1
#define DELAYQ_VERSION_PATCH 0

/* Plain products: the result must fit in int64_t, which holds 292 years. */
/* clang-format off */
#define DELAYQ_US(n) ((n) * INT64_C(1000))
#define DELAYQ_MS(n) ((n) * INT64_C(1000000))
#define DELAYQ_SEC(n) ((n) * INT64_C(1000000000))
/* clang-format on */

/* As a delay or deadline: hold the item but never deliver it. As a timeout: wait without limit. */
#define DELAYQ_NEVER INT64_MAX

typedef struct delayq delayq;

/*
 * Names one pending item. 0, and the id of an item that has left the queue, give -ENOENT. No two
 * of any 2^32 consecutive offers to one queue share an id.
 */
typedef uint64_t delayq_id;

struct delayq_item {
    void *data;
    delayq_id id;
    int64_t deadline;
};

/* Must return normally: no longjmp, exception or cancellation. */
typedef void delayq_item_fn(const struct delayq_item *item, void *arg);

/* Life cycle */

/* On BOOTTIME and REALTIME, a blocked take may notice a resume or a step up to a second late. */
enum delayq_clock {
    DELAYQ_CLOCK_MONOTONIC,
    DELAYQ_CLOCK_BOOTTIME, /* Counts time spent in suspend. */
    DELAYQ_CLOCK_REALTIME, /* The wall clock: setting it changes the time left. */
    DELAYQ_CLOCK_MANUAL,   /* Starts at 0 and moves only by delayq_advance: for tests. */
};

enum delayq_flags {
    /*
     * For a queue that only its event loop's thread uses: skip locking, and so thread safety.
     * A take that would block fails with -EDEADLK.
     */
    DELAYQ_SINGLE_THREAD = 1 << 0,
    /*
     * Leave the descriptor armed when the head moves later. This saves a system call each time
     * the head is removed or postponed, for the price of an occasional empty delayq_poll. A head
     * that keeps moving earlier is dealt with at the same price, by arming ahead of it.
     */
    DELAYQ_LAZY_REARM = 1 << 1,
};

/* All zero means the defaults. */
struct delayq_options {
    uint32_t flags;       /* enum delayq_flags */
    uint32_t clock;       /* enum delayq_clock */
    uint64_t capacity;    /* Most pending items; 0 means the limit, 2^28. */
    int64_t slack;        /* Round wake-ups up to a multiple of this, so that they coalesce. */
    int64_t spin;         /* A blocked take busy-waits this last stretch before a deadline. */
    uint64_t reserved[8]; /* Must be zero. */
};

/* `options` may be NULL. Fails with -ENOMEM. */
int delayq_create(delayq **queue, const struct delayq_options *options);

/*
 * Refuses further offers and reschedules, consumers' retries among them. Pending items are still
 * delivered. Once none is left, or only items at DELAYQ_NEVER, the queue is finished: consumers
 * get -ESHUTDOWN. To stop at once, follow it with delayq_clear.
 */
void delayq_close(delayq *queue);

/*
 * Frees the queue and closes its descriptor; NULL is ignored. First join every thread that uses
 * the queue, stop watching the descriptor, and release items' data with delayq_clear.
 */
void delayq_destroy(delayq *queue);

/* Adding and changing items */

/*
 * Adds an item due after `delay`, or at `deadline`; a time in the past is due at once. `id` may
 * be NULL. It is stored before any thread can take the item, so it may point into `data`. Fails
 * with -ENOMEM, -ENOSPC (full) or -ESHUTDOWN.
 */
int delayq_offer(delayq *queue, int64_t delay, void *data, delayq_id *id);
int delayq_offer_at(delayq *queue, int64_t deadline, void *data, delayq_id *id);

/*
 * Offers a delivered item again, under a new id, at the first of deadline + period, deadline +
 * 2 * period, ... that is still to come; `period` > 0. Call it once the item is handled, and ticks
 * neither drift, overlap nor pile up. Returns how many it skipped, or fails as delayq_offer does.
 */
int64_t delayq_repeat(delayq *queue, const struct delayq_item *item, int64_t period, delayq_id *id);

/* Moves a pending item, due or not; it keeps its id. Fails with -ENOENT or -ESHUTDOWN. */
int delayq_reschedule(delayq *queue, delayq_id id, int64_t delay);
int delayq_reschedule_at(delayq *queue, delayq_id id, int64_t deadline);

/*
 * Takes a pending item out, due or not; `item` may be NULL. Of a removal and a delivery that
 * race, exactly one gets the item: after -ENOENT a consumer may still be using its data.
 */
int delayq_remove(delayq *queue, delayq_id id, struct delayq_item *item);

/*
 * Removes every item and returns how many. Each is passed to `release`, unless that is NULL,
 * under the rules of delayq_foreach. One that `release` itself removes is not passed or counted.
 */
size_t delayq_clear(delayq *queue, delayq_item_fn *release, void *arg);

/* Consuming from threads */

/* Stops waits from another thread. Zero it first, and again only while no call is using it. */
struct delayq_token {
    int raised;
};

/*
 * Blocks until an item is due and returns 0. Which of several takers gets it is unspecified.
 * Fails with -ESHUTDOWN. A cancellation point; a cancelled take has taken nothing.
 */
int delayq_take(delayq *queue, struct delayq_item *item);

/*
 * As delayq_take, but takes up to `max` due items and returns how many. `timeout` (0 or more)
 * runs on CLOCK_MONOTONIC, whatever the queue's clock. `token` may be NULL. In order of
 * precedence: -EINTR (by `token`, never by a signal), items, -ESHUTDOWN, -ETIMEDOUT.
 */
int delayq_take_many(delayq *queue, struct delayq_item *items, size_t max, int64_t timeout,
                     struct delayq_token *token);

/* Makes every current and later delayq_take_many on `queue` that uses `token` fail with -EINTR. */
void delayq_interrupt(delayq *queue, struct delayq_token *token);

/* Consuming from an event loop */

/*
 * Returns the queue's timerfd: made on the first call, non-blocking, close-on-exec and owned by
 * the queue. It is readable while an item is due (from up to `slack` later), and for good once
 * the queue is finished. Answer it with delayq_poll, which may find that another thread was first.
 * There is no need to read it. If you do, or watch it edge-triggered or with a multishot poll,
 * call delayq_poll until that returns fewer than `max`. Fails as timerfd_create does.
 */
int delayq_fd(delayq *queue);

/*
 * Takes up to `max` due items without blocking and returns how many. They have all left the
 * queue: if handling one can free another's data, pass 1. On -ESHUTDOWN, stop watching.
 */
int delayq_poll(delayq *queue, struct delayq_item *items, size_t max);

/* Looking */

/* Copies the earliest item, or the one named, due or not. Fails with -ENOENT. */
int delayq_peek(delayq *queue, struct delayq_item *item);
int delayq_get(delayq *queue, delayq_id id, struct delayq_item *item);

size_t delayq_size(delayq *queue);

/*
 * Calls `visit` once on each pending item, in no set order, as if inside delayq_lock. It may
 * remove or reschedule items; its offers fail with -EBUSY.
 */
void delayq_foreach(delayq *queue, delayq_item_fn *visit, void *arg);

struct delayq_stats {
    uint64_t offered;
    uint64_t delivered;
    uint64_t removed;
    uint64_t pending;
    uint64_t waiting; /* Threads blocked in a take now. */
    uint64_t wakeups; /* Times that a blocked thread woke. */
    uint64_t rearms;  /* timerfd_settime calls. */
    uint64_t bytes;   /* Memory held. */
    uint64_t reserved[8];
};

void delayq_get_stats(delayq *queue, struct delayq_stats *stats);

/* Locking */

/*
 * Makes one thread's calls between the two an atomic step, with one re-arm and one wake-up at its
 * end. It is a mutex, and may guard your own data too. The pair nests. A take that would block
 * inside it fails with -EDEADLK, and no take inside it is a cancellation point.
 */
void delayq_lock(delayq *queue);
void delayq_unlock(delayq *queue);

/* Memory */

/*
 * Makes room, so that no call allocates while at most `count` items are pending. Fails with
 * -ENOMEM, or -ENOSPC beyond the capacity.
 */
int delayq_reserve(delayq *queue, size_t count);

/* Gives back what memory it can, reserved room included. Ids, live or stale, are unaffected. */
void delayq_trim(delayq *queue);

/* Time */

int64_t delayq_now(delayq *queue);

/* Moves a DELAYQ_CLOCK_MANUAL clock forward, waking takers and the descriptor as time would. */
int delayq_advance(delayq *queue, int64_t elapsed);

/* "MAJOR.MINOR.PATCH" of the library in use. */
const char *delayq_version(void);

#ifdef __cplusplus
}
#endif

#endif
