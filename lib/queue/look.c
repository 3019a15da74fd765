/* The public calls that look at pending items, and delayq_clear, which is a walk over them. */
#include "../platform.h"

#include "held.h"

int delayq_peek(delayq *queue, struct delayq_item *item)
{
    if (!queue || !item)
        return -EINVAL;
    dq_enter(queue);
    uint32_t slot = dq_store_find_head(&queue->store).slot;
    if (slot != NO_SLOT)
        *item = dq_store_item(&queue->store, slot);
    dq_leave(queue);
    return slot != NO_SLOT ? 0 : -ENOENT;
}

int delayq_get(delayq *queue, delayq_id id, struct delayq_item *item)
{
    if (!queue || !item)
        return -EINVAL;
    dq_enter(queue);
    int state = dq_store_state(&queue->store, id);
    if (state == DELAYQ_PENDING)
        *item = dq_store_item(&queue->store, dq_slot_of(id));
    else if (state > DELAYQ_PENDING)
        *item = dq_store_held_item(&queue->store, dq_slot_of(id));
    dq_leave(queue);
    return state;
}

size_t delayq_size(delayq *queue)
{
    if (!queue)
        return 0;
    dq_enter(queue);
    size_t size = dq_store_count(&queue->store);
    dq_leave(queue);
    return size;
}

void delayq_foreach(delayq *queue, delayq_item_fn *visit, void *arg)
{
    if (!queue || !visit)
        return;
    delayq_lock(queue);
    queue->visiting++;
    dq_note_change(queue); /* So that no offer skips its checks. */
    for (uint32_t slot = 0; (slot = dq_store_next(&queue->store, slot)) != NO_SLOT; slot++) {
        struct delayq_item item = dq_store_item(&queue->store, slot);
        if (!dq_store_is_held(&queue->store, slot))
            visit(&item, arg);
    }
    queue->visiting--;
    delayq_unlock(queue);
}

struct clearing {
    delayq *queue;
    delayq_item_fn *release;
    void *arg;
    size_t count;
};

static void clear_item(const struct delayq_item *item, void *arg)
{
    struct clearing *clearing = arg;
    delayq_remove(clearing->queue, item->id, NULL);
    clearing->count++;
    if (clearing->release)
        clearing->release(item, clearing->arg);
}

static void cancel_all_held(delayq *queue)
{
    for (uint32_t slot = 0; (slot = dq_store_next(&queue->store, slot)) != NO_SLOT; slot++)
        if (dq_store_is_held(&queue->store, slot))
            dq_cancel_held(queue, slot);
}

size_t delayq_clear(delayq *queue, delayq_item_fn *release, void *arg)
{
    if (!queue)
        return 0;
    struct clearing clearing = {.queue = queue, .release = release, .arg = arg};
    delayq_lock(queue);
    /* Held items first, or a delayq_done in `release` could make one pending behind the walk. */
    if (dq_holds_items(queue))
        cancel_all_held(queue);
    delayq_foreach(queue, clear_item, &clearing);
    delayq_unlock(queue);
    return clearing.count;
}
