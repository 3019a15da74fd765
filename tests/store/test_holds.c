/* What the store records of held items. */
#include "store/store.h"

#include "sanitizers.h"
#include "support/check.h"

#include <sys/mman.h>
#include <unistd.h>

static struct store store;

static void start(int count)
{
    dq_store_release(&store);
    store = dq_store(CAPACITY_LIMIT, 0, true);
    for (int i = 0; i < count; i++) {
        if (!dq_store_has_free_slot(&store))
            assert_ok(dq_store_find_free_slot(&store));
        dq_store_add(&store, i, NULL, dq_store_next_id(&store));
    }
}

TEST(each_held_item_has_its_time_of_delivery)
{
    start(0);
    assert_equal(dq_store_earliest_delivery(&store), DELAYQ_NEVER);
    start(128);
    dq_store_hold(&store, 0, 30);
    dq_store_hold(&store, 1, 10);
    dq_store_hold(&store, 127, 20);
    dq_store_change_hold(&store, 1, DELAYQ_HELD_AGAIN, 5);
    assert_equal(dq_store_delivery_time(&store, 0), 30);
    assert_equal(dq_store_earliest_delivery(&store), 10);
    dq_store_requeue(&store, 1);
    assert_equal(dq_store_earliest_delivery(&store), 20);
    dq_store_drop_held(&store, 127);
    assert_equal(dq_store_earliest_delivery(&store), 30);
    assert_equal(dq_store_next_held(&store, 1), NO_SLOT);
}

TEST(a_store_that_cannot_hold_has_no_held_item)
{
    struct store plain = dq_store(CAPACITY_LIMIT, 0, false);
    assert_ok(dq_store_find_free_slot(&plain));
    dq_store_add(&plain, 0, NULL, dq_store_next_id(&plain));
    assert_equal(dq_store_earliest_delivery(&plain), DELAYQ_NEVER);
    dq_store_release(&plain);
}

TEST(a_cleared_item_is_held_and_is_not_taken_for_its_neighbours)
{
    start(8);
    for (uint32_t slot = 0; slot < 8; slot++) {
        delayq_id id = dq_store_item(&store, slot).id;
        dq_store_hold(&store, slot, 0);
        dq_store_change_hold(&store, slot, HELD_CLEARED, DELAYQ_NEVER);
        assert_equal(dq_store_state(&store, id), HELD_CLEARED);
        assert_equal(dq_store_held_item(&store, slot).id, id);
        assert_false(dq_store_has(&store, id));
        assert_equal(dq_store_state(&store, id ^ HELD_CLEARED), -ENOENT);
    }
}

/* A walk that went by the pending items would touch what is made unreadable here. */
TEST(a_walk_of_the_held_items_passes_over_the_pending_ones)
{
    if (getpagesize() != 4096)
        skip_because("the range is for pages of 4 KiB");
    if (dq_is_sanitized())
        skip_because("the arrays are not mappings, which could be protected");
    static const uint32_t held[] = {0, 63, 64, 4095, 4096, 999999};
    start(1000000);
    for (int i = 0; i < COUNT_OF(held); i++)
        dq_store_hold(&store, held[i], 100 - i);
    assert_ok(mprotect(store.arrays.slots.base, store.arrays.slots.size, PROT_NONE));
    assert_ok(
        mprotect((char *)dq_holds(&store.arrays)->slots.words.base + 4096, 28 << 12, PROT_NONE));
    for (int i = 0; i < COUNT_OF(held); i++)
        assert_equal(dq_store_next_held(&store, i == 0 ? 0 : held[i - 1] + 1), held[i]);
    assert_equal(dq_store_earliest_delivery(&store), 95);
    start(0);
}
