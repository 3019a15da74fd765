/* The end of a call that has roused a thread, or kept one waiting. */
#include "../platform.h"

#include "call.h"

void dq_leave_and_let_others_run(delayq *queue)
{
    struct waiter *roused = queue->unsignalled;
    queue->unsignalled = NULL;
    bool steps_aside = dq_lock_collect_debt(&queue->lock);
    /* Only while it holds the lock can a more urgent caller hurry this thread along. */
    bool signals_first = queue->lock.inherits;
    if (signals_first)
        dq_waiters_signal(roused);
    dq_lock_release(&queue->lock);
    if (!signals_first)
        dq_waiters_signal(roused);
    if (steps_aside)
        dq_step_aside();
}
