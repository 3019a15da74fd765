/* What a queue consists of. Each part is written by the files of the same name, unless it says. */
#ifndef DQ_STATE_H
#define DQ_STATE_H

#include "../store/store.h"
#include "timer.h"
#include "waiters.h"

/* settle.h */
struct settling {
    bool needed;
    /* Settled, open, and with no lock to take. Read before locking, so never written if there is
     * one. */
    bool quiet;
    int64_t new_matters_before;
    int64_t old_matters_until;
    int64_t taker_expected; /* The soonest that one could be late, on CLOCK_MONOTONIC. */
};

/* deliver.h */
struct deliveries {
    bool backlog; /* The last consumer left items behind, and did not see that none is due. */
    uint8_t last_bucket;
    uint64_t lateness[DELAYQ_LATENESS_BUCKETS];
};

/* The sequence tells which items were set since. The time cannot: callers cache it, or it stands
 * still. */
struct moment {
    int64_t time;
    uint64_t sequence;
};

/* descriptor.c: who relies on the timer. */
struct watchers {
    bool exposed; /* The application has called delayq_fd. */
    bool in_turn; /* The queue has one loop, which will dispatch before it sleeps again. */
    unsigned loops;
    struct moment turn_start;
    pthread_t turn_thread;
    struct dispatch *dispatches; /* The calls of delayq_dispatch that are under way. */
};

/* park.c */
struct parking {
    int64_t deputy_expected_until;
    uint64_t wakeups;
    uint64_t overslept;
};

/* The lock guards all that follows `flags`. */
struct delayq {
    struct lock lock;
    int64_t slack;
    int64_t spin;
    uint8_t flags;
    bool closed;       /* queue.c */
    bool slack_varies; /* park.c: some thread's timer slack is not the default. */
    unsigned visiting; /* look.c: the depth of delayq_foreach and delayq_clear. */
    struct settling settling;
    struct waiter *unsignalled; /* waiters.c adds to it, and dq_leave empties it. */
    struct store store;
    struct clock clock;
    struct deliveries deliveries;
    uint64_t full; /* offer.c: offers and puts that found no room. */
    struct timer timer;
    struct watchers watchers;
    struct waiters takers;
    struct waiters putters;
    struct waiters cancellers;
    struct parking parking;
};

static inline bool dq_holds_items(const delayq *queue)
{
    return queue->flags & DELAYQ_HOLD;
}

/* `head` is the earliest deadline. */
static inline bool dq_is_finished(const delayq *queue, int64_t head)
{
    return queue->closed && head == DELAYQ_NEVER && dq_store_returning(&queue->store) == 0;
}

/* What a consumer's timer or sleep is set to, for an item at `deadline`. */
static inline int64_t dq_wake_time(const delayq *queue, int64_t deadline)
{
    return dq_clock_alarm(&queue->clock, dq_round_up(deadline, queue->slack));
}

#endif
