/* Gives blocked takers their roles, and rouses them when one is vacant. */
#include "../platform.h"

#include "roles.h"

/* Each of these does the same, so a burst starts its workers in a few generations. */
#define BURST_FAN_OUT 4

/*
 * A deputy saves a wake-up: when the leader leaves with the head, nobody has to be roused only to
 * set a timer. It also takes over from a leader that has stalled. Where the two would wake for one
 * batch or spin side by side, only the second job remains, and the deputy waits a little longer.
 */
static int64_t deputy_alarm(delayq *queue, int64_t leader_alarm)
{
    int64_t next = dq_wake_time(queue, dq_store_find_second(&queue->store));
    int64_t too_close = dq_sum(leader_alarm, queue->spin);
    return next > too_close ? next : dq_sum(too_close, STALL);
}

int64_t dq_choose_alarm(delayq *queue)
{
    const struct waiter *leader = queue->takers.first;
    int64_t wake = dq_wake_time(queue, dq_store_find_head(&queue->store).deadline);
    if (wake == DELAYQ_NEVER || !leader || leader->alarm > wake)
        return wake;
    const struct waiter *deputy = dq_waiter_after(&queue->takers, leader);
    int64_t alarm = deputy_alarm(queue, wake);
    return !deputy || deputy->alarm > alarm ? alarm : DELAYQ_NEVER;
}

/* Of those without an alarm, the last to come has the warmest cache. */
static void rouse_in_place_of(delayq *queue, struct waiter *taker)
{
    struct waiters *takers = &queue->takers;
    dq_waiters_rouse(queue, takers,
                     taker && taker->alarm != DELAYQ_NEVER ? taker : takers->first->previous);
}

/* The listed taker that has the second role, or NULL. */
static struct waiter *second_role(const struct waiters *takers)
{
    if (!takers->first || takers->coming > 1)
        return NULL;
    return takers->coming == 1 ? takers->first : dq_waiter_after(takers, takers->first);
}

void dq_fill_roles(delayq *queue, int64_t head)
{
    struct waiters *takers = &queue->takers;
    while (takers->first && dq_is_finished(queue, head))
        dq_waiters_rouse(queue, takers, takers->first);
    if (!takers->first)
        return;
    int64_t now = dq_now(CLOCK_MONOTONIC);
    dq_waiters_give_up_on_stalled(takers, now);
    int64_t wake = dq_wake_time(queue, head);
    if (!takers->first || wake == DELAYQ_NEVER)
        return;
    /* Not the old leader, if there is a choice: its alarm suits the deputy. */
    if (takers->coming == 0 && takers->first->alarm > wake)
        rouse_in_place_of(queue, second_role(takers));
    struct waiter *deputy = second_role(takers);
    if (deputy && now >= queue->parking.deputy_expected_until &&
        deputy->alarm > deputy_alarm(queue, wake))
        rouse_in_place_of(queue, deputy);
}

int64_t dq_roles_last_alarm(const delayq *queue)
{
    const struct waiters *takers = &queue->takers;
    const struct waiter *last = second_role(takers);
    if (!last && takers->coming == 0)
        last = takers->first;
    return last ? last->alarm : AT_ONCE;
}

void dq_rouse_for_burst(delayq *queue)
{
    struct waiters *takers = &queue->takers;
    if (!takers->first || dq_store_find_second(&queue->store) > queue->clock.last_reading)
        return;
    uint32_t items = dq_store_count(&queue->store);
    for (int i = 0; i < BURST_FAN_OUT && takers->first && takers->coming < items; i++)
        dq_waiters_rouse(queue, takers, takers->first->previous);
}
