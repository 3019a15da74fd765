/* The end of a call that has roused a thread. */
#include "../platform.h"

#include "call.h"

void dq_unlock_and_signal(delayq *queue)
{
    struct waiter *roused = queue->unsignalled;
    queue->unsignalled = NULL;
    /* Only while it holds the lock can a more urgent caller hurry this thread along. */
    bool signals_first = queue->lock.inherits;
    if (signals_first)
        dq_waiters_signal(roused);
    dq_lock_release(&queue->lock);
    if (!signals_first)
        dq_waiters_signal(roused);
}
