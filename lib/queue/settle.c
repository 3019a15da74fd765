/* Makes the timerfd and the blocked threads agree with the store. */
#include "../platform.h"

#include "settle.h"

#include "roles.h"

/* A thread usually takes less than this to wake. */
#define WAKING_TIME DELAYQ_US(100)

/* Whether the timer may be left armed for a time before the head's. */
static bool is_lazy(const delayq *queue)
{
    const struct watchers *watchers = &queue->watchers;
    return (queue->flags & DELAYQ_LAZY_REARM) || !watchers->exposed || watchers->dispatches;
}

/* Whether anything could be waiting for the timer. */
static bool is_timer_in_use(const delayq *queue)
{
    const struct watchers *watchers = &queue->watchers;
    return dq_timer_is_open(&queue->timer) && (watchers->exposed || !watchers->in_turn);
}

static void rouse_putters(delayq *queue)
{
    struct waiters *putters = &queue->putters;
    while (putters->first && (queue->closed || putters->coming < dq_store_room(&queue->store)))
        dq_waiters_rouse(queue, putters, putters->first);
}

static void set_thresholds(delayq *queue, int64_t head)
{
    struct settling *settling = &queue->settling;
    bool has_timer = is_timer_in_use(queue);
    settling->new_matters_before =
        dq_max(has_timer ? queue->timer.armed : AT_ONCE, dq_roles_last_alarm(queue));
    /* Any item may be the last of a closed queue, or leave the room that a put waits for. */
    if (queue->closed || queue->putters.first)
        settling->old_matters_until = DELAYQ_NEVER;
    else
        settling->old_matters_until = has_timer && !is_lazy(queue) ? head : AT_ONCE;
    settling->taker_expected =
        queue->takers.first ? dq_waiters_expected(&queue->takers) : DELAYQ_NEVER;
}

int dq_settle(delayq *queue)
{
    int64_t head = dq_store_find_head(&queue->store).deadline;
    int error = 0;
    dq_fill_roles(queue, head);
    rouse_putters(queue);
    if (is_timer_in_use(queue)) {
        int64_t wake = dq_is_finished(queue, head) ? AT_ONCE : dq_wake_time(queue, head);
        error = dq_timer_update(&queue->timer, &queue->clock, wake, is_lazy(queue));
    }
    set_thresholds(queue, head);
    queue->settling.needed = error < 0;
    if (dq_lock_is_skipped(&queue->lock))
        queue->settling.quiet = error == 0 && !queue->closed;
    return error;
}

/* Producers step aside for a leader that is a little late, and a settle replaces a stalled taker.
 */
void dq_look_for_late_takers(delayq *queue)
{
    int64_t late = dq_now(CLOCK_MONOTONIC) - queue->settling.taker_expected;
    if (late >= STALL)
        dq_note_change(queue);
    else if (late >= WAKING_TIME && queue->takers.coming == 0)
        dq_lock_charge_for_late_taker(&queue->lock);
}
