/* Grows and shrinks the store. */
#include "../platform.h"

#include "store.h"

#include "block.h"

static uint32_t groups_for(uint32_t slots)
{
    return (slots + GROUP_SIZE - 1) / GROUP_SIZE;
}

static size_t slot_bytes(uint32_t groups)
{
    return sizeof(struct slot) * GROUP_SIZE * groups;
}

struct store dq_store(uint32_t capacity)
{
    return (struct store){.free = NO_SLOT, .capacity = capacity};
}

void dq_store_release(struct store *store)
{
    dq_block_free(store->slots, slot_bytes(store->heap.groups));
    dq_block_free(store->heap.nodes, dq_heap_bytes(store->heap.groups));
    store->slots = NULL;
    store->opened = 0;
    store->free = NO_SLOT;
    store->heap = (struct heap){0};
}

/* Changes nothing if it fails. Groups that it drops must be empty. */
static int resize(struct store *store, uint32_t groups)
{
    size_t bytes;
    if (__builtin_mul_overflow(slot_bytes(1), groups, &bytes))
        return -ENOMEM;
    struct node *nodes = dq_block_resize(NULL, 0, dq_heap_bytes(groups));
    if (!nodes)
        return -ENOMEM;
    /* A repair reads dirty groups, so it must come before they can be dropped. */
    dq_heap_repair(&store->heap, store->slots);
    uint32_t old_groups = store->heap.groups;
    struct slot *slots = dq_block_resize(store->slots, slot_bytes(old_groups), bytes);
    if (!slots) {
        dq_block_free(nodes, dq_heap_bytes(groups));
        return -ENOMEM;
    }
    store->slots = slots;
    struct node *old_nodes = store->heap.nodes;
    dq_heap_move(&store->heap, slots, nodes, groups);
    dq_block_free(old_nodes, dq_heap_bytes(old_groups));
    return 0;
}

static int grow(struct store *store)
{
    uint32_t groups = store->heap.groups + store->heap.groups / 2 + 1;
    uint32_t most = groups_for(store->capacity);
    return resize(store, groups < most ? groups : most);
}

/* A slot beyond the capacity stays off the free list, so a full queue has no free slot. */
static void open_slot(struct store *store, uint32_t slot)
{
    if (slot < store->capacity)
        dq_store_free_slot(store, slot);
    else
        store->slots[slot] = (struct slot){DELAYQ_NEVER, FREE_SEQUENCE, NO_SLOT, NULL};
}

int dq_store_open_group(struct store *store)
{
    if (store->opened >= store->capacity)
        return -ENOSPC;
    if (store->opened == store->heap.groups * GROUP_SIZE && grow(store) < 0)
        return -ENOMEM;
    for (uint32_t i = GROUP_SIZE; i-- > 0;)
        open_slot(store, store->opened + i);
    store->opened += GROUP_SIZE;
    return 0;
}

int dq_store_reserve(struct store *store, size_t count)
{
    if (count > store->capacity)
        return -ENOSPC;
    uint32_t groups = groups_for((uint32_t)count);
    return groups > store->heap.groups ? resize(store, groups) : 0;
}

void dq_store_trim(struct store *store)
{
    uint32_t end = store->opened;
    while (end > 0 && !dq_store_holds_item(store, end - 1))
        end--;
    if (end == 0) {
        dq_store_release(store);
        return;
    }
    uint32_t groups = groups_for(end);
    /* If this fails, the memory is merely kept. */
    if (groups < store->heap.groups && resize(store, groups) < 0)
        return;
    /* Low slots are reused first, which leaves more for the next trim. */
    store->opened = groups * GROUP_SIZE;
    store->free = NO_SLOT;
    for (uint32_t slot = store->opened; slot-- > 0;)
        if (!dq_store_holds_item(store, slot))
            open_slot(store, slot);
}

/* Draining scrambles the free list. Starting over lets new items fill one group at a time. */
void dq_store_start_over(struct store *store, uint32_t slot)
{
    if (dq_heap_is_winner(&store->heap, slot))
        dq_heap_mark(&store->heap, store->slots, slot);
    dq_heap_repair(&store->heap, store->slots);
    store->opened = 0;
    store->free = NO_SLOT;
}

uint32_t dq_store_next(const struct store *store, uint32_t slot)
{
    while (slot < store->opened && !dq_store_holds_item(store, slot))
        slot++;
    return slot < store->opened ? slot : NO_SLOT;
}

size_t dq_store_bytes(const struct store *store)
{
    return slot_bytes(store->heap.groups) + dq_heap_bytes(store->heap.groups);
}
