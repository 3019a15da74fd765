/* Callbacks that would wait for themselves, are cancelled, or destroy their queue. */
#include "support/blocked.h"

static int results[3];
static delayq_id ids[3];
static struct delayq_token token;

static void cancel_own_item(const struct delayq_item *item, void *arg)
{
    (void)arg;
    assert_equal(delayq_cancel(queue, item->id, NULL, DELAYQ_NEVER, NULL), -EDEADLK);
    assert_equal(delayq_cancel(queue, item->id, NULL, DELAYQ_NEVER, &token), -EDEADLK);
    assert_equal(state_of(item->id), DELAYQ_HELD);
    assert_equal(delayq_cancel(queue, item->id, NULL, DELAYQ_MS(1), NULL), -EINPROGRESS);
    assert_equal(delayq_cancel(queue, item->id, NULL, DELAYQ_NEVER, &(struct delayq_token){1}),
                 -EINPROGRESS);
    assert_ok(delayq_done(queue, item->id));
}

TEST(a_callback_that_would_wait_for_its_own_item_gets_an_error)
{
    REMAKE_MANUAL(.flags = DELAYQ_HOLD);
    offer_at(0, 1);
    offer_at(0, 2);
    assert_equal(delayq_dispatch(queue, 2, cancel_own_item, NULL), 2);
}

static int be_done_once_it_is_cancelled(struct blocked *worker)
{
    AWAIT(state_of(worker->item.id) == DELAYQ_HELD_CANCELLED);
    return delayq_done(queue, worker->item.id);
}

static void pass_it_on_and_cancel_it(const struct delayq_item *item, void *arg)
{
    (void)arg;
    struct blocked worker = {0};
    assert_ok(delayq_reschedule(queue, item->id, 0));
    assert_equal(delayq_done(queue, item->id), 1);
    assert_equal(delayq_poll(queue, &worker.item, 1), 1);
    start_blocked(&worker, be_done_once_it_is_cancelled);
    assert_ok(delayq_cancel(queue, item->id, NULL, DELAYQ_NEVER, NULL));
    assert_equal(join_blocked(&worker), 1);
}

TEST(a_callback_can_wait_for_its_item_once_another_consumer_has_it)
{
    REMAKE_MANUAL(.flags = DELAYQ_HOLD);
    offer_at(0, 1);
    assert_equal(delayq_dispatch(queue, 1, pass_it_on_and_cancel_it, NULL), 1);
}

/* In turn, each of three waits for the next one's item. The first may have a way out. */
static void cancel_the_next(const struct delayq_item *item, void *arg)
{
    (void)arg;
    int own = number_of(item);
    AWAIT(stats().delivered == 3);
    if (own > 0)
        AWAIT(state_of(ids[own]) == DELAYQ_HELD_CANCELLED);
    results[own] = delayq_cancel(queue, ids[(own + 1) % 3], NULL,
                                 own == 0 && variant == 3 ? DELAYQ_MS(50) : DELAYQ_NEVER,
                                 own == 0 && variant == 2 ? &token : NULL);
    delayq_done(queue, item->id);
}

static void *dispatch_one(void *on_due)
{
    return data_of(delayq_dispatch(queue, 1, *(delayq_item_fn **)on_due, NULL));
}

TEST_VARIANT(of_callbacks_that_wait_for_each_other, the_last_gets_an_error, 1)
TEST_VARIANT(of_callbacks_that_wait_for_each_other, none_does_if_one_has_a_token, 2)
TEST_VARIANT(of_callbacks_that_wait_for_each_other, none_does_if_one_has_a_timeout, 3)
static void of_callbacks_that_wait_for_each_other(void)
{
    REMAKE_MANUAL(.flags = DELAYQ_HOLD);
    token.raised = 0;
    delayq_item_fn *on_due = cancel_the_next;
    pthread_t threads[3];
    for (int i = 0; i < 3; i++)
        ids[i] = offer_at(0, i);
    for (int i = 0; i < 3; i++)
        threads[i] = start_thread(dispatch_one, &on_due);
    if (variant == 2) {
        AWAIT(state_of(ids[0]) == DELAYQ_HELD_CANCELLED);
        delayq_interrupt(queue, &token);
    }
    for (int i = 0; i < 3; i++)
        assert_ptr_equal(join_thread(threads[i]), data_of(1));
    assert_equal(results[0], variant == 1 ? 0 : -EINPROGRESS);
    assert_equal(results[2] == -EDEADLK, variant == 1);
}

static void end_the_thread(const struct delayq_item *item, void *arg)
{
    (void)item, (void)arg;
    pthread_cancel(pthread_self());
    forget_stack_frames();
    pthread_testcancel();
}

TEST(a_thread_that_is_cancelled_in_a_dispatch_leaves_nothing_behind)
{
    int fd = delayq_fd(queue);
    offer_at(0, 1);
    offer_at(1, 2);
    delayq_item_fn *on_due = end_the_thread;
    assert_ptr_equal(join_thread(start_thread(dispatch_one, &on_due)), PTHREAD_CANCELED);
    assert_false(is_readable(fd, 0));
    advance(1);
    /* The next thread most likely has the same stack and the same name. */
    on_due = ignore_item;
    assert_ptr_equal(join_thread(start_thread(dispatch_one, &on_due)), data_of(1));
}

static void *walk_until_cancelled(void *unused)
{
    if (variant == 1)
        delayq_foreach(queue, end_the_thread, NULL);
    else
        delayq_clear(queue, end_the_thread, NULL);
    return unused;
}

TEST_TWICE(a_thread_that_is_cancelled_in_a_walk_leaves_the_queue_unlocked, of_foreach, of_clear)
{
    offer_at(0, 1);
    assert_ptr_equal(join_thread(start_thread(walk_until_cancelled, NULL)), PTHREAD_CANCELED);
    offer_at(0, 2);
    assert_equal(delayq_size(queue), variant == 1 ? 2 : 1);
}

static void destroy_the_queue(const struct delayq_item *item, void *arg)
{
    (void)item, (void)arg;
    delayq_destroy(queue);
    queue = NULL;
}

TEST_TWICE(a_callback_may_destroy_its_queue, thread_safe, single_thread)
{
    REMAKE_MANUAL(.flags = variant == 2 ? DELAYQ_SINGLE_THREAD : 0);
    offer_at(0, 1);
    offer_at(0, 2);
    assert_equal(delayq_dispatch(queue, 2, destroy_the_queue, NULL), 1);
}

TEST(so_may_the_callback_of_a_walk)
{
    offer_at(0, 1);
    offer_at(0, 2);
    assert_equal(delayq_clear(queue, destroy_the_queue, NULL), 1);
}
