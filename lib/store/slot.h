/* Where an item is kept. A slot that is all zero is free, so fresh pages need no preparing. */
#ifndef DQ_SLOT_H
#define DQ_SLOT_H

#include <delayq.h>
#include <stdalign.h>
#include <stdbool.h>

#define NO_SLOT ((UINT32_C(1) << 29) - 1)

/* An id is, from the top: 34 bits of a counter, a 1 so that no id is 0, and 29 bits of slot. */
#define ID_COUNT_SHIFT 30
#define ID_NONZERO (UINT64_C(1) << 29)

/* Of two pending items, the higher key leaves first, and of equal keys the lower sequence. */
struct slot {
    alignas(16) uint64_t key; /* The deadline, inverted: 0 for DELAYQ_NEVER, or if free or held. */
    union {
        uint64_t sequence;     /* While pending. */
        int64_t next_deadline; /* While held. */
    };
    /*
     * 0 if it is free, else the item's id XOR its state. A held item's then names another slot,
     * so the one comparison that finds a pending item does not find it.
     */
    delayq_id id;
    void *data;
};

static inline uint64_t dq_key(int64_t deadline)
{
    return (uint64_t)(deadline ^ DELAYQ_NEVER);
}

static inline int64_t dq_deadline(uint64_t key)
{
    return (int64_t)key ^ DELAYQ_NEVER;
}

static inline uint32_t dq_slot_of(delayq_id id)
{
    return (uint32_t)id & NO_SLOT;
}

/* Of a slot that is not free. */
static inline uint32_t dq_slot_state(const struct slot *slots, uint32_t slot)
{
    return dq_slot_of(slots[slot].id) ^ slot;
}

#endif
