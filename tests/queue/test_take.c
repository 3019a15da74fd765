/* Blocking takes, on real threads. */
#include "support/check.h"

#include <signal.h>
#include <sys/prctl.h>
#include <time.h>

TEST(each_of_two_takers_returns_at_its_own_deadline)
{
    offer_at(DELAYQ_MS(500), 1);
    offer_at(DELAYQ_MS(510), 2);
    struct taker takers[2] = {{0}};
    start_taker(&takers[0]);
    start_taker(&takers[1]);
    advance(DELAYQ_MS(500));
    await_waiters(1);
    advance(DELAYQ_MS(10));
    assert_equal(join_taker(&takers[0]) + join_taker(&takers[1]), 3);
}

TEST(an_earlier_item_cuts_the_wait_short_and_a_later_one_does_not)
{
    REMAKE();
    assert_ok(delayq_offer(queue, DELAYQ_SEC(1000), data_of(2), NULL));
    struct taker taker = {0};
    start_taker(&taker);
    assert_ok(delayq_offer(queue, DELAYQ_SEC(5000), data_of(3), NULL));
    sleep_for(DELAYQ_MS(10));
    assert_equal(stats().wakeups, 0);
    assert_ok(delayq_offer(queue, DELAYQ_MS(10), data_of(1), NULL));
    assert_equal(join_taker(&taker), 1);
}

TEST_TWICE(a_take_is_never_early_on_any_clock, sleeping, spinning)
{
    for (uint32_t clock = 0; clock < DELAYQ_CLOCK_MANUAL; clock++) {
        REMAKE(.clock = clock, .spin = variant == 2 ? DELAYQ_MS(1) : 0);
        assert_ok(delayq_offer(queue, DELAYQ_US(1900), NULL, NULL));
        struct delayq_item item;
        assert_ok(delayq_take(queue, &item));
        assert_true(delayq_now(queue) >= item.deadline);
    }
}

TEST(a_deadline_just_short_of_a_whole_second_is_kept)
{
    REMAKE();
    int fd = delayq_fd(queue);
    int64_t deadline = (delayq_now(queue) / DELAYQ_SEC(1) + 1) * DELAYQ_SEC(1) - 1;
    offer_at(deadline, 1);
    offer_at(deadline, 2);
    struct taker taker = {0};
    start_taker(&taker);
    assert_true(is_readable(fd, PATIENCE));
    assert_true(delayq_now(queue) >= deadline);
    assert_equal(join_taker(&taker), 1);
    assert_true(taker.when >= deadline);
}

TEST(take_many_takes_only_what_is_due_up_to_max)
{
    for (int i = 1; i <= 6; i++)
        offer_at(i, i);
    advance(5);
    struct delayq_item items[3];
    assert_equal(delayq_take_many(queue, items, 3, DELAYQ_NEVER, NULL), 3);
    assert_equal(delayq_take_many(queue, items, SIZE_MAX, DELAYQ_NEVER, NULL), 2);
    assert_equal(number_of(&items[0]), 4);
    assert_equal(number_of(&items[1]), 5);
}

TEST(a_timeout_runs_on_the_monotonic_clock_whatever_the_queues)
{
    struct delayq_item item;
    int64_t start = monotonic();
    assert_equal(delayq_take_many(queue, &item, 1, DELAYQ_MS(20), NULL), -ETIMEDOUT);
    assert_true(monotonic() - start >= DELAYQ_MS(20));

    struct taker taker = {.timeout = DELAYQ_NEVER - 1};
    start_taker(&taker);
    advance(INT64_MAX);
    offer_at(0, 1);
    assert_equal(join_taker(&taker), 1);
}

TEST(a_token_comes_before_items_shutdown_and_timeout_in_that_order)
{
    struct delayq_token token = {0};
    struct delayq_item item;
    offer_at(0, 1);
    delayq_close(queue);
    delayq_interrupt(queue, &token);
    assert_equal(delayq_take_many(queue, &item, 1, 0, &token), -EINTR);
    assert_equal(delayq_take_many(queue, &item, 1, 0, &token), -EINTR);
    token = (struct delayq_token){0};
    assert_equal(delayq_take_many(queue, &item, 1, 0, &token), 1);
    assert_equal(delayq_take_many(queue, &item, 1, 0, &token), -ESHUTDOWN);
}

TEST(a_token_stops_all_its_takers_and_no_others)
{
    struct delayq_token token = {0};
    struct delayq_token other = {0};
    struct taker takers[] = {{.token = &token}, {.token = &other}, {.token = &token}};
    for (int i = 0; i < COUNT_OF(takers); i++)
        start_taker(&takers[i]);
    delayq_interrupt(queue, &token);
    assert_equal(join_taker(&takers[0]), -EINTR);
    assert_equal(join_taker(&takers[2]), -EINTR);
    assert_equal(stats().wakeups, 2);
    offer_at(0, 1);
    assert_equal(join_taker(&takers[1]), 1);
}

static void ignore(int number)
{
    (void)number;
}

TEST(a_signal_does_not_end_a_take)
{
    assert_ok(sigaction(SIGUSR1, &(struct sigaction){.sa_handler = ignore}, NULL));
    struct taker taker = {.timeout = PATIENCE};
    start_taker(&taker);
    for (int i = 0; i < 20; i++) {
        assert_ok(pthread_kill(taker.thread, SIGUSR1));
        sleep_for(DELAYQ_US(200));
    }
    offer_at(0, 1);
    assert_equal(join_taker(&taker), 1);
}

TEST_TWICE(a_cancelled_leader_hands_over, sleeping, spinning)
{
    REMAKE(.spin = variant == 2 ? DELAYQ_NEVER : 0);
    delayq_id id = offer_at(delayq_now(queue) + DELAYQ_SEC(1000), 1);
    struct taker leader = {0};
    struct taker follower = {0};
    start_taker(&leader);
    start_taker(&follower);
    assert_ok(pthread_cancel(leader.thread));
    assert_ptr_equal(join_thread(leader.thread), PTHREAD_CANCELED);
    assert_equal(stats().waiting, 1);
    assert_ok(delayq_reschedule(queue, id, DELAYQ_MS(1)));
    assert_equal(join_taker(&follower), 1);
}

static void *cancel_self_and_take(void *item)
{
    pthread_cancel(pthread_self());
    delayq_take(queue, item);
    return NULL;
}

TEST(a_cancelled_take_has_taken_nothing)
{
    struct delayq_item item;
    offer_at(0, 1);
    assert_ptr_equal(join_thread(start_thread(cancel_self_and_take, &item)), PTHREAD_CANCELED);
    assert_delivers(1);
}

static void *cancel_self_and_take_in_a_batch(void *item)
{
    pthread_cancel(pthread_self());
    delayq_lock(queue);
    delayq_take(queue, item);
    delayq_unlock(queue);
    return NULL;
}

TEST(a_take_inside_the_lock_is_not_cancelled)
{
    struct delayq_item item = {0};
    offer_at(0, 1);
    join_thread(start_thread(cancel_self_and_take_in_a_batch, &item));
    assert_equal(number_of(&item), 1);
}

TEST(idle_takers_do_not_wake)
{
    REMAKE(.spin = DELAYQ_MS(1));
    assert_ok(delayq_offer(queue, DELAYQ_SEC(1000), NULL, NULL));
    assert_ok(delayq_offer(queue, DELAYQ_SEC(2000), NULL, NULL));
    struct taker takers[3] = {{0}};
    for (int i = 0; i < COUNT_OF(takers); i++)
        start_taker(&takers[i]);
    sleep_for(DELAYQ_MS(50));
    assert_equal(stats().wakeups, 0);
    delayq_close(queue);
    delayq_clear(queue, NULL, NULL);
    for (int i = 0; i < COUNT_OF(takers); i++)
        assert_equal(join_taker(&takers[i]), -ESHUTDOWN);
}

TEST(a_take_leaves_the_threads_timer_slack_alone)
{
    REMAKE();
    assert_ok(prctl(PR_SET_TIMERSLACK, 1234L, 0L, 0L, 0L));
    assert_ok(delayq_offer(queue, DELAYQ_MS(2), NULL, NULL));
    struct delayq_item item;
    assert_ok(delayq_take(queue, &item));
    assert_equal(prctl(PR_GET_TIMERSLACK, 0L, 0L, 0L, 0L), 1234);
    assert_ok(prctl(PR_SET_TIMERSLACK, 0L, 0L, 0L, 0L));
}
