/* The public calls that look at one item, at the time left, or at the statistics. */
#include "../platform.h"

#include "look.h"

#include "hold.h"
#include "timer_state.h"

#include <limits.h>
#include <string.h>

static bool has_fired_for_nothing(delayq *queue)
{
    int64_t armed = queue->descriptor.armed;
    int64_t head = dq_store_find_head(&queue->store).deadline;
    if ((armed >= head && !dq_is_for_timers(queue)) || dq_is_finished(queue, head))
        return false;
    int64_t now = dq_clock_read(&queue->clock);
    return armed <= now && now < dq_find_true_head(queue, AT_ONCE).deadline;
}

void dq_leave_after_look(delayq *queue)
{
    if (queue->descriptor.armed != DELAYQ_NEVER && has_fired_for_nothing(queue))
        dq_note_watcher_waits(queue);
    dq_leave(queue);
}

int delayq_peek(delayq *queue, struct delayq_item *item)
{
    int error = item ? dq_enter(queue, PRODUCER) : -EINVAL;
    if (error < 0)
        return error;
    struct head head = dq_find_true_head(queue, DELAYQ_NEVER);
    if (head.slot != NO_SLOT)
        *item = dq_store_item(&queue->store, head.slot);
    dq_leave_after_look(queue);
    return head.slot != NO_SLOT ? 0 : -ENOENT;
}

int delayq_get(delayq *queue, delayq_id id, struct delayq_item *item)
{
    int error = item ? dq_enter(queue, PRODUCER) : -EINVAL;
    if (error < 0)
        return error;
    int state = dq_store_state(&queue->store, id);
    if (state == PENDING)
        *item = dq_true_item(queue, dq_slot_of(id));
    else if (dq_is_held(state))
        *item = dq_store_held_item(&queue->store, dq_slot_of(id));
    dq_leave_after_look(queue);
    return dq_public_state(state);
}

size_t delayq_size(delayq *queue)
{
    if (dq_enter(queue, PRODUCER) < 0)
        return 0;
    size_t size = dq_store_count(&queue->store);
    dq_leave_after_look(queue);
    return size;
}

static int timeout_ms(delayq *queue)
{
    int64_t head = dq_find_true_head(queue, AT_ONCE).deadline;
    if (head == DELAYQ_NEVER)
        return dq_is_finished(queue, head) ? 0 : -1;
    int64_t now = dq_clock_read(&queue->clock);
    if (head <= now)
        return 0;
    int64_t left = dq_sum(dq_round_up(head, queue->slack), -now);
    return (int)dq_min((left - 1) / DELAYQ_MS(1) + 1, INT_MAX);
}

int delayq_timeout_ms(delayq *queue)
{
    if (dq_enter(queue, CONSUMER) < 0)
        return 0;
    int milliseconds = timeout_ms(queue);
    dq_leave_after_look(queue);
    return milliseconds;
}

static uint64_t count_deliveries(const delayq *queue)
{
    uint64_t count = 0;
    for (int i = 0; i < DELAYQ_LATENESS_BUCKETS; i++)
        count += queue->deliveries.lateness[i];
    return count;
}

/* Unsigned, as the span between two times can exceed INT64_MAX. */
static uint64_t time_since(int64_t time, int64_t now)
{
    return time < now ? (uint64_t)now - (uint64_t)time : 0;
}

void delayq_get_stats(delayq *queue, struct delayq_stats *stats)
{
    if (!queue || !stats)
        return;
    *stats = (struct delayq_stats){0};
    if (dq_enter(queue, PRODUCER) < 0)
        return;
    int64_t now = dq_clock_read(&queue->clock);
    int64_t head = dq_find_true_head(queue, now).deadline;
    struct store_stats store = dq_store_stats(&queue->store);
    uint64_t delivered = count_deliveries(queue);
    *stats = (struct delayq_stats){
        .offered = store.entered,
        .delivered = delivered,
        .removed = store.entered - delivered - dq_store_count(&queue->store),
        .pending = dq_store_count(&queue->store),
        .waiting = queue->waiters.taker_count,
        .wakeups = queue->waiters.wakeups,
        .rearms = queue->descriptor.rearms,
        .bytes = sizeof(*queue) + store.bytes,
        .held = store.held,
        .peak = store.peak,
        .full = queue->full,
        .overdue = time_since(head, now),
        .lock_wait = queue->lock.slept,
        .overslept = queue->waiters.overslept,
        .longest_held = time_since(dq_store_earliest_delivery(&queue->store), now),
        .total_lateness = queue->deliveries.total_lateness,
    };
    dq_leave_after_look(queue);
}

void delayq_get_lateness(delayq *queue, uint64_t counts[DELAYQ_LATENESS_BUCKETS])
{
    if (!queue || !counts)
        return;
    memset(counts, 0, sizeof(queue->deliveries.lateness));
    if (dq_enter(queue, PRODUCER) < 0)
        return;
    memcpy(counts, queue->deliveries.lateness, sizeof(queue->deliveries.lateness));
    dq_leave_after_look(queue);
}
