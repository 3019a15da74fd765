/* The public calls that look at pending items, and delayq_clear, which is a walk over them. */
#include "../platform.h"

#include "call.h"

static int copy_item(const delayq *queue, uint32_t slot, struct delayq_item *item)
{
    if (slot == NO_SLOT)
        return -ENOENT;
    *item = dq_store_item(&queue->store, slot);
    return 0;
}

int delayq_peek(delayq *queue, struct delayq_item *item)
{
    if (!queue || !item)
        return -EINVAL;
    dq_enter(queue);
    int result = copy_item(queue, dq_store_find_head(&queue->store).slot, item);
    dq_leave(queue);
    return result;
}

int delayq_get(delayq *queue, delayq_id id, struct delayq_item *item)
{
    if (!queue || !item)
        return -EINVAL;
    dq_enter(queue);
    int result = copy_item(queue, dq_store_has(&queue->store, id) ? dq_slot_of(id) : NO_SLOT, item);
    dq_leave(queue);
    return result;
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
    for (uint32_t slot = 0; (slot = dq_store_next(&queue->store, slot)) != NO_SLOT; slot++) {
        struct delayq_item item = dq_store_item(&queue->store, slot);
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

size_t delayq_clear(delayq *queue, delayq_item_fn *release, void *arg)
{
    struct clearing clearing = {.queue = queue, .release = release, .arg = arg};
    delayq_foreach(queue, clear_item, &clearing);
    return clearing.count;
}
