/* The shape of every call on a queue: lock, change the store, settle, unlock. */
#ifndef DQ_CALL_H
#define DQ_CALL_H

#include "settle.h"

/* Whether the caller, which has entered, is between delayq_lock and delayq_unlock. */
static inline bool dq_in_batch(const delayq *queue)
{
    return dq_lock_is_nested(&queue->lock);
}

static inline void dq_enter(delayq *queue)
{
    dq_lock_acquire(&queue->lock);
}

/* The unlock is a call's last touch of the queue. */
static inline void dq_leave(delayq *queue)
{
    if (dq_in_batch(queue))
        return;
    if (!dq_is_settled(queue))
        dq_settle(queue);
    dq_lock_release(&queue->lock);
}

#endif
