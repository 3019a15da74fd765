/* The queue's state, and the shape of every call on it: lock, change the store, settle, unlock. */
#ifndef DQ_QUEUE_H
#define DQ_QUEUE_H

#include "../store/store.h"
#include "timer.h"
#include "waiters.h"

/* The lock guards all but `single_thread`, `slack` and `clock.kind`, which never change. */
struct delayq {
    struct lock lock;
    bool single_thread;
    bool closed;
    bool unsettled;    /* The timer or the waiters may no longer agree with the head. */
    unsigned visiting; /* Depth of delayq_foreach and delayq_clear. */
    /* Settling leaves these two, so that a change that cannot matter need not find the head. */
    int64_t new_matters_before;
    int64_t old_matters_until;
    uint64_t delivered;
    uint64_t removed;
    struct clock clock;
    struct store store;
    int64_t slack;
    struct timer timer;
    struct waiters waiters;
};

/* When consumers must wake for a head at `deadline`. */
int64_t dq_wake_time(const delayq *queue, int64_t deadline);

/*
 * Makes the timer and the leader agree with the head. Nothing else re-arms or hands over. If the
 * timer cannot be armed the queue stays unsettled, so that the next call tries again.
 */
int dq_settle(delayq *queue);

static inline bool dq_new_matters(const delayq *queue, int64_t deadline)
{
    return deadline < queue->new_matters_before;
}

static inline bool dq_old_matters(const delayq *queue, int64_t deadline)
{
    return deadline <= queue->old_matters_until;
}

static inline void dq_note_new_deadline(delayq *queue, int64_t deadline)
{
    if (dq_new_matters(queue, deadline))
        queue->unsettled = true;
}

static inline void dq_note_old_deadline(delayq *queue, int64_t deadline)
{
    if (dq_old_matters(queue, deadline))
        queue->unsettled = true;
}

static inline bool dq_is_finished(const delayq *queue, int64_t head)
{
    return queue->closed && head == DELAYQ_NEVER;
}

static inline bool dq_in_batch(const delayq *queue)
{
    return queue->lock.depth > 0;
}

static inline size_t dq_pending(const delayq *queue)
{
    return (size_t)(queue->store.added - queue->delivered - queue->removed);
}

static inline void dq_enter(delayq *queue)
{
    if (!queue->single_thread)
        dq_lock_acquire(&queue->lock);
}

/* The unlock is a call's last touch of the queue. */
static inline void dq_leave(delayq *queue)
{
    if (dq_in_batch(queue))
        return;
    if (queue->unsettled)
        dq_settle(queue);
    if (!queue->single_thread)
        pthread_mutex_unlock(&queue->lock.mutex);
}

#endif
