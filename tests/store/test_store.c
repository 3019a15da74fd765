/* The store's work, counted: growing, giving memory back, walking, and its shortcuts. */
#include "store/heap.h"

#include "blocks.h"
#include "model/audit.h"
#include "sanitizers.h"
#include "support/check.h"
#include "support/expect.h"

#include <stdlib.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#define BURST 1000000

static int searches;

struct node __real_dq_heap_find_first(struct heap *heap, const struct slot *slots);
struct node __wrap_dq_heap_find_first(struct heap *heap, const struct slot *slots)
{
    searches++;
    return __real_dq_heap_find_first(heap, slots);
}

static void assert_sound(void)
{
    const char *failure = audit_queue(queue, (size_t)stats().pending, (size_t)stats().held);
    if (failure)
        fail_msg("%s", failure);
}

static void needs_mappings(void)
{
    if (dq_is_sanitized())
        skip_because("under a sanitizer, a queue has no mappings");
}

TEST(growth_takes_few_resizes_and_no_offer_makes_two_large_ones)
{
    needs_mappings();
    int resizes = 0;
    size_t copied = 0;
    for (int i = 0; i < BURST; i++) {
        requests = (struct requests){0};
        offer_at(i, i);
        if (i > 5000) {
            assert_in_range(requests.mappings, 0, 1);
            assert_in_range(requests.copied, 0, 32 << 10);
        }
        resizes += requests.resizes;
        copied += requests.copied;
    }
    assert_in_range(resizes, 20, 300);
    assert_in_range(copied, 1, 1 << 20);
    assert_sound();
}

TEST(a_reserve_before_each_offer_resizes_no_more_often)
{
    requests = (struct requests){0};
    for (int i = 0; i < BURST / 4; i++) {
        assert_ok(delayq_reserve(queue, (size_t)i + 1));
        offer_at(i, i);
    }
    assert_in_range(requests.resizes, 20, 300);
}

TEST(a_size_that_is_already_round_is_not_rounded_up)
{
    needs_mappings();
    requests = (struct requests){0};
    assert_ok(delayq_reserve(queue, (4 << 20) / sizeof(struct slot)));
    assert_equal(requests.largest_mapping, 4 << 20);
}

TEST(a_small_queue_has_no_mapping_of_its_own)
{
    requests = (struct requests){0};
    for (int i = 0; i < 2300; i++)
        offer_at(i, i);
    assert_equal(requests.mappings, 0);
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
    assert_in_range(resident_bytes(), 1, (size_t)(16 + 5 * BURST / stride) * 4096);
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
    size_t allocated = allocated_bytes();
    requests = (struct requests){.last_large = 2};
    assert_equal(delayq_reserve(queue, BURST), -ENOMEM);
    requests = (struct requests){0};
    assert_equal(allocated_bytes(), allocated);
    assert_equal(stats().bytes, before);
    assert_delivers(1);
}

TEST(new_items_take_the_lowest_slots_so_that_the_top_empties)
{
    uint64_t peak = burst_and_keep(BURST);
    assert_ok(delayq_remove(queue, ids[BURST - 1], NULL));
    for (int i = 0; i < 1000; i++)
        offer_at(1, i);
    delayq_trim(queue);
    assert_in_range(stats().bytes, 1, peak / 900);
}

TEST(a_slot_that_has_just_been_freed_is_used_again_at_once)
{
    for (int i = 0; i < 256; i++)
        ids[i] = offer_at(1, i);
    assert_ok(delayq_remove(queue, ids[5], NULL));
    assert_ok(delayq_remove(queue, ids[100], NULL));
    assert_equal(dq_slot_of(offer_at(1, 0)), dq_slot_of(ids[5]));
    assert_ok(delayq_remove(queue, ids[200], NULL));
    assert_equal(dq_slot_of(offer_at(1, 0)), dq_slot_of(ids[200]));
}

TEST(an_empty_store_has_no_second_deadline)
{
    assert_equal(second_deadline(queue), DELAYQ_NEVER);
}

static void count_visit(const struct delayq_item *item, void *count)
{
    assert_equal(number_of(item), BURST);
    ++*(int *)count;
}

/* A walk that went by the peak would bring back the pages that the trim gave up. */
TEST(a_walk_reads_only_near_the_items)
{
    burst_and_keep(BURST);
    size_t untrimmed = resident_bytes();
    delayq_trim(queue);
    size_t before = resident_bytes();
    assert_true(before < untrimmed);
    int count = 0;
    delayq_foreach(queue, count_visit, &count);
    assert_equal(count, 1);
    assert_in_range(resident_bytes(), 1, before + 2 * (size_t)getpagesize());
}

TEST(a_run_of_equal_deadlines_needs_few_searches)
{
    for (int i = 1; i <= 3000; i++)
        offer_at(i <= 1000 ? -1 : 0, i);
    searches = 0;
    for (int i = 1; i <= 3000; i++) {
        assert_equal(poll_one(), i);
        offer_at(5, i);
    }
    assert_in_range(searches, 2, 3000 / 50);
}

/* With every other item removed there is no run, but each group's items still leave together. */
TEST_TWICE(a_streak_leaves_the_tree_alone, of_rising_deadlines, of_equal_deadlines)
{
    const int count = 2000;
    for (int i = 0; i < count; i++)
        ids[i] = offer_at(variant == 1 ? i - count : 0, i + 1);
    for (int i = 1; i < count; i += 2)
        assert_ok(delayq_remove(queue, ids[i], NULL));
    int climbs = 0;
    for (int number = 1; number < 200; number += 2) {
        assert_equal(poll_one(), number);
        /* Each level of the tree is a block, and a take must change two or three others. */
        climbs += changed_blocks() > 5;
    }
    assert_in_range(climbs, 1, 100 / 3);
}

#define CANNOT_LOCK 77
#define NOBODY 65534
/* Far more than fit in 8 MiB. */
#define PAST_THE_LIMIT 500000

/*
 * As an ordinary user with the usual limit. The whole of this program is too large for that, so
 * the queue's blocks alone are locked, as MCL_CURRENT would lock them.
 */
static int grow_with_locked_memory(void)
{
    int count = 0;
    while (count < 10000)
        EXPECT(delayq_offer(queue, 0, data_of(++count), NULL) == 0);
    if (setrlimit(RLIMIT_MEMLOCK, &(struct rlimit){8 << 20, 8 << 20}) < 0 ||
        (geteuid() == 0 && setuid(NOBODY) < 0) || !lock_blocks() ||
        (variant & MCL_FUTURE && mlockall(MCL_FUTURE) < 0))
        return CANNOT_LOCK;
    int error = 0;
    while (count < PAST_THE_LIMIT && !(error = delayq_offer(queue, 0, data_of(count + 1), NULL)))
        count++;
    EXPECT(error == (variant & MCL_FUTURE ? -ENOMEM : 0));
    for (int i = 1; i <= count; i++)
        EXPECT(poll_one() == i);
    return 0;
}

/* With MCL_FUTURE it must fail as malloc does, and not go on in memory that is not locked. */
TEST_VARIANT(under_mlockall_a_queue_grows, past_the_limit, MCL_CURRENT)
TEST_VARIANT(under_mlockall_a_queue_grows, only_to_the_limit, MCL_CURRENT | MCL_FUTURE)
static void under_mlockall_a_queue_grows(void)
{
    needs_mappings();
    const char *emulator = getenv("EMULATOR");
    if (emulator && *emulator)
        skip_because("qemu-user loses a mapping that mremap has refused to move");
    pid_t child = fork();
    if (child == 0)
        _exit(grow_with_locked_memory());
    int status;
    assert_equal(waitpid(child, &status, 0), child);
    if (WIFEXITED(status) && WEXITSTATUS(status) == CANNOT_LOCK)
        skip_because("this process cannot have a limit of 8 MiB on locked memory");
    assert_ok(status);
}
