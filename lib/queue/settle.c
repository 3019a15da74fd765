/* Makes the timer and the leader agree with the head. */
#include "../platform.h"

#include "settle.h"

int64_t dq_wake_time(const delayq *queue, int64_t deadline)
{
    if (dq_is_finished(queue, deadline))
        return AT_ONCE;
    return dq_clock_alarm(&queue->clock, dq_round_up(deadline, queue->slack));
}

static void set_thresholds(delayq *queue, int64_t head)
{
    const struct timer *timer = &queue->timer;
    const struct waiter *leader = queue->waiters.leader;
    /* A new deadline matters if the timer or the leader would sleep through it. */
    queue->settling.new_matters_before =
        dq_max(dq_timer_is_open(timer) ? timer->armed : AT_ONCE, leader ? leader->alarm : AT_ONCE);
    /* An old one, if it may have been the last or an exact timer was armed for it. */
    if (queue->closed)
        queue->settling.old_matters_until = DELAYQ_NEVER;
    else
        queue->settling.old_matters_until =
            dq_timer_is_open(timer) && !timer->lazy ? head : AT_ONCE;
}

int dq_settle(delayq *queue)
{
    int64_t head = dq_store_find_head(&queue->store).deadline;
    int64_t wake = dq_wake_time(queue, head);
    int error = 0;
    dq_waiters_cover(&queue->waiters, wake);
    if (dq_timer_is_open(&queue->timer))
        error = dq_timer_update(&queue->timer, &queue->clock, wake);
    set_thresholds(queue, head);
    queue->settling.needed = error < 0;
    return error;
}
