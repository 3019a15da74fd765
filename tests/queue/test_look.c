/* Looking at items, visiting them, the lock, and memory. */
#include "support/blocked.h"

#include <delayq/timer.h>

TEST(peek_and_get_copy_an_item_and_leave_it)
{
    struct delayq_item item;
    assert_equal(delayq_peek(queue, &item), -ENOENT);
    delayq_id never = offer_at(DELAYQ_NEVER, 1);
    assert_ok(delayq_peek(queue, &item));
    assert_equal(item.id, never);
    offer_at(5, 2);
    assert_ok(delayq_peek(queue, &item));
    assert_equal(number_of(&item), 2);
    assert_ok(delayq_get(queue, never, &item));
    assert_equal(number_of(&item), 1);
    assert_equal(delayq_size(queue), 2);
}

enum {
    MANY = 100
};
static delayq_id ids[MANY];
static int visits[MANY];

static void offer_many(void)
{
    for (int i = 0; i < MANY; i++) {
        ids[i] = offer_at(i % 2 ? DELAYQ_NEVER : i, i);
        visits[i] = 0;
    }
}

static void count_visit(const struct delayq_item *item, void *arg)
{
    assert_ptr_equal(arg, visits);
    assert_equal(item->id, ids[number_of(item)]);
    visits[number_of(item)]++;
    assert_equal(delayq_offer(queue, 0, NULL, NULL), -EBUSY);
    assert_equal(delayq_repeat(queue, item, 1, NULL), -EBUSY);
}

static void visit_and_reschedule_all(const struct delayq_item *item, void *arg)
{
    count_visit(item, arg);
    for (int i = 0; i < MANY; i++)
        assert_ok(delayq_reschedule(queue, ids[i], (i + number_of(item)) % 7));
}

TEST(foreach_visits_each_item_once_though_it_reschedules)
{
    offer_many();
    delayq_foreach(queue, visit_and_reschedule_all, visits);
    for (int i = 0; i < MANY; i++)
        assert_equal(visits[i], 1);
    offer_at(0, 1);
}

static void visit_and_remove_partner(const struct delayq_item *item, void *arg)
{
    count_visit(item, arg);
    assert_ok(delayq_remove(queue, ids[MANY - 1 - number_of(item)], NULL));
    delayq_trim(queue);
}

TEST_TWICE(a_visitor_may_remove_items_and_trim, in_foreach, in_clear)
{
    offer_many();
    if (variant == 1)
        delayq_foreach(queue, visit_and_remove_partner, visits);
    else
        assert_equal(delayq_clear(queue, visit_and_remove_partner, visits), MANY / 2);
    for (int i = 0; i < MANY; i++)
        assert_equal(visits[i] + visits[MANY - 1 - i], 1);
    assert_equal(delayq_size(queue), variant == 1 ? MANY / 2 : 0);
}

TEST(clear_releases_every_item)
{
    offer_many();
    assert_equal(delayq_clear(queue, count_visit, visits), MANY);
    for (int i = 0; i < MANY; i++)
        assert_equal(visits[i], 1);
    assert_equal(stats().removed, MANY);
    offer_at(0, 1);
    assert_delivers(1);
}

struct saved {
    int count;
    struct delayq_item items[1000];
};

static void save(const struct delayq_item *item, void *arg)
{
    struct saved *saved = arg;
    saved->items[saved->count++] = *item;
}

TEST(clear_passes_items_in_the_order_of_delivery)
{
    static const int64_t deadlines[] = {INT64_MIN, 0, 7, DELAYQ_NEVER};
    static struct saved saved;
    /* So that the order of the slots is not that of the offers. */
    offer_many();
    for (int i = 0; i < MANY; i++)
        assert_ok(delayq_remove(queue, ids[i * 37 % MANY], NULL));
    for (int i = 0; i < 1000; i++)
        offer_at(deadlines[3 - i % 4], (3 - i % 4) * 250 + i / 4);
    assert_equal(delayq_clear(queue, save, &saved), 1000);
    for (int i = 0; i < 1000; i++) {
        assert_equal(number_of(&saved.items[i]), i);
        assert_equal(saved.items[i].deadline, deadlines[i / 250]);
    }
}

static void save_and_meddle(const struct delayq_item *item, void *saved)
{
    save(item, saved);
    assert_equal(state_of(item->id), -ENOENT);
    if (number_of(item) != 1)
        return;
    assert_ok(delayq_reschedule_at(queue, ids[2], 4));
    assert_ok(delayq_remove(queue, ids[3], NULL));
    assert_ok(delayq_hasten_at(queue, ids[5], 0));
}

TEST(that_order_follows_what_its_callback_changes)
{
    static struct saved saved;
    for (int i = 1; i <= 5; i++)
        ids[i] = offer_at(i, i);
    assert_equal(delayq_clear(queue, save_and_meddle, &saved), 4);
    const int expected[] = {1, 5, 4, 2};
    for (int i = 0; i < COUNT_OF(expected); i++)
        assert_equal(number_of(&saved.items[i]), expected[i]);
}

static struct delayq_timer timers[2];

static void ignore_run(struct delayq_timer *timer, void *arg)
{
    (void)timer, (void)arg;
}

static int postpone_the_second_timer(struct blocked *caller)
{
    (void)caller;
    return delayq_timer_start(&timers[1], 100, 0);
}

static void let_another_thread_postpone(const struct delayq_item *item, void *caller)
{
    if (item->data == &timers[0])
        start_blocked(caller, postpone_the_second_timer);
    else
        assert_equal(item->deadline, 1);
}

static void destroy_the_queue(const struct delayq_item *item, void *arg)
{
    (void)item, (void)arg;
    delayq_destroy(queue);
    queue = NULL;
}

TEST(a_clear_of_timers_is_one_step_too_and_its_callback_may_destroy_the_queue)
{
    delayq_destroy(queue);
    assert_ok(delayq_create_timers(&queue, &(struct delayq_options){.clock = DELAYQ_CLOCK_MANUAL}));
    for (int i = 0; i < COUNT_OF(timers); i++) {
        assert_ok(delayq_timer_init(&timers[i], queue, ignore_run, NULL));
        assert_ok(delayq_timer_start(&timers[i], i, 0));
    }
    struct blocked caller = {0};
    assert_equal(delayq_clear(queue, let_another_thread_postpone, &caller), 2);
    assert_ok(join_blocked(&caller));
    assert_equal(delayq_clear(queue, destroy_the_queue, NULL), 1);
    for (int i = 0; i < COUNT_OF(timers); i++)
        delayq_timer_close(&timers[i]);
}

TEST(a_batch_nests_and_is_one_step_with_one_rearm_and_one_wake_up)
{
    REMAKE();
    delayq_fd(queue);
    struct taker taker = {0};
    start_taker(&taker);
    int64_t later = delayq_now(queue) + DELAYQ_SEC(1000);
    delayq_lock(queue);
    delayq_lock(queue);
    delayq_id passing = offer_at(0, 1);
    delayq_unlock(queue);
    sleep_for(DELAYQ_MS(5));
    assert_ok(delayq_remove(queue, passing, NULL));
    for (int i = 0; i < 10; i++)
        offer_at(later - i, 2);
    offer_at(0, 3);
    offer_at(1, 4);
    assert_equal(stats().rearms, 0);
    delayq_unlock(queue);
    assert_equal(join_taker(&taker), 3);
    assert_equal(stats().rearms, 1);
    assert_equal(stats().wakeups, 1);
}

static void *count_under_the_lock(void *counter)
{
    for (int i = 0; i < 50000; i++) {
        delayq_lock(queue);
        int seen = *(int *)counter;
        delayq_size(queue);
        *(int *)counter = seen + 1;
        delayq_unlock(queue);
    }
    return NULL;
}

TEST(the_lock_guards_the_callers_data)
{
    int counter = 0;
    pthread_t other = start_thread(count_under_the_lock, &counter);
    count_under_the_lock(&counter);
    join_thread(other);
    assert_equal(counter, 100000);
}

TEST_TWICE(a_take_that_would_block_for_ever_fails, inside_the_lock, on_a_single_thread)
{
    if (variant == 1)
        delayq_lock(queue);
    else
        REMAKE_MANUAL(.flags = DELAYQ_SINGLE_THREAD);
    struct delayq_item item;
    offer_at(0, 1);
    offer_at(1, 2);
    assert_ok(delayq_take(queue, &item));
    assert_equal(delayq_take(queue, &item), -EDEADLK);
    assert_equal(delayq_take_many(queue, &item, 1, PATIENCE, NULL), -EDEADLK);
    assert_equal(delayq_take_many(queue, &item, 1, 0, NULL), -ETIMEDOUT);
    delayq_unlock(queue);
}

TEST(a_full_queue_refuses_offers_and_loses_nothing)
{
    for (int capacity = 1; capacity <= 70; capacity++) {
        REMAKE_MANUAL(.capacity = (uint64_t)capacity);
        assert_equal(delayq_reserve(queue, (size_t)capacity + 1), -ENOSPC);
        for (int i = 1; i <= capacity; i++)
            offer_at(0, i);
        assert_ok(delayq_reserve(queue, (size_t)capacity));
        delayq_trim(queue);
        assert_equal(delayq_offer(queue, 0, NULL, NULL), -ENOSPC);
        assert_equal(poll_one(), 1);
        offer_at(0, capacity + 1);
        assert_equal(delayq_offer(queue, 0, NULL, NULL), -ENOSPC);
        for (int i = 2; i <= capacity + 1; i++)
            assert_equal(poll_one(), i);
    }
}

TEST(the_default_capacity_is_the_limit)
{
    assert_equal(delayq_reserve(queue, (1 << 28) + 1), -ENOSPC);
    assert_equal(delayq_reserve(queue, SIZE_MAX), -ENOSPC);
    if (sizeof(size_t) == 4)
        assert_equal(delayq_reserve(queue, 1 << 28), -ENOMEM);
}

TEST(trim_gives_back_memory_and_keeps_ids)
{
    uint64_t empty = stats().bytes;
    delayq_id live = offer_at(5, 1);
    uint64_t small = stats().bytes;
    assert_true(empty < small && small < 1536);
    assert_ok(delayq_reserve(queue, 100000));
    assert_true(stats().bytes > 100000 * sizeof(struct delayq_item));
    offer_many();
    for (int i = 0; i < MANY; i++)
        assert_ok(delayq_remove(queue, ids[i], NULL));
    delayq_trim(queue);
    assert_equal(stats().bytes, small);
    assert_ok(delayq_remove(queue, live, NULL));
    delayq_trim(queue);
    assert_equal(stats().bytes, empty);
    for (int i = 0; i <= MANY; i++)
        offer_at(0, i);
    for (int i = 0; i < MANY; i++)
        assert_equal(delayq_remove(queue, ids[i], NULL), -ENOENT);
}

/* Reserved room is only address space, so this reaches the tallest trees with no item. */
TEST_TWICE(the_largest_queues_can_be_trimmed_and_destroyed, plain, with_holds)
{
    REMAKE_MANUAL(.flags = variant == 2 ? DELAYQ_HOLD : 0);
    for (size_t count = 16; count <= (size_t)1 << 28 && delayq_reserve(queue, count) == 0;)
        count *= 2;
    offer_at(0, 1);
    delayq_trim(queue);
    assert_in_range(stats().bytes, 1, 1 << 20);
    assert_delivers(1);
}
