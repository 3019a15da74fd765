/* Held items, as each kind of consumer gets them. */
#include "support/loop.h"

enum consumer {
    TAKE,
    POLL,
    DISPATCH,
    LOOP,
};

#define TEST_CONSUMERS(name)                                                                       \
    TEST_VARIANT(name, by_take, TAKE)                                                              \
    TEST_VARIANT(name, by_poll, POLL)                                                              \
    TEST_VARIANT(name, by_dispatch, DISPATCH)                                                      \
    TEST_VARIANT(name, by_loop, LOOP) static void name(void)

static struct delayq_item received;

static void receive(const struct delayq_item *item, void *arg)
{
    (void)arg;
    received = *item;
}

/* Runs the test's consumer once, with `on_due` as its handler. Returns a count, or an error. */
static int consume_with(delayq_item_fn *on_due, int64_t patience)
{
    if (variant == DISPATCH)
        return delayq_dispatch(queue, 9, on_due, NULL);
    if (variant == LOOP) {
        delayq_loop *loop;
        assert_ok(delayq_loop_create(&loop, queue, DELAYQ_BACKEND_EPOLL, on_due, NULL));
        int ran = delayq_loop_step(loop, patience);
        delayq_loop_destroy(loop);
        return ran;
    }
    struct delayq_item items[9];
    int count = variant == POLL ? delayq_poll(queue, items, 9)
                                : delayq_take_many(queue, items, 9, patience, NULL);
    for (int i = 0; i < count; i++)
        on_due(&items[i], NULL);
    return count == -ETIMEDOUT ? 0 : count;
}

static void assert_receives(delayq_id id, int64_t deadline)
{
    assert_equal(consume_with(receive, PATIENCE), 1);
    assert_equal(received.id, id);
    assert_equal(received.deadline, deadline);
    assert_equal(number_of(&received), 1);
}

#define assert_receives_nothing() assert_equal(consume_with(receive, 0), 0)
#define assert_finished() assert_equal(consume_with(receive, PATIENCE), -ESHUTDOWN)

/* A new queue at time 10, with one item, number 1, that was due at 10 and is held. */
static delayq_id hold_one(uint64_t capacity)
{
    REMAKE_MANUAL(.flags = DELAYQ_HOLD, .capacity = capacity);
    delayq_id id = offer_at(10, 1);
    advance(10);
    assert_receives(id, 10);
    return id;
}

static void assert_state(delayq_id id, enum delayq_state state, int64_t deadline)
{
    struct delayq_item item;
    assert_equal(delayq_get(queue, id, &item), state);
    assert_equal(item.deadline, deadline);
    assert_equal(item.id, id);
    assert_equal(number_of(&item), 1);
}

TEST_CONSUMERS(an_item_is_held_until_its_one_done)
{
    delayq_id id = hold_one(0);
    assert_state(id, DELAYQ_HELD, DELAYQ_NEVER);
    advance(INT64_MAX);
    assert_receives_nothing();
    assert_ok(delayq_done(queue, id));
    assert_equal(delayq_done(queue, id), -ENOENT);
    assert_equal(delayq_get(queue, id, &received), -ENOENT);
    assert_equal(delayq_reschedule(queue, id, 0), -ENOENT);
    assert_equal(delayq_remove(queue, id, NULL), -ENOENT);
    assert_receives_nothing();
}

TEST(done_fails_for_what_is_not_held)
{
    delayq_id id = offer_at(0, 1);
    assert_equal(delayq_done(queue, id), -ENOENT);
    assert_delivers(1);
    assert_equal(delayq_done(queue, id), -ENOENT);

    delayq_id stale = hold_one(0);
    assert_ok(delayq_done(queue, stale));
    id = offer_at(0, 1);
    assert_equal(delayq_done(queue, id), -ENOENT);
    assert_state(id, DELAYQ_PENDING, 0);
    assert_delivers(1);
    assert_equal(delayq_done(queue, stale), -ENOENT);
    assert_equal(delayq_done(queue, 0), -ENOENT);
    assert_equal(delayq_done(queue, UINT64_MAX), -ENOENT);
    assert_state(id, DELAYQ_HELD, DELAYQ_NEVER);
}

static void finish(const struct delayq_item *item, void *arg)
{
    (void)arg;
    assert_ok(delayq_done(queue, item->id));
}

TEST_CONSUMERS(a_handler_may_call_done)
{
    REMAKE_MANUAL(.flags = DELAYQ_HOLD);
    for (int i = 0; i < 3; i++)
        offer_at(0, 1);
    assert_equal(consume_with(finish, PATIENCE), 3);
    assert_equal(stats().held, 0);
}

static void run_again_at_once(const struct delayq_item *item, void *arg)
{
    (void)arg;
    assert_ok(delayq_reschedule(queue, item->id, 0));
    assert_equal(delayq_done(queue, item->id), 1);
}

TEST_CONSUMERS(an_item_that_is_due_again_at_done_waits_for_the_next_call)
{
    REMAKE_MANUAL(.flags = DELAYQ_HOLD);
    offer_at(0, 1);
    for (int round = 0; round < 3; round++)
        assert_equal(consume_with(run_again_at_once, PATIENCE), 1);
}

static void call_done(void *item)
{
    delayq_done(queue, ((struct delayq_item *)item)->id);
}

static void *be_cancelled_while_holding(void *item)
{
    delayq_take(queue, item);
    pthread_cleanup_push(call_done, item);
    pthread_cancel(pthread_self());
    pthread_testcancel();
    pthread_cleanup_pop(0);
    return NULL;
}

TEST(a_cancellation_handler_may_call_done)
{
    REMAKE_MANUAL(.flags = DELAYQ_HOLD);
    delayq_id id = offer_at(0, 1);
    pthread_t thread = start_thread(be_cancelled_while_holding, &received);
    assert_ptr_equal(join_thread(thread), PTHREAD_CANCELED);
    assert_equal(delayq_get(queue, id, &received), -ENOENT);
}

TEST_CONSUMERS(a_held_item_counts_towards_the_capacity)
{
    delayq_id id = hold_one(1);
    assert_equal(delayq_offer(queue, 0, NULL, NULL), -ENOSPC);
    assert_ok(delayq_reschedule(queue, id, 0));
    assert_equal(delayq_done(queue, id), 1);
    assert_receives(id, 10);
    assert_ok(delayq_done(queue, id));
    offer_at(0, 2);
}

TEST_CONSUMERS(reschedule_always_sets_the_next_deadline)
{
    delayq_id id = hold_one(0);
    assert_ok(delayq_reschedule_at(queue, id, 0));
    assert_state(id, DELAYQ_HELD_AGAIN, 0);
    assert_receives_nothing();
    assert_ok(delayq_reschedule(queue, id, 20));
    assert_state(id, DELAYQ_HELD_AGAIN, 30);
    assert_equal(delayq_done(queue, id), 1);
    assert_equal(delayq_done(queue, id), -ENOENT);
    assert_state(id, DELAYQ_PENDING, 30);
    advance(19);
    assert_receives_nothing();
    advance(1);
    assert_receives(id, 30);
    assert_state(id, DELAYQ_HELD, DELAYQ_NEVER);
    assert_ok(delayq_done(queue, id));
}

TEST_CONSUMERS(hasten_sets_it_if_there_is_none_or_a_later_one)
{
    delayq_id id = hold_one(0);
    assert_ok(delayq_hasten(queue, id, 40));
    assert_state(id, DELAYQ_HELD_AGAIN, 50);
    assert_ok(delayq_hasten_at(queue, id, 51));
    assert_state(id, DELAYQ_HELD_AGAIN, 50);
    assert_ok(delayq_hasten_at(queue, id, 5));
    assert_equal(delayq_done(queue, id), 1);
    assert_receives(id, 5);
}

TEST_CONSUMERS(repeat_sets_it_if_there_is_none_and_keeps_the_id)
{
    delayq_id id = hold_one(1);
    delayq_id same = 0;
    advance(25);
    assert_equal(delayq_repeat(queue, &received, 10, &same), 2);
    assert_equal(same, id);
    assert_true(delayq_repeat(queue, &received, 1, NULL) >= 0);
    assert_true(delayq_repeat(queue, &received, 100, NULL) >= 0);
    assert_state(id, DELAYQ_HELD_AGAIN, 40);
    assert_equal(delayq_done(queue, id), 1);
    advance(5);
    assert_receives(id, 40);
}

TEST(repeat_fails_unless_the_item_is_held)
{
    delayq_id id = hold_one(0);
    delayq_id untouched = 99;
    assert_ok(delayq_reschedule(queue, id, 5));
    assert_equal(delayq_done(queue, id), 1);
    assert_equal(delayq_repeat(queue, &received, 1, &untouched), -ENOENT);
    assert_ok(delayq_remove(queue, id, NULL));
    assert_equal(delayq_repeat(queue, &received, 1, &untouched), -ENOENT);
    assert_equal(untouched, 99);
    assert_equal(delayq_size(queue), 0);
}

TEST_TWICE(never_is_a_next_deadline_too, by_reschedule, by_hasten)
{
    delayq_id id = hold_one(0);
    assert_ok((variant == 1 ? delayq_reschedule : delayq_hasten)(queue, id, DELAYQ_NEVER));
    assert_true(delayq_repeat(queue, &received, 1, NULL) >= 0);
    assert_state(id, DELAYQ_HELD_AGAIN, DELAYQ_NEVER);
    assert_equal(delayq_done(queue, id), 1);
    assert_state(id, DELAYQ_PENDING, DELAYQ_NEVER);
}

static void assert_cannot_be_set(delayq_id id, int error)
{
    assert_equal(delayq_reschedule(queue, id, 0), error);
    assert_equal(delayq_reschedule_at(queue, id, 0), error);
    assert_equal(delayq_hasten(queue, id, 0), error);
    assert_equal(delayq_hasten_at(queue, id, 0), error);
    assert_equal(delayq_repeat(queue, &received, 1, NULL), error);
}

TEST_CONSUMERS(a_cancelled_item_gets_no_next_deadline)
{
    delayq_id id = hold_one(0);
    assert_ok(delayq_reschedule(queue, id, 0));
    assert_equal(delayq_cancel(queue, id, NULL, 0, NULL), -EINPROGRESS);
    assert_cannot_be_set(id, -ENOENT);
    assert_state(id, DELAYQ_HELD_CANCELLED, DELAYQ_NEVER);
    assert_ok(delayq_done(queue, id));
    assert_receives_nothing();
}

TEST_CONSUMERS(nor_does_one_in_a_closed_queue)
{
    delayq_id id = hold_one(0);
    delayq_close(queue);
    assert_cannot_be_set(id, -ESHUTDOWN);
    assert_finished();
    assert_ok(delayq_done(queue, id));
}

TEST_CONSUMERS(remove_fails_in_each_held_state)
{
    delayq_id id = hold_one(0);
    struct delayq_item untouched = {.id = 99};
    assert_equal(delayq_remove(queue, id, &untouched), -EBUSY);
    assert_ok(delayq_reschedule(queue, id, 5));
    assert_equal(delayq_remove(queue, id, &untouched), -EBUSY);
    assert_state(id, DELAYQ_HELD_AGAIN, 15);
    assert_equal(delayq_cancel(queue, id, NULL, 0, NULL), -EINPROGRESS);
    assert_equal(delayq_remove(queue, id, &untouched), -EBUSY);
    assert_equal(untouched.id, 99);
}

static void expect_number_two(const struct delayq_item *item, void *calls)
{
    assert_equal(number_of(item), 2);
    ++*(int *)calls;
}

TEST_CONSUMERS(clear_cancels_it_and_neither_passes_nor_counts_it)
{
    delayq_id id = hold_one(0);
    assert_ok(delayq_reschedule(queue, id, 0));
    offer_at(20, 2);
    int calls = 0;
    assert_equal(delayq_clear(queue, expect_number_two, &calls), 1);
    assert_equal(calls, 1);
    assert_state(id, DELAYQ_HELD_CANCELLED, DELAYQ_NEVER);
    assert_ok(delayq_done(queue, id));
    assert_receives_nothing();
}

TEST_CONSUMERS(size_peek_and_foreach_do_not_see_it)
{
    delayq_id id = hold_one(0);
    assert_ok(delayq_reschedule(queue, id, 0));
    assert_equal(delayq_size(queue), 0);
    assert_equal(delayq_peek(queue, &received), -ENOENT);
    delayq_id pending = offer_at(DELAYQ_NEVER, 2);
    assert_equal(delayq_size(queue), 1);
    assert_ok(delayq_peek(queue, &received));
    assert_equal(received.id, pending);
    int calls = 0;
    delayq_foreach(queue, expect_number_two, &calls);
    assert_equal(calls, 1);
    assert_state(id, DELAYQ_HELD_AGAIN, 10);
}

TEST_CONSUMERS(a_next_deadline_keeps_a_closed_queue_from_being_finished)
{
    delayq_id id = hold_one(0);
    int fd = delayq_fd(queue);
    assert_ok(delayq_reschedule(queue, id, 0));
    delayq_close(queue);
    assert_false(is_readable(fd, 0));
    assert_receives_nothing();
    assert_equal(delayq_done(queue, id), 1);
    assert_true(is_readable(fd, PATIENCE));
    assert_receives(id, 10);
    assert_finished();
}

TEST_CONSUMERS(a_next_deadline_of_never_does_not)
{
    delayq_id id = hold_one(0);
    assert_ok(delayq_reschedule(queue, id, 0));
    assert_ok(delayq_reschedule(queue, id, DELAYQ_NEVER));
    delayq_close(queue);
    assert_finished();
    assert_equal(delayq_done(queue, id), 1);
    assert_finished();
}

TEST_TWICE(dropping_the_last_next_deadline_finishes_a_closed_queue, by_cancel, by_clear)
{
    delayq_id id = hold_one(0);
    int fd = delayq_fd(queue);
    assert_ok(delayq_reschedule(queue, id, 0));
    delayq_close(queue);
    struct taker taker = {0};
    start_taker(&taker);
    assert_false(taker.done);
    if (variant == 1)
        assert_equal(delayq_cancel(queue, id, NULL, 0, NULL), -EINPROGRESS);
    else
        assert_equal(delayq_clear(queue, NULL, NULL), 0);
    assert_true(is_readable(fd, PATIENCE));
    assert_equal(join_taker(&taker), -ESHUTDOWN);
}

static void *set_and_finish(void *id)
{
    delayq_reschedule(queue, *(delayq_id *)id, 0);
    return data_of(delayq_done(queue, *(delayq_id *)id));
}

TEST(any_thread_may_set_it_and_call_done_which_wakes_a_taker)
{
    delayq_id id = hold_one(0);
    struct taker taker = {0};
    start_taker(&taker);
    assert_ptr_equal(join_thread(start_thread(set_and_finish, &id)), data_of(1));
    assert_equal(join_taker(&taker), 1);
    assert_equal(taker.item.id, id);
}

TEST(held_items_outlive_trim_and_a_queue_that_empties_and_grows)
{
    static delayq_id ids[5000];
    REMAKE_MANUAL(.flags = DELAYQ_HOLD);
    for (int i = 0; i < COUNT_OF(ids); i++)
        ids[i] = offer_at(0, 1);
    for (int i = 0; i < COUNT_OF(ids); i++) {
        assert_equal(poll_one(), 1);
        assert_ok(i % 999 ? delayq_done(queue, ids[i]) : delayq_reschedule_at(queue, ids[i], i));
    }
    assert_equal(poll_one(), 0);
    delayq_trim(queue);
    for (int i = 0; i < 2 * COUNT_OF(ids); i++)
        offer_at(DELAYQ_NEVER, 2);
    advance(COUNT_OF(ids));
    for (int i = 0; i < COUNT_OF(ids); i += 999) {
        assert_state(ids[i], DELAYQ_HELD_AGAIN, i);
        assert_equal(delayq_done(queue, ids[i]), 1);
        assert_receives(ids[i], i);
    }
}

TEST(a_retry_tells_a_shutdown_from_a_cancel_even_after_a_clear)
{
    REMAKE_MANUAL(.flags = DELAYQ_HOLD);
    struct delayq_item items[4];
    for (int i = 0; i < COUNT_OF(items); i++)
        offer_at(0, i);
    assert_equal(delayq_poll(queue, items, COUNT_OF(items)), COUNT_OF(items));
    assert_equal(delayq_cancel(queue, items[0].id, NULL, 0, NULL), -EINPROGRESS);
    assert_ok(delayq_reschedule(queue, items[3].id, 0));
    delayq_clear(queue, NULL, NULL);
    assert_equal(delayq_hasten(queue, items[2].id, 1), -ENOENT);
    delayq_close(queue);
    assert_equal(delayq_cancel(queue, items[1].id, NULL, 0, NULL), -EINPROGRESS);
    for (int i = 0; i < COUNT_OF(items); i++) {
        int error = i < 2 ? -ENOENT : -ESHUTDOWN;
        assert_equal(delayq_reschedule(queue, items[i].id, 1), error);
        assert_equal(delayq_hasten(queue, items[i].id, 1), error);
        assert_equal(delayq_repeat(queue, &items[i], 1, NULL), error);
        assert_equal(delayq_get(queue, items[i].id, &items[i]), DELAYQ_HELD_CANCELLED);
        assert_ok(delayq_done(queue, items[i].id));
    }
}

static void drop_hold(const struct delayq_item *item, void *times)
{
    ((int64_t *)times)[number_of(item)] = item->deadline;
    assert_equal(delayq_offer(queue, 0, NULL, NULL), -EBUSY);
    assert_ok(delayq_done(queue, item->id));
}

TEST(the_holds_can_be_listed_with_the_times_of_their_delivery)
{
    REMAKE_MANUAL(.flags = DELAYQ_HOLD);
    delayq_id cancelled = offer_at(10, 1);
    offer_at(20, 2);
    offer_at(1000, 3);
    assert_equal(stats().longest_held, 0);
    advance(15);
    assert_delivers(1);
    advance(15);
    assert_delivers(2);
    assert_equal(delayq_cancel(queue, cancelled, NULL, 0, NULL), -EINPROGRESS);
    advance(100);
    assert_equal(stats().longest_held, 115);
    assert_equal(stats().total_lateness, 5 + 10);

    int64_t times[4] = {0};
    delayq_foreach_held(queue, NULL, NULL);
    delayq_foreach_held(NULL, drop_hold, times);
    delayq_foreach_held(queue, drop_hold, times);
    assert_true(times[1] == 15 && times[2] == 30 && times[3] == 0);
    assert_equal(stats().held + stats().longest_held, 0);
    assert_equal(delayq_size(queue), 1);
}
