/* The store's slower paths: choosing free slots, walking, and asking the tree. */
#include "../platform.h"

#include "store.h"

struct store dq_store(uint32_t capacity, uint64_t seed, bool holds)
{
    return (struct store){.capacity = capacity,
                          .id_count = seed,
                          .other_entries = -seed,
                          .head_slot = NO_SLOT,
                          .reclaim.kept = ALWAYS_KEPT,
                          .arrays = {.heap.streak_group = NO_GROUP, .has_holds = holds}};
}

void dq_store_release(struct store *store)
{
    dq_arrays_release(&store->arrays);
}

int dq_store_reserve(struct store *store, size_t count)
{
    if (count > store->capacity)
        return -ENOSPC;
    if (!dq_arrays_provide(&store->arrays, (uint32_t)count))
        return -ENOMEM;
    dq_reclaim_reserve(&store->reclaim, &store->arrays, (uint32_t)count);
    return 0;
}

void dq_store_trim(struct store *store)
{
    if (store->spares != 0)
        dq_bitmap_clear(&store->arrays.used, store->spare_base / WORD_BITS, store->spares);
    store->spares = 0;
    dq_reclaim_all(&store->reclaim, &store->arrays);
}

static void review_if_due(struct store *store)
{
    if (RARELY(store->reclaim.calls_to_review < 0))
        dq_reclaim_review(&store->reclaim, &store->arrays);
}

void dq_store_mark(struct store *store, size_t slot)
{
    if (dq_heap_mark(&store->arrays.heap, dq_store_slots(store), slot))
        dq_heap_repair(&store->arrays.heap, dq_store_slots(store));
    else /* One long job is enough for a call. */
        review_if_due(store);
}

/* Higher than any slot that lowest-first would give, with room to spare. */
static void set_high_slot(struct store *store)
{
    store->high_slot = 2 * (store->count + WORD_BITS);
}

/* Not inline, so that its caller needs no stack frame. */
static NOINLINE void finish_emptying(struct store *store, uint32_t slot, uint32_t word)
{
    dq_store_mark_if_winner(store, slot);
    dq_reclaim_after_free(&store->reclaim, &store->arrays, word * WORD_BITS);
}

void dq_store_free_distant_slot(struct store *store, uint32_t slot)
{
    uint32_t word = slot / WORD_BITS;
    uint64_t bits = dq_bit(slot);
    /* If it is lower than the spares, it takes their place. */
    if (slot < store->spare_base && store->spares != 0) {
        word = store->spare_base / WORD_BITS;
        bits = store->spares;
        store->spare_base = slot - slot % WORD_BITS;
        store->spares = dq_bit(slot);
    }
    set_high_slot(store);
    dq_bitmap_clear(&store->arrays.used, word, bits);
    if (dq_bitmap_word(&store->arrays.used, word) == 0)
        finish_emptying(store, slot, word);
    else
        dq_store_mark_if_winner(store, slot);
}

/*
 * Lowest first. Items that are added in a row then lie in a row, which makes runs and streaks, and
 * the top of the store empties after a burst.
 */
int dq_store_find_free_slot(struct store *store)
{
    struct arrays *arrays = &store->arrays;
    if (store->count == store->capacity)
        return -ENOSPC;
    uint32_t word = dq_bitmap_first_not_full(&arrays->used, arrays->opened);
    dq_reclaim_before_use(&store->reclaim, arrays, word * WORD_BITS);
    if (store->count == arrays->opened && !dq_arrays_open_more(arrays))
        return -ENOMEM;
    uint32_t end = arrays->opened < store->capacity ? arrays->opened : store->capacity;
    uint32_t usable = end - word * WORD_BITS;
    uint64_t bits = usable < WORD_BITS ? (UINT64_C(1) << usable) - 1 : UINT64_MAX;
    store->spare_base = word * WORD_BITS;
    store->spares = bits & ~dq_bitmap_word(&arrays->used, word);
    dq_bitmap_set(&arrays->used, word, store->spares);
    set_high_slot(store);
    return 0;
}

uint32_t dq_store_next(const struct store *store, uint32_t slot)
{
    uint32_t end = store->arrays.opened;
    for (; (slot = dq_bitmap_next(&store->arrays.used, slot, end)) < end; slot++)
        if (dq_store_slots(store)[slot].id != 0) /* Else it is a spare. */
            return slot;
    return NO_SLOT;
}

struct head dq_store_ask_tree_for_head(struct store *store)
{
    review_if_due(store);
    struct node first = dq_heap_find_first(&store->arrays.heap, dq_store_slots(store));
    uint32_t slot = (first.place - 1) & NO_SLOT;
    store->head_key = first.key;
    store->head_slot = NO_SLOT;
    /* At DELAYQ_NEVER, a slot would still match once its item had left. */
    if (first.key != 0) {
        store->head_slot = slot;
        store->head_sequence = dq_store_slots(store)[slot].sequence;
    }
    return (struct head){dq_deadline(first.key), slot};
}

int64_t dq_store_find_second(struct store *store)
{
    if (dq_store_count(store) < 2)
        return DELAYQ_NEVER;
    return dq_deadline(dq_heap_find_second(&store->arrays.heap, dq_store_slots(store)));
}

struct store_stats dq_store_stats(const struct store *store)
{
    return (struct store_stats){.entered = store->id_count + store->other_entries,
                                .held = store->held,
                                .peak = store->peak,
                                .bytes = dq_arrays_bytes(&store->arrays, store->reclaim.returned)};
}
