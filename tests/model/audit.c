/* Checks the store's invariants by slow, plain scans. */
#include "audit.h"

#include "queue/state.h"

static bool is_before(const struct slot *a, const struct slot *b)
{
    return a->deadline < b->deadline || (a->deadline == b->deadline && a->sequence < b->sequence);
}

static bool are_same(struct node a, struct node b)
{
    return a.slot == b.slot && a.deadline == b.deadline;
}

static struct node better_of(const struct store *store, struct node a, struct node b)
{
    if (a.slot == NO_SLOT || b.slot == NO_SLOT)
        return a.slot == NO_SLOT ? b : a;
    return is_before(&store->slots[a.slot], &store->slots[b.slot]) ? a : b;
}

static struct node winner_of(const struct store *store, uint32_t group)
{
    struct node best = {DELAYQ_NEVER, NO_SLOT};
    for (uint32_t slot = group * GROUP_SIZE; slot < (group + 1) * GROUP_SIZE; slot++)
        if (slot < store->opened && dq_store_holds_item(store, slot))
            best = better_of(store, best, (struct node){store->slots[slot].deadline, slot});
    return best;
}

static bool is_dirty(const struct heap *heap, uint32_t group)
{
    for (uint32_t i = 0; i < heap->dirty_count; i++)
        if (heap->dirty[i] == group)
            return true;
    return false;
}

static const char *audit_heap(const struct store *store)
{
    const struct heap *heap = &store->heap;
    if (heap->dirty_count >= DIRTY_LIMIT)
        return "the dirty list has no room left";
    for (uint32_t group = 0; group < heap->groups; group++) {
        struct node dirty = {INT64_MIN, NO_SLOT};
        if (!are_same(heap->leaves[group], is_dirty(heap, group) ? dirty : winner_of(store, group)))
            return "a leaf is neither marked dirty nor its group's winner";
    }
    for (size_t at = 1; at < heap->groups && heap->dirty_count == 0; at++)
        if (!are_same(heap->nodes[at],
                      better_of(store, heap->nodes[2 * at], heap->nodes[2 * at + 1])))
            return "a node is not the earlier of its children";
    return NULL;
}

static const char *audit_store(const struct store *store, size_t pending)
{
    size_t usable = store->opened < store->capacity ? store->opened : store->capacity;
    size_t free_count = 0;
    for (uint32_t slot = store->free; slot != NO_SLOT; slot = (uint32_t)store->slots[slot].id)
        if (slot >= usable || dq_store_holds_item(store, slot) || ++free_count > usable)
            return "the free list is broken";
    if (free_count + pending != usable)
        return "a slot is neither free nor an item's";
    return audit_heap(store);
}

const char *audit_queue(const delayq *queue, size_t pending, size_t held)
{
    return audit_store(&queue->store, pending + held);
}

int64_t second_deadline(delayq *queue)
{
    return dq_store_find_second(&queue->store);
}

void make_ids_wrap_after(delayq *queue, uint64_t offers)
{
    queue->store.added = UINT64_MAX - offers;
}
