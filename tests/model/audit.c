/* Checks the store's invariants by slow, plain scans. */
#include "audit.h"

#include "queue/queue.h"

static bool is_pending(const struct store *store, uint32_t slot)
{
    return slot < store->arrays.opened && dq_store_slots(store)[slot].id != 0 &&
           dq_store_is_pending(store, slot);
}

static bool are_same(struct node a, struct node b)
{
    return a.place == b.place && a.key == b.key;
}

static struct node better_of(const struct store *store, struct node a, struct node b)
{
    if (a.place == 0 || b.place == 0)
        return a.place == 0 ? b : a;
    if (a.key != b.key)
        return a.key > b.key ? a : b;
    const struct slot *slots = dq_store_slots(store);
    return slots[a.place - 1].sequence < slots[b.place - 1].sequence ? a : b;
}

static struct node winner_of(const struct store *store, uint32_t group)
{
    struct node best = {0};
    for (uint32_t slot = group * GROUP_SIZE; slot < (group + 1) * GROUP_SIZE; slot++)
        if (is_pending(store, slot))
            best =
                better_of(store, best, (struct node){dq_store_slots(store)[slot].key, slot + 1, 0});
    return best;
}

static bool is_dirty(const struct heap *heap, uint32_t group)
{
    uint32_t dirty = heap->first_dirty;
    for (uint32_t i = 0; i < heap->dirty_count; i++, dirty = heap->leaves[dirty].next_dirty)
        if (dirty == group)
            return true;
    return false;
}

static const char *audit_leaves(const struct store *store)
{
    const struct heap *heap = &store->arrays.heap;
    struct node first = {0};
    if (heap->dirty_count >= DIRTY_LIMIT)
        return "the dirty list has no room left";
    for (uint32_t group = 0; group < store->arrays.opened / GROUP_SIZE; group++) {
        struct node winner = winner_of(store, group);
        struct node dirty = {DIRTY_KEY, 0, 0};
        if (!are_same(heap->leaves[group], is_dirty(heap, group) ? dirty : winner))
            return "a leaf is neither marked dirty nor its group's winner";
        first = better_of(store, first, winner);
    }
    if (store->head_slot != NO_SLOT && first.key > store->head_key)
        return "an item is before the remembered head";
    return NULL;
}

static const char *audit_tree(const struct store *store)
{
    const struct heap *heap = &store->arrays.heap;
    size_t count = store->arrays.opened / GROUP_SIZE;
    if (heap->height > 0 && count <= (size_t)1 << (heap->height - 1))
        return "the tree is taller than it need be";
    for (uint32_t level = 0; level < heap->height && heap->dirty_count == 0; level++) {
        const struct node *children = dq_heap_level(heap, level)->base;
        const struct node *parents =
            level + 1 < heap->height ? dq_heap_level(heap, level + 1)->base : &heap->root;
        count = (count + 1) / 2;
        for (size_t at = 0; at < count; at++)
            if (!are_same(parents[at], better_of(store, children[2 * at], children[2 * at + 1])))
                return "a node is not the earlier of its children";
    }
    return NULL;
}

static bool has_bit(uint64_t bits, uint32_t index)
{
    return bits >> index % WORD_BITS & 1;
}

static const char *audit_bitmap(const struct bitmap *bitmap, uint32_t slots)
{
    const struct summary *lower = bitmap->summaries[0].base;
    const struct summary *upper = bitmap->summaries[1].base;
    for (uint32_t word = 0; word * WORD_BITS < slots; word++) {
        uint64_t bits = dq_bitmap_word(bitmap, word);
        uint32_t at = word / WORD_BITS;
        if (has_bit(lower[at].any, word) != (bits != 0) ||
            has_bit(lower[at].full, word) != (bits == UINT64_MAX) ||
            has_bit(upper[at / WORD_BITS].any, at) != (lower[at].any != 0) ||
            has_bit(upper[at / WORD_BITS].full, at) != (lower[at].full == UINT64_MAX))
            return "a summary disagrees with the bitmap";
    }
    return NULL;
}

static const char *audit_holds(const struct store *store)
{
    const struct holds *holds = dq_holds(&store->arrays);
    if (!holds)
        return store->held > 0 ? "items are held with no record" : NULL;
    for (uint32_t slot = 0; slot < store->arrays.opened; slot++)
        if (has_bit(dq_bitmap_word(&holds->slots, slot / WORD_BITS), slot) !=
            (dq_store_slots(store)[slot].id != 0 && !dq_store_is_pending(store, slot)))
            return "the bitmap of holds disagrees with the slots";
    return audit_bitmap(&holds->slots, store->arrays.opened);
}

static const char *audit_reclaim(const struct store *store)
{
    const struct reclaim *reclaim = &store->reclaim;
    uint32_t free_slots = 0;
    if (reclaim->kept % CHUNK != 0 || reclaim->kept < reclaim->reserved)
        return "what is kept is not whole chunks, or is less than is reserved";
    for (uint32_t chunk = reclaim->kept; chunk + CHUNK <= store->arrays.opened; chunk += CHUNK) {
        uint64_t used = 0;
        for (uint32_t slot = chunk; slot < chunk + CHUNK; slot += WORD_BITS)
            used |= dq_bitmap_word(&store->arrays.used, slot / WORD_BITS);
        free_slots += used == 0 ? CHUNK : 0;
    }
    return free_slots != reclaim->returned ? "the count of returned slots is wrong" : NULL;
}

static const char *audit_slots(const struct store *store, size_t pending, size_t held)
{
    size_t returning = 0;
    for (uint32_t slot = 0; slot < store->arrays.opened; slot++) {
        const struct slot *its = &dq_store_slots(store)[slot];
        bool spare = slot - slot % WORD_BITS == store->spare_base && has_bit(store->spares, slot);
        bool used = has_bit(dq_bitmap_word(&store->arrays.used, slot / WORD_BITS), slot);
        if (used != (its->id != 0) + spare || (used && slot >= store->capacity))
            return "the bitmap disagrees with the slots";
        if (is_pending(store, slot)) {
            pending--;
        } else if (its->key != 0) {
            return "a slot that is not pending has a deadline";
        } else if (its->id != 0) {
            held--;
            returning += its->next_deadline != DELAYQ_NEVER;
        }
    }
    return pending || held || returning != store->returning ? "the counts are wrong" : NULL;
}

const char *audit_queue(const delayq *queue, size_t pending, size_t held)
{
    const struct store *store = &queue->store;
    const char *failure = audit_slots(store, pending, held);
    failure = failure ? failure : audit_bitmap(&store->arrays.used, store->arrays.opened);
    failure = failure ? failure : audit_holds(store);
    failure = failure ? failure : audit_reclaim(store);
    failure = failure ? failure : audit_leaves(store);
    return failure ? failure : audit_tree(store);
}

int64_t second_deadline(delayq *queue)
{
    return dq_store_find_second(&queue->store);
}

void make_ids_wrap_after(delayq *queue, uint64_t offers)
{
    queue->store.id_count = UINT64_MAX - offers;
    queue->store.other_entries = offers + 1;
}
