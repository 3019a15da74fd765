/* Hands due items to a consumer, and counts how late they were. */
#ifndef DQ_DELIVER_H
#define DQ_DELIVER_H

#include "call.h"

static inline int dq_lateness_bucket(int64_t deadline, int64_t now)
{
    /* Unsigned, as the span between two times can exceed INT64_MAX. */
    uint64_t microseconds = ((uint64_t)now - (uint64_t)deadline) / 1000;
    int bucket = (64 - __builtin_clzll(2 * microseconds + 1)) / 2;
    return bucket < DELAYQ_LATENESS_BUCKETS ? bucket : DELAYQ_LATENESS_BUCKETS - 1;
}

/* `slot` is the head's, which is due at `now`. */
ALWAYS_INLINE void dq_deliver(delayq *queue, uint32_t slot, int64_t now, struct delayq_item *item)
{
    *item = dq_store_item(&queue->store, slot);
    queue->deliveries.lateness[dq_lateness_bucket(item->deadline, now)]++;
    dq_note_old_deadline(queue, item->deadline);
    dq_store_expect_run(&queue->store);
    if (RARELY(dq_holds_items(queue)))
        dq_store_hold(&queue->store, slot);
    else
        dq_store_remove(&queue->store, slot);
}

/* Returns how many items it took, or -ESHUTDOWN. */
int dq_deliver_due(delayq *queue, struct delayq_item *items, size_t max);

#endif
