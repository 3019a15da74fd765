/* The store's arrays, which grow and shrink together. In each, zeros mean free slots. */
#ifndef DQ_ARRAYS_H
#define DQ_ARRAYS_H

#include "bitmap.h"
#include "heap.h"

#include <stdatomic.h>

struct holds {
    struct bitmap slots;
    struct block times; /* Of each held slot's delivery. */
};

struct arrays {
    struct block slots; /* An item never changes slot. */
    uint32_t opened;    /* Slots that the tree and the bitmaps cover, in whole groups. */
    uint32_t provided;  /* Slots that there is room for: opened, or reserved. */
    struct heap heap;
    struct bitmap used;
    struct block holds; /* One struct holds, if `has_holds` and any slot is provided. */
    bool has_holds;
    atomic_bool resizing; /* A child of fork that finds it set must leave the arrays be. */
};

static inline struct holds *dq_holds(const struct arrays *arrays)
{
    return arrays->holds.base;
}

/* These two return false, and change nothing, if there is no memory. */
bool dq_arrays_provide(struct arrays *arrays, uint32_t slots);
bool dq_arrays_open_more(struct arrays *arrays);
/* Drops the groups after the last slot in use. */
void dq_arrays_shrink(struct arrays *arrays);
void dq_arrays_release(struct arrays *arrays);

/* Gives back the pages for slots `from` to `to` that cover only free slots, from `lowest` on. */
void dq_arrays_discard(struct arrays *arrays, uint32_t lowest, uint32_t from, uint32_t to);
/* The memory in use or reserved, if that of `returned` slots has been given back. */
size_t dq_arrays_bytes(const struct arrays *arrays, uint32_t returned);

#endif
