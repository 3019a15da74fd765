/* A loop whose queue has other consumers, or holds its items, on both backends. */
#include "support/loop.h"

#include <sys/eventfd.h>
#include <unistd.h>

static atomic_int delivered;

static void count_item(const struct delayq_item *item, void *arg)
{
    (void)item;
    (void)arg;
    delivered++;
}

static void *run_loop(void *loop)
{
    return data_of(delayq_loop_run(loop));
}

TEST_BACKENDS(two_loops_on_one_queue_deliver_each_item_once_and_both_finish)
{
    REMAKE();
    delivered = 0;
    delayq_loop *loops[2] = {make_loop(count_item, NULL), make_loop(count_item, NULL)};
    pthread_t threads[2] = {start_thread(run_loop, loops[0]), start_thread(run_loop, loops[1])};
    for (int i = 0; i < 500; i++)
        assert_ok(delayq_offer(queue, DELAYQ_US(20) * i, NULL, NULL));
    delayq_close(queue);
    for (int i = 0; i < 2; i++) {
        assert_null(join_thread(threads[i]));
        delayq_loop_destroy(loops[i]);
    }
    assert_equal(delivered, 500);
}

static void offer_and_stall(int fd, uint32_t events, void *arg)
{
    (void)fd;
    (void)events;
    (void)arg;
    sleep_for(DELAYQ_MS(2));
    assert_ok(delayq_offer(queue, DELAYQ_MS(1), NULL, NULL));
    AWAIT(delivered == 1);
}

TEST_BACKENDS(a_loop_that_is_stalled_in_a_watch_does_not_stall_another)
{
    REMAKE();
    delivered = 0;
    delayq_loop *stalled = make_loop(ignore_item, NULL);
    delayq_loop *other = make_loop(count_item, NULL);
    pthread_t thread = start_thread(run_loop, other);
    int fd = eventfd(1, EFD_CLOEXEC);
    assert_ok(delayq_loop_watch(stalled, fd, POLLIN, offer_and_stall, NULL));
    assert_equal(delayq_loop_step(stalled, 0), 1);
    delayq_close(queue);
    assert_null(join_thread(thread));
    delayq_loop_destroy(other);
    delayq_loop_destroy(stalled);
    close(fd);
}

static void offer_to_taker(int fd, uint32_t events, void *taker)
{
    (void)fd;
    (void)events;
    assert_ok(delayq_offer(queue, DELAYQ_MS(1), data_of(7), NULL));
    assert_equal(join_taker(taker), 7);
}

TEST_BACKENDS(a_loop_that_is_stalled_in_a_watch_does_not_stall_a_taker)
{
    REMAKE();
    delayq_loop *loop = make_loop(ignore_item, NULL);
    struct taker taker = {0};
    start_taker(&taker);
    int fd = eventfd(1, EFD_CLOEXEC);
    assert_ok(delayq_loop_watch(loop, fd, POLLIN, offer_to_taker, &taker));
    assert_equal(delayq_loop_step(loop, 0), 1);
    delayq_loop_destroy(loop);
    close(fd);
}

static void offer_and_lock(int fd, uint32_t events, void *loop)
{
    (void)events;
    assert_ok(delayq_loop_unwatch(loop, fd));
    assert_ok(delayq_offer(queue, DELAYQ_MS(1), NULL, NULL));
    delayq_lock(queue);
}

TEST_BACKENDS(a_turn_that_a_watch_ends_inside_the_lock_still_rearms_before_the_next_wait)
{
    REMAKE();
    delayq_loop *loop = make_loop(ignore_item, NULL);
    int fd = eventfd(1, EFD_CLOEXEC);
    assert_ok(delayq_loop_watch(loop, fd, POLLIN, offer_and_lock, loop));
    assert_equal(delayq_loop_step(loop, 0), 1);
    delayq_unlock(queue);
    int64_t start = monotonic();
    assert_equal(step_for(loop, PATIENCE), 1);
    assert_true(monotonic() - start < PATIENCE);
    delayq_loop_destroy(loop);
    close(fd);
}

static void beat_three_times(const struct delayq_item *item, void *arg)
{
    (void)arg;
    assert_equal(delayq_get(queue, item->id, &(struct delayq_item){0}), DELAYQ_HELD);
    bool again = ++delivered < 3;
    if (again)
        assert_true(delayq_repeat(queue, item, DELAYQ_US(200), NULL) >= 0);
    else
        delayq_close(queue);
    assert_equal(delayq_done(queue, item->id), again);
}

TEST_BACKENDS(a_callback_can_repeat_a_held_item_and_end_its_hold)
{
    REMAKE(.flags = DELAYQ_HOLD | DELAYQ_SINGLE_THREAD);
    delivered = 0;
    delayq_loop *loop = make_loop(beat_three_times, NULL);
    offer_at(delayq_now(queue), 1);
    assert_ok(delayq_loop_run(loop));
    assert_equal(delivered, 3);
    assert_equal(stats().held, 0);
    delayq_loop_destroy(loop);
}

TEST_BACKENDS(a_hold_that_another_thread_ends_wakes_the_loop)
{
    REMAKE(.flags = DELAYQ_HOLD);
    delivered = 0;
    delayq_loop *loop = make_loop(count_item, NULL);
    delayq_id id = offer_at(0, 1);
    pthread_t thread = start_thread(run_loop, loop);
    AWAIT(delivered == 1);
    assert_ok(delayq_reschedule(queue, id, 0));
    delayq_close(queue);
    sleep_for(DELAYQ_MS(5));
    assert_equal(delivered, 1);
    assert_equal(delayq_done(queue, id), 1);
    assert_null(join_thread(thread));
    assert_equal(delivered, 2);
    assert_ok(delayq_done(queue, id));
    delayq_loop_destroy(loop);
}

static void step_the_inner_loop(const struct delayq_item *item, void *inner)
{
    (void)item;
    offer_at(0, 2);
    assert_equal(step_for(*(delayq_loop **)inner, PATIENCE), 1);
    assert_equal(delayq_dispatch(queue, 1, count_item, NULL), 0);
}

TEST_BACKENDS(a_callback_can_turn_another_loop_on_the_same_queue)
{
    delivered = 0;
    delayq_loop *inner = make_loop(count_item, NULL);
    delayq_loop *outer = make_loop(step_the_inner_loop, &inner);
    offer_at(0, 1);
    assert_equal(step_for(outer, PATIENCE), 1);
    assert_equal(delivered, 1);
    delayq_loop_destroy(outer);
    delayq_loop_destroy(inner);
}

static void *dispatch_one(void *unused)
{
    (void)unused;
    return data_of(delayq_dispatch(queue, 1, count_item, NULL));
}

static void let_another_thread_dispatch(int fd, uint32_t events, void *arg)
{
    (void)fd, (void)events, (void)arg;
    advance(10);
    assert_ptr_equal(join_thread(start_thread(dispatch_one, NULL)), data_of(1));
}

TEST_BACKENDS(a_dispatch_on_another_thread_neither_waits_for_the_turn_nor_ends_it)
{
    delayq_loop *loop = make_loop(ignore_item, NULL);
    int fd = eventfd(1, EFD_CLOEXEC);
    assert_ok(delayq_loop_watch(loop, fd, POLLIN, let_another_thread_dispatch, NULL));
    offer_at(10, 1);
    offer_at(10, 2);
    assert_equal(step_for(loop, PATIENCE), 1);
    assert_equal(delayq_size(queue), 1);
    delayq_loop_destroy(loop);
    close(fd);
}
