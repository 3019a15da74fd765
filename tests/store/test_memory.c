/* What a queue and its items cost in memory. */
#include "support/check.h"
#include "support/faults.h"

#define MANY 100000

TEST(an_idle_queue_takes_under_one_and_a_quarter_kibibytes)
{
    for (uint32_t flags = 0; flags < 16; flags++) {
        REMAKE(.flags = flags);
        assert_true(delayq_fd(queue) >= 0);
        assert_in_range(stats().bytes, 1, 1279);
    }
}

TEST_TWICE(an_item_takes_at_most_35_bytes_or_44_if_it_can_be_held, plain, holding)
{
    REMAKE_MANUAL(.flags = variant == 2 ? DELAYQ_HOLD : 0);
    assert_ok(delayq_reserve(queue, MANY));
    for (int i = 0; i < MANY; i++)
        offer_at(0, 1);
    while (variant == 2 && poll_one() == 1)
        continue;
    assert_in_range(stats().bytes, MANY * (variant == 2 ? 42 : 34),
                    MANY * (variant == 2 ? 44 : 35));
}

TEST(take_and_done_do_not_allocate)
{
    static delayq_id ids[3000];
    REMAKE_MANUAL(.flags = DELAYQ_HOLD);
    for (int i = 0; i < COUNT_OF(ids); i++)
        ids[i] = offer_at(0, 1);
    int before = faults.allocations;
    assert_true(before > 0);
    for (int round = 0; round < 2; round++) {
        struct delayq_item item;
        for (int i = 0; i < COUNT_OF(ids); i++) {
            assert_ok(delayq_take(queue, &item));
            if (round == 0)
                assert_ok(delayq_reschedule(queue, item.id, 0));
        }
        for (int i = 0; i < COUNT_OF(ids); i++)
            assert_equal(delayq_done(queue, ids[i]), round == 0);
    }
    assert_equal(faults.allocations, before);
}

TEST(a_reserve_covers_held_and_pending_items_together)
{
    REMAKE_MANUAL(.flags = DELAYQ_HOLD);
    assert_ok(delayq_reserve(queue, 3000));
    int before = faults.allocations;
    for (int i = 0; i < 3000; i++) {
        offer_at(0, 1);
        if (i % 2)
            assert_equal(poll_one(), 1);
    }
    assert_equal(faults.allocations, before);
    assert_equal(stats().held, 1500);
}
