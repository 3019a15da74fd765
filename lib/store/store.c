/* The store's slower paths: choosing free slots, walking, and asking the tree. */
#include "../platform.h"

#include "store.h"

#include "memory.h"

struct store dq_store(uint32_t capacity)
{
    return (struct store){
        .capacity = capacity, .head_slot = NO_SLOT, .heap.streak_group = NO_GROUP};
}

static void give_up_spares(struct store *store)
{
    if (store->spares != 0)
        dq_usage_free(&store->usage, store->spare_word, store->spares);
    store->spares = 0;
}

/* The spares are in another word. The lower of the two is kept for the next adds. */
void dq_store_free_distant_slot(struct store *store, uint32_t slot)
{
    uint64_t bit = UINT64_C(1) << slot % WORD_BITS;
    if (slot / WORD_BITS > store->spare_word) {
        dq_usage_free(&store->usage, slot / WORD_BITS, bit);
    } else {
        give_up_spares(store);
        store->spare_word = slot / WORD_BITS;
        store->spares = bit;
    }
    dq_store_mark_if_winner(store, slot);
}

/*
 * Lowest first. Items that are added in a row then lie in a row, which makes runs and streaks, and
 * the top of the store empties after a burst.
 */
int dq_store_find_free_slot(struct store *store)
{
    if (store->count == store->capacity)
        return -ENOSPC;
    if (store->count == store->opened && dq_memory_open_group(store) < 0)
        return -ENOMEM;
    uint32_t word = dq_usage_first_open(&store->usage, dq_words_for(store->opened));
    uint32_t end = store->opened < store->capacity ? store->opened : store->capacity;
    uint32_t usable = end - word * WORD_BITS;
    uint64_t bits = usable < WORD_BITS ? (UINT64_C(1) << usable) - 1 : UINT64_MAX;
    store->spare_word = word;
    store->spares = bits & ~dq_usage_word(&store->usage, word);
    dq_usage_set_word(&store->usage, word, bits);
    if (store->spares == bits)
        dq_memory_fill_hole(store, word);
    return 0;
}

void dq_store_trim(struct store *store)
{
    give_up_spares(store);
    dq_memory_trim(store);
}

uint32_t dq_store_next(const struct store *store, uint32_t slot)
{
    uint32_t words = dq_words_for(store->opened);
    while (slot < store->opened) {
        uint64_t ahead = dq_usage_word(&store->usage, slot / WORD_BITS) >> slot % WORD_BITS;
        if (ahead == 0) {
            slot = dq_usage_next_used(&store->usage, slot / WORD_BITS + 1, words) * WORD_BITS;
            continue;
        }
        slot += (uint32_t)__builtin_ctzll(ahead);
        if (dq_store_slots(store)[slot].id != 0) /* Else it is a spare. */
            return slot;
        slot++;
    }
    return NO_SLOT;
}

struct head dq_store_ask_tree_for_head(struct store *store)
{
    struct node first = dq_heap_find_first(&store->heap, dq_store_slots(store));
    uint32_t slot = (first.place - 1) & NO_SLOT;
    store->head_urgency = first.urgency;
    store->head_slot = NO_SLOT;
    /* At DELAYQ_NEVER, a slot would still match once its item had left. */
    if (first.urgency != 0) {
        store->head_slot = slot;
        store->head_rank = dq_store_slots(store)[slot].rank;
    }
    return (struct head){dq_deadline(first.urgency), slot};
}

int64_t dq_store_find_second(struct store *store)
{
    if (dq_store_count(store) < 2)
        return DELAYQ_NEVER;
    return dq_deadline(dq_heap_find_second(&store->heap, dq_store_slots(store)));
}

struct store_stats dq_store_stats(const struct store *store)
{
    return (struct store_stats){.entered = store->added + store->requeued,
                                .held = store->held,
                                .peak = store->peak,
                                .bytes = dq_memory_bytes(store)};
}
