/* The tournament tree: scans groups for their winners, and carries those to the root. */
#include "../platform.h"

#include "heap.h"

/* The top of the tree, which stays in the processor's cache unaided. */
#define CACHED_LEVELS 9
#define LOOKAHEAD_LEVELS 5

static struct node *nodes_of(const struct heap *heap, uint32_t level)
{
    return dq_heap_level(heap, level)->base;
}

static uint64_t sequence_of(const struct slot *slots, struct node node)
{
    return node.place == 0 ? UINT64_MAX : slots[node.place - 1].sequence;
}

ALWAYS_INLINE struct node earlier(const struct slot *slots, struct node a, struct node b)
{
    if (RARELY(a.key == b.key))
        return (struct node){a.key,
                             sequence_of(slots, a) < sequence_of(slots, b) ? a.place : b.place, 0};
    /* Which is earlier cannot be predicted, so choose without a branch. */
    uint32_t a_wins = -(uint32_t)(a.key > b.key);
    return (struct node){a.key > b.key ? a.key : b.key, (a.place & a_wins) | (b.place & ~a_wins),
                         0};
}

ALWAYS_INLINE uint64_t higher(uint64_t a, uint64_t b)
{
    return a > b ? a : b;
}

/* Where no item has a deadline, a slot's key does not say whether it is pending. */
static uint32_t first_of_never(const struct slot *slots, uint32_t first)
{
    struct node winner = {0};
    for (uint32_t slot = first; slot < first + GROUP_SIZE; slot++)
        if (slots[slot].id != 0 && dq_slot_state(slots, slot) == DELAYQ_PENDING)
            winner = earlier(slots, winner, (struct node){0, slot + 1, 0});
    return winner.place;
}

/* A sequence's top four bits are 0 for 2^60 changes, so the index can ride below it. */
static uint32_t break_tie(const struct slot *slots, uint32_t first, uint64_t key)
{
    const struct slot *members = &slots[first];
    uint64_t best = UINT64_MAX;
#pragma GCC unroll 16
    for (size_t i = 0; i < GROUP_SIZE; i++) {
        uint64_t entry =
            (members[i].sequence * GROUP_SIZE + i) | -(uint64_t)(members[i].key != key);
        best = entry < best ? entry : best;
    }
    return first + (uint32_t)(best % GROUP_SIZE) + 1;
}

/* A bit for each of the four that equals `value`. */
ALWAYS_INLINE uint32_t match(uint64_t value, uint64_t a, uint64_t b, uint64_t c, uint64_t d)
{
    return (a == value) + 2U * (b == value) + 4U * (c == value) + 8U * (d == value);
}

/* By quarters, which makes for short chains of comparisons, and no branch unless there is a tie. */
ALWAYS_INLINE struct node scan(const struct slot *slots, uint32_t group)
{
    uint32_t first = group * GROUP_SIZE;
    uint64_t best[4];
#pragma GCC unroll 4
    for (size_t i = 0; i < 4; i++) {
        const struct slot *four = slots + first + 4 * i;
        best[i] = higher(higher(four[0].key, four[1].key), higher(four[2].key, four[3].key));
    }
    uint64_t key = higher(higher(best[0], best[1]), higher(best[2], best[3]));
    uint32_t quarters = match(key, best[0], best[1], best[2], best[3]);
    uint32_t quarter = first + 4 * (uint32_t)__builtin_ctz(quarters);
    const struct slot *four = &slots[quarter];
    uint32_t tied = match(key, four[0].key, four[1].key, four[2].key, four[3].key);
    if (((quarters & (quarters - 1)) | (tied & (tied - 1))) == 0)
        return (struct node){key, quarter + (uint32_t)__builtin_ctz(tied) + 1, 0};
    return (struct node){key, key ? break_tie(slots, first, key) : first_of_never(slots, first), 0};
}

/*
 * Taking the head gives one of the 32 nodes five levels down a new winner, which will be the head
 * about 32 items later. That is time enough to fetch its group and its way up the tree, and then,
 * once its slot has come, the data that its consumer will use.
 */
ALWAYS_INLINE void prefetch_upcoming(struct heap *heap, const struct slot *slots, uint32_t group)
{
    uint32_t place =
        nodes_of(heap, heap->height - LOOKAHEAD_LEVELS)[group >> (heap->height - LOOKAHEAD_LEVELS)]
            .place;
    if (place == 0)
        return;
    __builtin_prefetch(slots[heap->last_upcoming].data);
    heap->last_upcoming = place - 1;
    uint32_t upcoming = (place - 1) / GROUP_SIZE;
    dq_heap_prefetch_group(slots, upcoming);
    for (uint32_t level = 0; level + CACHED_LEVELS < heap->height; level++)
        __builtin_prefetch(&nodes_of(heap, level)[upcoming >> level]);
}

/*
 * Recomputes the parents of the nodes listed in `changed`, and lists in their place the parents
 * that may have changed. One has not if its other child won before and wins still.
 */
static uint32_t repair_parents(const struct slot *slots, const struct node *children,
                               struct node *parents, uint32_t *changed, uint32_t count)
{
    uint32_t kept = 0;
    uint32_t last_kept = NO_GROUP;
    for (uint32_t i = 0; i < count; i++) {
        uint32_t at = changed[i];
        if (at / 2 == last_kept)
            continue;
        struct node winner = earlier(slots, children[at], children[at ^ 1]);
        bool keep = (winner.place != parents[at / 2].place) | (winner.place == children[at].place);
        parents[at / 2] = winner;
        changed[kept] = at / 2;
        kept += keep;
        last_kept = keep ? at / 2 : last_kept;
    }
    return kept;
}

/* A level at a time, so that cache misses overlap, and neighbouring groups share one climb. */
void dq_heap_repair(struct heap *heap, const struct slot *slots)
{
    uint32_t changed[DIRTY_LIMIT];
    uint32_t count = heap->dirty_count;
    for (uint32_t i = 0, group = heap->first_dirty; i < count; i++) {
        changed[i] = group;
        group = heap->leaves[group].next_dirty;
        heap->leaves[changed[i]] = scan(slots, changed[i]);
    }
    for (uint32_t level = 0; count > 0 && level < heap->height; level++) {
        struct node *parents = level + 1 < heap->height ? nodes_of(heap, level + 1) : &heap->root;
        count = repair_parents(slots, nodes_of(heap, level), parents, changed, count);
    }
    heap->dirty_count = 0;
    heap->streak_group = NO_GROUP;
    heap->last_upcoming = 0; /* Its page may be about to go. */
}

/* No other group may be dirty. */
static struct node earliest_outside(const struct heap *heap, const struct slot *slots,
                                    uint32_t group)
{
    struct node earliest = {0};
    for (uint32_t level = 0; level < heap->height; level++, group /= 2)
        earliest = earlier(slots, earliest, nodes_of(heap, level)[group ^ 1]);
    return earliest;
}

/* With no early stop to test for, as the group has most likely just lost the head. */
static struct node climb(struct heap *heap, const struct slot *slots, uint32_t group,
                         struct node winner)
{
    const struct block *level = heap->levels.base;
    for (uint32_t left = heap->height; left > 0; left--, level++, group /= 2) {
        struct node *nodes = level->base;
        nodes[group].key = winner.key;
        nodes[group].place = winner.place;
        winner = earlier(slots, winner, nodes[group ^ 1]);
    }
    return heap->root = winner;
}

struct node dq_heap_find_first(struct heap *heap, const struct slot *slots)
{
    if (heap->dirty_count > 1)
        dq_heap_repair(heap, slots);
    if (heap->dirty_count == 0)
        return heap->root;
    uint32_t group = heap->first_dirty;
    struct node winner = scan(slots, group);
    if (group == heap->streak_group &&
        earlier(slots, winner, heap->streak_limit).place == winner.place)
        return winner;
    struct node head = climb(heap, slots, group, winner);
    heap->dirty_count = 0;
    heap->streak_group = head.place == winner.place ? group : NO_GROUP;
    if (heap->streak_group == group)
        heap->streak_limit = earliest_outside(heap, slots, group);
    if (heap->height > CACHED_LEVELS)
        prefetch_upcoming(heap, slots, group);
    return head;
}

uint64_t dq_heap_find_second(struct heap *heap, const struct slot *slots)
{
    uint32_t head = dq_heap_find_first(heap, slots).place - 1;
    uint32_t group = head / GROUP_SIZE;
    uint64_t second = earliest_outside(heap, slots, group).key;
    for (uint32_t slot = group * GROUP_SIZE; slot < (group + 1) * GROUP_SIZE; slot++)
        if (slot != head && slots[slot].key > second)
            second = slots[slot].key;
    return second;
}

void dq_heap_set_height(struct heap *heap, uint32_t height)
{
    for (uint32_t level = heap->height; level < height; level++)
        nodes_of(heap, level)[0] = heap->root;
    heap->height = height;
    heap->leaves = height > 0 ? nodes_of(heap, 0) : &heap->root;
}
