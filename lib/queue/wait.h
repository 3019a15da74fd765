/* How a call blocks, and what ends that. */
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

/* Not inside delayq_lock, and not in a DELAYQ_SINGLE_THREAD queue. */
static inline bool dq_can_sleep(const delayq *queue)
{
    return dq_lock_owner(&queue->lock) == 0;
}

/* Why a call that has to wait may not: -ETIMEDOUT or -EDEADLK. Else 0. */
int dq_why_not_wait(const delayq *queue, const struct blocking_call *call);

/*
 * Each of these leaves the queue, sleeps, and enters again, perhaps for no reason. The first three
 * are cancellation points: a thread that is cancelled passes its role on, and leaves.
 */
void dq_wait_for_item(delayq *queue, struct blocking_call *call);
void dq_wait_for_room(delayq *queue, struct blocking_call *call);
/* Returns whether dq_is_flushed was true meanwhile. */
bool dq_wait_for_flush(delayq *queue, struct blocking_call *call, int64_t deadline);
/* Returns whether dq_wake_cancellers gave the item to this thread. */
bool dq_wait_for_done(delayq *queue, struct blocking_call *call, delayq_id id);
void dq_wait_for_handler(delayq *queue, const struct handler *handler);

/* `head` is the earliest deadline. An item at DELAYQ_NEVER does not fall due. */
static inline bool dq_is_flushed(const delayq *queue, int64_t head, int64_t deadline)
{
    return dq_store_held(&queue->store) == 0 && head > dq_min(deadline, END_OF_TIME);
}

/* When a taker or the timerfd should wake for an item at `deadline`. */
int64_t dq_alarm_for(const delayq *queue, int64_t deadline);

/* For a taker that slept and has got items. Its role can stay vacant until it is back. */
static inline void dq_expect_taker_back(delayq *queue)
{
    queue->waiters.deputy_wanted_before = AT_ONCE;
}

/* Returns whether a put can have room without overtaking another. */
bool dq_ask_for_room(delayq *queue, const struct blocking_call *put);
bool dq_has_canceller(const delayq *queue, delayq_id id);
/* These wake those that wait, and return whether there was one. The first may be given the item. */
bool dq_wake_cancellers(delayq *queue, delayq_id id, bool give);
bool dq_wake_joiners(delayq *queue, const struct handler *handler);

#endif
