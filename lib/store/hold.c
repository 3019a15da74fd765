/* Held items. A held slot looks free to the tree and used to the bitmap, and needs no extra room.
 */
#include "../platform.h"

#include "store.h"

int dq_store_state(const struct store *store, delayq_id id)
{
    if (dq_slot_of(id) >= store->opened || !(id & ID_NONZERO))
        return -ENOENT;
    uint64_t state = dq_store_slots(store)[dq_slot_of(id)].id ^ id;
    return state <= DELAYQ_HELD_CANCELLED ? (int)state : -ENOENT;
}

bool dq_store_is_held(const struct store *store, uint32_t slot)
{
    return dq_slot_state(dq_store_slots(store), slot) != DELAYQ_PENDING;
}

struct delayq_item dq_store_held_item(const struct store *store, uint32_t slot)
{
    const struct slot *slots = dq_store_slots(store);
    return (struct delayq_item){slots[slot].data, slots[slot].id ^ dq_slot_state(slots, slot),
                                slots[slot].next_deadline};
}

void dq_store_hold(struct store *store, uint32_t slot)
{
    struct slot *held = &dq_store_slots(store)[slot];
    held->urgency = 0;
    held->next_deadline = DELAYQ_NEVER;
    held->id ^= DELAYQ_HELD;
    store->held++;
    dq_store_mark_if_winner(store, slot);
}

void dq_store_change_hold(struct store *store, uint32_t slot, enum delayq_state state,
                          int64_t next_deadline)
{
    struct slot *slots = dq_store_slots(store);
    store->returning -= slots[slot].next_deadline != DELAYQ_NEVER;
    store->returning += next_deadline != DELAYQ_NEVER;
    slots[slot].next_deadline = next_deadline;
    slots[slot].id ^= dq_slot_state(slots, slot) ^ state;
}

static void end_hold(struct store *store, uint32_t slot)
{
    dq_store_change_hold(store, slot, DELAYQ_PENDING, DELAYQ_NEVER);
    store->held--;
}

void dq_store_requeue(struct store *store, uint32_t slot)
{
    int64_t deadline = dq_store_slots(store)[slot].next_deadline;
    end_hold(store, slot);
    store->requeued++;
    dq_store_move(store, slot, deadline);
}

void dq_store_drop_held(struct store *store, uint32_t slot)
{
    end_hold(store, slot);
    dq_store_remove(store, slot);
}
