/* The public calls that say what the queue has done, and how punctually. */
#include "../platform.h"

#include "call.h"

#include <string.h>

static uint64_t count_deliveries(const delayq *queue)
{
    uint64_t count = 0;
    for (int i = 0; i < DELAYQ_LATENESS_BUCKETS; i++)
        count += queue->deliveries.lateness[i];
    return count;
}

static uint64_t measure_overdue(delayq *queue)
{
    int64_t head = dq_store_find_head(&queue->store).deadline;
    int64_t now = dq_clock_time(&queue->clock);
    return head < now ? (uint64_t)now - (uint64_t)head : 0;
}

void delayq_get_stats(delayq *queue, struct delayq_stats *stats)
{
    if (!queue || !stats)
        return;
    dq_enter(queue);
    struct store_stats store = dq_store_stats(&queue->store);
    uint64_t delivered = count_deliveries(queue);
    *stats = (struct delayq_stats){
        .offered = store.entered,
        .delivered = delivered,
        .removed = store.entered - delivered - dq_store_count(&queue->store),
        .pending = dq_store_count(&queue->store),
        .waiting = queue->takers.blocked,
        .wakeups = queue->parking.wakeups,
        .rearms = queue->timer.rearms,
        .bytes = sizeof(*queue) + store.bytes,
        .held = store.held,
        .peak = store.peak,
        .full = queue->full,
        .overdue = measure_overdue(queue),
        .lock_wait = queue->lock.slept,
        .overslept = queue->parking.overslept,
    };
    dq_leave(queue);
}

void delayq_get_lateness(delayq *queue, uint64_t counts[DELAYQ_LATENESS_BUCKETS])
{
    if (!queue || !counts)
        return;
    dq_enter(queue);
    memcpy(counts, queue->deliveries.lateness, sizeof(queue->deliveries.lateness));
    dq_leave(queue);
}
