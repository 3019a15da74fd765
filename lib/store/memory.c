/* Sizes the store's arrays, and gives back the pages that hold no item. */
#include "../platform.h"

#include "memory.h"

#define FLAT_ARRAYS (2 + SUMMARY_LEVELS)
#define LONGEST_COPY ((size_t)16 << 10)
/* The slot, and its share of the tree. */
#define BYTES_PER_SLOT (sizeof(struct slot) + 2 * sizeof(struct node) / GROUP_SIZE)

/* An array that has one entry of `entry_size` bytes for each 2^shift slots. */
struct array {
    struct block *block;
    size_t entry_size;
    uint32_t shift;
};

/* The slots, the bitmap, its summaries, and then the tree's levels, by pairs of nodes. */
static struct array array_at(const struct store *store, uint32_t index)
{
    struct store *owner = (struct store *)store;
    if (index == 0)
        return (struct array){&owner->slots, sizeof(struct slot), 0};
    if (index == 1)
        return (struct array){&owner->usage.words, sizeof(uint64_t), 6};
    if (index < FLAT_ARRAYS)
        return (struct array){&owner->usage.summaries[index - 2], sizeof(struct summary),
                              6 * index};
    uint32_t level = index - FLAT_ARRAYS;
    return (struct array){dq_heap_level(&store->heap, level), 2 * sizeof(struct node), level + 5};
}

static uint32_t count_arrays(const struct store *store)
{
    return FLAT_ARRAYS + (uint32_t)(store->heap.levels.size / sizeof(struct block));
}

static uint64_t size_for(struct array array, uint32_t slots)
{
    return ((slots + (UINT64_C(1) << array.shift) - 1) >> array.shift) * array.entry_size;
}

static uint32_t height_for(uint32_t slots)
{
    return slots <= GROUP_SIZE ? 0 : 32 - (uint32_t)__builtin_clz((slots - 1) / GROUP_SIZE);
}

static uint32_t whole_groups(uint32_t slots)
{
    return (slots + GROUP_SIZE - 1) / GROUP_SIZE * GROUP_SIZE;
}

/* A child of fork may see memory as it was at any point of another thread's call. */
static void set_resizing(struct store *store, bool resizing)
{
    atomic_exchange(&store->resizing, resizing);
}

/* The other arrays are small beside the slots, so they can afford fewer, longer steps. */
static bool grow(struct array array, uint64_t size)
{
    if (array.shift > 0 && size > array.block->size && size < SMALLEST_MAPPING) {
        size = size < 2 * array.block->size ? 2 * array.block->size : size;
        size = size > LONGEST_COPY ? SMALLEST_MAPPING : size;
    }
    return dq_block_grow(array.block, size);
}

static void shrink_arrays(struct store *store, uint32_t slots)
{
    for (uint32_t i = 0; i < count_arrays(store); i++) {
        struct array array = array_at(store, i);
        bool needed = i < FLAT_ARRAYS + height_for(slots);
        dq_block_shrink(array.block, needed ? (size_t)size_for(array, slots) : 0);
    }
    dq_block_shrink(&store->heap.levels, height_for(slots) * sizeof(struct block));
}

static int provide(struct store *store, uint32_t slots)
{
    if (slots <= store->provided)
        return 0;
    set_resizing(store, true);
    bool grown = dq_block_grow(&store->heap.levels, height_for(slots) * sizeof(struct block));
    for (uint32_t i = 0; grown && i < FLAT_ARRAYS + height_for(slots); i++) {
        /* Each array looks a different way ahead, so that large ones never grow in one call. */
        uint32_t ahead = slots > 4096 ? i * GROUP_SIZE : 0;
        struct array array = array_at(store, i);
        grown = grow(array, size_for(array, slots + ahead));
    }
    if (!grown)
        shrink_arrays(store, store->provided);
    dq_heap_set_height(&store->heap, store->heap.height);
    set_resizing(store, false);
    if (!grown)
        return -ENOMEM;
    store->provided = slots;
    return 0;
}

int dq_memory_open_group(struct store *store)
{
    if (provide(store, store->opened + GROUP_SIZE) < 0)
        return -ENOMEM;
    store->opened += GROUP_SIZE;
    dq_heap_set_height(&store->heap, height_for(store->opened));
    return 0;
}

int dq_store_reserve(struct store *store, size_t count)
{
    if (count > store->capacity)
        return -ENOSPC;
    if (provide(store, whole_groups((uint32_t)count)) < 0)
        return -ENOMEM;
    /* Reserved room is counted, holes and all. */
    size_t unreserved = (store->provided - count) * BYTES_PER_SLOT;
    if (store->hole_bytes > unreserved)
        store->hole_bytes = unreserved;
    return 0;
}

static void shrink(struct store *store, uint32_t slots)
{
    set_resizing(store, true);
    shrink_arrays(store, slots);
    dq_heap_set_height(&store->heap, height_for(slots));
    store->opened = store->provided = slots;
    set_resizing(store, false);
}

/* If a fork caught the arrays half moved, the child leaves them be. */
void dq_store_release(struct store *store)
{
    if (!atomic_load(&store->resizing))
        shrink(store, 0);
}

/* In every array, an entry that covers only free slots means the same as zeros. */
static void make_hole(struct store *store, uint32_t from, uint32_t to)
{
    size_t before = store->hole_bytes;
    for (uint32_t i = 0; i < FLAT_ARRAYS + store->heap.height; i++) {
        struct array array = array_at(store, i);
        store->hole_bytes += dq_block_discard(array.block, (size_t)size_for(array, from),
                                              (to >> array.shift) * array.entry_size);
    }
    if (before == 0)
        store->first_hole = from;
}

/* Calls `on_gap`, unless it is NULL, between words that are in use. Returns the last item's end. */
static uint32_t find_gaps(struct store *store, void (*on_gap)(struct store *, uint32_t, uint32_t))
{
    const struct usage *usage = &store->usage;
    uint32_t words = dq_words_for(store->opened);
    uint32_t end = 0;
    for (uint32_t word = 0; (word = dq_usage_next_used(usage, word, words)) < words; word++) {
        if (on_gap && word * WORD_BITS - end >= WORD_BITS)
            on_gap(store, end, word * WORD_BITS);
        end = (word + 1) * WORD_BITS - (uint32_t)__builtin_clzll(dq_usage_word(usage, word));
    }
    return end;
}

void dq_memory_trim(struct store *store)
{
    dq_heap_repair(&store->heap, dq_store_slots(store));
    shrink(store, whole_groups(find_gaps(store, NULL)));
    store->hole_bytes = 0;
    find_gaps(store, make_hole);
}

/* Slots are taken lowest first, so holes fill in order. An empty word may be in a page that was
 * kept. */
void dq_memory_fill_hole(struct store *store, uint32_t word)
{
    if (word * WORD_BITS < store->first_hole)
        return;
    size_t filled = WORD_BITS * BYTES_PER_SLOT;
    store->hole_bytes -= filled < store->hole_bytes ? filled : store->hole_bytes;
    store->first_hole = (word + 1) * WORD_BITS;
}

size_t dq_memory_bytes(const struct store *store)
{
    size_t bytes = store->heap.levels.size;
    for (uint32_t i = 0; i < count_arrays(store); i++) {
        struct array array = array_at(store, i);
        bytes += dq_block_bytes(array.block, (size_t)size_for(array, store->provided));
    }
    return bytes - store->hole_bytes;
}
