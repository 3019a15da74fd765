/* The public calls that visit every item: to look at it, or to clear it. */
#include "../platform.h"

#include "queue.h"

/* Returns how many it visited. */
static size_t walk(delayq *queue, bool removes, delayq_item_fn *visit, void *arg)
{
    struct store *store = &queue->store;
    size_t count = 0;
    dq_lock_nest(&queue->lock);
    queue->visiting++;
    dq_note_change(queue); /* So that no offer skips its checks. */
    for (uint32_t slot = 0; (slot = dq_store_next(store, slot)) != NO_SLOT; slot++) {
        if (dq_store_is_held(store, slot))
            continue;
        struct delayq_item item = dq_store_item(store, slot);
        if (removes)
            dq_store_remove(store, slot);
        if (visit)
            visit(&item, arg);
        count++;
    }
    queue->visiting--;
    delayq_unlock(queue);
    return count;
}

void delayq_foreach(delayq *queue, delayq_item_fn *visit, void *arg)
{
    if (visit && dq_enter(queue, PRODUCER) == 0)
        walk(queue, false, visit, arg);
}

static void cancel_all_held(struct store *store)
{
    for (uint32_t slot = 0; (slot = dq_store_next(store, slot)) != NO_SLOT; slot++)
        if (dq_store_is_held(store, slot))
            dq_store_change_hold(store, slot, DELAYQ_HELD_CANCELLED, DELAYQ_NEVER);
}

size_t delayq_clear(delayq *queue, delayq_item_fn *release, void *arg)
{
    if (dq_enter(queue, PRODUCER) < 0)
        return 0;
    /* Held items first, or a delayq_done in `release` could make one pending behind the walk. */
    if (dq_holds_items(queue))
        cancel_all_held(&queue->store);
    return walk(queue, true, release, arg);
}
