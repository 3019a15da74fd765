/* Rescheduling, repeating and removing. */
#include "support/check.h"

TEST(reschedule_moves_an_item_due_or_not_and_keeps_its_id)
{
    delayq_id due = offer_at(0, 1);
    delayq_id later = offer_at(100, 2);
    advance(10);
    assert_ok(delayq_reschedule(queue, due, 40));
    assert_ok(delayq_reschedule_at(queue, later, 5));
    assert_delivers(2);
    struct delayq_item item;
    assert_ok(delayq_peek(queue, &item));
    assert_equal(item.id, due);
    assert_equal(item.deadline, 50);
}

TEST(remove_returns_the_item_due_or_not)
{
    delayq_id due = offer_at(0, 1);
    delayq_id later = offer_at(100, 2);
    struct delayq_item item;
    assert_ok(delayq_remove(queue, later, &item));
    assert_equal(number_of(&item), 2);
    assert_equal(item.id, later);
    assert_equal(item.deadline, 100);
    assert_ok(delayq_remove(queue, due, NULL));
    advance(100);
    assert_equal(poll_one(), 0);
}

static void assert_repeats(int64_t deadline, int64_t period, int64_t skipped, int64_t next)
{
    struct delayq_item item = {.data = data_of(7), .deadline = deadline};
    assert_equal(delayq_repeat(queue, &item, period, &item.id), skipped);
    assert_ok(delayq_remove(queue, item.id, &item));
    assert_equal(item.deadline, next);
    assert_equal(number_of(&item), 7);
}

TEST(repeat_neither_drifts_nor_piles_up)
{
    advance(47);
    assert_repeats(10, 10, 3, 50);
    assert_repeats(47, 10, 0, 57);
    assert_repeats(38, 10, 0, 48);
    assert_repeats(37, 10, 1, 57);
    assert_repeats(90, 10, 0, 100);
}

TEST(repeat_saturates)
{
    advance(47);
    assert_repeats(10, INT64_MAX, 0, DELAYQ_NEVER);
    assert_repeats(DELAYQ_NEVER, 1, 0, DELAYQ_NEVER);
    assert_repeats(INT64_MIN, 1, INT64_MAX, 48);
    assert_repeats(INT64_MIN, INT64_MAX, 1, INT64_MAX - 1);
}

TEST(repeat_gives_a_new_id_or_fails_as_offer_does)
{
    REMAKE_MANUAL(.capacity = 1);
    offer_at(0, 1);
    struct delayq_item item;
    delayq_id id = 0;
    assert_ok(delayq_take(queue, &item));
    assert_ok(delayq_repeat(queue, &item, 10, &id));
    assert_true(id != 0 && id != item.id);
    assert_equal(delayq_repeat(queue, &item, 10, NULL), -ENOSPC);
    delayq_close(queue);
    assert_equal(delayq_repeat(queue, &item, 10, NULL), -ESHUTDOWN);
}

enum {
    RACES = 20000
};

struct race {
    delayq_id id;
    atomic_int winners;
    bool saw_own_id;
};

static void *take_races(void *unused)
{
    struct delayq_item item;
    while (delayq_take(queue, &item) == 0) {
        struct race *race = item.data;
        race->saw_own_id = race->id == item.id;
        race->winners++;
    }
    return unused;
}

TEST(repeat_refuses_an_item_that_is_still_pending)
{
    offer_at(5, 1);
    struct delayq_item item;
    delayq_id untouched = 99;
    assert_ok(delayq_peek(queue, &item));
    assert_equal(delayq_repeat(queue, &item, 10, &untouched), -EEXIST);
    assert_equal(untouched, 99);
    advance(100);
    assert_delivers(1);
}

TEST(the_id_is_stored_before_a_taker_can_see_the_item)
{
    static struct race races[RACES];
    REMAKE();
    pthread_t taker = start_thread(take_races, NULL);
    for (int i = 0; i < RACES; i++)
        assert_ok(delayq_offer(queue, 0, &races[i], &races[i].id));
    delayq_close(queue);
    join_thread(taker);
    for (int i = 0; i < RACES; i++)
        assert_true(races[i].saw_own_id);
}

TEST(of_a_removal_and_a_delivery_exactly_one_wins)
{
    static struct race races[RACES];
    REMAKE();
    pthread_t taker = start_thread(take_races, NULL);
    for (int i = 0; i < RACES; i++) {
        assert_ok(delayq_offer(queue, 0, &races[i], &races[i].id));
        for (int64_t end = monotonic() + i % 100 * DELAYQ_US(1) / 4; monotonic() < end;)
            continue;
        races[i].winners += delayq_remove(queue, races[i].id, NULL) == 0;
    }
    delayq_close(queue);
    join_thread(taker);
    for (int i = 0; i < RACES; i++)
        assert_equal(races[i].winners, 1);
    assert_equal(stats().delivered + stats().removed, RACES);
}
