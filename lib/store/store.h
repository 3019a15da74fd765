/* Items by id, and the earliest of them. It knows nothing of clocks, locks or descriptors. */
#ifndef DQ_STORE_H
#define DQ_STORE_H

#include "heap.h"

#define CAPACITY_LIMIT (UINT32_C(1) << 28)

/*
 * An id is, from the top: 34 bits of the count of items added, a 1 so that no id is 0, and 29 bits
 * of slot index. A free slot's id field holds the index of the next free slot, which is never its
 * own, so no id can match it.
 */
#define ID_COUNT_SHIFT 30
#define ID_NONZERO (UINT64_C(1) << 29)

struct store {
    struct slot *slots; /* Room for heap.groups groups. An item never changes slot. */
    uint32_t opened;    /* Slots initialised so far, in whole groups. The rest are untouched. */
    uint32_t free;      /* A list of the opened, empty slots whose index is below `capacity`. */
    uint32_t capacity;
    uint32_t count;
    uint64_t added;
    uint64_t sequence;
    struct heap heap;
};

struct store dq_store(uint32_t capacity);
/* Frees the memory, and forgets any items. */
void dq_store_release(struct store *store);

/* Fills the free list, which must be empty. Fails with -ENOSPC or -ENOMEM. */
int dq_store_open_group(struct store *store);
int dq_store_reserve(struct store *store, size_t count);
/* Call it when the last item has left `slot`. */
void dq_store_start_over(struct store *store, uint32_t slot);
void dq_store_trim(struct store *store);
size_t dq_store_bytes(const struct store *store);

static inline bool dq_store_has_free_slot(const struct store *store)
{
    return store->free != NO_SLOT;
}

static inline bool dq_store_holds_item(const struct store *store, uint32_t slot)
{
    return store->slots[slot].sequence != FREE_SEQUENCE;
}

static inline uint32_t dq_slot_of(delayq_id id)
{
    return (uint32_t)id & NO_SLOT;
}

static inline bool dq_store_has(const struct store *store, delayq_id id)
{
    return dq_slot_of(id) < store->opened && store->slots[dq_slot_of(id)].id == id;
}

static inline struct delayq_item dq_store_item(const struct store *store, uint32_t slot)
{
    const struct slot *from = &store->slots[slot];
    return (struct delayq_item){.data = from->data, .id = from->id, .deadline = from->deadline};
}

static inline uint32_t dq_store_count(const struct store *store)
{
    return store->count;
}

static inline uint64_t dq_store_added(const struct store *store)
{
    return store->added;
}

/* The first slot from `slot` on that has an item, or NO_SLOT. */
uint32_t dq_store_next(const struct store *store, uint32_t slot);

static inline struct node dq_store_find_head(struct store *store)
{
    return dq_heap_first(&store->heap, store->slots);
}

/* The deadline that would come first without the head, which must exist. */
static inline int64_t dq_store_find_second(struct store *store)
{
    return dq_heap_second(&store->heap, store->slots);
}

/* Needs a free slot. `id` may be NULL. */
static inline void dq_store_add(struct store *store, int64_t deadline, void *data, delayq_id *id)
{
    uint32_t slot = store->free;
    delayq_id new_id = store->added++ << ID_COUNT_SHIFT | ID_NONZERO | slot;
    store->free = (uint32_t)store->slots[slot].id;
    store->slots[slot] = (struct slot){deadline, store->sequence++, new_id, data};
    store->count++;
    if (id)
        *id = new_id;
    if (dq_heap_may_win(&store->heap, slot, deadline))
        dq_heap_mark(&store->heap, store->slots, slot);
}

static inline void dq_store_move(struct store *store, uint32_t slot, int64_t deadline)
{
    store->slots[slot].deadline = deadline;
    store->slots[slot].sequence = store->sequence++;
    if (dq_heap_is_winner(&store->heap, slot) || dq_heap_may_win(&store->heap, slot, deadline))
        dq_heap_mark(&store->heap, store->slots, slot);
}

static inline void dq_store_free_slot(struct store *store, uint32_t slot)
{
    store->slots[slot] = (struct slot){DELAYQ_NEVER, FREE_SEQUENCE, store->free, NULL};
    store->free = slot;
}

static inline void dq_store_remove(struct store *store, uint32_t slot)
{
    dq_store_free_slot(store, slot);
    if (--store->count == 0 && store->opened > GROUP_SIZE)
        dq_store_start_over(store, slot);
    else if (dq_heap_is_winner(&store->heap, slot))
        dq_heap_mark(&store->heap, store->slots, slot);
}

#endif
