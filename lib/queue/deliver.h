/* What all consumers share: handing the head to a consumer, and counting its lateness. */
#ifndef DQ_DELIVER_H
#define DQ_DELIVER_H

#include "queue.h"

static inline void dq_count_lateness(struct deliveries *deliveries, int64_t deadline, int64_t now)
{
    /* Unsigned, as the span between two times can exceed INT64_MAX. */
    uint64_t late = (uint64_t)now - (uint64_t)deadline;
    /* Half the number of bits in the microseconds, rounded up. */
    unsigned bucket = (64 - (unsigned)__builtin_clzll(late / 500 | 1)) / 2;
    deliveries->lateness[RARELY(bucket >= DELAYQ_LATENESS_BUCKETS) ? DELAYQ_LATENESS_BUCKETS - 1
                                                                   : bucket]++;
    deliveries->total_lateness += late;
}

/* `slot` is the head's, which is due at `now`. */
ALWAYS_INLINE void dq_deliver(delayq *queue, uint32_t slot, int64_t now, struct delayq_item *item)
{
    *item = dq_store_item(&queue->store, slot);
    __builtin_prefetch(item->data); /* The consumer is about to use it. */
    PROBE(deliver, queue, item->id, item->data, item->deadline, now);
    dq_count_lateness(&queue->deliveries, item->deadline, now);
    dq_note_old_deadline(queue, item->deadline);
    dq_store_expect_run(&queue->store);
    if (RARELY(dq_holds_items(queue)))
        dq_store_hold(&queue->store, slot, now);
    else
        dq_store_remove(&queue->store, slot);
}

#endif
