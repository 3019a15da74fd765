/* Items by id, and the earliest of them. It knows nothing of locks, timers or descriptors. */
#ifndef DQ_STORE_H
#define DQ_STORE_H

#include "reclaim.h"

#define CAPACITY_LIMIT (UINT32_C(1) << 28)

/* A slot's state. The first four are those of enum delayq_state. */
enum slot_state {
    PENDING = DELAYQ_PENDING,
    HELD = DELAYQ_HELD,
    HELD_AGAIN = DELAYQ_HELD_AGAIN,
    HELD_CANCELLED = DELAYQ_HELD_CANCELLED,
    HELD_HASTENED, /* As HELD_AGAIN, but a retry may bring its next deadline forward. */
    HELD_CLEARED,  /* As HELD_CANCELLED, but by delayq_clear. */
    STOPPED,       /* A timer that only keeps its slot. */
};

/* The earliest pending item, or {DELAYQ_NEVER, NO_SLOT}. */
struct head {
    int64_t deadline;
    uint32_t slot;
};

struct store {
    uint32_t count; /* Slots in use: pending, held and stopped. */
    uint32_t peak;
    uint32_t capacity;
    /* Free slots for the next adds, as bits from `spare_base` on. The bitmap has them as in use. */
    uint32_t spare_base;
    uint64_t spares;
    uint64_t id_count; /* The seed, plus the items added. */
    uint64_t sequence; /* How many times a deadline has been set. */
    /* No item is before this key and sequence. If that slot has them, it is the head. */
    uint64_t head_key;
    uint64_t head_sequence;
    uint32_t head_slot; /* NO_SLOT if it is not known. */
    uint32_t high_slot; /* A slot above it is not made a spare, so items drift to low slots. */
    struct reclaim reclaim;
    struct arrays arrays;
    uint32_t held;
    uint32_t stopped;
    uint32_t returning;     /* Held, with a next deadline before DELAYQ_NEVER. */
    uint64_t other_entries; /* What `id_count` lacks of store_stats.entered. */
};

struct store_stats {
    uint64_t entered; /* Times that an item has become pending. */
    uint64_t held;
    uint64_t peak;
    uint64_t bytes;
};

/* The store as a whole */

/* Stores with different seeds give different ids. Only one that `holds` can hold an item. */
struct store dq_store(uint32_t capacity, uint64_t seed, bool holds);
/* Frees the memory. The store must not be used again. */
void dq_store_release(struct store *store);
int dq_store_reserve(struct store *store, size_t count);
void dq_store_trim(struct store *store);
struct store_stats dq_store_stats(const struct store *store);

/* Pending items only. */
static inline uint32_t dq_store_count(const struct store *store)
{
    return store->count - store->held - store->stopped;
}

static inline uint32_t dq_store_room(const struct store *store)
{
    return store->capacity - store->count;
}

static inline uint64_t dq_store_sequence(const struct store *store)
{
    return store->sequence;
}

/* Looking at items */

static inline struct slot *dq_store_slots(const struct store *store)
{
    return store->arrays.slots.base;
}

/* Whether `id` is pending, in slot dq_slot_of(id). */
static inline bool dq_store_has(const struct store *store, delayq_id id)
{
    return id != 0 && dq_slot_of(id) < store->arrays.opened &&
           dq_store_slots(store)[dq_slot_of(id)].id == id;
}

ALWAYS_INLINE void dq_store_prefetch(const struct store *store, delayq_id id)
{
    if (dq_slot_of(id) < store->arrays.opened) {
        __builtin_prefetch(&dq_store_slots(store)[dq_slot_of(id)]);
        __builtin_prefetch(&store->arrays.heap.leaves[dq_slot_of(id) / GROUP_SIZE]);
    }
}

static inline struct delayq_item dq_store_item(const struct store *store, uint32_t slot)
{
    const struct slot *from = &dq_store_slots(store)[slot];
    return (struct delayq_item){from->data, from->id, dq_deadline(from->key)};
}

/* `sequence` is from dq_store_sequence. */
static inline bool dq_store_was_set_before(const struct store *store, uint32_t slot,
                                           uint64_t sequence)
{
    return dq_store_slots(store)[slot].sequence < sequence;
}

/* The first slot from `slot` on that is in use, or NO_SLOT. */
uint32_t dq_store_next(const struct store *store, uint32_t slot);

/* It also makes any review of memory that is due. */
struct head dq_store_ask_tree_for_head(struct store *store);

ALWAYS_INLINE struct head dq_store_find_head(struct store *store)
{
    uint32_t slot = store->head_slot;
    if (dq_reclaim_count_call(&store->reclaim) || slot >= store->arrays.opened ||
        dq_store_slots(store)[slot].sequence != store->head_sequence ||
        dq_store_slots(store)[slot].key != store->head_key)
        return dq_store_ask_tree_for_head(store);
    return (struct head){dq_deadline(store->head_key), slot};
}

/*
 * Call it when the head that was just found is about to leave. Items that were set one after
 * another for the same deadline form a run, and nothing can come between them. So guess that the
 * next slot continues it, which saves a search if it is true.
 */
static inline void dq_store_expect_run(struct store *store)
{
    store->head_slot++;
    store->head_sequence++;
}

/* The deadline that would come first without the head. */
int64_t dq_store_find_second(struct store *store);

/* Held items, which keep their slot and id, and are otherwise not pending */

/* An enum slot_state, or -ENOENT. */
static inline int dq_store_state(const struct store *store, delayq_id id)
{
    if (dq_slot_of(id) >= store->arrays.opened || !(id & ID_NONZERO))
        return -ENOENT;
    uint64_t state = dq_store_slots(store)[dq_slot_of(id)].id ^ id;
    return state <= STOPPED ? (int)state : -ENOENT;
}

static inline bool dq_is_held(int state)
{
    return state >= HELD && state <= HELD_CLEARED;
}

static inline bool dq_store_is_pending(const struct store *store, uint32_t slot)
{
    return dq_slot_state(dq_store_slots(store), slot) == PENDING;
}

static inline uint32_t dq_store_held(const struct store *store)
{
    return store->held;
}

/* With its next deadline, or else DELAYQ_NEVER. */
struct delayq_item dq_store_held_item(const struct store *store, uint32_t slot);

static inline uint32_t dq_store_returning(const struct store *store)
{
    return store->returning;
}

/* The first slot from `slot` on whose item is held, or NO_SLOT. */
uint32_t dq_store_next_held(const struct store *store, uint32_t slot);
int64_t dq_store_delivery_time(const struct store *store, uint32_t slot);
/* DELAYQ_NEVER if no item is held. */
int64_t dq_store_earliest_delivery(const struct store *store);

void dq_store_hold(struct store *store, uint32_t slot, int64_t now);
void dq_store_change_hold(struct store *store, uint32_t slot, int state, int64_t next_deadline);
/* These end a hold: the item becomes pending at its next deadline, is stopped, or leaves. */
void dq_store_requeue(struct store *store, uint32_t slot);
void dq_store_stop_held(struct store *store, uint32_t slot);
void dq_store_drop_held(struct store *store, uint32_t slot);

/* The steps of a change, for the store's own use */

void dq_store_free_distant_slot(struct store *store, uint32_t slot);
/* Marks the slot's group, which is always safe, and makes any review of memory that is due. */
void dq_store_mark(struct store *store, size_t slot);

/* Returns whether it must be marked. */
static inline bool dq_store_set_deadline(struct store *store, uint32_t slot, int64_t deadline)
{
    uint64_t key = dq_key(deadline);
    dq_store_slots(store)[slot].key = key;
    dq_store_slots(store)[slot].sequence = store->sequence++;
    if (RARELY(key > store->head_key))
        store->head_slot = NO_SLOT;
    return dq_reclaim_count_call(&store->reclaim) ||
           dq_heap_may_win(&store->arrays.heap, slot, key);
}

static inline void dq_store_mark_if_winner(struct store *store, uint32_t slot)
{
    if (dq_heap_is_winner(&store->arrays.heap, slot))
        dq_store_mark(store, slot);
}

/* Changing pending items */

static inline bool dq_store_has_free_slot(const struct store *store)
{
    return store->spares != 0;
}

/* Call it only if the above is false, to make it true. Fails with -ENOSPC or -ENOMEM. */
int dq_store_find_free_slot(struct store *store);

/* The id that the next add will give. It needs a free slot, as the add does. */
static inline delayq_id dq_store_next_id(const struct store *store)
{
    uint32_t slot = store->spare_base + (uint32_t)__builtin_ctzll(store->spares);
    return store->id_count << ID_COUNT_SHIFT | ID_NONZERO | slot;
}

/* `id` is from dq_store_next_id. */
ALWAYS_INLINE void dq_store_add(struct store *store, int64_t deadline, void *data, delayq_id id)
{
    uint32_t slot = dq_slot_of(id);
    store->id_count++;
    store->spares &= store->spares - 1;
    if (RARELY(++store->count > store->peak))
        store->peak = store->count;
    dq_store_slots(store)[slot].id = id;
    dq_store_slots(store)[slot].data = data;
    if (dq_store_set_deadline(store, slot, deadline))
        dq_store_mark(store, slot);
}

ALWAYS_INLINE void dq_store_move(struct store *store, uint32_t slot, int64_t deadline)
{
    if (dq_store_set_deadline(store, slot, deadline) ||
        dq_heap_is_winner(&store->arrays.heap, slot))
        dq_store_mark(store, slot);
}

ALWAYS_INLINE void dq_store_remove(struct store *store, uint32_t slot)
{
    dq_store_slots(store)[slot].key = 0;
    dq_store_slots(store)[slot].id = 0;
    dq_store_slots(store)[slot].data = NULL; /* Or it would hide a leak from a leak checker. */
    store->count--;
    /* The next add gets this slot while it is in the cache, unless that would pin a high page. */
    if (RARELY(slot > store->high_slot) ||
        RARELY(store->spares != 0 && slot - slot % WORD_BITS != store->spare_base)) {
        dq_store_free_distant_slot(store, slot);
        return;
    }
    store->spare_base = slot - slot % WORD_BITS;
    store->spares |= dq_bit(slot);
    dq_store_mark_if_winner(store, slot);
}

/* Moves an item later. It keeps its sequence, so it does not count as newly set. */
static inline void dq_store_postpone(struct store *store, uint32_t slot, int64_t deadline)
{
    dq_store_slots(store)[slot].key = dq_key(deadline);
    dq_store_mark(store, slot);
}

/* Stopped timers, which keep their slot and id, and are neither pending nor held */

static inline void dq_store_stop(struct store *store, uint32_t slot)
{
    dq_store_slots(store)[slot].key = 0;
    dq_store_slots(store)[slot].id ^= STOPPED;
    store->stopped++;
    dq_store_mark_if_winner(store, slot);
}

static inline void dq_store_start(struct store *store, uint32_t slot, int64_t deadline)
{
    dq_store_slots(store)[slot].id ^= STOPPED;
    store->stopped--;
    store->other_entries++;
    if (dq_store_set_deadline(store, slot, deadline))
        dq_store_mark(store, slot);
}

static inline void dq_store_add_stopped(struct store *store, void *data, delayq_id id)
{
    dq_store_add(store, DELAYQ_NEVER, data, id);
    dq_store_stop(store, dq_slot_of(id));
    store->other_entries--;
}

static inline void dq_store_drop_stopped(struct store *store, uint32_t slot)
{
    store->stopped--;
    dq_store_remove(store, slot);
}

#endif
