/* The public calls that look at one item, or at the statistics. */
#include "../platform.h"

#include "queue.h"

#include <string.h>

int delayq_peek(delayq *queue, struct delayq_item *item)
{
    int error = item ? dq_enter(queue, PRODUCER) : -EINVAL;
    if (error < 0)
        return error;
    struct head head = dq_store_find_head(&queue->store);
    if (head.slot != NO_SLOT)
        *item = dq_store_item(&queue->store, head.slot);
    /* A lazy timer may have fired for nothing, and this may be how the watcher finds that out. */
    if (queue->descriptor.armed < head.deadline) {
        int64_t now = dq_clock_read(&queue->clock);
        if (queue->descriptor.armed <= now && now < head.deadline)
            dq_note_watcher_waits(queue);
    }
    dq_leave(queue);
    return head.slot != NO_SLOT ? 0 : -ENOENT;
}

int delayq_get(delayq *queue, delayq_id id, struct delayq_item *item)
{
    int error = item ? dq_enter(queue, PRODUCER) : -EINVAL;
    if (error < 0)
        return error;
    int state = dq_store_state(&queue->store, id);
    if (state == DELAYQ_PENDING)
        *item = dq_store_item(&queue->store, dq_slot_of(id));
    else if (state > DELAYQ_PENDING)
        *item = dq_store_held_item(&queue->store, dq_slot_of(id));
    dq_leave(queue);
    return state == HELD_CLEARED ? DELAYQ_HELD_CANCELLED : state;
}

size_t delayq_size(delayq *queue)
{
    if (dq_enter(queue, PRODUCER) < 0)
        return 0;
    size_t size = dq_store_count(&queue->store);
    dq_leave(queue);
    return size;
}

static uint64_t count_deliveries(const delayq *queue)
{
    uint64_t count = 0;
    for (int i = 0; i < DELAYQ_LATENESS_BUCKETS; i++)
        count += queue->deliveries.lateness[i];
    return count;
}

/* Unsigned, as the span between two times can exceed INT64_MAX. */
static uint64_t time_since(delayq *queue, int64_t time)
{
    int64_t now = dq_clock_read(&queue->clock);
    return time < now ? (uint64_t)now - (uint64_t)time : 0;
}

void delayq_get_stats(delayq *queue, struct delayq_stats *stats)
{
    if (!queue || !stats)
        return;
    *stats = (struct delayq_stats){0};
    if (dq_enter(queue, PRODUCER) < 0)
        return;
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
        .overdue = time_since(queue, dq_store_find_head(&queue->store).deadline),
        .lock_wait = queue->lock.slept,
        .overslept = queue->waiters.overslept,
        .longest_held = time_since(queue, dq_store_earliest_delivery(&queue->store)),
        .total_lateness = queue->deliveries.total_lateness,
    };
    dq_leave(queue);
}

void delayq_get_lateness(delayq *queue, uint64_t counts[DELAYQ_LATENESS_BUCKETS])
{
    if (!queue || !counts)
        return;
    memset(counts, 0, sizeof(queue->deliveries.lateness));
    if (dq_enter(queue, PRODUCER) < 0)
        return;
    memcpy(counts, queue->deliveries.lateness, sizeof(queue->deliveries.lateness));
    dq_leave(queue);
}
