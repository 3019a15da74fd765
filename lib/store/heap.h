/*
 * A tournament tree, which finds the earliest of an array of slots. Unlike a binary heap, it moves
 * no item. Each GROUP_SIZE slots in a row form an unsorted group, and a leaf names the group's
 * earliest item, its winner. So most changes to a slot leave the tree alone, and the rest mark a
 * group dirty, to be repaired in a batch.
 */
#ifndef DQ_HEAP_H
#define DQ_HEAP_H

#include "block.h"
#include "slot.h"

#define GROUP_SIZE 16
#define DIRTY_LIMIT 32
#define NO_GROUP UINT32_MAX

/* Its first two fields are zero where there is no item, so fresh pages are an empty tree. */
struct node {
    uint64_t key;
    uint32_t place;      /* The slot plus 1. */
    uint32_t next_dirty; /* In a dirty leaf. */
};

/*
 * A dirty leaf has this key, the highest, and place 0, which names no slot. So dq_heap_is_winner
 * and dq_heap_may_win are false in a group that is already marked, with no test for that.
 */
#define DIRTY_KEY UINT64_MAX

struct heap {
    /*
     * An array of blocks of nodes, the leaves first. Node n copies the earlier of nodes 2n and
     * 2n + 1 in the level below. With an array for each level, the tree grows with no rebuild.
     */
    struct block levels;
    struct node *leaves; /* With one group there is no level, and the root is its leaf. */
    struct node root;
    uint32_t height;
    uint32_t first_dirty;
    uint32_t dirty_count;
    uint32_t last_upcoming; /* The slot that was prefetched last. */
    /*
     * Items that were offered in order come out of one group after another. While only
     * `streak_group` changes, its winner is the head if it is before `streak_limit`, the earliest
     * item outside it, and the tree can wait. A change elsewhere ends the streak.
     */
    uint32_t streak_group;
    struct node streak_limit;
};

static inline struct block *dq_heap_level(const struct heap *heap, uint32_t level)
{
    return (struct block *)heap->levels.base + level;
}

static inline struct node *dq_heap_leaf(const struct heap *heap, size_t slot)
{
    return &heap->leaves[slot / GROUP_SIZE];
}

/* Whether the slot's group is clean and stands in the tree by this slot. */
static inline bool dq_heap_is_winner(const struct heap *heap, uint32_t slot)
{
    return dq_heap_leaf(heap, slot)->place == slot + 1;
}

/*
 * Whether an item that has just been set may be its group's winner. This is `key > leaf's key`, as
 * the newer item loses a tie, or else `key == 0`, for which the subtraction wraps round. An item at
 * DELAYQ_NEVER has that key, as does the leaf of an empty group, which it would win.
 */
static inline bool dq_heap_may_win(const struct heap *heap, uint32_t slot, uint64_t key)
{
    return key - 1 >= dq_heap_leaf(heap, slot)->key;
}

ALWAYS_INLINE void dq_heap_prefetch_group(const struct slot *slots, size_t group)
{
    const struct slot *members = &slots[group * GROUP_SIZE];
#pragma GCC unroll 16
    for (size_t i = 0; i < GROUP_SIZE; i += CACHE_LINE / sizeof(*slots))
        __builtin_prefetch(&members[i]);
}

/*
 * Call it after writing a slot that was the winner, or may win now. Returns whether so many groups
 * are dirty that they must be repaired before the next is marked.
 */
static inline bool dq_heap_mark(struct heap *heap, const struct slot *slots, size_t slot)
{
    struct node *leaf = dq_heap_leaf(heap, slot);
    if (leaf->key == DIRTY_KEY && leaf->place == 0)
        return false;
    dq_heap_prefetch_group(slots, slot / GROUP_SIZE);
    *leaf = (struct node){DIRTY_KEY, 0, heap->first_dirty};
    heap->first_dirty = (uint32_t)(slot / GROUP_SIZE);
    return ++heap->dirty_count == DIRTY_LIMIT;
}

void dq_heap_repair(struct heap *heap, const struct slot *slots);

struct node dq_heap_find_first(struct heap *heap, const struct slot *slots);
/* The key that would come first without the earliest item, which must exist. */
uint64_t dq_heap_find_second(struct heap *heap, const struct slot *slots);

/* Call it after resizing the levels. Groups that it drops must be clean and empty. */
void dq_heap_set_height(struct heap *heap, uint32_t height);

#endif
