/* Sizes the store's arrays, and gives back the pages that hold no item. */
#include "../platform.h"

#include "arrays.h"

#include <unistd.h>

#define SMALL_STORE 4096
#define LONGEST_COPY ((size_t)16 << 10)
#define MOST_LEVELS 24 /* For 2^28 slots. */
/* Also the slots, two bitmaps and the times. */
#define MOST_ARRAYS (MOST_LEVELS + 2 + 2 * (1 + SUMMARY_LEVELS))

/* An array that has one entry of `entry_size` bytes for each 2^shift slots. */
struct array {
    struct block *block;
    uint32_t entry_size;
    uint32_t shift;
};

static struct array *list_bitmap(struct array *next, struct bitmap *bitmap)
{
    *next++ = (struct array){&bitmap->words, sizeof(uint64_t), 6};
    for (uint32_t level = 0; level < SUMMARY_LEVELS; level++)
        *next++ = (struct array){&bitmap->summaries[level], sizeof(struct summary), 12 + 6 * level};
    return next;
}

/* Lists the arrays, with the levels of a tree of that height last. Returns how many there are. */
static uint32_t list_arrays(struct arrays *arrays, uint32_t height, struct array *list)
{
    list[0] = (struct array){&arrays->slots, sizeof(struct slot), 0};
    struct array *next = list_bitmap(list + 1, &arrays->used);
    if (dq_holds(arrays)) {
        next = list_bitmap(next, &dq_holds(arrays)->slots);
        *next++ = (struct array){&dq_holds(arrays)->times, sizeof(int64_t), 0};
    }
    for (uint32_t level = 0; level < height; level++)
        *next++ =
            (struct array){dq_heap_level(&arrays->heap, level), 2 * sizeof(struct node), level + 5};
    return (uint32_t)(next - list);
}

static uint64_t size_for(struct array array, uint32_t slots)
{
    return ((slots + (UINT64_C(1) << array.shift) - 1) >> array.shift) * array.entry_size;
}

/* A small store goes by groups, to save memory, and a large one by words, to save time. */
static uint32_t whole_steps(uint32_t slots)
{
    return (uint32_t)dq_align_up(slots, slots > SMALL_STORE ? WORD_BITS : GROUP_SIZE);
}

static uint32_t height_for(uint32_t slots)
{
    return slots <= GROUP_SIZE ? 0 : 32 - (uint32_t)__builtin_clz((slots - 1) / GROUP_SIZE);
}

/* The arrays that are small beside the slots can afford fewer, longer steps. */
static bool grow(struct array array, uint64_t size)
{
    if (array.shift > 0 && size > array.block->size && size < LARGE_BLOCK) {
        size = size < 2 * array.block->size ? 2 * array.block->size : size;
        size = size > LONGEST_COPY ? LARGE_BLOCK : size;
    }
    return dq_block_grow(array.block, size);
}

static void shrink_to(struct arrays *arrays, uint32_t slots)
{
    struct array list[MOST_ARRAYS];
    uint32_t needed = list_arrays(arrays, height_for(slots), list);
    /* The block of levels has room to spare, and after a failed growth any level may be in use. */
    uint32_t levels = (uint32_t)(arrays->heap.levels.size / sizeof(struct block));
    uint32_t count = list_arrays(arrays, levels < MOST_LEVELS ? levels : MOST_LEVELS, list);
    atomic_exchange(&arrays->resizing, true);
    for (uint32_t i = 0; i < count; i++)
        dq_block_shrink(list[i].block, i < needed ? (size_t)size_for(list[i], slots) : 0);
    dq_block_shrink(&arrays->heap.levels, height_for(slots) * sizeof(struct block));
    if (slots == 0)
        dq_block_shrink(&arrays->holds, 0);
    arrays->provided = slots;
    arrays->opened = slots < arrays->opened ? slots : arrays->opened;
    dq_heap_set_height(&arrays->heap, height_for(arrays->opened));
    atomic_exchange(&arrays->resizing, false);
}

bool dq_arrays_provide(struct arrays *arrays, uint32_t slots)
{
    if (slots <= arrays->provided)
        return true;
    slots = whole_steps(slots);
    atomic_exchange(&arrays->resizing, true);
    bool grown = dq_block_grow(&arrays->heap.levels, height_for(slots) * sizeof(struct block)) &&
                 dq_block_grow(&arrays->holds, arrays->has_holds * sizeof(struct holds));
    struct array list[MOST_ARRAYS];
    uint32_t count = grown ? list_arrays(arrays, height_for(slots), list) : 0;
    /* Each array looks a different way ahead, so that large ones never grow in one call. */
    for (uint32_t i = 0; grown && i < count; i++)
        grown = grow(list[i], size_for(list[i], slots + (slots > SMALL_STORE ? i * WORD_BITS : 0)));
    if (!grown) {
        shrink_to(arrays, arrays->provided);
        return false;
    }
    arrays->provided = slots;
    dq_heap_set_height(&arrays->heap, arrays->heap.height);
    atomic_exchange(&arrays->resizing, false);
    return true;
}

bool dq_arrays_open_more(struct arrays *arrays)
{
    if (!dq_arrays_provide(arrays, arrays->opened + 1))
        return false;
    arrays->opened = whole_steps(arrays->opened + 1);
    dq_heap_set_height(&arrays->heap, height_for(arrays->opened));
    return true;
}

void dq_arrays_shrink(struct arrays *arrays)
{
    uint32_t end = 0;
    for (uint32_t slot;
         (slot = dq_bitmap_next(&arrays->used, end, arrays->opened)) < arrays->opened;) {
        uint64_t bits = dq_bitmap_word(&arrays->used, slot / WORD_BITS);
        end = (slot / WORD_BITS + 1) * WORD_BITS - (uint32_t)__builtin_clzll(bits);
    }
    dq_heap_repair(&arrays->heap, arrays->slots.base);
    shrink_to(arrays, whole_steps(end));
}

void dq_arrays_release(struct arrays *arrays)
{
    if (!atomic_load(&arrays->resizing))
        shrink_to(arrays, 0);
}

void dq_arrays_discard(struct arrays *arrays, uint32_t lowest, uint32_t from, uint32_t to)
{
    /* Until then, a group that has emptied is on the dirty list, or still has a winner. */
    dq_heap_repair(&arrays->heap, arrays->slots.base);
    struct array list[MOST_ARRAYS];
    uint32_t count = list_arrays(arrays, arrays->heap.height, list);
    for (const struct array *array = list; array < list + count; array++) {
        if (!dq_block_is_large(array->block->size))
            continue;
        uint32_t page = (uint32_t)getpagesize() / array->entry_size << array->shift; /* In slots. */
        uint32_t end = (uint32_t)dq_align_up(to, page);
        end = end < arrays->opened ? end : arrays->opened;
        for (uint32_t start = from / page * page; start < end;) {
            uint32_t used = dq_bitmap_next(&arrays->used, start, end);
            used = used < end ? used : end;
            dq_block_discard(array->block,
                             (size_t)size_for(*array, start < lowest ? lowest : start),
                             (size_t)(used >> array->shift) * array->entry_size);
            start = (used / page + 1) * page;
        }
    }
}

size_t dq_arrays_bytes(const struct arrays *arrays, uint32_t returned)
{
    struct array list[MOST_ARRAYS];
    uint32_t count = list_arrays((struct arrays *)arrays, height_for(arrays->provided), list);
    size_t bytes = arrays->heap.levels.size + arrays->holds.size;
    for (uint32_t i = 0; i < count; i++)
        bytes +=
            dq_block_bytes(list[i].block, (size_t)size_for(list[i], arrays->provided - returned));
    return bytes;
}
