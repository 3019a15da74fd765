/* Held items. A held slot looks free to the tree, and stays in use. */
#include "../platform.h"

#include "store.h"

struct delayq_item dq_store_held_item(const struct store *store, uint32_t slot)
{
    const struct slot *slots = dq_store_slots(store);
    return (struct delayq_item){slots[slot].data, slots[slot].id ^ dq_slot_state(slots, slot),
                                slots[slot].next_deadline};
}

uint32_t dq_store_next_held(const struct store *store, uint32_t slot)
{
    if (store->held == 0)
        return NO_SLOT;
    slot = dq_bitmap_next(&dq_holds(&store->arrays)->slots, slot, store->arrays.opened);
    return slot < store->arrays.opened ? slot : NO_SLOT;
}

int64_t dq_store_delivery_time(const struct store *store, uint32_t slot)
{
    return ((const int64_t *)dq_holds(&store->arrays)->times.base)[slot];
}

int64_t dq_store_earliest_delivery(const struct store *store)
{
    int64_t earliest = DELAYQ_NEVER;
    for (uint32_t slot = 0; (slot = dq_store_next_held(store, slot)) != NO_SLOT; slot++)
        if (dq_store_delivery_time(store, slot) < earliest)
            earliest = dq_store_delivery_time(store, slot);
    return earliest;
}

void dq_store_hold(struct store *store, uint32_t slot, int64_t now)
{
    struct holds *holds = dq_holds(&store->arrays);
    ((int64_t *)holds->times.base)[slot] = now;
    dq_bitmap_set(&holds->slots, slot / WORD_BITS, dq_bit(slot));
    struct slot *held = &dq_store_slots(store)[slot];
    held->key = 0;
    held->next_deadline = DELAYQ_NEVER;
    held->id ^= HELD;
    store->held++;
    dq_store_mark_if_winner(store, slot);
}

void dq_store_change_hold(struct store *store, uint32_t slot, int state, int64_t next_deadline)
{
    struct slot *slots = dq_store_slots(store);
    store->returning -= slots[slot].next_deadline != DELAYQ_NEVER;
    store->returning += next_deadline != DELAYQ_NEVER;
    slots[slot].next_deadline = next_deadline;
    slots[slot].id ^= dq_slot_state(slots, slot) ^ (uint32_t)state;
}

static void end_hold(struct store *store, uint32_t slot)
{
    dq_store_change_hold(store, slot, PENDING, DELAYQ_NEVER);
    dq_bitmap_clear(&dq_holds(&store->arrays)->slots, slot / WORD_BITS, dq_bit(slot));
    store->held--;
}

void dq_store_requeue(struct store *store, uint32_t slot)
{
    int64_t deadline = dq_store_slots(store)[slot].next_deadline;
    end_hold(store, slot);
    store->other_entries++;
    dq_store_move(store, slot, deadline);
}

void dq_store_stop_held(struct store *store, uint32_t slot)
{
    end_hold(store, slot);
    dq_store_stop(store, slot);
}

void dq_store_drop_held(struct store *store, uint32_t slot)
{
    end_hold(store, slot);
    dq_store_remove(store, slot);
}
