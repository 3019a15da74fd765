/* Delivers a batch of due items, reading the clock as seldom as it can. */
#include "../platform.h"

#include "deliver.h"

int dq_deliver_due(delayq *queue, struct delayq_item *items, size_t max)
{
    dq_lock_forgive(&queue->lock);
    bool precise = !queue->deliveries.backlog;
    int64_t now = precise ? dq_clock_read(&queue->clock) : dq_clock_read_roughly(&queue->clock);
    int count = 0;
    for (; (size_t)count < max; count++) {
        struct head head = dq_store_find_head(&queue->store);
        if (head.deadline > now && !precise) {
            now = dq_clock_read(&queue->clock);
            precise = true;
        }
        if (head.deadline > now) {
            queue->deliveries.backlog = false;
            return count == 0 && dq_is_finished(queue, head.deadline) ? -ESHUTDOWN : count;
        }
        dq_deliver(queue, head.slot, now, &items[count]);
    }
    queue->deliveries.backlog = dq_store_count(&queue->store) > 0;
    return count;
}
