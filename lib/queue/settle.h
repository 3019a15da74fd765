/*
 * To settle is to make the timerfd and the blocked threads agree with the store. A call notes each
 * change here, and settles before it unlocks if a change could matter. Most cannot: each settle
 * records thresholds, and comparing a time with those is cheaper than finding the head.
 */
#ifndef DQ_SETTLE_H
#define DQ_SETTLE_H

#include "state.h"

/* How far the coarse clock may lag. */
#define LONGEST_TICK DELAYQ_MS(10)

/* If the timer cannot be armed the queue stays unsettled, so that the next call tries again. */
int dq_settle(delayq *queue);

static inline bool dq_is_settled(const delayq *queue)
{
    return !queue->settling.needed;
}

/* Whether a timer or a thread would sleep through an item that is given this deadline. */
static inline bool dq_new_matters(const delayq *queue, int64_t deadline)
{
    return deadline < queue->settling.new_matters_before;
}

/* Whether anything depends on an item that has this deadline staying where it is. */
static inline bool dq_old_matters(const delayq *queue, int64_t deadline)
{
    return deadline <= queue->settling.old_matters_until;
}

/* For a change that always matters. */
static inline void dq_note_change(delayq *queue)
{
    queue->settling.needed = true;
    if (dq_lock_is_skipped(&queue->lock))
        queue->settling.quiet = false;
}

static inline void dq_note_new_deadline(delayq *queue, int64_t deadline)
{
    if (RARELY(dq_new_matters(queue, deadline)))
        dq_note_change(queue);
}

static inline void dq_note_old_deadline(delayq *queue, int64_t deadline)
{
    if (RARELY(dq_old_matters(queue, deadline)))
        dq_note_change(queue);
}

void dq_look_for_late_takers(delayq *queue);

/* For calls that set a deadline. The precise clock is read only if a taker is due back about now.
 */
static inline void dq_note_late_takers(delayq *queue)
{
    int64_t from = queue->settling.taker_expected;
    if (RARELY(from != DELAYQ_NEVER) && dq_now(CLOCK_MONOTONIC_COARSE) + LONGEST_TICK >= from)
        dq_look_for_late_takers(queue);
}

#endif
