/* How a take, a put or a cancel blocks, and what ends that. */
#ifndef DQ_WAIT_H
#define DQ_WAIT_H

#include "queue.h"

/* What one call keeps from sleep to sleep. */
struct blocking_call {
    int64_t timeout_end; /* From dq_timeout_end. */
    const struct delayq_token *token;
    int64_t arrival; /* Its place among the waiters. 0 until it first sleeps. */
};

/* Atomic only because one token may serve several queues, and so several locks. */
static inline bool dq_is_interrupted(const struct blocking_call *call)
{
    return call->token && __atomic_load_n(&call->token->raised, __ATOMIC_RELAXED);
}

/* A cancellation point, but not inside delayq_lock, where it would leave the queue locked. */
static inline void dq_test_cancel(const delayq *queue)
{
    if (!dq_lock_is_mine(&queue->lock))
        pthread_testcancel();
}

/* Why a call that has to wait may not: -ETIMEDOUT or -EDEADLK. Else 0. */
int dq_why_not_wait(const delayq *queue, const struct blocking_call *call);

/*
 * Each of these three leaves the queue, sleeps, and enters again, perhaps for no reason. A thread
 * that is cancelled in the first two passes its role on, and leaves.
 */
void dq_wait_for_item(delayq *queue, struct blocking_call *call);
void dq_wait_for_room(delayq *queue, struct blocking_call *call);
/* Returns whether dq_wake_cancellers gave the item to this thread. */
bool dq_wait_for_done(delayq *queue, struct blocking_call *call, delayq_id id);

/* For a taker that slept and has got items. Its role can stay vacant until it is back. */
static inline void dq_expect_taker_back(delayq *queue)
{
    queue->waiters.deputy_wanted_before = AT_ONCE;
}

/* Returns whether a put can have room without overtaking another. */
bool dq_ask_for_room(delayq *queue, const struct blocking_call *put);
/* Wakes those that wait for the item, and gives it to the first. Returns whether there was one. */
bool dq_wake_cancellers(delayq *queue, delayq_id id);

#endif
