/*
 * What a queue consists of, and the shape of every call on it: enter, change the store, leave.
 *
 * The head is the earliest pending item. To settle is to make the timerfd and the blocked threads
 * agree with the store, and a call does that as it leaves. The invariants below hold whenever the
 * lock is free.
 */
#ifndef DQ_QUEUE_H
#define DQ_QUEUE_H

#include "../store/store.h"
#include "descriptor.h"
#include "lock.h"
#include "probe.h"
#include "turn.h"

/* Blocked threads, in trees that wait.c keeps. */
struct waiters {
    /*
     * By alarm: the time, on the queue's clock, at which a taker will look at the queue by itself.
     * The first is the leader, and its alarm is no later than the head's deadline. The second is
     * the deputy. The rest are followers, whose alarm is DELAYQ_NEVER.
     */
    struct tree_node *takers;
    /*
     * On a clock that can jump, the one taker that sleeps on a timerfd, and so sees a jump. Unless
     * a taker is on its way back, there is one, and its alarm is no later than the head's deadline.
     */
    struct waiter *jump_watcher;
    /* In the order that they came. If there is one, all room is promised to earlier puts. */
    struct tree_node *putters;
    struct tree_node *cancellers; /* By id. The item of each is held. */
    struct tree_node *flushers;   /* By the deadline that they wait for. */
    struct tree_node *joiners;    /* By the handler whose callback they wait for. */
    struct tree_node *by_token;   /* Those of any kind that have a token. */
    struct sleeper *unsignalled;  /* Woken by the lock's holder, who signals them as it leaves. */
    /* A taker is woken to be the deputy only for an alarm before this, or with a new leader. */
    int64_t deputy_wanted_before;
    int64_t arrivals;
    uint32_t promised_room; /* Puts that have been woken for room, and are not yet back. */
    uint32_t taker_count;
    uint64_t wakeups;
    uint64_t overslept;
};

struct deliveries {
    bool backlog; /* The last consumer left items behind, and did not see that none is due. */
    uint64_t total_lateness;
    uint64_t lateness[DELAYQ_LATENESS_BUCKETS];
};

/* A flag besides those of enum delayq_flags: it is from delayq_create_timers. */
#define FOR_TIMERS (1 << 7)

/* All that a timer's start reads to postpone it with no lock. No busy field shares its cache line.
 */
struct postponing {
    alignas(CACHE_LINE) atomic_uint generation; /* The queue's, while that is open. Else 0. */
    clockid_t clock;
    bool is_manual;
    bool has_slack;
    alignas(8) _Atomic int64_t manual_time;
};

struct delayq {
    /* The dq_generation of the process that can use it, or 0 once it is destroyed. */
    atomic_uint generation;
    /*
     * The same while a simple change may skip dq_enter and dq_leave: in a DELAYQ_SINGLE_THREAD
     * queue of items that is open and settled. Else 0.
     */
    unsigned unlocked_generation;
    /* These never change. */
    int64_t slack;
    int64_t spin;
    uint8_t flags;
    /* The lock guards the rest. */
    bool closed;
    bool unsettled; /* Only if the timerfd could not be armed, so that the next call tries again. */
    unsigned visiting; /* The depth of delayq_foreach and delayq_clear. */
    /*
     * Most changes break no invariant, and comparing a deadline with these two is cheaper than
     * finding the head. Each settle sets them.
     */
    int64_t new_matters_before; /* Setting a deadline before this needs a settle. */
    int64_t old_matters_until;  /* Removing or moving a deadline up to this needs a settle. */
    struct lock lock;
    struct store store;
    struct clock clock;
    struct deliveries deliveries;
    uint64_t full;                /* Offers and puts that found no room. */
    struct descriptor descriptor; /* Armed for the head's deadline, or earlier if it is lazy. */
    struct handler *handlers;     /* The latest first. handler.c keeps them. */
    unsigned dispatches;          /* In progress. Each will re-arm the descriptor at its end. */
    /* The user's, and one for each timer, loop, handler and walk. The last frees this structure. */
    atomic_uint references;
    /* `slack` could save no wake-up for a deadline up to this, and so does not apply. */
    int64_t unrounded_until;
    struct waiters waiters;
    struct postponing postponing;
};

/* 1, plus the forks between the program's start and this process. */
extern unsigned dq_generation __attribute__((visibility("hidden")));

/* Unrelated to any other queue's, in any process, and made with no system call. It is no secret. */
uint64_t dq_id_seed(void *queue);

/* In fork.c. Makes an inherited queue this process's own, or fails as dq_queue_error does. */
int dq_adopt(delayq *queue);

static inline void dq_add_reference(delayq *queue)
{
    atomic_fetch_add(&queue->references, 1);
}

static inline bool dq_is_usable(const delayq *queue)
{
    return atomic_load_explicit(&queue->generation, memory_order_acquire) == dq_generation;
}

static inline bool dq_needs_no_entry(const delayq *queue)
{
    return queue->unlocked_generation == dq_generation;
}

static inline bool dq_holds_items(const delayq *queue)
{
    return queue->flags & DELAYQ_HOLD;
}

static inline bool dq_is_for_timers(const delayq *queue)
{
    return queue->flags & FOR_TIMERS;
}

/* `head` is the earliest deadline. */
static inline bool dq_is_finished(const delayq *queue, int64_t head)
{
    return queue->closed && head == DELAYQ_NEVER && dq_store_returning(&queue->store) == 0;
}

/* Whether the caller, which has entered, is between delayq_lock and delayq_unlock. */
static inline bool dq_in_batch(const delayq *queue)
{
    return queue->lock.depth > 0;
}

/* Takes the lock. Fails with -EINVAL if `queue` is NULL, or as dq_queue_error does. */
ALWAYS_INLINE int dq_enter(delayq *queue, enum caller caller)
{
    if (RARELY(!queue))
        return -EINVAL;
    int error = RARELY(!dq_is_usable(queue)) ? dq_adopt(queue) : 0;
    if (error == 0)
        dq_lock_acquire(&queue->lock, caller);
    return error;
}

/* For a caller that has a reference, as a queue of timers may be destroyed while it waits. */
ALWAYS_INLINE int dq_enter_unless_destroyed(delayq *queue, enum caller caller)
{
    int error = dq_enter(queue, caller);
    if (error < 0 || !RARELY(!dq_is_usable(queue)))
        return error;
    dq_lock_release(&queue->lock);
    return -ESHUTDOWN;
}

/* For the calls that add, move or take items, which a queue of timers refuses. */
ALWAYS_INLINE int dq_enter_for_items(delayq *queue, enum caller caller)
{
    return RARELY(!queue || dq_is_for_timers(queue)) ? -EINVAL : dq_enter(queue, caller);
}

/* In wait.c. Fails if the timerfd cannot be armed. */
int dq_settle_and_unlock(delayq *queue);
/* In checks.c. Whether a settle would change nothing that matters: no dq_note_* was forgotten. */
bool dq_is_settled(delayq *queue);

/* The unlock is a call's last touch of the queue. A batch settles and unlocks only at its end. */
ALWAYS_INLINE int dq_leave(delayq *queue)
{
    if (RARELY(queue->unsettled) && !dq_in_batch(queue))
        return dq_settle_and_unlock(queue);
    CHECK(dq_in_batch(queue) || dq_is_settled(queue));
    dq_lock_release(&queue->lock);
    return 0;
}

/* For a call that has much to do. A thread that has claimed the lock gets it meanwhile. */
static inline void dq_let_others_in(delayq *queue)
{
    dq_leave(queue);
    dq_lock_acquire(&queue->lock, CONSUMER);
}

/* Makes this call settle as it leaves. */
static inline void dq_note_change(delayq *queue)
{
    CHECK_LOCKED(&queue->lock);
    queue->unsettled = true;
    queue->new_matters_before = DELAYQ_NEVER;
    if (dq_lock_is_skipped(&queue->lock))
        queue->unlocked_generation = 0;
}

static inline void dq_note_new_deadline(delayq *queue, int64_t deadline)
{
    CHECK_LOCKED(&queue->lock);
    if (!RARELY(deadline < queue->new_matters_before))
        return;
    dq_note_change(queue);
    if (queue->slack > 0 && deadline <= dq_clock_read(&queue->clock))
        queue->unrounded_until = dq_max(queue->unrounded_until, deadline);
}

static inline void dq_note_old_deadline(delayq *queue, int64_t deadline)
{
    CHECK_LOCKED(&queue->lock);
    if (RARELY(deadline <= queue->old_matters_until))
        dq_note_change(queue);
}

/* A taker or the descriptor's watcher is awake, so what is due by now need not wait for `slack`. */
static inline void dq_note_consumer_is_awake(delayq *queue)
{
    if (!RARELY(queue->slack > 0))
        return;
    queue->unrounded_until = dq_max(queue->unrounded_until, dq_clock_read(&queue->clock));
    dq_note_change(queue);
}

/* That may leave room, finish a closed queue or end a flush, as a deadline's removal may. */
static inline void dq_note_hold_ends(delayq *queue)
{
    dq_note_old_deadline(queue, DELAYQ_NEVER);
}

/* The descriptor's watcher will now wait, so an expiry that is past must be cleared or repeated. */
static inline void dq_note_watcher_waits(delayq *queue)
{
    if (dq_descriptor_acknowledge(&queue->descriptor, &queue->clock))
        dq_note_change(queue);
}

/* Makes sure that the store has a free slot. Fails with -ENOSPC or -ENOMEM. */
ALWAYS_INLINE int dq_make_room(delayq *queue)
{
    if (!RARELY(!dq_store_has_free_slot(&queue->store)))
        return 0;
    int error = dq_store_find_free_slot(&queue->store);
    queue->full += error == -ENOSPC;
    return error;
}

/* Takes a pending item out. `item` may be NULL. */
ALWAYS_INLINE void dq_remove_pending(delayq *queue, uint32_t slot, struct delayq_item *item)
{
    struct delayq_item found = dq_store_item(&queue->store, slot);
    dq_note_old_deadline(queue, found.deadline);
    PROBE(remove, queue, found.id, found.data, found.deadline);
    if (item)
        *item = found;
    dq_store_remove(&queue->store, slot);
}

#endif
