/* The store's work, counted: growing, giving memory back, walking, and its shortcuts. */
#include "queue/queue.h"

#include "model/audit.h"
#include "support/check.h"

#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#define BURST 1000000

static struct work {
    int resizes;
    int mappings;  /* Made or resized. */
    size_t copied; /* At most: the sizes of the blocks that were made in the C heap. */
    size_t largest_mapping;
    int searches;
    int last_mapping; /* If not 0, a new one after so many fails. */
} work;

int __real_posix_memalign(void **block, size_t alignment, size_t size);
int __wrap_posix_memalign(void **block, size_t alignment, size_t size)
{
    work.resizes++;
    work.copied += size;
    return __real_posix_memalign(block, alignment, size);
}

void *__real_mmap(void *at, size_t size, int access, int flags, int fd, off_t offset);
void *__wrap_mmap(void *at, size_t size, int access, int flags, int fd, off_t offset)
{
    work.resizes++;
    work.mappings++;
    work.largest_mapping = size > work.largest_mapping ? size : work.largest_mapping;
    if (work.last_mapping != 0 && work.mappings > work.last_mapping)
        return MAP_FAILED;
    return __real_mmap(at, size, access, flags, fd, offset);
}

void *__real_mremap(void *old, size_t old_size, size_t size, int flags);
void *__wrap_mremap(void *old, size_t old_size, size_t size, int flags)
{
    work.resizes++;
    work.mappings++;
    if (size > 2 << 20)
        assert_equal(size % (2 << 20), 0);
    return __real_mremap(old, old_size, size, flags);
}

struct node __real_dq_heap_find_first(struct heap *heap, const struct slot *slots);
struct node __wrap_dq_heap_find_first(struct heap *heap, const struct slot *slots)
{
    work.searches++;
    return __real_dq_heap_find_first(heap, slots);
}

static void assert_sound(void)
{
    const char *failure = audit_queue(queue, (size_t)stats().pending, (size_t)stats().held);
    if (failure)
        fail_msg("%s", failure);
}

TEST(growth_takes_few_resizes_and_no_offer_makes_two_large_ones)
{
    int resizes = 0;
    size_t copied = 0;
    for (int i = 0; i < BURST; i++) {
        work = (struct work){0};
        offer_at(i, i);
        if (i > 5000) {
            assert_in_range(work.mappings, 0, 1);
            assert_in_range(work.copied, 0, 32 << 10);
        }
        resizes += work.resizes;
        copied += work.copied;
    }
    assert_in_range(resizes, 20, 300);
    assert_in_range(copied, 1, 1 << 20);
    assert_sound();
}

TEST(a_reserve_before_each_offer_resizes_no_more_often)
{
    work = (struct work){0};
    for (int i = 0; i < BURST / 4; i++) {
        assert_ok(delayq_reserve(queue, (size_t)i + 1));
        offer_at(i, i);
    }
    assert_in_range(work.resizes, 20, 300);
}

TEST(a_size_that_is_already_round_is_not_rounded_up)
{
    work = (struct work){0};
    assert_ok(delayq_reserve(queue, (4 << 20) / sizeof(struct slot)));
    assert_equal(work.largest_mapping, 4 << 20);
}

TEST(a_small_queue_has_no_mapping_of_its_own)
{
    work = (struct work){0};
    for (int i = 0; i < 2300; i++)
        offer_at(i, i);
    assert_equal(work.mappings, 0);
}

/* Pages of the slots that are really in memory, or that have at least been read. */
static size_t resident_slot_bytes(void)
{
    const struct block *slots = &queue->store.arrays.slots;
    size_t page = (size_t)getpagesize();
    unsigned char *present = calloc(slots->size / page, 1);
    assert_ok(mincore(slots->base, slots->size, present));
    size_t bytes = 0;
    for (size_t i = 0; i < slots->size / page; i++)
        bytes += present[i] % 2 * page;
    free(present);
    return bytes;
}

static delayq_id ids[BURST];

/* Leaves every `stride`th item, counting from the last. Returns the bytes at the peak. */
static uint64_t burst_and_keep(int stride)
{
    for (int i = 0; i < BURST; i++)
        ids[i] = offer_at((BURST - 1 - i) % stride == 0 ? BURST + i : 0, i + 1);
    uint64_t peak = stats().bytes;
    struct delayq_item items[64];
    while (delayq_poll(queue, items, COUNT_OF(items)) > 0)
        continue;
    return peak;
}

TEST_TWICE(one_trim_gives_back_a_burst, under_its_last_item, around_scattered_items)
{
    if (getpagesize() != 4096)
        skip_because("the shares are for pages of 4 KiB");
    int stride = variant == 1 ? BURST : 10000;
    uint64_t peak = burst_and_keep(stride);
    uint64_t limit = variant == 1 ? peak / 100 : peak / 8;
    delayq_trim(queue);
    uint64_t left = stats().bytes;
    assert_in_range(resident_slot_bytes(), 1, BURST / stride * 4096);
    assert_in_range(left, 1, limit);
    delayq_trim(queue);
    assert_equal(stats().bytes, left);
    assert_sound();

    /* The holes are counted again as they fill. */
    for (int i = 0; i < BURST / 2; i++)
        offer_at(DELAYQ_NEVER, 0);
    assert_in_range(stats().bytes, peak / 2, peak / 2 + limit);
    for (int i = 0; i < BURST; i++)
        assert_equal(delayq_get(queue, ids[i], &(struct delayq_item){0}),
                     (BURST - 1 - i) % stride == 0 ? 0 : -ENOENT);
    advance(INT64_C(2) * BURST);
    for (int number = stride; number <= BURST; number += stride)
        assert_equal(poll_one(), number);
    assert_sound();
}

TEST(refilling_a_small_hole_does_not_count_a_large_one_and_a_reserve_does)
{
    for (int i = 0; i < BURST; i++)
        ids[i] = offer_at(1, i);
    uint64_t peak = stats().bytes;
    for (int i = 0; i < BURST - 1; i++)
        if (i < 4096 || i >= BURST / 2)
            assert_ok(delayq_remove(queue, ids[i], NULL));
    delayq_trim(queue);
    uint64_t left = stats().bytes;
    for (int i = 0; i < 5000; i++)
        offer_at(1, i);
    assert_in_range(stats().bytes, left + 5000 * sizeof(struct slot), left + peak / 100);
    assert_ok(delayq_reserve(queue, BURST));
    assert_in_range(stats().bytes, peak - peak / 100, peak + peak / 100);
}

TEST(a_reserve_that_fails_keeps_nothing)
{
    offer_at(0, 1);
    uint64_t before = stats().bytes;
    work = (struct work){.last_mapping = 2};
    assert_equal(delayq_reserve(queue, BURST), -ENOMEM);
    work = (struct work){0};
    assert_equal(queue->store.arrays.slots.size, GROUP_SIZE * sizeof(struct slot));
    assert_equal(stats().bytes, before);
    assert_delivers(1);
}

TEST(new_items_take_the_lowest_slots_so_that_the_top_empties)
{
    uint64_t peak = burst_and_keep(BURST);
    assert_ok(delayq_remove(queue, ids[BURST - 1], NULL));
    for (int i = 0; i < 1000; i++)
        assert_equal(dq_slot_of(offer_at(1, i)), i);
    delayq_trim(queue);
    assert_in_range(stats().bytes, 1, peak / 900);
}

TEST(a_slot_that_has_just_been_freed_is_used_again_at_once)
{
    for (int i = 0; i < 256; i++)
        ids[i] = offer_at(1, i);
    assert_ok(delayq_remove(queue, ids[5], NULL));
    assert_ok(delayq_remove(queue, ids[100], NULL));
    assert_equal(dq_slot_of(offer_at(1, 0)), 5);
    assert_ok(delayq_remove(queue, ids[200], NULL));
    assert_equal(dq_slot_of(offer_at(1, 0)), 200);
}

TEST(an_empty_store_has_no_second_deadline)
{
    assert_equal(dq_store_find_second(&queue->store), DELAYQ_NEVER);
}

static void count_visit(const struct delayq_item *item, void *count)
{
    assert_equal(number_of(item), BURST);
    ++*(int *)count;
}

/* A walk that went by the peak would touch what is made unreadable here. */
TEST(a_walk_reads_only_near_the_items)
{
    if (getpagesize() != 4096)
        skip_because("the ranges are for pages of 4 KiB");
    burst_and_keep(BURST);
    assert_ok(mprotect((char *)queue->store.arrays.slots.base + 4096, 7000 << 12, PROT_NONE));
    assert_ok(mprotect((char *)queue->store.arrays.used.words.base + 4096, 28 << 12, PROT_NONE));
    int count = 0;
    delayq_foreach(queue, count_visit, &count);
    assert_equal(count, 1);
}

TEST(a_run_of_equal_deadlines_needs_one_search)
{
    for (int i = 1; i <= 3000; i++)
        offer_at(i <= 1000 ? -1 : 0, i);
    work = (struct work){0};
    for (int i = 1; i <= 3000; i++) {
        assert_equal(poll_one(), i);
        offer_at(5, i);
    }
    assert_equal(work.searches, 2);
}

/* With every other item removed there is no run, but each group's items still leave together. */
TEST_TWICE(a_streak_leaves_the_tree_alone, of_rising_deadlines, of_equal_deadlines)
{
    for (int i = 0; i < 2 * GROUP_SIZE; i++)
        ids[i] = offer_at(variant == 1 ? i - 100 : 0, i + 1);
    for (int i = 1; i < 2 * GROUP_SIZE; i += 2)
        assert_ok(delayq_remove(queue, ids[i], NULL));
    assert_equal(poll_one(), 1);
    assert_equal(poll_one(), 3);
    for (int number = 5; number < GROUP_SIZE; number += 2) {
        assert_equal(poll_one(), number);
        assert_equal(queue->store.arrays.heap.root.place, 3);
    }
    assert_equal(poll_one(), GROUP_SIZE + 1);
}
