/* In what order and when items leave, and what their ids and deadlines mean. */
#include "queue/queue.h"

#include "support/check.h"

TEST(items_leave_in_deadline_order)
{
    assert_ok(delayq_offer(queue, DELAYQ_MS(500), data_of(500), NULL));
    assert_ok(delayq_offer(queue, DELAYQ_MS(100), data_of(100), NULL));
    assert_ok(delayq_offer(queue, DELAYQ_MS(300), data_of(300), NULL));
    advance(DELAYQ_SEC(1));
    assert_delivers(100, 300, 500);
}

TEST(close_deadlines_on_a_running_clock_never_invert)
{
    enum {
        COUNT = 100000,
        STRIDE = 61813 /* Shares no factor with COUNT. */
    };
    REMAKE();
    int64_t start = delayq_now(queue);
    for (int64_t i = 0; i < COUNT; i++)
        offer_at(start + 10 * (i * STRIDE % COUNT), (int)(i * STRIDE % COUNT));
    for (int i = 0; i < COUNT; i++) {
        struct delayq_item item;
        assert_ok(delayq_take(queue, &item));
        assert_equal(number_of(&item), i);
    }
}

TEST(equal_deadlines_leave_in_the_order_they_were_set)
{
    delayq_id first = offer_at(0, 1);
    for (int i = 2; i <= 1000; i++)
        offer_at(0, i);
    struct delayq_item head;
    assert_ok(delayq_peek(queue, &head));
    assert_equal(head.id, first);
    assert_ok(delayq_reschedule_at(queue, first, 0));
    for (int i = 2; i <= 1000; i++)
        assert_equal(poll_one(), i);
    assert_delivers(1);
}

TEST(removing_any_item_of_any_small_queue_leaves_the_rest_sorted)
{
    enum {
        LARGEST = 70,
        PRIME = 71
    };
    for (int size = 1; size <= LARGEST; size++) {
        for (int victim = 0; victim < size; victim++) {
            REMAKE_MANUAL();
            bool present[PRIME] = {0};
            delayq_id ids[LARGEST];
            for (int i = 0; i < size; i++) {
                int number = (i + 1) * size % PRIME;
                ids[i] = offer_at(number, number);
                present[number] = i != victim;
            }
            advance(PRIME);
            assert_ok(delayq_remove(queue, ids[victim], NULL));
            for (int number = 1; number < PRIME; number++)
                if (present[number])
                    assert_equal(poll_one(), number);
            assert_equal(poll_one(), 0);
        }
    }
}

TEST(an_item_is_due_at_its_deadline_and_not_a_nanosecond_before)
{
    advance(7);
    delayq_id id;
    assert_ok(delayq_offer(queue, 10, data_of(1), &id));
    advance(9);
    assert_equal(poll_one(), 0);
    advance(1);
    struct delayq_item items[2];
    assert_equal(delayq_poll(queue, items, 2), 1);
    assert_equal(items[0].id, id);
    assert_equal(items[0].deadline, 17);
    assert_equal(poll_one(), 0);
}

TEST(a_time_in_the_past_is_due_at_once)
{
    assert_ok(delayq_offer(queue, -1, data_of(2), NULL));
    assert_ok(delayq_offer(queue, INT64_MIN, data_of(1), NULL));
    offer_at(0, 3);
    assert_delivers(1, 2, 3);
}

TEST(sums_saturate_and_never_does_not_come)
{
    advance(10);
    delayq_id id;
    struct delayq_item item;
    assert_ok(delayq_offer(queue, DELAYQ_NEVER - 5, data_of(1), &id));
    assert_ok(delayq_get(queue, id, &item));
    assert_equal(item.deadline, DELAYQ_NEVER);
    assert_ok(delayq_reschedule(queue, id, DELAYQ_NEVER));
    offer_at(DELAYQ_NEVER - 1, 2);
    advance(INT64_MAX);
    advance(INT64_MAX);
    assert_delivers(2);
    assert_ok(delayq_reschedule(queue, id, 0));
    assert_delivers(1);
}

TEST(the_unit_macros_are_64_bit_products)
{
    assert_equal(DELAYQ_US(1 + 2), 3000);
    assert_equal(DELAYQ_MS(5000), INT64_C(5000000000));
    assert_equal(DELAYQ_SEC(2000000000), INT64_C(2000000000000000000));
}

static void assert_names_nothing(delayq_id id)
{
    struct delayq_item item;
    assert_equal(delayq_get(queue, id, &item), -ENOENT);
    assert_equal(delayq_reschedule(queue, id, 0), -ENOENT);
    assert_equal(delayq_reschedule_at(queue, id, 0), -ENOENT);
    assert_equal(delayq_remove(queue, id, &item), -ENOENT);
}

TEST(zero_made_up_and_departed_ids_name_nothing)
{
    assert_names_nothing(0);
    delayq_id delivered = offer_at(0, 1);
    delayq_id removed = offer_at(5, 2);
    assert_names_nothing(0);
    assert_delivers(1);
    assert_ok(delayq_remove(queue, removed, NULL));
    for (int round = 0; round < 2; round++) {
        for (delayq_id small = 0; small < 100; small++)
            assert_names_nothing(small);
        assert_names_nothing(UINT64_MAX);
        assert_names_nothing(NO_SLOT);
        assert_names_nothing(delivered);
        assert_names_nothing(removed);
        offer_at(5, 3);
        offer_at(5, 4);
    }
}

/* Pretends that the queue has already seen this many items come and go. */
static void fast_forward(uint64_t offers)
{
    queue->store.id_count = offers;
}

TEST(ids_stay_distinct_and_nonzero_as_the_counter_wraps)
{
    for (int bits = 32; bits <= 64; bits++) {
        REMAKE_MANUAL();
        fast_forward((UINT64_C(1) << (bits - 1)) * 2 - 4);
        delayq_id ids[8];
        for (int i = 0; i < COUNT_OF(ids); i++) {
            ids[i] = offer_at(0, 1);
            assert_int_not_equal(ids[i], 0);
            assert_equal(delayq_size(queue), 1);
            for (int earlier = 0; earlier < i; earlier++)
                assert_names_nothing(ids[earlier]);
            assert_ok(delayq_remove(queue, ids[i], NULL));
        }
    }
}

TEST(an_id_does_not_return_within_2_to_the_32_offers)
{
    fast_forward(0); /* In place of the seed. */
    delayq_id first = offer_at(0, 1);
    assert_delivers(1);
    for (int bits = 1; bits <= 32; bits++) {
        fast_forward(UINT64_C(1) << bits);
        assert_int_not_equal(offer_at(0, 1), first);
        assert_delivers(1);
    }
}

TEST(slack_changes_neither_order_nor_deadlines)
{
    REMAKE_MANUAL(.slack = 100);
    offer_at(30, 2);
    offer_at(20, 1);
    advance(20);
    struct delayq_item item;
    assert_ok(delayq_take(queue, &item));
    assert_equal(item.deadline, 20);
    assert_equal(poll_one(), 0);
}
