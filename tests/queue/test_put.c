/* delayq_put: waiting for room. */
#include "support/blocked.h"

#include <signal.h>
#include <time.h>

static int call_put(struct blocked *put)
{
    return delayq_put(queue, put->item.deadline, put->item.data, &put->item.id, put->timeout,
                      put->token);
}

/* It puts `number`, with the delay that `item.deadline` holds. */
static void start_put(struct blocked *put, int number)
{
    uint64_t before = stats().full;
    put->item.data = data_of(number);
    start_blocked(put, call_put);
    AWAIT(stats().full > before);
}

/* Makes the queue full with one item, number 9, which is due. */
static delayq_id fill(uint32_t flags)
{
    REMAKE_MANUAL(.capacity = 1, .flags = flags);
    return offer_at(0, 9);
}

static int count_done(struct blocked *puts, int count)
{
    int done = 0;
    for (int i = 0; i < count; i++)
        done += puts[i].done;
    return done;
}

TEST(with_room_a_put_is_an_offer)
{
    delayq_id ids[2];
    advance(10);
    assert_ok(delayq_put(queue, 5, data_of(2), &ids[0], DELAYQ_NEVER, NULL));
    assert_ok(delayq_put_at(queue, 5, data_of(1), &ids[1], 0, NULL));
    assert_ok(delayq_put(queue, INT64_MAX, data_of(3), NULL, 0, NULL));
    assert_equal(deadline_of(ids[0]), 15);
    assert_equal(deadline_of(ids[1]), 5);
    advance(INT64_MAX);
    assert_delivers(1, 2);
    assert_equal(stats().full, 0);
}

TEST(a_put_wakes_a_taker_and_the_descriptor)
{
    int fd = delayq_fd(queue);
    assert_ok(delayq_put(queue, 0, data_of(1), NULL, 0, NULL));
    assert_true(is_readable(fd, PATIENCE));
    assert_delivers(1);
    struct taker taker = {0};
    start_taker(&taker);
    assert_ok(delayq_put_at(queue, 0, data_of(2), NULL, 0, NULL));
    assert_equal(join_taker(&taker), 2);
}

static void make_room(int way, delayq_id id)
{
    struct delayq_item item;
    if (way == 0)
        assert_ok(delayq_take(queue, &item));
    else if (way == 1)
        assert_equal(delayq_poll(queue, &item, 1), 1);
    else if (way == 2)
        assert_equal(delayq_dispatch(queue, 1, ignore_item, NULL), 1);
    else if (way == 3)
        assert_ok(delayq_remove(queue, id, NULL));
    else
        assert_equal(delayq_clear(queue, NULL, NULL), 1);
}

TEST(a_take_poll_dispatch_remove_or_clear_lets_a_put_in)
{
    for (int way = 0; way < 5; way++) {
        delayq_id id = fill(0);
        struct blocked put = {0};
        start_put(&put, 1);
        assert_false(put.done);
        make_room(way, id);
        assert_ok(join_blocked(&put));
        assert_equal(deadline_of(put.item.id), 0);
        assert_delivers(1);
    }
}

TEST_TWICE(a_held_item_makes_room_only_when_it_leaves, by_done, by_cancel)
{
    delayq_id id = fill(DELAYQ_HOLD);
    struct blocked put = {0};
    start_put(&put, 1);
    assert_delivers(9);
    assert_ok(delayq_reschedule(queue, id, 0));
    assert_equal(delayq_done(queue, id), 1);
    sleep_for(DELAYQ_MS(2));
    assert_equal(stats().wakeups, 0);
    if (variant == 1)
        assert_delivers(9);
    assert_ok(variant == 1 ? delayq_done(queue, id) : delayq_cancel(queue, id, NULL, 0, NULL));
    assert_ok(join_blocked(&put));
    assert_delivers(1);
}

static void await_put(const struct delayq_item *item, void *put)
{
    (void)item;
    assert_ok(join_blocked(put));
}

TEST(a_put_does_not_wait_for_a_dispatch_to_end)
{
    fill(0);
    struct blocked put = {0};
    start_put(&put, 1);
    assert_equal(delayq_dispatch(queue, 9, await_put, &put), 1);
}

TEST(puts_get_room_in_the_order_that_they_came_though_an_offer_may_take_it)
{
    fill(0);
    struct blocked puts[8] = {{0}};
    for (int i = 0; i < COUNT_OF(puts); i++)
        start_put(&puts[i], i + 1);
    delayq_lock(queue);
    assert_equal(poll_one(), 9);
    assert_equal(delayq_put(queue, 0, NULL, NULL, 0, NULL), -ETIMEDOUT);
    offer_at(0, 9);
    delayq_unlock(queue);
    for (int i = 0; i < COUNT_OF(puts); i++) {
        assert_equal(poll_one(), i == 0 ? 9 : i);
        assert_ok(join_blocked(&puts[i]));
    }
}

TEST(a_put_that_waited_wakes_a_taker)
{
    delayq_id id = fill(0);
    assert_ok(delayq_reschedule(queue, id, DELAYQ_NEVER));
    struct taker taker = {0};
    struct blocked put = {0};
    start_taker(&taker);
    start_put(&put, 1);
    assert_ok(delayq_remove(queue, id, NULL));
    assert_ok(join_blocked(&put));
    assert_equal(join_taker(&taker), 1);
}

TEST(the_delay_counts_from_the_call)
{
    delayq_id id = fill(0);
    advance(10);
    struct blocked put = {.item.deadline = 5};
    start_put(&put, 1);
    advance(100);
    assert_ok(delayq_remove(queue, id, NULL));
    assert_ok(join_blocked(&put));
    assert_equal(deadline_of(put.item.id), 15);
}

TEST(a_put_times_out_on_the_monotonic_clock_and_changes_nothing)
{
    fill(0);
    delayq_id untouched = 99;
    assert_equal(delayq_put(queue, 0, NULL, &untouched, 0, NULL), -ETIMEDOUT);
    int64_t start = monotonic();
    assert_equal(delayq_put_at(queue, 0, NULL, &untouched, DELAYQ_MS(5), NULL), -ETIMEDOUT);
    assert_true(monotonic() - start >= DELAYQ_MS(5));
    assert_equal(untouched, 99);
    assert_equal(stats().full, 2);
    assert_delivers(9);
}

TEST(a_token_comes_before_room_and_shutdown_before_a_timeout)
{
    fill(0);
    struct delayq_token token = {0};
    delayq_interrupt(queue, &token);
    assert_delivers(9);
    assert_equal(delayq_put(queue, 0, NULL, NULL, 0, &token), -EINTR);
    offer_at(0, 1);
    delayq_close(queue);
    assert_equal(delayq_put_at(queue, 0, NULL, NULL, 0, &token), -EINTR);
    assert_equal(delayq_put(queue, 0, NULL, NULL, 0, NULL), -ESHUTDOWN);
}

TEST(a_token_stops_all_its_puts_and_no_others)
{
    fill(0);
    struct delayq_token token = {0};
    struct delayq_token other = {0};
    struct blocked puts[] = {{.token = &token}, {.token = &other}, {.token = &token}};
    for (int i = 0; i < COUNT_OF(puts); i++)
        start_put(&puts[i], 1 + i);
    delayq_interrupt(queue, &token);
    assert_equal(join_blocked(&puts[0]), -EINTR);
    assert_equal(join_blocked(&puts[2]), -EINTR);
    assert_equal(stats().wakeups, 2);
    assert_equal(poll_one(), 9);
    assert_ok(join_blocked(&puts[1]));
    assert_delivers(2);
}

TEST(a_put_that_is_stopped_as_room_comes_passes_the_room_on)
{
    fill(0);
    struct delayq_token token = {0};
    struct blocked puts[] = {{.token = &token}, {0}, {.token = &token}};
    for (int i = 0; i < COUNT_OF(puts); i++)
        start_put(&puts[i], 1 + i);
    delayq_lock(queue);
    assert_delivers(9);
    delayq_interrupt(queue, &token);
    delayq_unlock(queue);
    for (int i = 0; i < COUNT_OF(puts); i++)
        assert_equal(join_blocked(&puts[i]), i == 1 ? 0 : -EINTR);
}

TEST(close_ends_every_wait_though_items_are_pending)
{
    fill(0);
    struct blocked puts[3] = {{0}};
    for (int i = 0; i < COUNT_OF(puts); i++)
        start_put(&puts[i], 1);
    delayq_close(queue);
    for (int i = 0; i < COUNT_OF(puts); i++)
        assert_equal(join_blocked(&puts[i]), -ESHUTDOWN);
    assert_delivers(9);
}

TEST_TWICE(a_put_that_would_block_for_ever_fails, inside_the_lock, on_a_single_thread)
{
    fill(variant == 2 ? DELAYQ_SINGLE_THREAD : 0);
    if (variant == 1)
        delayq_lock(queue);
    assert_equal(delayq_put(queue, 0, NULL, NULL, PATIENCE, NULL), -EDEADLK);
    assert_equal(delayq_put(queue, 0, NULL, NULL, 0, NULL), -ETIMEDOUT);
    assert_delivers(9);
    assert_ok(delayq_put(queue, 0, NULL, NULL, PATIENCE, NULL));
    delayq_unlock(queue);
}

static void put_while_visiting(const struct delayq_item *item, void *arg)
{
    assert_equal(delayq_put(queue, 0, item->data, arg, PATIENCE, NULL), -EBUSY);
}

TEST(a_visitors_put_fails_as_its_offer_does)
{
    fill(0);
    delayq_foreach(queue, put_while_visiting, NULL);
    assert_delivers(9);
}

static void ignore_signal(int number)
{
    (void)number;
}

TEST(a_signal_does_not_end_a_put)
{
    assert_ok(sigaction(SIGUSR1, &(struct sigaction){.sa_handler = ignore_signal}, NULL));
    fill(0);
    struct blocked put = {.timeout = PATIENCE};
    start_put(&put, 1);
    for (int i = 0; i < 10; i++) {
        assert_ok(pthread_kill(put.thread, SIGUSR1));
        sleep_for(DELAYQ_US(200));
    }
    assert_equal(poll_one(), 9);
    assert_ok(join_blocked(&put));
}

TEST(a_cancelled_put_has_added_nothing_and_leaves_the_room_to_the_next)
{
    fill(0);
    struct blocked puts[3] = {{0}};
    for (int i = 0; i < COUNT_OF(puts); i++)
        start_put(&puts[i], 1 + i);
    for (int i = 0; i < COUNT_OF(puts); i += 2) {
        assert_ok(pthread_cancel(puts[i].thread));
        assert_ptr_equal(join_thread(puts[i].thread), PTHREAD_CANCELED);
    }
    assert_equal(poll_one(), 9);
    assert_ok(join_blocked(&puts[1]));
    assert_delivers(2);
}

static void *cancel_self_and_put(void *locks)
{
    pthread_cancel(pthread_self());
    if (locks)
        delayq_lock(queue);
    delayq_put(queue, 0, data_of(1), NULL, DELAYQ_NEVER, NULL);
    delayq_unlock(queue);
    return NULL;
}

TEST(a_put_is_a_cancellation_point_except_inside_the_lock)
{
    assert_ptr_equal(join_thread(start_thread(cancel_self_and_put, NULL)), PTHREAD_CANCELED);
    assert_equal(delayq_size(queue), 0);
    join_thread(start_thread(cancel_self_and_put, queue));
    assert_delivers(1);
}

static int64_t cpu_time_of(pthread_t thread)
{
    clockid_t clock;
    struct timespec used;
    assert_ok(pthread_getcpuclockid(thread, &clock));
    assert_ok(clock_gettime(clock, &used));
    return DELAYQ_SEC(used.tv_sec) + used.tv_nsec;
}

TEST(a_blocked_put_uses_no_cpu_even_in_a_queue_that_spins)
{
    REMAKE(.capacity = 1, .spin = DELAYQ_NEVER);
    delayq_id id = offer_at(0, 9);
    struct blocked put = {0};
    start_put(&put, 1);
    int64_t before = cpu_time_of(put.thread);
    for (int i = 0; i < 40; i++) {
        assert_ok(delayq_reschedule(queue, id, DELAYQ_MS(i % 3)));
        sleep_for(DELAYQ_MS(1));
    }
    assert_in_range(cpu_time_of(put.thread) - before, 0, DELAYQ_MS(20));
    assert_equal(stats().wakeups, 0);
    assert_equal(stats().waiting, 0);
    assert_ok(delayq_remove(queue, id, NULL));
    assert_ok(join_blocked(&put));
}

TEST(room_for_one_wakes_one_and_room_for_three_wakes_three)
{
    REMAKE_MANUAL(.capacity = 3);
    for (int i = 0; i < 3; i++)
        offer_at(0, 9);
    struct blocked puts[6] = {{0}};
    for (int i = 0; i < COUNT_OF(puts); i++)
        start_put(&puts[i], 1);
    struct delayq_item items[3];
    int admitted = 0;
    for (int round = 0; round < 3; round++) {
        admitted += delayq_poll(queue, items, round == 1 ? 3 : 1);
        AWAIT(count_done(puts, COUNT_OF(puts)) == admitted);
        sleep_for(DELAYQ_MS(2));
        assert_equal(stats().wakeups, admitted);
    }
    assert_equal(admitted, 5);
    assert_equal(stats().full, COUNT_OF(puts));
    delayq_close(queue);
    for (int i = 0; i < COUNT_OF(puts); i++)
        join_blocked(&puts[i]);
}
