/*
 * Finds the earliest of an array of slots. Each run of GROUP_SIZE slots is an unsorted group, and
 * a tournament tree holds only each group's earliest item, its winner. So most changes to a slot
 * leave the tree alone, and the rest mark a group dirty, to be repaired in a batch.
 */
#ifndef DQ_HEAP_H
#define DQ_HEAP_H

#include "slot.h"

#define GROUP_SIZE 16
#define DIRTY_LIMIT 32
#define NO_GROUP UINT32_MAX

/* {DELAYQ_NEVER, NO_SLOT} where there is no item. */
struct node {
    int64_t deadline;
    uint32_t slot;
};

struct heap {
    /* The root is nodes[1]. Node n copies the earlier of nodes 2n and 2n + 1. */
    struct node *nodes;
    /* nodes + groups. A dirty leaf is {INT64_MIN, NO_SLOT}, so changes need not mark it again. */
    struct node *leaves;
    uint32_t groups;
    uint32_t dirty_count;
    /*
     * Items that were offered in order come out of one group after another. While only
     * `streak_group` changes, its winner is the head if it is before `streak_limit`, the earliest
     * deadline outside it, and the tree can wait. A change elsewhere ends the streak.
     */
    uint32_t streak_group;
    int64_t streak_limit;
    uint32_t dirty[DIRTY_LIMIT];
};

static inline size_t dq_heap_bytes(uint32_t groups)
{
    return 2 * sizeof(struct node) * groups;
}

/* Whether the slot's group is clean and stands in the tree by this slot. */
static inline bool dq_heap_is_winner(const struct heap *heap, uint32_t slot)
{
    return heap->leaves[slot / GROUP_SIZE].slot == slot;
}

/* Equality counts, as an item at DELAYQ_NEVER does beat an empty group. */
static inline bool dq_heap_may_win(const struct heap *heap, uint32_t slot, int64_t deadline)
{
    return deadline <= heap->leaves[slot / GROUP_SIZE].deadline;
}

/* Call it after writing a slot that was the winner, or may win now. */
void dq_heap_mark(struct heap *heap, const struct slot *slots, uint32_t slot);
void dq_heap_repair(struct heap *heap, const struct slot *slots);
struct node dq_heap_find_first(struct heap *heap, const struct slot *slots);

static inline struct node dq_heap_first(struct heap *heap, const struct slot *slots)
{
    if (heap->groups == 0)
        return (struct node){DELAYQ_NEVER, NO_SLOT};
    return heap->dirty_count > 0 ? dq_heap_find_first(heap, slots) : heap->nodes[1];
}

/* The deadline that would come first without the earliest item, which must exist. */
int64_t dq_heap_second(struct heap *heap, const struct slot *slots);

/* Builds the tree for `groups` in `nodes`. It must be clean, and any group it drops empty. */
void dq_heap_move(struct heap *heap, const struct slot *slots, struct node *nodes, uint32_t groups);

#endif
