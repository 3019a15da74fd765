/*
 * delayq: a queue whose items can be taken only once their deadline has come.
 *
 * An item is a pointer and a deadline. It is "pending" until it is delivered or removed, and "due"
 * once its deadline has come. Items leave in deadline order, equal deadlines in the order they were
 * set, never early and exactly once. The earliest pending item is the "head".
 *
 * Times are nanoseconds on the queue's clock, and their sums saturate. A function that fails
 * returns a negative errno value and changes nothing, except as delayq_cancel says. A NULL queue or
 * another invalid argument gives -EINVAL. Every function but delayq_destroy is thread-safe; none is
 * async-signal-safe.
 *
 * A queue works in a child of fork, unless it had a descriptor or another thread had it locked.
 * Then it gives -ECHILD, as does one with DELAYQ_PRIO_INHERIT that the caller had locked. Nothing
 * that a child does touches its parent's queue.
 *
 * The ten core calls come first. For a timer inside an object, see <delayq/timer.h>.
 */
#ifndef DELAYQ_H
#define DELAYQ_H

#include "delayq/saturate.h"

#include <errno.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#define DELAYQ_VERSION_MAJOR 1
#define DELAYQ_VERSION_MINOR 3
#define DELAYQ_VERSION_PATCH 0

/* `n` units in nanoseconds, as an int64_t that saturates. `n` is of any arithmetic type. */
#define DELAYQ_US(n) DELAYQ_TIMES_(n, INT64_C(1000))
#define DELAYQ_MS(n) DELAYQ_TIMES_(n, INT64_C(1000000))
#define DELAYQ_SEC(n) DELAYQ_TIMES_(n, INT64_C(1000000000))

/* As a delay or deadline: keep the item but never deliver it. As a timeout: wait without limit. */
#define DELAYQ_NEVER INT64_MAX

typedef struct delayq delayq;
struct delayq_options;

/*
 * Names one pending or held item. 0, and the id of an item that has left the queue, give -ENOENT.
 * So does another queue's id, but for a chance of under one in a billion. No two of any 2^32
 * consecutive offers to one queue share an id.
 */
typedef uint64_t delayq_id;

struct delayq_item {
    void *data;
    delayq_id id;
    int64_t deadline;
};

/* It may destroy the queue, be cancelled or throw, but must not leave by longjmp. */
typedef void delayq_item_fn(const struct delayq_item *item, void *arg);

/* The core calls */

/* `options` may be NULL. Fails with -ENOMEM, or -ENOTSUP if the kernel cannot inherit priority. */
int delayq_create(delayq **queue, const struct delayq_options *options);

/*
 * Adds an item due after `delay`; a time in the past is due at once. `id` may be NULL. It is stored
 * before any thread can take the item, so it may point into `data`. Fails with -ENOMEM, -ENOSPC
 * (full) or -ESHUTDOWN.
 */
int delayq_offer(delayq *queue, int64_t delay, void *data, delayq_id *id);

/* Moves a pending item, due or not; it keeps its id. Fails with -ENOENT or -ESHUTDOWN. */
int delayq_reschedule(delayq *queue, delayq_id id, int64_t delay);

/*
 * Takes a pending item out, due or not; `item` may be NULL. Of a removal and a delivery that race,
 * exactly one gets the item, and with it the data. A removal that loses gives -ENOENT.
 */
int delayq_remove(delayq *queue, delayq_id id, struct delayq_item *item);

/*
 * Blocks until an item is due and returns 0. Which of several takers gets it is unspecified.
 * Fails with -ESHUTDOWN. A cancellation point; a cancelled take has taken nothing.
 */
int delayq_take(delayq *queue, struct delayq_item *item);

/*
 * For an event loop. Returns the queue's timerfd: made on the first call, non-blocking,
 * close-on-exec and owned by the queue. It is readable while an item is due (from up to `slack`
 * later), and for good once the queue is finished. There is no need to read it. Fails as
 * timerfd_create does.
 *
 * If the head keeps moving, it turns lazy until it fires, as delayq_fd(3) says: to save system
 * calls, it may become readable before an item is due. Any call that consumes items or looks at
 * them then leaves it quiet.
 */
int delayq_fd(delayq *queue);

/*
 * Call it once each time that the descriptor is readable. It passes up to `max` due items to
 * `on_due`, one at a time and with no lock held, and returns how many, which may be 0. It then
 * re-arms the descriptor, which reports what is left even to an edge-triggered watcher.
 *
 * An item that a callback removes is never passed. It stops at an item that fell due, or was
 * offered or moved, after the call began, so it always ends, and a short count does not mean that
 * nothing is due. It also stops after a callback that destroys the queue, or returns inside
 * delayq_lock. A callback may dispatch too, as a nested loop does. Fails with -ESHUTDOWN, and with
 * -EDEADLK inside delayq_lock.
 */
int delayq_dispatch(delayq *queue, size_t max, delayq_item_fn *on_due, void *arg);

/*
 * Refuses further offers and reschedules, consumers' retries among them. Pending items are still
 * delivered. Once none is left, or only items at DELAYQ_NEVER, the queue is finished: consumers
 * get -ESHUTDOWN. To stop at once, follow it with delayq_clear.
 */
void delayq_close(delayq *queue);

/*
 * Removes every item and returns how many. Each is passed to `release`, unless that is NULL, in the
 * order of delivery and under the rules of delayq_foreach. One that `release` itself removes is not
 * passed or counted.
 */
size_t delayq_clear(delayq *queue, delayq_item_fn *release, void *arg);

/*
 * Frees the queue, but not its items' data, and closes its descriptor; NULL is ignored. First join
 * every other thread that uses the queue, and stop watching the descriptor.
 */
void delayq_destroy(delayq *queue);

/* Options */

enum delayq_clock {
    DELAYQ_CLOCK_MONOTONIC,
    DELAYQ_CLOCK_BOOTTIME, /* Counts time spent in suspend. */
    DELAYQ_CLOCK_REALTIME, /* The wall clock: setting it changes the time left. */
    DELAYQ_CLOCK_MANUAL,   /* Starts at 0 and moves only by delayq_advance: for tests. */
};

enum delayq_flags {
    /*
     * Skip locking, for a queue that one thread uses, or several under one lock of the caller's.
     * A call that would block fails with -EDEADLK.
     */
    DELAYQ_SINGLE_THREAD = 1 << 0,
    /* The descriptor is lazy from the start, and always: see delayq_fd. */
    DELAYQ_LAZY_REARM = 1 << 1,
    /* A delivered item stays in the queue until its hold ends: see "Held items". */
    DELAYQ_HOLD = 1 << 2,
    /* For real-time threads: the lock's holder runs at the priority of those that wait for it. */
    DELAYQ_PRIO_INHERIT = 1 << 3,
};

/* All zero means the defaults. */
struct delayq_options {
    uint32_t flags;       /* enum delayq_flags */
    uint32_t clock;       /* enum delayq_clock */
    uint64_t capacity;    /* Most items, pending and held; 0 means the limit, 2^28. */
    int64_t slack;        /* Round wake-ups up to a multiple of this, so that they coalesce. */
    int64_t spin;         /* A blocked take busy-waits this last stretch before a deadline. */
    uint64_t reserved[8]; /* Must be zero. */
};

/* More ways to add and move items */

/* As delayq_offer and delayq_reschedule, with a time on the queue's clock in place of a delay. */
int delayq_offer_at(delayq *queue, int64_t deadline, void *data, delayq_id *id);
int delayq_reschedule_at(delayq *queue, delayq_id id, int64_t deadline);

/* As delayq_reschedule, but only ever moves an item earlier. Returns 0 whether or not it moved. */
int delayq_hasten(delayq *queue, delayq_id id, int64_t delay);
int delayq_hasten_at(delayq *queue, delayq_id id, int64_t deadline);

/*
 * Offers a delivered item again, under a new id, at the first of deadline + period, deadline +
 * 2 * period, ... that is still to come; `period` > 0. Call it once the item is handled, and ticks
 * neither drift, overlap nor pile up. Returns how many it skipped. Fails as delayq_offer does, or
 * with -EEXIST if the item is still pending. A held item keeps its id: see "Held items".
 */
int64_t delayq_repeat(delayq *queue, const struct delayq_item *item, int64_t period, delayq_id *id);

/* Batches, and waits with a limit */

/* Stops waits from another thread. Zero it before use; reset it only while no call uses it. */
struct delayq_token {
    int raised;
};

/*
 * As delayq_take, but takes up to `max` due items and returns how many. `timeout` (0 or more)
 * runs on CLOCK_MONOTONIC, whatever the queue's clock. `token` may be NULL. In order of
 * precedence: -EINTR (by `token`, never by a signal), items, -ESHUTDOWN, -ETIMEDOUT, and -EDEADLK
 * (it would block inside delayq_lock or in a DELAYQ_SINGLE_THREAD queue).
 */
int delayq_take_many(delayq *queue, struct delayq_item *items, size_t max, int64_t timeout,
                     struct delayq_token *token);

/*
 * Takes up to `max` due items without blocking, all at once, and returns how many, which may be 0.
 * It re-arms the descriptor as delayq_dispatch does. Fails with -ESHUTDOWN.
 */
int delayq_poll(delayq *queue, struct delayq_item *items, size_t max);

/*
 * For a loop that takes a timeout and no descriptor: the argument for poll(2). It is rounded up,
 * and at most INT_MAX. It is -1 if nothing can fall due, and 0 if a dispatch would have an item or
 * an error to give. Another thread's offer does not end the caller's wait: for that, use delayq_fd.
 */
int delayq_timeout_ms(delayq *queue);

/*
 * As delayq_offer, but a full queue makes it wait for room. Puts get room in the order that they
 * came, though an offer may take it first. `delay` counts from the call. `timeout`, `token`,
 * -EINTR, -ETIMEDOUT, -EDEADLK and cancellation are as in delayq_take_many. delayq_close ends the
 * wait with -ESHUTDOWN.
 */
int delayq_put(delayq *queue, int64_t delay, void *data, delayq_id *id, int64_t timeout,
               struct delayq_token *token);
int delayq_put_at(delayq *queue, int64_t deadline, void *data, delayq_id *id, int64_t timeout,
                  struct delayq_token *token);

/* Ends every current and later wait on `queue` that uses `token`. */
void delayq_interrupt(delayq *queue, struct delayq_token *token);

/* Held items. The rules for using them, and for freeing their data, are in delayq_done(3). */

/*
 * In a DELAYQ_HOLD queue, a delivered item is held until one call ends the hold: delayq_finish,
 * delayq_retry or delayq_done. It keeps its id, counts towards `capacity` and delayq_reserve, and
 * is not delivered again meanwhile. For each item, exactly one of delayq_finish, delayq_done,
 * delayq_cancel and delayq_remove returns 0, unless delayq_clear takes it while it is pending.
 *
 * On a held item:
 * - Any thread may set its next deadline, for when it is pending again.
 *   delayq_reschedule always sets it, delayq_hasten if there is none or a later one, and
 *   delayq_repeat if there is none. They fail with -ENOENT after delayq_cancel, else with
 *   -ESHUTDOWN if the queue is closed, else with -ENOENT after delayq_clear. With DELAYQ_HOLD,
 *   delayq_repeat fails with -ENOENT on an item that is not held.
 * - delayq_remove fails with -EBUSY.
 * - delayq_get returns its state, and gives its next deadline, or else DELAYQ_NEVER.
 * - delayq_clear cancels it without waiting, and neither passes nor counts it.
 * - delayq_size, delayq_peek and delayq_foreach do not see it.
 * - It keeps a closed queue from being finished only if it has a next deadline before DELAYQ_NEVER.
 */
enum delayq_state {
    DELAYQ_PENDING,
    DELAYQ_HELD,
    DELAYQ_HELD_AGAIN, /* It has a next deadline. */
    DELAYQ_HELD_CANCELLED,
};

/*
 * Any thread may end a hold: by delayq_finish (never again), delayq_retry (again), or delayq_done
 * (again only if someone asked). What other threads asked meanwhile acts as if it came just after.
 *
 *   Meanwhile                    delayq_finish             delayq_retry
 *   nothing                      0                         0, due after `delay`
 *   a reschedule or a repeat     0                         0, due at that time
 *   only hastens                 0                         0, due at the earliest of the times
 *   a cancel that still waits    0; it gives -ENOENT       0; it gives 0, and has the data
 *   any other cancel             0                         -ECANCELED
 *   else, a close                0                         -ESHUTDOWN
 *   else, a clear                0                         -ECANCELED
 *
 * The last four rows come first, and a repeat counts only if it set the time. After a finish that
 * returns 0 the data is the caller's, and after a retry that returns 0 it is not. A retry that
 * fails leaves the item held. All three fail with -ENOENT if `id` is not held. So a whole worker
 * is:
 *
 *     if (run_job(item.data) || delayq_retry(queue, item.id, delay) < 0) {
 *         record_outcome(item.data);
 *         delayq_finish(queue, item.id);
 *         free_job(item.data);
 *     }
 */
int delayq_finish(delayq *queue, delayq_id id);
int delayq_retry(delayq *queue, delayq_id id, int64_t delay);

/*
 * Returns 0 if the item has left the queue with this call, and 1 if it is pending again or a
 * waiting delayq_cancel has it.
 */
int delayq_done(delayq *queue, delayq_id id);

/*
 * Makes sure that an item is never delivered again, and if it is held, waits for the hold to end.
 * `item` and `token` may be NULL. Not a cancellation point.
 *   0             This call took it out, and no consumer has it.
 *   -ENOENT       Another call took it out, and no consumer has it.
 *   -EINPROGRESS  `timeout` or `token` ended the wait. It is still held, and stays cancelled.
 *   -EDEADLK      Waiting would hang, so nothing has changed. The caller is inside delayq_lock, or
 *                 the queue is DELAYQ_SINGLE_THREAD. Or there is no timeout, and the item's
 *                 callback is the caller or is itself waiting for the caller.
 *   -EINVAL       The queue lacks DELAYQ_HOLD.
 */
int delayq_cancel(delayq *queue, delayq_id id, struct delayq_item *item, int64_t timeout,
                  struct delayq_token *token);

/*
 * Waits until no item is held, and none is pending that falls due by `deadline`. With DELAYQ_NEVER
 * it waits for every job to end, retries included, but not for one that is kept at DELAYQ_NEVER.
 * With delayq_now after delayq_advance, a test waits for its workers. `timeout`, `token`, -EINTR,
 * -ETIMEDOUT, -EDEADLK and cancellation are as in delayq_take_many; a callback that would wait for
 * itself gets -EDEADLK. -EINVAL in a queue that does not hold its items.
 */
int delayq_flush(delayq *queue, int64_t deadline, int64_t timeout, struct delayq_token *token);

/* Looking */

/*
 * Copies the head, or the item named, due or not. delayq_get returns an enum delayq_state, which is
 * 0 for a pending item. Both fail with -ENOENT.
 */
int delayq_peek(delayq *queue, struct delayq_item *item);
int delayq_get(delayq *queue, delayq_id id, struct delayq_item *item);

size_t delayq_size(delayq *queue);

/*
 * Calls `visit` once on each pending item, in no set order, as if inside delayq_lock. It may
 * remove or reschedule items; its offers fail with -EBUSY.
 */
void delayq_foreach(delayq *queue, delayq_item_fn *visit, void *arg);

/*
 * Calls `visit` once on each held item, cancelled ones too, under the rules of delayq_foreach.
 * The item's `deadline` is the time at which it was delivered. Its cost follows the number of held
 * items, not the number pending.
 */
void delayq_foreach_held(delayq *queue, delayq_item_fn *visit, void *arg);

struct delayq_stats {
    uint64_t offered; /* delivered + removed + pending. Counts a held item again if requeued. */
    uint64_t delivered;
    uint64_t removed;
    uint64_t pending;
    uint64_t waiting; /* Threads blocked in a take now. */
    uint64_t wakeups; /* Times that a blocked thread woke. */
    uint64_t rearms;  /* timerfd_settime calls. */
    uint64_t bytes;   /* Memory in use or reserved. */
    uint64_t held;
    uint64_t peak;           /* Most items at once. */
    uint64_t full;           /* Offers and puts that found no room. */
    uint64_t overdue;        /* How far the earliest item is past its deadline now. */
    uint64_t lock_wait;      /* Total time that threads have slept waiting for the lock. */
    uint64_t overslept;      /* Total time by which blocked takers resumed later than they asked. */
    uint64_t longest_held;   /* Time since the delivery of the item that has been held longest. */
    uint64_t total_lateness; /* The sum of the times that delayq_get_lateness counts. It wraps. */
};

void delayq_get_stats(delayq *queue, struct delayq_stats *stats);

#define DELAYQ_LATENESS_BUCKETS 16

/*
 * Counts the deliveries so far by their time past the deadline. Bucket i has those under 4^i
 * microseconds that no earlier bucket has, and the last has the rest. In a backlog, where not
 * every delivery reads the precise clock, a time may be low by up to a kernel tick.
 */
void delayq_get_lateness(delayq *queue, uint64_t counts[DELAYQ_LATENESS_BUCKETS]);

/* Locking */

/*
 * Makes one thread's calls between the two an atomic step: the descriptor is re-armed, and takers
 * are woken, only at its end. It is a mutex, and may guard your own data too. The pair nests. A
 * call that would block inside it fails with -EDEADLK, and no call inside it is a cancellation
 * point. No call sleeps but to wait for this lock, or for what its caller asked.
 */
void delayq_lock(delayq *queue);
void delayq_unlock(delayq *queue);

/* Memory. It goes back to the system by itself as items leave. */

/*
 * Makes room, so that no call allocates while at most `count` items are pending or held. Fails with
 * -ENOMEM, or -ENOSPC beyond the capacity.
 */
int delayq_reserve(delayq *queue, size_t count);

/*
 * Gives back at once all the pages that hold no item, reserved room and address space too. Ids,
 * live or stale, are unaffected.
 */
void delayq_trim(delayq *queue);

/* Time */

int64_t delayq_now(delayq *queue);

/*
 * `count` units in nanoseconds, as in delayq_duration(minutes, DELAYQ_SEC(60)). It rounds to the
 * nearest, and saturates. NaN gives DELAYQ_NEVER.
 */
int64_t delayq_duration(double count, int64_t unit);

/* Moves a DELAYQ_CLOCK_MANUAL clock forward, waking takers and the descriptor as time would. */
int delayq_advance(delayq *queue, int64_t elapsed);

/* "MAJOR.MINOR.PATCH" of the library in use. */
const char *delayq_version(void);

#ifdef __cplusplus
}
#endif

#endif
