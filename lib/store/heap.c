/* Keeps the tournament tree: scans groups for their winners, and carries those to the root. */
#include "../platform.h"

#include "heap.h"

#include "block.h"

/* The top of the tree, which stays in the processor's cache unaided. */
#define CACHED_NODES 1024
/* For the inner steps, and for prefetches: GCC drops calls to a function that does nothing else. */
#define ALWAYS_INLINE static inline __attribute__((always_inline))

static const struct node nobody = {DELAYQ_NEVER, NO_SLOT};

static uint64_t sequence_of(const struct slot *slots, uint32_t slot)
{
    return slot == NO_SLOT ? FREE_SEQUENCE : slots[slot].sequence;
}

ALWAYS_INLINE struct node earlier(const struct slot *slots, struct node a, struct node b)
{
    if (__builtin_expect(a.deadline == b.deadline, 0))
        return sequence_of(slots, a.slot) < sequence_of(slots, b.slot) ? a : b;
    /* Which is earlier cannot be predicted, so choose without a branch. */
    uint32_t a_wins = -(uint32_t)(a.deadline < b.deadline);
    return (struct node){a.deadline < b.deadline ? a.deadline : b.deadline,
                         (a.slot & a_wins) | (b.slot & ~a_wins)};
}

/* `tied` has a bit for each slot of the group that holds its earliest deadline. */
static uint32_t break_tie(const struct slot *slots, uint32_t first, uint32_t tied)
{
    uint32_t winner = NO_SLOT;
    uint64_t lowest = FREE_SEQUENCE;
    for (; tied != 0; tied &= tied - 1) {
        uint32_t slot = first + (uint32_t)__builtin_ctz(tied);
        if (slots[slot].sequence < lowest) {
            lowest = slots[slot].sequence;
            winner = slot;
        }
    }
    return winner;
}

ALWAYS_INLINE struct node scan(const struct slot *slots, uint32_t group)
{
    uint32_t first = group * GROUP_SIZE;
    const struct slot *members = &slots[first];
    int64_t deadline = DELAYQ_NEVER;
#pragma GCC unroll 16
    for (int i = 0; i < GROUP_SIZE; i++)
        deadline = members[i].deadline < deadline ? members[i].deadline : deadline;
    uint32_t tied = 0;
#pragma GCC unroll 16
    for (int i = GROUP_SIZE - 1; i >= 0; i--)
        tied = 2 * tied + (members[i].deadline == deadline);
    if (tied & (tied - 1))
        return (struct node){deadline, break_tie(slots, first, tied)};
    return (struct node){deadline, first + (uint32_t)__builtin_ctz(tied)};
}

ALWAYS_INLINE void prefetch_group(const struct slot *slots, uint32_t group)
{
#pragma GCC unroll 16
    for (size_t i = 0; i < GROUP_SIZE; i += CACHE_LINE / sizeof(*slots))
        __builtin_prefetch(&slots[(size_t)group * GROUP_SIZE + i]);
}

/*
 * Taking the head gives one of the eight nodes three levels down a new winner, which will be the
 * head about eight items later. That is time enough to fetch its group and its way up the tree.
 */
ALWAYS_INLINE void prefetch_upcoming(const struct heap *heap, const struct slot *slots,
                                     uint32_t group)
{
    uint32_t leaf = heap->groups + group;
    int depth = 31 - __builtin_clz(leaf);
    uint32_t slot = heap->nodes[leaf >> (depth - 3)].slot;
    if (slot == NO_SLOT)
        return;
    prefetch_group(slots, slot / GROUP_SIZE);
    for (uint32_t at = heap->groups + slot / GROUP_SIZE; at >= CACHED_NODES; at /= 2)
        __builtin_prefetch(&heap->nodes[at]);
}

static void climb(struct heap *heap, const struct slot *slots, uint32_t group)
{
    struct node *nodes = heap->nodes;
    size_t at = (size_t)heap->groups + group;
    struct node winner = nodes[at];
    while (at > 1) {
        winner = earlier(slots, winner, nodes[at ^ 1]);
        at /= 2;
        /* Another group's item keeps the node. If that item has moved, its own climb says so. */
        if (nodes[at].slot == winner.slot && winner.slot / GROUP_SIZE != group)
            return;
        nodes[at] = winner;
    }
}

void dq_heap_repair(struct heap *heap, const struct slot *slots)
{
    heap->streak_group = NO_GROUP;
    /* Every leaf first: a climb reads its neighbour's leaf, which must not still be dirty. */
    for (uint32_t i = 0; i < heap->dirty_count; i++)
        heap->leaves[heap->dirty[i]] = scan(slots, heap->dirty[i]);
    for (uint32_t i = 0; i < heap->dirty_count; i++)
        climb(heap, slots, heap->dirty[i]);
    heap->dirty_count = 0;
}

void dq_heap_mark(struct heap *heap, const struct slot *slots, uint32_t slot)
{
    uint32_t group = slot / GROUP_SIZE;
    prefetch_group(slots, group);
    heap->leaves[group] = (struct node){INT64_MIN, NO_SLOT};
    heap->dirty[heap->dirty_count++] = group;
    if (heap->dirty_count == DIRTY_LIMIT)
        dq_heap_repair(heap, slots);
}

/* No other group may be dirty. */
static int64_t earliest_outside(const struct heap *heap, uint32_t group)
{
    int64_t earliest = DELAYQ_NEVER;
    for (uint32_t at = heap->groups + group; at > 1; at /= 2)
        if (heap->nodes[at ^ 1].deadline < earliest)
            earliest = heap->nodes[at ^ 1].deadline;
    return earliest;
}

/* With no early stop to test for, as the group has most likely just lost the head. */
static struct node climb_to_root(struct heap *heap, const struct slot *slots, uint32_t group,
                                 struct node winner)
{
    struct node *nodes = heap->nodes;
    for (size_t at = (size_t)heap->groups + group; at > 1; at /= 2) {
        nodes[at] = winner;
        winner = earlier(slots, winner, nodes[at ^ 1]);
    }
    nodes[1] = winner;
    return winner;
}

struct node dq_heap_find_first(struct heap *heap, const struct slot *slots)
{
    if (heap->dirty_count > 1) {
        dq_heap_repair(heap, slots);
        return heap->nodes[1];
    }
    uint32_t group = heap->dirty[0];
    struct node winner = scan(slots, group);
    if (group == heap->streak_group && winner.deadline < heap->streak_limit)
        return winner;
    struct node head = climb_to_root(heap, slots, group, winner);
    heap->dirty_count = 0;
    heap->streak_group = head.slot == winner.slot ? group : NO_GROUP;
    if (heap->streak_group == group)
        heap->streak_limit = earliest_outside(heap, group);
    if (heap->groups >= CACHED_NODES)
        prefetch_upcoming(heap, slots, group);
    return head;
}

int64_t dq_heap_second(struct heap *heap, const struct slot *slots)
{
    uint32_t head = dq_heap_first(heap, slots).slot;
    uint32_t group = head / GROUP_SIZE;
    int64_t second = earliest_outside(heap, group);
    for (uint32_t slot = group * GROUP_SIZE; slot < (group + 1) * GROUP_SIZE; slot++)
        if (slot != head && slots[slot].deadline < second)
            second = slots[slot].deadline;
    return second;
}

void dq_heap_move(struct heap *heap, const struct slot *slots, struct node *nodes, uint32_t groups)
{
    for (uint32_t group = 0; group < groups; group++)
        nodes[groups + group] = group < heap->groups ? heap->leaves[group] : nobody;
    for (size_t at = groups - 1; at >= 1; at--)
        nodes[at] = earlier(slots, nodes[2 * at], nodes[2 * at + 1]);
    heap->nodes = nodes;
    heap->leaves = nodes + groups;
    heap->groups = groups;
}
