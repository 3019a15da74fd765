/* Puts a thread to sleep until it has a reason to look at the queue again. */
#ifndef DQ_PARK_H
#define DQ_PARK_H

#include "call.h"

/* Why a call that has to wait may not: -ETIMEDOUT or -EDEADLK. Else 0. */
int dq_refuse_wait(const delayq *queue, int64_t timeout_end);

/* A cancellation point, but not inside delayq_lock, where it would leave the queue locked. */
static inline void dq_test_cancel(const delayq *queue)
{
    if (!dq_lock_is_mine(&queue->lock))
        pthread_testcancel();
}

/*
 * Call it after dq_enter, with a waiter that is zero but for its alarm and token. It returns with
 * the lock held and the queue unsettled, by `timeout_end` on CLOCK_MONOTONIC and perhaps for no
 * reason. If the thread is cancelled meanwhile, it settles and unlocks.
 */
void dq_park(delayq *queue, struct waiters *list, struct waiter *waiter, int64_t timeout_end);

#endif
