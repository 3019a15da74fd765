/* The shape of every call on a queue: lock, change the store, settle, unlock. */
#ifndef DQ_CALL_H
#define DQ_CALL_H

#include "settle.h"

/* Whether the caller, which has entered, is between delayq_lock and delayq_unlock. */
static inline bool dq_in_batch(const delayq *queue)
{
    return dq_lock_is_nested(&queue->lock);
}

ALWAYS_INLINE void dq_enter(delayq *queue)
{
    dq_lock_acquire(&queue->lock);
}

void dq_leave_and_let_others_run(delayq *queue);

/* The unlock is a call's last touch of the queue. */
ALWAYS_INLINE void dq_leave(delayq *queue)
{
    if (RARELY(dq_in_batch(queue)))
        return;
    if (RARELY(!dq_is_settled(queue)))
        dq_settle(queue);
    if (RARELY(queue->unsignalled || dq_lock_keeps_another_waiting(&queue->lock)))
        dq_leave_and_let_others_run(queue);
    else
        dq_lock_release(&queue->lock);
}

/*
 * A change that needs no lock and no settling skips dq_enter and dq_leave. With the full form kept
 * out of line, the common call then saves no registers and calls nothing.
 */
#define NOINLINE __attribute__((noinline))

static inline bool dq_needs_no_entry(const delayq *queue)
{
    return queue->settling.quiet;
}

/* Read under the lock, equal delays keep their order, and a taker can use the same reading. */
static inline int64_t dq_deadline_after(delayq *queue, int64_t delay)
{
    return dq_sum(dq_clock_read(&queue->clock), delay);
}

/* `item` may be NULL. */
ALWAYS_INLINE void dq_remove_pending(delayq *queue, delayq_id id, struct delayq_item *item)
{
    struct delayq_item found = dq_store_item(&queue->store, dq_slot_of(id));
    if (item)
        *item = found;
    dq_note_old_deadline(queue, found.deadline);
    dq_store_remove(&queue->store, dq_slot_of(id));
}

#endif
