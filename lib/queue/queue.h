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
    /* In the order that they came. If there is one, all room is promised to earlier puts. */
    struct tree_node *putters;
    struct tree_node *cancellers; /* By id. The item of each is held. */
    struct tree_node *by_token;   /* Those of all three kinds that have a token. */
    struct sleeper *unsignalled;  /* Woken by the lock's holder, who signals them as it leaves. */
    /* A taker is woken to be the deputy only for an alarm before this, or with a new leader. */
    int64_t deputy_wanted_before;
    int64_t arrivals;
    uint32_t promised_room; /* Puts that have been woken for room, and are not yet back. */
    uint32_t taker_count;
    uint64_t wakeups;
    uint64_t overslept;
};

/* A thread that is in a dispatch or a loop's turn, on its own stack. */
struct dispatcher {
    struct dispatcher *next;
    pthread_t thread;
    delayq_id handling; /* The item that its callback was given, until delayq_done. */
    bool passes_items;  /* It is not, or no longer, running a loop's watches. */
    delayq_id awaiting; /* The item that its callback waits for, with no other way out. */
};

struct deliveries {
    bool backlog; /* The last consumer left items behind, and did not see that none is due. */
    uint8_t last_bucket;
    uint64_t total_lateness;
    uint64_t lateness[DELAYQ_LATENESS_BUCKETS];
};

struct delayq {
    /* The dq_generation of the process that can use it, or 0 once it is destroyed. */
    atomic_uint generation;
    /* The same if a call need not enter, as it is settled, open and has no lock. Else 0. */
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
    uint64_t full;                  /* Offers and puts that found no room. */
    struct descriptor descriptor;   /* Armed for the head's deadline, or earlier if it is lazy. */
    struct dispatcher *dispatchers; /* Each will re-arm the timer at its end. */
    struct waiters waiters;
    /* The user's, and one for each loop, dispatch and walk. The last frees this structure. */
    atomic_uint references;
};

/* 1, plus the forks between the program's start and this process. */
extern unsigned dq_generation __attribute__((visibility("hidden")));

/* Unrelated to any other queue's, in any process, and made with no system call. It is no secret. */
uint64_t dq_id_seed(void *queue);

/* In fork.c. Makes an inherited queue this process's own, or fails as dq_queue_error does. */
int dq_adopt(delayq *queue);
/* These lock a queue that is not this process's own. False means that it may be half changed. */
bool dq_lock_inherited(delayq *queue);
void dq_unlock_inherited(delayq *queue);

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

/* In wait.c. Fails if the timerfd cannot be armed. */
int dq_settle_and_unlock(delayq *queue);

/* The unlock is a call's last touch of the queue. A batch settles and unlocks only at its end. */
ALWAYS_INLINE int dq_leave(delayq *queue)
{
    if (RARELY(queue->unsettled) && !dq_in_batch(queue))
        return dq_settle_and_unlock(queue);
    dq_lock_release(&queue->lock);
    return 0;
}

/* Makes this call settle as it leaves. */
static inline void dq_note_change(delayq *queue)
{
    queue->unsettled = true;
    if (dq_lock_is(&queue->lock, SKIPPED))
        queue->unlocked_generation = 0;
}

static inline void dq_note_new_deadline(delayq *queue, int64_t deadline)
{
    if (RARELY(deadline < queue->new_matters_before))
        dq_note_change(queue);
}

static inline void dq_note_old_deadline(delayq *queue, int64_t deadline)
{
    if (RARELY(deadline <= queue->old_matters_until))
        dq_note_change(queue);
}

/* The descriptor's watcher will now wait, so an expiry that is past must be cleared or repeated. */
static inline void dq_note_watcher_waits(delayq *queue)
{
    if (dq_descriptor_acknowledge(&queue->descriptor, &queue->clock))
        dq_note_change(queue);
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
